"""`--volume` on folders of slices, and on stacks with time points."""

import json
import shutil
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from methods.volumes import core, pores, sandstone, scanned
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg.files import demand

MASK = np.random.default_rng(0).random((12, 20, 24)) < 0.3
VOLUME = np.where(MASK, 200, 20).astype(np.uint8)


def save(folder, volume=VOLUME, name="s{}.png"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for i, plane in enumerate(volume):
        imagecodecs.imwrite(Path(folder, name.format(i)), plane)


def mask(name):
    return tifffile.imread(f"out/masks/{name}.tif") > 0


@pytest.fixture(params=["in memory", "on demand"])
def reading(request, monkeypatch):
    if request.param == "on demand":
        monkeypatch.setattr(demand, "LONG_STACK", 1000)
        monkeypatch.setattr(demand, "BLOCK", 2000)


def test_a_folder_is_one_input_with_one_mask(desk, reading):
    save("in")
    assert desk.segment("--volume")["notes"] == []
    [(path, row)] = desk.rows().items()
    assert (path, row["mask"], row["planes"]) == ("in", "masks/in.tif", "12")
    assert float(row["foreground_share"]) == pytest.approx(MASK.mean())
    assert_array_equal(mask("in"), MASK)
    assert "data:image/jpeg" in Path("out/report.html").read_text()


@pytest.mark.parametrize("inputs", [["."], ["../in/"], [f"s{i}.png" for i in range(12)]])
def test_however_the_folder_is_named_it_is_the_same_input(desk, monkeypatch, inputs):
    save("in")
    desk.segment("--volume")
    monkeypatch.chdir("in")
    assert desk.segment("--volume", inputs=inputs, out="../out")["already_done"] == 1
    assert desk.files("../out/masks").keys() == {"in.tif"}


def test_volumes_stacks_and_single_images_side_by_side(desk):
    save("in/one")
    save("in/two", name="a_{}.png")
    save("in/two", VOLUME[:5], name="b_{}.png")
    desk.picture("in/one/preview.png")
    desk.picture("in/one/stack.tif", (3, 8, 8))
    assert desk.segment("--volume")["notes"][0].endswith("2-D: 1")
    masks = {"one.tif", "one/preview.png", "one/stack.tif", "two/a.tif", "two/b.tif"}
    assert desk.files("out/masks").keys() == masks
    assert_array_equal(mask("two/b"), MASK[:5])


def test_a_volume_is_done_again_only_if_its_slices_change(desk):
    save("in/a")
    desk.segment("--volume")
    save("in/a")
    assert desk.segment("--volume")["already_done"] == 1
    Path("in/a").rename("in/b")
    assert desk.segment("--volume")["already_done"] == 1
    Path("in/b/s11.png").unlink()
    assert desk.segment("--volume")["replaced"] == 1
    assert_array_equal(mask("b"), MASK[:11])
    save("in/b", VOLUME[::-1])
    assert desk.segment("--volume")["replaced"] == 1
    assert_array_equal(mask("b"), MASK[::-1])


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"half")])
def test_a_bad_slice_fails_its_volume_and_a_retouched_mask_stays(desk, reading, harm):
    save("in")
    desk.segment("--volume")
    tifffile.imwrite("out/masks/in.tif", ~MASK * np.uint8(255), photometric="minisblack")
    harm(Path("in/s9.png"))
    desk.segment("--volume", status=1)
    assert any(name in desk.rows()["in"]["error"] for name in ("s8.png and s10.png", "s9.png"))
    save("in")
    assert desk.segment("--volume")["ok"] == 1
    assert_array_equal(mask("in"), ~MASK)


def test_a_volume_that_is_gone_keeps_its_mask(desk):
    save("in/a")
    save("in/b", VOLUME[:4])
    desk.segment("--volume")
    assert desk.segment("--volume", inputs=["in/b"])["gone"] == 0
    assert len(desk.rows()) == 2
    shutil.rmtree("in/a")
    assert desk.segment("--volume")["gone"] == 1
    assert_array_equal(mask("a"), MASK)


