"""PNG, JPEG, Netpbm, NumPy and the formats that Pillow reads."""

import io
import struct
import sys
import zlib

import imagecodecs
import netpbmfile
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps, PngImagePlugin

from gpuseg.files import NotAnImage, ReadError, read, read_indices
from gpuseg.files.formats import png
from gpuseg.files.pixels import to_picture, upright

pytestmark = pytest.mark.filterwarnings("error")


def exif(orientation):
    block = Image.Exif()
    block[274] = orientation
    return block


def chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


@pytest.mark.parametrize("kind", ["PNG", "BMP", "TIFF", "PPM", "WEBP", "JPEG2000"])
@pytest.mark.parametrize("size", [(21, 35), (300, 1100)], ids=["small", "past the first block"])
@pytest.mark.parametrize("channels", [(), (3,)], ids=["grey", "rgb"])
def test_lossless_formats_give_back_their_pixels(path, kind, size, channels):
    pixels = np.random.default_rng(0).integers(0, 256, size + channels, dtype=np.uint8)
    Image.fromarray(pixels).save(path, kind, lossless=True, method=0)
    picture = read(path)
    assert_array_equal(picture.pixels, pixels, strict=True)
    assert (picture.channel_axis, picture.valid, picture.peak) == (-1 if channels else None, None, 255)
    assert picture.pixels.flags.c_contiguous and picture.pixels.flags.writeable


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_orientation_matches_pillow(path, rgb, kind, orientation):
    Image.fromarray(rgb).save(path, kind, exif=exif(orientation))
    with Image.open(io.BytesIO(path.read_bytes())) as image:
        assert_allclose(read(path).pixels.astype(int), np.asarray(ImageOps.exif_transpose(image)), atol=2)


def test_png_orientation_after_the_pixels_applies_to_alpha_too(path, rgb):
    rgba = np.dstack([rgb, (rgb[..., 0] > 50).astype(np.uint8)])
    data = imagecodecs.png_encode(rgba)
    path.write_bytes(data[:-12] + chunk(b"eXIf", exif(6).tobytes()[6:]) + data[-12:])
    picture = read(path)
    assert_array_equal(picture.pixels, np.rot90(rgb, -1))
    assert_array_equal(picture.valid, np.rot90(rgba[..., 3], -1) > 0)


def test_damaged_metadata_is_ignored_silently(path, grey, capfd):
    Image.fromarray(grey).save(path, "JPEG", exif=exif(6).tobytes()[:18])
    assert read(path).shape == grey.shape
    data = imagecodecs.png_encode(grey)
    notes = chunk(b"zTXt", b"notes\0\0" + zlib.compress(b" " * 2 * PngImagePlugin.MAX_TEXT_CHUNK))
    path.write_bytes(data[:33] + chunk(b"iCCP", b"abc") + notes + data[33:])
    assert_array_equal(read(path).pixels, grey)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("encode", [imagecodecs.png_encode, imagecodecs.jpeg2k_encode])
def test_16_bit_colour_keeps_its_bits(path, rgb, encode):
    deep = rgb * np.uint16(16) + 3
    path.write_bytes(encode(deep))
    assert_array_equal(read(path).pixels, deep, strict=True)


def test_one_coloured_pixel_keeps_a_picture_in_colour(path):
    pixels = np.full((400, 400, 3), 9, np.uint8)
    path.write_bytes(imagecodecs.png_encode(pixels))
    assert read(path).pixels.shape == (400, 400)
    pixels[-1, -1, 2] = 10
    path.write_bytes(imagecodecs.png_encode(pixels))
    assert_array_equal(read(path).pixels, pixels)


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "TIFF", "JPEG2000"])
def test_only_full_transparency_is_invalid(path, rgb, grey, kind):
    alpha = grey % 3
    Image.fromarray(np.dstack([rgb, alpha])).save(path, kind, **{"lossless": True} if kind == "WEBP" else {})
    picture = read(path)
    assert_array_equal(picture.valid, alpha > 0)
    assert_array_equal(picture.pixels[alpha > 0], rgb[alpha > 0])
    Image.fromarray(np.dstack([rgb, alpha + 1])).save(path, kind)
    assert read(path).valid is None


@pytest.mark.parametrize("kind", ["grey", "rgb", "grey16"])
def test_png_colour_key(path, rgb, grey, kind):
    pixels = {"grey": grey, "rgb": rgb, "grey16": grey * np.uint16(100)}[kind]
    key = pixels[3, 4]
    Image.fromarray(pixels).save(path, "PNG", transparency=tuple(key.tolist()) if key.ndim else int(key))
    picture = read(path)
    assert_array_equal(picture.pixels, pixels, strict=True)
    assert_array_equal(picture.valid, (pixels != key).reshape(*grey.shape, -1).any(-1))


