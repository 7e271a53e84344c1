"""The solution for an image that is read on demand, whose mask is made a band of rows at a time."""

from collections.abc import Callable, Iterator

import numpy as np

from ..backends import backend_named
from ..backends.base import Backend
from ..backends.errors import DeviceError
from .batch import Batch
from .caching import cached_property
from .fallback import raise_unless_cpu_can_finish
from .solution import Assessment, Band, Solution


class BandedSolution(Solution):
    """The figures of a fit to one image, on the host, and a function that labels the image's bands."""

    def __init__(
        self,
        batch: Batch,
        method: str,
        *,
        make_bands: Callable[[], Iterator[Band]],
        k: int,
        n_iter: int,
        converged: bool,
        centers: np.ndarray | None = None,
        colours: np.ndarray | None = None,
        assess: Callable[[], Assessment] | None = None,
    ) -> None:
        super().__init__(batch, method)
        self.make_bands, self.assess = make_bands, assess
        self.k, self.n_iter, self.converged = k, n_iter, converged
        self.centers, self.colours = centers, colours
        self.max_clusters = k if centers is None else len(centers)

    @cached_property
    def assessment(self) -> Assessment | None:  # type: ignore[override]
        return self.assess() if self.assess else None

    def bands(self) -> Iterator[Band]:
        return self.make_bands()


def solve_with_fallback(
    solve: Callable[[Backend], BandedSolution], backend: Backend, device: str
) -> BandedSolution:
    """`solve(backend)`. Under device "auto" the CPU takes over from a GPU that fails, even between bands."""
    if backend.name == "cpu":
        return solve(backend)
    try:
        solution = solve(backend)
    except (DeviceError, MemoryError) as error:
        raise_unless_cpu_can_finish(backend, device, error)
        return solve(backend_named("cpu"))
    on_gpu = solution.make_bands

    def make_bands() -> Iterator[Band]:
        rows_done = 0
        try:
            for top, labels, mask in on_gpu():
                yield top, labels, mask
                rows_done = top + len(mask)
            return
        except (DeviceError, MemoryError) as error:
            raise_unless_cpu_can_finish(backend, device, error)
        on_cpu = solve(backend_named("cpu"))
        solution.assess = on_cpu.assess
        for top, labels, mask in on_cpu.bands():
            if (skipped := max(rows_done - top, 0)) < len(mask):
                yield top + skipped, None if labels is None else labels[skipped:], mask[skipped:]

    solution.make_bands = make_bands
    return solution
