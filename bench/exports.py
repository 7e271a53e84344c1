"""Runs that save annotations or cut-outs, against the scripts that they replace.

Each side goes from a folder of pictures to masks and exports, on the same number of threads. The row of peak
memory writes 100,000 files, so it runs only when a pattern that matches it is given, such as `memory`.
"""

import json
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np

from .folder import folder, ours, peak_memory
from .harness import Bench, Row

FOLDERS = {
    "thumbnail PNG": (4000, 64),
    "grey PNG": (32, 1024),
    "noisy PNG": (4, 512),
    "colour JPEG": (4, 4096),
}


def coco(image: np.ndarray, mask: np.ndarray, stem: str) -> list[dict[str, Any]]:
    import cv2
    from pycocotools import mask as rle

    n, labels, statistics, _ = cv2.connectedComponentsWithStats(mask)
    labels, annotations = np.asfortranarray(labels), []
    for i in range(1, n):
        encoded, (*box, area) = rle.encode((labels == i).view(np.uint8)), statistics[i].tolist()
        encoded["counts"] = encoded["counts"].decode()
        annotations.append(
            {"image_id": stem, "area": area, "bbox": box, "iscrowd": 0, "segmentation": encoded}
        )
    return annotations


def yolo(image: np.ndarray, mask: np.ndarray, stem: str) -> None:
    """It does less: like Ultralytics' own converter, it loses the holes and the smallest objects."""
    import cv2

    outlines = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    scaled = ((each / mask.shape[::-1]).round(6).ravel().tolist() for each in outlines if len(each) > 2)
    Path(f"{stem}.txt").write_text("".join(f"0 {' '.join(map(str, each))}\n" for each in scaled))


def polygons(image: np.ndarray, mask: np.ndarray, stem: str) -> None:
    from rasterio.features import shapes

    features = [{"type": "Feature", "properties": {}, "geometry": each} for each, _ in shapes(mask, mask > 0)]
    Path(f"{stem}.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def cutouts(image: np.ndarray, mask: np.ndarray, stem: str) -> None:
    """It leaves the background's colour in the edge."""
    import cv2

    rgba = cv2.cvtColor(image, cv2.COLOR_GRAY2BGRA if image.ndim == 2 else cv2.COLOR_BGR2BGRA)
    rgba[..., 3] = cv2.GaussianBlur(mask, (3, 3), 0)
    cv2.imwrite(f"{stem}-cut.png", rgba)


PEERS: dict[str, tuple[str, Callable[..., Any]]] = {
    "coco": ("OpenCV and pycocotools", coco),
    "yolo": ("OpenCV's findContours", yolo),
    "polygons": ("OpenCV and rasterio's shapes", polygons),
    "cutouts": ("OpenCV's blur", cutouts),
}


def script(export: Callable[..., Any], bench: Bench, paths: list[Path], out: Path) -> None:
    import cv2

    annotations = []

    def one(path: Path) -> None:
        image = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        mask = cv2.threshold(grey, 0, 255, cv2.THRESH_OTSU)[1]
        cv2.imwrite(f"{out}/{path.stem}.png", mask)
        annotations.append(export(image, mask, f"{out}/{path.stem}"))

    cv2.setNumThreads(1)
    bench.map_on_threads(one, paths)
    if export is coco:
        (out / "coco.json").write_text(json.dumps({"annotations": [*chain.from_iterable(annotations)]}))


def rows(bench: Bench, root: Path) -> Iterator[Row]:
    def rate(variant: Callable[..., None], kind: str, number: int, side: int) -> float:
        paths, run_number = folder(root, kind, number, side), count()
        with tempfile.TemporaryDirectory(dir=root) as scratch:

            def call() -> None:
                (out := Path(scratch, str(next(run_number)))).mkdir()
                variant(bench, paths, out)

            return bench.rate(number * side * side, call)

    for export, (peer, function) in PEERS.items():
        for kind, full in FOLDERS.items():
            number, side = bench.size(*full)
            mine, theirs = (
                partial(rate, variant, kind, number, side)
                for variant in (partial(ours, save=(export,)), partial(script, function))
            )
            yield Row(f"`--save {export}`, {number:,} x {side}² {kind} files", mine, peer, theirs, 1)
    if bench.options.rows.pattern:
        few, many = bench.size(1000, 64), bench.size(100_000, 64)

        def note() -> str:
            folders = (folder(root, "thumbnail PNG", *size) for size in (few, many))
            options = "--save", "coco", "--save", "yolo"
            return "; ".join(
                peak_memory(paths, root / f"out{i}", *options) for i, paths in enumerate(folders)
            )

        both = partial(ours, save=("coco", "yolo"))
        yield Row(
            "Peak resident memory, COCO and YOLO", partial(rate, both, "thumbnail PNG", *few), note=note
        )


if __name__ == "__main__":
    bench = Bench(__doc__)
    with tempfile.TemporaryDirectory() as root:
        bench.report(rows(bench, Path(root)), ["opencv-python-headless", "pycocotools", "rasterio"])
