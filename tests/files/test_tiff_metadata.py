"""The names, scale and axes of TIFF and Zarr files, in memory and on demand, and outputs that keep them."""

import json
import struct

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from pytest import approx

from gpuseg import Picture, files
from gpuseg.files.banded import write_bands
from gpuseg.files.units import to_millimetres

FIELDS = ("shape", "channel_axis", "channel_names", "pixel_size", "plane_spacing", "depth", "geo_tags")
NAMES = ("DAPI", "GFP", "actin")
TZCYX = np.random.default_rng(0).integers(0, 256, (2, 4, 3, 9, 7), dtype=np.uint8)
CYX, YX = TZCYX[0, 0], TZCYX[0, 0, 0]
PLANES = np.moveaxis(TZCYX, 2, -1).reshape(8, 9, 7, 3)


def read(path):
    """Read in memory, and check that reading on demand gives the same."""
    whole, lazy = files.read(path), files.read(path, lazy=True)
    assert [getattr(lazy, name) for name in FIELDS] == [getattr(whole, name) for name in FIELDS]
    assert_array_equal(lazy.pixels[:], whole.pixels)
    assert_array_equal(lazy.pixels[3:6], whole.pixels[3:6])
    return whole


def in_order(axes):
    return TZCYX.transpose(["TZCYX".index(axis) for axis in axes])


def ome(path, array, axes, photometric="minisblack", **metadata):
    tifffile.imwrite(path, array, ome=True, photometric=photometric, metadata={"axes": axes, **metadata})
    return read(path)


def imagej(path, array, axes, resolution=None, resolutionunit=None, **metadata):
    tags = {"resolution": resolution, "resolutionunit": resolutionunit}
    tifffile.imwrite(path, array, imagej=True, metadata={"axes": axes, **metadata}, **tags)
    return read(path)


@pytest.mark.parametrize("unit", ["um", "\u00b5m", "\u03bcm", r"\u00B5m", "micron", "Microns", "micrometer"])
def test_spellings_of_the_micrometre(unit):
    assert to_millimetres("0.65", unit) == 0.00065


def test_other_units_and_what_is_no_length():
    units = ("\u212b", "nm", "cm", "metres", "inch")
    assert [to_millimetres(2, unit) for unit in units] == [2e-7, 2e-6, 20, 2000, 50.8]
    for length, unit in (1, "pixel"), (1, None), (1, "ms"), (0, "mm"), ("nan", "mm"), (None, "mm"):
        assert to_millimetres(length, unit) is None


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("axes", ["TZCYX", "ZTCYX", "CZTYX", "ZCTYX"])
def test_ome_in_any_order(path, axes, compression):
    metadata = {"axes": axes, "Channel": {"Name": NAMES}, "PhysicalSizeX": 0.25, "PhysicalSizeZ": 2}
    metadata |= {"PhysicalSizeY": 500, "PhysicalSizeYUnit": "nm"}
    options = {"photometric": "minisblack", "compression": compression}
    tifffile.imwrite(path, in_order(axes), ome=True, metadata=metadata, **options)
    picture = read(path)
    assert_array_equal(picture.pixels, PLANES)
    assert (picture.channel_names, picture.volumes_shape) == (NAMES, (2, 4, 9, 7))
    assert (picture.pixel_size, picture.plane_spacing) == ((0.0005, 0.00025), 0.002)


def test_ome_names_are_complete_and_distinct(path):
    channels = [{"Name": "GFP"}, {"Fluor": "gfp"}, {"Name": " "}]
    assert ome(path, CYX, "CYX", Channel=channels).channel_names == ("GFP_1", "gfp_2", "3")
    picture = ome(path, YX, "YX", Channel={"Name": "<β> & co"})
    assert (picture.channel_names, picture.channel_axis, picture.depth) == (("<β> & co",), None, None)


