"""What all metrics share: pairing up two inputs, and adding up statistics over their pixels."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..backends.base import Backend
from ..core import chunking
from ..core.batch import Batch
from ..core.inputs import is_list
from ..core.result import scalar
from ..kernels.language import Array

# (...): a value for each image of a batch, and a NumPy scalar for a single image. It is CuPy's on a GPU.
Scores: TypeAlias = NDArray[np.float64]
# Given two sets of (n, size, channels) pixels and which are valid in both: (statistics, n) on the device.
PieceStatistics: TypeAlias = Callable[[Backend, Array, Array, Array | None], Array]
R = TypeVar("R")

# The CPU computes the statistics with NumPy, which makes temporary arrays, while a GPU does so in one pass.
_CPU_BYTES_PER_SAMPLE = 32  # of working memory; a sample is one channel of one pixel
_CPU_MAX_SAMPLES = 1 << 17  # of one image at a time, so that the temporary arrays stay in a core's cache


def score_pairs(score: Callable[[Any, Any, Any], R], first: Any, second: Any, roi: Any) -> R | list[R]:
    """Call `score(first, second, roi)`, or call it for each pair if the inputs are lists."""
    if not is_list(first) and not is_list(second):
        return score(first, second, roi)
    rois = roi if is_list(roi) else [roi] * len(first)
    if not len(first) == len(second) == len(rois):
        lengths = " and ".join(map(str, dict.fromkeys(map(len, (first, second, rois)))))
        raise ValueError(f"lists must be equally long, got lengths {lengths}")
    return [score(first[i], second[i], rois[i]) for i in range(len(rois))]


def reduce_over_pixels(
    first: Batch, second: Batch, statistics: PieceStatistics, *, n_sums: int, n_maxima: int = 0
) -> np.ndarray:
    """(n_sums + n_maxima, images) on the host: `statistics` of the whole images, from those of their pieces.

    The first `n_sums` rows are added up over the pieces, and of the next `n_maxima` the greatest is kept.
    """
    if first.shape != second.shape:
        raise ValueError(f"both must have the same shape, got {first.shape} and {second.shape}")
    # The backend leaves out NaN and infinity as it sums, so the batches need not look for them.
    first, second = replace(first, check_finite=False), replace(second, check_finite=False)
    totals = np.zeros((n_sums + n_maxima, first.count))
    on_cpu = first.input_backend.name == "cpu"

    def reduce_chunk(backend: Backend, chunk: slice, max_pixels: int) -> None:
        if on_cpu:
            max_pixels = min(max_pixels, _CPU_MAX_SAMPLES // first.channels)
        totals[:, chunk] = 0  # A chunk is run again if the device runs out of memory.
        sums, maxima = totals[:n_sums, chunk], totals[n_sums:, chunk]
        pieces = (batch.pieces(backend, chunk, max_pixels) for batch in (first, second))
        for a, b in zip(*pieces, strict=True):
            valid = b.valid if a.valid is None else a.valid if b.valid is None else a.valid & b.valid
            a_pixels, b_pixels = a.pixels[..., : first.channels], b.pixels[..., : second.channels]
            rows = backend.get(statistics(backend, a_pixels, b_pixels, valid))
            sums += rows[:n_sums]
            np.maximum(maxima, rows[n_sums : len(totals)], out=maxima)

    # A GPU needs at most a contiguous copy of each input and of its validity.
    gpu_bytes = 2 + first.dtype.itemsize + second.dtype.itemsize
    bytes_per_pixel = _CPU_BYTES_PER_SAMPLE * first.channels if on_cpu else gpu_bytes
    chunking.run(first.input_backend, [chunking.BatchJob(first, bytes_per_pixel, reduce_chunk)])
    return totals


def to_batch_shape(batch: Batch, values: np.ndarray) -> Array:
    """Move (images,) values from the host to the input's device, and give them the batch's shape."""
    with batch.input_backend.current():
        return scalar(batch.input_backend.put(values).reshape(batch.leading_shape))


def rows_to_batch_shape(batch: Batch, rows: list[np.ndarray]) -> list[Array]:
    """`to_batch_shape` for each row, with a single transfer."""
    with batch.input_backend.current():
        return [scalar(row.reshape(batch.leading_shape)) for row in batch.input_backend.put(np.array(rows))]
