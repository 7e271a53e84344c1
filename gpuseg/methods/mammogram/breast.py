"""The breast's outline, and how much of it is dense."""

from ...kernels.language import Array, count_parts
from ...kernels.mammogram import breast as rules
from ...operations.cleaning import clean_masks
from .clusters import Clusters
from .grid import Grid

SMOOTHING = 0.8  # mm
CLUSTERS = 7
NECK = 4.0  # mm: tape, scratches and bridges to a label are less than twice as wide
THIN_RIM = 8.0  # mm under the skin, where the breast is dark because it is thin


def outline(grid: Grid, film: Array) -> tuple[Array, Array]:
    """The largest thing that is brighter than air, and its area. Empty where that cannot be a breast."""
    backend, n = grid.backend, len(film)
    smooth, solid = grid.blur(film, SMOOTHING), grid.empty(n, bool)
    centres = Clusters(backend, smooth, None, "kmeans", CLUSTERS).centres
    backend.run(
        rules.above_air,
        (n, count_parts(film.size // n)),
        smooth.reshape(n, -1),
        centres,
        solid.reshape(n, -1),
    )

    core = clean_masks(backend, grid.eroded(solid, NECK), keep_largest=True, connectivity=1)
    breast = clean_masks(backend, grid.dilated(core, NECK * 1.5, solid), fill_holes=True)
    areas = backend.xp.empty(n)
    backend.run(rules.vet, (n, 1), breast.reshape(n, -1), centres, grid.step**2, areas)
    return breast, areas


def dense_share(grid: Grid, film: Array, breast: Array, tissue: Array) -> Array:
    """The share of the tissue that is nearer to the film's white than to its fat.

    Fat is the darker of two clusters. The brighter one is no guide, since a breast of fat alone has one too.
    """
    backend, n = grid.backend, len(film)
    centres = Clusters(backend, film, grid.eroded(breast, THIN_RIM, tissue), "kmeans", 2).centres
    shares = backend.xp.empty(n)
    backend.run(rules.density, (n, 1), film.reshape(n, -1), tissue.reshape(n, -1), centres, shares)
    return shares
