"""The header of a NIfTI-1 or NIfTI-2 file, which places its voxels in space."""

import math
from typing import Any

import numpy as np

from . import gzip_stream
from .errors import truncated
from .formats import NIFTI, SNIFF_BYTES, identify
from .names import is_nifti


def parse(start: bytes) -> Any:
    """nibabel's header for a file, plain or gzipped, that starts with these bytes."""
    import nibabel

    if start.startswith(gzip_stream.SIGNATURE):
        start = gzip_stream.inflate_start(start, nibabel.Nifti2Header.sizeof_hdr)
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


def header_at(path: str) -> bytes | None:
    """`Picture.nifti_header` for a file, if both its name and its content are NIfTI."""
    if not is_nifti(path):
        return None
    with open(path, "rb") as file:
        start = file.read(2 * SNIFF_BYTES)
    return parse(start).binaryblock if identify(start) is NIFTI else None


def check_voxel_order(header: bytes | None, path: str, role: str) -> None:
    """Raise a `ValueError` if the file at `path` runs through space in another order than `header` does.

    A viewer overlays such files correctly, but compared voxel by voxel, one is a mirror image of the other.
    `role` is what the error calls the file.
    """
    if header and (other := header_at(path)):
        ours, theirs = _orientation(header), _orientation(other)
        if ours and theirs and ours != theirs:
            raise ValueError(
                f"orientations differ: {ours}, but the {role} {path} is {theirs}; reorient it to match"
            )


def _orientation(start: bytes) -> str:
    """Where the axes point, such as "RAS". It is empty if the file does not say."""
    import nibabel

    header = parse(start)
    if not (header["sform_code"] or header["qform_code"]):
        return ""
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1  # The standard reads 0 as 1.
    header["pixdim"][1:] = np.abs(header["pixdim"][1:])
    affine = header.get_best_affine()
    # Scripts often save a bare array with the identity.
    if np.array_equal(affine, np.eye(4)) or not np.isfinite(affine).all():
        return ""
    return "".join(code or "?" for code in nibabel.aff2axcodes(affine))
