"""Dask arrays and DataArrays give the results of their NumPy arrays, in their own kind."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg.core.containers import FIGURES

da = pytest.importorskip("dask.array")
xr = pytest.importorskip("xarray")


def discs(*leading, side=(60, 72)):
    random = np.random.default_rng(0)
    y, x = np.mgrid[: side[0], : side[1]]
    images = random.integers(10, 40, (*leading, *side), np.uint8)
    for where in np.ndindex(leading):
        for top, left in random.random((5, 2)) * side:
            images[where][np.hypot(y - top, x - left) < side[0] / 9] = random.integers(150, 250)
    return images


GREY = discs(2, 3)
COLOUR = np.stack([GREY[0], GREY[0] // 2, 255 - GREY[0]], -1)
ROI = np.mgrid[:60, :72][1] > 9
METHODS = {
    "segment": gpuseg.segment,
    "threshold": partial(gpuseg.threshold, roi=ROI),
    "kmeans": partial(gpuseg.kmeans, k="auto"),
    "fcm": gpuseg.fcm,
    "adaptive": gpuseg.adaptive_kmeans,
    "subject": gpuseg.subject,
    "volume": partial(gpuseg.threshold, volume=True),
    "model": lambda images, **keywords: gpuseg.fit(np.asarray(images), k=3, **keywords).predict(
        images, **keywords
    ),
}


def counted(array, chunks):
    """A Dask array, and the list that gets an entry whenever one of its chunks is computed."""
    calls = []
    source = da.from_array(array, chunks)
    return source.map_blocks(lambda block: calls.append(1) or block, meta=source._meta), calls


def assert_same(result, expected, names=("mask", "labels", *FIGURES)):
    for name in names:
        assert_array_equal(np.asarray(getattr(result, name)), getattr(expected, name), err_msg=name)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("images", "axis"), [(GREY, None), (COLOUR, -1), (GREY[0, 0], None)])
def test_chunks_may_cut_through_images(method, images, axis):
    chunks = [2 if n < 5 else 25 for n in images.shape]
    result = METHODS[method](da.from_array(images, chunks), channel_axis=axis)
    assert isinstance(result.mask, da.Array) and isinstance(result.labels, da.Array)
    assert_same(result, METHODS[method](images, channel_axis=axis))


def test_each_chunk_is_computed_once_and_only_when_needed():
    images, calls = counted(GREY[0], (1, 30, -1))
    result = gpuseg.threshold(images)
    assert repr(result) and result.mask.shape == result.shape and not calls
    np.asarray(result.mask[1])
    assert len(calls) == 2
    assert result.threshold.shape == result.foreground_share.shape == (3,) and len(calls) == 6
    images, calls = counted(GREY[0], -1)
    for one, expected in zip(gpuseg.threshold(images), gpuseg.threshold(GREY[0]), strict=True):
        assert_same(one, expected)
    assert len(calls) == 1
    with pytest.raises(ValueError, match="roi must have shape"):
        gpuseg.threshold(images, roi=ROI.T)


def test_what_is_derived_from_a_result():
    init = np.array([[20, 200], [30, 100], [10, 250]])
    result, expected = (
        gpuseg.fcm(each, init=init, max_iter=1) for each in (da.from_array(GREY[0], 2), GREY[0])
    )
    assert_same(result[2], expected[2])
    for name in "memberships", "quantized", "overlay", "cutout":
        assert_array_equal(getattr(result, name)().compute(), getattr(expected, name)())


@pytest.mark.parametrize("method", ["segment", "threshold", "fcm", "adaptive", "subject"])
@pytest.mark.parametrize("images", [GREY[0, 0], GREY[0, :2], np.dstack([COLOUR[0], ROI * np.uint8(255)])])
def test_a_large_image_is_read_in_bands(monkeypatch, method, images):
    from gpuseg.core.containers import large_planes

    monkeypatch.setattr(large_planes, "LARGE_PLANE", 100)
    monkeypatch.setattr(large_planes, "_BLOCK_PIXELS", 100)
    result, expected = METHODS[method](da.from_array(images, 25)), METHODS[method](images)
    assert result._is_large == (method != "subject")
    assert_same(result, expected, ("mask", "labels", "found", "valid_pixels", "foreground_share"))


def field(lazy):
    coords = {"time": [10, 20, 30], "band": [1, 2, 3], "y": -np.arange(60.0), "x": np.arange(72.0)}
    array = xr.DataArray(
        COLOUR, coords | {"spatial_ref": ((), 0, {"crs_wkt": "a CRS"})}, ("time", "y", "x", "band")
    )
    array.encoding["grid_mapping"] = "spatial_ref"
    return array.copy(data=da.from_array(COLOUR, (2, 25, 25, 1))) if lazy else array


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("dims", [("time", "band", "y", "x"), ("x", "band", "y", "time")])
def test_names_decide_the_axes_and_coordinates_stay(lazy, dims):
    images = field(lazy).transpose(*dims)
    roi = xr.DataArray(ROI, {"y": images.y, "x": images.x})
    result, expected = gpuseg.kmeans(images, 3, roi=roi), gpuseg.kmeans(COLOUR, 3, roi=ROI)
    for name in "mask", "labels":
        array = getattr(result, name)
        assert isinstance(array.data, da.Array) == lazy
        assert array.dims == tuple(dim for dim in dims if dim != "band")
        xr.testing.assert_identical(array.coords.to_dataset(), images.coords.to_dataset().drop_dims("band"))
        assert array.encoding["grid_mapping"] == "spatial_ref"
        assert_array_equal(array.transpose("time", "y", "x"), getattr(expected, name))
    assert_same(result, expected, FIGURES)
    assert result.foreground_share.sel(time=20) == expected.foreground_share[1] == result[1].foreground_share
    assert result[1].mask.time == 20
    assert_array_equal(result.overlay().transpose("time", "y", "x", "rgb"), expected.overlay())
    with pytest.raises(ValueError, match="differ in their 'y' coordinates"):
        gpuseg.kmeans(images, roi=roi[::-1])


def test_no_data_takes_no_part():
    pixels = np.where(ROI, GREY[0, 0], np.int16(-9999))
    result = gpuseg.threshold(xr.DataArray(pixels, dims=("y", "x"), attrs={"_FillValue": -9999}))
    assert_same(result, gpuseg.threshold(pixels, roi=ROI))
    assert not result.mask.attrs


@pytest.mark.parametrize("bands", [0, 3])
def test_no_data_takes_no_part_in_a_fit(bands):
    pixels = np.where(ROI, np.moveaxis(COLOUR[0], -1, 0) if bands else GREY[0, 0], np.int16(-9999))
    array = xr.DataArray(pixels, dims=("band", "y", "x")[-pixels.ndim :], attrs={"_FillValue": -9999})
    plain = {"roi": ROI, "channel_axis": 0 if bands else None}
    assert_array_equal(gpuseg.fit(array, k=2).centers, gpuseg.fit(pixels, k=2, **plain).centers)
    truth = GREY[0, 0] > 100
    assert gpuseg.fit(array, truth=truth).to_dict() == gpuseg.fit(pixels, truth=truth, **plain).to_dict()


def test_a_band_that_is_fitted_has_its_own_no_data():
    pixels = np.stack([np.where(ROI, GREY[0, 0], np.int16(-9999)), GREY[0, 1]])
    array = xr.DataArray(pixels, {"band": ["nir", "swir"]}, ("band", "y", "x"), attrs={"_FillValue": -9999})
    assert_array_equal(gpuseg.fit(array, channel="nir").centers, gpuseg.fit(pixels[0], roi=ROI).centers)


@pytest.mark.parametrize("chunked", [False, True])
def test_an_object_at_the_edge_of_no_data_is_on_the_border(chunked):
    pixels = np.where(ROI, 20, -9999)
    pixels[10:20, 10:20] = pixels[30:40, 30:40] = 200
    array = xr.DataArray(pixels, dims=("y", "x"), attrs={"_FillValue": -9999})
    array = array.chunk() if chunked else array
    for arguments in [gpuseg.threshold(array)], [array > 100, array], [pixels > 100, array]:
        assert gpuseg.regions(*arguments)["on_border"].tolist() == [True, False]


@pytest.mark.parametrize("volume", [False, True])
@pytest.mark.parametrize("kind", ["dask", "xarray", "both"])
def test_clean_split_and_regions(kind, volume):
    images = GREY if kind == "xarray" else da.from_array(GREY, (2, 1, 25, 25))
    if kind != "dask":
        images = xr.DataArray(images, dims=("time", "z", "y", "x"))
    result, expected = (gpuseg.threshold(each, channel_axis=None) for each in (images, GREY))
    clean = partial(gpuseg.clean, keep_largest=True, volume=volume)
    assert_same(clean(result), clean(expected))
    assert_same(clean(result)[1][2], clean(expected)[1][2])
    objects = gpuseg.split(expected, volume=volume)
    for made, right in (
        (clean(result.mask), clean(expected.mask)),
        (gpuseg.split(result, volume=volume), objects),
        (split := gpuseg.split(result.mask, volume=volume), objects),
    ):
        assert type(made) is type(images)
        assert_array_equal(made, right)
    for arguments, in_memory in ((result,), (expected,)), ((split, images), (objects, GREY)):
        table, right = (gpuseg.regions(*each, volume=volume) for each in (arguments, in_memory))
        assert list(table) == list(right)
        for name in right:
            np.testing.assert_allclose(table[name], right[name], err_msg=name)


def test_blocks_can_be_segmented_in_other_processes():
    result = gpuseg.threshold(da.from_array(GREY[0], (2, -1, -1)))
    assert_array_equal(
        result.mask.compute(scheduler="processes", num_workers=1), gpuseg.threshold(GREY[0]).mask
    )


def test_neither_library_is_imported_for_numpy():
    code = "import sys, gpuseg; gpuseg.clean(gpuseg.threshold([[1, 2]]));"
    code += "print({'dask', 'xarray'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("names", ["blue green red", "B G R", "nir blue red green", "alpha blue green red"])
def test_bands_are_taken_by_their_names(names, lazy):
    rgb = np.full((3, 60, 72), 110, np.uint8)
    rgb[:, 10:30, 10:30], rgb[:, 40:50, 40:50] = [[[200]], [[30]], [[30]]], [[[30]], [[30]], [[200]]]
    planes = dict(zip("rgb", rgb, strict=True)) | {"n": 0 * rgb[0], "a": np.full_like(rgb[0], 255)}
    data = np.stack([planes[name[0].lower()] for name in names.split()])
    array = xr.DataArray(data, {"band": names.split()}, ("band", "y", "x"))
    array, plain = array.chunk(y=30) if lazy else array, np.moveaxis(rgb, 0, -1)
    assert_array_equal(gpuseg.segment(array, find="red").mask, gpuseg.segment(plain, find="red").mask)
    model = gpuseg.fit(plain, k=3)
    assert_array_equal(model.predict(array).labels, model.predict(plain).labels)
    assert_array_equal(gpuseg.fit(array, k=3).predict(array).labels, gpuseg.kmeans(array, k=3).labels)


def test_bands_that_are_no_colours_are_chosen_as_in_a_file():
    array = xr.DataArray(GREY[0], {"band": ["GFP", "DAPI", "RFP"]}, ("band", "y", "x"))
    for each in (array, array.chunk()):
        result = gpuseg.segment(each, find="cells")
        assert result.channel == "DAPI"
        assert_array_equal(result.mask, gpuseg.segment(GREY[0, 1], find="cells").mask)
    with pytest.raises(ValueError, match=r"sel\(band="):
        gpuseg.segment(array.assign_coords(band=["B8", "B4", "B3"]))


@pytest.mark.parametrize("key", ["_FillValue", "missing_value"])
@pytest.mark.parametrize("change", [lambda array: array, partial(gpuseg.smooth, sigma=1), gpuseg.enhance])
@pytest.mark.parametrize(("dtype", "fill"), [("f4", -9999), ("u1", 0)])
def test_filters_keep_coordinates_and_missing_pixels(key, change, dtype, fill):
    pixels = np.where(ROI, GREY[0, 0].astype(dtype), fill)
    array = xr.DataArray(pixels, {"x": np.arange(72) / 2}, ("y", "x"), "dem", {key: fill}).T
    changed = change(array)
    xr.testing.assert_identical(changed.copy(data=array.data), array)
    assert_array_equal(fill != changed.T, ROI)
    expected = gpuseg.threshold(change(gpuseg.Picture(pixels, valid=ROI)))
    assert_array_equal(gpuseg.threshold(changed).mask.T, expected.mask)
