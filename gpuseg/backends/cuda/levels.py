"""Kernels for the two passes over grey integers, which the GPU must walk its own way to reach its bandwidth.

Bytes travel eight to a word. Images need not start on a word, so each kernel gets the whole chunk twice, as
flat bytes and as flat words, and a few lanes see to the bytes before and after an image's whole words.
"""

from cupyx import jit

from ...kernels.constants import MASKED
from ...kernels.definition import WARP, kernel
from ...kernels.grey.labelling import threshold_between
from ...kernels.language import (
    LANES,
    Array,
    Number,
    Task,
    barrier,
    f64,
    i32,
    locate,
    scratch,
    team_max,
    u8,
    u32,
    u64,
)

COLUMNS = 256 * WARP  # a column of bins for each lane of a warp: no two share a bank, whatever the image
WINDOW = 22016  # bins of a wide histogram that fit in shared memory, at 16 bits each: a third of them all
STRETCH = 1 << 15  # pixels counted between two sweeps for bins that are half full, so that none overflows
WORDS = True  # 16-bit pixels are read four at a time


def whole_words(p: Number, size: Number) -> tuple[Number, Number]:
    first = (p * size + 7) >> 3
    return first, max(first, ((p + 1) * size) >> 3)


def loose_byte(p: Number, size: Number, lane: Number) -> Number:
    """For lanes 0 to 15, a byte of image p that is in none of its whole words; else -1."""
    first, last = whole_words(p, size)
    i = p * size + lane if lane < 8 else last * 8 + lane - 8
    outside = i < first * 8 if lane < 8 else lane < 16
    return i if outside and i < (p + 1) * size else -1


def byte_of(word: Number, s: Number) -> Number:
    return i32(u32(word >> u64(8 * s)) & u32(255))


def count_word(word: Number, bins: Array, column: Number) -> None:
    for s in jit.range(8, unroll=True):
        jit.atomic_add(bins, byte_of(word, s) * WARP + column, u32(1))


@kernel(lanes=512)
def count_bytes(task: Task, pixels: Array, words: Array, size: int, counts: Array) -> None:
    p, part, lane = locate(task)
    bins = scratch(u32, COLUMNS)
    for i in range(lane, COLUMNS, LANES):
        bins[i] = u32(0)
    barrier()
    column = lane & (WARP - 1)
    first, last = whole_words(p, size)
    for i in range(first + part * 2 * LANES + lane, last, task * 2 * LANES):
        # Two loads in flight hide more of the memory's latency.
        word = words[i]
        other = words[min(i + LANES, last - 1)]
        count_word(word, bins, column)
        if i + LANES < last:
            count_word(other, bins, column)
    loose = loose_byte(p, size, lane)
    if part == 0 and loose >= 0:
        jit.atomic_add(bins, i32(pixels[loose]) * WARP + column, u32(1))
    barrier()
    if lane < 256:
        total = u32(0)
        for i in range(WARP):
            total += bins[lane * WARP + ((i + lane) & (WARP - 1))]
        jit.atomic_add(counts[p], lane, total)


def count_level(level: Number, low: Number, bins: Array, pixels: Number) -> None:
    if u32(level - low) < u32(WINDOW):
        jit.atomic_add(bins, (level - low) >> 1, u32(pixels) << u32(16 * (level & 1)))


def count_four(word: Number, low: Number, bins: Array) -> tuple[Number, Number]:
    """Count a word's pixels, and return the least and the greatest."""
    a, b = i32(u32(word) & u32(0xFFFF)), i32(u32(word) >> u32(16))
    c, d = i32(u32(word >> u64(32)) & u32(0xFFFF)), i32(word >> u64(48))
    least, most = min(min(a, b), min(c, d)), max(max(a, b), max(c, d))
    if least == most:  # lanes queue for the one bin of a flat ground, so they come once for the four
        count_level(a, low, bins, 4)
    else:
        count_level(a, low, bins, 1)
        count_level(b, low, bins, 1)
        count_level(c, low, bins, 1)
        count_level(d, low, bins, 1)
    return least, most


