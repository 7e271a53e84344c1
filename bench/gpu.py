"""gpuseg's speed on the GPU against its goals. It needs only NumPy, Numba and CuPy.

The rows are defined in `gpu_rows`. They are measured in a worker process, so that a fault on the GPU loses
only one row.
"""

import sys
import time
from collections.abc import Sequence
from contextlib import closing
from datetime import date
from functools import cache
from pathlib import Path

from . import gpu_machine, gpu_rows, gpu_table
from .harness import HEADER, Bench, Row, cells, line
from .worker import CallFailed, Worker

MAX_ROW_SECONDS = 180  # This is long enough to compile the method with the most kernels.
OUT_OF_TIME = 124  # The exit status when time runs out, the same as that of the `timeout` command.
OPTIONS = {
    "--seconds": {"type": float, "default": float("inf"), "help": "stop measuring after so many seconds"},
    "--table": {"type": Path, "help": "save the table to this file after each row"},
    "--page": {"type": Path, "help": "also put it in this page of the docs, if all rows run at full size"},
}


@cache
def rows_in_worker(argv: tuple[str, ...]) -> list[Row]:
    """Build the rows again in the worker process. They hold closures, which cannot be pickled."""
    import cupy

    bench = Bench(__doc__, argv, OPTIONS)
    bench.sync = lambda: cupy.cuda.runtime.deviceSynchronize()
    return gpu_rows.rows(bench)


def measure(argv: tuple[str, ...], index: int) -> list[str]:
    return cells(rows_in_worker(argv)[index])


def unmeasured(row: Row, what: str, why: str = "") -> list[str]:
    return [row.name, what, str(row.peer), "", "", row.goal, why]


def main(argv: Sequence[str] | None = None) -> int:
    argv = tuple(sys.argv[1:] if argv is None else argv)
    bench = Bench(__doc__, argv, OPTIONS)
    options, rows = bench.options, gpu_rows.rows(bench)
    if not rows:
        raise SystemExit(f"no row's name matches {options.rows.pattern!r}")
    deadline = time.monotonic() + options.seconds
    trial = options.shrink > 1 or bool(options.rows.pattern)
    table, measured = [unmeasured(row, "not reached") for row in rows], 0

    with closing(Worker()) as worker:
        try:
            machine = worker.call(min(MAX_ROW_SECONDS, options.seconds), gpu_machine.describe)
        except CallFailed as error:
            raise SystemExit(str(error)) from None
        head = (
            f"{gpu_table.TRIAL + ' ' if trial else ''}{machine}.\n\n"
            f"Measured on {date.today()}: the median of up to {options.repeats} runs after a warm-up, on "
            "drawn pictures that are already on the GPU unless stated. The targets are for an H100 or H200."
            f"\n\n{HEADER}"
        )
        print(head, flush=True)
        for index, row in enumerate(rows):
            if (seconds_left := deadline - time.monotonic()) <= 0:
                break
            try:
                table[index] = worker.call(min(seconds_left, MAX_ROW_SECONDS), measure, argv, index)
                measured += 1
            except CallFailed as error:
                if time.monotonic() < deadline:
                    table[index] = unmeasured(row, "FAILED", str(error))
            print(line(table[index]), flush=True)
            text = "\n".join([head, *map(line, table), ""])
            if options.table:
                gpu_table.save(options.table, text)
            if options.page and measured and not trial:
                gpu_table.publish(text, options.page)

    failed = sum(each[1] == "FAILED" for each in table)
    missed = sum(each[5].endswith("MISSED") for each in table)
    print(f"\n{measured} of {len(rows)} rows measured, {failed} failed; {missed} targets missed")
    return 1 if failed else OUT_OF_TIME if measured < len(rows) else 0


if __name__ == "__main__":
    sys.exit(main())
