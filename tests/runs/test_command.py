"""What `gpuseg segment` writes, and which calls it refuses."""

import json
import logging
import os
import re
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from typer.main import get_command
from typer.testing import CliRunner

import gpuseg
from gpuseg.cli import app, main
from gpuseg.core.display import overlay
from gpuseg.runs.errors import RunError
from gpuseg.runs.samples import DRAWN_SETS


def test_masks_mirror_the_tree_and_rows_hold_the_figures(desk):
    desk.picture("in/a.jpg")
    desk.picture("in/deep/er/b v1.2.PNG")
    desk.picture("in/stack.tif", (5, 12, 16))
    Path("in/notes.txt").write_text("no image")
    summary = desk.segment()

    assert list(desk.check().values()) == ["masks/a.png", "masks/deep/er/b v1.2.png", "masks/stack.tif"]
    assert (summary["images"], summary["ok"], summary["failed"]) == (3, 3, 0)
    for path, row in desk.rows().items():
        assert list(row)[:4] == ["input", "status", "error", "mask"]
        assert (row["width"], row["height"], row["planes"]) == ("16", "12", "5" if "stack" in path else "1")
        assert float(row["foreground_share"]) == desk.truth[path].mean()
        assert (float(row["threshold"]), json.loads(row["centers"]), row["converged"]) == (
            110,
            [20, 200],
            "True",
        )
    manifest = json.loads(Path("out/run.json").read_text())
    assert (manifest["format_version"], manifest["method"], manifest["finished"]) == (2, "threshold", True)
    assert manifest["settings"]["foreground"] == "bright"


@pytest.mark.parametrize("method", ["kmeans", "fcm"])
def test_outputs_equal_the_librarys(desk, method):
    random = np.random.default_rng(1)
    pictures = {
        "grey": random.integers(0, 256, (20, 24), np.uint8),
        "colour": random.integers(0, 256, (20, 24, 3), np.uint8),
        "float": random.normal(size=(20, 24)).astype(np.float32),
        "stack": random.integers(0, 4096, (2, 20, 24), np.uint16),
    }
    if method == "fcm":  # all that it adds is memberships, and each kind of picture compiles kernels
        del pictures["colour"], pictures["float"]
    os.mkdir("in")
    for name, pixels in pictures.items():
        tifffile.imwrite(f"in/{name}.tif", pixels)
    extras = ["overlays", "quantized", "cutouts"] + ["memberships"] * (method == "fcm")
    desk.segment("-k", "3", "--foreground", "dark", *(f"--save={name}" for name in extras), method=method)

    def saved(folder, name):
        (path,) = Path("out", folder).glob(f"{name}.*")
        return tifffile.imread(path) if path.suffix == ".tif" else np.asarray(Image.open(path))

    for name, pixels in pictures.items():
        result = getattr(gpuseg, method)(pixels, k=3, foreground="dark")
        np.testing.assert_array_equal(saved("masks", name) > 0, result.mask)
        np.testing.assert_array_equal(saved("labels", name), result.labels)
        np.testing.assert_array_equal(saved("overlays", name), result.overlay())
        np.testing.assert_array_equal(saved("quantized", name), result.quantized())
        np.testing.assert_array_equal(saved("cutouts", name), result.cutout())
        if method == "fcm":
            expected = result.memberships()
            np.testing.assert_array_equal(saved("memberships", name).reshape(expected.shape), expected)


def test_blank_planes_do_not_sway_a_stacks_figures(desk):
    os.mkdir("in")
    stack = np.zeros((2, 8, 8), np.uint8)
    stack[1], stack[1, :4] = 20, 200
    tifffile.imwrite("in/a.tif", stack)
    desk.segment()
    row = desk.rows()["in/a.tif"]
    assert (row["threshold"], row["centers"], row["foreground_share"]) == ("110.0", "[20.0, 200.0]", "0.25")


def test_bad_files_fail_alone(desk):
    desk.pictures(30)
    Path("in/005 empty.png").touch()
    Path("in/006 cut.png").write_bytes(Path("in/000.png").read_bytes()[:60])
    os.symlink("nowhere", "in/link.png")
    os.mkfifo("in/pipe.png")
    assert desk.segment(status=1)["failed"] == 4
    desk.check()
    errors = {path: row["error"] for path, row in desk.rows().items() if row["status"] == "failed"}
    assert "empty" in errors["in/005 empty.png"] and "truncated" in errors["in/006 cut.png"]
    assert "No such file" in errors["in/link.png"] and "regular" in errors["in/pipe.png"]


