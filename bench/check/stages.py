"""The stages. Each is a function that runs its steps through a `Stage`, which keeps the time and the log."""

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
MAX_WORKERS = 12  # Each worker needs a CUDA context, and a core to compile on.
# Each sanitizer, with its share of the time that is left when it starts.
SANITIZERS = {"memcheck": 0.45, "racecheck": 0.6, "synccheck": 0.5, "initcheck": 1.0}


class Stage:
    """One stage's deadline and log. `record(step, outcome, detail)` is called as each step ends."""

    def __init__(self, name: str, options: Namespace, record: Callable[[str, str, str], None]) -> None:
        self.options, self.record = options, record
        self.log: Path = options.out / f"{name}.log"
        self.log.write_bytes(b"")
        self._deadline = time.monotonic() + 60 * options.minutes

    @property
    def seconds_left(self) -> float:
        return max(self._deadline - time.monotonic(), 0)

    def lacks(self, step: str, *modules: str) -> bool:
        """Whether any of the modules is missing. If so, the step is recorded as skipped."""
        if absent := [name for name in modules if not installed(name)]:
            self.record(step, "skipped", f"not installed: {', '.join(absent)}")
        return bool(absent)

    def run(self, step: str, command: Sequence[str], share: float = 1.0) -> None:
        """Run a step, allowing it `share` of the time that the stage has left."""
        if self.seconds_left < 1:
            self.record(step, "OUT OF TIME", "not begun")
        else:
            self.record(step, *outcome(steps.run(command, self.seconds_left * share, self.log)))

    def pytest(self, *args: str, parallel: bool = True) -> list[str]:
        """The command for the GPU tests. It prints each result at once, in case the run is interrupted."""
        workers = (
            min(os.cpu_count() or 1, MAX_WORKERS) if self.options.workers is None else self.options.workers
        )
        parallel_options = ["-n", str(workers)] if parallel and workers > 1 and installed("xdist") else []
        chosen = ["-k", self.options.k] if self.options.k else []
        return [*PYTHON, "pytest", *PYTEST, *parallel_options, *chosen, *args]


def installed(module: str) -> bool:
    try:
        return util.find_spec(module) is not None
    except ModuleNotFoundError:  # Its parent package is missing.
        return False


def outcome(ending: steps.CommandResult) -> tuple[str, str]:
    """The outcome of a command, such as "passed", and the details that its output gives."""
    status, output = ending
    # pytest prints no totals if it was killed, so its lines for single tests are counted then.
    tally = re.findall(r"(?m)^=* ?((?:\d+|no) \w+.* in [\d.]+s.*?)[ =]*$", output)[-1:] or [
        f"{number} {word.lower()} by then"
        for word in ("FAILED", "PASSED")
        if status is None and (number := len(re.findall(rf"(?m)(?:%\] {word} |::.* {word}\b)", output)))
    ]
    sanitized = re.findall("(?:ERROR|RACECHECK) SUMMARY.*", output)[-1:]
    last = [
        "see its table in the log" if each[0] == "|" else each for each in output.strip().splitlines()[-1:]
    ]
    details = [*(tally or last), *sanitized]
    if absent := sorted(set(re.findall(r"([\w.]+) is not installed", output))):
        details.append(f"not installed: {', '.join(absent)}")
    detail = "; ".join(details)
    if re.search(r"\b[1-9]\d* (failed|error)", detail):
        return "FAILED", detail
    if status in (None, gpu.OUT_OF_TIME):
        return "OUT OF TIME", detail
    if tally and status in (0, 5) and "passed" not in detail:  # pytest's status 5 means no tests.
        return "skipped", detail
    return "FAILED" if status else "passed", detail


def speed(stage: Stage) -> None:
    options = stage.options
    # The benchmark gets an earlier deadline than the stage, so that it ends before it is interrupted.
    seconds = stage.seconds_left - min(2 * steps.GRACE_SECONDS, stage.seconds_left / 3)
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
    # CUDA API errors are not reported, because libraries cause them on purpose to learn what the machine has.
    sanitizer = program, "--target-processes", "all", "--report-api-errors", "no", "--error-exitcode", "1"
    trial = steps.run([*sanitizer, *PYTHON, "bench.gpu_machine"], stage.seconds_left / 8, stage.log)
    if refusal := re.search("Device not supported.*", trial.output):
        stage.record("all", "skipped", f"compute-sanitizer says: {refusal[0]}")
        return
    small = stage.pytest("-m", "gpu and not large and not pool", "--no-pool", "tests/gpu", "tests/methods")
    for tool, share in SANITIZERS.items():
        stage.run(tool, [*sanitizer, "--tool", tool, "--print-limit", "20", *small], share)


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
