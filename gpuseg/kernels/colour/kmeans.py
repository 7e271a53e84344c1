"""K-means (Lloyd, 1982) on the colour features that `features.py` defines.

Centres and sums are integers, so every device and batch size gives the same bits. An iteration is two
launches: `sum_clusters` over the parts of each image, and then `update_centres`. The kernels share:

- `features`: (n, planes, size). Each part is `part_size` pixels, a multiple of TILE.
- `centres`: (n, k, CHANNELS) int32, of which the first `report[N_CLUSTERS]` are in use.
- `sums`: (n, parts, k, CHANNELS + 1) int64. For each cluster, its channels' sums and then its pixel count.
- `report`: see `fit_report.py`.

The other functions take the rows of these for one image, or one part, and call its features `planes`.
"""

from ..constants import CHANNELS, FIRST_CHANNEL
from ..definition import kernel
from ..fit_report import CONVERGED, N_CLUSTERS, N_ITER, NEEDS_CENTRES, RUNNING, STATE, STOPPED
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
from .features import PACKED, SUBSTEPS, TILE, feature, is_valid

FIELD_MASK = (1 << 18) - 1  # a tile's sum of one 10-bit channel fits in 18 bits
LABEL_MASK = 255  # the low byte of a score is the number of its centre
NO_CLUSTER = 255  # the label of an invalid pixel while sums are taken; clusters end at 254


def squared_distance(planes: Array, i: Number, centre: Array) -> Number:
    """From pixel i to a centre, exactly."""
    total = exact(0)
    for c in range(FIRST_CHANNEL, CHANNELS):
        gap = exact(i32(feature(planes, i, c) - centre[c]))
        total += gap * gap
    return total


def score_coefficients(centre: Array, j: Number) -> tuple[Number, Number, Number, Number]:
    """The constant term and the three factors with which `packed_score` scores centre j."""
    # Measuring from the middle of a channel's range keeps the squares small.
    x = i32(centre[0] - 512 * SUBSTEPS) * i32(FIRST_CHANNEL == 0)
    y = i32(centre[1] - 512 * SUBSTEPS)
    z = i32(centre[2] - 512 * SUBSTEPS)
    base = u32(((x * x + y * y + z * z) >> 4) + 512 * (x + y + z) + (4 << 20))  # 4 << 20 keeps it positive
    return u32(base * u32(256) + u32(j)), u32(-256 * x), u32(-256 * y), u32(-256 * z)


def packed_score(word: Number, base: Number, x: Number, y: Number, z: Number) -> Number:
    """A number that is least for the centre nearest to a packed pixel, and whose low byte names that centre.

    In |pixel - centre|^2, the term |pixel|^2 is the same for every centre. The rest is linear in the pixel,
    and a sixteenth of it fits in 24 bits. With the centre's number in the other 8, a single `min` finds both
    the distance and the label. The unsigned arithmetic may wrap around on the way.
    """
    total = base + x * (word & u32(1023)) + y * ((word >> u32(10)) & u32(1023))
    return u32(total + z * ((word >> u32(20)) & u32(1023)))


def to_fields(word: Number) -> Number:
    """Spread a packed pixel over four fields of a uint64, so that one addition both sums and counts it.

    The channels start at bits 0, 18 and 36, and the count at bit 54. That leaves room to add TILE pixels.
    """
    wide = u64(word)
    low = (wide & u64(1023)) | ((wide & u64(1023 << 10)) << u64(8))
    return low | ((wide & u64(1023 << 20)) << u64(16)) | ((wide >> u64(30)) << u64(54))


def read_field(total: Number, c: Number) -> Number:
    """From a sum of `to_fields`: the sum of channel c in the units of centres or, if c is 3, the count."""
    return i64((total >> u64(18 * c)) & u64(FIELD_MASK)) * (SUBSTEPS if c < 3 else 1)


