"""Read a mask or its truth, however it was saved, and say what was assumed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ... import files
from ..errors import RunError, cause_of
from .discover import InputFile

_GREYS = {127, 128}
_CLASSES = 64  # class numbers lie below this
_PROBES = 32


class BinaryMask(NamedTuple):
    inside: np.ndarray  # bool ([N,] H, W)
    scored: np.ndarray | None
    notes: tuple[str, ...]


@dataclass(frozen=True)
class MaskReader:
    """How to read one set of files. `ignore` is a value, None or "auto"."""

    paths: Sequence[str] = ()
    ignore: Any = None
    object_value: float | None = None
    max_pixels: int = files.MAX_PIXELS

    def read(self, path: str) -> BinaryMask:
        notes: list[str] = []
        values, levels = self._values(path, notes)
        ignore = self._band(levels) if self.ignore == "auto" else self.ignore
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
        elif levels & _GREYS and len(levels) <= _CLASSES:
            notes.append(f"the value {max(levels & _GREYS):g} counted as object; --ignore leaves a value out")
        elif len(levels) > 2:
            notes.append("there were several labels, and all but 0 counted as object; --object picks one")
        inside = values != background
        return BinaryMask(inside if scored is None else inside & scored, scored, tuple(notes))

    def _band(self, levels: set[float]) -> float | None:
        """The value that marks doubt: grey between black and white, or 255 beside class numbers."""
        rest = levels - {0, 255}
        if len(rest) == 1 and rest <= _GREYS and (255 in levels or self._uses_white):
            return min(rest)
        return 255 if 255 in levels and rest and min(rest) > 0 and max(rest) < _CLASSES else None

    @cached_property
    def _uses_white(self) -> bool:
        """A file of 0 and 128 alone is read as the rest of its set suggests."""
        for path in self.paths[:: len(self.paths) // _PROBES + 1]:
            with suppress(OSError, ValueError):
                if 255 in self._values(path, [])[1]:
                    return True
        return False

    def _values(self, path: str, notes: list[str]) -> tuple[np.ndarray, set[float]]:
        """A value for each pixel, clear of colour, palette and blur; and the distinct ones."""
        values = files.read_indices(path, max_pixels=self.max_pixels)
        levels = _levels(values)
        if values.ndim == 2 and 255 in levels and levels <= {0, 255} | _GREYS:
            return values, levels
        seen = files.read(path, max_pixels=self.max_pixels)
        coloured = None
        if values.shape != seen.shape:
            coloured, values = values, values.max(-1)
        elif seen.valid is not None:
            values = values if values.any() else seen.valid.view(np.uint8)  # drawn in black on nothing
        elif self.object_value is None and not np.array_equal(values, seen.pixels, equal_nan=True):
            shades = seen.pixels if seen.channel_axis is None else seen.pixels.max(-1)
            values = _of_palette(values, shades, seen.channel_axis is None, notes)

        levels = _levels(values)
        top = max(levels, default=0)
        if values.dtype.kind == "f" and min(levels, default=0) >= 0 and top <= 1 and levels - {0, 1}:
            values = np.rint(np.nan_to_num(values) * 255).astype(np.uint8)
        elif values.dtype == np.uint16 and top == 65535 and len(levels) > 2 and min(levels - {0}) > 255:
            values = (values >> 8).astype(np.uint8)
        with open(path, "rb") as file:
            lossy = file.read(2) == b"\xff\xd8"
        if values.dtype == np.uint8 and len(levels) > 2 and (lossy or _is_blurred(values, levels)):
            notes.append("blurred or lossy values were rounded to object and background")
            values = _sharpened(values)
        elif coloured is not None and 0 in levels and values.dtype == np.uint8 and self.object_value is None:
            values = np.where(coloured.min(-1) == values, values, np.uint8(255))  # dark red is no grey
        elif (
            coloured is not None
            and len(levels) == 1
            and (coloured != coloured.reshape(-1, coloured.shape[-1])[0]).any()
        ):
            raise ValueError("it has several colours and no black, so its object is unclear")
        return values, _levels(values)


def _levels(values: np.ndarray) -> set[float]:
    flat = values.ravel()
    changes = flat[1:][flat[1:] != flat[:-1]]  # masks are long runs, so this leaves little to sort
    return {float(level) for level in np.unique(np.append(changes, flat[0])) if level == level}


def _of_palette(indices: np.ndarray, shades: np.ndarray, is_grey: bool, notes: list[str]) -> np.ndarray:
    """Indices are the labels, unless a program merely packed a picture of the mask into a palette."""
    labels, looks = _levels(indices), _levels(shades)
    if len(looks) < len(labels):
        return indices
    if is_grey and len(looks) > 2 and {0, 255} <= looks and (len(looks) == 3 or _is_blurred(shades, looks)):
        return shades
    if 0 not in looks or not indices[shades == 0].any():
        return shades if is_grey and 255 in looks and len(looks) == 1 else indices
    if 0 not in labels:
        return (shades != 0).view(np.uint8)
    notes.append(
        "index 0 was not the black one, so whichever of the two held more of the border was background"
    )
    first, black = (
        sum(np.count_nonzero(edge == 0) for edge in (each[..., [0, -1], :], each[..., [0, -1]]))
        for each in (indices, shades)
    )
    return indices if first > black else (shades != 0).view(np.uint8)


def _is_blurred(values: np.ndarray, levels: set[float]) -> bool:
    """Whether the values short of white lie along edges, where labels would fill regions."""
    if len(levels) < 5 or values.max() < 192:
        return False
    here = values[..., :-1, :-1]
    between = (here > 0) & (here < 255)
    flat = between & (here == values[..., 1:, :-1]) & (here == values[..., :-1, 1:])
    return bool(2 * np.count_nonzero(flat) < np.count_nonzero(between))


def _sharpened(values: np.ndarray) -> np.ndarray:
    """0 and 255; and 128 too, if more pixels gather there than blur would explain."""
    counts = np.histogram(values, 256, (0, 256))[0]
    if counts[112:144].sum() > 16 + counts[64:112].sum() + counts[144:192].sum():
        return np.repeat(np.array([0, 128, 128, 255], np.uint8), 64)[values]
    white = np.median(values[values > values.max() // 2])
    return (values > white / 2) * np.uint8(255)


def parse_ignore(text: str) -> Any:
    try:
        return {"auto": "auto", "none": None}[text] if text in ("auto", "none") else float(text)
    except ValueError:
        raise RunError(f"--ignore takes a number, auto or none; got {text!r}") from None


def read_binary_mask(reader: MaskReader, source: InputFile, role: str) -> BinaryMask:
    try:
        if source.error:
            raise ValueError(source.error)
        return reader.read(source.path)
    except Exception as error:
        raise ValueError(f"cannot read the {role}: {cause_of(error)}") from error


def size_text(shape: tuple[int, ...]) -> str:
    """Width first, as people say it."""
    return " x ".join(map(str, shape[::-1]))
