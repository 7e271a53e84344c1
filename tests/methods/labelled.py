"""Small seeded images with their labels, and the models that the tests of learning from examples share."""

from functools import cache

import numpy as np
from scipy import ndimage

from gpuseg import Model
from gpuseg.methods.learning.examples import Example
from gpuseg.methods.learning.model import fit_examples

from .common import in_type


def patches(seed=0, shape=(48, 52), k=3):
    """Labels 0 to k - 1 in smooth patches of equal area."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 5)
    return (field.argsort(None).argsort().reshape(shape) * k // field.size).astype(np.uint8)


def painted(labels, channels=1, dtype=np.uint8, seed=0, k=3):
    """A noisy image in which each of k classes has a shade or colour of its own, the same for every seed."""
    palette = np.random.default_rng(0).permuted(np.tile(np.linspace(0.2, 0.8, k)[:, None], channels), axis=0)
    values = np.random.default_rng(seed).normal(palette[labels], 0.06 / k).clip(0, 1)
    return in_type(values[..., 0] if channels == 1 else values, dtype)


def scene(seed=0, shape=(48, 52), channels=1, dtype=np.uint8, k=3):
    """An image and its labels."""
    labels = patches(seed, shape, k)
    return painted(labels, channels, dtype, seed, k), labels


def axis_of(channels):
    return None if channels == 1 else -1


def fit(pairs, channel_axis="auto", roi=None, device="cpu", **options):
    """A model of (image, labels) pairs."""
    examples = [Example(*pair, f"example {i}", channel_axis, roi) for i, pair in enumerate(pairs)]
    return fit_examples(examples, device=device, **options)


@cache
def fitted_model(channels=1, dtype="u1"):
    """Of three classes, for which no built-in target can stand in."""
    return fit([scene(seed, channels=channels, dtype=dtype) for seed in (0, 1)], axis_of(channels))


@cache
def random_model(channels=1, dtype="u1"):
    """Its weights are random, so that a fault in any feature shows; a fitted model ignores most of them."""
    values, random = fitted_model(channels, dtype).to_dict(), np.random.default_rng(0)
    for name in "first_layer", "second_layer":
        values["classifier"][name] = random.normal(0, 0.4, np.shape(values["classifier"][name])).tolist()
    values["classifier"]["per_image"] = True
    return Model.from_dict(values)


def on_host(array):
    return array.get() if hasattr(array, "get") else array


def assert_same_classes(result, expected):
    for name in "labels", "mask", "doubt", "scene_pixels":
        np.testing.assert_array_equal(on_host(getattr(result, name)), getattr(expected, name), name)
