"""`segment` on scenes that invite a clean but wrong mask: each gets the right mask, or else a high doubt."""

import numpy as np
import pytest
from scipy import ndimage

import gpuseg

from .scenes import LEAF, PLANTS, SOIL, H, W, X, Y, clods, dice, discs, lettering, prose, scattered, shoot

SPOTS = scattered(120, 5)
LATTICE = np.hypot(X % 40 - 20, Y % 40 - 20) < 9
EVERY_OTHER = LATTICE & (X % 80 < 40)


def painted(background, *layers, light=1.0):
    """A photograph of (mask, colour) layers, each of which covers those before it."""
    colours = np.broadcast_to(background, (H, W, 3))
    for mask, colour in layers:
        colours = np.where(mask[..., None], colour, colours)
    return shoot(np.ones((H, W), bool), (0, 0, 0), colours, light)


def soft(truth, background, foreground, light=1.0):
    """A grey photograph whose edges are blurred."""
    levels = background + (foreground - background) * ndimage.gaussian_filter(truth * 1.0, 0.7)
    return shoot(np.ones((H, W), bool), 0, 1, levels * light, 2)


def contours(width):
    """Curved lines of an even width, about 25 pixels apart."""
    field = ndimage.gaussian_filter(np.random.default_rng(3).normal(size=(H, W)), 40, mode="wrap")
    slope = np.hypot(*np.gradient(field))
    scale = 2 / (25 * slope.mean())
    return abs(field * scale % 2 - 1) < width / 2 * slope * scale


def assert_right(image, find, truth, least=0.95):
    result = gpuseg.segment(image, find)
    assert dice(result.mask, truth) > least, result.found
    return result


@pytest.mark.parametrize("find", ["auto", "particles"])
@pytest.mark.parametrize("levels", [(180, 70), (80, 170)])
@pytest.mark.parametrize("waves", [1.5, 3])
def test_waves_of_light_are_no_objects(waves, levels, find):
    light = 1 + 0.25 * np.sin(2 * np.pi * waves * (0.9 * X + 0.3 * Y) / W)
    assert_right(soft(SPOTS, *levels, light), find, SPOTS, 0.9)


def test_a_steep_vignette_is_no_object():
    light = 1 - 0.6 * (((X - W / 2) ** 2 + (Y - H / 2) ** 2) / 250**2) ** 2
    truth = scattered(25, 8)
    assert_right(soft(truth, 210, 130, light), "particles", truth, 0.9)
    empty = gpuseg.segment(shoot(np.zeros((H, W), bool), 200, 0, light), "particles")
    assert not empty.mask.any() or empty.doubt > 0.5


@pytest.mark.parametrize("find", ["auto", "lines"])
def test_clean_lines_keep_their_width_and_are_no_gaps_of_a_heap(find):
    assert_right(soft(contours(3), 140, 95), find, contours(3), 0.85)


@pytest.mark.parametrize("depth", [0.45, 0.3])
def test_a_page_that_lies_partly_in_deep_shadow_is_still_a_page(depth):
    light = 1 - (1 - depth) * ndimage.gaussian_filter((X + Y / 2 > 300) * 1.0, 2)
    assert assert_right(shoot(prose(), 230, 30, light), "auto", prose(), 0.9).found == "ink"


@pytest.mark.parametrize("find", ["auto", "subject"])
def test_a_carton_is_the_subject_and_not_a_frame_around_its_label(find):
    carton = (abs(X - 200) < 60) & (abs(Y - 150) < 110)
    label = carton & (abs(Y - 150) < 45)
    assert_right(painted((250, 250, 250), (carton, (30, 60, 150)), (label, (240, 200, 40))), find, carton)


def test_brown_nuclei_count_beside_blue_ones():
    image = painted((225, 222, 228), (LATTICE, (120, 135, 190)), (EVERY_OTHER, (130, 80, 40)))
    assert_right(image, "stain", LATTICE, 0.9)


def test_bare_glass_beside_a_section_is_no_object():
    tissue = 250 + 20 * np.sin(Y / 40) > X
    image = painted((245, 245, 245), (tissue, (215, 120, 175)), (SPOTS & tissue, (90, 50, 140)))
    assert_right(image, "auto", SPOTS & tissue, 0.85)
    assert gpuseg.segment(image, "particles").doubt > 0.5


@pytest.mark.parametrize("cast", [1.15, 1.22])
def test_grey_soil_under_a_green_cast_is_no_plant(cast):
    soil, leaf = (np.multiply(each, (1, cast, 1)) for each in ((120, 115, 105), LEAF))
    assert_right(shoot(PLANTS, soil, leaf, clods()), "vegetation", PLANTS)


def test_a_canopy_of_pale_and_dark_leaves_is_all_plant():
    assert gpuseg.segment(shoot(PLANTS, (140, 180, 115), LEAF, clods()), "vegetation").mask.mean() > 0.97


@pytest.mark.parametrize("other", [(240, 140, 20), (165, 105, 60), (215, 160, 130)], ids=str)
def test_orange_wood_and_skin_are_not_red(other):
    image = painted((50, 100, 40), (LATTICE, other), (EVERY_OTHER, (190, 30, 30)), light=clods(0.08))
    assert_right(image, "red", EVERY_OTHER)


