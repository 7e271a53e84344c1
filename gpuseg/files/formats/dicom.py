"""Read DICOM with pydicom, and compressed frames with imagecodecs.

Values are converted to the modality's units, such as Hounsfield units for CT.
"""

from contextlib import suppress
from typing import IO, Any

import imagecodecs
import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import generate_frames
from pydicom.filereader import data_element_generator
from pydicom.pixels import apply_color_lut, apply_modality_lut, convert_color_space, get_decoder

from ...picture import Picture
from ..dicom_planes import Order, are_parallel, holder_of, numbers, order_of, places_of, plane_of
from ..errors import NotAnImage, ReadError, truncated, unsupported
from ..open_file import OpenFile
from ..pixels import to_picture
from ..rescaling import rescale

# The highest compression that is believed. Only a blank picture comes close.
_PIXELS_PER_BYTE = 1 << 16
_JPEGS = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)


def read(source: OpenFile) -> Picture:
    stream = source.stream()
    data = pydicom.dcmread(stream, force=True, stop_before_pixels=True)
    if "Rows" not in data:
        raise no_picture_error(data)
    frames = int(data.get("NumberOfFrames") or 1)
    shape = (frames, data.Rows, data.Columns, data.get("SamplesPerPixel") or 1)
    source.check_size(data.Rows, data.Columns, frames, shape[3], pixels_per_byte=_PIXELS_PER_BYTE)
    stored, colours = _decode(data, stream, shape)
    scale: dict[str, Any] = {"pixel_size": _pixel_size(data)}
    frame_numbers = list(range(frames))
    if order := _frame_order(data, frames):
        scale |= {"depth": order.depth, "plane_spacing": order.plane_spacing}
        if order.indices != frame_numbers:
            stored, frame_numbers = stored[order.indices], order.indices
    if source.indices:
        return to_picture(stored)
    if colours == "PALETTE COLOR":
        rgb = apply_color_lut(stored[..., 0], data)
        return to_picture(rgb, alpha=rgb.shape[-1] == 4, **scale)
    if colours in ("YBR_FULL", "YBR_FULL_422"):
        stored = convert_color_space(stored, "YBR_FULL", "RGB")

    low, high = _stored_range(data, stored)
    values, limits = _apply_modality_lut(data, stored, np.array([low, high], stored.dtype), frame_numbers)
    if colours == "MONOCHROME1":  # The lowest value is displayed as white.
        values = limits.max() - values + limits.min()
    peak = high if stored.dtype.kind == "u" and limits.tolist() == [low, high] else None
    return to_picture(values, valid=_not_padding(data, stored), peak=peak, **scale)


def no_picture_error(data: pydicom.Dataset) -> ReadError:
    """The error for a file without pixels: either a truncated image, or another kind of DICOM object."""
    kind = data.file_meta.get("MediaStorageSOPClassUID") or data.get("SOPClassUID")
    if not kind or not len(data) or "Image Storage" in kind.name:
        return truncated("the DICOM file ends before its pixels")
    return NotAnImage(f"a DICOM file without a picture ({kind.name})")


def _decode(data: Any, stream: IO[bytes], shape: tuple[int, ...]) -> tuple[np.ndarray, str]:
    """The stored values as (N, H, W, C), and their photometric interpretation."""
    implicit, little = data.original_encoding
    if "TransferSyntaxUID" not in data.file_meta:  # Old files have no file meta information.
        explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
        data.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    syntax = data.file_meta.TransferSyntaxUID
    if syntax not in (*uid.UncompressedTransferSyntaxes, uid.RLELossless, *_JPEGS):
        raise ReadError(f"DICOM files in the transfer syntax '{syntax.name}' are not read")

    if syntax == uid.RLELossless and data.BitsAllocated % 8:
        raise unsupported("DICOM", f"{data.BitsAllocated}-bit RLE; save it uncompressed")

    # The pixel data is read here, because `dcmread` only warns about a truncated file.
    rest: Any = data.buffer if syntax.is_deflated else stream
    element = next(data_element_generator(rest, implicit, little), None)
    if element is None:
        raise no_picture_error(data)
    data[element.tag] = element
    colours = data.get("PhotometricInterpretation", "MONOCHROME2")
    if syntax in _JPEGS:
        return _decompress(data, syntax, shape, colours)
    needed = np.prod(shape) * data.BitsAllocated // 8 * (2 / 3 if colours == "YBR_FULL_422" else 1)
    if not syntax.is_compressed and len(element.value or b"") < int(needed):
        raise truncated(
            f"the DICOM file holds {len(element.value or b''):,} of {needed:,.0f} bytes of pixels"
        )
    # Validation would only add warnings about harmless padding.
    options: Any = {"raw": True, "validate": False, "number_of_frames": shape[0]}
    stored, about = get_decoder(syntax).as_array(data, **options)
    return stored.reshape(shape), str(about["photometric_interpretation"])


