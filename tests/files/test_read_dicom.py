import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.pixels import convert_color_space

from gpuseg.files import NotAnImage, ReadError, is_candidate, read

pytestmark = pytest.mark.filterwarnings("error")

ENCODERS = {
    uid.JPEGLosslessSV1: lambda frame: imagecodecs.jpeg8_encode(
        frame, lossless=True, bitspersample=8 * frame.itemsize
    ),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda frame: imagecodecs.jpeg2k_encode(frame, codecformat="j2k"),
    uid.JPEGBaseline8Bit: lambda frame: imagecodecs.jpeg8_encode(frame, 100, subsampling="444"),
}
LOSSLESS = [
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
]


def item(**attributes):
    data = Dataset()
    data.update(attributes)
    return data


def save(path, pixels, colours="MONOCHROME2", syntax=uid.ExplicitVRLittleEndian, **attributes):
    data = item(SOPClassUID=uid.SecondaryCaptureImageStorage, SOPInstanceUID="1.2.3")
    data.file_meta = FileMetaDataset()
    data.set_pixel_data(pixels, colours, 8 * pixels.itemsize)
    if syntax == uid.RLELossless:
        data.compress(syntax)
    elif syntax in ENCODERS:
        frames = pixels if "NumberOfFrames" in data else [pixels]
        data.PixelData = encapsulate([ENCODERS[syntax](frame.view(f"u{frame.itemsize}")) for frame in frames])
    elif syntax == uid.ExplicitVRBigEndian:
        data.PixelData = pixels.byteswap().tobytes()
    data.file_meta.TransferSyntaxUID = syntax
    data.update(attributes)
    data.save_as(path, enforce_file_format=True)
    return data


@pytest.mark.parametrize("syntax", LOSSLESS, ids=lambda syntax: syntax.keyword)
def test_transfer_syntaxes(path, stack, syntax):
    save(path, stack | 0x8000, syntax=syntax, BitsStored=12, HighBit=11)  # an overlay in the top bit
    picture = read(path)
    assert_array_equal(picture.pixels, stack, strict=True)
    assert picture.peak == 4095

    signed = stack[0].astype(np.int16) - 2048
    save(path, signed & 0xFFF, syntax=syntax, BitsStored=12, HighBit=11)
    assert_array_equal(read(path).pixels, signed, strict=True)


@pytest.mark.parametrize("syntax", LOSSLESS, ids=lambda syntax: syntax.keyword)
def test_truncation_at_any_point_is_refused(path, stack, syntax):
    save(path, stack, syntax=syntax)
    data = path.read_bytes()
    for length in [132, 200, 400, 450, 500, *range(600, len(data) - 20, 301)]:
        path.write_bytes(data[:length])
        with pytest.raises(ReadError, match="truncated") as caught:
            read(path)
        assert not isinstance(caught.value, NotAnImage)


