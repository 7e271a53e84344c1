"""The sweep's rows for `features`: small and large inputs, through the library and the command."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tifffile

from . import features
from .features import Feature
from .harness import Bench, Row
from .peers import Peer

# The number of images, and their side in pixels.
SIZES = {
    "one small image": (1, 128),
    "thumbnails": (1000, 32),
    "stack": (8, 1024),
    "one large image": (1, 4096),
}
FOLDERS = (4, 128), (32, 1024)
GOAL = 2  # times the peer's rate
MAX_SLOW_IMAGES = 4  # A peer that has a `max_side` of its own gets at most so many images.


@lru_cache(2)
def drawn(draw: features.Draw, count: int, side: int) -> np.ndarray:
    return draw(count, side)


def n_pixels(feature: Feature, images: np.ndarray) -> int:
    return int(np.prod(images.shape[: 3 + feature.is_volume]))


def write(path: Path, image: np.ndarray) -> Path:
    """As PNG if that can hold the image, and otherwise as TIFF. Returns the path with its suffix."""
    image = image * np.uint8(255) if image.dtype == bool else image
    if image.ndim == 2 or image.shape[2] == 3:
        cv2.imwrite(str(path := path.with_suffix(".png")), image if image.ndim == 2 else image[..., ::-1])
    else:
        bands = {"planarconfig": "contig"} if image.shape[2] == len(features.CHANNEL_NAMES) else {}
        tifffile.imwrite(path := path.with_suffix(".tif"), image, photometric="minisblack", **bands)
    return path


class FeatureSweep:
    def __init__(self, bench: Bench, root: Path) -> None:
        self.bench, self.root = bench, root

    def _size(self, count: int, side: int) -> tuple[int, int]:
        length, side = self.bench.size(count, side)
        return min(count, length), side

    def _on_threads(self, job: Callable[[Any], Any], items: Any) -> Callable[[], Any]:
        """With fewer items than threads, OpenCV may use its own."""
        few = len(items) < self.bench.threads
        cv2.setNumThreads(self.bench.threads if few else 1)
        if few:
            return lambda: [job(item) for item in items]
        return partial(self.bench.map_on_threads, job, items)

    def _peer_size(self, peer: Peer, count: int, side: int) -> tuple[int, int]:
        is_slow = peer.max_side < Peer._field_defaults["max_side"]
        return (min(count, MAX_SLOW_IMAGES), min(side, peer.max_side)) if is_slow else (count, side)

    def _fastest_peer(self, feature: Feature, count: int, side: int) -> tuple[float, Peer]:
        def rate(peer: Peer) -> float:
            images = drawn(feature.draw, *self._peer_size(peer, count, side))
            return self.bench.rate(n_pixels(feature, images), self._on_threads(peer.call, images))

        return max(((rate(peer), peer) for peer in feature.peers), key=lambda each: each[0])

    def _library_row(self, feature: Feature, size_name: str, device: str) -> Row:
        size = self._size(*SIZES[size_name])
        best = cache(partial(self._fastest_peer, feature, *size))

        def ours() -> float:
            images = drawn(feature.draw, *size)
            return self.bench.rate(n_pixels(feature, images), lambda: feature.call(images, device))

        def quality() -> str:
            if feature.truth is None:
                return ""
            peer = best()[1]
            common = self._peer_size(peer, *size)
            images, truth = drawn(feature.draw, *common), feature.truth(*common)
            masks = feature.call(images, device), np.array([peer.call(image) for image in images], bool)
            scores = (2 * (mask & truth).sum() / max(mask.sum() + truth.sum(), 1) for mask in masks)
            return "Dice {:.2f}, and the peer's {:.2f}".format(*scores)

        name = f"Feature on {device}, {feature.name}: {size_name.replace('image', 'input')}"
        return Row(name, ours, lambda: best()[1].name, lambda: best()[0], GOAL, note=quality)

    def _command_row(self, feature: Feature, count: int, side: int, device: str) -> Row:
        """The peer's time is that of starting Python with OpenCV, plus reading and writing, plus its call."""
        best = cache(partial(self._fastest_peer, feature, count, side))

        @cache
        def folder() -> tuple[list[Path], int]:
            images, home = drawn(feature.draw, count, side), Path(tempfile.mkdtemp(dir=self.root))
            return [write(home / str(i), image) for i, image in enumerate(images)], n_pixels(feature, images)

        def ours() -> float:
            (paths, pixels), flags = folder(), feature.flags.split()
            if "MODEL" in flags:
                flags[flags.index("MODEL")] = os.fspath(self.root / "model.json")
                features.learned().save(self.root / "model.json")
            call = [sys.executable, "-m", "gpuseg", "segment", paths[0].parent, *flags, "--device", device]
            return self.bench.rate(
                pixels,
                lambda: subprocess.run([*call, "-q", "-o", tempfile.mkdtemp(dir=self.root)], check=True),
            )

        def theirs() -> float:
            paths, pixels = folder()
            mask = features.cube(features.pores) if feature.is_volume else features.truth_of("discs")
            written = mask(count, side)[0] if feature.is_volume else mask(1, side)[0]

            def read_and_write(path: Path) -> None:
                tifffile.imread(path) if path.suffix == ".tif" else cv2.imread(
                    str(path), cv2.IMREAD_UNCHANGED
                )
                write(self.root / path.stem, written)

            codecs = self.bench.timed(self._on_threads(read_and_write, paths))[0]
            return pixels / (self._start_up() + codecs + pixels / best()[0])

        files = f"{count} files" if not feature.is_volume else f"the voxels of {count} files"
        name = f"Feature on {device}, command `{feature.flags}` ({feature.name}): {files} of {side}²"
        return Row(name, ours, lambda: f"{best()[1].name}, with start-up and codecs", theirs, GOAL)

    @cache  # noqa: B019 (a sweep lives as long as its process)
    def _start_up(self) -> float:
        return self.bench.timed(lambda: subprocess.run([sys.executable, "-c", "import cv2"], check=True))[0]

    def rows(self, device: str) -> Iterator[Row]:
        for feature in features.features():
            for size_name in SIZES:
                if not feature.is_volume or size_name in ("one small image", "stack"):
                    yield self._library_row(feature, size_name, device)
            if feature.flags:
                yield from (self._command_row(feature, *self._size(*size), device) for size in FOLDERS)
