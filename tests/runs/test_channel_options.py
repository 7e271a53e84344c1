"""`--channel`, `--index` and `--at`, on files."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from multichannel import BANDS, STAINS, field, stained_cells
from typer.testing import CliRunner

import gpuseg
from gpuseg.cli import app
from gpuseg.files import demand
from gpuseg.runs.jobs.segment import SegmentPipeline

NDVI = "(NIR-Red)/(NIR+Red)"


def write_cells(path="in/a.ome.tif", names=STAINS, planes=1):
    cells, nuclei = stained_cells()
    Path(path).parent.mkdir(exist_ok=True)
    pixels = np.stack([cells.pixels.transpose(2, 0, 1)] * planes)
    metadata = {"axes": "ZCYX", "Channel": {"Name": list(names)}}
    tifffile.imwrite(path, pixels, photometric="minisblack", metadata=metadata)
    return nuclei


def write_field():
    """Its first row lacks the near infrared."""
    picture, plants = field()
    bands = picture.pixels.transpose(2, 0, 1).copy()
    bands[3, 0], plants[0] = 65535, False
    Path("in").mkdir()
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(0.1, 0, 0, 0, -0.1, 0)}
    with rasterio.open("in/a.tif", "w", "GTiff", 200, 60, 4, dtype="uint16", nodata=65535, **place) as file:
        file.write(bands)
        file.descriptions = BANDS
    return plants


def only_result(desk):
    [row] = desk.rows().values()
    return row, gpuseg.read(f"out/{row['mask']}").pixels != 0


def settings():
    return json.loads(Path("out/run.json").read_text())["settings"]


def invoke(line):
    result = CliRunner().invoke(app, [*line.split(), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.fixture(params=["in memory", "on demand"])
def either_way(request, monkeypatch):
    if request.param == "on demand":
        monkeypatch.setattr(demand, "LARGE_PLANE", 1000)


def test_nuclei_are_found_with_no_options(desk):
    write_cells()
    assert desk.segment("--regions", method=None)["channels"] == {"DAPI": 1}
    assert len(Path("out/regions.csv").read_text().splitlines()) == 1 + 45
    assert list(only_result(desk)[0].items())[-1] == ("channel", "DAPI")
    assert not settings().keys() & {"channel", "index", "at"}
    assert "Channel: DAPI in 1 (the default" in CliRunner().invoke(app, ["segment", "in", "-o", "out"]).stdout


def test_an_input_with_no_default_asks_and_a_name_stays_text(desk):
    nuclei = write_cells(names=("=1+1", "GFP", "actin"))
    desk.segment(method=None, status=1)
    assert "2 (GFP), 3 (actin)" in desk.rows()["in/a.ome.tif"]["error"]
    desk.segment("--channel", "1", "--overwrite")
    row, mask = only_result(desk)
    np.testing.assert_array_equal(mask, nuclei)
    assert (row["channel"], settings()["channel"]) == ("'=1+1", "1")
    assert "channel was 1, now 2" in desk.refusal("--channel", "2")


@pytest.mark.parametrize("options", ["", "--find vegetation", "--at 0.4", "--method threshold"])
def test_an_index_leaves_out_the_pixels_that_one_band_lacks(desk, either_way, options):
    plants = write_field()
    desk.segment("--index", "nir,red", *options.split(), method=None)
    row, mask = only_result(desk)
    np.testing.assert_array_equal(mask, plants)
    assert (row["channel"], row["valid_pixels"], row["foreground_share"]) == (NDVI, "11800", "0.4")


def test_a_channel_leaves_out_its_own_missing_pixels(desk, either_way):
    plants = write_field()
    desk.segment("--channel", "nir", "--at", "-500", method=None)
    row, mask = only_result(desk)
    assert (row["threshold"], row["valid_pixels"], mask.sum()) == ("-500.0", "11800", plants[1:].size)


def test_pictures_of_an_index_are_saved(desk):
    write_field()
    desk.segment("--index", "4,3", "--save", "quantized", "--save", "overlays", method=None)
    assert np.unique(tifffile.imread("out/quantized/a.tif").round(1)).tolist() == pytest.approx([0.1, 0.8])


@pytest.mark.parametrize("options", ["", "--volume", "--volume --at 600.1"])
def test_a_long_stack_streams(desk, either_way, monkeypatch, options):
    monkeypatch.setattr(demand, "LONG_STACK", 1000)
    nuclei = write_cells(planes=3)
    desk.segment("--channel", "dapi", *options.split())
    row, mask = only_result(desk)
    np.testing.assert_array_equal(mask, [nuclei] * 3)
    assert (row["channel"], row["threshold"] == "600.1") == ("DAPI", "--at" in options)
    stack = gpuseg.read("in/a.ome.tif", lazy=True).channel("dapi")
    assert gpuseg.files.is_on_demand(stack)
    results = (gpuseg.threshold(part) for part in gpuseg.files.parts(stack))
    assert sum(band.sum() for result in results for *_, band in result.bands()) == mask.sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--at 5 --find cells", "--at does not go with --find"),
        ("--at 5 --method kmeans", "--at does not go with --method kmeans"),
        ("--at 5 --enhance", "--at does not go with --enhance"),
        ("--at 5 --model m.json", "--at does not go with --model"),
        ("--at 5 --init 3", "--at does not go with --init"),
        ("--at nan", "at must be a finite number"),
        ("--channel 1 --index 1,2", "--channel does not go with --index"),
        ("--index nir", "takes two channels"),
        ("--index nir,nir", "two different channels"),
        ("--index 1,2 --enhance", "needs a --method"),
        ("--channel=", "a name, or a number from 1"),
    ],
)
def test_wrong_calls_are_refused(desk, options, message):
    assert message in desk.refusal(*options.split(), method=None)


def test_a_model_is_applied_to_the_index_that_it_was_fitted_to(desk):
    plants = write_field()
    assert invoke("fit in -o m.json --index nir,red")["channel"] == NDVI
    for options in ([], ["--index", "4,3"]):
        desk.segment("--model", "m.json", "--overwrite", *options, method=None)
        np.testing.assert_array_equal(only_result(desk)[1], plants)
    desk.segment("--model", "m.json", "--overwrite", "--index", "nir,green", method=None, status=1)
    assert f"fitted to the channel {NDVI}" in desk.rows()["in/a.tif"]["error"]


def test_outputs_that_are_added_to_an_old_folder_show_its_masks(desk, monkeypatch):
    write_cells()
    with monkeypatch.context() as old:  # Release 0.1.0 took the channels for RGB, and had no such column.
        row = SegmentPipeline.row
        old.setattr(gpuseg.Picture, "has_named_channels", False)
        old.setattr(SegmentPipeline, "row", lambda *a: {k: v for k, v in row(*a).items() if k != "channel"})
        desk.segment("--at", "900")
    mask = only_result(desk)[1]
    assert (gpuseg.threshold(gpuseg.read("in/a.ome.tif"), at=900).mask != mask).any()
    desk.segment("--at", "900", "--save", "cutouts")
    np.testing.assert_array_equal(only_result(desk)[1], mask)
    np.testing.assert_array_equal(gpuseg.read(next(Path("out/cutouts").iterdir())).solid, mask)


def test_stream_takes_the_same_options(desk):
    plants = write_field()
    [(_, result, _)] = gpuseg.stream("in", index=("nir", "red"), at=0.4)
    np.testing.assert_array_equal(result.mask, plants)
    [(_, _, error)] = gpuseg.stream("in", channel="dapi")
    assert "there is no channel 'dapi'" in str(error)


def test_compare_takes_the_same_options(desk):
    write_cells()
    methods = invoke("compare in -o out --channel gfp --at 600")["methods"]
    assert "--method threshold --at 600.0 --channel gfp" in [method["options"] for method in methods]
    with open("out/results.csv", newline="") as stream:
        assert {row["channel"] for row in csv.DictReader(stream)} == {"GFP"}
