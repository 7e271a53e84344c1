"""Connected objects on a GPU, found from runs of pixels, in at most six launches and with no wait.

Each row is packed into 32-bit words, with its first pixel in the lowest bit, and a lane takes one word. The
part of a run that lies in one word is a *piece*. Pieces are the nodes of a `cuda_forest`, numbered in reading
order, so an object's root is its first piece. Options are arguments, so that each kernel is compiled once.
"""

import math

import numpy as np
from cupyx import jit

from ...kernels.definition import WARP, kernel
from ...kernels.language import LANES, Array, Number, Task, count_parts, i32, i64, locate, u8, u32, u64
from ..base import Backend
from .union_find import OUTSIDE, SLOTS, root_of, unite

BITS = 32  # pixels in a word, which holds at most SLOTS pieces
TEAM = 128
WHOLE_WARP = 0xFFFFFFFF
MOST_WORDS = (1 << 31) // SLOTS - TEAM  # in one mask, so that nodes and sizes fit in 32 bits
CHUNK_WORDS = 1 << 23  # at a time, unless one mask has more; each needs up to 196 bytes


def count_bits(x: Number) -> Number:
    x = x - ((x >> u32(1)) & u32(0x55555555))
    x = (x & u32(0x33333333)) + ((x >> u32(2)) & u32(0x33333333))
    return i32((((x + (x >> u32(4))) & u32(0x0F0F0F0F)) * u32(0x01010101)) >> u32(24))


def lowest_bit(x: Number) -> Number:
    return x & ~(x - u32(1))


def first_piece(x: Number) -> Number:
    return x & ~(x + lowest_bit(x))


def count_pieces(x: Number) -> Number:
    return count_bits(x & ~(x << u32(1)))


def node_at(bits: Array, word: Number, bit: Number) -> Number:
    """The piece that holds `bit`, which is a power of two."""
    return word * SLOTS + count_pieces(bits[word] & (bit | (bit - u32(1)))) - 1


def stretch(word: Number, words: Number, width: Number) -> tuple[Number, Number, Number]:
    """A word's first column, its first pixel in the mask, and its number of pixels: 0 past the last word."""
    across = (width + BITS - 1) >> 5
    row = word // across
    x = (word - row * across) * BITS
    return x, i64(row) * i64(width) + i64(x), min(BITS, width - x) if word < words else 0


def all_of(count: Number) -> Number:
    return u32((u64(1) << u64(count)) - u64(1))


def pack(pixels: Array, start: Number, count: Number) -> Number:
    mine = u32(0)
    for i in jit.range(BITS, unroll=True):
        level = pixels[start + i64(i)] if i < count else u8(0)
        mine |= u32(level != u8(0)) << u32(i)
    return mine


def plant(mine: Number, word: Number, x: Number, bits: Array, parents: Array, sizes: Array) -> None:
    """Store a word, and make a tree of each run, as far as the run lies in this warp's words."""
    pieces = count_pieces(mine)
    before = jit.shfl_up_sync(WHOLE_WARP, mine, u32(1))
    continues = (word & (WARP - 1)) > 0 and x > 0 and (mine & (before >> u32(31))) != u32(0)
    head = 0 if continues and pieces == 1 else word * SLOTS + pieces - 1  # of the word's last run
    for step in jit.range(5, unroll=True):
        head = max(head, jit.shfl_up_sync(WHOLE_WARP, head, u32(1 << step)))
    head = jit.shfl_up_sync(WHOLE_WARP, head, u32(1))
    if word < i32(bits.shape[0]):
        bits[word] = mine
    for slot in range(pieces):
        parents[slot, word] = head if slot == 0 and continues else word * SLOTS + slot
        sizes[slot, word] = u32(0)


@kernel(lanes=TEAM)
def find_runs(
    task: Task, masks: Array, width: int, gaps: bool, bits: Array, parents: Array, sizes: Array, best: Array
) -> None:
    """Start a forest of the objects, or with `gaps` of the background."""
    p, part, lane = locate(task)
    word = part * LANES + lane
    x, start, count = stretch(word, i32(bits.shape[1]), width)
    mine = pack(masks[p], start, count)
    plant(mine ^ all_of(count) if gaps else mine, word, x, bits[p], parents[p], sizes[p])
    if word == 0:
        best[p] = u64(0)


def moved(bits: Array, word: Number, side: Number, x: Number, width: Number) -> Number:
    """For each pixel of a word, its neighbour on the left (`side` is -1) or the right (1)."""
    if side < 0:
        return (bits[word] << u32(1)) | (bits[word - 1] >> u32(31) if x > 0 else u32(0))
    return (bits[word] >> u32(1)) | (bits[word + 1] << u32(31) if x + BITS < width else u32(0))


