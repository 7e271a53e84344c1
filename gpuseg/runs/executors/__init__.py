"""Where the scheduler's calls run: on threads, in worker processes or on a Dask cluster.

`protocol` says what an executor is, and `selection` makes the one that a command asks for.
"""
