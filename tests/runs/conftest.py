import csv
import json
import subprocess
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from typer.testing import CliRunner

from gpuseg.cli import app
from gpuseg.runs.errors import RunError


class Desk:
    """A working directory, in which pictures go to `in` and results to `out`."""

    def __init__(self):
        self.truth = {}
        self._random = np.random.default_rng(0)

    def picture(self, path, shape=(12, 16)):
        """Write a picture unlike any other, and remember its mask."""
        mask = self._random.random(shape) < 0.3
        pixels = np.where(mask, 200, 20).astype(np.uint8)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        if len(shape) > 2:
            tifffile.imwrite(path, pixels, photometric="minisblack")
        else:
            Path(path).write_bytes(imagecodecs.png_encode(pixels))  # the reader goes by content
        self.truth[path] = mask

    def pictures(self, n):
        for i in range(n):
            self.picture(f"in/{i:03}.png")

    def segment(self, *args, inputs=("in",), out="out", method="threshold", status=0):
        """Run the command in this process, and return its summary."""
        result = CliRunner().invoke(
            app,
            ["segment", *inputs, "-o", out, "--json", *(["--method", method] if method else []), *args],
            catch_exceptions=False,
        )
        assert result.exit_code == status, result.output
        return json.loads(result.stdout.splitlines()[-1])

    def refusal(self, *args, **keywords):
        with pytest.raises(RunError) as caught:
            self.segment(*args, **keywords)
        return str(caught.value)

    def start(self, *args, prelude=""):
        """Start the command as a process of its own, after the code in `prelude`."""
        code = f"{prelude}\nfrom gpuseg.cli import main\nmain()"
        command = [sys.executable, "-c", code, "segment", "in", "-o", "out", "--method", "threshold", *args]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def rows(self, out="out"):
        with open(f"{out}/results.csv", newline="", encoding="utf-8", errors="surrogateescape") as stream:
            rows = list(csv.DictReader(stream))
        by_input = {row["input"].removeprefix("./"): row for row in rows}
        assert len(by_input) == len(rows)
        return by_input

    def files(self, folder="out"):
        paths = (p for p in Path(folder).rglob("*") if p.is_file() and ".gpuseg" not in p.parts)
        return {p.relative_to(folder).as_posix(): p.read_bytes() for p in paths}

    def check(self, out="out"):
        """Assert that every picture has one row and the right mask, and return the masks' names."""
        rows = {path: row for path, row in self.rows(out).items() if row["status"] == "ok"}
        assert set(rows) == set(self.truth)
        for path, row in rows.items():
            file = Path(out, row["mask"])
            mask = (
                tifffile.imread(file) if file.suffix == ".tif" else imagecodecs.png_decode(file.read_bytes())
            )
            np.testing.assert_array_equal(mask, self.truth[path] * 255, err_msg=ascii(path))
        return {path: row["mask"] for path, row in rows.items()}


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Desk()
