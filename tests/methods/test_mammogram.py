"""`mammogram` on synthetic films, whose breast, muscle and lesions are known."""

import json
from dataclasses import fields

import numpy as np
import pytest
from films import CLUSTER, MASS, as_bytes, film
from numpy.testing import assert_allclose, assert_array_equal

import gpuseg
from gpuseg.backends import backend_named, choose
from gpuseg.methods.mammogram.grid import FilmGrid
from gpuseg.methods.mammogram.lesions import rank_marks
from gpuseg.methods.mammogram.options import MammogramOptions
from gpuseg.metrics import dice

ARRAYS = [field.name for field in fields(gpuseg.Mammogram) if field.name != "pixel_size"]


def best(found, kind):
    """The first mark, in millimetres from the film's corner."""
    return (getattr(found, kind)[0, :2] + 0.5) * found.pixel_size[::-1]


@pytest.mark.parametrize("pixel", [0.2, 0.07, 0.25, (0.1, 0.2)])
def test_finds_the_same_at_any_pixel_size(pixel):
    phantom = film(pixel)
    found = gpuseg.mammogram(as_bytes(phantom.pixels), pixel, device="cpu")
    assert dice(found.breast, phantom.breast) > 0.98
    assert dice(found.pectoral, phantom.pectoral) > 0.95
    assert not found.breast[:, -found.breast.shape[1] // 4 :].any()  # the label
    assert not (found.pectoral & ~found.breast).any()
    assert found.breast_area == pytest.approx(phantom.breast.mean() * 150 * 110, rel=0.04)
    assert_allclose(best(found, "masses"), MASS, atol=1.5)
    assert_allclose(best(found, "calcifications"), CLUSTER, atol=1.5)
    assert found.calcifications[0, 2] > 3


def test_marks_are_ranked_apart_and_in_the_breast():
    found = gpuseg.mammogram(film().pixels, 0.2, device="cpu")
    for marks, allowed in (
        (found.calcifications, found.breast),
        (found.masses, found.breast & ~found.pectoral),
    ):
        assert marks.shape == (10, 3) and (np.diff(marks[:, 2]) <= 0).all()
        assert allowed[marks[:, 1].astype(int), marks[:, 0].astype(int)].all()
        distances = np.linalg.norm(marks[:, None, :2] - marks[:, :2], axis=-1) * 0.2
        assert distances[np.triu_indices(10, 1)].min() > 9


def test_invalid_pixels_get_no_mask_and_no_mark():
    pixels = film().pixels
    pixels[250:350, 150:250] = np.nan
    found = gpuseg.mammogram(pixels, 0.2, device="cpu")
    assert not (found.breast | found.mask)[np.isnan(pixels)].any()
    assert_allclose(best(found, "masses"), MASS, atol=1.5)
    assert_allclose(best(found, "calcifications"), CLUSTER, atol=1.5)


def test_the_other_side_is_the_mirror_image():
    pixels = film().pixels
    left, right = gpuseg.mammogram([pixels, pixels[:, ::-1]], 0.2, device="cpu")
    assert right.wall_right and not left.wall_right
    assert dice(right.pectoral[:, ::-1], left.pectoral) > 0.99
    assert_allclose(best(right, "masses"), (110 - MASS[0], MASS[1]), atol=1.5)


@pytest.mark.parametrize(
    "saved",
    [
        lambda x: x.astype(np.uint16) * 16 + 3000,
        lambda x: (x.astype(np.int16) * 100 - 20000).astype(">i2"),
        lambda x: x * 1e-9,
        lambda x: np.dstack([x] * 3),
        lambda x: np.where(np.arange(x.shape[1]) > 530, np.nan, x),
    ],
)
def test_type_and_range_do_not_matter(saved):
    pixels = as_bytes(film().pixels)
    plain, other = gpuseg.mammogram([pixels, saved(pixels)], 0.2, device="cpu")
    assert dice(other.breast, plain.breast) > 0.995
    assert_allclose(other.masses[0], plain.masses[0], rtol=0.02)
    assert_allclose(other.calcifications[0], plain.calcifications[0], rtol=0.02)


@pytest.mark.parametrize("gland", [0, 25])
def test_a_view_without_muscle_has_none(gland):
    found = gpuseg.mammogram(film(0.4, muscle=False, gland=gland).pixels, 0.4, device="cpu")
    assert found.breast.any() and not found.pectoral.any() and found.pectoral_area == 0


@pytest.mark.parametrize("radius", [0, 15, 25])
def test_dense_share_is_that_of_the_gland(radius):
    phantom = film(0.4, gland=radius)
    share = np.pi * radius**2 / ((phantom.breast & ~phantom.pectoral).sum() * 0.4**2)
    assert gpuseg.mammogram(phantom.pixels, 0.4, device="cpu").dense_share == pytest.approx(share, abs=0.02)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("pixels", "blank"),
    [
        (np.full((300, 200), 7, np.uint8), True),
        (np.full((300, 200), np.nan), True),
        (np.ones((1, 1)), True),
        (np.arange(400.0)[None], False),
        (np.random.default_rng(0).normal(size=(750, 550)), False),
        (film(breast=False).pixels, False),
    ],
)
def test_a_film_without_a_breast_says_so(pixels, blank):
    found = gpuseg.mammogram(pixels, 0.2, device="cpu")
    assert found.blank == blank and found.breast_area == found.dense_share == 0
    assert not found.breast.any() and not found.pectoral.any()
    assert np.isnan(found.masses).all() and np.isnan(found.calcifications).all()


