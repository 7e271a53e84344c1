"""What surrounds one image's scene: straight strips such as frames and banners, and the fill around a field.

A surround has one value, meets the edge of the picture and ends abruptly. So does the plain ground around one
large object, and so a surround that is noisy counts only if what it surrounds holds things of its own.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .sample import points_in

Reader = Callable[[np.ndarray, np.ndarray], np.ndarray]  # the brightness at rows and columns
Box = tuple[int, int, int, int]  # top, left, height and width

LOOSEST = 0.03  # of an image's range: values within this of a surround's may belong to it
DEEPEST = 0.45  # of the image, for one strip
BLURRED = 8  # pixels over which compression or resizing may smear a surround's edge
RINGING = 0.12  # of the step at that edge
EVEN = 0.2  # of the step up from a desk: paper varies by less
LETTERED = 0.03  # of a picture, at most
RAYS, RAY_STEPS = 128, 40  # along which the edge of a field is sought


class Fill(NamedTuple):
    value: float
    noise: float  # the distance from it of three in four of its pixels
    tolerance: float

    def holds(self, values: np.ndarray) -> np.ndarray:
        return abs(values - self.value) <= self.tolerance


def middle(values: np.ndarray, share: float = 0.5) -> float:
    """A quantile of the valid values; NaN if there are none."""
    valid = np.sort(values[values == values])
    return float(valid[int(share * (len(valid) - 0.5))]) if len(valid) else np.nan


def fill_like(values: np.ndarray, spread: float) -> Fill:
    """The fill that most of `values` would be, in an image of this range."""
    value = middle(values)
    gaps = abs(values - value)
    noise = middle(gaps[gaps <= 3 * LOOSEST * spread], 0.75)
    return Fill(value, noise, min(3 * noise, 3 * LOOSEST * spread))


def grain(grid: np.ndarray) -> float:
    return middle(abs(np.diff(grid)))


def holds_things(grid: np.ndarray) -> bool:
    """Whether points stand out all over a lattice, as colonies do and one bone does not."""
    lone = abs(2 * grid[:, 1:-1] - grid[:, :-2] - grid[:, 2:]) > 10 * grain(grid)
    rows, columns = np.nonzero(lone)
    places = np.nonzero(grid == grid)
    return len(rows) > 0 and rows.std() > 0.45 * places[0].std() and columns.std() > 0.45 * places[1].std()


def is_flat(grid: np.ndarray) -> bool:
    return not middle(grid, 0.998) > middle(grid, 0.002)


def without_strips(
    read: Reader, box: Box, grid: np.ndarray, spread: float, quantum: float
) -> tuple[Box, bool]:
    """The box within the strips along its sides, and whether they were all free of noise."""
    top, left, height, width = box
    rows, columns = np.arange(top, top + height), np.arange(left, left + width)
    sides = [(grid, rows), (grid[::-1], rows[::-1]), (grid.T, columns), (grid.T[::-1], columns[::-1])]
    depths, clean, inner = [], True, slice(len(grid) // 8, -len(grid) // 8)
    for side, (turned, lines) in enumerate(sides):
        fill, others = fill_like(turned[0], spread), columns if side < 2 else rows
        shares = fill.holds(turned[: int(DEEPEST * len(grid)) + 2, inner]).mean(1)
        end = int((shares - 0.4).cumsum().argmax()) + 1
        if shares[0] < 0.5 or end == len(shares) or shares[end : end + 3].mean() > 0.3:
            depths.append(0)
            continue
        first = max(end - 2, 0) * len(lines) // len(grid)
        near = lines[first : (end + 3) * len(lines) // len(grid) + 2 * BLURRED]
        along = others[(np.linspace(0.1, 0.9, 48) * len(others)).astype(int)]
        places = np.broadcast_arrays(near[:, None], along)
        depth = _strip_end(read(*places[:: 1 if side < 2 else -1]), fill, quantum)
        depths.append(first + depth if depth else 0)
        clean &= not depth or fill.noise == 0
    above, below, before, after = depths
    if above + below >= height or before + after >= width:
        return box, True
    return (top + above, left + before, height - above - below, width - before - after), clean


def _strip_end(lines: np.ndarray, fill: Fill, quantum: float) -> int:
    """How many of these lines belong to a strip, if it ends among them in a straight edge; else 0."""
    gaps = np.sort(np.nan_to_num(abs(lines - fill.value)), 1)
    typical, largest = gaps[:, gaps.shape[1] // 2], gaps[:, -4]
    # Compression makes a strip ring before its edge, though far less than the scene differs from it.
    near = gaps <= max(fill.tolerance, RINGING * middle(typical[-BLURRED:], 0))
    end = int((near.mean(1) - 0.3).cumsum().argmax()) + 1
    inside = middle(typical[end : end + BLURRED], 0.7)
    # A slow slope also steps by whole levels, and lettering never reaches a banner's last lines.
    if not inside > max(2.5 * quantum, 2 * fill.tolerance):
        return 0
    if largest[max(end - 2, 0) : end].min() > 0.3 * inside:
        return 0
    return end + int((typical[end : end + BLURRED] > 0.6 * inside).argmax())


def convex_spans(rows: np.ndarray, columns: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """(2, len(wanted)): the ends of those rows in the convex hull of some points; NaN outside it."""
    ends = []
    for way in (1, -1):
        chain: list[tuple[float, float]] = []
        for y, x in sorted(zip(rows.tolist(), (way * columns).tolist(), strict=True)):
            if chain and y == chain[-1][0]:
                continue
            while len(chain) > 1:
                (y0, x0), (y1, x1) = chain[-2:]
                if (x1 - x0) * (y - y0) < (x - x0) * (y1 - y0):
                    break
                chain.pop()
            chain.append((y, x))
        ys, xs = np.transpose(chain)
        ends.append(way * np.interp(wanted, ys, xs, left=np.nan, right=np.nan))
    return np.array(ends)


def field(read: Reader, box: Box, grid: np.ndarray, spread: float, black: float) -> np.ndarray | None:
    """(2, rows of the box): the ends of a convex field of view within a fill, if there is one.

    `black` is the level below which a fill may be a camera's dark surround.
    """
    border = np.concatenate([grid[0], grid[-1], grid[:, 0], grid[:, -1]])
    corners = [grid[0, 0], grid[0, -1], grid[-1, 0], grid[-1, -1]]
    nearness = [abs(border - corner) <= LOOSEST * spread for corner in corners]
    fill = fill_like(border[max(nearness, key=np.sum)], spread)
    # Stray light makes a camera's dark surround uneven, and there may be true fill around that.
    uneven = (fill.value < grid) & (grid <= black) if fill.noise == 0 else np.ones(grid.shape, bool)
    if fill.value <= black and uneven.mean() > 0.03:
        dark = Fill(0, np.nan, min(max(2 * fill.value, 4 * LOOSEST * spread), 2 * black))
        if (ends := _within(read, box, grid, dark, black)) is not None:
            return ends
    if (ends := _within(read, box, grid, fill, black)) is not None or fill.noise == 0:
        return ends
    # A desk has its grain and its shadows, but is far from the page on it.
    centre = slice(len(grid) * 5 // 16, len(grid) * 11 // 16)
    page = grid[centre, centre]
    step = middle(page) - fill.value
    if step > 2 * fill.tolerance and middle(page, 0.8) - middle(page, 0.4) < EVEN * step:
        return _within(read, box, grid, fill._replace(tolerance=step / 2), black, may_be_round=False)
    return None


def _main_body(inside: np.ndarray) -> np.ndarray:
    """A lattice's points without the fill's noise, and without any lettering on the fill."""
    votes = np.pad(inside.view(np.uint8), 1, "edge")
    votes = votes[:-2] + votes[1:-1] + votes[2:]
    inside = votes[:, :-2] + votes[:, 1:-1] + votes[:, 2:] > 4
    # Lettering lies apart from the field, so the way to it from the fullest row or column crosses the fill.
    reached = np.zeros_like(inside)
    for points, out in (inside, reached), (inside.T, reached.T):
        start = points.sum(1).argmax()
        out[start:] |= np.logical_and.accumulate(points[start:])
        out[start::-1] |= np.logical_and.accumulate(points[start::-1])
    return reached if inside.sum() - reached.sum() < LETTERED * inside.size else inside


def _has_corners(within: np.ndarray) -> bool:
    """Whether a convex set of a lattice's points has four corners, which then span nearly all of it."""
    points = np.argwhere(within)
    angles = np.radians(np.arange(0, 90, 15)[:, None] + np.arange(0, 360, 90))
    corners = points[(points @ np.stack([np.sin(angles), np.cos(angles)], 1)).argmax(1)]
    (a, b), (c, d) = (corners[:, 2] - corners[:, 0]).T, (corners[:, 3] - corners[:, 1]).T
    return bool(abs(a * d - b * c).max() / 2 > 0.85 * len(points))


