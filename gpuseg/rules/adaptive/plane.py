"""One float32 plane for each image, NaN where invalid; its pyramid; and what each level of that holds."""

from ..colour import BLUE, RED, lab
from ..floats import scaled, scaling
from ..switches import CHANNELS, STEP, real
from ..team import (
    LANES,
    SPAN,
    Array,
    Number,
    Task,
    at,
    f32,
    f64,
    index,
    magnitude,
    place,
    scratch,
    sync,
    team_max,
    vectorize,
)

# Columns of `views`, which say how an image's pixels become its plane.
BY_HUE, LIGHT, GREEN_RED, BLUE_YELLOW, GAIN, ORIGIN, ZOOM, LEAST, MOST = range(9)
VIEW_COLUMNS = 9
# Columns of `energies`: sums over a level of the Laplacian t and of four times the Hessian's determinant d.
COUNT, PLAIN, ABSOLUTE, SQUARES, SIGNED, DETERMINANTS, SIGNED_DETERMINANTS = range(7)
ENERGY_COLUMNS = 7
COLUMNS = 256  # sums run down this many columns, so their order is the same for any team
COLUMN_SUMS = ENERGY_COLUMNS * COLUMNS
ROWS = 16  # in one part
GROUPS = 4
FAR = 1e300


def grey_at(row: Array, i: Number) -> Number:
    if CHANNELS == 3:
        green = real(row[at(STEP * i + 1)])
        red = real(row[at(STEP * i)]) - green
        return green + real(RED) * red + real(BLUE) * (real(row[at(STEP * i + 2)]) - green)
    else:
        total = real(0)
        for c in range(CHANNELS):
            total += real(row[at(STEP * i + c)])
        return total * real(1 / CHANNELS)


