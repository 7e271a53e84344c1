"""`--save coco`, `yolo` and `polygons`, each read back with the tool that it is for."""

import csv
import json
import os
import signal
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image
from runs.test_faults import before_rename, ending
from skimage.measure import label

from gpuseg import files
from gpuseg.files import demand
from gpuseg.operations.regions import contours
from gpuseg.runs.annotations import sources, text

cv2, shapely, yaml = map(pytest.importorskip, ("cv2", "shapely", "yaml"))
rasterio, pyogrio = map(pytest.importorskip, ("rasterio", "pyogrio"))
COCO = pytest.importorskip("pycocotools.coco").COCO
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # that of pycocotools

ALL = "--save", "coco", "--save", "yolo", "--save", "polygons"
AT = "--at", "100"


def save(path, mask, **tags):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pixels = np.where(mask, 255, 0).astype(np.uint8)
    if path.endswith(".tif"):
        tifffile.imwrite(path, pixels, photometric="minisblack", **tags)
    else:
        Image.fromarray(pixels).save(path, **tags)


def noise(shape, share, seed=0):
    return np.random.default_rng(seed).random(shape) < share


def touching_discs():
    y, x = np.ogrid[:50, :90]
    return (np.hypot(y - 25, x - 25) < 12) | (np.hypot(y - 25, x - 45) < 12) | (np.hypot(y, x - 75) < 12)


def from_coco(out="out"):
    """The label image of each image, by its file name and plane."""
    from pycocotools import mask as rle

    coco, found = COCO(f"{out}/coco.json"), {}
    assert len(coco.anns) == len(coco.dataset["annotations"])
    for number, image in coco.imgs.items():
        labels = np.zeros((image["height"], image["width"]), int)
        for each in coco.imgToAnns[number]:
            mask, stored = coco.annToMask(each), each["segmentation"]
            assert stored["counts"] == rle.encode(mask)["counts"].decode()
            assert (each["area"], each["bbox"]) == (mask.sum(), rle.toBbox(stored).tolist())
            assert each["iscrowd"] == 0 and each["category_id"] in coco.cats
            labels += mask.astype(int) * each["label"]
        found[image["file_name"], image.get("plane", 0)] = labels
    return found


def from_yolo(path, shape):
    """The objects, numbered by their lines, as Ultralytics fills them."""
    labels = np.zeros(shape, int)
    for number, line in enumerate(Path(path).read_text().splitlines(), 1):
        points = np.array(line.split()[1:], np.float32).reshape(-1, 2)
        assert len(points) > 3 and points.min() >= 0 and points.max() <= 1
        vertices = (points * np.float32(shape[::-1])).astype(np.int32)
        labels += cv2.fillPoly(np.zeros(shape, np.uint8), [vertices], 1).astype(int) * number
    return labels


def from_polygons(path, shape, plane=0, transform=None):
    from rasterio.features import rasterize

    transform, shapes = transform or rasterio.Affine.identity(), []
    for feature in json.loads(Path(path).read_text())["features"]:
        polygon, properties = shapely.geometry.shape(feature["geometry"]), feature["properties"]
        assert polygon.is_valid, shapely.is_valid_reason(polygon)
        assert polygon.area == pytest.approx(properties["area"] * abs(transform.determinant))
        for part in shapely.get_parts(polygon):
            assert part.exterior.is_ccw and not any(hole.is_ccw for hole in part.interiors)
        if properties.get("plane", 0) == plane:
            shapes.append((polygon, properties["label"]))
    return rasterize(shapes, shape, transform=transform, dtype="int32") if shapes else np.zeros(shape, int)


def check(name, labels, out="out"):
    base = os.path.splitext(name)[0]
    assert_array_equal(from_coco(out)[name, 0], labels)
    assert_array_equal(from_polygons(f"{out}/polygons/{base}.geojson", labels.shape), labels)
    in_order = np.searchsorted(np.union1d(labels, 0), labels)
    assert_array_equal(from_yolo(f"{out}/yolo/{base}.txt", labels.shape), in_order)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(contours, "_GROUP_RUNS", 20)
    monkeypatch.setattr(text, "_POINTS", 7)


