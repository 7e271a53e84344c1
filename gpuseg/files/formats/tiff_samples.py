"""What a TIFF's samples mean: photometric interpretation, alpha, no-data and orientation."""

from typing import Any

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from ...picture import Picture
from ..pixels import finish, light_from_ink
from ..source import ReadError, Source

# How many samples of a pixel make its colour. Any more are alpha or further bands.
_COLOURS = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.MASK: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,  # already RGB
    PHOTOMETRIC.CIELAB: 3,
    PHOTOMETRIC.ICCLAB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}


def interpret(source: Source, page: Any, samples: np.ndarray, valid: np.ndarray | None = None) -> Picture:
    """Make a picture of `samples`, (N, H, W, C), by the tags of `page`."""
    kind = page.photometric if "PhotometricInterpretation" in page.tags else PHOTOMETRIC.MINISBLACK
    if kind not in _COLOURS or samples.dtype.kind not in "buif":
        raise ReadError(f"TIFFs of {samples.dtype} samples in {getattr(kind, 'name', kind)} are not read")
    bits = page.bitspersample
    unsigned = samples.dtype.kind == "u" and isinstance(bits, int)
    full = 2**bits - 1 if unsigned else 1
    peak = full if unsigned and bits < 8 * samples.itemsize else None

    if not source.indices and (present := _has_data(page, samples)) is not None:
        valid = present if valid is None else valid & present
    alpha = None
    if samples.shape[-1] == page.samplesperpixel > _COLOURS[kind]:
        samples, alpha = _without_alpha(page, samples, _COLOURS[kind], full)

    if source.indices:
        pass
    elif kind == PHOTOMETRIC.MINISWHITE:
        samples = full - samples if samples.dtype.kind in "uf" else ~samples
    elif kind == PHOTOMETRIC.PALETTE and samples.shape[-1] == 1:
        table = page.colormap.T
        table = (table >> 8 if table.max() > 255 else table).astype(np.uint8)  # some writers store 8 bits
        samples, peak = table.take(samples[..., 0], axis=0), None
    elif kind == PHOTOMETRIC.SEPARATED:
        samples = light_from_ink(full - samples, full)
    elif kind in (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB):
        samples = _rgb_from_lab(samples[..., :3], signed=kind == PHOTOMETRIC.CIELAB)
    rgb = _COLOURS[kind] > 1 or kind == PHOTOMETRIC.PALETTE
    orientation = page.tags.valueof("Orientation", 1)
    return finish(samples, opacity=alpha, rgb=rgb, valid=valid, orientation=orientation, peak=peak)


def _has_data(page: Any, samples: np.ndarray) -> np.ndarray | None:
    """False where every band holds GDAL's no-data value. One band may hold it by chance: pure red has 0."""
    text = page.tags.valueof("GDAL_NODATA")
    if not text:
        return None
    value = float(text.replace(",", "."))
    if samples.dtype.kind != "f":
        return (samples != value).any(axis=-1)
    if abs(value) > 3.4e38:  # the end of the type's range, which writers round to few digits
        return (np.abs(samples) < 3.4e38).any(axis=-1)
    return ((samples != value) & ~np.isnan(samples)).any(axis=-1)


def _without_alpha(page: Any, samples: np.ndarray, colours: int, full: int) -> tuple[np.ndarray, Any]:
    """The samples that are not alpha, and alpha if there is one."""
    extras = page.extrasamples
    if not extras and (colours, samples.shape[-1]) == (3, 4):
        extras = (EXTRASAMPLE.UNASSALPHA,)  # RGBA from a writer that leaves the tag out
    marked = [colours + i for i, extra in enumerate(extras) if extra != EXTRASAMPLE.UNSPECIFIED]
    if len(marked) != 1:
        return samples, None
    alpha, samples = samples[..., marked[0]], np.delete(samples, marked[0], axis=-1)
    if EXTRASAMPLE.ASSOCALPHA in extras:  # the colours were multiplied by it
        partly = (alpha > 0) & (alpha < full)
        plain = samples[partly] * (full / alpha[partly, None])
        samples[partly] = plain if samples.dtype.kind == "f" else np.minimum(plain.round(), full)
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
