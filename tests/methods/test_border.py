"""Objects that no-data, a roi or a frame cuts off are on the border, like those at the image's edge."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import measure

import gpuseg
from gpuseg.operations import regions as regions_module
from gpuseg.operations import splitting
from gpuseg.operations.regions.slabs import VolumeMeasurer
from gpuseg.operations.sampling_grid import grid_of
from methods.test_split import balls

# The first disc reaches into the columns before 20. The second has a speck, and the third is untouched.
DISCS = np.where(balls((96, 128), (30, 22, 10), (40, 60, 10), (70, 100, 10)), 200, 20).astype(np.uint8)
VALID = np.broadcast_to(np.arange(128) >= 20, DISCS.shape).copy()
VALID[39:42, 59:62] = False


def expected_on_border(labels, valid):
    """For each label of one image or volume, by the definition, pixel by pixel."""
    gaps = np.zeros(valid.shape, bool)
    for plane in np.ndindex(valid.shape[:-2]):
        areas = measure.label(~valid[plane])
        gaps[plane] = (areas > 0) & (np.bincount(areas.ravel())[areas] > 9)
    near = ndimage.binary_dilation(gaps, np.ones((3,) * gaps.ndim), border_value=1)
    return np.isin(np.unique(labels[labels > 0]), labels[near])


def scattered(seed, shape):
    """Small objects among boxes of no-data, as floats with NaN."""
    rng = np.random.default_rng(seed)
    image = (rng.random(shape) < 0.04).astype(np.float32)
    for _ in range(image.size // 400):
        corner = rng.integers(0, shape)
        sides = [*[1] * (len(shape) - 2), *rng.integers(1, 7, 2)]
        image[tuple(map(slice, corner, corner + sides))] = np.nan
    return image


@pytest.mark.parametrize(
    ("image", "roi"),
    [
        (np.where(VALID, DISCS, np.nan), None),
        (np.dstack([DISCS, DISCS, DISCS, VALID * np.uint8(255)]), None),
        (gpuseg.Picture(DISCS, valid=VALID), None),
        (np.ma.array(DISCS, mask=~VALID), None),
        (DISCS, VALID),
    ],
    ids=["NaN", "alpha", "picture", "masked", "roi"],
)
def test_an_edge_of_invalid_pixels_counts_and_a_speck_does_not(image, roi, device):
    result = gpuseg.threshold(image, roi=roi)
    assert gpuseg.regions(result)["on_border"].tolist() == [True, False, False]
    labels = gpuseg.split(result, drop_border=True, device=device)
    assert (labels[30, 25], labels[40, 67] > 0, labels[70, 100] > 0) == (0, True, True)
    assert gpuseg.regions(result.mask, result)["on_border"].tolist() == [True, False, False]
    assert gpuseg.regions(result.mask, image)["on_border"].tolist() == [roi is None, False, False]
    assert not gpuseg.regions(result.mask)["on_border"].any()


@pytest.mark.parametrize("volume", [False, True])
def test_every_image_of_a_batch_has_its_own_edges(monkeypatch, volume):
    monkeypatch.setattr(regions_module, "_CHUNK_PIXELS", 1)
    monkeypatch.setattr(splitting, "CPU_CHUNK_PIXELS", 1)
    images = scattered(0, (3, 6, 30, 40))
    result, shape = gpuseg.threshold(images, at=0.5), (-1, *images.shape[-2 - volume :])
    valid = np.isfinite(images).reshape(shape)
    expected = [*map(expected_on_border, map(measure.label, result.mask.reshape(shape)), valid)]
    assert gpuseg.regions(result, volume=volume)["on_border"].tolist() == np.concatenate(expected).tolist()
    whole, inner = (
        gpuseg.split(result, volume=volume, min_size=0, drop_border=drop).reshape(shape)
        for drop in (False, True)
    )
    for labels, kept, its_valid in zip(whole, inner, valid, strict=True):
        is_kept = np.append(False, ~expected_on_border(labels, its_valid))
        np.testing.assert_array_equal(kept > 0, is_kept[labels])


def test_the_masks_of_a_list_keep_their_own_edges():
    results = gpuseg.threshold([DISCS] * 3, roi=[None, VALID, None])
    assert [labels[30, 25] > 0 for labels in gpuseg.split(results, drop_border=True)] == [True, False, True]


@pytest.mark.parametrize("cuts", [[], [3], [1, 2, 3, 4, 5, 6, 7]])
def test_an_edge_counts_across_the_seam_between_slabs(cuts):
    image = scattered(1, (8, 30, 40))
    mask, valid = image > 0.5, np.isfinite(image)
    measurer = VolumeMeasurer(grid_of(mask.shape, None, True), [])
    for slab in zip(*(np.split(each, cuts) for each in (mask, image[..., None], valid)), strict=True):
        measurer.add(*slab)
    assert measurer.table()["on_border"].tolist() == expected_on_border(measure.label(mask), valid).tolist()


def test_the_edge_of_a_field_of_view_counts():
    y, x = np.mgrid[:256, :256]
    centres = [(row, column, 7) for row in range(8, 256, 30) for column in range(8, 256, 30)]
    image = np.where(balls((256, 256), *centres), 60, 190) + np.random.default_rng(0).integers(0, 9, y.shape)
    framed = np.where(np.hypot(y - 128, x - 128) < 120, image, 0).astype(np.uint8)
    results = gpuseg.segment(np.stack([image.astype(np.uint8), framed]), find="particles")
    table = gpuseg.regions(results)
    radii = np.hypot(table["centroid_y"] - 128, table["centroid_x"] - 128)[table["image"] == 1]
    on_border = table["on_border"][table["image"] == 1]
    assert on_border[radii > 112].all() and on_border.any() and not on_border[radii < 105].any()


def test_a_plain_background_is_no_frame():
    for background in (0, 20):
        result = gpuseg.segment(np.where(DISCS > 100, 200, background).astype(np.uint8))
        assert gpuseg.regions(result)["on_border"].tolist() == [False] * 3


def test_transparent_paper_cuts_no_ink_off():
    drawing = np.zeros((96, 128, 4), np.uint8)
    drawing[20:22, 10:100, 3] = drawing[50:80, 40:42, 3] = 255
    assert gpuseg.regions(gpuseg.segment(drawing, find="ink"))["on_border"].tolist() == [False, False]


def test_a_result_of_another_shape_is_refused():
    with pytest.raises(ValueError, match=r"masks' shape \(95, 128\), got shape \(96, 128\)"):
        gpuseg.regions(VALID[1:], gpuseg.threshold(DISCS))
