"""Write masks, labels and pictures. Every writer goes through `atomic_writes`."""

import io
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import imagecodecs
import numpy as np

from ..picture import Picture
from .atomic_writes import replacing, write_bytes
from .georeference import is_map
from .names import TEMPORARY_SUFFIX, is_nifti
from .nifti_writing import open_nifti
from .resolution import PNG_HEADER_BYTES, png_chunk, png_chunks
from .tiff_tags import plain_tags_of_pages, tags_of_pages

_JPEG_QUALITY = 90
_STRIP_PIXELS = 1 << 20  # in the mask of a document's page
_PNG_START, _PNG_END = b"\x89PNG\r\n\x1a\n", png_chunk(b"IEND", b"")

# The TIFFs to which this thread is adding pages, by path.
_collecting: ContextVar[dict[str, "TiffOutput"] | None] = ContextVar("collecting", default=None)


class TiffOutput:
    """An open TIFF. It `is_document` if its pages are written by several calls, and so may differ."""

    def __init__(self, file: Any, is_document: bool) -> None:
        self._file, self.is_document, self.has_group4 = file, is_document, False

    def write(self, data: Any, **tags: Any) -> None:
        """Add one page. Marking it as a page tells readers that a small one is no preview."""
        marks = {"subfiletype": 2} if self.is_document else {}
        self._file.write(data, compression="zlib", metadata=None, maxworkers=1, **marks, **tags)

    def write_group4(self, strips: list[bytes], shape: tuple[int, int], strip_rows: int, **tags: Any) -> None:
        """tifffile refuses this code, so the strips pass for deflate until `open_tiff` corrects a tag."""
        self.has_group4 = True
        self.write(iter(strips), shape=shape, dtype=bool, rowsperstrip=strip_rows, photometric=0, **tags)


def collector_of(path: str | os.PathLike[str]) -> TiffOutput | None:
    """The TIFF that `collecting_pages` holds open at `path`, if any."""
    return (_collecting.get() or {}).get(os.fspath(path))


@contextmanager
def open_tiff(path: str | os.PathLike[str], bigtiff: bool, is_document: bool = False) -> Iterator[TiffOutput]:
    """A new TIFF at `path`, or the one that `collecting_pages` holds open there."""
    import tifffile

    if output := collector_of(path):
        yield output
        return
    with replacing(os.fspath(path)) as temporary:
        with tifffile.TiffWriter(temporary, bigtiff=bigtiff) as file:
            yield (output := TiffOutput(file, is_document))
        if output.has_group4:
            with tifffile.TiffFile(temporary, mode="r+") as written:
                for page in written.pages:
                    page.aspage().tags["Compression"].overwrite(tifffile.COMPRESSION.CCITTFAX4)


@contextmanager
def collecting_pages(path: str, bigtiff: bool) -> Iterator[None]:
    """In this context, whatever this thread writes to the TIFF at `path` is added as its next pages."""
    with open_tiff(path, bigtiff, is_document=True) as output:
        token = _collecting.set((_collecting.get() or {}) | {path: output})
        try:
            yield
        finally:
            _collecting.reset(token)