@pytest.mark.parametrize("kind", ["plane", "stack", "by name", "by slice", "other slices"])
def test_a_roi_is_a_plane_or_a_volume(desk, kind):
    save("in")
    inside = np.random.default_rng(1).random(MASK.shape[kind == "plane" :]) < 0.7
    Path("roi").mkdir()
    if "slice" in kind:
        save("roi", inside * np.uint8(255), "s{}.png" if kind == "by slice" else "drawn{}.png")
    else:
        tifffile.imwrite("roi/in.tif", inside * np.uint8(255), photometric="minisblack")
    words = "--volume", "--roi", "roi/in.tif" if kind in ("plane", "stack") else "roi"
    desk.segment(*words)
    assert_array_equal(mask("in"), MASK & inside)
    assert desk.segment(*words)["already_done"] == 1


def test_each_time_point_gets_its_own_fit(desk, reading):
    volumes = VOLUME.reshape(2, 6, 20, 24) // np.uint8([1, 20]).reshape(2, 1, 1, 1)
    volumes[:, 0] = volumes.min((1, 2, 3), keepdims=True)[:, 0]
    for t, volume in enumerate(volumes):
        save("in", volume, f"t{t}_z{{}}.png")
    expected = (volumes > volumes.min((1, 2, 3), keepdims=True)).reshape(MASK.shape)
    assert "2 x 6 x 1" in desk.segment("--volume")["notes"][0]
    assert_array_equal(mask("in"), expected.reshape(volumes.shape))
    result = gpuseg.fcm(gpuseg.read("in", volume=True), 2, volume=True)
    assert_array_equal(result.mask, expected)
    assert_array_equal(result[1].mask, expected[6:])
    assert result.threshold.shape == (2,)
    assert_array_equal(result.memberships()[1] > 0.5, expected)


def test_objects_do_not_extend_through_time(desk):
    volumes = np.zeros((2, 2, 8, 8), np.uint8)
    volumes[:, :, 0, 0] = volumes[0, :, 4:6, 4:6] = 200
    for t, volume in enumerate(volumes):
        save("in", volume, f"t{t}_z{{}}.png")
    desk.segment("--volume", "--min-size", "3", "--save", "overlays")
    assert mask("in").sum((2, 3)).tolist() == [[4, 4], [0, 0]]


def test_a_folder_of_the_first_release_keeps_a_mask_for_each_slice(desk):
    save("in", VOLUME[:3])
    desk.segment()
    manifest = json.loads(Path("out/run.json").read_text())
    manifest["settings"]["volume"], manifest["format_version"] = True, 1
    Path("out/run.json").write_text(json.dumps(manifest))
    for _ in range(2):
        summary = desk.segment("--volume")
        assert summary["already_done"] == 3
        assert "keeps a mask for each slice" in summary["notes"][0]
    desk.segment("--volume", "--overwrite")
    assert desk.files("out/masks").keys() == {"in.tif"}


def save_dicom(folder, positions):
    Path(folder).mkdir(parents=True)
    for i in positions:
        data = pydicom.Dataset()
        data.SOPClassUID, data.SOPInstanceUID = pydicom.uid.CTImageStorage, f"1.2.{i}"
        data.SeriesInstanceUID, data.ImagePositionPatient = "1.3", [0, 0, i]
        data.set_pixel_data(VOLUME[i], "MONOCHROME2", 8)
        data.save_as(f"{folder}/IM{i * 5 % 12}", enforce_file_format=True)


def test_a_dicom_series_in_two_folders_is_named_but_a_copy_is_not(desk):
    save_dicom("in/a", range(6))
    save_dicom("in/copy", range(6))
    assert desk.segment("--volume")["notes"] == []
    save_dicom("in/b", range(6, 12))
    [note] = desk.segment("--volume")["notes"]
    assert f"one DICOM series lies in {Path('in/a')}, {Path('in/b')}, and" in note


