"""The mean Dice score of models that are fitted to three examples, and how well their `doubt` flags errors.

The examples are the images at 1/6, 1/2 and 5/6 of a set's sorted names, and all its others are scored.
`bench.learning_speed` times these models.
"""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

import gpuseg
from gpuseg.backends import threads
from gpuseg.methods.targets.guess import GUESSES
from gpuseg.runs.scoring import score_mask

from . import scribbles, sets
from .forest import Forest
from .quality import BAD, DOUBTFUL, auc, mean, shown

GOALS = {
    "wheat": 0.75,
    "histology": 0.76,
    "cracks": 0.53,
    "vessels": 0.77,
    "blood": 0.93,
    "weeds": 0.96,
    "documents": 0.90,
    "nuclei-uneven": 0.89,
}
SCRIBBLE_ALLOWANCE = 0.04  # The goal from scribbles is this much below that from masks.
MASKS = "masks"
SCRIBBLES = {"random pixels": scribbles.random_pixels, "strokes": scribbles.strokes}


class Outcome(NamedTuple):
    """What a model that was fitted to one kind of labels did on the images that it had not seen."""

    model: Any
    dice: np.ndarray
    doubt: np.ndarray


def split(images: list[sets.Example]) -> tuple[list[sets.Example], list[sets.Example]]:
    """The examples, and the other images. Of up to three images, only the middle one is an example."""
    chosen = {len(images) * sixths // 6 for sixths in ((1, 3, 5) if len(images) > 3 else (3,))}
    return [images[i] for i in sorted(chosen)], [each for i, each in enumerate(images) if i not in chosen]


def dice_of(masks: Sequence[np.ndarray], images: Sequence[sets.Example]) -> np.ndarray:
    return np.array([score_mask(mask, each.truth)["dice"] for mask, each in zip(masks, images, strict=True)])


def learn(labels: str, examples: list[sets.Example], others: list[sets.Example], device: str) -> Outcome:
    """`labels` is `MASKS` or one of `SCRIBBLES`."""
    pictures, random = [each.picture for each in examples], np.random.default_rng(0)
    if labels == MASKS:  # What is not scored becomes -1.
        truth = [scribbles.classes_of(each.truth).astype(np.int8) - 1 for each in examples]
        model = gpuseg.fit(pictures, truth=truth, device=device)
    else:
        drawn = [SCRIBBLES[labels](each.truth, random) for each in examples]
        model = gpuseg.fit(pictures, scribbles=drawn, device=device)
    results = model.predict([each.picture for each in others], device=device)
    return Outcome(
        model, dice_of([each.mask for each in results], others), np.array([each.doubt for each in results])
    )


def best_target(dataset: sets.Dataset, images: list[sets.Example], device: str) -> tuple[float, str]:
    """The mean Dice and the name of the target that does best on these very images."""
    scores = []
    for target in dict.fromkeys([dataset.target, *GUESSES]):
        with suppress(ValueError):  # A target may need colour that the images lack.
            results = gpuseg.segment([each.picture for each in images], target, device=device)
            scores.append((mean(dice_of([each.mask for each in results], images)), target))
    return max(scores)


def peer_dice(examples: list[sets.Example], others: list[sets.Example]) -> float:
    labels = [scribbles.classes_of(each.truth) for each in examples]
    forest = Forest([each.picture.pixels for each in examples], labels, threads.count())
    return mean(dice_of([forest.mask(each.picture.pixels) for each in others], others))


def judged(dice: float, goal: float | None) -> list[str]:
    return [shown(dice), "" if goal is None else sets.verdict(f"{goal:.2f}", dice >= goal)]


def dice_row(
    dataset: sets.Dataset, options: argparse.Namespace, outcomes: dict[str, list[Outcome]]
) -> list[str]:
    """Measure one set. Its outcomes are also added to `outcomes`."""
    examples, others = split(list(sets.examples(options.data / dataset.name)))
    others = [each for each in others if options.part in (each.part, "all")]
    row, goal = [dataset.name, str(len(others))], GOALS.get(dataset.name)
    if not others:
        return row
    for labels, found in outcomes.items():
        found.append(outcome := learn(labels, examples, others, options.device))
        if labels == MASKS:
            row += [
                outcome.model.choice,
                shown(outcome.model.expected_dice),
                *judged(mean(outcome.dice), goal),
            ]
        else:
            row += judged(mean(outcome.dice), goal and goal - SCRIBBLE_ALLOWANCE)
    dice, target = best_target(dataset, others, options.device)
    return [*row, f"{target} {dice:.3f}", "" if options.no_peers else shown(peer_dice(examples, others))]


def summary_rows(outcomes: dict[str, list[Outcome]]) -> Iterator[list[str]]:
    """For each kind of labels: all models, and then those whose doubt is the classifier's own."""
    for labels, found in outcomes.items():
        classifiers = [each for each in found if each.model.choice == "classifier"]
        for name, some in ("all", found), ("classifiers", classifiers):
            if some:
                bad = np.concatenate([each.dice for each in some]) < BAD
                doubt = np.concatenate([each.doubt for each in some])
                means = np.array([mean(each.dice) for each in some])
                errors = abs(means - [each.model.expected_dice for each in some])
                flagged = doubt >= DOUBTFUL
                yield [
                    labels,
                    name,
                    str(len(some)),
                    shown(mean(means)),
                    shown(mean(errors)),
                    f"{bad.sum()} of {len(bad)}",
                    shown(auc(doubt, bad)),
                    *(shown(mean(each), ".0%") for each in (flagged, flagged[bad])),
                ]


def main(argv: Sequence[str] | None = None) -> None:
    parser = sets.parser_for(__doc__)
    parser.add_argument(
        "--no-peers", action="store_true", help="leave out the peer, which takes most of the time"
    )
    options = parser.parse_args(argv)
    datasets = sets.present(options)
    outcomes: dict[str, list[Outcome]] = {labels: [] for labels in (MASKS, *SCRIBBLES)}
    print(f"gpuseg {gpuseg.__version__}: mean Dice. Scribbles cover {scribbles.SHARE:.0%} of each example.\n")
    from_each = [title for labels in outcomes for title in (f"From {labels}", "Goal")]
    sets.print_table(
        ["Set", "Images scored", "Choice", "Expected", *from_each, "Best named target", "Peer, from masks"],
        (dice_row(each, options, outcomes) for each in datasets),
    )
    sets.print_table(
        [
            "From",
            "Models",
            "Sets",
            "Mean Dice",
            "Mean error of the expected",
            f"Bad: Dice under {BAD}",
            "AUC of doubt",
            f"Flagged at {DOUBTFUL}",
            "Bad ones flagged",
        ],
        summary_rows(outcomes),
    )


if __name__ == "__main__":
    main()
