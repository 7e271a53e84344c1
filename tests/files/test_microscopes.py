"""CZI, ND2 and LIF.

pylibCZIrw writes the CZI files. No library writes ND2 or LIF, so those are built here, and the pixels of a
built file are checked against what its library reads.
"""

import struct
import sys
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuseg import files
from gpuseg.files import ReadError, TooLarge, demand, read

RANDOM = np.random.default_rng(0)
DATA = RANDOM.integers(0, 4096, (2, 2, 3, 9, 13, 3), np.uint16)  # position, T, Z, H, W, C
STACK = DATA.reshape(-1, 9, 13, 3)
COLOUR = RANDOM.integers(0, 256, (9, 13, 3), np.uint8)
NAMES = ("DAPI", "GFP", "Cy5")


@pytest.fixture(params=[False, True], ids=["whole", "on demand"])
def load(request, monkeypatch):
    monkeypatch.setattr(demand, "BLOCK", 50)

    def load(path):
        assert files.is_candidate(path)
        picture = read(path, lazy=request.param)
        assert files.is_on_demand(picture) == request.param
        return picture

    return load


def write_czi(path, tiles, compression=None, **metadata):
    """Each tile is (pixels, keywords of `write`)."""
    czi = pytest.importorskip("pylibCZIrw.czi")
    with czi.create_czi(str(path), exist_ok=True, compression_options=compression) as file:
        for pixels, where in tiles:
            file.write(pixels, **where)
        file.write_metadata(**metadata)
    return path


def czi_stack(path, **options):
    tiles = [
        (DATA[s, t, z, ..., c], {"plane": {"T": t, "Z": z, "C": c}, "scene": s, "location": (5 * s - 40, 7)})
        for z, c, s, t in np.ndindex(3, 3, 2, 2)
    ]
    scale = {"scale_x": 0.65e-6, "scale_y": 0.65e-6, "scale_z": 2e-6}
    write_czi(path, tiles, channel_names=dict(enumerate(NAMES)), **scale, **options)
    with pytest.importorskip("pylibCZIrw.czi").edit_czi(str(path)) as file, file.edit_session() as metadata:
        metadata.set_xml(
            metadata.get_xml().replace("<Image>", "<Image><ComponentBitCount>12</ComponentBitCount>")
        )
    return path


def nd2_variant(name, value):
    """A value in the binary form of ND2's metadata."""
    kind = {bool: 1, int: 3, float: 6, str: 8, dict: 11}[type(value)]
    start = bytes([kind, len(name) + 1]) + f"{name}\0".encode("utf-16-le")
    if isinstance(value, dict):
        items = b"".join(nd2_variant(*item) for item in value.items())
        return (
            start
            + struct.pack("<IQ", len(value), len(start) + 12 + len(items))
            + items
            + bytes(8 * len(value))
        )
    if isinstance(value, str):
        return start + f"{value}\0".encode("utf-16-le")
    return start + struct.pack({1: "<?", 3: "<I", 6: "<d"}[kind], value)