def write_mask(path: str | os.PathLike[str], mask: np.ndarray, like: Picture | None = None) -> None:
    """Write (H, W) as an 8-bit PNG of 0 and 255, or (N, H, W) as a TIFF of such pages.

    `like` is the picture that the mask belongs to. The file keeps its scale or dpi, and a TIFF also its axes
    and place. A name ending in ".tif" always gives a TIFF. One in ".nii" or ".nii.gz" gives 0 and 1 on the
    grid of `like`, which must have been read from NIfTI.
    """
    if is_nifti(path):
        return _write_nifti(path, np.asarray(mask, bool), 1, like)
    if (document := collector_of(path)) and np.ndim(mask) == 2:
        page = np.ascontiguousarray(mask, bool)
        rows = max(1, _STRIP_PIXELS // page.shape[1])
        strips = (deflate_mask(page[top : top + rows]) for top in range(0, len(page), rows))
        [tags] = plain_tags_of_pages(like, 1)
        return document.write(
            strips, shape=page.shape, dtype="uint8", rowsperstrip=rows, photometric=1, **tags
        )
    mask = np.asarray(mask, bool)
    if _is_png(path, mask):
        write_bytes(path, _encode_mask_png(mask, like))
    else:
        _write_tiff(path, np.multiply(mask, 255, dtype=np.uint8), like=like, photometric="minisblack")


def write_labels(
    path: str | os.PathLike[str], labels: np.ndarray, k: int, like: Picture | None = None
) -> None:
    """Write labels 0 to k-1 as an indexed PNG, or TIFF for a stack, whose palette runs from black to white.

    No palette has more than 256 entries, so more labels are written as 16-bit grey. `like` is as for
    `write_mask`.
    """
    if is_nifti(path):
        return _write_nifti(path, labels, k - 1, like)
    if k > 256:
        wide = labels.astype(np.uint16, copy=False)
        return (
            write_bytes(path, _encode_png(wide, like=like))
            if _is_png(path, wide)
            else _write_tiff(path, wide, like=like, photometric=1)
        )
    labels = np.ascontiguousarray(labels, np.uint8)
    if not _is_png(path, labels):
        return _write_tiff(path, labels, like=like, **label_tags(k))
    from PIL.PngImagePlugin import putchunk

    # An indexed PNG differs from a grey one only in its colour type and its palette, so a grey one is encoded
    # and patched. Pillow's encoder takes three times as long. Bytes 0:8 are the signature, and 8:33 the IHDR
    # chunk, in which byte 25 is the colour type.
    grey = _encode_png(labels, imagecodecs.PNG.FILTER.NONE, like)
    indexed = io.BytesIO()
    indexed.write(grey[:8])
    putchunk(indexed, b"IHDR", grey[16:25], b"\x03", grey[26:29])
    putchunk(indexed, b"PLTE", grey_ramp(k)[:k].repeat(3).tobytes())
    indexed.write(grey[33:])
    write_bytes(path, indexed.getvalue())


def write_objects(path: str | os.PathLike[str], labels: np.ndarray, like: Picture | None = None) -> None:
    """Write the numbers of objects, with 0 for the background, as a 16-bit grey PNG or as a TIFF.

    The suffix names the format. Only a TIFF holds a stack, or numbers above 65,535, which take 32 bits.
    `like` is as for `write_mask`.
    """
    largest = int(labels.max(initial=0))
    if is_nifti(path):
        return _write_nifti(path, labels, largest, like)
    numbers = labels.astype(np.uint16 if largest < 1 << 16 else np.uint32, copy=False)
    if _suffix(path) != ".png":
        tiles: Any = {"tile": (256, 256)} if is_map(like) else {}
        _write_tiff(path, numbers, like=like, photometric="minisblack", **tiles)
    elif numbers.ndim == 2 and numbers.dtype == np.uint16:
        write_bytes(path, _encode_png(numbers, like=like))
    else:
        raise ValueError(f"a PNG cannot hold {largest:,} objects in shape {labels.shape}: use '.tif'")


def deflate_mask(mask: np.ndarray) -> bytes:
    """The zlib stream of a contiguous mask as 0 and 255."""
    from ..backends.cpu.mask_deflate import compress  # Reading files does not need Numba.

    return compress(mask)


def label_tags(k: int) -> dict[str, Any]:
    """The tifffile keywords that give a TIFF of `k` labels its palette."""
    return {"photometric": "palette", "colormap": np.tile(grey_ramp(k) * np.uint16(257), (3, 1))}


def grey_ramp(k: int) -> np.ndarray:
    """256 palette entries, of which the first `k` run evenly from black to white."""
    return np.minimum(np.arange(256) * 255 // max(k - 1, 1), 255).astype(np.uint8)


def write_picture(path: str | os.PathLike[str], pixels: np.ndarray, channel_axis: int | None = None) -> None:
    """Write pixels in the format that the suffix names.

    PNG takes 8 or 16 bits of (H, W) or (H, W, 1 to 4), and JPEG 8 bits of grey or RGB. TIFF takes any type,
    any number of frames, and any number of channels along `channel_axis`.
    """
    suffix = _suffix(path)
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    if channel_axis is not None:
        pixels = np.moveaxis(pixels, channel_axis, -1)
        if pixels.shape[-1] == 1:
            pixels, channel_axis = pixels[..., 0], None
    pixels = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))
    channels = {2: 1, 3: pixels.shape[-1]}.get(pixels.ndim)
    is_8_or_16_bit = pixels.dtype in (np.uint8, np.uint16)
    if suffix == ".png" and is_8_or_16_bit and channels in (1, 2, 3, 4):
        write_bytes(path, _encode_png(pixels))
    elif suffix in (".jpg", ".jpeg") and pixels.dtype == np.uint8 and channels in (1, 3):
        write_bytes(path, encode_jpeg(pixels))
    elif suffix in (".tif", ".tiff") and channel_axis is None:
        _write_tiff(path, pixels, photometric="minisblack")
    elif suffix in (".tif", ".tiff"):
        colour = is_8_or_16_bit and pixels.shape[-1] in (3, 4)  # Float channels are not colours.
        _write_tiff(path, pixels, 3, photometric="rgb" if colour else "minisblack", planarconfig="contig")
    else:
        raise ValueError(f"cannot write {pixels.dtype} of shape {pixels.shape} as '{suffix}': use '.tif'")


