"""Runs on scans: `--save bilevel`, and documents that are segmented page by page."""

import csv
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw, ImageFont, ImageSequence
from typer.testing import CliRunner

import gpuseg
from gpuseg.cli import app
from gpuseg.files import demand

WORDS, SIZES, DPIS = ("harvest", "ledger", "parish"), ((300, 100), (150, 50), (220, 130)), (300, 150, 200)
DARK = "--foreground", "dark"


def ink_of(word, size):
    page = Image.new("1", size)
    ImageDraw.Draw(page).text((12, 4), word, 1, ImageFont.load_default(34))
    return np.asarray(page).copy()


INKS = [ink_of(word, size) for word, size in zip(WORDS, SIZES, strict=True)]


def save_pages(path, pages, dpis=DPIS):
    Path(path).parent.mkdir(exist_ok=True)
    with tifffile.TiffWriter(path) as file:
        for page, dpi in zip(pages, dpis, strict=False):
            kind = "rgb" if page.ndim == 3 else "minisblack"
            file.write(page, photometric=kind, resolution=(dpi, dpi), resolutionunit="inch", metadata=None)


def pages_of(path):
    with Image.open(path) as image:
        return [(np.asarray(page), page.info.get("dpi")) for page in ImageSequence.Iterator(image)]


@pytest.fixture(params=["tif", "pdf"])
def document(desk, request):
    """Three pages that differ in size, dpi and colour."""
    pages = [np.uint8(np.where(ink, 30, 220)) for ink in INKS]
    pages[2] = np.dstack([pages[2], pages[2], pages[2] - 20])
    path = f"in/a.{request.param}"
    save_pages("in/a.tif", pages)
    if request.param == "pdf":
        pytest.importorskip("pypdfium2")
        Path("in/a.tif").unlink()
        for i, (page, dpi) in enumerate(zip(pages, DPIS, strict=True)):
            Image.fromarray(page).save(path, resolution=dpi, append=i > 0, quality=95)
    return path


def test_each_output_has_a_page_for_each_page(desk, document):
    kinds = "bilevel", "overlays", "cutouts", "quantized", "objects"
    desk.segment(*DARK, *(word for kind in kinds for word in ("--save", kind)), "--min-size", "1")
    [row] = desk.rows().values()
    assert [row[name] for name in ("mask", "planes", "width", "height")] == ["masks/a.tif", "3", "300", "100"]
    assert float(row["foreground_share"]) == pytest.approx(np.concatenate(INKS, axis=None).mean())
    for folder, as_ink in ("masks", lambda page: page == 255), ("bilevel", np.logical_not):
        for (page, dpi), ink, wanted in zip(pages_of(f"out/{folder}/a.tif"), INKS, DPIS, strict=True):
            assert_array_equal(as_ink(page), ink)
            assert dpi == (wanted, wanted)
    for kind in kinds:
        assert [page.shape[1::-1] for page, _ in pages_of(f"out/{kind}/a.tif")] == list(SIZES)
    with open("out/regions.csv", newline="") as stream:
        planes = [int(each["plane"]) for each in csv.DictReader(stream)]
    assert np.bincount(planes).tolist() == [page.max() for page, _ in pages_of("out/objects/a.tif")]
    assert int(row["objects"]) == len(planes)


def test_labels_and_memberships_of_pages(desk, document):
    desk.segment("-k", "3", "--save", "memberships", "--pixel-size", "0.1mm", method="fcm")
    assert [page.shape[::-1] for page, _ in pages_of("out/labels/a.tif")] == list(SIZES)
    assert len(pages_of("out/memberships/a.tif")) == 9
    assert pages_of("out/masks/a.tif")[1][1] in ((254, 254), (150, 150))
    row = desk.rows()[document]
    n_foreground = sum(np.count_nonzero(page) for page, _ in pages_of("out/masks/a.tif"))
    assert float(row["foreground_area_um2"]) == pytest.approx(n_foreground * 100**2)


