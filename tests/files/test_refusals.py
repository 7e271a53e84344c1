"""Files that must be refused: with their cause, in little memory, and with nothing printed."""

import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from gpuseg.files import ReadError, TooLarge, read

pytestmark = pytest.mark.filterwarnings("error")


def encoded(kind, *frames, **options):
    stream = io.BytesIO()
    if kind == "NPY":
        np.save(stream, frames[0])
    else:
        first, *rest = map(Image.fromarray, frames)
        first.save(stream, kind, save_all=bool(rest), append_images=rest, **options)
    return stream.getvalue()


STILLS = ["PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "JPEG2000", "PPM", "AVIF", "NPY"]


@pytest.mark.parametrize(
    ("kind", "count"), [(kind, 1) for kind in STILLS] + [(kind, 3) for kind in ("PNG", "TIFF", "GIF", "WEBP")]
)
def test_truncation_at_any_point_is_refused(path, rgb, kind, count, capfd):
    data = encoded(kind, *(rgb + n for n in range(count)))
    for length in np.linspace(40, len(data) - 20, 60).astype(int):
        path.write_bytes(data[:length])
        with pytest.raises(ReadError, match=r"^truncated[^\n]*$"):
            read(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", STILLS)
def test_the_limit_is_exact_and_names_its_option(path, rgb, kind):
    path.write_bytes(encoded(kind, rgb))
    assert read(path, max_pixels=21 * 35).shape == (21, 35)
    with pytest.raises(TooLarge, match=r"735 pixels, over the limit of 734.*--max-pixels"):
        read(path, max_pixels=734)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\n<!DOCTYPE html><title>404</title>", "HTML page"),
        (bytes(999), "zeros"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"BMI of the patients\n", "not an image"),
    ],
)
def test_what_is_not_an_image_is_named(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(ReadError, match=cause):
        read(path)


def test_system_errors_pass_through(path):
    with pytest.raises(FileNotFoundError):
        read(path)


def files_declaring(side):
    """Tiny files whose headers say `side` x `side`."""
    tiny = np.arange(64, dtype=np.uint8).reshape(8, 8)

    def patched(kind, mark, skip, layout, *values):
        data = bytearray(encoded(kind, tiny))
        struct.pack_into(layout, data, data.index(mark) + skip, *values)
        return data

    png = patched("PNG", b"IHDR", 4, ">II", side, side)
    struct.pack_into(">I", png, 29, zlib.crc32(png[12:29]))
    yield png
    yield patched("JPEG", b"\xff\xc0", 5, ">HH", side, side)
    yield patched("BMP", b"BM", 18, "<II", side, side)
    yield patched("GIF", b"GIF", 6, "<HH", side, side)
    yield patched("GIF", b",\0\0\0\0", 5, "<HH", side, side)
    yield patched("JPEG2000", b"ihdr", 4, ">II", side, side)
    yield patched("JPEG2000", b"\xff\x4f\xff\x51", 8, ">6I", side, side, 0, 0, side, side)
    yield f"P5 {side} {side} 255\n".encode() + bytes(64)
    yield encoded("NPY", tiny).replace(b"(8, 8), }" + b" " * 8, f"({side}, {side}), }}".encode())
    for options in (
        {},
        {"compression": "zlib"},
        {"compression": "lzw"},
        {"compression": "jpeg"},
        {"tile": (16, 16)},
    ):
        stream = io.BytesIO()
        tifffile.imwrite(stream, tiny, metadata=None, **options)
        stream.seek(0)
        with tifffile.TiffFile(stream) as file:
            for name in {"ImageWidth", "ImageLength", "RowsPerStrip"} & {
                t.name for t in file.pages.first.tags
            }:
                file.pages.first.tags[name].overwrite(side)
        yield stream.getvalue()


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_huge_declared_size_is_refused_in_little_memory(tmp_path):
    """The size is over the limit or just under it. A subprocess shows the peak memory and any output."""
    files = [*files_declaring(60000), *files_declaring(31000)]
    for number, data in enumerate(files):
        (tmp_path / f"{number:02}").write_bytes(data)
    script = """if True:
        import pathlib, re, sys
        from gpuseg.files import ReadError, read
        for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
            try:
                read(path)
            except ReadError as error:
                print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], error)
    """
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    lines = done.stdout.splitlines()
    assert (done.stderr, len(lines)) == ("", len(files)), done.stdout
    assert int(lines[-1].split()[0]) < 250_000, done.stdout


@pytest.mark.parametrize(
    ("kind", "count", "options"),
    [(kind, 1, {}) for kind in (*STILLS, "PCX", "TGA", "QOI")]
    + [(kind, 3, {}) for kind in ("PNG", "GIF", "WEBP", "AVIF")]
    + [("GIF", 3, {"disposal": 2}), ("GIF", 3, {"disposal": 3}), ("PNG", 3, {"disposal": 1, "blend": 1})],
)
@pytest.mark.parametrize(
    "limit", [10, 500]
)  # Pillow refuses 735 pixels at the first, and warns at the second
def test_pillows_own_limit_is_neither_used_nor_changed(
    tmp_path, rgb, monkeypatch, kind, count, options, limit
):
    path = tmp_path / f"image.{kind.lower().replace('jpeg2000', 'jp2')}"
    path.write_bytes(encoded(kind, *(rgb + 40 * n for n in range(count)), **options))
    expected = read(path)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", limit)
    np.testing.assert_array_equal(read(path).pixels, expected.pixels)
    assert expected.shape == (3, 21, 35)[count == 1 :]
    assert limit == Image.MAX_IMAGE_PIXELS
    if kind != "NPY":
        with pytest.raises((Image.DecompressionBombError, Image.DecompressionBombWarning)):
            Image.open(io.BytesIO(path.read_bytes()))


def test_junk_between_a_jpegs_segments_is_skipped(path, rgb):
    data = encoded("JPEG", rgb)
    path.write_bytes(data)
    expected = read(path).pixels
    path.write_bytes(data.replace(b"\xff\xc0", b"\xff\xff\xff\xc0").replace(b"\xff\xda", b"junk\xff\xda"))
    np.testing.assert_array_equal(read(path).pixels, expected)
