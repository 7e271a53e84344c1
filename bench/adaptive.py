"""On the CPU: `adaptive_kmeans` with independent tiles against scikit-learn, `subject` against GrabCut."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np

import gpuseg

from . import inputs
from .cpu import fit
from .harness import Bench, Row
from .inputs import N_PICTURES
from .mask_peers import grabcut

GRID = 2  # The number of tiles along each side, as in the adaptive K-means paper (docs/methods.md).


def tiles(images: Any, device: str) -> Any:
    return gpuseg.adaptive_kmeans(
        images, independent=True, grid=GRID, foreground="center", device=device
    ).mask


def subject(images: Any, device: str) -> Any:
    return gpuseg.subject(images, device=device).mask


def cpu_rows(bench: Bench) -> Iterator[Row]:
    def ours(method: Callable[..., Any], make: Callable[..., np.ndarray], count: int, side: int) -> float:
        images = make(count, side)
        return bench.rate(count * side**2, lambda: method(images, "cpu"))

    def theirs(peer: Callable[[np.ndarray], Any], make: Callable[..., np.ndarray], side: int) -> float:
        cv2.setNumThreads(1)  # GrabCut is serial, so it is fastest with one image on each thread.
        images = make(-(-bench.threads // N_PICTURES) * N_PICTURES, side)
        return bench.rate(len(images) * side**2, lambda: bench.map_on_threads(peer, images))

    def sklearn(side: int) -> float:
        def labels(image: np.ndarray) -> list[np.ndarray]:
            bands = np.array_split(inputs.lab(image).reshape(image.shape), GRID)
            return [fit(tile.reshape(-1, 3), 2).labels_ for b in bands for tile in np.array_split(b, GRID, 1)]

        return bench.rate(
            N_PICTURES * side**2, lambda: [labels(image) for image in inputs.colour(N_PICTURES, side)]
        )

    count, side = bench.size(64, 474)
    rate, grid = partial(ours, tiles, inputs.colour, count, side), f"{GRID} x {GRID}"
    name = f"CPU: colour adaptive, {grid} independent tiles, {count} x {side}²"
    yield Row(name, rate, f"scikit-learn, {grid} tiles", partial(sklearn, side), 20)
    rate, peer = (
        partial(ours, subject, inputs.colour, count, side),
        partial(theirs, grabcut, inputs.colour, side),
    )
    yield Row(f"CPU: subject, {count} x {side}²", rate, "OpenCV GrabCut", peer, 20)


def main(argv: Sequence[str] | None = None) -> None:
    bench = Bench(__doc__, argv)
    bench.report(cpu_rows(bench), ("scikit-image", "scikit-learn", "opencv-python-headless"))


if __name__ == "__main__":
    main()
