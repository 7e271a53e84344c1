"""`segment`: each target, the guess, and the doubt."""

import io

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import gpuseg
from gpuseg.methods.targets import pyramid

from .scenes import (
    CELLS,
    KINDS,
    LEAF,
    PLANTS,
    SOIL,
    H,
    W,
    X,
    Y,
    clods,
    dice,
    discs,
    field,
    lettering,
    prose,
    scattered,
    shoot,
    strands,
)

TILED = [name for name in KINDS if name != "subject"]


@pytest.mark.parametrize("target", KINDS)
def test_a_target_is_found_by_name_and_by_guess(target):
    image, truth = KINDS[target]
    named, guessed = gpuseg.segment(image, target), gpuseg.segment(image)
    assert dice(named.mask, truth) > (0.85 if target == "lines" else 0.93)
    assert (named.found, named.rival, guessed.found) == (target, "", target)
    assert guessed.rival not in ("", target)
    np.testing.assert_array_equal(guessed.mask, named.mask)
    assert named.doubt <= guessed.doubt < 0.6


@pytest.mark.parametrize("target", TILED)
def test_devices_agree(cuda, target):
    image = (
        KINDS[target][0][::5, ::5] if target in ("vegetation", "red") else KINDS[target][0][40:100, 100:180]
    )
    image = np.pad(image, [(2, 2), (2, 2), (0, 0)][: image.ndim], constant_values=255 * (target == "ink"))
    result, expected = (
        gpuseg.segment(cuda.asarray(image), target),
        gpuseg.segment(image, target, device="cpu"),
    )
    assert expected.mask.any() and expected.scene_pixels == 60 * 80
    np.testing.assert_array_equal(result.mask.get(), expected.mask)
    assert result.doubt.get() == expected.doubt and result.scene_pixels.get() == expected.scene_pixels


def test_each_image_of_a_mixed_batch_is_independent(device):
    step = 1 if device == "cpu" else 6
    names = "subject", "vegetation", "cells", "subject", "ink", "particles", "lines"
    pictures = (KINDS[name][0][::step, ::step] for name in names)
    stack = np.stack([np.dstack([each] * 3) if each.ndim == 2 else each for each in pictures])
    together = gpuseg.segment(stack, device=device)
    assert together.found.shape == together.doubt.shape == (7,) and len(set(together.found)) > 3
    for image, member in zip(stack, together, strict=True):
        alone = gpuseg.segment(image, device="cpu")
        np.testing.assert_array_equal(member.mask, alone.mask)
        assert (member.found, member.rival, member.doubt) == (alone.found, alone.rival, alone.doubt)


def test_a_list_gives_a_list_and_cleaning_keeps_the_assessment():
    results = gpuseg.segment([KINDS["cells"][0], KINDS["ink"][0], KINDS["cells"][0]])
    assert [each.found for each in results] == ["cells", "ink", "cells"]
    cleaned = gpuseg.clean(results[1], min_size=3)
    assert (cleaned.found, cleaned.doubt) == ("ink", results[1].doubt)
    assert gpuseg.threshold(KINDS["cells"][0]).found is None


@pytest.mark.parametrize("cover", [0, 0.01, 0.3, 0.97, 1])
@pytest.mark.parametrize("call", [{}, {"find": "vegetation"}, {"find": "green"}, {"foreground": "green"}])
def test_cover_is_right_from_bare_soil_to_closed_canopy(cover, call):
    patches = ndimage.gaussian_filter(np.random.default_rng(3).normal(size=(H, W)), 5)
    truth = patches > np.quantile(patches, 1 - cover) if cover < 1 else np.ones((H, W), bool)
    result = (gpuseg.adaptive_kmeans if "foreground" in call else gpuseg.segment)(field(truth), **call)
    assert result.mask.mean() == pytest.approx(cover, abs=0.01 if cover else 0)


