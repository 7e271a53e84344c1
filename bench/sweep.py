"""Every method and option against its fastest peer, through the library and the command. Worst first.

`python -m bench.sweep ^Feature --repeats 1` runs only the rows of `feature_rows`.
"""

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
from gpuseg.core.options import Setting
from gpuseg.methods.registry import METHOD_NAMES, function_of

from . import inputs
from .feature_rows import FeatureSweep
from .harness import Bench, Row
from .peers import Peer, installed, peers_of

# The number of images, and their side in pixels.
SIZES = {
    "one small image": (1, 128),
    "thumbnails": (10_000, 32),
    "stack": (16, 1024),
    "one huge image": (1, 10_000),
}
FOLDER = 400, 1024  # The same for the files that the command is timed on.
WITH_K = [("kmeans", 2), ("kmeans", 7), ("kmeans", 32), ("fcm", 2), ("fcm", 7), ("fcm", 32)]
# Functions and their keywords, which are timed on every size and pixel type.
CALLS: list[tuple[str, dict[str, Any]]] = [
    ("threshold", {}),
    *((method, {"k": k}) for method, k in WITH_K),
    ("adaptive_kmeans", {}),
]
# Functions, their keywords and whether the images are colour. These are timed on one 8-bit stack only.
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
class InputKind:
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
    data: InputKind = InputKind()

    def __str__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self.options.items())
        return f"`{self.method}({options})`: {self.data}"


def cases() -> Iterator[Case]:
    """Yield every size at 8 bits, and then variations in type, content, layout and options."""
    kinds = [InputKind(size, colour=colour) for size, colour in product(SIZES, (False, True))]
    kinds += [
        InputKind(depth=depth, colour=colour) for depth, colour in product(("16-bit", "float"), (False, True))
    ]
    for data, (method, options) in product(kinds, CALLS):
        yield Case(method, options, data)
    some = [CALLS[0], CALLS[2], CALLS[-1]]
    others = [
        InputKind(size, depth)
        for size, depth in product(("thumbnails", "one huge image"), ("16-bit", "float"))
    ]
    others += [
        InputKind(content=content, colour=colour)
        for content, colour in product(("flat", "noisy"), (False, True))
    ]
    others += [
        InputKind(layout="strided"),
        InputKind(colour=True, layout="BGR view"),
        InputKind(layout="mixed sizes"),
    ]
    others += [InputKind("thumbnails", layout="list")]
    for data, (method, options) in product(others, some):
        yield Case(method, options, data)
    for method, options, colour in OPTIONS:
        yield Case(method, options, InputKind(colour=colour))
    yield from (Case("subject", {}, InputKind(size, colour=True)) for size in SIZES if size != "stack")


