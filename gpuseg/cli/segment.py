"""`gpuseg segment`"""

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..runs.errors import RunError
from ..runs.methods import DEFAULT_METHOD, METHODS, filters, resolve

EXAMPLES = """Examples:

gpuseg segment photos -o out

gpuseg segment scans -o out --method threshold --foreground dark

gpuseg segment leaves -o out --method fcm -k 3 --foreground green --save overlays"""

_EXTRAS = list({name: None for method in METHODS.values() for name in method.extras})
if TYPE_CHECKING:
    MethodName = str
    Extra = str
    Decoder = str
else:
    MethodName = StrEnum("MethodName", list(METHODS))
    Extra = StrEnum("Extra", _EXTRAS)
    Decoder = StrEnum("Decoder", ["cpu", "gpu"])


def _option(panel: str, help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, show_default=False, **more)


Cluster = Annotated[
    str | None, _option("Machine", "Run on Dask: local, or a scheduler's address.", metavar="ADDRESS")
]


def segment(
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT", help="Image files, and folders to search recursively.")
    ],
    out: Annotated[Path, _option("Output", "The folder to fill.", "-o", "--out", "--output", metavar="OUT")],
    save: Annotated[
        list[Extra] | None,
        _option("Output", f"Also write these: {', '.join(_EXTRAS)}. Repeat for several.", metavar="KIND"),
    ] = None,
    overwrite: Annotated[bool, _option("Output", "Replace the run that OUT holds.", "--overwrite")] = False,
    as_json: Annotated[bool, _option("Output", "Print the summary as JSON.", "--json")] = False,
    quiet: Annotated[bool, _option("Output", "No progress bar and no summary.", "-q", "--quiet")] = False,
    method: Annotated[
        MethodName | None,
        _option("Method", f"One of {', '.join(METHODS)}. Default: {DEFAULT_METHOD}.", metavar="NAME"),
    ] = None,
    model: Annotated[
        Path | None, _option("Method", "Apply this model from `gpuseg fit` to every image.", metavar="FILE")
    ] = None,
    k: Annotated[
        int | None, _option("Method", "Clusters, for kmeans and fcm. Default: 2.", "-k", "--k", metavar="N")
    ] = None,
    m: Annotated[
        float | None, _option("Method", "Fuzziness of fcm, above 1. Default: 2.", "-m", "--m", metavar="X")
    ] = None,
    foreground: Annotated[
        str | None,
        _option(
            "Method", "bright, dark, center, auto, or a colour such as green or '#c03020'.", metavar="WHAT"
        ),
    ] = None,
    color_space: Annotated[
        str | None,
        _option("Method", "For colour images: lab, ab, rgb, gray or raw. Default: lab.", metavar="SPACE"),
    ] = None,
    enhance: Annotated[bool, _option("Before the method", "Stretch the contrast.", "--enhance")] = False,
    smooth: Annotated[
        float | None, _option("Before the method", "Then blur by a Gaussian, in pixels.", metavar="SIGMA")
    ] = None,
    tile: Annotated[
        str | None,
        _option(
            "Tiles", "Their size in pixels, such as 64 or 64x96. Default: from the image.", metavar="SIZE"
        ),
    ] = None,
    grid: Annotated[str | None, _option("Tiles", "Their number, such as 4 or 3x4.", metavar="SIZE")] = None,
    independent: Annotated[
        bool, _option("Tiles", "Cluster each tile on its own, and paste.", "--independent")
    ] = False,
    resize: Annotated[
        str | None, _option("Tiles", "Fit at this size, such as 474. Masks keep the input's.", metavar="SIZE")
    ] = None,
    init: Annotated[
        str | None,
        _option(
            "Fit",
            "The start: a threshold, grey centres (30,120,200) or colours ('20,0,0;70,-40,40').",
            metavar="START",
        ),
    ] = None,
    max_iter: Annotated[int | None, _option("Fit", "Stop after this many iterations.", metavar="N")] = None,
    tol: Annotated[
        float | None, _option("Fit", "Stop once the centres move this little.", metavar="X")
    ] = None,
    device: Annotated[
        str,
        _option("Machine", "auto, cpu, cuda or cuda:N. Default: auto, whichever is quicker.", metavar="NAME"),
    ] = "auto",
    cluster: Cluster = None,
    decoder: Annotated[
        Decoder | None,
        _option(
            "Machine", "For JPEG: cpu, or gpu, whose pixels differ a little. Default: cpu.", metavar="NAME"
        ),
    ] = None,
    max_pixels: Annotated[
        int | None, _option("Machine", "Change the limit on the pixels of one file.", metavar="N", min=1)
    ] = None,
) -> None:
    """Write a mask for every image, with a table and a report.

    Safe to stop at any moment: the same command again finishes what is missing.

    Exit status: 0 all done, 1 some inputs failed and the rest are done, 2 a wrong call.
    """
    extras = sorted({str(name) for name in save or ()})
    options = {"k": k, "m": m, "foreground": foreground, "color_space": color_space}
    options |= {"init": _parse_init(init), "max_iter": max_iter, "tol": tol}
    options |= {"tile": _parse_size("--tile", tile), "grid": _parse_size("--grid", grid)}
    options |= {"resize": _parse_size("--resize", resize), "independent": independent or None}
    if model is None:
        name, settings = resolve(method and str(method), options, extras)
    else:
        from ..runs.model_job import ModelJob, resolve_model

        options |= {"method": method, "enhance": enhance or None, "smooth": smooth}
        name, settings = resolve_model(model, options, extras)

    from ..files import MAX_PIXELS
    from ..runs.segment import SegmentJob
    from .running import run_and_report

    settings |= filters(enhance, smooth)
    settings["save"] = extras
    job = (SegmentJob if model is None else ModelJob)(
        out=out, method=name, settings=settings, device=device, max_pixels=max_pixels or MAX_PIXELS
    )
    if decoder == "gpu":
        from ..runs.gpu_decoding import decoding_on_gpu

        job = decoding_on_gpu(job, here=cluster in (None, "local"))
    run_and_report(job, inputs, overwrite=overwrite, as_json=as_json, quiet=quiet, cluster=cluster)


def _parse_size(option: str, text: str | None) -> Any:
    if text is None:
        return None
    if not re.fullmatch(r"\d+([x,]\d+)?", text):
        raise RunError(f"{option} takes a whole number, or rows x columns such as 3x4; got {text!r}")
    sides = [int(side) for side in re.split("[x,]", text)]
    return sides if len(sides) == 2 else sides[0]


def _parse_init(text: str | None) -> Any:
    if text is None:
        return None
    try:
        rows = [[float(number) for number in row.split(",")] for row in text.split(";")]
    except ValueError:
        raise RunError(
            f"--init takes numbers, such as 100 or 30,120,200 or '20,0,0;70,-40,40'; got {text!r}"
        ) from None
    if len(rows) > 1:
        return rows
    return rows[0] if len(rows[0]) > 1 else rows[0][0]
