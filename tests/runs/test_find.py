"""`--find`, the expectation of `auto`, doubt in the outputs, and folders of release 0.1.0."""

import base64
import html
import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import tifffile
from skimage import data
from typer.testing import CliRunner

import gpuseg
from gpuseg import files
from gpuseg.cli import app
from gpuseg.files import demand
from gpuseg.methods.targets.guess import GUESSES
from gpuseg.runs import expectation
from gpuseg.runs.expectation import Vote, decide
from gpuseg.runs.outputs.journal import Entry
from gpuseg.runs.pages import doubts
from gpuseg.runs.pages.thumbnails import thumbnail

ROWS, COLUMNS = np.mgrid[:96, :128]


def discs(seed, count=12, radius=6):
    centres = np.random.default_rng(seed).integers(8, (88, 120), (count, 2))
    return np.any([np.hypot(ROWS - y, COLUMNS - x) < radius for y, x in centres], axis=0)


def field(seed, plants=True):
    light = np.random.default_rng(seed).normal(1, 0.15, (*ROWS.shape, 1))
    colours = np.where(plants & discs(seed)[..., None], (60, 150, 40), (125, 95, 65))
    return (colours * light).clip(0, 255).astype(np.uint8)


def cells(seed):
    return (15 + 170 * discs(seed) + np.random.default_rng(seed).normal(0, 3, ROWS.shape)).astype(np.uint8)


def page(seed):
    return np.roll(data.page(), seed, axis=0)


def save(path, pixels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    files.write_picture(path, pixels, -1 if pixels.shape[-1] in (3, 4) else None)


def find(desk, *args, **keywords):
    return desk.segment(*args, method=None, **keywords)


def mask_of(row):
    return files.read_indices(f"out/{row['mask']}") != 0


def manifest():
    return json.loads(Path("out/run.json").read_text())


def unfinish():
    Path("out/run.json").write_text(json.dumps(manifest() | {"finished": False}))


@pytest.mark.parametrize("target", ["auto", *GUESSES, "#c03020"])
def test_masks_and_rows_are_the_librarys(desk, target):
    save("in/a.png", field(0))
    summary = find(desk, "--find", target)
    expected, row = gpuseg.segment(field(0), target), desk.rows()["in/a.png"]
    np.testing.assert_array_equal(mask_of(row), expected.mask)
    assert (row["found"], float(row["doubt"])) == (expected.found, pytest.approx(expected.doubt))
    assert (summary["found"], summary["doubtful"]) == ({expected.found: 1}, expected.doubt >= 0.5)
    assert manifest()["settings"]["find"] == summary["find"] == target


def test_help_names_every_target():
    output = CliRunner().invoke(app, ["segment", "-h"], env={"COLUMNS": "300"}).output
    assert all(name in output.partition("--find")[2].partition("--split")[0] for name in GUESSES)


@pytest.mark.parametrize(
    ("words", "method"),
    [
        ("", "find"),
        ("--fill-holes --smooth 1", "find"),
        ("-k 2 --foreground dark", "kmeans"),
        ("--foreground dark", "adaptive"),
        ("--tile 32", "adaptive"),
    ],
)
def test_the_default_follows_the_options(desk, words, method):
    save("in/a.png", cells(0))
    assert find(desk, *words.split())["method"] == method
    row = desk.rows()["in/a.png"]
    assert bool(row["found"]) == bool(row["doubt"]) == (method != "kmeans")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--find ink --method kmeans", "--find says what to find and --method says how"),
        ("--expect ink --method adaptive", "--expect says what to find"),
        ("--find ink --model m.json", "--find does not go with --model"),
        ("--find ink -k 3", "-k does not go with --find"),
        ("--find auto --tile 8", "--tile does not go with --find"),
        ("--save memberships", "needs --method fcm"),
        ("--find ink --expect nothing", "--expect is for --find auto"),
        ("--find cats", "'vegetation'"),
        ("--expect cats", "'vegetation'"),
    ],
)
def test_wrong_calls_write_nothing(desk, words, message):
    desk.pictures(1)
    assert message in desk.refusal(*words.split(), method=None)
    assert not Path("out").exists()


def test_a_colour_target_fails_only_grey_files(desk):
    save("in/colour.png", field(0)), save("in/grey.png", cells(0))
    assert find(desk, "--find", "vegetation", status=1)["ok"] == 1
    assert "needs RGB" in desk.rows()["in/grey.png"]["error"]