def _decompress(
    data: pydicom.Dataset, syntax: str, shape: tuple[int, ...], colours: str
) -> tuple[np.ndarray, str]:
    """Like `_decode`, for frames in JPEG, JPEG-LS or JPEG 2000."""
    size = max(1, data.BitsAllocated // 8)
    stored = np.empty(shape, f"{'i' if data.get('PixelRepresentation') else 'u'}{size}")
    # Each frame is decoded into this buffer, so one whose own header declares a huge size fails at once.
    buffer: Any = np.empty(stored[0].size * 4, np.uint8).data
    lossy = syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
    count = 0
    for out, frame in zip(stored, generate_frames(data.PixelData, number_of_frames=shape[0]), strict=False):
        if frame.rfind(b"\xff\xd9") < 0:
            raise truncated(f"frame {count + 1} of the DICOM file has no end mark")
        if syntax in uid.JPEG2000TransferSyntaxes:
            image = imagecodecs.jpeg2k_decode(frame, out=buffer)
        elif syntax in uid.JPEGLSTransferSyntaxes:
            image = imagecodecs.jpegls_decode(frame, out=buffer)
        elif shape[3] == 1:
            image = imagecodecs.jpeg_decode(frame, out=buffer)
        else:
            space = "YCbCr" if lossy and (colours != "RGB" or b"JFIF" in frame[:16]) else "RGB"
            image = imagecodecs.jpeg_decode(frame, colorspace=space, outcolorspace="RGB", out=buffer)
        out[...] = image.reshape(out.shape)
        count += 1
    if count < shape[0]:
        raise truncated(f"the DICOM file holds {count} of {shape[0]} frames")
    # Shifting up and back clears any overlay in the unused high bits, and extends the sign.
    if unused_bits := 8 * size - data.BitsStored:
        stored <<= unused_bits
        stored >>= unused_bits
    return stored, "RGB" if lossy and shape[3] == 3 else colours


def _stored_range(data: pydicom.Dataset, stored: np.ndarray) -> tuple[float, float]:
    """The lowest and highest value that the stored bits can hold."""
    if stored.dtype.kind == "f":
        return -1.0, 1.0
    bits = data.get("BitsStored") or data.BitsAllocated
    return (0, 2**bits - 1) if stored.dtype.kind == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def _apply_modality_lut(
    data: pydicom.Dataset, stored: np.ndarray, limits: np.ndarray, frame_numbers: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Convert to the modality's units both the stored values and the `limits` of their range."""
    if data.get("ModalityLUTSequence"):
        return apply_modality_lut(stored, data), apply_modality_lut(limits, data)
    holders = [holder_of(data, "PixelValueTransformationSequence", frame) for frame in frame_numbers]
    slope, intercept = (
        np.array([float(each.get(name) or default) for each in holders]).reshape(-1, 1, 1, 1)
        for name, default in (("RescaleSlope", 1), ("RescaleIntercept", 0))
    )
    return rescale(stored, limits, slope, intercept)


def _frame_order(data: Any, frames: int) -> Order | None:
    """The frames by time and depth, if the file says where they lie. Otherwise they stay as they are."""
    if frames == 1:
        return None
    as_stored = list(range(frames))
    if "PerFrameFunctionalGroupsSequence" in data:
        planes = [plane_of(data, f"frame {i + 1}", i)._replace(number=i) for i in as_stored]
        if all(plane.position and are_parallel(plane, planes[0]) for plane in planes):
            with suppress(ReadError):
                return order_of(planes)
            # An uneven volume has no spacing. Frames that share places, as echoes do, are no volume.
            places = np.round(places_of(planes) or (), 3)
            is_volume = len(set(places)) == frames
            return Order(places.argsort().tolist(), frames, None) if is_volume else Order(as_stored, 1, None)
    if offsets := numbers(data, "GridFrameOffsetVector", frames):  # a dose grid
        steps = np.abs(np.diff(offsets))
        return Order(
            as_stored, frames, float(steps[0]) if np.allclose(steps, steps[0]) and steps[0] else None
        )
    if any(name in data for name in ("FrameTime", "FrameTimeVector", "CineRate")):
        return Order(as_stored, 1, None)
    spacing = plane_of(data, "").stated_spacing
    return Order(as_stored, frames, spacing) if spacing else None


def _not_padding(data: pydicom.Dataset, stored: np.ndarray) -> np.ndarray | None:
    """The valid pixels, (N, H, W), if the file names a padding value or range."""
    given = [data.get(name) for name in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    if not isinstance(given[0], int) or stored.shape[-1] > 1:
        return None
    # The cast matters, because a signed value may be stored as unsigned: -2000 as 63536.
    limits = np.array([end for end in given if isinstance(end, int)]).astype(stored.dtype)
    return (stored[..., 0] < limits.min()) | (stored[..., 0] > limits.max())


def _pixel_size(data: pydicom.Dataset) -> tuple[float, float] | None:
    """A pixel's height and width in millimetres, if the file gives them."""
    for holder, name in (
        (holder_of(data, "PixelMeasuresSequence", 0), "PixelSpacing"),
        (data, "ImagerPixelSpacing"),
    ):
        try:
            height, width = map(float, holder.get(name))
        except (TypeError, ValueError):  # The attribute is absent or malformed.
            continue
        if height > 0 and width > 0:
            return height, width
    return None
