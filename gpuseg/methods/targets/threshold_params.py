"""Fill the table `params`, from which `kernels.targets.cells.set_thresholds` computes each cell's threshold.

`kernels.targets.tables` says what its columns mean, and `contrast_model` estimates most of them.
"""

import numpy as np

from ...kernels.targets import tables
from ...kernels.targets.smoothing import READ_BACKGROUND, READ_BLURRED, READ_FINE, READ_SHARPNESS
from .contrast_model import ContrastModel
from .geometry import TileGeometry
from .pyramid import Pyramid
from .recipes import RecipeGroups
from .statistics import TINY, SortedRows, otsu_classes

MIN_ROUNDING_STEPS = 0.6  # The floor is at least this many rounding steps of the pixels.
# The floor is also at least this share of the scene's range, below which nothing is visible.
MIN_RANGE_SHARE = 0.012
MAX_SPECK_RISE = 0.6  # Against specks, the floor rises by at most this share of the object contrast.
IN_FOCUS = 0.7  # An edge that has this share of the objects' typical sharpness is in focus.
SURE_INK = 0.85  # Whatever has this share of the darkest ink's contrast is ink, even if it is blurred.
EDGE_SLOPE_FACTOR = 1.6  # At the image's edge, the background may rise by this many times its median slope.


def estimate_params(
    pyramid: Pyramid, groups: RecipeGroups, geometry: TileGeometry, readings: np.ndarray
) -> tuple[np.ndarray, list[ContrastModel]]:
    """The `params` on the host, and a model for each group. `readings` is from `Pyramid.read_at_sample`."""
    sample, background = pyramid.scene.sample, readings[READ_BACKGROUND]
    params = np.zeros((pyramid.n, tables.PARAM_COLUMNS), np.float32)
    params[:, tables.POLARITY], params[:, tables.CEILING] = geometry.polarity, np.inf
    params[:, tables.BLACK_LEVEL] = -sample.black
    # A dark background is not shade for light ink.
    params[geometry.polarity > 0, tables.BLACK_LEVEL] = np.inf
    params[:, tables.EDGE_RISE] = (
        EDGE_SLOPE_FACTOR * _median_slope(background, sample.side) / pyramid.scene.sizes
    )
    params[:, tables.EDGE_RISE] *= 2.0 ** geometry.table[:, tables.CELL_LEVEL]  # from per pixel to per cell
    pixel, fine, blurred = (
        params[:, tables.POLARITY, None] * values - background
        for values in (pyramid.clipped.values, readings[READ_FINE], readings[READ_BLURRED])
    )
    invisible = np.maximum(
        MIN_ROUNDING_STEPS * sample.rounding_step, MIN_RANGE_SHARE * pyramid.clipped.extents.sum(0)
    )
    models = []
    for recipe, members in groups:
        model = ContrastModel(
            recipe, pixel[members], fine[members], blurred[members], sample.median_brightness[members]
        )
        min_floor = np.maximum(invisible, recipe.min_weber_contrast * sample.median_brightness)
        model.floor = np.maximum(model.floor, min_floor[members])
        models.append(model)
        params[members, tables.OFFSET], params[members, tables.FLOOR] = model.offset, model.floor
        params[members, tables.THRESHOLD_FRACTION] = model.threshold_fraction
        params[members, tables.SLOPE_FACTOR] = model.slope_factor
        params[members, tables.SPECK_FLOOR] = np.minimum(
            recipe.speck_floor_sigmas * model.sigma, MAX_SPECK_RISE * model.object_contrast + model.floor
        )
        params[members, tables.FINE_WEIGHT] = np.minimum(model.smoothing, 1)
        params[members, tables.BLUR_WEIGHT] = np.maximum(model.smoothing - 1, 0)
        if recipe.blur_penalty:
            sharpness = SortedRows(readings[READ_SHARPNESS][members]).even_quantiles(256)
            params[members, tables.SHARPNESS_SCALE] = 1 / (
                IN_FOCUS * otsu_classes(sharpness).upper_mean + TINY
            )
            # Shade is judged against the lit paper, which may be the smaller part of the page.
            lit = SortedRows(sample.brightness[members, ::3]).quantile(0.8) - sample.black[members]
            params[members, tables.BRIGHTNESS_SCALE] = 1 / (np.maximum(lit, 0) + TINY)
            params[members, tables.BLUR_PENALTY] = recipe.blur_penalty * model.object_contrast
            params[members, tables.CEILING] = np.maximum(SURE_INK * model.top_contrast, 2 * model.floor)
    return params, models


def _median_slope(background: np.ndarray, side: int) -> np.ndarray:
    """How much the (n, points) background would change across the whole picture, at its median slope."""
    grid = background.reshape(-1, side, side)[:, ::4, ::4]
    rises = abs(grid[:, 1:, 1:] - grid[:, :-1, 1:]) + abs(grid[:, 1:, 1:] - grid[:, 1:, :-1])
    return SortedRows(rises).quantile(0.5) * side / 4
