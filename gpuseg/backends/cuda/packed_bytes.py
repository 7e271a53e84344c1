"""Read narrow pixels 64 bits at a time, and test all eight bytes of such a *word* at once.

An image need not start at a word boundary, so a kernel is given the whole chunk twice: as flat bytes and as
flat words. Either it reads every word that an image touches and masks out the bytes of the neighbouring
images (`image_bounds`, `byte_mask`), or it reads whole words and then the bytes around them (`whole_words`,
`edge_byte`). A *flag* is the lowest bit of a byte, so a word holds eight flags.
"""

import numpy as np
from cupyx import jit

from ...kernels.language import Array, Number, i32, i64, u32, u64

ALL_FLAGS = 0x0101010101010101  # a word with all eight flags set


def as_words(pixels: Array) -> tuple[Array, Array]:
    """The pixels as flat bytes, and the same memory as whole words. Misaligned pixels are copied."""
    flat = pixels.reshape(-1).view(np.uint8)
    if flat.data.ptr % 8:
        flat = flat.copy()
    return flat, flat[: flat.size // 8 * 8].view(np.uint64)


def tail_word(flat: Array) -> Number:
    """The bytes after the last whole word, as a word."""
    tail = u64(0)
    tail_bytes = i32(flat.shape[0] & 7)
    for byte in jit.range(7, unroll=True):
        if byte < tail_bytes:
            tail |= u64(flat[i64(flat.shape[0]) - i64(tail_bytes - byte)]) << u64(8 * byte)
    return tail


def word_at(words: Array, tail: Number, i: Number) -> Number:
    """Word i, or the `tail_word` if i is past the last whole word."""
    return words[i] if i < i32(words.shape[0]) else tail


def byte_mask(i: Number, start: Number, stop: Number) -> Number:
    """A bit mask of the bytes of word i that lie from `start` to before `stop`. At least one byte must."""
    inside = ~u64(0)
    if i == i32(start >> u32(3)):
        inside <<= u64((start & u32(7)) * u32(8))
    if i == i32(stop >> u32(3)):
        inside &= ~(~u64(0) << u64((stop & u32(7)) * u32(8)))
    return inside


def image_bounds(p: Number, size: Number) -> tuple[Number, Number, Number, Number]:
    """The start and stop of the `size` bytes of image p, and then those of the words that they touch."""
    start = u32(p) * u32(size)
    stop = start + u32(size)
    return start, stop, i32(start >> u32(3)), i32((stop + u32(7)) >> u32(3))


def flag_nonzero(word: Number) -> Number:
    """A word with the flag set in each byte that is not 0. Adding 127 carries into the byte's top bit."""
    return ((((word & u64(127 * ALL_FLAGS)) + u64(127 * ALL_FLAGS)) | word) >> u64(7)) & u64(ALL_FLAGS)


def flag_unequal(word: Number, level: Number) -> Number:
    """A word with the flag set in each byte that is not `level`."""
    return flag_nonzero(word ^ (u64(level) * u64(ALL_FLAGS)))


def sum_bytes(word: Number) -> Number:
    """The sum of a word's bytes, which must be below 256. The product collects it in the top byte."""
    return i32((word * u64(ALL_FLAGS)) >> u64(56))


def whole_words(p: Number, size: Number) -> tuple[Number, Number]:
    """The start and stop of the words that lie entirely in the 8-bit image p."""
    first = (p * size + 7) >> 3
    return first, max(first, ((p + 1) * size) >> 3)


def edge_byte(p: Number, size: Number, lane: Number) -> Number:
    """The position of a byte of image p that is in none of its whole words, or -1 if this lane has none.

    Lanes 0 to 7 take the bytes before those words, and lanes 8 to 15 the bytes after them.
    """
    first, last = whole_words(p, size)
    i = p * size + lane if lane < 8 else last * 8 + lane - 8
    outside = i < first * 8 if lane < 8 else lane < 16
    return i if outside and i < (p + 1) * size else -1


def byte_of(word: Number, s: Number) -> Number:
    return i32(u32(word >> u64(8 * s)) & u32(255))
