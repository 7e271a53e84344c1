"""`split`: separate the touching objects of masks, and number them.

The device cuts each mask into the basins of its distance transform (`watershed`). The host then decides which
basins make one object (`merging`), and the device paints the objects' numbers.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from ...backends import backend_of
from ...backends.base import Backend
from ...core import chunking, validation
from ...core.batch import Batch
from ...core.containers import has_containers
from ...core.containers.masks import transform
from ...core.inputs import is_list
from ...core.result import Segmentation, picture_of
from ...kernels.language import Array
from ..cleaning import as_mask
from ..regions.border import NO_GAPS, Gaps, gaps_of
from ..sampling_grid import Grid, grid_of
from .merging import number_objects
from .watershed import find_basins, paint, without_pinholes

BYTES_PER_PIXEL = 20  # of working memory
CPU_CHUNK_PIXELS = 1 << 18  # Fewer would not repay the NumPy calls that each chunk takes.


@overload
def split(masks: Sequence[Sequence[float]], **keywords: Any) -> NDArray[np.int32]: ...  # type: ignore[overload-overlap]
@overload
def split(masks: list[Any] | tuple[Any, ...], **keywords: Any) -> list[NDArray[np.int32]]: ...  # type: ignore[overload-overlap]
@overload
def split(masks: object, **keywords: Any) -> NDArray[np.int32]: ...
def split(  # type: ignore[misc]
    masks: Any,
    *,
    volume: bool = False,
    pixel_size: Any = None,
    min_size: int | None = None,
    drop_border: bool = False,
    device: str = "auto",
) -> Any:
    """Cut touching objects apart at the waists between them, and give each a number.

    This is a watershed of the distance from the background. How narrow a waist must be follows from the size
    of each image's typical object, so there is nothing to tune. Every device gives the same labels.

    Parameters
    ----------
    masks : bool array (..., H, W), `Segmentation`, or list of them. In other types, nonzero is foreground.
    volume : objects extend through each (Z, H, W) stack, or through each volume of a `Picture`'s stack.
    pixel_size : (y, x) or (z, y, x). Only the proportions matter. By default, the scale of the `Picture` that
        a `Segmentation` was made from.
    min_size : leave out objects of fewer pixels; 0 keeps all. By default, specks and threads that are much
        thinner and smaller than the typical object are left out, but not compact ones.
    drop_border : leave out the objects that are `on_border`, as `regions` defines it. Only a
        `Segmentation` knows the edges of no-data, a roi or a frame; an array has just its own.
    device : "auto", "cpu", "cuda" or "cuda:N".

    Returns
    -------
    int32 labels of the masks' shape, on their device: 0 for the background, and from 1 in each image, in
    reading order. `regions` measures them.

    Examples
    --------
    >>> y, x = np.mgrid[:30, :50]
    >>> discs = (np.hypot(y - 15, x - 16) < 10) | (np.hypot(y - 15, x - 33) < 10)
    >>> split(discs)[15, 10::10].tolist()
    [1, 1, 2, 2]
    """
    volume, drop_border = validation.boolean("volume", volume), validation.boolean("drop_border", drop_border)
    min_size = None if min_size is None else validation.integer("min_size", min_size, 0)
    if has_containers(masks):
        again = partial(
            split,
            volume=volume,
            pixel_size=pixel_size,
            min_size=min_size,
            drop_border=drop_border,
            device=device,
        )
        return transform(again, masks, np.int32, volume)
    items = masks if is_list(masks) else [masks]
    arrays = [as_mask(item) for item in items]
    grids = [grid_of(m.shape, picture_of(i), volume, pixel_size) for m, i in zip(arrays, items, strict=True)]
    gaps = [gaps_of(i) if drop_border and isinstance(i, Segmentation) else NO_GAPS for i in items]
    labels, _ = split_masks(arrays, grids, gaps, min_size=min_size, drop_border=drop_border, device=device)
    return labels if is_list(masks) else labels[0]


def split_masks(
    masks: list[Array],
    grids: list[Grid],
    gaps: list[Gaps],
    *,
    min_size: int | None,
    drop_border: bool,
    device: str,
) -> tuple[list[Array], int]:
    """`split` for bool arrays, and the count of debris. Single masks that are alike share a batch."""
    debris: list[int] = []

    def process(
        batch: Batch, grid: Grid, gaps: Gaps, out: Array, backend: Backend, chunk: slice, _: int
    ) -> None:
        pixels = batch.load(backend, chunk).pixels.reshape(-1, *grid.shape[1:])
        basins = find_basins(backend, without_pinholes(pixels), grid.proportions)
        gaps = gaps.from_plane(chunk.start * grid.depth)
        numbers, n_debris = (
            number_objects(basins, min_size, drop_border, gaps) if len(basins.peaks) else (None, 0)
        )
        with chunking.output_buffer(backend, out[chunk]) as labels:
            labels.fill(0)
            if numbers is not None:
                paint(backend, basins, numbers, labels)
                labels *= pixels
        debris.append(n_debris)

    groups = defaultdict(list)
    results: list[Any] = [None] * len(masks)
    for i, (mask, grid) in enumerate(zip(masks, grids, strict=True)):
        groups[(grid, backend_of(mask)) if grid.shape[0] == 1 and not gaps[i] else i].append(i)
    jobs = []
    for group in groups.values():
        grid, home = grids[group[0]], backend_of(masks[group[0]])
        # A batch has images of rows and columns, so a volume's planes are laid one below the other.
        tall = (math.prod(grid.shape[1:-1]), grid.shape[-1])
        count = len(group) * grid.shape[0]
        with home.current():
            out = home.xp.empty((count, *grid.shape[1:]), np.int32)
            pixels = [masks[i].reshape(grid.shape[0], *tall, 1) for i in group]
        for i, labels in zip(group, out.reshape(len(group), *grid.shape), strict=True):
            results[i] = labels.reshape(masks[i].shape)
        if out.size:
            images = [each[0] for each in pixels] if len(group) > 1 else pixels[0]
            batch = Batch(images, (), (count, *tall), np.dtype(bool), channels=1, alpha=False, peak=None)
            jobs.append(
                chunking.BatchJob(
                    batch,
                    BYTES_PER_PIXEL,
                    partial(process, batch, grid, gaps[group[0]], out),
                    CPU_CHUNK_PIXELS,
                )
            )
    chunking.run(chunking.pick_backend(device, [job.batch for job in jobs], "colour"), jobs, device)
    return results, sum(debris)
