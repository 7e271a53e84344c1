import csv
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from films import CLUSTER, MASS, as_bytes, film
from numpy.testing import assert_allclose, assert_array_equal
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from typer.testing import CliRunner

import gpuseg
from gpuseg.cli import app
from gpuseg.metrics import dice
from gpuseg.runs.errors import RunError


def mammogram(*args, status=0):
    result = CliRunner().invoke(app, ["mammogram", "in", "-o", "out", *args], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return " ".join(result.output.split())


def save(name, pixels):
    Path("in").mkdir(exist_ok=True)
    Path("in", name).write_bytes(imagecodecs.png_encode(pixels))


def marks(name, kind):
    with open("out/marks.csv", newline="") as stream:
        return [row for row in csv.DictReader(stream) if (row["input"], row["kind"]) == (name, kind)]


def test_outputs(desk):
    phantom = film()
    save("a&b.png", as_bytes(phantom.pixels))
    save("blank.png", np.zeros((90, 60), np.uint8))
    save("label.png", as_bytes(film(breast=False).pixels))
    desk.picture("in/stack.tif", (2, 12, 16))
    mammogram("--pixel-size", "0.2", status=1)

    rows = desk.rows()
    assert [row["note"] for row in rows.values()] == ["", "blank film", "no breast found", ""]
    assert "one plane" in rows["in/stack.tif"]["error"]
    assert rows["in/a&b.png"]["chest_wall"] == "left"
    assert float(rows["in/a&b.png"]["breast_area_mm2"]) == pytest.approx(
        phantom.breast.sum() * 0.04, rel=0.04
    )
    for name in "breast", "pectoral":
        assert dice(gpuseg.read(f"out/{name}/a&b.png").pixels > 0, getattr(phantom, name)) > 0.95
    for kind, place in ("mass", MASS), ("calcification", CLUSTER):
        found = marks("in/a&b.png", kind)
        assert [int(mark["rank"]) for mark in found] == list(range(1, 11)) and not marks("in/blank.png", kind)
        assert_allclose([int(found[0][axis]) * 0.2 for axis in "xy"], place, atol=1.5)
    page = Path("out/report.html").read_text()
    assert 'src="overlays/a%26b.png"' in page and "a&amp;b" in page and "blank film" in page
    assert (gpuseg.read("out/overlays/a&b.png").pixels == (255, 224, 0)).all(-1).any()
    for text in page, mammogram("--help"):
        assert "research, not diagnosis" in text and "not thereby normal" in text

    before = desk.files()
    Path("out/pectoral/a&b.png").unlink()
    mammogram("--pixel-size", "0.2", status=1)
    assert desk.files() == before


def test_dicom_gives_the_pixel_size_and_may_be_inverted(desk):
    save("plain.png", as_bytes(film(0.8).pixels))
    data = Dataset()
    data.update({"SOPClassUID": uid.SecondaryCaptureImageStorage, "ImagerPixelSpacing": [0.1, 0.1]})
    data.file_meta = FileMetaDataset()
    data.set_pixel_data(np.rint(4095 * (1 - film(0.1).pixels)).astype(np.uint16), "MONOCHROME1", 12)
    data.save_as("in/film.dcm", enforce_file_format=True)
    mammogram(status=1)
    assert "--pixel-size" in desk.rows()["in/plain.png"]["error"]
    for kind, place in ("mass", MASS), ("calcification", CLUSTER):
        assert_allclose(
            [float(marks("in/film.dcm", kind)[0][f"{axis}_mm"]) for axis in "xy"], place, atol=1.5
        )


def test_a_wrong_pixel_size_is_a_wrong_call(desk):
    with pytest.raises(RunError, match="millimetres"):
        mammogram("--pixel-size", "70")


def test_segment_filters_first(desk):
    pixels = as_bytes(film(2).pixels) // 4
    save("a.png", pixels)
    desk.segment("--enhance", "--smooth", "1.5")
    expected = gpuseg.threshold(gpuseg.smooth(gpuseg.enhance(pixels), 1.5))
    assert_array_equal(gpuseg.read("out/masks/a.png").pixels > 0, expected.mask)
    assert float(desk.rows()["in/a.png"]["threshold"]) == expected.threshold > pixels.max()
    assert "smooth was 1.5" in desk.refusal("--enhance")
    assert "--smooth" in desk.refusal("--smooth", "-1")