def test_refinements_go_with_a_target(desk):
    save("in/a.png", cells(0))
    files.write_mask("roi.png", COLUMNS < 80)
    words = "--find cells --roi roi.png --enhance --keep-largest --regions --save overlays"
    find(desk, *words.split())
    picture = gpuseg.enhance(gpuseg.Picture(cells(0), valid=COLUMNS < 80, peak=255))
    expected, row = gpuseg.clean(gpuseg.segment(picture, "cells"), keep_largest=True), desk.rows()["in/a.png"]
    np.testing.assert_array_equal(mask_of(row), expected.mask)
    np.testing.assert_array_equal(files.read("out/overlays/a.png").pixels, expected.overlay())
    assert row["found"] == "cells" and len(Path("out/regions.csv").read_text().splitlines()) == 2


@pytest.mark.parametrize("words", ["", "--find ink --min-size 1 --roi roi.png", "--enhance"])
@pytest.mark.parametrize("form", ["png", "tif", "long stack"])
def test_ink_on_a_transparent_ground_is_what_is_half_opaque(desk, monkeypatch, form, words):
    strokes = np.stack([(ROWS + i) % 12 for i in range(3)])
    drawings = np.zeros((*strokes.shape, 4), np.uint8)
    drawings[..., 3] = np.select([strokes == 0, strokes == 1], [255, 60]) * (COLUMNS % 7 < 4)
    files.write_mask("roi.png", ROWS >= 0)
    Path("in").mkdir()
    if form == "long stack":
        monkeypatch.setattr(demand, "LONG_STACK", 1)
        monkeypatch.setattr(demand, "BLOCK", 2 * ROWS.size)
    else:
        drawings = drawings[0]
    if form == "png":
        save("in/a.png", drawings)
    else:
        tifffile.imwrite("in/a.tif", drawings, photometric="rgb", extrasamples=["unassalpha"])
    find(desk, *words.split())
    (row,) = desk.rows().values()
    np.testing.assert_array_equal(mask_of(row), drawings[..., 3] == 255)
    assert row["found"] == "ink"


def test_a_stream_finds_too(desk):
    save("in/a.png", cells(0)), save("in/b.png", field(0))
    assert [each.result.found for each in gpuseg.stream("in")] == ["cells", "vegetation"]
    grey, colour = gpuseg.stream("in", find="red")
    assert "needs RGB" in str(grey.error) and colour.result.found == "red"
    assert "by adaptive" in repr(next(gpuseg.stream("in", tile=32)).result)
    with pytest.raises(ValueError, match="do not go together"):
        gpuseg.stream("in", "kmeans", find="ink")


@pytest.mark.parametrize(
    ("votes", "expected"),
    [
        ([("ink", 0.1, False)], None),
        ([("ink", 0.3, False)] * 2, "ink"),
        ([("ink", 0.3, False)] * 3 + [("cells", 0.3, False)] * 2, None),
        ([("ink", 0.2, False)] * 3 + [("cells", 0.9, False)] * 2, "ink"),
        ([("ink", 0.2, False)] * 3 + [("cells", 0.9, False)] * 3, None),
        ([("ink", 0.3, False)] * 4 + [("particles", 0.3, True)] * 11, "ink"),
        ([("ink", 0.0, False), ("cells", 1.0, False)], None),
        ([("particles", 0.3, True)] * 15, None),
        ([("lines", 1.0, False)] * 5, "lines"),
    ],
)
def test_only_a_clear_majority_is_expected(votes, expected):
    assert decide([Vote(*vote) for vote in votes])[0] == expected


def test_a_folder_settles_what_to_expect_and_keeps_to_it(desk):
    for i in range(4):
        save(f"in/{i}.png", field(i))
    save("in/bare.png", field(9, plants=False))
    Path("in/torn.png").write_bytes(b"\x89PNG")
    output = CliRunner().invoke(app, ["segment", "in", "-o", "out"]).stdout
    assert "Expect:  vegetation (seen in 4 of 5" in output and "Found:   vegetation 5" in output
    assert "--find vegetation" in output and "--expect nothing" in output
    assert manifest()["settings"]["expect"] == "vegetation"
    assert not mask_of(desk.rows()["in/bare.png"]).any()

    Path("in/torn.png").unlink()
    for i in range(40):
        save(f"in/page {i}.png", page(i))
    summary = find(desk)
    assert (summary["expect"], summary["already_done"], summary["segmented"]) == ("vegetation", 5, 40)
    assert summary["found"] == {"ink": 40, "vegetation": 5}
    assert "expect was vegetation, now None" in desk.refusal("--expect", "nothing", method=None)
    unfinish()
    assert find(desk, "--overwrite")["already_done"] == 45
    assert find(desk, "--overwrite")["expect"] == "ink"


