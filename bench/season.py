"""The error of plant cover over a season, which is imitated by crops from bare soil to closed canopy.

Cover is the percentage of the pixels that are plant, and errors are in percentage points. A crop is a square
cut from an image of the field data sets.
"""

import argparse
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import gpuseg

from . import sets

GOALS = {"carrots": 2, "weeds": 3, "wheat": 7}  # The mean error should be below this.
CALLS: dict[str, dict[str, Any]] = {
    '`find="vegetation"`': {"find": "vegetation"},
    '`expect="vegetation"`': {"expect": "vegetation"},
}
CROPS = 5  # The number of crops from each image.
PLACES = 16  # The number of positions along each side at which a crop may start.


class Crop(NamedTuple):
    part: str
    cover: float
    errors: dict[str, float]  # The error of each of `CALLS`.


def windows(inside: np.ndarray) -> list[tuple[slice, slice]]:
    """Choose `CROPS` squares of a true mask, whose cover rises in even steps from the lowest to the highest.

    Their side is a third of the mask's shorter side.
    """
    side = max(min(inside.shape) // 3, 1)
    tops, lefts = (np.linspace(0, length - side, PLACES).astype(int) for length in inside.shape)
    every = [np.s_[top : top + side, left : left + side] for top in tops for left in lefts]
    covers = np.array([inside[window].mean() for window in every])
    return [every[abs(covers - cover).argmin()] for cover in np.linspace(covers.min(), covers.max(), CROPS)]


def crops(each: sets.Dataset, options: argparse.Namespace) -> Iterator[Crop]:
    for _, part, picture, truth in sets.examples(options.data / each.name, options.part):
        for window in windows(truth.inside):
            scored = ... if truth.scored is None else truth.scored[window]
            cover, errors = 100 * truth.inside[window][scored].mean(), {}
            for name, call in CALLS.items():
                mask = gpuseg.segment(picture.pixels[window], **call, device=options.device).mask
                errors[name] = abs(100 * mask[scored].mean() - cover)
            yield Crop(part, cover, errors)


def rows(each: sets.Dataset, options: argparse.Namespace) -> Iterator[list[str]]:
    season, goal = sorted(crops(each, options), key=lambda crop: crop.cover), GOALS[each.name]
    for call in CALLS:
        for part in sets.parts(options):
            if own := [crop for crop in season if part in (crop.part, "all")]:
                errors, fifth = np.array([crop.errors[call] for crop in own]), len(own) // 5
                means = (f"{some.mean():.1f}" for some in (errors, errors[:fifth], errors[-fifth:]))
                covers, verdict = (
                    f"{own[0].cover:.0f}% to {own[-1].cover:.0f}%",
                    sets.verdict(f"under {goal}", errors.mean() < goal),
                )
                yield [each.name, call, part, str(len(own)), covers, *means, verdict]


def main(argv: Sequence[str] | None = None) -> None:
    options = sets.parser_for(__doc__).parse_args(argv)
    fields = sets.present(options, [each for each in sets.DATASETS if each.name in GOALS])
    print(f"gpuseg {gpuseg.__version__}: the absolute error of cover, in points.\n")
    sets.print_table(
        ["Set", "Call", "Part", "Crops", "True cover", "Mean", "Barest fifth", "Densest fifth", "Goal"],
        (row for each in fields for row in rows(each, options)),
    )


if __name__ == "__main__":
    main()
