import numpy as np
import pytest
from scipy import ndimage
from skimage import data
from skimage.transform import resize

import gpuseg
from gpuseg.backends import backend_named
from gpuseg.methods.targets import pyramid
from gpuseg.operations.resampling import average

from .scenes import H, W, X, Y, dice, discs, shoot

LIGHTS = {
    "even": np.ones((H, W)),
    "ramp": 0.35 + 0.65 * X / W,
    "vignette": 1 - 0.6 * ((X - W / 2) ** 2 + (Y - H / 2) ** 2) / 250**2,
}


SMALL = [(y, x, 6 + (x + y) % 5) for y in range(25, H, 61) for x in range(21, W, 53)]
SCENES = {
    "scattered": discs(*SMALL),
    "one corner": discs((30, 30, 9), (60, 70, 11), (80, 25, 8)),
    "one large": discs((150, 200, 100)),
    "large among small": discs(*SMALL, (150, 200, 75)),
    "strokes": (Y % 24 < 3) & (X % 90 > 15) | (X % 37 < 3) & (Y % 60 > 25),
}


TINY = discs((8, 9, 4), (10, 26, 5), (24, 15, 4), (25, 33, 4), shape=(33, 41))


@pytest.mark.parametrize("levels", [(80, 200), (210, 70), ((130, 95, 70), (60, 160, 50))])
@pytest.mark.parametrize("light", LIGHTS)
@pytest.mark.parametrize("scene", SCENES)
def test_finds_objects_under_uneven_light(scene, light, levels):
    truth = SCENES[scene]
    mask = gpuseg.adaptive_kmeans(shoot(truth, *levels, LIGHTS[light])).mask
    assert dice(mask, truth) > 0.9
    assert mask[ndimage.binary_erosion(truth, iterations=4)].all(), "holes"
    assert not mask[~ndimage.binary_dilation(truth, iterations=4)].any(), "invented"


@pytest.mark.parametrize("noise", [0, 5])
@pytest.mark.parametrize("light", LIGHTS)
def test_bare_background_is_empty(light, noise):
    assert not gpuseg.adaptive_kmeans(shoot(discs(), 180, 0, LIGHTS[light], noise)).mask.any()


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 2), (5, 3), (20, 20), (7, 7, 3)])
def test_flat_images_are_empty(device, shape):
    result = gpuseg.adaptive_kmeans(
        np.full(shape, 77, np.uint8), channel_axis=-1 if len(shape) == 3 else None, device=device
    )
    assert not result.mask.any() and not result.labels.any()
    assert result.k == 1 and np.isfinite(result.centers).all()


def test_an_image_smaller_than_a_tile(device):
    truth = discs((4, 4, 2), shape=(9, 9))
    assert (
        gpuseg.adaptive_kmeans(shoot(truth, 40, 200, noise=0), tile=64, device=device).mask == truth
    ).all()


@pytest.mark.parametrize("levels", [(80, 200), ((130, 95, 70), (60, 160, 50))])
def test_devices_and_neighbours_change_nothing(device, levels):
    large = discs((16, 20, 13), shape=TINY.shape)
    stack = np.stack([shoot(TINY, *levels), shoot(large, *levels[::-1]), shoot(large, levels[0], levels[0])])
    roi = np.ones(TINY.shape, bool)
    roi[:, :3] = False
    together = gpuseg.adaptive_kmeans(stack, roi=roi, device=device)
    assert dice(together.mask[0], TINY) > 0.95
    for image, mask in zip(stack, together.mask, strict=True):
        assert (gpuseg.adaptive_kmeans(image, roi=roi, device="cpu").mask == mask).all()


@pytest.mark.parametrize("factor", [0.25, 4])
def test_resolution_hardly_matters(factor):
    image = shoot(discs(*[(y, x, 14) for y, x, _ in SMALL]), 80, 200, LIGHTS["ramp"])
    other = gpuseg.adaptive_kmeans(resize(image, (H * factor, W * factor), order=1)).mask
    assert dice(resize(other * 1.0, (H, W), order=1) > 0.5, gpuseg.adaptive_kmeans(image).mask) > 0.93


@pytest.mark.parametrize(
    "recode",
    [
        lambda x: np.dstack([x] * 3),
        lambda x: x.astype(np.uint16) * 4 + 33000,
        lambda x: x * 1e-30,
        lambda x: x + 4e12,
    ],
)
def test_the_encoding_does_not_matter(recode):
    image = shoot(SCENES["scattered"], 80, 200, LIGHTS["ramp"])
    assert dice(gpuseg.adaptive_kmeans(recode(image)).mask, gpuseg.adaptive_kmeans(image).mask) > 0.999


def test_textured_objects_have_no_holes():
    mask = gpuseg.adaptive_kmeans(data.coins()).mask
    sizes = np.bincount(ndimage.label(mask)[0].ravel())[1:]
    assert (sizes > 800).sum() == 24
    assert mask.sum() > 0.97 * ndimage.binary_fill_holes(mask).sum()


@pytest.mark.parametrize("exposure", [1, 0.35])
def test_a_few_seedlings_on_varied_soil(exposure):
    truth = discs((60, 70, 9), (200, 300, 11), (150, 120, 8))
    clods = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=(H, W, 2)), (3, 3, 0))
    soil = (1 + 2 * clods[..., :1]) * [130, 100, 80] + clods[..., 1:] * [60, 0, -90]
    image = shoot(truth, soil, (70, 140, 50), np.full((H, W), exposure), noise=2)
    assert dice(gpuseg.adaptive_kmeans(image).mask, truth) > 0.95


