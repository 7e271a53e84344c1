"""The GPU backend: kernels compiled by cupyx.jit. Importing its modules imports CuPy."""
