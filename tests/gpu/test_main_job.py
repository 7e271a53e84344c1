"""The main job on a real GPU, at a real size: the CPU's masks, from the library and from the command."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpuseg
from bench import scenes

pytestmark = pytest.mark.large
SIDE = 474
# The function, its arguments, the command's options, and the share of a mask that rounding may change.
JOBS = {
    "default": ("adaptive_kmeans", {}, [], 0),
    "kmeans": ("kmeans", {"k": 7}, ["--method", "kmeans", "-k", "7"], 0),
    "fcm": ("fcm", {}, ["--method", "fcm"], 1e-4),
    "subject": ("subject", {}, ["--method", "subject"], 0),
}
every_job = pytest.mark.parametrize(("name", "options", "arguments", "rounding"), JOBS.values(), ids=JOBS)


@every_job
def test_the_library_gives_the_cpus_masks(cuda, name, options, arguments, rounding):
    method, images = getattr(gpuseg, name), scenes.colour(SIDE)
    expected = method(images, device="cpu", **options).mask
    assert expected.any() and not expected.all()
    assert np.mean(method(images, device="cuda", **options).mask != expected) <= rounding
    assert np.mean(method(cuda.asarray(images), **options).mask.get() != expected) <= rounding


@pytest.fixture
def folder(request, tmp_path):
    # The command runs in a process of its own, so what it lacks is found here.
    import filelock, jinja2, PIL, rich, typer  # noqa: E401, F401, I001

    from gpuseg import files

    if given := request.config.getoption("images"):
        return given
    for i, image in enumerate(scenes.colour(SIDE)):
        files.write_picture(tmp_path / f"{i}.{'png' if i % 2 else 'jpg'}", image[: SIDE - 31 * (i // 2)])
    return tmp_path


def masks_of(folder, out, device, arguments):
    command = [sys.executable, "-m", "gpuseg", "segment", folder, "-o", out, "--device", device, *arguments]
    done = subprocess.run(command, cwd=Path(gpuseg.__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    with open(out / "results.csv", newline="", encoding="utf-8") as table:
        return {row["input"]: gpuseg.read(out / row["mask"]).pixels for row in csv.DictReader(table)}


@every_job
def test_the_command_gives_the_cpus_masks(cuda, folder, tmp_path_factory, name, options, arguments, rounding):
    ours, expected = (
        masks_of(folder, tmp_path_factory.mktemp(each), each, arguments) for each in ("cuda", "cpu")
    )
    assert ours.keys() == expected.keys() and any(mask.any() for mask in expected.values())
    changed = {path: np.mean(ours[path] != mask) for path, mask in expected.items()}
    assert {path: share for path, share in changed.items() if share > rounding} == {}
