"""A mask that comes in slabs is cleaned and measured exactly as one in memory is."""

import itertools

import numpy as np
import pytest
from scipy import ndimage

import gpuseg
from gpuseg.backends import backend_named
from gpuseg.operations.cleaning import clean_masks
from gpuseg.operations.regions.slabs import VolumeMeasurer
from gpuseg.operations.sampling_grid import grid_of
from gpuseg.operations.slab_cleaning import MaskSlab, clean_slabs


def random_case(seed, ndim):
    """A mask, and the places at which it is cut."""
    random = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(random.normal(size=random.integers(1, 30, ndim)), random.choice([0, 1]))
    mask = noise > np.quantile(noise, random.choice([0, 0.1, 0.5, 0.8, 0.95, 1]))
    return mask, np.flatnonzero(random.random(len(mask) - 1) < random.choice([0, 0.3, 1])) + 1


@pytest.mark.parametrize("ndim", [2, 3])
def test_clean_up(ndim, tmp_path):
    for seed, holes, size, largest in itertools.product(range(40), (False, True), (0, 4), (False, True)):
        mask, cuts = random_case(seed, ndim)
        valid = mask | (np.random.default_rng(seed).random(mask.shape) < 0.9)
        steps = {"fill_holes": holes, "min_size": size, "keep_largest": largest}
        slabs = map(MaskSlab, np.split(mask, cuts), [None if v.all() else v for v in np.split(valid, cuts)])
        cleaned = np.concatenate([slab.mask for slab in clean_slabs(slabs, str(tmp_path), **steps)])
        [expected] = clean_masks(backend_named("cpu"), mask[None], valid=valid[None], **steps)
        np.testing.assert_array_equal(cleaned, expected, err_msg=f"{seed} {steps}")


def test_measurements():
    for seed in range(60):
        mask, cuts = random_case(seed, 3)
        if len(mask) == 1:
            continue
        pixels = np.random.default_rng(seed).integers(0, 999, (*mask.shape, 2))
        measurer = VolumeMeasurer(grid_of(mask.shape, None, True, (3, 2, 1)), ["0", "1"])
        for planes in zip(np.split(mask, cuts), np.split(pixels, cuts), strict=True):
            measurer.add(*planes)
        table, expected = measurer.table(), gpuseg.regions(mask, pixels, volume=True, pixel_size=(3, 2, 1))
        assert list(table) == list(expected)
        for name, values in expected.items():
            np.testing.assert_allclose(table[name], values, atol=1e-9, err_msg=f"{seed} {name}")
