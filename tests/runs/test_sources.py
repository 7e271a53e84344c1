"""Patterns and lists as inputs."""

import io
import os
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import gpuseg
from gpuseg.cli import app
from gpuseg.runs.errors import RunError
from gpuseg.runs.inputs.discover import discover

NAMES = ["in/a b.png", "in/bé, 1.png", "in/sub/c.png"]
LINES = "\n".join(NAMES) + "\n"


def found(*inputs):
    return [os.path.relpath(source.key) for source in discover(inputs).sources]


@pytest.fixture
def three(desk):
    for name in NAMES:
        desk.picture(name)
    return desk


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("in/*.png", NAMES[:2]),
        ("in/**/*.png", NAMES),
        ("**/**/?.png", NAMES[2:]),
        ("in/*/", NAMES[2:]),
        ("i[mn]/s*", NAMES[2:]),
        ("in/**", NAMES),
        ("in/{a*,sub/c}.{jpg,png}", NAMES[::2]),
        ("~/in/a*", NAMES[:1]),
        ("~/in/sub", NAMES[2:]),
    ],
)
def test_patterns(three, monkeypatch, pattern, expected):
    monkeypatch.setenv("HOME", os.getcwd())
    for name in ("in/._a b.png", "in/.hidden/d.png", "in/notes.txt"):
        three.picture(name) if name.endswith("png") else Path(name).write_text("notes")
    assert found(pattern) == expected


def test_a_name_that_exists_is_no_pattern(desk):
    for name in ("a[1].png", "a1.png", "day [2]/b.png", "day 2/c.png", "@d.png"):
        desk.picture(name)
    assert found("a[1].png", "day [2]/*.png", "@d.png") == ["@d.png", "a[1].png", "day [2]/b.png"]
    assert "no image matches *.PNG" in desk.refusal(inputs=["*.PNG"])
    assert "there is no folder night" in desk.refusal(inputs=["night/*.png"])


def test_a_pattern_keeps_its_names_and_skips_out(desk):
    desk.picture("in/x/a.png")
    desk.segment(inputs=["in/**/*.png"], out="in/out")
    desk.picture("in/y/b.png")
    assert desk.segment(inputs=["in/**/*.png"], out="in/out")["segmented"] == 1
    assert desk.check("in/out") == {"in/x/a.png": "masks/x/a.png", "in/y/b.png": "masks/y/b.png"}


def test_what_a_pattern_leaves_out_is_not_gone(three):
    three.segment()
    three.segment(inputs=["in/a*.png"])
    three.check()
    os.remove(NAMES[0])
    del three.truth[NAMES[0]]
    three.segment(inputs=["in/*.png"])
    three.check()


def quoted(form):
    return "".join(form.format(name) for name in NAMES)


SAVED = {
    "plain": LINES.encode(),
    "notepad": ("\n" + LINES.replace("\n", "\r\n\r\n")).encode("utf-8-sig"),
    "powershell": ("\r\nFullName  \r\n--------\r\n" + quoted("{}   \r\n")).encode("utf-16"),
    "utf-16 without a mark": LINES.encode("utf-16-le"),
    "old mac": LINES.replace("\n", "\r").replace("é", "e\u0301").encode(),
    "copy as path": quoted('"{}"\r\n').replace("/", "\\").encode(),
    "find": (".\0./in\0./in/sub\0./in/Thumbs.db\0./list.csv\0" + quoted("./{}\0")).encode(),
    "excel": ("Image\r\n" + quoted('"{}"\r\n')).encode("cp1252"),
    "dir": LINES.encode("cp850"),
    "comments": ("# the first batch\n" + LINES + "# in/d.png\n").encode(),
    "semicolons": ("sep=;\nPlots 2024;;\nid;photo;class\n" + quoted("1;{};in\n") + ";;\n").encode(),
    "tabs": quoted("0.5\t{}\n").encode("utf-16"),
    "with masks": ("mask,image\n" + quoted('other.png,"{}"\n')).encode(),
    "folders": b"in\n",
}


@pytest.mark.parametrize("form", [*SAVED, "urls"])
def test_a_list_however_it_was_saved(three, form):
    three.picture("other.png")
    urls = "\n".join(Path(name).absolute().as_uri() for name in NAMES).encode()
    Path("list.csv").write_bytes(SAVED.get(form, urls))
    assert found("list.csv") == found("@list.csv") == NAMES


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_text(desk, monkeypatch):
    names = [" a.png ", "b\nc.png", os.fsdecode(b"caf\xe9.png"), "d\\e.png"]
    for name in names:
        desk.picture(name)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"\0".join(map(os.fsencode, names)))))
    assert found("-") == names


def test_a_missing_file_is_a_failed_row_until_the_list_is_mended(three):
    Path("list.txt").write_text("typo.png\n" + LINES)
    assert three.segment(inputs=["list.txt"], status=1)["failed"] == 1
    assert "No such file" in three.rows()["typo.png"]["error"]
    assert three.check()[NAMES[2]] == "masks/sub/c.png"
    piped = CliRunner().invoke(app, ["segment", "-", "-o", "out", "--method", "threshold"], input=LINES)
    assert piped.exit_code == 0
    assert sorted(three.rows()) == sorted(NAMES)
    three.segment(inputs=["out/results.csv"], out="again")
    three.check("again")


def test_where_relative_paths_start(three):
    Path("in/list.txt").write_text("sub/c.png\nsub/d.png\n")
    assert found("in/list.txt") == ["in/sub/c.png", "in/sub/d.png"]
    three.picture("sub/c.png")
    with pytest.raises(RunError, match=r"working directory \(sub/c.png\) or from its own folder"):
        found("in/list.txt")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n", "lists no paths"),
        ("Some notes\non the trial", "names no file that exists"),
        ("left,right\nin/a b.png,in/sub/c.png", "'left' and 'right' all hold paths"),
        ('in/a b.png,"x\nin/sub/c.png,y\n', "quotes do not pair up"),
    ],
)
def test_a_list_that_cannot_be_used_says_why(three, content, cause):
    Path("list.txt").write_text(content)
    assert cause in three.refusal(inputs=["list.txt"])
    assert three.segment(inputs=[*NAMES, "list.txt"], status=1)["segmented"] == 3
    assert "No such file" in three.refusal(inputs=["@absent.txt"])


def test_the_library_takes_both(three):
    Path("list.txt").write_text("\n".join([*NAMES[::-1], "typo.png"]))
    streamed = list(gpuseg.stream("list.txt", "threshold"))
    assert [each.path for each in streamed] == [*NAMES[::-1], "typo.png"]
    assert [each.error is None for each in streamed] == [True, True, True, False]
    assert [each.path for each in gpuseg.stream("in/*.png", "threshold")] == NAMES[:2]
    assert "no image matches" in str(next(gpuseg.stream("in/*.jpg", "threshold")).error)
    assert gpuseg.fit("in/**/*.png", k=2).centers.tolist() == [20, 200]


def test_a_list_at_an_address_is_refused_without_its_keys(desk):
    message = desk.refusal(inputs=["@memory://me:secret@lists/l.txt"])
    assert "must be a local file" in message
    assert "secret" not in message
