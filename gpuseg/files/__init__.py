"""Reading and writing image files.

`read` turns a path into a `Picture`: upright pixels, and a mask of the valid ones. Each format has a module
in `formats`. Every writer is atomic, so its file appears whole or not at all.
"""

from .atomic_writes import atomic, remove
from .bilevel import write_bilevel
from .demand import fits_by_planes, is_on_demand, parts, planes
from .errors import NotAnImage, PagesDiffer, ReadError, TooLarge
from .names import SUFFIXES, is_candidate, is_system_file, is_temporary, stem
from .open_file import MAX_PIXELS
from .pages import read_pages
from .reading import read, read_indices
from .writing import encode_jpeg, write_labels, write_mask, write_objects, write_picture
from .zarr_folders import size_of

__all__ = [
    "MAX_PIXELS",
    "SUFFIXES",
    "NotAnImage",
    "PagesDiffer",
    "ReadError",
    "TooLarge",
    "atomic",
    "encode_jpeg",
    "fits_by_planes",
    "is_candidate",
    "is_on_demand",
    "is_system_file",
    "is_temporary",
    "parts",
    "planes",
    "read",
    "read_indices",
    "read_pages",
    "remove",
    "size_of",
    "stem",
    "write_bilevel",
    "write_labels",
    "write_mask",
    "write_objects",
    "write_picture",
]