def assign_tile(planes: Array, start: Number, centres: Array, k: Number, best: Array, lane: Number) -> None:
    """Put the nearest centre of each pixel of a tile in the low byte of `best`. The first wins a tie."""
    if PACKED:
        words = scratch(u32, TILE)
        row = planes[0]
        for s in range(TILE // LANES):
            words[s * LANES + lane] = u32(row[unsigned(start + s * LANES + lane)])
            best[s * LANES + lane] = u32(0xFFFFFFFF)
        for j in range(k):
            base, x, y, z = score_coefficients(centres[j], j)
            for s in range(TILE // LANES):
                t = s * LANES + lane
                best[t] = min(best[t], packed_score(words[t], base, x, y, z))
    else:
        min_distance = scratch(exact, TILE)
        for s in range(TILE // LANES):
            min_distance[s * LANES + lane] = exact(1 << 60)
            best[s * LANES + lane] = u32(0)
        for j in range(k):
            centre = centres[j]
            for s in range(TILE // LANES):
                t = s * LANES + lane
                distance = squared_distance(planes, start + t, centre)
                best[t] = u32(j) if distance < min_distance[t] else best[t]
                min_distance[t] = min(min_distance[t], distance)


def sum_pixels(
    planes: Array, first: Number, last: Number, centres: Array, k: Number, sums: Array, lane: Number
) -> None:
    """Set the (k, CHANNELS + 1) `sums` from the pixels `first` to `last` - 1, which are whole tiles.

    A tile is read once for each cluster, because masked sums vectorise and scattered additions do not.
    """
    best = scratch(u32, TILE)
    terms = scratch(u64, TILE)
    for j in range(k):
        for c in range(lane, CHANNELS + 1, LANES):
            sums[j, c] = i64(0)
    for start in range(first, last, TILE):
        assign_tile(planes, start, centres, k, best, lane)
        if PACKED:  # an invalid pixel is 0, so it adds nothing
            row = planes[0]
            for s in range(TILE // LANES):
                terms[s * LANES + lane] = to_fields(u32(row[unsigned(start + s * LANES + lane)]))
                best[s * LANES + lane] &= u32(LABEL_MASK)
            for j in range(k):
                total = u64(0)
                for s in range(TILE // LANES):
                    total += terms[s * LANES + lane] if best[s * LANES + lane] == u32(j) else u64(0)
                total = team_sum(total)
                out = sums[j]
                for c in range(lane, 4, LANES):
                    out[c] += read_field(total, c)
        else:
            for s in range(TILE // LANES):
                if not is_valid(planes, start + s * LANES + lane):
                    best[s * LANES + lane] = u32(NO_CLUSTER)
            for c in range(CHANNELS + 1):
                row = planes[min(c, CHANNELS - 1)]
                for j in range(k):
                    subtotal = u32(0)  # the sum of a tile of 23-bit features fits
                    for s in range(TILE // LANES):
                        term = u32(row[unsigned(start + s * LANES + lane)]) if c < CHANNELS else u32(1)
                        subtotal = u32(subtotal + (term if best[s * LANES + lane] == u32(j) else u32(0)))
                    subtotal = team_sum(subtotal)
                    if lane == c % LANES:
                        sums[j, c] += i64(subtotal)


def move_to_means(sums: Array, centres: Array, k: Number, lane: Number) -> Number:
    """Move each centre that has pixels to their rounded mean, and return the largest move in any channel."""
    shift = 0
    for j in range(lane, k, LANES):
        count = sums[j, CHANNELS]
        for c in range(CHANNELS * index(count > 0)):
            mean = i32((2 * sums[j, c] + count) // (2 * count))
            shift = max(shift, absolute(i32(mean - centres[j, c])))
            centres[j, c] = mean
    return team_max(shift)


def drop_empty_clusters(sums: Array, centres: Array, k: Number) -> Number:
    """Move the centres that have pixels to the front, and return how many they are. One lane calls this."""
    n_kept = index(0)
    for j in range(k):
        if sums[j, CHANNELS] > 0:
            for c in range(CHANNELS):
                centres[n_kept, c] = centres[j, c]
            n_kept += 1
    return n_kept


def merge_part_sums(sums: Array, k: Number, lane: Number) -> None:
    """Add one image's (parts, k, CHANNELS + 1) sums into its first part, in a fixed order."""
    n_sums, parts = k * (CHANNELS + 1), index(sums.shape[0])
    # If there are more lanes than sums, the first round splits the parts among several groups of lanes.
    # The second round adds up the groups' results.
    groups = min(max(LANES // max(n_sums, 1), 1), parts)
    for _ in range(2):
        for item in range(lane, groups * n_sums, LANES):
            group = item // n_sums
            j = (item - group * n_sums) // (CHANNELS + 1)
            c = item - group * n_sums - j * (CHANNELS + 1)
            total = sums[group, j, c]
            for part in range(group + groups, parts, groups):
                total += sums[part, j, c]
            sums[group, j, c] = total
        barrier()
        parts = groups
        groups = index(1)


def record_iteration(report: Array, p: Number, has_converged: Number, max_iter: Number) -> None:
    report[N_ITER, p] += 1
    if has_converged:
        report[STATE, p] = CONVERGED
    elif report[N_ITER, p] >= max_iter:
        report[STATE, p] = STOPPED


@kernel(constants=("PACKED", "CHANNELS", "FIRST_CHANNEL"))
def sum_clusters(
    task: Task, features: Array, part_size: int, centres: Array, report: Array, sums: Array
) -> None:
    """Assign the pixels of one part to their nearest centres, and fill that part's `sums`."""
    p, part, lane = locate(task)
    if report[STATE, p] == RUNNING:
        last = min(part * part_size + part_size, index(features.shape[2]))
        k = index(report[N_CLUSTERS, p])
        sum_pixels(features[p], part * part_size, last, centres[p], k, sums[p, part], lane)


@kernel(constants=("CHANNELS",), lanes=512)
def update_centres(
    task: Task, sums: Array, centres: Array, report: Array, tols: Array, max_iter: int
) -> None:
    """Move the centres to their clusters' means, and drop those that have no pixels. `sums` is overwritten.

    An image has converged once no centre moves by more than its entry in the (n,) `tols`.
    """
    p, _, lane = locate(task)
    if report[STATE, p] == RUNNING:
        k = index(report[N_CLUSTERS, p])
        merge_part_sums(sums[p], k, lane)
        shift = move_to_means(sums[p, 0], centres[p], k, lane)
        barrier()
        if lane == 0:
            record_iteration(report, p, shift <= tols[p], max_iter)
            report[N_CLUSTERS, p] = drop_empty_clusters(sums[p, 0], centres[p], k)
            if report[N_CLUSTERS, p] < k:
                report[STATE, p] = NEEDS_CENTRES


def label_pixels(
    planes: Array, first: Number, last: Number, centres: Array, k: Number, labels: Array, lane: Number
) -> None:
    """Write the nearest centre of each of the pixels `first` to `last` - 1 into one image's `labels`."""
    best = scratch(u32, TILE)
    for start in range(first, last, TILE):
        assign_tile(planes, start, centres, k, best, lane)
        for t in range(lane, min(TILE, last - start), LANES):
            labels[unsigned(start + t)] = u8(best[t] & u32(LABEL_MASK))


@kernel(constants=("PACKED", "CHANNELS", "FIRST_CHANNEL"))
def label_colours(
    task: Task, features: Array, part_size: int, centres: Array, n_clusters: Array, labels: Array
) -> None:
    """Fill the (n, size) `labels`, which have no padding, with the number of each pixel's nearest centre."""
    p, part, lane = locate(task)
    last = min(part * part_size + part_size, index(labels.shape[1]))
    label_pixels(
        features[p], part * part_size, last, centres[p], max(1, index(n_clusters[p])), labels[p], lane
    )


@kernel(constants=("PACKED", "CHANNELS", "FIRST_CHANNEL"))
def find_farthest(
    task: Task, features: Array, part_size: int, centres: Array, report: Array, farthest: Array
) -> None:
    """In each part of an image that NEEDS_CENTRES, find the first of the pixels farthest from their centres.

    `farthest` is (n, parts, CHANNELS + 1). It gets that pixel's features and then its squared distance,
    which is -1 if the part has no valid pixel.
    """
    p, part, lane = locate(task)
    best = scratch(u32, TILE)
    if report[STATE, p] != NEEDS_CENTRES:
        return
    planes = features[p]
    k = index(report[N_CLUSTERS, p])
    lane_max = i64(-1)
    position = index(0)
    for start in range(part * part_size, min(part * part_size + part_size, index(features.shape[2])), TILE):
        assign_tile(planes, start, centres[p], k, best, lane)
        for t in range(lane, TILE, LANES):
            if is_valid(planes, start + t):
                distance = i64(1 << 60)
                if k > 0:
                    nearest = index(best[t] & u32(LABEL_MASK))
                    distance = i64(squared_distance(planes, start + t, centres[p, nearest]))
                if distance > lane_max:
                    lane_max = distance
                    position = start + t
    part_max = team_max(lane_max)
    # Of the lanes that found this distance, take the least position. A minimum is a negated maximum.
    position = -team_max(-position if lane_max == part_max else -index(features.shape[2]))
    if lane == 0:
        for c in range(CHANNELS):
            farthest[p, part, c] = i64(feature(planes, position, c))
        farthest[p, part, CHANNELS] = part_max
