"""`--decoder gpu` against the CPU reader: with a stand-in for nvImageCodec, and on a real GPU with itself."""

import io
import json
import sys
from enum import Enum
from pathlib import Path
from types import SimpleNamespace

import imagecodecs
import numpy as np
import pytest
from PIL import Image

import gpuseg
from gpuseg import files
from gpuseg.methods.clustering.options import options_of
from gpuseg.methods.clustering.pooling import DatasetSummary


class StandIn:
    """The part of nvImageCodec 0.9 that gpuseg uses, decoding by libjpeg into emulated memory."""

    BackendKind = Enum("BackendKind", "CPU_ONLY GPU_ONLY HYBRID_CPU_GPU HW_GPU_ONLY")
    ColorSpec = Enum("ColorSpec", "SRGB GRAY")

    def __init__(self, cupy):
        self.cupy, self.batches, self.declines = cupy, [], lambda data: False

    def Backend(self, backend_kind):
        return self.BackendKind(backend_kind)

    def DecodeParams(self, apply_exif_orientation=True, color_spec=ColorSpec.SRGB):
        assert not apply_exif_orientation, "the stand-in turns nothing"
        return color_spec

    def CodeStream(self, data):
        assert type(data) is bytes
        width, height = Image.open(io.BytesIO(data)).size
        return SimpleNamespace(data=data, height=height, width=width)

    def Decoder(self, device_id=-1, max_num_cpu_threads=0, backends=None, options=""):
        def decode(srcs, *, images=None, params=None, cuda_stream=0):
            stream = self.cupy.cuda.get_current_stream()
            assert (cuda_stream, device_id) == (stream.ptr, stream.device_id)
            self.batches.append(len(srcs))
            return [self.image(src, params) for src in srcs]

        return SimpleNamespace(decode=decode)

    def image(self, src, space):
        if self.declines(src.data):
            return None
        pixels = imagecodecs.jpeg8_decode(src.data, outcolorspace="RGB" if space.name == "SRGB" else "GRAY")
        return self.cupy.asarray(pixels.reshape(src.height, src.width, -1))


@pytest.fixture
def codec(emulator, monkeypatch):
    import cupy

    from gpuseg.files import gpu_jpeg

    stand_in = StandIn(cupy)
    monkeypatch.setattr(cupy.cuda.Stream, "ptr", property(id), raising=False)
    monkeypatch.setitem(sys.modules, "nvidia.nvimgcodec", stand_in)
    monkeypatch.setattr(gpu_jpeg, "_idle", type(gpu_jpeg._idle)(gpu_jpeg._idle.default_factory))
    return stand_in