def test_some_of_its_slices_do_not_replace_a_finished_volume(desk):
    save("in")
    some = [f"in/s{i}.png" for i in range(5)]
    desk.segment("--volume", inputs=some)
    assert desk.segment("--volume")["replaced"] == 1
    assert "12 planes, and this call leaves out 7 of its files" in desk.refusal("--volume", inputs=some)
    assert_array_equal(mask("in"), MASK)
    desk.segment("--volume", "--overwrite", inputs=some)
    assert_array_equal(mask("in"), MASK[:5])


@pytest.mark.parametrize("stains", [("DAPI", "GFP"), ("Cy5", "Cy3"), ("mCherry", "AF488")])
def test_slices_that_are_named_by_their_stains_are_channels(desk, stains):
    save("in", name=f"cell_{stains[0]}_z{{}}.png")
    save("in", ~VOLUME, name=f"cell_{stains[1]}_z{{}}.png")
    assert "1 x 12 x 2" in desk.segment("--volume", "--channel", stains[0], "--at", "100")["notes"][0]
    assert_array_equal(mask("in"), MASK)


def test_air_at_the_ends_is_left_out_and_the_summary_names_the_phase(desk, reading):
    truth = np.pad(pores(count=6, shape=(24, 64, 64)).truth, ((5, 2), (0, 0), (0, 0)))
    solid = ~truth
    solid[:5] = solid[-2:] = False
    save("in", scanned(solid, blur=0))
    [note] = desk.segment("--volume", method=None)["notes"]
    assert all(words in note for words in ("the dark phase", "--find black", "--find white"))
    assert_array_equal(mask("in"), truth)
    assert int(desk.rows()["in"]["valid_pixels"]) == 24 * 64 * 64


def test_a_dicom_series_is_one_input_and_without_the_option_a_note_says_so(desk):
    save_dicom("in", range(12))
    assert "--volume" in desk.segment(out="apart")["notes"][0]
    assert desk.segment("--volume")["notes"] == []
    assert_array_equal(mask("in"), MASK)


def test_a_stack_that_is_measured_by_planes_points_to_the_option(desk):
    desk.picture("in/a.tif", (3, 8, 8))
    assert desk.segment()["notes"] == []
    assert "--volume" in desk.segment("--regions")["notes"][0]


def test_the_default_gives_the_porosity_of_a_core(desk, reading):
    drawn = core(tilt=0.2, ends=4)
    save("in", drawn.pixels)
    summary = desk.segment("--volume", method=None)
    assert (summary["found"], summary["doubtful"]) == ({"particles": 1}, 0)
    assert float(desk.rows()["in"]["foreground_share"]) == pytest.approx(drawn.share, rel=0.03)
    assert_array_equal(mask("in"), gpuseg.segment(drawn.pixels, volume=True).mask)


def test_several_volumes_are_sampled_and_a_doubtful_one_is_drawn_again(desk):
    for name, porosity in ("rock", 0.2), ("foam", 0.7):
        save(f"in/{name}", sandstone(porosity).pixels)
    summary = desk.segment("--volume", method=None)
    assert (summary["doubtful"], "too few" in summary["expect_reason"]) == (1, False)
    assert "plane 24" in Path("out/report.html").read_text()


@pytest.mark.parametrize("words", ["--method adaptive", "--method subject", "--find cells", "--model m.json"])
def test_every_way_of_segmenting_takes_a_folder_of_slices(desk, words):
    save("in")
    gpuseg.fit(VOLUME, k=2).save("m.json")
    desk.segment("--volume", *words.split(), method=None)
    assert mask("in").shape == MASK.shape
    assert json.loads(Path("out/run.json").read_text())["settings"]["volume"] is True
