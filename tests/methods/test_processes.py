"""Calls from threads, after a fork, and from an install that cannot be written to."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gpuseg
from gpuseg.backends.cpu import compiler

from .common import assert_same, colours, greys


def segment(images):
    return gpuseg.kmeans(images, 3, device="cpu")


def test_calls_from_several_threads(monkeypatch):
    monkeypatch.setenv("GPUSEG_THREADS", "3")
    batches = [make(seed, (4, 260, 270)) for seed in range(3) for make in (greys, colours)]
    with ThreadPoolExecutor(6) as pool:
        for result, images in zip(pool.map(segment, batches), batches, strict=True):
            assert_same(result, segment(images))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_calls_after_a_fork(monkeypatch):
    monkeypatch.setenv("GPUSEG_THREADS", "3")
    images = greys(shape=(6, 300, 310))
    expected = segment(images)  # starts the threads that a child does not inherit
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_same(pool.apply_async(segment, [images]).get(120), expected)


@pytest.mark.parametrize("use_internals", sorted({False, compiler.USE_INTERNALS}))
def test_no_folder_for_a_cache(tmp_path, use_internals):
    """Files stand where the folders would go, since permissions do not stop root."""
    copy = tmp_path / "gpuseg"
    shutil.copytree(Path(gpuseg.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    for module in copy.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    nowhere = str(copy / "__pycache__")
    environment = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], nowhere)
    code = (
        f"import gpuseg.backends.cpu.compiler as compiler; compiler.USE_INTERNALS = {use_internals}\n"
        "import gpuseg; print(gpuseg.__file__, gpuseg.threshold([[1.0, 2], [8, 9]]).threshold)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == (
        f"{copy / '__init__.py'} 5.0\n",
        "compiling kernels for this CPU; later runs reuse them\n",
    )
