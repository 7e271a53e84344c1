"""Decide what the values in a set of label files stand for, so that each means one class in all of them.

The rules are gpuseg's own, and are listed in docs/command.md.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from ...core.label_values import CLASS_NUMBER_LIMIT, MID_GREYS, IgnoredValue
from ...methods.learning.examples import MAX_CLASSES, UNSCORED, Classes
from .drawing import BLACK_ON_TRANSPARENCY, MAX_VALUES, WHITE, Drawing, count_values

OBJECT = 255  # the class of the object, where the files have no one value for it
_WHITES = {1, *range(250, 256), 65535}  # what masks use for their object
_MID_GREY_COLOURS = {0x7F7F7F, 0x808080}
_MAX_CLASS_NUMBER = CLASS_NUMBER_LIMIT - 1
_MIN_INSTANCES = 5  # fewer regions with a value each may well be classes

Reading = Literal["values", "colours", "indices"]  # the arrays of a `Drawing`


class Survey(NamedTuple):
    """What the decision needs to know of one file, which is little."""

    path: str
    values: set[float]
    colours: dict[int, float] | None  # how many pixels have each
    palette: dict[int, int] | None  # the colour of each index that is used
    names: tuple[str, ...]
    one_region_each: bool  # whether it has the values 1 to n, and each is one connected region
    is_rounded: bool
    has_many_colours: bool
    unclear: str

    @classmethod
    def of(cls, path: str, drawing: Drawing) -> "Survey":
        colours = palette = None
        if drawing.colours is not None:
            colours = dict(zip(*(each.tolist() for each in count_values(drawing.colours)), strict=True))
            if drawing.indices is not None:
                table = np.full(256, UNSCORED)
                table[drawing.indices] = drawing.colours
                palette = {index: int(table[index]) for index in count_values(drawing.indices)[0].tolist()}
        values = set(count_values(drawing.values)[0].astype(float).tolist())
        one_region_each = False
        if 1 < len(values) <= MAX_VALUES and values == set(range(len(values))):
            from skimage.measure import label

            one_region_each = label(np.fmax(drawing.values, 0).astype(np.uint8)).max() == len(values) - 1
        facts = drawing.is_rounded, drawing.has_many_colours, drawing.unclear
        return cls(path, values, colours, palette, drawing.names, one_region_each, *facts)


@dataclass
class Legend:
    reading: Reading = "values"
    classes: dict[float, float] = field(default_factory=dict)  # by value; any other value is not scored
    names: dict[float, str] = field(default_factory=dict)  # of the classes, if they are colours or are named
    notes: list[str] = field(default_factory=list)

    def labels(self, drawing: Drawing) -> np.ndarray:
        """The class of each pixel, and -1 where it has none."""
        values = getattr(drawing, self.reading)
        values = drawing.values if values is None else values  # among indexed files, one of class numbers
        classes = self.classes
        if drawing.names:
            numbers = {name: number for number, name in self.names.items()}
            classes = {i: classes.get(numbers[name], UNSCORED) for i, name in enumerate(drawing.names, 1)}
            classes[0] = self.classes.get(0, UNSCORED)
        if not classes:
            return np.full(values.shape, UNSCORED, np.int8)
        keys, meanings = np.array(sorted(classes.items())).T
        whole = (meanings == meanings.astype(np.int32)).all()
        labels = np.empty(values.shape, np.int32 if whole else float)
        # Row by row, since the search makes wide temporary arrays.
        for row, out in zip(*(each.reshape(-1, values.shape[-1]) for each in (values, labels)), strict=True):
            places = np.searchsorted(keys, row).clip(max=len(keys) - 1)
            out[:] = np.where(keys[places] == row, meanings[places], UNSCORED)
        return labels


def decide(
    surveys: Sequence[Survey], *, scribbles: bool, ignore: IgnoredValue, object_value: float | None
) -> Legend:
    legend = Legend(_reading(surveys, scribbles))
    found, numbers = _numbered(surveys, legend, scribbles)
    if scribbles:
        for survey, values in zip(surveys, found, strict=True):
            if len(values) > MAX_VALUES:
                raise ValueError(Classes.too_many(len(values), survey.path) + ", and paint with a hard brush")
        classes = {value: value for value in set().union(*found) - {0, ignore}}
    else:
        classes = _truth_classes(surveys, found, legend, ignore, object_value)
    legend.classes = {raw: classes[number] for raw, number in numbers.items() if number in classes}
    return legend


def _is_grey(colour: int) -> bool:
    return colour == (colour & 255) * 0x010101


def _reading(surveys: Sequence[Survey], scribbles: bool) -> Reading:
    if _indices_are_classes(surveys, scribbles):
        return "indices"
    shown = [set(each.colours or ()) for each in surveys]
    colours = set().union(*shown)
    vivid = {colour for colour in colours if not _is_grey(colour)}
    # One colour on black is a mask, like white on black.
    is_alone = not any(vivid <= each and each - vivid - {0, *_MID_GREY_COLOURS} for each in shown)
    if not scribbles and len(vivid) == 1 and 0 in colours and is_alone:
        return "values"
    in_palettes = {colour for each in surveys for colour in (each.palette or {}).values()} - {UNSCORED}
    has_own_classes = bool(in_palettes) if scribbles else len(in_palettes - _MID_GREY_COLOURS) > 2
    if not (vivid or has_own_classes or BLACK_ON_TRANSPARENCY in colours):
        return "values"
    other = next((each for each in surveys if each.colours is None), None)
    if other is None:
        return "colours"
    if not scribbles and other.has_many_colours:
        return "values"  # Each object has a colour of its own.
    coloured = max(surveys, key=lambda each: len(each.colours or ()))
    raise ValueError(
        f"{coloured.path} has a colour for each class, but {other.path} has not; "
        "save them all alike, as PNG or TIFF"
    )


def _indices_are_classes(surveys: Sequence[Survey], scribbles: bool) -> bool:
    """Whether the files share a palette of classes. Any without a palette must hold the class numbers."""
    entries = {entry for each in surveys for entry in (each.palette or {}).items()}
    shared, colours = dict(entries), {colour for _, colour in entries}
    if not shared or len(shared) < len(entries) or UNSCORED in colours:
        return False
    for each in surveys:
        numbers = each.values - {255} if each.values != {0, 255} else each.values
        if each.palette is None and (each.unclear or max(numbers, default=0) > _MAX_CLASS_NUMBER):
            return False
    # An optimiser gives a palette to a mask with a grey band too, but not that of gpuseg's three labels.
    is_trimap = colours <= {0, WHITE, *_MID_GREY_COLOURS} and shared.get(1) != 0x7F7F7F
    black_is_first = 0 not in colours or shared.get(0, 0) == 0
    return black_is_first and (scribbles or (len(shared) > 2 and not is_trimap))


def _numbered(
    surveys: Sequence[Survey], legend: Legend, scribbles: bool
) -> tuple[list[set[float]], dict[float, float]]:
    """The numbers that each file holds, and the number of each value. Colours and names get one here."""
    found: list[set[float]]
    if legend.reading == "colours":
        totals: Counter[int] = Counter()
        for survey in surveys:
            totals.update(survey.colours)
        blank = 0 if 0 in totals and not scribbles else max(totals, key=totals.__getitem__)
        order = sorted(totals, key=lambda colour: (colour != blank, colour & WHITE))
        if len(order) > MAX_VALUES and scribbles:
            raise ValueError(Classes.too_many(len(order), "the examples"))
        numbers: dict[float, float] = {colour: number for number, colour in enumerate(order)}
        legend.names = {i: f"#{colour & ~BLACK_ON_TRANSPARENCY:06x}" for i, colour in enumerate(order)}
        if blank:
            role = "unlabelled" if scribbles else "the background"
            legend.notes.append(f"{legend.names[0]}, the commonest colour, was {role}")
        return [{numbers[colour] for colour in each.colours or ()} for each in surveys], numbers
    if legend.reading == "indices":
        found = [each.values if each.palette is None else set(each.palette) for each in surveys]
    else:
        if unclear := next((each for each in surveys if each.unclear), None):
            raise ValueError(f"cannot use {unclear.path}: {unclear.unclear}")
        names = sorted(
            dict.fromkeys(name for each in surveys for name in each.names),
            key=lambda name: name.lower() != "background",
        )
        legend.names = dict(enumerate(names, 1))
        found = [
            {value and names.index(each.names[int(value) - 1]) + 1 for value in each.values}
            if each.names
            else each.values
            for each in surveys
        ]
    return found, {value: value for value in set().union(*found)}


def _truth_classes(
    surveys: Sequence[Survey],
    found: list[set[float]],
    legend: Legend,
    ignore: IgnoredValue,
    object_value: float | None,
) -> dict[float, float]:
    """The class of each number that is scored."""
    values = set().union(*found)
    ignored = (_guess_ignored(found) if ignore == "auto" else {ignore} & values) - {object_value}
    for value in sorted(ignored):  # type: ignore[type-var]
        advice = "; --ignore none scores it" * (ignore == "auto")
        legend.notes.append(f"the value {value:g} was not scored{advice}")
    values -= ignored
    found = [each - ignored for each in found]
    if object_value is not None:
        if object_value not in values:
            some = ", ".join(f"{value:g}" for value in sorted(values)[:MAX_VALUES])
            raise ValueError(f"no example holds the value {object_value:g} of --object; they hold {some}")
        legend.names = {} if legend.reading == "colours" else legend.names
        return {value: OBJECT * (value == object_value) for value in values}
    as_masks: dict[float, float] = {value: OBJECT * (value != 0) for value in values}
    if len(values - {0}) > 1 and values - {0} <= _WHITES and all(len(each - {0}) <= 1 for each in found):
        return as_masks  # They were saved in several ways.
    is_numbered = max(map(len, found)) > _MIN_INSTANCES and all(each.one_region_each for each in surveys)
    if 0 in values and (len(values) > MAX_CLASSES or (is_numbered and len({*map(len, found)}) > 1)):
        legend.names = {} if legend.reading == "colours" else legend.names
        legend.notes.append(
            f"the {len(values) - 1:,} values other than 0 seem to number objects, so all were foreground"
        )
        return as_masks
    if is_numbered:
        legend.notes.append("each value was a class; if they number the objects instead, save them as a mask")
    if len(values) > 2 and legend.reading == "values":
        several = max(zip(found, surveys, strict=True), key=lambda pair: len(pair[0] - {0, OBJECT}))[1]
        if rounded := next((each for each in surveys if each.is_rounded and each is not several), None):
            raise ValueError(
                f"{rounded.path} is a blurred or lossy mask, but {several.path} holds classes; "
                "save them all alike, as PNG or TIFF with hard edges"
            )
    return {value: value for value in values}


def _guess_ignored(found: list[set[float]]) -> set[float | None]:
    """Mid-grey between black and white, or 255 beside class numbers."""
    values = set().union(*found)
    rest = values - {0, 255}
    if 255 not in values or not rest:
        return set()
    # Files of 0 and 1 beside files of 0 and 255 are masks.
    if rest - MID_GREYS <= _WHITES and not any({1, 255} <= each for each in found):
        return {*(rest & MID_GREYS)}
    return {255} if max(rest) <= _MAX_CLASS_NUMBER else set()
