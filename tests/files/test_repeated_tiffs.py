"""A TIFF is read alike whether or not the one before it had the same tags."""

import numpy as np
import pytest
import tifffile

import gpuseg
from gpuseg.files.formats import tiff_repeats

KINDS = {
    "8 bits": ("u1", {}),
    "16 bits with a resolution": ("u2", {"resolution": (300, 300), "resolutionunit": "INCH"}),
    "floats in strips": ("f4", {"rowsperstrip": 4}),
    "big-endian": ("u2", {"byteorder": ">"}),
    "white is zero": ("u1", {"photometric": "miniswhite"}),
    "upside down": ("u1", {"extratags": [(274, "H", 1, 3)]}),
    "no-data": ("u1", {"extratags": [(42113, "s", 0, "7")]}),
    "tiles": ("u1", {"tile": (16, 16)}),
    "ImageJ": ("u1", {"imagej": True, "resolution": (2, 2), "metadata": {"unit": "um"}}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_file_before_makes_no_difference(tmp_path, monkeypatch, kind):
    dtype, options = KINDS[kind]
    first, second = tmp_path / "first.tif", tmp_path / "second.tif"
    tifffile.imwrite(first, np.full((32, 48), 9, dtype), **options)
    tifffile.imwrite(second, np.random.default_rng(0).integers(0, 200, (32, 48)).astype(dtype), **options)
    monkeypatch.setattr(tiff_repeats, "_last", None)
    alone = gpuseg.read(second)
    monkeypatch.setattr(tiff_repeats, "_last", None)
    gpuseg.read(first)
    after = gpuseg.read(second)
    np.testing.assert_equal(vars(after), vars(alone))
    assert after.pixels.dtype == alone.pixels.dtype and after.pixels.flags.writeable


def test_tags_are_parsed_once_but_other_tags_and_limits_still_count(tmp_path, monkeypatch):
    for name, value, dpi in ("a", 1, 300), ("b", 2, 300), ("c", 3, 600):
        pixels = np.full((32, 48), value, np.uint8)
        tifffile.imwrite(tmp_path / f"{name}.tif", pixels, resolution=(dpi, dpi), resolutionunit="INCH")
    gpuseg.read(tmp_path / "a.tif")
    with monkeypatch.context() as patch:
        patch.delattr(tifffile, "TiffFile")
        assert (gpuseg.read(tmp_path / "b.tif").pixels == 2).all()
    with pytest.raises(gpuseg.files.TooLarge):
        gpuseg.read(tmp_path / "b.tif", max_pixels=100)
    assert gpuseg.read(tmp_path / "c.tif").dpi == (600, 600)
