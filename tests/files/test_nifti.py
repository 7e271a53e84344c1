"""NIfTI is read as nibabel reads it, and nibabel finds a mask on the grid of its image."""

import gzip
import zlib

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuseg import files
from gpuseg.files import ReadError, TooLarge, banded, demand, gzip_stream, read

RANDOM = np.random.default_rng(0)
DATA = RANDOM.integers(-900, 3000, (11, 7, 5, 2), np.int16)
AFFINE = np.array([[0, -0.7, 0, 30], [-0.5, 0, 0, -12], [0, 0, -2.5, 4], [0, 0, 0, 1]])
VERSIONS = [nibabel.Nifti1Image, nibabel.Nifti2Image]


def save(path, data, kind=nibabel.Nifti1Image, order="<", affine=AFFINE, packed=False, **fields):
    """nibabel chooses some fields as it saves, so `fields` are put into the finished header."""
    image = kind(data, affine, kind.header_class(endianness=order), dtype=data.dtype)
    content = image.to_bytes()
    size = kind.header_class.sizeof_hdr
    header = kind.header_class(content[:size])
    for name, value in fields.items():
        header[name] = value
    content = header.binaryblock + content[size:]
    path.write_bytes(gzip.compress(content) if packed else content)
    return path


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("kind", VERSIONS)
def test_every_form_gives_the_same_picture(path, kind, order, packed, lazy, monkeypatch):
    monkeypatch.setattr(demand, "BLOCK", 30)
    for data, depth, spacing in (DATA, 5, 2.5), (DATA[..., 0], 5, 2.5), (DATA[..., 0, 0], None, None):
        assert files.is_candidate(save(path, data, kind, order, packed=packed))
        picture = read(path, lazy=lazy)
        assert files.is_on_demand(picture) == lazy
        assert picture.pixels.dtype == np.int16
        assert_array_equal(picture, data.T.reshape(-1, 7, 11).squeeze())
        assert (picture.pixel_size, picture.plane_spacing, picture.depth) == ((0.7, 0.5), spacing, depth)


@pytest.mark.parametrize("lazy", [False, True])
def test_colours_and_vectors(path, lazy):
    values = RANDOM.integers(1, 256, (11, 7, 5, 4), np.uint8)
    values[3, 2, 1, 3] = 0
    expected = values.transpose(2, 1, 0, 3)
    for bands in "RGB", "RGBA":
        voxels = values[..., : len(bands)].copy().view([(band, "u1") for band in bands])[..., 0]
        picture = read(save(path, voxels), lazy=lazy)
        assert_array_equal(picture, expected[..., :3])
        assert picture.channel_names is None
    assert_array_equal(picture.valid, expected[..., 3] != 0)
    picture = read(save(path, values[..., None, :3], packed=True), lazy=lazy)
    assert_array_equal(picture, expected[..., :3])
    assert picture.channel_names == ("1", "2", "3")
    assert read(save(path, values[..., None, :3], intent_code=2003), lazy=lazy).channel_names is None


@pytest.mark.parametrize(
    ("slope", "intercept", "kind"), [(2, -1024, "i"), (0.25, 3, "f"), (0, 9, "i"), (np.nan, np.nan, "i")]
)
def test_values_are_scaled(tmp_path, slope, intercept, kind):
    path = save(tmp_path / "a.nii", DATA[..., 0], scl_slope=slope, scl_inter=intercept)
    for pixels in read(path).pixels, np.asarray(read(path, lazy=True)), files.read_indices(path):
        assert pixels.dtype.kind == kind
        assert_array_equal(pixels.T, nibabel.load(path).get_fdata())


@pytest.mark.parametrize(
    ("units", "sides", "pixel_size", "spacing"),
    [
        (0, [1, 1, 1], None, None),
        (8, [1, 1, 1], None, None),
        (0, [1, 1, 3], (1, 1), 3),
        (2 + 8, [1, 1, 1], (1, 1), 1),
        (3, [0.65, 0.5, 2], (0.0005, 0.00065), 0.002),
        (1, [0.002, 0.002, 0], (2, 2), None),
        (2, [0, np.nan, -2], None, 2),
    ],
)
def test_units(path, units, sides, pixel_size, spacing):
    picture = read(save(path, DATA, xyzt_units=units, pixdim=[1, *sides, 1, 1, 1, 1]))
    assert (picture.pixel_size, picture.plane_spacing) == (pixel_size, spacing)


def test_extensions_and_several_gzip_members(path):
    image = nibabel.Nifti1Image(DATA[..., 0], AFFINE)
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"x" * 100))
    content = image.to_bytes()
    path.write_bytes(gzip.compress(content[:700]) + gzip.compress(content[700:]) + bytes(9))
    for lazy in False, True:
        assert_array_equal(read(path, lazy=lazy), DATA[..., 0].T)