def hand_over(bins: Array, low: Number, width: Number, counts: Array, bits: Number, lane: Number) -> None:
    """Move the pairs of bins that have any of `bits` set into the image's histogram."""
    barrier()
    for i in range(lane, width >> 1, LANES):
        pair = bins[i]
        if (pair & u32(bits)) != u32(0):
            bins[i] = u32(0)
            jit.atomic_add(counts, low + 2 * i, pair & u32(0xFFFF))
            jit.atomic_add(counts, low + 2 * i + 1, pair >> u32(16))
    barrier()


@kernel(lanes=512)
def count_windows(task: Task, pixels: Array, words: Array, size: int, valid: Array, counts: Array) -> None:
    """Any histogram, in shared memory. A part is read once for each window of levels that it needs."""
    p, part, lane = locate(task)
    bins = scratch(u32, WINDOW // 2)
    levels = i32(counts.shape[1])
    span = (size + task - 1) // task
    first, last = p * size + min(size, part * span), p * size + min(size, part * span + span)
    for i in range(lane, min(WINDOW, levels) >> 1, LANES):
        bins[i] = u32(0)
    barrier()
    # The first reading is for the window of the part's first pixel, and shows which others it needs.
    start = i32(pixels[min(first, p * size + size - 1)]) // WINDOW
    least, most = start * WINDOW, start * WINDOW
    for turn in range(3):
        low = (start + turn) % 3 * WINDOW
        width = min(WINDOW, levels - low)
        if most < low or least >= low + WINDOW:
            continue
        for begin in range(first, last, STRETCH):
            end = min(begin + STRETCH, last)
            whole, rest = end, end  # the stretch's whole words lie between these pixels
            if WORDS:
                whole = min((begin + 3) & ~3, end)
                rest = max(end & ~3, whole)
                for i in range((whole >> 2) + lane, rest >> 2, LANES):
                    lowest, highest = count_four(words[i], low, bins)
                    least, most = min(least, lowest), max(most, highest)
            for t in range(lane, whole - begin + end - rest, LANES):
                i = begin + t if begin + t < whole else begin + t + rest - whole
                if MASKED:  # noqa: SIM102  (decided at compile time)
                    if not valid[p, i - p * size]:
                        continue
                level = i32(pixels[i])
                count_level(level, low, bins, 1)
                least, most = min(least, level), max(most, level)
            hand_over(bins, low, width, counts[p], u32(0x80008000) if end < last else u32(0xFFFFFFFF), lane)
        least, most = -i32(team_max(-least)), i32(team_max(most))


def label_word(word: Number, table: Array) -> Number:
    labels = u64(0)
    for s in jit.range(8, unroll=True):
        labels |= u64(table[byte_of(word, s)]) << u64(8 * s)
    return labels


@kernel(lanes=256)
def label_bytes(
    task: Task,
    pixels: Array,
    words: Array,
    size: int,
    centres: Array,
    found: Array,
    labels: Array,
    out: Array,
) -> None:
    """`out` is `labels` as words."""
    p, part, lane = locate(task)
    table = scratch(u8, 256)
    label = 0
    for j in range(i32(found[p]) - 1):
        label += i32(f64(lane) > threshold_between(centres[p, j], centres[p, j + 1]))
    table[lane] = u8(label)
    barrier()
    first, last = whole_words(p, size)
    for i in range(first + part * 2 * LANES + lane, last, task * 2 * LANES):
        word = words[i]
        other = words[min(i + LANES, last - 1)]
        out[i] = label_word(word, table)
        if i + LANES < last:
            out[i + LANES] = label_word(other, table)
    loose = loose_byte(p, size, lane)
    if part == 0 and loose >= 0:
        labels[loose] = table[i32(pixels[loose])]
