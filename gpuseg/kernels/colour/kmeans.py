"""K-means on features. Centres and sums are integers, so every device and batch size gives the same bits."""

from ..constants import CHANNELS
from ..definition import kernel
from ..fuzzy.memberships import FIRST
from ..language import (
    LANES,
    Array,
    Number,
    Task,
    absolute,
    barrier,
    exact,
    i32,
    i64,
    index,
    locate,
    scratch,
    team_max,
    team_sum,
    u8,
    u32,
    u64,
    unsigned,
)
from .features import EIGHTHS, PACKED, TILE, feature, is_valid

FOUND, STEPS, STATE = 0, 1, 2  # rows of a report
MOVING, CONVERGED, SHORT, STOPPED = 0, 1, 2, 3  # states: SHORT has lost a cluster, STOPPED met max_iter
FIELD = (1 << 18) - 1  # a tile's sum of one 10-bit channel


def squared(planes: Array, i: Number, centre: Array) -> Number:
    total = exact(0)
    for c in range(FIRST, CHANNELS):
        gap = exact(i32(feature(planes, i, c) - centre[c]))
        total += gap * gap
    return total


def coefficients(centre: Array, j: Number) -> tuple[Number, Number, Number, Number]:
    """What `score` needs to know of centre j."""
    x = i32(centre[0] - 512 * EIGHTHS) * i32(FIRST == 0)
    y = i32(centre[1] - 512 * EIGHTHS)
    z = i32(centre[2] - 512 * EIGHTHS)
    base = u32(((x * x + y * y + z * z) >> 4) + 512 * (x + y + z) + (4 << 20))
    return u32(base * u32(256) + u32(j)), u32(-256 * x), u32(-256 * y), u32(-256 * z)


def score(word: Number, base: Number, x: Number, y: Number, z: Number) -> Number:
    """A number that is least for a packed pixel's nearest centre, whose own number is in its low byte.

    The squared distance, less what is the same for all centres, is linear in the pixel and takes 24 bits.
    With j in the other 8, one `min` finds both. Unsigned arithmetic may wrap on the way.
    """
    total = base + x * (word & u32(1023)) + y * ((word >> u32(10)) & u32(1023))
    return u32(total + z * ((word >> u32(20)) & u32(1023)))


def summand(word: Number) -> Number:
    """A packed pixel's three channels and a count, in 64 bits, with room for the carries of TILE pixels."""
    wide = u64(word)
    low = (wide & u64(1023)) | ((wide & u64(1023 << 10)) << u64(8))
    return low | ((wide & u64(1023 << 20)) << u64(16)) | ((wide >> u64(30)) << u64(54))


def field(total: Number, c: Number) -> Number:
    """From a sum of summands: the sum of channel c in the units of centres or, after those, the count."""
    return i64((total >> u64(18 * c)) & u64(FIELD)) * (EIGHTHS if c < 3 else 1)


