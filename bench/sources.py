"""Patterns, lists, bytes, video, Dask and xarray, each beside the script that it replaces."""

import glob
import io
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2
import dask.array as da
import imageio.v3 as iio
import numpy as np
import tifffile
import xarray as xr
from PIL import Image
from skimage.filters import threshold_isodata

import gpuseg
from bench.harness import Bench, Row
from gpuseg.methods.clustering.options import ThresholdOptions
from gpuseg.runs.errors import RunError
from gpuseg.runs.inputs.discover import discover
from gpuseg.runs.jobs.job import Job
from gpuseg.runs.jobs.segment import SegmentPipeline
from gpuseg.runs.loop import run

Rows = Iterator[tuple[str, str, float, Callable[[], Any], str, Callable[[], Any]]]


def frame(height: int, width: int, i: int = 0) -> np.ndarray:
    """Discs that move across a noisy ground."""
    y, x = np.ogrid[:height, :width]
    discs = (y % 64 - 32) ** 2 + ((x + i) % 64 - 32) ** 2 < 300
    return np.random.default_rng(i).integers(40, 50, discs.shape, np.uint8) + discs * np.uint8(150)


def searches(root: Path, count: int) -> Rows:
    """The scripts find the names, and pass them to gpuseg one by one."""

    @cache
    def folder() -> Path:
        made = Path(tempfile.mkdtemp(dir=root))
        paths = [made / str(i // 1000) / f"{i}.png" for i in range(count)]
        for path in paths:
            path.parent.mkdir(exist_ok=True)
            path.touch()
        (made / "list.txt").write_text("\n".join(map(str, paths)))
        return made

    def by_glob() -> None:
        discover(glob.glob(f"{folder()}/**/*.png", recursive=True))

    def by_lines() -> None:
        discover([line for line in (folder() / "list.txt").read_text().splitlines() if os.path.exists(line)])

    yield (
        f"Pattern, {count:,} files",
        "files/s",
        count,
        lambda: discover([f"{folder()}/**/*.png"]),
        "glob",
        by_glob,
    )
    yield (
        f"List, {count:,} files",
        "files/s",
        count,
        lambda: discover([f"{folder()}/list.txt"]),
        "splitlines",
        by_lines,
    )


def contents(side: int) -> Rows:
    Image.fromarray(frame(side, side)).save(file := io.BytesIO(), "PNG")
    data = file.getvalue()
    yield (
        f"PNG bytes, {side}²",
        "px/s",
        side**2,
        partial(gpuseg.read, data),
        "Pillow",
        lambda: np.asarray(Image.open(io.BytesIO(data))),
    )


def films(root: Path, count: int, height: int) -> Rows:
    width = height * 8 // 9 * 2

    @cache
    def path() -> str:
        frames = [frame(height, width, i)[..., None] // np.uint8([1, 2, 3]) for i in range(min(count, 16))]
        with iio.imopen(name := f"{tempfile.mkdtemp(dir=root)}/a.mp4", "w", plugin="pyav") as film:
            film.init_video_stream("libx264")
            for i in range(count):
                film.write_frame(frames[i % len(frames)])
        return name

    def ours() -> None:
        job = Job(
            out=Path(tempfile.mkdtemp(dir=root)), pipeline=SegmentPipeline(segmenter=ThresholdOptions())
        )
        if (summary := run(job, [path()], device="cpu")).failed:
            raise RunError(str(summary.first_failures))

    def script() -> None:
        with tifffile.TiffWriter(root / "masks.tif") as masks:
            for rgb in iio.imiter(path(), plugin="pyav", thread_type="AUTO"):
                _, mask = cv2.threshold(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), 0, 255, cv2.THRESH_OTSU)
                masks.write(mask, compression="zlib")

    yield f"Video, {count} frames of {height}p", "frames/s", count, ours, "imageio, OpenCV, tifffile", script


def masks_of(block: np.ndarray) -> np.ndarray:
    planes = block.reshape(-1, *block.shape[-2:])
    return np.stack([plane > threshold_isodata(plane) for plane in planes]).reshape(block.shape)


def stacks(count: int, side: int) -> Rows:
    images = da.from_array(np.broadcast_to(frame(side, side), (count, side, side)), (8, -1, -1), name=False)
    named, size = xr.DataArray(images, dims=("time", "y", "x")), f"{count} x {side}²"

    def by_ufunc() -> None:
        xr.apply_ufunc(masks_of, named, dask="parallelized", output_dtypes=[bool]).compute()

    yield (
        f"Dask, {size}",
        "px/s",
        images.size,
        lambda: gpuseg.threshold(images).mask.compute(),
        "map_blocks, scikit-image",
        lambda: images.map_blocks(masks_of, meta=np.empty((0, 0, 0), bool)).compute(),
    )
    yield (
        f"xarray, {size}",
        "px/s",
        images.size,
        lambda: gpuseg.threshold(named).mask.compute(),
        "apply_ufunc, scikit-image",
        by_ufunc,
    )


def mosaics(side: int) -> Rows:
    image = da.tile(da.from_array(frame(side // 8, side // 8)), (8, 8))

    def script() -> None:
        counts, _ = da.histogram(image, 256, (0, 256))
        (image > threshold_isodata(hist=(counts.compute(), np.arange(256)))).sum().compute()

    yield (
        f"Dask, one image of {side}²",
        "px/s",
        image.size,
        lambda: gpuseg.threshold(image).mask.sum().compute(),
        "da.histogram",
        script,
    )


def main(argv: Sequence[str] | None = None) -> None:
    bench = Bench(__doc__, argv)

    def less(n: int, least: int = 16) -> int:
        return max(n // bench.options.shrink // 2 * 2, least)

    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        groups = (
            *(searches(root, less(count)) for count in (100, 100_000)),
            *(contents(less(side)) for side in (64, 2048)),
            *(films(root, less(count), less(height, 36)) for count, height in ((50, 360), (300, 720))),
            *(stacks(less(count), less(side)) for count, side in ((16, 256), (256, 1024))),
            mosaics(less(16384, 64)),
        )
        rows = (
            Row(name, partial(bench.rate, work, ours), peer, partial(bench.rate, work, theirs), 1, unit)
            for group in groups
            for name, unit, work, ours, peer, theirs in group
        )
        bench.report(rows, ("imageio", "av", "dask", "xarray"))


if __name__ == "__main__":
    main()
