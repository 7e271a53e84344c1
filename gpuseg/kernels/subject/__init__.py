"""The kernels of `subject`: a small working picture, its regions, the cut through them, and the mask."""
