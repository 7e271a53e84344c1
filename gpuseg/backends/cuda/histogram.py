"""Kernels that count integer grey pixels, arranged to reach a GPU's memory bandwidth.

Pixels are read in 64-bit *words*. An image need not start at a word boundary, so each kernel is given the
whole chunk twice, as flat `pixels` and as flat `words` (see `packed_bytes.as_words`). A few lanes handle the
pixels before and after an image's whole words. Each image has `size` pixels, and `task` is its number of
parts. A team counts in shared memory, and then adds its histogram to `counts[image]`, which starts at zero.
"""

from typing import Any

from cupyx import jit

from ...kernels.constants import MASKED
from ...kernels.definition import WARP, Constant, kernel
from ...kernels.language import (
    LANES,
    Array,
    Number,
    Task,
    barrier,
    i32,
    locate,
    scratch,
    team_max,
    u32,
    u64,
)
from .packed_bytes import byte_of, edge_byte, whole_words

# The 8-bit histogram has a column of bins for each lane of a warp, so no two lanes share a memory bank.
PRIVATE_BINS = 256 * WARP
# A 16-bit histogram does not fit in shared memory, so it is counted one *window* of levels at a time. Its
# bins have 16 bits, and are stored in pairs.
WINDOW_LEVELS, WINDOWS = 22016, 3
FLUSH_PIXELS = 1 << 15  # After this many pixels, bins that are half full are flushed, so that none overflows.
HALF_FULL, ANY_COUNT = 0x80008000, 0xFFFFFFFF  # the bits that select which pairs of bins are flushed

READ_WORDS: Any = Constant()  # bool: the pixels have 16 bits, and are read four at a time


def count_word(word: Number, bins: Array, column: Number) -> None:
    for s in jit.range(8, unroll=True):
        jit.atomic_add(bins, byte_of(word, s) * WARP + column, u32(1))


@kernel(lanes=512)
def histogram_bytes(task: Task, pixels: Array, words: Array, size: int, counts: Array) -> None:
    """The histograms of 8-bit images that have at least 8 pixels, all valid."""
    p, part, lane = locate(task)
    bins = scratch(u32, PRIVATE_BINS)
    for i in range(lane, PRIVATE_BINS, LANES):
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
    edge = edge_byte(p, size, lane)
    if part == 0 and edge >= 0:
        jit.atomic_add(bins, i32(pixels[edge]) * WARP + column, u32(1))
    barrier()
    if lane < 256:
        total = u32(0)
        for i in range(WARP):  # Each lane starts at another column, to keep to a bank of its own.
            total += bins[lane * WARP + ((i + lane) & (WARP - 1))]
        jit.atomic_add(counts[p], lane, total)


def count_level(level: Number, low: Number, bins: Array, pixels: Number) -> None:
    """Add `pixels` to the bin of `level`, if that is in the window that starts at level `low`."""
    if u32(level - low) < u32(WINDOW_LEVELS):
        jit.atomic_add(bins, (level - low) >> 1, u32(pixels) << u32(16 * (level & 1)))


def count_four(word: Number, low: Number, bins: Array) -> tuple[Number, Number]:
    """Count a word's four pixels, and return their minimum and maximum."""
    a, b = i32(u32(word) & u32(0xFFFF)), i32(u32(word) >> u32(16))
    c, d = i32(u32(word >> u64(32)) & u32(0xFFFF)), i32(word >> u64(48))
    minimum, maximum = min(min(a, b), min(c, d)), max(max(a, b), max(c, d))
    # Atomics on one bin take turns. On a flat background, one atomic for all four shortens that queue.
    if minimum == maximum:
        count_level(a, low, bins, 4)
    else:
        count_level(a, low, bins, 1)
        count_level(b, low, bins, 1)
        count_level(c, low, bins, 1)
        count_level(d, low, bins, 1)
    return minimum, maximum


def flush_bins(bins: Array, low: Number, width: Number, counts: Array, bits: Number, lane: Number) -> None:
    """Move the pairs of bins that have any of `bits` set into the image's histogram."""
    barrier()
    for i in range(lane, width >> 1, LANES):
        pair = bins[i]
        if (pair & u32(bits)) != u32(0):
            bins[i] = u32(0)
            jit.atomic_add(counts, low + 2 * i, pair & u32(0xFFFF))
            jit.atomic_add(counts, low + 2 * i + 1, pair >> u32(16))
    barrier()


@kernel(constants=("MASKED", "READ_WORDS"), lanes=512)
def histogram_by_windows(
    task: Task, pixels: Array, words: Array, size: int, valid: Array, counts: Array
) -> None:
    """The histograms of any 8-bit or 16-bit images. `valid` is (n, size), and is read only if `MASKED`.

    A part is read once for each window of levels in which it has pixels.
    """
    p, part, lane = locate(task)
    bins = scratch(u32, WINDOW_LEVELS // 2)
    levels = i32(counts.shape[1])
    span = (size + task - 1) // task
    first, last = p * size + min(size, part * span), p * size + min(size, part * span + span)
    for i in range(lane, min(WINDOW_LEVELS, levels) >> 1, LANES):
        bins[i] = u32(0)
    barrier()
    # The first pass counts the window of the part's first pixel. It also finds the part's range of levels,
    # which shows what other windows need a pass.
    first_window = i32(pixels[min(first, p * size + size - 1)]) // WINDOW_LEVELS
    minimum, maximum = first_window * WINDOW_LEVELS, first_window * WINDOW_LEVELS
    for window in range(WINDOWS):
        low = (first_window + window) % WINDOWS * WINDOW_LEVELS
        width = min(WINDOW_LEVELS, levels - low)
        if maximum < low or minimum >= low + WINDOW_LEVELS:
            continue
        for begin in range(first, last, FLUSH_PIXELS):
            end = min(begin + FLUSH_PIXELS, last)
            words_start, words_stop = end, end  # The whole words lie between these two pixels.
            if READ_WORDS:
                words_start = min((begin + 3) & ~3, end)
                words_stop = max(end & ~3, words_start)
                for i in range((words_start >> 2) + lane, words_stop >> 2, LANES):
                    lowest, highest = count_four(words[i], low, bins)
                    minimum, maximum = min(minimum, lowest), max(maximum, highest)
            # The pixels before and after the whole words are counted one at a time.
            for t in range(lane, words_start - begin + end - words_stop, LANES):
                i = begin + t if begin + t < words_start else begin + t + words_stop - words_start
                if MASKED:  # noqa: SIM102  (decided at compile time)
                    if not valid[p, i - p * size]:
                        continue
                level = i32(pixels[i])
                count_level(level, low, bins, 1)
                minimum, maximum = min(minimum, level), max(maximum, level)
            flush_bins(bins, low, width, counts[p], u32(HALF_FULL) if end < last else u32(ANY_COUNT), lane)
        minimum, maximum = -i32(team_max(-minimum)), i32(team_max(maximum))
