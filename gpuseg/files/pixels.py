"""The last steps of reading, which all formats share: from decoded samples to a `Picture`.

Decoded samples always have the four axes (N, H, W, C): frames, rows, columns and channels.
"""

import io
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..picture import Picture
from .resolution import Dpi, dpi_of_tags

# How to undo each EXIF orientation: whether to swap rows and columns, and then the step (1 or -1) along the
# rows and along the columns. Orientation 1 needs nothing.
ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
# So many pixels are handled at a time, since they fit in the processor's cache.
_BLOCK_PIXELS = 1 << 16
_MIN_TURNED_SAMPLES = 1 << 20


def to_picture(
    samples: np.ndarray,
    *,
    alpha: bool = False,
    opacity: np.ndarray | None = None,
    rgb: bool = True,
    valid: np.ndarray | None = None,
    orientation: int = 1,
    peak: float | None = None,
    pixel_size: tuple[float, float] | None = None,
    channel_names: Sequence[str | None] | None = None,
    dpi: Dpi | None = None,
    **metadata: Any,
) -> Picture:
    """Make a picture from `samples`, (N, H, W, C), and the mask of `valid` pixels, (N, H, W).

    `alpha` says that the last channel is opacity. A format that has already split it off passes `opacity`,
    (N, H, W), instead. `rgb` says that the first three channels are red, green and blue. If there are no
    others, they can be reduced to one if they are equal. The other arguments are the fields of `Picture`, but
    `pixel_size` and `dpi` are those of the stored pixels, and `channel_names` may have gaps and duplicates.
    """
    solid = None
    if alpha:
        samples, opacity = samples[..., :-1], samples[..., -1]
    if opacity is not None:
        opaque = opacity != 0
        valid = opaque if valid is None else valid & opaque
        if not opaque.all():
            solid = _as_picture_array(upright(opacity[..., None] > opacity.max() / 2, orientation))
    names = name_channels(samples.shape[-1], channel_names, rgb)
    if saved_as_rgb := rgb and samples.shape[-1] == 3 and _is_grey(samples):
        samples = samples[..., :1]
    if valid is not None:
        valid = None if valid.all() else _as_picture_array(upright(valid[..., None], orientation))
    if peak is None and samples.dtype == np.uint8:
        # A wider type does not imply a peak: 16-bit files often hold 12-bit data.
        peak = 255
    channel_axis = -1 if samples.shape[-1] > 1 else None
    pixels = _as_picture_array(_upright_samples(samples, orientation))
    orientation = applied_orientation(orientation)
    return Picture(
        pixels,
        channel_axis,
        valid,
        peak,
        turned(pixel_size, orientation),
        saved_as_rgb=saved_as_rgb,
        solid=solid,
        orientation=orientation,
        channel_names=names,
        dpi=None if pixel_size else turned(dpi, orientation),
        **metadata,
    )


def name_channels(
    count: int, given: Sequence[str | None] | None = None, rgb: bool = False
) -> tuple[str, ...] | None:
    """`Picture.channel_names` for `count` channels, of which a file names those in `given`.

    A channel without a name is called by its colour if it is one of the first three of an `rgb` picture, and
    otherwise by its number. A name that several channels share, in any case, is followed by their numbers.
    """
    if rgb and count == 3:
        return None
    names = [" ".join(str(name or "").split()) for name in given or ()]
    if len(names) != count:  # These cannot be matched to the channels.
        names = [""] * count
    if count == 1 and not names[0]:
        return None
    colours = ("red", "green", "blue") if rgb and count > 3 else ()
    names = [name or (colours[i] if i < len(colours) else str(i + 1)) for i, name in enumerate(names)]
    while len(uses := Counter(map(str.casefold, names))) < count:
        names = [f"{name}_{i}" if uses[name.casefold()] > 1 else name for i, name in enumerate(names, 1)]
    return tuple(names)


def one_frame(image: np.ndarray) -> np.ndarray:
    """Reshape (H, W[, C]) to (1, H, W, C)."""
    return image.reshape(1, *image.shape[:2], -1)


def upright(samples: np.ndarray, orientation: int) -> np.ndarray:
    """A view of (N, H, W, C) samples, rotated and flipped as an EXIF orientation asks."""
    if orientation not in ORIENTATIONS:
        return samples
    swap, down, across = ORIENTATIONS[orientation]
    return (samples.swapaxes(1, 2) if swap else samples)[:, ::down, ::across]