def test_a_picture_that_the_method_refuses_fails_alone(desk):
    desk.pictures(30)
    Path("in/003 colour.png").write_bytes(
        imagecodecs.png_encode(np.arange(192, dtype=np.uint8).reshape(8, 8, 3))
    )
    assert desk.segment("--init", "10,250", method="kmeans", status=1)["failed"] == 1
    desk.check()
    assert "init" in desk.rows()["in/003 colour.png"]["error"]


def test_the_pixel_limit_can_be_set(desk):
    desk.picture("in/a.png")
    desk.segment("--max-pixels", "100", status=1)
    assert "limit of 100" in desk.rows()["in/a.png"]["error"]
    desk.segment("--max-pixels", "192")
    desk.check()


@pytest.mark.parametrize(
    ("method", "args", "named"),
    [
        ("threshold", ["-k", "3"], "-k does not go with --method threshold"),
        ("kmeans", ["--m", "3"], "--m does not go"),
        ("threshold", ["--color-space", "ab"], "--color-space does not go"),
        ("kmeans", ["--save", "memberships"], "--save memberships does not go"),
        ("kmeans", ["-k", "0"], "k must"),
        ("fcm", ["--m", "1"], "m must"),
        ("kmeans", ["--init", "a,b"], "--init"),
        ("kmeans", ["--foreground", "purpel"], "purpel"),
        ("kmeans", ["--device", "tpu"], "tpu"),
        ("kmeans", ["--device", "cuda:99"], "cuda"),
        ("kmeans", ["missing"], "missing: no such file"),
    ],
)
def test_a_wrong_call_is_refused_before_any_work(desk, method, args, named):
    desk.pictures(1)
    assert named in desk.refusal(*args, method=method)
    assert not Path("out").exists()


