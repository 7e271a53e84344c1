"""Connected components on a GPU, by union-find over runs of pixels. The algorithm is gpuseg's own.

It takes at most six launches, and the host never waits. Each row of a mask is packed into 32-bit *words*,
with its first pixel in the lowest bit, and one lane takes one word. A *run* is a stretch of set pixels in a
row, and a *fragment* is the part of a run that lies in one word. Fragments are the nodes of a `union_find`
forest. They are numbered in reading order, so an object's root is its first fragment.

The kernels share these arrays, whose first axis is the mask:

- `bits`, (n, words): the packed pixels.
- `parents`, (n, slots, words): the forest. A word's fragments take its slots from left to right.
- `sizes`, (n, slots, words): each object's number of pixels, stored at its root.
- `best_ranks`, (n,): the `rank_of` the largest object.

Options are arguments and not constants, so that each kernel is compiled only once.
"""

import math

import numpy as np
from cupyx import jit

from ...kernels.definition import WARP, kernel
from ...kernels.language import LANES, Array, Number, Task, count_parts, i32, i64, locate, u8, u32, u64
from ..base import Backend
from .language import WHOLE_WARP
from .union_find import OUTSIDE, SLOTS, find_root, unite

WORD_BITS = 32  # pixels in a word, which holds at most SLOTS fragments
TEAM_SIZE = 128  # lanes, and so words, in one part
MAX_WORDS = (1 << 31) // SLOTS - TEAM_SIZE  # in one mask, so that nodes and sizes fit in 32 bits
CHUNK_WORDS = 1 << 23  # cleaned at a time, unless one mask has more; each needs up to 196 bytes


def count_bits(x: Number) -> Number:
    """The population count of a word."""
    x = x - ((x >> u32(1)) & u32(0x55555555))
    x = (x & u32(0x33333333)) + ((x >> u32(2)) & u32(0x33333333))
    return i32((((x + (x >> u32(4))) & u32(0x0F0F0F0F)) * u32(0x01010101)) >> u32(24))


def lowest_bit(x: Number) -> Number:
    return x & ~(x - u32(1))


def first_fragment(x: Number) -> Number:
    """The bits of a word's leftmost fragment, which are its lowest consecutive set bits."""
    return x & ~(x + lowest_bit(x))


def count_fragments(x: Number) -> Number:
    return count_bits(x & ~(x << u32(1)))


def node_at(bits: Array, word: Number, bit: Number) -> Number:
    """The node of the fragment that holds `bit`, which is a power of two."""
    return word * SLOTS + count_fragments(bits[word] & (bit | (bit - u32(1)))) - 1


def locate_word(word: Number, words: Number, width: Number) -> tuple[Number, Number, Number]:
    """A word's first column, its first pixel in the flat mask, and its number of pixels (0 past the end)."""
    words_per_row = (width + WORD_BITS - 1) >> 5
    row = word // words_per_row
    x = (word - row * words_per_row) * WORD_BITS
    return x, i64(row) * i64(width) + i64(x), min(WORD_BITS, width - x) if word < words else 0


def low_bits(count: Number) -> Number:
    """A word whose lowest `count` bits are set."""
    return u32((u64(1) << u64(count)) - u64(1))


def pack(pixels: Array, start: Number, count: Number) -> Number:
    """A word with one bit for each of `count` pixels from `start` on."""
    own_bits = u32(0)
    for i in jit.range(WORD_BITS, unroll=True):
        level = pixels[start + i64(i)] if i < count else u8(0)
        own_bits |= u32(level != u8(0)) << u32(i)
    return own_bits


def start_trees(own_bits: Number, word: Number, x: Number, bits: Array, parents: Array, sizes: Array) -> None:
    """Store this lane's word, and make a tree of each run, as far as the run lies in this warp's words."""
    fragments = count_fragments(own_bits)
    before = jit.shfl_up_sync(WHOLE_WARP, own_bits, u32(1))
    continues = (word & (WARP - 1)) > 0 and x > 0 and (own_bits & (before >> u32(31))) != u32(0)
    # A running maximum over the warp finds the first node of the run that enters each word from the left.
    head = 0 if continues and fragments == 1 else word * SLOTS + fragments - 1
    for step in jit.range(5, unroll=True):
        head = max(head, jit.shfl_up_sync(WHOLE_WARP, head, u32(1 << step)))
    head = jit.shfl_up_sync(WHOLE_WARP, head, u32(1))
    if word < i32(bits.shape[0]):
        bits[word] = own_bits
    for slot in range(fragments):
        parents[slot, word] = head if slot == 0 and continues else word * SLOTS + slot
        sizes[slot, word] = u32(0)


