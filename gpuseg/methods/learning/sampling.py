"""Draw labelled pixels from the examples, and compute their features, also on altered copies of each image.

A few examples show only a few exposures and colour casts. Copies with others (data augmentation) keep the
classifier from relying on those.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from ...backends.base import Backend
from ...core.batch import Batch
from ...core.inputs import as_batch
from ...kernels.language import count_parts
from ...kernels.learning.features import RANGE
from ...picture import Picture
from .examples import UNSCORED
from .features import FeatureMaps
from .projection import Projection

MAX_SIDE = 2048  # pixels; a larger example is cut into windows, which bounds the memory
EDGE_REACH = 2  # pixels this near to another class are sampled more densely, since most errors lie there
# The standard deviations of the logarithms of the random changes.
GAMMA, GAIN, CHANNEL_GAIN, SATURATION = 0.35, 0.25, 0.06, 0.25

RANGE_CHANGE = 0.35  # of the range by which an image is normalised, which debris or a glint can change
NOISY_SHARE, MAX_NOISE = 0.2, 0.1  # so many copies get noise, of up to this share of the usual range


class Pixels(NamedTuple):
    """Labelled pixels of one image."""

    rows: np.ndarray
    columns: np.ndarray
    classes: np.ndarray
    weights: np.ndarray  # how many of the image's labelled pixels each stands for

    def select(self, which: np.ndarray | slice) -> "Pixels":
        return Pixels(*(column[which] for column in self))

    def within(self, rows: slice, columns: slice) -> np.ndarray:
        return (
            (self.rows >= rows.start)
            & (self.rows < rows.stop)
            & (self.columns >= columns.start)
            & (self.columns < columns.stop)
        )


def draw_pixels(classes: np.ndarray, size: int, random: np.random.RandomState) -> Pixels:
    """A stratified sample of an (H, W) image's classes: about as many of each class's edge and interior."""
    edges = np.zeros(classes.shape, bool)
    for near, marks in ((classes, edges), (classes.T, edges.T)):
        for step in range(1, EDGE_REACH + 1):
            a, b = near[step:], near[:-step]
            differ = (a != b) & (a != UNSCORED) & (b != UNSCORED)
            marks[step:] |= differ
            marks[:-step] |= differ
    strata = (2 * classes + edges).ravel()
    members = [each for s in range(2 * int(classes.max()) + 2) if len(each := np.flatnonzero(strata == s))]
    labelled = sum(map(len, members))
    chosen, weights = [], []
    for each in members:
        # A large stratum gets more than its equal share, since its rare errors can outnumber the objects.
        count = min(len(each), int(size * (0.7 / len(members) + 0.3 * len(each) / labelled)) + 1)
        chosen.append(
            each[((np.arange(count) + random.random_sample(count)) * (len(each) / count)).astype(int)]
        )
        weights.append(np.full(count, len(each) / count))
    places = np.concatenate(chosen)
    return Pixels(*np.divmod(places, classes.shape[1]), classes.ravel()[places], np.concatenate(weights))


def features_of(
    backend: Backend,
    projection: Projection,
    batch: Batch,
    image: int,
    pixels: Pixels,
    random: np.random.RandomState | None = None,
) -> np.ndarray:
    """(2, pixels, features) of one image of a batch: with its own normalisation, and with the usual one.

    With `random`, they are of an altered copy.
    """
    projection, one = projection.for_channels(batch.channels), slice(image, image + 1)
    statistics = projection.statistics(backend, batch, one)
    parts, order = [], []
    for rows, columns in _windows(*batch.shape[-2:]):
        if not (inside := pixels.within(rows, columns)).any():
            continue
        piece = batch.load(backend, one, rows, columns)
        values = piece.pixels.reshape(1, rows.stop - rows.start, columns.stop - columns.start, -1)
        valid = None if piece.valid is None else piece.valid.reshape(values.shape[:3])
        own = projection
        if random is not None:
            altered = _altered(backend.get(values)[0, ..., : batch.channels], projection, random)
            own = replace(projection, black=0.0, span=1.0)
            picture = Picture(altered, -1, None if valid is None else backend.get(valid)[0])
            statistics = own.statistics(backend, as_batch(picture, -1, None), slice(0, 1))
            statistics[:, RANGE] *= np.exp(random.normal(0, RANGE_CHANGE))
            values = backend.put(altered[None])
        places = pixels.rows[inside] - rows.start, pixels.columns[inside] - columns.start
        both = own, replace(own, per_image=False)
        parts.append([FeatureMaps(backend, each, values, valid, statistics).at(*places) for each in both])
        order.append(np.flatnonzero(inside))
    return np.concatenate(parts, 1)[:, np.concatenate(order).argsort()]


def _windows(height: int, width: int) -> Iterator[tuple[slice, slice]]:
    def cut(length: int) -> list[slice]:
        parts = count_parts(length, MAX_SIDE)
        return [slice(length * i // parts, length * (i + 1) // parts) for i in range(parts)]

    return product(cut(height), cut(width))


def _altered(pixels: np.ndarray, projection: Projection, random: np.random.RandomState) -> np.ndarray:
    """(H, W, channels) pixels as another exposure or camera might show them, from 0 to about 1."""

    def factor(spread: float, size: int = 1) -> np.ndarray:
        return np.exp(random.normal(0, spread, size)).astype(np.float32)

    channels = pixels.shape[2]
    with np.errstate(all="ignore"):  # invalid pixels may hold anything
        values = ((pixels - projection.black) / projection.span).astype(np.float32)
        values = np.nan_to_num(values).clip(0, 1e4) ** factor(GAMMA)[0]
    mixing = np.diag(factor(GAIN) * factor(CHANNEL_GAIN, channels))
    if projection.is_rgb:
        saturation = factor(SATURATION)[0]
        mixing = mixing @ (saturation * np.eye(3, dtype=np.float32) + (1 - saturation) / 3)
    values = (values.reshape(-1, channels) @ mixing).reshape(values.shape)
    if random.random_sample() < NOISY_SHARE:
        # The noise repeats, with a period that fits no row, since drawing it anew for each pixel is slow.
        noise = random.normal(0, random.uniform(0, MAX_NOISE) * projection.usual_range, 65521).astype(
            np.float32
        )
        values += np.resize(noise, values.shape)
    return values