def test_only_what_the_file_calls_rgb_is_colour(path):
    equal = np.stack([YX] * 3)
    assert ome(path, equal, "CYX").channel_names == ("1", "2", "3")
    assert ome(path, PLANES[0], "YXS", "rgb", Channel={"Name": "Brightfield"}).channel_names is None
    assert ome(path, PLANES[:2], "CYXS", "rgb").channel_names == tuple("123456")
    tifffile.imwrite(path, equal, photometric="minisblack", planarconfig="separate")
    assert read(path).channel_names == ("1", "2", "3")
    tifffile.imwrite(path, np.dstack([PLANES[0], YX]), photometric="rgb", extrasamples=["unspecified"])
    assert read(path).channel_names == ("red", "green", "blue", "4")
    # Unless it is told otherwise, tifffile tags a first axis of four as RGBA.
    tifffile.imwrite(
        path, TZCYX[0, :, 0], photometric="rgb", planarconfig="separate", metadata={"axes": "CYX"}
    )
    assert read(path).channel_names == ("1", "2", "3", "4")


def test_depth(path):
    assert ome(path, CYX, "TYX").depth == imagej(path, CYX, "TYX").depth == 1
    assert ome(path, CYX, "ZYX").depth == imagej(path, CYX, "ZYX").depth == 3
    tifffile.imwrite(path, CYX, photometric="minisblack")
    assert read(path).depth is None


@pytest.mark.parametrize(
    ("depths", "sizes", "expected"),
    [
        ((4, 4), (2, 2), (4, (0.002, 0.002))),
        ((4, 2), (2, 3), (1, None)),
        ((1, 1), (2, 2), (1, (0.002, 0.002))),
    ],
)
def test_ome_positions_are_separate_volumes(path, depths, sizes, expected):
    with tifffile.TiffWriter(path, ome=True) as file:
        for volume, depth, size in zip(TZCYX[:, :, 0], depths, sizes, strict=True):
            metadata = {"axes": "ZYX", "PhysicalSizeX": size, "PhysicalSizeY": size}
            file.write(volume[:depth], photometric="minisblack", metadata=metadata)
    picture = read(path)
    assert (picture.depth, picture.pixel_size) == expected


def one_of_an_ome_set(path, planes):
    """A file with the `planes`, each as (t, z, c), of a set whose other planes are elsewhere."""
    data = "".join(
        f'<TiffData FirstT="{at[0]}" FirstZ="{at[1]}" FirstC="{at[2]}" PlaneCount="1" '
        + (f'IFD="{planes.index(at)}"><UUID>urn:uuid:1' if at in planes else 'IFD="0"><UUID>urn:uuid:2')
        + "</UUID></TiffData>"
        for at in np.ndindex(2, 4, 3)
    )
    channels = "".join(f'<Channel Name="{name}"/>' for name in NAMES)
    xml = (
        '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:1"><Image><Pixels '
        'DimensionOrder="XYZCT" SizeX="7" SizeY="9" SizeZ="4" SizeC="3" SizeT="2" PhysicalSizeZ="2">'
        f"{channels}{data}</Pixels></Image></OME>"
    )
    pages = np.array([TZCYX[at] for at in planes])
    tifffile.imwrite(path, pages, description=xml, metadata=None, photometric="minisblack")
    return read(path)


def test_one_file_of_an_ome_set_keeps_its_own_axes(path):
    picture = one_of_an_ome_set(path, [(1, z, c) for z, c in np.ndindex(4, 3)])
    assert (picture.channel_names, picture.depth, picture.plane_spacing) == (NAMES, 4, 0.002)
    assert_array_equal(picture.pixels, PLANES[4:])
    picture = one_of_an_ome_set(path, [(t, z, 1) for z, t in np.ndindex(4, 2)])
    assert (picture.channel_names, picture.depth) == (("GFP",), 4)
    assert_array_equal(picture.pixels, PLANES[..., 1])
    assert one_of_an_ome_set(path, [(0, 0, 0), (0, 0, 1), (0, 1, 0)]).depth == 1


def test_imagej_scale(path):
    picture = imagej(path, TZCYX, "TZCYX", (4, 2), unit=r"\u00B5m", yunit="nm", zunit="mm", spacing=-3)
    assert (picture.pixel_size, picture.plane_spacing, picture.depth) == ((5e-7, 0.00025), 3, 4)
    assert imagej(path, YX, "YX", (2e4, 2e4), "centimeter", unit="um").pixel_size == (0.0005, 0.0005)
    assert imagej(path, CYX, "ZYX", (2, 2), unit="micron").plane_spacing is None
    assert imagej(path, CYX, "ZYX", (2, 2), unit="micron", ImageJ="1.54f").plane_spacing == 0.001


