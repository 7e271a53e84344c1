"""`gpuseg fit`: fit one model to a data set."""

import json
import os
import time
from pathlib import Path
from typing import Annotated

import typer

from ..runs.errors import RunError, Stopped, writing_to
from . import terminal
from .method_options import parse_options
from .options import (
    AsJson,
    Cluster,
    ColorSpace,
    Device,
    Foreground,
    Init,
    Inputs,
    K,
    M,
    MaxIter,
    MaxPixels,
    Quiet,
    Roi,
    Tol,
    option,
    parse_init,
    parse_k,
    path_option,
)

EXAMPLES = """Examples:

gpuseg fit scans -o model.json -k 3

gpuseg segment scans -o out --model model.json"""

_MAX_MODEL_BYTES = 1 << 24  # no model is larger, so a larger file need not be read


def fit(
    inputs: Inputs,
    out: Annotated[
        Path, path_option("Output", "The model's file.", "-o", "--out", "--output", metavar="FILE")
    ],
    method: Annotated[
        str, option("Method", "threshold, kmeans or fcm. Default: kmeans.", metavar="NAME")
    ] = "kmeans",
    k: K = None,
    m: M = None,
    foreground: Foreground = None,
    color_space: ColorSpace = None,
    roi: Roi = None,
    init: Init = None,
    max_iter: MaxIter = None,
    tol: Tol = None,
    device: Device = "auto",
    cluster: Cluster = None,
    max_pixels: MaxPixels = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Fit one model to all the images, so that a label means the same in each.

    Exit status: 0 all done, 1 some inputs failed and the model is of the rest, 2 a wrong call.
    """
    from .. import files
    from ..backends import DeviceError
    from ..methods.clustering.options import BY_NAME, ClusteringOptions
    from ..methods.clustering.pooling import DatasetSummary
    from ..runs.fit import add_files
    from ..runs.inputs.discover import passed_over_notes
    from ..runs.outputs.ownership import set_aside
    from ..runs.progress import RunSummary
    from .running import ProgressBar

    start = time.perf_counter()
    if method not in BY_NAME:
        raise RunError(f"--method must be one of {', '.join(BY_NAME)}, got {method!r}")
    values = {"k": parse_k(k), "m": m, "foreground": foreground, "color_space": color_space}
    options = parse_options(method, values | {"init": parse_init(init), "max_iter": max_iter, "tol": tol})
    assert isinstance(options, ClusteringOptions)
    _check_replaceable(out)
    summary, failures, progress = RunSummary("", ""), [], ProgressBar(quiet, "Reading")
    try:
        dataset = DatasetSummary(options)
        for path, cause in add_files(
            dataset,
            inputs,
            roi=roi,
            device=device,
            max_pixels=max_pixels or files.MAX_PIXELS,
            cluster=cluster,
            summary=summary,
            listener=progress,
        ):
            terminal.say(f"Failed: {path}: {cause}")
            failures.append({"input": path, "error": cause})
        if not summary.segmented:
            terminal.say("No model was written: every input failed.")
            raise typer.Exit(1)
        model = dataset.fit()
    except Stopped:
        terminal.exit_interrupted()
    except (ValueError, DeviceError) as error:
        raise RunError(str(error)) from error
    _check_replaceable(out)  # again, since the fit may have taken long
    with writing_to(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        target = Path(os.path.realpath(out))
        with files.atomic(target) as temporary:
            model.save(temporary)
            # An earlier model is kept, since the user may have edited it, and masks may depend on it.
            if target.exists() and target.read_bytes() != temporary.read_bytes():
                terminal.say(f"Note: the earlier {out} was moved to {set_aside(target.parent, target.name)}")

    seconds = time.perf_counter() - start
    if as_json:
        fields = {"ok": summary.segmented, "failed": len(failures), "failures": failures, "seconds": seconds}
        fields |= {"method": method, "centers": model.centers.tolist(), "threshold": model.threshold}
        print(
            json.dumps(
                fields | {"device": summary.device, "model": str(out), "passed_over": summary.passed_over}
            )
        )
    elif not quiet:
        print(f"{summary.segmented:,} read, {len(failures):,} failed in {seconds:.1f} s")
        print(f"Method:  {method}\nCentres: {model.centers.round(4).tolist()}")
        print(terminal.printable(f"Model:   {out}"))
        for note in passed_over_notes(summary.passed_over, summary.ignored):
            print(f"Note:    {note}")
    if failures:
        raise typer.Exit(1)


def _check_replaceable(out: Path) -> None:
    """Refuse a path that cannot be written, or that holds anything but a model, such as an input."""
    from ..methods.model import Model

    if os.path.lexists(out):
        try:
            if not out.is_file() or out.stat().st_size > _MAX_MODEL_BYTES:
                raise ValueError
            Model.load(out)
        except (ValueError, OSError):
            raise RunError(f"{out} exists and is not a gpuseg model; give -o another file name") from None
    folder = next(parent for parent in out.absolute().parents if os.path.lexists(parent))
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise RunError(f"cannot write to {out}: {folder} is not a writable folder")
