"""The kernels of `mammogram`. A *film* is one mammogram, and each is a problem of a launch.

Unless a kernel says otherwise, its arrays are (n, rows, columns): float32 planes and bool masks. Films have
been stretched to run from 0 to about 1. A *cell* is a pixel of a grid onto which they have been resampled.
"""
