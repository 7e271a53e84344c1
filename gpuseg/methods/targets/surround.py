"""Find what surrounds one image's scene: straight *strips*, such as frames and banners, or a *fill*.

A fill lies around a convex *field*, such as a round field of view, a rotated picture or a page on a desk.
Any surround has one value, meets the edge of the picture, and ends abruptly. So does the plain background of
one large object, and so a noisy surround counts only if what it encloses has scattered objects of its own.
The tests are gpuseg's own.

Throughout, `grid` is the (side, side) brightness at the lattice's points within `box`, and `value_range` is
the range of that brightness. Values are in the image's own units.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from .lattice import points_in
from .statistics import valid_quantile

ReadBrightness: TypeAlias = Callable[[np.ndarray, np.ndarray], np.ndarray]  # at arrays of rows and columns
Box: TypeAlias = tuple[int, int, int, int]  # top, left, height and width

FILL_TOLERANCE = 0.03  # Values within this share of the image's range from a surround's may belong to it.
MAX_STRIP_DEPTH = 0.45  # as a share of the image
EDGE_BLUR = 8  # Compression or resizing may smear a surround's edge over this many pixels.
RINGING = 0.12  # Compression may make a strip vary by this share of the step at its edge.
MAX_PAPER_VARIATION = 0.2  # as a share of the step from a desk up to the paper
MAX_LETTERING_SHARE = 0.03  # Lettering on a fill takes at most this share of the picture.
N_RAYS, RAY_STEPS = 128, 40  # The edge of a field is sought along this many rays, at this many points each.
# The blur of that edge is measured at so many points, which are this share of the lattice's spacing apart.
SOFT_EDGE_STEPS, SOFT_EDGE_STEP = 20, 0.4
SOFT_EDGE_MARGIN = 1.3  # A blurred edge flattens towards its top, so it ends later than its slope suggests.


class Fill(NamedTuple):
    """The brightness of a surround."""

    value: float
    noise: float  # Three in four of its pixels lie this close to `value`. NaN for a camera's dark surround.
    tolerance: float

    def matches(self, values: np.ndarray) -> np.ndarray:
        return abs(values - self.value) <= self.tolerance


def _estimate_fill(values: np.ndarray, value_range: float) -> Fill:
    """The fill to which most of `values` would belong."""
    value = valid_quantile(values)
    deviations = abs(values - value)
    noise = valid_quantile(deviations[deviations <= 3 * FILL_TOLERANCE * value_range], 0.75)
    return Fill(value, noise, min(3 * noise, 3 * FILL_TOLERANCE * value_range))


def has_scattered_objects(grid: np.ndarray) -> bool:
    """Whether isolated points stand out all over a grid, as colonies do and one bone does not."""
    noise = valid_quantile(abs(np.diff(grid)))
    rows, columns = np.nonzero(abs(2 * grid[:, 1:-1] - grid[:, :-2] - grid[:, 2:]) > 10 * noise)
    all_rows, all_columns = np.nonzero(grid == grid)
    return len(rows) > 0 and rows.std() > 0.45 * all_rows.std() and columns.std() > 0.45 * all_columns.std()


def has_lettering(grid: np.ndarray, points: np.ndarray, inner: Box, value_range: float) -> bool:
    """Whether points stand out in the strips above and below `inner`. `points` are those of the grid."""
    (rows, columns), (top, left, height, width) = points, inner
    beside = (columns >= left) & (columns < left + width)
    strips = grid[beside & (rows < top - EDGE_BLUR)], grid[beside & (rows >= top + height + EDGE_BLUR)]
    return any((abs(strip - valid_quantile(strip)) > value_range / 3).sum() > 3 for strip in strips)


def is_flat(grid: np.ndarray) -> bool:
    return not valid_quantile(grid, 0.998) > valid_quantile(grid, 0.002)


def box_within_strips(
    read: ReadBrightness, box: Box, grid: np.ndarray, value_range: float, rounding_step: float
) -> tuple[Box, bool]:
    """`box` without the strips along its sides, and whether those strips were all free of noise."""
    top, left, height, width = box
    rows, columns = np.arange(top, top + height), np.arange(left, left + width)
    # For each side: the grid, turned so that this side is on top, and the image's lines from there inwards.
    sides = [(grid, rows), (grid[::-1], rows[::-1]), (grid.T, columns), (grid.T[::-1], columns[::-1])]
    depths, noiseless, inner = [], True, slice(len(grid) // 8, -len(grid) // 8)
    for side, (turned, lines) in enumerate(sides):
        # Find roughly where the strip ends on the grid, after which few points match its value.
        fill, crossing_lines = _estimate_fill(turned[0], value_range), columns if side < 2 else rows
        shares = fill.matches(turned[: int(MAX_STRIP_DEPTH * len(grid)) + 2, inner]).mean(1)
        end = int((shares - 0.4).cumsum().argmax()) + 1
        if shares[0] < 0.5 or end == len(shares) or shares[end : end + 3].mean() > 0.3:
            depths.append(0)
            continue
        # Then read every line of the image around that place.
        first = max(end - 2, 0) * len(lines) // len(grid)
        near = lines[first : (end + 3) * len(lines) // len(grid) + 2 * EDGE_BLUR]
        along = crossing_lines[(np.linspace(0.1, 0.9, 48) * len(crossing_lines)).astype(int)]
        places = np.broadcast_arrays(near[:, None], along)
        depth = _strip_depth(read(*places[:: 1 if side < 2 else -1]), fill, rounding_step)
        depths.append(first + depth if depth else 0)
        noiseless &= not depth or fill.noise == 0
    above, below, before, after = depths
    if above + below >= height or before + after >= width:
        return box, True
    return (top + above, left + before, height - above - below, width - before - after), noiseless


def _strip_depth(lines: np.ndarray, fill: Fill, rounding_step: float) -> int:
    """How many of these (lines, points) belong to a strip that ends among them in a straight edge, or 0."""
    deviations = np.sort(np.nan_to_num(abs(lines - fill.value)), 1)
    typical, largest = deviations[:, deviations.shape[1] // 2], deviations[:, -4]
    # Compression makes a strip ring before its edge, though by far less than the scene differs from it.
    in_strip = deviations <= max(fill.tolerance, RINGING * valid_quantile(typical[-EDGE_BLUR:], 0))
    end = int((in_strip.mean(1) - 0.3).cumsum().argmax()) + 1
    step = valid_quantile(typical[end : end + EDGE_BLUR], 0.7)
    if not step > max(2.5 * rounding_step, 2 * fill.tolerance):  # A gentle slope has rounding steps too.
        return 0
    if largest[max(end - 2, 0) : end].min() > 0.3 * step:  # Lettering never reaches a banner's last lines.
        return 0
    return end + int((typical[end : end + EDGE_BLUR] > 0.6 * step).argmax())


def hull_spans(rows: np.ndarray, columns: np.ndarray, wanted_rows: np.ndarray) -> np.ndarray:
    """(2, len(wanted_rows)): where each row enters and leaves the points' convex hull; NaN if it misses it.

    Each side of the hull is found by the monotone chain algorithm of Andrew (1979).
    """
    ends = []
    for sign in (1, -1):
        chain: list[tuple[float, float]] = []
        for y, x in sorted(zip(rows.tolist(), (sign * columns).tolist(), strict=True)):
            if chain and y == chain[-1][0]:
                continue
            while len(chain) > 1:
                (y0, x0), (y1, x1) = chain[-2:]
                if (x1 - x0) * (y - y0) < (x - x0) * (y1 - y0):
                    break
                chain.pop()
            chain.append((y, x))
        ys, xs = np.transpose(chain)
        ends.append(sign * np.interp(wanted_rows, ys, xs, left=np.nan, right=np.nan))
    return np.array(ends)


def field_spans(
    read: ReadBrightness, box: Box, grid: np.ndarray, value_range: float, near_black: float
) -> np.ndarray | None:
    """(2, rows of the box): the first and last column of a convex field within a fill; None if there is none.

    Rows that miss the field are NaN. A fill below `near_black` may be a camera's dark surround.
    """
    # The fill is the value of the corner that the most of the border shares.
    border = np.concatenate([grid[0], grid[-1], grid[:, 0], grid[:, -1]])
    corners = [grid[0, 0], grid[0, -1], grid[-1, 0], grid[-1, -1]]
    like_corners = [abs(border - corner) <= FILL_TOLERANCE * value_range for corner in corners]
    fill = _estimate_fill(border[max(like_corners, key=np.sum)], value_range)
    # Stray light makes a camera's dark surround uneven, and there may be an exact fill around that.
    uneven = (fill.value < grid) & (grid <= near_black) if fill.noise == 0 else np.ones(grid.shape, bool)
    if fill.value <= near_black and uneven.mean() > 0.03:
        dark = Fill(0, np.nan, min(max(2 * fill.value, 4 * FILL_TOLERANCE * value_range), 2 * near_black))
        if (spans := _spans_within_fill(read, box, grid, dark, near_black)) is not None:
            return spans
    if (spans := _spans_within_fill(read, box, grid, fill, near_black)) is not None or fill.noise == 0:
        return spans
    # A desk has texture and shadows, so it needs a wider tolerance. It is still far darker than a page on it.
    centre = slice(len(grid) * 5 // 16, len(grid) * 11 // 16)
    page = grid[centre, centre]
    step = valid_quantile(page) - fill.value
    if (
        step > 2 * fill.tolerance
        and valid_quantile(page, 0.8) - valid_quantile(page, 0.4) < MAX_PAPER_VARIATION * step
    ):
        desk = fill._replace(tolerance=step / 2)
        return _spans_within_fill(read, box, grid, desk, near_black, may_be_round=False)
    return None


def _main_region(inside: np.ndarray) -> np.ndarray:
    """A (side, side) mask of the points that are not fill, less specks of noise and lettering on the fill."""
    votes = np.pad(inside.view(np.uint8), 1, "edge")  # for a 3 x 3 majority filter
    votes = votes[:-2] + votes[1:-1] + votes[2:]
    inside = votes[:, :-2] + votes[:, 1:-1] + votes[:, 2:] > 4
    # Lettering lies apart from the field, so the way to it from the fullest row or column crosses the fill.
    reached = np.zeros_like(inside)
    for points, out in (inside, reached), (inside.T, reached.T):
        start = points.sum(1).argmax()
        out[start:] |= np.logical_and.accumulate(points[start:])
        out[start::-1] |= np.logical_and.accumulate(points[start::-1])
    return reached if inside.sum() - reached.sum() < MAX_LETTERING_SHARE * inside.size else inside


def _is_quadrilateral(hull: np.ndarray) -> bool:
    """Whether four extreme points of a convex mask, in directions at right angles, span nearly all of it."""
    points = np.argwhere(hull)
    angles = np.radians(np.arange(0, 90, 15)[:, None] + np.arange(0, 360, 90))
    corners = points[(points @ np.stack([np.sin(angles), np.cos(angles)], 1)).argmax(1)]
    # A quadrilateral's area is half the cross product of its diagonals.
    (a, b), (c, d) = (corners[:, 2] - corners[:, 0]).T, (corners[:, 3] - corners[:, 1]).T
    return bool(abs(a * d - b * c).max() / 2 > 0.85 * len(points))


def _ends_abruptly(grid: np.ndarray, hull: np.ndarray, fill: Fill) -> bool:
    """Whether the brightness has a step at the edge of a mask, unlike a page that darkens outwards."""
    steps = [
        abs(values[3:] - values[:-3])[points[3:] != points[:-3]]
        for values, points in ((grid, hull), (grid.T, hull.T))
    ]
    contrast = abs(valid_quantile(grid[hull]) - fill.value)
    # This is large if a shaded part of the page has been taken for fill.
    variation_outside = valid_quantile(abs(grid[~hull] - fill.value), 0.9)
    return valid_quantile(np.concatenate(steps), 0.25) > max(contrast / 2, 2.5 * variation_outside)


def _spans_within_fill(
    read: ReadBrightness, box: Box, grid: np.ndarray, fill: Fill, near_black: float, may_be_round: bool = True
) -> np.ndarray | None:
    """As `field_spans`, for a given fill."""
    side, (_, _, height, width) = len(grid), box
    # What is not fill must be convex, which means that it takes up most of its own hull.
    inside = ~fill.matches(grid) & (grid == grid)
    n_inside, inside = inside.sum(), _main_region(inside)
    (lines,) = np.nonzero(inside.sum(1) > 2)
    if len(lines) < 4 or inside.mean() > 0.995:
        return None
    first, last = inside[lines].argmax(1), side - 1 - inside[lines, ::-1].argmax(1)
    spans = hull_spans(np.r_[lines, lines], np.r_[first, last], np.arange(side))
    hull = (np.arange(side) >= spans[0, :, None]) & (np.arange(side) <= spans[1, :, None])
    n_spanned = (last - first + 1).sum()
    if n_inside < 0.8 * hull.sum() or n_spanned < 0.93 * hull.sum():
        return None

    rows, columns = (places.reshape(side, side) for places in points_in(box, side))
    interior = np.full_like(grid, np.nan)  # the brightness at least two points inside the hull
    eroded = hull[2:-2, :-4] & hull[2:-2, 4:] & hull[:-4, 2:-2] & hull[4:, 2:-2]
    interior[2:-2, 2:-2][eroded] = grid[2:-2, 2:-2][eroded]
    hull_height, hull_width = np.ptp(rows[hull]) + height / side, np.ptp(columns[hull]) + width / side
    share_of_own_box = hull.mean() * height * width / (hull_height * hull_width)
    relative_size = min(hull_height, hull_width) / min(height, width)
    is_round = (
        abs(share_of_own_box - np.pi / 4) < 0.035
        and abs(hull_height / hull_width - 1) < 0.06
        and relative_size > 0.6
    )
    is_rectangle = hull.sum() > 0.97 * hull.any(0).sum() * hull.any(1).sum()
    if fill.noise == 0:  # An exact fill was put there by software.
        has_field_shape = relative_size > 0.85 or (is_round and fill.value <= near_black) or is_rectangle
        is_field = has_field_shape and not is_flat(interior)
    elif np.isnan(fill.noise):  # A camera's dark surround varies far less than its field.
        outside = grid[~hull]
        outer_range = valid_quantile(outside, 0.9) - valid_quantile(outside, 0.1)
        inner_range = valid_quantile(interior, 0.99) - valid_quantile(interior, 0.01)
        is_field = relative_size > 0.85 and 3 * outer_range < inner_range and n_spanned > 0.98 * hull.sum()
    else:  # A noisy fill is a table, if a dish or a sheet with objects on it lies there.
        is_sheet = hull.mean() > 0.2 and _is_quadrilateral(hull) and _ends_abruptly(grid, hull, fill)
        is_field = ((is_round and may_be_round) or is_sheet) and has_scattered_objects(interior)
    return _trace_outline(read, box, rows[hull], columns[hull], side, fill) if is_field else None


def _trace_outline(
    read: ReadBrightness, box: Box, rows: np.ndarray, columns: np.ndarray, side: int, fill: Fill
) -> np.ndarray:
    """The spans of the field that holds these lattice points, refined along rays from its centre."""
    top, left, height, width = box
    points = np.stack([rows, columns]).astype(np.float64)
    centre, spacing = points.mean(1), np.array([height, width]) / side
    # Each ray aims at the outermost point of its sector, so that every corner gets one. Distances are in
    # units of the lattice's spacing.
    offsets = (points - centre[:, None]) / spacing[:, None]
    sectors = (np.arctan2(*offsets) / (2 * np.pi) * N_RAYS).astype(int) + (offsets[0] >= 0)
    radii = np.hypot(*offsets)
    order = np.lexsort((radii, sectors))
    farthest = order[np.r_[np.diff(sectors[order]) != 0, True]]
    farthest = farthest[radii[farthest] > 0]
    directions = offsets[:, farthest] / radii[farthest] * spacing[:, None]
    # Walk inwards across that point, and stop at the first pixel that is clearly not fill.
    inwards = np.linspace(2.5, -2.5, RAY_STEPS)
    places = centre[:, None, None] + directions[..., None] * (radii[farthest, None] + inwards)
    limits = np.array([[top, left], [top + height - 1, left + width - 1]])[..., None, None]
    places = np.rint(places.clip(*limits)).astype(np.intp)
    deviations = np.nan_to_num(abs(read(*places) - fill.value))
    in_field = np.median(deviations[:, -RAY_STEPS // 4 :], 1, keepdims=True)
    entered = deviations > np.maximum(0.6 * in_field, fill.tolerance)
    steps = np.where(entered.any(1), entered.argmax(1), RAY_STEPS // 2)
    edges = places[:, np.arange(len(deviations)), steps]
    # Move in a little further, past the blur at the field's edge, unless that is the picture's own edge.
    inward, blur = -directions / np.hypot(*directions) * (steps > 0), 2 + min(height, width) / 400
    lines = np.arange(top, top + height)
    inner = edges + inward * blur
    spans = hull_spans(inner[0], inner[1], lines)
    # A field stop may be out of focus. Any other shape may be an object, which keeps its rim.
    if circle := _circle_through(edges[:, steps > 0]):
        depths = np.arange(-1, SOFT_EDGE_STEPS) * max(spacing.min() * SOFT_EDGE_STEP, 1)
        places = np.rint((edges[..., None] + inward[..., None] * depths).clip(*limits)).astype(np.intp)
        profile = np.nan_to_num(abs(read(*places[:, steps > 0]) - fill.value)).mean(0)
        if softness := _steps_of_soft_edge(profile) * depths[2]:
            row, column, radius = circle
            with np.errstate(invalid="ignore"):  # The rows that miss the circle get NaN.
                reach = np.sqrt((radius - blur - softness) ** 2 - (lines - row) ** 2)
            spans = np.array([np.maximum(spans[0], column - reach), np.minimum(spans[1], column + reach)])
    return spans


def _circle_through(points: np.ndarray) -> tuple[float, float, float] | None:
    """The row and column of the centre, and the radius, if most of the (2, n) points lie on a circle.

    This is the algebraic fit of Kåsa (1976).
    """
    if points.shape[1] < N_RAYS // 8:
        return None
    mean = points.mean(1, keepdims=True)
    offsets = points - mean
    centre = np.linalg.pinv(offsets @ offsets.T) @ offsets @ (offsets**2).sum(0) / 2 + mean[:, 0]
    radii = np.hypot(*(points - centre[:, None]))
    radius = valid_quantile(radii)
    return (
        (centre[0], centre[1], radius) if valid_quantile(abs(radii - radius), 0.75) < 0.02 * radius else None
    )


def _steps_of_soft_edge(profile: np.ndarray) -> float:
    """For how many steps from its second a profile across a field's edge goes on rising; 0 at a sharp edge.

    The first slope is carried on to the field's level, so a vignette, which is far gentler, adds nothing.
    """
    slope, rise = (profile[2] - profile[0]) / 2, np.median(profile[len(profile) // 2 :]) - profile[1]
    goes_on = profile[3] - profile[1] > slope > 0
    return min(SOFT_EDGE_MARGIN * max(rise, 0) / slope, len(profile)) if goes_on else 0
