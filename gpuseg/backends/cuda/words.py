"""Narrow pixels read 64 bits at a time, and tests on all eight bytes of such a word at once.

Images need not start on a word, so a kernel gets the whole chunk twice, as flat bytes and as flat words. It
reads every word that an image touches, and blanks what belongs to its neighbours.
"""

import numpy as np
from cupyx import jit

from ...kernels.language import Array, Number, i32, i64, u32, u64

ONES = 0x0101010101010101  # a *flag* is the lowest bit of a byte


def as_words(pixels: Array) -> tuple[Array, Array]:
    """Bytes, flat, and the same memory as whole 64-bit words."""
    flat = pixels.reshape(-1).view(np.uint8)
    if flat.data.ptr % 8:
        flat = flat.copy()
    return flat, flat[: flat.size // 8 * 8].view(np.uint64)


def tail_of(flat: Array) -> Number:
    """The bytes after the last whole word, as a word."""
    tail = u64(0)
    loose = i32(flat.shape[0] & 7)
    for byte in jit.range(7, unroll=True):
        if byte < loose:
            tail |= u64(flat[i64(flat.shape[0]) - i64(loose - byte)]) << u64(8 * byte)
    return tail


def word_at(words: Array, tail: Number, i: Number) -> Number:
    return words[i] if i < i32(words.shape[0]) else tail


def bytes_within(i: Number, start: Number, stop: Number) -> Number:
    """All the bits of those bytes of word i that lie from `start` to `stop`, as one at least does."""
    inside = ~u64(0)
    if i == i32(start >> u32(3)):
        inside <<= u64((start & u32(7)) * u32(8))
    if i == i32(stop >> u32(3)):
        inside &= ~(~u64(0) << u64((stop & u32(7)) * u32(8)))
    return inside


def words_of(p: Number, size: Number) -> tuple[Number, Number, Number, Number]:
    """The bytes of image p, which has `size` of them, and the words that they touch: starts and stops."""
    start = u32(p) * u32(size)
    stop = start + u32(size)
    return start, stop, i32(start >> u32(3)), i32((stop + u32(7)) >> u32(3))


def not_zero(word: Number) -> Number:
    """The flag of each byte that is not 0."""
    return ((((word & u64(127 * ONES)) + u64(127 * ONES)) | word) >> u64(7)) & u64(ONES)


def other_than(word: Number, level: Number) -> Number:
    return not_zero(word ^ (u64(level) * u64(ONES)))


def sum_bytes(word: Number) -> Number:
    """For bytes whose sum is below 256."""
    return i32((word * u64(ONES)) >> u64(56))