def test_what_is_no_scale(path):
    tifffile.imwrite(path, YX, resolution=(300, 300), resolutionunit="inch")
    assert read(path).pixel_size is None
    assert imagej(path, YX, "YX", (72, 72), unit="inch").pixel_size is None
    assert imagej(path, YX, "YX", (2, 2), unit="pixel").pixel_size is None
    assert imagej(path, YX, "YX", (2, 2)).pixel_size is None
    for size in 352.78, 264.5833, 0:
        assert ome(path, YX, "YX", PhysicalSizeX=size, PhysicalSizeY=size).pixel_size is None


def test_a_transposing_orientation_swaps_the_sizes(path):
    options = {"resolution": (4, 2), "metadata": {"unit": "mm"}, "extratags": [(274, "H", 1, 6)]}
    tifffile.imwrite(path, YX, imagej=True, **options)
    assert read(path).pixel_size == (0.25, 0.5)


CZI_INFO = "".join(f" Information|Image|Channel|Name #{i} = {name}\n" for i, name in enumerate(NAMES, 1))


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ({"Labels": NAMES * 4}, NAMES),
        ({"Labels": [f"{name}\nExposure: 5" for name in NAMES]}, NAMES),
        ({"Labels": [f"img_{i}.tif" for i in range(12)]}, ("1", "2", "3")),
        ({"Labels": [f"c:{c}/3 z:{z}/4 - a.czi #1" for z in "1234" for c in "123"]}, ("1", "2", "3")),
        (
            {"Labels": [f"c:{c}/3 z:{z}/4 - a.czi #1" for z in "1234" for c in "321"], "Info": CZI_INFO},
            NAMES[::-1],
        ),
        ({"Labels": [f"C{c}-cells.tif" for c in "123"]}, ("1", "2", "3")),
        ({"Info": CZI_INFO}, NAMES),
        ({"Info": json.dumps({"Summary": {"ChNames": NAMES}})}, NAMES),
        ({"Info": json.dumps({"ChNames": NAMES[:2]})}, ("1", "2", "3")),
    ],
)
def test_imagej_names(path, metadata, expected):
    assert imagej(path, TZCYX[0], "ZCYX", **metadata).channel_names == expected


def test_a_channel_that_fiji_split_off_keeps_its_name(path):
    assert imagej(path, YX, "YX", Labels=["c:2/3 - a.czi #1"], Info=CZI_INFO).channel_names == ("GFP",)
    assert imagej(path, YX, "YX", Labels=["c:2/3 - a.czi #1"]).channel_names is None


def test_damaged_metadata_leaves_the_pixels(path):
    tifffile.imwrite(
        path, YX, description="<OME><Image></OME>", metadata=None, extratags=[(42112, "s", 0, "<a")]
    )
    assert_array_equal(read(path).pixels, YX)
    picture = imagej(path, CYX, "CYX", (2, 2), unit="mm", Info='{"ChNames": ["DAPI", ')
    assert (picture.channel_names, picture.pixel_size) == (("1", "2", "3"), (0.5, 0.5))


def test_lsm(path):
    """LSM tags its channels as RGB, and follows each plane with a thumbnail."""
    info = np.zeros((), tifffile.TIFF.CZ_LSMINFO)
    sizes = {"X": 7, "Y": 9, "Z": 4, "Channels": 3, "Time": 1}
    values = {"MagicNumber": 67127628, "StructureSize": info.nbytes, "OffsetChannelColors": 1 << 14}
    values |= {f"Dimension{axis}": n for axis, n in sizes.items()}
    for name, value in (values | {"VoxelSizeX": 2e-7, "VoxelSizeY": 3e-7, "VoxelSizeZ": 1e-6}).items():
        info[name] = value
    options = {"photometric": "rgb", "planarconfig": "separate", "metadata": None}
    with tifffile.TiffWriter(path) as file:
        for plane in TZCYX[0]:
            file.write(plane, extratags=[(34412, "B", info.nbytes, info.tobytes())], **options)
            file.write(plane[:, :3, :3], subfiletype=1, **options)
    names = b"".join(struct.pack("<I", len(name) + 1) + name.encode() + b"\0" for name in NAMES)
    colours = struct.pack("<6I12x", 36 + len(names), 3, 3, 24, 36, 0) + names
    path.write_bytes(path.read_bytes().ljust(1 << 14, b"\0") + colours)
    picture = read(path)
    assert_array_equal(picture.pixels, PLANES[:4])
    assert (picture.channel_names, picture.depth) == (NAMES, 4)
    assert (picture.pixel_size, picture.plane_spacing) == ((0.0003, 0.0002), 0.001)


