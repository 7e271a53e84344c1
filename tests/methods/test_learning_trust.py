"""On images unlike its examples, a learned model is right or says that it is in doubt."""

import numpy as np
import pytest
from scipy import ndimage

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
def test_a_white_frame_or_banner_in_the_mask_is_doubted(model, rows):
    image, _ = cells(5)
    image[rows] = 255
    result = model.predict(image)
    assert result.mask[rows].mean() > 0.5 and result.doubt >= 0.5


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
