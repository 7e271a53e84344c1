"""A run into a folder that already holds something loses nothing."""

import json
import os
import random
import shutil
from pathlib import Path

import pytest

from gpuseg.runs.outputs.naming import bases, fold


def test_a_rerun_does_only_what_changed_or_is_missing(desk):
    desk.pictures(8)
    desk.segment()
    table = Path("out/results.csv").read_bytes()
    assert desk.segment("--foreground", "bright")["segmented"] == 0  # a default, spelled out
    assert Path("out/results.csv").read_bytes() == table

    before = os.stat("in/000.png")
    desk.picture("in/000.png")
    os.utime("in/000.png", ns=(before.st_atime_ns, before.st_mtime_ns))
    desk.picture("in/001.png", (2, 12, 16))
    desk.picture("in/new.png")
    os.unlink("out/masks/002.png")
    os.truncate("out/masks/003.png", 40)
    summary = desk.segment()
    assert (summary["segmented"], summary["already_done"]) == (5, 4)
    assert set(desk.check().values()) == {f"masks/{name}" for name in desk.files("out/masks")}


def test_a_retouched_mask_is_kept(desk):
    desk.pictures(1)
    desk.segment()
    desk.picture("out/masks/000.png", (30, 30))
    before = desk.files("out/masks")
    desk.segment()
    assert desk.files("out/masks") == before


def test_save_adds_what_is_missing_and_keeps_the_masks(desk):
    desk.pictures(2)
    desk.segment("--save", "overlays", "--save", "cutouts", out="clean")
    desk.segment()
    desk.picture("out/masks/000.png", (30, 30))
    masks = desk.files("out/masks")
    desk.segment("--save", "overlays")
    desk.segment("--save", "cutouts")
    os.unlink("out/overlays/000.png")
    assert desk.segment()["segmented"] == 1
    assert desk.files("out/masks") == masks and desk.rows() == desk.rows("clean")
    assert all(desk.files(f"out/{name}") == desk.files(f"clean/{name}") for name in ("overlays", "cutouts"))
    desk.segment("--overwrite")
    assert desk.files("out/masks") == desk.files("clean/masks") and not desk.files("out/overlays")


def test_an_input_that_breaks_loses_its_outdated_mask(desk):
    desk.pictures(2)
    desk.segment()
    Path("in/000.png").write_bytes(b"")
    desk.segment(status=1)
    assert list(desk.files("out/masks")) == ["001.png"]


def test_other_settings_need_overwrite_which_spares_the_users_files(desk):
    desk.pictures(2)
    desk.segment("-k", "3", "--save", "overlays", method="kmeans")
    Path("out/labels/mine.png").write_text("mine")
    before = desk.files()
    assert "k was 3, now 4" in desk.refusal("-k", "4", "--save", "overlays", method="kmeans")
    assert "--overwrite" in desk.refusal()
    assert desk.files() == before

    desk.segment("--overwrite")
    desk.check()
    assert [name for name in desk.files() if name.startswith(("labels", "overlays"))] == ["labels/mine.png"]
    assert desk.segment("--overwrite")["segmented"] == 2


def test_a_newer_format_is_refused(desk):
    desk.pictures(1)
    desk.segment()
    manifest = json.loads(Path("out/run.json").read_text())
    Path("out/run.json").write_text(json.dumps(manifest | {"format_version": 99}))
    assert "format_version was 99" in desk.refusal()


@pytest.mark.parametrize("name", ["masks/000.png", "results.csv", "run.json", "report.html"])
def test_a_file_that_gpuseg_did_not_write_is_replaced_only_on_request(desk, name):
    desk.pictures(1)
    os.makedirs("out/masks")
    Path("out", name).write_text("mine")
    assert name in desk.refusal()
    assert desk.files() == {name: b"mine"}
    desk.segment("--overwrite")
    desk.check()


def test_no_input_is_overwritten(desk):
    desk.picture("in/a.png")
    desk.picture("in/masks/a.png")
    before = desk.files("in")
    assert "in/masks/a.png" in desk.refusal("--overwrite", out="in")
    assert "in/masks/a.png" in desk.refusal("--overwrite", inputs=["in/masks"], out="in")
    os.makedirs("out/masks")
    os.symlink("../../in/masks", "out/masks/masks")
    assert "in/masks/a.png" in desk.refusal("--overwrite")
    assert desk.files("in") == before


