"""PDFs, and TIFFs whose pages differ, are read page by page."""

import io
import struct
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from gpuseg.files import PagesDiffer, ReadError, TooLarge, read, read_pages, write_bilevel

RANDOM = np.random.default_rng(0)
GREY = RANDOM.integers(0, 256, (210, 153), np.uint8)
RGB = RANDOM.integers(0, 256, (210, 153, 3), np.uint8)
WIDTH, HEIGHT = 36.72, 50.4  # in points, at 300 dpi
FULL_PAGE = f"q {WIDTH} 0 0 {HEIGHT} 0 0 cm /A Do Q "


class Pdf:
    """Builds a PDF from content streams and images."""

    def __init__(self, path):
        self.path, self.pikepdf = path, pytest.importorskip("pikepdf")
        pytest.importorskip("pypdfium2")
        self.document = self.pikepdf.new()

    def image(self, pixels, code="FlateDecode", data=None, **entries):
        name, bits = self.pikepdf.Name, 1 if pixels.dtype == bool else 8
        data = data or zlib.compress((np.packbits(pixels, 1) if bits == 1 else pixels).tobytes())
        if "ImageMask" not in entries:
            entries["ColorSpace"] = name.DeviceRGB if pixels.ndim == 3 else name.DeviceGray
        entries |= {"Height": len(pixels), "Width": pixels.shape[1], "BitsPerComponent": bits}
        return self.document.make_stream(data, Subtype=name.Image, Filter=name(f"/{code}"), **entries)

    def page(self, content=FULL_PAGE, size=(WIDTH, HEIGHT), rotate=0, **images):
        name, dictionary = self.pikepdf.Name, self.pikepdf.Dictionary
        page = self.document.add_blank_page()
        font = dictionary(Type=name.Font, Subtype=name.Type1, BaseFont=name.Helvetica)
        page.Resources = dictionary(XObject=dictionary(**images), Font=dictionary(F=font))
        page.Contents, page.Rotate = self.document.make_stream(content.encode()), rotate
        page.MediaBox = [0, 0, *size]
        return self

    def save(self, **options):
        self.document.save(self.path, **options)
        return self.path


@pytest.fixture
def pdf(tmp_path):
    return Pdf(tmp_path / "a.pdf")


