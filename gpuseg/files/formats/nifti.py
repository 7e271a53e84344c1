"""Read NIfTI-1 and NIfTI-2, plain or gzipped, with nibabel's header.

Voxels stay in the file's order: `pixels[k, j, i]` is nibabel's `data[i, j, k]`. A mask then fits as it is.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import imagecodecs
import numpy as np

from ...picture import Picture
from .. import demand, gzip_stream, nifti_header
from ..arrays import read_bytes
from ..errors import ReadError, truncated, unsupported
from ..open_file import OpenFile
from ..pixels import to_picture
from ..rescaling import rescale
from ..units import to_millimetres

_UNITS = {1: "m", 2: "mm", 3: "um"}
_RGB_VECTOR, _RGBA_VECTOR, _CIFTI = 2003, 2004, range(3000, 3100)  # These are intent codes.


def read(source: OpenFile) -> Picture:
    packed = source.head.startswith(gzip_stream.SIGNATURE)
    header = nifti_header.parse(source.head)
    dtype, samples = _voxel_type(header)
    components, times, depth, height, width = nifti_header.sizes(header)
    frames, channels = times * depth, components * samples
    if not (lazy := demand.is_wanted(source, frames, height, width, channels)):
        source.check_size(height, width, frames, channels)
    offset = header.get_data_offset() or header.single_vox_offset
    if offset < header.single_vox_offset:
        raise ReadError(f"truncated or damaged NIfTI file: its voxels start within its header, at {offset}")
    row_bytes = width * samples * dtype.itemsize
    size = offset + components * frames * height * row_bytes
    if size > source.size * (gzip_stream.MAX_RATIO if packed else 1):
        raise truncated(f"{source.size:,} bytes cannot hold a NIfTI image of {size:,} bytes")
    fetch = _open_gzip(source, size, lazy) if packed else partial(read_bytes, source.path)

    is_colour = samples > 1 or (int(header["intent_code"]), channels) in ((_RGB_VECTOR, 3), (_RGBA_VECTOR, 4))
    alpha = is_colour and channels == 4
    slope, intercept = (None, None) if samples > 1 else header.get_slope_inter()
    limits = np.array([-1, 1] if dtype.kind == "f" else [np.iinfo(dtype).min, np.iinfo(dtype).max], float)
    metadata = _scale(header, depth) | {"nifti_header": header.binaryblock}

    def read_window(planes: slice, rows: slice, columns: slice) -> Picture:
        count, n_rows = planes.stop - planes.start, rows.stop - rows.start
        # Whole planes are one run of bytes. Otherwise each plane has a run of its own.
        firsts = [planes.start] if n_rows == height else range(planes.start, planes.stop)
        length = count // len(firsts) * n_rows * row_bytes
        runs = [
            fetch(offset + ((component * frames + plane) * height + rows.start) * row_bytes, length)
            for component in range(components)
            for plane in firsts
        ]
        stored = (runs[0] if len(runs) == 1 else np.concatenate(runs)).view(dtype)
        if not dtype.isnative:
            stored = stored.byteswap().view(dtype.newbyteorder())
        if components > 1:
            stored = np.moveaxis(stored.reshape(components, count, n_rows, width), 0, -1)
        values = stored.reshape(count, n_rows, width, channels)[:, :, columns]
        # A mask is scaled too: nibabel stretches floats over the range of an integer type when it saves them.
        if slope is not None:
            values, _ = rescale(values, limits, slope, intercept)
        return to_picture(values, rgb=is_colour, alpha=alpha, depth=depth if frames > 1 else None, **metadata)

    if lazy:
        shape = (frames, height, width, channels)
        return demand.open_picture(source, demand.StoredImage("NIfTI", shape, (1, 1, 1), read_window, alpha))
    return read_window(slice(0, frames), slice(0, height), slice(0, width))


def _voxel_type(header: Any) -> tuple[np.dtype[Any], int]:
    """The type of a sample, and the samples in a voxel: 3 for RGB, 4 for RGBA, and otherwise 1."""
    shape, dtype = header.get_data_shape(), header.get_data_dtype()
    if not 1 <= header["dim"][0] <= 7 or min(shape) < 0:
        raise ReadError(
            f"truncated or damaged NIfTI file: its header gives the axes {header['dim'].tolist()}"
        )
    if len(shape) < 2 or int(header["intent_code"]) in _CIFTI:
        raise unsupported("NIfTI", "it holds a list of values, such as CIFTI, and not a grid of voxels")
    if dtype.names and math.prod(shape[4:]) == 1:
        return np.dtype(np.uint8), len(dtype.names)
    if dtype.kind not in "uif" or dtype.itemsize > 8:
        raise unsupported("NIfTI", f"voxels of type {header.get_value_label('datatype')}")
    return dtype, 1


def _open_gzip(source: OpenFile, size: int, lazy: bool) -> Callable[[int, int], np.ndarray]:
    """A function that gives `count` inflated bytes from `start`."""
    if not lazy:
        # libdeflate is much faster than zlib, but takes only a whole file that is one member.
        with suppress(imagecodecs.DeflateError):
            whole: Any = np.empty(size, np.uint8)
            if len(imagecodecs.gzip_decode(source.data(), out=whole.data)) == size:
                return lambda start, count: whole[start : start + count]
    return gzip_stream.GzipStream(source.path, size).read


def _scale(header: Any, depth: int) -> dict[str, Any]:
    """`pixel_size` and `plane_spacing`.

    Unknown units are millimetres, as FSL and ITK take them. But sides of 1 in unknown units are only what a
    new header holds, and no scale.
    """
    sides = np.abs(header["pixdim"][1 : 4 if depth > 1 else 3])
    unit = _UNITS.get(int(header["xyzt_units"]) & 7)
    if unit is None and np.allclose(sides, 1, rtol=1e-6, atol=0):
        return {}
    # The text of a float32 is the decimal that was stored: 0.7, and not 0.699999988.
    width, height, *spacing = (to_millimetres(str(side), unit or "mm") for side in sides)
    pixel_size = (height, width) if height and width else None
    return {"pixel_size": pixel_size, "plane_spacing": spacing[0] if spacing else None}
