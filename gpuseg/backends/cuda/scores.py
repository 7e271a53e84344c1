"""The sums behind the metrics on a GPU: one pass in which each team sums its part, and a fold of the parts.

An image's parts depend on its size alone, and no atomics are used, so its sums are the same in any batch.
"""

from typing import Any

import numpy as np
from cupyx import jit

from ...kernels.constants import CHANNELS, MASKED, pixel_type, real
from ...kernels.definition import kernel
from ...kernels.language import (
    LANES,
    Array,
    Number,
    Task,
    absolute,
    count_parts,
    f32,
    f64,
    i32,
    i64,
    locate,
    team_max,
    team_sum,
    u8,
    u32,
    u64,
)
from ..base import Backend
from .words import ONES, as_words, bytes_within, not_zero, other_than, sum_bytes, tail_of, word_at, words_of

TEAM = 256
WORDS = 16 * TEAM  # in a part. A lane counts flags bytewise, so it may take at most 31 words.
SAMPLES = 64 * TEAM  # in a part: few enough for a lane to add up in float32
# A float32 sum of squares is good between LEAST and MOST. Beyond them, it is made from scaled values.
LEAST, MOST, UP, DOWN = 2.0**-60, 2.0**120, 2.0**90, 2.0**-80

WIDE = False  # pixels are read as words
BANDED = False  # 128 and 255 in the truth are counted
IGNORING = False  # a value of the truth is not scored
NORMALIZED = False  # the original's squares are summed, not its samples counted
OTHER_CHANNELS = 1  # of the truth
FLOATS = False  # some pixels may be NaN or infinite
SCALED = False  # squares are summed in float32
BYTES = 1  # in a `pixel_type`


def report(sums: Array, p: Number, part: Number, lane: Number, value: Number) -> None:
    total = team_sum(value)
    if lane == 0:
        sums[p, part] = f64(total)


def is_finite(row: Array, start: Number, channels: Number) -> Number:
    finite = True
    if FLOATS:
        for c in range(channels):
            finite = finite & (row[start + c] - row[start + c] == 0)
    return finite


def brightest(row: Array, start: Number, channels: Number) -> Number:
    value = row[start]
    for c in range(1, channels):
        value = row[start + c] if row[start + c] > value else value
    return value


@kernel(lanes=TEAM)
def count_sets(
    task: Task,
    size: int,
    ignore: Number,
    ours: Array,
    our_words: Array,
    theirs: Array,
    their_words: Array,
    valid: Array,
    valid_words: Array,
    sums: Array,
) -> None:
    """The rows of `Backend.count_overlap`, into (rows, n, parts). A turn takes eight pixels if WIDE."""
    p, part, lane = locate(task)
    if WIDE:
        start, stop, first, last = words_of(p, size)
        our_tail, their_tail, valid_tail = tail_of(ours), tail_of(theirs), tail_of(valid)
    else:
        first, last = p * size, (p + 1) * size
    scored = u64(0)
    found = u64(0)
    wanted = u64(0)
    both = u64(0)
    grey = u64(0)
    white = u64(0)
    found_grey = u64(0)
    for i in range(first + part * LANES + lane, last, task * LANES):
        if WIDE:
            mine = word_at(our_words, our_tail, i)
            truth = word_at(their_words, their_tail, i)
            kept = bytes_within(i, start, stop) & u64(ONES)
            if MASKED:
                kept &= not_zero(word_at(valid_words, valid_tail, i))
            if IGNORING:
                kept &= other_than(truth, u8(ignore))
            is_found, is_true = not_zero(mine), not_zero(truth)
            is_grey, is_white = ~other_than(truth, u8(128)), ~other_than(truth, u8(255))
        else:
            here, there = i * CHANNELS, i64(i) * i64(OTHER_CHANNELS)
            value = brightest(theirs, there, OTHER_CHANNELS)
            kept = u64(is_finite(ours, here, CHANNELS) & is_finite(theirs, there, OTHER_CHANNELS))
            if MASKED:
                kept &= u64(valid[i] != u8(0))
            if IGNORING:
                kept &= u64(value != ignore)
            is_found, is_true = u64(brightest(ours, here, CHANNELS) != 0), u64(value != 0)
            is_grey, is_white = u64(value == 128), u64(value == 255)
        scored += kept
        found += kept & is_found
        wanted += kept & is_true
        both += kept & is_found & is_true
        if BANDED:
            grey += kept & is_grey
            white += kept & is_white
            found_grey += kept & is_found & is_grey
    report(sums[0], p, part, lane, sum_bytes(scored))
    report(sums[1], p, part, lane, sum_bytes(found))
    report(sums[2], p, part, lane, sum_bytes(wanted))
    report(sums[3], p, part, lane, sum_bytes(both))
    if BANDED:
        report(sums[4], p, part, lane, sum_bytes(grey))
        report(sums[5], p, part, lane, sum_bytes(white))
        report(sums[6], p, part, lane, sum_bytes(found_grey))


