import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from typer.testing import CliRunner

import gpuseg
from gpuseg import files
from gpuseg.cli import app
from gpuseg.files import demand


def save(path, pixels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    files.write_picture(path, np.asarray(pixels, np.uint8))


def mask(name, out="out"):
    return files.read(f"{out}/masks/{name}").pixels > 0


def objects():
    return list(csv.DictReader(Path("out/regions.csv").read_text().splitlines()))


def phantom(levels, side=48):
    return np.repeat(levels, side // len(levels)) + np.random.default_rng(0).integers(-4, 5, (side, side))


@pytest.mark.parametrize(
    ("method", "words", "options"),
    [
        ("kmeans", "-k auto", {"k": "auto"}),
        ("kmeans", "-k 3 --init optimal", {"k": 3, "init": "optimal"}),
        ("fcm", "-k 3 --spatial 1", {"k": 3, "spatial": 1}),
    ],
)
def test_options_reach_the_method(desk, method, words, options):
    save("in/a.png", image := phantom([30, 120, 220]))
    desk.segment(*words.split(), method=method)
    expected = getattr(gpuseg, method)(image.astype(np.uint8), **options)
    assert (files.read_indices("out/labels/a.png") == expected.labels).all()
    assert desk.rows()["in/a.png"]["k"] == "3"
    assert json.loads(Path("out/run.json").read_text())["settings"].items() >= options.items()
    assert desk.segment(*words.split(), method=method)["already_done"] == 1
    assert next(gpuseg.stream("in", method, **options)).result.k == 3


@pytest.mark.parametrize("words", ["--volume -k 3", "--volume -k auto --foreground dark", "-k auto"])
def test_a_stack_gives_the_same_whether_or_not_it_streams(desk, monkeypatch, words):
    Path("in").mkdir()
    stack = np.uint8(
        [phantom(levels) for levels in ([30, 120], [30, 120, 220], [120, 220], [30, 220], [30, 120])]
    )
    tifffile.imwrite("in/a.tif", stack, photometric="minisblack")
    desk.segment(*words.split(), method="kmeans", out="whole")
    monkeypatch.setattr(demand, "LONG_STACK", 100)
    monkeypatch.setattr(demand, "BLOCK", 2 * 48 * 48)
    desk.segment(*words.split(), method="kmeans")
    assert (mask("a.tif") == mask("a.tif", "whole")).all() and desk.rows() == desk.rows("whole")
    labels = files.read_indices("out/labels/a.tif")
    assert (labels == files.read_indices("whole/labels/a.tif")).all()
    assert labels[2].max() == (2 if "--volume" in words else 1)


@pytest.mark.parametrize("more", [(), ("--cluster", "local")])
def test_clean_up_roi_and_regions(desk, more):
    image = np.zeros((20, 20))
    image[2:9, 2:9], image[4, 4], image[12, 2], image[:, 15:] = 200, 0, 200, 200
    save("in/a.png", image)
    save("in/dish.png", np.tile(np.arange(20) < 14, (20, 1)) * 255)
    words = "--fill-holes", "--min-size", "2", "--roi", "in/dish.png", *more
    assert desk.segment(*words, "--regions", "--save", "cutouts")["images"] == 1
    assert mask("a.png").sum() == 49 == files.read("out/cutouts/a.png").solid.sum()
    assert float(desk.rows()["in/a.png"]["foreground_share"]) == 49 / 280
    [row] = objects()
    assert (row["area"], row["centroid_x"], float(row["mean_intensity"])) == ("49", "5.0", 200 * 48 / 49)


def test_regions_can_be_added_to_a_run_but_replace_no_foreign_file(desk):
    desk.pictures(2)
    desk.segment("--keep-largest")
    Path("out/regions.csv").write_text("mine")
    assert "regions.csv" in desk.refusal("--keep-largest", "--regions")
    Path("out/regions.csv").unlink()
    desk.segment("--keep-largest", "--save", "regions")
    assert desk.segment("--keep-largest")["already_done"] == 2
    assert [int(row["area"]) for row in objects()] == [mask(f"00{i}.png").sum() for i in range(2)]


def test_a_folder_of_rois(desk):
    desk.pictures(3)
    half = np.tile(np.arange(16) < 8, (12, 1))
    save("in/rois/000_roi.png", half)
    save("in/rois/001.png", half[:5])
    assert desk.segment("--roi", "in/rois", status=1)["images"] == 3
    errors = [row["error"] for row in desk.rows().values()]
    assert errors[0] == "" and "sizes differ" in errors[1] and errors[2] == "no roi of this name"
    assert (mask("000.png") == desk.truth["in/000.png"] & half).all()
    assert desk.segment("--roi", "in/rois", status=1)["already_done"] == 1
    save("in/rois/000_roi.png", ~half)
    desk.segment("--roi", "in/rois", status=1)
    assert (mask("000.png") == desk.truth["in/000.png"] & ~half).all()


def test_fit_and_model_take_a_roi(desk):
    save("in/a.png", phantom([20, 90, 160, 250]))
    save("roi.png", np.tile(np.arange(48) < 36, (48, 1)))
    result = CliRunner().invoke(app, ["fit", "in", "-o", "m.json", "-k", "auto", "--roi", "roi.png"])
    assert result.exit_code == 0 and gpuseg.Model.load("m.json").centers.round().tolist() == [20, 90, 160]
    desk.segment("--model", "m.json", "--roi", "roi.png", "--fill-holes", method=None)
    assert np.flatnonzero(mask("a.png").any(0)).tolist() == list(range(24, 36))


@pytest.mark.parametrize(
    ("method", "words", "names"),
    [
        ("kmeans", "--spatial 1", "--spatial fcm"),
        ("fcm", "--volume --spatial 1", "--volume --spatial"),
        ("kmeans", "-k auto --init 1,2", "-k --init"),
        ("kmeans", "--init optimal --color-space ab", "--init --color-space"),
        ("kmeans", "-k many", "-k many"),
        ("kmeans", "--roi nowhere", "--roi nowhere"),
    ],
)
def test_refusals_come_before_any_work(desk, method, words, names):
    desk.pictures(1)
    message = desk.refusal(*words.split(), method=method)
    assert all(name in message for name in names.split()) and not Path("out").exists()


def test_too_large_to_split(desk):
    desk.pictures(1)
    desk.segment("--split", "--max-pixels", "50", status=1)
    assert "--split needs the whole image" in desk.rows()["in/000.png"]["error"]


def test_an_interrupted_fit_promises_nothing(desk):
    desk.pictures(1)
    code = "import signal, gpuseg.cli, gpuseg.runs.fit as f\n"
    code += "f.add_files = lambda *a, **k: signal.raise_signal(signal.SIGINT)\ngpuseg.cli.main()"
    done = subprocess.run([sys.executable, "-c", code, "fit", "in", "-o", "m.json"], capture_output=True)
    assert (done.returncode, done.stderr.strip()) == (130, b"Interrupted.")


@pytest.mark.parametrize("method", ["adaptive", "subject", "fcm"])
def test_every_method_is_confined_cleaned_and_measured(desk, method):
    image = np.full((64, 64, 3), 20)
    image[16:44, 16:44] = 220, 120, 40
    save("in/a.png", image)
    save("roi.png", np.tile(np.arange(64) < 40, (64, 1)) * 255)
    desk.segment("--roi", "roi.png", "--keep-largest", "--regions", "--save", "overlays", method=method)
    [row] = objects()
    assert not mask("a.png")[:, 40:].any() and int(row["area"]) == mask("a.png").sum()
    assert float(row["mean_red"]) == pytest.approx(image[..., 0][mask("a.png")].mean())


def test_clean_up_goes_through_a_volume(desk):
    desk.picture("in/a.tif", (5, 12, 16))
    desk.picture("in/b.png")
    desk.segment("--volume", "--min-size", "6", "--regions")
    expected = gpuseg.clean(desk.truth["in/a.tif"], min_size=6, volume=True)
    assert (mask("a.tif") == expected).all()
    volumes = [int(row["volume"]) for row in objects() if row["input"] == "in/a.tif"]
    assert volumes == gpuseg.regions(expected, volume=True)["volume"].tolist()
