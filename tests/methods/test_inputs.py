"""However the same pixels are held, the result is the same."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import gpuseg

from .common import assert_same, colours, every_method, greys

grey_and_colour = pytest.mark.parametrize("make", [greys, colours])


def unaligned(image):
    return np.frombuffer(b"\0" + image.tobytes(), image.dtype, offset=1).reshape(image.shape)


LAYOUTS = {
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "fortran": np.asfortranarray,
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "strided": lambda x: x.repeat(2, 1)[:, ::2],
    "read-only": lambda x: np.broadcast_to(x, x.shape),
    "unaligned": unaligned,
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize(("make", "dtype"), [(greys, "u2"), (greys, "f4"), (colours, "u1")])
def test_layout_does_not_matter_and_input_is_untouched(device, layout, make, dtype):
    image = layout(make(dtype=dtype))
    result = gpuseg.kmeans(image, 3, foreground="auto", device=device)
    assert_same(result, gpuseg.kmeans(make(dtype=dtype), 3, foreground="auto", device="cpu"))
    assert_array_equal(image, make(dtype=dtype))


@grey_and_colour
@pytest.mark.parametrize("lead", [(1,), (3,), (2, 2), (2, 1, 2)])
def test_every_leading_axis_is_a_batch(device, make, lead):
    images = make(shape=(*lead[::-1], 7, 8)).swapaxes(0, len(lead) - 1)
    roi = greys(1, (7, 8)) > 60
    result = gpuseg.kmeans(images, 3, roi=roi, foreground="center", device=device)
    assert result.mask.shape == (*lead, 7, 8) and result.n_iter.shape == result.converged.shape == lead
    assert len(result) == len(list(result)) == lead[0]
    for where in np.ndindex(lead):
        one = result
        for i in where:
            one = one[i]
        assert_same(one, gpuseg.kmeans(images[where], 3, roi=roi, foreground="center", device="cpu"))


@every_method
@pytest.mark.parametrize("shape", [(0, 5, 6), (2, 0, 5, 6), (0, 5, 6, 3)])
def test_an_empty_batch(device, method, shape):
    result = method(np.zeros(shape, np.uint8), device=device)
    masks = shape[:-1] if shape[-1] == 3 else shape
    assert result.mask.shape == result.labels.shape == masks and result.n_iter.shape == masks[:-2]
    assert result.overlay().shape == (*masks, 3) and result.quantized().shape[: len(masks)] == masks
    if shape[-1] != 3:
        assert result.threshold.shape == masks[:-2]
    assert gpuseg.fcm(np.zeros(shape, np.uint8), device=device).memberships().shape == (*masks[:-2], 2, 5, 6)
    assert method([], device=device) == []


@every_method
def test_a_list_of_mixed_images(device, method):
    images = [
        greys(0),
        colours(1, (5, 9)),
        greys(2),
        greys(3, (2, 6, 7)),
        greys(4, dtype="f4"),
        greys(5, (1, 9)),
    ]
    rois = [greys(6) > 70, None, greys(7) > 70, None, None, None]
    results = method(images, roi=rois, device=device)
    assert isinstance(results, list)
    for result, image, roi in zip(results, images, rois, strict=True):
        assert_same(result, method(image, roi=roi, device=device))
    assert_array_equal(results[2].overlay(), method(images[2], roi=rois[2], device=device).overlay())


@pytest.mark.parametrize("widths", [(5, 5, 5), (5, 6, 5), (5, 6, 7)])
def test_each_image_of_a_list_can_have_its_own_start(device, widths):
    images = [np.tile(np.array([[0], [100], [200]], np.uint8), width) for width in widths]
    results = gpuseg.threshold(images, init=[10, 190, 190], device=device)
    assert [result.threshold for result in results] == [75, 125, 125]
    results = gpuseg.kmeans(images, init=[[90, 200], [0, 110], [0, 110]], device=device)
    assert [result.threshold for result in results] == [125, 75, 75]


def test_channel_axis(device):
    expected = gpuseg.kmeans(colours(), 3, device=device)
    planes = np.moveaxis(colours(), -1, 0)
    assert_same(gpuseg.kmeans(planes, 3, channel_axis=0, device=device), expected)
    assert_same(gpuseg.kmeans(planes[None], 3, channel_axis=-3, device=device)[0], expected)
    assert gpuseg.kmeans(planes, device=device).centers.shape == (3, 2)
    assert gpuseg.kmeans(colours(shape=(2, 5)), channel_axis=None, device=device).centers.shape == (2, 2)
    assert gpuseg.kmeans(greys(shape=(5, 3)), device=device).centers.shape == (2,)
    result = gpuseg.kmeans(greys()[..., None], channel_axis=-1, device=device)
    assert_same(result, gpuseg.kmeans(greys(), device=device))


def left_out(how, image, valid):
    each = valid if image.ndim == 2 else np.dstack([valid, *[np.ones_like(valid)] * 2])
    if how == "roi":
        return image, valid
    if how == "roi of 255":
        return image, (valid * np.uint8(255)).view(bool)  # as Pillow makes them
    if how == "roi of numbers":
        return image, valid * 256
    if how == "masked":
        return np.ma.array(image, mask=~each), None
    if how == "picture":
        return gpuseg.Picture(image, -1 if image.ndim == 3 else None, valid), None
    if how == "alpha":
        return np.dstack([image, valid.astype(image.dtype)]), None
    return np.where(each, image, np.float32(how)), None


@every_method
@pytest.mark.parametrize(
    ("make", "dtype", "how"),
    [(greys, "u1", how) for how in ("roi", "roi of 255", "roi of numbers", "masked", "picture")]
    + [(colours, "u1", how) for how in ("roi", "roi of 255", "masked", "alpha")]
    + [(make, "f4", how) for make in (greys, colours) for how in ("nan", "inf", "-inf")],
)
def test_invalid_pixels_take_no_part_and_are_never_foreground(device, method, make, dtype, how):
    image, valid = make(shape=(9, 10), dtype=dtype), greys(9, (9, 10)) > 90
    expected = method(image[valid][None], foreground="dark", device="cpu")
    image[~valid] = 0
    image, roi = left_out(how, image, valid)
    result = method(image, roi=roi, foreground="dark", device=device)
    assert_allclose(result.centers, expected.centers, atol=0.05 if make is colours else 1e-9)
    assert_array_equal(result.mask[valid], expected.mask[0])
    assert_array_equal(result.labels[valid], expected.labels[0])
    assert not result.mask[~valid].any() and not result.labels[~valid].any()


def test_a_masked_or_nan_roi_pixel_is_outside(device):
    inside = greys(9) > 90
    expected = gpuseg.threshold(greys(), roi=inside, device=device)
    for roi in (np.where(inside, 1.0, np.nan), np.ma.array(np.ones_like(inside), mask=~inside)):
        assert_same(gpuseg.threshold(greys(), roi=roi, device=device), expected)


def test_nested_lists_and_pillow_images(device):
    assert gpuseg.threshold([[1, 2], [8, 9]], device=device).threshold == 5
    assert gpuseg.threshold([[0, 1, 8, 9]], roi=[[0, 1, 1, 1]], device=device).threshold == 4.75
    paletted = Image.fromarray(colours()).quantize(8)
    expected = gpuseg.kmeans(np.asarray(paletted.convert("RGB")), device=device)
    assert_same(gpuseg.kmeans(paletted, device=device), expected)
    bits = greys() > 99
    assert_array_equal(gpuseg.threshold(Image.fromarray(bits), device=device).mask, bits)