def level_of(word: Number, s: Number) -> Number:
    return i32(pixel_type(word >> u64(8 * BYTES * s)))


@kernel(lanes=TEAM)
def square_words(
    task: Task,
    size: int,
    original: Array,
    original_words: Array,
    image: Array,
    image_words: Array,
    valid: Array,
    sums: Array,
) -> None:
    """The first two rows of `Backend.sum_errors` for `size` samples of one type of up to 16 bits."""
    p, part, lane = locate(task)
    start, stop, first, last = words_of(p, u32(size) * u32(BYTES))
    original_tail, image_tail = tail_of(original), tail_of(image)
    error = i64(0)
    whole = i64(0)
    for i in range(first + part * LANES + lane, last, task * LANES):
        was = word_at(original_words, original_tail, i)
        now = word_at(image_words, image_tail, i)
        kept = bytes_within(i, start, stop)
        if MASKED:
            for s in jit.range(8 // BYTES, unroll=True):
                pixel = u32(i * (8 // BYTES) + s) // u32(CHANNELS)
                if valid[min(i32(pixel), i32(valid.shape[0]) - 1)] == u8(0):
                    kept &= ~(u64(256**BYTES - 1) << u64(8 * BYTES * s))
        was &= kept
        now &= kept
        for s in jit.range(8 // BYTES, unroll=True):
            step = level_of(now, s) - level_of(was, s)
            error += i64(step) * i64(step)
            if NORMALIZED:
                whole += i64(level_of(was, s)) * i64(level_of(was, s))
        if not NORMALIZED:
            whole += i64(sum_bytes(kept & u64(ONES)) >> (BYTES - 1))
    report(sums[0], p, part, lane, error)
    report(sums[1], p, part, lane, whole)


def add_square(
    total: Number, up: Number, down: Number, now: Number, was: Number
) -> tuple[Number, Number, Number]:
    """Add (now - was)^2 to a total and, if SCALED, to its scaled twins."""
    step = now - was
    if SCALED:
        small, large = step * f32(UP), now * f32(DOWN) - was * f32(DOWN)
        return total + step * step, up + small * small, down + large * large
    else:
        return total + step * step, up, down


def unscaled(total: Number, up: Number, down: Number) -> Number:
    if SCALED:
        if total < f32(LEAST):
            return f64(up) * f64(UP**-2)
        if total > f32(MOST):
            return f64(down) * f64(DOWN**-2)
    return f64(total)


@kernel(lanes=TEAM)
def square_samples(task: Task, size: int, original: Array, image: Array, valid: Array, sums: Array) -> None:
    """The rows of `Backend.sum_errors` for `size` pixels of any types, worked out in `real`."""
    p, part, lane = locate(task)
    zero = real(0)
    error, error_up, error_down = zero, zero, zero
    whole, whole_up, whole_down = zero, zero, zero
    largest = zero
    count = 0
    for i in range(p * size + part * LANES + lane, (p + 1) * size, task * LANES):
        kept = is_finite(original, i * CHANNELS, CHANNELS) & is_finite(image, i * CHANNELS, CHANNELS)
        if MASKED:
            kept = kept & (valid[i] != u8(0))
        count += i32(kept)
        for c in range(CHANNELS):
            was, now = real(original[i * CHANNELS + c]), real(image[i * CHANNELS + c])
            was, now = was if kept else zero, now if kept else zero
            error, error_up, error_down = add_square(error, error_up, error_down, now, was)
            if NORMALIZED:
                whole, whole_up, whole_down = add_square(whole, whole_up, whole_down, was, zero)
            largest = absolute(was) if absolute(was) > largest else largest
    report(sums[0], p, part, lane, unscaled(error, error_up, error_down))
    if NORMALIZED:
        report(sums[1], p, part, lane, unscaled(whole, whole_up, whole_down))
    else:
        report(sums[1], p, part, lane, count * CHANNELS)
    greatest = team_max(largest)
    if lane == 0:
        sums[2, p, part] = f64(greatest)


@kernel(lanes=TEAM)
def fold_parts(task: Task, added: int, sums: Array, totals: Array) -> None:
    """(rows, n, parts) into (rows, n): sums of the first `added` rows, and maxima of the rest."""
    row, p, lane = locate(task)
    total = f64(0)
    for part in range(lane, i32(sums.shape[2]), LANES):
        total = total + sums[row, p, part] if row < added else max(total, sums[row, p, part])
    total = team_sum(total) if row < added else team_max(total)
    if lane == 0:
        totals[row, p] = total


def _folded(gpu: Backend, sums: Array, added: int) -> Array:
    if sums.shape[2] == 1:
        return sums.reshape(sums.shape[:2])
    totals = gpu.xp.empty(sums.shape[:2], np.float64)
    gpu.run(fold_parts, sums.shape[:2], added, sums, totals)
    return totals


def _flat(gpu: Backend, array: Array) -> Array:
    """Bools become bytes, since a GPU takes a bool's byte for 0 or 1, though it may be 255."""
    return gpu.xp.ascontiguousarray(array.view(np.uint8) if array.dtype == bool else array).reshape(-1)


def _as_level(value: float, dtype: np.dtype[Any]) -> Any:
    """`value` in this type, or None if no pixel of the type can equal it."""
    with np.errstate(all="ignore"):
        near = np.float64(value).astype(dtype)
    return near if np.float64(near) == np.float64(value) else None


def count_overlap(
    gpu: Backend, ours: Array, theirs: Array, valid: Array | None, ignore: float | None, banded: bool
) -> Array:
    """`Backend.count_overlap`."""
    (n, size, channels), others = ours.shape, theirs.shape[2]
    wide = ours.itemsize * channels == 1 and theirs.dtype == np.uint8 and others == 1
    ignored = None if ignore is None else _as_level(ignore, theirs.dtype)
    flats = [_flat(gpu, x) for x in (ours, theirs, valid) if x is not None]
    pairs = [as_words(flat) if wide else (flat, flat) for flat in flats]
    parts = count_parts(size, 8 * WORDS if wide else SAMPLES)
    sums = gpu.xp.empty((7 if banded else 4, n, parts), np.float64)
    gpu.run(
        count_sets,
        (n, parts),
        size,
        theirs.dtype.type(0) if ignored is None else ignored,
        *pairs[0],
        *pairs[1],
        *pairs[-1],
        sums,
        WIDE=wide,
        MASKED=valid is not None,
        BANDED=banded,
        IGNORING=ignored is not None,
        FLOATS="f" in (ours.dtype.kind, theirs.dtype.kind),
        CHANNELS=channels,
        OTHER_CHANNELS=others,
    )
    return _folded(gpu, sums, len(sums))


def sum_errors(
    gpu: Backend, original: Array, image: Array, valid: Array | None, normalized: bool, ranged: bool
) -> Array:
    """`Backend.sum_errors`."""
    n, size, channels = original.shape
    was, now, marks = _flat(gpu, original), _flat(gpu, image), None if valid is None else _flat(gpu, valid)
    narrow = [x.dtype.kind != "f" and x.itemsize <= 2 for x in (was, now)]
    constants: dict[str, Any] = {"MASKED": marks is not None, "NORMALIZED": normalized}
    if all(narrow) and was.dtype == now.dtype and not ranged:
        sums = gpu.xp.empty((2, n, count_parts(size * channels * was.itemsize, 8 * WORDS)), np.float64)
        args = size * channels, *as_words(was), *as_words(now), was if marks is None else marks, sums
        constants |= {
            "pixel_type": was.dtype.type,
            "BYTES": was.itemsize,
            "CHANNELS": 1 if marks is None else channels,
        }
        gpu.run(square_words, (n, sums.shape[2]), *args, **constants)
    else:
        kind = np.int64 if all(narrow) else np.result_type(was.dtype, now.dtype, np.float32).type
        sums = gpu.xp.empty((3, n, count_parts(size * channels, SAMPLES)), np.float64)
        constants |= {
            "real": kind,
            "SCALED": kind is np.float32,
            "FLOATS": not all(narrow),
            "CHANNELS": channels,
        }
        gpu.run(
            square_samples,
            (n, sums.shape[2]),
            size,
            was,
            now,
            was if marks is None else marks,
            sums,
            **constants,
        )
    return _folded(gpu, sums, 2)
