"""A method's keywords are the fields of its options class, and type checkers know what it returns."""

import inspect
import json
from dataclasses import fields
from pathlib import Path

import pytest

import gpuseg
from gpuseg.methods.registry import FIND, METHOD_NAMES, function_of, options_class

every_method = pytest.mark.parametrize("method", [FIND, *METHOD_NAMES])


@every_method
def test_the_function_and_its_options_agree(method):
    parameters = inspect.signature(function_of(method)).parameters
    own = {
        name: p.default
        for name, p in parameters.items()
        if name not in ("images", "roi", "channel_axis", "device")
    }
    assert own == {field.name: field.default for field in fields(options_class(method))}


@pytest.mark.parametrize(
    ("method", "keywords"),
    [
        (FIND, {"expect": "ink"}),
        ("adaptive", {"grid": [2, 3], "independent": True}),
        ("threshold", {"init": 100.0, "volume": True}),
        ("kmeans", {"k": "auto", "foreground": "green"}),
        ("fcm", {"k": 3, "m": 1.5, "spatial": 2}),
    ],
)
def test_options_survive_json(method, keywords):
    options = options_class(method)(**keywords)
    stored = json.loads(json.dumps(options.to_json()))
    assert keywords.items() <= stored.items()
    assert type(options).from_json(stored | {"save": []}) == options


PROGRAM = """
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import gpuseg
from gpuseg import Segmentation

image = np.zeros((4, 4), np.uint8)
assert_type(gpuseg.kmeans(image, k=3).mask, NDArray[np.bool_])
assert_type(gpuseg.threshold([[1, 2], [3, 4]]), Segmentation)
assert_type(gpuseg.fcm([image, image]), list[Segmentation])
assert_type(gpuseg.segment(gpuseg.read("a.png"), "ink"), Segmentation)
assert_type(gpuseg.subject(image)[0].labels, NDArray[np.uint8])
assert_type(gpuseg.clean(gpuseg.adaptive_kmeans(image)), Segmentation)
assert_type(gpuseg.Model.load("model.json").predict(image), Segmentation)
assert_type(gpuseg.mammogram(image, 0.2), gpuseg.Mammogram)
assert_type(gpuseg.mammogram([image], 0.2)[0].breast, NDArray[np.bool_])
assert_type(gpuseg.clean(image, fill_holes=True), NDArray[np.bool_])
assert_type(gpuseg.clean(gpuseg.kmeans([image])), list[Segmentation])
assert_type(gpuseg.smooth(gpuseg.read("a.png"), 1.5), gpuseg.Picture)
assert_type(gpuseg.enhance(image), NDArray[Any])
assert_type(gpuseg.regions(image)["area"], NDArray[Any])
assert_type(gpuseg.metrics.overlap(image, image).true_positives, NDArray[np.int64])
assert_type(gpuseg.metrics.psnr([image], [image]), list[NDArray[np.float64]])
gpuseg.kmeans(image, colour_space="ab")  # type: ignore[call-overload]
gpuseg.kmeans(image).masks  # type: ignore[attr-defined]
"""


def test_a_users_type_checker_knows_the_results(tmp_path, monkeypatch):
    mypy = pytest.importorskip("mypy.api")
    monkeypatch.setenv("MYPYPATH", str(Path(gpuseg.__file__).parents[1]))
    monkeypatch.chdir(tmp_path)
    flags = ["--warn-unused-ignores", "--follow-imports=silent", "--ignore-missing-imports"]
    report, errors, status = mypy.run([*flags, "-c", PROGRAM])
    assert status == 0, report + errors
