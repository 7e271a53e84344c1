"""Print the median seconds of another checkout's `adaptive_kmeans`, for `bench.finding --baseline`.

    python bench/baseline.py CHECKOUT IMAGES.npy REPEATS

This file is run as a script and imports nothing from `bench`, because the other checkout has a `bench` of its
own.
"""

import statistics
import sys
import timeit

import numpy as np


def main(checkout: str, file: str, repeats: str) -> None:
    sys.path.insert(0, checkout)
    import gpuseg

    images = np.load(file)
    timer = timeit.Timer(lambda: gpuseg.adaptive_kmeans(images, device="cpu").mask)
    print(statistics.median(timer.repeat(1 + int(repeats), 1)[1:]))


if __name__ == "__main__":
    main(*sys.argv[1:])
