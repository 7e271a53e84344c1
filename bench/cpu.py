"""gpuseg on the CPU against the fastest peer of each method, with quality beside speed.

The times include labelling, and converting colours to Lab. *Error* is the sum of the squared distances from
each pixel to the mean of its cluster: gpuseg's over the peer's, so that less than 1 is better.
"""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

import gpuseg

from . import adaptive, inputs
from .contest import Contest, output_of
from .grey import METHODS, relative_rows
from .harness import Bench, Row
from .inputs import N_PICTURES
from .peers import PACKAGES, faiss_kmeans, histogram_kmeans, peers_of

LARGE_SIDES = 1000, 2000, 4900  # photographs of 1, 4 and 24 megapixels


def inertia(image: np.ndarray, labels: np.ndarray) -> float:
    """The sum of the squared distances, in grey levels or Lab, from each pixel to its cluster's mean."""
    labels, total = labels.ravel().astype(np.intp), 0.0
    counts = np.maximum(np.bincount(labels), 1)
    for values in (inputs.lab(image) if image.ndim == 3 else image.reshape(-1, 1)).T:
        total += np.square(values - (np.bincount(labels, values) / counts)[labels]).sum()
    return total


def error_ratio(images: Sequence[np.ndarray], ours: Any, theirs: Any) -> str:
    ratios = []
    for image, *labellings in zip(images, ours, theirs, strict=True):
        step = -(-len(image) // 1024)  # Of a large image, evenly spaced rows are enough.
        our, their = (inertia(image[::step], each.reshape(image.shape[:2])[::step]) for each in labellings)
        ratios.append(our / their)
    return f"error {np.mean(ratios):.3f} (worst {max(ratios):.3f})"


def contest(bench: Bench, method: str, pictures: Any, count: int, peers: Any, **options: Any) -> Contest:
    ours = output_of(getattr(gpuseg, method), "mask" if method == "threshold" else "labels", **options)
    return Contest(bench, pictures, count, ours, peers, error_ratio)


def grey_rows(bench: Bench) -> Iterator[Row]:
    count, side = bench.size(256, 1024)
    shape = f"{count} x {side}²"

    @cache
    def ours(method: str, bits: int) -> float:
        images = inputs.grey(count, side, bits)
        return bench.rate(images.size, lambda: METHODS[method](images, "cpu"))

    for bits, name, method, options, target in (
        (8, "threshold", "threshold", {}, 1.2),
        (16, "threshold", "threshold", {}, 1.2),
        (8, "K-means k=7", "kmeans", {"k": 7}, 2),
        (8, "optimal K-means k=7", "kmeans", {"k": 7, "init": "optimal"}, 2),
        (8, "FCM k=7", "fcm", {"k": 7}, 50),
    ):
        pictures = partial(inputs.grey, N_PICTURES, side, bits)
        peers = [] if "init" in options else peers_of(method, options, False)
        peers += [histogram_kmeans(7)] if method == "kmeans" else []
        each = contest(bench, method, pictures, count, peers, **options)
        yield each.row(f"{bits}-bit grey {name}, {shape}", target)
    yield from relative_rows(ours, shape)


def colour_rows(bench: Bench) -> Iterator[Row]:
    count, side = bench.size(64, 474)
    pictures = partial(inputs.colour, N_PICTURES, side)
    for name, method, k, target in (
        ("K-means", "kmeans", 2, 2),
        ("K-means", "kmeans", 7, 5),
        ("FCM", "fcm", 2, 50),
        ("FCM", "fcm", 7, 50),
    ):
        each = contest(bench, method, pictures, count, peers_of(method, {"k": k}, False), k=k)
        yield each.row(f"Colour {name} k={k} from RGB, {count} x {side}²", target)
    for full in LARGE_SIDES:
        count, side = N_PICTURES if full < LARGE_SIDES[-1] else 1, bench.size(1, full)[1]
        # The peers that do not sample are far behind at the smaller size already.
        peers = [faiss_kmeans(7)._replace(max_side=side)]
        each = contest(bench, "kmeans", partial(photographs, count, side), count, peers, k=7)
        yield each.row(f"Colour K-means k=7 from RGB, {count} x {side}²", 5)


@lru_cache(1)
def photographs(count: int, side: int) -> list[np.ndarray]:
    return [inputs.picture(name, "RGB", side) for name in inputs.COLOUR[:count]]


if __name__ == "__main__":
    bench = Bench(__doc__, extra_options=adaptive.OPTIONS)
    bench.report([*grey_rows(bench), *colour_rows(bench), *adaptive.cpu_rows(bench)], PACKAGES)