def micromanager(path, position, size):
    """One position of two, in the format of Micro-Manager's image stack files."""
    summary = {"MicroManagerVersion": "2.0", "Prefix": "a", "Frames": 1, "Positions": 2, "Channels": 3}
    head = json.dumps(summary | {"ChNames": NAMES, "Slices": 4, "z-step_um": -2}).encode()
    text = json.dumps({"PixelSizeUm": size}).encode() + b"\0"
    planes, index, body = TZCYX[position].repeat(10, -1).repeat(10, -2), [], b""
    for z, c in np.ndindex(4, 3):
        start = 40 + len(head) + len(body)
        end = start + 162 + 6300 + len(text)
        values = {254: 0, 256: 70, 257: 90, 258: 8, 259: 1, 262: 1, 273: start + 162, 274: 1, 277: 1}
        values |= {278: 90, 279: 6300, 296: 3}
        tags = [(code, 4, 1, value) for code, value in values.items()] + [
            (51123, 2, len(text), end - len(text))
        ]
        body += struct.pack("<H", 13) + b"".join(struct.pack("<HHII", *tag) for tag in tags)
        body += struct.pack("<I", 0 if (z, c) == (3, 2) else end) + planes[z, c].tobytes() + text
        index += [c, z, 0, position, start]
    offsets = (40 + len(head), 54773648, end, 0, 0, 0, 0, 2355492, len(head))
    path.write_bytes(
        struct.pack("<2sH9I", b"II", 42, *offsets) + head + body + struct.pack("<62I", 3453623, 12, *index)
    )


@pytest.mark.parametrize(("size", "expected"), [(0.65, (0.00065, 0.00065)), (0, None)])
def test_micromanager(tmp_path, size, expected):
    for position in range(2):
        micromanager(tmp_path / f"a_MMStack_Pos{position}.ome.tif", position, size)
    picture = read(tmp_path / "a_MMStack_Pos1.ome.tif")
    assert_array_equal(picture.pixels[:, ::10, ::10], PLANES[4:])
    assert (picture.channel_names, picture.depth) == (NAMES, 4)
    assert (picture.pixel_size, picture.plane_spacing) == (expected, 0.002)


def geotiff(path, bands, crs="EPSG:32633", transform=(2, 0, 5e5, 0, -3, 6e6), options=None, **attributes):
    rasterio = pytest.importorskip("rasterio")
    profile = {"count": len(bands), "height": 9, "width": 7, "dtype": bands.dtype, **(options or {})}
    with rasterio.open(path, "w", "GTiff", crs=crs, transform=rasterio.Affine(*transform), **profile) as file:
        if "colours" in attributes:
            file.colorinterp = [rasterio.enums.ColorInterp[name] for name in attributes["colours"]]
        if "descriptions" in attributes:
            file.descriptions = attributes["descriptions"]
        file.write(bands)
    return read(path)


@pytest.mark.parametrize(
    ("dtype", "count", "attributes", "expected"),
    [
        ("u1", 3, {}, None),
        ("u1", 4, {}, None),
        ("u2", 3, {}, ("1", "2", "3")),
        ("u2", 3, {"colours": ("red", "green", "blue")}, None),
        ("f4", 4, {"colours": ("red", "green", "blue", "alpha")}, None),
        ("u1", 3, {"colours": ("blue", "green", "red")}, ("blue", "green", "red")),
        ("u1", 4, {"colours": ("red", "green", "blue", "undefined")}, ("red", "green", "blue", "4")),
        ("u1", 3, {"descriptions": ("B4", "B3", "B2")}, None),
        ("u1", 4, {"descriptions": ("Band_1", "Band_2", "Band_3", "Band_4")}, None),
        ("u1", 3, {"descriptions": ("NIR", "Red", "Green")}, ("NIR", "Red", "Green")),
        ("u1", 4, {"descriptions": ("blue", "green", "red", "nir")}, ("blue", "green", "red", "nir")),
        ("u2", 2, {"descriptions": ("é & <b>", None)}, ("é & <b>", "2")),
        ("f4", 1, {"descriptions": ("NDVI",)}, ("NDVI",)),
    ],
)
def test_gdal_bands(path, dtype, count, attributes, expected):
    picture = geotiff(path, TZCYX[0, :count, 0].astype(dtype), **attributes)
    assert picture.channel_names == expected
    assert picture.pixels.size == YX.size * len(expected or "rgb")