def assign_tile(planes: Array, start: Number, centres: Array, k: Number, best: Array, lane: Number) -> None:
    """Leave each pixel's nearest centre, the first of equals, in the low byte of `best`."""
    if PACKED:
        words = scratch(u32, TILE)
        row = planes[0]
        for s in range(TILE // LANES):
            words[s * LANES + lane] = u32(row[unsigned(start + s * LANES + lane)])
            best[s * LANES + lane] = u32(0xFFFFFFFF)
        for j in range(k):
            base, x, y, z = coefficients(centres[j], j)
            for s in range(TILE // LANES):
                t = s * LANES + lane
                best[t] = min(best[t], score(words[t], base, x, y, z))
    else:
        least = scratch(exact, TILE)
        for s in range(TILE // LANES):
            least[s * LANES + lane] = exact(1 << 60)
            best[s * LANES + lane] = u32(0)
        for j in range(k):
            centre = centres[j]
            for s in range(TILE // LANES):
                t = s * LANES + lane
                distance = squared(planes, start + t, centre)
                best[t] = u32(j) if distance < least[t] else best[t]
                least[t] = min(least[t], distance)


def add_pixels(
    planes: Array, first: Number, last: Number, centres: Array, k: Number, sums: Array, lane: Number
) -> None:
    """Set `sums[j, :-1]` to the channel sums of cluster j over whole tiles, and `sums[j, -1]` to its size."""
    best = scratch(u32, TILE)
    terms = scratch(u64, TILE)
    for j in range(k):
        for c in range(lane, CHANNELS + 1, LANES):
            sums[j, c] = i64(0)
    for start in range(first, last, TILE):
        assign_tile(planes, start, centres, k, best, lane)
        if PACKED:
            row = planes[0]
            for s in range(TILE // LANES):
                terms[s * LANES + lane] = summand(u32(row[unsigned(start + s * LANES + lane)]))
                best[s * LANES + lane] &= u32(255)
            for j in range(k):
                total = u64(0)
                for s in range(TILE // LANES):
                    total += terms[s * LANES + lane] if best[s * LANES + lane] == u32(j) else u64(0)
                total = team_sum(total)
                out = sums[j]
                for c in range(lane, 4, LANES):
                    out[c] += field(total, c)
        else:
            for s in range(TILE // LANES):
                if not is_valid(planes, start + s * LANES + lane):
                    best[s * LANES + lane] = u32(255)
            for c in range(CHANNELS + 1):
                row = planes[min(c, CHANNELS - 1)]
                for j in range(k):
                    subtotal = u32(0)  # a tile of 23-bit features fits
                    for s in range(TILE // LANES):
                        term = u32(row[unsigned(start + s * LANES + lane)]) if c < CHANNELS else u32(1)
                        subtotal = u32(subtotal + (term if best[s * LANES + lane] == u32(j) else u32(0)))
                    subtotal = team_sum(subtotal)
                    if lane == c % LANES:
                        sums[j, c] += i64(subtotal)


def recentre(sums: Array, centres: Array, k: Number, lane: Number) -> Number:
    """Move each centre that has pixels to their rounded mean, and return the largest move in a channel."""
    shift = 0
    for j in range(lane, k, LANES):
        size = sums[j, CHANNELS]
        for c in range(CHANNELS * index(size > 0)):
            mean = i32((2 * sums[j, c] + size) // (2 * size))
            shift = max(shift, absolute(i32(mean - centres[j, c])))
            centres[j, c] = mean
    return team_max(shift)


def drop_empty(sums: Array, centres: Array, k: Number) -> Number:
    live = index(0)
    for j in range(k):
        if sums[j, CHANNELS] > 0:
            for c in range(CHANNELS):
                centres[live, c] = centres[j, c]
            live += 1
    return live


def gather(sums: Array, k: Number, lane: Number) -> None:
    """Add up (parts, k, channels + 1) sums into the first part, in a fixed order."""
    slots, parts = k * (CHANNELS + 1), index(sums.shape[0])
    # Lanes beyond one for each slot share the parts in groups, and a second round adds up the groups.
    groups = min(max(LANES // max(slots, 1), 1), parts)
    for _ in range(2):
        for task in range(lane, groups * slots, LANES):
            group = task // slots
            j = (task - group * slots) // (CHANNELS + 1)
            c = task - group * slots - j * (CHANNELS + 1)
            total = sums[group, j, c]
            for part in range(group + groups, parts, groups):
                total += sums[part, j, c]
            sums[group, j, c] = total
        barrier()
        parts = groups
        groups = index(1)


def record_step(report: Array, p: Number, settled: Number, max_iter: Number) -> None:
    report[STEPS, p] += 1
    if settled:
        report[STATE, p] = CONVERGED
    elif report[STEPS, p] >= max_iter:
        report[STATE, p] = STOPPED


@kernel()
def add_up(task: Task, features: Array, span: int, centres: Array, report: Array, sums: Array) -> None:
    p, part, lane = locate(task)
    if report[STATE, p] == MOVING:
        last = min(part * span + span, index(features.shape[2]))
        add_pixels(features[p], part * span, last, centres[p], index(report[FOUND, p]), sums[p, part], lane)


@kernel(lanes=512)
def update(task: Task, sums: Array, centres: Array, report: Array, tols: Array, max_iter: int) -> None:
    p, _, lane = locate(task)
    if report[STATE, p] == MOVING:
        k = index(report[FOUND, p])
        gather(sums[p], k, lane)
        shift = recentre(sums[p, 0], centres[p], k, lane)
        barrier()
        if lane == 0:
            record_step(report, p, shift <= tols[p], max_iter)
            report[FOUND, p] = drop_empty(sums[p, 0], centres[p], k)
            if report[FOUND, p] < k:
                report[STATE, p] = SHORT


def label_pixels(
    planes: Array, first: Number, last: Number, centres: Array, k: Number, labels: Array, lane: Number
) -> None:
    best = scratch(u32, TILE)
    for start in range(first, last, TILE):
        assign_tile(planes, start, centres, k, best, lane)
        for t in range(lane, min(TILE, last - start), LANES):
            labels[unsigned(start + t)] = u8(best[t] & u32(255))


@kernel()
def label(task: Task, features: Array, span: int, centres: Array, found: Array, labels: Array) -> None:
    p, part, lane = locate(task)
    last = min(part * span + span, index(labels.shape[1]))
    label_pixels(features[p], part * span, last, centres[p], max(1, index(found[p])), labels[p], lane)


@kernel()
def find_farthest(
    task: Task, features: Array, span: int, centres: Array, report: Array, farthest: Array
) -> None:
    """For SHORT images: the first valid pixel that is farthest from its centre, then its squared distance."""
    p, part, lane = locate(task)
    best = scratch(u32, TILE)
    if report[STATE, p] != SHORT:
        return
    planes = features[p]
    k = index(report[FOUND, p])
    widest = i64(-1)
    where = index(0)
    for start in range(part * span, min(part * span + span, index(features.shape[2])), TILE):
        assign_tile(planes, start, centres[p], k, best, lane)
        for t in range(lane, TILE, LANES):
            if is_valid(planes, start + t):
                distance = i64(1 << 60)
                if k > 0:
                    distance = i64(squared(planes, start + t, centres[p, index(best[t] & u32(255))]))
                if distance > widest:
                    widest = distance
                    where = start + t
    overall = team_max(widest)
    where = -team_max(-where if widest == overall else -index(features.shape[2]))
    if lane == 0:
        for c in range(CHANNELS):
            farthest[p, part, c] = i64(feature(planes, where, c))
        farthest[p, part, CHANNELS] = overall
