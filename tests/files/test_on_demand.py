"""A picture read on demand equals the one read whole."""

import io
import json

import numpy as np
import pytest
import tifffile
from PIL import Image

from gpuseg import files
from gpuseg.files import ReadError, TooLarge, arrays, banded, demand, read

RANDOM = np.random.default_rng(0)
GREY = RANDOM.integers(0, 256, (75, 53), np.uint8)
RGBA = RANDOM.integers(0, 256, (75, 53, 4), np.uint8)
RGBA[40:50, :, 3] = 0
LATE_COLOUR = GREY[..., None].repeat(3, -1)
LATE_COLOUR[60, 5, 1] ^= 1  # colour shows only in a late block
STACK = RANDOM.integers(0, 4096, (5, 2, 40, 37), np.uint16)
FORMS = {
    "grey": (GREY, {}),
    "bare": (GREY, {"metadata": None}),
    "big-endian": (STACK[0, 0], {"byteorder": ">", "bigtiff": True}),
    "white is zero": (GREY, {"photometric": "miniswhite"}),
    "bits": (GREY > 99, {}),
    "palette": (GREY, {"colormap": RANDOM.integers(0, 65536, (3, 256), np.uint16)}),
    "rgba": (RGBA, {}),
    "premultiplied": (RGBA, {"extrasamples": ["assocalpha"]}),
    "cmyk": (RGBA, {"photometric": "separated"}),
    "planar": (np.moveaxis(RGBA, -1, 0), {"photometric": "rgb", "planarconfig": "separate"}),
    "grey as rgb": (GREY[..., None].repeat(3, -1), {}),
    "late colour": (LATE_COLOUR, {}),
    "no-data": (GREY // 64 * np.float32(1), {"extratags": [(42113, "s", 0, "2")]}),
    "pages": (STACK[:, 0], {"metadata": None}),
    "imagej": (STACK, {"imagej": True, "metadata": {"axes": "ZCYX"}}),
    "ome": (STACK, {"ome": True, "metadata": {"axes": "CZYX"}}),
    **{f"turn {n}": (RGBA, {"extratags": [(274, "H", 1, n)]}) for n in range(2, 9)},
}
LAYOUTS = [
    {},
    {"tile": (16, 32)},
    {"tile": (32, 16), "compression": "zlib"},
    {"rowsperstrip": 7, "compression": "lzw"},
]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(demand, "BLOCK", 600)
    monkeypatch.setattr(arrays, "_BUFFER_BYTES", 500)
    monkeypatch.setattr(arrays, "_MAX_GAP_BYTES", 100)


def check(path):
    whole, lazy = read(path), read(path, lazy=True)
    assert files.is_on_demand(lazy)
    for name in ("shape", "channel_axis", "peak", "saved_as_rgb"):
        assert getattr(lazy, name) == getattr(whole, name)
    for part in (slice(None), slice(1, 2), slice(13, 34), slice(3, 999)):
        np.testing.assert_array_equal(lazy.pixels[part], whole.pixels[part], strict=True)
        valid = np.ones(whole.shape, bool) if whole.valid is None else whole.valid
        assert (valid[part] == (True if lazy.valid is None else lazy.valid[part])).all()
    return whole


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("form", FORMS)
def test_tiff(path, form, layout):
    pixels, options = FORMS[form]
    tifffile.imwrite(path, pixels, **options, **layout)
    check(path)


def test_jpeg_tiles_a_pyramid_and_a_mask_page(path):
    with tifffile.TiffWriter(path) as file:
        file.write(RGBA[..., :3], tile=(16, 16), compression="jpeg", metadata=None)
        file.write(GREY > 50, photometric="mask", subfiletype=4, tile=(32, 32), metadata=None)
        file.write(RGBA[::2, ::2, :3], subfiletype=1, metadata=None)
    assert (check(path).valid == (GREY > 50)).all()


def test_tiles_that_were_left_out(path):
    tiles = iter([GREY[:16, :16], None, None, GREY[:16, :16]])
    tifffile.imwrite(path, tiles, shape=(32, 32), dtype="u1", tile=(16, 16), compression="zlib")
    check(path)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("pixels", [GREY, RGBA, STACK.astype(">f4")])
def test_npy(tmp_path, pixels, order):
    np.save(tmp_path / "a.npy", np.asarray(pixels, order=order))
    check(tmp_path / "a.npy")


@pytest.mark.parametrize("version", [2, 3])
def test_zarr_and_ome_zarr(tmp_path, version):
    zarr = pytest.importorskip("zarr")
    zarr.create_array(tmp_path / "a.zarr", data=RGBA, chunks=(16, 16, 2), zarr_format=version)
    assert (check(tmp_path / "a.zarr").pixels == RGBA[..., :3]).all()
    group = zarr.open_group(tmp_path / "b.zarr", mode="w", zarr_format=version)
    group.create_array("s0", data=STACK[None], chunks=(1, 2, 1, 16, 16))
    group.create_array("s1", data=STACK[None, ..., ::2, ::2])
    with pytest.raises(ReadError, match="group of 2 members"):
        read(tmp_path / "b.zarr")
    scales = [{"axes": [{"name": a} for a in "tzcyx"], "datasets": [{"path": "s0"}, {"path": "s1"}]}]
    group.attrs.update({"multiscales": scales} if version == 2 else {"ome": {"multiscales": scales}})
    assert (check(tmp_path / "b.zarr").pixels == np.moveaxis(STACK, 1, -1)).all()


@pytest.mark.parametrize("side", [60_000, 2_000_000])
@pytest.mark.parametrize("tag", ["RowsPerStrip", "TileLength"])
def test_a_huge_declared_size_is_refused(tmp_path, side, tag):
    stream = io.BytesIO()
    tifffile.imwrite(
        stream, GREY, compression="zlib", metadata=None, tile=(80, 64) if tag[0] == "T" else None
    )
    stream.seek(0)
    with tifffile.TiffFile(stream) as file:
        for name in {"ImageWidth", "ImageLength", "TileWidth", tag} & {t.name for t in file.pages[0].tags}:
            file.pages[0].tags[name].overwrite(side)
    (tmp_path / "a.tif").write_bytes(stream.getvalue())
    header = {"zarr_format": 2, "shape": [side, side], "chunks": [64, 64], "dtype": "|u1", "order": "C"}
    (tmp_path / ".zarray").write_text(
        json.dumps(header | dict.fromkeys(["compressor", "filters", "fill_value"]))
    )
    for path in (tmp_path / "a.tif", tmp_path):
        with pytest.raises(ReadError, match=r"^too large|cannot hold|needs an extra"):
            read(path, lazy="auto")


def test_a_lowered_limit_is_for_the_whole_file(path):
    tifffile.imwrite(path, GREY, tile=(16, 16))
    with pytest.raises(TooLarge):
        read(path, lazy=True, max_pixels=GREY.size - 1)


def test_bands_of_any_height_make_whole_pages_or_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(banded, "TILE", 16)
    labels = (STACK[:, 0] % 5).astype(np.uint8)
    with banded.write_bands(tmp_path / "a.tif", labels.shape, 5) as writer:
        for band in np.array_split(labels.reshape(-1, 37), 9):
            writer.write(band)
    assert (files.read_indices(tmp_path / "a.tif") == labels).all()
    with (
        pytest.raises(ValueError, match="40 rows, got 3"),
        banded.write_bands(tmp_path / "b.tif", (40, 37)) as writer,
    ):
        writer.write(labels[0, :3] > 0)
    assert [path.name for path in tmp_path.iterdir()] == ["a.tif"]


@pytest.mark.filterwarnings("error")
def test_later_pages_are_decoded_after_the_file_was_closed(path):
    first, *rest = (Image.fromarray(np.roll(RGBA[..., :3], n, 0)) for n in range(3))
    first.save(path, "TIFF", save_all=True, append_images=rest, compression="jpeg")  # with shared tables
    check(path)
