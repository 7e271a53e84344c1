"""`clean` and `regions`, against SciPy and scikit-image."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import measure

import gpuseg


def blobs(shape, blur, seed=0):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), blur) > 0.02


def clean_by_scipy(mask, fill_holes=False, min_size=0, keep_largest=False):
    labels = measure.label(ndimage.binary_fill_holes(mask) if fill_holes else mask)
    sizes = np.bincount(labels.ravel())
    kept = [i for i in range(1, len(sizes)) if sizes[i] >= min_size]
    return np.isin(labels, sorted(kept, key=lambda i: -sizes[i])[:1] if keep_largest else kept)


@pytest.mark.parametrize("volume", [False, True])
@pytest.mark.parametrize(
    "steps",
    [
        {},
        {"fill_holes": True},
        {"min_size": 4},
        {"keep_largest": True},
        {"fill_holes": True, "min_size": 9, "keep_largest": True},
    ],
)
def test_clean_equals_scipy(device, steps, volume):
    put = np.asarray if device == "cpu" else __import__("cupy").asarray
    shares = np.array([0, 0.05, 0.3, 0.6, 0.85, 1]).reshape(-1, 1, 1, 1)
    for shape in (5, 13, 17), (1, 1, 9), (2, 7, 1):
        masks = np.random.default_rng(1).random((6, *shape)) < shares
        each = masks if volume else masks.reshape(-1, *shape[1:])
        expected = np.reshape([clean_by_scipy(mask, **steps) for mask in each], masks.shape)
        assert gpuseg.clean(put(masks), **steps, volume=volume).tolist() == expected.tolist()


def test_clean_takes_lists_and_leaves_its_input():
    masks = [blobs(shape, 0, i) for i, shape in enumerate([(9, 9), (300, 300), (9, 9)])]
    before = [mask.copy() for mask in masks]
    for mask, was, got in zip(masks, before, gpuseg.clean(masks, fill_holes=True, min_size=3), strict=True):
        assert (mask == was).all() and (got == clean_by_scipy(was, True, 3)).all()
    assert gpuseg.clean(np.zeros((0, 4, 4), bool), fill_holes=True).shape == (0, 4, 4)
    with pytest.raises(ValueError, match=r"min_size.*-1"):
        gpuseg.clean(masks, min_size=-1)


@pytest.mark.parametrize("method", ["threshold", "adaptive_kmeans"])
def test_a_cleaned_result_keeps_its_fit_and_its_invalid_pixels(method):
    image = np.zeros((2, 12, 12))
    image[:, 2:9, 2:9], image[:, 4, 4], image[:, 6, 6] = 1, 0, np.nan
    fit = getattr(gpuseg, method)(image, foreground="bright")
    result = gpuseg.clean(fit, fill_holes=True)
    assert result[1].mask[4, 4] and not result[1].mask[6, 6] and not fit.mask[1, 4, 4]
    assert (result.labels == fit.labels).all() and result.cutout()[0, 4, 4, 3] == 255
    assert gpuseg.regions(result)["mean_intensity"].tolist() == [47 / 48] * 2


@pytest.mark.parametrize("blur", [0, 0.7, 2])
def test_regions_equal_regionprops(blur):
    masks = blobs((3, 40, 50), (0, blur, blur)) & (blobs((3, 40, 50), 0, 5) | (blur > 0))
    images = np.random.default_rng(2).integers(0, 256, (*masks.shape, 3), np.uint8)
    rows = []
    for i, mask in enumerate(masks):
        for r in measure.regionprops(measure.label(mask), images[i]):
            circularity = 4 * np.pi * r.area / r.perimeter**2 if r.perimeter else np.nan
            place = *r.centroid[::-1], *r.bbox[1::-1], *r.image.shape[::-1]
            form = r.eccentricity, r.perimeter, circularity, r.solidity
            rows.append((i, r.label, r.area, *place, *form, r.intensity_mean.mean(), *r.intensity_mean))
            rows[-1] += r.equivalent_diameter_area, 0 in r.bbox[:2] or any(np.equal(r.bbox[2:], mask.shape))
    for (name, got), expected in zip(gpuseg.regions(masks, images).items(), np.transpose(rows), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-6, err_msg=name)


def test_regions_of_lists_of_nothing_and_on_any_device(device):
    put = np.asarray if device == "cpu" else __import__("cupy").asarray
    masks = [put(np.eye(3)), put(np.zeros((2, 2))), put(np.ones((2, 1, 4)))]
    table = gpuseg.regions(masks, masks)
    assert table["image"].tolist() == [0, 2, 3] and table["area"].tolist() == [3, 4, 4]
    assert len(gpuseg.regions([])["area"]) == 0
    with pytest.raises(ValueError, match="shape"):
        gpuseg.regions(masks[0], masks[1])


@pytest.mark.parametrize("dtype", ["u1", ">u2", "i8", "f4"])
@pytest.mark.parametrize("share", [0.02, 1])
def test_regions_of_a_label_image_keep_its_objects_apart_and_their_numbers(dtype, share):
    rng = np.random.default_rng(3)
    labels = (rng.integers(0, 9, (2, 6, 7)) * 5).repeat(5, 1).repeat(4, 2)  # they touch, and come in pieces
    labels *= rng.random(labels.shape) < share
    images = rng.random(labels.shape)
    table = gpuseg.regions(labels.astype(dtype), images)
    names = ["image", "label", "area", "centroid_y", "centroid_x", "box_y", "box_x"]
    names += ["eccentricity", "perimeter", "solidity", "mean_intensity"]
    rows = [
        (
            i,
            r.label,
            r.area,
            *r.centroid,
            *r.bbox[:2],
            r.eccentricity,
            r.perimeter,
            r.solidity,
            r.intensity_mean,
        )
        for i in range(2)
        for r in measure.regionprops(labels[i], images[i])
    ]
    for name, expected in zip(names, np.transpose(rows), strict=True):
        np.testing.assert_allclose(table[name], expected, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("row", [[255, 255, 0, 255], [0.6, 0.9, np.nan, 1.0]])
def test_one_value_or_fractions_make_a_mask_and_not_labels(row):
    table = gpuseg.regions([row])
    assert table["label"].tolist() == [1, 2] and table["area"].tolist() == [2, 1]
