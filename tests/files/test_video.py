"""A video is a stack, with the frames that imageio gives."""

import sys
from pathlib import Path

import numpy as np
import pytest

import gpuseg
from gpuseg import files
from gpuseg.files import ReadError, TooLarge, demand
from gpuseg.files.formats import video

av = pytest.importorskip("av")
iio = pytest.importorskip("imageio.v3")

N = 30
GREY = np.random.default_rng(0).integers(0, 40, (N, 48, 64), np.uint8)
for i, frame in enumerate(GREY):
    frame[8:24, i : i + 16] += 200
COLOUR = np.stack([GREY, GREY // 2, 255 - GREY], -1)
KINDS = [
    ("a.mp4", "libx264", {}),
    ("fast.mp4", "libx264", {"movflags": "faststart"}),
    ("fragments.mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"}),
    ("a.mov", "mpeg4", {"movflags": "faststart"}),
    ("a.avi", "mjpeg", {}),
    ("b.avi", "mpeg4", {}),
    ("a.mkv", "libx264", {}),
    ("live.webm", "libvpx-vp9", {"live": "1"}),
    ("a.ogv", "libvpx", {}),
    ("a.mts", "libx264", {}),
    ("a.wmv", "wmv2", {}),
    ("a.flv", "flv", {}),
]


def write(path, frames, codec, options=None, pixels=None, given="rgb24", turn=None, start=0):
    with av.open(str(path), "w", options=options) as file:
        stream = file.add_stream(codec, rate=25)
        context = stream.codec_context
        context.height, context.width = frames.shape[1:3]
        context.pix_fmt = pixels or ("yuvj420p" if codec == "mjpeg" else "yuv420p")
        if turn:
            stream.set_display_rotation(turn[0], hflip=turn[1])
        for i, each in enumerate(frames, start):
            frame = av.VideoFrame.from_ndarray(each, given)
            frame.pts = i
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


@pytest.mark.parametrize(("name", "codec", "options"), KINDS)
def test_containers(tmp_path, name, codec, options):
    path = write(tmp_path / name, COLOUR, codec, options)
    with av.open(path) as file:
        expected = np.stack([frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)])
    assert len(expected) == N
    for source, lazy in (path, False), (path, True), (path.read_bytes(), False):
        picture = gpuseg.read(source, lazy=lazy)
        assert (picture.depth, picture.shape, files.is_on_demand(picture)) == (1, GREY.shape, lazy)
        np.testing.assert_array_equal(picture.pixels[20:22], expected[20:22])
        np.testing.assert_array_equal(picture.pixels, expected)
    with pytest.raises(TooLarge):
        gpuseg.read(path, max_pixels=GREY.size // 2)
    data = path.read_bytes()
    for share in 0.1, 0.5, 0.9:
        with pytest.raises(ReadError, match="truncated"):
            gpuseg.read(data[: int(len(data) * share) | 1])


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "ffv1"), ("a.avi", "mjpeg")])
def test_an_unfinished_copy_is_refused(tmp_path, name, codec):
    data = write(tmp_path / name, COLOUR, codec).read_bytes()
    with pytest.raises(ReadError, match="truncated"):
        gpuseg.read(data[: len(data) * 2 // 3].ljust(len(data), b"\0"))


def test_frames_are_counted_whatever_the_header_says(tmp_path):
    trimmed = write(tmp_path / "a.mp4", COLOUR, "libx264", start=-5)  # An edit list hides these five.
    data = bytearray(write(tmp_path / "a.avi", COLOUR, "mjpeg").read_bytes())
    data[data.index(b"strh") + 40] = 7
    for lazy in False, True:
        assert np.asarray(gpuseg.read(trimmed, lazy=lazy)).shape[0] == N - 5
        assert np.asarray(gpuseg.read(data, lazy=lazy)).shape[0] == N


@pytest.mark.parametrize(
    ("pixels", "given", "bits"),
    [
        ("gray", "gray", 8),
        ("gray10le", "gray10le", 10),
        ("gray16le", "gray16le", 16),
        ("gbrp10le",) * 2 + (10,),
    ],
)
def test_grey_and_depth_are_kept(tmp_path, pixels, given, bits):
    shape = (3, 32, 48, 3) if "gbr" in pixels else (3, 32, 48)
    frames = np.random.default_rng(0).integers(0, 2**bits, shape, np.uint8 if bits == 8 else np.uint16)
    picture = gpuseg.read(write(tmp_path / "a.mkv", frames, "ffv1", None, pixels, given))
    assert (picture.pixels.dtype, picture.peak) == (frames.dtype, 2**bits - 1)
    np.testing.assert_array_equal(picture.pixels, frames)


@pytest.mark.parametrize("turn", [(90, False), (180, False), (-90, False), (0, True), (90, True)])
def test_it_is_upright(tmp_path, turn):
    path = write(tmp_path / "a.mov", COLOUR[:3], "png", None, "rgb24", turn=turn)
    expected = np.rot90(COLOUR[:3], turn[0] // 90, (1, 2))[:, :, :: -1 if turn[1] else 1]
    for lazy in False, True:
        np.testing.assert_array_equal(gpuseg.read(path, lazy=lazy).pixels, expected)


def test_a_long_film_is_decoded_once(tmp_path, monkeypatch):
    starts, decode = [], video._decode
    monkeypatch.setattr(video, "_decode", lambda *args: starts.append(1) or decode(*args))
    monkeypatch.setattr(demand, "BLOCK", 2 * GREY[0].size)
    picture = gpuseg.read(write(tmp_path / "a.mkv", GREY, "ffv1", None, "gray", "gray"), lazy=True)
    np.testing.assert_array_equal(np.concatenate([part.pixels for part in files.parts(picture)]), GREY)
    assert len(starts) == 1


@pytest.mark.parametrize("text", ["ffconcat version 1.0\nfile a.mp4\n", "#EXTM3U\n#EXTINF:1,\na.mp4\n"])
def test_a_playlist_in_disguise_is_not_followed(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    write("a.mp4", COLOUR, "libx264")
    for start in b"", b"\0\0\0\x08ftyp\n":
        Path("b.mp4").write_bytes(start + text.encode())
        with pytest.raises(ReadError):
            gpuseg.read("b.mp4")


def test_the_extra_is_named(tmp_path, monkeypatch):
    path = write(tmp_path / "a.mp4", COLOUR, "libx264")
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(ReadError, match=r"gpuseg\[video\]"):
        gpuseg.read(path)
