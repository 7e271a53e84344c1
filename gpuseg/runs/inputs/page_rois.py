"""The roi of a document that is read page by page."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ...files.demand import restricted
from ...files.pages import open_pages
from ...picture import Picture
from .discover import Roi
from .roi import apply_roi
from .truth import MaskReader, size_text


@contextmanager
def open_page_rois(
    roi: Roi | None, count: int, max_pixels: int
) -> Iterator[Callable[[Picture, int], Picture]]:
    """Yield a function that applies the roi to a page of a given number, out of `count`.

    The roi has a page for each, or else is one plane that applies to all.
    """
    with open_pages(roi.path if roi and not roi.error else "", max_pixels) as pages:
        if not (roi and pages and len(pages) > 1):
            yield lambda page, number: apply_roi(page, roi, max_pixels)
            return
        if len(pages) != count:
            raise ValueError(f"it has {count} pages, but the roi {roi.path} has {len(pages)}")
        reader = MaskReader(max_pixels=max_pixels)

        def apply(page: Picture, number: int) -> Picture:
            inside = reader.read(roi.path, (pages, number)).inside
            if inside.shape != page.shape:
                sizes = size_text(page.shape), size_text(inside.shape)
                raise ValueError(f"sizes differ: {sizes[0]}, but the roi {roi.path} is {sizes[1]}")
            return restricted(page, inside)

        yield apply
