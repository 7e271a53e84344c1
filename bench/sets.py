"""The labelled data sets of the quality benchmarks, and the target to find in each.

Each set is split into two parts. gpuseg's constants were chosen on the "tuned" part, and the "held" part was
held out from that.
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

DATA_LAYOUT = (
    "DATA holds a folder for each set, with `images/` and `masks/`: 255 object, 0 background, 128 not scored."
)


class Dataset(NamedTuple):
    name: str
    target: str
    goal: float  # The goal for the mean Dice score when the target is named.


DATASETS = (
    Dataset("wheat", "vegetation", 0.75),
    Dataset("carrots", "vegetation", 0.94),
    Dataset("weeds", "vegetation", 0.95),
    Dataset("documents", "ink", 0.90),
    Dataset("diary", "ink", 0.88),
    Dataset("nuclei", "cells", 0.91),
    Dataset("nuclei-uneven", "cells", 0.86),
    Dataset("nuclei-16bit", "cells", 0.88),
    Dataset("histology", "stain", 0.73),
    Dataset("particles", "particles", 0.83),
    Dataset("vessels", "lines", 0.72),
    Dataset("cracks", "lines", 0.48),
    Dataset("tomatoes-web", "red", 0.84),
    Dataset("plants", "subject", 0.93),
    Dataset("flowers", "subject", 0.97),
    Dataset("blood", "subject", 0.94),
    Dataset("tomatoes", "subject", 0.55),
)


class Example(NamedTuple):
    name: str
    part: str
    picture: gpuseg.Picture
    truth: BinaryMask


def split_of(index: int, count: int) -> str:
    """The part of the image at `index` in name order: every third is held out, or the second of two."""
    return "held" if index % 3 == 2 or (index, count) == (1, 2) else "tuned"


def examples(folder: Path, part: str = "all") -> Iterator[Example]:
    images, masks = (discover([str(folder / name)]) for name in ("images", "masks"))
    reader, pairs = MaskReader([each.path for each in masks.sources], "auto"), []
    for image, mask, error in pair_up(images, masks):
        if not (image and mask):
            raise SystemExit(f"{(image or mask).path}: {error}")
        pairs.append((Path(image.path).name, image.path, mask.path))
    for index, (name, image, mask) in enumerate(sorted(pairs)):
        own = split_of(index, len(pairs))
        if part in (own, "all"):
            yield Example(name, own, gpuseg.read(image), reader.read(mask))


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, epilog=DATA_LAYOUT)
    add = parser.add_argument
    add("data", type=Path, metavar="DATA")
    add("sets", nargs="?", default="", type=re.compile, help="only sets whose name matches this pattern")
    add("--part", choices=("tuned", "held", "all"), default="all", help="every third image is held out")
    add("--device", default="auto")
    return parser


def present(options: argparse.Namespace, sets: Sequence[Dataset] = DATASETS) -> list[Dataset]:
    """The chosen sets that DATA holds. Missing ones are printed, because the means then differ."""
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