@pytest.mark.parametrize("version", ["1.0", "1.1"])
@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32633", (2, 0, 5e5, 0, -3, 6e6)),
        ("EPSG:32633", (1.6, 1.8, 5e5, 1.2, -2.4, 6e6)),
        ("+proj=utm +zone=10 +units=us-ft", (2, 0, 16e5, 0, -3, 6e6)),
        ("EPSG:4326", (1e-4, 0, 10, 0, -1e-4, 60)),
        ("EPSG:4326", (0.5, 0, 10, 0, -0.5, -40)),
        ("EPSG:3857", (10, 0, 1e6, 0, -10, 8e6)),
        ("ESRI:102100", (10, 0, 1e6, 0, -10, 1e6)),
        ("EPSG:3395", (10, 0, 1e6, 0, -10, -6e6)),
    ],
)
def test_the_ground_size_is_that_of_proj(path, crs, transform, version):
    picture = geotiff(path, YX[None], crs, transform, {"geotiff_version": version})
    from rasterio import Affine, warp

    a, b, c, d, e, f = Affine(*transform)[:6]
    columns, rows = np.array([[3.5, 3.5, 3, 4], [4, 5, 4.5, 4.5]])  # the sides of the central pixel
    x, y = a * columns + b * rows + c, d * columns + e * rows + f
    points = np.transpose(warp.transform(crs, "EPSG:4978", x, y, [0] * 4))
    assert picture.pixel_size == approx(1000 * np.linalg.norm(points[::2] - points[1::2], axis=1), rel=5e-4)


@pytest.mark.parametrize(("crs", "version"), [(None, "1.0"), ("EPSG:2263", "1.1"), ("EPSG:4087", "1.0")])
def test_a_map_in_unknown_units_has_a_place_but_no_scale(path, crs, version):
    picture = geotiff(path, YX[None], crs, options={"geotiff_version": version})
    assert picture.pixel_size is None and picture.geo_tags


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("unit", ["micrometer", None])
def test_ome_zarr(tmp_path, version, unit):
    zarr = pytest.importorskip("zarr")
    group = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=version)
    group.create_array("0", data=in_order("TCZYX"), chunks=(1, 1, 2, 4, 4))
    axes = [{"name": "t", "type": "time"}, {"name": "stain", "type": "channel"}]
    axes += [{"name": name, "type": "space"} | ({"unit": unit} if unit else {}) for name in "zyx"]
    steps = [
        {"type": "scale", "scale": [1, 1, 2, 0.5, 0.25]},
        {"type": "translation", "translation": [9] * 5},
    ]
    image = {"axes": axes, "datasets": [{"path": "0", "coordinateTransformations": steps}]}
    image["coordinateTransformations"] = [{"type": "scale", "scale": [5, 1, 1, 2, 2]}]
    attributes = {"multiscales": [image], "omero": {"channels": [{"label": name} for name in NAMES]}}
    group.attrs.update(attributes if version == 2 else {"ome": attributes})
    picture = read(tmp_path / "a.zarr")
    assert_array_equal(picture.pixels, PLANES)
    assert (picture.channel_names, picture.depth) == (NAMES, 4)
    assert (picture.pixel_size, picture.plane_spacing) == (((0.001, 0.0005), 0.002) if unit else (None, None))


