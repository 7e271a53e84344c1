"""`gpuseg segment`: write a mask for every image."""

import os
from dataclasses import replace
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from ..methods.registry import FIND, METHOD_NAMES
from ..runs.choices import DECODERS, EXTRAS
from ..runs.errors import RunError, as_run_error
from . import terminal
from .help_text import HelpAll
from .method_options import load_model, parse_options
from .options import (
    FIRST,
    LOOKING,
    MACHINE,
    METHOD,
    AsJson,
    At,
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
    OutOrAddress,
    Overwrite,
    Quiet,
    Roi,
    Tol,
    option,
    parse_channels,
    parse_init,
    parse_k,
    parse_size,
    path_option,
    path_or_address,
    require_local,
)
from .pixel_size import lacks_unit, parse_pixel_size

if TYPE_CHECKING:
    from ..core.options import Options
    from ..methods.model import Model

EXAMPLES = """gpuseg segment photos -o out

gpuseg segment field -o out --find vegetation

gpuseg segment plates -o out --channel DAPI --split

gpuseg segment mosaic.tif -o out --index nir,red --at 0.3 --zones plots.gpkg

gpuseg segment scans -o out --find ink --save bilevel

gpuseg segment slices -o out --volume

gpuseg segment leaves -o out --method fcm -k 3 --foreground green --save overlays

gpuseg segment cells -o out --roi dish.png --fill-holes --min-size 20 --regions"""

_MEASURING = "Counting and measuring"
_CLEANING = "Cleaning the mask"
_FILTERING = "Filtering the image first"
_TILES = "Tiles of --method adaptive"

# Typer takes the choices of an option as an enum, and mypy cannot follow one that is built from a list.
if TYPE_CHECKING:
    MethodName = str
    Extra = str
    Decoder = str
else:
    MethodName = StrEnum("MethodName", list(METHOD_NAMES))
    Extra = StrEnum("Extra", EXTRAS)
    Decoder = StrEnum("Decoder", DECODERS)


