"""Tiles that know nothing of each other: cut, cluster each with `kmeans`, choose its side, paste."""

from dataclasses import replace
from itertools import product

from ...backends.base import Backend
from ...core import chunking
from ...core.batch import Batch
from ...kernels.language import Array
from ..clustering.fitting import ClusteringJob
from .options import AdaptiveOptions


def stretches(length: int, tile: int | None, count: int) -> list[tuple[slice, int]]:
    """A side as at most two stretches of equal tiles, each with its tiles' length."""
    if tile:
        size, rest, end = tile, length % tile, length - length % tile
    else:
        rest, longer = divmod(length, min(count, length))
        size, end = rest + 1, longer * (rest + 1)
    return [
        (part, side)
        for part, side in ((slice(0, end), size), (slice(end, length), rest))
        if part.stop > part.start
    ]


def as_tiles(array: Array, tall: int, wide: int) -> Array:
    """(n, H, W, ...) as (n, rows of tiles, columns of tiles, tall, wide, ...)."""
    n, height, width = array.shape[:3]
    return array.reshape(n, height // tall, tall, width // wide, wide, *array.shape[3:]).swapaxes(2, 3)


def mark(
    options: AdaptiveOptions,
    backend: Backend,
    batch: Batch,
    images: slice,
    limit: int,
    masks: Array,
) -> None:
    xp, piece = backend.xp, batch.load(backend, images)
    pixels = piece.pixels.reshape(*masks.shape, -1)
    by_centre, tile, grid = options.foreground == "center", options.tile_shape, options.grid_shape
    per_tile = replace(options.per_tile, foreground="bright") if by_centre else options.per_tile
    sides = [stretches(batch.shape[i], tile and tile[i], (grid or (2, 2))[i]) for i in (-2, -1)]
    with chunking.output_buffer(backend, masks) as out:
        for (rows, tall), (columns, wide) in product(*sides):
            tiles = as_tiles(pixels[:, rows, columns], tall, wide)
            valid = [] if piece.valid is None else [piece.valid.reshape(masks.shape)[:, rows, columns]]
            valid = [as_tiles(each, tall, wide) for each in valid]
            tiled = replace(
                batch, pixels=xp.ascontiguousarray(tiles), masks=tuple(valid), shape=tiles.shape[:-1]
            )
            job = ClusteringJob(tiled, per_tile)
            chunking.run(backend, [chunking.BatchJob(tiled, job.cost, job)])
            result = job.solution()
            found = result.mask
            if by_centre:
                found = (found == found[..., tall // 2, wide // 2, None, None]) & (result.k > 1)[
                    ..., None, None
                ]
                found = found & valid[0] if valid else found
            out[:, rows, columns] = found.swapaxes(2, 3).reshape(len(masks), rows.stop - rows.start, -1)
