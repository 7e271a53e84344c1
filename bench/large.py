"""The time and peak memory of `gpuseg segment` on tiled TIFF files that are too large to read whole."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# The further command-line options of each method.
CALLS = {"threshold": [], "kmeans": ["-k", "4"], "fcm": ["-k", "3"], "adaptive": []}
TILE = 512  # The side of the file's tiles, in pixels.


def write_tiff(path: str, side: int) -> None:
    """Write bright discs on a gradient, with a little noise. Only one row of tiles is ever in memory."""
    import imagecodecs
    import numpy as np
    import tifffile

    y, x = np.indices((TILE, TILE)) % 128 - 64
    discs = (y * y + x * x < 900) * 100 + (np.random.default_rng(0).random((TILE, TILE)) < 0.05) * 6
    across = -(-side // TILE)
    row = [
        imagecodecs.deflate_encode((discs + 20 + 60 * i // across).astype(np.uint8)) for i in range(across)
    ]
    options = {"shape": (side, side), "dtype": "uint8", "tile": (TILE, TILE), "compression": "zlib"}
    tifffile.imwrite(path, iter(row * across), bigtiff=True, **options)


def measure(inputs: str, out: str, options: list[str]) -> tuple[float, float, float]:
    """The seconds, CPU seconds and peak RSS in MB of one command. A few inputs share its one process."""
    command = [sys.executable, "-c", "from gpuseg.cli import main; main()", "segment", inputs]
    command += ["-o", out, "--quiet", "--device", "cpu", *options]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status:
        sys.exit(f"{' '.join(command[3:])} failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=49152)
    parser.add_argument("--files", type=int, default=1)
    parser.add_argument("--methods", nargs="+", choices=CALLS, default=list(CALLS))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in").mkdir()
        for i in range(args.files):
            write_tiff(f"{folder}/in/{i}.tif", args.side)
        print("| Method | Seconds | CPU seconds | Peak RSS, MB |\n|---|---|---|---|")
        for method in args.methods:
            options = ["--method", method, *CALLS[method]]
            seconds, cpu, peak = measure(f"{folder}/in", f"{folder}/{method}", options)
            print(
                f"| {' '.join([method, *CALLS[method]])} | {seconds:.0f} | {cpu:.0f} | {peak:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
