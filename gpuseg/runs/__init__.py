"""Work on files and folders.

The entry points are `loop.run`, which fills an output folder, and `fit`, `streaming`, `compare` and
`evaluate`. A run finds its `inputs`, plans its `outputs`, has the `scheduler` apply one of the `jobs` to them
on one of the `executors`, and writes the `pages`.

No `__init__` in this package imports anything, which keeps `gpuseg --help` quick.
"""