@kernel(lanes=TEAM_SIZE)
def pack_runs(
    task: Task,
    masks: Array,
    width: int,
    background: bool,
    bits: Array,
    parents: Array,
    sizes: Array,
    best_ranks: Array,
) -> None:
    """Pack (n, size) masks, and start a forest of their foreground or, with `background`, the rest."""
    p, part, lane = locate(task)
    word = part * LANES + lane
    x, start, count = locate_word(word, i32(bits.shape[1]), width)
    own_bits = pack(masks[p], start, count)
    start_trees(
        own_bits ^ low_bits(count) if background else own_bits, word, x, bits[p], parents[p], sizes[p]
    )
    if word == 0:
        best_ranks[p] = u64(0)


def neighbour_bits(bits: Array, word: Number, side: Number, x: Number, width: Number) -> Number:
    """For each pixel of a word, the bit of its neighbour on the left (`side` is -1) or the right (1)."""
    if side < 0:
        return (bits[word] << u32(1)) | (bits[word - 1] >> u32(31) if x > 0 else u32(0))
    return (bits[word] >> u32(1)) | (bits[word + 1] << u32(31) if x + WORD_BITS < width else u32(0))


def merge_rows(
    bits: Array, parents: Array, word: Number, other: Number, x: Number, width: Number, reach: Number
) -> None:
    """Merge a word's runs with those of the word `other`, which has the same columns in an earlier row.

    To save atomics, two runs are merged only once: at the first column that they share or, if they share
    none, at the corner where they touch.
    """
    for side in range(-reach, reach + 1):
        own_bits = bits[word]
        other_bits = bits[other]
        beside_bits = neighbour_bits(bits, word, -1 if side == 0 else side, x, width)
        diagonal_bits = neighbour_bits(bits, other, -1 if side == 0 else side, x, width)
        contacts = own_bits & (
            other_bits & ~(beside_bits & diagonal_bits)
            if side == 0
            else diagonal_bits & ~(beside_bits | other_bits)
        )
        while contacts != u32(0):
            bit = lowest_bit(contacts)
            contacts ^= bit
            other_bit = bit if side == 0 else bit >> u32(1) if side < 0 else bit << u32(1)
            other_word = other
            if other_bit == u32(0):  # The diagonal neighbour is in the next word to that side.
                other_word += side
                other_bit = u32(1 << 31) if side < 0 else u32(1)
            unite(parents, node_at(bits, word, bit), node_at(bits, other_word, other_bit))


@kernel(lanes=TEAM_SIZE)
def merge_touching_runs(
    task: Task, depth: int, height: int, width: int, reach: int, background: bool, bits: Array, parents: Array
) -> None:
    """Finish a forest, by merging the runs that touch.

    `depth` is 0 for a 2-D mask. `reach` is 1 if diagonal neighbours are connected, and else 0. If the forest
    is of the `background`, runs on the mask's border are merged with the node `OUTSIDE`.
    """
    p, part, lane = locate(task)
    word = part * LANES + lane
    x, _, count = locate_word(word, i32(bits.shape[1]), width)
    own_bits = bits[p, word] if count > 0 else u32(0)
    if own_bits == u32(0):
        return
    words_per_row = (width + WORD_BITS - 1) >> 5
    z = word // (words_per_row * height)
    y = word // words_per_row - z * height
    # `start_trees` has linked the fragments of a run only within one warp.
    continued = own_bits & neighbour_bits(bits[p], word, -1, x, width)
    if (lane & (WARP - 1)) == 0 and (continued & u32(1)) != u32(0):
        unite(parents[p], word * SLOTS, node_at(bits[p], word - 1, u32(1 << 31)))
    if y > 0:
        merge_rows(bits[p], parents[p], word, word - words_per_row, x, width, reach)
    if z > 0:
        for row in range(max(y - reach, 0), min(y + reach + 1, height)):
            merge_rows(bits[p], parents[p], word, word + (row - y - height) * words_per_row, x, width, reach)
    if background:
        border = own_bits & (u32(x == 0) | (u32(x + count == width) << u32(count - 1)))
        if y == 0 or y == height - 1 or (depth > 0 and (z == 0 or z == depth - 1)):
            border = own_bits & ~continued
        while border != u32(0):
            unite(parents[p], node_at(bits[p], word, lowest_bit(border)), OUTSIDE)
            border ^= lowest_bit(border)


