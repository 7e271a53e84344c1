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
GRACE_SECONDS = 15.0  # A command is interrupted this long before its deadline, so that it can still report.


class CommandResult(NamedTuple):
    status: int | None  # None if it ran out of time
    output: str


def run(command: Sequence[str], seconds: float, log: Path) -> CommandResult:
    """Run a command, appending its output to `log`. It and all its child processes end within `seconds`."""
    began, captured = time.monotonic(), bytearray()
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
    copier = threading.Thread(target=_copy, args=(process.stdout, log, captured), daemon=True)
    copier.start()
    status = None
    try:
        with suppress(subprocess.TimeoutExpired):
            status = process.wait(seconds - min(GRACE_SECONDS, seconds / 4))
        if status is None:
            os.killpg(process.pid, signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(began + seconds - time.monotonic() - 1, 0))
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):  # A process that is stuck in the driver may never end.
            process.wait(0.5)
        copier.join(0.5 if status is None else 5)
    return CommandResult(status, captured.decode(errors="replace"))


def _copy(output: IO[bytes], log: Path, captured: bytearray) -> None:
    with output, log.open("ab", buffering=0) as file:
        while data := output.read(1 << 16):
            captured += data
            file.write(data)
            with suppress(OSError):  # If the terminal has closed, the log is still written.
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
