"""Run one command against a deadline, saving its output as it comes."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

ROOT = Path(__file__).parents[2]
GRACE = 15.0  # seconds before the deadline at which a command is interrupted, so that it can still report


class Ending(NamedTuple):
    status: int | None  # None if it ran out of time
    output: str


def run(command: Sequence[str], seconds: float, log: Path) -> Ending:
    """Add the command's output to `log`. It is over within `seconds`, as is every process that it started."""
    began, said = time.monotonic(), bytearray()
    paths = [str(ROOT), str(ROOT / "tests"), *filter(None, [os.environ.get("PYTHONPATH")])]
    settings = {"PYTHONPATH": os.pathsep.join(paths), "PYTHONUNBUFFERED": "1", "GPUSEG_TEST_GPU": "1"}
    process = subprocess.Popen(
        command,
        cwd=ROOT,
        env=os.environ | settings,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        bufsize=0,
        process_group=0,
    )
    copier = threading.Thread(target=_copy, args=(process.stdout, log, said), daemon=True)
    copier.start()
    status = None
    try:
        with suppress(subprocess.TimeoutExpired):
            status = process.wait(seconds - min(GRACE, seconds / 4))
        if status is None:
            os.killpg(process.pid, signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(began + seconds - time.monotonic() - 1, 0))
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):  # a process that is stuck in the driver may never end
            process.wait(0.5)
        copier.join(0.5 if status is None else 5)
    return Ending(status, said.decode(errors="replace"))


def _copy(output: IO[bytes], log: Path, said: bytearray) -> None:
    with output, log.open("ab", buffering=0) as file:
        while piece := output.read(1 << 16):
            said += piece
            file.write(piece)
            with suppress(OSError):  # the log matters more than a terminal that has gone
                sys.stdout.buffer.write(piece)
                sys.stdout.buffer.flush()
