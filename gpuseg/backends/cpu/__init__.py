"""The CPU backend: kernels compiled by Numba, and run on a pool of threads."""
