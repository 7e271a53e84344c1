"""Compile-time constants that many kernels read. A kernel declares those it needs, and a launch sets them."""

from typing import Any

from .definition import Constant
from .language import f32, f64

PIXEL_STRIDE: Any = Constant(3)  # int: the values from one pixel to the next; 4 skips the alpha of RGBA
CHANNELS: Any = Constant(1)  # int: the channels that are used
FIRST_CHANNEL: Any = Constant()  # int: channels before this one are averaged, but play no part in distances
SMALL_INTEGERS: Any = Constant(True)  # bool: pixels are integers of up to 16 bits
MASKED: Any = Constant(False)  # bool: some pixels are invalid, and the kernel is given a validity mask
ROUNDING: Any = Constant(0.0)  # float: added before a result is cast to `pixel_type`; 0.5 rounds to nearest
pixel_type: Any = Constant(f64)  # the NumPy type in which pixels are written or compared
real: Any = Constant(f32)  # the NumPy float type of the arithmetic
