"""The names of the files in an output folder, and its manifest, `run.json`, which records the settings."""

import json
import os
from pathlib import Path
from typing import Annotated, Any, Literal, Required, TypedDict

import msgspec

from ... import __version__, files
from ..choices import EXTRAS

FORMAT = 2  # The version of the folder's format. Format 1 had no checksums.
MANIFEST = "run.json"
RESULTS = "results.csv"
REPORT = "report.html"
STATE = ".gpuseg"  # This folder holds the lock, the journal and the receipts.
JOURNAL = "journal.sqlite"
SET_ASIDE = "set-aside"  # This one holds the user's files that were in the way of outputs.

_EXTRAS = tuple(sorted(EXTRAS))
_Extra: Any = Literal[_EXTRAS]
_Name = Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]*$")]


class _Settings(TypedDict, total=False):
    """The settings that a rerun reads back, and that must therefore be valid. Others are only compared."""

    save: list[_Extra]
    expect: str | None


class _Zones(TypedDict):
    path: str
    field: str | None


class _Measuring(TypedDict, total=False):
    zones: _Zones


class Manifest(TypedDict, total=False):
    """The schema against which a `run.json` is validated."""

    format_version: Required[int]
    gpuseg_version: Required[str]
    command: Required[Literal["segment", "mammogram", "compare"]]
    method: str
    settings: Required[_Settings]
    measuring: _Measuring
    expect_reason: str
    device: str
    device_reason: str
    max_pixels: int
    input_root: str
    folders: list[_Name]
    tables: list[_Name]
    finished: bool
    slices_apart: bool  # whether the slices of a folder stay separate inputs, in spite of `--volume`


_REQUIRED_EXCEPT_IN_COMPARE = ("method", "input_root", "folders", "finished")


def new_manifest(command: str, **fields: Any) -> dict[str, Any]:
    return {"format_version": FORMAT, "gpuseg_version": __version__, "command": command, **fields}


def read_manifest(out: str | Path) -> dict[str, Any] | None:
    """The `run.json` that gpuseg wrote into `out`, or None if there is none that can be used."""
    try:
        return _load(out)
    except (OSError, ValueError):
        return None


def manifest_error(out: str | Path) -> str:
    """Why the `run.json` of a folder that gpuseg has worked in is unusable; "" if it is valid or missing."""
    if os.path.isdir(Path(out, STATE)):
        try:
            _load(out)
        except ValueError as error:
            return str(error)
        except FileNotFoundError:
            pass
        except OSError as error:
            return str(error.strerror)
    return ""


def _load(out: str | Path) -> dict[str, Any]:
    manifest = json.loads(Path(out, MANIFEST).read_bytes())
    version = manifest.get("format_version") if isinstance(manifest, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise ValueError(f"format_version was {version}, and this gpuseg reads up to {FORMAT}: upgrade it")
    try:
        msgspec.convert(manifest, Manifest)
    except msgspec.ValidationError as error:
        raise ValueError(error) from None
    if manifest["command"] != "compare" and (
        missing := [key for key in _REQUIRED_EXCEPT_IN_COMPARE if key not in manifest]
    ):
        raise ValueError(f"Object missing required field `{missing[0]}`")
    return manifest


def write_manifest(out: Path, manifest: dict[str, Any]) -> None:
    with files.atomic(out / MANIFEST) as temporary, open(temporary, "w", encoding="utf-8") as stream:
        stream.write(json.dumps(manifest, indent=2) + "\n")
        stream.flush()
        # Nothing else in the folder can be used without this file, so it must survive a power cut.
        os.fsync(stream.fileno())


def output_folders(out: str | Path) -> list[str]:
    """The subfolders of `out` that an earlier run filled. They are never searched for inputs."""
    if manifest := read_manifest(out):
        return [*manifest.get("folders", ()), SET_ASIDE]
    return ["masks", "labels", "breast", "pectoral", *_EXTRAS, SET_ASIDE] if manifest_error(out) else []
