"""The steps from decoded samples to a `Picture` that formats share."""

import io
import math

import numpy as np

from ..picture import Picture

# For each EXIF orientation: whether to swap rows and columns, then the step along each.
TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
_BLOCK = 1 << 16  # pixels compared at a time: they stay in the cache


def finish(
    samples: np.ndarray,
    *,
    alpha: bool = False,
    opacity: np.ndarray | None = None,
    rgb: bool = True,
    valid: np.ndarray | None = None,
    orientation: int = 1,
    peak: float | None = None,
    pixel_size: tuple[float, float] | None = None,
) -> Picture:
    """Make a picture of `samples`, (N, H, W, C), and `valid`, (N, H, W).

    `alpha` says that the last channel is opacity, and `rgb` that three channels are colours. A format
    that has taken its `opacity` out already passes it, (N, H, W).
    """
    solid = None
    if alpha:
        samples, opacity = samples[..., :-1], samples[..., -1]
    if opacity is not None:
        opaque = opacity != 0
        valid = opaque if valid is None else valid & opaque
        if not opaque.all():
            solid = _tidy(upright(opacity[..., None] > opacity.max() / 2, orientation))
    if saved_as_rgb := rgb and samples.shape[-1] == 3 and _is_grey(samples):
        samples = samples[..., :1]
    if valid is not None:
        valid = None if valid.all() else _tidy(upright(valid[..., None], orientation))
    if peak is None and samples.dtype == np.uint8:
        peak = 255  # wider types say nothing: 16 bits often hold 12
    channel_axis = -1 if samples.shape[-1] > 1 else None
    pixels = _tidy(upright(samples, orientation))
    turn = applied(orientation)
    return Picture(pixels, channel_axis, valid, peak, pixel_size, saved_as_rgb, solid, turn)


def one_frame(image: np.ndarray) -> np.ndarray:
    """(H, W[, C]) as (1, H, W, C)."""
    return image.reshape(1, *image.shape[:2], -1)


def upright(samples: np.ndarray, orientation: int) -> np.ndarray:
    """A view of (N, H, W, C) turned as an EXIF orientation asks."""
    if orientation not in TURNS:
        return samples
    swap, down, across = TURNS[orientation]
    return (samples.swapaxes(1, 2) if swap else samples)[:, ::down, ::across]


def applied(orientation: int) -> int:
    """The orientation that `upright` acts on: a value outside 1 to 8 turns nothing."""
    return int(orientation) if orientation in TURNS else 1


def exif_orientation(exif: bytes | None) -> int:
    """The orientation in an EXIF block, which is a small TIFF file. Viewers ignore a damaged one too."""
    if not exif:
        return 1
    import tifffile  # Pillow's EXIF reader reports damage through `warnings`

    try:
        with tifffile.TiffFile(io.BytesIO(exif.removeprefix(b"Exif\0\0"))) as block:
            return int(block.pages.first.tags.valueof("Orientation", 1))
    except Exception:
        return 1


def light_from_ink(paper: np.ndarray, peak: float) -> np.ndarray:
    """RGB from (..., 4) CMYK in which `peak` is bare paper."""
    if paper.dtype.kind == "f":
        return paper[..., :3] * paper[..., 3:4] / peak
    light = np.multiply(paper[..., :3], paper[..., 3:4], dtype=f"u{2 * paper.itemsize}")
    light += int(peak) // 2
    light //= int(peak)
    return light.astype(paper.dtype)


def _is_grey(rgb: np.ndarray) -> bool:
    red, green, blue = rgb[0, rgb.shape[1] // 2, rgb.shape[2] // 2].tolist()
    if red < green or red > green or red < blue or red > blue:  # settles most colour pictures at once
        return False
    rows = max(1, _BLOCK // rgb.shape[2])
    floats = rgb.dtype.kind == "f"
    for frame in rgb:
        for top in range(0, len(frame), rows):
            block = frame[top : top + rows]
            if not all(np.array_equal(block[..., 0], block[..., c], equal_nan=floats) for c in (1, 2)):
                return False
    return True


def _tidy(samples: np.ndarray) -> np.ndarray:
    """Contiguous, writable and in native byte order, without a frame or channel axis of length 1."""
    if not (samples.flags.c_contiguous and samples.flags.writeable and samples.dtype.isnative):
        samples = _copy(samples)
    if samples.shape[-1] == 1:
        samples = samples[..., 0]
    return samples[0] if len(samples) == 1 else samples


def _copy(samples: np.ndarray) -> np.ndarray:
    out = np.empty(samples.shape, samples.dtype.newbyteorder("="))
    # NumPy is several times slower when its inner loop is the channels, or when a turn leaves the cache.
    side = 4 * math.isqrt(_BLOCK) if abs(samples.strides[1]) >= abs(samples.strides[2]) else 256
    for top in range(0, out.shape[1], 256):
        for left in range(0, out.shape[2], side):
            for channel in range(out.shape[3]):
                tile = np.s_[:, top : top + 256, left : left + side, channel]
                out[tile] = samples[tile]
    return out
