"""gpuseg on the GPU beside its goals. The rows are in `gpu_rows`, and need only NumPy, Numba and CuPy."""

import sys
import time
from collections.abc import Sequence
from contextlib import closing
from datetime import date
from functools import cache
from pathlib import Path

from . import gpu_machine, gpu_rows, gpu_table
from .harness import HEADER, Bench, Row, cells, line
from .worker import Lost, Worker

ROW_SECONDS = 180  # enough to compile the method with the most kernels
OUT_OF_TIME = 124  # the exit status, as of `timeout`
OPTIONS = {
    "--seconds": {"type": float, "default": float("inf"), "help": "leave out the rows that come after this"},
    "--table": {"type": Path, "help": "keep the table in this file, as it grows"},
    "--page": {"type": Path, "help": "and in this page of the docs, if the run is of all rows at full size"},
}


@cache
def prepared(argv: tuple[str, ...]) -> list[Row]:
    import cupy

    bench = Bench(__doc__, argv, OPTIONS)
    bench.sync = lambda: cupy.cuda.runtime.deviceSynchronize()
    return gpu_rows.rows(bench)


def measure(argv: tuple[str, ...], place: int) -> list[str]:
    return cells(prepared(argv)[place])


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
            machine = worker.call(min(ROW_SECONDS, options.seconds), gpu_machine.describe)
        except Lost as error:
            raise SystemExit(str(error)) from None
        head = (
            f"{gpu_table.TRIAL + ' ' if trial else ''}{machine}.\n\n"
            f"Measured on {date.today()}: the median of up to {options.repeats} runs after a warm-up, on "
            "drawn pictures that are already on the GPU unless stated. The targets are for an H100 or H200."
            f"\n\n{HEADER}"
        )
        print(head, flush=True)
        for place, row in enumerate(rows):
            if (left := deadline - time.monotonic()) <= 0:
                break
            try:
                table[place] = worker.call(min(left, ROW_SECONDS), measure, argv, place)
                measured += 1
            except Lost as error:
                if time.monotonic() < deadline:
                    table[place] = unmeasured(row, "FAILED", str(error))
            print(line(table[place]), flush=True)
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
