"""The ground that objects stand on: an opening of the cells, less the objects too large for it to remove."""

from ..team import (
    LANES,
    Array,
    Number,
    Task,
    at,
    f32,
    i32,
    index,
    magnitude,
    place,
    root,
    scratch,
    sync,
    team_max,
    team_sum,
    vectorize,
)
from .cells import (
    COLUMNS,
    FLAT_GROUND,
    GAP,
    GROUND,
    HIGH,
    INF,
    LOW,
    NOISE,
    OFFSET,
    QUANTUM,
    ROWS,
    SCALE,
    SIGN,
    SMOOTHING,
    band_of,
    between_cells,
    blend,
    greater,
    lesser,
)
from .plane import known

SAMPLES = 4096
LOWER, UPPER = 0.08, 0.35  # two quantiles of the background about one standard deviation apart
HALVINGS = 22
LEAST_SMOOTHING, SMOOTHING_PER_NOISE = 0.3, 4.0
STEP_GAPS, STEP_NOISES = 0.3, 3.0  # a large object's edge is a step of at least this
TALL_GAPS = 0.4  # and the object stands at least this high
SPOT_GAPS, SPOT_NOISES = 0.7, 6.0  # what stands this high on a plateau shows that it is ground after all
ROOMY = 4  # cells along a side, below which there is no slope to speak of
SPOT_HEIGHTS = 0.4  # provided that it is also this share of the plateau's height
LINES = 32  # scanned by one part


@vectorize(lanes=128)
def mend_edges(task: Task, layouts: Array, grids: Array, opened: int) -> None:
    """Let the opening's tiles hang over the image's edge: else it flattens light that rises towards one."""
    p, _, lane = place(task)
    low, out = grids[p, LOW], grids[p, opened]
    rows, columns = index(layouts[p, ROWS]), index(layouts[p, COLUMNS])
    for i in range(lane, 2 * (rows + columns) * index(min(rows, columns) >= ROOMY), LANES):
        along = i < 2 * columns
        y = 1 + (i & 1) * (rows - 1) if along else 1 + ((i - 2 * columns) >> 1)
        x = 1 + (i >> 1) if along else 1 + (i & 1) * (columns - 1)
        least = low[y, x]
        if along and x > 1 and x < columns:
            least = lesser(low[y, x - 1], lesser(low[y, x + 1], least))
        elif y > 1 and y < rows:
            least = lesser(low[y - 1, x], lesser(low[y + 1, x], least))
        elif not along:  # a corner, which the rows have
            continue
        out[y, x] = greater(least, out[y, x])


def quantile(values: Array, size: Number, rank: Number, low: Number, high: Number, lane: Number) -> Number:
    for _ in range(HALVINGS):
        middle = (low + high) * f32(0.5)
        below = i32(0)
        for s in range(lane, size, LANES):
            below = i32(below + i32(values[s] <= middle))
        if team_sum(below) > rank:
            high = middle
        else:
            low = middle
    return high