def root_of_fragment(parents: Array, word: Number, slot: Number, fragment: Number) -> Number:
    """The root of a fragment's tree.

    Compressing a path costs atomics, and repays them only at a node that others point to. A fragment that
    fills its word is seldom such a node, unless it is the first of its warp.
    """
    return find_root(parents, word * SLOTS + slot, fragment != u32(0xFFFFFFFF) or (word & (WARP - 1)) == 0)


@kernel(lanes=TEAM_SIZE)
def fill_enclosed_background(
    task: Task,
    valid: Array,
    masked: bool,
    width: int,
    background_parents: Array,
    bits: Array,
    parents: Array,
    sizes: Array,
) -> None:
    """Start the forest of the foreground with its holes filled, from the finished one of the background.

    The foreground is every pixel, or if `masked` every `valid` one, except for background that is connected
    to `OUTSIDE`. `bits` holds the background before, and the foreground afterwards.
    """
    p, part, lane = locate(task)
    word = part * LANES + lane
    x, start, count = locate_word(word, i32(bits.shape[1]), width)
    own_bits = pack(valid[p], start, count) if masked else low_bits(count)
    remaining = bits[p, word] if count > 0 else u32(0)
    for slot in range(count_fragments(remaining)):
        fragment = first_fragment(remaining)
        remaining ^= fragment
        if root_of_fragment(background_parents[p], word, slot, fragment) == OUTSIDE:
            own_bits &= ~fragment
    start_trees(own_bits, word, x, bits[p], parents[p], sizes[p])


def rank_of(size: Number, root: Number) -> Number:
    """A number that is greater for a larger object and, among those of one size, for the earlier."""
    return (u64(size) << u64(32)) | u64(~u32(root))


def add_pixels(sizes: Array, root: Number, count: Number) -> Number:
    """Add to an object's size, and return its rank so far. The last lane to add sees its final rank."""
    if count == 0:
        return u64(0)
    before = jit.atomic_add(sizes, (root & (SLOTS - 1), root >> 4), u32(count))
    return rank_of(before + u32(count), root)


@kernel(lanes=TEAM_SIZE)
def measure_objects(task: Task, bits: Array, parents: Array, sizes: Array, best_ranks: Array) -> None:
    """Fill `sizes` and `best_ranks` from a finished forest."""
    p, part, lane = locate(task)
    word = part * LANES + lane
    remaining = bits[p, word] if word < i32(bits.shape[1]) else u32(0)
    rank = u64(0)
    root = OUTSIDE
    count = 0
    for slot in range(count_fragments(remaining)):
        fragment = first_fragment(remaining)
        remaining ^= fragment
        other_root = root_of_fragment(parents[p], word, slot, fragment)
        if other_root != root:
            rank = max(rank, add_pixels(sizes[p], root, count))
            root = other_root
            count = 0
        count += count_bits(fragment)
    # Atomics on one address take turns, so lanes that hold the same object add up their counts first.
    for step in jit.range(5, unroll=True):
        other_root = jit.shfl_xor_sync(WHOLE_WARP, root, 1 << step)
        other_count = jit.shfl_xor_sync(WHOLE_WARP, count, 1 << step)
        if other_root == root:
            count = count + other_count if (lane & (1 << step)) == 0 else 0
    rank = max(rank, add_pixels(sizes[p], root, count))
    for step in jit.range(5, unroll=True):
        rank = max(rank, jit.shfl_xor_sync(WHOLE_WARP, rank, 1 << step))
    if (lane & (WARP - 1)) == 0 and rank > u64(0):
        jit.atomic_max(best_ranks, p, rank)


