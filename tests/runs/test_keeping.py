"""gpuseg never destroys bytes that it did not write, and an unchanged input keeps its outputs."""

import csv
import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from test_faults import before_rename
from typer.testing import CliRunner

import gpuseg
from gpuseg.cli import app
from gpuseg.runs.errors import RunError
from gpuseg.runs.jobs import readers
from gpuseg.runs.jobs.scale import SIZE_COLUMNS


def retouch(path):
    mask = imagecodecs.png_decode(Path(path).read_bytes())
    mask[0] = 255 - mask[0]
    Path(path).write_bytes(imagecodecs.png_encode(mask))
    return Path(path).read_bytes()


def mask_of(desk, path):
    return Path("out", desk.rows()[path]["mask"]).read_bytes()


def command(*words):
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def edit_journal(change):
    with closing(sqlite3.connect("out/.gpuseg/journal.sqlite")) as db, db:
        for key, text in db.execute("SELECT key, entry FROM entries").fetchall():
            spaced = json.dumps(json.loads(text))
            db.execute("UPDATE entries SET entry = ? WHERE key = ?", (change(spaced), key))


def edit_manifest(**changes):
    manifest = json.loads(Path("out/run.json").read_text())
    Path("out/run.json").write_text(json.dumps(manifest | changes))


