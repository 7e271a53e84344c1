"""`gpuseg fit`, `gpuseg.fit` on files, and `gpuseg.stream`."""

import itertools
import json
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from typer.testing import CliRunner

import gpuseg
from gpuseg.cli import app
from gpuseg.runs import scheduler
from gpuseg.runs.errors import RunError


def command(*args):
    return CliRunner().invoke(app, ["fit", *args], catch_exceptions=False)


def saved(channels=(), dtype=np.uint8, n=9):
    random = np.random.default_rng(0)
    images = [random.integers(0, 60 + 20 * i, (10 + 5 * i, 20, *channels)).astype(dtype) for i in range(n)]
    Path("in").mkdir()
    for i, image in enumerate(images):
        Path(f"in/{i}.png").write_bytes(imagecodecs.png_encode(image))
    return images


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_grey_fit_on_files_is_the_fit_on_all_their_pixels(desk, monkeypatch, dtype):
    monkeypatch.setattr(scheduler, "PIXELS_PER_WORKER", 400)  # some are deferred as too large
    pooled = gpuseg.kmeans(np.concatenate(saved(dtype=dtype)), 3)
    assert command("in", "-o", "new/model.json", "-k", "3").exit_code == 0
    for model in (gpuseg.Model.load("new/model.json"), gpuseg.fit(Path("in").iterdir(), k=3)):
        np.testing.assert_array_equal(model.centers, pooled.centers)
        assert model.n_images == 9


def test_files_lists_and_generators_give_one_colour_model(desk):
    images = saved((3,))
    models = [gpuseg.fit(each, "fcm", 3) for each in ("in", images, (image for image in images))]
    assert models[0].to_dict() == models[1].to_dict() == models[2].to_dict()


def test_unreadable_inputs_are_listed_and_left_out(desk):
    images = saved()
    Path("in/bad.png").write_text("no image")
    result = command("in", "-o", "model.json", "--method", "threshold", "--json")
    assert result.exit_code == 1
    assert [failure["input"] for failure in json.loads(result.stdout)["failures"]] == ["in/bad.png"]
    assert gpuseg.Model.load("model.json").threshold == gpuseg.fit(images, "threshold").threshold
    with pytest.raises(ValueError, match=r"bad\.png: not an image"):
        gpuseg.fit("in")
    assert command("in/bad.png", "-o", "none.json").exit_code == 1
    assert not Path("none.json").exists()


def test_mixed_kinds_are_refused_by_name(desk):
    saved()
    Path("in/deep.png").write_bytes(imagecodecs.png_encode(np.eye(9, dtype=np.uint16) * 999))
    with pytest.raises(RunError, match=r"one kind of image.*deep\.png is uint16"):
        command("in", "-o", "model.json")
    assert not Path("model.json").exists()


def test_only_a_model_is_ever_replaced(desk):
    saved()
    Path("notes.json").write_text("{}")
    before = desk.files(".")
    for target in ("in/0.png", "notes.json", "in", "notes.json/model.json"):
        with pytest.raises(RunError, match=r"not a gpuseg model|not a writable folder"):
            command("in", "-o", target)
    assert desk.files(".") == before
    for k in "23":
        command("in", "-o", "model.json", "-k", k)
    assert gpuseg.Model.load("model.json").k == 3


@pytest.mark.parametrize("pixel_limit", [300, 1 << 25])
def test_stream_keeps_the_order_and_hands_on_errors(desk, monkeypatch, pixel_limit):
    monkeypatch.setattr(scheduler, "PIXELS_PER_WORKER", pixel_limit)
    desk.pictures(80)
    desk.picture("big.png", (40, 40))
    Path("bad.png").write_text("no image")
    items = list(gpuseg.stream(["bad.png", "big.png", "absent.png", "in"], "threshold"))
    assert [item.path for item in items] == ["bad.png", "big.png", "absent.png", *list(desk.truth)[:80]]
    for path, result, error in items:
        if path in desk.truth:
            assert error is None
            np.testing.assert_array_equal(result.mask, desk.truth[path])
        else:
            assert result is None
            assert isinstance(error, FileNotFoundError if path == "absent.png" else ValueError)


def test_stream_reads_only_a_little_ahead_and_takes_a_model(desk, monkeypatch):
    monkeypatch.setenv("GPUSEG_THREADS", "2")
    desk.picture("a.png")
    taken = itertools.count()
    items = gpuseg.stream(("a.png" for _ in taken), gpuseg.fit("a.png"))
    np.testing.assert_array_equal(next(items).result.mask, desk.truth["a.png"])
    items.close()
    assert next(taken) <= 128


@pytest.mark.parametrize("options", [{"method": "otsu"}, {"k": 0}, {"max_pixels": 0}])
def test_stream_refuses_a_wrong_call_at_once(options):
    with pytest.raises(ValueError, match="must be"):
        gpuseg.stream([], **options)
