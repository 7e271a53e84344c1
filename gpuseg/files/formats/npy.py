"""NumPy's .npy. It has no word on its axes, so a last axis of 3 or 4 is RGB or RGBA, as for any array."""

import math

from numpy.lib import format as npy

from ...picture import Picture
from ..pixels import finish
from ..source import NotAnImage, Source, truncated


def read(source: Source) -> Picture:
    stream = source.stream()
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream)[0] == 1 else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.kind not in "buif" or len(shape) < 2:
        raise NotAnImage(f"not an image: a NumPy array of type {dtype} and shape {shape}")
    *frames, height, width, channels = shape if len(shape) > 2 and shape[-1] in (1, 3, 4) else (*shape, 1)
    source.admit(height, width, math.prod(frames), channels)
    if stream.tell() + math.prod(shape) * dtype.itemsize > source.size:
        raise truncated(f"{source.size:,} bytes cannot hold an array of type {dtype} and shape {shape}")
    stream.seek(0)
    samples = npy.read_array(stream, allow_pickle=False)
    return finish(samples.reshape(-1, height, width, channels), alpha=channels == 4)
