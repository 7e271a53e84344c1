"""The classifier's kernels compute what the reference does, and the same bits on every device."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal

from gpuseg.backends import backend_named
from gpuseg.core.inputs import as_batch
from gpuseg.kernels.learning.features import MEDIAN, RANGE
from gpuseg.methods.learning.features import FeatureMaps

from .labelled import assert_same_classes, axis_of, fit, on_host, patches, random_model, scene


def statistics_of(image, channels, roi):
    projection = random_model(channels).predictor.classifier.projection
    batch = as_batch(image, axis_of(channels), roi)
    return projection.normalisation(projection.statistics(backend_named("cpu"), batch, slice(0, 1)))


def reference_features(image, channels, roi):
    projection = random_model(channels).predictor.classifier.projection
    median, spread = statistics_of(image, channels, roi)[0, [MEDIAN, RANGE]]
    planes = reference.planes(np.atleast_3d(image), projection, median, spread)
    return reference.features(planes, np.ones(image.shape[:2], bool) if roi is None else roi, median, spread)


@pytest.mark.parametrize(("channels", "masked"), [(1, False), (3, False), (3, True), (5, False)])
def test_every_feature_is_that_of_the_reference(channels, masked):
    shape = 70, 141
    image, roi = scene(2, shape, channels)[0], patches(3, shape) > 0 if masked else None
    maps = FeatureMaps(
        backend_named("cpu"),
        random_model(channels).predictor.classifier.projection,
        np.atleast_3d(image)[None],
        roi[None] if masked else None,
        statistics_of(image, channels, roi),
    )
    found = maps.at(*np.indices(shape).reshape(2, -1)).reshape(*shape, -1)
    assert_allclose(found, reference_features(image, channels, roi), atol=1e-4)


# The widest crosses a strip of every kernel: 512 pixels for smoothing, and 128 cells of the first two levels.
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (7, 1), (2, 3), (4, 4), (13, 130), (67, 65), (5, 1050)])
@pytest.mark.parametrize(("channels", "masked"), [(1, False), (3, True)])
def test_memberships_and_labels_are_those_of_the_reference_at_any_size(shape, channels, masked):
    model, image = random_model(channels), scene(2, shape, channels)[0]
    valid = patches(3, shape) < 2 if masked else np.ones(shape, bool)
    roi, network = valid if masked else None, model.predictor.classifier.network
    features = reference_features(image, channels, roi)
    expected = reference.class_memberships(features, network.first_layer, network.second_layer) * valid
    result = model.predict(image, roi=roi, channel_axis=axis_of(channels), device="cpu")
    assert_allclose(result.memberships(), expected, atol=1e-3)
    assert_array_equal(result.labels, result.memberships().argmax(0))
    assert_array_equal(result.mask, result.labels > 0)


@pytest.mark.parametrize(
    ("shape", "channels", "masked"),
    [((1, 1), 1, False), ((3, 530), 1, False), ((21, 38), 3, False), ((21, 38), 3, True)],
)
def test_a_gpu_gives_the_same_labels_and_doubt(cuda, shape, channels, masked):
    images = np.array([scene(seed, shape, channels)[0] for seed in (2, 3)])
    model, roi = random_model(channels), patches(3, shape) > 0 if masked else None
    expected = model.predict(images, roi=roi, device="cpu")
    assert_same_classes(model.predict(images, roi=roi, device="cuda"), expected)


def test_images_on_a_gpu_stay_there(cuda):
    model, image = random_model(3), scene(2, (9, 14), 3)[0]
    result, expected = model.predict(cuda.asarray(image)), model.predict(image, device="cpu")
    memberships = result.memberships()
    assert all(isinstance(each, cuda.ndarray) for each in (result.labels, result.mask, memberships))
    assert_same_classes(result, expected)
    assert_allclose(on_host(memberships), expected.memberships(), atol=1e-6)


def test_a_gpu_fits_the_same_model(cuda):
    pairs = [scene(0, (7, 9), 3)]
    assert fit(pairs, device="cuda").to_dict() == fit(pairs, device="cpu").to_dict()
