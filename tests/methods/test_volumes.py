"""`segment(volume=True)` on drawn volumes."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

import gpuseg
from gpuseg.picture import Picture

from . import volumes
from .volumes import Drawn, core, nuclei, pores, sandstone, scanned

ROWS, COLUMNS = np.ogrid[:128, :128]
RADII = np.hypot(ROWS - 63.5, COLUMNS - 63.5)
RODS = np.stack([np.hypot(abs(ROWS - 63.5) - 24, COLUMNS - ROWS) < 20] * 10)


def changed(drawn, change):
    return drawn._replace(pixels=change(drawn.pixels.astype(np.float32)))


def iou(mask, truth):
    return (mask & truth).sum() / (mask | truth).sum()


def count(mask):
    return ndimage.label(mask, np.ones((3, 3, 3)))[1]


def with_inclusions(count):
    labels = volumes.spheres((64, 96, 96), 20 + count, (4, 7))
    truth = (labels > 0) & (labels <= 20)
    return scanned(1.0 - truth + 1.2 * (labels > 20), 0.15), truth, labels > 20


def with_large_inclusions():
    truth = pores(count=14).truth
    bright = volumes.grains(0.2, truth.shape) & ~ndimage.binary_dilation(truth, iterations=2)
    return scanned(1.0 - truth + 1.2 * bright), truth, bright


def mostly_pore_with_inclusions():
    truth = volumes.grains(0.55, (48, 96, 96))
    bright = volumes.grains(0.95, truth.shape) == 0
    return scanned(1.0 - truth + 1.2 * bright, 0.04, 0.5), truth, bright


def with_hot_pixels(is_fixed):
    drawn, random = nuclei(), np.random.default_rng(0)
    is_hot = random.random((128, 128) if is_fixed else drawn.pixels.shape) < (2e-3 if is_fixed else 2e-4)
    return changed(drawn, lambda pixels: pixels + is_hot * (400 if is_fixed else 60_000))


def one_pore_between_the_sampled_planes():
    truth = np.zeros((200, 256, 256), bool)
    truth[100:116, :24, :24] = volumes.spheres((16, 24, 24), 1, (4, 4))
    return Drawn(scanned(~truth), truth)


SEPARATE_OBJECTS = {
    "pores": pores,
    "noiseless pores": lambda: pores(0, 0),
    "noisy pores": lambda: pores(0.3, 1),
    "bright particles": lambda: changed(pores(0.1), np.negative),
    "uneven light": lambda: changed(pores(), lambda pixels: pixels + np.linspace(0, 25_000, 96)),
    "far from zero": lambda: changed(pores(), lambda pixels: pixels.astype(np.float64) + 1e13),
    "one pore": one_pore_between_the_sampled_planes,
    "core": core,
    "noisy core": lambda: core(noise=0.2),
    "tilted core": lambda: core(tilt=0.2),
    "core with ends": lambda: core(ends=8),
    "beam hardening": lambda: changed(core(), lambda p: (p - 10_000) * (0.7 + 0.5 * (RADII / 52) ** 2)),
    "core in a round field": lambda: changed(core(radius=48), lambda pixels: pixels * (RADII < 63)),
    "two rods": lambda: Drawn(scanned(RODS), RODS),
    "nuclei": nuclei,
    "unequal nuclei": lambda: nuclei(dimmest=0.35),
    "nuclei and fixed hot pixels": lambda: with_hot_pixels(True),
    "nuclei and stray hot pixels": lambda: with_hot_pixels(False),
    "fading nuclei": lambda: nuclei(fading=0.3),
}
NETWORKS = {"sandstone": sandstone, "sandstone core": lambda: core(0.4)}


@pytest.mark.parametrize("name", SEPARATE_OBJECTS | NETWORKS)
def test_the_objects_and_their_share_are_found(name):
    drawn = (SEPARATE_OBJECTS | NETWORKS)[name]()
    result = gpuseg.segment(drawn.pixels, volume=True, device="cpu")
    assert iou(result.mask, drawn.truth) > (0.8 if "nuclei" in name else 0.9)
    assert result.foreground_share == pytest.approx(drawn.share, rel=0.12 if "nuclei" in name else 0.03)
    assert name in NETWORKS or count(result.mask) == count(drawn.truth)
    assert not result.mask[~ndimage.binary_dilation(drawn.truth.any((1, 2)))].any()
    assert result.doubt < 0.5


@pytest.mark.parametrize(
    "pixels",
    [
        scanned(np.zeros((20, 64, 64))),
        np.full((5, 64, 64), 7),
        np.full((5, 64, 64), np.nan),
        np.random.default_rng(0).poisson(0.3, (20, 64, 64)),
        np.zeros((1, 1, 1)),
    ],
    ids=["noise", "flat", "invalid", "few photons", "one voxel"],
)
def test_a_volume_without_objects_is_empty(pixels):
    assert not gpuseg.segment(pixels, volume=True, channel_axis=None, device="cpu").mask.any()


def test_what_may_be_meant_otherwise_is_doubted():
    holder = core(radius=44)
    in_tube = scanned((holder.field & ~holder.truth) + 0.7 * (abs(RADII - 56) < 3))
    pebble = volumes.spheres((70, 70, 70), 1, (31, 31)) & ~pores(count=12, shape=(70, 70, 70)).truth
    unresolved = volumes.spheres((48, 96, 96), 150, (1.2, 2.5)) == 0
    for pixels in (
        sandstone(0.7).pixels,
        scanned(~volumes.grains(0.85, (48, 96, 96))),
        in_tube,
        *map(scanned, (holder.field, pebble, unresolved)),
    ):
        assert gpuseg.segment(pixels, volume=True, device="cpu").doubt >= 0.5


@pytest.mark.parametrize("seed", range(4))
def test_slices_of_unequal_exposure_are_searched_one_by_one_and_doubted(seed):
    drawn = pores(blur=0, count=6, shape=(40, 64, 64))
    pixels = drawn.pixels * np.random.default_rng(seed).uniform(0.7, 1.3, (40, 1, 1))
    result = gpuseg.segment(pixels, volume=True, device="cpu")
    assert iou(result.mask, drawn.truth) > 0.8
    assert result.doubt >= 0.5


@pytest.mark.parametrize("find", ["auto", "black"])
@pytest.mark.parametrize(("before", "after", "fill"), [(1, 0, None), (4, 14, None), (40, 0, None), (3, 3, 0)])
def test_planes_of_air_or_padding_at_the_ends_do_not_count(before, after, fill, find):
    truth = pores(count=14, shape=(32, 96, 96)).truth
    ends = ((before, after), (0, 0), (0, 0))
    pixels = scanned(np.pad(~truth, ends)) if fill is None else np.pad(scanned(~truth), ends)
    result = gpuseg.segment(pixels, find, volume=True, device="cpu")
    assert iou(result.mask, np.pad(truth, ends)) > 0.9
    assert 30 * 96 * 96 <= result.valid_pixels <= truth.size
    assert result.doubt < 0.5


@pytest.mark.parametrize("find", ["auto", "white"])
def test_the_empty_planes_around_bright_cells_count(find):
    truth = np.pad(volumes.packing(0.4, (24, 96, 96)), ((8, 8), (0, 0), (0, 0)))
    result = gpuseg.segment(scanned(truth), find, volume=True, device="cpu")
    assert iou(result.mask, truth) > 0.9
    assert result.valid_pixels == truth.size


@pytest.mark.parametrize("are_bright", [True, False])
def test_a_dense_packing_of_balls_is_found_though_it_is_the_commoner_phase(are_bright):
    truth = volumes.packing(0.62, (32, 96, 96))
    result = gpuseg.segment(scanned(truth == are_bright), volume=True, device="cpu")
    assert truth.mean() > 0.6
    assert iou(result.mask, truth) > 0.95
    assert result.valid_pixels == truth.size
    assert result.rival == ("black" if are_bright else "white")


@pytest.mark.parametrize(
    "draw",
    [
        lambda: with_inclusions(5),
        lambda: with_inclusions(40),
        with_large_inclusions,
        mostly_pore_with_inclusions,
    ],
)
def test_of_three_phases_a_shade_names_the_outermost_and_the_default_is_doubted(draw):
    pixels, dark, bright = draw()
    auto, black, white = (
        gpuseg.segment(pixels, f, volume=True, device="cpu") for f in ("auto", "black", "white")
    )
    assert iou(black.mask, dark) > 0.85
    assert iou(white.mask, bright) > 0.8
    assert auto.doubt >= 0.5
    assert dark.mean() > 0.5 or iou(auto.mask, dark) > 0.85


def test_nuclei_of_widely_varying_brightness_are_all_found_and_doubted():
    labels = volumes.spheres((40, 128, 128), 20, (8, 12), z_scale=3)
    light = ndimage.gaussian_filter(np.r_[0, np.geomspace(90, 1200, 20)][labels], (0.7, 1, 1))
    result = gpuseg.segment(np.random.default_rng(0).poisson(light + 20), volume=True, device="cpu")
    assert ndimage.mean(result.mask, labels, range(1, 21)).min() > 0.5
    assert count(result.mask) == 20
    assert result.doubt >= 0.5


def test_a_shade_names_the_phase():
    foam = sandstone(0.7)
    result = gpuseg.segment(foam.pixels, "black", volume=True, device="cpu")
    assert iou(result.mask, foam.truth) > 0.95
    assert (result.found, result.doubt < 0.5) == ("black", True)


def test_a_colour_is_sought_in_every_plane():
    truth = pores(count=4, shape=(24, 64, 64)).truth
    pixels = np.where(truth[..., None], np.uint8([200, 30, 30]), np.uint8([120, 120, 120]))
    assert iou(gpuseg.segment(pixels, "red", volume=True, device="cpu").mask, truth) > 0.9


def test_each_time_point_is_settled_on_its_own_and_invalid_voxels_do_not_count():
    drawn = pores(count=4, shape=(24, 64, 64))
    pixels = np.concatenate([drawn.pixels, 50_000 - drawn.pixels // 4])
    picture = Picture(pixels, depth=24)
    result = gpuseg.segment(picture, volume=True, device="cpu")
    assert (result.mask.shape, result.doubt.shape) == (pixels.shape, (2,))
    assert min(iou(each.mask, drawn.truth) for each in result) > 0.95
    valid = np.broadcast_to(np.arange(64) < 40, pixels.shape)
    partly = gpuseg.segment(replace(picture, pixels=pixels * valid, valid=valid), volume=True, device="cpu")
    assert iou(partly.mask, result.mask & valid) > 0.97
    assert partly.valid_pixels.tolist() == [24 * 64 * 40] * 2


def test_every_device_gives_the_same_mask(device):
    inside = np.hypot(*np.indices((32, 32)) - 15.5) < 13
    solid = np.repeat(inside[None], 4, 0)
    solid[1:3, 11:19, 12:20] = False
    pixels = scanned(solid, 0.25, 0)
    result = gpuseg.segment(pixels, volume=True, device=device)
    assert_array_equal(result.mask, gpuseg.segment(pixels, volume=True, device="cpu").mask)
    assert iou(result.mask, inside & ~solid) > 0.8
