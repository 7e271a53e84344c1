"""`read` takes a file's bytes or a file object as it takes its path."""

import gc
import io
import os
import tempfile

import numpy as np
import pytest
import tifffile
from PIL import Image

import gpuseg
from gpuseg.files import ReadError, TooLarge, is_on_demand

PIXELS = np.random.default_rng(0).integers(0, 256, (200, 300, 3), np.uint8)


class Pipe(io.RawIOBase):
    """It cannot seek, and gives a few bytes at a time."""

    def __init__(self, data):
        self.data = io.BytesIO(data)

    def readable(self):
        return True

    def readinto(self, buffer):
        return self.data.readinto(memoryview(buffer)[:999])


def after_a_prefix(data):
    file = io.BytesIO(b"prefix" + data)
    file.seek(6)
    return file


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp", "webp", "ppm", "npy", "nii", "nii.gz"])
def test_every_kind_of_contents_reads_as_the_path_does(tmp_path, temporary, suffix):
    path = tmp_path / f"a.{suffix}"
    if "nii" in suffix:
        nibabel = pytest.importorskip("nibabel")
        nibabel.save(nibabel.Nifti1Image(PIXELS, np.eye(4)), path)
    else:
        np.save(path, PIXELS) if suffix == "npy" else Image.fromarray(PIXELS).save(path)
    data, expected = path.read_bytes(), gpuseg.read(path).pixels
    for kind in (bytes, bytearray, memoryview, Pipe, after_a_prefix):
        for lazy in (False, "auto"):
            source = kind(data)
            np.testing.assert_array_equal(gpuseg.read(source, lazy=lazy).pixels, expected)
            assert not getattr(source, "closed", False)
    with pytest.raises(ReadError, match="truncated"):
        gpuseg.read(data[: len(data) // 2])
    with pytest.raises(TooLarge):
        gpuseg.read(data, max_pixels=1000)
    assert not os.listdir(temporary)


@pytest.mark.parametrize("kind", [bytes, Pipe])
def test_a_picture_on_demand_keeps_its_copy_while_it_lives(temporary, kind):
    tifffile.imwrite(file := io.BytesIO(), PIXELS, tile=(64, 64))
    picture = gpuseg.read(kind(file.getvalue()), lazy=True)
    gc.collect()
    assert is_on_demand(picture)
    np.testing.assert_array_equal(picture.pixels[50:150], PIXELS[50:150])
    del picture
    gc.collect()
    assert not os.listdir(temporary)


def test_mistakes_are_named(tmp_path):
    Image.fromarray(PIXELS).save(path := tmp_path / "a.png")
    with open(path) as text, pytest.raises(TypeError, match="binary mode"):
        gpuseg.read(text)
    with open(path, "rb") as file:
        gpuseg.read(file)
        with pytest.raises(ReadError, match=r"seek\(0\)"):
            gpuseg.read(file)
    with pytest.raises(ReadError, match="not an image"):
        gpuseg.read(os.fsencode(path))
