import csv
import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.ndimage import gaussian_filter
from typer.testing import CliRunner

from gpuseg.cli import app
from gpuseg.runs.errors import RunError

pytestmark = pytest.mark.usefixtures("desk")
RADIUS = np.hypot(*np.mgrid[-24:24, -30:34])
DISC, BAND = RADIUS < 14, (RADIUS >= 14) & (RADIUS < 20)
WHITE = DISC * np.uint8(255)
TRIMAP = WHITE + BAND * np.uint8(128)


def save(path, pixels=WHITE, palette=None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(pixels)
    if palette:
        image.putpalette(palette)
    image.save(path)


def evaluate(*args, status=0):
    result = CliRunner().invoke(app, ["evaluate", *(args or ("m", "t")), "--json"], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout)


def coloured(inside, outside):
    return np.where(DISC[..., None], inside, outside).astype(np.uint8)


SAVED = {
    "ones.png": (DISC.view(np.uint8),),
    "bool.png": (DISC,),
    "bool.tif": (DISC,),
    "grey.png": (DISC * np.uint8(128),),
    "wide.png": (DISC * np.uint16(65535),),
    "float.tif": (DISC.astype(np.float32),),
    "one_two.png": (DISC + np.uint8(1),),
    "instances.png": ((DISC * (1 + np.arange(64) // 4 * 300)).astype(np.uint16),),
    "indexed.png": (DISC.view(np.uint8), [0, 0, 0, 128, 0, 0]),
    "white_first.png": ((~DISC).view(np.uint8), [255, 255, 255, 0, 0, 0]),
    "black_object.png": (DISC.view(np.uint8), [255, 255, 255, 0, 0, 0]),
    "red.png": (coloured([128, 0, 0], 0),),
    "viridis.png": (coloured([253, 231, 36], [68, 1, 84]),),
    "opaque.png": (coloured(255, [0, 0, 0, 255]),),
    "alpha.png": (coloured([0, 0, 0, 255], 0),),
    "lossy.jpg": (WHITE,),
    "lossy_rgb.jpg": (coloured([255] * 3, 0),),
    "smooth.png": (gaussian_filter(WHITE, 0.6),),
}


@pytest.mark.parametrize("name", SAVED)
def test_truth_however_it_was_saved(name):
    save("m.png")
    save(name, *SAVED[name])
    assert evaluate("m.png", name)["dice"] == 1


BANDED = {
    "t.png": (TRIMAP,),
    "rgb.png": (np.dstack([TRIMAP] * 3),),
    "packed.png": (2 * DISC.view(np.uint8) + BAND, [0, 0, 0, 128, 128, 128, 255, 255, 255]),
    "wide.png": (TRIMAP * np.uint16(257),),
    "void.png": (DISC + BAND * np.uint8(255), [0, 0, 0, 128, 0, 0] + [224, 224, 192] * 254),
    "float.tif": (np.float32(DISC + BAND / 2),),
    "t.jpg": (TRIMAP,),
}


@pytest.mark.parametrize("name", BANDED)
def test_a_band_of_doubt_is_not_scored(name):
    save("m.png", RADIUS < 17)
    save(name, *BANDED[name])
    result = evaluate("m.png", name)
    assert result["dice"] == 1
    assert any("was not scored" in note for note in result["notes"])
    assert evaluate("m.png", name, "--ignore", "none")["recall"] < 0.8


def test_grey_alone_is_read_like_its_set_and_empty_masks_agree():
    save("m/a.png"), save("t/a.png", TRIMAP)
    save("m/b.png", 0 * WHITE), save("t/b.png", BAND * np.uint8(128))
    assert [row["dice"] for row in evaluate()["rows"]] == [1, 1]


def test_black_objects_are_pointed_out():
    save("m/a.png"), save("t/a.png", ~WHITE)
    assert "--object 0" in evaluate()["notes"][0]
    assert evaluate("m", "t", "--object", "0")["dice"] == 1


@pytest.mark.parametrize(
    "pairs",
    [
        {"a.png": "a.tif", "B.png": "b.bmp", "c.jpg.png": "c.png"},
        {"1.png": "1_mask.png", "10.png": "10-GT.png", "2.png": "gt_2.png", "3.png": "3.jpg_mask.png"},
        {"x/a.png": "a.png", "y/b.png": "deep/er/b_gt.png"},
        {"x/images/a.png": "x/masks/a.png", "y/images/a.png": "y/masks/a.png"},
        {"x/image.png": "x/mask.png", "y/image.png": "y/mask.png"},
        {"set/x/a.png": "x/a.png", "set/y/a.png": "y/a.png"},
        {"a.png": "a.png", "a_mask.png": "a_mask.png"},
    ],
)
def test_names_pair(pairs):
    for mask, truth in pairs.items():
        save(f"m/{mask}"), save(f"t/{truth}")
    assert {row["mask"][2:]: row["truth"][2:] for row in evaluate()["rows"]} == pairs


def test_nothing_is_dropped():
    for name in "ok", "alone", "twice", "small", "broken", "x/1", "x/2":
        save(f"m/{name}.png")
    for name in "ok_gt.png", "ok.jpg", "spare.png", "twice.png", "twice.tif", "x/1.png", "y/2.png":
        save(f"t/{name}")
    save("t/small.png", WHITE[1:])
    Path("t/broken.png").write_bytes(b"")
    result = evaluate(status=1)
    errors = {row["mask"] or row["truth"]: row["error"] for row in result["rows"]}
    assert {row["truth"] for row in result["rows"] if not row["error"]} == {"t/ok_gt.png", "t/x/1.png"}
    assert (result["ok"], result["failed"], result["dice"]) == (2, 10, 1)
    assert errors["m/alone.png"] == "no truth of this name"
    assert errors["t/spare.png"] == "no mask of this name"
    assert errors["m/twice.png"] == "ambiguous: twice.png could go with twice.png or twice.tif"
    assert errors["m/small.png"] == "sizes differ: 64 x 48, but the truth is 64 x 47"
    assert "cannot read the truth: empty file" in errors["m/broken.png"]


def test_a_run_with_a_stack_and_its_table(desk):
    desk.picture("in/a.png"), desk.picture("in/s.tif", (3, 12, 16))
    desk.segment("--save", "overlays")
    save("t/a.png", desk.truth["in/a.png"])
    whole = desk.truth["in/s.tif"]
    part = whole * np.uint8([1, 1, 0])[:, None, None]
    tifffile.imwrite("t/s.tif", part, photometric="minisblack")
    dice = 2 * part.sum() / (part.sum() + whole.sum())
    for _ in range(2):  # its own table may be replaced
        result = evaluate("out", "t", "--csv", "scores.csv")
    assert result["dice"] == pytest.approx((1 + dice) / 2)
    with open("scores.csv", newline="") as stream:
        assert [float(row["dice"]) for row in csv.DictReader(stream)] == pytest.approx([1, dice])
    assert f"{dice:.4f}" in CliRunner().invoke(app, ["evaluate", "out", "t"]).stdout
    with pytest.raises(RunError, match="not a table of gpuseg evaluate"):
        evaluate("out", "t", "--csv", "out/results.csv")
