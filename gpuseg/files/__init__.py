"""A path to upright pixels and a validity mask, and writers whose files appear whole or not at all."""

from .demand import fits_by_planes, is_on_demand, parts, planes
from .folders import size_of
from .names import SUFFIXES, is_candidate, is_litter, is_temporary, stem
from .reading import read, read_indices
from .source import MAX_PIXELS, NotAnImage, ReadError, TooLarge
from .writing import atomic, encode_jpeg, remove, write_labels, write_mask, write_picture

__all__ = [
    "MAX_PIXELS",
    "SUFFIXES",
    "NotAnImage",
    "ReadError",
    "TooLarge",
    "atomic",
    "encode_jpeg",
    "fits_by_planes",
    "is_candidate",
    "is_litter",
    "is_on_demand",
    "is_temporary",
    "parts",
    "planes",
    "read",
    "read_indices",
    "remove",
    "size_of",
    "stem",
    "write_labels",
    "write_mask",
    "write_picture",
]
