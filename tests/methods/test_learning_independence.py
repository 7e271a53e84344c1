"""A classifier's result depends on its image's valid pixels, and not on tiles, neighbours or threads."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg.core import chunking
from gpuseg.methods.learning import classifier
from gpuseg.methods.learning.features import COARSEST, HALO

from .labelled import assert_same_classes, patches, random_model, scene

LONG = 2 * HALO + 3 * COARSEST + 5  # pixels: some tiles then see neither end of the image


def holes(shape):
    """A roi that lacks small patches, and blocks so wide that filling them reaches as far as it can."""
    blocks = np.indices(shape).sum(0) % 330 < 130
    return (patches(5, shape) > 0) & ~blocks


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("shape", [(9, LONG), (LONG, 10)])
def test_tiles_do_not_matter(monkeypatch, shape, masked):
    model, image, roi = random_model(3), scene(2, shape, 3)[0], holes(shape) if masked else None
    whole = model.predict(image, roi=roi, device="cpu")
    memberships = whole.memberships()
    monkeypatch.setattr(chunking, "MAX_UNCUT_PIXELS", 100)
    monkeypatch.setattr(chunking.backend_named("cpu"), "chunk_pixels", lambda *_: 100)
    tiles = count_tiles(monkeypatch)
    tiled = model.predict(image, roi=roi, device="cpu")
    assert len(tiles) > LONG // COARSEST
    assert_same_classes(tiled, whole)
    assert_array_equal(tiled.memberships(), memberships)


def count_tiles(monkeypatch):
    """A list that gets an item for each tile that is classified."""
    tiles, original = [], classifier.FeatureMaps
    monkeypatch.setattr(classifier, "FeatureMaps", lambda *args: tiles.append(None) or original(*args))
    return tiles


@pytest.mark.parametrize("masked", [False, True])
def test_a_large_image_is_the_same_whole_in_tiles_and_read_on_demand(monkeypatch, tmp_path, masked):
    shape = LONG, LONG + 2
    model, image, roi = random_model(1), scene(2, shape)[0], holes(shape) if masked else None
    whole = model.predict(image, roi=roi, device="cpu")
    monkeypatch.setattr(classifier, "TILE", 3 * COARSEST)
    tiles = count_tiles(monkeypatch)
    assert_same_classes(model.predict(image, roi=roi, device="cpu"), whole)
    assert len(tiles) > 4

    np.save(tmp_path / "image.npy", image)
    on_demand = model.predict(gpuseg.read(tmp_path / "image.npy", lazy=True), roi=roi, device="cpu")
    tops, labels, masks = zip(*on_demand.bands(), strict=True)
    assert len(tops) > 1 and list(tops[1:]) == np.cumsum([len(each) for each in masks[:-1]]).tolist()
    assert_array_equal(np.concatenate(labels), whole.labels)
    assert_array_equal(np.concatenate(masks), whole.mask)
    assert (on_demand.doubt, on_demand.valid_pixels) == (whole.doubt, whole.valid_pixels)


def test_the_doubt_of_an_image_read_on_demand_needs_no_call_of_bands(tmp_path):
    model, image = random_model(3), scene(2, channels=3)[0]
    np.save(tmp_path / "image.npy", image)
    on_demand = model.predict(gpuseg.read(tmp_path / "image.npy", lazy=True), device="cpu")
    assert on_demand.doubt == model.predict(image, device="cpu").doubt


def test_a_gpu_that_works_in_tiles_gives_the_same_result(cuda, monkeypatch):
    model, image = random_model(1), scene(2, (2, COARSEST + 7))[0]
    expected = model.predict(image, device="cpu")
    monkeypatch.setattr(chunking, "MAX_UNCUT_PIXELS", 100)
    monkeypatch.setattr(chunking.backend_named("cuda:0"), "chunk_pixels", lambda *_: 100)
    tiles = count_tiles(monkeypatch)
    assert_same_classes(model.predict(cuda.asarray(image)), expected)
    assert len(tiles) == 2


@pytest.mark.parametrize("threads", ["1", "3"])
def test_neighbours_and_threads_do_not_matter(monkeypatch, threads):
    model = random_model(1, "f4")
    images = np.array([scene(seed, (230, 210), dtype="f4")[0] for seed in range(6)])
    images[1], images[2], images[3], images[4, 2:] = 0.5, images[2] / 4, np.nan, np.inf
    expected = [model.predict(image, device="cpu") for image in images]
    monkeypatch.setenv("GPUSEG_THREADS", threads)
    stacked = model.predict(images.reshape(2, 3, 230, 210), channel_axis=None, device="cpu")
    listed = model.predict([*images, images[0, :5]], device="cpu")
    for i, alone in enumerate(expected):
        assert_same_classes(stacked[i // 3][i % 3], alone)
        assert_same_classes(listed[i], alone)
        assert_array_equal(stacked[i // 3][i % 3].memberships(), alone.memberships())


@pytest.mark.parametrize("fill", [0, 1e30, -np.inf, np.nan])
def test_what_lies_outside_a_roi_has_no_effect(fill):
    model, image, roi = random_model(1, "f4"), scene(2, dtype="f4")[0], patches(3) > 0
    expected = model.predict(image, roi=roi, device="cpu")
    altered = np.where(roi, image, np.float32(fill))
    result = model.predict(altered, roi=roi if np.isfinite(fill) else None, device="cpu")
    assert_same_classes(result, expected)
    assert_array_equal(result.memberships(), expected.memberships())
    assert not result.labels[~roi].any() and not result.mask[~roi].any()
    assert not result.memberships()[:, ~roi].any() and result.valid_pixels == roi.sum()


def test_transparent_pixels_are_like_those_outside_a_roi():
    model, image, roi = random_model(3), scene(2, channels=3)[0], patches(3) > 0
    with_alpha = np.dstack([image, np.full(roi.shape, 255, np.uint8)])
    assert_same_classes(model.predict(with_alpha, device="cpu"), model.predict(image, device="cpu"))
    with_alpha[~roi] = 0
    assert_same_classes(model.predict(with_alpha, device="cpu"), model.predict(image, roi=roi, device="cpu"))


def test_the_layout_in_memory_does_not_matter():
    model, image = random_model(3), scene(2, channels=3)[0]
    expected = model.predict(image, device="cpu")
    image.flags.writeable = False
    for view in image[::-1].copy()[::-1], np.asfortranarray(image), image.repeat(2, 1)[:, ::2]:
        assert_same_classes(model.predict(view, device="cpu"), expected)
    assert_same_classes(model.predict(image.transpose(2, 0, 1), channel_axis=0, device="cpu"), expected)


def test_an_image_with_no_valid_pixel_has_an_empty_mask_and_no_image_has_no_mask():
    model, image = random_model(1), scene(2)[0]
    result = model.predict(image, roi=np.zeros(image.shape, bool), device="cpu")
    assert not result.mask.any() and result.valid_pixels == 0 and 0 <= result.doubt <= 1
    result = model.predict(np.empty((0, 5, 6), np.uint8), device="cpu")
    assert result.mask.shape == (0, 5, 6) and result.doubt.shape == (0,)
