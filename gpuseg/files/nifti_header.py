"""The header of a NIfTI-1 or NIfTI-2 file, as the reader and the writer both see it."""

import math
from typing import Any

from .errors import truncated

NIFTI2_BYTES = 540


def parse(start: bytes) -> Any:
    """nibabel's header for a file that starts with these bytes."""
    import nibabel

    kind = nibabel.Nifti2Header if start[4:7] == b"n+2" else nibabel.Nifti1Header
    if len(start) < kind.sizeof_hdr:
        raise truncated("the NIfTI file ends within its header")
    order = "<" if int.from_bytes(start[:4], "little") == kind.sizeof_hdr else ">"
    # nibabel's checks print warnings, and would turn a missing voxel size into 1.
    return kind(start[: kind.sizeof_hdr], order, check=False)


def sizes(header: Any) -> tuple[int, int, int, int, int]:
    """(C, T, Z, H, W), which is the order in the file. NIfTI's first axis, i, runs along a row."""
    width, height, depth, times, *rest = (*map(int, header.get_data_shape()), 1, 1, 1, 1)
    return math.prod(rest), times, depth, height, width
