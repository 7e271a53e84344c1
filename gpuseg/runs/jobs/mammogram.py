"""The pipeline of `gpuseg mammogram`, and its writers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from ... import files
from ...core.display import to_rgb
from ...methods.mammogram import Mammogram, mammogram
from ...methods.mammogram.options import MammogramOptions
from ...picture import Picture
from ..outputs.journal import Row
from .pipeline import Pipeline
from .shares import share_columns_of
from .writers import ImageWriter, MaskWriter, Processed, TableWriter

_OVERLAY_SIDE = 512  # the longer side of an overlay, in pixels
_N_BOLD_MARKS = 3  # the best marks of each kind are drawn large and numbered
_MARK_STYLES = {"calcification": ("#ffe000", 5.0), "mass": ("#ff50d0", 9.0)}  # colour, and radius in mm
_PECTORAL_RGB, _BREAST_RGB = (60, 170, 255), (0, 220, 110)  # of the outlines


@dataclass(frozen=True, kw_only=True)
class MammogramPipeline(Pipeline[Mammogram]):
    command = "mammogram"
    columns = (
        *("note", "chest_wall", "breast_area_mm2", "pectoral_area_mm2", "dense_share"),
        *("pixel_height_mm", "pixel_width_mm", "overlay"),
    )
    workload = "film"
    template = "mammogram.jinja"

    options: MammogramOptions

    @property
    def method(self) -> str:
        return self.options.method

    @property
    def needs_whole_image(self) -> str:
        return "gpuseg mammogram"

    def to_json(self) -> dict[str, Any]:
        return self.options.to_json()

    def writers(self) -> list[ImageWriter[Mammogram] | TableWriter[Mammogram]]:
        return [MaskWriter(), BreastWriter(), PectoralWriter(), MarkedFilmWriter(), MarkWriter()]

    def run(self, pictures: list[Picture], device: str) -> Sequence[Mammogram]:
        for picture in pictures:
            if picture.is_stack:
                raise ValueError(f"a mammogram must be one plane, got a stack of shape {picture.shape}")
        return mammogram(pictures, **self.options.keywords(), device=device)

    def row(self, processed: Processed[Mammogram]) -> Row:
        result = processed.result
        row = share_columns_of(processed.picture, processed.mask) | {
            "pixel_height_mm": result.pixel_size[0],
            "pixel_width_mm": result.pixel_size[1],
            "breast_area_mm2": round(float(result.breast_area)),
            "pectoral_area_mm2": round(float(result.pectoral_area)),
        }
        if not result.breast_area:
            return row | {"note": "blank film" if result.blank else "no breast found"}
        return row | {
            "note": "" if result.pectoral_area else "no muscle found",
            "chest_wall": "right" if result.wall_right else "left",
            "dense_share": round(float(result.dense_share), 3),
        }


class BreastWriter(ImageWriter[Mammogram]):
    folder = "breast"

    def write(self, path: str, processed: Processed[Mammogram]) -> None:
        files.write_mask(path, processed.result.breast, like=processed.picture)


class PectoralWriter(ImageWriter[Mammogram]):
    folder = "pectoral"

    def write(self, path: str, processed: Processed[Mammogram]) -> None:
        files.write_mask(path, processed.result.pectoral, like=processed.picture)


class MarkedFilmWriter(ImageWriter[Mammogram]):
    """A small copy of the film in its true proportions, with the outlines and the marks."""

    folder, column = "overlays", "overlay"

    def write(self, path: str, processed: Processed[Mammogram]) -> None:
        files.write_picture(path, _draw_overlay(processed.picture, processed.result), channel_axis=-1)


class MarkWriter(TableWriter[Mammogram]):
    file_name = "marks.csv"
    columns = ("kind", "x", "y", "score", "rank", "x_mm", "y_mm")

    def rows(self, processed: Processed[Mammogram]) -> list[Row]:
        return _mark_rows(processed.result)


def _mark_rows(result: Mammogram) -> list[Row]:
    pixel_height, pixel_width = result.pixel_size
    rows = []
    for kind, marks in ("calcification", result.calcifications), ("mass", result.masses):
        present = marks[~np.isnan(marks).any(axis=1)]  # NaN fills the places after the last mark
        for rank, (x, y, score) in enumerate(present.tolist(), 1):
            row = {"kind": kind, "rank": rank, "score": float(f"{score:.5g}"), "x": round(x), "y": round(y)}
            rows.append(row | {"x_mm": round(x * pixel_width, 1), "y_mm": round(y * pixel_height, 1)})
    return rows


def _draw_overlay(picture: Picture, result: Mammogram) -> np.ndarray:
    extent_mm = np.multiply(picture.shape, result.pixel_size)
    pixels_per_mm = _OVERLAY_SIDE / extent_mm.max()
    # The film is sampled at twice the overlay's size, and then averaged down.
    rows, columns = (
        np.linspace(0, count - 1, 2 * max(1, round(length * pixels_per_mm))).astype(int)
        for count, length in zip(picture.shape, extent_mm, strict=True)
    )

    def sampled(array: np.ndarray, step: int = 1) -> np.ndarray:
        return array.take(rows[::step], 0).take(columns[::step], 1)

    valid = None if picture.valid is None else sampled(picture.valid)
    rgb = np.array(Image.fromarray(to_rgb(sampled(picture.pixels), picture.channel_axis, valid)).reduce(2))
    for mask, colour in (result.pectoral, _PECTORAL_RGB), (result.breast, _BREAST_RGB):
        small = sampled(mask, 2)
        rgb[np.diff(small, axis=0, prepend=small[:1]) | np.diff(small, axis=1, prepend=small[:, :1])] = colour
    image = Image.fromarray(rgb)
    draw = ImageDraw.Draw(image)
    for mark in reversed(_mark_rows(result)):  # so that the best are drawn on top
        ink, radius = _MARK_STYLES[mark["kind"]]
        x, y, bold = mark["x_mm"] * pixels_per_mm, mark["y_mm"] * pixels_per_mm, mark["rank"] <= _N_BOLD_MARKS
        radius *= pixels_per_mm if bold else pixels_per_mm / 3
        draw_shape = draw.ellipse if mark["kind"] == "mass" else draw.rectangle
        draw_shape((x - radius, y - radius, x + radius, y + radius), outline=ink, width=1 + bold)
        if bold:
            draw.text((x + radius + 2, y - radius - 4), str(mark["rank"]), ink, font_size=14)
    return np.asarray(image)
