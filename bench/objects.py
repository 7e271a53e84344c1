"""How well and how fast `split` separates touching objects, beside the watersheds of scikit-image and OpenCV.

DATA holds a folder for each set, with `images/`, and `instances/` whose pixels number the objects.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage import feature, filters, segmentation

import gpuseg

from .harness import Bench, Row
from .sets import print_table, verdict

# Each set's target, and the goal for its mean F1. No constant was chosen on the last.
SETS = {"nuclei": ("cells", 0.87), "particles": ("particles", 0.68), "tomatoes-web": ("red", None)}
# The peers get the best of these for each set: the smoothing, and the least distance between two seeds.
SIGMAS, DISTANCES = (1, 3), (5, 8, 14, 25, 40)


def matches(labels: np.ndarray, truth: np.ndarray) -> tuple[int, int]:
    """Twice the number of pairs with an IoU over 0.5, and the number of objects on both sides."""
    width = int(truth.max()) + 1
    pairs = labels.ravel().astype(np.int64) * width + truth.ravel()
    overlap = np.bincount(pairs, minlength=(int(labels.max()) + 1) * width).reshape(-1, width)
    ours, theirs = overlap.sum(1), overlap.sum(0)
    matched = (3 * overlap > ours[:, None] + theirs)[1:, 1:].sum()
    return 2 * int(matched), np.count_nonzero(ours[1:]) + np.count_nonzero(theirs[1:])


def f1(labels: list[np.ndarray], truths: list[np.ndarray]) -> tuple[float, float]:
    """The mean over the images, and that of all their objects together."""
    matched, total = np.array(list(map(matches, labels, truths))).T
    return float((matched / total).mean()), float(matched.sum() / total.sum())


def otsu(image: np.ndarray, sigma: float) -> np.ndarray:
    """The objects are the side that covers less of the image's border."""
    smooth = filters.gaussian(image if image.ndim == 2 else image.mean(-1), sigma)
    mask = smooth > filters.threshold_otsu(smooth)
    return mask ^ (np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean() > 0.5)


def skimage_watershed(mask: np.ndarray, distance: int) -> np.ndarray:
    heights = ndimage.distance_transform_edt(mask)
    peaks = feature.peak_local_max(heights, distance, threshold_abs=distance / 3, exclude_border=False)
    seeds = np.zeros(mask.shape, np.int32)
    seeds[tuple(peaks.T)] = np.arange(len(peaks)) + 1
    return segmentation.watershed(-heights, seeds, mask=mask)


def opencv_watershed(mask: np.ndarray, distance: int) -> np.ndarray:
    import cv2

    heights = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 5)
    highest = cv2.dilate(heights, np.ones((2 * distance + 1,) * 2, np.uint8))
    count, seeds = cv2.connectedComponents(((heights == highest) & (heights > distance / 3)).view(np.uint8))
    seeds[~mask] = count
    relief = cv2.cvtColor(cv2.convertScaleAbs(heights), cv2.COLOR_GRAY2BGR)
    labels = cv2.watershed(relief, seeds)
    return np.where(mask & (labels > 0) & (labels < count), labels, 0)


def touching_balls(side: int) -> np.ndarray:
    """A cubic mask of balls of radius 8, which overlap in places."""
    centres = np.random.default_rng(0).random((side,) * 3) < 1.5e-4
    centres[(side // 2,) * 3] = True
    return ndimage.distance_transform_edt(~centres) < 8


def speed_rows(
    bench: Bench, name: str, images: list[np.ndarray], find: str, sigma: float, distance: int
) -> Iterator[Row]:
    masks = [result.mask for result in gpuseg.segment(images, find)]
    pixels = sum(mask.size for mask in masks)

    def peer(job: Callable[[np.ndarray], np.ndarray], inputs: list[np.ndarray]) -> Callable[[], float]:
        return partial(bench.rate, pixels, partial(bench.map_on_threads, job, inputs))

    ours = partial(bench.rate, pixels, lambda: gpuseg.split(masks, device="cpu"))
    for library, watershed, goal in ("scikit-image", skimage_watershed, 10), ("OpenCV", opencv_watershed, 2):
        yield Row(f"{name}: `split`", ours, library, peer(partial(watershed, distance=distance), masks), goal)
    whole_peer = peer(lambda image: skimage_watershed(otsu(image, sigma), distance), images)
    for method in partial(gpuseg.threshold, foreground="auto"), partial(gpuseg.segment, find=find):

        def both(method: Callable[..., object] = method) -> object:
            return gpuseg.split(method(images, device="cpu"), device="cpu")

        title = f"{name}: `{method.func.__name__}` and `split`"
        yield Row(title, partial(bench.rate, pixels, both), "Otsu and scikit-image", whole_peer, 10)


def main() -> None:
    bench = Bench(__doc__, extra_options={"--data": {"type": Path, "required": True, "metavar": "DATA"}})
    scores, rows = [], []
    for name, (find, goal) in SETS.items():
        if not (folder := bench.options.data / name).is_dir():
            continue
        images = [gpuseg.read(path).pixels for path in sorted((folder / "images").iterdir())]
        truths = [gpuseg.files.read_indices(path) for path in sorted((folder / "instances").iterdir())]
        named, guessed = (f1(gpuseg.split(gpuseg.segment(images, what)), truths) for what in (find, "auto"))
        peer, settings = max(
            (
                f1([skimage_watershed(otsu(image, sigma), distance) for image in images], truths),
                (sigma, distance),
            )
            for sigma, distance in itertools.product(SIGMAS, DISTANCES)
        )
        cells = (f"{mean:.3f} ({pooled:.3f})" for mean, pooled in (named, guessed, peer))
        scores.append([name, str(len(images)), *cells, verdict(str(goal), named[0] >= goal) if goal else ""])
        rows += speed_rows(bench, name, images, find, *settings)
    print("F1 at an IoU of 0.5: the mean over the images, and in brackets of all objects together.\n")
    print_table(("Set", "Images", "Target named", "auto", "Otsu and scikit-image, tuned", "Goal"), scores)
    balls = touching_balls(bench.size(1, 192)[1])
    rows.append(
        Row(
            f"{len(balls)}³ balls: `split`",
            partial(bench.rate, balls.size, lambda: gpuseg.split(balls, volume=True, device="cpu")),
            "scikit-image",
            partial(bench.rate, balls.size, lambda: skimage_watershed(balls, 5)),
            10,
        )
    )
    bench.report(rows, ("scikit-image", "opencv-python-headless"))


if __name__ == "__main__":
    main()