def as_format_1():
    """Format 1 is the same folder without checksums and receipts, whose results.csv has no unused column."""
    with open("out/results.csv", newline="") as stream:
        rows = list(csv.DictReader(stream))
    with open("out/results.csv", "w", newline="") as stream:
        columns = [name for name in rows[0] if name not in ("objects", "debris", "scale", *SIZE_COLUMNS)]
        writer = csv.DictWriter(stream, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    edit_journal(lambda text: json.dumps({k: v for k, v in json.loads(text).items() if "checksum" not in k}))
    shutil.rmtree("out/.gpuseg/receipts")
    edit_manifest(format_version=1, gpuseg_version="0.1.0")


def chmod(desk):
    os.chmod("in/000.png", 0o600)
    return "in"


def hard_links(desk):
    os.link("in/000.png", "backup.png")
    return "in"


def copy_without_times(desk):
    shutil.copytree("in", "disk", copy_function=shutil.copyfile)
    shutil.rmtree("in")
    return "disk"


def out_and_back(desk):
    os.rename("in/000.png", "away.png")
    assert desk.segment()["gone"] == 1
    os.rename("away.png", "in/000.png")
    return "in"


def unplugged(desk):
    os.rename("in/000.png", "away.png")
    os.symlink("../disk.png", "in/000.png")
    assert desk.segment(status=1)["failed"] == 1 and desk.rows()["in/000.png"]["status"] == "failed"
    os.rename("away.png", "disk.png")
    return "in"


def half_copied(desk):
    whole = Path("in/000.png").read_bytes()
    Path("in/000.png").write_bytes(whole[:50])
    desk.segment(status=1)
    Path("in/000.png").write_bytes(whole)
    return "in"


def twin(desk):
    desk.picture("in/000.tif")
    return "in"


def stand_in(desk):
    os.rename("in/000.png", "away.png")
    desk.picture("in/000.jpg")
    desk.segment()
    os.rename("away.png", "in/000.png")
    return "in"


@pytest.mark.parametrize("old", [False, True], ids=["format 2", "format 1"])
@pytest.mark.parametrize(
    "event", [chmod, hard_links, copy_without_times, out_and_back, unplugged, half_copied, twin, stand_in]
)
def test_an_unchanged_input_keeps_its_retouched_mask(desk, event, old):
    desk.pictures(2)
    desk.segment()
    if old:
        as_format_1()
    mine = retouch("out/masks/000.png")
    folder = event(desk)
    summary = desk.segment(inputs=[folder])
    assert (summary["replaced"], summary["failed"]) == (0, 0) and not os.path.exists("out/set-aside")
    assert mask_of(desk, f"{folder}/000.png") == mine
    assert json.loads(Path("out/run.json").read_text())["format_version"] == 2
    assert desk.segment(inputs=[folder])["segmented"] == 0


def test_format_1_notices_an_edit_of_the_same_size_and_time(desk):
    os.mkdir("in")
    np.save("in/a.npy", np.eye(9, dtype=np.uint8) * 200)
    desk.segment()
    as_format_1()
    mine, before = retouch("out/masks/a.png"), os.stat("in/a.npy")
    Path("out/results.csv").write_bytes(table := Path("out/results.csv").read_bytes() + b"my note\r\n")
    np.save("in/a.npy", np.tri(9, dtype=np.uint8) * 100)
    os.utime("in/a.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert desk.segment()["replaced"] == 1
    assert desk.files("out/set-aside").items() >= {"masks/a.png": mine, "results.csv": table}.items()
    assert gpuseg.read("out/masks/a.png").pixels.sum() == 45 * 255


@pytest.mark.parametrize("shift", range(1, 6))
def test_format_1_notices_an_input_whose_pixels_only_moved(desk, shift):
    os.mkdir("in")
    image = np.pad(np.full((21, 31), 200, np.uint8), ((10, 33), (10, 39)), constant_values=30)
    np.save("in/a.npy", image)
    desk.segment()
    as_format_1()
    np.save("in/a.npy", moved := np.roll(image, shift, 0))
    assert desk.segment()["replaced"] == 1
    assert np.array_equal(gpuseg.read("out/masks/a.png").pixels != 0, moved == 200)


def test_outputs_follow_inputs_that_swap_names(desk):
    desk.pictures(2)
    desk.segment("--save", "overlays")
    mine, other = retouch("out/masks/000.png"), mask_of(desk, "in/001.png")
    for old, new in [("000", "x"), ("001", "000"), ("x", "001")]:
        os.rename(f"in/{old}.png", f"in/{new}.png")
    assert desk.segment()["already_done"] == 2
    assert desk.files("out/masks") == {"000.png": other, "001.png": mine}


def test_a_second_card_is_announced_and_spares_retouched_masks(desk):
    desk.pictures(3)
    desk.segment()
    mine = retouch("out/masks/000.png")
    desk.pictures(3)
    text = command("segment", "in", "-o", "out", "--method", "threshold")
    assert "because their input changed: 3" in text and f"{Path('out/set-aside')}: 1" in text
    assert desk.files("out/set-aside") == {"masks/000.png": mine}
    desk.check()
    assert desk.segment()["set_aside"] == 0


@pytest.mark.parametrize("is_read_once", [True, False])
def test_an_input_that_changes_while_it_is_segmented_is_done_again(desk, monkeypatch, is_read_once):
    desk.pictures(1)
    read = readers.read_with_content

    def read_and_change(*arguments):
        picture, content = read(*arguments)
        desk.picture("in/000.png", (20, 20))
        return picture, content if is_read_once else None

    with monkeypatch.context() as patch:
        patch.setattr(readers, "read_with_content", read_and_change)
        desk.segment()
    assert desk.segment()["replaced"] == 1
    desk.check()


def test_overwrite_sets_the_users_truth_aside(desk):
    desk.picture("set/images/a.png")
    desk.picture("set/masks/a.png")
    truth = Path("set/masks/a.png").read_bytes()
    assert "set-aside" in desk.refusal(inputs=["set/images"], out="set")
    assert desk.segment("--overwrite", inputs=["set/images"], out="set")["set_aside"] == 1
    assert desk.segment("--overwrite", inputs=["set/images"], out="set")["set_aside"] == 0
    mine = retouch("set/masks/a.png")
    desk.segment("--overwrite", inputs=["set/images"], out="set")
    assert desk.files("set/set-aside") == {"masks/a.png": truth, "masks/a~2.png": mine}
    assert desk.segment(inputs=["set"], out="other")["images"] == 1


@pytest.mark.parametrize("more", [(), ("--overwrite",)])
@pytest.mark.parametrize("name", ["results.csv", "regions.csv", "report.html", "run.json"])
def test_an_edited_document_is_set_aside(desk, name, more):
    desk.pictures(1)
    desk.segment("--regions")
    Path("out", name).write_bytes(mine := Path("out", name).read_bytes() + b"\n")
    assert desk.segment("--regions", *more)["set_aside"] == 1
    assert desk.files("out/set-aside") == {name: mine}


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_a_retouch_between_a_kill_and_the_resume_is_kept(desk):
    desk.pictures(4)
    with desk.start(prelude=before_rename("masks/003.png", "os.kill(os.getpid(), signal.SIGKILL)")) as run:
        assert run.wait() < 0
    mine = retouch("out/masks/002.png")
    os.chmod("in/002.png", 0o600)
    desk.segment()
    assert mask_of(desk, "in/002.png") == mine
    desk.segment("--overwrite")
    assert desk.files("out/set-aside") == {"masks/002.png": mine}


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_the_resume_reports_what_a_killed_run_replaced(desk):
    desk.pictures(2)
    desk.segment()
    retouch("out/masks/000.png")
    desk.pictures(2)
    with desk.start(prelude=before_rename("masks/001.png", "os.kill(os.getpid(), signal.SIGKILL)")) as run:
        assert run.wait() < 0
    summary = desk.segment()
    assert (summary["replaced"], summary["set_aside"]) == (2, 1)


@pytest.mark.parametrize("target", ["../out/masks", "../out/masks/000.png", "../out"])
def test_a_link_into_out_feeds_no_masks_back(desk, target):
    desk.pictures(2)
    os.symlink(target, "in/link.png" if target.endswith(".png") else "in/link")
    for _ in range(2):
        assert desk.segment()["images"] == 2
    desk.check()


@pytest.mark.parametrize(
    "damage",
    [
        {"settings": None},
        {"settings": {"save": ["nope"]}},
        {"folders": 3},
        {"tables": ["../in/000.png"]},
        None,
    ],
)
def test_a_damaged_manifest_is_named_and_overwrite_recovers(desk, damage):
    desk.pictures(2)
    desk.segment(method=None)
    mine = retouch("out/masks/000.png")
    edit_manifest(**damage) if damage else os.truncate("out/run.json", 30)
    assert "run.json cannot be used" in desk.refusal(method=None)
    assert desk.segment("--overwrite", inputs=["."], method=None)["images"] == 2
    assert desk.files("out/set-aside/masks") == {"000.png": mine}


@pytest.mark.parametrize("more", [(), ("--overwrite",)])
@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ('"files"', '"fils"'),
        ('"ok"', '"fine"'),
        ('"width"', '"wide"'),
        ('"row": {', '"row": null, "tables": {'),
        ('"masks/000.png"', '"masks/../../in/000.png"'),
        ("{", ""),
    ],
)
def test_a_damaged_entry_is_made_again(desk, good, bad, more):
    desk.pictures(2)
    desk.segment()
    mine = retouch("out/masks/000.png")
    edit_journal(lambda text: text.replace(good, bad, 1) if "000.png" in text else text)
    assert desk.segment(*more)["segmented"] == 1 + len(more)
    assert desk.files("out/set-aside") == {"masks/000.png": mine}
    desk.check()


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ('"valid_pixels"', '"valid_pixel"'),
        ('"doubt"', '"dout"'),
        ('"worst"', '"wurst"'),
        ('"found": ', '"found": [1], "was": '),
        ('"packed": "', '"packed": "AAAA'),
        ('"columns"', '"colums"'),
    ],
)
def test_an_entry_with_damaged_figures_is_made_again(desk, good, bad):
    desk.pictures(2)
    square = np.pad(np.full((12, 12), 200, np.uint8), 20, constant_values=30)
    Path("in/000.png").write_bytes(imagecodecs.png_encode(square))
    words = ("--find", "particles", "--regions")
    desk.segment(*words, method=None)
    tables = [Path("out", name) for name in ("results.csv", "regions.csv")]
    before = [table.read_bytes() for table in tables]
    edit_journal(lambda text: text.replace(good, bad, 1) if "000.png" in text else text)
    assert desk.segment(*words, method=None)["segmented"] == 1
    assert [table.read_bytes() for table in tables] == before


