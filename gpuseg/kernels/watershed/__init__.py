"""Kernels for the watershed of a mask's distance transform.

They work on *framed* arrays, (n, size), in which each mask has a frame of zeros and is then flattened. Every
neighbour of a pixel is thus a fixed offset away. A team takes a *block* of `BLOCK` pixels at once, and skips
it if it is all background. The frame is that wide at the end of each row. Unless a kernel says otherwise, a
part is a row, and `row_starts` has the position of each row's first pixel.
"""

BLOCK = 64
