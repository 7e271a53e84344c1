"""What a model learns from examples, however their images and labels are given."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuseg
from gpuseg.methods.learning import network

from .labelled import axis_of, fit, fitted_model, painted, patches, scene


def discs(seed):
    """Bright discs and their mask. A target that finds them in one such image finds them in all."""
    places = np.random.default_rng(seed).normal([(12, 12), (12, 39), (36, 12), (36, 39)], 1.5)
    y, x = np.indices((48, 52))
    labels = np.any([np.hypot(y - row, x - column) < 7 for row, column in places], 0).astype(np.uint8)
    return painted(labels, seed=seed, k=2), labels


PAIR = discs(0)


@pytest.fixture
def brief_training(monkeypatch):
    """Classes that differ plainly need only a part of the steps, which are most of a small fit's time."""
    monkeypatch.setattr(network, "STEPS", 120)


def accuracy(model, image, labels, **keywords):
    return (model.predict(image, device="cpu", **keywords).labels == labels).mean()


def scribbled(labels, step=6):
    """Some rows of labels that count from 1."""
    scribbles = np.zeros_like(labels)
    scribbles[2::step] = labels[2::step]
    return scribbles


@pytest.mark.parametrize("channels", [1, 3])
def test_it_labels_a_new_image_as_well_as_it_said(channels):
    model, (image, labels) = fitted_model(channels), scene(7, (61, 45), channels)
    assert (model.choice, model.classes, model.foreground) == ("classifier", (0, 1, 2), (1, 2))
    assert (model.k, model.n_images) == (3, 2)
    assert accuracy(model, image, labels) > 0.95 and 0.9 < model.expected_dice <= 1
    assert_allclose(model.centers, [image[labels == each].mean(0) for each in range(3)], atol=2)


def test_labels_that_the_image_does_not_explain_promise_little():
    pairs = [(scene(seed)[0], patches(seed + 10)) for seed in range(3)]
    assert fit(pairs).expected_dice < 0.6


@pytest.mark.parametrize(
    ("channels", "convert"),
    [
        pytest.param(1, lambda image: image.astype(np.uint16) + 33_000, id="16-bit with an offset"),
        pytest.param(1, lambda image: image.astype(">u2") * 16, id="12-bit"),
        pytest.param(1, lambda image: image.astype(np.int16) * 8 - 1024, id="signed"),
        pytest.param(1, lambda image: image * np.float32(1e-9), id="tiny float32"),
        pytest.param(1, lambda image: image * 1e-3 + 1e6, id="float64 with an offset"),
        pytest.param(3, lambda image: np.dstack([image, np.full_like(image[..., 0], 255)]), id="RGBA"),
        pytest.param(2, np.asarray, id="2 channels"),
        pytest.param(5, np.asarray, id="5 channels"),
        pytest.param(40, np.asarray, id="40 channels"),
    ],
)
def test_it_learns_from_one_image_of_any_type(brief_training, channels, convert):
    (example, truth), (image, labels) = scene(0, channels=channels), scene(7, channels=channels)
    axis = "auto" if channels == 3 else axis_of(channels)
    model = fit([(convert(example), truth)], axis)
    assert accuracy(model, convert(image), labels, channel_axis=axis) > 0.9


def test_it_learns_from_bool_images(brief_training):
    """Class 1 is a checkerboard, between a background that is False and a class that is True."""

    def drawn(seed):
        labels = (patches(seed, k=5).clip(2) - 2).astype(np.uint8)
        return np.choose(labels, [False, np.indices(labels.shape).sum(0) % 2 > 0, True]), labels

    assert accuracy(fit([drawn(0)]), *drawn(7)) > 0.9


def test_grey_and_rgb_stand_in_for_each_other(brief_training):
    grey, labels = scene(7)
    rgb = np.dstack([grey] * 3)
    mixed = fit([scene(0), (np.dstack([scene(1)[0]] * 3), scene(1)[1])])
    for model in fitted_model(1), fitted_model(3), mixed:
        from_grey, from_rgb = (model.predict(image, device="cpu") for image in (grey, rgb))
        assert_allclose(from_grey.memberships(), from_rgb.memberships(), atol=1e-3)
        assert (from_grey.centers.shape, from_rgb.centers.shape) == ((3,), (3, 3))
    assert accuracy(mixed, grey, labels) > 0.9


