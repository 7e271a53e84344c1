"""On images unlike its examples, a learned model is right or says that it is in doubt."""

import numpy as np
import pytest
from scipy import ndimage

import gpuseg

from .labelled import fit, painted, patches


def cells(seed, side=128):
    random = np.random.default_rng(seed)
    seeds = np.zeros((side, side), bool)
    seeds[tuple(random.integers(8, side - 8, (2, 12)))] = True
    truth = ndimage.distance_transform_edt(~seeds) < 6
    return random.normal(np.where(truth, 140, 40), 5).clip(0, 255).astype(np.uint8), truth


@pytest.fixture(scope="module")
def model():
    fitted = fit([cells(seed) for seed in range(3)])
    assert fitted.choice == "classifier"
    return fitted


def test_an_image_like_the_examples_is_not_doubted(model):
    image, truth = cells(5)
    result = model.predict(image)
    assert (result.mask == truth).mean() > 0.99 and result.doubt < 0.5


@pytest.mark.parametrize("rows", [slice(0, 4), slice(-14, None)])
def test_a_white_frame_or_banner_is_left_out(model, device, rows):
    (image, truth), (plain, _) = cells(5), cells(6)
    image[rows], truth[rows] = 255, False
    result = model.predict(np.stack([plain, image]), device=device)
    assert not result.mask[1][rows].any() and (result.mask[1] == truth).mean() > 0.99
    assert result.scene_pixels[1] <= image.size - image[rows].size and result.doubt[1] < 0.5
    assert np.array_equal(result.mask[0], model.predict(plain, device=device).mask)


def test_a_frame_is_left_out_of_a_picture_that_is_read_on_demand(model, tmp_path):
    image = np.pad(cells(5)[0], 30, constant_values=255)
    np.save(tmp_path / "a.npy", image)
    model.save(tmp_path / "model.json")
    result = gpuseg.Model.load(tmp_path / "model.json").predict(gpuseg.read(tmp_path / "a.npy", lazy=True))
    mask = np.concatenate([band[-1] for band in result.bands()])
    assert np.array_equal(mask, model.predict(image).mask) and not mask[:30].any()


def test_a_white_patch_in_the_mask_is_doubted(model):
    image, _ = cells(5)
    image[50:70, 30:90] = 255
    result = model.predict(image)
    assert result.mask[50:70, 30:90].mean() > 0.5 and result.doubt >= 0.5


def test_a_strip_that_the_examples_call_an_object_stays_one():
    def with_strip(seed):
        image, truth = cells(seed)
        image[:12], truth[:12] = 255, True
        return image, truth

    assert fit([with_strip(seed) for seed in range(3)]).predict(with_strip(5)[0]).mask[:12].mean() > 0.95


def test_a_target_never_stands_for_the_background_of_masks():
    """Its empty mask of a blank image would become a full one."""
    fitted = fit([(image, ~truth) for image, truth in map(cells, range(3))])
    assert fitted.choice == "classifier" and fitted.scores["cells"] < 0.1


@pytest.mark.parametrize("limits", [(90, 95), (40, 70)])
def test_phases_keep_their_class_when_their_cover_changes(limits):
    def phases(seed, limits):
        labels = np.digitize(patches(seed, (96, 96), 100), limits).astype(np.uint8)
        return painted(labels, seed=seed), labels

    image, labels = phases(9, limits)
    fitted = fit([phases(seed, (60 + 5 * seed, 85)) for seed in range(3)])
    assert (fitted.predict(image).labels == labels).mean() > 0.95
