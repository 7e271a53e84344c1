"""A result depends on its image, and not on neighbours, chunks, pieces, threads or the device."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuseg
from gpuseg.backends import backend_named
from gpuseg.backends.cpu import backend
from gpuseg.core import chunking, inputs
from gpuseg.methods.clustering import grey, tables
from gpuseg.methods.clustering.options import options_of

from .common import assert_fixed_point, assert_same, colours, every_method, greys

KINDS = [(greys, "u1"), (greys, "u2"), (greys, "f4"), (colours, "u1"), (colours, "f4")]
every_kind = pytest.mark.parametrize(("make", "dtype"), KINDS)


@pytest.fixture
def split_above(monkeypatch):
    """Call it to have images of more than so many pixels split into pieces."""

    def to(pixels):
        monkeypatch.setattr(chunking, "MAX_UNCUT_PIXELS", pixels)
        monkeypatch.setattr(grey, "MAX_UNCUT_PIXELS", pixels)
        monkeypatch.setattr(tables, "MAX_THINNED_LEVELS", 1)
        monkeypatch.setattr(backend, "CHUNK_BYTES", 1 << 12)

    return to


@every_method
@every_kind
def test_neighbours_do_not_matter(device, method, make, dtype):
    images = make(shape=(5, 7, 8), dtype=dtype)
    images[1], images[2], images[3, :3] = images[1, 0, 0], images[2] / 4, np.nan if dtype == "f4" else 0
    results = method(images, foreground="auto", device=device)
    for image, result in zip(images, results, strict=True):
        assert_same(result, method(image, foreground="auto", device=device))


@pytest.mark.parametrize("method", [gpuseg.threshold, gpuseg.kmeans])
@pytest.mark.parametrize(("make", "dtype"), [(greys, "u1"), (greys, "i4"), (colours, "u1"), (colours, "u2")])
def test_integers_give_the_same_bits_on_every_device(cuda, method, make, dtype):
    images = make(shape=(2, 17, 18), dtype=dtype)
    assert_same(method(images, device="cuda"), method(images, device="cpu"))


@pytest.mark.large
@every_method
@every_kind
def test_threads_and_chunks_do_not_matter(monkeypatch, method, make, dtype):
    images = make(shape=(3, 300, 310), dtype=dtype)
    tall = np.concatenate([*images] * 4)
    monkeypatch.setenv("GPUSEG_THREADS", "1")
    monkeypatch.setattr(backend, "CHUNK_BYTES", 1 << 30)
    expected = method([images, tall], device="cpu")
    monkeypatch.setenv("GPUSEG_THREADS", "5")
    monkeypatch.setattr(backend, "CHUNK_BYTES", 1 << 12)
    assert_same(method(images, device="cpu"), expected[0])
    assert_same(method(tall, device="cpu"), expected[1])


@every_kind
@pytest.mark.parametrize("shape", [(95, 100), (2, 4700)])
@pytest.mark.parametrize("holes", [False, True])
def test_pieces_do_not_matter(split_above, make, dtype, shape, holes):
    image = make(shape=shape, dtype=dtype)
    options = {"roi": greys(1, shape) > 150 if holes else None, "foreground": "auto", "device": "cpu"}
    hard, soft = gpuseg.kmeans(image, 4, **options), gpuseg.fcm(image, 3, **options)
    u, quantized = soft.memberships(), hard.quantized()
    split_above(700)
    result = gpuseg.kmeans(image, 4, **options)
    if (make, dtype) == (greys, "f4"):
        assert_allclose(result.centers, hard.centers, rtol=1e-12)
        assert_array_equal(result.labels, hard.labels)
    else:
        assert_same(result, hard)
    assert_array_equal(result.quantized(), quantized)
    result = gpuseg.fcm(image, 3, **options)
    assert_allclose(result.centers, soft.centers, rtol=1e-4, atol=0.04 * (make is colours))
    assert_allclose(result.memberships(), u, atol=2e-3)


@pytest.mark.parametrize("fill", [None, -np.finfo(float).max])
@pytest.mark.parametrize("k", [2, 7, 40])
def test_floats_sorted_in_pieces_reach_a_true_fixed_point(split_above, k, fill):
    image = greys(shape=(300, 310), dtype="f8")
    image[:2] = fill or image[:2]
    split_above(20_000)
    assert_fixed_point(image, gpuseg.kmeans(image, k, device="cpu"))


def test_floats_sorted_in_pieces_with_empty_pieces(split_above):
    image = greys(shape=(300, 310), dtype="f4")
    image[:150] = np.nan
    expected = gpuseg.fcm(image, 3, device="cpu")
    split_above(20_000)
    assert_allclose(gpuseg.fcm(image, 3, device="cpu").centers, expected.centers, rtol=1e-4)
    result = gpuseg.threshold(image, device="cpu")
    assert_allclose(result.centers[1], image[result.mask].mean(dtype=float), rtol=1e-12)
    result = gpuseg.kmeans(image[:150], 3, device="cpu")
    assert result.k == 0 and not result.mask.any()


def test_counts_pass_2_to_the_32():
    """Only the fit: the labels would take 4 GB."""
    row = np.zeros(1 << 16, np.uint8)
    row[:3] = 1, 200, 202
    batch = inputs.as_batch(np.broadcast_to(row, (66_000, 1 << 16)), None, None)
    options = options_of("kmeans")
    fit = grey.GreyFit(backend_named("cpu"), batch, options, slice(0, 1), chunking.MAX_UNCUT_PIXELS)
    fit.fit(None)
    assert_allclose(fit.centres[0], [1 / 65534, 201], rtol=1e-14)
