"""A run whose GPU is of no use, from the start or from some point on."""

import json
import os
from pathlib import Path

import pytest


def test_a_run_finishes_on_the_cpu_and_records_it(desk, cause, logged_warnings):
    desk.pictures(6)
    summary, manifest = desk.segment(), json.loads(Path("out/run.json").read_text())
    desk.check()
    assert summary["device"] == manifest["device"] == ("cuda:0, cpu" if "Illegal" in cause else "cpu")
    assert cause in manifest["device_reason"] and len(logged_warnings()) == 1


def test_a_run_on_a_gpu_that_was_asked_for_ends_with_one_error(desk, cause):
    desk.pictures(6)
    assert cause in desk.refusal("--device", "cuda")
    assert not Path("out/results.csv").exists()


@pytest.mark.parametrize("device_name", ["auto", "cuda"])
def test_a_gpu_that_fills_up_in_mid_run_fails_no_file(desk, eager_gpu, monkeypatch, device_name):
    desk.pictures(6)
    monkeypatch.setattr(
        "gpuseg.cli.running.ProgressBar.begin", lambda *_: setattr(eager_gpu, "memory_limit", 0)
    )
    if device_name == "cuda":
        assert desk.refusal("--device", "cuda") == "cuda:0 has too little free memory"
    else:
        assert desk.segment()["device"] == "cuda:0, cpu"
        desk.check()


def test_compare_records_that_the_cpu_took_over(desk, eager_gpu):
    from gpuseg.runs.compare import compare

    desk.pictures(1)
    eager_gpu.fault_after = 2
    result = compare(["in"], Path("out"), None, ignore=None, object_value=None, device="auto", max_pixels=999)
    assert not result.failures and json.loads(Path("out/run.json").read_text())["device"] == "cuda:0, cpu"


# Every process finds one GPU, which it prefers, and which fails its probe or else its first work.
BROKEN = """
from gpuseg.backends import errors, selection
class Broken:
    name = "cuda:0"
    def probe(self):
        if {at_once}:
            self.chunk_pixels()
    def is_full(self):
        return False
    def chunk_pixels(self, *_):
        raise errors.DeviceError("cuda:0 cannot be used: it is broken")
selection._in_use["cuda:0"], selection.CPU_MEMORY_RATE = Broken(), 1e-3
selection.gpu_cache._used = {{"grey"}}
selection._has_cupy, selection._current_gpu = lambda: True, lambda: "cuda:0"
selection.gpu_status = lambda: selection.GpuStatus(1)
"""


@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize("way", [[], ["--cluster", "local"]])
def test_the_command_says_why_in_one_line_whoever_does_the_work(desk, monkeypatch, way, at_once):
    desk.pictures(20)
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(BROKEN.format(at_once=at_once))
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("site"), prepend=os.pathsep)
    process = desk.start(*way)
    _, errors = process.communicate(timeout=180)
    lines = [line for line in errors.splitlines() if not line.startswith("compiling")]
    assert (process.returncode, lines) == (0, ["using the CPU, since cuda:0 cannot be used: it is broken"])
    desk.check()
    manifest = json.loads(Path("out/run.json").read_text())
    assert manifest["device"] == ("cpu" if at_once else "cuda:0, cpu")
    assert manifest["device_reason"].count("it is broken") == 1


@pytest.mark.parametrize("processes", [0, 2])
def test_a_first_run_says_once_that_it_compiles_and_a_second_does_not(desk, monkeypatch, processes):
    desk.pictures(8)
    monkeypatch.setenv("GPUSEG_THREADS", "2")
    monkeypatch.setenv("NUMBA_CACHE_DIR", os.path.abspath("kernels"))
    prelude = "from gpuseg.runs.executors.local import LocalExecutor\n"
    prelude += f"LocalExecutor._adapt = lambda self, _: setattr(self, '_n_processes', {processes})"
    for lines in ["compiling kernels for this CPU; later runs reuse them"], []:
        process = desk.start("--device", "cpu", "--overwrite", prelude=prelude)
        assert process.communicate(timeout=180)[1].splitlines() == lines
