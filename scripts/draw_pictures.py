"""Redraw docs/pictures, from the results of the walk-throughs: python -m scripts.draw_pictures"""

import io
import json
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from skimage import data
from skimage.color import label2rgb

import gpuseg
from gpuseg.runs.samples import field, fruit
from gpuseg.runs.samples.drawing import oval, photographed, scatter, texture

from .walk_throughs import GUIDES, follow

PICTURES = GUIDES.parent / "pictures"
WIDTH, GAP, CAPTION = 1280, 8, 34  # in pixels
FONT = ImageFont.load_default(20)

Column = tuple[str, Sequence[np.ndarray]]  # a caption, and the pictures below it


def sheet(columns: Sequence[Column]) -> Image.Image:
    """The columns side by side. Every picture is cropped to the shape of the first."""
    width = (WIDTH - GAP * (len(columns) - 1)) // len(columns)
    first = columns[0][1]
    height = width * first[0].shape[0] // first[0].shape[1]
    page = Image.new("RGB", (WIDTH, CAPTION + len(first) * (height + GAP) - GAP), "white")
    for i, (caption, pictures) in enumerate(columns):
        left = i * (width + GAP)
        ImageDraw.Draw(page).text((left + width / 2, CAPTION / 2), caption, "black", FONT, anchor="mm")
        for j, pixels in enumerate(pictures):
            tile = ImageOps.fit(Image.fromarray(pixels).convert("RGB"), (width, height))
            page.paste(tile, (left, CAPTION + j * (height + GAP)))
    return page


def read(path: str) -> np.ndarray:
    return gpuseg.read(path).pixels


def as_bytes(pixels: np.ndarray) -> np.ndarray:
    return np.uint8(255 * (pixels / pixels.max()))


def stained_section() -> np.ndarray:
    """Purple nuclei in pink tissue. The section that ships with scikit-image is too blurred to judge by."""
    rng, shape = np.random.default_rng(0), (240, 240)
    eosin = (0.6 + 0.22 * texture(rng, shape, 7) + 0.12 * texture(rng, shape, 1.2)).clip(0, 1)
    scene = (244, 236, 242) - eosin[..., None] * (22, 100, 52)
    chromatin = 1 + 0.1 * texture(rng, shape, 1)
    for centre in scatter(rng, shape, 55, gap=21, margin=8):
        nucleus = oval(shape, centre, rng.uniform(7, 11), rng.uniform(5, 7), rng.uniform(0, np.pi))
        scene[nucleus] = np.outer(chromatin[nucleus] * rng.uniform(0.85, 1.2), (98, 58, 146))
    return photographed(rng, scene, 2)


def flower() -> np.ndarray:
    """A flower of two colours among leaves. No photograph of scikit-image's has one whole, clear subject."""
    rng = np.random.default_rng(0)
    leaves, _ = fruit.photograph(rng, [])
    scene = np.asarray(Image.open(io.BytesIO(leaves)), float)[:, 50:350]
    centre = np.array(scene.shape[:2]) / 2
    for angle in np.linspace(0, 2 * np.pi, 11, endpoint=False) + rng.normal(0, 0.04, 11):
        middle = centre + 55 * np.array([np.cos(angle), np.sin(angle)])
        petal = oval(scene.shape, middle, rng.uniform(42, 50), 16, angle)
        scene[petal] = np.multiply((238, 196, 226), rng.uniform(0.85, 1.05))
    heart = oval(scene.shape, centre, 27, 27, 0)
    scene[heart] = np.outer(1 + 0.08 * texture(rng, scene.shape[:2], 1.5)[heart], (232, 178, 40))
    return photographed(rng, scene, 3)


