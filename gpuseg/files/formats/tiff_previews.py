"""Tell a TIFF's unmarked previews and pyramid levels from pages that are just smaller."""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from ..demand import LARGE_PLANE

# Decodes a page, or some of its stored rows and columns, as it is shown: (H, W[, C]).
Decoder = Callable[[Any, tuple[slice, slice] | None], np.ndarray]

# A tiled page of more pixels than this may be a slide, so only a few windows of it are compared.
_SMALL_PAGE = 1 << 22
_N_WINDOWS, _WINDOW_SIDE, _MAX_SIDE_IN_MAIN = 6, 64, 1024
# Blank windows of two levels differ by no more than this share of their brightness.
_BLANK_TOLERANCE = 0.01
# A reduced copy correlates at least so well with its original, once that is reduced too.
_MIN_CORRELATION = 0.95


def has_reduced_size(page: Any, main: Any) -> bool:
    """Whether a page has the proportions of `main` at half its size or less."""
    scale = main.imagewidth / max(page.imagewidth, 1)
    return bool(scale > 1.9 and abs(page.imagelength - main.imagelength / scale) <= 1.5)


def without_previews(pages: list[Any], decode: Decoder) -> list[Any]:
    """Drop each page that is a reduced copy of a neighbour, or of the first page.

    Sizes prove nothing, as A6 is half of A4.
    """

    def is_copy(i: int, main: Any) -> bool:
        page = pages[i]
        if page.subfiletype & 2 or not has_reduced_size(page, main):  # That bit marks a page of a document.
            return False
        if _area(main) <= (_SMALL_PAGE if main.is_tiled else LARGE_PLANE):
            return _correlate([(_grey(decode(page, None)), _grey(decode(main, None)))])
        pairs = [
            (_grey(decode(page, window)), _grey(decode(main, _same_window(window, page, main))))
            for window in _telling_windows(page, main, decode)
        ]
        # The windows of a large level may all miss a slide's tissue. But no level precedes a larger page.
        may_be_level = _area(page) > _SMALL_PAGE and all(_area(each) <= _area(page) for each in pages[i:])
        return _correlate(pairs) or (may_be_level and all(_are_equally_blank(*pair) for pair in pairs))

    def mains(i: int) -> list[Any]:
        """The smallest comes first, since it costs least to compare."""
        return sorted((pages[j] for j in sorted({0, i - 1, i + 1} - {-1, len(pages)})), key=_area)

    return [page for i, page in enumerate(pages) if not any(is_copy(i, main) for main in mains(i))]


def _area(page: Any) -> int:
    return int(page.imagelength * page.imagewidth)


def _grey(pixels: np.ndarray) -> np.ndarray:
    return np.nan_to_num(pixels.reshape(*pixels.shape[:2], -1).mean(-1, np.float32))


def _telling_windows(page: Any, main: Any, decode: Decoder) -> list[tuple[slice, slice]]:
    """Among the windows on a grid over `page`, those with the most contrast."""
    shape = page.imagelength, page.imagewidth
    side = min(max(4, _MAX_SIDE_IN_MAIN * page.imagewidth // main.imagewidth), _WINDOW_SIDE, *shape)
    # A window costs as much as the strips that it touches, and a single strip may hold the whole page.
    count = max(1, min(_N_WINDOWS, LARGE_PLANE // (1 if main.is_final else math.prod(main.chunks))))
    is_whole = _area(page) <= _SMALL_PAGE and page.tags.valueof("Orientation", 1) == 1
    whole = _grey(decode(page, None)) if is_whole else None
    starts = (np.linspace(0, n - side, 34 if is_whole else count + 2, dtype=int)[1:-1] for n in shape)
    windows = [
        np.s_[y : y + side, x : x + side] for y, x in product(*(np.unique(s).tolist() for s in starts))
    ]
    contrast = [(_grey(decode(page, each)) if whole is None else whole[each]).std() for each in windows]
    return [windows[i] for i in np.argsort(contrast)[::-1][:count]]


def _same_window(window: tuple[slice, slice], page: Any, main: Any) -> tuple[slice, slice]:
    def scaled(part: slice, length: int, main_length: int) -> slice:
        # A level's size is rounded, but its pixels stand for whole blocks of the original's.
        factor = round(main_length / length)
        scale = factor if abs(main_length / factor - length) < 1 else main_length / length
        return slice(round(part.start * scale), min(round(part.stop * scale), main_length))

    rows, columns = window
    return scaled(rows, page.imagelength, main.imagelength), scaled(columns, page.imagewidth, main.imagewidth)


def _are_equally_blank(small: np.ndarray, large: np.ndarray) -> bool:
    return bool(max(small.std(), abs(small.mean() - large.mean())) <= _BLANK_TOLERANCE * abs(large.mean()))


def _correlate(pairs: list[tuple[np.ndarray, np.ndarray]]) -> bool:
    """Whether, taken together, the small pictures of these pairs show what the large ones do."""
    small = np.concatenate([each.ravel() for each, _ in pairs])
    ways = zip(*(_reductions(large, each.shape) for each, large in pairs), strict=False)
    with np.errstate(all="ignore"):  # A blank page correlates with nothing, and is kept.
        return any(np.corrcoef(np.concatenate(way, None), small)[0, 1] > _MIN_CORRELATION for way in ways)


def _reductions(large: np.ndarray, shape: tuple[int, ...]) -> list[np.ndarray]:
    """A program may have reduced the page by averaging, or by taking the middle or first of each block."""
    from PIL import Image

    image, step = Image.fromarray(large), max(1, round(large.shape[1] / shape[1]))
    filters = Image.Resampling.BOX, Image.Resampling.NEAREST
    reduced = [np.asarray(image.resize((shape[1], shape[0]), how)) for how in filters]
    return [*reduced, first] if (first := large[::step, ::step]).shape == shape else reduced