def test_the_expectation_reaches_the_library(desk):
    save("in/a.png", np.full((40, 40), 230, np.uint8))
    assert find(desk, "--expect", "ink")["found"] == {"ink": 1}
    assert find(desk)["already_done"] == 1
    unfinish()
    assert find(desk, "--overwrite")["expect"] is None


def test_a_mixed_folder_expects_nothing(desk):
    CliRunner().invoke(app, ["samples", "in"])
    summary = find(desk)
    assert summary["expect"] is manifest()["settings"]["expect"] is None and summary["ok"] == 6
    for path, row in desk.rows().items():
        np.testing.assert_array_equal(mask_of(row), gpuseg.segment(gpuseg.read(path)).mask)


@pytest.mark.parametrize(
    ("count", "words", "budget", "looks"),
    [
        (1, "", 99, 0),
        (45, "", 99, expectation.N_SAMPLED),
        (45, "", 4, 4),
        (3, "--expect nothing", 99, 0),
        (3, "--find ink", 99, 0),
    ],
)
def test_the_sample_is_small_and_spread(desk, monkeypatch, count, words, budget, looks):
    seen, read_one_plane = [], expectation.read_one_plane
    monkeypatch.setattr(
        expectation, "read_one_plane", lambda *args: seen.append(args[0]) or read_one_plane(*args)
    )
    monkeypatch.setattr(expectation, "MAX_SAMPLE_PIXELS", budget * 12 * 16)
    desk.pictures(count)
    find(desk, *words.split())
    assert len(seen) == looks
    assert not looks or (min(seen) < "in/010" and max(seen) > "in/035")


def test_the_sample_passes_over_large_files(desk, monkeypatch):
    monkeypatch.setattr(expectation, "MAX_FILE_PIXELS", 1000)
    for i in range(3):
        save(f"in/{i}.png", field(i))
    summary = find(desk)
    assert (summary["expect"], summary["ok"]) == (None, 3)


def doubtful_cards():
    """The name, the two pictures and the option of each card in the report's first section."""
    section = Path("out/report.html").read_text().split("<h2>")[1]
    assert section.startswith("Doubtful masks")
    return [
        (card.partition("<")[0], re.findall('base64,([^"]*)', card), html.unescape(option))
        for card in section.split('class="name">')[1:]
        for option in re.findall("<code>([^<]*)", card)
    ]


@pytest.mark.parametrize(
    "words", ["--expect nothing", "--find particles", "--find cells", "--method adaptive"]
)
def test_the_report_opens_with_the_most_doubtful_beside_their_rivals(desk, monkeypatch, words):
    monkeypatch.setattr(doubts, "DOUBTFUL", 0)
    monkeypatch.setattr(doubts, "SAMPLE_SIZE", 3)
    for i, image in enumerate([field(0), cells(0), page(0), data.coins(), cells(1)]):
        save(f"in/{i}.png", image)
    Path("in/empty.png").touch()
    assert find(desk, *words.split(), "--min-size", "9", status=1)["doubtful"] == 5
    rows = {path: row for path, row in desk.rows().items() if row["found"]}
    cards = doubtful_cards()
    assert [name for name, *_ in cards] == sorted(rows, key=lambda path: -float(rows[path]["doubt"]))[:3]
    for name, pictures, option in cards:
        picture = gpuseg.read(name)
        guess = (gpuseg.adaptive_kmeans if "adaptive" in words else gpuseg.segment)(picture)
        other = guess.rival if guess.found == rows[name]["found"] else guess.found
        theirs = gpuseg.clean(gpuseg.segment(picture, other).mask, min_size=9)
        assert option == f"--find {other}"
        assert pictures == [thumbnail(picture, mask_of(rows[name])), thumbnail(picture, theirs)]
    monkeypatch.setattr(doubts, "read_one_plane", None)
    find(desk, *words.split(), "--min-size", "9", status=1)
    assert doubtful_cards() == cards


def test_a_stack_is_as_doubtful_as_its_worst_plane(desk, monkeypatch):
    monkeypatch.setattr(doubts, "DOUBTFUL", 0)
    noise = np.random.default_rng(0).normal(100, 30, ROWS.shape) + 25 * discs(5)
    stack = np.stack([noise.clip(0, 255).astype(np.uint8), *map(cells, range(4))])
    Path("in").mkdir()
    tifffile.imwrite("in/a.tif", stack, photometric="minisblack")
    find(desk)
    expected, row = gpuseg.segment(stack), desk.rows()["in/a.tif"]
    assert (row["found"], float(row["doubt"])) == ("cells", pytest.approx(expected.doubt.max()))
    plane = expected.doubt.argmax()
    [(_, (own, _), _)] = doubtful_cards()
    assert own == thumbnail(gpuseg.Picture(stack[plane]), expected.mask[plane])


