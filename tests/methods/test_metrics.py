"""The metrics against scikit-learn, scikit-image and plain formulas."""

import sys
import tracemalloc

import numpy as np
import pytest
from skimage.metrics import mean_squared_error, peak_signal_noise_ratio
from sklearn.metrics import f1_score, jaccard_score, precision_score, recall_score

import gpuseg
from gpuseg import metrics


def on(device, array):
    return array if device == "cpu" else sys.modules["cupy"].asarray(array)


def host(array):
    return array.get() if hasattr(array, "get") else array


@pytest.mark.parametrize("shape", [(2, 3, 9, 7), (2, 1, 40, 50)])
def test_overlap_equals_scikit_learn(device, shape):
    masks, truth, roi = np.random.default_rng(0).random((3, *shape)) < 0.6
    ours = on(device, masks), on(device, truth * np.uint8(255))
    peers = {"dice": f1_score, "jaccard": jaccard_score, "precision": precision_score, "recall": recall_score}
    for name, peer in peers.items():
        scores = getattr(metrics, name)(*ours, roi=roi)
        assert type(scores) is type(ours[0])
        for i in np.ndindex(shape[:2]):
            assert host(scores)[i] == pytest.approx(peer(truth[i][roi[i]], masks[i][roi[i]]))


def test_empty_masks_agree_only_with_each_other():
    empty, full = np.zeros((5, 5), bool), np.ones((5, 5), bool)
    scores = metrics.overlap([empty, empty, full], [empty, full, empty])
    assert [tuple(each[:4]) for each in scores] == [(1,) * 4, (0,) * 4, (0,) * 4]
    assert tuple(scores[1][4:]) == (0, 0, 25, 0)


def test_the_grey_band_is_left_out_image_by_image(device):
    masks = on(device, np.array([[[1, 1, 0, 0]]] * 3, bool))
    truth = on(device, np.array([[[255, 128, 128, 0]], [[128, 128, 0, 0]], [[255, 128, 3, 0]]], np.uint8))
    assert metrics.dice(masks, truth).tolist() == [1, 1, 0.8]
    assert metrics.dice(masks, truth, ignore=None).tolist() == [0.8, 1, 0.8]
    assert metrics.dice(masks, truth, ignore=3).tolist() == [0.8, 1, 1]
    assert metrics.overlap(masks, truth).true_negatives.tolist() == [1, 2, 1]


def test_results_pictures_and_rgb_are_masks():
    image = np.kron(np.eye(2), np.full((4, 4), 255)).astype(np.uint8)
    for truth in image, gpuseg.Picture(image), np.dstack([image, 0 * image, 0 * image]), image / 255:
        assert metrics.dice(gpuseg.threshold(image), truth) == 1


@pytest.mark.parametrize(("dtype", "peak"), [("u1", 255), ("u2", 65535), ("i2", 65535), ("f4", 1)])
@pytest.mark.parametrize("channels", [(), (3,)])
def test_errors_equal_scikit_image(device, dtype, peak, channels):
    low = -32768 if dtype == "i2" else 0
    a, b = (low + np.random.default_rng(1).random((2, 2, 9, 11, *channels)) * peak).astype(dtype)
    ours = on(device, a), on(device, b)
    wide = list(zip(a.astype(float), b.astype(float), strict=True))
    assert metrics.mse(*ours).tolist() == pytest.approx([mean_squared_error(*pair) for pair in wide])
    normalized = [((y - x) ** 2).sum() / (x**2).sum() for x, y in wide]
    assert metrics.mse(*ours, normalized=True).tolist() == pytest.approx(normalized)
    ratios = [peak_signal_noise_ratio(*pair, data_range=peak) for pair in wide]
    assert metrics.psnr(*ours).tolist() == pytest.approx(ratios)


def test_peak_from_the_file_and_invalid_pixels():
    pixels = np.array([[100, 4000, 9]], np.uint16)
    picture = gpuseg.Picture(pixels, valid=pixels > 9, peak=4095)
    assert metrics.psnr(picture, np.array([[101, 3999, 500]])) == pytest.approx(20 * np.log10(4095))
    assert metrics.psnr(pixels, pixels) == np.inf
    assert metrics.mse([[np.nan, 1.0, 2.0]], [[0, np.inf, 4.0]]) == 4


def test_a_large_image_needs_little_memory():
    a, b = (np.broadcast_to(np.uint16(value), (3000, 3000)) for value in (0, 65535))
    tracemalloc.start()
    found = metrics.mse(a, b), metrics.overlap(b, b).true_positives
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found == (65535**2, a.size)
    assert peak_bytes < a.size


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: metrics.dice(x, x[1:]), r"\(5, 6\) and \(4, 6\)"),
        (lambda x: metrics.dice([x, x], [x]), "lengths 2 and 1"),
        (lambda x: metrics.dice(x, x, ignore="grey"), "ignore must"),
        (lambda x: metrics.mse(x, np.dstack([x] * 3)), "channels, got 1 and 3"),
        (lambda x: metrics.psnr(x, x, peak=0), "peak must"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.ones((5, 6)))
