"""Choosing a picture's channels, normalised differences, and the channels that a method takes by default."""

from dataclasses import replace

import numpy as np
import pytest
from multichannel import BANDS, STAINS, field, stained_cells
from skimage.measure import label

import gpuseg
from gpuseg import Picture
from gpuseg.channels import ChannelChoice


def numbered(*names):
    """A picture in which each channel holds its own number."""
    pixels = np.ones((2, 2, 1), np.uint8) * np.arange(1, len(names) + 1, dtype=np.uint8)
    return Picture(pixels, -1, channel_names=names)


class Rows:
    """Stands for a file that is read on demand."""

    def __init__(self, array):
        self.array, self.shape, self.dtype = array, array.shape, array.dtype

    def __getitem__(self, rows):
        return self.array[rows]


@pytest.mark.parametrize(
    ("names", "key", "number"),
    [
        (STAINS, "gfp", 2),
        (STAINS, 3, 3),
        (STAINS, "3", 3),
        (STAINS, "act", 3),
        (("GFP", "DAPI 405"), "dapi", 2),
        (("GFP", "DAPI 405"), "405", 2),
        (("GFP 2", "GFP"), "gfp", 2),
        (("Red edge", "B4 (Red)"), "red", 2),
        (("RedEdge", "Red"), "red edge", 1),
        (("2", "1"), "1", 2),
        (("2", "1"), 1, 1),
        (("2", "1"), "#1", 1),
    ],
)
def test_a_channel_is_found_by_name_or_number(names, key, number):
    assert numbered(*names).channel(key).pixels.tolist() == [[number] * 2] * 2


@pytest.mark.parametrize(
    ("names", "key"),
    [
        (STAINS, "cy5"),
        (STAINS, 4),
        (("Alexa 488", "Alexa 568"), "alexa"),
        (("GFP", "GFP"), "gfp"),
        (("Red edge", "NIR"), "red"),
        (("B11", "B8"), "B1"),
        (("405", "488"), 488),
    ],
)
def test_a_missing_or_ambiguous_channel_is_refused_with_the_list(names, key):
    with pytest.raises(ValueError, match=rf"1 \({names[0]}\), 2 \({names[1]}\)"):
        numbered(*names).channel(key)


def test_an_option_that_is_both_a_name_and_a_number_is_refused():
    with pytest.raises(ValueError, match="'#2' or '#1'"):
        numbered("0", "1", "2").choosing(ChannelChoice("1"))


def test_colours_name_the_channels_of_rgb_and_of_grey_that_was_saved_as_rgb():
    rgb = replace(numbered("a", "b", "c"), channel_names=None, pixel_size=(0.1, 0.2))
    blue = rgb.channel("Blue")
    assert (blue.pixels[0, 0], blue.channel_axis, blue.pixel_size) == (3, None, (0.1, 0.2))
    grey = Picture(blue.pixels, saved_as_rgb=True)
    assert grey.channel("green").pixels is grey.channel(1).pixels is grey.pixels


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "u4", "f4", "f8"])
def test_an_index_does_not_wrap_and_is_invalid_without_a_sum_or_data(dtype):
    pixels = np.array([[[200, 100], [10, 250], [0, 0], [5, 1]]], dtype)
    index = Picture(pixels, -1, np.array([[1, 1, 1, 0]], bool)).normalized_difference(1, 2)
    np.testing.assert_array_equal(index.pixels, np.float32([[1 / 3, -240 / 260, np.nan, np.nan]]))
    assert index.valid.tolist() == [[True, True, False, False]]


def test_channels_of_a_picture_on_demand_are_read_on_demand(device):
    picture, plants = field()
    lazy = replace(picture, pixels=Rows(picture.pixels))
    for result in (
        gpuseg.segment(lazy.normalized_difference("nir", "red"), device=device),
        gpuseg.threshold(lazy.normalized_difference("nir", "red"), at=0.4, device=device),
        gpuseg.threshold(lazy.channel("nir"), device=device),
    ):
        assert not hasattr(result, "mask")
        np.testing.assert_array_equal(np.vstack([mask for *_, mask in result.bands()]), plants)


def test_channels_of_a_picture_on_a_device_stay_there(device):
    picture, _ = field()
    backend = gpuseg.backends.backend_named(gpuseg.backends.choose(device, 0, "grey").device)
    with backend.current():
        there = replace(picture, pixels=backend.put(picture.pixels))
    for take in (lambda p: p.channel("red,green,blue"), lambda p: p.normalized_difference(4, 3)):
        assert gpuseg.backends.backend_of(take(there).pixels) is backend
        np.testing.assert_array_equal(backend.get(take(there).pixels), take(picture).pixels)