def encode_jpeg(rgb: np.ndarray) -> bytes:
    """The JPEG file of 8-bit (H, W, 3) or (H, W)."""
    return bytes(imagecodecs.jpeg8_encode(np.ascontiguousarray(rgb), _JPEG_QUALITY))


def _suffix(path: str | os.PathLike[str]) -> str:
    return os.path.splitext(os.fspath(path).removesuffix(TEMPORARY_SUFFIX))[1].lower()


def _is_png(path: str | os.PathLike[str], values: np.ndarray) -> bool:
    return values.ndim == 2 and not os.fspath(path).lower().endswith((".tif", ".tiff"))


def _encode_mask_png(mask: np.ndarray, like: Picture | None) -> bytes:
    height, width = mask.shape
    if not 0 < mask.size < 1 << 30:  # libpng refuses an empty one, and cuts a huge one into chunks.
        return _encode_png(np.multiply(mask, 255, dtype=np.uint8), imagecodecs.PNG.FILTER.NONE, like)
    rows = np.empty((height, 1 + width), bool)
    rows[:, 0], rows[:, 1:] = False, mask  # Each row starts with the number of its filter, and 0 is none.
    header = png_chunk(b"IHDR", struct.pack(">IIB4x", width, height, 8))
    return b"".join((_PNG_START, header, png_chunks(like), png_chunk(b"IDAT", deflate_mask(rows)), _PNG_END))


def _encode_png(pixels: np.ndarray, row_filter: int | None = None, like: Picture | None = None) -> Any:
    row_filter = imagecodecs.PNG.FILTER.SUB if row_filter is None else row_filter
    data = imagecodecs.png_encode(np.ascontiguousarray(pixels), 1, strategy=zlib.Z_RLE, filter=row_filter)
    if chunks := png_chunks(like):
        return b"".join((data[:PNG_HEADER_BYTES], chunks, memoryview(data)[PNG_HEADER_BYTES:]))
    return data


def _write_tiff(
    path: str | os.PathLike[str],
    array: np.ndarray,
    page_axes: int = 2,
    like: Picture | None = None,
    **tags: Any,
) -> None:
    with open_tiff(path, bigtiff=array.nbytes > 2**31) as file:
        # Pages are written one by one, so that tifffile does not guess what the axes mean.
        pages = array.reshape(-1, *array.shape[-page_axes:])
        own_tags = (plain_tags_of_pages if file.is_document else tags_of_pages)(like, len(pages))
        for page, page_tags in zip(pages, own_tags, strict=True):
            file.write(page, compressionargs={"level": 1}, **tags, **page_tags)


def _write_nifti(
    path: str | os.PathLike[str], values: np.ndarray, largest: int, like: Picture | None
) -> None:
    with (
        replacing(os.fspath(path)) as temporary,
        open_nifti(temporary, values.shape, largest, like) as write,
    ):
        write(values)
