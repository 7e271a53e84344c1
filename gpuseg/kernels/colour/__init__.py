"""Kernels that cluster colours, which are first encoded as the integers of `features`."""
