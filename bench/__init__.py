"""Benchmarks of gpuseg beside its peers. Run them from the checkout: `python -m bench.cpu --help`."""

import os

# These override OpenBLAS's own tuning, which slows only the peers. They are read when NumPy loads.
for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_name, None)
