"""Runs on pictures that stay in their files give what runs in memory do."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import ndimage
from skimage import data

import gpuseg
from gpuseg import files
from gpuseg.core import chunking
from gpuseg.files import banded, demand
from gpuseg.methods.targets import pyramid

COINS = data.coins()[::2, ::2]


@pytest.fixture
def shrink(monkeypatch):
    """Call it to make pictures of a few thousand pixels large."""
    monkeypatch.setattr(pyramid, "MAX_FIRST_LEVEL_PIXELS", 5000)
    monkeypatch.setattr(chunking, "MAX_UNCUT_PIXELS", 4000)

    def shrink():
        for name in ("LARGE_PLANE", "LONG_STACK", "BLOCK"):
            monkeypatch.setattr(demand, name, 5000)
        monkeypatch.setattr(banded, "TILE", 48)

    return shrink


@pytest.mark.parametrize("method", ["threshold", "kmeans", "fcm", "adaptive", None])
def test_the_outputs_are_those_made_in_memory(desk, shrink, method):
    os.mkdir("in")
    photo = np.dstack([data.astronaut()[::4, ::4], np.tri(128, k=90, dtype=np.uint8) * 255])
    tifffile.imwrite("in/grey.tif", COINS, tile=(32, 32), compression="zlib")
    tifffile.imwrite("in/photo.tif", photo, tile=(32, 32), extratags=[(274, "H", 1, 7)])
    tifffile.imwrite("in/large planes.tif", np.stack([COINS, COINS[::-1] // 2]))
    np.save("in/long.npy", np.stack([COINS[i : i + 40, :50] for i in range(7)]))
    options = ["-k", "4"] if method in ("kmeans", "fcm") else [] if method else ["--find", "particles"]
    desk.segment(*options, method=method, out="whole")
    shrink()
    desk.segment(*options, method=method)
    for name, row in desk.rows().items():
        expected = desk.rows("whole")[name]
        assert row["mask"].endswith(".tif")
        for folder in ("masks", "labels") if "-k" in options else ("masks",):
            mine, theirs = (r["mask"].replace("masks", folder) for r in (row, expected))
            np.testing.assert_array_equal(
                files.read_indices(f"out/{mine}"), files.read_indices(f"whole/{theirs}")
            )
        for column in ("width", "height", "planes", "foreground_share", "k", "converged", "found", "doubt"):
            assert row[column] == expected[column]
        if method not in ("adaptive", None):
            np.testing.assert_allclose(json.loads(row["centers"]), json.loads(expected["centers"]), atol=1e-3)
    samples = [Path(o, "report.html").read_text().partition("<h2>Sample")[2] for o in ("out", "whole")]
    pictures = [{p.split('"')[0] for p in sample.split("base64,")[1:]} for sample in samples]
    assert pictures[0] == pictures[1] and len(pictures[0]) == 4
    assert desk.segment(*options, method=method)["already_done"] == 4


def test_a_zarr_folder_is_one_input_and_one_output(desk, shrink):
    zarr = pytest.importorskip("zarr")
    shrink()
    array = zarr.create_array("in/a.zarr", data=COINS, chunks=(40, 40))
    assert desk.segment()["segmented"] == 1
    assert desk.rows()["in/a.zarr"]["mask"] == "masks/a.zarr"
    Path("out/masks/.1.zarr.gpuseg-tmp/c").mkdir(parents=True)  # as a killed run leaves it
    manifest = Path("out/run.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"finished": False}))
    assert desk.segment(inputs=["in/a.zarr/"])["already_done"] == 1
    array[:40, :40] = 255
    assert desk.segment()["segmented"] == 1
    assert (zarr.open("out/masks/a.zarr")[:] == gpuseg.threshold(array[:]).mask * 255).all()
    assert os.listdir("out/masks") == ["a.zarr"]


def test_damage_far_into_a_file_fails_that_file_and_leaves_nothing(desk, shrink):
    shrink()
    desk.pictures(1)
    tifffile.imwrite("in/bad.tif", np.stack([COINS[:50, :60]] * 9), compression="zlib")
    with tifffile.TiffFile("in/bad.tif") as tiff, open("in/bad.tif", "r+b") as file:
        file.seek(tiff.pages[-1].dataoffsets[0])
        file.write(bytes(20))
    desk.segment(status=1)
    assert desk.rows()["in/bad.tif"]["error"].startswith("truncated or damaged TIFF")
    assert os.listdir("out/masks") == ["000.png"]


def test_options_that_need_the_whole_image_use_memory_or_say_so(desk, shrink):
    shrink()
    os.mkdir("in")
    np.save("in/a.npy", COINS)
    desk.segment()
    desk.segment("--save", "overlays")
    assert {name for name in desk.files() if "/" in name} == {"masks/a.tif", "overlays/a.png"}
    desk.segment("--smooth", "1", "--max-pixels", "9999", out="other", status=1)
    assert "--smooth needs the whole image" in desk.rows("other")["in/a.npy"]["error"]


def test_a_colour_model_takes_grey_that_was_saved_as_rgb(tmp_path):
    np.save(tmp_path / "a.npy", COINS[..., None].repeat(3, -1))
    model = gpuseg.fit([data.astronaut()[::4, ::4]], k=3)
    bands = model.predict(gpuseg.read(tmp_path / "a.npy", lazy=True)).bands()
    expected = model.predict(gpuseg.read(tmp_path / "a.npy")).labels
    assert (np.concatenate([labels for _, labels, _ in bands]) == expected).all()


def test_fit_reads_on_demand(desk, shrink):
    os.mkdir("in")
    np.save("in/plane.npy", COINS)
    np.save("in/stack.npy", np.stack([COINS[i : i + 40, :50] for i in range(7)]))
    expected = gpuseg.fit("in", k=3).to_dict()
    shrink()
    assert gpuseg.fit("in", k=3).to_dict() == expected


def test_a_run_killed_between_bands_resumes(desk):
    desk.picture("in/a.tif", (6, 12, 16))
    prelude = """if True:
        import os
        from gpuseg.files import banded, demand
        demand.LONG_STACK = demand.BLOCK = 200
        write = banded.BandWriter.write
        banded.BandWriter.write = lambda rows, *band: os._exit(9) if rows.missing < 30 else write(rows, *band)
    """
    with desk.start(prelude=prelude) as process:
        assert process.wait() == 9
    assert [files.is_temporary(name) for name in os.listdir("out/masks")] == [True]
    desk.segment()
    assert desk.check() == {"in/a.tif": "masks/a.tif"} and os.listdir("out/masks") == ["a.tif"]


@pytest.mark.parametrize(
    "options",
    [
        "--fill-holes --min-size 9",
        "--keep-largest --volume",
        "--regions --min-size 3 --drop-border",
        "--regions --volume --pixel-size 2um",
        "--regions --volume --fill-holes --min-size 9",
    ],
)
def test_clean_up_and_regions_are_those_made_in_memory(desk, shrink, options):
    os.mkdir("in")
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(24, 30, 40)), 1).astype(np.float32)
    noise[3, 4:9, 4:9] = np.nan
    tifffile.imwrite("in/plane.tif", COINS, tile=(32, 32))
    tifffile.imwrite("in/large planes.tif", np.stack([COINS, COINS[::-1]]))
    for depth in (1, 2, 12):
        tifffile.imwrite(
            f"in/{depth}.tif", noise.reshape(-1, depth, 30, 40), imagej=True, metadata={"axes": "TZYX"}
        )
    desk.segment(*options.split(), out="whole")
    shrink()
    desk.segment(*options.split())
    for name, row in desk.rows().items():
        expected = desk.rows("whole")[name]
        np.testing.assert_array_equal(
            files.read_indices(f"out/{row['mask']}"), files.read_indices(f"whole/{expected['mask']}")
        )
        for column in ("foreground_share", "valid_pixels", "objects", "foreground_volume_um3"):
            assert row[column] == expected[column]
    if "--regions" in options:
        ours, theirs = (
            np.genfromtxt(f"{out}/regions.csv", delimiter=",", names=True) for out in ("out", "whole")
        )
        assert len(ours) > 20 and ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours.tolist(), theirs.tolist(), atol=1e-9)
