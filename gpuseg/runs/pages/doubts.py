"""The doubtful masks of a run, each beside the mask of the best other target."""

import heapq
import shlex
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from ...methods.registry import FIND, options_class
from ...picture import Picture
from ..inputs.discover import Roi
from ..inputs.one_plane import read_one_plane
from ..jobs.job import Job
from ..outputs.journal import Entry
from .render import SAMPLE_SIZE
from .thumbnails import thumbnail

DOUBTFUL = 0.5


class DoubtTally:
    """Counts targets and doubtful masks, and remembers only the few most doubtful."""

    def __init__(self) -> None:
        self.found: Counter[str] = Counter()
        self.doubtful = 0
        self._worst: list[tuple[float, int, str]] = []

    def add(self, entry: Entry) -> None:
        if found := entry.row.get("found"):
            self.found[found] += 1
            if (doubt := entry.row["doubt"]) >= DOUBTFUL:
                self.doubtful += 1
                keep = heapq.heappush if len(self._worst) < SAMPLE_SIZE else heapq.heappushpop
                keep(self._worst, (doubt, -self.doubtful, entry.key))

    @property
    def worst(self) -> list[str]:
        """Keys, the most doubtful first."""
        return [key for *_, key in sorted(self._worst, reverse=True)]


class Doubt(NamedTuple):
    """A card of the report. Either thumbnail is empty if it could not be made."""

    entry: Entry
    plane: int | None  # of a stack, the one that is shown
    found: str
    thumbnail: str
    option: str  # that gives the other mask
    other_thumbnail: str


def card(entry: Entry) -> Doubt:
    (plane, found, rival), is_stack = entry.row["worst"], entry.row["planes"] > 1
    other, others, own = entry.row.get("other", (rival, "", ""))
    if is_stack and not own:
        plane, found = None, entry.row["found"]  # the entry's own thumbnail is of the middle plane
    option = f"--find {shlex.quote(other or 'auto')}"
    return Doubt(entry, plane if is_stack else None, found, own or entry.thumbnail, option, others)


def draw_other(entry: Entry, job: Job, roi: Roi | None) -> None:
    """Add to the row the best other target and its thumbnail, and for a stack that of the doubted plane."""
    plane, found, other = entry.row["worst"]
    # An input may be beyond memory, or have gone or changed. Its card then only names the option.
    with suppress(OSError, ValueError, MemoryError, IndexError):
        picture = read_one_plane(entry.key, roi, job.max_pixels, plane)
        if picture.shape != (entry.row["height"], entry.row["width"]):
            return
        if not other:
            [guess] = _finding(job, "auto").fit([picture])
            other = guess.rival if guess.found == found else guess.found
        [result] = _finding(job, other).fit([picture])
        own = _plane_thumbnail(entry, job, picture, plane) if entry.row["planes"] > 1 else ""
        entry.row["other"] = [other, thumbnail(picture, result.mask), own]


def _plane_thumbnail(entry: Entry, job: Job, picture: Picture, plane: int) -> str:
    mask = read_one_plane(str(job.out / entry.row["mask"]), None, job.max_pixels, plane).pixels
    return thumbnail(picture, mask.astype(bool))


def _finding(job: Job, target: str) -> Job:
    """The same filters and clean-up, for another target. This machine may have none of the run's GPUs."""
    kept = {
        name: value for name, value in job.settings.items() if name not in options_class(job.method).names()
    }
    return replace(job, method=FIND, settings=kept | {"find": target}, device="cpu")