def usual_height(heights: Array, size: Number, valid: Number, lane: Number) -> Number:
    """The upper centre of two-means on whole numbers, where -1 is invalid."""
    total = i32(0)
    for s in range(lane, size, LANES):
        total = i32(total + max(heights[s], 0))
    total = team_sum(total)
    cut = i32(total // valid)
    upper = f32(0)
    for _ in range(30):
        count, part = i32(0), i32(0)
        for s in range(lane, size, LANES):
            count = i32(count + i32(heights[s] > cut))
            part = i32(part + (heights[s] if heights[s] > cut else 0))
        count, part = team_sum(count), team_sum(part)
        upper = f32(part) / f32(max(count, 1))
        moved = i32((upper + f32(total - part) / f32(max(valid - count, 1))) * f32(0.5))
        if moved == cut:
            break
        cut = moved
    return upper


@vectorize()
def weigh(
    task: Task, samples: Array, points: Array, layouts: Array, grids: Array, plans: Array, again: int
) -> None:
    """From sampled heights over the ground: the background's OFFSET and NOISE, and the objects' usual GAP."""
    p, _, lane = place(task)
    values = scratch(f32, SAMPLES)
    heights = scratch(i32, SAMPLES)
    plan = plans[p]
    if plan[FLAT_GROUND] > 0:
        return
    layout = layouts[p]
    ground = grids[p, GROUND]
    raw, smooth, ys, xs = samples[p, 0], samples[p, 1], points[0], points[1]
    size = index(points.shape[1])
    sign, smoothing = plan[SIGN], plan[SMOOTHING]
    low, high, valid = f32(-INF), f32(-INF), i32(0)
    for s in range(lane, size, LANES):
        y, next_y, down = between_cells(ys[at(s)], layout[SCALE], index(layout[ROWS]))
        x, next_x, across = between_cells(xs[at(s)], layout[SCALE], index(layout[COLUMNS]))
        upper = blend(ground[at(y), at(x)], ground[at(y), at(next_x)], across)
        level = blend(upper, blend(ground[at(next_y), at(x)], ground[at(next_y), at(next_x)], across), down)
        value = sign * blend(raw[at(s)], smooth[at(s)], smoothing) - level
        values[s] = value
        low, high = greater(-value, low), greater(value, high)
        valid = i32(valid + i32(value == value))
    low, high, valid = -team_max(low), team_max(high), team_sum(valid)
    if valid == 0:
        return
    offset = quantile(values, size, i32(f32(valid) * f32(UPPER)), low, high, lane)
    noise = offset - quantile(values, size, i32(f32(valid) * f32(LOWER)), low, high, lane)

    # Roots of heights, so that a few very bright objects do not outvote the usual ones.
    unit = max(root(max(high - offset, f32(0))), f32(1e-15)) / f32(1 << 16)
    for s in range(lane, size, LANES):
        value = values[s]
        heights[s] = i32(root(greater(value - offset, f32(0))) / unit) if value == value else i32(-1)
    gap = usual_height(heights, size, valid, lane) * unit
    sync()
    if lane == 0:
        plan[OFFSET] = offset
        plan[NOISE] = noise
        plan[GAP] = gap * gap
        if again == 0:
            share = noise / max(gap * gap, f32(1e-30))
            plan[SMOOTHING] = min(f32(LEAST_SMOOTHING) + f32(SMOOTHING_PER_NOISE) * share, f32(1))


def rise(flat: Array, i: Number, stride: Number) -> Number:
    return flat[at(i)] - flat[at(i - stride)]


@vectorize(lanes=LINES)
def climb(
    task: Task, layouts: Array, plans: Array, flat: Array, pitch: int, opened: int, crest: int, heights: int
) -> None:
    """Walk the opened grid in four directions, and note how high each walk stands on abrupt steps.

    Light changes gradually, and so adds nothing. `flat` is `grids` with rows of `pitch` cells run together.
    Where a walk stands on nothing, its layer stays NaN.
    """
    p, part, lane = place(task)
    plan = plans[p]
    way = part & 3
    ground, spots, crests, out = flat[p, opened], flat[p, HIGH], flat[p, crest], flat[p, heights + way]
    rows, columns = index(layouts[p, ROWS]), index(layouts[p, COLUMNS])
    lines, length = (rows if way < 2 else columns), (columns if way < 2 else rows)
    stride = (1 if way < 2 else pitch) * (1 - 2 * (way & 1))
    abrupt = max(f32(STEP_GAPS) * plan[GAP], f32(STEP_NOISES) * max(plan[NOISE], plan[QUANTUM]))
    spot = max(f32(SPOT_GAPS) * plan[GAP], f32(SPOT_NOISES) * plan[NOISE]) + plan[OFFSET]
    for line in range((part >> 2) * LINES + lane, min((part >> 2) * LINES + LINES, lines), LANES):
        origin = pitch + 1 + line * (pitch if way < 2 else 1) - (way & 1) * (length - 1) * stride
        height, base, top = f32(0), f32(0), f32(0)
        entered = index(0)
        for x in range(1, length):
            i = origin + x * stride
            step = rise(ground, i, stride)
            if height > 0 or step > abrupt:
                before = magnitude(rise(ground, i - 2 * stride, stride)) if x >= 3 else f32(INF)
                after = magnitude(rise(ground, i + 2 * stride, stride)) if x + 2 < length else f32(INF)
                if magnitude(step) > abrupt + f32(2) * min(before, after):
                    if height == 0:
                        base, top, entered = ground[at(i - stride)], f32(0), x
                    height += step
                    top = max(top, height)
                height = min(height, top + f32(2) * (ground[at(i)] - base))
                if not (height > f32(0.4) * top and step == step):
                    height = f32(0)
                elif x - entered >= 4 and spots[at(i - 2 * stride)] - crests[at(i - 2 * stride)] > max(
                    spot, f32(SPOT_HEIGHTS) * height
                ):
                    height = f32(0)
                    for back in range(entered, x):
                        out[at(origin + back * stride)] = f32(0)
                out[at(i)] = height


@vectorize(lanes=64)
def agree(task: Task, layouts: Array, plans: Array, grids: Array, heights: int) -> None:
    """Into the first walk's layer: what three of the four reached, as one edge may cut an object."""
    p, part, lane = place(task)
    tall = f32(TALL_GAPS) * plans[p, GAP]
    first, last = band_of(layouts[p], part)
    for y in range(first, last):
        a, b = grids[p, heights, y], grids[p, heights + 1, y]
        c, d = grids[p, heights + 2, y], grids[p, heights + 3, y]
        for x in range(lane + 1, index(layouts[p, COLUMNS]) + 1, LANES):
            east, west, south, north = known(a[at(x)]), known(b[at(x)]), known(c[at(x)]), known(d[at(x)])
            second = min(max(min(east, west), min(south, north)), min(max(east, west), max(south, north)))
            a[at(x)] = second if second > tall else f32(0)


@vectorize(lanes=64)
def lower(task: Task, layouts: Array, plans: Array, grids: Array, opened: int, heights: int) -> None:
    p, part, lane = place(task)
    keep = f32(1) - plans[p, FLAT_GROUND]
    first, last = band_of(layouts[p], part)
    for y in range(first, last):
        out, height = grids[p, opened, y], grids[p, heights, y]
        for x in range(lane + 1, index(layouts[p, COLUMNS]) + 1, LANES):
            out[at(x)] = keep * (out[at(x)] - height[at(x)])