def _ends_abruptly(grid: np.ndarray, within: np.ndarray, fill: Fill) -> bool:
    """Whether a lattice steps at the edge of a set of its points, unlike a page that darkens outwards."""
    steps = [
        abs(values[3:] - values[:-3])[points[3:] != points[:-3]]
        for values, points in ((grid, within), (grid.T, within.T))
    ]
    stray = middle(abs(grid[~within] - fill.value), 0.9)  # large if a shaded part of the page is left out
    return middle(np.concatenate(steps), 0.25) > max(abs(middle(grid[within]) - fill.value) / 2, 2.5 * stray)


def _within(
    read: Reader, box: Box, grid: np.ndarray, fill: Fill, black: float, may_be_round: bool = True
) -> np.ndarray | None:
    """As `field`, for a given fill. A camera's dark surround has NaN for its noise."""
    side, (_, _, height, width) = len(grid), box
    inside = ~fill.holds(grid) & (grid == grid)
    solid, inside = inside.sum(), _main_body(inside)
    (lines,) = np.nonzero(inside.sum(1) > 2)
    if len(lines) < 4 or inside.mean() > 0.995:
        return None
    first, last = inside[lines].argmax(1), side - 1 - inside[lines, ::-1].argmax(1)
    hull = convex_spans(np.r_[lines, lines], np.r_[first, last], np.arange(side))
    within = (np.arange(side) >= hull[0, :, None]) & (np.arange(side) <= hull[1, :, None])
    if solid < 0.8 * within.sum() or (last - first + 1).sum() < 0.93 * within.sum():
        return None

    rows, columns = (places.reshape(side, side) for places in points_in(box, side))
    core = np.full_like(grid, np.nan)  # well clear of the rim
    deep = within[2:-2, :-4] & within[2:-2, 4:] & within[:-4, 2:-2] & within[4:, 2:-2]
    core[2:-2, 2:-2][deep] = grid[2:-2, 2:-2][deep]
    tall, wide = np.ptp(rows[within]) + height / side, np.ptp(columns[within]) + width / side
    area, extent = within.mean() * height * width / (tall * wide), min(tall, wide) / min(height, width)
    is_round = abs(area - np.pi / 4) < 0.035 and abs(tall / wide - 1) < 0.06 and extent > 0.6
    is_box = within.sum() > 0.97 * within.any(0).sum() * within.any(1).sum()
    if fill.noise == 0:
        counts = (extent > 0.85 or (is_round and fill.value <= black) or is_box) and not is_flat(core)
    elif np.isnan(fill.noise):
        outer = grid[~within]
        calm = 3 * (middle(outer, 0.9) - middle(outer, 0.1)) < middle(core, 0.99) - middle(core, 0.01)
        counts = extent > 0.85 and calm and (last - first + 1).sum() > 0.98 * within.sum()
    else:
        is_sheet = within.mean() > 0.2 and _has_corners(within) and _ends_abruptly(grid, within, fill)
        counts = ((is_round and may_be_round) or is_sheet) and holds_things(core)
    return _outline(read, box, rows[within], columns[within], side, fill) if counts else None