def test_leaves_in_deep_shade_are_leaves():
    image = shoot(PLANTS, SOIL, LEAF, np.where(X < W / 2, 1, 0.28), noise=1.5)
    assert dice(gpuseg.segment(image, "vegetation").mask[:, W // 2 :], PLANTS[:, W // 2 :]) > 0.9


def test_a_colour_is_told_from_its_neighbours_on_the_wheel():
    spots = [discs((150, x, 30)) for x in (60, 150, 240, 330)]
    image = np.full((H, W, 3), 128, np.uint8)
    for spot, colour in zip(
        spots, [(220, 30, 30), (220, 210, 30), (30, 40, 220), (40, 200, 40)], strict=True
    ):
        image[spot] = colour
    for spot, name in zip(spots[:3], ["#c03020", "yellow", "blue"], strict=False):
        result = gpuseg.segment(image, name)
        assert result.found == name and dice(result.mask, spot) > 0.96


def test_ink_of_every_colour_and_size_is_ink_and_highlighter_is_not():
    heading, body = lettering("Title", 20, 62, 2.2, 12), prose(98)
    image = shoot(heading | body, (245, 243, 238), (20, 20, 20))
    image[body & (abs(Y - 125) < 17)], image[body & (abs(Y - 193) < 17)] = (210, 30, 40), (50, 80, 210)
    marked = (abs(Y - 228) < 13) & (X > 15) & (X < 300)
    image[marked] = np.minimum(image[marked], (250, 240, 90))
    result = gpuseg.segment(image)
    assert result.found == "ink"
    for rows in np.s_[:70], np.s_[108:142], np.s_[176:210], np.s_[212:244]:
        assert dice(result.mask[rows], (heading | body)[rows]) > 0.9


def test_what_shows_through_a_page_is_not_ink():
    back = ndimage.gaussian_filter(prose(47)[:, ::-1] * 1.0, 2)
    assert dice(gpuseg.segment(shoot(prose(), 225, 50, 1 - 0.4 * back), "ink").mask, prose()) > 0.95


@pytest.mark.parametrize("shade", [0, 255])
def test_ink_on_a_transparent_background(device, tmp_path, shade):
    opacity = (ndimage.gaussian_filter(prose()[:70, :120] * 255.0, 0.7)).astype(np.uint8)
    image = np.dstack([np.full_like(opacity, shade)] * 3 + [opacity])
    Image.fromarray(image).save(tmp_path / "ink.png")
    for source in image, gpuseg.read(tmp_path / "ink.png"):
        result = gpuseg.segment(source, device=device)
        assert result.found == "ink" and dice(result.mask, opacity > 127) > 0.98


@pytest.mark.parametrize("levels", [(40, 200), (200, 40)])
@pytest.mark.parametrize(
    "truth",
    [discs((150, 200, 143)), (Y < 120) & (X < 130), discs((150, 0, 90), (150, 150, 70), (40, 330, 8))],
)
def test_particles_of_any_size_and_either_polarity(truth, levels):
    for find in "particles", "auto":
        assert dice(gpuseg.segment(shoot(truth, *levels), find).mask, truth) > 0.98


@pytest.mark.parametrize("levels", [(40, 200), (200, 40)])
@pytest.mark.parametrize(("count", "radius"), [(130, 18), (190, 18), (750, 9)])
def test_a_heap_is_not_taken_for_the_gaps_in_it(count, radius, levels):
    truth = scattered(count, radius)
    assert truth.mean() > 0.6
    for find in "particles", "auto":
        assert dice(gpuseg.segment(shoot(truth, *levels), find).mask, truth) > 0.97


def blurred_photo(brightness, blur=1.0, levels=(30, 210), noise=5.0):
    """A picture of objects whose (H, W) `brightness` runs from 0 to 1, through a lens that blurs."""
    clean = levels[0] + (levels[1] - levels[0]) * ndimage.gaussian_filter(brightness.astype(float), blur)
    return shoot(np.ones((H, W), bool), 0, 1, clean, noise)


def packed(radii, spacing, seed=0):
    """Discs (y, x, radius) at random free places, at least `spacing` times their radii's sum apart."""
    random, circles = np.random.default_rng(seed), np.empty((0, 3))
    for radius in radii:
        places = random.uniform(0, (H, W), (200, 2))
        distances = np.linalg.norm(places[:, None] - circles[:, :2], axis=2)
        free = places[(distances > spacing * (circles[:, 2] + radius)).all(1)]
        circles = np.r_[circles, np.c_[free[:1], np.full(len(free[:1]), radius)]]
    return circles


@pytest.mark.parametrize("levels", [(30, 210), (210, 30)])
@pytest.mark.parametrize(("count", "radius", "blur"), [(300, 4, 1), (60, 13, 1), (60, 13, 3), (4, 12, 1)])
def test_evenly_bright_particles_have_their_true_area(count, radius, blur, levels):
    truth = discs(*packed([radius] * count, 1.2))
    mask = gpuseg.segment(blurred_photo(truth, blur, levels), "particles").mask
    assert mask.sum() == pytest.approx(truth.sum(), rel=0.04)


@pytest.mark.parametrize("dimming", [0.4, 0.5, 0.6])
def test_dim_particles_stay_whole_among_evenly_bright_ones(dimming):
    circles = packed([13] * 60, 1.2)
    dim, bright = discs(*circles[:10]), discs(*circles[10:])
    assert gpuseg.segment(blurred_photo(bright + dimming * dim), "particles").mask[dim].mean() > 0.85


@pytest.mark.parametrize("radius", [40, 55, 70, 100])
def test_one_large_cell_is_not_hollow(radius):
    truth = discs((140, 190, radius))
    assert dice(gpuseg.segment(blurred_photo(truth), "cells").mask, truth) > 0.97


@pytest.mark.parametrize("dimmest", [1, 0.5])
@pytest.mark.parametrize("largest", [35, 50])
def test_large_cells_are_whole_among_small_ones(largest, dimmest):
    random = np.random.default_rng(0)
    circles = packed([largest] * 3 + [25] * 4 + list(random.uniform(4, 12, 80)), 1.15)
    brightness = sum(discs(circle) * random.uniform(dimmest, 1) for circle in circles)
    assert dice(gpuseg.segment(blurred_photo(brightness), "cells").mask, brightness > 0) > 0.96


def test_a_glow_behind_cells_is_background():
    glow = 0.8 * np.exp(-((Y - 150) ** 2 + (X - 200) ** 2) / (2 * 50**2))
    assert dice(gpuseg.segment(blurred_photo(0.4 * CELLS + glow, noise=2), "cells").mask, CELLS) > 0.85


@pytest.mark.parametrize("find", ["auto", "cells", "particles"])
@pytest.mark.parametrize("seed", range(3))
def test_densely_packed_discs_are_no_ink_and_keep_their_gaps(seed, find):
    circles = packed(np.random.default_rng(seed).uniform(11, 14, 400), 0.85, seed)
    truth = discs(*circles)
    assert truth.mean() > 0.65
    mask = gpuseg.segment(blurred_photo(truth), find).mask
    assert dice(mask, truth) > 0.98
    assert gpuseg.split(mask).max() == pytest.approx(len(circles), rel=0.1)


def test_a_shadow_is_not_stained_and_among_particles_is_doubtful():
    shade = np.where(X + Y / 2 > 340, 0.45, 1)
    image, truth = KINDS["stain"]
    assert dice(gpuseg.segment((image * shade[..., None]).astype(np.uint8), "stain").mask, truth) > 0.9
    truth = scattered(40, 8)
    lit, shaded = (gpuseg.segment(shoot(truth, 180, 60, light), "particles") for light in (1, shade))
    assert lit.doubt < 0.2 and shaded.doubt > 0.5


def test_a_dark_stain_with_writing_on_it_is_paper():
    stained = (abs(Y - 120) < 70) & (abs(X - 130) < 90)
    image = shoot(prose(), 230, 50, np.where(stained, 0.5, 1))
    assert dice(gpuseg.segment(image, "ink").mask, prose()) > 0.9


def test_chalk_is_ink():
    assert dice(gpuseg.segment(shoot(prose(), (30, 60, 45), (235, 235, 230)), "ink").mask, prose()) > 0.93


def test_a_tilted_sheet_on_a_desk_is_the_scene():
    sheet = (abs((X - 200) + 0.12 * (Y - 150)) < 150) & (abs((Y - 150) - 0.12 * (X - 200)) < 115)
    truth = prose() & ndimage.binary_erosion(sheet, iterations=12)
    image = np.where(sheet, shoot(truth, 230, 40), shoot(discs(), 70, 0, clods(0.04)))
    result = gpuseg.segment(image, "ink")
    assert dice(result.mask, truth) > 0.93
    assert result.scene_pixels == pytest.approx(sheet.sum(), rel=0.1)


def test_brown_nuclei_are_stained():
    truth = KINDS["stain"][1]
    image = shoot(truth, (232, 228, 232), (150, 100, 60), clods(0.03))
    assert dice(gpuseg.segment(image, "stain").mask, truth) > 0.9


def test_red_clay_is_soil():
    result = gpuseg.segment(shoot(PLANTS, (165, 80, 55), LEAF, clods()))
    assert result.found == "vegetation" and dice(result.mask, PLANTS) > 0.95


def test_green_fluorescence_is_no_vegetation():
    result = gpuseg.segment(shoot(CELLS, (4, 9, 4), (15, 190, 25), noise=2))
    assert result.found == "cells" and dice(result.mask, CELLS) > 0.95


def test_cells_count_beside_glaring_debris_and_where_they_are_confluent():
    debris = discs((150, 130, 14))
    image = KINDS["cells"][0].astype(np.uint16) + np.uint16(3000) * debris
    assert dice(gpuseg.segment(image, "cells").mask & ~debris, CELLS & ~debris) > 0.93
    crowd = scattered(750, 9)
    assert dice(gpuseg.segment(shoot(crowd, 12, 120), "cells").mask, crowd) > 0.93


def test_bright_roots_are_not_taken_for_the_soil_between_them():
    assert dice(gpuseg.segment(shoot(strands(10), 40, 180, noise=6)).mask, strands(10)) > 0.9


def test_dim_cells_count_beside_bright_ones_in_any_dye():
    bright = CELLS & (X < W / 2)
    image = shoot(CELLS, (4, 4, 8), (6, 12, 70), noise=1.5) + bright[..., None] * np.uint8([0, 20, 150])
    assert dice(gpuseg.segment(image, "cells").mask, CELLS) > 0.95


@pytest.mark.parametrize("find", ["auto", "ink", "cells", "stain", "particles"])
@pytest.mark.parametrize(("level", "noise"), [(0, 5), (120, 0), (120, 8), (257, 4)])
def test_a_scene_with_nothing_in_it_is_empty(find, level, noise):
    assert not gpuseg.segment(shoot(discs(), level, 0, noise=noise), find).mask.any()


def test_a_vignetted_blank_page_has_no_ink():
    vignette = 1 - 0.5 * ((Y / H - 0.5) ** 2 + (X / W - 0.5) ** 2)
    assert not gpuseg.segment(shoot(discs(), 200, 0, vignette, noise=1), "ink").mask.any()


def test_an_expectation_settles_what_one_image_cannot_show():
    bare = shoot(discs(), (120, 118, 115), LEAF, clods(0.05))
    assert gpuseg.segment(bare).found != "vegetation"
    result = gpuseg.segment(bare, expect="vegetation")
    assert result.found == "vegetation" and not result.mask.any()
    assert gpuseg.segment(KINDS["ink"][0], expect="vegetation").found == "ink"
    assert gpuseg.segment(KINDS["cells"][0], expect="vegetation").found == "cells"


@pytest.mark.parametrize(("find", "levels"), [("cells", (200, 90)), ("stain", (50, 160))])
def test_objects_of_the_opposite_polarity_are_doubtful(find, levels):
    for truth in CELLS, scattered(7, 34, 3):
        assert gpuseg.segment(shoot(truth, *levels), find).doubt > 0.5


def test_a_mask_of_a_time_stamp_alone_is_doubtful():
    image = shoot(discs(), 15, 0, noise=2)
    image[lettering("2024-03-01 12:45", 8, 22, 0.6, 2)] = 255
    result = gpuseg.segment(image, "cells")
    assert not result.mask.any() or result.doubt > 0.5


def test_a_vignette_is_a_doubtful_subject():
    vignette = 1 - 1.2 * ((Y / H - 0.5) ** 2 + (X / W - 0.5) ** 2)
    assert gpuseg.segment(shoot(discs(), (235, 232, 228), 0, vignette), "subject").doubt > 0.5


def test_doubt_grows_as_objects_sink_into_the_background():
    images = [shoot(scattered(30, 9), 100, 100 + height, clods(0.08)) for height in (120, 18)]
    clear, faint = gpuseg.segment(np.stack(images), "cells").doubt
    assert clear < 0.2 and faint > 2 * clear
    assert gpuseg.segment(shoot(discs(), 120, 0, clods(0.3))).doubt > 0.5


@pytest.mark.parametrize("target", ["vegetation", "cells", "ink"])
@pytest.mark.parametrize(
    "recode", [lambda x: x * np.uint16(257), lambda x: x / np.float32(255), lambda x: x.astype(">i4")]
)
def test_the_encoding_does_not_matter(target, recode):
    image = KINDS[target][0]
    assert dice(gpuseg.segment(recode(image)).mask, gpuseg.segment(image).mask) > 0.99


def test_compression_does_not_matter():
    image, truth = KINDS["vegetation"]
    Image.fromarray(np.pad(image, [(21, 21), (21, 21), (0, 0)], constant_values=255)).save(
        saved := io.BytesIO(), "JPEG", quality=85
    )
    result = gpuseg.segment(np.asarray(Image.open(saved)))
    assert dice(result.mask, np.pad(truth, 21)) > 0.97
    assert result.scene_pixels == pytest.approx(H * W, rel=0.02)


@pytest.mark.parametrize("target", TILED)
def test_a_picture_read_on_demand_gives_the_same_mask(monkeypatch, target):
    class OnDemand:
        def __init__(self, array):
            self.array, self.shape, self.dtype = array, array.shape, array.dtype

        def __getitem__(self, rows):
            return self.array[rows]

    image = KINDS[target][0].copy()
    image[:9], image[100, 100] = 0, 255
    whole = gpuseg.segment(image)
    monkeypatch.setattr(pyramid, "BAND_PIXELS", 20_000)
    monkeypatch.setattr("gpuseg.core.chunking.MAX_UNCUT_PIXELS", 20_000)
    result = gpuseg.segment(gpuseg.Picture(OnDemand(image), -1 if image.ndim == 3 else None), target)
    bands = [mask for _, _, mask in result.bands()]
    assert len(bands) > 3 and (result.found, result.scene_pixels) == (target, (H - 9) * W)
    np.testing.assert_array_equal(np.vstack(bands), whole.mask)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("find", ["auto", *KINDS])
def test_any_shape_and_content_gives_a_mask_and_no_warning(find):
    random = np.random.default_rng(0)
    for shape in (1, 1), (1, 70), (70, 1), (2, 3), (17, 1500), (33, 47):
        for image in random.integers(0, 256, (*shape, 3), np.uint8), np.full((*shape, 3), np.nan, np.float32):
            result = gpuseg.segment(image, find, channel_axis=-1)
            assert result.mask.shape == shape and 0 <= result.doubt <= 1
            assert result.scene_pixels >= result.mask.sum()
    assert gpuseg.segment(np.empty((0, 8, 8, 3), np.uint8), find).found.shape == (0,)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"find": "weeds"}, "find must be one of 'auto', 'vegetation'.*got 'weeds'"),
        ({"find": None}, "find must be.*None"),
        ({"expect": "blue"}, "expect must be one of"),
        ({"find": "ink", "expect": "ink"}, "expect does not go with find='ink'"),
        ({"find": "vegetation"}, "needs RGB images; got 1 channel"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        gpuseg.segment(KINDS["cells"][0], **options)