@lru_cache(3)
def make_images(data: InputKind, count: int, side: int) -> Any:
    rng, mode = np.random.default_rng(0), "RGB" if data.colour else "L"
    names = (inputs.COLOUR if data.colour else inputs.GREY)[:count]
    distinct_images = np.stack(
        [inputs.picture(name, mode, side * (1 + (data.layout == "strided"))) for name in names]
    )
    if data.content != "real":
        distinct_images = (
            np.full_like(distinct_images, 90)
            if data.content == "flat"
            else rng.integers(0, 256, distinct_images.shape, np.uint8)
        )
    if data.depth != "8-bit":  # The low bits are noise, as they are from a sensor.
        distinct_images = distinct_images.astype(np.uint16) << 8 | rng.integers(
            0, 256, distinct_images.shape, np.uint16
        )
    images = inputs.repeated(
        distinct_images * np.float32(1 / 65535) if data.depth == "float" else distinct_images, count
    )
    if data.layout == "mixed sizes":
        return [
            image[: side - side * i // (2 * count), side * (i % 3) // 8 :].copy()
            for i, image in enumerate(images)
        ]
    views = {"strided": images[:, ::2, ::2], "BGR view": images[..., ::-1], "list": list(images)}
    return views.get(data.layout, images)


def pixels(images: Any) -> int:
    return sum(image.shape[0] * image.shape[1] for image in images)


def input_of(case: Case, images: Any) -> Any:
    """The images themselves, or their masks for a function that takes masks."""
    return gpuseg.threshold(images).mask if case.method in ("clean", "regions") else images


class Sweep:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self._peer_rates: dict[tuple[str, str], float] = {}

    def size(self, data: InputKind) -> tuple[int, int]:
        count, side = SIZES[data.size]
        return min(count, self.bench.size(count, side)[0]), self.bench.size(count, side)[1]

    def ours(self, case: Case, device: str) -> float:
        images = input_of(case, make_images(case.data, *self.size(case.data)))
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
        # A slow peer gets the same reduced images for all the large sizes, so those share one measurement.
        shrunk = peer.max_side <= 1024 and self.size(case.data)[1] >= peer.max_side
        case = replace(case, data=replace(case.data, size="stack")) if shrunk else case
        key = peer.name, str(case)
        if key not in self._peer_rates:
            self._peer_rates[key] = self._time_peer(peer, case)
        return self._peer_rates[key]

    def _time_peer(self, peer: Peer, case: Case) -> float:
        count, side = self.size(case.data)
        count = count if peer.max_side > 1024 else min(count, 8 if side <= 64 else inputs.N_PICTURES)
        images = input_of(case, make_images(case.data, count, min(side, peer.max_side)))
        if count < self.bench.threads:  # With fewer images than threads, the peer may use its own threads.
            cv2.setNumThreads(self.bench.threads)
            return self.bench.rate(pixels(images), lambda: [peer.call(image) for image in images])
        cv2.setNumThreads(1)
        with threadpool_limits(1):
            return self.bench.rate(pixels(images), lambda: self.bench.map_on_threads(peer.call, images))

    def row(self, name: str, case: Case, ours: Any, files_rate: Any = None) -> Row:
        """A row against the fastest peer. With `files_rate`, the peer also pays for reading and writing."""

        @cache
        def best() -> tuple[float, str]:
            peers = peers_of(case.method, case.options, case.data.depth == "float")
            return max((self.peer_rate(peer, case), peer.name) for peer in installed(peers))

        def theirs() -> float:
            return 1 / (1 / best()[0] + 1 / files_rate()) if files_rate else best()[0]

        return Row(name, ours, lambda: best()[1] + (" and OpenCV's codecs" if files_rate else ""), theirs, 2)

    def command_rows(self, root: Path, device: str) -> Iterator[Row]:
        """Rows for the command. gpuseg's time includes starting Python, and the peer's does not."""
        count, side = self.bench.size(*FOLDER)

        @cache
        def folder(colour: bool) -> list[Path]:
            home = Path(tempfile.mkdtemp(dir=root))
            paths = [home / f"{i}{'.jpg' if colour else '.png'}" for i in range(count)]
            for path, image in zip(
                paths, make_images(InputKind(colour=colour), inputs.N_PICTURES, side), strict=False
            ):
                files.write_picture(path, image, -1 if colour else None)
            for i in range(inputs.N_PICTURES, count):
                shutil.copyfile(paths[i % inputs.N_PICTURES], paths[i])
            return paths

        def ours(case: Case) -> float:
            method = next(name for name in METHOD_NAMES if function_of(name).__name__ == case.method)
            options = [
                word for name, value in case.options.items() for word in (Setting(name).as_flag(), str(value))
            ]
            call = [sys.executable, "-m", "gpuseg", "segment", str(folder(case.data.colour)[0].parent), "-q"]
            call += ["--method", method, "--device", device, *options, "-o"]
            return self.bench.rate(
                count * side**2, lambda: subprocess.run([*call, tempfile.mkdtemp(dir=root)], check=True)
            )

        @cache
        def codecs(colour: bool) -> float:
            paths, mask = (
                folder(colour)[:32],
                gpuseg.threshold(make_images(InputKind(), 1, side)[0]).labels * 255,
            )

            def one(path: Path) -> None:
                cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
                cv2.imwrite(str(root / f"{path.stem}.png"), mask)

            cv2.setNumThreads(1)
            return self.bench.rate(len(paths) * side**2, lambda: self.bench.map_on_threads(one, paths))

        for (method, options), colour in [
            *product([CALLS[i] for i in (0, 2, 4, -1)], (False, True)),
            (("subject", {}), True),
        ]:
            case = Case(method, options, InputKind(colour=colour))
            name = f"Command on {device}, {replace(case, data=replace(case.data, size=f'{count} files'))}"
            yield self.row(name, case, partial(ours, case), partial(codecs, colour))


def main() -> None:
    warnings.simplefilter("ignore")  # The peers warn about flat images.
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
        rows += [row for device in devices for row in FeatureSweep(sweep.bench, Path(root)).rows(device)]
        sweep.bench.report(
            rows, ("opencv-python-headless", "scikit-image", "scikit-learn", "scikit-fuzzy"), worst_first=True
        )


if __name__ == "__main__":
    main()
