import json
import pickle

import numpy as np
import pytest
from skimage import color, data

import gpuseg
from gpuseg.core import chunking
from gpuseg.methods.clustering import summaries
from gpuseg.methods.clustering.options import options_of
from gpuseg.methods.clustering.pooling import DatasetSummary, fit_arrays
from gpuseg.methods.targets import pyramid


def fit(images, method="kmeans", k=2, *, device="cpu", **options):
    return fit_arrays(DatasetSummary(options_of(method, k=k, **options)), images, None, "auto", device)


def greys(dtype):
    rng = np.random.default_rng(0)
    return [rng.normal(30 + 25 * i, 9, (10 + i, 14)).astype(dtype) for i in range(4)]


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32, np.float32])
@pytest.mark.parametrize("method", ["threshold", "kmeans", "fcm"])
def test_grey_equals_the_fit_of_all_pixels(device, method, dtype):
    images, options = greys(dtype), {} if method == "threshold" else {"k": 3}
    pooled = getattr(gpuseg, method)(np.concatenate(images), device="cpu", **options)
    model = fit(iter(images), method, device=device, **options)
    assert model.centers.tolist() == pooled.centers.tolist() and model.threshold == pooled.threshold
    results = model.predict(images, device=device)
    assert (np.concatenate([result.labels for result in results]) == pooled.labels).all()
    assert (np.concatenate([result.mask for result in results]) == pooled.mask).all()


def test_too_many_levels_are_rounded(monkeypatch):
    monkeypatch.setattr(summaries, "MAX_FLOAT_LEVELS", 200)
    images = greys(np.float64)
    model = fit(images)
    assert model.centers == pytest.approx(gpuseg.kmeans(np.concatenate(images)).centers, rel=0.03)
    assert model.centers.tolist() == fit(images[::-1]).centers.tolist()


def test_colour_is_as_good_as_the_fit_of_all_pixels(monkeypatch):
    monkeypatch.setattr(summaries, "MAX_SAMPLED_PIXELS", 1 << 14)
    images = [data.astronaut()[::2, ::2], data.coffee()[::4, ::4], data.chelsea()[::3, ::3]]
    pixels = np.concatenate([image.reshape(1, -1, 3) for image in images], 1)

    def inertia(result):
        return np.square(color.rgb2lab(pixels) - result.centers[result.labels]).sum()

    model = fit(images, "kmeans", 4)
    assert inertia(model.predict(pixels)) < 1.01 * inertia(gpuseg.kmeans(pixels, 4))
    pools = [DatasetSummary(options_of("kmeans", k=4)) for _ in images]
    for pool, image in zip(pools, images[::-1], strict=True):
        pool.add(image)
    for pool in pools[1:]:
        pools[0].merge(pickle.loads(pickle.dumps(pool)))
    assert pools[0].fit().to_dict() == model.to_dict()


@pytest.mark.parametrize("space", ["lab", "ab", "rgb"])
def test_a_dim_float_image_keeps_the_models_meaning(device, space):
    image = np.repeat([[[4.0, 6, 9], [250, 40, 30], [60, 240, 200]]], 5, 0)
    model = fit(image, "fcm", 3, color_space=space)
    result = model.predict(image[:, :1], channel_axis=-1, device=device)
    assert not result.labels.any() and not result.mask.any()
    assert result.memberships()[0] == pytest.approx(1, abs=1e-3)


def test_another_kind_of_image_is_refused():
    model = fit(greys(np.uint8))
    with pytest.raises(ValueError, match="uint8 with 1 channel, got uint16"):
        model.predict(greys(np.uint16))
    with pytest.raises(ValueError, match="got uint8 with 3 channels"):
        model.predict(np.zeros((5, 5, 3), np.uint8))
    with pytest.raises(ValueError, match=r"image 0 is uint8 .* image 4 is float"):
        fit(greys(np.uint8) + greys(np.float32))
    with pytest.raises(ValueError, match="valid pixel"):
        fit(np.full((5, 5), np.nan))


def test_a_black_frame_suits_a_colour_data_set():
    black, photo = gpuseg.Picture(np.zeros((9, 9), np.uint8), saved_as_rgb=True), data.chelsea()[::20, ::20]
    model = fit([black, photo], k=3)
    assert model.to_dict() == fit([photo, np.zeros((9, 9, 3), np.uint8)], k=3).to_dict()
    assert not model.predict(black).labels.any()


def test_version_1_files_open(tmp_path):
    (tmp_path / "model.json").write_text(
        '{"format": "gpuseg-model", "format_version": 1, "method": "kmeans", "m": null, "color_space": "lab",'
        '"foreground": "dark", "clusters": [10.0, 100.0, 200.5], "pixel_type": "uint8", "channels": 1,'
        '"peak": null, "black": 0.0, "white": 1.0, "n_iter": 3, "converged": true, "n_images": 2}'
    )
    model = gpuseg.Model.load(tmp_path / "model.json")
    result = model.predict(np.array([[55, 56, 151]], np.uint8))
    assert result.labels.tolist() == [[0, 1, 2]] and result.mask.tolist() == [[True, False, False]]
    model.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(
        (tmp_path / "model.json").read_text()
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "upgrade"),
        ({"clusters": [5, 1]}, "ascend"),
        ({"peak": "high"}, "peak"),
        ({"pixel_type": None}, "pixel_type"),
        ({"converged": 3}, "converged"),
        ({"format": 0}, "not a gpuseg model"),
    ],
)
def test_a_wrong_file_is_explained(tmp_path, change, message):
    (tmp_path / "model.json").write_text(json.dumps(fit(greys(np.uint8)).to_dict() | change))
    with pytest.raises(ValueError, match=message):
        gpuseg.Model.load(tmp_path / "model.json")


class Rows:
    """Gives a few rows at a time, and nothing else."""

    def __init__(self, array):
        self._array, self.shape, self.dtype = array, array.shape, array.dtype

    def __getitem__(self, rows):
        assert rows.stop - rows.start < len(self._array)
        return self._array[rows]


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("method", ["threshold", "kmeans", "fcm", "adaptive_kmeans"])
def test_a_picture_read_on_demand_gives_the_same_mask(monkeypatch, method, colour):
    monkeypatch.setattr(chunking, "MAX_UNCUT_PIXELS", 4000)
    monkeypatch.setattr("gpuseg.core.on_demand.BAND_PIXELS", 4000)
    monkeypatch.setattr(pyramid, "MAX_FIRST_LEVEL_PIXELS", 5000)
    image = data.astronaut()[::4, ::4] if colour else data.coins()[::2, ::2]
    valid, axis = np.indices(image.shape[:2]).sum(0) > 30, -1 if colour else None
    run = getattr(gpuseg, method)
    expected = run(gpuseg.Picture(image, axis, valid), foreground="auto")
    firsts, _, masks = zip(
        *run(gpuseg.Picture(Rows(image), axis, Rows(valid)), foreground="auto").bands(), strict=True
    )
    assert list(firsts) == np.cumsum([0, *map(len, masks[:-1])]).tolist() and len(masks) > 2
    assert (np.concatenate(masks) == expected.mask).all()