@vectorize(lanes=256)
def flatten(task: Task, pixels: Array, views: Array, planes: Array) -> None:
    """(n, size * STEP) interleaved pixels to the start of (n, at least size) planes."""
    p, part, lane = place(task)
    row = pixels[p]
    out = planes[p]
    view = views[p]
    last = min(part * SPAN + SPAN, index(pixels.shape[1]) // STEP)
    half, rest, gain, more = scaling(view[ORIGIN], view[ZOOM])
    least = real(view[LEAST])
    most = real(view[MOST])
    if CHANNELS == 3:  # noqa: SIM102  (decided at compile time)
        if view[BY_HUE] > 0:
            white = f32(view[GAIN])
            u, v, w = f32(view[LIGHT]), f32(view[GREEN_RED]), f32(view[BLUE_YELLOW])
            for i in range(part * SPAN + lane, last, LANES):
                red = f32(row[at(STEP * i)]) * white
                x, y, z = lab(red, f32(row[at(STEP * i + 1)]) * white, f32(row[at(STEP * i + 2)]) * white)
                out[at(i)] = scaled(u * x + v * y + w * z, half, rest, gain, more)
            return
    for i in range(part * SPAN + lane, last, LANES):
        out[at(i)] = min(max(scaled(grey_at(row, i), half, rest, gain, more), least), most)


@vectorize()
def survey(task: Task, probes: Array, zones: Array, outcome: Array) -> None:
    """From probed values: their range, that range without lone outliers, and their means in zones 1 and 2."""
    p, _, lane = place(task)
    row = probes[p]
    size = index(probes.shape[1])
    low, high, inner_low, inner_high = f64(FAR), f64(-FAR), f64(-FAR), f64(FAR)
    for group in range(GROUPS):
        least = f64(FAR)
        most = f64(-FAR)
        for i in range(lane * GROUPS + group, size, LANES * GROUPS):
            value = f64(row[at(i)])
            least = value if value < least else least
            most = value if value > most else most
        least = -team_max(-least)
        most = team_max(most)
        low, high = min(low, least), max(high, most)
        if least <= most:
            inner_low, inner_high = max(inner_low, least), min(inner_high, most)
    for zone in range(lane, 2, LANES):
        total = f64(0)
        count = f64(0)
        for i in range(index(zones.shape[1])):
            value = f64(row[at(zones[zone, i])])
            if value == value:
                total += value
                count += f64(1)
        outcome[p, 4 + zone] = total / count
    if lane == 0:
        outcome[p, 0] = low
        outcome[p, 1] = high
        outcome[p, 2] = inner_low
        outcome[p, 3] = inner_high


def known(value: Number) -> Number:
    return value if value == value else f32(0)


@vectorize(lanes=128)
def halve(task: Task, source: Array, start: int, height: int, width: int, target: Array, to: int) -> None:
    """The valid mean of each 2 x 2 block of the level at `start`, into that at `to`. Odd edges repeat."""
    p, part, lane = place(task)
    row = source[p]
    out = target[p]
    half = (width + 1) >> 1
    for y in range(part * ROWS, min(part * ROWS + ROWS, (height + 1) >> 1)):
        upper = start + 2 * y * width
        lower = start + min(2 * y + 1, height - 1) * width
        for x in range(lane, width >> 1, LANES):
            a, b = row[at(upper + 2 * x)], row[at(upper + 2 * x + 1)]
            c, d = row[at(lower + 2 * x)], row[at(lower + 2 * x + 1)]
            count = f32(a == a) + f32(b == b) + f32(c == c) + f32(d == d)
            out[at(to + y * half + x)] = (known(a) + known(b) + known(c) + known(d)) / count
        if lane == 0 and (width & 1) == 1:
            a, c = row[at(upper + width - 1)], row[at(lower + width - 1)]
            out[at(to + y * half + half - 1)] = (known(a) + known(c)) / (f32(a == a) + f32(c == c))


@vectorize(lanes=COLUMNS)
def measure(task: Task, pyramid: Array, stretches: Array, energies: Array) -> None:
    """Each part is a row of `stretches`: a level's start and width, and the range of its rows to look at."""
    p, part, lane = place(task)
    sums = scratch(f32, COLUMN_SUMS)
    row = pyramid[p]
    stretch = stretches[part]
    width = index(stretch[1])
    used = min(COLUMNS, width - 2)
    for column in range(ENERGY_COLUMNS):
        for s in range(lane, used, LANES):
            sums[column * COLUMNS + s] = f32(0)
    for y in range(index(stretch[2]), index(stretch[3]), index(stretch[4])):
        for left in range(1, width - 1, COLUMNS):
            start = index(stretch[0]) + y * width + left
            for s in range(lane, min(COLUMNS, width - 1 - left), LANES):
                i = start + s
                xx = (row[at(i)] - row[at(i - 1)]) + (row[at(i)] - row[at(i + 1)])
                yy = (row[at(i)] - row[at(i - width)]) + (row[at(i)] - row[at(i + width)])
                xy = (row[at(i + width + 1)] - row[at(i + width - 1)]) - (
                    row[at(i - width + 1)] - row[at(i - width - 1)]
                )
                d = f32(4) * xx * yy - f32(0.25) * xy * xy
                t = xx + yy if d == d else f32(0)
                sums[COUNT * COLUMNS + s] += f32(d == d)
                sums[SQUARES * COLUMNS + s] += t * t
                sums[SIGNED * COLUMNS + s] += t * magnitude(t)
                sums[PLAIN * COLUMNS + s] += t
                sums[ABSOLUTE * COLUMNS + s] += magnitude(t)
                sums[SIGNED_DETERMINANTS * COLUMNS + s] += d if t > 0 else -d if t < 0 else f32(0)
                sums[DETERMINANTS * COLUMNS + s] += d if t != 0 else f32(0)
    sync()
    for column in range(lane, ENERGY_COLUMNS, LANES):
        total = f64(0)
        for s in range(used):
            total += f64(sums[column * COLUMNS + s])
        energies[p, part, column] = total


def smoothed(row: Array, above: Number, here: Number, below: Number, left: Number, right: Number) -> Number:
    """The 3 x 3 binomial mean at `here`, whose neighbours are at these offsets; next to a NaN, itself."""
    upper = row[at(above + left)] + row[at(above + right)] + f32(2) * row[at(above)]
    middle = row[at(here + left)] + row[at(here + right)] + f32(2) * row[at(here)]
    lower = row[at(below + left)] + row[at(below + right)] + f32(2) * row[at(below)]
    mean = (upper + lower + f32(2) * middle) * f32(1 / 16)
    return mean if mean == mean else row[at(here)]


@vectorize(lanes=256)
def probe(
    task: Task,
    band: Array,
    top: int,
    rows: int,
    first: int,
    last: int,
    width: int,
    points: Array,
    samples: Array,
) -> None:
    """Raw and smoothed values at the `points` in rows `first` to `last`, from a band of `rows` from `top`."""
    p, _, lane = place(task)
    row = band[p]
    for s in range(lane, index(points.shape[1]), LANES):
        y, x = index(points[0, s]), index(points[1, s])
        if y >= first and y < last:
            here = (y - top) * width + x
            above = here - (width if y > top else 0)
            below = here + (width if y + 1 < top + rows else 0)
            samples[p, 0, s] = row[here]
            samples[p, 1, s] = smoothed(row, above, here, below, -index(x > 0), index(x + 1 < width))
