"""How much each place looks like a speck of calcium, or like a mass."""

from ..definition import kernel
from ..language import LANES, Array, Number, Task, absolute, f32, index, locate, sqrt, unsigned

SIGNIFICANT = 3.5  # times the noise. One more, and a speck counts in full: a cluster is many, not bright
FAINTEST = 0.001  # of the film's range: the texture that even smooth fat is taken to have


def unit(value: Number) -> Number:
    return min(max(value, f32(0)), f32(1))


def bending(above: Array, row: Array, below: Array, x: Number) -> tuple[Number, Number]:
    """Of the negated Hessian's eigenvalues: the smaller, high on a spot but not on a ridge, and the mean.

    They are those of column x + 1.
    """
    left, middle, right = unsigned(x), unsigned(x + 1), unsigned(x + 2)
    xx = (row[middle] - row[left]) + (row[middle] - row[right])
    yy = (row[middle] - above[middle]) + (row[middle] - below[middle])
    xy = ((above[left] - above[right]) - (below[left] - below[right])) * f32(0.25)
    mean, half = (xx + yy) * f32(0.5), (xx - yy) * f32(0.5)
    return mean - sqrt(half * half + xy * xy), mean


@kernel(lanes=128)
def curvature(task: Task, planes: Array, scale: float, peaked: Array, rough: Array) -> None:
    """How much each point is a bright spot, and how rough it is; both times `scale`."""
    p, y, lane = locate(task)
    height, width, factor = index(planes.shape[1]), index(planes.shape[2]), f32(scale)
    above, row, below = planes[p, max(y - 1, 0)], planes[p, y], planes[p, min(y + 1, height - 1)]
    peaks, sizes = peaked[p, y], rough[p, y]
    for x in range(lane, width - 2, LANES):
        least, mean = bending(above, row, below, x)
        peaks[unsigned(x + 1)] = least * factor
        sizes[unsigned(x + 1)] = absolute(mean) * factor
    for side in range(lane, 2, LANES):
        peaks[side * (width - 1)] = f32(0)
        sizes[side * (width - 1)] = f32(0)


@kernel(lanes=128)
def weigh_specks(
    task: Task,
    specks: Array,
    noise: Array,
    usual_noise: Array,
    films: Array,
    usual_light: Array,
    inside: Array,
) -> None:
    """Turn the heights of specks into how much each counts. The usual values are (n, 1) medians."""
    p, y, lane = locate(task)
    row, grain, film, keep = specks[p, y], noise[p, y], films[p, y], inside[p, y]
    # Where the film is saturated it has no grain, and any ripple would stand out.
    floor = max(usual_noise[p, 0] * f32(0.5), f32(1e-4))
    light = max(usual_light[p, 0], f32(1e-3))
    for x in range(lane, index(specks.shape[2]), LANES):
        z = row[unsigned(x)] / max(grain[unsigned(x)], floor)
        faint = min(z / f32(SIGNIFICANT), f32(1))  # it only orders the places that have no significant speck
        weight = unit(z - f32(SIGNIFICANT)) + f32(1e-3) * (faint * faint)
        # Dust and emulsion flaws show most where the film is dark, so specks there count for less.
        weight *= unit(film[unsigned(x)] / light)
        row[unsigned(x)] = weight if keep[unsigned(x)] else f32(0)


@kernel(lanes=128)
def contrast(task: Task, planes: Array, ground: Array, inside: Array, both_ways: bool, target: Array) -> None:
    """How far the planes lie above `ground`, or from it if `both_ways`; 0 where not `inside`."""
    p, y, lane = locate(task)
    row, base, keep, out = planes[p, y], ground[p, y], inside[p, y], target[p, y]
    for x in range(lane, index(planes.shape[2]), LANES):
        difference = row[unsigned(x)] - base[unsigned(x)]
        difference = absolute(difference) if both_ways else difference
        out[unsigned(x)] = difference if keep[unsigned(x)] else f32(0)


@kernel(lanes=128)
def raise_blobs(task: Task, planes: Array, scale: float, blobs: Array) -> None:
    """Raise `blobs` to `scale` times how much each point is a bright spot."""
    p, y, lane = locate(task)
    height, width, factor = index(planes.shape[1]), index(planes.shape[2]), f32(scale)
    above, row, below = planes[p, max(y - 1, 0)], planes[p, y], planes[p, min(y + 1, height - 1)]
    out = blobs[p, y]
    for x in range(lane, width - 2, LANES):
        out[unsigned(x + 1)] = max(out[unsigned(x + 1)], bending(above, row, below, x)[0] * factor)


@kernel(lanes=128)
def weigh_blobs(task: Task, blobs: Array, textures: Array, films: Array, inside: Array) -> None:
    """Divide by the texture, and weigh by brightness: a mass is dense, unlike the thin rim's shoulder."""
    p, y, lane = locate(task)
    row, texture, film, keep = blobs[p, y], textures[p, y], films[p, y], inside[p, y]
    for x in range(lane, index(blobs.shape[2]), LANES):
        score = row[unsigned(x)] / (f32(FAINTEST) + texture[unsigned(x)]) * unit(film[unsigned(x)])
        row[unsigned(x)] = score if keep[unsigned(x)] else f32(0)
