"""The examples in the README, the docs and the docstrings run as typed, and links lead somewhere."""

import ast
import doctest
import re
import shlex
from importlib import import_module
from pathlib import Path

import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image
from skimage import data
from typer.testing import CliRunner

import gpuseg
from gpuseg.cli import app
from gpuseg.methods.targets import guess, recipes
from tests.methods.scenes import KINDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Their commands are run by test_walk_throughs.py.
WALK_THROUGHS = sorted((ROOT / "docs" / "guides").glob("*.md"))
CONTRIBUTING = ROOT / "docs" / "contributing.md"
# Commands with these words need a cluster or a GPU, and are tested in tests/runs.
TESTED_ELSEWHERE = "tcp://", "--decoder gpu", "--cluster local"


def code_blocks(language):
    """Yield an id and the text of each fenced block in that language."""
    for page in PAGES:
        blocks = re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
        for i, block in enumerate(blocks):
            yield f"{page.stem}-{i}", block


def command_examples():
    """Yield the `gpuseg` commands of each shell block that has any to run here."""
    for name, block in code_blocks("sh"):
        lines = re.findall("^gpuseg (.*)", block, re.M)
        if lines := [line for line in lines if not any(word in line for word in TESTED_ELSEWHERE)]:
            yield pytest.param(lines, id=name)


def modules_with_examples():
    """Yield the name and the number of `>>>` prompts of each module that has any.

    The sources are searched as text, so that an example which doctest does not collect is still counted.
    """
    for path in sorted((ROOT / "gpuseg").rglob("*.py")):
        if prompts := len(re.findall(r"^\s*>>> ", path.read_text("utf-8"), re.M)):
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
            yield pytest.param(name, prompts, id=name)


def links():
    """Yield the page, the file and the anchor of each link that stays within the repository."""
    for page in PAGES + WALK_THROUGHS:
        found = re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text("utf-8"))
        yield from ((page, file, anchor) for file, anchor in found)


@pytest.fixture
def users_files(tmp_path, monkeypatch):
    """A working directory with the files and folders that the examples name."""
    monkeypatch.chdir(tmp_path)
    grey, colour = data.coins()[::2, ::2].copy(), data.coffee()[::4, ::4].copy()
    for folder, image in {"scans": grey, "cells": grey, "truth": colour[..., 0] > 128}.items():
        Path(folder).mkdir()
        Image.fromarray(image).save(f"{folder}/1.png")
    Image.fromarray(grey > 0).save("dish.png")
    for folder in ("photos", "leaves", "pets"):
        Path(folder).mkdir()
        Image.fromarray(colour).save(f"{folder}/1.png")
    for name in ("slide.tif", "stack.tif", "scan.tif"):
        tifffile.imwrite(name, np.stack([grey] * 2) if name == "stack.tif" else grey, tile=(32, 32))
    Path("slices").mkdir(exist_ok=True)
    for i in range(3):
        tifffile.imwrite(f"slices/{i}.tif", np.roll(grey, i, 0))
    film = pydicom.Dataset()
    film.SOPClassUID, film.SOPInstanceUID = (
        pydicom.uid.SecondaryCaptureImageStorage,
        pydicom.uid.generate_uid(),
    )
    film.set_pixel_data(grey, "MONOCHROME2", 8)
    film.PixelSpacing = [0.2, 0.2]
    Path("dicoms").mkdir()
    for name in ("film.dcm", "scan.dcm", "dicoms/1.dcm"):
        film.save_as(name, enforce_file_format=True)


