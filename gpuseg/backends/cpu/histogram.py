"""Histograms on the CPU, where the cost is the stores and the wait of one increment for the last.

Each kernel fills `counts[problem, part]`, which starts at zero.
"""

from ...kernels.definition import kernel
from ...kernels.language import Array, Number, Task, locate, scratch, u8, u32, unsigned

PAIRS_FROM = 1 << 17  # pixels that repay clearing and folding a table of pairs
COPIES, PADDED, SLOTS = 8, 272, 8 * 272  # neighbours go to different copies of a histogram, out of step


def span_of(part: Number, pixels: Array, counts: Array) -> tuple[Number, Number]:
    size, parts = pixels.shape[1], counts.shape[1]
    return size * part // parts, size * (part + 1) // parts


def carries(tallies: Array, slot: Number) -> bool:
    """Count in one byte, so that 65,536 tallies stay in the nearest cache. True on every 256th."""
    tally = u8(tallies[slot] + 1)
    tallies[slot] = tally
    return tally == 0


def count_pairs(row: Array, first: Number, run: Number, out: Array) -> None:
    """Two pixels to a store, from four distant runs at once, since flat areas hit one tally."""
    tallies = scratch(u8, 65536)
    for i in range(65536):
        tallies[i] = 0
    for i in range(run):
        for stream in range(4):
            start = first + 2 * (stream * run + i)
            pair = u32(row[unsigned(start)]) | u32(row[unsigned(start + 1)]) << 8
            if carries(tallies, unsigned(pair)):
                out[unsigned(pair & 255)] += 256
                out[unsigned(pair >> 8)] += 256
    for high in range(256):
        total = u32(0)
        for low in range(256):
            total = u32(total + tallies[high * 256 + low])
            out[low] += tallies[high * 256 + low]
        out[high] += total


def count_singles(row: Array, first: Number, run: Number, out: Array) -> None:
    copies = scratch(u32, SLOTS)
    for i in range(SLOTS):
        copies[i] = 0
    for i in range(run):
        for copy in range(COPIES):
            copies[copy * PADDED + row[unsigned(first + i * COPIES + copy)]] += 1
    for copy in range(COPIES):
        for level in range(256):
            out[level] += copies[copy * PADDED + level]


@kernel()
def count_bytes(task: Task, pixels: Array, counts: Array) -> None:
    p, part, _ = locate(task)
    first, last = span_of(part, pixels, counts)
    row, out, run = pixels[p], counts[p, part], (last - first) // 8
    if last - first >= PAIRS_FROM:
        count_pairs(row, first, run, out)
    else:
        count_singles(row, first, run, out)
    for i in range(first + 8 * run, last):
        out[row[i]] += 1


@kernel()
def count_shorts(task: Task, pixels: Array, counts: Array) -> None:
    p, part, _ = locate(task)
    first, last = span_of(part, pixels, counts)
    row, out, run = pixels[p], counts[p, part], (last - first) // 4
    tallies = scratch(u8, 65536)
    for i in range(65536):
        tallies[i] = 0
    for i in range(run):
        for stream in range(4):
            level = row[unsigned(first + stream * run + i)]
            if carries(tallies, level):
                out[level] += 256
    for i in range(65536):
        out[i] += tallies[i]
    for i in range(first + 4 * run, last):
        out[row[i]] += 1


@kernel()
def count_valid(task: Task, pixels: Array, valid: Array, counts: Array) -> None:
    p, part, _ = locate(task)
    first, last = span_of(part, pixels, counts)
    row, keep, out, run = pixels[p], valid[p], counts[p, part], (last - first) // 4
    for i in range(run):
        for stream in range(4):
            out[row[unsigned(first + stream * run + i)]] += keep[unsigned(first + stream * run + i)]
    for i in range(first + 4 * run, last):
        out[row[i]] += keep[i]