MASKS = {
    "sparse": noise((31, 47), 0.2),
    "pinched": noise((31, 47), 0.45),
    "holed": noise((47, 31), 0.75),
    "chessboard": np.indices((8, 9)).sum(0) % 2 == 0,
    "nested": np.abs(np.indices((21, 21)) - 10).max(0) % 4 < 2,
    "empty": np.zeros((5, 6), bool),
    "full": np.ones((5, 6), bool),
    "row": noise((1, 40), 0.5),
    "column": noise((40, 1), 0.5),
    "wide": noise((3, 12_000), 0.002),
}


@pytest.mark.parametrize("name", MASKS)
def test_every_format_gives_back_the_objects(desk, small_pieces, name):
    save("in/sub/a.png", MASKS[name])
    save("in/b.png", MASKS["empty"])
    desk.segment(*AT, *ALL)
    check("sub/a.png", label(MASKS[name]))
    assert yaml.safe_load(Path("out/data.yaml").read_text())["names"] == {0: "object"}
    assert desk.segment(*AT)["already_done"] == 2


def test_coco_scores_itself_as_perfect(desk):
    from pycocotools.cocoeval import COCOeval

    desk.pictures(3)
    desk.segment("--save", "coco")
    coco = COCO("out/coco.json")
    results = coco.loadRes([each | {"score": 1} for each in coco.dataset["annotations"]])
    scoring = COCOeval(coco, results, "segm")
    scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    assert scoring.stats[0] == pytest.approx(1)


@pytest.mark.parametrize(
    "options", [["--split"], ["--split", "--drop-border"], ["--regions", "--drop-border"]]
)
def test_the_objects_are_those_of_the_table(desk, options):
    save("in/a.png", touching_discs())
    desk.segment(*AT, *ALL)
    desk.segment(*AT, *options)
    labels = files.read_indices("out/objects/a.png") if "--split" in options else label(touching_discs())
    with open("out/regions.csv") as stream:
        listed = [int(row["label"]) for row in csv.DictReader(stream)]
    assert len(listed) == 2 + ("--split" in options) - ("--drop-border" in options)
    check("a.png", labels * np.isin(labels, listed))


@pytest.mark.parametrize("how", ["--regions", "--split", "on demand", "--split --volume"])
def test_objects_at_the_edge_of_no_data_or_of_the_roi_are_dropped_everywhere(desk, monkeypatch, how):
    stack = np.zeros((5, 30, 60), np.float32)
    stack[2, 10:20, 8:18] = stack[2, 10:20, 25:35] = stack[2, 10:20, 42:52] = 200
    stack[2, :, :10] = stack[2, 15, 30] = np.nan
    Path("in").mkdir()
    tifffile.imwrite("in/s.tif", stack, photometric="minisblack")
    save("roi.png", np.broadcast_to(np.arange(60) < 50, (30, 60)))
    if how == "on demand":
        monkeypatch.setattr(demand, "LONG_STACK", 10)
        monkeypatch.setattr(demand, "BLOCK", 4000)
    options = ["--regions"] if how == "on demand" else how.split()
    assert desk.segment(*AT, *options, "--save", "coco", "--roi", "roi.png", "--drop-border")["objects"] == 1
    expected = stack[2] > 100
    expected[:, :20] = expected[:, 40:] = False
    assert_array_equal(from_coco()["s.tif", 2] > 0, expected)
    desk.segment(*AT, *options, "--save", "coco", "--roi", "roi.png")
    with open("out/regions.csv") as stream:
        assert [row["on_border"] for row in csv.DictReader(stream)] == ["1", "0", "1"]


