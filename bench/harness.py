"""What all benchmarks share: options, equal threads, timing and the table."""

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

from .inputs import CYCLE

ENOUGH = 2.0  # seconds of timed runs after which a slow call is not repeated
FEW, MANY = 2, 18  # the iteration limits whose difference gives a rate per iteration
HEADER = "| Benchmark | gpuseg | Peer | Peer's rate | Ratio | Target | Note |\n" + "|---" * 7 + "|"


class Row(NamedTuple):
    """One comparison. The rates are functions, so that a row that is filtered out costs nothing."""

    name: str
    ours: Callable[[], float]
    peer: str | Callable[[], str] = ""  # a function, if it is known only once the peers have been timed
    theirs: Callable[[], float] | None = None
    target: float | None = None  # the least ratio to the peer or, with no peer, the least rate or most ms
    unit: str = "px/s"
    note: Callable[[], str] = str

    def show(self, value: float) -> str:
        if not self.unit.startswith("px"):
            return f"{figure(value)} {self.unit}"
        return (
            f"{figure(value / 1e9)} G{self.unit}" if value >= 1e9 else f"{figure(value / 1e6)} M{self.unit}"
        )

    @property
    def goal(self) -> str:
        if self.target is None:
            return ""
        return self.show(self.target) if self.theirs is None else f"{figure(self.target)}x"

    def verdict(self, value: float) -> str:
        if self.target is None:
            return ""
        met = value <= self.target if self.unit == "ms" else value >= self.target
        return f"{self.goal}: {'met' if met else 'MISSED'}"


class Bench:
    def __init__(
        self,
        description: str | None,
        argv: Sequence[str] | None = None,
        more: Mapping[str, Any] | None = None,
    ) -> None:
        parser = argparse.ArgumentParser(description=description)
        add = parser.add_argument
        add("rows", nargs="?", default="", type=re.compile, help="only rows whose name matches this pattern")
        add("--threads", type=positive, default=threads.count(), help="for gpuseg and the peers alike")
        add("--repeats", type=positive, default=5, help="timed runs after the warm-up (default 5)")
        add("--shrink", type=positive, default=1, help="divide sides and batch lengths, for a quick check")
        for flag, settings in (more or {}).items():
            add(flag, **settings)
        self.options = parser.parse_args(argv)
        self.threads: int = self.options.threads
        self.sync: Callable[[], object] = lambda: None  # a GPU benchmark puts its wait here
        os.environ["GPUSEG_THREADS"] = str(self.threads)

    def size(self, count: int, side: int) -> tuple[int, int]:
        """A batch's length, in whole cycles of pictures, and its images' side, after --shrink."""
        return max(count // self.options.shrink // CYCLE, 1) * CYCLE, max(side // self.options.shrink, 8)

    def timed(self, call: Callable[[], Any]) -> tuple[float, Any]:
        """The median seconds of `call`, and what its warm-up run returned."""
        times: list[float] = []
        result = call()
        self.sync()
        while len(times) < self.options.repeats and sum(times) < ENOUGH:
            began = time.perf_counter()
            kept = call()
            self.sync()
            times.append(time.perf_counter() - began)
            del kept  # freeing the output is timed for neither side
        return statistics.median(times), result

    def rate(self, work: float, call: Callable[[], Any]) -> float:
        return work / self.timed(call)[0]

    def iteration_rate(self, pixels: int, fit: Callable[[int], Any]) -> float:
        """Pixel-iterations a second, with set-up and labelling cancelled out.

        `fit(max_iter)` returns the iterations that it ran, added up over its images of so many `pixels`.
        """
        (short, few), (long, many) = self.timed(lambda: fit(FEW)), self.timed(lambda: fit(MANY))
        return pixels * (int(many) - int(few)) / (long - short) if long > short else float("nan")

    def each(self, job: Callable[[Any], Any], images: Any) -> list[Any]:
        """A single-threaded peer's loop over images, on all the threads, keeping every output."""
        if self.threads == 1:
            return [job(image) for image in images]
        shares = [images[first :: self.threads] for first in range(self.threads)]
        with ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(lambda share: [job(image) for image in share], shares))

    def report(self, rows: Iterable[Row], peers: Sequence[str], worst_first: bool = False) -> None:
        """Measure the chosen rows and print them as Markdown. `peers` are packages, for their versions."""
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
    with suppress(OSError):
        yield from re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1]
    yield platform.system()
    yield from (f"{name} {found}" for name, found in selection.describe_machine().items() if name != "GPU")
    yield f"gpuseg {gpuseg.__version__}"
    for package in peers:
        with suppress(metadata.PackageNotFoundError):
            yield f"{package} {metadata.version(package)}"


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, got {text}")
    return int(text)


def cells(row: Row) -> list[str]:
    ours = row.ours()
    if row.theirs is None:
        return [row.name, row.show(ours), "", "", "", row.verdict(ours), row.note()]
    try:
        theirs = row.theirs()
    except Exception as error:  # a peer that is absent or broken must not cost the other rows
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
    gain = ours / theirs
    peer = row.peer if isinstance(row.peer, str) else row.peer()
    return [
        row.name,
        row.show(ours),
        peer,
        row.show(theirs),
        f"{figure(gain)}x",
        row.verdict(gain),
        row.note(),
    ]


def line(texts: Sequence[str]) -> str:
    """A line of a Markdown table. An error's text may be long, and hold bars and line breaks."""
    return f"| {' | '.join(' '.join(text.replace('|', '/').split())[:200] for text in texts)} |"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
