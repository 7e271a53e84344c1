import io
import os
from unittest import mock

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from gpuseg import files
from gpuseg.files import banded, writing

pytestmark = pytest.mark.filterwarnings("error")


def test_atomic_shows_nothing_until_it_succeeds(tmp_path):
    target = tmp_path / ("x" * 251 + ".png")
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt), files.atomic(target) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [target]
    with files.atomic(target) as temporary:
        temporary.write_text("new")
        assert target.read_text() == "old" and temporary.parent == tmp_path
        assert files.is_temporary(temporary.name) and not files.is_candidate(temporary)
    assert target.read_text() == "new" and list(tmp_path.iterdir()) == [target]


def test_a_writer_works_inside_atomic(tmp_path, rgb):
    with files.atomic(tmp_path / "a.png") as temporary:
        files.write_picture(temporary, rgb)
    assert_array_equal(files.read(tmp_path / "a.png").pixels, rgb)


def test_an_error_names_the_real_path(tmp_path, grey):
    with pytest.raises(FileNotFoundError) as caught:
        files.write_mask(tmp_path / "missing" / "a.png", grey > 9)
    assert caught.value.filename == str(tmp_path / "missing" / "a.png")


def test_a_mask_is_8_bit_black_and_white(path, grey):
    from_pillow = np.asarray(Image.fromarray(grey > 99))  # its True is the byte 255
    for mask in grey > 99, (grey > 99).T[::-1], from_pillow:
        files.write_mask(path, mask)
        with Image.open(path) as image:
            assert (image.format, image.mode) == ("PNG", "L")
            assert_array_equal(np.asarray(image), np.where(mask, 255, 0))


@pytest.mark.parametrize("shape", [(3, 5, 7), (4, 5, 7), (5, 7, 3), (5, 7, 4), (2, 7, 1), (2, 1, 7)])
def test_a_stack_of_masks_is_never_colour(path, shape):
    mask = np.random.default_rng(0).random(shape) > 0.5
    files.write_mask(path, mask)
    assert_array_equal(tifffile.imread(path), mask * 255)
    picture = files.read(path)
    assert picture.channel_axis is None
    assert_array_equal(picture.pixels, mask * 255)


@pytest.mark.parametrize("k", [2, 3, 7, 256])
@pytest.mark.parametrize("frames", [0, slice(None)], ids=["png", "tiff"])
def test_labels_are_stored_as_they_are_and_shown_from_black_to_white(path, stack, k, frames):
    labels = stack[frames] % k
    files.write_labels(path, labels, k)
    assert_array_equal(files.read_indices(path), labels)
    assert_array_equal(files.read(path).pixels, labels * 255 // (k - 1))
    with Image.open(path) as image:
        assert image.mode == "P"
        assert_array_equal(np.asarray(image), stack[0] % k)


def test_more_labels_than_a_palette_holds(path, stack):
    for labels in stack, stack[0]:
        files.write_labels(path, labels, 4096)
        assert_array_equal(files.read_indices(path), labels)


def test_a_mask_drawn_on_a_transparent_layer(path, grey):
    Image.fromarray(np.dstack([np.full_like(grey, 255), (grey > 99) * np.uint8(255)])).save(path, "PNG")
    assert_array_equal(files.read_indices(path), (grey > 99) * 255)


@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2"])
@pytest.mark.parametrize("channels", [(), (2,), (3,), (4,)])
def test_png_pictures(tmp_path, dtype, channels):
    pixels = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (5, 7, *channels)).astype(dtype)
    files.write_picture(tmp_path / "a.PNG", pixels, -1 if channels else None)
    assert_array_equal(imagecodecs.png_decode((tmp_path / "a.PNG").read_bytes()), pixels)


