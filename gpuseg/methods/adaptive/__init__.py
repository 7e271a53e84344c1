"""`adaptive_kmeans`: two-means tile by tile, for scattered objects under uneven illumination.

It has two modes, `blended` and `independent`. `resizing` lets either run at another size.
"""

from dataclasses import replace
from functools import partial
from typing import Any

from ...core.batch import Batch
from ...core.result import Segmentation
from ...core.signatures import one_result_per_input
from ..clustering.foreground import check_colour
from ..masking import MaskMethod, find_masks
from ..targets import search
from .blended import search_request
from .independent import fill_masks_by_tile
from .options import AdaptiveOptions
from .resizing import at_size, cost_at_size


@one_result_per_input
def adaptive_kmeans(
    images: Any,
    *,
    tile: int | tuple[int, int] | None = None,
    grid: int | tuple[int, int] | None = None,
    independent: bool = False,
    resize: int | tuple[int, int] | None = None,
    max_iter: int | None = None,
    color_space: str = AdaptiveOptions.color_space,
    foreground: str = AdaptiveOptions.foreground,
    roi: Any = None,
    channel_axis: int | str | None = "auto",
    device: str = "auto",
) -> Segmentation | list[Segmentation]:
    """Find plants, cells, ink and the like under uneven light, by two-means in overlapping tiles.

    It guesses what an image shows as `segment` does, though never a subject, and the options below limit the
    guess. Each tile clusters its pixels' contrast with a local background, and its threshold is blended
    into its neighbours'. A tile of pure background is not split.

    Parameters
    ----------
    tile, grid : int or (rows, columns), optional
        The size of a tile in pixels, or the number of tiles along each side. A good tile is about twice as
        wide as the objects. Blended tiles are square, with the area asked for.
    independent : bool
        Cluster each tile on its own with `kmeans`, and paste the masks together (by default, 2 x 2 tiles).
        `independent=True, foreground="center", resize=474` is the method of Abdullah, Hambali and Jamil,
        where the class of each tile's centre pixel is the object.
    resize : int or (rows, columns), optional
        Fit at this size. Masks keep the input's.
    max_iter : int, optional
        Iterations of two-means in each tile. Blended tiles start close to their solution, and by default take
        at most two.
    color_space : "lab", "ab" or "gray"
        "ab" always clusters by tint, and "gray" never does. Independent tiles also take "rgb" and "raw".
    images, foreground, roi, channel_axis, device
        As for `threshold`, except that "auto" is bright or dark as the guessed target is.

    Returns
    -------
    `Segmentation`, or a list of them, as from `segment`.

    Examples
    --------
    >>> import numpy as np
    >>> page = np.linspace(90, 250, 96) * np.ones((64, 1))
    >>> page[30:34, 8:88] *= 0.4
    >>> np.flatnonzero(adaptive_kmeans(page).mask.any(1)).tolist()
    [30, 31, 32, 33]
    """
    options = AdaptiveOptions(
        tile=tile,
        grid=grid,
        independent=independent,
        resize=resize,
        max_iter=max_iter,
        color_space=color_space,
        foreground=foreground,
    )
    return find_masks(
        images, options, _mask_method(options), roi=roi, channel_axis=channel_axis, device=device
    )


def _mask_method(options: AdaptiveOptions) -> MaskMethod:
    def cost(batch: Batch) -> int:
        check_colour(batch, options.foreground_choice)
        return search.bytes_per_pixel(batch)

    if options.independent:
        method = MaskMethod(
            fill_masks=partial(fill_masks_by_tile, options),
            cost=cost,
            n_iter=options.per_tile.iteration_limit(1),
        )
    else:
        method = replace(search.mask_method(search_request(options)), cost=cost)
    if shape := options.resize_shape:
        return replace(
            method, fill_masks=at_size(method.fill_masks, shape), cost=partial(cost_at_size, cost, shape)
        )
    return method
