"""The cover of each plot in a drone mosaic: `gpuseg segment --zones` beside a script that uses rasterio.

Both are whole processes, and write a GeoTIFF mask and a table. The script thresholds excess green tile by
tile, and has no clean-up, which would need the whole mask in memory.
"""

import argparse
import csv
import json
import math
import subprocess
import sys
import tempfile
import time

from bench.large import TILE, measure

PIXEL_METRES, EAST, NORTH = 0.01, 500_000, 5_200_000
SCRIPT = """
import csv, json, sys
import numpy as np, rasterio, rasterio.features, rasterio.mask, rasterio.windows

folder = sys.argv[1]
roi, plots = (json.load(open(f"{folder}/{name}.geojson"))["features"] for name in ("roi", "plots"))
with rasterio.open(f"{folder}/mosaic.tif") as source:
    profile = source.profile | {"count": 1, "nodata": 127, "photometric": "minisblack", "zlevel": 1}
    with rasterio.open(f"{folder}/mask.tif", "w", **profile) as out:
        for _, window in source.block_windows():
            red, green, blue = source.read(window=window).astype(np.int16)
            transform = source.window_transform(window)
            outside = rasterio.features.geometry_mask([roi[0]["geometry"]], red.shape, transform)
            mask = (2 * green - red - blue > 40) * np.uint8(255)
            mask[outside] = 127
            out.write(mask, 1, window=window)
with rasterio.open(f"{folder}/mask.tif") as mask, open(f"{folder}/zones.csv", "w", newline="") as table:
    for plot in plots:
        values, _ = rasterio.mask.mask(mask, [plot["geometry"]], crop=True)
        valid, plants = np.count_nonzero(values != 127), np.count_nonzero(values == 255)
        csv.writer(table).writerow([plot["properties"]["name"], valid, plants / max(valid, 1)])
"""


def write_mosaic(folder: str, side: int, n_plots: int) -> None:
    """Rows of plants on soil, a field that leaves out the corners, and a grid of plots."""
    import imagecodecs
    import numpy as np
    import tifffile

    y, x = np.indices((TILE, TILE)) % 64 - 32
    noise = np.random.default_rng(0).integers(0, 3, (TILE, TILE, 1)) * 4
    tiles = [
        imagecodecs.deflate_encode(
            (np.where((np.hypot(y, x) < radius)[..., None], (60, 130, 50), (125, 100, 80)) + noise).astype(
                "u1"
            )
        )
        for radius in (10, 16, 22)
    ]
    keys = (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32632)  # a projected system: UTM zone 32N
    tags = [
        (33550, "d", 3, (PIXEL_METRES, PIXEL_METRES, 0)),
        (33922, "d", 6, (0, 0, 0, EAST, NORTH, 0)),
        (34735, "H", len(keys), keys),
    ]
    options = {"shape": (side, side, 3), "dtype": "uint8", "tile": (TILE, TILE), "compression": "zlib"}
    count = (-(-side // TILE)) ** 2
    tifffile.imwrite(
        f"{folder}/mosaic.tif", (tiles[i % 3] for i in range(count)), bigtiff=True, extratags=tags, **options
    )

    def write_shapes(name: str, rings: list[list[tuple[float, float]]]) -> None:
        metres = side * PIXEL_METRES
        features = [
            {
                "type": "Feature",
                "properties": {"name": f"plot {i}"},
                "geometry": {
                    "type": "Polygon",
                    "coordinates": [[(EAST + x * metres, NORTH - y * metres) for x, y in (*ring, ring[0])]],
                },
            }
            for i, ring in enumerate(rings)
        ]
        crs = {"type": "name", "properties": {"name": "EPSG:32632"}}
        with open(f"{folder}/{name}.geojson", "w") as file:
            json.dump({"type": "FeatureCollection", "crs": crs, "features": features}, file)

    write_shapes("roi", [[(0.1, 0.01), (0.99, 0.1), (0.9, 0.99), (0.01, 0.9)]])
    n = math.ceil(n_plots**0.5)
    corners = (0.1, 0.05), (0.95, 0.1), (0.9, 0.95), (0.05, 0.9)
    write_shapes("plots", [[((i % n + x) / n, (i // n + y) / n) for x, y in corners] for i in range(n_plots)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sides", type=int, nargs="+", default=[4096, 45056])
    parser.add_argument("--plots", type=int, default=1000)
    args = parser.parse_args()
    print("| Mosaic | Run | Seconds | Peak RSS, MB | Mean cover |\n|---|---|---|---|---|")
    for side in args.sides:
        with tempfile.TemporaryDirectory() as folder:
            write_mosaic(folder, side, args.plots)
            options = ["--find", "vegetation", "--roi", f"{folder}/roi.geojson"]
            options += ["--zones", f"{folder}/plots.geojson", "--overwrite"]
            for name, more in ("gpuseg", []), ("gpuseg, with clean-up", ["--fill-holes", "--min-size", "20"]):
                seconds, _, peak = measure(f"{folder}/mosaic.tif", f"{folder}/out", options + more)
                with open(f"{folder}/out/zones.csv") as table:
                    shares = [float(row["foreground_share"] or 0) for row in csv.DictReader(table)]
                print(
                    f"| {side:,}² | {name} | {seconds:.1f} | {peak:.0f} | {sum(shares) / len(shares):.3f} |"
                )
            start = time.perf_counter()
            subprocess.run([sys.executable, "-c", SCRIPT, folder], check=True)
            seconds = time.perf_counter() - start
            with open(f"{folder}/zones.csv") as table:
                shares = [float(row[2]) for row in csv.reader(table)]
            print(f"| {side:,}² | rasterio | {seconds:.1f} | | {sum(shares) / len(shares):.3f} |", flush=True)


if __name__ == "__main__":
    main()
