"""A run gives a NIfTI input NIfTI outputs, and handles their double suffix like any other."""

import json
import os
from pathlib import Path

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from typer.testing import CliRunner

from gpuseg.cli import app
from gpuseg.files import demand

AFFINE = np.array([[0, -0.75, 0, 30], [-0.5, 0, 0, -12], [0, 0, 2.5, 4], [0, 0, 0, 1]])


def save(path, data):
    Path(path).parent.mkdir(exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(data, AFFINE), path)


def scan(path, shape=(16, 12, 5), seed=0):
    """Write a scan, and return its mask."""
    mask = np.random.default_rng(seed).random(shape) < 0.3
    save(path, np.where(mask, 900, -200).astype(np.int16))
    return mask


def check(path, expected):
    image = nibabel.load(path)
    assert_array_equal(image.affine, AFFINE)
    assert_array_equal(image.get_fdata(), expected.astype(float), strict=True)


@pytest.mark.parametrize("in_bands", [False, True])
def test_masks_and_labels(desk, monkeypatch, in_bands):
    if in_bands:
        monkeypatch.setattr(demand, "LONG_STACK", 100)
        monkeypatch.setattr(demand, "BLOCK", 400)
    shapes = {"a.nii": (16, 12, 5), "b.v2.NII.GZ": (16, 12, 3, 2), "c.nii.gz": (16, 12)}
    masks = {name: scan(f"in/{name}", shape) for name, shape in shapes.items()}
    desk.segment("--volume")
    desk.segment("-k", "3", method="kmeans", out="three")
    for name, base in zip(shapes, ("a", "b.v2", "c"), strict=True):
        assert desk.rows()[f"in/{name}"]["mask"] == f"masks/{base}.nii.gz"
        check(f"out/masks/{base}.nii.gz", masks[name])
        check(f"three/labels/{base}.nii.gz", masks[name])
    assert Path("out/report.html").read_text().count("data:image/jpeg") >= 3


def test_truth_and_roi_are_paired(desk):
    mask, other = scan("in/a.nii.gz"), scan("in/b.nii", seed=1)
    inside = np.zeros(mask.shape, np.uint8)
    inside[2:, :9, 1:] = 1
    save("roi/a_roi.nii", inside)
    save("roi/b.nii.gz", inside)
    desk.segment("--roi", "roi")
    check("out/masks/a.nii.gz", mask & inside)
    save("truth/a_seg.nii.gz", mask & inside)
    # nibabel stretches floats over the type that is asked for, and records a slope and an intercept.
    nibabel.save(nibabel.Nifti1Image((other & inside) * 1.0, AFFINE, dtype=np.int16), "truth/b.nii")
    result = CliRunner().invoke(app, ["evaluate", "out", "truth", "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout.splitlines()[-1])["dice"] == 1


def test_a_mirrored_truth_or_roi_is_refused(desk):
    mask = scan("in/a.nii.gz")
    image = nibabel.Nifti1Image(mask.astype(np.uint8), AFFINE)
    os.mkdir("truth")
    nibabel.save(image.slicer[::-1], "truth/a.nii.gz")
    cause = "orientations differ: PLS, but the {} "
    desk.segment("--roi", "truth", out="inside", status=1)
    assert desk.rows("inside")["in/a.nii.gz"]["error"].startswith(cause.format("roi"))
    desk.segment()
    result = CliRunner().invoke(app, ["evaluate", "out", "truth", "--json"])
    assert json.loads(result.stdout)["rows"][0]["error"].startswith(cause.format("truth"))
    result = CliRunner().invoke(app, ["fit", "in", "--truth", "truth", "-o", "model.json"])
    assert cause.format("example") in str(result.exception)

    nibabel.save(nibabel.Nifti1Image(image.dataobj, np.eye(4)), "truth/a.nii.gz")
    assert json.loads(CliRunner().invoke(app, ["evaluate", "out", "truth", "--json"]).stdout)["dice"] == 1


def test_reruns(desk):
    mask = scan("in/a.nii.gz")
    desk.segment()
    made = os.stat("out/masks/a.nii.gz").st_mtime_ns
    desk.segment("--save", "overlays")
    assert Path("out/overlays/a.tif").exists()
    os.rename("in/a.nii.gz", "in/b.nii.gz")
    desk.segment("--save", "overlays")
    assert os.listdir("out/masks") == ["b.nii.gz"]
    assert desk.rows()["in/b.nii.gz"]["mask"] == "masks/b.nii.gz"
    assert os.stat("out/masks/b.nii.gz").st_mtime_ns == made
    check("out/masks/b.nii.gz", mask)


def test_a_users_mask_is_never_overwritten(desk):
    scan("in/a.nii")
    scan("truth/a.nii.gz")
    os.mkdir("out")
    os.rename("truth", "out/masks")
    assert "masks/a.nii.gz is not from a known gpuseg run" in desk.refusal()
    desk.segment("--overwrite")
    scan("out/masks/a.nii.gz")
    scan("in/a.nii", seed=1)
    desk.segment()
    assert sorted(os.listdir("out/set-aside/masks")) == ["a.nii.gz", "a~2.nii.gz"]
