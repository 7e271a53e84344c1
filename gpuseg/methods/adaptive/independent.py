"""`adaptive_kmeans(independent=True)`: cut an image into tiles, cluster each alone, and join their masks.

With `foreground="center"`, this is the adaptive K-means of Abdullah, Hambali and Jamil.
"""

from dataclasses import replace
from itertools import product

from ...backends.base import Backend
from ...core import chunking
from ...core.batch import Batch
from ...kernels.language import Array
from ..clustering.fitting import ClusteringJob
from .options import AdaptiveOptions

DEFAULT_GRID = 2, 2


def _runs_of_equal_tiles(length: int, tile_length: int | None, count: int) -> list[tuple[slice, int]]:
    """Divide a side into tiles of `tile_length`, or else into `count` nearly equal ones.

    Tiles then have at most two lengths. Returns, for each, the slice that those tiles cover and the length.
    """
    if tile_length:
        longer, shorter, end = tile_length, length % tile_length, length - length % tile_length
    else:
        shorter, n_longer = divmod(length, min(count, length))
        longer, end = shorter + 1, n_longer * (shorter + 1)
    runs = (slice(0, end), longer), (slice(end, length), shorter)
    return [(run, size) for run, size in runs if run.stop > run.start]


def _as_tiles(array: Array, tile_height: int, tile_width: int) -> Array:
    """(n, H, W, ...) as (n, rows of tiles, columns of tiles, tile_height, tile_width, ...)."""
    n, height, width = array.shape[:3]
    shape = n, height // tile_height, tile_height, width // tile_width, tile_width, *array.shape[3:]
    return array.reshape(shape).swapaxes(2, 3)


def fill_masks_by_tile(
    options: AdaptiveOptions, backend: Backend, batch: Batch, images: slice, limit: int, masks: Array
) -> None:
    """Given its options, a `masking.FillMasks`. All the tiles of one shape are clustered as one batch."""
    xp, piece = backend.xp, batch.load(backend, images)
    pixels = piece.pixels.reshape(*masks.shape, -1)
    by_centre, tile, grid = options.foreground == "center", options.tile_shape, options.grid_shape
    per_tile = replace(options.per_tile, foreground="bright") if by_centre else options.per_tile
    runs = [
        _runs_of_equal_tiles(batch.shape[i], tile and tile[i], (grid or DEFAULT_GRID)[i]) for i in (-2, -1)
    ]
    with chunking.output_buffer(backend, masks) as out:
        for (rows, height), (columns, width) in product(*runs):
            tiles = _as_tiles(pixels[:, rows, columns], height, width)
            valid = [] if piece.valid is None else [piece.valid.reshape(masks.shape)[:, rows, columns]]
            valid = [_as_tiles(each, height, width) for each in valid]
            tiled = replace(
                batch, pixels=xp.ascontiguousarray(tiles), masks=tuple(valid), shape=tiles.shape[:-1]
            )
            job = ClusteringJob(tiled, per_tile)
            chunking.run(backend, [chunking.BatchJob(tiled, job.cost, job)])
            solution = job.solution()
            tile_masks = solution.mask
            if by_centre:  # The object is the class of the tile's centre pixel, if the tile has two classes.
                like_centre = tile_masks == tile_masks[..., height // 2, width // 2, None, None]
                tile_masks = like_centre & (solution.k > 1)[..., None, None]
                tile_masks = tile_masks & valid[0] if valid else tile_masks
            out[:, rows, columns] = tile_masks.swapaxes(2, 3).reshape(len(masks), rows.stop - rows.start, -1)
