"""One input on its way through a worker: what is asked, how it is read, and what comes back."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ... import files
from ...picture import Picture
from ..errors import cause_of
from ..inputs.discover import Roi
from ..inputs.roi import apply_roi
from ..outputs.journal import Row


class Task(NamedTuple):
    path: str
    base: str  # the name of its outputs, without folder or suffix
    shown: bool = False  # whether the report wants a thumbnail
    kept: tuple[str, ...] = ()  # outputs that are there already, relative to OUT
    roi: Roi | None = None
    inherited: bool = False  # whether its kept mask is one that a new fit would not give
    stamp: bytes = b""  # as the search found it


@dataclass
class Outcome:
    status: str  # "ok", "failed", "ignored" (no image) or "large" (try again with more room)
    error: str = ""
    files: dict[str, int] = field(default_factory=dict)  # paths relative to OUT, with their sizes
    row: Row = field(default_factory=dict)
    tables: dict[str, list[Row]] = field(default_factory=dict)
    thumbnail: str = ""
    checksum: str = ""  # of the input
    checksums: dict[str, str] = field(default_factory=dict)  # of the files written


def failure(error: Exception) -> Outcome:
    return Outcome("failed", cause_of(error))


def load(task: Task, room: int | None, max_pixels: int, needs_whole: str) -> Picture | Outcome:
    """The picture within its roi, or why there is none. `needs_whole` names what rules out bands."""
    limit = min(room or max_pixels, max_pixels)
    try:
        picture = files.read(task.path, max_pixels=limit, lazy=False if needs_whole else "auto")
        return apply_roi(picture, task.roi, max_pixels)
    except files.NotAnImage:
        return Outcome("ignored")
    except Exception as error:
        if isinstance(error, MemoryError | files.TooLarge) and limit < max_pixels:
            return Outcome("large")
        if isinstance(error, files.TooLarge) and needs_whole:
            return Outcome("failed", f"{cause_of(error)}; {needs_whole} needs the whole image in memory")
        return failure(error)
