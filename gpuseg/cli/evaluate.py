"""`gpuseg evaluate`: score masks against true masks."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from . import terminal
from .options import FIRST, PRINTING, AsJson, MaxPixels, option, path_argument, path_option

EXAMPLES = """gpuseg evaluate out truth

gpuseg evaluate out/masks truth --ignore 255 --csv scores.csv"""

_TRUTH = "Reading the truth"

Ignore = Annotated[
    str,
    option(
        _TRUTH,
        "A value of the truth that is not scored, or none. "
        "Default: auto, which is 128 between 0 and 255, and 255 beside class numbers.",
        metavar="VALUE",
    ),
]
Object = Annotated[
    float | None,
    option(_TRUTH, "The object's value in the truth. Default: all but 0.", "--object", metavar="VALUE"),
]


def evaluate(
    masks: Annotated[str, path_argument("MASKS", "A mask, a folder of them, or a run's OUT.")],
    truth: Annotated[str, path_argument("TRUTH", "The true mask, or a folder of them.")],
    csv: Annotated[Path | None, path_option(FIRST, "Also write the table here.", metavar="FILE")] = None,
    overwrite: Annotated[bool, option(FIRST, "Let --csv take the name of any table.", "--overwrite")] = False,
    ignore: Ignore = "auto",
    object_value: Object = None,
    max_pixels: MaxPixels = None,
    as_json: AsJson = False,
    quiet: Annotated[bool, option(PRINTING, "No line for each image.", "-q", "--quiet")] = False,
) -> None:
    """Score masks against truth: Dice (SI), Jaccard (TC), precision and recall.

    Exit status: 0 all scored, 1 some files have no partner or could not be scored, 2 a wrong call.
    """
    from ..files import MAX_PIXELS
    from ..runs import evaluate as evaluation
    from ..runs.inputs.truth import parse_ignore
    from ..runs.scoring import GOOD_DICE, SCORES, summarise

    if csv:
        evaluation.check_table(csv, overwrite)
    rows, notes = evaluation.evaluate(
        masks,
        truth,
        ignore=parse_ignore(ignore),
        object_value=object_value,
        max_pixels=max_pixels or MAX_PIXELS,
    )
    if csv and (moved := evaluation.write_table(csv, rows)):
        terminal.say(f"Note: the earlier {csv} may hold your own work, and was moved to {moved}")
    scored, means = [row for row in rows if row["status"] == "ok"], summarise(rows)
    failed = len(rows) - len(scored)
    for row in rows:
        if row["error"]:
            terminal.say(f"Failed: {row['mask'] or row['truth']}: {row['error']}")

    def line(row: dict[str, Any], name: str) -> str:
        return "".join(f"{row[score]:<11.4f}" for score in SCORES) + terminal.printable(name)

    if as_json:
        counts = {"images": len(rows), "ok": len(scored), "failed": failed}
        print(json.dumps({**counts, **means, "notes": notes, "rows": rows}))
    else:
        if scored:
            print("Dice (SI)  Jaccard    Precision  Recall")
            for row in () if quiet else scored:
                print(line(row, row["mask"]))
            print(line(means, f"mean of {len(scored):,}"), end="\n\n")
            good = sum(row["dice"] > GOOD_DICE for row in scored)
            print(f"Dice above {GOOD_DICE}: {good:,} of {len(scored):,} ({good / len(scored):.1%})")
        print(
            f"{len(scored):,} scored, {failed:,} failed" + " and not in the means" * bool(failed and scored)
        )
        for note in notes:
            print(f"Note: {note}")
    if failed:
        raise typer.Exit(1)