def test_it_learns_sixteen_classes():
    def blocks(seed):
        labels = np.random.default_rng(seed).permutation(64).reshape(8, 8).repeat(8, 0).repeat(8, 1) % 16
        return painted(labels, 3, seed=seed, k=16), labels

    model = fit([blocks(0), blocks(1)], foreground=[3, 15])
    image, labels = blocks(2)
    result = model.predict(image, device="cpu")
    assert model.k == 16 and (result.labels == labels).mean() > 0.6
    assert_array_equal(result.mask, np.isin(result.labels, [3, 15]))


@pytest.mark.parametrize(
    ("values", "classes", "labels"),
    [((0, 2, 5), (0, 1, 2, 3, 4, 5), (0, 2, 5)), ((10, 100, 1000), (10, 100, 1000), (0, 1, 2))],
)
def test_class_numbers_keep_their_gaps_and_other_values_are_ranked(brief_training, values, classes, labels):
    (example, truth), (image, expected) = scene(0), scene(7)
    model = fit([(example, np.take(values, truth))])
    found = model.predict(image, device="cpu").labels
    assert model.classes == classes and set(np.unique(found)) == set(labels)
    assert (found == np.take(labels, expected)).mean() > 0.9


def test_it_tells_classes_by_texture_alone():
    def textured(seed):
        labels = patches(seed, (64, 64), 2)
        noise = np.random.default_rng(seed).normal(size=labels.shape)
        return (128 + noise * np.where(labels, 25, 5)).clip(0, 255).astype(np.uint8), labels

    assert accuracy(fit([textured(0), textured(1)]), *textured(2)) > 0.85


def test_it_tells_classes_by_absolute_level_alone():
    """Each image is of one class, so the classes look alike once each image has been normalised."""

    def flat(seed):
        labels = np.full((48, 48), seed % 2, np.uint8)
        return painted(labels, seed=seed, k=2), labels

    model = fit([flat(seed) for seed in range(12)])
    assert np.mean([accuracy(model, *flat(seed)) for seed in range(12, 32)]) > 0.97


@pytest.mark.parametrize(
    ("mark", "ignore", "classes"),
    [
        pytest.param(lambda truth, out: np.where(out, 128, truth * 255), "auto", (0, 255), id="128"),
        pytest.param(lambda truth, out: np.where(out, 255, truth), "auto", (0, 1), id="255"),
        pytest.param(lambda truth, out: np.where(out, np.nan, truth), "auto", (0, 1), id="NaN"),
        pytest.param(lambda truth, out: np.ma.array(truth ^ out, mask=out), "auto", (0, 1), id="masked"),
        pytest.param(lambda truth, out: np.where(out, -1, truth.astype(int)), "auto", (0, 1), id="negative"),
        pytest.param(lambda truth, out: np.where(out, 7, truth), 7, (0, 1), id="ignore"),
    ],
)
def test_unscored_pixels_teach_nothing(brief_training, mark, ignore, classes):
    example, truth = PAIR
    unscored = np.indices(truth.shape)[1] > 36
    model = fit([(example, mark(truth, unscored))], ignore=ignore)
    assert model.classes == classes and model.expected_dice > 0.9
    assert_allclose(model.centers, [example[(truth == each) & ~unscored].mean() for each in (0, 1)], atol=1)
    assert accuracy(model, *discs(7)) > 0.9


def test_with_nothing_ignored_mid_grey_is_a_class(brief_training):
    example, truth = scene(0)
    assert fit([(example, np.take([0, 128, 255], truth))], ignore=None).classes == (0, 128, 255)


def test_masks_may_be_saved_in_different_ways(brief_training):
    pairs = [discs(seed) for seed in range(3)]
    masks = pairs[0][1] > 0, pairs[1][1] * 255, pairs[2][1][None].astype(np.float32)
    mixed = fit([(image, mask) for (image, _), mask in zip(pairs, masks, strict=True)])
    assert mixed.to_dict() == fit([(image, labels * 255) for image, labels in pairs]).to_dict()


def test_what_lies_outside_a_roi_has_no_effect_on_the_fit(brief_training):
    (image, labels), roi = scene(0, dtype="f4", k=2), patches(3) > 0
    expected = fit([(image, labels)], roi=roi).to_dict()
    assert fit([(np.where(roi, image, 1e6), np.where(roi, labels, 9))], roi=roi).to_dict() == expected
    assert fit([(np.where(roi, image, np.nan), np.where(roi, labels, 9))]).to_dict() == expected