def _upright_samples(samples: np.ndarray, orientation: int) -> np.ndarray:
    """`upright`, but a large frame that is turned is copied now, by a kernel that is faster than NumPy."""
    swap, down, across = ORIENTATIONS.get(orientation, (False, 1, 1))
    if not (swap and len(samples) == 1 and samples.flags.c_contiguous and samples.size > _MIN_TURNED_SAMPLES):
        return upright(samples, orientation)
    from ..backends.cpu.turning import turned

    return turned(samples[0], down, across)[None]


def applied_orientation(orientation: int) -> int:
    """The orientation that `upright` applies. A value outside 1 to 8 is treated as 1."""
    return int(orientation) if orientation in ORIENTATIONS else 1


def turned(pair: tuple[float, float] | None, orientation: int) -> tuple[float, float] | None:
    """A value for each of the two stored axes, in the order of the upright ones."""
    return pair[::-1] if pair and orientation in ORIENTATIONS and ORIENTATIONS[orientation][0] else pair


def read_exif(exif: bytes | None) -> tuple[int, Dpi | None]:
    """The orientation and the dpi in an EXIF block. A damaged block is ignored, as viewers do."""
    if not exif:
        return 1, None
    # An EXIF block is a small TIFF file. Pillow's EXIF reader is avoided because it warns about damage.
    import tifffile

    try:
        with tifffile.TiffFile(io.BytesIO(exif.removeprefix(b"Exif\0\0"))) as block:
            tags = block.pages.first.tags
            return int(tags.valueof("Orientation", 1)), dpi_of_tags(tags)
    except Exception:
        return 1, None


def rgb_from_cmyk(cmyk: np.ndarray, peak: float) -> np.ndarray:
    """RGB from inverted CMYK, (..., 4), in which `peak` means no ink and 0 means full ink."""
    if cmyk.dtype.kind == "f":
        return cmyk[..., :3] * cmyk[..., 3:4] / peak
    rgb = np.multiply(cmyk[..., :3], cmyk[..., 3:4], dtype=f"u{2 * cmyk.itemsize}")
    rgb += int(peak) // 2
    rgb //= int(peak)
    return rgb.astype(cmyk.dtype)


def _is_grey(rgb: np.ndarray) -> bool:
    """Whether the three channels of (N, H, W, 3) are equal everywhere."""
    red, green, blue = rgb[0, rgb.shape[1] // 2, rgb.shape[2] // 2].tolist()
    # One pixel is enough to rule out most colour pictures. Unlike `!=`, these comparisons ignore NaN.
    if red < green or red > green or red < blue or red > blue:
        return False
    rows = max(1, _BLOCK_PIXELS // rgb.shape[2])
    floats = rgb.dtype.kind == "f"
    for frame in rgb:
        for top in range(0, len(frame), rows):
            block = frame[top : top + rows]
            if not all(np.array_equal(block[..., 0], block[..., c], equal_nan=floats) for c in (1, 2)):
                return False
    return True


def _as_picture_array(samples: np.ndarray) -> np.ndarray:
    """Make (N, H, W, C) contiguous, writable and of native byte order, and drop N or C if it is 1."""
    if not (samples.flags.c_contiguous and samples.flags.writeable and samples.dtype.isnative):
        samples = _copy_in_tiles(samples)
    if samples.shape[-1] == 1:
        samples = samples[..., 0]
    return samples[0] if len(samples) == 1 else samples


def _copy_in_tiles(samples: np.ndarray) -> np.ndarray:
    out = np.empty(samples.shape, samples.dtype.newbyteorder("="))
    # A plain copy is several times slower, because NumPy's inner loop is then over the few channels, and
    # because a rotated view is read across rows and so misses the cache.
    side = 4 * math.isqrt(_BLOCK_PIXELS) if abs(samples.strides[1]) >= abs(samples.strides[2]) else 256
    for top in range(0, out.shape[1], 256):
        for left in range(0, out.shape[2], side):
            for channel in range(out.shape[3]):
                tile = np.s_[:, top : top + 256, left : left + side, channel]
                out[tile] = samples[tile]
    return out
