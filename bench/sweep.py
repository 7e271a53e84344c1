"""Every method and option, through library and command, beside its fastest peer; the worst ratio first."""

import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

import gpuseg
from gpuseg import files
from gpuseg.backends import selection
from gpuseg.methods.registry import METHOD_NAMES, function_of
from gpuseg.runs.methods import flag

from . import inputs
from .harness import Bench, Row
from .peers import Peer, peers_of

SIZES = {
    "one small image": (1, 128),
    "thumbnails": (10_000, 32),
    "stack": (16, 1024),
    "one huge image": (1, 10_000),
}
FOLDER = 400, 1024
WITH_K = [("kmeans", 2), ("kmeans", 7), ("kmeans", 32), ("fcm", 2), ("fcm", 7), ("fcm", 32)]
CALLS: list[tuple[str, dict[str, Any]]] = [
    ("threshold", {}),
    *((method, {"k": k}) for method, k in WITH_K),
    ("adaptive_kmeans", {}),
]
OPTIONS: list[tuple[str, dict[str, Any], bool]] = [
    ("threshold", {"foreground": "auto"}, False),
    ("threshold", {"init": "optimal"}, False),
    ("threshold", {"volume": True}, False),
    ("kmeans", {"k": 3, "init": "optimal"}, False),
    ("kmeans", {"k": "auto"}, False),
    ("kmeans", {"k": "auto"}, True),
    ("kmeans", {"k": 3, "foreground": "green"}, True),
    *(("kmeans", {"k": 7, "color_space": space}, True) for space in ("ab", "rgb")),
    ("fcm", {"k": 3, "m": 1.5}, True),
    ("fcm", {"k": 3, "spatial": 2}, False),
    ("adaptive_kmeans", {"tile": 64}, False),
    ("adaptive_kmeans", {"independent": True, "resize": 474}, True),
    ("subject", {}, True),
    ("smooth", {"sigma": 2}, False),
    ("enhance", {}, False),
    ("clean", {"fill_holes": True, "min_size": 20}, False),
    ("regions", {}, False),
]


@dataclass(frozen=True)
class Data:
    size: str = "stack"
    depth: str = "8-bit"
    colour: bool = False
    content: str = "real"
    layout: str = ""

    def __str__(self) -> str:
        words = self.size, self.depth, "colour" if self.colour else "grey", self.content, self.layout
        return ", ".join(word for word in words if word not in ("", "real"))


@dataclass(frozen=True)
class Case:
    method: str
    options: dict[str, Any] = field(hash=False)
    data: Data = Data()

    def __str__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self.options.items())
        return f"`{self.method}({options})`: {self.data}"


def cases() -> Iterator[Case]:
    """All sizes at 8 bits, and the other axes one at a time."""
    kinds = [Data(size, colour=colour) for size, colour in product(SIZES, (False, True))]
    kinds += [
        Data(depth=depth, colour=colour) for depth, colour in product(("16-bit", "float"), (False, True))
    ]
    for data, (method, options) in product(kinds, CALLS):
        yield Case(method, options, data)
    some = [CALLS[0], CALLS[2], CALLS[-1]]
    others = [
        Data(size, depth) for size, depth in product(("thumbnails", "one huge image"), ("16-bit", "float"))
    ]
    others += [
        Data(content=content, colour=colour) for content, colour in product(("flat", "noisy"), (False, True))
    ]
    others += [Data(layout="strided"), Data(colour=True, layout="BGR view"), Data(layout="mixed sizes")]
    others += [Data("thumbnails", layout="list")]
    for data, (method, options) in product(others, some):
        yield Case(method, options, data)
    for method, options, colour in OPTIONS:
        yield Case(method, options, Data(colour=colour))
    yield from (Case("subject", {}, Data(size, colour=True)) for size in SIZES if size != "stack")


