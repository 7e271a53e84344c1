"""The GPU's own sums for the metrics: equal to plain formulas for every type, in one pass of many blocks."""

import numpy as np
import pytest

import gpuseg
from gpuseg import metrics
from gpuseg.backends import backend_named


@pytest.fixture
def put(device):
    return backend_named("cuda:0" if device == "cuda" else device).put


def anything(shape, dtype, seed):
    """Values from all over the type's range."""
    random = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        values = random.normal(0, 100, shape)
        return np.where(random.random(shape) < 0.05, random.choice([np.nan, np.inf], shape), values).astype(
            dtype
        )
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def counts(masks, truth, kept):
    found, true = masks != 0, truth != 0
    kept = kept & np.isfinite(masks) & np.isfinite(truth)
    sets = found & true, found & ~true, ~found & true, ~found & ~true
    return [(each & kept).sum((1, 2)).tolist() for each in sets]


def counted(scores):
    return [field.tolist() for field in scores[4:]]


@pytest.mark.parametrize("shape", [(2, 1, 1), (5, 1, 2), (4, 3, 7), (3, 8, 8), (3, 181, 191)])
def test_bytes_are_scored_wherever_an_image_starts_and_ends(put, shape):
    masks, truth = np.random.default_rng(0).choice(np.uint8([0, 0, 1, 127, 128, 255]), (2, *shape))
    roi = np.random.default_rng(1).random(shape) < 0.7
    ours = put(masks)[1:], put(truth)[1:]
    masks, truth, roi = masks[1:], truth[1:], roi[1:]
    assert counted(metrics.overlap(*ours, ignore=None)) == counts(masks, truth, True)
    assert counted(metrics.overlap(*ours, ignore=127, roi=roi)) == counts(masks, truth, roi & (truth != 127))
    assert metrics.mse(*ours).tolist() == ((masks - truth.astype(int)) ** 2).mean((1, 2)).tolist()


@pytest.mark.parametrize("types", ["u1 u1", "i1 i1", "u1 u2", "f4 f4", "u1 i8", "f8 u1"])
def test_masks_of_any_type(put, types):
    masks, truth = np.random.default_rng(2).choice([0, 128, 255], (2, 3, 9, 15))
    truth[1, 0, 0] = 3
    masks, truth = (x.astype(dtype) for x, dtype in zip((masks, truth), types.split(), strict=True))
    for x in masks, truth:
        x[2, 3] = np.nan if x.dtype.kind == "f" else 0
    wide = truth.astype(float)
    band = (wide == 128) & (np.arange(3) != 1)[:, None, None]
    assert counted(metrics.overlap(put(masks), put(truth))) == counts(masks, truth, ~band)
    for ignore in -1, 255, 128.000001, 65536:
        assert counted(metrics.overlap(put(masks), put(truth), ignore=ignore)) == counts(
            masks, truth, wide != ignore
        )


def test_a_colour_mask_beside_a_grey_one(put):
    masks, truth = (anything((2, 9, 7, n), "u1", n) // 200 for n in (3, 4))
    assert counted(metrics.overlap(put(masks[..., 0]), put(truth))) == counts(
        masks[..., 0], truth[..., :3].max(3), truth[..., 3] > 0
    )
    assert counted(metrics.overlap(put(masks), put(truth[..., 0]))) == counts(
        masks.max(3), truth[..., 0], True
    )


@pytest.mark.parametrize(
    ("types", "channels", "masked", "tolerance"),
    [
        ("u1 u1", 3, True, 0),
        ("i1 i1", 1, False, 0),
        ("u2 u2", 1, True, 0),
        ("i2 i2", 3, False, 0),
        ("u2 i2", 1, False, 0),
        ("u1 f4", 3, True, 1e-6),
        ("f4 f4", 1, False, 1e-6),
        ("i4 i4", 1, False, 1e-12),
        ("f8 u8", 2, True, 1e-12),
    ],
)
def test_errors_of_any_types(put, types, channels, masked, tolerance):
    a, b = (anything((3, 131, 133, channels), dtype, i) for i, dtype in enumerate(types.split()))
    roi = np.random.default_rng(3).random(a.shape[:3]) < (0.8 if masked else 1)
    kept = roi & np.isfinite(a).all(3) & np.isfinite(b).all(3)
    pairs = [(x[k].astype(float), y[k].astype(float)) for x, y, k in zip(a, b, kept, strict=True)]
    for normalized in False, True:
        expected = [((y - x) ** 2).sum() / ((x**2).sum() if normalized else x.size) for x, y in pairs]
        found = metrics.mse(
            put(a), put(b), normalized=normalized, roi=roi if masked else None, channel_axis=-1
        )
        np.testing.assert_allclose(found.tolist(), expected, rtol=tolerance)


def test_float32_squares_neither_overflow_nor_vanish(put):
    scales = np.reshape([1e-36, 1e-22, 1e-9, 1, 1e18, 1e25, 3e38], (-1, 1, 1))
    a, b = (np.random.default_rng(4).uniform(-1, 1, (2, 7, 30, 41)) * scales).astype(np.float32)
    errors = ((a.astype(float) - b) ** 2).sum((1, 2))
    np.testing.assert_allclose(metrics.mse(put(a), put(b)).tolist(), errors / a[0].size, rtol=1e-6)
    normalized = metrics.mse(put(a), put(b), normalized=True).tolist()
    np.testing.assert_allclose(normalized, errors / (a.astype(float) ** 2).sum((1, 2)), rtol=1e-6)


def test_the_scale_of_floats_is_found_in_any_part(put):
    a = np.zeros((2, 150, 250), np.float32)
    a[0, -1, -1], a[1, 1, 7], a[1, 0, 0] = -255, 1, np.inf
    ratios = metrics.psnr(put(a), put(a + np.float32(1))).tolist()
    assert ratios == pytest.approx([20 * np.log10(255), 0])


def test_a_true_byte_of_255_changes_nothing(put):
    a, b, roi = np.random.default_rng(5).random((3, 2, 9, 13)) < 0.6
    x, y, there = (put(each * np.uint8(255)).view(bool) for each in (a, b, roi))
    for ignore, kept in ("auto", roi), (255, roi), (1, roi & ~b):
        assert counted(metrics.overlap(x, y, ignore=ignore, roi=there)) == counts(a, b, kept)
    expected = ((a != b) & roi).sum((1, 2)) / roi.sum((1, 2))
    for other in y, put(b):
        assert metrics.mse(x, other, roi=there).tolist() == expected.tolist()
    assert metrics.dice(gpuseg.Picture(x[0]), put(a[0])) == 1


@pytest.mark.parametrize(
    ("score", "dtype"), [(metrics.dice, "?"), (metrics.dice, "u1"), (metrics.mse, "u2"), (metrics.psnr, "f4")]
)
def test_one_image_is_read_once_by_many_blocks(emulator, monkeypatch, score, dtype):
    gpu, grids = backend_named("cuda:0"), []
    execute = gpu._execute
    monkeypatch.setattr(gpu, "_execute", lambda *args: (grids.append(args[1]), execute(*args)))
    image = gpu.put(np.ones((1024, 1024), dtype))
    before = emulator.peak
    assert float(score(image, image)) == {metrics.dice: 1, metrics.mse: 0, metrics.psnr: np.inf}[score]
    assert len(grids) == 2 and grids[0][1] >= 32 and not any(emulator.atomics.values())
    assert emulator.peak - before < image.size / 100  # so no pass made a copy or a mask
