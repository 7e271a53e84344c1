"""Fuzzy memberships that heed their neighbours: v_j is proportional to (u_j + 1/2) * (window sum of u_j)^2.

Without the half, a pixel whose noise lands it on a wrong centre could not be outvoted.
"""

from ..constants import CHANNELS, real
from ..definition import kernel
from ..language import (
    LANES,
    Array,
    Task,
    absolute,
    barrier,
    f32,
    index,
    locate,
    power,
    scratch,
    team_sum,
    u8,
    unsigned,
)
from .memberships import SQUARE, offset

MOST_RADIUS = 64
STRIP = 1024
PADDED = STRIP + 2 * MOST_RADIUS


@kernel(lanes=256, fastmath=True)
def heed(
    task: Task,
    plain: Array,
    planes: Array,
    skip: int,
    radius: int,
    m: float,
    centres: Array,
    reaches: Array,
    out: Array,
    labels: Array,
    sums: Array,
) -> None:
    """From (n, k, rows, width) `plain` memberships of `planes`, whose first `skip` rows are only neighbours.

    Fills `out`, `labels` and, for each part, the sums of `fuzzy.add_tile`. Invalid pixels have no membership.
    Where an image has a reach above 0, a grey pixel adds nothing to the sums of a centre beyond it.
    """
    p, part, lane = locate(task)
    columns, window = scratch(f32, PADDED), scratch(f32, STRIP)
    totals, best = scratch(f32, STRIP), scratch(f32, STRIP)
    k, rows, width = index(plain.shape[1]), index(plain.shape[2]), index(plain.shape[3])
    strips = (width + STRIP - 1) // STRIP
    line, left = part // strips, part % strips * STRIP
    y, count = line + skip, min(STRIP, width - left)
    label = labels[p, line]
    for s in range(lane, count, LANES):
        totals[s] = f32(1e-30)
        best[s] = f32(0)
        label[unsigned(left + s)] = u8(0)
    for j in range(k):
        for s in range(lane, count + 2 * radius, LANES):
            columns[s] = f32(0)
        barrier()
        for near in range(max(y - radius, 0), min(y + radius + 1, rows)):
            row = plain[p, j, near]
            for x in range(max(left - radius, 0) + lane, min(left + count + radius, width), LANES):
                columns[x - left + radius] += row[unsigned(x)]
        barrier()
        for s in range(lane, count, LANES):
            window[s] = columns[s]
        for shift in range(1, 2 * radius + 1):
            for s in range(lane, count, LANES):
                window[s] += columns[s + shift]
        own, result, first = plain[p, j, y], out[p, j, line], plain[p, 0, y]
        for s in range(lane, count, LANES):
            share = (
                (own[unsigned(left + s)] + f32(0.5)) * window[s] * window[s]
                if first[unsigned(left + s)] > 0
                else f32(0)
            )
            result[unsigned(left + s)] = share
            totals[s] += share
            label[unsigned(left + s)] = u8(j) if share > best[s] else label[unsigned(left + s)]
            best[s] = max(best[s], share)
        barrier()
    for j in range(k):
        result = out[p, j, line]
        total = f32(0)
        for s in range(lane, count, LANES):
            share = result[unsigned(left + s)] / totals[s]
            result[unsigned(left + s)] = share
            if SQUARE:
                window[s] = share * share
            else:
                window[s] = power(share, f32(m))
            total += window[s]
        if CHANNELS == 1:
            reach, greys, own_centre = reaches[p], planes[p, 0, y], centres[p, j]
            if reach > 0:
                total = f32(0)
                for s in range(lane, count, LANES):
                    if absolute(offset(greys[unsigned(left + s)], own_centre, 0)) > reach:
                        window[s] = f32(0)
                    total += window[s]
        weight = team_sum(total)
        if lane == 0:
            sums[p, part, j, CHANNELS] = weight
        for c in range(CHANNELS):
            values, centre = planes[p, c, y], centres[p, j]
            moment = real(0)
            for s in range(lane, count, LANES):
                moment += real(window[s]) * offset(values[unsigned(left + s)], centre, c)
            moment = team_sum(moment)
            if lane == 0:
                sums[p, part, j, c] = moment