@pytest.mark.parametrize("root", ["", "{}/in", "{}/i"])
def test_an_input_root_without_its_separator_changes_no_name(desk, root):
    desk.pictures(2)
    desk.segment()
    before = desk.files("out/masks")
    edit_manifest(input_root=root.format(os.path.realpath(".")))
    assert desk.segment()["already_done"] == 2
    assert desk.files("out/masks") == before


def test_a_damaged_journal_is_named_and_overwrite_recovers(desk):
    desk.pictures(1)
    desk.segment()
    mine = retouch("out/masks/000.png")
    Path("out/.gpuseg/journal.sqlite").write_bytes(b"no database" * 99)
    assert "is damaged" in desk.refusal()
    desk.segment("--overwrite")
    assert desk.files("out/set-aside") == {"masks/000.png": mine}
    desk.check()


def test_compare_sets_an_edited_table_aside(desk):
    desk.picture("in/a.png", (40, 40))
    command("compare", "in", "-o", "out")
    Path("out/results.csv").write_bytes(b"mine")
    assert "set-aside: 1" in command("compare", "in", "-o", "out")
    assert desk.files("out/set-aside") == {"results.csv": b"mine"}


def test_evaluate_replaces_only_plain_scores(desk):
    desk.picture("a/x.png")
    words = "evaluate", "a", "b", "--csv", "scores.csv"
    for _ in range(2):
        desk.picture("b/x.png")
        command(*words)
    assert not os.path.exists("set-aside")
    Path("scores.csv").write_bytes(mine := Path("scores.csv").read_bytes().replace(b",ok,", b",ok,blurred"))
    assert "set-aside" in command(*words)
    Path("scores.csv").write_bytes(b"mine")
    command(*words, "--overwrite")
    assert desk.files("set-aside") == {"scores.csv": mine, "scores~2.csv": b"mine"}


def test_fit_sets_another_model_aside(desk):
    desk.pictures(2)
    for _ in range(2):
        command("fit", "in", "-o", "model.json")
    mine = Path("model.json").read_bytes().replace(b"bright", b"dark")
    Path("model.json").write_bytes(mine)
    assert "set-aside" in command("fit", "in", "-o", "model.json")
    assert desk.files("set-aside") == {"model.json": mine}


def test_samples_replaces_no_link(desk):
    os.mkdir("in")
    os.symlink("unplugged.png", "in/coins.png")
    with pytest.raises(RunError, match=r"coins\.png exists"):
        command("samples", "in")
    assert os.listdir("in") == ["coins.png"] and os.path.islink("in/coins.png")
