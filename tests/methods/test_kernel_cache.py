"""The disk cache of CPU kernels never serves stale code, and damage to it costs only a compilation.

Each test runs on both of the compiler's paths: with Numba's public interface, and with its internals.
"""

import errno
import importlib.util
import os
from unittest import mock

import numba
import numpy as np
import pytest

from gpuseg.backends import notices
from gpuseg.backends.cpu import compiler
from gpuseg.kernels.definition import Constant, kernel

FACTOR = Constant()


def twice(value):
    return 2 * value


def thrice(value):
    return 3 * value


@kernel()
def double(task, values):
    values[0] = twice(values[0])


@kernel(constants=("FACTOR",))
def scale(task, values):
    values[0] *= FACTOR[0]


def flip_a_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


DAMAGE = {
    "empty": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "zeros": lambda data: bytes(len(data)),
    "one bit": flip_a_bit,
}


@pytest.fixture(autouse=True, params=["public", "internals"])
def own_cache(request, tmp_path, monkeypatch):
    if request.param == "internals" and not compiler.USE_INTERNALS:
        pytest.skip("gpuseg does not use the internals of this release of Numba")
    monkeypatch.setattr(compiler, "USE_INTERNALS", request.param == "internals")
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


def run_afresh(kernel, dtype=np.int64, **constants):
    """Run a kernel on the number 21 as a new process would. Gives the result, and whether it was compiled."""
    values = np.array([21], dtype)
    compiler._source.cache_clear()
    with notices.recording() as recorded:
        compiler.compiled.__wrapped__(kernel, tuple(constants.items()))(0, 1, 1, values)
    return values[0], notices.COMPILING_CPU in recorded


def is_compiled_anew(dtype=np.int64):
    result, compiled = run_afresh(double, dtype)
    assert result == 42
    return compiled


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_file_is_compiled_again_once(tmp_path, suffix, damage):
    assert is_compiled_anew()
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    # One bit of the index may have no meaning.
    assert is_compiled_anew() or (suffix, damage) == ("nbi", "one bit")
    assert not is_compiled_anew()


def test_the_code_of_another_signature_is_not_taken(tmp_path):
    assert is_compiled_anew(np.int64)
    (first,) = tmp_path.rglob("*.nbc")
    assert is_compiled_anew(np.float32)
    (second,) = set(tmp_path.rglob("*.nbc")) - {first}
    second.write_bytes(first.read_bytes())
    assert is_compiled_anew(np.float32) and not is_compiled_anew(np.int64)


def test_a_full_disk_only_loses_the_cache():
    # Numba finishes each file by renaming it.
    with mock.patch.object(os, "replace", side_effect=OSError(errno.ENOSPC, "No space left on device")):
        assert is_compiled_anew() and is_compiled_anew()


def test_a_folder_in_place_of_a_file_only_loses_the_cache(tmp_path):
    assert is_compiled_anew()
    (path,) = tmp_path.rglob("*.nbi")
    path.unlink()
    path.mkdir()
    assert is_compiled_anew()


@pytest.mark.parametrize("wrap", [tuple, np.array, lambda factors: tuple(map(np.float32, factors))])
def test_each_value_of_a_constant_has_its_own_code(wrap):
    assert run_afresh(scale, FACTOR=wrap([2])) == (42, True)
    assert run_afresh(scale, FACTOR=wrap([3])) == (63, True)
    assert run_afresh(scale, FACTOR=wrap([2])) == (42, False)


def test_a_variant_with_another_callee_has_its_own_code():
    assert run_afresh(double) == (42, True)
    assert run_afresh(double.variant(twice=thrice)) == (63, True)
    assert run_afresh(double) == (42, False)


@pytest.mark.parametrize("edited", ["kernel", "callee"])
def test_edited_source_is_compiled_again(tmp_path, edited):
    path = tmp_path / "edited.py"
    for factor in 2, 30:
        path.write_text(
            f"def multiply(value): return {factor} * value\n"
            f"def in_place(task, values): values[0] *= {factor}\n"
        )
        spec = importlib.util.spec_from_file_location("edited", path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        changed = kernel()(module.in_place) if edited == "kernel" else double.variant(twice=module.multiply)
        with mock.patch.dict("sys.modules", edited=module):
            assert run_afresh(changed) == (21 * factor, True)
