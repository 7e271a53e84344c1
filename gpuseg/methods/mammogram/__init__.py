"""`mammogram`: the breast, the pectoral muscle, and ranked places to look at. A *film* is one mammogram."""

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
from ...core.signatures import one_result_per_input
from ...kernels.language import Array
from ...kernels.mammogram.peaks import N_MARK_COLUMNS
from ...operations import gaussian
from ...operations.contrast import ContrastStretch
from ..clustering.grey import to_grey
from . import lesions
from .breast import dense_share, find_breast
from .clusters import FilmClusters
from .grid import FilmGrid
from .options import MammogramOptions, PixelSize
from .pectoral import find_chest_wall, find_muscle
from .result import Mammogram

MASK_SIGMA = 0.4  # mm: the blur before the clustering that gives `Mammogram.mask`
FINE_CELL_SIZE = 0.2  # mm: the size of a small calcification, and so of the grid on which they are sought
COARSE_CELL_SIZE = 0.8  # mm: for everything else
WORKING_BYTES = 48  # of memory, for each pixel of a film


@one_result_per_input
def mammogram(
    images: Any,
    pixel_size: float | tuple[float, float] | None = None,
    *,
    method: str = "kmeans",
    k: int | None = None,
    channel_axis: Any = "auto",
    device: str = "auto",
) -> Mammogram | list[Mammogram]:
    """Outline the breast and the pectoral muscle, and rank places that look like calcifications or masses.

    For research, not diagnosis. A film with no marks is not thereby normal, and normal films get marks too.

    `mask` follows Saravanan, Kalaivani and Geethamani: it is the brightest cluster of the enhanced and
    smoothed film. The methods for the rest are gpuseg's own.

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

    def analyse(films: Any, size: PixelSize) -> Any:
        return for_batches(films, channel_axis, None, partial(_analyse_batches, options, size, device))

    if not is_list(images):
        return analyse(images, options.pixel_size_of(images))
    # The films of a batch share their grids, so only those with the same pixel size can be batched.
    by_pixel_size = defaultdict(list)
    for i, film in enumerate(images):
        by_pixel_size[options.pixel_size_of(film)].append(i)
    results: dict[int, Mammogram] = {}
    for size, indices in by_pixel_size.items():
        results.update(zip(indices, analyse([images[i] for i in indices], size), strict=True))
    return [results[i] for i in range(len(images))]


def _analyse_batches(
    options: MammogramOptions, pixel_size: PixelSize, device: str, batches: list[Batch]
) -> list[Mammogram]:
    def fill(batch: Batch, fields: dict[str, Array], backend: Backend, chunk: slice, max_pixels: int) -> None:
        # A film is needed whole, so `max_pixels` cannot be kept to.
        for name, values in _analyse_chunk(backend, batch, chunk, pixel_size, options).items():
            chunking.store(backend, fields[name][chunk], values)

    def as_result(batch: Batch, fields: dict[str, Array]) -> Mammogram:
        shape = batch.leading_shape
        arrays = {name: scalar(array.reshape(shape + array.shape[1:])) for name, array in fields.items()}
        return Mammogram(**arrays, pixel_size=pixel_size)

    outputs = [(batch, _empty_fields(batch)) for batch in batches]
    jobs = [
        chunking.BatchJob(batch, WORKING_BYTES, partial(fill, batch, fields)) for batch, fields in outputs
    ]
    chunking.run(chunking.pick_backend(device, batches, "film"), jobs, device)
    return [as_result(batch, fields) for batch, fields in outputs]


def _empty_fields(batch: Batch) -> dict[str, Array]:
    """The arrays of a `Mammogram`, with one axis for the films, on the input's device."""
    n, empty = batch.count, batch.input_backend.xp.empty
    mask_shape, marks_shape = (n, *batch.shape[-2:]), (n, lesions.MAX_MARKS, N_MARK_COLUMNS)
    with batch.input_backend.current():
        return (
            {name: empty(mask_shape, bool) for name in ("mask", "breast", "pectoral")}
            | {name: empty(marks_shape, float) for name in ("calcifications", "masses")}
            | {name: empty(n, float) for name in ("breast_area", "pectoral_area", "dense_share")}
            | {name: empty(n, bool) for name in ("wall_right", "blank")}
        )


def _analyse_chunk(
    backend: Backend, batch: Batch, chunk: slice, pixel_size: PixelSize, options: MammogramOptions
) -> dict[str, Array]:
    """The arrays of a `Mammogram` for some films of a batch, on the backend's device."""
    shape = batch.shape[-2:]
    piece = to_grey(backend, batch, batch.load(backend, chunk))
    valid = None if piece.valid is None else piece.valid.reshape(-1, *shape)
    stretch = ContrastStretch(backend, piece.pixels.reshape(-1, 1, *shape), valid)

    def stretched(*, clip: bool) -> Array:
        """The films, from 0 to about 1. Invalid pixels are 0, as dark as air."""
        return stretch.apply(np.float32, clip=clip).reshape(-1, *shape)

    weights = gaussian.gaussian_weights(backend, (MASK_SIGMA / pixel_size[0], MASK_SIGMA / pixel_size[1]))
    smoothed = gaussian.blur(backend, stretched(clip=True), weights, valid)
    mask = FilmClusters(backend, smoothed, valid, options.method, options.max_clusters).brightest()
    del smoothed  # It is as large as the next array, so freeing it first lowers the peak of memory.

    fine_grid = FilmGrid.covering(backend, shape, pixel_size, FINE_CELL_SIZE)
    grid = FilmGrid.covering(backend, shape, pixel_size, COARSE_CELL_SIZE)
    # Clipping would flatten the brightest spots, and calcifications are among them.
    fine_films = fine_grid.downsample(stretched(clip=False))
    films = grid.downsample(fine_films)

    breast, breast_area = find_breast(grid, films)
    layouts, wall_right = find_chest_wall(grid, films, breast)
    muscle, pectoral_area = find_muscle(grid, films, breast, layouts)
    valid_breast = breast
    if valid is not None:  # A cell counts only if all the pixels under it are valid.
        valid_breast = grid.above(grid.downsample(valid.astype(np.float32)), 0.999, within=breast)
    searched, not_muscle = grid.interior(valid_breast, lesions.EDGE_MARGIN, within=valid_breast), ~muscle
    calcification_scores = lesions.calcification_scores(fine_grid, fine_films, grid, films, searched)
    mass_scores = lesions.mass_scores(grid, films, searched & not_muscle)
    full_size_breast = grid.upsample_masks(breast, shape, within=valid)
    return {
        "mask": mask,
        "breast": full_size_breast,
        "pectoral": grid.upsample_masks(muscle, shape, within=full_size_breast),
        "calcifications": lesions.rank_marks(grid, calcification_scores, shape),
        "masses": lesions.rank_marks(grid, mass_scores, shape),
        "breast_area": breast_area,
        "pectoral_area": pectoral_area,
        "dense_share": dense_share(grid, films, breast, valid_breast & not_muscle),
        "wall_right": wall_right,
        "blank": stretch.is_uniform,
    }
