"""Scores of masks against truth (`overlap`, `dice`, ...) and of images against originals (`mse`, `psnr`)."""

from .operations.metrics import Overlap, dice, jaccard, mse, overlap, precision, psnr, recall

__all__ = ["Overlap", "dice", "jaccard", "mse", "overlap", "precision", "psnr", "recall"]
