"""Kernels for the two passes over grey integers, which the GPU must walk its own way to reach its bandwidth.

Bytes travel eight to a word. Images need not start on a word, so each kernel gets the whole chunk twice, as
flat bytes and as flat words, and a few lanes see to the bytes before and after an image's whole words.
"""

from cupyx import jit

from ..rules.labelling import between
from ..rules.switches import MASKED
from ..rules.team import (
    LANES,
    WARP,
    Array,
    Number,
    Task,
    f64,
    i32,
    place,
    scratch,
    sync,
    u8,
    u32,
    u64,
    vectorize,
)

COLUMNS = 256 * WARP  # a column of bins for each lane of a warp: no two share a bank, whatever the image
WINDOW = 8192  # bins of a wide histogram that a team keeps in shared memory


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


@vectorize(lanes=512)
def count_bytes(task: Task, pixels: Array, words: Array, size: int, counts: Array) -> None:
    p, part, lane = place(task)
    bins = scratch(u32, COLUMNS)
    for i in range(lane, COLUMNS, LANES):
        bins[i] = u32(0)
    sync()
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
    sync()
    if lane < 256:
        total = u32(0)
        for i in range(WARP):
            total += bins[lane * WARP + ((i + lane) & (WARP - 1))]
        jit.atomic_add(counts[p], lane, total)


@vectorize(lanes=512)
def count_window(task: Task, pixels: Array, valid: Array, counts: Array) -> None:
    """Any histogram. Levels near the part's middle pixel are counted in shared memory, the rest globally."""
    p, part, lane = place(task)
    bins = scratch(u32, WINDOW)
    row = pixels[p]
    total = counts[p]
    size = i32(pixels.shape[1])
    span = (size + task - 1) // task
    width = min(WINDOW, i32(counts.shape[1]))
    middle = i32(row[min(part * span + (span >> 1), size - 1)])
    low = max(0, min(middle - WINDOW // 2, i32(counts.shape[1]) - width))
    for i in range(lane, width, LANES):
        bins[i] = u32(0)
    sync()
    for i in range(part * span + lane, min(size, (part + 1) * span), LANES):
        if MASKED:  # noqa: SIM102  (decided at compile time)
            if not valid[p, i]:
                continue
        level = i32(row[i])
        if level >= low and level < low + width:
            jit.atomic_add(bins, level - low, u32(1))
        else:
            jit.atomic_add(total, level, u32(1))
    sync()
    for i in range(lane, width, LANES):
        if bins[i] > u32(0):
            jit.atomic_add(total, low + i, bins[i])


def label_word(word: Number, table: Array) -> Number:
    labels = u64(0)
    for s in jit.range(8, unroll=True):
        labels |= u64(table[byte_of(word, s)]) << u64(8 * s)
    return labels


@vectorize(lanes=256)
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
    p, part, lane = place(task)
    table = scratch(u8, 256)
    label = 0
    for j in range(i32(found[p]) - 1):
        label += i32(f64(lane) > between(centres[p, j], centres[p, j + 1]))
    table[lane] = u8(label)
    sync()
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