@pytest.mark.parametrize("options", [{"k": 7}, {"k": 3}, {}])
def test_mask_is_the_papers_pipeline(options):
    pixels, method = film().pixels, "kmeans" if options else "threshold"
    expected = getattr(gpuseg, method)(as_bytes(gpuseg.smooth(gpuseg.enhance(pixels), 2)), **options).mask
    assert dice(gpuseg.mammogram(pixels, 0.2, method=method, **options).mask, expected) > 0.999


def test_a_film_does_not_depend_on_its_batch():
    films = np.stack([film(0.8).pixels, film(0.8, breast=False).pixels, film(0.8, seed=1).pixels[:, ::-1]])
    together = gpuseg.mammogram(films[None], 0.8, channel_axis=None, device="cpu")[0]
    assert len(together) == 3
    for pixels, found in zip(films, together, strict=True):
        alone = gpuseg.mammogram(pixels, 0.8, device="cpu")
        for name in ARRAYS:
            assert_array_equal(getattr(found, name), getattr(alone, name), name)


def test_each_picture_has_its_own_pixel_size():
    pixels = film(0.4).pixels
    pictures = [gpuseg.Picture(pixels, pixel_size=(size, size)) for size in (0.4, 0.8, 0.4)]
    areas = [found.breast_area for found in gpuseg.mammogram(pictures)]
    assert_allclose(areas, areas[0] * np.array([1, 4, 1]), rtol=0.03)
    assert gpuseg.mammogram(pictures[1], 0.4).breast_area == areas[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "does not state its pixel size"),
        ({"pixel_size": 70}, "0.005 to 5 .millimetres., got 70"),
        ({"pixel_size": (0.1, 0.1, 0.1)}, "one or two numbers"),
        ({"pixel_size": np.nan}, "got nan"),
        ({"pixel_size": 0.2, "method": "fcm"}, "got 'fcm'"),
        ({"pixel_size": 0.2, "method": "threshold", "k": 3}, "k goes with"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        gpuseg.mammogram(np.zeros((8, 8)), **options)


@pytest.mark.parametrize(
    ("keywords", "settings"),
    [
        ({}, {"pixel_size": None, "k": 7}),
        ({"pixel_size": 0.2, "method": "threshold"}, {"pixel_size": 0.2, "k": None}),
        ({"pixel_size": np.array([0.1, 0.2]), "k": np.int64(3)}, {"pixel_size": [0.1, 0.2], "k": 3}),
    ],
)
def test_run_json_holds_the_pixel_size_and_k_and_states_the_method_apart(keywords, settings):
    options = MammogramOptions(**keywords)
    assert json.loads(json.dumps(options.to_json())) == settings
    assert MammogramOptions.from_json(settings | {"method": options.method}) == options


def test_the_gpu_agrees(cuda):
    pixels = as_bytes(film(5).pixels)
    films = np.stack([pixels, pixels[:, ::-1]])
    expected, found = gpuseg.mammogram(films, 5, device="cpu"), gpuseg.mammogram(cuda.asarray(films), 5)
    assert expected.pectoral.any() and np.isfinite(expected.masses[:, 0]).all()
    for name in ARRAYS:
        assert_allclose(getattr(found, name).get(), getattr(expected, name), rtol=1e-4, err_msg=name)


def test_the_gpu_agrees_around_invalid_pixels_that_are_not_square(cuda):
    pixels = film((4, 5)).pixels
    pixels[20:24, 6:9] = np.nan
    expected, found = (gpuseg.mammogram(pixels, (4, 5), device=device) for device in ("cpu", "cuda"))
    assert expected.breast.any() and np.isfinite(expected.masses[0]).all()
    for name in ARRAYS:
        assert_array_equal(getattr(found, name), getattr(expected, name), name)


def test_launches_are_few_and_do_not_grow_with_the_batch(emulator):
    import cupy

    pixels, launched = as_bytes(film((4, 5)).pixels), []
    for n in 1, 3:
        emulator.launches.clear()
        gpuseg.mammogram(cupy.asarray(np.stack([pixels] * n)), (4, 5))
        launched.append([launch[0] for launch in emulator.launches])
    assert launched[0] == launched[1]
    assert len(launched[0]) <= 110 and len(set(launched[0])) <= 38


def test_marks_are_the_highest_peaks_that_lie_apart(device):
    scores = np.zeros((2, 12, 300), np.float32)
    scores[0, 2, 3], scores[0, 2, 7] = 5, 4  # 8 mm apart
    scores[0, 5, 7] = 3  # 10 mm from the first, and only 6 from the second, which is not marked
    scores[0, 8, 290] = scores[0, 8, 40] = 2
    scores[0, 8, 41] = 1  # the parabola through 0, 2 and 1 peaks a sixth of a cell off its middle
    backend = backend_named(choose(device, 0, "film").device)
    with backend.current():
        marks = backend.get(rank_marks(FilmGrid(backend, (12, 300), 2.0), backend.put(scores), (12, 300)))
    assert_allclose(marks[0, :4], [[3, 2, 5], [7, 5, 3], [40 + 1 / 6, 8, 2], [290, 8, 2]])
    assert np.isnan(marks[0, 4:]).all() and np.isnan(marks[1]).all()


@pytest.mark.large
def test_the_gpu_agrees_at_full_size(cuda):
    films = np.stack([as_bytes(film(0.14, seed=seed).pixels) for seed in range(2)])
    expected, found = (gpuseg.mammogram(films, 0.14, device=device) for device in ("cpu", "cuda"))
    for name in ARRAYS:
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-4, err_msg=name)
