import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio
from typer.testing import CliRunner

import gpuseg
from gpuseg.cli import app
from gpuseg.methods.registry import METHOD_NAMES
from gpuseg.methods.targets.guess import GUESSES
from gpuseg.runs import compare as work
from gpuseg.runs.errors import RunError

pytestmark = pytest.mark.usefixtures("desk")
DISC = np.hypot(*np.mgrid[-24:24, -32:32]) < 14
NOISE = np.random.default_rng(0).integers(0, 20, DISC.shape)
GREY = (200 - 160 * DISC + NOISE).astype(np.uint8)


def save(path, pixels=GREY):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def compare(*args, status=0):
    result = CliRunner().invoke(app, ["compare", "in", "-o", "out", "--json", *args], catch_exceptions=False)
    assert result.exit_code == status, result.output
    with open("out/results.csv", newline="") as stream:
        rows = {(row["input"], row["method"]): row for row in csv.DictReader(stream)}
    return json.loads(result.stdout), rows, Path("out/report.html").read_text()


def test_every_method_is_measured_and_truth_among_the_inputs_is_no_input():
    colour = np.dstack([GREY, GREY // 2, GREY // 3])
    save("in/a.png"), save("in/b.png", colour), save("in/t/a_gt.png", DISC), save("in/t/b.png", DISC)
    facts, rows, page = compare("--truth", "in/t")
    assert facts["images"] == 2
    targets = {f"find {name}" for name in ("auto", *GUESSES)}
    assert {name for _, name in rows} == {*METHOD_NAMES, *targets, "kmeans k=7", "adaptive (paper)"}
    assert {name for name in targets if ("in/a.png", name) not in rows} == {"find vegetation", "find red"}
    assert float(rows["in/a.png", "find particles"]["dice"]) > 0.9
    guess, row = gpuseg.segment(GREY), rows["in/a.png", "find auto"]
    assert (row["found"], float(row["doubt"])) == (guess.found, pytest.approx(guess.doubt))
    assert "<code>--find ink</code>" in page and "<code>--find auto --expect nothing</code>" in page
    assert all(float(row["seconds"]) > 0 for row in rows.values())
    for name in "threshold", "kmeans", "fcm":
        assert float(rows["in/a.png", name]["dice"]) == float(rows["in/b.png", name]["jaccard"]) == 1
    psnr = peak_signal_noise_ratio(GREY, gpuseg.kmeans(GREY, 7).quantized())
    assert float(rows["in/a.png", "kmeans k=7"]["psnr"]) == pytest.approx(psnr)
    assert f"{psnr:.2f} dB" in page
    within = sum(colour[side].var(0).mean() * side.mean() for side in (DISC, ~DISC))
    assert float(rows["in/b.png", "threshold"]["mse"]) == pytest.approx(within, abs=0.25)
    assert not re.search(r"https?:|<script", page)


def test_failures_leave_the_rest_done(monkeypatch):
    def broken(*args, **options):
        raise ValueError("<b>no</b>")

    monkeypatch.setattr("gpuseg.methods.clustering.fcm", broken)
    save("in/a.png"), save("in/flat.png", 0 * GREY), save("t/a.png", DISC[1:])
    Path("in/bad.png").write_bytes(b"")
    facts, rows, page = compare("--truth", "t", status=1)
    assert facts["failed"] == 3
    assert "empty file" in rows["in/bad.png", ""]["error"]
    assert "sizes differ" in rows["in/a.png", "kmeans"]["error"]
    assert rows["in/flat.png", "kmeans"]["psnr"] == "inf"
    assert "fcm: &lt;b&gt;no" in page


def test_the_page_shows_a_sample(monkeypatch):
    monkeypatch.setattr(work, "SAMPLE_SIZE", 2)
    for i in range(4):
        save(f"in/{i}.png")
    facts, rows, page = compare()
    assert len(rows) == 4 * len(facts["methods"])
    assert page.count("<img") == 2 * (1 + len(facts["methods"]))


@pytest.mark.parametrize("name", ["report.html", "results.csv", "run.json"])
def test_only_its_own_files_are_replaced(desk, name):
    save("in/a.png")
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    with pytest.raises(RunError, match="not from gpuseg compare"):
        compare()
    assert desk.files() == {name: b"mine"}
    Path("out", name).unlink()
    compare()
    save("in/b.png")
    assert {path for path, _ in compare()[1]} == {"in/a.png", "in/b.png"}
