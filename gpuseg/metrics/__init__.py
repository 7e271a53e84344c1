"""Scores of masks against truth, and of images against their originals: one value for each image.

Arrays are batched as for the methods, and lists give lists. The work is done, a piece at a time, on the
device of the first argument, and results stay there. A pixel that is NaN, infinite, masked, transparent or
outside `roi` is not scored.
"""

from .images import mse, psnr
from .masks import Overlap, dice, jaccard, overlap, precision, recall

__all__ = ["Overlap", "dice", "jaccard", "mse", "overlap", "precision", "psnr", "recall"]
