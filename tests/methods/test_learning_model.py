"""A learned model's results, and its file."""

import copy
import json
import pickle
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import gpuseg

from .labelled import assert_same_classes, fitted_model, on_host, patches, scene

IMAGES = np.array([scene(seed, channels=3)[0] for seed in (2, 3)])


def target_model(label=1, foreground=2):
    """As fitted to scribbles on which "particles" did best, as the class `label` counted from 0."""
    return gpuseg.Model.from_dict(
        {
            "format": "gpuseg-model",
            "format_version": 2,
            "method": "examples",
            "choice": "particles",
            "scores": {"particles": 0.9, "classifier": 0.8},
            "classes": [1, 2],
            "foreground": [foreground],
            "from_scribbles": True,
            "n_images": 1,
            "class_means": [[50.0], [200.0]],
            "target_label": label,
        }
    )


MODELS = {"classifier": lambda: fitted_model(3), "target": target_model}
every_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


@every_model
def test_memberships_add_up_to_one_and_the_highest_is_the_label(make):
    model = make()
    result = model.predict(IMAGES, device="cpu")
    memberships = result.memberships()
    assert memberships.shape == (2, model.k, 48, 52) and memberships.dtype == np.float32
    assert_allclose(memberships.sum(1), 1, atol=1e-6)
    assert_array_equal(memberships.argmax(1), result.labels)
    assert (memberships >= 0).all() and ((result.doubt >= 0) & (result.doubt <= 1)).all()


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("foreground", [1, 2])
@pytest.mark.parametrize("label", [0, 1])
def test_a_chosen_target_gives_the_mask_of_segment_or_its_inverse(tmp_path, label, foreground, masked):
    image, roi = scene(2, k=2)[0], patches(3) > 0 if masked else None
    valid = roi if masked else np.ones(image.shape, bool)
    named = gpuseg.segment(image, "particles", roi=roi, device="cpu")
    assert 0 < named.foreground_share < 1
    classes = np.array([named.mask, ~named.mask & valid])[[label, 1 - label]]
    model = target_model(label, foreground)
    result = model.predict(image, roi=roi, device="cpu")
    assert_array_equal(result.mask, classes[foreground - 1])
    assert_array_equal(result.labels, classes[1])
    assert_array_equal(result.memberships(), classes)
    assert result.found == "particles"

    np.save(tmp_path / "image.npy", image)
    [(_, labels, mask)] = model.predict(gpuseg.read(tmp_path / "image.npy", lazy=True), roi=roi).bands()
    assert_array_equal(labels, result.labels)
    assert_array_equal(mask, result.mask)


def test_a_chosen_target_is_inverted_on_a_gpu_too(cuda):
    model, image, roi = target_model(0), scene(2, (20, 24), k=2)[0], patches(3, (20, 24)) > 0
    expected = model.predict(image, roi=roi, device="cpu")
    result = model.predict(cuda.asarray(image), roi=roi)
    assert_same_classes(result, expected)
    assert_array_equal(on_host(result.memberships()), expected.memberships())


def test_another_foreground_changes_the_mask_alone():
    model = fitted_model(3)
    usual, other = (each.predict(IMAGES, device="cpu") for each in (model, model.with_foreground("0,2")))
    assert_array_equal(other.labels, usual.labels)
    assert_array_equal(other.mask, usual.labels != 1)
    for text in "3", "0,1,2", "bright", "":
        with pytest.raises(ValueError, match="foreground"):
            model.with_foreground(text)


@every_model
def test_a_result_is_indexed_pickled_cleaned_and_measured_like_any_other(make):
    model = make()
    result, alone = model.predict(IMAGES, device="cpu"), model.predict(IMAGES[1], device="cpu")
    for second in result[1], pickle.loads(pickle.dumps(result))[1], pickle.loads(pickle.dumps(result[1])):
        assert_same_classes(second, alone)
        assert_array_equal(second.memberships(), alone.memberships())
        assert_array_equal(second.centers, alone.centers)
    cleaned = gpuseg.clean(result, fill_holes=True)
    assert_array_equal(cleaned.mask[1], ndimage.binary_fill_holes(alone.mask))
    assert_array_equal(cleaned.doubt, result.doubt)
    assert gpuseg.regions(result)["area"].sum() == result.mask.sum()
    assert result.overlay().shape == IMAGES.shape
    assert_allclose(alone.quantized(), alone.centers[alone.labels], atol=0.5)


@pytest.mark.parametrize("image", [IMAGES[0].astype(np.uint16), IMAGES[0] / 255, IMAGES[0, ..., :2]])
def test_a_classifier_refuses_another_kind_of_image(image):
    with pytest.raises(ValueError, match="fitted to images of uint8 with 3 channels, got"):
        fitted_model(3).predict(image, channel_axis=-1)


@every_model
def test_a_saved_or_pickled_model_gives_the_same_bits(tmp_path, make):
    model, path = make(), tmp_path / "model.json"
    model.save(path)
    expected = model.predict(IMAGES, device="cpu")
    for restored in gpuseg.Model.load(path), pickle.loads(pickle.dumps(model)):
        assert restored.to_dict() == model.to_dict() == json.loads(path.read_text())
        result = restored.predict(IMAGES, device="cpu")
        assert_same_classes(result, expected)
        assert_array_equal(result.memberships(), expected.memberships())


def places(values, path=()):
    """The path to each entry of nested dicts, and to the last item of each list among them."""
    keys = values if isinstance(values, dict) else [-1] if isinstance(values, list) else []
    for key in keys:
        yield (*path, key)
        yield from places(values[key], (*path, key))


def damaged(values, path, replacement):
    """A copy with the entry at `path` replaced; `...` removes it."""
    parent = values = copy.deepcopy(values)
    for key in path[:-1]:
        parent = parent[key]
    if replacement is ...:
        del parent[path[-1]]
    else:
        parent[path[-1]] = replacement
    return values


@every_model
def test_a_damaged_model_is_refused_or_still_gives_a_sound_result(make):
    values, image = make().to_dict(), IMAGES[0, :8, :8]
    for path in places(values):
        for replacement in ..., None, "text", [], [[]], {}, -1, 0, 99, 1e9, np.nan:
            model = None
            with suppress(ValueError):
                model = gpuseg.Model.from_dict(damaged(values, path, replacement))
            if model is not None and path[-1] != "peak":
                result = model.predict(image, device="cpu")
                assert 0 <= result.doubt <= 1 and 0 <= model.expected_dice <= 1, (path, replacement)
                assert_allclose(result.memberships().sum(0), 1, atol=1e-6, err_msg=f"{path} {replacement}")


@pytest.mark.parametrize(
    ("path", "replacement", "message"),
    [
        (("format_version",), 99, "upgrade gpuseg"),
        (("classifier",), ..., "lacks what its choice"),
        (("classifier", "first_layer", 0, 0), ..., "first_layer must be"),
        (("classifier", "second_layer", 0), ..., "second_layer must be"),
        (("classifier", "numerators", 0, 0), np.nan, "numerators must be"),
        (("classifier", "channels"), 4, "numerators must be"),
        (("foreground",), [5], "foreground must be"),
    ],
)
def test_the_error_names_the_file_and_its_fault(tmp_path, path, replacement, message):
    file = tmp_path / "model.json"
    file.write_text(json.dumps(damaged(fitted_model(3).to_dict(), path, replacement)))
    with pytest.raises(ValueError, match=f"model.json cannot be used as a model: .*{message}"):
        gpuseg.Model.load(file)
