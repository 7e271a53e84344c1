"""Bool arrays whose true byte is not 1, such as those of Pillow's 1-bit images, where it is 255."""

import numpy as np

from ..backends import backend_of
from ..kernels.language import Array


def normalised(array: Array) -> Array:
    """A NumPy or CuPy array in which every true bool is the byte 1. Other types pass through.

    NumPy takes any byte but 0 as true. Compiled code does not look, so a GPU would sum 255 as -1.
    """
    if array.dtype.kind != "b":
        return array
    if isinstance(array, np.ndarray):
        return array.view(np.uint8) != 0 if array.view(np.uint8).max(initial=0) > 1 else array
    with backend_of(array).current():  # a copy costs less than synchronising to check for one
        return array.view(np.uint8) != 0
