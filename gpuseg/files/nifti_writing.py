"""Write a mask or labels as NIfTI, on the grid of the NIfTI file that they were made from."""

import math
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from ..picture import Picture
from . import nifti_header
from .names import TEMPORARY_SUFFIX

# So many voxels are converted and compressed at a time.
_PIECE = 1 << 20


@contextmanager
def open_nifti(
    path: str, shape: tuple[int, ...], largest: int, like: Picture | None
) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that writes the next voxels, in the order of `like`. They run from 0 to `largest`."""
    dtype = np.min_scalar_type(largest).newbyteorder("<")
    header = _header(like, shape, dtype, largest)
    # Bytes come in long runs, for which run-length coding is fastest. zlib's gzip header has no name or date.
    strategy = zlib.Z_RLE if dtype.itemsize == 1 else zlib.Z_DEFAULT_STRATEGY
    deflater = zlib.compressobj(1, wbits=16 + zlib.MAX_WBITS, strategy=strategy)
    compress = path.removesuffix(TEMPORARY_SUFFIX).lower().endswith(".gz")
    pack = deflater.compress if compress else bytes
    with open(path, "wb") as file:

        def write(voxels: np.ndarray) -> None:
            flat = voxels.reshape(-1)
            for start in range(0, len(flat), _PIECE):
                file.write(pack(np.ascontiguousarray(flat[start : start + _PIECE], dtype).data))

        file.write(pack(header))
        yield write
        if compress:
            file.write(deflater.flush())


def _header(like: Picture | None, shape: tuple[int, ...], dtype: np.dtype, largest: int) -> bytes:
    """The header of `like`, with all that places its voxels, and nothing that describes their values."""
    if like is None or like.nifti_header is None:
        raise ValueError("a NIfTI file needs `like`, a picture that was read from NIfTI, to place its voxels")
    header = nifti_header.parse(like.nifti_header).as_byteswapped("<")
    channels, times, depth, height, width = nifti_header.sizes(header)
    if (math.prod(shape[:-2]), *shape[-2:]) != (times * depth, height, width):
        raise ValueError(f"shape {shape} does not fit a NIfTI image of shape {header.get_data_shape()}")
    if channels > 1:
        header["dim"] = [4 if times > 1 else 3, width, height, depth, times, 1, 1, 1]
    header.set_data_dtype(dtype)
    header.set_slope_inter(1, 0)
    header.set_intent("label" if largest > 1 else "none")
    header["cal_min"], header["cal_max"] = 0, largest
    header["descrip"] = header["aux_file"] = b""
    header.set_data_offset(header.single_vox_offset)
    return header.binaryblock.ljust(header.single_vox_offset, b"\0")
