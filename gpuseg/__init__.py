"""Masks from large collections of images, with no training and no labels."""

import lazy_loader

__version__ = "0.1.0"

# The names of `__init__.pyi` load on first use, so that `gpuseg --help` never waits for NumPy or Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
