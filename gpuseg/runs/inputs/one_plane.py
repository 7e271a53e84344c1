"""Read a single plane of an input, to guess what a folder shows or to draw a thumbnail."""

from dataclasses import replace

from ... import files
from ...files.slices import Slices, read_file_or_slices
from ...picture import Picture
from .discover import Roi
from .roi import apply_roi


def read_one_plane(
    path: str, roi: Roi | None, max_pixels: int, plane: int | None = None, slices: Slices | None = None
) -> Picture:
    """The picture with its roi applied. Of a stack, only `plane` is returned, by default the middle one.

    Raises `files.TooLarge` if a plane is too large to hold in memory.
    """
    if slices and not roi and not slices.error:  # The other planes' files are not even opened.
        first = slices.channels * (len(slices.paths) // slices.channels // 2 if plane is None else plane)
        slices = slices._replace(paths=slices.paths[first : first + slices.channels], depth=1)
    picture = apply_roi(
        read_file_or_slices(path, slices, max_pixels=max_pixels, lazy="auto"),
        roi,
        max_pixels,
    )
    if not files.fits_by_planes(picture):
        raise files.TooLarge("too large to hold in memory")
    if not picture.is_stack:
        return picture
    plane = picture.shape[0] // 2 if plane is None else plane
    one = files.planes(picture, slice(plane, plane + 1))
    valid, solid = (None if each is None else each[0] for each in (one.valid, one.solid))
    return replace(one, pixels=one.pixels[0], valid=valid, solid=solid)
