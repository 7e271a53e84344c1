"""`subject` finds one object in clutter, whatever the size, type or company of the image."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import gpuseg
from gpuseg.backends.cpu import backend
from gpuseg.core import chunking
from gpuseg.kernels.subject.graph_cut import approximate_log

LEAVES = np.array([[30, 70, 25], [70, 130, 50], [150, 190, 110], [110, 85, 55], [15, 20, 15]])


def scene(height=150, width=200, petal=(200, 40, 90), seed=0, radius=0.28):
    """A shaded flower with a yellow heart among patches of leaf and soil, and its mask."""
    random = np.random.default_rng(seed)
    y, x = np.meshgrid((np.arange(height) + 0.5) / height, (np.arange(width) + 0.5) / width, indexing="ij")
    image = LEAVES[random.integers(len(LEAVES), size=(24, 24))[(y * 24).astype(int), (x * 24).astype(int)]]
    distance, angle = np.hypot(y - 0.47, x - 0.54), np.arctan2(y - 0.47, x - 0.54)
    truth = distance < radius * (1 + 0.2 * np.cos(5 * angle))
    image[truth] = petal
    image[distance < radius / 4] = 230, 200, 40
    image = image * (1 - 0.3 * x[..., None]) + random.normal(0, 3, image.shape)
    return image.clip(0, 255).astype(np.uint8), truth


def dice(mask, truth):
    return 2 * (mask & truth).sum() / (mask.sum() + truth.sum())


def find(images, **keywords):
    return gpuseg.subject(images, **{"device": "cpu"} | keywords).mask


@pytest.mark.parametrize("petal", [(200, 40, 90), (245, 245, 240), (30, 30, 120)])
@pytest.mark.parametrize("shape", [(48, 40), (150, 200), (700, 333)])
def test_finds_the_flower_to_the_pixel(shape, petal):
    image, truth = scene(*shape, petal)
    assert dice(find(image), truth) > 0.99


def test_finds_a_small_subject():
    image, truth = scene(300, 300, radius=0.07)
    assert dice(find(image), truth) > 0.97


def test_a_speck_of_the_subjects_colour_is_clutter():
    image, truth = scene()
    image[5:7, 6:8] = image[70, 85]
    assert not (find(image) & ~ndimage.binary_dilation(truth, iterations=2)).any()


@pytest.mark.parametrize(
    "save",
    [
        lambda image: image.astype(np.uint16) * 257,
        lambda image: image.astype(np.uint16) * 16,  # 12 bits in 16
        lambda image: image.astype(np.float32) / 255,
        lambda image: image.astype(np.float32) / 127.5 - 1,
        lambda image: np.dstack([image, np.full(image.shape[:2], 255, np.uint8)]),
        lambda image: np.asfortranarray(image),
    ],
)
def test_type_range_and_layout_do_not_matter(save):
    image, _ = scene()
    assert dice(find(save(image)), find(image)) > 0.998


@pytest.mark.parametrize(
    "save", [lambda g: g, lambda g: g.astype(np.int16) - 1024, lambda g: g.astype(np.float32) * 1e-6 + 1e-3]
)
def test_grey(save):
    image, truth = scene(petal=(255, 255, 255))
    grey = np.where(truth, image[..., 0], image[..., 0] // 2)
    assert dice(find(save(grey)), truth) > 0.99
    assert_array_equal(find(grey), find(np.dstack([grey] * 3)))


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 3, 3), (1, 500, 3), (200, 150, 3), (60, 70)])
@pytest.mark.parametrize("value", [np.uint8(0), np.uint8(137), np.float32(0.3), np.float32("nan")])
def test_a_flat_image_has_no_subject(shape, value):
    mask = find(np.full(shape, value), channel_axis=-1 if len(shape) == 3 else None)
    assert mask.shape == shape[:2] and not mask.any()


@pytest.mark.parametrize("shape", [(40, 40), (200, 300), (200, 300, 3)])
def test_noise_has_no_subject(shape):
    assert not find(np.random.default_rng(0).normal(120, 5, shape).astype(np.uint8)).any()


def test_tiny_image():
    image = np.full((7, 7), 200, np.uint8)
    image[2:5, 2:5] = 20
    assert_array_equal(find(image), image == 20)


def test_a_rectangular_roi_is_a_crop():
    image, _ = scene()
    wall, roi = np.tile(image[::-1, :, ::-1], (3, 3, 1)), np.zeros((450, 600), bool)
    wall[20:170, 330:530], roi[20:170, 330:530] = image, True
    mask = find(wall, roi=roi)
    assert_array_equal(mask[20:170, 330:530], find(image))
    assert not mask[~roi].any()


def test_invalid_pixels_are_ignored_alike():
    image, truth = scene()
    y, x = np.ogrid[-1:1:150j, -1:1:200j]
    valid = np.hypot(y, x) < 1
    valid[55:75, 80:100] = False  # a hole in the flower is not its frame
    masks = (
        find(np.where(valid[..., None], image, 255).astype(np.uint8), roi=valid),
        find(np.dstack([image, valid * np.uint8(255)])),
        find(np.where(valid[..., None], image / np.float32(255), np.float32("nan"))),
    )
    assert_array_equal(masks[0], masks[1])
    for mask in masks:
        assert dice(mask, truth & valid) > 0.99 and not mask[~valid].any()


@pytest.mark.parametrize("pixels", [70, 4000])
def test_pieces_and_neighbours_change_nothing(monkeypatch, pixels):
    images = np.stack([scene(90, 110, seed=seed)[0] >> seed for seed in range(3)])
    roi = np.ones(images.shape[:3], bool)
    roi[1, :9], roi[1, :, 100:] = False, False
    alone = [find(image, roi=part) for image, part in zip(images, roi, strict=True)]
    assert_array_equal(find(images, roi=roi), alone)
    monkeypatch.setattr(chunking, "MAX_UNCUT_PIXELS", pixels)
    monkeypatch.setattr(backend, "CHUNK_BYTES", 1 << 8)
    assert_array_equal(find(images, roi=roi), alone)


def test_every_device_gives_the_same_mask(device):
    image, truth = scene(28, 31)
    roi = np.ones((2, 28, 31), bool)
    roi[1, 0] = False
    images = np.stack([image, image[:, ::-1]])
    masks = find(images, roi=roi, device=device)
    assert_array_equal(masks, find(images, roi=roi))
    assert dice(masks[0], truth) > 0.9


@pytest.mark.large
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_every_device_at_a_real_size(device, dtype):
    image, truth = scene(301, 474)
    mask = find(image.astype(dtype), device=device)
    assert_array_equal(mask, find(image.astype(dtype)))
    assert dice(mask, truth) > 0.99


def test_the_result_is_a_segmentation():
    small, large = scene(48, 40)[0], scene()[0]
    results = gpuseg.subject([small, large], device="cpu")
    assert_array_equal(results[1].mask, find(large))
    assert results[0].k == 2 and results[0].centers.shape == (2, 3)


def test_the_approximate_logarithm_is_within_two_percent():
    values = np.geomspace(1 / 50, 50, 40, dtype=np.float32)
    assert_allclose(approximate_log(values), np.log(values), rtol=0.02)