@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
@pytest.mark.parametrize("pixels", [GREY, RGB, GREY > 99], ids=["grey", "rgb", "bilevel"])
def test_a_scan_keeps_its_pixels_under_an_ocr_layer(pdf, pixels, rotate):
    content = f"q {WIDTH} 0 0 {2 * HEIGHT} 7.13 3.3 cm /A Do Q BT 3 Tr /F 20 Tf 9 9 Td (word) Tj ET"
    picture = read(pdf.page(content, (60, 120), rotate, A=pdf.image(pixels)).save())
    assert_array_equal(
        picture.pixels, np.rot90(pixels * 255 if pixels.dtype == bool else pixels, -rotate // 90)
    )
    assert (picture.dpi, picture.pixel_size) == ((150, 300) if rotate % 180 else (300, 150), None)


@pytest.mark.parametrize("pixels", [GREY, RGB], ids=["grey", "rgb"])
@pytest.mark.parametrize(("code", "codec"), [("DCTDecode", "jpeg8"), ("JPXDecode", "jpeg2k")])
def test_a_compressed_scan_is_as_its_own_file(pdf, pixels, code, codec):
    data = bytes(getattr(imagecodecs, f"{codec}_encode")(pixels))
    assert_array_equal(read(pdf.page(A=pdf.image(pixels, code, data)).save()).pixels, read(data).pixels)


def test_a_page_size_in_whole_points_changes_no_pixel(pdf):
    scan = np.resize(GREY, (1754, 1240))
    rows = np.pad(scan, ((0, 0), (1, 0)))  # Each starts with PNG's byte for no filter.
    parameters = {"/Predictor": 15, "/Columns": 1240}
    image = pdf.image(scan, data=zlib.compress(rows.tobytes(), 1), DecodeParms=parameters)
    picture = read(pdf.page("595 0 0 842 0 0 cm /A Do", (595, 842), A=image).save())
    assert_array_equal(picture.pixels, scan)
    assert picture.dpi == (150, 150)


def test_a_fax_from_pillow(pdf):
    Image.fromarray(GREY > 99).save(pdf.path, resolution=200)
    assert b"CCITTFaxDecode" in pdf.path.read_bytes()
    assert_array_equal(read(pdf.path).pixels, (GREY > 99) * 255)
    assert read(pdf.path).dpi == (200, 200)


def test_jbig2(pdf):
    """JBIG2 may hold a region in the code of Group 4, for which there is an encoder."""
    write_bilevel(fax := pdf.path.with_suffix(".tif"), GREY > 99)
    with tifffile.TiffFile(fax) as file:
        code = fax.read_bytes()[file.pages.first.dataoffsets[0] :][: file.pages.first.databytecounts[0]]
    size = struct.pack(">IIII", 153, 210, 0, 0)
    segments = (48, size + bytes(3)), (38, size + b"\0\1" + code)  # the page's description, and the region
    data = b"".join(
        struct.pack(">IBBBI", i, kind, 0, 1, len(body)) + body for i, (kind, body) in enumerate(segments)
    )
    assert_array_equal(
        read(pdf.page(A=pdf.image(GREY > 99, "JBIG2Decode", data)).save()).pixels, (GREY <= 99) * 255
    )


def test_pages_are_as_a_viewer_shows_them(pdf):
    ink, top = GREY > 99, np.arange(210)[:, None] < 70
    pdf.page(A=pdf.image(GREY, Decode=[1, 0]))
    pdf.page(A=pdf.image(~ink, ImageMask=True))
    pdf.page(A=pdf.image(GREY, SMask=pdf.image(ink * np.uint8(255))))
    pdf.page(f"{WIDTH} 0 0 -{HEIGHT} 0 {HEIGHT} cm /A Do", A=pdf.image(GREY))
    # The layers of mixed raster content: text at full resolution, over paper at a third.
    paper = pdf.image(np.full((70, 51), 200, np.uint8))
    pdf.page(FULL_PAGE + FULL_PAGE.replace("/A", "/B"), A=paper, B=pdf.image(~ink, ImageMask=True))
    strips = f"q {WIDTH} 0 0 16.8 0 33.6 cm /A Do Q {WIDTH} 0 0 33.6 0 0 cm /B Do"
    pdf.page(strips, A=pdf.image(GREY[:70]), B=pdf.image(GREY[70:]))
    form = pdf.document.make_stream(
        b"2 0 0 2 0 0 cm /A Do",
        Subtype=pdf.pikepdf.Name.Form,
        BBox=[0, 0, 2, 2],
        Matrix=[0.5, 0, 0, 0.5, 0, 0],
        Resources={"/XObject": {"/A": pdf.image(GREY)}},
    )
    pdf.page(A=form)
    pdf.page(FULL_PAGE + "1 g -1 33.6 99 99 re f", A=pdf.image(GREY))
    expected = [~GREY, ~ink * 255, np.where(ink, GREY, 255), GREY[::-1], ~ink * 200, GREY, GREY]
    *pages, covered = read_pages(pdf.save())
    for number, (page, pixels) in enumerate(zip(pages, expected, strict=True)):
        assert_array_equal(page.pixels, pixels, err_msg=f"page {number + 1}")
        assert page.dpi == (300, 300)
    assert_array_equal(covered.pixels, np.where(top, 255, GREY))


def test_a_page_of_text_has_300_dpi_whatever_its_logo(pdf):
    content = "BT /F 20 Tf 9 9 Td (word) Tj ET 9 0 0 9 60 20 cm /A Do"
    picture = read(pdf.page(content, (72, 36), A=pdf.image(RGB)).save())
    assert (picture.shape, picture.dpi) == ((150, 300), (300, 300))
    assert 0.01 < np.mean(picture.pixels[:, :200] < 128) < 0.3


def test_pages_of_one_size_are_a_stack_and_others_point_to_read_pages(pdf):
    pdf.page(A=pdf.image(GREY)).page(A=pdf.image(RGB))
    assert_array_equal(read(pdf.save()).pixels, [np.dstack([GREY] * 3), RGB])
    with pytest.raises(PagesDiffer, match=r"153 x 210 and 210 x 153.*read_pages"):
        read(pdf.page(rotate=90, A=pdf.image(GREY)).save())
    shapes = [page.pixels.shape for page in read_pages(io.BytesIO(pdf.path.read_bytes()))]
    assert shapes == [(210, 153), (210, 153, 3), (153, 210)]


def test_many_threads_read_at_once(pdf):
    path = pdf.page(A=pdf.image(RGB)).save()
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(each.pixels, RGB) for each in pool.map(read, [path] * 40))


