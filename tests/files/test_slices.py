"""Folders of slices, read as one picture."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg.files import ReadError, TooLarge, demand, is_on_demand, parts
from gpuseg.files.volumes import group_slices

VOLUME = np.random.default_rng(0).integers(0, 255, (12, 9, 11), dtype=np.uint8)


def save(folder, names, planes=VOLUME):
    for name, plane in zip(names, planes, strict=False):
        imagecodecs.imwrite(folder / name, plane, codec="tiff" if name.endswith(".tif") else "png")
    return [str(folder / name) for name in names]


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    "names",
    [
        [f"s{i}.png" for i in range(12)],
        [f"{i}.tif" for i in range(5, 125, 10)],
        [f"rec-{i:03}.png" for i in range(12)],
        [f"z{i}.png" for i in range(-6, 6)],
        [f"z{i / 4:g}.png" for i in range(-2, 10)],
        [f"scan1.{i}.png" for i in range(1, 13)],
        [f"img.{i:03}" for i in range(12)],
        [f"2024-05-01 ({i}).png" for i in range(12)],
        [f"s{i}_at{100 - i * i}.png" for i in range(12)],
        [f"c_{i}.png" for i in range(12)],
        [f"S{i}.png" if i % 2 else f"s{i}.tif" for i in range(12)],
    ],
    ids=lambda names: names[1],
)
def test_slices_are_read_in_the_order_of_their_numbers(tmp_path, names, lazy):
    save(tmp_path, names)
    picture = gpuseg.read(tmp_path, volume=True, lazy=lazy)
    assert (is_on_demand(picture), picture.depth) == (lazy, 12)
    assert_array_equal(np.asarray(picture.pixels), VOLUME)


@pytest.mark.parametrize(
    ("names", "shape", "depth"),
    [
        ([f"t{t}_z{z:02}.png" for t in range(3) for z in range(4)], (12, 9, 11), 4),
        ([f"z{z}_t{t}.png" for t in range(3) for z in range(4)], (12, 9, 11), 4),
        ([f"a_z{z}_ch{c:02}.png" for z in range(6) for c in range(2)], (6, 9, 11, 2), 6),
        ([f"C{c}-cells{z:04}.png" for z in range(4) for c in range(1, 4)], (4, 9, 11, 3), 4),
        ([f"t{t:03}.png" for t in range(12)], (12, 9, 11), 1),
    ],
)
def test_names_that_count_time_or_channels_give_those_axes(tmp_path, names, shape, depth):
    picture = gpuseg.read(save(tmp_path, names)[::-1], volume=True)
    assert (picture.pixels.shape, picture.depth) == (shape, depth)
    planes = picture.pixels if len(shape) == 3 else np.moveaxis(picture.pixels, -1, 1)
    assert_array_equal(planes.reshape(VOLUME.shape), VOLUME)
    assert (picture.channel_names is None) == (len(shape) == 3)


@pytest.mark.parametrize(
    ("names", "labels", "n_single"),
    [
        ([f"{c}_{i}.png" for c in "ab" for i in range(3)], ["a", "b"], 0),
        ([f"core{c}_{i}.png" for c in (1, 2) for i in range(3)], ["core1", "core2"], 0),
        ([f"a{i}.{suffix}" for suffix in ("png", "tif") for i in range(3)], ["a_png", "a_tif"], 0),
        (["rec1.png", "rec2.png", "rec_spr.png"], ["rec"], 1),
        (["top.png", "side.png"], [], 2),
    ],
)
def test_other_patterns_are_told_apart(tmp_path, names, labels, n_single):
    volumes, single_images = group_slices(save(tmp_path, names))
    assert ([(each.label, each.error) for each in volumes]) == [(label, "") for label in labels]
    assert len(single_images) == n_single


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["s1.png", "s2.png", "s4.png"], "missing between s2.png and s4.png"),
        (["s1.png", "s01.png", "s2.png"], "s01.png and s1.png have the same number"),
        (["t1_z1.png", "t1_z2.png", "t2_z1.png"], "t 2, z 2 is missing"),
        ([f"{a}_{b}.png" for a in range(3) for b in range(2)], "0_0.png count several things"),
        (["a1.png", "a2.png", "b1.png", "b2.png"], r"2 volumes \(a, b\)"),
        (["a.png", "b.png"], "none of these 2"),
    ],
)
def test_names_that_make_no_one_volume_are_refused(tmp_path, names, message):
    save(tmp_path, names)
    with pytest.raises(ReadError, match=message):
        gpuseg.read(tmp_path, volume=True)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (imagecodecs.png_encode(VOLUME[0, 1:].copy()), "s3.png is 11 x 8 grey uint8, but s0.png is 11 x 9"),
        (imagecodecs.png_encode(VOLUME[0].astype(np.uint16)), "s3.png is 11 x 9 grey uint16"),
        (imagecodecs.png_encode(np.dstack(VOLUME[:3])), "s3.png is 11 x 9 3-channel"),
        (imagecodecs.png_encode(VOLUME[0])[:60], "cannot read the slice s3.png: trunc"),
        (b"", "cannot read the slice s3.png: empty"),
    ],
    ids=["size", "type", "colour", "truncated", "empty"],
)
def test_a_bad_slice_is_named(tmp_path, data, message):
    save(tmp_path, [f"s{i}.png" for i in range(3)])
    (tmp_path / "s3.png").write_bytes(data)
    with pytest.raises(ReadError, match=message):
        gpuseg.read(tmp_path, volume=True)


@pytest.mark.parametrize("lazy", [False, True])
def test_grey_saved_as_rgb_and_transparency_in_some_slices(tmp_path, lazy):
    alpha = np.where(VOLUME[2] > 50, 255, 0).astype(np.uint8)
    planes = [np.dstack([VOLUME[0]] * 3), VOLUME[1], np.dstack([VOLUME[2]] * 3 + [alpha])]
    save(tmp_path, ["0.png", "1.png", "2.png"], planes)
    picture = gpuseg.read(tmp_path, volume=True, lazy=lazy)
    assert_array_equal(np.asarray(picture.pixels), VOLUME[:3])
    assert_array_equal(np.asarray(picture.valid), [alpha >= 0, alpha >= 0, alpha > 0])


def test_a_colour_volume_may_begin_with_a_grey_slice(tmp_path):
    planes = [np.dstack([VOLUME[0]] * 3), np.dstack(VOLUME[:3])]
    save(tmp_path, ["0.png", "1.png"], planes)
    assert_array_equal(gpuseg.read(tmp_path, volume=True).pixels, planes)


def test_the_limit_is_for_the_whole_volume(tmp_path):
    save(tmp_path, [f"{i}.png" for i in range(12)])
    with pytest.raises(TooLarge, match="11 x 9 x 12"):
        gpuseg.read(tmp_path, volume=True, max_pixels=500)


def test_a_slice_that_changes_during_the_reading_is_named(tmp_path):
    save(tmp_path, [f"{i}.png" for i in range(3)])
    picture = gpuseg.read(tmp_path, volume=True, lazy=True)
    save(tmp_path, ["1.png"], [VOLUME[0] * 0])
    with pytest.raises(ReadError, match=r"1\.png changed"):
        picture.pixels[1:2]


def test_a_stack_among_slices_is_no_slice(tmp_path):
    paths = save(tmp_path, ["s1.tif", "s2.tif"])
    tifffile.imwrite(tmp_path / "s3.tif", VOLUME, photometric="minisblack")
    [volume], single_images = group_slices([*paths, str(tmp_path / "s3.tif")])
    assert (list(volume.paths), single_images) == (paths, [])


@pytest.mark.parametrize(("per_block", "lengths"), [(3, [3, 1] * 3), (9, [8, 4])])
def test_a_part_is_whole_volumes_or_a_piece_of_one(tmp_path, monkeypatch, per_block, lengths):
    monkeypatch.setattr(demand, "BLOCK", per_block * VOLUME[0].size)
    monkeypatch.setenv("GPUSEG_THREADS", "1")
    save(tmp_path, [f"t{t}_z{z}.png" for t in range(3) for z in range(4)])
    found = list(parts(gpuseg.read(tmp_path, volume=True, lazy=True)))
    assert [(len(part.pixels), part.depth) for part in found] == [(n, min(n, 4)) for n in lengths]
    assert_array_equal(np.concatenate([part.pixels for part in found]), VOLUME)
