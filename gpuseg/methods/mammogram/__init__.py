"""Mammograms: the breast, the muscle, and ranked places to look at."""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np

from ...backends import selection
from ...backends.base import Backend
from ...core import chunking
from ...core.batch import Batch
from ...core.inputs import for_batches, is_list
from ...core.result import scalar
from ...kernels.language import Array
from ...operations import filtering
from ...operations.contrast import Stretch
from ..clustering.grey import to_grey
from . import breast, marks, pectoral
from .clusters import Clusters
from .grid import COARSE, FINE, Grid
from .options import MammogramOptions
from .result import Mammogram

SMOOTHING = 0.4  # mm, before `mask` is clustered
COST = 48  # bytes of working memory for a pixel


def mammogram(
    images: Any,
    pixel_size: float | tuple[float, float] | None = None,
    *,
    method: str = "kmeans",
    k: int | None = None,
    channel_axis: Any = "auto",
    device: str = "auto",
) -> Any:
    """Outline the breast and the pectoral muscle, and rank places that look like calcifications or masses.

    For research, not diagnosis. A film with no marks is not thereby normal, and normal films get marks too.

    Parameters
    ----------
    images : an array, a `Picture` or a list of them. Films are upright, and tissue is brighter than air.
    pixel_size : in millimetres, one number or (height, width). By default each `Picture`'s own.
    method, k : how `mask` is made: "kmeans" with `k` clusters (7 by default), or "threshold".

    Returns
    -------
    A `Mammogram`, or a list of them for a list.
    """
    options = MammogramOptions(pixel_size=pixel_size, method=method, k=k)
    selection.check_device(device)

    def examine(films: Any, pixel: tuple[float, float]) -> Any:
        return for_batches(
            films, channel_axis, None, partial(_examine, pixel, method, options.max_clusters, device)
        )

    if not is_list(images):
        return examine(images, options.pixel_size_of(images))
    groups = defaultdict(list)
    for i, film in enumerate(images):
        groups[options.pixel_size_of(film)].append(i)
    results: dict[int, Mammogram] = {}
    for pixel, group in groups.items():
        results.update(zip(group, examine([images[i] for i in group], pixel), strict=True))
    return [results[i] for i in range(len(images))]


def _examine(
    pixel: tuple[float, float], method: str, k: int, device: str, batches: list[Batch]
) -> list[Mammogram]:
    def job(batch: Batch, outputs: dict[str, Array], backend: Backend, some: slice, limit: int) -> None:
        for name, values in _findings(backend, batch, some, pixel, method, k).items():
            chunking.store(backend, outputs[name][some], values)

    works, results = [], []
    for batch in batches:
        kinds: dict[str, Any] = dict.fromkeys(("mask", "breast", "pectoral"), (batch.shape[-2:], bool))
        kinds |= dict.fromkeys(("calcifications", "masses"), ((marks.MAX_MARKS, 3), float))
        kinds |= dict.fromkeys(("breast_area", "pectoral_area", "dense_share"), ((), float))
        kinds |= dict.fromkeys(("wall_right", "blank"), ((), bool))
        with batch.input_backend.current():
            empty = batch.input_backend.xp.empty
            outputs = {name: empty((batch.count, *shape), dtype) for name, (shape, dtype) in kinds.items()}
        works.append(chunking.BatchJob(batch, COST, partial(job, batch, outputs)))
        results.append(outputs)
    chunking.run(chunking.pick_backend(device, batches, "film"), works, device)
    return [
        Mammogram(
            **{
                name: scalar(array.reshape(batch.leading_shape + array.shape[1:]))
                for name, array in outputs.items()
            },
            pixel_size=pixel,
        )
        for batch, outputs in zip(batches, results, strict=True)
    ]


def _findings(
    backend: Backend, batch: Batch, some: slice, pixel: tuple[float, float], method: str, k: int
) -> dict[str, Array]:
    """The fields of a `Mammogram` for some films."""
    shape = batch.shape[-2:]
    piece = to_grey(backend, batch, batch.load(backend, some))
    valid = None if piece.valid is None else piece.valid.reshape(-1, *shape)
    stretch = Stretch(backend, piece.pixels.reshape(-1, 1, *shape), valid)

    def enhanced(clipped: bool) -> Array:
        """Films from 0 to about 1, as dark as air where invalid."""
        return stretch.apply(np.float32, clipped).reshape(-1, *shape)

    weights = filtering.gaussian(backend, (SMOOTHING / pixel[0], SMOOTHING / pixel[1]))
    smooth = filtering.blur(backend, enhanced(clipped=True), weights, valid)
    mask = Clusters(backend, smooth, valid, method, k).brightest()
    del smooth

    fine, grid = Grid.over(backend, shape, pixel, FINE), Grid.over(backend, shape, pixel, COARSE)
    sharp = fine.shrunk(enhanced(clipped=False))
    film = grid.shrunk(sharp)
    whole, breast_area = breast.outline(grid, film)
    frames, right = pectoral.framed(grid, film, whole)
    muscle, pectoral_area = pectoral.muscle(grid, film, whole, frames)
    seen = whole if valid is None else grid.above(grid.shrunk(valid.astype(np.float32)), 0.999, whole)
    inside, rest = grid.interior(seen, marks.MARGIN, seen), ~muscle
    outline = grid.enlarged(whole, shape, valid)
    return {
        "mask": mask,
        "breast": outline,
        "pectoral": grid.enlarged(muscle, shape, outline),
        "calcifications": marks.ranked(grid, marks.calcifications(fine, sharp, grid, film, inside), shape),
        "masses": marks.ranked(grid, marks.masses(grid, film, inside & rest), shape),
        "breast_area": breast_area,
        "pectoral_area": pectoral_area,
        "dense_share": breast.dense_share(grid, film, whole, seen & rest),
        "wall_right": right,
        "blank": stretch.flat,
    }