def segment(
    inputs: Inputs,
    out: OutOrAddress,
    find: Annotated[
        str | None,
        option(
            FIRST,
            "vegetation, ink, cells, stain, particles, lines, subject, or a colour such as red or '#c03020'. "
            "Default: auto, which guesses.",
            metavar="WHAT",
        ),
    ] = None,
    split: Annotated[
        bool,
        option(FIRST, "Separate touching objects, count them, and measure each in regions.csv.", "--split"),
    ] = False,
    save: Annotated[
        list[Extra] | None,
        option(FIRST, f"Also write these: {', '.join(EXTRAS)}. Repeat for several.", metavar="KIND"),
    ] = None,
    model: Annotated[
        str | None,
        path_option(
            FIRST,
            "In place of --find, apply this model from `gpuseg fit`.",
            metavar="FILE",
            parser=path_or_address,
        ),
    ] = None,
    overwrite: Overwrite = False,
    help_all: HelpAll = False,
    channel: Channel = None,
    index: Index = None,
    volume: Annotated[
        bool, option(LOOKING, "A stack, or a folder of slices, is one 3-D image.", "--volume")
    ] = False,
    roi: Roi = None,
    regions: Annotated[
        bool, option(_MEASURING, "Measure every object, in regions.csv.", "--regions")
    ] = False,
    drop_border: Annotated[
        bool,
        option(
            _MEASURING,
            "Do not count or list objects that touch the edge of the image, no-data, a roi or a frame.",
            "--drop-border",
        ),
    ] = False,
    pixel_size: Annotated[
        str | None,
        option(
            _MEASURING,
            "Such as 0.65um, or 2,0.65,0.65um for Z,Y,X. A bare number is mm. Default: from the file.",
            metavar="SIZE",
        ),
    ] = None,
    zones: Annotated[
        str | None,
        path_option(
            _MEASURING,
            "Write each zone's cover to zones.csv. Polygons, or a label image.",
            metavar="FILE",
            parser=require_local,
        ),
    ] = None,
    zone_field: Annotated[
        str | None,
        option(_MEASURING, "The polygons' field that names them. Default: guessed.", metavar="NAME"),
    ] = None,
    fill_holes: Annotated[bool, option(_CLEANING, "Fill the holes in objects.", "--fill-holes")] = False,
    min_size: Annotated[
        int | None, option(_CLEANING, "Then drop objects of fewer pixels.", metavar="N", min=0)
    ] = None,
    keep_largest: Annotated[
        bool, option(_CLEANING, "Then keep only the largest object.", "--keep-largest")
    ] = False,
    enhance: Annotated[bool, option(_FILTERING, "Stretch the contrast.", "--enhance")] = False,
    smooth: Annotated[
        float | None, option(_FILTERING, "Then blur by a Gaussian, in pixels.", metavar="SIGMA")
    ] = None,
    expect: Annotated[
        str | None,
        option(
            "Guiding the guess",
            "The target that auto takes unless an image plainly shows another, or nothing. "
            "Default: what most of a sample of the inputs shows.",
            metavar="WHAT",
        ),
    ] = None,
    method: Annotated[
        MethodName | None,
        option(METHOD, f"In place of --find, one of {', '.join(METHOD_NAMES)}.", metavar="NAME"),
    ] = None,
    at: At = None,
    k: K = None,
    m: M = None,
    foreground: Foreground = None,
    color_space: ColorSpace = None,
    spatial: Annotated[
        int | None, option(METHOD, "Against noise, fcm uses neighbours within R pixels.", metavar="R")
    ] = None,
    tile: Annotated[
        str | None,
        option(_TILES, "Their size in pixels, such as 64 or 64x96. Default: from the image.", metavar="SIZE"),
    ] = None,
    grid: Annotated[str | None, option(_TILES, "Their number, such as 4 or 3x4.", metavar="SIZE")] = None,
    independent: Annotated[
        bool, option(_TILES, "Cluster each tile on its own, and paste.", "--independent")
    ] = False,
    resize: Annotated[
        str | None, option(_TILES, "Fit at this size, such as 474. Masks keep the input's.", metavar="SIZE")
    ] = None,
    init: Init = None,
    max_iter: MaxIter = None,
    tol: Tol = None,
    device: Device = "auto",
    cluster: Cluster = None,
    decoder: Annotated[
        Decoder | None,
        option(MACHINE, "For JPEG: cpu, or gpu, whose pixels differ a little. Default: cpu.", metavar="NAME"),
    ] = None,
    max_pixels: MaxPixels = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Write a mask for every image, with a table and a report.

    Then open OUT/report.html. It is safe to stop: the same command resumes.

    Exit status: 0 all done, 1 some inputs failed and the rest are done, 2 a wrong call.
    """
    kinds = {str(name) for name in save or ()} | ({"objects"} if split else set())
    extras = sorted(kinds | ({"regions"} if regions or "objects" in kinds else set()))
    if drop_border and "regions" not in extras:
        raise RunError("--drop-border needs --split or --regions, since it leaves the mask as it is")
    # The options of all the methods, by keyword. None stands for one that was not given.
    values: dict[str, Any] = {
        "at": at,
        "k": parse_k(k),
        "m": m,
        "foreground": foreground,
        "color_space": color_space,
        "init": parse_init(init),
        "max_iter": max_iter,
        "tol": tol,
        "tile": parse_size("--tile", tile),
        "grid": parse_size("--grid", grid),
        "resize": parse_size("--resize", resize),
        "independent": independent or None,
        "spatial": spatial,
        "find": find,
        "expect": expect,
    }
    channels = parse_channels(channel, index)
    if at is not None and enhance:
        raise RunError("--at does not go with --enhance, which changes the units of the pixels")
    if index is not None and expect is not None:
        raise RunError("--expect does not go with --index, whose high values are the foreground")
    segmenter: Options | Model
    if model is None:
        segmenter = parse_options(
            method and str(method), values, saves_memberships="memberships" in extras, volume=volume
        )
    else:
        values |= {"method": method, "enhance": enhance or None, "smooth": smooth}
        segmenter = load_model(model, values, saves_memberships="memberships" in extras)

    from ..files import MAX_PIXELS
    from ..runs.jobs.job import Job
    from ..runs.jobs.readers import device_for_gpu_decoder
    from ..runs.jobs.segment import SegmentPipeline
    from ..runs.outputs.folder import with_earlier_default
    from .running import run_and_report

    if smooth is not None:
        from ..operations.filtering import smooth as apply_smooth

        with as_run_error(ValueError, about="--smooth"):
            apply_smooth([], smooth, device="cpu")  # with no images, this only checks the value
    if decoder == "gpu":
        device = device_for_gpu_decoder(device, try_here=cluster in (None, "local"))
    pipeline = SegmentPipeline(
        segmenter=segmenter,
        expect_is_settled=expect is not None,
        channels=channels,
        volume=volume,
        enhance=enhance,
        smooth=smooth,
        fill_holes=fill_holes,
        min_size=min_size,
        keep_largest=keep_largest,
        drop_border=drop_border,
        pixel_size=parse_pixel_size(pixel_size),
        roi=os.path.abspath(roi) if roi else roi,
        save=tuple(extras),
        decoder=str(decoder or "cpu"),
    )
    if index is not None and enhance and pipeline.find in ("auto", "vegetation"):
        raise RunError(
            "--index with --enhance needs a --method, since a stretched index has no usual threshold"
        )
    if zones is not None:
        from ..runs.areas.zones import Zones

        pipeline = replace(pipeline, zones=Zones.checked(zones, zone_field, max_pixels or MAX_PIXELS))
    elif zone_field is not None:
        raise RunError("--zone-field needs --zones")
    if lacks_unit(pixel_size):  # A mistaken unit would make every area a million times too large.
        terminal.say(
            f"--pixel-size {pixel_size} is read as millimetres; for micrometres, write {pixel_size}um"
        )
    job = Job(out=out, pipeline=pipeline, max_pixels=max_pixels or MAX_PIXELS)
    if pipeline.method == FIND and find is None and expect is None and not channels:  # as in release 0.1.0
        job = with_earlier_default(job, overwrite)
        if job.pipeline is not pipeline and not quiet:
            terminal.say(f"{out} was begun with --method adaptive, and keeps to it; --overwrite starts anew")
    run_and_report(
        job, inputs, device=device, cluster=cluster, overwrite=overwrite, as_json=as_json, quiet=quiet
    )
