"""Arrange slices by their names: which files belong together, in what order, and what their numbers count.

A name's *pattern* is its text without its numbers. Files of one pattern make one volume, and the numbers
that differ among them are its *counters*. The rules are gpuseg's own.
"""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import pairwise, product
from typing import NamedTuple

from .names import stem
from .slices import Slices

_NUMBER = re.compile(r"(-?[0-9]+(?:\.[0-9]+)?)")
_LAST_WORD = re.compile(r"([^\W\d_]*)([\W_]*)$")
# What a number counts, by the word before it: time points, planes or channels.
_AXES = {
    word: axis
    for axis, words in {
        "t": "t tp time timepoint",
        "z": "z zs zpos slice plane section",
        "c": "c ch chan channel w",
    }.items()
    for word in words.split()
}
# Stains, fluorophores, and the filter sets that are named after them.
_STAIN = re.compile(
    r"(?<![a-z])(dapi|hoechst(?:33342|33258)?|draq[57]|to-?pro|sytox|[em]?[bcgry]fp|fitc|tritc|cy[2357]"
    r"|m?cherry|(?:td)?tomato|dsred|m?scarlet|m?venus|texas ?red|txred|rhodamine|phalloidin|calcein"
    r"|mitotracker|lysotracker|(?:af|alexa(?: ?fluor)?|atto) ?[3-7][0-9]{2})(?![a-z])",
    re.IGNORECASE,
)
_MAX_CHANNELS = 8  # A lone counter with more values than this counts planes, whatever it is called.


class _Counter(NamedTuple):
    place: int  # among the numbers of a name
    values: list[Decimal]  # one for each file
    word: str  # the word before it, in lower case
    is_attached: bool  # whether nothing separates it from that word

    @property
    def steps(self) -> list[Decimal]:
        return sorted(set(self.values))


def arrange(paths: Sequence[str]) -> Iterator[Slices]:
    """The volumes that single-plane files of one folder make. A file that is like no other is in none."""
    by_stain = defaultdict(list)
    for path in paths:
        by_stain[_stain_and_rest(stem(os.path.basename(path)))[0].casefold()].append(path)
    # Volumes whose files have the same names, but for the stain, are the channels of one.
    alike = defaultdict(list)
    for stain, files in sorted(by_stain.items()):
        for volume in _arrange_patterns(files):
            if stain and volume.channels == 1 and not volume.error:
                names = tuple(_stain_and_rest(os.path.basename(path))[1] for path in volume.paths)
                alike[names].append(volume)
            else:
                yield volume
    yield from map(_as_channels, alike.values())


def _stain_and_rest(name: str) -> tuple[str, str]:
    """The last stain in a name, or "", and the name without it."""
    if not (matches := list(_STAIN.finditer(name))):
        return "", name
    last = matches[-1]
    return last[0], name[: last.start()] + name[last.end() :].lstrip(" _-")


def _as_channels(volumes: list[Slices]) -> Slices:
    if len(volumes) == 1:
        return volumes[0]
    return volumes[0]._replace(
        paths=tuple(path for plane in zip(*(each.paths for each in volumes), strict=True) for path in plane),
        label=_stain_and_rest(volumes[0].label)[1].strip(" _-.()[]") or "slices",
        channels=len(volumes),
        channel_names=tuple(_stain_and_rest(os.path.basename(each.paths[0]))[0] for each in volumes),
    )


def _arrange_patterns(paths: Sequence[str]) -> Iterator[Slices]:
    by_pattern = defaultdict(list)
    for path in sorted(paths):
        by_pattern[tuple(text.casefold() for text in _split(path)[::2])].append(path)
    for group in by_pattern.values():
        # The same slices may have been saved in two formats.
        saved_twice = len({stem(path) for path in group}) <= len(group) / 2
        by_suffix = defaultdict(list)
        for path in group:
            by_suffix[os.path.splitext(path)[1].lower() if saved_twice else ""].append(path)
        for suffix, files in by_suffix.items():
            for volume in _arrange_pattern(files):
                yield volume._replace(label=volume.label + suffix.replace(".", "_"))


def _split(path: str) -> list[str]:
    """A file's name as text, number, text, and so on."""
    return _NUMBER.split(stem(os.path.basename(path)))


