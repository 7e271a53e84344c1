"""What `--find auto` expects of a folder. Bare soil or a blank page cannot be told alone."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from ..methods.registry import FIND
from .inputs.discover import InputFile, evenly_spaced
from .inputs.one_plane import read_one_plane
from .jobs.job import Job
from .outputs.folder import resumes
from .outputs.layout import read_manifest

SAMPLED = 15
MOST_PIXELS = 1 << 26  # of a file in the sample; a larger one is passed over unread
BUDGET = 4 * MOST_PIXELS  # of the whole sample
MAJORITY = 0.7  # of the weight, so that a folder of two kinds in like numbers expects neither
FEWEST = 2  # masks that show the target, since one image must not speak for the others
EMPTY = 0.1  # the weight of a guess that found nothing, against one that found something
LEAST_TRUST = 0.25  # many guesses that agree count for something, however doubtful each mask is
GIVEN = "as --expect asked"


class Vote(NamedTuple):
    found: str
    doubt: float
    empty: bool


def with_expectation(job: Job, sources: list[InputFile], overwrite: bool) -> tuple[Job, str | None]:
    """The job with its setting "expect" settled, and the reason for it. Other jobs have none."""
    if job.method != FIND or job.settings["find"] != "auto":
        return job, None
    earlier = read_manifest(job.out) or {}
    expect, reason = earlier.get("settings", {}).get("expect"), earlier.get("expect_reason")
    if "expect" in job.settings:
        return job, GIVEN
    if not (resumes(_expecting(job, expect), overwrite) and not (overwrite and reason == GIVEN)):
        expect, reason = decide(list(_votes(job, sources)) if len(sources) > 1 else [])
    return _expecting(job, expect), reason


def decide(votes: list[Vote]) -> tuple[str | None, str]:
    """The target that a clear majority shows, if there is one, and why."""
    if len(votes) < FEWEST:
        return None, "there were too few images to sample"
    weights: dict[str, float] = dict.fromkeys((vote.found for vote in votes), 0)
    for found, doubt, empty in votes:
        weights[found] += max(1 - doubt, LEAST_TRUST) * (EMPTY if empty else 1)
    best = max(weights, key=weights.__getitem__)
    filled = [vote.found for vote in votes if not vote.empty]
    shown = filled.count(best)
    if shown < FEWEST or 2 * shown <= len(filled) or weights[best] < MAJORITY * sum(weights.values()):
        return None, f"no target has a clear majority among {len(votes)} sampled images"
    return best, f"seen in {shown} of {len(votes)} sampled images"


def _expecting(job: Job, expect: str | None, **changes: Any) -> Job:
    return replace(job, settings=job.settings | {"expect": expect}, **changes)


def _votes(job: Job, sources: list[InputFile]) -> Iterator[Vote]:
    """On the CPU, which this machine has even where the run's GPUs are elsewhere."""
    alone, used = _expecting(job, None, device="cpu"), 0
    sample = evenly_spaced([source for source in sources if not source.error], SAMPLED)
    # In this order, the sample is still spread over the inputs if the budget cuts it short.
    for source in (source for start in (2, 0, 3, 1) for source in sample[start::4]):
        if used >= BUDGET:
            return
        try:
            picture = read_one_plane(source.path, source.roi, min(MOST_PIXELS, job.max_pixels))
            used += picture.shape[0] * picture.shape[1]
            [result] = alone.fit([picture])
        except Exception:  # the run itself will report it
            continue
        vote = Vote(result.found, float(result.doubt), not result.mask.any())
        del picture, result  # before the next is read
        yield vote
