"""A picture's dpi is read from each format, and its dpi or scale is kept by what is written."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageSequence

from gpuseg import Picture, files
from gpuseg.files import bilevel, read

MASK = np.random.default_rng(0).random((21, 35)) < 0.3
GREY = Image.fromarray(MASK * np.uint8(200))


def exif(**tags):
    block = Image.Exif()
    codes = {"orientation": 274, "x": 282, "y": 283, "unit": 296}
    block.update({codes[name]: value for name, value in tags.items()})
    return block


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp"])
def test_the_dpi_is_read_and_is_no_scale(tmp_path, suffix):
    GREY.save(path := tmp_path / f"a.{suffix}", dpi=(204, 98))
    assert (read(path).dpi, read(path).pixel_size) == ((204, 98), None)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_a_file_that_gives_at_most_an_aspect_has_no_dpi(tmp_path, suffix):
    GREY.save(path := tmp_path / f"a.{suffix}")
    assert read(path).dpi is None


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp"])
def test_the_dpi_of_exif_turns_with_the_picture(tmp_path, suffix):
    GREY.save(path := tmp_path / f"a.{suffix}", exif=exif(orientation=6, x=100, y=50, unit=3))
    assert read(path).dpi == (127, 254)


WRITERS = {
    "mask": files.write_mask,
    "labels": lambda path, mask, like: files.write_labels(path, mask.view(np.uint8), 3, like),
    "objects": lambda path, mask, like: files.write_objects(path, mask.view(np.uint8), like),
}


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("kind", WRITERS)
def test_outputs_keep_the_dpi_or_the_scale(tmp_path, kind, suffix):
    path, like = tmp_path / f"a.{suffix}", Picture(MASK, dpi=(300, 150))
    WRITERS[kind](path, MASK, like)
    with Image.open(path) as image:
        assert [float(each) for each in image.info["dpi"]] == pytest.approx([300, 150], abs=0.02)
        assert_array_equal(np.asarray(image) != 0, MASK)
    assert (read(path).dpi, read(path).pixel_size) == ((300, 150), None)
    for size in (0.00065, 0.000325), (1e-7, 1e-7), (700.0, 300.0):
        WRITERS[kind](path, MASK, replace(like, pixel_size=size))
        assert read(path).pixel_size == pytest.approx(size, rel=1e-9)


@pytest.mark.parametrize("dpi", [None, (204, 195.5)])
def test_one_bilevel_page(tmp_path, dpi):
    files.write_bilevel(path := tmp_path / "a.tif", MASK, Picture(MASK, dpi=dpi))
    with Image.open(path) as image:
        assert (image.mode, image.info["compression"]) == ("1", "group4")
        assert_array_equal(np.asarray(image), ~MASK)
    assert read(path).dpi == dpi


def test_other_programs_find_the_scale_in_a_png(tmp_path):
    files.write_mask(path := tmp_path / "a.png", MASK, Picture(MASK, pixel_size=(0.002, 0.001)))
    with Image.open(path) as image:
        assert image.info["dpi"] == pytest.approx((25400, 12700))


def test_a_picture_with_neither_adds_nothing_to_its_mask(tmp_path):
    files.write_mask(tmp_path / "a.png", MASK, Picture(MASK))
    files.write_mask(tmp_path / "b.png", MASK)
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes()


@pytest.mark.parametrize("in_strips", [False, True])
def test_bilevel_is_group_4_and_black_on_white(tmp_path, monkeypatch, in_strips):
    if in_strips:
        monkeypatch.setattr(bilevel, "LARGE_PLANE", 100)
        monkeypatch.setattr(bilevel, "_STRIP_PIXELS", 8 * 35)
    stack, path = np.stack([MASK, ~MASK]), tmp_path / "a.tif"
    like = Picture(stack, plane_dpis=((300, 300), (204, 196)))
    with bilevel.write_bilevel_bands(path, stack.shape, like) as file:
        for rows in np.array_split(stack.reshape(-1, 35), 9):
            file.write(rows)
    with Image.open(path) as image:
        for page, mask, dpi in zip(ImageSequence.Iterator(image), stack, like.plane_dpis, strict=True):
            assert (page.mode, page.info["compression"], page.info["dpi"]) == ("1", "group4", dpi)
            assert_array_equal(np.asarray(page.convert("L")), ~mask * 255)
    with tifffile.TiffFile(path) as file:
        assert len(file.pages.first.dataoffsets) == (3 if in_strips else 1)
