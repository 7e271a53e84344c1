"""The examples in the README and the docs run as typed, and their links lead somewhere."""

import doctest
import inspect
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

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ELSEWHERE = (
    "tcp://",
    "--decoder gpu",
    "--cluster local",
)  # they need a cluster or a GPU; tests/runs has them


def blocks(language):
    return [
        pytest.param(block, id=f"{page.stem}-{i}")
        for page in PAGES
        for i, block in enumerate(
            re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
        )
        if language == "python" or re.search("^gpuseg ", block, re.M)
    ]


@pytest.fixture(autouse=True)
def users_files(tmp_path, monkeypatch):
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


@pytest.mark.parametrize("block", blocks("python"))
def test_python_examples(block):
    names = {"gpuseg": gpuseg}
    exec(block, names)
    assert len(names) > 2, "the example made nothing"


@pytest.mark.parametrize("block", blocks("sh"))
def test_command_examples(block):
    assert CliRunner().invoke(app, ["segment", "photos", "-o", "out"]).exit_code == 0  # for `evaluate`
    for i, line in enumerate(re.findall("^gpuseg (.*)", block, re.M)):
        if not any(word in line for word in ELSEWHERE):
            words = shlex.split(re.sub(r"-o (out|comparison)\b", f"-o out{i}", line), comments=True)
            result = CliRunner().invoke(app, words)
            assert result.exit_code == 0, (line, result.output, result.exception)


@pytest.mark.parametrize(
    "module", sorted({inspect.getmodule(getattr(gpuseg, name)).__name__ for name in gpuseg.__all__})
)
def test_docstring_examples(module):
    assert doctest.testmod(import_module(module)).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