@pytest.mark.parametrize("out", ["in", "in/out"])
def test_outputs_inside_the_input_folder_are_not_read_back(desk, out):
    desk.pictures(2)
    desk.segment("--save", "overlays", out="in/earlier")
    for _ in range(2):
        assert desk.segment(out=out)["images"] == 2
    desk.check(out)


def test_links_are_followed_once(desk):
    desk.picture("in/sub/a.png")
    desk.picture("elsewhere/b.png")
    for target, link in [
        ("..", "sub/up"),
        ("..", "parent"),
        ("sub", "alias"),
        ("self", "self"),
        ("../elsewhere", "far"),
    ]:
        os.symlink(target, f"in/{link}")
    desk.truth["in/far/b.png"] = desk.truth.pop("elsewhere/b.png")
    desk.segment(inputs=["in", "in/sub", "in/sub/a.png"])
    assert list(desk.check().values()) == ["masks/far/b.png", "masks/sub/a.png"]


def test_twins_stay_right_as_they_come_and_go(desk):
    desk.picture("in/a.jpg")
    desk.segment()
    desk.picture("in/a.png")
    desk.segment()
    assert desk.check() == {"in/a.jpg": "masks/a.jpg.png", "in/a.png": "masks/a.png.png"}
    assert not Path("out/masks/a.png").exists()

    os.unlink("in/a.jpg")
    del desk.truth["in/a.jpg"]
    assert desk.segment()["gone"] == 1
    assert desk.check() == {"in/a.png": "masks/a.png"}
    assert Path("out/masks/a.jpg.png").exists()  # it could not be made again


def test_the_same_name_under_two_folders(desk):
    desk.picture("mon/a.png")
    desk.picture("tue/a.png")
    desk.segment(inputs=["mon", "tue"], out="together")
    assert list(desk.check("together").values()) == ["masks/mon/a.png", "masks/tue/a.png"]

    desk.segment(inputs=["mon"])
    shutil.rmtree("mon")
    assert desk.segment(inputs=["tue"])["renamed"] == 1
    assert list(desk.check().values()) == ["masks/a.png", "masks/a.png.png"]


def test_a_call_on_part_of_the_inputs_leaves_the_rest_as_it_is(desk):
    for path in ("in/top.png", "in/sub/a.jpg", "in/sub/a.png"):
        desk.picture(path)
    desk.segment("--save", "overlays")
    masks = desk.check()
    shutil.rmtree("out/overlays")
    assert desk.segment("--save", "overlays", inputs=["in/sub/a.jpg"])["renamed"] == 0
    assert desk.check() == masks


def test_a_moved_input_folder_is_recognised(desk):
    desk.pictures(3)
    desk.segment()
    os.rename("in", "moved")
    desk.truth = {path.replace("in/", "moved/"): mask for path, mask in desk.truth.items()}
    assert desk.segment(inputs=["moved"])["already_done"] == 3
    assert desk.check()["moved/000.png"] == "masks/000.png"


def test_awkward_names_get_masks(desk):
    for name in [
        "x" * 251 + ".png",
        "x" * 251 + ".jpg",
        "d.jpg",
        "d.png/e.png",
        "line\nbreak\r.png",
        'a,"b".png',
    ]:
        desk.picture(f"in/{name}")
    desk.segment()
    desk.check()


def test_names_never_collide_on_any_file_system():
    leaves = [
        "a",
        "A",
        "a.png",
        "A.PNG",
        "a.jpg",
        "a.png.png",
        "a.png~2",
        "a.jpg.tif",
        "\u00e9.png",
        "e\u0301.png",
    ]
    names = [folder + leaf for folder in ("", "b/", "B/", "a.tif/") for leaf in leaves]
    pick = random.Random(0)
    for _ in range(200):
        reserved = {fold(name) for name in pick.sample(names, 2)}
        folds = [fold(base) for base in bases(pick.sample(names, pick.randint(1, 20)), reserved)]
        assert len(set(folds)) == len(folds) and reserved.isdisjoint(folds)
        assert "a" not in folds or not any(base.startswith("a.tif/") for base in folds)
