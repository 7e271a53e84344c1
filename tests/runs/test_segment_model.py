import json
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image

import gpuseg
from gpuseg.methods.clustering.options import options_of
from gpuseg.methods.clustering.pooling import DatasetSummary

LEVELS = np.array([20, 120, 220], np.uint8)
COLOURS = np.array([[20, 20, 90], [40, 160, 40], [250, 230, 120]], np.uint8)
STRIPES = np.arange(12 * 15).reshape(12, 15) % 3


def save_model(path="model.json", values=LEVELS, method="kmeans", k=3):
    pool = DatasetSummary(options_of(method, k=k))
    pool.add(values[STRIPES])
    pool.fit().save(path)


def save(name, pixels):
    Path("in").mkdir(exist_ok=True)
    Path("in", name).write_bytes(imagecodecs.png_encode(pixels))


def segment(desk, *args, model="model.json", **keywords):
    return desk.segment("--model", model, *args, method=None, **keywords)


@pytest.mark.parametrize("method", ["kmeans", "fcm"])
@pytest.mark.parametrize("values", [LEVELS, COLOURS], ids=["grey", "colour"])
def test_a_label_means_the_same_in_every_image(desk, device, values, method):
    save_model(values=values, method=method)
    truths = {"all": STRIPES, "dark": STRIPES % 2, "light": STRIPES % 2 + 1, "flat": STRIPES * 0 + 2}
    for name, truth in truths.items():
        save(f"{name}.png", values[truth])
    segment(desk, "--device", device, "--save", "quantized", "--save", "overlays")
    palettes = set()
    for name, truth in truths.items():
        with Image.open(f"out/labels/{name}.png") as labels, Image.open(f"out/masks/{name}.png") as mask:
            np.testing.assert_array_equal(labels, truth)
            np.testing.assert_array_equal(mask, (truth == 2) * 255)
            palettes.add(tuple(labels.getpalette()))
    assert len(palettes) == 1
    assert len({row["centers"] for row in desk.rows().values()}) == 1


def test_the_run_follows_the_content_of_the_model_not_its_path(desk):
    desk.pictures(2)
    save_model(values=LEVELS[[0, 0, 2]], method="threshold", k=2)
    assert segment(desk)["method"] == "threshold"
    desk.check()
    assert not Path("out/labels").exists()
    manifest = Path("out/run.json").read_text()
    assert json.loads(manifest)["settings"]["model"] == gpuseg.Model.load("model.json").to_dict()
    assert "model.json" not in manifest

    Path("model.json").rename("moved.json")
    assert segment(desk, model="moved.json")["already_done"] == 2
    save_model("moved.json", LEVELS, "threshold", 2)
    assert "other settings (its --model differs)" in desk.refusal("--model", "moved.json", method=None)
    assert "other settings" in desk.refusal()


def test_foreground_overrides_the_models(desk):
    save_model()
    save("a.png", LEVELS[STRIPES])
    segment(desk, "--foreground", "dark")
    np.testing.assert_array_equal(gpuseg.read("out/masks/a.png").pixels > 0, STRIPES == 0)


@pytest.mark.parametrize(
    "option",
    ["--method fcm", "-k 3", "--tile 8", "--enhance", "--smooth 1", "--max-iter 0", "--save memberships"],
)
def test_options_that_do_not_apply_are_refused_by_name(desk, option):
    save_model()
    assert desk.refusal("--model", "model.json", *option.split(), method=None).startswith(option.split()[0])


@pytest.mark.parametrize("content", [None, b"", b"\x89PNG\xff", b"[]", b'{"format": "gpuseg-model"}'])
def test_a_bad_model_file_is_one_line_and_nothing_is_written(desk, content):
    desk.pictures(1)
    if content is not None:
        Path("model.json").write_bytes(content)
    message = desk.refusal("--model", "model.json", method=None)
    assert "model.json" in message and "\n" not in message
    assert not Path("out").exists()


def test_inputs_of_another_kind_fail_alone(desk):
    save_model()
    save("good.png", LEVELS[STRIPES])
    save("deep.png", LEVELS[STRIPES] * np.uint16(257))
    save("colour.png", COLOURS[STRIPES])
    assert segment(desk, status=1)["segmented"] == 1
    rows = desk.rows()
    assert "uint8 with 1 channel, got uint16" in rows["in/deep.png"]["error"]
    assert "got uint8 with 3 channels" in rows["in/colour.png"]["error"]
