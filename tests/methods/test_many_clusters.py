"""Dozens of clusters: every separate class gets a centre, and fits to smooth spreads converge."""

import numpy as np
import pytest

import gpuseg

from .common import assert_same


def classes(seed, k, channels, unequal=20, side=120):
    """An 8-bit RGB or a float image of k classes, their means, and the least distance between two."""
    rng = np.random.default_rng(seed)
    if channels == 1:
        means, noise = rng.uniform(1, 2, (k, 1)).cumsum(0), 1 / 7
    else:
        means, noise = np.empty((0, channels)), 1 / 4 / channels**0.5
        while len(means) < k:
            mean = rng.uniform(25, 230, channels)
            if (np.linalg.norm(means - mean, axis=1) > 115 * k ** (-1 / channels)).all():
                means = np.vstack([means, mean])
    gap = np.sort(np.linalg.norm(means[:, None] - means, axis=-1))[:, 1].min()
    sizes = rng.permutation(np.geomspace(1, unequal, k))
    image = rng.normal(means[rng.choice(k, (side, side), p=sizes / sizes.sum())], gap * noise)
    return image.round().clip(0, 255).astype("u1") if channels == 3 else image.astype("f4"), means, gap


@pytest.mark.parametrize("method", [gpuseg.kmeans, gpuseg.fcm])
@pytest.mark.parametrize("channels", [1, 3, 8])
@pytest.mark.parametrize("k", [10, 25, 60])
def test_every_separate_class_gets_a_centre(method, channels, k):
    for seed, unequal in enumerate([1, 5, 20]):
        image, means, gap = classes(seed, k, channels, unequal)
        result = method(image, k, color_space="raw", channel_axis=-1, device="cpu")
        distances = np.linalg.norm(means[:, None] - result.centers.reshape(k, -1), axis=-1)
        assert result.converged and distances.min(1).max() < gap / 3


@pytest.mark.parametrize("channels", [1, 3])
def test_many_classes_have_the_same_bits_on_every_device(cuda, channels):
    image = classes(0, 9, channels, side=16)[0]
    image = image if channels == 3 else (image * 12).round().astype("u1")
    assert_same(*(gpuseg.kmeans(image, 9, channel_axis=-1, device=each) for each in ("cuda", "cpu")))


@pytest.mark.parametrize("levels", [np.random.default_rng(0).normal(size=9999), [*range(30), -1e30]])
def test_grey_without_separate_classes_starts_equally_spaced(levels):
    image = np.array([levels])
    spaced = image.min() + (np.arange(12) + 0.5) * np.ptp(image) / 12
    np.testing.assert_allclose(
        gpuseg.kmeans(image, 12).centers, gpuseg.kmeans(image, 12, init=spaced).centers
    )


@pytest.mark.parametrize(
    ("spread", "side", "k"),
    [("exponential", 300, 12), ("exponential", 200, 60), ("normal", 700, 20), ("standard_cauchy", 200, 14)],
)
def test_fcm_converges_on_smoothly_spread_floats(spread, side, k):
    image = getattr(np.random.default_rng(0), spread)(size=(side, side))
    result = gpuseg.fcm(image, k, device="cpu")
    closeness = 1 / ((image.reshape(-1, 1) - result.centers) ** 2 + 1e-200)
    weights = (closeness / closeness.sum(1, keepdims=True)) ** 2
    steps = image.ravel() @ weights / weights.sum(0) - result.centers
    assert result.converged and result.n_iter < 2000
    assert (abs(steps) < 2e-4 * np.gradient(result.centers)).all()


def test_fcm_of_a_long_table_agrees_between_devices(cuda):
    image = np.random.default_rng(0).exponential(size=(35, 35))
    here, there = (gpuseg.fcm(image, 9, max_iter=3, device=each).centers for each in ("cuda", "cpu"))
    np.testing.assert_allclose(here, there, rtol=1e-9)


@pytest.mark.parametrize(("fill", "dtype"), [(-3.4e38, "f4"), (3.4e38, "f4"), (-1e20, "f8")])
@pytest.mark.parametrize("means", [[50, 200], [120]])
def test_spatial_fcm_beside_a_fill_value(device, fill, dtype, means):
    image = np.random.default_rng(0).normal(np.repeat(means, 16 // len(means)), 4, (16, 16)).astype(dtype)
    image[:3] = fill
    result = gpuseg.fcm(image, len(means) + 1, spatial=1, device=device)
    np.testing.assert_allclose(result.centers, sorted([fill, *means]), rtol=0.03)
    assert result.converged and (result.labels[:3] == (0 if fill < 0 else len(means))).all()
