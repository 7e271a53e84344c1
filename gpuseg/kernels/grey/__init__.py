"""Kernels that cluster grey levels, most of them on a table of an image's distinct levels."""
