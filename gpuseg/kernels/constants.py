"""Compile-time constants that many kernels read. A kernel declares those it needs, and a launch sets them."""

from typing import Any

from .definition import Constant

PIXEL_STRIDE: Any = Constant()  # int: the values from one pixel to the next; 4 skips the alpha of RGBA
CHANNELS: Any = Constant()  # int: the channels that are used
FIRST_CHANNEL: Any = Constant()  # int: channels before this one are averaged, but play no part in distances
SMALL_INTEGERS: Any = Constant()  # bool: pixels are integers of up to 16 bits
MASKED: Any = Constant()  # bool: some pixels are invalid, and the kernel is given a validity mask
ROUNDING: Any = Constant()  # float: added before a result is cast to `pixel_type`; 0.5 rounds to nearest
pixel_type: Any = Constant()  # the NumPy type in which pixels are written or compared
real: Any = Constant()  # the NumPy float type of the arithmetic