@pytest.mark.parametrize("shape", [(5, 7, 2), (5, 7, 3), (5, 7, 4), (3, 5, 7, 4), (2, 5, 7, 9)])
def test_float_channels_survive_tiff(tmp_path, shape):
    pixels = np.random.default_rng(0).integers(0, 3, shape).astype(np.float32)
    files.write_picture(tmp_path / "a.tif", pixels, channel_axis=-1)
    picture = files.read(tmp_path / "a.tif")
    assert_array_equal(picture.pixels, pixels, strict=True)
    assert (picture.channel_axis, picture.valid) == (-1, None)


def test_rgba_tiff_keeps_its_transparency(tmp_path, rgb, grey):
    files.write_picture(tmp_path / "a.tif", np.dstack([rgb, grey % 2]), channel_axis=-1)
    assert_array_equal(files.read(tmp_path / "a.tif").valid, grey % 2)


def test_jpeg(tmp_path):
    flat = np.full((16, 24, 3), (200, 90, 40), np.uint8)
    files.write_picture(tmp_path / "a.jpg", flat, -1)
    assert (tmp_path / "a.jpg").read_bytes() == files.encode_jpeg(flat)
    assert np.abs(np.asarray(Image.open(io.BytesIO(files.encode_jpeg(flat)))) - flat.astype(int)).max() <= 2


def test_what_a_format_cannot_hold_is_refused(tmp_path, grey):
    with pytest.raises(ValueError, match=r"float32.*'\.png'"):
        files.write_picture(tmp_path / "a.png", grey.astype(np.float32))
    assert not list(tmp_path.iterdir())


def write_as_page(path, mask):
    with writing.collecting_pages(str(path), bigtiff=False):
        files.write_mask(path, mask)


def write_in_bands(path, mask):
    with banded.write_bands(path, mask.shape) as rows:
        rows.write(mask)


@pytest.mark.parametrize(
    ("name", "write", "false", "true"),
    [
        ("a.png", files.write_mask, 0, 255),
        ("a.tif", files.write_mask, 0, 255),
        ("a.tif", write_as_page, 0, 255),
        ("a.tif", write_in_bands, 0, 255),
        ("a.png", files.write_picture, 0, 255),
        ("a.png", files.write_objects, 0, 1),
        ("a.png", lambda path, mask: files.write_labels(path, mask, 2), 0, 1),
        ("a.tif", files.write_bilevel, True, False),
        ("a.tif", lambda path, mask: files.write_bilevel(path, mask[None]), True, False),
    ],
)
def test_a_bool_is_true_whatever_its_nonzero_byte(tmp_path, name, write, false, true):
    for raw in np.uint8([[0, 1, 2, 100, 255]]), np.arange(256, dtype=np.uint8).reshape(8, 32).T:
        write(tmp_path / name, raw.view(bool))
        with Image.open(tmp_path / name) as written:
            assert_array_equal(np.asarray(written), np.where(raw, true, false))


@pytest.mark.parametrize("shape", [(60, 70), (2, 60, 70)])
def test_a_bilevel_file_has_the_same_bytes_every_time(tmp_path, shape):
    random, path = np.random.default_rng(0), tmp_path / "a.tif"
    for mask in random.random((12, *shape)) < 0.5:
        contents = set()
        for size in random.integers(100, 9000, 10):
            random.bytes(size)  # This leaves other bytes in the memory that the encoder gets next.
            files.write_bilevel(path, mask)
            contents.add(path.read_bytes())
        assert len(contents) == 1


@pytest.mark.parametrize("can_link", [True, False])
def test_a_mask_is_written_and_replaced_whether_or_not_the_disk_has_links(tmp_path, monkeypatch, can_link):
    if not can_link:
        monkeypatch.setattr(os, "link", mock.Mock(side_effect=PermissionError))
    (plain := tmp_path / "plain").touch()
    for mask in np.eye(3, dtype=bool), ~np.eye(3, dtype=bool):
        files.write_mask(tmp_path / "mask.png", mask)
        assert_array_equal(files.read(tmp_path / "mask.png").pixels, 255 * mask)
        assert (tmp_path / "mask.png").stat().st_mode == plain.stat().st_mode
    assert sorted(os.listdir(tmp_path)) == ["mask.png", "plain"]