def _arrange_pattern(paths: list[str]) -> Iterator[Slices]:
    names = [_split(path) for path in paths]
    if len(paths) < 2 or len(names[0]) == 1:
        return
    counters = list(_counters(names))
    label = _label(names[0], counters)
    # Numbers that change together, such as a slice's index and its position, count one thing.
    if telling := [each for each in counters if len(each.steps) == len(paths)]:
        is_split = any(_AXES.get(each.word) == "z" and len(each.steps) < len(paths) for each in counters)
        if not is_split and all(each in telling or not _AXES.get(each.word) for each in counters):
            counters = [next((each for each in telling if not _first_gap(each.steps)), telling[0])]
    axes = _axes(counters)
    if axes is None:
        example = os.path.basename(paths[0])
        error = (
            f"names such as {example} count several things, and it is unclear which is depth: "
            "mark the numbers with t, z and c, or give each volume a folder"
        )
        yield Slices(tuple(paths), label, error=error)
    elif others := [each for each in counters if each not in axes.values()]:  # such as stage positions
        groups = defaultdict(list)
        for i, path in enumerate(paths):
            groups[tuple(each.values[i] for each in others)].append(path)
        for group in groups.values():
            yield from _arrange_pattern(group)
    else:
        yield _in_order(paths, label, axes)


def _counters(names: list[list[str]]) -> Iterator[_Counter]:
    for place in range(len(names[0]) // 2):
        texts = [name[2 * place + 1] for name in names]
        if len({text.partition(".")[0] for text in texts}) == 1 and all("." in text for text in texts):
            fractions = [Decimal(text.partition(".")[2]) for text in texts]
            if not _first_gap(sorted(set(fractions))):  # As in scan1.9 and scan1.10, the dot only separates.
                texts = list(map(str, fractions))
        # So does a dash that all the numbers have.
        is_dashed = all(text.startswith("-") for text in texts)
        values = [Decimal(text[is_dashed:]) for text in texts]
        if len(set(values)) > 1:
            word, separator = _LAST_WORD.findall(names[0][2 * place])[0]
            yield _Counter(place, values, word.lower(), not (separator or is_dashed))


def _label(name: list[str], counters: list[_Counter]) -> str:
    """A name without its counters: `a` for `a_001`, and `s2_z` for `s2_z07`."""
    dropped = {2 * each.place + 1 for each in counters}
    return "".join(part for i, part in enumerate(name) if i not in dropped).strip(" _-.()[]") or "slices"


def _axes(counters: list[_Counter]) -> dict[str, _Counter] | None:
    """The counters of time, depth and channels; None if that is unclear. Any others tell volumes apart."""
    if len(counters) == 1:
        [only] = counters
        # In a_001, b_001 and c_001, the letter is no axis.
        axis = _AXES.get(only.word, "z") if only.is_attached or len(only.word) > 1 else "z"
        return {"z" if axis == "c" and len(only.steps) > _MAX_CHANNELS else axis: only}
    named = [each for each in counters if each.word in _AXES]
    axes = {_AXES[each.word]: each for each in named}
    if len(axes) < len(named):
        return None
    unnamed = [each for each in counters if each not in named]
    if "z" in axes or not unnamed:
        return axes
    *others, last = unnamed
    ends_name = all(each.place < last.place or axis == "c" for axis, each in axes.items())
    # In sample1_001, the last number is depth if it goes the furthest.
    goes_furthest = all(each.word and len(each.steps) < len(last.steps) for each in others)
    return axes | {"z": last} if ends_name and goes_furthest else None


def _first_gap(steps: list[Decimal]) -> tuple[Decimal, Decimal] | None:
    """The first two of these sorted numbers that lie further apart than the others, if any do."""
    smallest = min((after - before for before, after in pairwise(steps)), default=0)
    # Positions such as 0.33, 0.67 and 1.00 are rounded.
    return next((pair for pair in pairwise(steps) if pair[1] - pair[0] > smallest * Decimal("1.2")), None)


def _in_order(paths: list[str], label: str, axes: dict[str, _Counter]) -> Slices:
    """The files by time, depth and channel, if there is exactly one for each combination."""

    def refused(error: str) -> Slices:
        return Slices(tuple(paths), label, error=error)

    counters = [axes[axis] for axis in "tzc" if axis in axes]
    files: dict[tuple[Decimal, ...], str] = {}
    for i, path in enumerate(paths):
        if (other := files.setdefault(tuple(each.values[i] for each in counters), path)) != path:
            return refused(f"{os.path.basename(other)} and {os.path.basename(path)} have the same number")
    for axis, counter in axes.items():
        if axis != "c" and (gap := _first_gap(counter.steps)):
            before, after = (os.path.basename(paths[counter.values.index(value)]) for value in gap)
            return refused(f"a slice is missing between {before} and {after}")
    steps = [counter.steps for counter in counters]
    if len(files) < math.prod(map(len, steps)):
        missing = next(numbers for numbers in product(*steps) if numbers not in files)
        where = ", ".join(f"{c.word or 'slice'} {n}" for c, n in zip(counters, missing, strict=True))
        return refused(f"the slice for {where} is missing among those like {os.path.basename(paths[0])}")
    depth, channels = (len(axes[axis].steps) if axis in axes else 1 for axis in "zc")
    return Slices(tuple(files[numbers] for numbers in sorted(files)), label, depth, channels)