def test_one_dye_is_no_difference_of_hue():
    grey = shoot(SCENES["scattered"], 120, 240, LIGHTS["ramp"])
    dyed = (grey[..., None] * [0.1, 0.2, 1]).astype(np.uint8)
    assert dice(gpuseg.adaptive_kmeans(dyed).mask, SCENES["scattered"]) > 0.95


def test_hot_and_missing_pixels_do_no_harm():
    truth = SCENES["scattered"].copy()
    image = shoot(truth, 80, 200, LIGHTS["ramp"]) * 1.0
    image[3::97, 5::131] = 60000
    image[100:200, 150:260] = np.nan
    mask = gpuseg.adaptive_kmeans(image).mask
    assert not mask[100:200, 150:260].any()
    assert dice(mask, truth & ~np.isnan(image)) > 0.95


def test_the_polarity_can_be_given():
    truth = discs((50, 60, 15), (150, 200, 15))
    image = np.where(discs((230, 90, 15), (60, 320, 15)), 20, shoot(truth, 120, 220)).astype(np.uint8)
    for foreground in ("bright", "center", "white"):
        assert dice(gpuseg.adaptive_kmeans(image, foreground=foreground).mask, truth) > 0.95
    assert dice(gpuseg.adaptive_kmeans(image, foreground="dark").mask, image == 20) > 0.95
    canopy = shoot(~truth, (130, 95, 70), (60, 160, 50))
    assert dice(gpuseg.adaptive_kmeans(canopy, foreground="green").mask, ~truth) > 0.99


def test_centres_and_labels_describe_the_mask(device):
    image = shoot(TINY, 210, 70)
    result = gpuseg.adaptive_kmeans(image, device=device)
    assert result.centers == pytest.approx([image[result.mask].mean(), image[~result.mask].mean()])
    assert (result.labels == ~result.mask).all()
    assert result.threshold == pytest.approx(result.centers.mean())


def test_a_result_stays_on_the_gpu(cuda):
    image = shoot(TINY, 210, 70)
    result = gpuseg.adaptive_kmeans(cuda.asarray(image))
    expected = gpuseg.adaptive_kmeans(image, device="cpu")
    assert (result.labels.get() == expected.labels).all()
    assert result.centers.get() == pytest.approx(expected.centers)


def test_a_large_image_goes_through_in_bands(device, monkeypatch):
    truth = np.kron(TINY, np.ones((3, 3), bool))
    monkeypatch.setattr(pyramid, "MAX_FIRST_LEVEL_PIXELS", 1000)
    whole = gpuseg.adaptive_kmeans(shoot(truth, 80, 200), device="cpu").mask
    monkeypatch.setattr(pyramid, "BAND_PIXELS", 3000)
    assert (gpuseg.adaptive_kmeans(shoot(truth, 80, 200), device=device).mask == whole).all()
    assert dice(whole, truth) > 0.98


@pytest.mark.parametrize("tiling", [{}, {"grid": (3, 2)}, {"tile": 16}])
def test_the_papers_steps(device, tiling):
    image = shoot(TINY, (130, 95, 70), (60, 160, 50))
    if "tile" in tiling:
        rows, columns = (np.split(np.arange(n), range(16, n, 16)) for n in TINY.shape)
    else:
        rows, columns = (
            np.array_split(np.arange(n), parts)
            for n, parts in zip(TINY.shape, tiling.get("grid", (2, 2)), strict=True)
        )
    expected = np.empty_like(TINY)
    for where in (np.ix_(r, c) for r in rows for c in columns):
        labels = gpuseg.kmeans(image[where], 2, device="cpu").labels
        expected[where] = (labels == labels[len(labels) // 2, labels.shape[1] // 2]) & labels.any()
    result = gpuseg.adaptive_kmeans(image, independent=True, foreground="center", device=device, **tiling)
    assert (result.mask == expected).all()


def test_resize_keeps_the_inputs_size(device):
    image, roi = shoot(TINY, 80, 200), np.ones(TINY.shape, bool)
    roi[:, -2:] = False
    mask = gpuseg.adaptive_kmeans(image, resize=(66, 82), roi=roi, device=device).mask
    assert dice(mask, TINY) > 0.95 and not mask[:, -2:].any()


def test_resize_counts_the_scene_at_the_inputs_size():
    framed = np.pad(shoot(SCENES["scattered"], 80, 200), 50)
    assert gpuseg.adaptive_kmeans(framed, resize=(200, 250)).scene_pixels == H * W
    assert gpuseg.adaptive_kmeans(framed[50:-50, 50:-50], resize=77, roi=X < 301).scene_pixels == H * 301


def test_resizing_averages_areas():
    pixels = np.random.default_rng(0).random((2, 6, 10, 3))
    fine = pixels.repeat(2, 1).repeat(2, 2).reshape(2, 4, 3, 4, 5, 3).mean((2, 4))
    assert average(backend_named("cpu"), pixels, (4, 4), pixels.dtype) == pytest.approx(fine)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tile": 0}, "tile.*1.*0"),
        ({"grid": (1, 2, 3)}, r"grid.*\(1, 2, 3\)"),
        ({"tile": 8, "grid": 2}, "tile does not go with grid"),
        ({"resize": 2.5}, "resize.*2.5"),
        ({"color_space": "rgb"}, "color_space.*rgb"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        gpuseg.adaptive_kmeans([], **options)


@pytest.mark.filterwarnings("error")
def test_an_image_with_no_valid_pixel_is_quietly_empty():
    image = shoot(TINY, 80, 200)
    masks = gpuseg.adaptive_kmeans(np.stack([image, image]), roi=np.arange(2)[:, None, None] + 0 * TINY).mask
    assert not masks[0].any() and (masks[1] == gpuseg.adaptive_kmeans(image).mask).all()
