"""The optimal start, the choice of k, spatial FCM and volumes."""

from itertools import combinations

import numpy as np
import pytest
from scipy.ndimage import uniform_filter
from skimage import data, filters, transform

import gpuseg
from gpuseg.methods.clustering import grey, memberships, tables


def error(image, result):
    return np.square(image - result.centers[result.labels]).sum()


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_optimal_beats_every_other_partition(device, dtype):
    images = (np.random.default_rng(0).random((6, 3, 5)) ** 3 * 255).astype(dtype)
    results = gpuseg.kmeans(images, 4, init="optimal", device=device)
    for image, result in zip(images, results, strict=True):
        ordered = np.sort(image, None).astype(float)
        best = min(
            sum(run.var() * len(run) for run in np.split(ordered, cuts))
            for cuts in combinations(range(1, 15), 3)
        )
        assert error(image, result) == pytest.approx(best)


def test_optimal_equals_a_plain_dynamic_programme(device):
    image = np.random.default_rng(1).gamma(0.7, 900, (18, 20)).astype(np.uint16)
    x = np.sort(image, None).astype(float)
    n, s, q = np.arange(len(x) + 1), np.r_[0, x.cumsum()], np.r_[0, (x * x).cumsum()]
    runs = n - n[:, None]
    cost = np.where(runs > 0, q - q[:, None] - (s - s[:, None]) ** 2 / runs.clip(1), np.inf)
    best = cost[0]
    for _ in range(15):
        best = (best[:, None] + cost).min(0)
    assert error(image, gpuseg.kmeans(image, 16, init="optimal", device=device)) == pytest.approx(best[-1])


def test_optimal_is_otsu():
    image = data.coins()
    assert (gpuseg.threshold(image, init="optimal").mask == (image > filters.threshold_otsu(image))).all()
    otsu = np.digitize(image, filters.threshold_multiotsu(image, 3), right=True)
    assert (gpuseg.kmeans(image, 3, init="optimal").labels == otsu).all()


def phantom(rng, classes, colour, side=48):
    if colour:
        cube = np.array(np.meshgrid(*[[40, 130, 220]] * 3)).reshape(3, -1).T
        tones = cube[rng.choice(27, classes, replace=False)]
    else:
        tones = np.linspace(30, 225, classes) + rng.uniform(-4, 4, classes)
    truth = rng.choice(classes, (side, side), p=rng.dirichlet([6] * classes))
    return rng.normal(tones[truth], 6).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("method", [gpuseg.kmeans, gpuseg.fcm])
def test_auto_k_counts_the_classes(method, colour):
    rng, classes = np.random.default_rng(0), [2, 3, 4, 5, 6] * 10
    result = method(np.stack([phantom(rng, k, colour) for k in classes]), "auto")
    assert (result.k == classes).mean() >= 0.95
    assert (result.labels.max((1, 2)) + 1 == result.k).all()
    assert (result.mask == (result.labels == result.k[:, None, None] - 1)).all()
    assert len(result[1].centers) == result.k[1]


@pytest.mark.parametrize("colour", [False, True])
def test_auto_k_on_each_device(device, colour):
    rng = np.random.default_rng(0)
    images = [phantom(rng, 3, colour, 12), phantom(rng, 2, colour, 12)]
    results = gpuseg.kmeans([*images, images[0] * 0], "auto", device=device)
    assert [int(result.k) for result in results] == [3, 2, 1]


@pytest.mark.parametrize("photo", [data.camera, data.coins, data.astronaut, data.coffee])
def test_auto_k_of_a_photograph_is_small_at_any_size(photo):
    image = photo()
    sizes = [transform.resize(image, (side, side)).astype(np.float32) for side in (200, 700)]
    found = {int(result.k) for result in gpuseg.kmeans([image, *sizes], "auto")}
    assert len(found) == 1 and found.pop() <= 5


def test_auto_k_of_an_image_sorted_in_pieces(monkeypatch):
    image = phantom(np.random.default_rng(0), 4, False, 200) + np.random.default_rng(1).random((200, 200))
    expected = gpuseg.kmeans(image, "auto")
    monkeypatch.setattr(grey, "MAX_UNCUT_PIXELS", 15000)
    monkeypatch.setattr(tables, "MAX_THINNED_LEVELS", 0)
    assert gpuseg.kmeans(image, "auto").centers == pytest.approx(expected.centers)


@pytest.mark.parametrize("radius", [1, 2, 5])
def test_spatial_fcm_sees_through_noise(radius):
    rng = np.random.default_rng(0)
    truth = np.kron(rng.integers(0, 3, (8, 8)), np.ones((32, 32), int))
    image = rng.normal(np.array([30, 125, 220])[truth], 35).clip(0, 255).astype(np.uint8)
    result = gpuseg.fcm(image, 3, spatial=radius)
    assert (result.labels == truth).mean() > 0.985 and result.converged


@pytest.mark.parametrize("colour", [False, True])
def test_spatial_fcm_follows_its_equation(device, colour, monkeypatch):
    monkeypatch.setattr(memberships, "CACHED_BAND_PIXELS", 1)
    image = phantom(np.random.default_rng(0), 3, colour, 20)
    roi = np.indices((20, 20)).sum(0) > 6
    result = gpuseg.fcm(image, 3, spatial=1, roi=roi, color_space="rgb", tol=0.01, device=device)
    pixels, centres = image.reshape(20, 20, -1), result.centers.reshape(3, 1, 1, -1)
    u = 1 / (np.square(pixels - centres).sum(-1) + 1e-12)
    u = u / u.sum(0) * roi
    v = (u + 0.5) * uniform_filter(u, (1, 3, 3), mode="constant") ** 2 * roi
    v /= v.sum(0) + 1e-30
    assert result.memberships() == pytest.approx(v, abs=1e-4)
    assert (result.labels == v.argmax(0)).all()
    means = (v[..., None] ** 2 * pixels).sum((1, 2)) / (v**2).sum((1, 2))[:, None]
    assert means == pytest.approx(centres[:, 0, 0], abs=0.1)


def test_a_volume_gets_one_fit(device):
    volumes = np.random.default_rng(0).integers(0, 60, (2, 4, 6, 7), dtype=np.uint8) * np.uint8(
        [[[1]], [[2]], [[3]], [[4]]]
    )
    result = gpuseg.fcm(volumes, 3, volume=True, device=device)
    expected = gpuseg.fcm(volumes.reshape(2, 24, 7), 3, device=device)
    assert (result.centers == expected.centers).all() and result.threshold.shape == (2,)
    assert (result.mask == expected.mask.reshape(volumes.shape)).all()
    assert result[0].quantized().shape == (4, 6, 7) and result[0].memberships().shape == (3, 4, 6, 7)
    assert result.overlay().shape == (2, 4, 6, 7, 3)


def test_the_centre_of_a_volume():
    volume = np.full((6, 9, 9), 200, np.uint8)
    volume[2:5, 3:6, 3:6] = 10
    assert (gpuseg.threshold(volume, volume=True, foreground="center").mask == (volume == 10)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": "auto", "init": [1, 2]}, "k='auto'.*init"),
        ({"spatial": 1, "volume": True}, "volume.*spatial"),
        ({"spatial": 65}, "spatial.*64.*65"),
        ({"init": "optimal"}, "optimal.*3 channels"),
        ({"init": "best"}, "'optimal'.*'best'"),
    ],
)
def test_options_that_do_not_go_together(options, message):
    with pytest.raises(ValueError, match=message):
        gpuseg.fcm(np.zeros((5, 5, 3), np.uint8), **options)
