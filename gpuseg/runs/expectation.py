"""Settle `--expect` for a run with `--find auto`, by a vote among a sample of the inputs.

Some images, such as bare soil or a blank page, do not show what is sought in them. The other images of
their folder do, so the target that most of those show is *expected* in all. The rule is gpuseg's own.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from ..addresses import is_address
from .inputs.discover import SIZE, InputFile, evenly_spaced
from .inputs.one_plane import read_one_plane
from .jobs.job import Job
from .jobs.segment import SegmentPipeline
from .outputs.folder import resumes
from .outputs.layout import read_manifest

N_SAMPLED = 15  # files
MAX_FILE_PIXELS = 1 << 26  # a larger file is left out of the sample without being read
MAX_SAMPLE_PIXELS = 4 * MAX_FILE_PIXELS  # sampling ends once this many have been read
MAJORITY = 0.7  # the share of the weight that a target needs, so that an evenly mixed folder expects nothing
MIN_VOTES = 2  # masks that must show the target, so that one image cannot decide for the others
EMPTY_MASK_WEIGHT = 0.1  # the factor on the weight of a guess whose mask is empty
MIN_WEIGHT = 0.25  # a vote weighs 1 - doubt but at least this, since many doubtful guesses that agree count
GIVEN = "as --expect asked"  # the reason that is stated when there was no vote


class Vote(NamedTuple):
    """The guess for one sampled image."""

    found: str
    doubt: float
    empty: bool  # whether its mask is


def settle_expectation(
    job: Job, sources: list[InputFile], overwrite: bool
) -> tuple[Job, str | None, str | None]:
    """The job with `--expect` settled, the expected target and the reason. Other jobs have neither."""
    pipeline = job.pipeline
    if not isinstance(pipeline, SegmentPipeline) or pipeline.find != "auto" or pipeline.channels.index:
        return job, None, None
    if pipeline.expect_is_settled or pipeline.expect:
        return job, pipeline.expect, GIVEN

    # A run that resumes keeps its expectation, but --overwrite does not keep one that the user gave.
    earlier = read_manifest(job.out) or {}
    target, reason = earlier.get("settings", {}).get("expect"), earlier.get("expect_reason")
    with suppress(ValueError):  # an edited run.json may name no target, and then differs from this run
        resumed = replace(job, pipeline=pipeline.expecting(target))
        if resumes(resumed, overwrite) and not (overwrite and reason == GIVEN):
            return resumed, target, reason

    votes = list(_votes(pipeline, sources, job.max_pixels)) if len(sources) > 1 else []
    target, reason = decide(votes)
    return replace(job, pipeline=pipeline.expecting(target)), target, reason


def decide(votes: list[Vote]) -> tuple[str | None, str]:
    """The target that a clear majority shows, if there is one, and the reason for the decision."""
    if len(votes) < MIN_VOTES:
        return None, "there were too few images to sample"
    weights: dict[str, float] = dict.fromkeys((vote.found for vote in votes), 0)
    for found, doubt, empty in votes:
        weights[found] += max(1 - doubt, MIN_WEIGHT) * (EMPTY_MASK_WEIGHT if empty else 1)
    best = max(weights, key=weights.__getitem__)
    nonempty = [vote.found for vote in votes if not vote.empty]
    n_best = nonempty.count(best)
    if n_best < MIN_VOTES or 2 * n_best <= len(nonempty) or weights[best] < MAJORITY * sum(weights.values()):
        return None, f"no target has a clear majority among {len(votes)} sampled images"
    return best, f"seen in {n_best} of {len(votes)} sampled images"


def _votes(pipeline: SegmentPipeline, sources: list[InputFile], max_pixels: int) -> Iterator[Vote]:
    sample = evenly_spaced([source for source in sources if not source.error], N_SAMPLED)
    if any(is_address(source.key) for source in sample):
        from ..files.remote import copies

        sample = [s for s in sample if not is_address(s.key) or s.facts[SIZE] <= copies.BUDGET_BYTES]
        copies.expect([source.key for source in sample])
    n_pixels_read = 0
    # Every fourth file comes first, so that a sample that is cut short still covers all the inputs.
    for source in (source for start in (2, 0, 3, 1) for source in sample[start::4]):
        if n_pixels_read >= MAX_SAMPLE_PIXELS:
            return
        try:
            picture = read_one_plane(
                source.path, source.roi, min(MAX_FILE_PIXELS, max_pixels), None, source.slices
            )
            n_pixels_read += picture.shape[0] * picture.shape[1]
            [result] = pipeline.run([picture], "cpu")  # the run's GPUs may be on other machines
        except Exception:  # the run itself will report it
            continue
        assert result.doubt is not None
        vote = Vote(str(result.found), float(result.doubt), not result.mask.any())
        del picture, result  # before the next is read
        yield vote