@pytest.mark.parametrize("block", [pytest.param(text, id=name) for name, text in code_blocks("python")])
def test_python_examples(users_files, capsys, block):
    """The example runs, each of its loops has something to loop over, and it finds what it says it does."""
    tree = ast.parse(block)
    loops = [node for node in ast.walk(tree) if isinstance(node, ast.For)]
    idle_loops = {loop.lineno for loop in loops}
    for loop in loops:
        loop.body += ast.parse(f"idle_loops.discard({loop.lineno})").body
    exec(compile(tree, "<example>", "exec"), {"gpuseg": gpuseg, "idle_loops": idle_loops})
    assert not idle_loops
    promised_targets = re.findall(r"^print\(result\.found\b.*# (\w+)", block, re.M)
    assert set(promised_targets) <= set(capsys.readouterr().out.split())


@pytest.mark.parametrize("lines", list(command_examples()))
def test_command_examples(users_files, lines):
    # The examples of `evaluate` read an earlier run in `out`, so each example writes to a folder of its own.
    assert CliRunner().invoke(app, ["segment", "photos", "-o", "out"]).exit_code == 0
    for i, line in enumerate(lines):
        words = shlex.split(re.sub(r"-o (out|comparison)\b", f"-o out{i}", line), comments=True)
        result = CliRunner().invoke(app, words)
        assert result.exit_code == 0, (line, result.output, result.exception)


@pytest.mark.parametrize(("module", "prompts"), list(modules_with_examples()))
def test_docstring_examples(module, prompts):
    outcome = doctest.testmod(import_module(module), verbose=False)
    assert (outcome.failed, outcome.attempted) == (0, prompts)


def test_links_lead_to_a_file_and_a_heading():
    assert list(links())
    for page, file, anchor in links():
        target = page.parent / file if file else page
        assert target.exists(), (page.name, file)
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.M)
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in anchors, (page.name, file)


def test_the_readme_links_every_page():
    linked = {ROOT / file for page, file, _ in links() if page == PAGES[0]}
    assert set(PAGES[1:] + WALK_THROUGHS) <= linked


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^::: gpuseg\.(\w+)$", (ROOT / "docs" / "reference.md").read_text("utf-8"), re.M)
    assert sorted(listed) == sorted(gpuseg.__all__)


def test_the_notes_on_a_kernel_quote_its_source():
    page = CONTRIBUTING.read_text("utf-8")
    source = (ROOT / re.search(r'^--8<-- "(.*)"', page, re.M)[1]).read_text("utf-8")
    quotes = re.findall(r"^\| `(.*?)` \|", page, re.M)
    assert quotes and [quote for quote in quotes if quote not in source] == []


def pitted_surface():
    """A surface without pits, the same with them, and their mask."""
    y, x = np.mgrid[:240, :320]
    pits = np.hypot(y % 40 - 20, x % 40 - 20) < 5
    surface = np.random.default_rng(0).normal(100 + x / 3, 2)
    return np.uint8(surface), np.uint8(surface * (1 - 0.4 * pits)), pits


def test_the_example_of_a_new_target_finds_its_objects(monkeypatch):
    monkeypatch.setattr(recipes, "NAMED", dict(recipes.NAMED))
    exec(
        re.search(r"^PITS = .*?(?=^```)", CONTRIBUTING.read_text("utf-8"), re.S | re.M)[0],
        dict(vars(recipes)),
    )
    clean, pitted, pits = pitted_surface()
    assert gpuseg.metrics.dice(gpuseg.segment(pitted, "pits").mask, pits) > 0.9
    assert not gpuseg.segment(clean, "pits").mask.any()


def test_the_example_of_a_rule_wins_only_on_its_own_scene(monkeypatch):
    names, wins = dict(vars(guess)), []
    exec(re.search(r"^def _pitted.*?(?=^```)", CONTRIBUTING.read_text("utf-8"), re.S | re.M)[0], names)

    def evidence(cues):
        others = names["evidence"](cues)
        wins.append(names["_pitted_surface"](cues).item() > np.max(others))
        return others

    monkeypatch.setattr(guess, "evidence", evidence)
    clean, pitted, _ = pitted_surface()
    for image in pitted, clean, *(image for image, _ in KINDS.values()):
        gpuseg.segment(image)
    assert wins == [True, False] + [False] * len(KINDS)