def photos(height=40, width=56):
    """Fill `in`, and return the names that the GPU should decode."""
    y, x = np.mgrid[:height, :width]
    inside = (y < height // 2) & (x < width // 3)
    noise = np.random.default_rng(0).integers(0, 12, (height, width, 1))
    colour = Image.fromarray(
        (np.where(inside[..., None], [230, 200, 170], [20, 40, 70]) + noise).astype("u1")
    )
    Path("in").mkdir()
    for turn in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = turn
        colour.save(f"in/turn{turn}.jpg", exif=exif, quality=95)
    colour.convert("L").save("in/grey.jpg")
    colour.convert("L").convert("RGB").save("in/grey_as_rgb.jpg")
    colour.save("in/progressive.jpg", progressive=True)
    Image.fromarray(np.where(inside, 250, 128).astype("u1")).save("in/grey_corner.jpg")
    usual = {path.name for path in Path("in").iterdir()}

    colour.convert("CMYK").save("in/cmyk.jpg")
    colour.save("in/rgb.jpg", keep_rgb=True)
    colour.save("in/png.jpg", "PNG")
    whole = Path("in/turn1.jpg").read_bytes()
    Path("in/cut.jpg").write_bytes(whole[: len(whole) * 3 // 4])
    Path("in/cut_and_closed.jpg").write_bytes(whole[: len(whole) * 3 // 4] + b"\xff\xd9")
    Path("in/header.jpg").write_bytes(whole[:30])
    Path("in/empty.jpg").touch()
    return usual


def read_on_gpu(max_pixels=1 << 30):
    from gpuseg.files.gpu_jpeg import reader_on

    paths = sorted(Path("in").iterdir())
    with reader_on(0) as reader:
        batches = reader.read(paths, max_pixels)
        return {paths[i].name: (p, p.pixels.get()) for batch in batches for i, p in batch.items()}


def check_pictures(usual, tolerance):
    found = read_on_gpu()
    assert set(found) == usual
    for name, (picture, pixels) in found.items():
        expected = gpuseg.read(f"in/{name}")
        assert vars(picture) | {"pixels": pixels.shape} == vars(expected) | {"pixels": expected.pixels.shape}
        assert np.abs(pixels.astype(int) - expected.pixels).mean() <= tolerance, name


def test_pictures_are_the_cpu_readers_and_come_in_batches(desk, codec):
    check_pictures(photos(), 0)
    assert max(codec.batches) > 8
    assert not read_on_gpu(max_pixels=40 * 56 - 1)


@pytest.mark.parametrize(
    "options",
    [
        "--method threshold --device cuda:1 --smooth 1 --save overlays --save cutouts",
        "--method fcm -k 3 --max-iter 2 --save quantized --save memberships",
        "--method adaptive",
        "--find particles --min-size 2",
        "--model model.json",
    ],
)
def test_a_run_writes_what_it_does_with_the_cpu_reader(desk, codec, options):
    photos(24, 32)
    for turn in (2, 3, 4, 5, 7, 8):
        Path(f"in/turn{turn}.jpg").unlink()
    codec.declines = lambda data: b"\xff\xc2" in data[:200]  # progressive
    pool = DatasetSummary(options_of("kmeans", k=3))
    pool.add(gpuseg.read("in/turn1.jpg"))
    pool.fit().save("model.json")
    desk.segment("--device", "cuda", *options.split(), method=None, out="plain", status=1)
    assert not codec.batches
    desk.segment("--decoder", "gpu", *options.split(), method=None, status=1)
    assert len(codec.batches) > 1
    assert desk.rows() == desk.rows("plain")
    assert desk.rows()["in/turn6.jpg"]["status"] == "ok"
    assert "truncated" in desk.rows()["in/cut_and_closed.jpg"]["error"]
    ours, plain = desk.files(), desk.files("plain")
    assert json.loads(ours["run.json"])["settings"]["decoder"] == "gpu"
    for name in plain.keys() - {"run.json", "report.html"}:
        if name.startswith("memberships"):  # floats, worked out on the device that has the pixels
            np.testing.assert_allclose(*(gpuseg.read(f"{out}/{name}") for out in ("out", "plain")), atol=1e-5)
        else:
            assert ours[name] == plain[name], name
    assert "decoder was gpu" in desk.refusal(*options.split(), method=None)


def test_what_it_lacks_is_named_before_anything_is_written(desk, codec, monkeypatch):
    from gpuseg.backends import selection

    desk.pictures(1)
    assert "--device cpu" in desk.refusal("--decoder", "gpu", "--device", "cpu")
    codec.declines = lambda data: True
    assert "decodes no JPEG" in desk.refusal("--decoder", "gpu")
    monkeypatch.setitem(sys.modules, "nvidia.nvimgcodec", None)
    assert "[jpeg-cuda12]" in desk.refusal("--decoder", "gpu")
    monkeypatch.setattr(selection, "gpu_status", lambda: selection.GpuStatus(0, "CuPy finds no NVIDIA GPU"))
    assert "--decoder gpu needs a GPU" in desk.refusal("--decoder", "gpu")
    assert not Path("out").exists()


@pytest.mark.large
@pytest.mark.parametrize("shape", [(200, 300), (1200, 1600)])  # nvJPEG changes its way at a megapixel
def test_the_real_decoder_agrees_with_the_cpu_reader(desk, cuda, shape):
    pytest.importorskip("nvidia.nvimgcodec")
    check_pictures(photos(*shape), 2)
    desk.segment("--decoder", "gpu", status=1)
    desk.segment(out="plain", status=1)
    for name, row in desk.rows("plain").items():
        assert desk.rows()[name]["error"] == row["error"]
        if row["status"] == "ok":
            ours, plain = (gpuseg.read(f"{out}/{row['mask']}").pixels for out in ("out", "plain"))
            assert (ours == plain).mean() > 0.999, name


def test_roi_clean_up_and_extras_are_those_of_the_cpu(desk, codec, monkeypatch):
    monkeypatch.setattr(
        "gpuseg.runs.loop.SAMPLE_SIZE", 0
    )  # a picture that the report shows is fetched anyway
    grey = np.full((16, 24), 20, np.uint8)
    grey[3:9, 4:20] = 200
    Path("in").mkdir()
    files.write_picture("in/a.jpg", grey)
    files.write_mask("roi.png", np.tile(np.arange(24) < 12, (16, 1)))
    words = "--roi", "roi.png", "--smooth", "1", "--fill-holes", "--regions", "--save", "cutouts"
    desk.segment(*words, "--device", "cpu", out="cpu")
    desk.segment(*words, "--decoder", "gpu")
    ours, theirs = desk.files(), desk.files("cpu")
    assert codec.batches[1:], "nothing was decoded after the trial picture"
    assert all(ours[name] == theirs[name] for name in ("masks/a.png", "cutouts/a.png", "regions.csv"))


def test_photographs_reach_the_decoder_together(desk, codec, monkeypatch):
    monkeypatch.setenv("GPUSEG_THREADS", "2")
    grey = np.random.default_rng(0).integers(1, 120, (16, 48), np.uint8)
    Path("in").mkdir()
    for i in range(12):  # files as large as a camera's, by what follows the picture
        Path(f"in/{i}.jpg").write_bytes(imagecodecs.jpeg8_encode(grey) + bytes(3 << 20))
    assert desk.segment("--decoder", "gpu")["ok"] == 12
    assert [size for size in codec.batches if size > 1] == [6, 6]
