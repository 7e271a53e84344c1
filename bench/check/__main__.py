"""Time and test this checkout on a real NVIDIA GPU. Nothing is installed, and no network is used.

  speed        measure the speed goals, and write speed.md and (at full size) docs/performance.md
  tests        compare full-size masks with the CPU's (the main job), then run the other GPU tests
  sanitizers   run the small tests under compute-sanitizer
  torch        segment a torch tensor that is still being computed on another CUDA stream
  jpeg         compare nvImageCodec with the CPU's reader, and measure its speed

A step that needs a missing package is skipped, and the package is named. Each stage keeps a log, and
summary.md lists every outcome. The exit status is 1 if a step failed or ran out of time, and 2 if no GPU can
be used. Missing a speed goal is not a failure. To put the speed.md of another machine in the docs, run
python -m bench.gpu_table FILE
"""

import argparse
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ..harness import positive_integer
from .stages import PYTHON, STAGES, Stage
from .steps import ROOT
from .summary import Summary

MINUTES = 7.5  # The default limit of a stage. With start-up, one stage then ends within eight minutes.
MAX_START_SECONDS = 25


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/check-gpu", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, out = parser.add_argument, os.environ.get("OUT") or str(ROOT / "build" / "gpu")
    add("stages", nargs="*", metavar="STAGE", help="by default all, in the order above")
    add("--out", type=absolute, default=out, help="the folder for results ($OUT, or else build/gpu)")
    add("--minutes", type=float, default=MINUTES, help=f"the time limit of each stage ({MINUTES})")
    add("--images", type=absolute, help="a folder for the main job, in place of drawn pictures")
    add("--rows", default="", help="only the rows of speed whose names match this pattern")
    add("--shrink", type=positive_integer, default=1, help="divide image sides and batch lengths by this")
    add("-k", help="only the tests that match this, as for pytest")
    add("--workers", type=positive_integer, help="processes for the tests (one for each core, up to 12)")
    options = parser.parse_intermixed_args(argv)
    if unknown := [name for name in options.stages if name not in STAGES]:
        parser.error(f"a stage must be one of {', '.join(STAGES)}, got {unknown[0]!r}")
    if not 0 < options.minutes < 1e4:
        parser.error(f"--minutes must be above 0 and below 10000, got {options.minutes}")
    if options.images and not options.images.is_dir():
        parser.error(f"--images must be a folder, got {options.images}")
    return options


def absolute(text: str) -> Path:
    return Path(text).resolve()


def machine() -> str:
    """Describe the GPU, or exit with status 2. Another process asks, so that this one never opens the GPU."""
    command = [*PYTHON, "bench.gpu_machine"]
    try:
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=MAX_START_SECONDS)
    except subprocess.TimeoutExpired:
        return f"A GPU that did not answer in {MAX_START_SECONDS} s"  # It may only be slow to start.
    if done.returncode:
        print(done.stderr.strip(), file=sys.stderr)
        raise SystemExit(2)
    return done.stdout.strip()


def main(argv: Sequence[str] | None = None) -> int:
    options = parse(argv)
    found = machine()
    options.out.mkdir(parents=True, exist_ok=True)
    summary = Summary(options.out / "summary.md", found)
    for name in options.stages or STAGES:
        print(f"\n## {name}\n", flush=True)
        summary.forget(name)
        STAGES[name](Stage(name, options, partial(summary.record, name)))
    print(f"\n{summary}\nResults are in {options.out}")
    return int(summary.failed)


if __name__ == "__main__":
    # Exiting through an exception lets `steps.run` end the running step too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # A shell's background jobs ignore interrupts, and the steps would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.exit(main())