def test_nuclei_are_found_whole_despite_their_bright_foci():
    nuclei = discs(*[(y, x, 28) for y in (60, 150, 240) for x in (60, 155, 250, 340)])
    foci = scattered(500, 2, 1) & ndimage.binary_erosion(nuclei, iterations=4)
    assert_right(shoot(foci, 0, 195, noise=0) + shoot(nuclei, 10, 55), "cells", nuclei)


@pytest.mark.parametrize(("size", "thickness"), [(0.4, 1), (0.42, 2)])
def test_a_receipt_on_a_table_is_read_and_not_cut_out(size, thickness):
    sheet = (abs(X - 200 - (Y - 150) / 15) < 80) & (abs(Y - 150) < 130)
    text = np.any([lettering("milk 2.30 bread 1.99", 132, y, size, thickness) for y in range(40, 200, 13)], 0)
    image = painted(
        (150, 100, 55), (sheet, (235, 230, 220)), (text, (40, 40, 40)), light=np.where(sheet, 1, clods())
    )
    result = gpuseg.segment(image)
    assert result.found != "subject"
    assert dice(result.mask, text) > 0.8 or result.doubt > 0.5


@pytest.mark.parametrize("count", [0, 4])
def test_pink_tissue_with_few_nuclei_is_no_nucleus(count):
    nuclei = scattered(count, 6)
    image = painted((225, 140, 190), (scattered(5, 30, 1), (243, 243, 243)), (nuclei, (85, 50, 135)))
    assert (gpuseg.segment(image, "stain").mask != nuclei).mean() < 0.002


SEEDLINGS = discs(*[(y, x, 11) for y in range(25, H, 42) for x in (160, 240)])
GROUNDS = {
    "black film": [SOIL, (abs(X - 200) < 100, (40, 42, 48))],
    "white film": [SOIL, (abs(X - 200) < 100, (205, 208, 215))],
    "peat with stones": [(45, 40, 36), (scattered(120, 4, 7), (170, 165, 155))],
}


@pytest.mark.parametrize("ground", GROUNDS)
def test_seedlings_are_found_on_any_ground(ground):
    assert_right(painted(*GROUNDS[ground], (SEEDLINGS, LEAF), light=clods()), "auto", SEEDLINGS, 0.9)


def test_a_labelled_bottle_is_found_whole():
    bottle = discs((190, 200, 60), (140, 200, 55), (80, 200, 25))
    image = painted((125,) * 3, (bottle, (230,) * 3), (discs((170, 200, 42)), (40, 90, 180)))
    assert_right(image, "auto", bottle)


PATCHY = ndimage.gaussian_filter(np.random.default_rng(5).normal(size=(H, W)), 35, mode="wrap") > 0
SHADE = 1 - 0.45 * ndimage.gaussian_filter(PATCHY * 1.0, 2)
ON_PANEL = prose() & (Y < 110)
MISLEADING = {
    "bright and dark particles": (
        "particles",
        painted((120,) * 3, (LATTICE, (200,) * 3), (LATTICE & (X > 280), (40,) * 3)),
    ),
    "light letters on a panel": (
        "ink",
        painted((250,) * 3, (prose(), (20,) * 3), (Y < 110, (20, 40, 110)), (ON_PANEL, (250,) * 3)),
    ),
    "concrete in sun and shade": ("auto", shoot(np.zeros((H, W), bool), 170, 0, SHADE * clods(0.06))),
    "a strip of film": ("subject", painted(*GROUNDS["black film"], light=clods())),
    "brown soil with nothing red": ("red", shoot(PLANTS, (150, 90, 60), LEAF, clods())),
    "a heap that leaves few gaps": (
        "particles",
        soft(scattered(1700, 8, 2) | (Y < 15), 60, 190)[15:-15, 15:-15],
    ),
}


@pytest.mark.parametrize("name", MISLEADING)
def test_a_mask_that_cannot_be_trusted_is_doubted(name):
    find, image = MISLEADING[name]
    assert gpuseg.segment(image, find).doubt > 0.5


def test_seeds_on_wood_do_not_pass_for_bare_soil():
    grain = ndimage.gaussian_filter(np.random.default_rng(4).normal(size=(H, W)), (1.5, 40))
    seeds = scattered(30, 9)
    result = gpuseg.segment(shoot(seeds, (170, 125, 80), (45, 35, 30), 1 + 0.12 * grain / grain.std()))
    assert dice(result.mask, seeds) > 0.8 or result.doubt > 0.5


def test_a_fallback_does_not_depend_on_the_other_images():
    waves = [1 + 0.25 * np.sin(2 * np.pi * n * X / W) for n in (0, 3, 12)]
    images = np.stack([soft(SPOTS, 180, 70, light) for light in waves])
    together = gpuseg.segment(images, "particles")
    for image, mask, doubt in zip(images, together.mask, together.doubt, strict=True):
        alone = gpuseg.segment(image, "particles")
        np.testing.assert_array_equal(mask, alone.mask)
        assert doubt == alone.doubt