def write_nd2(path, frames, channels, loops="", counts=(), calibrated=True, lossless=False, omit=None):
    """`frames` is (N, H, W, samples), and `channels` gives the number of samples for each name."""
    pytest.importorskip("nd2")
    count, height, width, samples = frames.shape
    rows = frames.reshape(count, height, -1).view(np.uint8)
    rows = np.pad(rows, [(0, 0), (0, 0), (0, -rows.shape[2] % 4)])
    attributes = {"uiWidth": width, "uiHeight": height, "uiWidthBytes": rows.shape[2], "uiComp": samples}
    attributes |= {"uiBpcInMemory": 8 * frames.itemsize, "uiBpcSignificant": min(12, 8 * frames.itemsize)}
    attributes |= {"uiSequenceCount": count, "eCompression": 0 if lossless else 2}
    probe = {"m_sName": ""}
    planes = {
        f"a{i}": {"sDescription": name, "uiCompCount": n, "pFluorescentProbe": probe}
        for i, (name, n) in enumerate(channels.items())
    }
    picture = {"bCalibrated": calibrated, "dCalibration": 0.65}
    picture["sPicturePlanes"] = {"uiCount": len(planes), "sPlaneNew": planes}
    chunks = {
        "ImageAttributesLV!": nd2_variant("SLxImageAttributes", attributes),
        "ImageMetadataSeqLV|0!": nd2_variant("SLxPictureMetadata", picture),
    }
    experiment = {}
    for axis, n in reversed(list(zip(loops, counts, strict=True))):
        kind, parameters = {
            "T": (1, {"dStart": 0.0, "dPeriod": 1.0, "dDuration": 1.0}),
            "P": (2, {"Points": {f"i{i}": {"dPosX": 1e3 * i} for i in range(n)}}),
            "Z": (4, {"dZStep": 2.0}),
        }[axis]
        inner = {"ppNextLevelEx": {"i0000000000": experiment}} if experiment else {}
        experiment = {"eType": kind, "uLoopPars": {"uiCount": n, **parameters}, **inner}
    if experiment:
        chunks["ImageMetadataLV!"] = nd2_variant("SLxExperiment", experiment)
    for i, frame in enumerate(rows):
        if i != omit:
            chunks[f"ImageDataSeq|{i}!"] = bytes(8) + (zlib.compress if lossless else bytes)(frame.tobytes())

    def chunk(name, data, name_bytes):
        return struct.pack("<IIQ", 0x0ABECEDA, name_bytes, len(data)) + name.ljust(name_bytes, b"\0") + data

    content, index = chunk(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0"), 32), b""
    for name, data in chunks.items():
        index += name.encode() + struct.pack("<QQ", len(content), len(data))
        content += chunk(name.encode(), data, 4072)
    index += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(content))
    path.write_bytes(content + chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", index, 32))
    return path


def nd2_stack(path, **options):
    frames = DATA.swapaxes(0, 1).reshape(STACK.shape)
    return write_nd2(path, frames, dict.fromkeys(NAMES, 1), "TPZ", (2, 2, 3), **options)


def lif_image(name, pixels, axes, *, step=0.65e-6, extra="", width=None):
    """An image for `write_lif`. Among the `axes` of `pixels`, C is dyes, S is BGR, and M is positions."""
    pixels = np.ascontiguousarray(pixels)
    channels, dimensions = [(0, 0)], ""
    for axis, n, stride in zip(axes, pixels.shape, pixels.strides, strict=True):
        if axis in "CS":
            channels = [(i * stride, 3 - i if axis == "S" else 0) for i in range(n)]
        else:
            n = width or n if axis == "X" else n
            dimensions += (
                f'<DimensionDescription DimID="{"_XYZT_____M".index(axis)}" NumberOfElements="{n}" Origin="0"'
                f' Length="{(n - 1) * (-2e-6 if axis == "Z" else step)}" Unit="{"m" * (axis in "XYZ")}"'
                f' BytesInc="{stride}" BitInc="0"/>'
            )
    described = "".join(
        f'<ChannelDescription DataType="0" ChannelTag="{tag}" Resolution="{min(12, 8 * pixels.itemsize)}"'
        f' NameOfMeasuredQuantity="" Min="0" Max="1" Unit="" LUTName="Gray" IsLUTInverted="0" BitInc="0"'
        f' BytesInc="{offset}"><ChannelProperty><Key>DyeName</Key><Value>Leica/{dye}</Value>'
        "</ChannelProperty></ChannelDescription>"
        for (offset, tag), dye in zip(channels, NAMES, strict=False)
    )
    description = f"<Channels>{described}</Channels><Dimensions>{dimensions}</Dimensions>"
    return (
        name,
        f"<Data><Image><ImageDescription>{description}</ImageDescription>{extra}</Image></Data>",
        pixels,
    )


def write_lif(path, *images):
    pytest.importorskip("liffile")
    elements, blocks = "", b""
    for i, (name, data, pixels) in enumerate(images):
        block = f"MemBlock_{i}"
        memory = f'<Memory Size="{pixels.nbytes}" MemoryBlockID="{block}"/>'
        elements += f'<Element Name="{name}">{data}{memory}</Element>'
        blocks += struct.pack("<IIBQBI", 0x70, 14 + 2 * len(block), 0x2A, pixels.nbytes, 0x2A, len(block))
        blocks += block.encode("utf-16-le") + pixels.tobytes()
    project = f'<Element Name="p"><Data/><Memory Size="0"/><Children>{elements}</Children></Element>'
    xml = f'<LMSDataContainerHeader Version="2">{project}</LMSDataContainerHeader>'
    start = struct.pack("<IIBI", 0x70, 5 + 2 * len(xml), 0x2A, len(xml))
    path.write_bytes(start + xml.encode("utf-16-le") + blocks)
    return path


def lif_stack(path):
    """The two images have one name, and their axes in different orders."""
    first = lif_image("Series", DATA[0].transpose(0, 1, 4, 2, 3), "TZCYX")
    second = lif_image("Series", DATA[1].transpose(4, 1, 0, 2, 3), "CZTYX")
    return write_lif(path, lif_image("Preview001", COLOUR, "YXS"), first, second)


STACKS = [czi_stack, nd2_stack, lif_stack]


@pytest.mark.parametrize(
    ("write", "options"),
    [
        *((write, {}) for write in STACKS),
        (czi_stack, {"compression": "zstd1:"}),
        (nd2_stack, {"lossless": True}),
    ],
)
def test_planes_run_through_depth_then_time_then_position(path, load, write, options):
    picture = load(write(path, **options))
    assert_array_equal(np.asarray(picture), STACK, strict=True)
    assert (picture.channel_names, picture.depth, picture.valid) == (NAMES, 3, None)
    assert (picture.pixel_size, picture.plane_spacing) == ((0.00065, 0.00065), 0.002)
    assert picture.peak == 4095


def test_the_libraries_read_the_built_files_alike(path):
    nd2, liffile = pytest.importorskip("nd2"), pytest.importorskip("liffile")
    for lossless in False, True:
        assert_array_equal(nd2.imread(nd2_stack(path, lossless=lossless)), DATA.transpose(1, 0, 2, 5, 3, 4))
    planes = DATA[0].transpose(0, 1, 4, 2, 3)
    write_lif(path, lif_image("a", planes, "TZCYX"), lif_image("b", COLOUR[..., ::-1], "YXS"))
    assert_array_equal(liffile.imread(path, 0), planes)
    assert_array_equal(liffile.imread(path, 1), COLOUR)


@pytest.mark.parametrize(
    "write",
    [
        lambda path, bgr: write_czi(path, [(bgr, {})]),
        lambda path, bgr: write_nd2(path, bgr[None].copy(), {"Brightfield": 3}, calibrated=False),
        lambda path, bgr: write_lif(
            path, lif_image("a", np.pad(bgr, [(0, 0), (0, 3), (0, 0)]), "YXS", step=0, width=13)
        ),
    ],
    ids=["czi", "nd2", "lif"],
)
def test_a_colour_camera_without_calibration(path, load, write):
    picture = load(write(path, COLOUR[..., ::-1]))
    assert_array_equal(picture, COLOUR)
    assert (picture.channel_names, picture.pixel_size, picture.depth, picture.peak) == (None, None, None, 255)


def test_colour_beside_fluorescence(path):
    frame = np.dstack([COLOUR[..., ::-1], COLOUR[..., 0] // 2])
    picture = read(write_nd2(path, frame[None], {"BF": 3, "GFP": 1}))
    assert picture.channel_names == ("BF red", "BF green", "BF blue", "GFP")
    assert_array_equal(picture, np.dstack([COLOUR, frame[..., 3]]))


def tile_scan(name, tiles, places, flags=""):
    listed = "".join(f'<Tile PosX="{0.01 + x * 0.65e-6}" PosY="{0.02 + y * 0.65e-6}"/>' for x, y in places)
    return lif_image(
        name, tiles, "MYX", extra=f'<Attachment Name="TileScanInfo" {flags}>{listed}</Attachment>'
    )


@pytest.mark.parametrize("form", ["czi", "lif", "turned lif"])
def test_a_mosaic_is_stitched(path, load, form):
    whole, places = RANDOM.integers(1, 4096, (17, 24), np.uint16), [(0, 0), (11, 0), (11, 8)]
    tiles = np.stack([whole[y : y + 9, x : x + 13] for x, y in places])
    if form == "czi":
        write_czi(path, [(t, {"location": (x - 6, y + 90)}) for t, (x, y) in zip(tiles, places, strict=True)])
    elif form == "lif":
        write_lif(path, tile_scan("a", tiles, places))
    else:
        write_lif(path, tile_scan("a", tiles, [(y, -x) for x, y in places], 'SwapXY="1" FlipX="1"'))
    whole[9:, :11] = 0
    picture = load(path)
    assert_array_equal(picture, whole)
    assert_array_equal(picture.valid, whole != 0)


def test_lif_positions_stay_apart_and_a_merged_image_replaces_its_tiles(path):
    tiles = STACK[:2, ..., 0]
    assert_array_equal(read(write_lif(path, tile_scan("a", tiles, [(0, 0), (500, 20)]))), tiles)
    merged = lif_image("Region 1_Merged", np.hstack(tiles), "YX")
    write_lif(path, tile_scan("Region 1", tiles, [(0, 0), (11, 0)]), merged)
    assert_array_equal(read(path), np.hstack(tiles))


def test_a_czi_pyramid_is_read_at_full_resolution(path, load):
    plane = STACK[0, ..., 0]
    content = write_czi(path, [(plane, {}), (np.full((5, 7), 9, np.uint16), {})]).read_bytes()
    # The writer makes no pyramids, so the second tile is patched to cover twice its stored size.
    # An axis of a tile is its name, start, size, a coordinate and its stored size.
    for axis, stored, size in (b"X", 7, 14), (b"Y", 5, 10):
        old, new = (struct.pack("<4siifi", axis, 0, n, 0, stored) for n in (stored, size))
        assert old in content
        content = content.replace(old, new)
    path.write_bytes(content)
    assert_array_equal(load(path), plane)


def test_planes_that_were_never_acquired_are_invalid(path, load):
    planes = STACK[:5, ..., 0].copy()
    tiles = [(plane, {"plane": {"T": i // 3, "Z": i % 3}}) for i, plane in enumerate(planes)]
    for write in (
        lambda: write_czi(path, tiles),
        lambda: write_nd2(path, planes[..., None], {"GFP": 1}, "TZ", (100, 3)),
    ):
        picture = load(write())
        assert_array_equal(np.asarray(picture)[:5], planes)
        assert np.asarray(picture.valid).mean((1, 2)).tolist() == [1, 1, 1, 1, 1, 0]
    with pytest.raises(ReadError, match="some planes lack a channel"):
        load(write_czi(path, [*tiles, (planes[0], {"plane": {"C": 1}})]))


def test_images_of_different_sizes_are_listed(path):
    plane = STACK[0, ..., 0]
    same = [lif_image(f"well {i}", plane, "YX") for i in range(9)]
    with pytest.raises(ReadError, match=r"well 0 \(13 x 9, .*; overview \(13 x 4, .*and 2 more"):
        read(write_lif(path, *same, lif_image("overview", plane[:4], "YX")))
    with pytest.raises(ReadError, match=r"^its images differ.*scene 1 \(13 x 9, .*scene 2 \(13 x 4, "):
        read(write_czi(path, [(plane, {}), (plane[:4], {"scene": 1})]))


def test_images_at_different_zooms_have_no_common_scale(path):
    picture = read(write_lif(path, *(lif_image("a", STACK[0, ..., 0], "YX", step=s) for s in (1e-6, 2e-6))))
    assert (picture.shape, picture.depth, picture.pixel_size) == ((2, 9, 13), 1, None)


@pytest.mark.parametrize("write", STACKS)
def test_a_cut_or_oversized_file_is_refused(path, load, write):
    content = write(path).read_bytes()
    with pytest.raises(TooLarge):
        read(path, max_pixels=STACK[..., 0].size - 1)
    for length in 50, len(content) // 2, len(content) - 100:
        path.write_bytes(content[:length])
        with pytest.raises(ReadError, match=r"^truncated"):
            np.asarray(load(path))


def test_an_nd2_with_a_lost_frame_or_of_the_early_form_is_refused(tmp_path):
    with pytest.raises(ReadError, match=r"^truncated.*frame 4 of 12"):
        read(nd2_stack(tmp_path / "a.nd2", omit=3))
    (tmp_path / "a.nd2").write_bytes(b"\0\0\0\x0cjP  \r\n\x87\n")
    with pytest.raises(ReadError, match=r"^unsupported kind of ND2"):
        read(tmp_path / "a.nd2")


@pytest.mark.parametrize(
    ("module", "start"),
    [("pylibCZIrw.czi", b"ZISRAWFILE"), ("nd2", b"\xda\xce\xbe\x0a"), ("liffile", b"p\0\0\0....*....<\0")],
)
def test_a_missing_library_names_the_extra(path, monkeypatch, module, start):
    monkeypatch.setitem(sys.modules, module, None)
    path.write_bytes(start)
    with pytest.raises(ReadError, match=r"pip install 'gpuseg\[microscope\]'"):
        read(path)