@pytest.mark.parametrize("how", ["planes", "on demand", "volume"])
def test_a_stack_has_an_image_for_each_plane(desk, monkeypatch, how):
    stack = noise((5, 12, 16), 0.1)
    stack[1] = False
    save("in/s.tif", stack)
    if how == "on demand":
        monkeypatch.setattr(demand, "LONG_STACK", 10)
        monkeypatch.setattr(demand, "BLOCK", 400)
    options = (*AT, *ALL, *["--volume"] * (how == "volume"))
    assert "no file in yolo/" in str(desk.segment(*options)["notes"]) and not desk.files("out/yolo")
    coco = from_coco()
    for plane, labels in enumerate(label(stack) if how == "volume" else map(label, stack)):
        assert_array_equal(coco["s.tif", plane], labels)
        assert_array_equal(from_polygons("out/polygons/s.geojson", labels.shape, plane), labels)
    assert desk.segment(*options)["already_done"] == 1


@pytest.mark.parametrize("name", ["a.nii.gz", "a.zarr"])
@pytest.mark.parametrize("on_demand", [False, True])
def test_masks_in_other_formats_are_read_back(desk, monkeypatch, name, on_demand):
    Path("in").mkdir()
    if name.endswith(".zarr"):
        pytest.importorskip("zarr").save_array(f"in/{name}", noise((20, 30), 0.3) * np.uint8(200))
    else:
        nibabel.Nifti1Image(noise((12, 16, 5), 0.3) * np.uint8(200), np.eye(4)).to_filename(f"in/{name}")
    pixels = files.read(f"in/{name}").pixels
    if on_demand:
        monkeypatch.setattr(demand, "LARGE_PLANE", 300)
        monkeypatch.setattr(demand, "LONG_STACK", 300)
    desk.segment(*AT, "--save", "coco")
    desk.segment(*AT, "--save", "polygons")  # This one takes the mask that the folder holds.
    coco = from_coco()
    for plane, labels in enumerate(map(label, pixels.reshape(-1, *pixels.shape[-2:]))):
        assert_array_equal(coco[name, plane], labels)
        assert_array_equal(from_polygons("out/polygons/a.geojson", labels.shape, plane), labels)


def test_the_slices_of_a_volume_keep_their_names(desk):
    stack = noise((3, 12, 16), 0.1)
    for i, mask in enumerate(stack):
        save(f"in/z{i}.png", mask)
    desk.segment(*AT, "--volume", "--save", "coco")
    assert_array_equal([from_coco()[f"z{i}.png", i] for i in range(3)], label(stack))


def test_a_plane_beyond_memory_is_annotated_in_bands(desk, monkeypatch, small_pieces):
    mask = noise((70, 50), 0.4)
    save("in/a.tif", mask, tile=(16, 16))
    monkeypatch.setattr(demand, "LARGE_PLANE", 100)
    monkeypatch.setattr(sources, "BLOCK", 400)
    desk.segment(*AT, *ALL)
    assert desk.rows()["in/a.tif"]["mask"] == "masks/a.tif"
    check("a.tif", label(mask))
    save("out/masks/a.tif", ~mask)
    desk.segment(*AT)
    check("a.tif", label(~mask))


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32633", (0.05, 0, 500_000, 0, -0.05, 5_000_000)),
        ("EPSG:4326", (1e-6, 0, 15, 0, -1e-6, 45)),
        ("+proj=laea +lat_0=41 +lon_0=3 +ellps=GRS80", (2, 0.5, 100, -0.5, 2, 200)),
    ],
)
def test_the_polygons_of_a_map_lie_in_place(desk, crs, transform):
    mask, transform = noise((20, 30), 0.5), rasterio.Affine(*transform)
    Path("in").mkdir()
    with rasterio.open("in/a.tif", "w", "GTiff", 30, 20, 1, crs, transform, "uint8") as file:
        file.write(mask * np.uint8(200), 1)
    desk.segment(*AT, "--save", "polygons")
    assert_array_equal(from_polygons("out/polygons/a.geojson", mask.shape, 0, transform), label(mask))
    layer = pyogrio.read_info("out/polygons/a.geojson")
    assert rasterio.CRS.from_user_input(layer["crs"]) == rasterio.CRS.from_user_input(crs)
    assert layer["features"] == label(mask).max()


