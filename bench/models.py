"""Classifiers for the speed benchmarks. Their speed does not depend on what they have learned."""

from collections.abc import Callable
from functools import cache

import numpy as np

import gpuseg
from gpuseg.methods.learning.examples import Example
from gpuseg.methods.learning.model import fit_examples

from . import scenes

EXAMPLE_SIDE = 256


def three_classes() -> np.ndarray:
    """The labels of `scenes.grey` or `scenes.colour`. With only two, `fit` might choose a target."""
    return scenes.masks(EXAMPLE_SIDE) * (1 + (scenes.smooth_noise(EXAMPLE_SIDE, 1) > 0))


@cache
def classifier(draw: Callable[[int], np.ndarray]) -> gpuseg.Model:
    """`gpuseg.fit` would import the readers of files, which a GPU machine may lack."""
    return fit_examples([Example(draw(EXAMPLE_SIDE), three_classes(), "the scenes")], device="cpu")
