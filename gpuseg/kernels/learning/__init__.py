"""The kernels of the pixel classifier that is fitted to examples. See `methods.learning.classifier`."""
