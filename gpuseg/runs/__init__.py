"""Folders in, folders out.

The entry points are here: `loop` fills an output folder, and `fit`, `iterator`, `compare` and `evaluate` do
what their names say. `loop.run` finds the `inputs`, plans the `outputs`, has `workers` do one of the `jobs`,
and writes the `pages`. No `__init__` imports anything, which keeps `gpuseg --help` quick.
"""
