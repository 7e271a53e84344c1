"""Read NumPy's .npy. The format does not name its axes, so they are guessed from the shape."""

import math

from numpy.lib import format as npy

from ...picture import Picture
from .. import arrays, demand
from ..errors import truncated
from ..open_file import OpenFile


def read(source: OpenFile) -> Picture:
    stream = source.stream()
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream)[0] == 1 else npy.read_array_header_2_0
    shape, fortran, dtype = read_header(stream)
    axes = arrays.guess_axes(shape, dtype, "NumPy")
    frames, height, width, channels = arrays.nhwc_shape(shape, axes)
    if not (lazy := demand.is_wanted(source, frames, height, width, channels)):
        source.check_size(height, width, frames, channels)
    if stream.tell() + math.prod(shape) * dtype.itemsize > source.size:
        raise truncated(f"{source.size:,} bytes cannot hold an array of type {dtype} and shape {shape}")
    if lazy:
        raw = arrays.RawArray(source.path, stream.tell(), shape, dtype, fortran)
        return arrays.open_on_demand(source, "NumPy", raw, axes, (1, 1, 1))
    stream.seek(0)
    samples = npy.read_array(stream, allow_pickle=False)
    return arrays.array_to_picture(arrays.to_nhwc(samples, axes), axes)
