"""A damaged cache of compiled kernels costs one compilation, and nothing else."""

import errno
from unittest import mock

import numba
import numpy as np
import pytest

from gpuseg.backends.cpu import cache, compiler
from gpuseg.kernels.definition import kernel


@kernel()
def double(task, values):
    values[0] *= 2


def flip_a_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


DAMAGE = {
    "empty": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "zeros": lambda data: bytes(len(data)),
    "one bit": flip_a_bit,
}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


def is_compiled_anew(dtype=np.int64):
    """Run the kernel as a new process would."""
    kernel, values = compiler.compiled.__wrapped__(double, ()), np.array([21], dtype)
    kernel(0, 1, 1, values)
    assert values[0] == 42
    return not kernel.stats.cache_hits


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_file_is_compiled_again_once(tmp_path, suffix, damage):
    assert is_compiled_anew()
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert is_compiled_anew() or (suffix, damage) == ("nbi", "one bit")  # which may mean nothing
    assert not is_compiled_anew()


def test_the_code_of_another_signature_is_not_taken(tmp_path):
    assert is_compiled_anew(np.int64) and is_compiled_anew(np.float32)
    first, second = sorted(tmp_path.rglob("*.nbc"))
    second.write_bytes(first.read_bytes())
    assert is_compiled_anew(np.float32)


def test_a_full_disk_only_loses_the_cache():
    full = OSError(errno.ENOSPC, "No space left on device")
    with mock.patch.object(cache._CheckedFiles, "_open_for_write", side_effect=full):
        assert is_compiled_anew() and is_compiled_anew()
