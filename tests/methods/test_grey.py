"""Grey fits against the naive reference and the peers."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal

import gpuseg

from .common import assert_fixed_point, greys

TYPES = ["u1", "i1", "u2", "i2", "i4", "u8", "f2", "f4", "f8"]


@pytest.mark.parametrize("dtype", TYPES)
def test_threshold_and_kmeans_follow_their_definitions(device, dtype):
    image = greys(dtype=dtype)
    result = gpuseg.threshold(image, device=device)
    assert_allclose(result.threshold, reference.threshold(image), rtol=1e-12)
    assert_array_equal(result.mask, image > result.threshold, strict=True)

    result = gpuseg.kmeans(image, 5, device=device)
    centres, steps = reference.kmeans(image.ravel(), reference.spaced(image, 5))
    assert_allclose(result.centers, centres, rtol=1e-12)
    assert_array_equal(result.labels.ravel(), reference.nearest(image.ravel(), centres))
    assert_allclose(result.threshold, centres[-2:].mean(), rtol=1e-12)
    assert_array_equal(result.mask, image > result.threshold, strict=True)
    assert (result.n_iter, result.converged, result.k, result.labels.dtype) == (steps, True, 5, np.uint8)


@pytest.mark.large
@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "f4"])
def test_larger_images_are_exact(device, dtype):
    image = greys(1, (367, 401), dtype)
    assert_allclose(gpuseg.threshold(image, device=device).threshold, reference.threshold(image), rtol=1e-11)
    for k in (7, 20):
        assert_fixed_point(image, gpuseg.kmeans(image, k, device=device))


@pytest.mark.large
@pytest.mark.parametrize("name", ["camera", "coins", "text"])
def test_threshold_is_one_of_scikit_images_isodata(device, name):
    from skimage import data, filters

    image = getattr(data, name)()
    found = gpuseg.threshold(image, device=device).threshold
    assert int(found) in filters.threshold_isodata(image, return_all=True)


@pytest.mark.large
def test_kmeans_is_scikit_learns_from_the_same_start(device):
    from sklearn.cluster import KMeans

    image = greys(2, (60, 70), np.float64)
    peer = KMeans(7, init=reference.spaced(image, 7)[:, None], n_init=1, tol=0).fit(image.reshape(-1, 1))
    result = gpuseg.kmeans(image, 7, device=device)
    assert_allclose(result.centers, peer.cluster_centers_.ravel(), rtol=1e-10)
    assert_array_equal(result.labels.ravel(), peer.labels_)


@pytest.mark.parametrize("m", [1.001, 1.5, 2, 4])
def test_fcm_follows_its_definition(device, m):
    image = greys(3)
    result = gpuseg.fcm(image, 3, m, device=device)
    start = reference.kmeans(image.ravel(), reference.spaced(image, 3))[0]
    assert result.converged
    assert_allclose(result.centers, reference.fcm(image.ravel(), start, m), atol=0.01)
    u = result.memberships()
    assert_allclose(u.reshape(3, -1), reference.memberships(image.ravel(), result.centers, m), atol=1e-4)
    assert_array_equal(result.labels, u.argmax(0))
    assert_array_equal(result.mask, image > result.threshold)


@pytest.mark.parametrize("m", [30, 200, 5000])
def test_fcm_moves_at_a_large_m(device, m):
    image, start = greys(3), np.array([30.5, 110.5, 230.5])
    result = gpuseg.fcm(image, 3, m, init=start, max_iter=1, device=device)
    assert_allclose(result.centers, reference.fcm(image.ravel(), start, m, 1), atol=0.1)
    assert_allclose(result.memberships().sum(0), 1, atol=1e-5)


@pytest.mark.large
@pytest.mark.parametrize(("dtype", "m"), [("u1", 2.0), ("u2", 1.7), ("f4", 2.0)])
def test_fcm_is_scikit_fuzzys(device, dtype, m):
    from skfuzzy import cmeans

    image = greys(4, (95, 100), dtype)
    centres, u, *_ = cmeans(image.reshape(1, -1).astype(float), 3, m, 1e-6, 1000, seed=0)
    order = centres.ravel().argsort()
    result = gpuseg.fcm(image, 3, m, device=device)
    assert_allclose(result.centers, centres.ravel()[order], rtol=1e-4)
    assert_allclose(result.memberships().reshape(3, -1), u[order], atol=1e-3)


def test_fcm_is_finite_where_a_pixel_equals_a_centre(device):
    image = np.array([[0, 0, 50, 100, 100]], np.uint8)
    for m in (2, 3):
        result = gpuseg.fcm(image, 3, m, device=device)
        assert_allclose(result.memberships()[:, 0], np.eye(3)[:, [0, 0, 1, 2, 2]], atol=1e-6)
        result = gpuseg.fcm(image, 2, m, init=[0, 100], max_iter=1, device=device)
        assert_allclose(result.centers, reference.fcm(image[0], [0, 100], m, 1), atol=1e-3)


def test_init_max_iter_and_tol(device):
    image, start = greys(5), [60.0, 20.0, 90.0]
    centres, steps = reference.kmeans(image.ravel(), sorted(start))
    result = gpuseg.kmeans(image, 3, init=start, device=device)
    assert_allclose(result.centers, centres)
    assert result.n_iter == steps > 3

    result = gpuseg.kmeans(image, 3, init=start, max_iter=2, device=device)
    assert_allclose(result.centers, reference.kmeans(image.ravel(), sorted(start), 2)[0])
    assert_array_equal(result.labels.ravel(), reference.nearest(image.ravel(), result.centers))
    assert (result.n_iter, result.converged) == (2, False)

    for method in (gpuseg.kmeans, gpuseg.fcm):
        result = method(image, 3, init=start, tol=1000, device=device)
        assert (result.n_iter, result.converged) == (1, True)
    result = gpuseg.fcm(image, 3, init=start, max_iter=2, device=device)
    assert_allclose(result.centers, reference.fcm(image.ravel(), sorted(start), 2, 2))
    assert (result.n_iter, result.converged) == (2, False)


def test_the_start_picks_among_thresholds(device):
    image = np.array([[0, 100, 200]], np.uint8)
    assert gpuseg.threshold(image, device=device).threshold == 125  # the mean, 100, goes with the lower class
    assert gpuseg.threshold([image, image], init=10, device=device)[1].threshold == 75
    result = gpuseg.threshold(np.stack([image.T] * 2), init=[10, 190], device=device)
    assert result.threshold.tolist() == [75, 125]
    for outside in (-5, 200, 1e9):
        assert gpuseg.threshold(image, init=outside, device=device).threshold in (75, 125)


@pytest.mark.parametrize("init", [None, [0, 0, 0, 0, 0], [300, 400, 500, 600, 700]])
def test_emptied_clusters_start_again(device, init):
    image = np.array([[0, 1, 2, 3, 4, 5, 6, 255]], np.uint8)
    assert_fixed_point(image, gpuseg.kmeans(image, 5, init=init, device=device))


@pytest.mark.large
def test_any_small_image_reaches_a_fixed_point_with_all_its_clusters(device):
    rng = np.random.default_rng(0)
    for _ in range(300):
        image = (rng.standard_cauchy((1, rng.integers(2, 40))) * 10).clip(-3e4, 3e4).astype(np.int16)
        k, distinct = int(rng.integers(2, 12)), len(np.unique(image))
        hard, soft = gpuseg.kmeans(image, k, device=device), gpuseg.fcm(image, k, device=device)
        assert hard.k == soft.k == min(k, distinct) == len(np.unique(hard.labels))
        assert np.isfinite(soft.centers).all()
        if distinct >= k:
            assert_fixed_point(image, hard)


def test_255_clusters(device):
    image = np.arange(256, dtype=np.uint8).reshape(16, 16)
    result = gpuseg.kmeans(image, 255, device=device)
    assert_fixed_point(image, result)
    assert_array_equal(result.mask, result.labels == 254)


def separate_classes(seed, k, shape=(96, 128)):
    """Float pixels of k classes of unequal sizes and gaps, and their labels."""
    random = np.random.default_rng(seed)
    means = np.cumsum(random.uniform(8, 30, k))
    labels = random.choice(k, shape, p=0.7 * random.dirichlet(np.ones(k)) + 0.3 / k)
    return means[labels] + random.normal(0, 1, shape), labels


@pytest.mark.parametrize("method", [gpuseg.kmeans, gpuseg.fcm])
@pytest.mark.large
def test_every_separate_class_gets_a_centre(device, method):
    images, labels = map(np.stack, zip(*(separate_classes(seed, 8) for seed in range(20)), strict=True))
    plain = [gpuseg.kmeans(each, 8, init=reference.spaced(each, 8), device="cpu").labels for each in images]
    assert (plain == labels).mean((1, 2)).min() < 0.9
    result = method(images.round().astype(np.uint8), 8, device=device)
    assert (result.labels == labels).mean((1, 2)).min() > 0.995


@pytest.mark.large
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_a_hot_pixel_takes_no_centre_from_a_class_and_changes_no_neighbour(device, dtype):
    image, labels = separate_classes(0, 2, (256, 256))
    clean = image.astype(dtype)
    hot = clean.copy()
    hot[0, 0] = 255
    result = gpuseg.kmeans(np.stack([hot, clean]), 2, device=device)
    assert (result.labels == labels).mean((1, 2)).min() > 0.999
    assert result.converged.all()
    assert_array_equal(result.centers[1], gpuseg.kmeans(clean, 2, device=device).centers)


def test_sparse_spots_keep_their_centre_although_halving_the_noise_has_less_error(device):
    image = np.random.default_rng(0).normal(100, 5, (64, 64))
    image[10:12, 10:12] = 160
    assert gpuseg.kmeans(image, 2, device=device).mask.sum() == 4
