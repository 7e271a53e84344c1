"""The GPU's own connected components: equal to SciPy's on hard shapes, and cheap."""

import numpy as np
import pytest
from scipy import ndimage

import gpuseg
from gpuseg.backends import backend_named
from gpuseg.operations.cleaning import clean_masks

STEPS = [
    {"fill_holes": True},
    {"min_size": 5},
    {"keep_largest": True},
    {"fill_holes": True, "min_size": 3, "keep_largest": True},
]


def clean_with_scipy(mask, connectivity, fill_holes=False, min_size=0, keep_largest=False, valid=True):
    mask = ndimage.binary_fill_holes(mask) & valid if fill_holes else mask
    structure = ndimage.generate_binary_structure(mask.ndim, 1 if connectivity == 1 else mask.ndim)
    labels, _ = ndimage.label(mask, structure)
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    kept = np.flatnonzero(sizes >= max(min_size, 1))
    return np.isin(labels, kept[np.argsort(-sizes[kept], kind="stable")[:1]] if keep_largest else kept)


def spiral(height, width):
    mask = np.zeros((height, width), bool)
    rest = mask
    rest[0] = True
    while rest.size:
        rest[:, -1] = True
        rest = np.rot90(rest[2:])
    return mask


def hard_shapes(height, width):
    y, x = np.indices((height, width))
    rings = np.minimum(np.minimum(y, height - 1 - y), np.minimum(x, width - 1 - x)) % 2 == 1
    comb = (x % 2 == 0) | (y == height - 1)
    ties = (x % 5 < 3) & (y % 3 < 2) & (y + x > 4)
    drawn = [spiral(height, width), (x + y) % 2 == 0, (x + y) % 4 == 0, (x - y) % 4 == 0, rings, comb, ties]
    noise = np.random.default_rng(0).random((4, height, width)) < np.reshape(
        [0.3, 0.45, 0.6, 0.97], (4, 1, 1)
    )
    return np.array([*drawn, *~np.array(drawn), *noise, x < 0, x >= 0])


def check(device, masks, connectivity, steps, valid=None):
    backend = backend_named("cuda:0" if device == "cuda" else device)
    there = None if valid is None else backend.put(valid)
    found = clean_masks(backend, backend.put(masks), **steps, valid=there, connectivity=connectivity)
    for i, mask in enumerate(backend.get(found)):
        expected = clean_with_scipy(
            masks[i], connectivity, **steps, valid=True if valid is None else valid[i]
        )
        np.testing.assert_array_equal(mask.view(np.uint8), expected, f"mask {i}, {steps}")


@pytest.mark.parametrize("connectivity", [1, 2])
@pytest.mark.parametrize("shape", [(1, 1), (1, 1100), (70, 1), (9, 32), (12, 33), (7, 64), (37, 131)])
def test_hard_shapes_equal_scipy(device, shape, connectivity):
    for steps in STEPS:
        check(device, hard_shapes(*shape), connectivity, steps)


@pytest.mark.parametrize("connectivity", [1, 2])
def test_volumes_equal_scipy(device, connectivity):
    masks = np.random.default_rng(1).random((4, 5, 6, 67)) < np.reshape([0.08, 0.15, 0.3, 0.8], (4, 1, 1, 1))
    for steps in STEPS:
        check(device, masks, connectivity, steps)


@pytest.mark.large
@pytest.mark.parametrize("connectivity", [1, 2])
def test_large_hard_shapes_equal_scipy(device, connectivity):
    for steps in STEPS[1:]:
        check(device, hard_shapes(517, 1301), connectivity, steps)


def test_invalid_pixels_stay_out_of_filled_holes(device):
    masks = hard_shapes(11, 45)
    valid = np.random.default_rng(2).random(masks.shape) < 0.7
    for steps in STEPS[0], STEPS[-1]:
        check(device, masks, 2, steps, valid)


@pytest.mark.parametrize("steps", [{}, *STEPS, {"min_size": 1 << 70}])
def test_a_true_byte_of_255_and_strides_change_nothing(device, steps):
    backend = backend_named("cuda:0" if device == "cuda" else device)
    masks = hard_shapes(9, 40)
    true_is_255 = backend.put(masks * np.uint8(255)).view(bool)[1:, :, ::-1]
    found = backend.get(gpuseg.clean(true_is_255, **steps)).view(np.uint8)
    np.testing.assert_array_equal(found, [clean_with_scipy(mask, 2, **steps) for mask in masks[1:, :, ::-1]])


@pytest.mark.parametrize(("steps", "launches"), list(zip(STEPS, (4, 4, 4, 6), strict=True)))
def test_cleaning_takes_few_launches_and_never_waits(emulator, steps, launches):
    gpu = backend_named("cuda:0")
    masks = gpu.put(hard_shapes(9, 40))
    stream = gpu.xp.cuda.get_current_stream()
    waited = stream.finished
    gpuseg.clean(masks, **steps)
    assert len(emulator.launches) == launches and stream.finished == waited
    assert len({launch[0] for launch in emulator.launches}) == min(launches, 5)


def test_a_solid_object_takes_far_fewer_atomics_than_it_has_pixels(emulator):
    emulator.stale_loads = False
    y, x = np.indices((200, 1000))
    mask = np.hypot((y - 100) / 98, (x - 500) / 490) < 1
    check("cuda", mask[None], 2, STEPS[-1])
    assert 0 < sum(emulator.atomics.values()) < mask.sum() / 20
