"""The report's section on doubtful masks, which shows each beside the mask of the next best target.

A target is a kind of object that `--find` looks for. A mask's doubt, from 0 to 1, says how likely it is to be
wrong.
"""

import heapq
import shlex
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from ...core.result import Segmentation
from ...picture import Picture
from ..inputs.discover import InputFile
from ..inputs.one_plane import read_one_plane
from ..jobs.job import Job
from ..jobs.segment import SegmentPipeline
from ..outputs.journal import Entry
from .render import SAMPLE_SIZE
from .thumbnails import thumbnail

# A mask with at least this doubt counts as doubtful.
DOUBTFUL = 0.5


class DoubtTally:
    """Counts what the summary gives of the rows, and keeps the keys of the most doubtful masks."""

    def __init__(self) -> None:
        self.found: Counter[str] = Counter()
        self.channels: Counter[str] = Counter()
        self.scales: Counter[str] = Counter()  # "" stands for none
        self.objects: int | None = None
        self.debris = self.doubtful = 0
        # A min-heap of (doubt, -position, key), so that the earlier of two equally doubtful masks stays.
        self._worst: list[tuple[float, int, str]] = []

    def add(self, entry: Entry) -> None:
        if channel := entry.row.get("channel"):
            self.channels[channel] += 1
        self.scales[entry.row.get("scale", "")] += 1
        if "objects" in entry.row:
            self.objects = (self.objects or 0) + entry.row["objects"]
            self.debris += entry.row.get("debris", 0)
        if found := entry.row.get("found"):
            self.found[found] += 1
            if (doubt := entry.row["doubt"]) >= DOUBTFUL:
                self.doubtful += 1
                keep = heapq.heappush if len(self._worst) < SAMPLE_SIZE else heapq.heappushpop
                keep(self._worst, (doubt, -self.doubtful, entry.key))

    @property
    def worst(self) -> list[str]:
        """The journal keys of the most doubtful masks, in descending order of doubt."""
        return [key for *_, key in sorted(self._worst, reverse=True)]


class DoubtCard(NamedTuple):
    """What the report shows of one doubtful mask. A thumbnail is "" if it could not be made."""

    entry: Entry
    plane: int | None  # the plane of a stack that is shown; None for the middle one or a single image
    found: str  # the target of this mask
    thumbnail: str
    option: str  # the command-line option that gives the other mask
    other_thumbnail: str


def next_step(job: Job, out: str) -> str:
    """The command that learns from the masks that the user retouches in the folder `out`."""
    model = job.pipeline.learned_model if isinstance(job.pipeline, SegmentPipeline) else None
    # A fit starts from nothing, so it needs the earlier examples too. Scribbles do not mix with masks.
    earlier = "--truth EARLIER_TRUTH " if model and not model.from_scribbles else ""
    return f"gpuseg fit INPUT... -o model.json {earlier}--truth {shlex.quote(out)}"


def card(entry: Entry) -> DoubtCard:
    (plane, found, rival), is_stack = entry.row["worst"], entry.row["planes"] > 1
    other, other_thumbnail, plane_thumbnail = entry.row.get("other", (rival, "", ""))
    if is_stack and not plane_thumbnail:
        plane, found = None, entry.row["found"]  # The entry's own thumbnail shows the middle plane.
    option = f"--find {shlex.quote(other or 'auto')}"
    return DoubtCard(
        entry, plane if is_stack else None, found, plane_thumbnail or entry.thumbnail, option, other_thumbnail
    )


def draw_other(entry: Entry, job: Job, source: InputFile | None) -> None:
    """Segment the most doubtful plane for the next best target, and store the result in the entry's row.

    The row's "other" becomes that target, a thumbnail of its mask, and for a stack a thumbnail of the run's
    own mask of the same plane.
    """
    plane, found, other = entry.row["worst"]
    # The input may be too large, or may have been removed or changed. Its card then only names the option.
    with suppress(OSError, ValueError, MemoryError, IndexError):
        roi, slices = (source.roi, source.slices) if source else (None, None)
        picture = read_one_plane(entry.key, roi, job.max_pixels, plane, slices)
        # The pages of a document have sizes of their own, so those are compared with the mask's.
        if entry.row["planes"] == 1 and picture.shape != (entry.row["height"], entry.row["width"]):
            return
        picture = job.pipeline.as_segmented(picture)
        if not other:
            guess = _find("auto", picture, job)
            other = guess.rival if guess.found == found else guess.found
        result = _find(other, picture, job)
        plane_thumbnail = _plane_thumbnail(entry, job, picture, plane) if entry.row["planes"] > 1 else ""
        entry.row["other"] = [other, thumbnail(picture, result.mask), plane_thumbnail]


def _plane_thumbnail(entry: Entry, job: Job, picture: Picture, plane: int) -> str:
    mask = read_one_plane(str(job.out / entry.row["mask"]), None, job.max_pixels, plane).pixels
    if mask.shape != picture.shape:
        raise ValueError("the input has changed")
    return thumbnail(picture, mask.astype(bool))


def _find(target: str, picture: Picture, job: Job) -> Segmentation:
    """Find another target, with the run's filters and clean-up. The run's GPUs may be on other machines."""
    assert isinstance(job.pipeline, SegmentPipeline)
    return job.pipeline.finding(target).run([picture], "cpu")[0]
