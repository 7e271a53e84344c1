"""`gpuseg fit`: fit one model to a data set, or to labelled examples of it."""

import json
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..channels import ChannelChoice
from ..core.options import Setting
from ..runs.errors import RunError, Stopped, as_run_error, writing_to
from . import terminal
from .evaluate import Ignore, Object
from .help_text import HelpAll
from .method_options import parse_options
from .options import (
    FIRST,
    METHOD,
    AsJson,
    Channel,
    Cluster,
    ColorSpace,
    Device,
    Foreground,
    Index,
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
    parse_channels,
    parse_init,
    parse_k,
    path_option,
    require_local,
)

if TYPE_CHECKING:
    from ..methods.model import Model

EXAMPLES = """gpuseg fit photos -o model.json --truth corrected

gpuseg fit photos -o model.json --scribbles strokes --foreground 1

gpuseg fit scans -o model.json -k 3

gpuseg segment scans -o out --model model.json"""

_MAX_MODEL_BYTES = 1 << 24  # no model is larger, so a larger file need not be read


def fit(
    inputs: Inputs,
    out: Annotated[Path, path_option(FIRST, "The model's file.", "-o", "--out", "--output", metavar="FILE")],
    truth: Annotated[
        list[str] | None,
        path_option(
            FIRST,
            "Learn from masks or class labels named like some inputs, or from the retouched masks of a run's "
            "OUT. Repeat for several.",
            metavar="PATH",
            parser=require_local,
        ),
    ] = None,
    scribbles: Annotated[
        list[str] | None,
        path_option(
            FIRST,
            "Learn from strokes made in napari, Labkit or ilastik: 0 unlabelled, 1 to k the classes.",
            metavar="PATH",
            parser=require_local,
        ),
    ] = None,
    help_all: HelpAll = False,
    ignore: Ignore = "auto",
    object_value: Object = None,
    channel: Channel = None,
    index: Index = None,
    roi: Roi = None,
    method: Annotated[
        str | None,
        option(METHOD, "Without examples: threshold, kmeans or fcm. Default: kmeans.", metavar="NAME"),
    ] = None,
    k: K = None,
    m: M = None,
    foreground: Foreground = None,
    color_space: ColorSpace = None,
    init: Init = None,
    max_iter: MaxIter = None,
    tol: Tol = None,
    device: Device = "auto",
    cluster: Cluster = None,
    max_pixels: MaxPixels = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Fit one model for all the images: to a few labelled examples, or else to the clusters of them all.

    Exit status: 0 all done, 1 some inputs failed and the clusters are of the rest, 2 a wrong call or example.
    """
    from .. import files
    from ..backends import DeviceError

    start, max_pixels = time.perf_counter(), max_pixels or files.MAX_PIXELS
    values = {"k": parse_k(k), "m": m, "color_space": color_space, "init": parse_init(init)}
    values |= {"max_iter": max_iter, "tol": tol}
    channels = parse_channels(channel, index)
    if not (truth or scribbles):
        if ignore != "auto" or object_value is not None:
            raise RunError("--ignore and --object describe examples, and need --truth")
        _fit_clusters(
            inputs,
            out,
            method or "kmeans",
            values | {"foreground": foreground},
            channels=channels,
            roi=roi,
            device=device,
            cluster=cluster,
            max_pixels=max_pixels,
            as_json=as_json,
            quiet=quiet,
        )
        return
    from .fit_examples import learn, summary_lines

    if truth and scribbles:
        raise RunError("give --truth or --scribbles, not both")
    examples_option = "--truth" if truth else "--scribbles"
    for name, value in (values | {"method": method, "cluster": cluster}).items():
        if value is not None:
            flag = Setting(name).as_flag()
            raise RunError(f"{flag} does not go with {examples_option}: the examples decide what is fitted")
    if object_value is not None and (scribbles or foreground):
        other = "--scribbles" if scribbles else "--foreground"
        raise RunError(f"--object does not go with {other}; --foreground alone picks the mask's classes")
    _check_replaceable(out)
    with as_run_error(ValueError, DeviceError):
        model, fields = learn(
            inputs,
            truth or scribbles or [],
            examples_option,
            foreground=foreground,
            ignore=ignore,
            object_value=object_value,
            channels=channels,
            roi=roi,
            device=device,
            max_pixels=max_pixels,
        )
    _save(model, out)
    fields |= {"seconds": time.perf_counter() - start, "model": str(out)}
    if as_json:
        print(json.dumps(fields))
    elif not quiet:
        print("\n".join(map(terminal.printable, summary_lines(fields))), flush=True)
    for warning in fields["warnings"]:
        terminal.say(f"Warning: {warning}")


def _fit_clusters(
    inputs: list[str],
    out: Path,
    method: str,
    values: dict[str, Any],
    *,
    channels: ChannelChoice,
    roi: str | None,
    device: str,
    cluster: str | None,
    max_pixels: int,
    as_json: bool,
    quiet: bool,
) -> None:
    """`values` are the method's options, as `parse_options` takes them."""
    from ..backends import DeviceError
    from ..methods.clustering.options import BY_NAME, ClusteringOptions
    from ..methods.clustering.pooling import DatasetSummary
    from ..runs.fit import add_files
    from ..runs.inputs.discover import passed_over_notes
    from ..runs.progress import RunSummary
    from .running import ProgressBar

    start = time.perf_counter()
    if method not in BY_NAME:
        raise RunError(f"--method must be one of {', '.join(BY_NAME)}, got {method!r}")
    options = parse_options(method, values)
    assert isinstance(options, ClusteringOptions)
    _check_replaceable(out)
    summary, failures, progress = RunSummary("", ""), [], ProgressBar(quiet, "Reading")
    try:
        dataset = DatasetSummary(options, channels)
        for path, cause in add_files(
            dataset,
            inputs,
            roi=roi,
            device=device,
            max_pixels=max_pixels,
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
    _save(model, out)

    seconds = time.perf_counter() - start
    if as_json:
        fields = {"ok": summary.segmented, "failed": len(failures), "failures": failures, "seconds": seconds}
        fields |= {"method": method, "centers": model.centers.tolist(), "threshold": model.threshold}
        fields["channel"] = str(model.chosen or "")
        print(
            json.dumps(
                fields | {"device": summary.device, "model": str(out), "passed_over": summary.passed_over}
            )
        )
    elif not quiet:
        print(f"{summary.segmented:,} read, {len(failures):,} failed in {seconds:.1f} s")
        print(f"Method:  {method}\nCentres: {model.centers.round(4).tolist()}")
        if model.chosen:
            print(terminal.printable(f"Channel: {model.chosen}"))
        print(terminal.printable(f"Model:   {out}"))
        for note in passed_over_notes(summary.passed_over, summary.ignored):
            print(f"Note:    {note}")
    if failures:
        raise typer.Exit(1)


def _save(model: "Model", out: Path) -> None:
    from .. import files
    from ..runs.outputs.ownership import set_aside

    _check_replaceable(out)  # again, since the fit may have taken long
    with writing_to(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        target = Path(os.path.realpath(out))
        with files.atomic(target) as temporary:
            model.save(temporary)
            # An earlier model is kept, since the user may have edited it, and masks may depend on it.
            if target.exists() and target.read_bytes() != temporary.read_bytes():
                terminal.say(f"Note: the earlier {out} was moved to {set_aside(target.parent, target.name)}")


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
