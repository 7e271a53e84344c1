import logging

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from gpuseg.files import ReadError, read, read_indices

pytestmark = pytest.mark.filterwarnings("error")


def pages(path, *arrays, **options):
    with tifffile.TiffWriter(path) as file:
        for array in arrays:
            file.write(array, **options)


@pytest.mark.parametrize("dtype", ["u2", "i2", "u4", "f2", "f4", "f8"])
@pytest.mark.parametrize(
    "options", [{"byteorder": ">"}, {"compression": "lzw"}, {"tile": (16, 16)}, {"bigtiff": True}], ids=str
)
def test_types_and_layouts(path, stack, dtype, options):
    tifffile.imwrite(path, stack.astype(dtype), photometric="minisblack", **options)
    picture = read(path)
    assert_array_equal(picture.pixels, stack.astype(dtype), strict=True)
    assert picture.is_stack and picture.peak is None


def test_packed_bits_give_the_peak(path, stack):
    tifffile.imwrite(path, stack[0], bitspersample=12, photometric="miniswhite")
    picture = read(path)
    assert_array_equal(picture.pixels, 4095 - stack[0])
    assert picture.peak == 4095
    assert_array_equal(read_indices(path), stack[0])


def test_min_is_white(path, grey):
    for stored in grey, grey > 99, grey.view(np.int8):
        tifffile.imwrite(path, stored, photometric="miniswhite")
        assert_array_equal(read(path).pixels, ~stored)


def test_planar_colour_is_one_picture(path, rgb):
    tifffile.imwrite(path, rgb.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")
    assert_array_equal(read(path).pixels, rgb)


@pytest.mark.parametrize("mode", ["CMYK", "LAB", "YCbCr"])
def test_other_colour_spaces_come_back_as_rgb(path, rgb, mode):
    image = Image.fromarray(rgb).convert(mode)
    image.save(path, "TIFF")
    assert_allclose(read(path).pixels.astype(int), np.asarray(image.convert("RGB")), atol=2)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_ycbcr_is_oriented_like_grey(path, grey, orientation):
    tags = [(274, "H", 1, orientation)]
    tifffile.imwrite(path, grey, extratags=tags)
    expected = read(path).pixels
    ycbcr = np.dstack([grey, np.full((*grey.shape, 2), 128, np.uint8)])
    tifffile.imwrite(path, ycbcr, photometric="ycbcr", subsampling=(1, 1), extratags=tags)
    assert_array_equal(read(path).pixels, expected)


@pytest.mark.parametrize("planar", [False, True])
def test_jpeg_compression(path, planar):
    flat = np.full((32, 32, 3), (200, 90, 40), np.uint8)
    if planar:
        tifffile.imwrite(path, flat.T, photometric="rgb", planarconfig="separate", compression="jpeg")
    else:
        tifffile.imwrite(path, flat, compression="jpeg")
    assert_allclose(read(path).pixels.astype(int), flat, atol=3)


def test_premultiplied_alpha_is_divided_out(path, rgb, grey):
    alpha = np.where(grey < 20, 0, grey | 128).astype(np.uint8)
    stored = np.dstack([(rgb * (alpha[..., None] / 255)).round().astype(np.uint8), alpha])
    tifffile.imwrite(path, stored, photometric="rgb", extrasamples=["assocalpha"])
    picture = read(path)
    assert_array_equal(picture.valid, alpha > 0)
    assert_allclose(picture.pixels[alpha > 0].astype(int), rgb[alpha > 0], atol=1)


def test_a_fourth_band_is_not_alpha(path, rgb, grey):
    bands = np.dstack([rgb, grey % 2])
    tifffile.imwrite(path, bands, photometric="rgb", extrasamples=["unspecified"])
    picture = read(path)
    assert_array_equal(picture.pixels, bands)
    assert picture.valid is None


@pytest.mark.parametrize(
    ("dtype", "value", "text"),
    [
        ("i2", -9999, "-9999"),
        ("f4", -9999.9, "-9999.9"),
        ("f4", np.finfo("f4").min, "-3.40282e+38"),
        ("f4", np.nan, "nan"),
    ],
)
def test_no_data(path, grey, dtype, value, text):
    tifffile.imwrite(
        path, np.where(grey > 9, grey.astype("f8"), value).astype(dtype), extratags=[(42113, "s", 0, text)]
    )
    assert_array_equal(read(path).valid, grey > 9)


def test_no_data_in_colour_needs_every_band(path, rgb):
    rgb[0, 0], rgb[0, 1] = (0, 0, 0), (255, 0, 0)
    tifffile.imwrite(path, rgb, extratags=[(42113, "s", 0, "0")])
    assert np.argwhere(~read(path).valid).tolist() == [[0, 0]]


def test_a_mask_page_gives_the_valid_pixels(path, grey):
    with tifffile.TiffWriter(path) as file:
        file.write(grey, metadata=None)
        file.write(grey > 9, photometric="mask", subfiletype=4, metadata=None)
    picture = read(path)
    assert_array_equal(picture.pixels, grey)
    assert_array_equal(picture.valid, grey > 9)


@pytest.mark.parametrize(
    ("flavour", "axes"),
    [("imagej", axes) for axes in ("ZYX", "CYX", "ZCYX", "TZCYX")]
    + [("ome", axes) for axes in ("TYX", "CYX", "CZYX", "ZTCYX")]
    + [("shaped", axes) for axes in ("CYX", "ZCYX", "YXC")],
)
def test_named_axes(path, flavour, axes):
    sizes = {"T": 2, "Z": 3, "C": 4, "Y": 9, "X": 7}
    array = np.random.default_rng(0).integers(0, 3, [sizes[axis] for axis in axes], dtype=np.uint8)
    tifffile.imwrite(path, array, photometric="minisblack", metadata={"axes": axes}, **{flavour: True})
    expected = array.transpose([axes.index(axis) for axis in "TZYXC" if axis in axes])
    expected = expected if "C" in axes else expected[..., None]
    picture = read(path)
    assert_array_equal(picture.pixels, expected.reshape(-1, 9, 7, expected.shape[-1]).squeeze())
    assert picture.valid is None and picture.channel_axis == (-1 if "C" in axes else None)


@pytest.mark.parametrize("flavour", ["imagej", "shaped"])
def test_a_stack_described_by_its_first_page_alone(path, stack, flavour):
    options = {"metadata": {"axes": "ZYX"}, "imagej": True} if flavour == "imagej" else {}
    tifffile.imwrite(path, stack, photometric="minisblack", truncate=True, **options)
    assert_array_equal(read(path).pixels, stack)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(ReadError, match="truncated"):
        read(path)


def test_one_file_of_an_ome_set_gives_its_own_planes(path, stack):
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="z{z}.tif">urn:uuid:{z}</UUID></TiffData>'
        for z in range(3)
    )
    xml = (
        '<?xml version="1.0"?><OME UUID="urn:uuid:1"><Image ID="Image:0"><Pixels DimensionOrder="XYZCT" '
        f'Type="uint16" SizeX="35" SizeY="21" SizeZ="3" SizeC="1" SizeT="1">{planes}</Pixels></Image></OME>'
    )
    tifffile.imwrite(path, stack[1], description=xml, metadata=None)
    assert_array_equal(read(path).pixels, stack[1])


