"""Find the breast, and measure how much of it is dense. Both methods are gpuseg's own.

Films and masks are (n, rows, columns), on the `grid` that is given with them.
"""

from ...kernels.language import Array, count_parts
from ...kernels.mammogram import breast as kernels
from ...operations.cleaning import clean_masks
from .clusters import FilmClusters
from .grid import FilmGrid

SMOOTHING_SIGMA = 0.8  # mm
N_CLUSTERS = 7  # of which the darkest is the air
EROSION = 4.0  # mm. Tape, scratches and bridges to a label are less than twice as wide, and so vanish.
DILATION = 1.5 * EROSION  # mm
SKIN_MARGIN = 8.0  # mm under the skin, where the breast is dark because it is thin and not because it is fat


def find_breast(grid: FilmGrid, films: Array) -> tuple[Array, Array]:
    """The mask of the largest object that is brighter than air, and its area in square mm.

    The mask is empty if that object is too small or too faint to be a breast.
    """
    backend, n = grid.backend, len(films)
    smoothed, not_air = grid.blur(films, SMOOTHING_SIGMA), grid.empty(n, bool)
    centres = FilmClusters(backend, smoothed, None, "kmeans", N_CLUSTERS).centres
    backend.launch(
        kernels.mask_above_air,
        (n, count_parts(films.size // n)),
        planes=smoothed.reshape(n, -1),
        centres=centres,
        masks=not_air.reshape(n, -1),
    )

    core = clean_masks(backend, grid.erode(not_air, EROSION), keep_largest=True, connectivity=1)
    breast = clean_masks(backend, grid.dilate(core, DILATION, within=not_air), fill_holes=True)
    areas = backend.xp.empty(n)
    backend.launch(
        kernels.measure_or_reject_breast,
        (n, 1),
        masks=breast.reshape(n, -1),
        centres=centres,
        cell_area=grid.cell_size**2,
        areas=areas,
    )
    return breast, areas


def dense_share(grid: FilmGrid, films: Array, breast: Array, tissue: Array) -> Array:
    """(n,): the share of `tissue`, a part of `breast`, that is nearer to the film's white than to its fat.

    Fat is the darker of two clusters. The brighter one cannot stand for dense tissue, because a breast of fat
    alone has one too.
    """
    backend, n = grid.backend, len(films)
    thick_tissue = grid.erode(breast, SKIN_MARGIN, within=tissue)
    shares = backend.xp.empty(n)
    backend.launch(
        kernels.measure_dense_share,
        (n, 1),
        films=films.reshape(n, -1),
        tissue=tissue.reshape(n, -1),
        centres=FilmClusters(backend, films, thick_tissue, "kmeans", 2).centres,
        shares=shares,
    )
    return shares