def test_documents_vote_and_are_shown_in_the_report(desk, document, monkeypatch):
    monkeypatch.setattr("gpuseg.runs.pages.doubts.DOUBTFUL", 0)
    shutil.copy(document, document.replace("a.", "b."))
    summary = desk.segment(method=None)
    assert "2 sampled images" in summary["expect_reason"] and summary["doubtful"] == 2
    assert Path("out/report.html").read_text("utf-8").count("data:image/jpeg") >= 6


def test_a_retouched_mask_stays_and_is_scored(desk, document):
    desk.segment(*DARK)
    save_pages("truth/a.tif", INKS)
    save_pages("out/masks/a.tif", [INKS[0], np.zeros_like(INKS[1]), INKS[2]])
    retouched = Path("out/masks/a.tif").read_bytes()
    assert desk.segment(*DARK)["already_done"] == 1
    assert desk.segment(*DARK, "--save", "bilevel")["set_aside"] == 0
    assert Path("out/masks/a.tif").read_bytes() == retouched and len(pages_of("out/bilevel/a.tif")) == 3
    [row] = json.loads(CliRunner().invoke(app, ["evaluate", "out", "truth", "--json"]).stdout)["rows"]
    assert (row["precision"], row["false_negatives"]) == (1, INKS[1].sum())


def test_a_roi_has_a_page_for_each(desk, document):
    rois = [np.broadcast_to(np.arange(ink.shape[1]) < 60, ink.shape) for ink in INKS]
    save_pages("roi.tif", rois)
    desk.segment(*DARK, "--roi", "roi.tif")
    for (page, _), ink, roi in zip(pages_of("out/masks/a.tif"), INKS, rois, strict=True):
        assert_array_equal(page > 0, ink & roi)
    save_pages("roi.tif", rois[:1])
    desk.segment(*DARK, "--roi", "roi.tif", out="other", status=1)
    assert desk.rows("other")[document]["error"].startswith("page 2: sizes differ")
    assert not list(Path("other/masks").iterdir())


def test_an_option_that_needs_a_stack_is_refused_by_name(desk, document):
    desk.segment("--volume", status=1)
    assert desk.rows()[document]["error"].endswith("--volume needs pages that are alike")


def test_stream_gives_a_result_for_each_page(document):
    [(_, results, error)] = gpuseg.stream("in", "threshold", foreground="dark")
    assert error is None
    for result, ink in zip(results, INKS, strict=True):
        assert_array_equal(result.mask, ink)


def test_a_pdf_of_one_page_is_like_any_image(desk):
    pytest.importorskip("pypdfium2")
    Path("in").mkdir()
    Image.fromarray(~INKS[0]).save("in/a.pdf", resolution=200)
    desk.segment(*DARK)
    [(mask, dpi)] = pages_of("out/masks/a.png")
    assert_array_equal(mask > 0, INKS[0])
    assert dpi == pytest.approx((200, 200), abs=0.02)


@pytest.mark.parametrize("limit", [None, "LONG_STACK", "LARGE_PLANE"])
def test_bilevel_of_a_stack_in_memory_or_beyond(desk, monkeypatch, limit):
    if limit:
        monkeypatch.setattr(demand, "LONG_STACK", 100)
        monkeypatch.setattr(demand, limit, 100)
        monkeypatch.setattr(demand, "BLOCK", 3000)
    inks = [INKS[0], INKS[0][::-1]]
    save_pages("in/a.tif", [np.uint8(np.where(ink, 30, 220)) for ink in inks])
    desk.segment(*DARK, "--save", "bilevel")
    assert_array_equal([~page for page, _ in pages_of("out/bilevel/a.tif")], inks)
    for folder in "masks", "bilevel":
        assert [dpi for _, dpi in pages_of(f"out/{folder}/a.tif")] == [(300, 300), (150, 150)]


@pytest.mark.skipif(not shutil.which("tesseract"), reason="Tesseract is not installed")
def test_tesseract_reads_every_page(desk, document):
    desk.segment(*DARK, "--save", "bilevel")
    done = subprocess.run(
        ["tesseract", "out/bilevel/a.tif", "-", "--psm", "6"], capture_output=True, text=True
    )
    assert done.stdout.split() == list(WORDS) and "resolution" not in done.stderr
