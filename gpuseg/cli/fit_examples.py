"""The part of `gpuseg fit` that learns from truth or scribbles, and says what it learned."""

from typing import Any, NamedTuple

from ..backends.selection import check_device
from ..channels import ChannelChoice
from ..methods.learning.model import LearnedModel
from ..runs.examples.learning import FileExamples
from ..runs.examples.search import find_examples
from ..runs.inputs.truth import parse_ignore

LOW_DICE = 0.6
# A default foreground that covers more of the images than this may be their background.
_LARGE_SHARE = {"--scribbles": 0.5, "--truth": 0.75}


class Learned(NamedTuple):
    model: LearnedModel
    fields: dict[str, Any]  # of `--json`; among them "notes" and "warnings"


def learn(
    inputs: list[str],
    places: list[str],
    option: str,
    *,
    foreground: str | None,
    ignore: str,
    object_value: float | None,
    channels: ChannelChoice,
    roi: str | None,
    device: str,
    max_pixels: int,
) -> Learned:
    """`places` came as `option`, which is "--truth" or "--scribbles"."""
    ignored = parse_ignore(ignore)
    check_device(device)
    search = find_examples(inputs, places, option, roi)
    examples = FileExamples(
        search,
        scribbles=option == "--scribbles",
        ignore=ignored,
        object_value=object_value,
        channels=channels,
        max_pixels=max_pixels,
    )
    model = examples.fit(foreground, device)
    notes, warnings = examples.notes, search.warnings
    is_default = foreground is None and object_value is None
    if is_default and (share := examples.foreground_share(model, device)) > _LARGE_SHARE[option]:
        others = _listed(value for value in model.classes if value not in model.foreground)
        advice = f"--foreground {others}" if model.k == 2 else "the classes that you want, as --foreground"
        notes.append(
            f"the foreground covers {share:.0%} of the images; if it is the background, give {advice}"
        )
    if model.expected_dice < LOW_DICE:
        warnings.append(
            f"a Dice of {model.expected_dice:.2f} is low, so expect many wrong masks; "
            "check that the examples fit their images and agree with each other, or add more"
        )
    rivals = {name: score for name, score in model.scores.items() if name != model.choice}
    names = examples.legend.names
    fields = {
        "inputs": search.n_inputs,
        "ok": len(examples),
        "failed": 0,
        "examples": [{"input": file.image.path, "labels": file.labels.path} for file in examples.files],
        "unmatched": search.unmatched,
        "method": model.method,
        "channel": str(model.chosen or ""),
        "choice": model.choice,
        "expected_dice": model.expected_dice,
        "from_scribbles": model.from_scribbles,
        "runner_up": max(rivals, key=rivals.__getitem__, default=None),
        "scores": model.scores,
        "classes": model.classes,
        "class_names": [names.get(value) for value in model.classes],
        "foreground": model.foreground,
        "notes": notes,
        "warnings": warnings,
    }
    return Learned(model, fields)


def summary_lines(fields: dict[str, Any]) -> list[str]:
    n, runner_up = fields["ok"], fields["runner_up"]
    classes = ", ".join(
        f"{value:g} ({name})" if name else f"{value:g}"
        for value, name in zip(fields["classes"], fields["class_names"], strict=True)
    )
    where = "on the scribbled pixels only; whole masks will score less" * fields["from_scribbles"]
    return [
        f"Learned from {n:,} of {fields['inputs']:,} inputs in {fields['seconds']:.1f} s",
        *([f"Channel: {fields['channel']}"] if fields["channel"] else []),
        f"Choice:  {fields['choice']}",
        f"Dice:    {fields['expected_dice']:.2f} to expect {where or 'on images like the examples'}",
        *([f"Next:    {runner_up}, with {fields['scores'][runner_up]:.2f}"] if runner_up else []),
        f"Classes: {classes}; the foreground is {_listed(fields['foreground'])}",
        f"Model:   {fields['model']}",
        *(f"Note:    {note}" for note in fields["notes"]),
    ]


def _listed(values: Any) -> str:
    return ",".join(f"{value:g}" for value in values)
