"""Benchmarks of gpuseg. Run them from the checkout, as in `python -m bench.cpu --help`.

A peer is another library that does the same job, and a row is one line of a table of results.
docs/performance.md has the results. tests/test_bench_commands.py runs every benchmark once at a tiny size.
"""

import os

# These variables override OpenBLAS's own tuning, which would slow the peers but not gpuseg. OpenBLAS reads
# them when NumPy is imported, so they are removed before that.
for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_name, None)
