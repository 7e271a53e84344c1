"""Tell a TIFF's unmarked previews and pyramid levels from pages that are just smaller."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..demand import LARGE_PLANE

# A reduced copy correlates at least so well with its original, once that is reduced too.
_MIN_CORRELATION = 0.95


def has_reduced_size(page: Any, main: Any) -> bool:
    """Whether a page has the proportions of `main` at half its size or less."""
    scale = main.imagewidth / max(page.imagewidth, 1)
    return bool(scale > 1.9 and abs(page.imagelength - main.imagelength / scale) <= 1.5)


def without_previews(pages: list[Any], decode: Callable[[Any], np.ndarray]) -> list[Any]:
    """Drop each page that is a reduced copy of a neighbour, or of the first page.

    `decode` gives a page as it is shown, (H, W[, C]). Sizes prove nothing, as A6 is half of A4.
    """

    def is_copy(page: Any, main: Any) -> bool:
        if page.subfiletype & 2 or not has_reduced_size(page, main):  # That bit marks a page of a document.
            return False
        # These are pyramids and not scans, and would take long to compare.
        if main.is_tiled or main.imagelength * main.imagewidth > LARGE_PLANE:
            return True
        return _shows_the_same(decode(page), decode(main))

    return [
        page
        for i, page in enumerate(pages)
        if not any(is_copy(page, pages[j]) for j in sorted({0, i - 1, i + 1} - {-1, len(pages)}))
    ]


def _shows_the_same(small: np.ndarray, large: np.ndarray) -> bool:
    """A program may have reduced the page by averaging, or by taking the middle or first of each block."""
    from PIL import Image

    small, large = (
        np.nan_to_num(each.reshape(*each.shape[:2], -1).mean(-1, np.float32)) for each in (small, large)
    )
    image, size = Image.fromarray(large), (small.shape[1], small.shape[0])
    reduced = [
        np.asarray(image.resize(size, how)) for how in (Image.Resampling.BOX, Image.Resampling.NEAREST)
    ]
    step = round(large.shape[1] / size[0])
    reduced += [each] if (each := large[::step, ::step]).shape == small.shape else []
    with np.errstate(all="ignore"):  # A blank page correlates with nothing, and is kept.
        return any(np.corrcoef(each.ravel(), small.ravel())[0, 1] > _MIN_CORRELATION for each in reduced)