def join_rows(
    bits: Array, parents: Array, word: Number, other: Number, x: Number, width: Number, reach: Number
) -> None:
    """Join a word's runs to those of an earlier row. Two runs are joined once, where they first touch."""
    for side in range(-reach, reach + 1):
        mine = bits[word]
        theirs = bits[other]
        beside = moved(bits, word, -1 if side == 0 else side, x, width)
        aslant = moved(bits, other, -1 if side == 0 else side, x, width)
        contacts = mine & (theirs & ~(beside & aslant) if side == 0 else aslant & ~(beside | theirs))
        while contacts != u32(0):
            bit = lowest_bit(contacts)
            contacts ^= bit
            its = bit if side == 0 else bit >> u32(1) if side < 0 else bit << u32(1)
            there = other
            if its == u32(0):
                there += side
                its = u32(1 << 31) if side < 0 else u32(1)
            unite(parents, node_at(bits, word, bit), node_at(bits, there, its))


@kernel(lanes=TEAM)
def join_runs(
    task: Task, depth: int, height: int, width: int, reach: int, gaps: bool, bits: Array, parents: Array
) -> None:
    """`reach` is 1 if corners join. `depth` is 0 for a plane. `gaps` on the border are joined to OUTSIDE."""
    p, part, lane = locate(task)
    word = part * LANES + lane
    x, _, count = stretch(word, i32(bits.shape[1]), width)
    mine = bits[p, word] if count > 0 else u32(0)
    if mine == u32(0):
        return
    across = (width + BITS - 1) >> 5
    z = word // (across * height)
    y = word // across - z * height
    continued = mine & moved(bits[p], word, -1, x, width)
    if (lane & (WARP - 1)) == 0 and (continued & u32(1)) != u32(0):
        unite(parents[p], word * SLOTS, node_at(bits[p], word - 1, u32(1 << 31)))
    if y > 0:
        join_rows(bits[p], parents[p], word, word - across, x, width, reach)
    if z > 0:
        for row in range(max(y - reach, 0), min(y + reach + 1, height)):
            join_rows(bits[p], parents[p], word, word + (row - y - height) * across, x, width, reach)
    if gaps:
        border = mine & (u32(x == 0) | (u32(x + count == width) << u32(count - 1)))
        if y == 0 or y == height - 1 or (depth > 0 and (z == 0 or z == depth - 1)):
            border = mine & ~continued
        while border != u32(0):
            unite(parents[p], node_at(bits[p], word, lowest_bit(border)), OUTSIDE)
            border ^= lowest_bit(border)


def root_of_piece(parents: Array, word: Number, slot: Number, piece: Number) -> Number:
    """A piece that fills its word is seldom the first of its run, and only those are worth a shortcut."""
    return root_of(parents, word * SLOTS + slot, piece != u32(0xFFFFFFFF) or (word & (WARP - 1)) == 0)


@kernel(lanes=TEAM)
def fill_gaps(
    task: Task, valid: Array, masked: bool, width: int, gaps: Array, bits: Array, parents: Array, sizes: Array
) -> None:
    """From the finished forest of `gaps`, start that of the objects: all but the gaps that lead outside."""
    p, part, lane = locate(task)
    word = part * LANES + lane
    x, start, count = stretch(word, i32(bits.shape[1]), width)
    mine = pack(valid[p], start, count) if masked else all_of(count)
    rest = bits[p, word] if count > 0 else u32(0)
    for slot in range(count_pieces(rest)):
        piece = first_piece(rest)
        rest ^= piece
        if root_of_piece(gaps[p], word, slot, piece) == OUTSIDE:
            mine &= ~piece
    plant(mine, word, x, bits[p], parents[p], sizes[p])


def rank_of(size: Number, root: Number) -> Number:
    """Greater for a larger object and, of equals, for the earlier."""
    return (u64(size) << u64(32)) | u64(~u32(root))


def add_pixels(sizes: Array, root: Number, count: Number) -> Number:
    """The object's rank so far. Whichever lane adds to it last sees its final rank."""
    if count == 0:
        return u64(0)
    before = jit.atomic_add(sizes, (root & (SLOTS - 1), root >> 4), u32(count))
    return rank_of(before + u32(count), root)