def test_xarray_bands(tmp_path):
    zarr = pytest.importorskip("zarr")
    group = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=2)
    dimensions = {"_ARRAY_DIMENSIONS": ["z", "time", "band", "y", "x"]}
    group.create_array("scene", data=in_order("ZTCYX"), attributes=dimensions)
    assert read(tmp_path / "a.zarr").channel_names == ("1", "2", "3")
    group.create_array("band", data=np.array(NAMES))
    picture = read(tmp_path / "a.zarr")
    assert (picture.channel_names, picture.depth) == (NAMES, 4)
    assert_array_equal(picture.pixels, PLANES)


def in_bands(path, labels, k, like):
    with write_bands(path, labels.shape, k, like) as output:
        output.write(labels)


# Each writes labels 0 to 2, and then the file holds the values that the second function gives.
WRITERS = {
    "mask": (lambda path, labels, like: files.write_mask(path, labels > 0, like), lambda a: (a > 0) * 255),
    "labels": (lambda path, labels, like: files.write_labels(path, labels, 3, like), lambda a: a),
    "many labels": (lambda path, labels, like: files.write_labels(path, labels, 300, like), lambda a: a),
    "objects": (lambda path, labels, like: files.write_objects(path, labels, like), lambda a: a),
    "bands": (lambda path, labels, like: in_bands(path, labels, 3, like), lambda a: a),
}
LABELS = np.random.default_rng(0).integers(0, 3, (6, 600, 5), dtype=np.uint8)


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(
    ("depth", "pixel_size", "spacing", "axes"),
    [
        (3, (0.00065, 0.000325), 0.002, "TZYX"),
        (6, (0.703125, 0.703125), 2.5, "ZYX"),
        (1, None, None, "TYX"),
        (6, None, 0.001, "ZYX"),
        (None, (2e-7, 2e-7), None, "IYX"),
    ],
)
def test_outputs_keep_axes_and_scale(path, writer, depth, pixel_size, spacing, axes):
    write, stored = WRITERS[writer]
    write(path, LABELS, Picture(LABELS, depth=depth, pixel_size=pixel_size, plane_spacing=spacing))
    with tifffile.TiffFile(path) as file:
        assert file.series[0].axes == axes and not file.pages[0].is_tiled
        assert_array_equal(file.asarray(), stored(LABELS.reshape(2, 3, 600, 5) if depth == 3 else LABELS))
    picture = read(path)
    assert (picture.depth, picture.pixel_size, picture.plane_spacing) == (depth, pixel_size, spacing)
    assert_array_equal(files.read_indices(path), stored(LABELS))


@pytest.mark.parametrize("writer", WRITERS)
def test_a_picture_without_metadata_adds_none(tmp_path, writer):
    WRITERS[writer][0](tmp_path / "a.tif", LABELS, Picture(LABELS))
    WRITERS[writer][0](tmp_path / "b.tif", LABELS, None)
    assert (tmp_path / "a.tif").read_bytes() == (tmp_path / "b.tif").read_bytes()


@pytest.mark.parametrize(("writer", "planes"), [("mask", slice(None)), ("objects", 0), ("bands", 0)])
def test_outputs_keep_a_maps_place(tmp_path, writer, planes):
    crs = "+proj=laea +lat_0=52 +lon_0=10 +datum=WGS84"
    like = geotiff(tmp_path / "map.tif", YX[None], crs, (1.6, 1.8, 5e5, 1.2, -2.4, 6e5))
    WRITERS[writer][0](tmp_path / "a.tif", CYX[planes] % 3, like)
    import rasterio

    with rasterio.open(tmp_path / "map.tif") as source, rasterio.open(tmp_path / "a.tif") as output:
        assert (output.crs, output.transform) == (source.crs, source.transform)
    assert read(tmp_path / "a.tif").pixel_size == like.pixel_size == approx((3000, 2000))


def test_objects_take_16_bits_or_32(tmp_path):
    few, many = YX * np.int64(200), YX * np.int64(1000)
    files.write_objects(tmp_path / "a.png", few)
    assert_array_equal(files.read_indices(tmp_path / "a.png"), few.astype(np.uint16), strict=True)
    files.write_objects(tmp_path / "a.tif", many, Picture(YX, pixel_size=(0.5, 0.5)))
    assert_array_equal(tifffile.imread(tmp_path / "a.tif"), many.astype(np.uint32), strict=True)
    with pytest.raises(ValueError, match=r"use '\.tif'"):
        files.write_objects(tmp_path / "b.png", many)