@kernel(lanes=TEAM_SIZE)
def unpack_kept_objects(
    task: Task,
    width: int,
    min_size: Number,
    keep_largest: bool,
    bits: Array,
    parents: Array,
    sizes: Array,
    best_ranks: Array,
    out: Array,
) -> None:
    """Unpack the objects that are kept into `out`, which is (n, size) bytes.

    If `min_size` is 0, all are kept, and the forest and sizes need not be finished.
    """
    p, part, lane = locate(task)
    word = part * LANES + lane
    _, start, count = locate_word(word, i32(bits.shape[1]), width)
    own_bits = bits[p, word] if count > 0 else u32(0)
    remaining = own_bits if min_size > i64(0) else u32(0)
    for slot in range(count_fragments(remaining)):
        fragment = first_fragment(remaining)
        remaining ^= fragment
        root = find_root(parents[p], word * SLOTS + slot, False)
        size = sizes[p, root & (SLOTS - 1), root >> 4]
        if i64(size) < min_size or (keep_largest and rank_of(size, root) != best_ranks[p]):
            own_bits ^= fragment
    # The warp writes one word at a time, so that neighbouring lanes write neighbouring bytes.
    row = out[p]
    bit = lane & (WARP - 1)
    pixel = jit.shfl_sync(WHOLE_WARP, start, 0) + i64(bit)
    for source in range(WARP):
        other_bits = jit.shfl_sync(WHOLE_WARP, own_bits, source)
        length = jit.shfl_sync(WHOLE_WARP, count, source)
        if bit < length:
            row[pixel] = u8((other_bits >> u32(bit)) & u32(1))
        pixel += i64(length)


def clean(
    gpu: Backend,
    masks: Array,
    valid: Array | None,
    fill_holes: bool,
    min_size: int,
    keep_largest: bool,
    diagonal: bool,
) -> Array:
    """See `Backend.clean`."""
    xp, (height, width) = gpu.xp, masks.shape[-2:]
    depth = masks.shape[1] if masks.ndim == 4 else 0
    words = math.prod(masks.shape[1:-1]) * count_parts(width, WORD_BITS)
    slots = min(SLOTS, count_parts(width, 2))
    if words > MAX_WORDS or width > 1 << 30:
        raise ValueError(f"a mask of shape {masks.shape[1:]} is too large to clean on a GPU: use the CPU")
    # From here on, a `min_size` of 0 means that no object is removed, so none need be measured.
    min_size = min(max(min_size, 1), 1 << 32) if min_size > 1 or keep_largest else 0
    shape = {"depth": depth, "height": height, "width": width}

    def as_bytes(array: Array) -> Array:
        """Bools as (n, size) bytes. GPU code assumes that a bool's byte is 0 or 1, but it may be 255."""
        return xp.ascontiguousarray(array.view(np.uint8)).reshape(len(array), -1)

    def clean_chunk(masks: Array, valid: Array | None, out: Array) -> None:
        n, grid = len(masks), (len(masks), count_parts(words, TEAM_SIZE))
        bits, best_ranks = xp.empty((n, words), np.uint32), xp.empty(n, np.uint64)
        parents, sizes = xp.empty((n, slots, words), np.int32), xp.empty((n, slots, words), np.uint32)
        gpu.launch(
            pack_runs,
            grid,
            masks=masks,
            width=width,
            background=bool(fill_holes),
            bits=bits,
            parents=parents,
            sizes=sizes,
            best_ranks=best_ranks,
        )
        if fill_holes:
            gpu.launch(
                merge_touching_runs, grid, **shape, reach=0, background=True, bits=bits, parents=parents
            )
            background_parents, parents = parents, xp.empty_like(parents)
            gpu.launch(
                fill_enclosed_background,
                grid,
                valid=masks if valid is None else valid,  # It is read only if `masked`.
                masked=valid is not None,
                width=width,
                background_parents=background_parents,
                bits=bits,
                parents=parents,
                sizes=sizes,
            )
        if min_size:
            gpu.launch(
                merge_touching_runs,
                grid,
                **shape,
                reach=int(diagonal),
                background=False,
                bits=bits,
                parents=parents,
            )
            gpu.launch(measure_objects, grid, bits=bits, parents=parents, sizes=sizes, best_ranks=best_ranks)
        gpu.launch(
            unpack_kept_objects,
            grid,
            width=width,
            min_size=np.int64(min_size),
            keep_largest=bool(keep_largest),
            bits=bits,
            parents=parents,
            sizes=sizes,
            best_ranks=best_ranks,
            out=out,
        )

    result, masks_per_chunk = xp.empty(masks.shape, bool), max(1, CHUNK_WORDS // words)
    for start in range(0, len(masks), masks_per_chunk):
        chunk = slice(start, start + masks_per_chunk)
        clean_chunk(
            as_bytes(masks[chunk]), None if valid is None else as_bytes(valid[chunk]), as_bytes(result[chunk])
        )
    return result
