"""The labelled sets, what to find in each, and the third of each that is held out from tuning.

DATA holds a folder for each set, with `images/` and `masks/`: 255 object, 0 background, 128 not scored.
"""

import argparse
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import gpuseg
from gpuseg.runs.inputs.discover import discover
from gpuseg.runs.inputs.pairing import pair_up
from gpuseg.runs.inputs.truth import BinaryMask, MaskReader

from .harness import line


class Set(NamedTuple):
    name: str
    target: str
    goal: float  # for the mean Dice with the target named


SETS = (
    Set("wheat", "vegetation", 0.75),
    Set("carrots", "vegetation", 0.94),
    Set("weeds", "vegetation", 0.95),
    Set("documents", "ink", 0.90),
    Set("diary", "ink", 0.88),
    Set("nuclei", "cells", 0.91),
    Set("nuclei-uneven", "cells", 0.86),
    Set("nuclei-16bit", "cells", 0.88),
    Set("histology", "stain", 0.73),
    Set("particles", "particles", 0.83),
    Set("vessels", "lines", 0.72),
    Set("cracks", "lines", 0.48),
    Set("tomatoes-web", "red", 0.84),
    Set("plants", "subject", 0.93),
    Set("flowers", "subject", 0.97),
    Set("blood", "subject", 0.94),
    Set("tomatoes", "subject", 0.55),
)


class Example(NamedTuple):
    name: str
    part: str
    picture: gpuseg.Picture
    truth: BinaryMask


def part_of(index: int, count: int) -> str:
    """By the order of file names, every third image is held out, and of two images the second."""
    return "held" if index % 3 == 2 or (index, count) == (1, 2) else "tuned"


def examples(folder: Path, part: str = "all") -> Iterator[Example]:
    images, masks = (discover([str(folder / name)]) for name in ("images", "masks"))
    reader, pairs = MaskReader([each.path for each in masks.sources], "auto"), []
    for image, mask, error in pair_up(images, masks):
        if not (image and mask):
            raise SystemExit(f"{(image or mask).path}: {error}")
        pairs.append((Path(image.path).name, image.path, mask.path))
    for index, (name, image, mask) in enumerate(sorted(pairs)):
        own = part_of(index, len(pairs))
        if part in (own, "all"):
            yield Example(name, own, gpuseg.read(image), reader.read(mask))


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, epilog=__doc__.splitlines()[-1])
    add = parser.add_argument
    add("data", type=Path, metavar="DATA")
    add("sets", nargs="?", default="", type=re.compile, help="only sets whose name matches this pattern")
    add("--part", choices=("tuned", "held", "all"), default="all", help="every third image is held out")
    add("--device", default="auto")
    return parser


def present(options: argparse.Namespace, sets: Sequence[Set] = SETS) -> list[Set]:
    """The chosen sets that DATA holds. The others are named, since they change every mean."""
    chosen = [each for each in sets if options.sets.search(each.name)]
    found = [each for each in chosen if (options.data / each.name).is_dir()]
    if not found:
        raise SystemExit(f"{options.data} holds no chosen set of {', '.join(each.name for each in sets)}")
    if absent := [each.name for each in chosen if each not in found]:
        print(f"Not in {options.data}: {', '.join(absent)}.\n")
    return found


def parts(options: argparse.Namespace) -> tuple[str, ...]:
    return ("tuned", "held", "all") if options.part == "all" else (options.part,)


def verdict(goal: str, met: bool) -> str:
    return f"{goal}: {'met' if met else 'MISSED'}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"{line(header)}\n{'|---' * len(header)}|")
    for row in rows:
        print(line(row), flush=True)
    print()
