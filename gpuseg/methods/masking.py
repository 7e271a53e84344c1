"""Run a method that gives a mask and no centres: `segment`, `adaptive_kmeans` or `subject`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..backends.base import Backend
from ..core import chunking
from ..core.banded import BandedSolution, solve_with_fallback
from ..core.batch import Batch
from ..core.containers import segment_inputs
from ..core.options import Options
from ..core.result import Segmentation
from ..core.solution import Assessment, Solution
from ..kernels.language import Array
from .mask_solution import MaskSolution

# Given a backend, a batch, some of its images and the most pixels to hold of each: fill their (n, H, W)
# masks, which lie on the input's device. Invalid pixels are to be False. Returns (n,) arrays on the host.
FillMasks = Callable[[Backend, Batch, slice, int, Array], Assessment | None]


@dataclass(frozen=True, kw_only=True)
class MaskMethod:
    fill_masks: FillMasks
    cost: Callable[[Batch], int]  # the working memory of `fill_masks`, in bytes a pixel
    n_iter: int = 1  # these methods take a fixed number of steps
    assesses: bool = False  # whether `fill_masks` returns an assessment
    min_cpu_chunk: int = 0  # as in `chunking.BatchJob`
    # For an image that is read on demand; it is needed unless the options refuse those.
    solve_in_bands: Callable[[Batch, Backend], BandedSolution] | None = None
    # If the method has a way of its own for a normalised difference. The last argument is the `device`.
    solve_index: Callable[[Batch, Backend, str], Solution] | None = None
    # If it decides for a volume as a whole. It takes a batch from `Batch.as_volumes`, and the `device`.
    solve_volumes: Callable[[Batch, str], Solution] | None = None


def find_masks(
    images: Any, options: Options, method: MaskMethod, *, roi: Any, channel_axis: Any, device: str
) -> Segmentation | list[Segmentation]:
    solve = partial(solve_batches, options=options, method=method, device=device)
    volume = method.solve_volumes is not None
    return segment_inputs(
        images,
        channel_axis,
        roi,
        solve,
        needs_whole_image=bool(options.needs_whole_image),
        volume=volume,
        choose_channels=options.choose_channels,
    )


def solve_batches(
    batches: list[Batch], options: Options, method: MaskMethod, device: str
) -> list[Segmentation]:
    def fill(solution: MaskSolution, backend: Backend, chunk: slice, limit: int) -> None:
        if assessment := method.fill_masks(backend, solution.batch, chunk, limit, solution.flat_masks[chunk]):
            solution.assessments[chunk.start] = assessment

    backend = chunking.pick_backend(device, batches, "colour")
    solutions: list[Solution] = []
    jobs = []
    for batch in batches:
        options.require_whole_image(batch)
        if batch.is_index and batch.count and method.solve_index:
            solutions.append(method.solve_index(batch, backend, device))
        elif batch.depth and method.solve_volumes:
            solutions.append(method.solve_volumes(batch, device))
        elif batch.on_demand and method.solve_in_bands:
            solutions.append(solve_with_fallback(partial(method.solve_in_bands, batch), backend, device))
            solutions[-1].method = options.name
        else:
            solution = MaskSolution(batch, options.name, method.n_iter, method.assesses)
            solutions.append(solution)
            jobs.append(
                chunking.BatchJob(batch, method.cost(batch), partial(fill, solution), method.min_cpu_chunk)
            )
    chunking.run(backend, jobs, device)
    return [Segmentation(solution) for solution in solutions]
