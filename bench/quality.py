"""The mean Dice score of `segment`, with the target named and guessed, and how well `doubt` flags errors."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np

import gpuseg
from gpuseg.runs.compare import PAPER_STEPS
from gpuseg.runs.scoring import score_mask

from . import sets
from .mask_peers import PEERS

MODES = ("named", "auto")
AUTO_GOAL = 0.78  # The goal for the mean Dice score over all sets when the target is guessed.
AUC_GOAL = 0.85  # The goal for the area under the ROC curve of `doubt` when the target is guessed.
BAD = 0.5  # A mask is bad if its Dice score is below this.
DOUBTFUL = 0.5  # A mask is flagged if its doubt is at least this.


class Score(NamedTuple):
    part: str
    by: str  # One of `MODES`, or the name of a peer.
    dice: float
    doubt: float = np.nan


def scaled(example: sets.Example, scale: float) -> sets.Example:
    picture, truth = example.picture, example.truth
    size = [max(1, round(side * scale)) for side in picture.shape[::-1]]
    how = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR

    def resized(mask: np.ndarray | None) -> Any:
        return None if mask is None else cv2.resize(mask * np.uint8(255), size, interpolation=how) > 127

    pixels = cv2.resize(picture.pixels, size, interpolation=how)
    return example._replace(
        picture=replace(picture, pixels=pixels, valid=resized(picture.valid), solid=resized(picture.solid)),
        truth=truth._replace(inside=resized(truth.inside), scored=resized(truth.scored)),
    )


def measure(each: sets.Dataset, options: argparse.Namespace) -> Iterator[Score]:
    for example in sets.examples(options.data / each.name, options.part):
        _, part, picture, truth = example if options.scale == 1 else scaled(example, options.scale)
        for mode, find in zip(MODES, (each.target, "auto"), strict=True):
            result = gpuseg.segment(picture, find, device=options.device)
            yield Score(part, mode, score_mask(result.mask, truth)["dice"], float(result.doubt))
        for name, peer in ({} if options.no_peers else PEERS[each.target]).items():
            yield Score(part, name, score_mask(peer(picture.pixels), truth)["dice"])
        if options.paper:
            mask = gpuseg.adaptive_kmeans(picture, **PAPER_STEPS, device=options.device).mask
            yield Score(part, "the paper's steps", score_mask(mask, truth)["dice"])


def picked(scores: Sequence[Score], by: str, part: str) -> list[Score]:
    return [each for each in scores if each.by == by and part in (each.part, "all")]


def mean(values: Any) -> float:
    return float(np.mean(values)) if len(values) else np.nan


def shown(value: float, form: str = ".3f") -> str:
    return "" if np.isnan(value) else format(value, form)


def dice_rows(scores: dict[sets.Dataset, list[Score]], parts: Sequence[str]) -> Iterator[list[str]]:
    """Yield a row for each set and one for their mean. Goals are judged on the last of `parts`."""

    def dice(each: sets.Dataset, by: str, part: str = parts[-1]) -> float:
        return mean([score.dice for score in picked(scores[each], by, part)])

    for each, own in scores.items():
        named, auto = ([shown(dice(each, mode, part)) for part in parts] for mode in MODES)
        goal = sets.verdict(f"{each.goal:.2f}", dice(each, "named") >= each.goal)
        peers = dict.fromkeys(score.by for score in own if score.by not in MODES)
        theirs = ", ".join(f"{peer} {dice(each, peer):.3f}" for peer in peers)
        yield [each.name, each.target, str(len(picked(own, "auto", "all"))), *named, goal, *auto, "", theirs]
    named, auto = ([mean([dice(each, mode, part) for each in scores]) for part in parts] for mode in MODES)
    goal = sets.verdict(str(AUTO_GOAL), auto[-1] >= AUTO_GOAL) if len(scores) == len(sets.DATASETS) else ""
    yield [f"Mean of {len(scores)} sets", "", "", *map(shown, named), "", *map(shown, auto), goal, ""]


def auc(doubt: np.ndarray, bad: np.ndarray) -> float:
    """The area under the ROC curve: the chance that a bad mask has more doubt than a good one.

    A tie counts as half.
    """
    return mean((np.sign(doubt[bad, None] - doubt[~bad]).ravel() + 1) / 2)


def doubt_row(scores: Sequence[Score], mode: str, part: str) -> list[str]:
    own = picked(scores, mode, part)
    doubt, bad = np.array([each.doubt for each in own]), np.array([each.dice < BAD for each in own], bool)
    area, flagged = auc(doubt, bad), doubt >= DOUBTFUL
    goal = sets.verdict(str(AUC_GOAL), area >= AUC_GOAL) if mode == "auto" and not np.isnan(area) else ""
    shares = (shown(mean(each), ".0%") for each in (flagged, flagged[bad]))
    return [mode, part, str(len(own)), str(bad.sum()), shown(area), goal, *shares]


def factor(text: str) -> float:
    """Parse a scale such as "4", "4x" or "1/4"."""
    numerator, _, denominator = text.removesuffix("x").partition("/")
    if not (0 < float(numerator) < np.inf and 0 < float(denominator or 1) < np.inf):
        raise argparse.ArgumentTypeError(f"must be above 0, got {text}")
    return float(numerator) / float(denominator or 1)


def main(argv: Sequence[str] | None = None) -> None:
    parser = sets.parser_for(__doc__)
    add = parser.add_argument
    add("--scale", type=factor, default=1.0, help="resize images and truth first, such as by 1/4 or 4")
    add("--no-peers", action="store_true", help="leave out the peers, which take most of the time")
    add("--paper", action="store_true", help="also run the independent tiles of the paper")
    options = parser.parse_args(argv)
    scores, parts = (
        {each: list(measure(each, options)) for each in sets.present(options)},
        sets.parts(options),
    )
    print(f"gpuseg {gpuseg.__version__}: mean Dice, with images at {options.scale:g} times their size.\n")
    named, auto = ([f"{mode.title()}, {part}" for part in parts] for mode in MODES)
    header = ["Set", "Target", "Images", *named, "Goal", *auto, "Goal", f"Peers, {parts[-1]}"]
    sets.print_table(header, dice_rows(scores, parts))
    pooled = [score for own in scores.values() for score in own]
    sets.print_table(
        [
            "Find",
            "Part",
            "Masks",
            f"Bad: Dice under {BAD}",
            "AUC of doubt",
            "Goal",
            f"Flagged at {DOUBTFUL}",
            "Bad ones flagged",
        ],
        (doubt_row(pooled, mode, part) for mode in MODES[::-1] for part in parts),
    )


if __name__ == "__main__":
    main()
