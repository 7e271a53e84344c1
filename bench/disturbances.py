"""How often the Dice score of a real image survives a disturbance, such as a frame, a scale bar or a flip.

The masks from before and after the disturbance are both scored only on the pixels that it leaves visible.
"""

import argparse
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

import gpuseg

from . import sets
from .drawing import DISTURBANCES, View, disturb
from .harness import positive_integer

MAX_FALL = 0.1  # An image passes if its Dice score falls by less than this.
GOAL = 0.98  # The share of the images that should pass.


class Trial(NamedTuple):
    """One image under one disturbance, with its Dice scores and guessed targets before and after."""

    disturbance: str
    image: str
    part: str
    before: float
    after: float
    found: str

    @property
    def fall(self) -> float:
        return self.before - self.after


def scores(view: View, truth: sets.BinaryMask, before: np.ndarray, after: np.ndarray) -> list[float]:
    """The Dice scores of the masks `before` and `after`, on the pixels that are still visible in `view`."""
    inside = view.visible_values(truth.inside)[None]
    scored = None if truth.scored is None else view.visible_values(truth.scored)[None]
    masks = view.visible_values(before), after[view.source >= 0]
    return [float(gpuseg.metrics.dice(mask[None], inside, roi=scored)) for mask in masks]


def trials(each: sets.Dataset, names: Sequence[str], options: argparse.Namespace) -> Iterator[Trial]:
    find = each.target if options.find == "named" else "auto"
    for name, part, picture, truth in sets.examples(options.data / each.name, options.part):
        picture = replace(picture, valid=None, solid=None)  # A disturbance moves only the pixels.
        before = gpuseg.segment(picture, find, device=options.device)
        for disturbance in names:
            if view := disturb(disturbance, picture.pixels, name):
                after = gpuseg.segment(replace(picture, pixels=view.pixels), find, device=options.device)
                dice, found = scores(view, truth, before.mask, after.mask), f"{before.found}, {after.found}"
                yield Trial(disturbance, f"{each.name}/{name}", part, *dice, found)


def summary(name: str, done: Sequence[Trial], parts: Sequence[str]) -> list[str]:
    passed = [[each.fall < MAX_FALL for each in done if part in (each.part, "all")] for part in parts]
    shares = [f"{np.mean(each):.1%}" if each else "" for each in passed]
    goal = sets.verdict(f"{GOAL:.0%}", np.mean(passed[-1]) >= GOAL)
    return [name, str(len(done)), *shares, goal, f"{np.mean([each.fall for each in done]):z.3f}"]


def worst(done: Sequence[Trial], count: int) -> Iterator[list[str]]:
    """Yield rows for the largest falls. Held-out images are never named, so that nobody tunes on them."""
    failed = [each for each in done if each.part == "tuned" and each.fall >= MAX_FALL]
    for each in sorted(failed, key=lambda each: -each.fall)[:count]:
        yield [each.disturbance, each.image, f"{each.before:.2f}", f"{each.after:.2f}", each.found]


def main(argv: Sequence[str] | None = None) -> None:
    parser = sets.parser_for(__doc__)
    add = parser.add_argument
    add(
        "--find", choices=("named", "auto"), default="auto", help="name each set's target, or have it guessed"
    )
    add("--only", type=re.compile, default="", metavar="PATTERN", help="only the disturbances that match")
    add(
        "--worst",
        type=positive_integer,
        metavar="N",
        help="list each disturbance's worst images of the tuned part",
    )
    options = parser.parse_args(argv)
    if not (names := [name for name in DISTURBANCES if options.only.search(name)]):
        parser.error(f"--only matches none of {'; '.join(DISTURBANCES)}")
    done = [trial for each in sets.present(options) for trial in trials(each, names, options)]
    groups = {name: own for name in names if (own := [each for each in done if each.disturbance == name])}
    parts, how = sets.parts(options), "named" if options.find == "named" else "guessed"
    print(f"With the target {how}: the share of images whose Dice falls by under {MAX_FALL}.\n")
    sets.print_table(
        ["Disturbance", "Images", *map(str.title, parts), "Goal", "Mean fall"],
        (summary(name, own, parts) for name, own in (groups | {"All": done}).items() if own),
    )
    if options.worst:
        rows = (row for own in groups.values() for row in worst(own, options.worst))
        sets.print_table(["Disturbance", "Image", "Dice before", "After", "Found before, after"], rows)


if __name__ == "__main__":
    main()