def test_a_turned_input_is_annotated_upright(desk):
    exif = Image.Exif()
    exif[274] = 6
    save("in/a.png", MASKS["sparse"], exif=exif)
    assert "EXIF" in str(desk.segment(*AT, *ALL)["notes"])
    check("a.png", label(np.rot90(MASKS["sparse"], -1)))
    assert COCO("out/coco.json").imgs[1]["exif_orientation"] == 6


@pytest.mark.skipif(os.name != "posix" or os.uname().sysname != "Linux", reason="needs any bytes in names")
def test_odd_names_still_name_their_files(desk):
    names = ['a "b" \\ é.png', "=1+1.png", os.fsdecode(b"caf\xe9.png")]
    for name in names:
        desk.picture(f"in/{name}")
    desk.segment(*ALL)
    for name in names:
        check(name, label(desk.truth[f"in/{name}"]))


def test_classes_are_named_by_the_target(desk):
    from skimage import data

    Path("in").mkdir()
    Image.fromarray(data.page()).save("in/page.png")
    Image.fromarray(data.coffee()[::4, ::4]).save("in/cup.png")
    desk.segment(*ALL, method=None)
    coco, names = COCO("out/coco.json"), yaml.safe_load(Path("out/data.yaml").read_text())["names"]
    assert len(coco.cats) == 2
    for image in coco.imgs.values():
        found = desk.rows()[f"in/{image['file_name']}"]["found"]
        assert {coco.cats[each["category_id"]]["name"] for each in coco.imgToAnns[image["id"]]} == {found}
        lines = Path("out/yolo", image["file_name"]).with_suffix(".txt").read_text().splitlines()
        assert {names[int(line.split()[0])] for line in lines} == {found}
    desk.segment("--find", "#c03020", *ALL, method=None, inputs=["in/cup.png"], out="red")
    assert yaml.safe_load(Path("red/data.yaml").read_text())["names"] == {0: "#c03020"}


def test_a_rerun_follows_a_retouched_mask(desk):
    desk.pictures(2)
    desk.segment(*ALL)
    retouched = noise((12, 16), 0.5)
    Image.fromarray(retouched).convert("RGBA").save("out/masks/001.png")
    masks = desk.files("out/masks")
    for already_done in (1, 2):
        summary = desk.segment()
        assert (
            summary["notes"][0].startswith("you retouched 1 mask. ")
            and summary["already_done"] == already_done
        )
        check("001.png", label(retouched))
    assert desk.files("out/masks") == masks and not Path("out/set-aside").exists()
    save("out/masks/001.png", retouched[1:])
    desk.segment(status=1)
    assert "does not fit" in desk.rows()["in/001.png"]["error"] and list(from_coco()) == [("000.png", 0)]


def test_split_objects_follow_a_retouched_mask_unless_they_are_retouched(desk):
    save("in/a.png", touching_discs())
    desk.segment(*AT, "--split", *ALL)
    objects = files.read_indices("out/objects/a.png")
    save("out/masks/a.png", objects > 1)
    desk.segment(*AT)
    check("a.png", objects.clip(1, None) - 1)
    files.write_objects("out/objects/a.png", (objects > 1) * 7)
    desk.segment(*AT)
    check("a.png", (objects > 1) * 7)


