"""The porosity, time and peak memory of `gpuseg segment --volume` on a 16-bit cube of porous solid."""

import argparse
import csv
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile

from bench.large import measure

CALLS = {"default": [], "threshold": ["--method", "threshold", "--foreground", "dark"]}
PERIOD, RADIUS = 48, 14  # of the pores, in voxels


def pores(side: int, z: int) -> np.ndarray:
    offsets = (np.arange(side) % PERIOD - PERIOD // 2) ** 2
    return offsets[:, None] + offsets < RADIUS**2 - offsets[z]


def planes(side: int) -> Iterator[np.ndarray]:
    """The noise is a tenth of the contrast. Only one plane is ever in memory."""
    noise = np.random.default_rng(0).normal(10_000, 2000, (2 * side, side)).clip(0).astype(np.uint16)
    for z in range(side):
        yield noise[z : z + side] + ~pores(side, z) * np.uint16(20_000)


def write_slices(folder: Path, side: int) -> None:
    for z, plane in enumerate(planes(side)):
        tifffile.imwrite(folder / f"{z}.tif", plane)


def write_stack(folder: Path, side: int) -> None:
    tifffile.imwrite(folder / "cube.tif", planes(side), shape=(side,) * 3, dtype="uint16", bigtiff=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=1024)
    side = parser.parse_args().side
    porosity = sum(np.count_nonzero(pores(side, z)) for z in range(side)) / side**3
    print("| Input | Method | Porosity | Drawn | Seconds | CPU seconds | Peak RSS, MB |\n" + "|---" * 7 + "|")
    for name, write in ("TIFF slices", write_slices), ("one TIFF", write_stack):
        with tempfile.TemporaryDirectory() as folder:
            (inputs := Path(folder, "in")).mkdir()
            write(inputs, side)
            for method, options in CALLS.items():
                figures = measure(str(inputs), f"{folder}/out", ["--volume", *options])
                with open(f"{folder}/out/results.csv", encoding="utf-8") as stream:
                    [row] = csv.DictReader(stream)
                shutil.rmtree(f"{folder}/out")
                shares = (f"{float(share):.4f}" for share in (row["foreground_share"], porosity))
                print(
                    "|", " | ".join([name, method, *shares, *(f"{x:.0f}" for x in figures)]), "|", flush=True
                )


if __name__ == "__main__":
    main()
