"""Inputs and OUT on S3, beside a script that copies the files with s3fs, runs the command, and copies back.

The server is moto on loopback, which waits before each answer as a distant one would. It shares the cores.
"""

import io
import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial

from PIL import Image

from . import s3_server, scenes
from .harness import Bench, Row

LATENCY_SECONDS = 0.02
SCRIPT = """
import subprocess, sys, tempfile, s3fs
source, out = sys.argv[1:]
fs = s3fs.S3FileSystem()
with tempfile.TemporaryDirectory() as folder:
    fs.get(source, f"{folder}/in", recursive=True)
    local = f"{folder}/out" if "://" in out else out
    command = ["segment", f"{folder}/in", "-o", local, "--method", "threshold", "-q"]
    subprocess.run([sys.executable, "-m", "gpuseg", *command], check=True)
    if local != out:
        fs.put(local, out, recursive=True)
"""


def rows(bench: Bench, folder: str) -> Iterator[Row]:
    import s3fs

    fs, numbers = s3fs.S3FileSystem(), itertools.count()
    fs.mkdir("bench")

    def rate(count: int, source: str, out: str, is_ours: bool) -> float:
        def run() -> None:
            paths = source, f"{out}/{next(numbers)}"
            ours = ["-m", "gpuseg", "segment", paths[0], "-o", paths[1], "--method", "threshold", "-q"]
            subprocess.run([sys.executable, *(ours if is_ours else ["-c", SCRIPT, *paths])], check=True)

        return bench.rate(count, run)

    for count, side in bench.size(400, 256), bench.size(16, 4096):
        source = f"s3://bench/{count}x{side}"
        for i, image in zip(range(count), itertools.cycle(scenes.grey(side))):
            Image.fromarray(image).save(file := io.BytesIO(), "TIFF")
            fs.pipe_file(f"{source}/{i}.tif", file.getvalue())
        for where, out in ("a folder", folder), ("S3", "s3://bench/out"):
            ours, theirs = (partial(rate, count, source, out, is_ours) for is_ours in (True, False))
            yield Row(f"S3 to {where}, {count} x {side}²", ours, "copy, run, copy", theirs, 1, "images/s")


def main() -> None:
    bench = Bench(__doc__)
    with (
        s3_server.serving(lambda request: time.sleep(LATENCY_SECONDS)),
        tempfile.TemporaryDirectory() as folder,
    ):
        bench.report(rows(bench, folder), ["s3fs", "moto"])


if __name__ == "__main__":
    main()
