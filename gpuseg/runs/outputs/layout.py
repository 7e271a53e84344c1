"""The names that an output folder holds, and its `run.json`."""

import json
import os
from pathlib import Path
from typing import Any

from ... import __version__, files

FORMAT = 1
MANIFEST = "run.json"
RESULTS = "results.csv"
REPORT = "report.html"
STATE = ".gpuseg"  # the lock and the journal


def new_manifest(command: str, **facts: Any) -> dict[str, Any]:
    return {"format_version": FORMAT, "gpuseg_version": __version__, "command": command, **facts}


def read_manifest(out: str | Path) -> dict[str, Any] | None:
    """The `run.json` that gpuseg wrote into `out`, or None if there is none."""
    try:
        manifest = json.loads(Path(out, MANIFEST).read_bytes())
    except (OSError, ValueError):
        return None
    return manifest if isinstance(manifest, dict) and "gpuseg_version" in manifest else None


def write_manifest(out: Path, manifest: dict[str, Any]) -> None:
    with files.atomic(out / MANIFEST) as temporary, open(temporary, "w", encoding="utf-8") as stream:
        stream.write(json.dumps(manifest, indent=2) + "\n")
        stream.flush()
        os.fsync(stream.fileno())  # without this file, nothing else in the folder can be trusted


def output_folders(out: str | Path) -> list[str]:
    """The subfolders of `out` that an earlier run filled. They are never searched for inputs."""
    return (read_manifest(out) or {}).get("folders", [])