@kernel(lanes=TEAM)
def weigh_objects(task: Task, bits: Array, parents: Array, sizes: Array, best: Array) -> None:
    """Each object's size, at its root, and each mask's best rank."""
    p, part, lane = locate(task)
    word = part * LANES + lane
    rest = bits[p, word] if word < i32(bits.shape[1]) else u32(0)
    rank = u64(0)
    root = OUTSIDE
    count = 0
    for slot in range(count_pieces(rest)):
        piece = first_piece(rest)
        rest ^= piece
        its = root_of_piece(parents[p], word, slot, piece)
        if its != root:
            rank = max(rank, add_pixels(sizes[p], root, count))
            root = its
            count = 0
        count += count_bits(piece)
    # Atomics on one address take turns, so lanes that hold the same object pool their counts first.
    for step in jit.range(5, unroll=True):
        its = jit.shfl_xor_sync(WHOLE_WARP, root, 1 << step)
        more = jit.shfl_xor_sync(WHOLE_WARP, count, 1 << step)
        if its == root:
            count = count + more if (lane & (1 << step)) == 0 else 0
    rank = max(rank, add_pixels(sizes[p], root, count))
    for step in jit.range(5, unroll=True):
        rank = max(rank, jit.shfl_xor_sync(WHOLE_WARP, rank, 1 << step))
    if (lane & (WARP - 1)) == 0 and rank > u64(0):
        jit.atomic_max(best, p, rank)


@kernel(lanes=TEAM)
def paint_objects(
    task: Task,
    width: int,
    least: Number,
    largest: bool,
    bits: Array,
    parents: Array,
    sizes: Array,
    best: Array,
    out: Array,
) -> None:
    """Unpack the objects that are kept. If `least` is 0 all are, and the forest need not be finished."""
    p, part, lane = locate(task)
    word = part * LANES + lane
    _, start, count = stretch(word, i32(bits.shape[1]), width)
    mine = bits[p, word] if count > 0 else u32(0)
    rest = mine if least > i64(0) else u32(0)
    for slot in range(count_pieces(rest)):
        piece = first_piece(rest)
        rest ^= piece
        root = root_of(parents[p], word * SLOTS + slot, False)
        size = sizes[p, root & (SLOTS - 1), root >> 4]
        if i64(size) < least or (largest and rank_of(size, root) != best[p]):
            mine ^= piece
    # The warp writes one word at a time, so that its bytes lie side by side.
    row = out[p]
    bit = lane & (WARP - 1)
    pixel = jit.shfl_sync(WHOLE_WARP, start, 0) + i64(bit)
    for source in range(WARP):
        theirs = jit.shfl_sync(WHOLE_WARP, mine, source)
        length = jit.shfl_sync(WHOLE_WARP, count, source)
        if bit < length:
            row[pixel] = u8((theirs >> u32(bit)) & u32(1))
        pixel += i64(length)


def clean(
    gpu: Backend, masks: Array, valid: Array | None, fill: bool, least: int, largest: bool, corners: bool
) -> Array:
    """`Backend.clean`."""
    xp, (height, width) = gpu.xp, masks.shape[-2:]
    depth = masks.shape[1] if masks.ndim == 4 else 0
    words, slots = math.prod(masks.shape[1:-1]) * count_parts(width, BITS), min(SLOTS, count_parts(width, 2))
    if words > MOST_WORDS or width > 1 << 30:
        raise ValueError(f"a mask of shape {masks.shape[1:]} is too large to clean on a GPU: use the CPU")
    least = min(max(least, 1), 1 << 32) if least > 1 or largest else 0

    def as_bytes(array: Array) -> Array:
        """A GPU takes a bool's byte for 0 or 1, though it may be 255."""
        return xp.ascontiguousarray(array.view(np.uint8)).reshape(len(array), -1)

    def part(masks: Array, valid: Array | None, out: Array) -> None:
        n, grid = len(masks), (len(masks), count_parts(words, TEAM))
        bits, best = xp.empty((n, words), np.uint32), xp.empty(n, np.uint64)
        parents, sizes = xp.empty((n, slots, words), np.int32), xp.empty((n, slots, words), np.uint32)
        gpu.run(find_runs, grid, masks, width, bool(fill), bits, parents, sizes, best)
        if fill:
            gaps, parents = parents, xp.empty_like(parents)
            gpu.run(join_runs, grid, depth, height, width, 0, True, bits, gaps)
            masked = valid is not None
            gpu.run(fill_gaps, grid, valid if masked else masks, masked, width, gaps, bits, parents, sizes)
        if least:
            gpu.run(join_runs, grid, depth, height, width, int(corners), False, bits, parents)
            gpu.run(weigh_objects, grid, bits, parents, sizes, best)
        gpu.run(paint_objects, grid, width, np.int64(least), bool(largest), bits, parents, sizes, best, out)

    result, step = xp.empty(masks.shape, bool), max(1, CHUNK_WORDS // words)
    for start in range(0, len(masks), step):
        some = slice(start, start + step)
        part(as_bytes(masks[some]), None if valid is None else as_bytes(valid[some]), as_bytes(result[some]))
    return result
