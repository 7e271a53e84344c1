"""The figures of a row count the right pixels, and files that are no inputs are accounted for."""

import csv
import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from typer.testing import CliRunner

import gpuseg
from gpuseg import files
from gpuseg.cli import app
from gpuseg.files import demand
from gpuseg.runs.errors import RunError
from gpuseg.runs.jobs import banded
from gpuseg.runs.outputs import packing

MASK = np.random.default_rng(0).random((40, 60)) < 0.3
GREY = np.where(MASK, 200, 20).astype(np.uint8)
VALID = np.tri(40, 60, 10, dtype=bool)
FIGURES = ((MASK & VALID).sum() / VALID.sum(), VALID.sum())


def figures(row):
    return float(row["foreground_share"]), int(row["valid_pixels"])


def command(*words):
    return CliRunner().invoke(app, list(words), catch_exceptions=False).stdout


def table(path):
    with open(path, newline="") as stream:
        return list(csv.DictReader(stream))


def make_large(monkeypatch):
    for name in ("LARGE_PLANE", "LONG_STACK", "BLOCK"):
        monkeypatch.setattr(demand, name, 1000)


@pytest.fixture
def partly_valid(desk):
    os.mkdir("in")
    Image.fromarray(np.dstack([GREY, VALID * np.uint8(255)])).save("in/alpha.png")
    tifffile.imwrite("in/nodata.tif", GREY * VALID, extratags=[(42113, "s", 0, "0")])
    tifffile.imwrite("in/sidecar.tif", GREY, tile=(16, 16))
    tifffile.imwrite("in/sidecar.tif.msk", VALID * np.uint8(255), compression="zlib", rowsperstrip=7)
    tifffile.imwrite("in/sidecar.tif.ovr", GREY[::2, ::2])


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("words", [(), ("--volume",)])
def test_the_share_is_of_the_valid_pixels(desk, partly_valid, monkeypatch, large, words):
    np.save("in/nan.npy", np.where(VALID, GREY, np.nan))
    np.save("in/stack.npy", np.where(VALID, [GREY, GREY], np.inf))
    if large:
        make_large(monkeypatch)
    assert desk.segment(*words)["passed_over"] == {"sidecar": 1}
    rows = desk.rows()
    assert figures(rows.pop("in/stack.npy")) == (FIGURES[0], 2 * FIGURES[1])
    assert [figures(row) for row in rows.values()] == [FIGURES] * 4


def test_a_model_and_a_stream_count_them_too(desk, partly_valid):
    assert "files passed over: 1 sidecar" in command("fit", "in", "-o", "m.json", "--method", "threshold")
    desk.segment("--model", "m.json", method=None)
    assert {figures(row) for row in desk.rows().values()} == {FIGURES}
    for _, result, _ in gpuseg.stream("in", "threshold"):
        np.testing.assert_array_equal(result.mask, MASK & VALID)
        assert (result.foreground_share, result.valid_pixels) == FIGURES


def test_a_result_has_the_same_figures(device):
    batch = gpuseg.threshold(np.stack([GREY, GREY]), roi=np.stack([VALID, VALID & False]), device=device)
    assert batch.foreground_share.tolist() == [FIGURES[0], 0]
    assert batch.valid_pixels.tolist() == [FIGURES[1], 0]
    volume = gpuseg.threshold(np.where(VALID, [GREY, GREY], np.nan), volume=True, device=device)
    assert (volume.foreground_share, volume.valid_pixels) == (FIGURES[0], 2 * FIGURES[1])


def test_a_comparison_counts_them_too(desk, partly_valid, monkeypatch):
    monkeypatch.setattr("gpuseg.runs.compare.GUESSES", ())
    monkeypatch.setattr("gpuseg.runs.compare.METHOD_NAMES", ("threshold",))
    command("compare", "in/sidecar.tif", "-o", "out")
    [row] = [row for row in table("out/results.csv") if row["method"] == "threshold"]
    assert figures(row) == FIGURES


@pytest.mark.parametrize("large", [False, True])
def test_a_black_collar_is_no_part_of_the_share(desk, monkeypatch, large):
    y, x = np.mgrid[:200, :300]
    spots = np.hypot(y % 40 - 20, x % 50 - 25) < 9
    noise = np.random.default_rng(0).normal(0, 3, spots.shape)
    os.mkdir("in")
    np.save("in/a.npy", np.pad(np.where(spots, 220, 110) + noise, 50).astype(np.uint8))
    if large:
        make_large(monkeypatch)
    desk.segment("--find", "particles", method=None)
    assert figures(desk.rows()["in/a.npy"]) == pytest.approx((spots.mean(), spots.size), rel=0.05)
    result = gpuseg.segment(files.read("in/a.npy"), find="particles")
    assert (result.foreground_share, result.valid_pixels) == figures(desk.rows()["in/a.npy"])


def as_first_release(size):
    with closing(sqlite3.connect("out/.gpuseg/journal.sqlite")) as journal, journal:
        for key, text in journal.execute("SELECT * FROM entries").fetchall():
            entry = json.loads(text)
            entry["row"]["foreground_share"] *= entry["row"].pop("valid_pixels") / size
            del entry["row"]["exif_orientation"]
            journal.execute("UPDATE entries SET entry = ? WHERE key = ?", (json.dumps(entry), key))