def find() -> list[Column]:
    images = {
        "vegetation": read("field/mosaic.tif")[20:260, 500:740],
        "ink": data.page()[:, :191],
        "cells": as_bytes(gpuseg.read("plate/wells/A3.tif").channel("DAPI").pixels[:240, :240]),
        "stain": stained_section(),
        "particles": data.coins(),
        "lines": data.retina(),
        "red": data.stereo_motorcycle()[0],
        "subject": flower(),
    }
    return [(f"--find {name}", [image, gpuseg.segment(image, name).mask]) for name, image in images.items()]


def plant_cover() -> list[Column]:
    mosaic = Image.fromarray(read("field/mosaic.tif"))
    pen = ImageDraw.Draw(mosaic)
    for plot in json.loads(Path("field/plots.geojson").read_bytes())["features"]:
        ring = (np.array(plot["geometry"]["coordinates"][0]) - (field.WEST, field.NORTH)) * (1, -1)
        corners = [tuple(corner) for corner in (ring / field.PIXEL).tolist()]
        pen.line(corners, "white", 2)
        pen.text(corners[0], plot["properties"]["plot"], "white", FONT, anchor="ld")
    return [("The map and its plots", [np.asarray(mosaic)]), ("The mask", [read("cover/masks/mosaic.tif")])]


def counting_nuclei() -> list[Column]:
    well = gpuseg.read("plate/wells/A3.tif")
    dapi, gfp = (as_bytes(well.channel(name).pixels) for name in ("DAPI", "GFP"))
    return [
        ("DAPI in blue, GFP in green", [np.dstack([dapi // 3, gfp // 2 + dapi // 3, dapi])]),
        ("The mask", [read("counts/masks/A3.png")]),
        ("The nuclei, after --split", [as_bytes(label2rgb(read("counts/objects/A3.png")))]),
    ]


def scans_for_ocr() -> list[Column]:
    page = read("book/pages/1.jpg")
    return [
        ("The scan", [page]),
        ("A plain threshold", [gpuseg.threshold(page).mask]),
        ("--find ink --save bilevel", [np.asarray(Image.open("clean/bilevel/1.tif"))]),
    ]


def porosity() -> list[Column]:
    plane = read("core/slices/032.tif")
    return [
        ("A slice", [as_bytes(plane)]),
        ("A plain threshold", [gpuseg.threshold(plane, foreground="dark").mask]),
        ("The pores, with --volume", [read("pores/masks/slices.tif")[32]]),
    ]


def training_labels() -> list[Column]:
    photographs = [Image.open(f"fruit/photos/{number}.jpg") for number in (3, 4)]
    for line in Path("set/labels/3.txt").read_text().splitlines():
        outline = np.array(line.split()[1:], float).reshape(-1, 2) * photographs[0].size
        ImageDraw.Draw(photographs[0]).polygon(outline.ravel().tolist(), outline="white", width=2)
    for annotation in json.loads(Path("labels/coco.json").read_bytes())["annotations"]:
        if annotation["image_id"] == 4:
            x, y, width, height = annotation["bbox"]
            ImageDraw.Draw(photographs[1]).rectangle((x, y, x + width, y + height), outline="white")
    captions = "The outlines of yolo/3.txt", "The boxes of 4.jpg in coco.json"
    return [(caption, [np.asarray(each)]) for caption, each in zip(captions, photographs, strict=True)]


def wrong_masks() -> list[Column]:
    steps = {
        "1. The guess: red": "first",
        "2. --find subject": "second",
        "3. Learned from three others": "third",
    }
    masks = [(caption, [read(f"{folder}/masks/8.png")]) for caption, folder in steps.items()]
    return [("8.jpg", [read("orchard/photos/8.jpg")]), *masks]


def main() -> None:
    with TemporaryDirectory() as folder, chdir(folder):
        for page in sorted(GUIDES.glob("*.md")):
            follow(page.stem)
        for draw in find, plant_cover, counting_nuclei, scans_for_ocr, porosity, training_labels, wrong_masks:
            name = draw.__name__.replace("_", "-")
            sheet(draw()).save(PICTURES / f"{name}.jpg", quality=80, optimize=True)


if __name__ == "__main__":
    main()
