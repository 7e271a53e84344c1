"""The benchmarks' own calculations: a wrong split, score or drawing would put wrong figures in the docs."""

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from bench import disturbances, drawing, finding, learning, quality, scenes, scribbles, season, sets

RESAMPLED = ("wide white frame, as JPEG", "rotation with zero fill")


@pytest.fixture
def data(tmp_path):
    """Three drawn fields as the set `carrots`. The truth of the last, which is held out, is inverted."""
    for folder in ("images", "masks"):
        (tmp_path / "carrots" / folder).mkdir(parents=True)
    for index, image in enumerate(scenes.field(120)[:3]):
        green = (image[..., 1] > image[..., 0]) != (index == 2)
        Image.fromarray(image).save(tmp_path / f"carrots/images/{index}.png")
        Image.fromarray(green * np.uint8(255)).save(tmp_path / f"carrots/masks/{index}.png")
    return str(tmp_path)


def rows(capsys, first):
    lines = [line[2:-2].split(" | ") for line in capsys.readouterr().out.splitlines()]
    return [cells for cells in lines if cells[0] == first]


def test_a_third_is_held_out():
    held = [[index for index in range(n) if sets.split_of(index, n) == "held"] for n in (1, 2, 4, 6)]
    assert held == [[], [1], [2], [2, 5]]


@pytest.mark.parametrize("name", drawing.DISTURBANCES)
@pytest.mark.parametrize("dtype, channels", [(np.uint8, ()), (np.uint8, (3,)), (np.uint16, ())])
def test_a_disturbance_says_which_pixels_it_leaves(name, dtype, channels):
    ramp = np.add.outer(np.arange(90), np.arange(120)) + 20
    image = (np.stack([ramp, ramp // 2, 250 - ramp], -1) if channels else ramp).astype(dtype)
    kept, view = image.copy(), drawing.disturb(name, image, "a")
    if view is None:
        assert "JPEG" in name and dtype == np.uint16
        return
    left = view.source >= 0
    error = abs(view.pixels[left].astype(int) - image.reshape(-1, *channels)[view.source[left]])
    assert error.mean() < 3 if name in RESAMPLED else not error.any()
    assert view.pixels.dtype == dtype and left.sum() > ramp.size / 3
    assert np.array_equal(image, kept) and not np.array_equal(view.pixels, image)
    assert np.array_equal(view.pixels, drawing.disturb(name, image, "a").pixels)


def test_hidden_pixels_are_scored_for_neither_mask():
    truth = np.ones((4, 4), bool)
    view = drawing.disturb("1 px white frame", np.zeros((4, 4), np.uint8))
    after = np.tril(truth)
    dice = disturbances.scores(view, sets.BinaryMask(truth, None, ()), view.source >= 0, after)
    assert dice == pytest.approx([1, 6 / 7])


def test_auc_counts_ties_as_scikit_learn_does():
    rng = np.random.default_rng(0)
    doubt, bad = rng.integers(0, 5, 50) / 4, rng.random(50) < 0.3
    assert quality.auc(doubt, bad) == pytest.approx(roc_auc_score(bad, doubt))


def test_quality_keeps_the_parts_apart(data, capsys):
    quality.main([data, "--scale", "2"])
    [[_, target, count, tuned, held, both, *_]] = rows(capsys, "carrots")
    assert (target, count) == ("vegetation", "3") and float(tuned) > 0.7 > 0.3 > float(held)
    assert float(both) == pytest.approx((2 * float(tuned) + float(held)) / 3, abs=0.002)


def test_examples_are_never_scored():
    examples, others = learning.split(list(range(30)))
    assert examples == [5, 15, 25] and sorted(examples + others) == list(range(30))
    assert learning.split([0, 1]) == ([1], [0])


@pytest.mark.parametrize("draw", [scribbles.random_pixels, scribbles.strokes])
def test_scribbles_cover_their_share_and_stay_inside_their_classes(draw):
    inside, scored = scenes.strokes(256)[0] < 130, np.tri(256, k=200, dtype=bool)
    drawn = draw(sets.BinaryMask(inside & scored, scored, ()), np.random.default_rng(0))
    assert (drawn > 0).mean() == pytest.approx(scribbles.SHARE, rel=0.1) and not drawn[~scored].any()
    assert set(inside[drawn == 1]) == {False} and set(inside[drawn == 2]) == {True}


def test_disturbances_counts_the_chosen_part(data, capsys):
    disturbances.main([data, "--only", "flip", "--part", "tuned", "--find", "named", "--worst", "1"])
    assert [row[:4] for row in rows(capsys, "flip")] == [["flip", "2", "100.0%", "98%: met"]]


def test_a_season_runs_from_barest_to_densest(data, capsys):
    inside = np.tri(90, dtype=bool)
    covers = [inside[window].mean() for window in season.windows(inside)]
    assert covers == pytest.approx([0, 0.25, 0.5, 0.75, 1], abs=0.06)
    season.main([data])
    tuned, held, both = rows(capsys, "carrots")[:3]
    assert [row[3] for row in (tuned, held, both)] == ["10", "5", "15"] and float(tuned[5]) < float(held[5])


def test_the_baseline_is_the_checkout_that_was_named(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("GPUSEG_THREADS", "1")  # The benchmark sets it, and this restores it afterwards.
    (tmp_path / "gpuseg").mkdir()
    (tmp_path / "gpuseg/__init__.py").write_text("print(0.001); raise SystemExit")
    finding.main(["^cells, grey, 1 x 128²", "--shrink", "8", "--repeats", "1", "--baseline", str(tmp_path)])
    assert [row[3] for row in rows(capsys, "cells, grey, 1 x 128²")] == ["16.4 Mpx/s"]
