"""Interpret a TIFF's decoded samples by its tags: colour space, alpha, no-data value and orientation."""

from typing import Any

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from ...picture import Picture, are_data
from ..errors import ReadError
from ..open_file import OpenFile
from ..pixels import rgb_from_cmyk, to_picture
from ..resolution import dpi_of_tags
from .tiff_metadata import Metadata

# How many samples of a pixel make its colour. Any further ones are alpha or extra channels.
_COLOUR_SAMPLES = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.MASK: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,  # The decoder has converted it to RGB.
    PHOTOMETRIC.CIELAB: 3,
    PHOTOMETRIC.ICCLAB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}


def interpret(
    source: OpenFile, page: Any, metadata: Metadata, samples: np.ndarray, valid: np.ndarray | None = None
) -> Picture:
    """Make a picture of `samples`, (N, H, W, C), by the tags of `page` and the file's `metadata`."""
    kind = page.photometric if "PhotometricInterpretation" in page.tags else PHOTOMETRIC.MINISBLACK
    if kind not in _COLOUR_SAMPLES or samples.dtype.kind not in "buif":
        raise ReadError(f"TIFFs of {samples.dtype} samples in {getattr(kind, 'name', kind)} are not read")
    bits = page.bitspersample
    unsigned = samples.dtype.kind == "u" and isinstance(bits, int)
    max_value = 2**bits - 1 if unsigned else 1
    peak = max_value if unsigned and bits < 8 * samples.itemsize else None

    if (no_data := _no_data(page)) is not None and not source.indices:
        present = _has_data(samples, no_data)
        valid = present if valid is None else valid & present
    alpha, names = None, metadata.channel_names
    is_one_page = samples.shape[-1] == page.samplesperpixel  # Otherwise each channel has its own page.
    if is_one_page and (index := _alpha_index(page, _COLOUR_SAMPLES[kind], metadata)) is not None:
        samples, alpha = _split_alpha(page, samples, index, max_value)
        names = names and [name for i, name in enumerate(names) if i != index]
    if metadata.photometric is not None:
        kind = metadata.photometric

    if source.indices:
        pass
    elif kind == PHOTOMETRIC.MINISWHITE:
        samples = max_value - samples if samples.dtype.kind in "uf" else ~samples
    elif kind == PHOTOMETRIC.PALETTE and samples.shape[-1] == 1:
        table = page.colormap.T
        # The standard asks for 16-bit palette entries, but some writers store 8 bits.
        table = (table >> 8 if table.max() > 255 else table).astype(np.uint8)
        samples, peak = table.take(samples[..., 0], axis=0), None
    elif kind == PHOTOMETRIC.SEPARATED:
        samples = rgb_from_cmyk(max_value - samples, max_value)
    elif kind in (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB):
        samples = _rgb_from_lab(samples[..., :3], signed=kind == PHOTOMETRIC.CIELAB)
    return to_picture(
        samples,
        opacity=alpha,
        rgb=is_one_page and (_COLOUR_SAMPLES[kind] > 1 or kind == PHOTOMETRIC.PALETTE),
        valid=valid,
        orientation=page.tags.valueof("Orientation", 1),
        peak=peak,
        # The other kinds have been converted, so their samples are no longer those of the file.
        no_data=no_data if source.indices or kind in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB) else None,
        pixel_size=metadata.pixel_size,
        channel_names=names,
        plane_spacing=metadata.plane_spacing,
        depth=metadata.depth,
        geo_tags=metadata.geo_tags,
        dpi=dpi_of_tags(page.tags),
    )


def _no_data(page: Any) -> float | None:
    """GDAL's value for missing samples."""
    text = page.tags.valueof("GDAL_NODATA")
    return float(text.replace(",", ".")) if text else None


def _has_data(samples: np.ndarray, no_data: float) -> np.ndarray:
    """False, (N, H, W), where every channel is missing.

    One channel is not enough, since it may hold the value by chance: pure red has two zeros.
    """
    present = are_data(samples, no_data)
    return (present & ~np.isnan(samples) if samples.dtype.kind == "f" else present).any(axis=-1)


def _alpha_index(page: Any, colours: int, metadata: Metadata) -> int | None:
    """Which of a pixel's samples is alpha, if just one is. The first `colours` make its colour."""
    extras = page.extrasamples
    if not extras and (colours, page.samplesperpixel) == (3, 4):
        extras = (EXTRASAMPLE.UNASSALPHA,)  # Some writers omit the tag for RGBA.
    is_alpha = {colours + i: extra != EXTRASAMPLE.UNSPECIFIED for i, extra in enumerate(extras)}
    is_alpha |= metadata.is_alpha or {}
    marked = [i for i in range(colours, page.samplesperpixel) if is_alpha.get(i)]
    return marked[0] if len(marked) == 1 else None


def _split_alpha(page: Any, samples: np.ndarray, index: int, max_value: int) -> tuple[np.ndarray, np.ndarray]:
    """The samples without alpha, and the alpha channel, (N, H, W), which is at `index`."""
    alpha, samples = samples[..., index], np.delete(samples, index, axis=-1)
    if EXTRASAMPLE.ASSOCALPHA in page.extrasamples:  # The colours are premultiplied by alpha.
        partly = (alpha > 0) & (alpha < max_value)
        straight = samples[partly] * (max_value / alpha[partly, None])
        samples[partly] = straight if samples.dtype.kind == "f" else np.minimum(straight.round(), max_value)
    return samples, alpha


def _rgb_from_lab(lab: np.ndarray, signed: bool) -> np.ndarray:
    from PIL import Image

    if lab.dtype.kind == "f":
        raise ReadError("TIFFs of floating-point Lab are not read")
    lab = (lab >> 8 * (lab.itemsize - 1)).astype(np.uint8)
    if not signed:
        lab[..., 1:] ^= 128
    image = Image.frombytes("LAB", (lab.shape[2], lab.shape[0] * lab.shape[1]), lab.tobytes())
    return np.array(image.convert("RGB")).reshape(lab.shape)