def _outline(
    read: Reader, box: Box, rows: np.ndarray, columns: np.ndarray, side: int, fill: Fill
) -> np.ndarray:
    """The ends of each row of a field that holds these points, found along rays from its middle."""
    top, left, height, width = box
    points = np.stack([rows, columns]).astype(np.float64)
    centre, cell = points.mean(1), np.array([height, width]) / side
    # Rays aim at the outermost points, in units of the lattice, so that corners get one each.
    offsets = (points - centre[:, None]) / cell[:, None]
    sectors = (np.arctan2(*offsets) / (2 * np.pi) * RAYS).astype(int) + (offsets[0] >= 0)
    radii = np.hypot(*offsets)
    order = np.lexsort((radii, sectors))
    farthest = order[np.r_[np.diff(sectors[order]) != 0, True]]
    farthest = farthest[radii[farthest] > 0]
    ways = offsets[:, farthest] / radii[farthest] * cell[:, None]
    reach = np.linspace(2.5, -2.5, RAY_STEPS)
    places = centre[:, None, None] + ways[..., None] * (radii[farthest, None] + reach)
    limits = np.array([[top, left], [top + height - 1, left + width - 1]])[..., None, None]
    places = np.rint(places.clip(*limits)).astype(np.intp)
    gaps = np.nan_to_num(abs(read(*places) - fill.value))
    inner = np.median(gaps[:, -RAY_STEPS // 4 :], 1, keepdims=True)
    entered = gaps > np.maximum(0.6 * inner, fill.tolerance)
    steps = np.where(entered.any(1), entered.argmax(1), RAY_STEPS // 2)
    edges = places[:, np.arange(len(gaps)), steps]
    # Keep clear of the blur along the rim, but not of the picture's own edge.
    edges = edges - ways / np.hypot(*ways) * (2 + min(height, width) / 400) * (steps > 0)
    return convex_spans(edges[0], edges[1], np.arange(top, top + height))