@pytest.mark.parametrize("cover", [0, 0.01, 0.4, 1])
@pytest.mark.parametrize("find", ["auto", "vegetation"])
def test_ndvi_gives_the_plants_at_any_cover(cover, find):
    picture, plants = field(cover)
    result = gpuseg.segment(picture.normalized_difference("nir", "red"), find)
    np.testing.assert_array_equal(result.mask, plants)
    assert (result.found, result.channel, result.doubt < 0.5) == ("vegetation", "(NIR-Red)/(NIR+Red)", True)


@pytest.mark.parametrize(("cover", "doubtful"), [(0, True), (0.4, False), (1, True)])
def test_an_unknown_index_of_one_class_is_doubted(cover, doubtful):
    picture, plants = field(cover)
    result = gpuseg.segment(replace(picture, channel_names=None).normalized_difference(4, 3))
    np.testing.assert_array_equal(result.mask, plants)
    assert (result.found, result.doubt >= 0.5) == ("index", doubtful)


def test_a_target_is_sought_in_the_nuclear_stain_or_in_the_colour_bands_or_else_asks():
    cells, _ = stained_cells()
    result = gpuseg.segment(cells)
    assert (result.channel, label(result.mask).max()) == ("DAPI", 45)
    picture, _ = field()
    result = gpuseg.segment(picture, "vegetation")
    assert (BANDS[:3], result.channel) == (("Blue", "Green", "Red"), "red,green,blue")
    rgb = Picture(picture.pixels[..., 2::-1], -1)
    np.testing.assert_array_equal(result.mask, gpuseg.segment(rgb, "vegetation").mask)
    for method in (gpuseg.segment, gpuseg.subject):
        with pytest.raises(ValueError, match=r"1 \(GFP\), 2 \(RFP\), 3 \(actin\).*--channel"):
            method(replace(cells, channel_names=("GFP", "RFP", "actin")))


@pytest.mark.parametrize("method", ["threshold", "kmeans", "fcm", "adaptive_kmeans", "segment"])
def test_channels_that_are_not_rgb_have_equal_standing(method):
    cells, _ = stained_cells()
    turned = replace(cells, pixels=cells.pixels[..., [2, 0, 1]], channel_names=("actin", "DAPI", "GFP"))
    first, second = getattr(gpuseg, method)([cells.channel("all"), turned.channel("all")])
    assert first.channel == "all"
    assert first.mask.any()
    assert np.mean(first.mask != second.mask) < 1e-3
    assert first.centers.max() > 255  # in the file's units, and not in Lab


@pytest.mark.parametrize("channel", range(3))
def test_a_subject_may_lie_in_any_of_all_the_channels(channel):
    disc = np.hypot(*(np.indices((96, 96)) - 48)) < 25
    pixels = np.full((96, 96, 3), 20, np.uint8)
    pixels[disc, channel] = 230
    result = gpuseg.subject(Picture(pixels, -1, channel_names=STAINS).channel("all"))
    np.testing.assert_array_equal(result.mask, gpuseg.subject(pixels.mean(-1).astype(np.uint8)).mask)
    assert np.mean(result.mask != disc) < 0.01


def test_a_list_keeps_rgb_apart_from_other_channels():
    cells, _ = stained_cells()
    named, rgb = gpuseg.kmeans([cells, replace(cells, channel_names=None)])
    assert (named.channel, rgb.channel, named.centers.max() > 255 > rgb.centers.max()) == ("all", "", True)


@pytest.mark.parametrize("keywords", [{}, {"truth": [stained_cells()[1]]}], ids=["clusters", "examples"])
def test_a_model_keeps_to_its_channel(tmp_path, keywords):
    cells, nuclei = stained_cells()
    gpuseg.fit([cells.channel(1)], **keywords).save(tmp_path / "model.json")
    model = gpuseg.Model.load(tmp_path / "model.json")
    turned = replace(cells, pixels=cells.pixels[..., ::-1], channel_names=STAINS[::-1])
    assert np.mean(model.predict(turned).mask != nuclei) < 0.01
    for other in (cells.channel("GFP"), cells.channel("all"), Picture(cells.pixels, -1)):
        with pytest.raises(ValueError, match="fitted to the channel DAPI"):
            model.predict(other)
    with pytest.raises(ValueError, match="one model needs one kind"):
        gpuseg.fit([cells.channel(1), cells.channel(2)], **{k: v * 2 for k, v in keywords.items()})


def test_only_a_model_of_the_first_release_takes_other_channels_for_rgb():
    cells, _ = stained_cells()
    rgb = replace(cells, channel_names=None)
    model = gpuseg.fit([rgb], k=3)
    with pytest.raises(ValueError, match="fitted to RGB"):
        model.predict(cells)
    stored = {name: value for name, value in model.to_dict().items() if name != "chosen"}
    released = gpuseg.Model.from_dict(stored)
    assert released.to_dict() == stored
    np.testing.assert_array_equal(released.predict(cells).labels, model.predict(rgb).labels)
