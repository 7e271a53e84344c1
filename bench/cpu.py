"""gpuseg on the CPU against OpenCV, scikit-learn and scikit-fuzzy. The times include labelling."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import cv2
import numpy as np
from skfuzzy import cmeans
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

import gpuseg

from . import inputs
from .grey import METHODS, relative_rows
from .harness import Bench, Row
from .inputs import N_PICTURES


def grey_rows(bench: Bench) -> Iterator[Row]:
    count, side = bench.size(256, 1024)
    shape = f"{count} x {side}²"

    @cache
    def ours(method: str, bits: int) -> float:
        images = inputs.grey(count, side, bits)
        return bench.rate(images.size, lambda: METHODS[method](images, "cpu"))

    def otsu() -> float:
        cv2.setNumThreads(1)  # Its histogram is serial, so it is fastest with one image on each thread.
        images = inputs.grey(count, side, 8)
        split = partial(cv2.threshold, thresh=0, maxval=1, type=cv2.THRESH_OTSU)
        return bench.rate(images.size, lambda: bench.map_on_threads(split, images))

    def sklearn() -> float:
        images = inputs.grey(N_PICTURES, side, 8)
        return bench.rate(images.size, lambda: [fit(x.reshape(-1, 1).astype(np.float32), 7) for x in images])

    yield Row(f"8-bit grey threshold, {shape}", partial(ours, "threshold", 8), "OpenCV Otsu", otsu, 1.2)
    yield Row(
        f"8-bit grey K-means k=7, {shape}", partial(ours, "K-means k=7", 8), "scikit-learn", sklearn, 200
    )
    yield from relative_rows(ours, shape)


def colour_rows(bench: Bench) -> Iterator[Row]:
    count, side = bench.size(64, 474)
    shape, distinct_images = f"{count} x {side}²", inputs.colour(N_PICTURES, side)

    def ours(method: Any, k: int) -> float:
        images = inputs.colour(count, side)
        return bench.rate(count * side**2, lambda: method(images, k, device="cpu").labels)

    @cache
    def sklearn_fits(k: int) -> tuple[float, list[KMeans]]:
        return bench.timed(lambda: [fit(inputs.lab(image), k) for image in distinct_images])

    def sklearn(k: int) -> float:
        return N_PICTURES * side**2 / sklearn_fits(k)[0]

    def quality(k: int) -> str:
        ratios = [
            inertia(image, our.centers, our.labels) / inertia(image, their.cluster_centers_, their.labels_)
            for image, our, their in zip(
                distinct_images,
                gpuseg.kmeans(list(distinct_images), k, device="cpu"),
                sklearn_fits(k)[1],
                strict=True,
            )
        ]
        return (
            f"inertia over scikit-learn's: mean {np.mean(ratios):.4f}, worst {max(ratios):.4f} (target 1.01)"
        )

    def skfuzzy(k: int) -> float:
        def labels(image: np.ndarray) -> np.ndarray:
            # `error` is that of scikit-fuzzy's own example, and `maxiter` is gpuseg's default.
            return cmeans(inputs.lab(image).T, k, 2.0, error=0.005, maxiter=300, seed=0)[1].argmax(0)

        images = inputs.colour(-(-bench.threads // N_PICTURES) * N_PICTURES, side)
        with threadpool_limits(1):
            return bench.rate(len(images) * side**2, lambda: bench.map_on_threads(labels, images))

    for k in (2, 7):
        name, rate = f"Colour K-means k={k} from RGB, {shape}", partial(ours, gpuseg.kmeans, k)
        yield Row(name, rate, "scikit-learn", partial(sklearn, k), 15, note=partial(quality, k))
    for k in (2, 7):
        name, rate = f"Colour FCM k={k} from RGB, {shape}", partial(ours, gpuseg.fcm, k)
        yield Row(name, rate, "scikit-fuzzy", partial(skfuzzy, k), 50)


def fit(points: np.ndarray, k: int) -> KMeans:
    """Fit scikit-learn's K-means with its defaults: one k-means++ start, on its own threads."""
    return KMeans(k, random_state=0).fit(points)


def inertia(image: np.ndarray, centres: np.ndarray, labels: np.ndarray) -> float:
    """The sum of the squared Lab distances from each pixel to its centre."""
    return float(np.square(inputs.lab(image) - centres[labels.ravel()]).sum(dtype=np.float64))


if __name__ == "__main__":
    bench = Bench(__doc__)
    peers = "opencv-python-headless", "scikit-learn", "scikit-fuzzy"
    bench.report([*grey_rows(bench), *colour_rows(bench)], peers)
