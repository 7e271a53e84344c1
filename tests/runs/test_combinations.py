"""Options together, on every kind of input, however the run is split up."""

import os
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from gpuseg import files
from gpuseg.cli import app
from gpuseg.runs.executors.local import LocalExecutor

EXTRAS = ("--save", "overlays", "--save", "quantized", "--save", "cutouts", "--regions")
LEFT = np.tile(np.arange(16) < 8, (12, 1))


def assorted():
    """Fill `in`; `in/grey` holds what one model can take."""
    Path("in/grey").mkdir(parents=True)
    grey = np.random.default_rng(0).integers(10, 40, (3, 40, 56), np.uint8)
    grey[:, 8:25, 10:50] += 150
    grey[2] = 7
    colour = np.stack([grey, grey // 2, 255 - grey], -1)
    floats = np.where(grey == 10, np.nan, grey).astype(np.float32)
    for name, pixels in {"grey/a.png": grey[0], "grey/b.tif": grey, "floats.tif": floats}.items():
        files.write_picture(f"in/{name}", pixels)
    holed = np.dstack([grey[0], (grey[1] > 15) * np.uint8(255)])
    for name, pixels in {"grey/holed.png": holed, "colour.png": colour[0], "colours.tif": colour}.items():
        files.write_picture(f"in/{name}", pixels, -1)
    files.write_mask("roi.png", np.tile(np.arange(56) < 40, (40, 1)))


@pytest.mark.parametrize(
    "words",
    [
        "--method threshold --volume --smooth 1 --roi roi.png --fill-holes",
        "-k auto --volume --enhance --min-size 3",
        "--method fcm -k auto --save memberships --roi roi.png --keep-largest",
        "--method adaptive --smooth 1 --roi roi.png --fill-holes",
    ],
)
def test_extras_added_to_a_damaged_run_equal_those_of_one_run(desk, words):
    assorted()
    desk.segment(*words.split(), *EXTRAS, method=None, out="once")
    desk.segment(*words.split(), method=None)
    os.remove("out/masks/grey/b.tif")
    desk.segment(*words.split(), *EXTRAS, method=None)
    assert desk.segment(*words.split(), method=None)["segmented"] == 0
    assert desk.files() == desk.files("once")


@pytest.mark.parametrize("way", ["processes", "dask"])
def test_workers_take_a_model_with_roi_clean_up_and_extras(desk, monkeypatch, way):
    assorted()
    assert CliRunner().invoke(app, ["fit", "in/grey", "-o", "m.json", "-k", "auto"]).exit_code == 0
    words = "--model", "m.json", "--roi", "roi.png", "--keep-largest", "--device", "cpu"
    call = {"method": None, "inputs": ["in/grey"]}
    desk.segment(*words, *EXTRAS, **call, out="alone")
    desk.segment(*words, **call)
    monkeypatch.setenv("GPUSEG_THREADS", "2")
    monkeypatch.setattr(LocalExecutor, "_adapt", lambda self, _: setattr(self, "_n_processes", 2))
    desk.segment(*words, *EXTRAS, *(["--cluster", "local"] if way == "dask" else []), **call)
    ours, theirs = desk.files(), desk.files("alone")
    assert {name for name in ours | theirs if ours.get(name) != theirs.get(name)} <= {
        "run.json",
        "report.html",
    }


@pytest.mark.parametrize("part", ["in/sub", "in/sub/a.png"])
def test_a_part_of_the_inputs_keeps_its_rois(desk, part):
    Path("rois/sub").mkdir(parents=True)
    for name, roi in ("a.png", LEFT), ("sub/a.png", ~LEFT):
        desk.picture(f"in/{name}")
        files.write_mask(f"rois/{name}", roi)
        desk.truth[f"in/{name}"] &= roi
    desk.segment("--roi", "rois")
    summary = desk.segment("--roi", "rois", inputs=[part])
    desk.check()
    assert summary["already_done"] == 1