@pytest.mark.parametrize("lazy", [False, True])
def test_damage_is_refused(path, lazy):
    plain = save(path, DATA).read_bytes()
    packed = gzip.compress(plain)
    wrong_checksum = packed[:-8] + bytes(4) + packed[-4:]
    for content in plain[:-1], packed[:-300], packed[:-3], gzip.compress(plain[:-1]), wrong_checksum:
        path.write_bytes(content)
        with pytest.raises(ReadError, match=r"^truncated"):
            np.asarray(read(path, lazy=lazy))
    with pytest.raises(ReadError, match=r"^truncated"):
        read(save(path, DATA, packed=True, dim=[3, 900, 900, 900, 1, 1, 1, 1]), lazy=lazy)
    with pytest.raises(TooLarge):
        read(save(path, DATA), max_pixels=DATA.size - 1, lazy=lazy)
    with pytest.raises(ReadError, match=r"^unsupported kind of NIfTI file: voxels of type complex64"):
        read(save(path, DATA.astype(np.complex64)), lazy=lazy)


def test_other_gzip_files_are_no_images(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 500))
    assert not files.is_candidate(tmp_path / "a.csv.gz")


def test_a_gzip_stream_is_not_inflated_again_and_again(path, monkeypatch):
    content = RANDOM.integers(0, 9, 200_000, np.uint8)
    path.write_bytes(gzip.compress(content.tobytes()))
    monkeypatch.setattr(gzip_stream, "_MIN_SPACING", 2000)
    stream, inflate, sizes = gzip_stream.GzipStream(path, len(content)), gzip_stream.GzipStream._inflate, []

    def counting(*arguments):
        data, cursor = inflate(*arguments)
        sizes.append(len(data))
        return data, cursor

    monkeypatch.setattr(gzip_stream.GzipStream, "_inflate", counting)
    forwards = range(0, len(content), 1000)
    for starts, passes in (forwards, 1), (forwards, 1), (forwards[::-1], 2):
        sizes.clear()
        for start in starts:
            assert_array_equal(stream.read(start, 1000), content[start : start + 1000])
        assert sum(sizes) <= passes * len(content)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("kind", VERSIONS)
@pytest.mark.parametrize(
    "shape", [(11, 7), (11, 7, 1), (11, 7, 5), (11, 7, 5, 1), (11, 7, 5, 2), (11, 7, 5, 1, 2)]
)
def test_outputs_lie_on_the_grid_of_the_image(tmp_path, kind, order, shape):
    data = RANDOM.integers(0, 70_000, shape, np.int32)
    fields = {"qform_code": 1, "qoffset_x": 99, "sform_code": 4, "xyzt_units": 11, "scl_slope": 2}
    source = save(tmp_path / "a.nii", data, kind, order, scl_inter=0, **fields)
    image, picture, out = nibabel.load(source), read(source), tmp_path / "out.nii.gz"
    values = (picture.pixels if len(shape) < 5 else picture.pixels[..., 0]) // 2
    expected = data if len(shape) < 5 else data[..., 0, 0]

    def check(voxels, dtype):
        written = nibabel.load(out)
        assert type(written) is kind and written.get_data_dtype() == dtype
        assert_array_equal(np.asarray(written.dataobj), voxels.astype(dtype), strict=True)
        assert_array_equal(written.affine, image.affine)
        assert_allclose(written.get_qform(), image.get_qform(), rtol=0)
        for name in "qform_code", "sform_code", "xyzt_units", "pixdim":
            assert_array_equal(written.header[name], image.header[name])

    files.write_objects(out, values, like=picture)
    check(expected, np.min_scalar_type(data.max() if len(shape) < 5 else expected.max()))
    files.write_labels(out, values % 5, 5, like=picture)
    check(expected % 5, np.uint8)
    files.write_mask(out, values > 30_000, like=picture)
    check(expected > 30_000, np.uint8)
    whole = out.read_bytes()
    with banded.write_bands(out, picture.shape, like=picture) as rows:
        for band in np.array_split((values > 30_000).reshape(-1, 11), 3):
            rows.write(band)
    assert out.read_bytes() == whole
    assert whole[4:8] == bytes(4), "the gzip header holds a date"
    files.write_mask(tmp_path / "out.nii", values > 30_000, like=picture)
    assert (tmp_path / "out.nii").read_bytes() == zlib.decompress(whole, 31)


def test_a_mask_needs_a_grid_that_fits(tmp_path):
    picture = read(save(tmp_path / "a.nii", DATA))
    with pytest.raises(ValueError, match="does not fit"):
        files.write_mask(tmp_path / "b.nii.gz", np.zeros((10, 11, 7), bool), like=picture)
    with pytest.raises(ValueError, match="needs `like`"):
        files.write_mask(tmp_path / "b.nii.gz", np.zeros((10, 7, 11), bool))
    assert [each.name for each in tmp_path.iterdir()] == ["a.nii"]
