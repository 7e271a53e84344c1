"""Every name that the docs of 0.1.0 show, each in an interpreter that has imported nothing else."""

import subprocess
import sys

import pytest

NAMES = """
Mammogram Model.load Picture Segmentation adaptive_kmeans clean enhance fcm fit kmeans mammogram metrics read
regions smooth stream subject threshold files.ReadError files.is_on_demand files.parts files.read_indices
"""
STATEMENTS = [f"import gpuseg; assert gpuseg.{name}" for name in NAMES.split()]
STATEMENTS.append("from gpuseg.files.banded import write_bands")


@pytest.mark.parametrize("statement", STATEMENTS)
def test_a_released_name_is_there(statement):
    done = subprocess.run([sys.executable, "-c", statement], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
