"""Read a single plane of an input, to guess what a folder shows or to draw a thumbnail."""

from ... import files
from ...addresses import is_address
from ...files.demand import one_plane
from ...files.pages import is_long_pdf, open_pages
from ...files.slices import Slices, read_file_or_slices
from ...picture import Picture
from .discover import Roi
from .page_rois import open_page_rois
from .roi import apply_roi


def read_one_plane(
    path: str, roi: Roi | None, max_pixels: int, plane: int | None = None, slices: Slices | None = None
) -> Picture:
    """The picture with its roi applied. Of a stack, only `plane` is returned, by default the middle one.

    Raises `files.TooLarge` if a plane is too large to hold in memory.
    """
    if is_address(path):
        from ...files.remote.copies import local_copy

        with local_copy(path) as copy:
            return read_one_plane(copy, roi, max_pixels, plane)
    if slices and not roi and not slices.error:  # The other planes' files are not even opened.
        first = slices.channels * (len(slices.paths) // slices.channels // 2 if plane is None else plane)
        slices = slices._replace(paths=slices.paths[first : first + slices.channels], depth=1)
    try:
        whole = (
            None
            if is_long_pdf(path)
            else read_file_or_slices(path, slices, max_pixels=max_pixels, lazy="auto")
        )
    except files.PagesDiffer:
        whole = None
    if whole is None:
        return _read_page(path, roi, max_pixels, plane)
    picture = apply_roi(whole, roi, max_pixels)
    if not files.fits_by_planes(picture):
        raise files.TooLarge("too large to hold in memory")
    if not picture.is_stack:
        return picture
    return one_plane(picture, picture.shape[0] // 2 if plane is None else plane)


def _read_page(path: str, roi: Roi | None, max_pixels: int, number: int | None) -> Picture:
    with open_pages(path, max_pixels) as pages:
        if not pages:
            raise files.ReadError("the file changed while it was being read")
        number = len(pages) // 2 if number is None else number
        with open_page_rois(roi, len(pages), max_pixels) as with_roi:
            return with_roi(pages.read(number), number)
