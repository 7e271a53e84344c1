"""Colour fits against the naive reference and the peers."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from skimage import color, data, util

import gpuseg

from .common import assert_same, colours, every_method, greys


def points_of(image, space="lab"):
    points = image.astype(float) if space == "rgb" else color.rgb2lab(util.img_as_float64(image))
    return points.reshape(-1, 3)[:, space == "ab" :]


@pytest.mark.parametrize(
    ("dtype", "space"),
    [("u1", "lab"), ("u1", "ab"), ("u1", "rgb"), ("u2", "lab"), ("f4", "lab"), ("f4", "rgb")],
)
def test_kmeans_is_a_fixed_point_in_its_colour_space(device, dtype, space):
    image = colours(dtype=dtype)
    points, result = points_of(image, space), gpuseg.kmeans(image, 3, color_space=space, device=device)
    assert_array_equal(result.labels.ravel(), reference.nearest(points, result.centers))
    assert_allclose(result.centers, reference.kmeans(points, result.centers)[0], atol=1e-3 * np.ptp(points))
    lightness = [points_of(image)[result.labels.ravel() == j, 0].mean() for j in range(3)]
    assert lightness == sorted(lightness)
    assert_array_equal(result.mask, result.labels == 2)
    assert result.converged and result.threshold is None


@pytest.mark.parametrize(("dtype", "m"), [("u1", 2), ("u1", 1.01), ("u1", 3), ("f4", 2)])
def test_fcm_follows_its_definition(device, dtype, m):
    image = colours(1, dtype=dtype)
    points, result = points_of(image), gpuseg.fcm(image, 3, m, device=device)
    assert result.converged
    assert_allclose(result.centers, reference.fcm(points, result.centers, m), atol=0.15)
    u = result.memberships()
    assert_allclose(u.reshape(3, -1), reference.memberships(points, result.centers, m), atol=0.02)
    assert_array_equal(result.labels, u.argmax(0))


@pytest.mark.parametrize("m", [30, 200])
def test_fcm_moves_at_a_large_m(device, m):
    image, start = colours(1), np.array([[30.5, 30, 90], [180.5, 60, 40], [70.5, 150, 60]])
    result = gpuseg.fcm(image, 3, m, init=start, max_iter=1, color_space="rgb", device=device)
    assert_allclose(result.centers, reference.fcm(points_of(image, "rgb"), start, m, 1), atol=0.1)


@pytest.mark.large
@pytest.mark.parametrize("k", [2, 7])
@pytest.mark.parametrize("name", ["astronaut", "coffee", "chelsea"])
def test_inertia_is_within_a_hundredth_of_scikit_learns(device, name, k):
    from sklearn.cluster import KMeans

    image = getattr(data, name)()[::3, ::3]
    points = points_of(image)
    peer = KMeans(k, n_init=1, random_state=0).fit(points)
    assert reference.inertia(points, gpuseg.kmeans(image, k, device=device).centers) <= 1.01 * peer.inertia_


@pytest.mark.large
def test_fcm_is_scikit_fuzzys(device):
    from skfuzzy import cmeans

    image = data.coffee()[::5, ::5]
    centres, u, *_ = cmeans(points_of(image).T, 3, 2.0, 1e-5, 1000, seed=0)
    order, result = centres[:, 0].argsort(), gpuseg.fcm(image, 3, device=device)
    assert_allclose(result.centers, centres[order], atol=0.2)
    assert_allclose(result.memberships().reshape(3, -1), u[order], atol=0.03)


def test_init_max_iter_and_tol(device):
    image, start = colours(2), np.array([[20.0, 20, 20], [120, 60, 60], [120, 120, 60]])
    options, points = {"init": start, "color_space": "rgb", "device": device}, points_of(image, "rgb")
    result = gpuseg.kmeans(image, 3, max_iter=1, **options)
    assert_allclose(result.centers, reference.kmeans(points, start, 1)[0], atol=0.05)
    assert (result.n_iter, result.converged) == (1, False)
    assert_allclose(gpuseg.kmeans(image, 3, **options).centers, reference.kmeans(points, start)[0], atol=0.05)
    result = gpuseg.fcm(image, 3, max_iter=2, **options)
    assert_allclose(result.centers, reference.fcm(points, start, 2, 2), atol=0.05)
    for method in (gpuseg.kmeans, gpuseg.fcm):
        result = method(image, 3, tol=1000, **options)
        assert (result.n_iter, result.converged) == (1, True)


@pytest.mark.parametrize("space", ["lab", "ab"])
def test_centres_can_be_given_back_as_init(device, space):
    first = gpuseg.kmeans(colours(), 3, color_space=space, device=device)
    again = gpuseg.kmeans(colours(), 3, init=first.centers[::-1], color_space=space, device=device)
    assert_array_equal(again.labels, first.labels)


def test_emptied_clusters_start_again(device):
    result = gpuseg.kmeans(colours(), 3, init=np.zeros((3, 3)), device=device)
    assert_array_equal(result.labels, gpuseg.kmeans(colours(), 3, device="cpu").labels)


@pytest.mark.parametrize("method", [gpuseg.kmeans, gpuseg.fcm])
def test_given_centres_beyond_the_colours_there_are(device, method):
    truth = np.eye(5, 6, dtype=bool)
    image = np.array([(0, 0, 90), (250, 250, 0)], np.uint8)[truth.astype(int)]
    result = method(image, 3, init=[[10, 0, 0], [50, 0, 0], [90, 0, 0]], device=device)
    assert_array_equal(result.labels, truth)
    assert_array_equal(result.mask, truth)
    assert result.k == 2


@pytest.mark.large
def test_there_are_k_clusters_wherever_there_are_k_colours(device):
    rng = np.random.default_rng(0)
    for spread, k in [(256, 255), (8, 255), (3, 20), (2, 7), (2, 9)]:
        image = rng.integers(0, spread, (30, 30, 3), np.uint8) + np.uint8(0 if spread == 256 else 200)
        distinct = len(np.unique(image.reshape(-1, 3), axis=0))
        for space in ("lab", "rgb"):
            result = gpuseg.kmeans(image, k, color_space=space, device=device)
            assert result.k == len(np.unique(result.labels)) == min(k, distinct)


@pytest.mark.parametrize("white", [1, 255, 65535])
def test_floats_may_have_any_usual_white(device, white):
    image = colours()
    result = gpuseg.kmeans((image * (white / 255)).astype(np.float32), 3, device=device)
    assert_allclose(result.centers, gpuseg.kmeans(image, 3, device="cpu").centers, atol=0.1)


@pytest.mark.parametrize(("stray", "lightness"), [(1.5, 0.8), (-9999, 0.99)])
def test_one_stray_float_does_not_darken_the_rest(device, stray, lightness):
    image = colours(dtype="f4")
    expected = gpuseg.kmeans(image, 3, device="cpu")
    image[0, 0, 0] = stray
    result = gpuseg.kmeans(image, 3, device=device)
    assert_array_equal(result.labels[1:], expected.labels[1:])
    assert (result.centers[1:, 0] > lightness * expected.centers[1:, 0]).all()


def test_colours_centred_on_zero_are_not_clipped(device):
    image = colours(dtype="f4")
    image[0, :2] = [[0], [1]]
    expected = gpuseg.kmeans(image, 3, device="cpu")
    results = gpuseg.kmeans(np.stack([image * 2 - 1, (image - 0.4) / 0.22, image]), 3, device=device)
    assert_allclose(results.centers, [expected.centers] * 3, atol=0.01)
    assert_allclose(results.quantized()[0], expected.quantized() * 2 - 1, atol=1e-3)
    assert_allclose(results.cutout()[1].astype(int), expected.cutout(), atol=1)
    assert_same(results[2], expected)


def test_a_pictures_peak_is_white(device):
    picture = gpuseg.Picture(colours().astype(np.uint16) * 16, -1, peak=4080)
    expected = gpuseg.kmeans(colours(), 3, device="cpu")
    assert_allclose(gpuseg.kmeans(picture, 3, device=device).centers, expected.centers, atol=0.1)


@pytest.mark.parametrize(("dtype", "tolerance"), [("u1", 0.6), ("f4", 1e-6)])
def test_colour_is_thresholded_on_luminance(device, dtype, tolerance):
    image = colours(dtype=dtype)
    luminance = color.rgb2gray(image.astype(float))
    result = gpuseg.threshold(image, device=device)
    assert_allclose(result.threshold, reference.threshold(luminance), atol=tolerance)
    clear = abs(luminance - result.threshold) > tolerance
    assert_array_equal(result.mask[clear], (luminance > result.threshold)[clear])


@every_method
def test_grey_stored_as_rgb_is_that_grey(device, method):
    options = {} if method is gpuseg.threshold else {"color_space": "gray"}
    assert_same(method(np.dstack([greys()] * 3), device=device, **options), method(greys(), device=device))


@pytest.mark.parametrize(("channels", "options"), [(2, {}), (4, {"color_space": "raw"}), (40, {})])
def test_any_number_of_channels(device, channels, options):
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 3, (9, 10))
    image = (rng.normal(truth[..., None] * 50.0 - 60, 3, (9, 10, channels))).astype(np.float32)
    points = image.reshape(-1, channels)
    result = gpuseg.kmeans(image, 3, channel_axis=-1, device=device, **options)
    assert_array_equal(result.labels, truth)
    assert_allclose(result.centers, reference.kmeans(points, result.centers)[0], atol=1e-3)
    result = gpuseg.fcm(image, 3, channel_axis=-1, device=device, **options)
    assert_allclose(result.centers, reference.fcm(points, result.centers, 2), atol=0.02)
    assert_array_equal(
        gpuseg.threshold(image[..., :2], init=0, channel_axis=-1, device=device).mask, truth == 2
    )


@pytest.mark.parametrize("gain", [1, 16])
def test_fewer_bits_in_sixteen_keep_their_colours(gain):
    image = np.random.default_rng(0).integers(0, 256, (16, 16, 3), dtype=np.uint8)
    deep = gpuseg.kmeans(image.astype(np.uint16) * gain, 2, init=[[30, 0, 0], [70, 0, 0]])
    assert deep.centers == pytest.approx(
        gpuseg.kmeans(image, 2, init=[[30, 0, 0], [70, 0, 0]]).centers, abs=1
    )


def test_warm_starts_keep_rare_colours_and_do_not_depend_on_pieces(monkeypatch):
    monkeypatch.setattr("gpuseg.methods.clustering.colour.LARGE_IMAGE_PIXELS", 5000)
    rare = np.zeros((310, 320, 3), np.uint8)
    rare[150:], rare[7, 8], rare[9, 100] = 200, (255, 0, 0), (0, 0, 255)
    assert sorted(np.bincount(gpuseg.kmeans(rare, 4).labels.ravel()))[:2] == [1, 1]
    image = np.random.default_rng(0).integers(0, 256, rare.shape, dtype=np.uint8)
    whole = gpuseg.kmeans(image, 5, roi=image[..., 0] > 20)
    monkeypatch.setattr("gpuseg.core.chunking.MAX_UNCUT_PIXELS", 7001)
    monkeypatch.setattr("gpuseg.backends.cpu.backend.CHUNK_BYTES", 1)
    assert (gpuseg.kmeans(image, 5, roi=image[..., 0] > 20).labels == whole.labels).all()


@pytest.mark.parametrize(("k", "space"), [(2, "rgb"), (7, "lab"), (7, "ab"), (130, "rgb")])
def test_the_cpus_own_loops_give_the_bits_of_the_portable_ones(monkeypatch, k, space):
    from gpuseg.backends.base import Backend
    from gpuseg.backends.cpu.backend import Cpu

    image = np.random.default_rng(0).integers(0, 256, (301, 333, 3), np.uint8)
    image[:60], image[-60:] = 0, 255  # long runs of the extremes would overflow a total that is kept too long
    roi = image[..., 0] != 7
    own = gpuseg.kmeans(image, k, color_space=space, roi=roi, device="cpu")
    monkeypatch.setattr(Cpu, "colour_pass", Backend.colour_pass)
    monkeypatch.setattr(Cpu, "colour_encoder", Backend.colour_encoder)
    monkeypatch.setattr(Cpu, "max_converge_pixels", 0)
    portable = gpuseg.kmeans(image, k, color_space=space, roi=roi, device="cpu")
    assert_array_equal(own.labels, portable.labels)
    assert_array_equal(own.centers, portable.centers)
    assert own.n_iter == portable.n_iter
