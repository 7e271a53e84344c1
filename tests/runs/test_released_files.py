"""Run folders and models that release 0.1.0 wrote, kept in `released/0.1.0.tar.gz`.

The archive holds two drawn pictures in `in`, a folder for each entry of `COMMANDS`, and three models with
the labels that each gave to `in/a.png`.
"""

import tarfile
from pathlib import Path

import numpy as np
import pytest

import gpuseg

COMMANDS = {
    "default": "",
    "threshold": "--method threshold --init 100 --foreground dark --smooth 1",
    "kmeans": "-k 3 --min-size 4 --regions",
    "fcm": "--method fcm --spatial 1",
    "tiles": "--grid 2x3 --independent",
    "subject": "--method subject --save overlays",
    "model": "--model fcm.json",
}


@pytest.fixture(autouse=True)
def released(desk):
    with tarfile.open(Path(__file__).with_name("released") / "0.1.0.tar.gz") as archive:
        archive.extractall(filter="data")


@pytest.mark.parametrize("out", COMMANDS)
def test_the_same_command_resumes_a_folder_and_keeps_its_masks(desk, out):
    masks = desk.files(f"{out}/masks")
    Path("in/c.png").write_bytes(Path("in/a.png").read_bytes())
    summary = desk.segment(*COMMANDS[out].split(), out=out, method=None)
    assert (summary["ok"], summary["already_done"], summary["failed"]) == (3, 2, 0)
    now = desk.files(f"{out}/masks")
    assert now.keys() == {"a.png", "b.png", "c.png"}
    assert masks.items() <= now.items()


@pytest.mark.parametrize("method", ["threshold", "kmeans", "fcm"])
def test_a_model_gives_the_labels_that_it_gave(method, device):
    result = gpuseg.Model.load(f"{method}.json").predict(gpuseg.read("in/a.png"), device=device)
    labels, mask = np.load(f"{method}.npy")
    np.testing.assert_array_equal(result.labels, labels)
    np.testing.assert_array_equal(result.mask, mask)