@pytest.mark.parametrize("metadata", [None, {}, {"axes": "YX"}])
def test_appended_pages_keep_their_order(path, stack, metadata):
    with tifffile.TiffWriter(path) as file:
        for page, compression in zip(stack, [None, "zlib", None], strict=True):
            file.write(page, compression=compression, metadata=metadata)
    assert_array_equal(read(path).pixels, stack)


@pytest.mark.parametrize("metadata", [None, {}])
def test_previews_and_pyramid_levels_are_left_out(path, grey, metadata):
    pages(path, grey, grey[::2, ::2], grey[::4, ::4], metadata=metadata)
    assert_array_equal(read(path).pixels, grey)
    with tifffile.TiffWriter(path) as file:
        file.write(grey[:5, :5], subfiletype=1, metadata=metadata)
        file.write(grey, subifds=1, metadata=metadata)
        file.write(grey[::2, ::2], subfiletype=1, metadata=metadata)
    assert_array_equal(read(path).pixels, grey)


def test_pages_of_differing_size_are_refused_by_name(path, grey):
    pages(path, grey, grey.T)
    with pytest.raises(ReadError, match=r"pages differ \(35 x 21 .* and 21 x 35"):
        read(path)


@pytest.mark.parametrize("compression", ["zlib", "lzw", "packbits"])
def test_a_short_strip_is_not_filled_with_zeros(path, grey, compression):
    tifffile.imwrite(path, grey, compression=compression, metadata=None)
    with tifffile.TiffFile(path, mode="r+b") as file:
        file.pages.first.tags["ImageWidth"].overwrite(50)
    with pytest.raises(ReadError, match="truncated"):
        read(path)


def test_a_blank_fax_is_read_although_its_file_is_tiny(path):
    Image.new("1", (9000, 2000)).save(path, "TIFF", compression="group4", strip_size=1 << 30)
    assert read(path).shape == (2000, 9000)


@pytest.mark.parametrize("lazy", [False, True])
def test_any_error_that_tifffile_logs_while_decoding_refuses_the_file(path, grey, monkeypatch, lazy):
    tifffile.imwrite(path, grey, compression="zlib", metadata=None)
    decode = tifffile.TIFF.DECOMPRESSORS[tifffile.COMPRESSION.ADOBE_DEFLATE]

    def decode_and_complain(*args, **options):
        logging.getLogger("tifffile").error("some new wording")
        return decode(*args, **options)

    monkeypatch.setattr(
        tifffile.TIFF, "DECOMPRESSORS", {tifffile.COMPRESSION.ADOBE_DEFLATE: decode_and_complain}
    )
    with pytest.raises(ReadError, match="truncated"):
        read(path, lazy=lazy)
    assert_array_equal(tifffile.imread(path), grey)  # Other users of tifffile are not affected.


def test_a_damaged_tag_that_is_not_needed_does_no_harm(path, grey, caplog):
    tifffile.imwrite(path, grey, software="a long name", metadata=None, byteorder="<")
    with tifffile.TiffFile(path) as file:
        offset = file.pages.first.tags["Software"].offset
    with open(path, "r+b") as file:
        file.seek(offset + 8)  # the offset of the tag's value
        file.write(b"\xff\xff\xff\x7f")
    assert_array_equal(read(path).pixels, grey)
    assert "tifffile" in {record.name for record in caplog.records}