def test_shares_of_all_pixels_are_counted_again_or_left_blank(desk):
    os.mkdir("in")
    for name in ("in/a.png", "in/b.png"):
        Image.fromarray(GREY).save(name)
    files.write_mask("roi.png", VALID)
    desk.segment("--roi", "roi.png")
    masks = desk.files("out/masks")
    as_first_release(MASK.size)
    assert desk.segment("--roi", "roi.png", inputs=["in/a.png"])["segmented"] == 0
    assert figures(desk.rows()["in/a.png"]) == FIGURES
    assert desk.rows()["in/b.png"]["foreground_share"] == ""
    assert desk.segment("--roi", "roi.png")["segmented"] == 0
    assert [figures(row) for row in desk.rows().values()] == [FIGURES] * 2
    assert desk.files("out/masks") == masks


def test_a_changed_mask_file_is_a_changed_input(desk, partly_valid):
    assert desk.segment(inputs=sorted(map(str, Path("in").iterdir())))["segmented"] == 3
    tifffile.imwrite("in/sidecar.tif.msk", np.ones_like(GREY))
    assert desk.segment()["segmented"] == 1
    assert figures(desk.rows()["in/sidecar.tif"]) == (MASK.mean(), MASK.size)
    tifffile.imwrite("in/sidecar.tif.msk", np.ones((5, 7), np.uint8))
    desk.segment(status=1)
    assert "sidecar.tif.msk is 7 x 5 pixels" in desk.rows()["in/sidecar.tif"]["error"]


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("turn", [1, 3, 6, 7])
def test_a_mask_file_turns_with_its_image(desk, monkeypatch, lazy, turn):
    make_large(monkeypatch)
    tifffile.imwrite("a.tif", GREY * VALID, tile=(16, 16), extratags=[(274, "H", 1, turn)])
    tifffile.imwrite("a.tif.msk", VALID, tile=(32, 32))
    picture = files.read("a.tif", lazy=lazy)
    assert picture.orientation == turn
    np.testing.assert_array_equal(picture.valid[:], picture.pixels[:] > 0)


def test_the_turn_of_a_photograph_is_in_its_row(desk):
    os.mkdir("in")
    for turn in (1, 6, 9):
        exif = Image.Exif()
        exif[274] = turn
        Image.fromarray(GREY).save(f"in/{turn}.jpg", exif=exif)
    Image.fromarray(GREY.astype(np.float32)).save("in/bottom up.pfm")
    desk.segment()
    assert [row["exif_orientation"] for row in desk.rows().values()] == ["1", "6", "1", "1"]


def test_files_that_are_passed_over_are_counted_by_kind(desk):
    desk.picture("in/a.png")
    for name in ("a.svg", "b.SVG", "c.mp4", "notes.txt", "b.pgw", ".DS_Store"):
        Path("in", name).write_text("no picture")
    desk.segment(out="in/out")
    assert desk.segment(out="in/out")["passed_over"] == {"vector": 2, "video": 1, "other": 1, "sidecar": 1}
    assert "files passed over: 2 vector, " in command(
        "segment", "in", "-o", "in/out", "--method", "threshold"
    )
    os.remove("in/a.png")
    os.remove("in/c.mp4")  # With no still image beside it, it would be an input.
    assert "files passed over: 2 vector, " in desk.refusal()


ONLY_LOCAL = (
    *(
        "segment in -o out --roi @",
        "compare in -o @",
        "compare in -o out --truth @",
        "fit in -o @",
        "samples @",
    ),
    *("evaluate @ in", "evaluate in @", "evaluate in in --csv @"),
)
REMOTE_TOO = ("segment in -o @", "segment @ -o out", "segment in -o out --model @", "mammogram in -o @")


@pytest.mark.parametrize(
    "call, address",
    [
        *((call, address) for call in ONLY_LOCAL for address in ("s3://bucket/out", "zip::s3://b/a")),
        *(
            (call, address)
            for call in (*ONLY_LOCAL, *REMOTE_TOO)
            for address in ("gs:/bucket/out", "me@host:out")
        ),
    ],
)
def test_an_address_is_refused(desk, call, address):
    desk.picture("in/a.png")
    with pytest.raises(RunError, match=f"^{address} is an address"):
        command(*call.replace("@", address).split())
    assert os.listdir() == ["in"]


@pytest.mark.parametrize("again", [GREY[:2], GREY[::-1]], ids=["shorter", "as long"])
@pytest.mark.parametrize("save, name", [(np.save, "in/a.npy"), (tifffile.imwrite, "in/a.tif")])
def test_a_large_file_that_is_saved_again_is_one_failed_row(desk, monkeypatch, save, name, again):
    desk.picture("in/b.png")
    save(name, GREY)
    os.utime(name, (0, 0))
    make_large(monkeypatch)
    write_bands = banded.write_bands
    monkeypatch.setattr(banded, "write_bands", lambda *args, like: save(name, again) or write_bands(*args))
    assert desk.segment(status=1)["ok"] == 1
    assert desk.rows()[name]["error"] == "the file changed while it was being read"
    assert os.listdir("out/masks") == ["b.png"]


def test_packed_regions_are_those_of_the_library(desk, monkeypatch):
    monkeypatch.setattr(packing, "_ROWS", 10)
    os.mkdir("in")
    name = 'in/a, "null".png'
    Image.fromarray(GREY).save(name)
    desk.segment("--regions")
    assert desk.segment("--regions")["already_done"] == 1
    rows, expected = table("out/regions.csv"), gpuseg.regions(MASK, GREY)
    assert {(row["input"], row["mean_red"]) for row in rows} == {(name, "")}
    for column in expected.keys() - {"image"}:
        np.testing.assert_array_equal([float(row[column] or "nan") for row in rows], expected[column])


def test_a_block_serves_other_columns_too():
    [block] = packing.pack_table({"a": np.array([1, 2]), "b": np.array([0.5, np.nan])}, ("a", "b"))
    assert packing.lines_of(block, ("b", "c", "a")) == "0.5,,1\n,,2"
