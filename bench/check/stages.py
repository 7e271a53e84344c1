"""The stages. Each is a list of commands, which it runs on a `Stage` that keeps the time and the results."""

import os
import re
import shutil
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from importlib import util
from pathlib import Path

from .. import gpu, gpu_table
from . import steps

PYTHON = sys.executable, "-m"
PYTEST = "-p", "absent", "-m", "gpu", "-v", "-rsfE", "--tb=short", "--continue-on-collection-errors"
MAIN_JOB, TORCH = "tests/gpu/test_main_job.py", "tests/gpu/test_torch.py"
REAL_DECODER = "tests/runs/test_gpu_decoder.py"
MOST_WORKERS = 12  # each holds a context on the GPU, and compiles on a core
# Each sanitizer, with its share of the time that is left when it starts.
SANITIZERS = {"memcheck": 0.45, "racecheck": 0.6, "synccheck": 0.5, "initcheck": 1.0}


class Stage:
    """One stage's clock and log. Each step's outcome goes at once to `record(step, outcome, detail)`."""

    def __init__(self, name: str, options: Namespace, record: Callable[[str, str, str], None]) -> None:
        self.options, self.record = options, record
        self.log: Path = options.out / f"{name}.log"
        self.log.write_bytes(b"")
        self._deadline = time.monotonic() + 60 * options.minutes

    @property
    def left(self) -> float:
        return max(self._deadline - time.monotonic(), 0)

    def lacks(self, step: str, *modules: str) -> bool:
        if absent := [name for name in modules if not installed(name)]:
            self.record(step, "skipped", f"not installed: {', '.join(absent)}")
        return bool(absent)

    def run(self, step: str, command: Sequence[str], share: float = 1.0) -> None:
        if self.left < 1:
            self.record(step, "OUT OF TIME", "not begun")
        else:
            self.record(step, *outcome(steps.run(command, self.left * share, self.log)))

    def pytest(self, *args: str, parallel: bool = True) -> list[str]:
        """The command for the tests that use the GPU. It names each as it ends, in case it is cut off."""
        workers = (
            min(os.cpu_count() or 1, MOST_WORKERS) if self.options.workers is None else self.options.workers
        )
        shared = ["-n", str(workers)] if parallel and workers > 1 and installed("xdist") else []
        chosen = ["-k", self.options.k] if self.options.k else []
        return [*PYTHON, "pytest", *PYTEST, *shared, *chosen, *args]


def installed(module: str) -> bool:
    try:
        return util.find_spec(module) is not None
    except ModuleNotFoundError:  # the package that would hold it
        return False


def outcome(ending: steps.Ending) -> tuple[str, str]:
    """A word for how a command ended, and what it said of that."""
    status, output = ending
    # pytest's own count is missing if it had to be killed.
    tally = re.findall(r"(?m)^=* ?((?:\d+|no) \w+.* in [\d.]+s.*?)[ =]*$", output)[-1:] or [
        f"{number} {word.lower()} by then"
        for word in ("FAILED", "PASSED")
        if status is None and (number := len(re.findall(rf"(?m)(?:%\] {word} |::.* {word}\b)", output)))
    ]
    sanitized = re.findall("(?:ERROR|RACECHECK) SUMMARY.*", output)[-1:]
    last = [
        "see its table in the log" if each[0] == "|" else each for each in output.strip().splitlines()[-1:]
    ]
    said = [*(tally or last), *sanitized]
    if absent := sorted(set(re.findall(r"([\w.]+) is not installed", output))):
        said.append(f"not installed: {', '.join(absent)}")
    detail = "; ".join(said)
    if re.search(r"\b[1-9]\d* (failed|error)", detail):
        return "FAILED", detail
    if status in (None, gpu.OUT_OF_TIME):
        return "OUT OF TIME", detail
    if tally and status in (0, 5) and "passed" not in detail:  # pytest gives 5 if it chose no test
        return "skipped", detail
    return "FAILED" if status else "passed", detail


def speed(stage: Stage) -> None:
    options = stage.options
    seconds = stage.left - min(2 * steps.GRACE, stage.left / 3)  # so that it ends before it is interrupted
    files = "--table", str(options.out / "speed.md"), "--page", str(gpu_table.PAGE)
    sizes = "--shrink", str(options.shrink), "--seconds", str(seconds), "--", options.rows
    stage.run("table", [*PYTHON, "bench.gpu", *files, *sizes])


def tests(stage: Stage) -> None:
    if not stage.lacks("all", "pytest"):
        images = [f"--images={stage.options.images}"] if stage.options.images else []
        stage.run("main job", stage.pytest(MAIN_JOB, *images), share=0.4)
        stage.run("the rest", stage.pytest(*(f"--ignore={path}" for path in (MAIN_JOB, TORCH, REAL_DECODER))))


def sanitizers(stage: Stage) -> None:
    folders = [os.environ.get("PATH", ""), f"{os.environ.get('CUDA_PATH', '/usr/local/cuda')}/bin"]
    if not (program := shutil.which("compute-sanitizer", path=os.pathsep.join(folders))):
        stage.record("all", "skipped", "not installed: compute-sanitizer")
        return
    if stage.lacks("all", "pytest"):
        return
    # Libraries provoke errors of CUDA's interface on purpose, to learn what the machine has.
    watch = program, "--target-processes", "all", "--report-api-errors", "no", "--error-exitcode", "1"
    trial = steps.run([*watch, *PYTHON, "bench.gpu_machine"], stage.left / 8, stage.log)
    if refusal := re.search("Device not supported.*", trial.output):
        stage.record("all", "skipped", f"compute-sanitizer says: {refusal[0]}")
        return
    small = stage.pytest("-m", "gpu and not large and not pool", "--no-pool", "tests/gpu", "tests/methods")
    for tool, share in SANITIZERS.items():
        stage.run(tool, [*watch, "--tool", tool, "--print-limit", "20", *small], share)


def torch(stage: Stage) -> None:
    if not stage.lacks("side stream", "pytest", "torch"):
        stage.run("side stream", stage.pytest(TORCH, parallel=False))


def jpeg(stage: Stage) -> None:
    needs = "nvidia.nvimgcodec", "imagecodecs", "PIL", "filelock", "jinja2"
    if not stage.lacks("pixels", *needs, "pytest"):
        stage.run("pixels", stage.pytest(REAL_DECODER, parallel=False), share=0.4)
    if not stage.lacks("speed", *needs, "threadpoolctl"):
        stage.run("speed", [*PYTHON, "bench.jpeg", "--shrink", str(stage.options.shrink)])


STAGES = {stage.__name__: stage for stage in (speed, tests, sanitizers, torch, jpeg)}
