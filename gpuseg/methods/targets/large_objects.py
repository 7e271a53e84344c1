"""Detect objects that are too large for the opening's window, and so have become part of the background.

Such an object shows in the opening as a plateau: a raised area with a steep edge. Under it, the background
is replaced by a quadratic surface that follows the illumination. The tests are gpuseg's own.
"""

import math

import numpy as np

from ...kernels.targets.tables import SURFACE_COLUMNS, TERM_1
from . import illumination
from .statistics import TINY, SortedRows, steps_along_rows

MIN_TOP_SHARE = 0.6  # At least this share of a plateau lies near its top, whereas a glow falls off gradually.
MAX_GROUND_SHARE = 0.3  # Less of an object's flank than this is bare ground, whereas most of a glow's is.
WAVE_GROUND_SHARE = 0.55  # With this much bare ground on its flanks, a flat top is the crest of uneven light.
MAX_TEXTURE = 0.03  # Beyond the noise, adjacent points on a plain object differ by this share of its height.
MAX_ROUGHNESS = 0.25  # The background around a plateau varies by at most this share of its height.
MAX_WRITTEN_SHARE = 0.03  # If more of a plateau on a page is darker still, it is a stain with writing on it.
MAX_BORDER_SHARE = 0.03  # A plateau that takes more of the picture's border is what the page lies on.


def surfaces_beneath(
    background: np.ndarray, contrasts: np.ndarray, min_contrast: np.ndarray, on_page: bool
) -> np.ndarray:
    """The kernels' `surfaces` for the images that have a large object, and rows of NaN for the others.

    `background` is the opening and `contrasts` are relative to it, both (n, points) at the sample's points.
    A large object has at least the (n,) `min_contrast`. With `on_page` it is a blot of ink, which may have
    any profile, but must keep clear of the border and have no writing on it.
    """
    surfaces, side = np.full((len(background), SURFACE_COLUMNS), np.nan), math.isqrt(background.shape[1])
    # Most images can be ruled out quickly, because their background has no step within a few points.
    all_grids = background.reshape(-1, side, side)
    steps = abs(all_grids[:, :, 3:] - all_grids[:, :, :-3]).reshape(len(background), -1)
    (candidates,) = ((steps > 0.6 * min_contrast[:, None]).sum(1) > 2).nonzero()
    if not len(candidates):
        return surfaces
    grids = all_grids[candidates]
    terms = illumination.fit_to_slopes(grids)
    rises = grids - illumination.on_lattice(terms, side)
    ordered = SortedRows(rises)
    base = ordered.quantile(0.2)
    height = ordered.quantile(0.998) - base
    unit = np.maximum(height, min_contrast[candidates])[:, None, None]
    rises = (rises - base[:, None, None]) / unit  # 0 on the true background, and 1 on top of a plateau
    raised, n_near_top = rises > 0.3, (rises > 0.6).sum((1, 2))
    in_plane = rises + contrasts[candidates].reshape(rises.shape) / unit
    if on_page:
        n_on_border = n_near_top - (rises[:, 1:-1, 1:-1] > 0.6).sum((1, 2))
        written = raised & (in_plane > 1.25)
        is_object = n_on_border < MAX_BORDER_SHARE * 4 * side
        is_object &= written.sum((1, 2)) < MAX_WRITTEN_SHARE * raised.sum((1, 2))
    else:
        is_object = n_near_top > MIN_TOP_SHARE * raised.sum((1, 2))
        is_object &= SortedRows(np.where(raised, np.nan, abs(rises))).quantile(0.9) < MAX_ROUGHNESS
        ground_share = _ground_share_of_flanks(rises, in_plane)
        is_object &= ground_share < WAVE_GROUND_SHARE
        is_plain = (ground_share < MAX_GROUND_SHARE) & _have_no_texture(rises, in_plane)
        is_object |= is_plain
        # Plain objects may differ in brightness, and the plateaus of the dimmer ones must go too.
        height = np.where(is_plain, np.minimum(height, 2 * min_contrast[candidates]), height)
    is_object &= height > min_contrast[candidates]
    terms[:, TERM_1] = base
    surfaces[candidates[is_object]] = np.concatenate([terms, height[:, None]], 1)[is_object]
    return surfaces


def _ground_share_of_flanks(rises: np.ndarray, in_plane: np.ndarray) -> np.ndarray:
    """Where the opening climbs, the share of points that climb with it, as none do at a sharp edge.

    The opening is smoothed, so it shows no flat top where objects are little wider than its window, or differ
    in brightness. The plane itself does. Both are (n, side, side), in plateau heights above the surface.
    """
    on_flank = (rises > 0.15) & (rises < 0.4)
    on_ground = on_flank & (in_plane > rises / 2) & (in_plane < rises + 0.12)
    return (on_ground.sum((1, 2)) + TINY) / (on_flank.sum((1, 2)) + TINY)


def _have_no_texture(rises: np.ndarray, in_plane: np.ndarray) -> np.ndarray:
    """Whether what has raised the opening is as smooth as the background, unlike a clump of small objects."""
    steps = steps_along_rows(in_plane)
    texture, noise = (
        SortedRows(np.where(where[..., 1:] & where[..., :-1], steps, np.nan)).quantile(0.5)
        for where in (rises > 0.3, (rises < 0.15) & (in_plane < 0.3))
    )
    return texture < 1.3 * noise + MAX_TEXTURE
