"""GeoTIFF outputs, `--zones` and polygons as `--roi`, each checked with GDAL's own tools."""

import csv
import json
import os
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterio
import rasterio.vrt
import shapely
import tifffile
from PIL import Image
from rasterio import features, warp
from rasterio.transform import Affine
from runs.test_large import shrink  # noqa: F401
from scipy import ndimage

from gpuseg.files import georeference, read

UTM, GRID = "EPSG:32632", Affine(0.5, 0, 500_000, 0, -0.5, 5_200_000)
SHAPE = 150, 203
PLANTS = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=SHAPE), 2) > 0.03
HAS_DATA = np.add(*np.indices(SHAPE)) > 60


def save_map(path="in/field.tif", values=None, *, crs=UTM, transform=GRID, nodata=0, **tags):
    values = (np.where(PLANTS, 200, 40) * HAS_DATA).astype(np.uint8) if values is None else values
    Path(path).parent.mkdir(exist_ok=True)
    profile = {"height": SHAPE[0], "width": SHAPE[1], "count": 1, "dtype": values.dtype, "nodata": nodata}
    tiles = {"tiled": True, "blockxsize": 32, "blockysize": 32}
    with rasterio.open(path, "w", "GTiff", crs=crs, transform=transform, **profile, **tiles) as file:
        file.write(values, 1)
        file.update_tags(**tags)


def plots(transform=GRID):
    """Shapes that overlap, have a hole or several parts, and reach or lie beyond the map."""
    ring = shapely.Point(100.3, 70.1).buffer(40) - shapely.Point(95, 70).buffer(12)
    pair = shapely.MultiPolygon([shapely.box(150.2, 10, 180, 40), shapely.box(170, 30, 230, 60.7)])
    triangle = shapely.Polygon([(-20.1, -5), (120.4, 50.2), (30.3, 160)])
    shapes = [ring, pair, triangle, shapely.box(300, 300, 310, 310)]
    return [shapely.affinity.affine_transform(shape, transform.to_shapely()) for shape in shapes]


def save_plots(path, shapes, crs=UTM, source_crs=UTM, layer=None, **fields):
    if crs != source_crs:
        shapes = [shapely.geometry.shape(warp.transform_geom(source_crs, crs, shape)) for shape in shapes]
    fields = fields or {"Plot": ["=1+1", "007", "Süd, <b>", "far"]}
    columns = [np.array(values, object if isinstance(values[0], str) else None) for values in fields.values()]
    options = {"crs": crs, "geometry_type": "Unknown", "layer": layer}
    pyogrio.raw.write(path, shapely.to_wkb(shapes), columns, list(fields), **options)


def inside(shape, transform=GRID):
    return features.rasterize(shapely.get_parts(shape), SHAPE, transform=transform) > 0