def test_a_note_says_that_the_tables_do_not_follow_a_retouched_mask(desk):
    for name in "ab":
        save(f"in/{name}.png", touching_discs())
    before = desk.segment(*AT, "--split", *ALL)
    tables = [Path("out", name).read_bytes() for name in ("results.csv", "regions.csv")]
    objects = files.read_indices("out/objects/a.png")
    for name in "ab":
        save(f"out/masks/{name}.png", objects > 1)
    after = desk.segment(*AT, "--split", *ALL)
    assert after["notes"] == [
        "you retouched 2 masks. The annotations show your changes, "
        "but the CSV tables and the count of objects do not"
    ]
    assert len(Path("out/yolo/a.txt").read_text().splitlines()) == objects.max() - 1
    assert after["objects"] == before["objects"] == 2 * objects.max()
    assert [Path("out", name).read_bytes() for name in ("results.csv", "regions.csv")] == tables


def test_they_can_be_added_and_follow_the_inputs(desk):
    desk.pictures(4)
    desk.segment()
    assert "until a call names them: 3" in str(desk.segment(*ALL, inputs=["in/001.png"])["notes"])
    assert not desk.segment()["notes"]
    Path("in/000.png").rename("in/z.png")
    Path("in/001.png").unlink()
    desk.picture("in/002.png")
    Path("out/yolo/003.txt").write_bytes(b"")
    Path("out/polygons/003.geojson").write_bytes(b'{"type":')
    desk.segment()
    desk.segment(*ALL, out="clean")
    ours, clean = desk.files(), desk.files("clean")
    assert all(ours[name] == clean[name] for name in clean.keys() - {"report.html"})


def test_an_earlier_input_outside_the_root_is_still_found(desk):
    desk.picture("mon/a.png")
    desk.picture("tue/a.png")
    desk.segment("--save", "coco", inputs=["mon"])
    desk.segment(inputs=["tue"])
    root = json.loads(Path("out/run.json").read_text())["input_root"]
    found = {Path(root, name): labels for (name, _), labels in from_coco().items()}
    for path, mask in desk.truth.items():
        assert_array_equal(found[Path(path).absolute()], label(mask))


def test_edited_annotations_are_never_destroyed(desk):
    desk.pictures(1)
    Path("out").mkdir()
    Path("out/data.yaml").write_text("mine")
    assert "data.yaml is not from" in desk.refusal(*ALL)
    desk.segment(*ALL, "--overwrite")
    edits = {"coco.json": b"{}", "yolo/000.txt": b"0 0 0 1 0 1 1\r\n", "polygons/000.geojson": b"{}"}
    for name, content in edits.items():
        Path("out", name).write_bytes(content)
    save("out/masks/000.png", noise((12, 16), 0.5))
    desk.segment()
    assert desk.files("out/set-aside").keys() == {"data.yaml", "coco.json"}
    desk.segment("--overwrite")
    assert desk.files("out/set-aside").items() >= (edits | {"data.yaml": b"mine"}).items()


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("moment", ["yolo/100.txt", "coco.json"])
def test_a_killed_run_ends_as_a_clean_one(desk, moment):
    desk.pictures(120)
    save("in/099.png", MASKS["empty"])
    desk.segment(*ALL, out="clean")
    process = desk.start(*ALL, prelude=before_rename(moment, "os.kill(os.getpid(), signal.SIGKILL)"))
    assert ending(process)[0] == -signal.SIGKILL
    desk.segment(*ALL)
    assert desk.files() == desk.files("clean")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_a_mask_that_is_retouched_after_a_kill_is_followed(desk):
    desk.pictures(3)
    kill = before_rename("masks/002.png", "os.kill(os.getpid(), signal.SIGKILL)")
    assert ending(desk.start(*ALL, prelude=kill))[0] == -signal.SIGKILL
    retouched = noise((12, 16), 0.5)
    save("out/masks/001.png", retouched)
    desk.segment(*ALL)
    check("001.png", label(retouched))
    assert not Path("out/set-aside").exists()


def test_the_summary_counts_labels_that_ultralytics_cannot_pair(desk):
    for name in ("a.jpg", "a.png", "b.1.png"):
        desk.picture(f"in/{name}")
    [note] = desk.segment("--save", "yolo")["notes"]
    assert "cannot pair" in note
    assert note.endswith(": 2")
