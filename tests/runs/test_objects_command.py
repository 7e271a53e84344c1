"""`--split`, `--drop-border` and `--pixel-size`, and the tables that they fill."""

import csv
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from methods.test_split import assert_same_objects, balls
from PIL import Image
from skimage import measure

import gpuseg
from gpuseg.cli.pixel_size import parse_pixel_size
from gpuseg.runs.errors import RunError

NUCLEI = balls((64, 96), (20, 20, 10), (20, 37, 10), (45, 70, 10), (61, 20, 10))
PORES = balls((24, 32, 48), (11, 15, 12, 8), (12, 15, 26, 8))


def save(name, labels, **keywords):
    Path("in").mkdir(exist_ok=True)
    tifffile.imwrite(f"in/{name}", np.where(labels, 200, 20).astype(np.uint8), **keywords)


def table():
    with open("out/regions.csv", newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def test_nuclei_are_counted_and_measured_in_every_channel_with_one_command(desk):
    noise = np.random.default_rng(0).integers(100, 130, (3, *NUCLEI.shape))
    channels = (np.stack([NUCLEI * 300, (NUCLEI > 0) * 2000, NUCLEI * 0]) + noise).astype(np.uint16)
    names = ["GFP, 488", "DAPI", '=actin "red"']
    about = {"axes": "CYX", "Channel": {"Name": names}, "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite("a.ome.tif", channels, photometric="minisblack", metadata=about)
    summary = desk.segment("--split", inputs=["a.ome.tif"], method=None)
    [row] = desk.rows().values()
    labels = np.asarray(Image.open(Path("out", row["mask"].replace("masks", "objects"))))
    assert_same_objects(labels, NUCLEI)
    assert (summary["objects"], row["objects"], row["scale"]) == (4, "4", "y 0.5, x 0.5 um")
    assert float(row["foreground_area_um2"]) == np.count_nonzero(labels) / 4
    expected = measure.regionprops(labels, np.moveaxis(channels, 0, -1), spacing=(0.5, 0.5))
    for found, region in zip(table(), expected, strict=True):
        assert int(found["label"]) == region.label
        assert float(found["area_um2"]) == pytest.approx(region.area)
        assert float(found["perimeter_um"]) == pytest.approx(region.perimeter)
        assert [float(found[f"mean_{name}"]) for name in names] == pytest.approx(region.intensity_mean)
    assert [row["on_border"] for row in table()] == ["0", "0", "0", "1"]
    assert "4 objects" in Path("out/report.html").read_text()


@pytest.mark.parametrize(("option", "count"), [("--split", 3), ("--regions", 2)])
def test_objects_on_the_border_are_dropped_from_all_but_the_mask(desk, option, count):
    save("a.tif", NUCLEI)
    assert desk.segment(option, "--drop-border")["objects"] == len(table()) == count
    np.testing.assert_array_equal(np.asarray(Image.open("out/masks/a.png")) > 0, NUCLEI > 0)
    assert "--split or --regions" in desk.refusal("--drop-border", out="other")


def test_split_can_be_added_to_a_finished_run(desk):
    save("a.tif", NUCLEI)
    desk.segment("--regions")
    mask = Path("out/masks/a.png").stat().st_mtime_ns
    assert len(table()) == 3
    desk.segment("--split", "--save", "overlays")
    assert (len(table()), Path("out/masks/a.png").stat().st_mtime_ns) == (4, mask)
    assert desk.segment()["objects"] == 4


def test_inputs_with_different_columns_share_one_table(desk):
    save("a.tif", NUCLEI, resolution=(72, 72), resolutionunit="inch")
    save("b.tif", NUCLEI, imagej=True, resolution=(2, 4), metadata={"unit": "micron"})
    save("c.tif", NUCLEI * 0)
    assert desk.segment("--regions")["scales"] == {"": 2, "y 0.25, x 0.5 um": 1}
    rows = table()
    assert [row["area_um2"] for row in rows[:3]] == [""] * 3
    assert [float(row["area_um2"]) for row in rows[3:]] == [int(row["area"]) / 8 for row in rows[3:]]
    assert desk.rows()["in/c.tif"]["objects"] == "0"


def test_objects_do_not_extend_through_time(desk):
    about = {"axes": "TZYX", "unit": "um", "spacing": 1.0}
    save("a.tif", np.stack([PORES, PORES]), imagej=True, resolution=(1, 1), metadata=about)
    desk.segment("--volume", "--split")
    labels = tifffile.imread("out/objects/a.tif")
    assert labels.shape == (2, *PORES.shape)
    assert_same_objects(labels[1], PORES)
    rows = table()
    assert [(row["time"], row["label"]) for row in rows] == [("0", "1"), ("0", "2"), ("1", "1"), ("1", "2")]
    assert [float(row["volume_um3"]) for row in rows[2:]] == np.bincount(labels[1].ravel())[1:].tolist()
    desk.segment("--regions", "--overwrite")
    assert all(int(row["plane"]) == 24 * int(row["time"]) + int(row["z"]) for row in table())


def test_a_folder_of_slices_takes_its_scale_from_the_option(desk):
    for z, plane in enumerate(PORES):
        save(f"{z}.tif", plane)
    desk.segment("--volume", "--regions", "--pixel-size", "3,2,2um")
    [row], [pore] = desk.rows().values(), table()
    assert float(pore["volume_um3"]) == float(row["foreground_volume_um3"]) == 12 * np.count_nonzero(PORES)
    desk.segment("--volume", "--regions", "--pixel-size", "5um")
    assert float(table()[0]["volume_um3"]) == 125 * np.count_nonzero(PORES)
    assert gpuseg.read("out/masks/in.tif").plane_spacing == 0.005
    desk.segment("--volume", "--pixel-size", "z=2um", status=1)
    assert "must give x and y too" in desk.rows()["in"]["error"]


def test_a_rerun_measures_in_another_way_and_keeps_a_retouched_mask(desk):
    specked = NUCLEI.copy()
    specked[5, 80] = 9
    save("a.tif", specked)
    summary = desk.segment("--split")
    assert (summary["objects"], summary["debris"]) == (4, 1)
    Image.new("L", (96, 64)).save("out/masks/a.png")
    for options, count in ("--min-size 0", 5), ("--drop-border --pixel-size 1um", 3), ("", 4):
        assert desk.segment("--split", *options.split())["objects"] == len(table()) == count
        assert np.max(Image.open("out/objects/a.png")) == count
    assert desk.segment("--split")["already_done"] == 1
    assert not np.any(Image.open("out/masks/a.png")) and not Path("out/set-aside").exists()


def test_a_command_that_failed_every_input_can_be_corrected(desk):
    save("a.tif", NUCLEI)
    desk.segment("--channel", "dpai", "--regions", status=1)
    assert desk.segment()["segmented"] == 1
    assert set(desk.files()) == {"masks/a.png", "results.csv", "report.html", "run.json"}


def test_a_volume_with_no_distance_between_planes_has_no_size_in_units(desk):
    save("a.tif", PORES, photometric="minisblack")
    assert desk.segment("--volume", "--regions", "--pixel-size", "2.0,2.0um")["scales"] == {"z unknown": 1}
    assert "volume_um3" not in table()[0]


def test_the_objects_of_a_nifti_file_keep_its_affine(desk):
    affine = np.diag([-1.0, 1, 1, 1]) + np.eye(4, k=3) * 7
    nibabel.save(nibabel.Nifti1Image(np.where(PORES.T, 200, 20).astype(np.int16), affine), "a.nii.gz")
    desk.segment("--volume", "--split", inputs=["a.nii.gz"])
    objects = nibabel.load("out/objects/a.nii.gz")
    np.testing.assert_array_equal(objects.affine, affine)
    assert_same_objects(np.asarray(objects.dataobj).T.astype(int), PORES)


def test_more_objects_than_a_png_can_number_go_into_a_tiff(desk):
    dots = np.zeros((520, 520), bool)
    dots[::2, ::2] = True
    save("a.tif", dots)
    assert desk.segment("--split")["objects"] == tifffile.imread("out/objects/a.tif").max() == 260**2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.2", 0.2),
        ("650 nm", 0.00065),
        ("0.5\N{MICRO SIGN}m", 0.0005),
        ("0.5,0.25um", [None, 0.0005, 0.00025]),
        ("2um, 500nm, 500nm", [0.002, 0.0005, 0.0005]),
        ("Z=2um", [0.002, None, None]),
        ("x=1,y=2cm", [None, 20, 10]),
    ],
)
def test_pixel_sizes(text, expected):
    assert parse_pixel_size(text) == expected


@pytest.mark.parametrize(
    "text", ["", "0", "-1um", "1px", "0,65", "1,5um", "1,2,3,4", "z=1,2", "x=1,x=2", "2um,1.0", "1..2", "nan"]
)
def test_a_wrong_or_ambiguous_pixel_size_is_refused(text):
    with pytest.raises(RunError, match="--pixel-size"):
        parse_pixel_size(text)