def test_a_doubtful_picture_beyond_memory_is_not_read_again(desk, monkeypatch):
    monkeypatch.setattr(doubts, "DOUBTFUL", 0)
    monkeypatch.setattr(demand, "LARGE_PLANE", 5000)
    Path("in").mkdir()
    tifffile.imwrite("in/a.tif", cells(0), tile=(32, 32))
    assert find(desk)["found"] == {"cells": 1}
    [(_, pictures, option)] = doubtful_cards()
    assert option == f"--find {gpuseg.segment(cells(0)).rival}"
    assert [base64.b64decode(each)[:2] for each in pictures] == [b"\xff\xd8"]
    find(desk, "--find", "subject", "--max-pixels", "9000", out="other", status=1)
    assert "--find subject needs the whole image" in desk.rows("other")["in/a.tif"]["error"]


def test_a_tally_keeps_only_the_worst():
    tally = doubts.DoubtTally()
    for i in np.random.default_rng(0).permutation(100_000).tolist():
        tally.add(Entry(str(i), "", "", [], row={"found": "ink", "doubt": i / 100_000}))
    assert (tally.found, tally.doubtful) == ({"ink": 100_000}, 50_000)
    assert tally.worst == [str(99_999 - i) for i in range(doubts.SAMPLE_SIZE)]


@pytest.fixture
def old_masks(desk):
    """Fills `out` as `gpuseg segment in -o out` did in release 0.1.0, with masks that no fit gives now."""
    Path("out/masks").mkdir(parents=True), Path("out/.gpuseg").mkdir()
    settings = dict.fromkeys(("tile", "grid", "resize", "max_iter"))
    settings |= {"independent": False, "color_space": "lab", "foreground": "auto", "save": []}
    run = {"format_version": 1, "gpuseg_version": "0.1.0", "command": "segment", "method": "adaptive"}
    run |= {"settings": settings, "device": "cpu", "device_reason": "asked for", "max_pixels": 10**9}
    run |= {"folders": ["masks"], "tables": [], "finished": True, "input_root": f"{Path('in').resolve()}/"}
    Path("out/run.json").write_text(json.dumps(run))
    with closing(sqlite3.connect("out/.gpuseg/journal.sqlite")) as journal, journal:
        journal.execute("CREATE TABLE entries (key BLOB PRIMARY KEY, entry TEXT) WITHOUT ROWID")
        for i in range(3):
            path, mask = Path(f"in/{i}.png"), f"masks/{i}.png"
            save(path, cells(i)), files.write_mask(f"out/{mask}", COLUMNS < 32)
            row = {"mask": mask, "width": 128, "height": 96, "planes": 1, "foreground_share": 0.25}
            row |= {"threshold": 90.0, "k": 2, "centers": "[20.0, 160.0]", "n_iter": 2, "converged": True}
            entry = {"key": str(path.resolve()), "path": str(path), "base": str(i), "status": "ok"}
            entry |= {"facts": [getattr(path.stat(), f"st_{name}") for name in ("size", "mtime", "ctime")]}
            entry |= {"files": {mask: Path("out", mask).stat().st_size}, "row": row}
            entry |= {"error": "", "tables": {}, "thumbnail": ""}
            journal.execute("INSERT INTO entries VALUES (?, ?)", (entry["key"].encode(), json.dumps(entry)))
    return desk.files("out/masks")


def test_the_default_command_resumes_a_folder_of_the_first_release(desk, old_masks):
    save("in/new.png", cells(7))
    summary = find(desk)
    assert (summary["method"], summary["already_done"], summary["segmented"]) == ("adaptive", 3, 1)
    assert old_masks.items() < desk.files("out/masks").items()
    assert [row["found"] for row in desk.rows().values()] == ["", "", "", "cells"]
    assert "method was adaptive, now find" in desk.refusal("--find", "auto", method=None)
    unfinish()
    assert find(desk, "--overwrite")["already_done"] == 4
    assert find(desk, "--overwrite")["method"] == "find"


def test_what_is_added_to_such_a_folder_shows_its_own_masks(desk, old_masks):
    find(desk, "--regions")
    find(desk, "--save", "cutouts")
    assert desk.files("out/masks") == old_masks
    assert {(row["foreground_share"], row["found"]) for row in desk.rows().values()} == {("0.25", "")}
    np.testing.assert_array_equal(files.read("out/cutouts/0.png").solid, COLUMNS < 32)
    assert Path("out/regions.csv").read_text().count(f",0,1,{32 * 96},") == 3
