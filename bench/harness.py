"""What the speed benchmarks share: their options, the timing, and the Markdown table of results."""

import argparse
import os
import platform
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import gpuseg
from gpuseg.backends import selection, threads

from .inputs import N_PICTURES

MAX_TIMED_SECONDS = 2.0  # A slow call is not repeated once its timed runs add up to this.
SHORT_MAX_ITER, LONG_MAX_ITER = 2, 18  # `Bench.iteration_rate` compares fits with these two limits.
HEADER = "| Benchmark | gpuseg | Peer | Peer's rate | Ratio | Target | Note |\n" + "|---" * 7 + "|"


class Row(NamedTuple):
    """One measurement of gpuseg (`ours`), and optionally the same measurement of a peer (`theirs`).

    Both are functions that measure when called, so that a row that is filtered out costs nothing.
    """

    name: str
    ours: Callable[[], float]
    peer: str | Callable[[], str] = ""  # A function if the name is known only after the peers are timed.
    theirs: Callable[[], float] | None = None
    # With a peer, the minimum ratio of the rates. Without one, the minimum rate or the maximum time in ms.
    target: float | None = None
    unit: str = "px/s"
    note: Callable[[], str] = str

    def show(self, value: float) -> str:
        if not self.unit.startswith("px"):
            return f"{format_number(value)} {self.unit}"
        return (
            f"{format_number(value / 1e9)} G{self.unit}"
            if value >= 1e9
            else f"{format_number(value / 1e6)} M{self.unit}"
        )

    @property
    def goal(self) -> str:
        if self.target is None:
            return ""
        return self.show(self.target) if self.theirs is None else f"{format_number(self.target)}x"

    def verdict(self, value: float) -> str:
        if self.target is None:
            return ""
        met = value <= self.target if self.unit == "ms" else value >= self.target
        return f"{self.goal}: {'met' if met else 'MISSED'}"


class Bench:
    """The command-line options of a benchmark, and the means to time calls under those options."""

    def __init__(
        self,
        description: str | None,
        argv: Sequence[str] | None = None,
        extra_options: Mapping[str, Any] | None = None,
    ) -> None:
        parser = argparse.ArgumentParser(description=description)
        add = parser.add_argument
        add("rows", nargs="?", default="", type=re.compile, help="only rows whose name matches this pattern")
        add("--threads", type=positive_integer, default=threads.count(), help="for gpuseg and for the peers")
        add("--repeats", type=positive_integer, default=5, help="timed runs after the warm-up (default 5)")
        add("--shrink", type=positive_integer, default=1, help="divide image sides and batch lengths by this")
        for flag, settings in (extra_options or {}).items():
            add(flag, **settings)
        self.options = parser.parse_args(argv)
        self.threads: int = self.options.threads
        self.sync: Callable[[], object] = lambda: None  # A GPU benchmark sets this to wait for the device.
        os.environ["GPUSEG_THREADS"] = str(self.threads)

    def size(self, count: int, side: int) -> tuple[int, int]:
        """The batch length and image side after --shrink. The length is a multiple of `N_PICTURES`."""
        return max(count // self.options.shrink // N_PICTURES, 1) * N_PICTURES, max(
            side // self.options.shrink, 8
        )

    def timed(self, call: Callable[[], Any]) -> tuple[float, Any]:
        """The median time of `call` in seconds, and what it returned in the untimed warm-up run."""
        times: list[float] = []
        result = call()
        self.sync()
        while len(times) < self.options.repeats and sum(times) < MAX_TIMED_SECONDS:
            began = time.perf_counter()
            output = call()
            self.sync()
            times.append(time.perf_counter() - began)
            del output  # Freeing the output is not timed, for gpuseg or for a peer.
        return statistics.median(times), result

    def rate(self, work: float, call: Callable[[], Any]) -> float:
        return work / self.timed(call)[0]

    def iteration_rate(self, pixels: int, fit: Callable[[int], Any]) -> float:
        """Pixels times iterations per second, without the time of set-up and labelling.

        A short fit is subtracted from a long one, which leaves only the extra iterations. `pixels` is the
        size of one image, and `fit(max_iter)` returns the iterations that it ran, summed over its images.
        """
        (short, few), (long, many) = (
            self.timed(lambda: fit(SHORT_MAX_ITER)),
            self.timed(lambda: fit(LONG_MAX_ITER)),
        )
        return pixels * (int(many) - int(few)) / (long - short) if long > short else float("nan")

    def map_on_threads(self, job: Callable[[Any], Any], images: Any) -> list[Any]:
        """Call a single-threaded peer on every image, using all threads, and keep every output."""
        if self.threads == 1:
            return [job(image) for image in images]
        shares = [images[first :: self.threads] for first in range(self.threads)]
        with ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(lambda share: [job(image) for image in share], shares))

    def report(self, rows: Iterable[Row], peers: Sequence[str], worst_first: bool = False) -> None:
        """Measure the chosen rows and print them. `peers` names the packages whose versions are printed."""
        from threadpoolctl import threadpool_limits

        print(f"{'; '.join(hardware(peers))}.\n")
        print(f"Median of up to {self.options.repeats} runs after a warm-up.\n")
        print(HEADER)
        measured = []
        for row in rows:
            if self.options.rows.search(row.name):
                with threadpool_limits(self.threads):
                    measured.append(cells(row))
                print(line(measured[-1]), file=sys.stderr if worst_first else None, flush=True)
        if worst_first:
            for each in sorted(measured, key=lambda each: float(each[4].strip("x").replace(",", "") or 0)):
                print(line(each))


def hardware(peers: Sequence[str]) -> Iterator[str]:
    """Yield descriptions of the processor, the system, and the versions of gpuseg and of the `peers`."""
    with suppress(OSError):
        yield from re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1]
    yield platform.system()
    yield from (f"{name} {found}" for name, found in selection.describe_machine().items() if name != "GPU")
    yield f"gpuseg {gpuseg.__version__}"
    for package in peers:
        with suppress(metadata.PackageNotFoundError):
            yield f"{package} {metadata.version(package)}"


def positive_integer(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, got {text}")
    return int(text)


def cells(row: Row) -> list[str]:
    """Measure a row, and return the text of each column of `HEADER`."""
    ours = row.ours()
    if row.theirs is None:
        return [row.name, row.show(ours), "", "", "", row.verdict(ours), row.note()]
    try:
        theirs = row.theirs()
    except Exception as error:  # A missing or broken peer must not stop the other rows.
        absent = isinstance(error, ModuleNotFoundError)
        what, why = ("skipped", f"{error.name} is not installed") if absent else ("failed", repr(error))
        return [
            row.name,
            row.show(ours),
            row.peer if isinstance(row.peer, str) else "",
            what,
            "",
            row.goal,
            why,
        ]
    ratio = ours / theirs
    peer = row.peer if isinstance(row.peer, str) else row.peer()
    return [
        row.name,
        row.show(ours),
        peer,
        row.show(theirs),
        f"{format_number(ratio)}x",
        row.verdict(ratio),
        row.note(),
    ]


def line(texts: Sequence[str]) -> str:
    """One line of a Markdown table. A text may be an error message, so it is shortened and made one line."""
    return f"| {' | '.join(' '.join(text.replace('|', '/').split())[:200] for text in texts)} |"


def format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
