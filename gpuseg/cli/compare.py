"""`gpuseg compare`: try every target and method on the same images."""

import json
from typing import Annotated

import typer

from ..runs.errors import Stopped
from . import terminal
from .evaluate import Ignore, Object
from .method_options import parse_options
from .options import (
    FIRST,
    AsJson,
    At,
    Channel,
    Device,
    Index,
    Inputs,
    MaxPixels,
    Out,
    Quiet,
    parse_channels,
    path_option,
    require_local,
)

EXAMPLES = """gpuseg compare photos -o comparison

gpuseg compare photos -o comparison --truth truth"""

_MAX_FAILURES_PRINTED = 5
_HEADINGS = {"dice": "SI (Dice)", "jaccard": "TC", "share_above_0.81": "SI > 0.81"}
_HEADINGS |= {"seconds": "Seconds", "psnr": "PSNR (dB)", "mse": "MSE"}


def compare(
    inputs: Inputs,
    out: Out,
    truth: Annotated[
        str | None, path_option(FIRST, "True masks, to score against.", metavar="DIR", parser=require_local)
    ] = None,
    ignore: Ignore = "auto",
    object_value: Object = None,
    channel: Channel = None,
    index: Index = None,
    at: At = None,
    device: Device = "auto",
    max_pixels: MaxPixels = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Try every target and method on the images, and write a page that shows them side by side.

    Exit status: 0 all done, 1 some inputs or methods failed and the rest are done, 2 a wrong call.
    """
    from ..files import MAX_PIXELS
    from ..runs.compare import compare
    from ..runs.inputs.truth import parse_ignore
    from ..runs.outputs.layout import REPORT, RESULTS
    from .running import ProgressBar

    parse_options("threshold", {"at": at})  # this only checks the value
    try:
        result = compare(
            inputs,
            out,
            truth,
            ignore=parse_ignore(ignore),
            object_value=object_value,
            channels=parse_channels(channel, index),
            at=at,
            device=device,
            max_pixels=max_pixels or MAX_PIXELS,
            listener=ProgressBar(quiet, "Comparing"),
        )
    except Stopped:
        terminal.exit_interrupted()
    terminal.list_failures(result.failures[:_MAX_FAILURES_PRINTED], len(result.failures), out / RESULTS)
    failed, methods = len({failure["input"] for failure in result.failures}), result.methods
    if as_json:
        fields = {"images": result.images, "ok": result.images - failed, "failed": failed, "methods": methods}
        fields |= {"notes": result.notes, "device": result.device, "device_reason": result.device_reason}
        print(
            json.dumps(fields | {"out": str(out), "results": str(out / RESULTS), "report": str(out / REPORT)})
        )
    elif not quiet:
        shown = [name for name in _HEADINGS if any(method[name] is not None for method in methods)]
        lines = [f"{'Mean of':<18}" + "".join(f"{_HEADINGS[name]:>11}" for name in shown)]
        for method in methods:
            cells = ("-" if method[name] is None else f"{method[name]:.4g}" for name in shown)
            lines.append(f"{method['method']:<18}" + "".join(f"{cell:>11}" for cell in cells))
        lines += ["", f"{result.images - failed:,} compared, {failed:,} failed"]
        lines += [f"Device:  {result.device} ({result.device_reason})"]
        lines += [f"Table:   {out / RESULTS}", f"Report:  {out / REPORT}"]
        print("\n".join(map(terminal.printable, lines + [f"Note:    {note}" for note in result.notes])))
    if failed:
        raise typer.Exit(1)
