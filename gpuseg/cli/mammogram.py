"""`gpuseg mammogram`: outline the breast and mark places to look at."""

from typing import Annotated

from ..runs.errors import as_run_error
from .options import (
    FIRST,
    METHOD,
    AsJson,
    Cluster,
    Device,
    Inputs,
    MaxPixels,
    OutOrAddress,
    Overwrite,
    Quiet,
    option,
)

EXAMPLES = """gpuseg mammogram dicoms -o out

gpuseg mammogram scans -o out --pixel-size 0.2"""


def mammogram(
    inputs: Inputs,
    out: OutOrAddress,
    pixel_size: Annotated[
        float | None,
        option(FIRST, "In millimetres, for every film. Default: from each DICOM header.", metavar="MM"),
    ] = None,
    overwrite: Overwrite = False,
    method: Annotated[
        str, option(METHOD, "For masks/: kmeans (the default) or threshold.", metavar="NAME")
    ] = "kmeans",
    k: Annotated[
        int | None, option(METHOD, "Clusters of kmeans. Default: 7.", "-k", "--k", metavar="N")
    ] = None,
    device: Device = "auto",
    cluster: Cluster = None,
    max_pixels: MaxPixels = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """For research, not diagnosis: outline breast and muscle, and mark places to look at.

    Marks rank places that look like calcification clusters or masses.

    A film with no marks is not thereby normal, and normal films get marks too.

    Exit status: 0 all done, 1 some inputs failed and the rest are done, 2 a wrong call.
    """
    from ..files import MAX_PIXELS
    from ..methods.mammogram.options import MammogramOptions
    from ..runs.jobs.job import Job
    from ..runs.jobs.mammogram import MammogramPipeline
    from .running import run_and_report

    with as_run_error(ValueError):
        options = MammogramOptions(pixel_size=pixel_size, method=method, k=k)
    job = Job(out=out, pipeline=MammogramPipeline(options=options), max_pixels=max_pixels or MAX_PIXELS)
    run_and_report(
        job, inputs, device=device, cluster=cluster, overwrite=overwrite, as_json=as_json, quiet=quiet
    )
