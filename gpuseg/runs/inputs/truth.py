"""Read a mask or a ground truth file as object and background, however it was saved.

Data sets store masks as 0/1, 0/255, class numbers, palettes, colours or even JPEG, and some reserve a value
for pixels that are not scored. The rules for telling these apart are gpuseg's own, and are listed in
docs/command.md. Each assumption that is made about a file is returned as a note for the summary.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ... import files
from ...core.label_values import CLASS_NUMBER_LIMIT, MID_GREYS, IgnoredValue, distinct_values
from ...files.pages import Pages
from ..errors import RunError, cause_of
from .discover import InputFile

_MAX_FILES_SAMPLED = 32  # So many files of a set are read to learn its convention.
Page = tuple[Pages, int]  # an open document, and the number of one of its pages


class BinaryMask(NamedTuple):
    """A file's pixels as object and background."""

    inside: np.ndarray  # bool ([N,] H, W), True in the object
    scored: np.ndarray | None  # likewise, True where a pixel is scored; None if all are
    notes: tuple[str, ...]  # the assumptions that were made


@dataclass(frozen=True)
class MaskReader:
    """Reads the masks of one data set.

    `paths` lists the set's files, some of which are read if one file alone is ambiguous. `ignore` and
    `object_value` are the command's `--ignore` and `--object`.
    """

    paths: Sequence[str] = ()
    ignore: IgnoredValue = None
    object_value: float | None = None
    max_pixels: int = files.MAX_PIXELS

    def read(self, path: str, page: Page | None = None) -> BinaryMask:
        notes: list[str] = []
        values, levels = self.read_values(path, notes, page)
        ignore = self._guess_ignored_value(levels) if self.ignore == "auto" else self.ignore
        if ignore == self.object_value or ignore not in levels:
            ignore = None
        scored = None if ignore is None else values != ignore
        if ignore is not None:
            notes.append(
                f"the value {ignore:g} was not scored" + "; --ignore none scores it" * (self.ignore == "auto")
            )
        if values.dtype.kind == "f" and np.isnan(values).any():
            scored = ~np.isnan(values) & (True if scored is None else scored)
            notes.append("NaN was not scored")
        if self.object_value is not None:
            return BinaryMask(values == self.object_value, scored, tuple(notes))

        levels, background = levels - {ignore}, 0.0
        if len(levels) > 1 and 0 not in levels:
            if len(levels) > 2:
                some = ", ".join(f"{level:g}" for level in sorted(levels)[:5]) + ", ..." * (len(levels) > 5)
                raise ValueError(
                    f"it holds {some} and no 0, so its object is unclear; for truth, give --object"
                )
            background = min(levels)
            notes.append("there was no 0, so the lower of two values was background")
        elif levels & MID_GREYS and len(levels) <= CLASS_NUMBER_LIMIT:
            notes.append(
                f"the value {max(levels & MID_GREYS):g} counted as object; --ignore leaves a value out"
            )
        elif len(levels) > 2:
            notes.append("there were several labels, and all but 0 counted as object; --object picks one")
        inside = values != background
        return BinaryMask(inside if scored is None else inside & scored, scored, tuple(notes))

    def _guess_ignored_value(self, levels: set[float]) -> float | None:
        """The value for "not scored": mid-grey between black and white, or 255 beside class numbers."""
        rest = levels - {0, 255}
        if len(rest) == 1 and rest <= MID_GREYS and (255 in levels or self._any_file_has_white):
            return min(rest)
        return 255 if 255 in levels and rest and min(rest) > 0 and max(rest) < CLASS_NUMBER_LIMIT else None

    @cached_property
    def _any_file_has_white(self) -> bool:
        """Whether a sample of the set has a 255. If so, 128 is not scored even in a file without 255."""
        for path in self.paths[:: len(self.paths) // _MAX_FILES_SAMPLED + 1]:
            with suppress(OSError, ValueError):
                if 255 in self.read_values(path, [])[1]:
                    return True
        return False

    def read_values(
        self, path: str, notes: list[str], page: Page | None = None
    ) -> tuple[np.ndarray, set[float]]:
        """One value for each pixel, ([N,] H, W), and the set of distinct values.

        Colours and palettes are reduced to single values, and blurred edges are rounded. Assumptions are
        appended to `notes`.
        """
        values = (
            page[0].read_indices(page[1]) if page else files.read_indices(path, max_pixels=self.max_pixels)
        )
        levels = distinct_values(values)
        if values.ndim == 2 and 255 in levels and levels <= {0, 255} | MID_GREYS:
            return values, levels
        displayed = page[0].read(page[1]) if page else files.read(path, max_pixels=self.max_pixels)
        coloured = None
        if values.shape != displayed.shape:
            coloured, values = values, values.max(-1)
        elif displayed.valid is not None:
            # If every value is 0, the object was drawn in black on a transparent background.
            values = values if values.any() else displayed.valid.view(np.uint8)
        elif self.object_value is None and not np.array_equal(values, displayed.pixels, equal_nan=True):
            brightness = displayed.pixels if displayed.channel_axis is None else displayed.pixels.max(-1)
            values = _labels_from_palette(values, brightness, displayed.channel_axis is None, notes)

        levels = distinct_values(values)
        top = max(levels, default=0)
        if values.dtype.kind == "f" and min(levels, default=0) >= 0 and top <= 1 and levels - {0, 1}:
            values = np.rint(np.nan_to_num(values) * 255).astype(np.uint8)
        elif values.dtype == np.uint16 and top == 65535 and len(levels) > 2 and min(levels - {0}) > 255:
            values = (values >> 8).astype(np.uint8)
        if values.dtype == np.uint8 and len(levels) > 2 and (is_lossy(path) or _is_blurred(values, levels)):
            notes.append("blurred or lossy values were rounded to object and background")
            values = round_blurred_values(values)
        elif coloured is not None and 0 in levels and values.dtype == np.uint8 and self.object_value is None:
            # Any colour that is not grey is object. Otherwise dark red, (128, 0, 0), would pass for mid-grey.
            values = np.where(coloured.min(-1) == values, values, np.uint8(255))
        elif (
            coloured is not None
            and len(levels) == 1
            and (coloured != coloured.reshape(-1, coloured.shape[-1])[0]).any()
        ):
            raise ValueError("it has several colours and no black, so its object is unclear")
        return values, distinct_values(values)


def is_lossy(path: str) -> bool:
    """Whether the file is a JPEG."""
    if os.path.isdir(path):
        return False
    with open(path, "rb") as file:
        return file.read(2) == b"\xff\xd8"


def _labels_from_palette(
    indices: np.ndarray, brightness: np.ndarray, is_grey: bool, notes: list[str]
) -> np.ndarray:
    """The labels of an indexed file, from its palette `indices` and their displayed `brightness`.

    The indices are usually the labels. But an image optimiser may have given a plain mask a palette in
    arbitrary order, and then the brightness is what counts.
    """
    labels, shade_values = distinct_values(indices), distinct_values(brightness)
    if len(shade_values) < len(labels):
        return indices
    if (
        is_grey
        and len(shade_values) > 2
        and {0, 255} <= shade_values
        and (len(shade_values) == 3 or _is_blurred(brightness, shade_values))
    ):
        return brightness
    if 0 not in shade_values or not indices[brightness == 0].any():
        return brightness if is_grey and 255 in shade_values and len(shade_values) == 1 else indices
    if 0 not in labels:
        return (brightness != 0).view(np.uint8)
    notes.append(
        "index 0 was not the black one, so whichever of the two held more of the border was background"
    )
    first, black = (
        sum(np.count_nonzero(edge == 0) for edge in (each[..., [0, -1], :], each[..., [0, -1]]))
        for each in (indices, brightness)
    )
    return indices if first > black else (brightness != 0).view(np.uint8)


def _is_blurred(values: np.ndarray, levels: set[float]) -> bool:
    """Whether the values between 0 and 255 come from blur: they then lie along edges, and fill no regions."""
    if len(levels) < 5 or values.max() < 192:
        return False
    here = values[..., :-1, :-1]
    between = (here > 0) & (here < 255)
    flat = between & (here == values[..., 1:, :-1]) & (here == values[..., :-1, 1:])
    return bool(2 * np.count_nonzero(flat) < np.count_nonzero(between))


def round_blurred_values(values: np.ndarray) -> np.ndarray:
    """Round to 0 and 255; and to 128 too, if more pixels lie near it than blur would explain."""
    counts = np.histogram(values, 256, (0, 256))[0]
    if counts[112:144].sum() > 16 + counts[64:112].sum() + counts[144:192].sum():
        return np.repeat(np.array([0, 128, 128, 255], np.uint8), 64)[values]
    white = np.median(values[values > values.max() // 2])
    return (values > white / 2) * np.uint8(255)


def parse_ignore(text: str) -> IgnoredValue:
    """The value of the option `--ignore`."""
    try:
        return "auto" if text == "auto" else None if text == "none" else float(text)
    except ValueError:
        raise RunError(f"--ignore takes a number, auto or none; got {text!r}") from None


def read_binary_mask(
    reader: MaskReader, source: InputFile, role: str, page: Page | None = None
) -> BinaryMask:
    """Read a file. Any failure becomes a `ValueError` that names the `role`, "mask" or "truth"."""
    try:
        if source.error:
            raise ValueError(source.error)
        return reader.read(source.path, page)
    except Exception as error:
        raise ValueError(f"cannot read the {role}: {cause_of(error)}") from error


def size_text(shape: tuple[int, ...]) -> str:
    """A shape as text, with the width first."""
    return " x ".join(map(str, shape[::-1]))
