"""Spatial fuzzy c-means, in which a pixel's neighbours can outvote its noise.

With u_j a pixel's plain membership of cluster j, and h_j the sum of u_j over a square window around it, its
spatial membership is proportional to (u_j + 1/2) * h_j^2. That is the rule of Chuang et al. (2006), except
for the half, which is gpuseg's own. Without it, a pixel that noise puts on a wrong centre keeps that label.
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
from .memberships import M_IS_TWO, offset_from

MAX_RADIUS = 64  # of the window, in pixels
STRIP = 1024  # the pixels of a row that one part covers
PADDED_STRIP = STRIP + 2 * MAX_RADIUS


@kernel(constants=("real", "CHANNELS", "M_IS_TWO", "SPLIT_CENTRES"), lanes=256, fastmath=True)
def spatial_memberships(
    task: Task,
    plain: Array,
    planes: Array,
    halo_rows: int,
    radius: int,
    m: float,
    centres: Array,
    max_offsets: Array,
    out: Array,
    labels: Array,
    sums: Array,
) -> None:
    """Compute the spatial memberships of a band of rows, its labels, and the sums that move the centres.

    plain : (n, k, rows, width) plain memberships. A pixel is invalid if its first one is 0.
    planes : (n, CHANNELS, rows, width) pixels.
    halo_rows : the rows at the top of those two that lie above the band, and serve only as neighbours.
    centres : (n, k, columns), as `offset_from` takes them.
    max_offsets : (n,). If it is above 0, a grey pixel farther than this from a centre does not move it.
    out, labels : (n, k, band rows, width) memberships, 0 where invalid, and the cluster with the greatest.
    sums : (n, parts, k, CHANNELS + 1), as those of `memberships.sum_tile`.
    """
    p, part, lane = locate(task)
    column_sums, window = scratch(f32, PADDED_STRIP), scratch(f32, STRIP)
    totals, best = scratch(f32, STRIP), scratch(f32, STRIP)
    k, rows, width = index(plain.shape[1]), index(plain.shape[2]), index(plain.shape[3])
    strips = (width + STRIP - 1) // STRIP
    out_y, left = part // strips, part % strips * STRIP
    y, count = out_y + halo_rows, min(STRIP, width - left)
    label = labels[p, out_y]
    for s in range(lane, count, LANES):
        totals[s] = f32(1e-30)  # not 0, since an invalid pixel's zeros are divided by it
        best[s] = f32(0)
        label[unsigned(left + s)] = u8(0)

    # The first pass finds the memberships before they are normalised. A window is summed down, then across.
    for j in range(k):
        for s in range(lane, count + 2 * radius, LANES):
            column_sums[s] = f32(0)
        barrier()
        for window_y in range(max(y - radius, 0), min(y + radius + 1, rows)):
            row = plain[p, j, window_y]
            for x in range(max(left - radius, 0) + lane, min(left + count + radius, width), LANES):
                column_sums[x - left + radius] += row[unsigned(x)]
        barrier()
        for s in range(lane, count, LANES):
            window[s] = column_sums[s]
        for shift in range(1, 2 * radius + 1):
            for s in range(lane, count, LANES):
                window[s] += column_sums[s + shift]
        own, result, first_cluster = plain[p, j, y], out[p, j, out_y], plain[p, 0, y]
        for s in range(lane, count, LANES):
            membership = (
                (own[unsigned(left + s)] + f32(0.5)) * window[s] * window[s]
                if first_cluster[unsigned(left + s)] > 0
                else f32(0)
            )
            result[unsigned(left + s)] = membership
            totals[s] += membership
            label[unsigned(left + s)] = u8(j) if membership > best[s] else label[unsigned(left + s)]
            best[s] = max(best[s], membership)
        barrier()

    # The second pass normalises them, and takes the sums. The windows' memory is free now, and holds the
    # pixels' weights, membership^m.
    weights = window
    for j in range(k):
        result = out[p, j, out_y]
        total = f32(0)
        for s in range(lane, count, LANES):
            membership = result[unsigned(left + s)] / totals[s]
            result[unsigned(left + s)] = membership
            if M_IS_TWO:
                weights[s] = membership * membership
            else:
                weights[s] = power(membership, f32(m))
            total += weights[s]
        if CHANNELS == 1:
            max_offset, greys, grey_centre = max_offsets[p], planes[p, 0, y], centres[p, j]
            if max_offset > 0:
                total = f32(0)
                for s in range(lane, count, LANES):
                    if absolute(offset_from(greys[unsigned(left + s)], grey_centre, 0)) > max_offset:
                        weights[s] = f32(0)
                    total += weights[s]
        weight = team_sum(total)
        if lane == 0:
            sums[p, part, j, CHANNELS] = weight
        for c in range(CHANNELS):
            values, centre = planes[p, c, y], centres[p, j]
            moment = real(0)
            for s in range(lane, count, LANES):
                moment += real(weights[s]) * offset_from(values[unsigned(left + s)], centre, c)
            moment = team_sum(moment)
            if lane == 0:
                sums[p, part, j, c] = moment
