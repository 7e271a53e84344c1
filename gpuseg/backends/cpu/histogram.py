"""Histogram kernels for the CPU.

Their time goes on stores, and on increments that wait for the previous increment of the same bin, as they do
in a flat area. So the kernels count several distant stretches of an image in turn, or spread neighbouring
pixels over several copies of the histogram.

`pixels` is (n, size). Each task adds its part of an image to `counts[problem, part]`, which starts at zero.
"""

from ...kernels.definition import kernel
from ...kernels.language import Array, Number, Task, locate, scratch, u8, u32, unsigned

MIN_PIXELS_FOR_PAIRS = 1 << 17  # With fewer, clearing and summing a table of pairs costs more than it saves.
COPIES = 8  # of the histogram, for `count_in_copies`
COPY_STRIDE = 272  # 256 bins and some padding, so that the same bin of each copy is in another cache set
COPIED_BINS = COPIES * COPY_STRIDE


def part_bounds(part: Number, pixels: Array, counts: Array) -> tuple[Number, Number]:
    """The first pixel of this part, and the pixel after its last."""
    size, parts = pixels.shape[1], counts.shape[1]
    return size * part // parts, size * (part + 1) // parts


def increment_wraps(tallies: Array, slot: Number) -> bool:
    """Add 1 to a one-byte tally, and return whether it wrapped around to 0. The caller then carries 256.

    Tallies have one byte so that 65,536 of them stay in the fastest cache.
    """
    tally = u8(tallies[slot] + 1)
    tallies[slot] = tally
    return tally == 0


def count_in_pairs(row: Array, first: Number, steps: Number, out: Array) -> None:
    """Count `8 * steps` bytes from `first` on, two neighbours at a time, which halves the stores.

    The table has a tally for each pair of levels. Its row and column sums are added to the histogram.
    """
    tallies = scratch(u8, 65536)
    for i in range(65536):
        tallies[i] = 0
    for i in range(steps):
        for quarter in range(4):
            start = first + 2 * (quarter * steps + i)
            pair = u32(row[unsigned(start)]) | u32(row[unsigned(start + 1)]) << 8
            if increment_wraps(tallies, unsigned(pair)):
                out[unsigned(pair & 255)] += 256
                out[unsigned(pair >> 8)] += 256
    for high in range(256):
        total = u32(0)
        for low in range(256):
            total = u32(total + tallies[high * 256 + low])
            out[low] += tallies[high * 256 + low]
        out[high] += total


def count_in_copies(row: Array, first: Number, steps: Number, out: Array) -> None:
    """Count `8 * steps` bytes from `first` on, each in another copy of the histogram than its neighbours."""
    copies = scratch(u32, COPIED_BINS)
    for i in range(COPIED_BINS):
        copies[i] = 0
    for i in range(steps):
        for copy in range(COPIES):
            copies[copy * COPY_STRIDE + row[unsigned(first + i * COPIES + copy)]] += 1
    for copy in range(COPIES):
        for level in range(256):
            out[level] += copies[copy * COPY_STRIDE + level]


@kernel()
def histogram_uint8(task: Task, pixels: Array, counts: Array) -> None:
    """Count 8-bit pixels."""
    p, part, _ = locate(task)
    first, stop = part_bounds(part, pixels, counts)
    row, out, steps = pixels[p], counts[p, part], (stop - first) // 8
    if stop - first >= MIN_PIXELS_FOR_PAIRS:
        count_in_pairs(row, first, steps, out)
    else:
        count_in_copies(row, first, steps, out)
    for i in range(first + 8 * steps, stop):
        out[row[i]] += 1


@kernel()
def histogram_uint16(task: Task, pixels: Array, counts: Array) -> None:
    """Count 16-bit pixels."""
    p, part, _ = locate(task)
    first, stop = part_bounds(part, pixels, counts)
    row, out, steps = pixels[p], counts[p, part], (stop - first) // 4
    tallies = scratch(u8, 65536)
    for i in range(65536):
        tallies[i] = 0
    for i in range(steps):
        for quarter in range(4):
            level = row[unsigned(first + quarter * steps + i)]
            if increment_wraps(tallies, level):
                out[level] += 256
    for i in range(65536):
        out[i] += tallies[i]
    for i in range(first + 4 * steps, stop):
        out[row[i]] += 1


@kernel()
def histogram_masked(task: Task, pixels: Array, valid: Array, counts: Array) -> None:
    """Count the 8-bit or 16-bit pixels for which `valid`, also (n, size), is true."""
    p, part, _ = locate(task)
    first, stop = part_bounds(part, pixels, counts)
    row, keep, out, steps = pixels[p], valid[p], counts[p, part], (stop - first) // 4
    for i in range(steps):
        for quarter in range(4):
            out[row[unsigned(first + quarter * steps + i)]] += keep[unsigned(first + quarter * steps + i)]
    for i in range(first + 4 * steps, stop):
        out[row[i]] += keep[i]
