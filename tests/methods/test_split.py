"""`split` separates touching objects, and `regions` measures them in 3-D and in physical units."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import measure

import gpuseg
from gpuseg.backends import backend_named
from gpuseg.operations.splitting import watershed


def balls(shape, *centres_and_radii, spacing=1):
    """Labels in which each pixel belongs to the ball that it lies deepest in."""
    grid = np.moveaxis(np.indices(shape), 0, -1) * spacing
    depths = [radius - np.linalg.norm(grid - centre, axis=-1) for *centre, radius in centres_and_radii]
    return np.argmax([np.zeros(shape), *depths], 0)


def assert_same_objects(labels, truth, least_iou=0.85):
    assert labels.max() == truth.max()
    for number in range(1, truth.max() + 1):
        own = truth == number
        found = labels == np.bincount(labels[own]).argmax()
        assert (own & found).sum() / (own | found).sum() > least_iou


def blobs(shape, seed=0):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 2) > 0


@pytest.mark.parametrize(
    ("shape", "spacing"), [((9, 70), (1.0, 1.0)), ((1, 5), (1.0, 2.5)), ((4, 7, 35), (3.0, 1.0, 1.5))]
)
def test_distances_are_euclidean(device, shape, spacing):
    backend, mask = backend_named("cpu" if device == "cpu" else "cuda:0"), blobs(shape)
    mask.flat[0] = False
    with backend.current():
        framed = backend.get(
            watershed.distance_transform(backend, backend.put(mask[None] * np.uint8(1)), spacing)
        )
    inner = framed.reshape(watershed.frame_of(shape, spacing).shape)[tuple(slice(1, n + 1) for n in shape)]
    np.testing.assert_allclose(inner, ndimage.distance_transform_edt(mask, spacing), rtol=1e-6)
    assert np.count_nonzero(framed) == mask.sum()


@pytest.mark.parametrize("radius", [5, 12, 40, 150])
def test_a_chain_of_discs_of_any_size_is_split(radius):
    centres = [(radius * (1.2 + i % 2 / 2), radius * (1.2 + 1.6 * i), radius) for i in range(4)]
    truth = balls((3 * radius, 8 * radius), *centres)
    labels = gpuseg.split(truth > 0)
    assert labels.dtype == np.int32
    np.testing.assert_array_equal(labels > 0, truth > 0)
    assert_same_objects(labels, truth, 0.8)


@pytest.mark.parametrize("angle", range(0, 180, 25))
def test_ellipses_and_rods_stay_whole(angle):
    y, x = np.mgrid[-60:60, -60:60]
    turned = (y + 1j * x) * np.exp(1j * np.radians(angle))
    along, across = turned.real, turned.imag
    ellipse, rod = np.hypot(along / 50, across / 18) < 1, (abs(along) < 50) & (abs(across) < 8)
    assert gpuseg.split(np.stack([ellipse, rod])).max((1, 2)).tolist() == [1, 1]


def test_pinholes_do_not_cut_an_object_and_stay_background():
    truth = balls((90, 150), (45, 42, 38), (45, 108, 38))
    mask = (truth > 0) & (np.random.default_rng(0).random(truth.shape) > 0.005)
    labels = gpuseg.split(mask)
    np.testing.assert_array_equal(labels > 0, mask)
    assert_same_objects(labels, truth)


def test_specks_and_threads_are_left_out_but_small_discs_are_not():
    mask = balls((100, 160), (35, 35, 28), (35, 100, 28), (80.4, 20.3, 4)) > 0
    mask[80, 50] = mask[90:92, 60:150] = True
    assert gpuseg.split(mask).max() == 3
    assert gpuseg.split(mask, min_size=0).max() == 5
    assert gpuseg.split(mask, min_size=100).max() == 3  # the thread, and not the small ball


def test_one_giant_does_not_make_debris_of_the_rest():
    y, x = np.mgrid[:200, :400]
    mask = np.hypot(y - 100, x - 100) < 90
    mask |= (x > 200) & (np.hypot((y % 40 - 20) / 6, (x % 40 - 20) / 11) < 1)
    assert gpuseg.split(mask).max() == 26
    volume = balls((60, 60, 90), (30, 30, 30, 28)) > 0
    volume[10:13, 10:13, 70:80] = volume[40, 40, 80] = True
    assert gpuseg.split(volume, volume=True).max() == 2


@pytest.mark.parametrize("z_step", [1, 4])
def test_balls_are_split_in_3d_whatever_the_distance_between_planes(z_step):
    centres = (14, 15, 15, 12), (34, 16, 16, 12), (34, 17, 36, 12)
    truth = balls((52 // z_step, 32, 52), *centres, spacing=np.array([z_step, 1, 1]))
    assert_same_objects(gpuseg.split(truth > 0, volume=True, pixel_size=(z_step, 1, 1)), truth, 0.8)


@pytest.mark.parametrize("shape", [(40, 50), (30, 34, 40)])
def test_labels_are_in_reading_order_and_the_border_can_be_dropped(shape):
    mask = blobs(shape, 3) & blobs(shape, 4)
    labels, inner = (gpuseg.split(mask, volume=True, min_size=0, drop_border=drop) for drop in (False, True))
    np.testing.assert_array_equal(labels > 0, mask)
    assert (np.diff(np.unique(labels, return_index=True)[1][1:]) > 0).all()
    table = gpuseg.regions(labels, volume=True)
    kept = table["label"][~table["on_border"]]
    assert 0 < len(kept) < labels.max()
    np.testing.assert_array_equal(inner, np.isin(labels, kept) * (kept.searchsorted(labels) + 1))


def test_no_mask_depends_on_its_neighbours():
    masks = [blobs((30, 45), 0), np.zeros((30, 45), bool), np.ones((30, 45), bool), blobs((30, 45), 1)]
    masks.append(balls((30, 45), (15, 12, 11), (15, 30, 11)) > 0)
    alone = [gpuseg.split(mask) for mask in masks]
    assert [labels.max() for labels in alone[1:3]] == [0, 1]
    np.testing.assert_array_equal(gpuseg.split(np.stack(masks)), alone)
    np.testing.assert_array_equal(gpuseg.split([*masks, blobs((7, 9))])[:-1], alone)


@pytest.mark.parametrize("shape", [(0, 4, 4), (1, 1), (1, 40), (40, 1), (2, 1, 3, 3)])
def test_thin_and_empty_masks(shape):
    for volume in (False, True):
        np.testing.assert_array_equal(gpuseg.split(np.ones(shape), volume=volume), np.ones(shape))


@pytest.mark.parametrize(("shape", "keywords"), [((2, 20, 40), {}), ((5, 8, 12), {"volume": True})])
def test_a_gpu_gives_the_same_labels(cuda, shape, keywords):
    mask, keywords = blobs(shape), keywords | {"pixel_size": (2.3, 1, 1.1)}
    expected = gpuseg.split(mask, **keywords, device="cpu")
    assert expected.max() > 1
    np.testing.assert_array_equal(gpuseg.split(cuda.asarray(mask), **keywords).get(), expected)
    np.testing.assert_array_equal(gpuseg.split(mask, **keywords, device="cuda"), expected)


@pytest.mark.large
@pytest.mark.parametrize("shape", [(3, 700, 900), (90, 100, 110)])
def test_large_masks_get_the_same_labels_on_every_device(device, shape):
    mask, volume = blobs(shape), shape[0] > 3
    labels = gpuseg.split(mask, volume=volume, min_size=0, device=device)
    np.testing.assert_array_equal(labels > 0, mask)
    np.testing.assert_array_equal(labels, gpuseg.split(mask, volume=volume, min_size=0, device="cpu"))


@pytest.mark.parametrize("as_labels", [False, True])
def test_volumes_are_measured_as_regionprops_does(as_labels):
    mask, spacing = np.all([blobs((24, 30, 36), seed) for seed in range(3)], 0), (2.0, 0.5, 0.25)
    pixels = np.random.default_rng(0).integers(0, 4096, (*mask.shape, 2), np.uint16)
    labels = gpuseg.split(mask, volume=True) if as_labels else measure.label(mask)
    picture = gpuseg.Picture(
        pixels, -1, pixel_size=(5e-4, 2.5e-4), plane_spacing=2e-3, channel_names=("a", "b")
    )
    table = gpuseg.regions(labels if as_labels else mask, picture, volume=True)
    plain, scaled = (measure.regionprops(labels, pixels, spacing=each) for each in (None, spacing))
    assert len(plain) > 3
    expected = {
        "volume": [r.area for r in plain],
        "equivalent_diameter": [r.equivalent_diameter_area for r in plain],
        "centroid_z": [r.centroid[0] for r in plain],
        "box_z": [r.bbox[0] for r in plain],
        "box_depth": [r.bbox[3] - r.bbox[0] for r in plain],
        "box_height": [r.bbox[4] - r.bbox[1] for r in plain],
        "mean_b": [r.intensity_mean[1] for r in plain],
        "on_border": [0 in r.bbox[:3] or any(np.equal(r.bbox[3:], mask.shape)) for r in plain],
        "volume_um3": [r.area for r in scaled],
        "equivalent_diameter_um": [r.equivalent_diameter_area for r in scaled],
        "centroid_y_um": [r.centroid[1] for r in scaled],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(table[name], values, err_msg=name)


def test_a_disc_is_round_on_pixels_that_are_not_square():
    disc = balls((50, 100), (50, 50, 40), spacing=np.array([2, 1])) > 0
    table = gpuseg.regions(disc, pixel_size=(0.002, 0.001))
    [expected] = measure.regionprops(disc * 1, spacing=(2, 1))
    assert table["area_um2"] == pytest.approx(expected.area)
    assert table["eccentricity"] == pytest.approx(expected.eccentricity)
    assert table["perimeter_um"] == pytest.approx(2 * np.pi * 40, rel=0.06)  # 5% too long on any grid
    assert table["circularity"] == pytest.approx(1, abs=0.12)


def test_a_result_keeps_the_scale_the_axes_and_the_channels_of_its_picture():
    truth = np.stack([balls((12, 16, 16), (6, 8, 8, 5))] * 2).reshape(24, 16, 16)
    pixels = np.stack([truth * 7, truth * 200], -1).astype(np.uint8)
    picture = gpuseg.Picture(
        pixels, -1, pixel_size=(1e-3, 1e-3), plane_spacing=3e-3, depth=12, channel_names=("GFP", "DAPI")
    )
    result = gpuseg.clean(gpuseg.threshold(picture, volume=True), min_size=2, volume=True)
    table = gpuseg.regions(result, volume=True)
    assert (table["image"].tolist(), table["mean_GFP"].tolist()) == ([0, 1], [7, 7])
    assert table["volume_um3"].tolist() == [3 * truth[:12].sum()] * 2
    assert gpuseg.regions(result[1], volume=True)["volume_um3"].tolist() == [3 * truth[:12].sum()]
    assert gpuseg.split(result, volume=True).max() == 1
    assert gpuseg.regions(gpuseg.threshold(picture)[6])["area_um2"].tolist() == [truth[6].sum()]


@pytest.mark.parametrize("pixel_size", [0, -1, (1,), (1, 2, 3, 4), (1, np.nan)])
def test_a_wrong_pixel_size_is_refused(pixel_size):
    with pytest.raises(ValueError, match="pixel_size must"):
        gpuseg.regions(np.ones((2, 2)), pixel_size=pixel_size)


@pytest.mark.parametrize("turns", range(4))
def test_a_thin_object_as_large_as_the_others_is_no_debris(turns):
    y, x = np.mgrid[:120, :200]
    mask = (np.hypot(y - 40, x - 47) <= 18) | (np.hypot(y - 40, x - 77) <= 18)
    mask[80:110, 20:60], mask[90:100, 30:40] = True, False  # A frame, which may be cut at its hole.
    mask[10:110, 150:155] = True  # A fibre.
    mask = np.rot90(mask, turns)
    assert np.array_equal(gpuseg.split(mask) > 0, mask)