def zones():
    with open("out/zones.csv", newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def assert_counts(rows, areas, valid=HAS_DATA, mask=PLANTS):
    for row, area in zip(rows, areas, strict=True):
        n_valid, n_plants = (area & valid).sum(), (area & valid & mask).sum()
        assert (int(row["valid_pixels"]), int(row["foreground_pixels"])) == (n_valid, n_plants)
        assert row["foreground_share"] == (str(n_plants / n_valid) if n_valid else "")


@pytest.fixture(params=["in memory", "on demand"])
def any_size(request, shrink):  # noqa: F811
    if request.param == "on demand":
        shrink()


@pytest.mark.parametrize(
    ("crs", "transform", "tags"),
    [
        (UTM, GRID, {}),
        (UTM, GRID, {"AREA_OR_POINT": "Point"}),
        (UTM, GRID @ Affine.rotation(20), {}),
        ("EPSG:4326", Affine(1e-5, 0, 8.5, 0, -1e-5, 47.3), {}),
        ("+proj=laea +lat_0=50 +lon_0=9 +datum=WGS84 +units=us-ft", GRID, {}),
    ],
)
def test_the_outputs_of_a_map_lie_in_place(desk, any_size, crs, transform, tags):
    save_map(crs=crs, transform=transform, **tags)
    desk.segment("-k", "3", method="kmeans")
    assert desk.rows()["in/field.tif"]["mask"] == "masks/field.tif"
    picture = read("in/field.tif")
    assert georeference.transform_of(picture) == pytest.approx(transform[:6])
    for folder, white in ("masks", 255), ("labels", 1):
        with rasterio.open(f"out/{folder}/field.tif") as ours, rasterio.open("in/field.tif") as theirs:
            assert ours.crs == theirs.crs == georeference.crs_of(picture)
            assert ours.transform == theirs.transform and ours.profile["tiled"] and ours.nodata > 1
            np.testing.assert_array_equal(ours.read(1), (PLANTS & HAS_DATA) * white)
            np.testing.assert_array_equal(ours.read(1, masked=True).mask, ~HAS_DATA)
    np.testing.assert_array_equal(tifffile.imread("out/masks/field.tif") > 0, PLANTS & HAS_DATA)
    assert desk.segment("-k", "3", method="kmeans")["already_done"] == 1


def test_no_data_survives_a_warp(desk):
    save_map()
    desk.segment()
    with rasterio.open("out/masks/field.tif") as file, rasterio.vrt.WarpedVRT(file, crs=UTM) as warped:
        np.testing.assert_array_equal(warped.read(1, masked=True).mask, ~HAS_DATA)


def test_objects_have_their_place_on_the_map(desk):
    save_map()
    desk.segment("--split")
    table = np.genfromtxt("out/regions.csv", delimiter=",", names=True)
    with rasterio.open("out/objects/field.tif") as file:
        assert (file.crs, file.transform, file.read().max()) == (UTM, GRID, len(table))
        expected = file.xy(table["centroid_y"], table["centroid_x"])
    np.testing.assert_allclose([table["map_x"], table["map_y"]], expected, rtol=1e-12)
    np.testing.assert_array_equal(table["area_m2"], table["area"] / 4)


@pytest.mark.parametrize(
    ("name", "crs"),
    [("a.geojson", "EPSG:4326"), ("a.geojson", UTM), ("a.gpkg", "EPSG:3857"), ("a.shp", "EPSG:25832")],
)
def test_zones_in_any_format_and_coordinate_system(desk, any_size, name, crs):
    turned = GRID @ Affine.rotation(10)
    save_map(transform=turned)
    save_plots(name, plots(turned), crs)
    summary = desk.segment("--zones", name)
    rows = zones()
    assert [row["zone"] for row in rows] == ["'=1+1", "007", "Süd, <b>", "far"]
    assert_counts(rows, [inside(shape, turned) for shape in plots(turned)])
    assert float(rows[0]["area_m2"]) == pytest.approx(int(rows[0]["valid_pixels"]) / 4)
    assert float(rows[0]["foreground_area_m2"]) == pytest.approx(int(rows[0]["foreground_pixels"]) / 4)
    assert "field Plot" in summary["notes"][0] and "1, such as far" in summary["notes"][1]


def geojson(path, shapes, **members):
    listed = [{"type": "Feature", "properties": {}, "geometry": s.__geo_interface__} for s in shapes]
    for name, values in members.items():
        for feature, value in zip(listed, values, strict=True):
            feature[name] = value
    Path(path).write_text(json.dumps({"type": "FeatureCollection", "features": listed}), encoding="utf-8-sig")


def test_geojson_without_a_crs_may_be_in_the_units_of_the_map_or_in_pixels(desk):
    save_map()
    geojson("a.json", plots(), id=[7, 5, 9, 2])
    desk.segment("--zones", "a.json")
    assert [row["zone"] for row in zones()] == list("7592")
    assert_counts(zones(), map(inside, plots()))
    Image.fromarray(PLANTS).save("a.png")
    geojson("a.json", plots(Affine.identity()))
    desk.segment("--zones", "a.json", "--overwrite", inputs=["a.png"])
    assert [row["zone"] for row in zones()] == list("1234")
    assert_counts(zones(), map(inside, plots()), valid=True)


@pytest.mark.parametrize("name", ["a.gpkg", "a.geojson"])
def test_polygons_on_the_earth_do_not_go_with_a_plain_picture(desk, name):
    desk.picture("in/a.png")
    save_plots(name, plots(), "EPSG:4326")
    desk.segment("--zones", name, status=1)
    assert "cannot use the zones" in desk.rows()["in/a.png"]["error"]


def test_a_label_image_as_zones(desk, any_size):
    save_map()
    labels = np.full(SHAPE, -9, np.int16)
    labels[10:100, 20:80], labels[60:, 100:], labels[:5] = 300, 2, 0
    save_map("in/plots.tif", labels, nodata=-9)
    for options in ["--zones", "in/plots.tif"], []:
        assert desk.segment(*options)["images"] == 1
        assert [row["zone"] for row in zones()] == ["2", "300"]
        assert_counts(zones(), [labels == 2, labels == 300])
    save_map("shifted.tif", labels, transform=GRID @ Affine.translation(3, 0))
    desk.segment("--zones", "shifted.tif", status=1)
    assert "lies elsewhere on the map" in desk.rows()["in/field.tif"]["error"]


def test_each_plane_of_a_stack_has_its_own_rows(desk):
    os.mkdir("in")
    tifffile.imwrite("in/a.tif", np.stack([PLANTS, ~PLANTS]) * np.uint8(9))
    Image.fromarray(np.dstack([HAS_DATA * np.uint8(255), *[np.zeros(SHAPE, np.uint8)] * 2])).save("red.png")
    desk.segment("--zones", "red.png")
    assert [(row["zone"], row["plane"]) for row in zones()] == [("#ff0000", "0"), ("#ff0000", "1")]
    assert_counts(zones()[1:], [HAS_DATA], mask=~PLANTS)


@pytest.mark.parametrize("roi", ["roi.gpkg", "roi.tif"])
def test_a_roi_clean_up_and_zones_together(desk, any_size, roi):
    save_map()
    save_plots("roi.gpkg", plots()[::2], "EPSG:4326", id=[1, 2])
    valid = HAS_DATA & (inside(plots()[0]) | inside(plots()[2]))
    save_map("roi.tif", np.where(valid, 1, 255).astype(np.uint8), nodata=255)
    save_plots("plots.gpkg", plots())
    desk.segment("--roi", roi, "--zones", "plots.gpkg", "--fill-holes", "--min-size", "20")
    labels, _ = ndimage.label(ndimage.binary_fill_holes(PLANTS & valid) & valid, np.ones((3, 3)))
    expected = (labels > 0) & (np.bincount(labels.ravel()) >= 20)[labels]
    with rasterio.open("out/masks/field.tif") as file:
        np.testing.assert_array_equal(file.read(1) > 0, expected)
        np.testing.assert_array_equal(file.read_masks(1) > 0, valid)
    assert_counts(zones(), map(inside, plots()), valid, expected)


def test_a_roi_beside_the_map_is_a_failure(desk):
    save_map()
    save_plots("roi.gpkg", plots()[3:], id=[1])
    desk.segment("--roi", "roi.gpkg", status=1)
    assert "cover no pixel" in desk.rows()["in/field.tif"]["error"]


def test_a_fill_that_is_not_marked_as_no_data_counts_in_no_zone(desk, any_size):
    valid = np.zeros(SHAPE, bool)
    valid[20:130, 30:] = True
    noise = np.random.default_rng(0).integers(0, 9, SHAPE)
    save_map(values=((np.where(PLANTS, 200, 90) + noise) * valid).astype(np.uint8), nodata=None)
    save_plots("plots.gpkg", plots())
    desk.segment("--zones", "plots.gpkg", "--find", "particles", method=None)
    with rasterio.open("out/masks/field.tif") as file:
        scene = file.read_masks(1) > 0
        assert int(desk.rows()["in/field.tif"]["valid_pixels"]) == scene.sum() > 0.99 * valid.sum()
        assert not scene[~valid].any()
        assert_counts(zones(), map(inside, plots()), scene, file.read(1) > 0)


def test_zones_can_be_added_and_edited_and_the_mask_stays(desk):
    save_map()
    desk.segment()
    written = os.stat("out/masks/field.tif").st_mtime_ns
    save_plots("a.geojson", plots(), id=[1, 2, 3, 4], crop=["oat", "rye", "oat", "pea"])
    assert desk.segment("--zones", "a.geojson")["segmented"] == 1
    assert desk.segment()["already_done"] == 1 and [row["zone"] for row in zones()] == list("1234")
    desk.segment("--zones", "a.geojson", "--zone-field", "crop")
    assert [row["zone"] for row in zones()] == ["oat", "rye", "oat", "pea"]
    save_plots("a.geojson", plots()[:1], crop=["flax"])
    desk.segment()
    assert [row["zone"] for row in zones()] == ["flax"]
    assert os.stat("out/masks/field.tif").st_mtime_ns == written


def test_zones_that_cannot_be_used_are_refused_before_any_work(desk):
    save_map()
    save_plots("two.gpkg", plots(), layer="north")
    save_plots("two.gpkg", plots()[:1], layer="south", id=[4])
    geojson("points.geojson", [shapely.Point(1, 2)])
    Path("cut.geojson").write_text('{"type": "FeatureCollection", "features": [{"ty')
    Path("other.gpkg").write_text("<OGRVRTDataSource/>")
    for words, cause in {
        "two.gpkg": "layers north, south",
        "two.gpkg:west": "west",
        "two.gpkg:north --zone-field x": "no field 'x'; it has Plot",
        "points.geojson": "no polygons",
        "cut.geojson": "cannot read the zones",
        "other.gpkg": "not a GPKG file",
        "absent.gpkg": "No such file",
        "in": "a folder",
    }.items():
        assert cause in desk.refusal("--zones", *words.split()) and not os.path.exists("out")
    desk.segment("--zones", "two.gpkg:south")
    assert [row["zone"] for row in zones()] == ["4"]


def save_with_sidecars(name, sidecars, transform=GRID):
    Path("in").mkdir(exist_ok=True)
    Image.fromarray(np.where(PLANTS, 200, 40).astype(np.uint8)).save(f"in/{name}", quality=100)
    a, b, _, d, e, _ = transform[:6]
    wkt, numbers = rasterio.CRS.from_string(UTM).to_wkt(), ",".join(map(str, transform.to_gdal()))
    grid = f"<GeoTransform>{numbers}</GeoTransform>" * (len(sidecars) == 1)
    texts = {".xml": f"<PAMDataset><SRS>{wkt}</SRS>{grid}</PAMDataset>", ".prj": wkt}
    world = "\r\n".join(map(str, (a, d, b, e, *(transform @ (0.5, 0.5)))))
    for each in sidecars:
        Path("in", each).write_text(texts.get(Path(each).suffix, world))


@pytest.mark.parametrize(
    ("name", "sidecars"),
    [
        ("a.tif", ["a.tfw", "a.tif.aux.xml"]),
        ("a.tif", ["a.tif.aux.xml"]),
        ("a.JPG", ["a.JGW", "a.prj"]),
        ("a.png", ["a.wld", "a.png.aux.xml"]),
    ],
)
def test_sidecars_make_an_image_a_map(desk, any_size, name, sidecars):
    save_with_sidecars(name, sidecars)
    save_plots("plots.gpkg", plots())
    desk.segment("--zones", "plots.gpkg")
    with rasterio.open("out/masks/a.tif") as mask:
        assert (mask.crs, mask.transform) == (UTM, GRID)
    assert_counts(zones(), map(inside, plots()), valid=True)
    assert float(zones()[0]["area_m2"]) == inside(plots()[0]).sum() / 4


def test_a_rerun_follows_the_place_in_a_sidecar_but_not_its_statistics(desk):
    save_with_sidecars("a.png", ["a.pgw"])
    desk.segment()
    Path("in/a.png.aux.xml").write_text('<PAMDataset><PAMRasterBand band="1"/></PAMDataset>')
    assert desk.segment()["already_done"] == 1
    save_with_sidecars("a.png", ["a.pgw"], moved := GRID @ Affine.translation(8, 0))
    desk.segment()
    with rasterio.open("out/masks/a.tif") as mask:
        assert mask.transform == moved
    Path("in/a.pgw").write_text("0.5")
    with pytest.raises(ValueError, match=r"georeferencing in its \.pgw"):
        read("in/a.png")


def test_the_summary_names_a_sidecar_that_cannot_be_used(desk, monkeypatch):
    save_with_sidecars("a.png", ["a.pgw"])
    monkeypatch.setattr("gpuseg.files.world_files.can_be_read", lambda: False)
    summary = desk.segment()
    [note] = summary["notes"]
    assert summary["passed_over"] == {"sidecar": 1}
    assert "a.pgw" in note
    assert "gdal_translate" in note


@pytest.mark.parametrize("how", ["folder", "shell", "list", "address"])
def test_only_sidecars_that_no_input_uses_are_passed_over(desk, how):
    save_with_sidecars("a.png", ["a.pgw", "a.prj", "a.png.aux.xml", "a.xmp"])
    save_with_sidecars("b.tif", ["b.tifw", "b.pgw"])
    names = [f"in/{name}" for name in os.listdir("in")]
    Path("list.txt").write_text("\n".join(names))
    inputs = {"folder": ["in"], "shell": names, "list": ["@list.txt"], "address": ["memory://used"]}[how]
    memory = pytest.importorskip("fsspec").filesystem("memory")
    memory.put("in", "/used", recursive=True)
    summary = desk.segment(inputs=inputs)
    memory.rm("/used", recursive=True)
    assert (summary["ok"], summary["passed_over"]) == (2, {"sidecar": 2})


def test_sidecars_are_fetched_with_their_image(desk):
    memory = pytest.importorskip("fsspec").filesystem("memory")
    save_with_sidecars("a.png", ["a.pgw", "a.prj"])
    memory.put("in", "/placed", recursive=True)
    desk.segment(inputs=["memory://placed"])
    memory.rm("/placed", recursive=True)
    with rasterio.open("out/masks/a.tif") as mask:
        assert (mask.crs, mask.transform) == (UTM, GRID)


def test_what_is_said_of_zones_that_are_alike_or_gone_or_the_only_input(desk):
    save_map()
    save_plots("plots.gpkg", plots(), Plot=["1.1", "1_1", "11", "1.10"])
    assert "1.1 and 1.10 are one" in " ".join(desk.segment("--zones", "plots.gpkg")["notes"])
    os.remove("plots.gpkg")
    assert "--overwrite" in desk.refusal()
    assert desk.segment("--overwrite")["segmented"] == 1
    assert "is the zones" in desk.refusal("--zones", "in/field.tif", out="other")
