"""The options that several commands share, and the parsers of their values."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from ..addresses import OutAddress, as_local, is_address, shown
from ..channels import ChannelChoice
from ..runs.errors import RunError, as_run_error

# A URL that has lost a slash, scp's `user@host:`, and GDAL's `/vsis3/`. A local folder may be named so too.
_REMOTE = re.compile(r"[A-Za-z0-9][\w+.-]+:(?=/)|[\w.-]+@[\w.-]+:[^/]*|/vsi\w+(?=/)")
_LOGIN_OR_QUERY = re.compile(r"(?<=:/).*@|\?.*")

# The headings of `--help`, which lists them in the order of a command's parameters.
FIRST = "Options"  # This one comes first, and holds the few options that most people need.
LOOKING = "Which pixels to look at"
METHOD = "Choosing the method yourself"
FITTING = "Start and end of a fit"
MACHINE = "Machine"
PRINTING = "Printing"


def option(panel: str, help: str, *names: str, **more: Any) -> Any:
    """An option that `--help` lists under the heading `panel`."""
    return typer.Option(*names, help=help, rich_help_panel=panel, show_default=False, **more)


def path_or_address(text: str) -> str:
    """Refuse what is neither, and which the system would take for a folder named `s3:` or the like."""
    if not is_address(text) and (remote := _REMOTE.match(text)) and not os.path.lexists(remote[0]):
        raise RunError(
            f"{_LOGIN_OR_QUERY.sub('', text)} is an address of a form that gpuseg does not know; "
            "write it as in s3://bucket/folder or sftp://user@host/folder"
        )
    return as_local(text)


def require_local(text: str) -> str:
    if is_address(text := path_or_address(text)):
        raise RunError(
            f"{shown(text)} is an address, and only a local path will do here; "
            "mount the storage, or use a local folder and copy it"
        )
    return text


def folder_or_address(text: str) -> Any:
    return OutAddress(text) if is_address(text := path_or_address(text)) else Path(text)


def local_path(text: str) -> Path:
    return Path(require_local(text))


def path_option(panel: str, help: str, *names: str, metavar: str, parser: Any = local_path) -> Any:
    return option(panel, help, *names, metavar=metavar, parser=parser)


def path_argument(metavar: str, help: str, parser: Any = require_local) -> Any:
    return typer.Argument(metavar=metavar, help=help, parser=parser)


Inputs = Annotated[
    list[str],
    path_argument(
        "INPUT",
        "Files, folders to search, 'quoted/**/*.patterns', and lists of paths: @FILE, or - for a pipe. "
        "They may be addresses, such as s3://BUCKET/PREFIX.",
        path_or_address,
    ),
]
Out = Annotated[Path, path_option(FIRST, "The folder to fill.", "-o", "--out", "--output", metavar="OUT")]
OutOrAddress = Annotated[
    Path,
    path_option(
        FIRST,
        "The folder to fill, or s3://BUCKET/PREFIX.",
        "-o",
        "--out",
        "--output",
        metavar="OUT",
        parser=folder_or_address,
    ),
]
Overwrite = Annotated[bool, option(FIRST, "Replace the run that OUT holds.", "--overwrite")]
AsJson = Annotated[bool, option(PRINTING, "Print the result as JSON.", "--json")]
Quiet = Annotated[bool, option(PRINTING, "No progress bar and no summary.", "-q", "--quiet")]

Channel = Annotated[
    str | None,
    option(LOOKING, "Use one channel, by its name or its number from 1; or all.", metavar="NAME|N"),
]
Index = Annotated[
    str | None,
    option(LOOKING, "Use (A - B) / (A + B) of two channels. NDVI is nir,red.", metavar="A,B"),
]
At = Annotated[
    float | None,
    option(METHOD, "A fixed threshold, in the file's units; the mask is what lies above.", metavar="VALUE"),
]

K = Annotated[
    str | None, option(METHOD, "Clusters of kmeans or fcm, or auto. Default: 2.", "-k", "--k", metavar="N")
]
M = Annotated[
    float | None, option(METHOD, "Fuzziness of fcm, above 1. Default: 2.", "-m", "--m", metavar="X")
]
Foreground = Annotated[
    str | None,
    option(
        METHOD,
        "bright, dark, center, auto, or a colour such as green or '#c03020'. "
        "With a model of examples: a class, or several such as 2,3.",
        metavar="WHAT",
    ),
]
ColorSpace = Annotated[
    str | None,
    option(METHOD, "For colour images: lab, ab, rgb, gray or raw. Default: lab.", metavar="SPACE"),
]
Roi = Annotated[
    str | None,
    path_option(
        LOOKING,
        "Look only inside this mask, these polygons, or a folder of masks named like the inputs.",
        metavar="PATH",
        parser=require_local,
    ),
]

Init = Annotated[
    str | None,
    option(
        FITTING,
        "The start: optimal (for grey), a threshold, greys (30,120,200) or colours ('20,0,0;70,-40,40').",
        metavar="START",
    ),
]
MaxIter = Annotated[int | None, option(FITTING, "Stop after this many iterations.", metavar="N")]
Tol = Annotated[float | None, option(FITTING, "Stop once the centres move this little.", metavar="X")]

Device = Annotated[
    str, option(MACHINE, "auto, cpu, cuda or cuda:N. Default: auto, whichever is quicker.", metavar="NAME")
]
Cluster = Annotated[
    str | None, option(MACHINE, "Run on Dask: local, or a scheduler's address.", metavar="ADDRESS")
]
MaxPixels = Annotated[
    int | None, option(MACHINE, "Change the limit on the pixels of one file.", metavar="N", min=1)
]


def parse_channels(channel: str | None, index: str | None) -> ChannelChoice:
    if channel is not None and index is not None:
        raise RunError("--channel does not go with --index, which names its own two channels")
    with as_run_error(ValueError, about="--channel" if index is None else "--index"):
        return ChannelChoice.of(channel, index)


def parse_k(text: str | None) -> int | str | None:
    try:
        return text if text is None or text == "auto" else int(text)
    except ValueError:
        raise RunError(f"-k takes a whole number or auto; got {text!r}") from None


def parse_size(option: str, text: str | None) -> int | list[int] | None:
    if text is None:
        return None
    if not re.fullmatch(r"\d+([x,]\d+)?", text):
        raise RunError(f"{option} takes a whole number, or rows x columns such as 3x4; got {text!r}")
    sides = [int(side) for side in re.split("[x,]", text)]
    return sides if len(sides) == 2 else sides[0]


def parse_init(text: str | None) -> str | float | list[float] | list[list[float]] | None:
    """Commas separate grey levels or the channels of a colour, and semicolons separate colours."""
    if text is None or text == "optimal":
        return text
    try:
        rows = [[float(number) for number in row.split(",")] for row in text.split(";")]
    except ValueError:
        raise RunError(
            f"--init takes optimal, or numbers such as 100 or 30,120,200 or '20,0,0;70,-40,40'; got {text!r}"
        ) from None
    if len(rows) > 1:
        return rows
    return rows[0] if len(rows[0]) > 1 else rows[0][0]
