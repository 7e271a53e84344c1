"""Kernels for the watershed of a mask's distance transform.

They work on *framed* arrays, (n, size), in which each mask has a frame of zeros and is then flattened. Every
neighbour of a pixel is thus a fixed offset away. Rows are padded to whole *blocks* of `BLOCK` pixels, which a
team takes at once, and skips if they are all background. A part is a row, and `row_starts` has the position
of each row's first pixel.
"""

BLOCK = 32