@lru_cache(3)
def make(data: Data, count: int, side: int) -> Any:
    rng, mode = np.random.default_rng(0), "RGB" if data.colour else "L"
    names = (inputs.COLOUR if data.colour else inputs.GREY)[:count]
    cycle = np.stack([inputs.picture(name, mode, side * (1 + (data.layout == "strided"))) for name in names])
    if data.content != "real":
        cycle = (
            np.full_like(cycle, 90) if data.content == "flat" else rng.integers(0, 256, cycle.shape, np.uint8)
        )
    if data.depth != "8-bit":  # noise in the low bits, as a sensor gives
        cycle = cycle.astype(np.uint16) << 8 | rng.integers(0, 256, cycle.shape, np.uint16)
    images = inputs.repeated(cycle * np.float32(1 / 65535) if data.depth == "float" else cycle, count)
    if data.layout == "mixed sizes":
        return [
            image[: side - side * i // (2 * count), side * (i % 3) // 8 :].copy()
            for i, image in enumerate(images)
        ]
    views = {"strided": images[:, ::2, ::2], "BGR view": images[..., ::-1], "list": list(images)}
    return views.get(data.layout, images)


def pixels(images: Any) -> int:
    return sum(image.shape[0] * image.shape[1] for image in images)


def given(case: Case, images: Any) -> Any:
    return gpuseg.threshold(images).mask if case.method in ("clean", "regions") else images


class Sweep:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self._peer_rates: dict[tuple[str, str], float] = {}

    def size(self, data: Data) -> tuple[int, int]:
        count, side = SIZES[data.size]
        return min(count, self.bench.size(count, side)[0]), self.bench.size(count, side)[1]

    def ours(self, case: Case, device: str) -> float:
        images = given(case, make(case.data, *self.size(case.data)))
        if device == "cuda" and not case.data.layout:
            import cupy

            images = cupy.asarray(images)
        options = case.options | ({} if case.method in ("clean", "regions") else {"device": device})

        def call() -> Any:
            results = getattr(gpuseg, case.method)(images, **options)
            wanted = "labels" if "k" in options else "mask"
            return [
                getattr(each, wanted, each) for each in (results if isinstance(results, list) else [results])
            ]

        return self.bench.rate(pixels(images), call)

    def peer_rate(self, peer: Peer, case: Case) -> float:
        shrunk = (
            peer.side <= 1024 and self.size(case.data)[1] >= peer.side
        )  # then all large sizes give the peer the same images
        case = replace(case, data=replace(case.data, size="stack")) if shrunk else case
        key = peer.name, str(case)
        if key not in self._peer_rates:
            self._peer_rates[key] = self._time_peer(peer, case)
        return self._peer_rates[key]

    def _time_peer(self, peer: Peer, case: Case) -> float:
        count, side = self.size(case.data)
        count = count if peer.side > 1024 else min(count, 8 if side <= 64 else inputs.CYCLE)
        images = given(case, make(case.data, count, min(side, peer.side)))
        if count < self.bench.threads:  # one image: the peer may use its own threads
            cv2.setNumThreads(self.bench.threads)
            return self.bench.rate(pixels(images), lambda: [peer.call(image) for image in images])
        cv2.setNumThreads(1)
        with threadpool_limits(1):
            return self.bench.rate(pixels(images), lambda: self.bench.each(peer.call, images))

    def row(self, name: str, case: Case, ours: Any, files_rate: Any = None) -> Row:
        @cache
        def best() -> tuple[float, str]:
            peers = peers_of(case.method, case.options, case.data.depth == "float")
            return max((self.peer_rate(peer, case), peer.name) for peer in peers)

        def theirs() -> float:
            return 1 / (1 / best()[0] + 1 / files_rate()) if files_rate else best()[0]

        return Row(name, ours, lambda: best()[1] + (" and OpenCV's codecs" if files_rate else ""), theirs, 2)

    def command_rows(self, root: Path, device: str) -> Iterator[Row]:
        """Start-up included for gpuseg, and left out for the peer."""
        count, side = self.bench.size(*FOLDER)

        @cache
        def folder(colour: bool) -> list[Path]:
            home = Path(tempfile.mkdtemp(dir=root))
            paths = [home / f"{i}{'.jpg' if colour else '.png'}" for i in range(count)]
            for path, image in zip(paths, make(Data(colour=colour), inputs.CYCLE, side), strict=False):
                files.write_picture(path, image, -1 if colour else None)
            for i in range(inputs.CYCLE, count):
                shutil.copyfile(paths[i % inputs.CYCLE], paths[i])
            return paths

        def ours(case: Case) -> float:
            method = next(name for name in METHOD_NAMES if function_of(name).__name__ == case.method)
            options = [word for name, value in case.options.items() for word in (flag(name), str(value))]
            call = [sys.executable, "-m", "gpuseg", "segment", str(folder(case.data.colour)[0].parent), "-q"]
            call += ["--method", method, "--device", device, *options, "-o"]
            return self.bench.rate(
                count * side**2, lambda: subprocess.run([*call, tempfile.mkdtemp(dir=root)], check=True)
            )

        @cache
        def codecs(colour: bool) -> float:
            paths, mask = folder(colour)[:32], gpuseg.threshold(make(Data(), 1, side)[0]).labels * 255

            def one(path: Path) -> None:
                cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
                cv2.imwrite(str(root / f"{path.stem}.png"), mask)

            cv2.setNumThreads(1)
            return self.bench.rate(len(paths) * side**2, lambda: self.bench.each(one, paths))

        for (method, options), colour in [
            *product([CALLS[i] for i in (0, 2, 4, -1)], (False, True)),
            (("subject", {}), True),
        ]:
            case = Case(method, options, Data(colour=colour))
            name = f"Command on {device}, {replace(case, data=replace(case.data, size=f'{count} files'))}"
            yield self.row(name, case, partial(ours, case), partial(codecs, colour))


def main() -> None:
    warnings.simplefilter("ignore")  # the peers warn about flat images
    sweep, devices = Sweep(Bench(__doc__)), ["cpu"]
    try:
        selection.choose("cuda", 0, "grey")
    except selection.DeviceError as error:
        print(f"No GPU rows: {error}.\n")
    else:
        import cupy

        sweep.bench.sync = cupy.cuda.runtime.deviceSynchronize
        devices.append("cuda")
    with tempfile.TemporaryDirectory() as root:
        rows = [
            sweep.row(f"{device}, {case}", case, partial(sweep.ours, case, device))
            for case in cases()
            for device in devices
        ]
        rows += [row for device in devices for row in sweep.command_rows(Path(root), device)]
        sweep.bench.report(
            rows, ("opencv-python-headless", "scikit-image", "scikit-learn", "scikit-fuzzy"), worst_first=True
        )


if __name__ == "__main__":
    main()