def test_bad_files_are_refused_with_the_cause(pdf):
    whole = pdf.page(A=pdf.image(GREY)).save().read_bytes()
    with pytest.raises(ReadError, match="truncated"):
        read(whole[: len(whole) // 2])
    with pytest.raises(ReadError, match="encrypted"):
        read(pdf.save(encryption=pdf.pikepdf.Encryption(user="secret", owner="secret")))
    assert_array_equal(read(pdf.save(encryption=pdf.pikepdf.Encryption(owner="secret"))).pixels, GREY)
    with pytest.raises(TooLarge, match="page 2: too large: 60000 x 60000"):
        list(read_pages(pdf.page("0 0 9 9 re f", (14400, 14400)).save()))


@pytest.mark.parametrize(
    ("code", "data"),
    [
        ("DCTDecode", bytes(imagecodecs.jpeg8_encode(GREY))[:9000]),
        ("DCTDecode", b"nonsense\xff\xd9"),
        ("JPXDecode", b"nonsense\xff\xd9"),
        ("JBIG2Decode", b"nonsense" * 9),
        ("FlateDecode", zlib.compress(GREY.tobytes())[:9000]),
    ],
    ids=["short JPEG", "no JPEG", "no JPEG 2000", "no JBIG2", "short Flate"],
)
def test_a_damaged_image_is_not_taken_for_blank_paper(pdf, code, data):
    path = pdf.page(A=pdf.image(GREY, code, data)).save(
        stream_decode_level=pdf.pikepdf.StreamDecodeLevel.none
    )
    with pytest.raises(ReadError, match="truncated"):
        read(path)
    pdf.document.pages[0].Contents.write(f"{FULL_PAGE} BT /F 20 Tf 9 9 Td (stamp) Tj ET".encode())
    with pytest.raises(ReadError, match="truncated"):
        read(pdf.save(stream_decode_level=pdf.pikepdf.StreamDecodeLevel.none))


def test_blank_pages_are_read(pdf):
    pdf.page("").page(A=pdf.image(np.full_like(GREY, 255)))
    assert [page.pixels.min() for page in read_pages(pdf.save())] == [255, 255]


def test_without_the_extra_the_error_names_it(monkeypatch):
    from gpuseg.files import reading

    reading._read_function.cache_clear()
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    monkeypatch.delitem(sys.modules, "gpuseg.files.formats.pdf", raising=False)
    with pytest.raises(ReadError, match=r"gpuseg\[pdf\]"):
        read(b"%PDF-1.4\n%%EOF")


@pytest.mark.parametrize("metadata", [None, {}, {"axes": "YX"}])
def test_a_smaller_page_of_a_tiff_is_no_preview(tmp_path, metadata):
    pages = [GREY[:, :152], GREY[:105, :76], GREY[:9] > 99]
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as file:
        for i, page in enumerate(pages):
            file.write(
                page, metadata=metadata, photometric=1, resolution=(100 + i, 50), resolutionunit="inch"
            )
    for i, (picture, page) in enumerate(zip(read_pages(path), pages, strict=True)):
        assert_array_equal(picture.pixels, page)
        assert picture.dpi == (100 + i, 50)


def test_the_unmarked_thumbnail_of_each_page_is_left_out(tmp_path):
    pages = [Image.fromarray(each[:9, :9]).resize((200, 300), Image.BICUBIC) for each in (GREY, RGB)]
    first, *rest = (each for page in pages for each in (page, page.resize((40, 60), Image.LANCZOS)))
    first.save(path := tmp_path / "a.tif", save_all=True, append_images=rest)
    assert [page.shape for page in read_pages(path)] == [(300, 200)] * 2


def test_any_other_file_gives_its_planes(tmp_path):
    np.save(path := tmp_path / "a.npy", [GREY, ~GREY])
    assert_array_equal([page.pixels for page in read_pages(path)], [GREY, ~GREY])


@pytest.mark.parametrize("small_page", [1 << 22, 40_000, 100], ids=["whole", "windows", "windows of both"])
@pytest.mark.parametrize("metadata", [None, {"axes": "YX"}])
def test_a_smaller_tiled_page_is_a_level_only_if_it_shows_the_same(
    tmp_path, monkeypatch, small_page, metadata
):
    monkeypatch.setattr("gpuseg.files.formats.tiff_previews._SMALL_PAGE", small_page)
    page = Image.fromarray(GREY[:40, :30]).resize((301, 403), Image.BICUBIC)
    large, other = np.asarray(page), np.asarray(page)[:201, :150]
    levels = [np.asarray(each) for each in (page.reduce(2), page.resize((60, 80), Image.LANCZOS))]
    for pages, kept in [([large, other, large[::-1]], 3), ([large, other], 2), ([large, *levels], 1)]:
        with tifffile.TiffWriter(path := tmp_path / "a.tif") as file:
            for each in pages:
                file.write(each, tile=(32, 32), metadata=metadata)
        for source in (path, path.read_bytes()):
            for picture, expected in zip(read_pages(source), pages[:kept], strict=True):
                assert_array_equal(picture.pixels, expected)


def test_a_smaller_stack_that_shows_something_else_is_not_dropped(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as file:
        for plane in (GREY[:, :152], GREY[:105, :76]):
            file.write(np.stack([plane] * 2), metadata={"axes": "ZYX"})
    with pytest.raises(ReadError, match="its images differ"):
        read(path)