@pytest.mark.parametrize("number", [1, 2])
def test_scribbles_may_give_the_object_either_number(brief_training, number):
    example, truth = PAIR
    scribbles = scribbled(np.where(truth, number, 3 - number))
    model = fit([(example, scribbles)], scribbles=True, foreground=number)
    image, labels = discs(7)
    result = model.predict(image, device="cpu")
    assert model.classes == (1, 2) and model.from_scribbles and (result.mask == labels).mean() > 0.9
    assert_array_equal(result.mask, result.labels == number - 1)


def test_each_class_may_be_scribbled_on_another_image(brief_training):
    pairs = [
        (image, scribbled((labels + 1) * (labels == i), 2))
        for i, (image, labels) in enumerate(map(discs, (0, 1)))
    ]
    assert accuracy(fit(pairs, scribbles=True), *discs(7)) > 0.9


def test_a_pixel_of_each_class_is_enough_for_a_model(brief_training):
    model = fit([(np.array([[10, 200]], np.uint8), np.array([[0, 1]]))])
    assert model.classes == (0, 1) and 0 <= model.expected_dice <= 1
    assert gpuseg.Model.from_dict(model.to_dict()).predict(PAIR[0], device="cpu").mask.shape == PAIR[1].shape


def test_a_target_that_gives_the_truth_is_chosen(brief_training):
    images = [scene(seed, k=2)[0] for seed in (0, 1)]
    pairs = [(image, gpuseg.segment(image, "lines", device="cpu").mask) for image in images]
    model = fit(pairs)
    assert (model.choice, model.expected_dice) == ("lines", 1) and model.scores["classifier"] < 1
    assert_array_equal(model.predict(images[0], device="cpu").mask, pairs[0][1])


def test_two_fits_are_equal_on_any_number_of_threads(brief_training, monkeypatch):
    pairs, models = [scene(seed, channels=3) for seed in (0, 1)], []
    for threads in "1", "3":
        monkeypatch.setenv("GPUSEG_THREADS", threads)
        models.append(fit(pairs).to_dict())
    assert models[0] == models[1]


IMAGE, TRUTH = PAIR
NUMBERS = np.arange(TRUTH.size).reshape(TRUTH.shape)
ERRORS = {
    "no example": ([], {}, "at least one example"),
    "all background": ([(IMAGE, 0 * TRUTH)], {}, r"only one class \(0\)"),
    "all object": ([(IMAGE, 0 * TRUTH + 255)], {}, r"only one class \(255\)"),
    "one class and unscored": ([(IMAGE, 127 * TRUTH + 128)], {}, "only one class"),
    "one class scribbled": ([(IMAGE, TRUTH)], {"scribbles": True}, r"only one class \(1\)"),
    "the other class outside the roi": ([PAIR], {"roi": TRUTH > 0}, "only one class"),
    "no scribble": ([(IMAGE, 0 * TRUTH)], {"scribbles": True}, "no labelled pixel"),
    "all NaN": ([(IMAGE, TRUTH * np.nan)], {}, "no labelled pixel"),
    "all ignored": ([(IMAGE, 0 * TRUTH + 7)], {"ignore": 7}, "no labelled pixel"),
    "another size": ([PAIR, (IMAGE, TRUTH.T)], {}, "example 1 are 52 x 48, but the image is 48 x 52"),
    "17 classes": ([(IMAGE, NUMBERS % 17)], {}, "17 different values.*at most 16"),
    "numbered objects": ([(IMAGE, NUMBERS % 90)], {}, "example 0 hold 90 different values"),
    "mixed types": ([PAIR, (IMAGE.astype("u2"), TRUTH)], {}, "example 0 is uint8.*example 1 is uint16"),
    "mixed channels": (
        [(np.dstack([IMAGE] * channels), TRUTH) for channels in (3, 5)],
        {"channel_axis": -1},
        "3 channels.*5 channels",
    ),
    "an unknown foreground": ([PAIR], {"foreground": 2}, "some of the classes 0, 1"),
    "no background": ([PAIR], {"foreground": [0, 1]}, "and not all"),
}


@pytest.mark.parametrize(("pairs", "options", "message"), ERRORS.values(), ids=ERRORS)
def test_unusable_examples_are_refused(pairs, options, message):
    with pytest.raises(ValueError, match=message):
        fit(pairs, **options)


def test_labels_must_be_numbers():
    with pytest.raises(TypeError, match="example 0"):
        fit([(IMAGE, TRUTH.astype(complex))])
