"""NumPy's .npy. It has no word on its axes, so a last axis of 3 or 4 is RGB or RGBA, as for any array."""

import math

from numpy.lib import format as npy

from ...picture import Picture
from .. import arrays, demand
from ..source import Source, truncated


def read(source: Source) -> Picture:
    stream = source.stream()
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream)[0] == 1 else npy.read_array_header_2_0
    shape, fortran, dtype = read_header(stream)
    axes = arrays.plain_axes(shape, dtype, "NumPy")
    frames, height, width, channels = arrays.extent(shape, axes)
    if not (lazy := demand.wanted(source, frames, height, width, channels)):
        source.admit(height, width, frames, channels)
    if stream.tell() + math.prod(shape) * dtype.itemsize > source.size:
        raise truncated(f"{source.size:,} bytes cannot hold an array of type {dtype} and shape {shape}")
    if lazy:
        raw = arrays.Raw(source.path, stream.tell(), shape, dtype, fortran)
        return arrays.on_demand(source, "NumPy", raw, axes, (1, 1, 1))
    stream.seek(0)
    samples = npy.read_array(stream, allow_pickle=False)
    return arrays.finished(arrays.arrange(samples, axes), axes)