@pytest.mark.parametrize("bits", [1, 2, 4])
def test_grey_png_of_under_8_bits(path, grey, bits):
    values = grey >> (8 - bits)
    rows = np.packbits(np.unpackbits(values[..., None], axis=-1)[..., -bits:].reshape(21, -1), axis=1)
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 35, 21, bits, 0, 0, 0, 0))
    body = chunk(b"IDAT", zlib.compress(np.pad(rows, [(0, 0), (1, 0)]).tobytes()))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + body + chunk(b"IEND", b""))
    assert_array_equal(read(path).pixels, values * (255 // (2**bits - 1)))
    assert_array_equal(read_indices(path), values)


@pytest.mark.parametrize("kind", ["PNG", "GIF", "BMP", "TIFF"])
@pytest.mark.parametrize("count", [2, 4, 16, 35])
def test_palettes_give_colours_or_indices(path, rgb, grey, kind, count):
    image = Image.fromarray(grey % count)
    image.putpalette(rgb[0, :count].tobytes())
    image.save(path, kind, optimize=False)
    assert_array_equal(read(path).pixels, rgb[0][grey % count])
    assert_array_equal(read_indices(path), grey % count)


@pytest.mark.parametrize("kind", ["PNG", "GIF"])
def test_transparent_palette_entry(path, rgb, grey, kind):
    image = Image.fromarray(grey % 5)
    image.putpalette(rgb[0, :5].tobytes())
    image.save(path, kind, transparency=2, optimize=False)
    assert_array_equal(read(path).valid, grey % 5 != 2)
    assert_array_equal(read_indices(path), grey % 5)


@pytest.mark.parametrize("kind", ["PNG", "GIF", "WEBP"])
def test_an_animation_is_a_stack(path, stack, kind):
    frames = (stack >> 4).astype(np.uint8)
    first, *rest = map(Image.fromarray, frames)
    first.save(path, kind, save_all=True, append_images=rest, lossless=True)
    assert_array_equal(read(path).pixels, frames, strict=True)
    with pytest.raises(ReadError, match="too large"):
        read(path, max_pixels=frames.size - 1)


def test_cmyk_jpeg_matches_pillow(path, rgb, grey):
    Image.frombytes("CMYK", (35, 21), np.dstack([rgb, grey // 2]).tobytes()).save(path, "JPEG")
    with Image.open(path) as image:
        assert_allclose(read(path).pixels.astype(int), np.asarray(image.convert("RGB")), atol=1)


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_end_in_mid_grey_and_have_a_trailer(path, grey, progressive):
    grey[8:, 16:] = 128
    Image.fromarray(grey).save(path, "JPEG", quality=100, progressive=progressive)
    path.write_bytes(path.read_bytes() + b"a video follows \xff\xd9 here")
    assert_allclose(read(path).pixels.astype(int), grey, atol=2)


@pytest.mark.parametrize("ending", [b"", b"\xff\xd9", bytes(5000), b"\xff\xd9 trailer"])
def test_a_truncated_jpeg_is_refused_whatever_end_markers_it_holds(path, rgb, ending):
    thumbnail = imagecodecs.jpeg8_encode(rgb[:8, :8].copy())
    Image.fromarray(np.tile(rgb, (4, 4, 1))).save(path, "JPEG", exif=exif(1).tobytes() + thumbnail)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) * 6 // 10] + ending)
    with pytest.raises(ReadError, match="truncated"):
        read(path)


def test_netpbm_is_unscaled_native_and_upright(path, stack, grey):
    netpbmfile.imwrite(path, stack[0], maxval=4095)
    picture = read(path)
    assert_array_equal(picture.pixels, stack[0], strict=True)
    assert picture.peak == 4095
    Image.fromarray(grey > 99).save(path, "PPM")
    assert_array_equal(read(path).pixels, grey > 99)
    Image.fromarray(grey.astype(np.float32)).save(path, "PPM")
    assert_array_equal(read(path).pixels, grey)
    path.write_bytes(b"P2\n# a remark\n3 2\n9\n1 2 3\n4 5 6\n")
    assert read(path).pixels.tolist() == [[1, 2, 3], [4, 5, 6]]


def test_npy(tmp_path, rgb, stack):
    path = tmp_path / "a.npy"
    for array in rgb, stack, stack[0].astype(">f4"), np.asfortranarray(stack):
        np.save(path, array)
        picture = read(path)
        assert_array_equal(picture.pixels, array)
        assert picture.pixels.dtype.isnative and picture.is_stack == (array.shape == stack.shape)
    for array in np.arange(5), np.array([[{}, {}]]):
        np.save(path, array)
        with pytest.raises(NotAnImage):
            read(path)


def test_npy_whose_channels_may_come_first_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((4, 3, 16, 16), np.uint8))
    with pytest.raises(ReadError, match="channels last"):
        read(tmp_path / "a.npy")


def test_heic_orientation_is_applied_once(path):
    pillow_heif = pytest.importorskip("pillow_heif")
    pixels = np.zeros((64, 96, 3), np.uint8)
    pixels[:32, :32] = 200, 100, 50
    pillow_heif.from_bytes("RGB", (96, 64), pixels.tobytes()).save(path, exif=exif(6).tobytes(), quality=95)
    assert np.abs(read(path).pixels - np.rot90(pixels, -1).astype(int)).mean() < 2


def test_heic_without_its_plugin_says_what_to_install(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    path.write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    with pytest.raises(ReadError, match="pip install pillow-heif"):
        read(path)


@pytest.mark.parametrize("row_filter", ["NONE", "SUB", "UP", "AVG", "PAETH", "ALL"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_every_png_filter_is_undone(row_filter, dtype):
    for shape in (1, 1), (9, 1), (1, 9), (37, 41), (11, 13, 2), (11, 13, 3), (11, 13, 4):
        pixels = np.random.default_rng(0).integers(0, np.iinfo(dtype).max + 1, shape, dtype)
        data = imagecodecs.png_encode(pixels, filter=getattr(imagecodecs.PNG.FILTER, row_filter))
        np.testing.assert_array_equal(png._decode_plain(data).reshape(shape), pixels)


@pytest.mark.parametrize("orientation", range(5, 9))
@pytest.mark.parametrize(("channels", "dtype"), [(3, "u1"), (1, "u2")])
def test_a_large_picture_is_turned_like_a_small_one(orientation, channels, dtype):
    stored = np.random.default_rng(0).integers(0, 256, (1, 1030, 1101, channels)).astype(dtype)
    turned = to_picture(stored, orientation=orientation).pixels
    np.testing.assert_array_equal(turned, upright(stored, orientation).reshape(turned.shape))
