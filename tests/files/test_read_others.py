"""The less common formats, and those that are named but not read."""

import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from gpuseg.files import ReadError, TooLarge, is_candidate, read

needs_jxl = pytest.mark.skipif(not hasattr(imagecodecs, "jpegxl_info"), reason="needs a newer imagecodecs")


def check(path, pixels):
    assert_array_equal(read(path).pixels, pixels)
    with pytest.raises(TooLarge):
        read(path, max_pixels=100)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ReadError, match="truncated"):
        read(path)


@pytest.mark.parametrize("kind", ["TGA", "PCX", "QOI"])
def test_older_formats(path, rgb, kind):
    Image.fromarray(rgb).save(path, kind)
    check(path, rgb)


@needs_jxl
@pytest.mark.parametrize("container", [False, True])
def test_jpeg_xl(path, rgb, grey, container):
    for pixels in rgb, grey, rgb * np.uint16(16), np.stack([rgb, ~rgb]):
        path.write_bytes(imagecodecs.jpegxl_encode(pixels, lossless=True, effort=1, usecontainer=container))
        check(path, pixels)
    path.write_bytes(imagecodecs.jpegxl_encode(np.dstack([rgb, grey // 128]), lossless=True, effort=1))
    assert_array_equal(read(path).valid, grey >= 128)


def photoshop(pixels, layers=b"", bits=8):
    header = b"8BPS" + struct.pack(">H6xHIIHH8x", 1, pixels.shape[2], *pixels.shape[:2], bits, 3)
    layers = layers and struct.pack(">I", len(layers)) + layers
    return header + struct.pack(">I", len(layers)) + layers + b"\0\0" + pixels.transpose(2, 0, 1).tobytes()


def test_photoshop(path, rgb, grey):
    path.write_bytes(photoshop(rgb))
    check(path, rgb)
    four = np.dstack([rgb, grey // 128])
    path.write_bytes(photoshop(four))  # a saved selection
    assert read(path).valid is None
    path.write_bytes(photoshop(four, layers=struct.pack(">h", -1)))
    assert_array_equal(read(path).valid, grey >= 128)
    path.write_bytes(photoshop(rgb, bits=16))
    with pytest.raises(ReadError, match="16-bit Photoshop"):
        read(path)


@pytest.mark.parametrize(("name", "cause"), [("a.CR3", "camera raw"), ("a.nrrd", "NRRD"), ("a.exr", "EXR")])
def test_an_unsupported_format_is_found_and_named(tmp_path, name, cause):
    (tmp_path / name).write_bytes(b"its own header")
    assert is_candidate(tmp_path / name)
    with pytest.raises(ReadError, match=f"{cause} files are not read"):
        read(tmp_path / name)


def test_the_preview_of_a_raw_file_is_not_taken_for_it(tmp_path, rgb):
    tifffile.imwrite(tmp_path / "a.arw", rgb)
    with pytest.raises(ReadError, match="camera raw"):
        read(tmp_path / "a.arw")


def test_a_weak_signature_needs_its_extension(tmp_path):
    (tmp_path / "data.bin").write_bytes(b"\xff\x0a" + bytes(50))
    assert not is_candidate(tmp_path / "data.bin")


def test_a_pcx_truncated_within_its_palette_is_refused(path, rgb):
    image = Image.fromarray(rgb).quantize(16)
    image.save(path, "PCX")
    assert_array_equal(read(path).pixels, image.convert("RGB"))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ReadError, match="truncated"):
        read(path)