@pytest.fixture
def command(desk, monkeypatch, capsys):
    """`main` in this process. Gives the exit status and the lines of stderr."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(logging.getLogger("gpuseg"), "addHandler", lambda _: None)
    monkeypatch.setattr(logging.getLogger("gpuseg"), "setLevel", lambda _: None)
    monkeypatch.setattr(sys, "warnoptions", [])

    def call(line):
        monkeypatch.setattr(sys, "argv", ["gpuseg", *line.split()])
        with warnings.catch_warnings(record=True) as caught, pytest.raises(SystemExit) as ended:
            warnings.simplefilter("always", UserWarning)
            main()
        return ended.value.code, capsys.readouterr().err.splitlines() + [str(w.message) for w in caught]

    return call


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("segment in -o out --method kmean", "kmean"),
        ("segment in -o out -k two", "-k"),
        ("segment in -o out --metod fcm", "--metod"),
        ("segment in", "-o"),
        ("evaluate in", "TRUTH"),
        ("segmnet", "segmnet"),
    ],
)
def test_a_mistyped_call_is_one_line(command, line, named):
    status, (message,) = command(line)
    assert status == 2 and message.startswith("Error: ") and named in message


def test_a_sloppy_dicom_file_is_read_without_remarks(desk, command):
    from pydicom import Dataset

    data = Dataset()
    data.SpecificCharacterSet = "ISO_IR 100"
    data.set_pixel_data(np.eye(8, dtype=np.uint8), "MONOCHROME2", 8)
    data.SOPClassUID = "1.2.840.10008.5.1.4.1.1.7"
    data.save_as("a.dcm", enforce_file_format=True)
    Path("a.dcm").write_bytes(Path("a.dcm").read_bytes().replace(b"ISO_IR 100", b"ISO IR 100"))
    with pytest.warns(UserWarning):
        gpuseg.read("a.dcm")
    assert command("segment a.dcm -o out --method threshold") == (0, [])
    Path("b.png").touch()
    assert command("segment b.png -o out --method threshold")[0] == 1


def test_a_gpu_short_of_memory_still_finishes(desk, emulator, monkeypatch):
    monkeypatch.setenv("GPUSEG_THREADS", "1")
    for i in range(3):
        desk.picture(f"in/{i}.png", (300, 301))
    emulator.memory_limit = 60_000
    assert desk.segment("--device", "cuda")["device"].startswith("cuda")
    assert emulator.refusals
    desk.check()


@pytest.mark.parametrize(
    "colour", [(255, 0, 200), (230, 30, 30), (255, 170, 200), (0, 255, 220), (40, 160, 40)]
)
def test_an_overlay_keeps_the_object_and_outlines_it_on_any_colour(colour):
    mask = np.zeros((9, 9), bool)
    mask[2:7, 2:7] = True
    rgb = np.full((9, 9, 3), colour, np.uint8)
    change = abs(overlay(rgb, mask).astype(int) - rgb).max(-1)
    assert not change[mask].any() and change[1, 2:7].min() > 150


@pytest.mark.parametrize(("thing", "faded"), [(20, 178), (220, 50)])
def test_the_rest_of_an_overlay_fades_away_from_the_object(thing, faded):
    mask = np.zeros((9, 9), bool)
    mask[4] = True
    drawn = overlay(np.where(mask[..., None], [thing] * 3, 100).astype(np.uint8), mask)
    assert (drawn[4] == thing).all() and (drawn[:3] == faded).all()


def test_k_alone_means_kmeans_and_init_sets_k(desk):
    desk.pictures(1)
    assert desk.segment("-k", "3", method=None)["method"] == "kmeans"
    desk.segment("--init", "0,100,200", method="fcm", out="other")
    assert json.loads(Path("other/run.json").read_text())["settings"]["k"] == 3


def test_no_images_says_what_was_looked_for(desk):
    os.mkdir("in")
    Path("in/notes.txt").write_text("no image")
    message = desk.refusal()
    assert "no images found in in" in message and ".png" in message and ".dcm" in message


def test_help_has_examples_and_imports_nothing_heavy():
    code = (
        "import sys; from gpuseg.cli import app\n"
        "for name in ([], ['segment'], ['info'], ['samples']): app([*name, '-h'], standalone_mode=False)\n"
        "assert not {'numpy', 'numba', 'jinja2', 'PIL'} & set(sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).count("Example") == 4


def help_of(*words):
    """The help as a terminal of 80 columns shows it."""
    result = CliRunner().invoke(app, list(words), prog_name="gpuseg", terminal_width=78)
    assert result.exit_code == 0
    return result.output


def explained(text):
    """What one types for each option that has a sentence beside it."""
    return re.findall(r"^  (-\S+(?: \S+)*) {2,}\S", text, re.M)


def test_help_explains_the_few_options_that_most_people_need():
    text = help_of("segment", "--help")
    assert text.startswith("Usage: gpuseg segment INPUT... -o OUT [OPTIONS]\n")
    first = [
        "-o, --out, --output OUT",
        "--find WHAT",
        "--split",
        "--save KIND",
        "--model FILE",
        "--overwrite",
    ]
    assert explained(text) == [*first, "--help-all", "-h, --help"]


@pytest.mark.parametrize("name", ["segment", "fit"])
def test_help_fits_a_screen_and_names_all_that_help_all_explains(name):
    short, full = help_of(name, "--help"), help_of(name, "--help-all")
    assert len(short.splitlines()) <= 42 and max(map(len, short.splitlines())) <= 80
    assert f"{name} --help-all" in short.split("\n\n")[-1]
    options = [each for each in get_command(app).commands[name].params if each.param_type_name == "option"]
    names = set(re.findall(r"-[\w-]+", " ".join(explained(full))))
    for option in options:
        assert option.opts[0] in re.findall(r"-[\w-]+", short) and names.issuperset(option.opts)


@pytest.mark.parametrize("name", ["", *get_command(app).commands])
def test_help_shows_what_to_type_and_no_python_types(name):
    text = help_of(*name.split(), "--help-all" if name in ("segment", "fit") else "--help")
    assert not re.search("[<>{}]", text) and "-h, --help" in explained(text)
    command = get_command(app).commands.get(name, get_command(app))
    for parameter in command.params:
        assert (parameter.metavar is None) == getattr(parameter, "is_flag", False), parameter.name


def test_info_shows_the_survey():
    from gpuseg.backends import describe_machine

    output = CliRunner().invoke(app, ["info"]).output
    assert gpuseg.__version__ in output and all(label in output for label in describe_machine())


def test_samples_can_be_segmented_and_replace_nothing(desk):
    for _ in range(2):
        assert CliRunner().invoke(app, ["samples", "in"]).exit_code == 0
    assert desk.segment()["ok"] == 6
    Path("in/coins.png").write_text("mine")
    assert isinstance(CliRunner().invoke(app, ["samples", "in"]).exception, RunError)
    assert Path("in/coins.png").read_text() == "mine"


@pytest.mark.parametrize("name", DRAWN_SETS)
def test_a_drawn_set_is_the_same_every_time(desk, name):
    for _ in range(2):  # The second call would refuse to replace a file that differed.
        assert CliRunner().invoke(app, ["samples", "in", "--draw", name]).exit_code == 0
    assert all(gpuseg.read(path).pixels.any() for path in Path("in/truth").iterdir())


def test_an_unknown_set_is_refused_with_the_names(desk):
    assert "nuclei" in str(CliRunner().invoke(app, ["samples", "in", "--draw", "drawing"]).exception)
    assert not Path("in").exists()
