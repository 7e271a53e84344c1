"""The job of `gpuseg mammogram`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from ... import files
from ...core.display import to_rgb
from ...methods.mammogram import Mammogram, mammogram
from ...picture import Picture
from ..outputs.journal import Row
from .job import Job
from .task import Outcome

MARKS = "marks.csv"
_SIDE = 512  # of an overlay, in pixels
_DRAWN = 3  # marks of each kind that are drawn boldly
_STYLES = {"calcification": ("#ffe000", 5.0), "mass": ("#ff50d0", 9.0)}  # colour, and radius in mm


class _Examined(NamedTuple):
    picture: Picture
    found: Mammogram
    mask: np.ndarray


@dataclass(frozen=True, kw_only=True)
class MammogramJob(Job):
    """Its settings are `pixel_size` and `k`."""

    command = "mammogram"
    work = "film"
    template = "mammogram.jinja"

    @property
    def tables(self) -> dict[str, tuple[str, ...]]:
        return {MARKS: ("kind", "x", "y", "score", "rank", "x_mm", "y_mm")}

    @property
    def folders(self) -> tuple[str, ...]:
        return ("masks", "breast", "pectoral", "overlays")

    @property
    def columns(self) -> tuple[str, ...]:
        figures = ("chest_wall", "breast_area_mm2", "pectoral_area_mm2", "dense_share")
        return ("note", *figures, "pixel_height_mm", "pixel_width_mm", "overlay")

    def fit(self, pictures: list[Picture]) -> Sequence[_Examined]:
        for picture in pictures:
            if picture.is_stack:
                raise ValueError(f"a mammogram must be one plane, got a stack of shape {picture.shape}")
        results = mammogram(pictures, **self.settings, method=self.method, device=self.device)
        return [_Examined(one, found, found.mask) for one, found in zip(pictures, results, strict=True)]

    def finish(self, result: _Examined, paths: dict[str, str], outcome: Outcome) -> None:
        found = result.found
        marks = outcome.tables[MARKS] = list(_marks(found))
        for name in {"breast", "pectoral"} & paths.keys():
            files.write_mask(paths[name], getattr(found, name))
        if "overlays" in paths:
            files.write_picture(paths["overlays"], _overlay(result.picture, found, marks), channel_axis=-1)
        outcome.row |= _figures(found) | {"overlay": "overlays" + outcome.row["mask"].removeprefix("masks")}


def _figures(found: Mammogram) -> Row:
    row: Row = {"pixel_height_mm": found.pixel_size[0], "pixel_width_mm": found.pixel_size[1]}
    row |= {
        "breast_area_mm2": round(float(found.breast_area)),
        "pectoral_area_mm2": round(float(found.pectoral_area)),
    }
    if not found.breast_area:
        return row | {"note": "blank film" if found.blank else "no breast found"}
    return row | {
        "note": "" if found.pectoral_area else "no muscle found",
        "chest_wall": "right" if found.wall_right else "left",
        "dense_share": round(float(found.dense_share), 3),
    }


def _marks(found: Mammogram) -> Iterator[Row]:
    height, width = found.pixel_size
    for kind, marks in ("calcification", found.calcifications), ("mass", found.masses):
        for rank, (x, y, score) in enumerate(marks[~np.isnan(marks[:, 2])].tolist(), 1):
            place = {"x": round(x), "y": round(y), "x_mm": round(x * width, 1), "y_mm": round(y * height, 1)}
            yield {"kind": kind, "rank": rank, "score": float(f"{score:.5g}"), **place}


def _overlay(picture: Picture, found: Mammogram, marks: list[Row]) -> np.ndarray:
    """A small copy of the film in its true proportions, with the outlines and the numbered marks."""
    extent = np.multiply(picture.shape, found.pixel_size)
    zoom = _SIDE / extent.max()  # pixels to a millimetre
    rows, columns = (
        np.linspace(0, count - 1, 2 * max(1, round(length * zoom))).astype(int)
        for count, length in zip(picture.shape, extent, strict=True)
    )

    def sampled(array: np.ndarray, step: int = 1) -> np.ndarray:
        return array.take(rows[::step], 0).take(columns[::step], 1)

    valid = None if picture.valid is None else sampled(picture.valid)
    rgb = np.array(Image.fromarray(to_rgb(sampled(picture.pixels), picture.channel_axis, valid)).reduce(2))
    for mask, colour in (found.pectoral, (60, 170, 255)), (found.breast, (0, 220, 110)):
        small = sampled(mask, 2)
        rgb[np.diff(small, axis=0, prepend=small[:1]) | np.diff(small, axis=1, prepend=small[:, :1])] = colour
    image = Image.fromarray(rgb)
    pen = ImageDraw.Draw(image)
    for mark in reversed(marks):
        tint, radius = _STYLES[mark["kind"]]
        x, y, bold = mark["x_mm"] * zoom, mark["y_mm"] * zoom, mark["rank"] <= _DRAWN
        radius *= zoom if bold else zoom / 3
        shape = pen.ellipse if mark["kind"] == "mass" else pen.rectangle
        shape((x - radius, y - radius, x + radius, y + radius), outline=tint, width=1 + bold)
        if bold:
            pen.text((x + radius + 2, y - radius - 4), str(mark["rank"]), tint, font_size=14)
    return np.asarray(image)
