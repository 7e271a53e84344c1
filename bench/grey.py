"""The grey methods and rows that the CPU and GPU benchmarks share."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gpuseg

from .harness import Row

# A result computes some fields on first use, so each call reads its mask or labels to have them timed.
METHODS: dict[str, Callable[..., Any]] = {
    "threshold": lambda images, device: gpuseg.threshold(images, device=device).mask,
    "K-means k=2": lambda images, device: gpuseg.kmeans(images, 2, device=device).labels,
    "K-means k=7": lambda images, device: gpuseg.kmeans(images, 7, device=device).labels,
    "FCM k=2": lambda images, device: gpuseg.fcm(images, 2, device=device).labels,
    "FCM k=7": lambda images, device: gpuseg.fcm(images, 7, device=device).labels,
}


def relative_rows(rate: Callable[[str, int], float], shape: str) -> Iterator[Row]:
    """Compare gpuseg with itself: FCM with K-means, and 16 bits with 8. `rate(method, bits)` measures it."""
    for k in (2, 7):
        ours, kmeans = partial(rate, f"FCM k={k}", 8), partial(rate, f"K-means k={k}", 8)
        yield Row(f"8-bit grey FCM k={k}, {shape}", ours, "gpuseg's K-means", kmeans, 1 / 2)
    for method in METHODS:
        ours, eight_bits = partial(rate, method, 16), partial(rate, method, 8)
        yield Row(f"16-bit grey {method}, {shape}", ours, "gpuseg at 8 bits", eight_bits, 1 / 4)