@pytest.mark.parametrize("syntax", LOSSLESS, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize("colours", ["RGB", "YBR_FULL"])
def test_colour(path, rgb, syntax, colours):
    save(path, convert_color_space(rgb, "RGB", colours), colours, syntax)
    assert_allclose(read(path).pixels.astype(int), rgb, atol=2)


def test_lossy_colour_is_converted_once(path, rgb):
    save(path, rgb, "RGB", uid.JPEGBaseline8Bit, PhotometricInterpretation="YBR_FULL_422")
    assert_allclose(read(path).pixels.astype(int), rgb, atol=5)


def test_subsampled_native_colour(path):
    stored = bytes([50, 60, 128, 128, 70, 80, 128, 128])
    save(
        path, np.zeros((2, 2, 3), np.uint8), "RGB", PhotometricInterpretation="YBR_FULL_422", PixelData=stored
    )
    assert read(path).pixels.tolist() == [[50, 60], [70, 80]]


def test_palette(path, grey):
    table = np.random.default_rng(0).integers(0, 65536, (3, 256), dtype=np.uint16)
    data = save(path, grey, "PALETTE COLOR")
    for name, row in zip(["Red", "Green", "Blue"], table, strict=True):
        data.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        data.add_new(f"{name}PaletteColorLookupTableData", "OW", row.tobytes())
    data.save_as(path, enforce_file_format=True)
    assert_array_equal(read(path).pixels, table.T[grey])


def test_monochrome1_is_inverted_within_its_range(path, stack):
    save(path, stack[0], "MONOCHROME1", BitsStored=12, HighBit=11)
    assert_array_equal(read(path).pixels, 4095 - stack[0], strict=True)
    save(path, stack[0], "MONOCHROME1", BitsStored=12, HighBit=11, RescaleSlope=2, RescaleIntercept=-100)
    assert_array_equal(read(path).pixels, (4095 - stack[0].astype(int)) * 2 - 100)


@pytest.mark.parametrize(("slope", "intercept", "kind"), [(1, -1024, "i"), (0.5, -1024, "f"), (-20, 0, "i")])
def test_rescale(path, stack, slope, intercept, kind):
    save(path, stack[0], RescaleSlope=slope, RescaleIntercept=intercept)
    pixels = read(path).pixels
    assert_array_equal(pixels, stack[0].astype(float) * slope + intercept)
    assert pixels.dtype.kind == kind


def test_modality_table(path, grey):
    table = item(ModalityLUTType="US")
    table.add_new("LUTDescriptor", "US", [256, 0, 16])
    table.add_new("LUTData", "US", [value**2 for value in range(256)])
    save(path, grey, ModalityLUTSequence=[table])
    assert_array_equal(read(path).pixels, grey.astype(int) ** 2)


def test_enhanced_frames_have_their_own_rescale(path, stack):
    each = [
        item(PixelValueTransformationSequence=[item(RescaleSlope=n, RescaleIntercept=0)]) for n in (1, 2, 3)
    ]
    shared = [item(PixelMeasuresSequence=[item(PixelSpacing=[0.5, 0.25])])]
    save(path, stack, PerFrameFunctionalGroupsSequence=each, SharedFunctionalGroupsSequence=shared)
    picture = read(path)
    assert_array_equal(picture.pixels, stack * np.array([1, 2, 3])[:, None, None])
    assert picture.pixel_size == (0.5, 0.25)


@pytest.mark.parametrize("padding", [("SS", -2000), ("US", 63536)])
def test_padding_is_invalid(path, grey, padding):
    data = save(
        path, np.where(grey > 9, grey.astype(np.int16), -2000), RescaleIntercept=-1024, RescaleSlope=1
    )
    data.add_new("PixelPaddingValue", *padding)
    data.save_as(path, enforce_file_format=True)
    assert_array_equal(read(path).valid, grey > 9)


def test_pixel_size(path, grey):
    save(path, grey, ImagerPixelSpacing=[0.1, 0.2], PixelSpacing=None)
    assert read(path).pixel_size == (0.1, 0.2)
    save(path, grey, ImagerPixelSpacing=[0.1, 0.2], PixelSpacing=[0.07, 0.07])
    assert read(path).pixel_size == (0.07, 0.07)
    save(path, grey)
    assert read(path).pixel_size is None


@pytest.mark.parametrize("implicit", [True, False])
def test_no_preamble(path, grey, implicit):
    data = Dataset(save(path, grey))
    data.preamble, data.file_meta = None, FileMetaDataset()
    data.save_as(path, implicit_vr=implicit, little_endian=True)
    assert b"DICM" not in path.read_bytes() and is_candidate(path)
    assert_array_equal(read(path).pixels, grey)


@pytest.mark.parametrize("kind", [uid.BasicTextSRStorage, uid.MediaStorageDirectoryStorage])
def test_valid_files_without_a_picture(path, kind):
    data = item(SOPClassUID=kind, SOPInstanceUID="1.2.3")
    data.save_as(path, enforce_file_format=True, implicit_vr=True, little_endian=True)
    with pytest.raises(NotAnImage, match=kind.name):
        read(path)


def test_a_huge_declared_size_is_refused(path, grey):
    save(path, grey, NumberOfFrames=10**8)
    with pytest.raises(ReadError, match="too large"):
        read(path)
    for syntax in uid.ExplicitVRLittleEndian, uid.RLELossless, uid.JPEG2000Lossless:
        for claim in {"Rows": 30000, "Columns": 30000}, {"NumberOfFrames": 10**6}:
            save(path, grey, syntax=syntax, **claim)
            with pytest.raises(ReadError, match="truncated"):
                read(path)


def test_one_bit_rle_is_unsupported_and_not_damaged(path, grey):
    save(path, grey, syntax=uid.RLELossless, BitsAllocated=1, BitsStored=1, HighBit=0)
    with pytest.raises(ReadError, match=r"^unsupported kind of DICOM file: 1-bit RLE"):
        read(path)
