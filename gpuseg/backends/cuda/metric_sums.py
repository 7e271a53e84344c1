"""The sums behind the metrics on a GPU. Each team sums one part of an image, and then the parts are combined.

An image's parts depend on its size alone, and no atomics are used, so its sums are the same in any batch.
The kernels are given flat chunks, and write `sums`, which is (rows, n, parts); `metric_rows` names its rows.
Their `task` is the number of parts. Narrow pixels are read in 64-bit *words*, which `packed_bytes` explains
along with *flags*. An array that a kernel's constants leave unread, such as `valid`, may be any other.
"""

from typing import Any

import numpy as np
from cupyx import jit

from ...kernels.constants import CHANNELS, MASKED, pixel_type, real
from ...kernels.definition import Constant, kernel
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
from ..metric_rows import (
    ACTUAL,
    DENOMINATOR,
    ERROR_ROWS,
    INTERSECTION,
    OVERLAP_ROWS,
    PEAK,
    PREDICTED,
    PREDICTED_ON_GREY,
    SCORED,
    SQUARED_ERROR,
    TRIMAP_GREY,
    TRIMAP_ROWS,
    TRIMAP_WHITE,
    TRUTH_GREY,
    TRUTH_WHITE,
)
from .packed_bytes import (
    ALL_FLAGS,
    as_words,
    byte_mask,
    flag_nonzero,
    flag_unequal,
    image_bounds,
    sum_bytes,
    tail_word,
    word_at,
)

TEAM_SIZE = 256
PART_WORDS = 16 * TEAM_SIZE  # A lane's count of flags must fit in a byte, so it may take at most 31 words.
PART_SAMPLES = 64 * TEAM_SIZE  # This leaves each lane few enough samples to add up in float32.
# A float32 sum of squares is accurate between these limits. Outside them it may have underflowed or
# overflowed, so a sum of values that were scaled up or down is used instead, as in Blue (1978).
MIN_SAFE_SUM, MAX_SAFE_SUM = 2.0**-60, 2.0**120
SCALE_UP, SCALE_DOWN = 2.0**90, 2.0**-80

BYTE_MASKS: Any = Constant()  # bool: both masks have one byte to a pixel, and are read in words
TRIMAP: Any = Constant()  # bool: the rows for a trimap are counted too
IGNORING: Any = Constant()  # bool: pixels whose truth equals `ignore` are not scored
TRUTH_CHANNELS: Any = Constant()  # int: the channels of the truth; `CHANNELS` is those of the prediction
NORMALIZED: Any = Constant()  # bool: the denominator is the sum of the original's squares
FLOATS: Any = Constant()  # bool: some pixels may be NaN or infinite
SCALED: Any = Constant()  # bool: squares are summed in float32, so scaled sums are kept as well
SAMPLE_BYTES: Any = Constant()  # int: the size of a `pixel_type`


def store_team_sum(sums: Array, p: Number, part: Number, lane: Number, value: Number) -> None:
    total = team_sum(value)
    if lane == 0:
        sums[p, part] = f64(total)


def is_finite(row: Array, start: Number, channels: Number) -> Number:
    """Sample number s of a word."""
    """Whether all of a pixel's channels are finite. Only for a finite number is x - x equal to 0."""
    finite = True
    if FLOATS:
        for c in range(channels):
            finite = finite & (row[start + c] - row[start + c] == 0)
    return finite


def max_channel(row: Array, start: Number, channels: Number) -> Number:
    """Sample number s of a word."""
    value = row[start]
    for c in range(1, channels):
        value = row[start + c] if row[start + c] > value else value
    return value


@kernel(
    constants=("BYTE_MASKS", "MASKED", "TRIMAP", "IGNORING", "FLOATS", "CHANNELS", "TRUTH_CHANNELS"),
    lanes=TEAM_SIZE,
)
def count_overlap_parts(
    task: Task,
    size: int,
    ignore: Number,
    predicted: Array,
    predicted_words: Array,
    truth: Array,
    truth_words: Array,
    valid: Array,
    valid_words: Array,
    sums: Array,
) -> None:
    """The rows of `Backend.count_overlap`, for images of `size` pixels.

    With `BYTE_MASKS`, an iteration takes eight pixels, and each counter is eight one-byte counters. Otherwise
    it takes one pixel, and only the lowest byte is used.
    """
    p, part, lane = locate(task)
    if BYTE_MASKS:
        start, stop, first, last = image_bounds(p, size)
        predicted_tail, truth_tail, valid_tail = tail_word(predicted), tail_word(truth), tail_word(valid)
    else:
        first, last = p * size, (p + 1) * size
    n_scored = u64(0)
    n_predicted = u64(0)
    n_actual = u64(0)
    n_intersection = u64(0)
    n_grey = u64(0)
    n_white = u64(0)
    n_predicted_on_grey = u64(0)
    for i in range(first + part * LANES + lane, last, task * LANES):
        if BYTE_MASKS:
            predicted_word = word_at(predicted_words, predicted_tail, i)
            truth_word = word_at(truth_words, truth_tail, i)
            scored = byte_mask(i, start, stop) & u64(ALL_FLAGS)
            if MASKED:
                scored &= flag_nonzero(word_at(valid_words, valid_tail, i))
            if IGNORING:
                scored &= flag_unequal(truth_word, u8(ignore))
            is_predicted, is_actual = flag_nonzero(predicted_word), flag_nonzero(truth_word)
            is_grey = ~flag_unequal(truth_word, u8(TRIMAP_GREY))
            is_white = ~flag_unequal(truth_word, u8(TRIMAP_WHITE))
        else:
            predicted_at, truth_at = i * CHANNELS, i64(i) * i64(TRUTH_CHANNELS)
            value = max_channel(truth, truth_at, TRUTH_CHANNELS)
            scored = u64(
                is_finite(predicted, predicted_at, CHANNELS) & is_finite(truth, truth_at, TRUTH_CHANNELS)
            )
            if MASKED:
                scored &= u64(valid[i] != u8(0))
            if IGNORING:
                scored &= u64(value != ignore)
            is_predicted = u64(max_channel(predicted, predicted_at, CHANNELS) != 0)
            is_actual = u64(value != 0)
            is_grey, is_white = u64(value == TRIMAP_GREY), u64(value == TRIMAP_WHITE)
        n_scored += scored
        n_predicted += scored & is_predicted
        n_actual += scored & is_actual
        n_intersection += scored & is_predicted & is_actual
        if TRIMAP:
            n_grey += scored & is_grey
            n_white += scored & is_white
            n_predicted_on_grey += scored & is_predicted & is_grey
    store_team_sum(sums[SCORED], p, part, lane, sum_bytes(n_scored))
    store_team_sum(sums[PREDICTED], p, part, lane, sum_bytes(n_predicted))
    store_team_sum(sums[ACTUAL], p, part, lane, sum_bytes(n_actual))
    store_team_sum(sums[INTERSECTION], p, part, lane, sum_bytes(n_intersection))
    if TRIMAP:
        store_team_sum(sums[TRUTH_GREY], p, part, lane, sum_bytes(n_grey))
        store_team_sum(sums[TRUTH_WHITE], p, part, lane, sum_bytes(n_white))
        store_team_sum(sums[PREDICTED_ON_GREY], p, part, lane, sum_bytes(n_predicted_on_grey))


def sample_of(word: Number, s: Number) -> Number:
    """Sample number s of a word."""
    return i32(pixel_type(word >> u64(8 * SAMPLE_BYTES * s)))


@kernel(constants=("MASKED", "NORMALIZED", "CHANNELS", "SAMPLE_BYTES", "pixel_type"), lanes=TEAM_SIZE)
def sum_errors_by_word(
    task: Task,
    size: int,
    original: Array,
    original_words: Array,
    image: Array,
    image_words: Array,
    valid: Array,
    sums: Array,
) -> None:
    """`Backend.sum_errors` without the peak, for `size` samples of one integer type of up to 16 bits."""
    p, part, lane = locate(task)
    start, stop, first, last = image_bounds(p, u32(size) * u32(SAMPLE_BYTES))
    original_tail, image_tail = tail_word(original), tail_word(image)
    error = i64(0)
    denominator = i64(0)
    for i in range(first + part * LANES + lane, last, task * LANES):
        reference = word_at(original_words, original_tail, i)
        value = word_at(image_words, image_tail, i)
        scored = byte_mask(i, start, stop)
        if MASKED:
            for s in jit.range(8 // SAMPLE_BYTES, unroll=True):
                pixel = u32(i * (8 // SAMPLE_BYTES) + s) // u32(CHANNELS)
                if valid[min(i32(pixel), i32(valid.shape[0]) - 1)] == u8(0):
                    scored &= ~(u64(256**SAMPLE_BYTES - 1) << u64(8 * SAMPLE_BYTES * s))
        reference &= scored
        value &= scored
        for s in jit.range(8 // SAMPLE_BYTES, unroll=True):
            difference = sample_of(value, s) - sample_of(reference, s)
            error += i64(difference) * i64(difference)
            if NORMALIZED:
                denominator += i64(sample_of(reference, s)) * i64(sample_of(reference, s))
        if not NORMALIZED:
            denominator += i64(sum_bytes(scored & u64(ALL_FLAGS)) >> (SAMPLE_BYTES - 1))
    store_team_sum(sums[SQUARED_ERROR], p, part, lane, error)
    store_team_sum(sums[DENOMINATOR], p, part, lane, denominator)


def add_square(
    total: Number, up: Number, down: Number, value: Number, reference: Number
) -> tuple[Number, Number, Number]:
    """Add (value - reference)^2 to a total and, if `SCALED`, to the totals that are scaled up and down."""
    difference = value - reference
    if SCALED:
        small, large = difference * f32(SCALE_UP), value * f32(SCALE_DOWN) - reference * f32(SCALE_DOWN)
        return total + difference * difference, up + small * small, down + large * large
    else:
        return total + difference * difference, up, down


def unscaled(total: Number, up: Number, down: Number) -> Number:
    """The sum of squares in float64, from whichever of the totals of `add_square` is accurate."""
    if SCALED:
        if total < f32(MIN_SAFE_SUM):
            return f64(up) * f64(SCALE_UP**-2)
        if total > f32(MAX_SAFE_SUM):
            return f64(down) * f64(SCALE_DOWN**-2)
    return f64(total)


@kernel(constants=("MASKED", "NORMALIZED", "CHANNELS", "FLOATS", "SCALED", "real"), lanes=TEAM_SIZE)
def sum_errors_by_pixel(
    task: Task, size: int, original: Array, image: Array, valid: Array, sums: Array
) -> None:
    """`Backend.sum_errors` for images of `size` pixels of any types, computed in the type `real`."""
    p, part, lane = locate(task)
    zero = real(0)
    error, error_up, error_down = zero, zero, zero
    signal, signal_up, signal_down = zero, zero, zero
    peak = zero
    count = 0
    for i in range(p * size + part * LANES + lane, (p + 1) * size, task * LANES):
        scored = is_finite(original, i * CHANNELS, CHANNELS) & is_finite(image, i * CHANNELS, CHANNELS)
        if MASKED:
            scored = scored & (valid[i] != u8(0))
        count += i32(scored)
        for c in range(CHANNELS):
            reference, value = real(original[i * CHANNELS + c]), real(image[i * CHANNELS + c])
            reference, value = reference if scored else zero, value if scored else zero
            error, error_up, error_down = add_square(error, error_up, error_down, value, reference)
            if NORMALIZED:
                signal, signal_up, signal_down = add_square(signal, signal_up, signal_down, reference, zero)
            peak = absolute(reference) if absolute(reference) > peak else peak
    store_team_sum(sums[SQUARED_ERROR], p, part, lane, unscaled(error, error_up, error_down))
    if NORMALIZED:
        store_team_sum(sums[DENOMINATOR], p, part, lane, unscaled(signal, signal_up, signal_down))
    else:
        store_team_sum(sums[DENOMINATOR], p, part, lane, count * CHANNELS)
    team_peak = team_max(peak)
    if lane == 0:
        sums[PEAK, p, part] = f64(team_peak)


@kernel(lanes=TEAM_SIZE)
def reduce_parts(task: Task, summed_rows: int, sums: Array, totals: Array) -> None:
    """Reduce `sums` to (rows, n) `totals`: by sum in the first `summed_rows`, and by maximum in the rest.

    The grid is (rows, n).
    """
    row, p, lane = locate(task)
    total = f64(0)
    for part in range(lane, i32(sums.shape[2]), LANES):
        total = total + sums[row, p, part] if row < summed_rows else max(total, sums[row, p, part])
    total = team_sum(total) if row < summed_rows else team_max(total)
    if lane == 0:
        totals[row, p] = total


def _reduced(gpu: Backend, sums: Array, summed_rows: int) -> Array:
    if sums.shape[2] == 1:
        return sums.reshape(sums.shape[:2])
    totals = gpu.xp.empty(sums.shape[:2], np.float64)
    gpu.launch(reduce_parts, sums.shape[:2], summed_rows=summed_rows, sums=sums, totals=totals)
    return totals


def _flat(gpu: Backend, array: Array) -> Array:
    """A 1-D array. Bools become bytes: GPU code assumes that a bool's byte is 0 or 1, but it may be 255."""
    return gpu.xp.ascontiguousarray(array.view(np.uint8) if array.dtype == bool else array).reshape(-1)


def _as_pixel_value(value: float, dtype: np.dtype[Any]) -> np.generic | None:
    """`value` in this type, or None if no pixel of the type can equal it."""
    with np.errstate(all="ignore"):
        nearest: Any = np.float64(value).astype(dtype)
    return nearest if np.float64(nearest) == np.float64(value) else None


def count_overlap(
    gpu: Backend, predicted: Array, truth: Array, valid: Array | None, ignore: float | None, trimap: bool
) -> Array:
    """See `Backend.count_overlap`."""
    (n, size, channels), truth_channels = predicted.shape, truth.shape[2]
    byte_masks = predicted.itemsize * channels == 1 and truth.dtype == np.uint8 and truth_channels == 1
    ignored = None if ignore is None else _as_pixel_value(ignore, truth.dtype)

    def flat_and_words(array: Array) -> tuple[Array, Array]:
        flat = _flat(gpu, array)
        return as_words(flat) if byte_masks else (flat, flat)

    flat_predicted, predicted_words = flat_and_words(predicted)
    flat_truth, truth_words = flat_and_words(truth)
    flat_valid, valid_words = (flat_truth, truth_words) if valid is None else flat_and_words(valid)
    parts = count_parts(size, 8 * PART_WORDS if byte_masks else PART_SAMPLES)
    sums = gpu.xp.empty((TRIMAP_ROWS if trimap else OVERLAP_ROWS, n, parts), np.float64)
    gpu.launch(
        count_overlap_parts,
        (n, parts),
        size=size,
        ignore=truth.dtype.type(0) if ignored is None else ignored,
        predicted=flat_predicted,
        predicted_words=predicted_words,
        truth=flat_truth,
        truth_words=truth_words,
        valid=flat_valid,
        valid_words=valid_words,
        sums=sums,
        BYTE_MASKS=byte_masks,
        MASKED=valid is not None,
        TRIMAP=trimap,
        IGNORING=ignored is not None,
        FLOATS="f" in (predicted.dtype.kind, truth.dtype.kind),
        CHANNELS=channels,
        TRUTH_CHANNELS=truth_channels,
    )
    return _reduced(gpu, sums, summed_rows=len(sums))


def sum_errors(
    gpu: Backend, original: Array, image: Array, valid: Array | None, normalized: bool, with_peak: bool
) -> Array:
    """See `Backend.sum_errors`."""
    (n, size, channels), masked = original.shape, valid is not None
    original, image = _flat(gpu, original), _flat(gpu, image)
    valid = _flat(gpu, valid) if masked else original
    small_integers = all(x.dtype.kind != "f" and x.itemsize <= 2 for x in (original, image))
    if small_integers and original.dtype == image.dtype and not with_peak:
        parts = count_parts(size * channels * original.itemsize, 8 * PART_WORDS)
        sums = gpu.xp.empty((PEAK, n, parts), np.float64)  # These are the rows before the peak's.
        (original_bytes, original_words), (image_bytes, image_words) = as_words(original), as_words(image)
        gpu.launch(
            sum_errors_by_word,
            (n, parts),
            size=size * channels,
            original=original_bytes,
            original_words=original_words,
            image=image_bytes,
            image_words=image_words,
            valid=valid,
            sums=sums,
            MASKED=masked,
            NORMALIZED=normalized,
            CHANNELS=channels
            if masked
            else 1,  # It matters only with a mask, so fewer variants are compiled.
            SAMPLE_BYTES=original.itemsize,
            pixel_type=original.dtype.type,
        )
    else:
        sum_type = (
            np.int64 if small_integers else np.result_type(original.dtype, image.dtype, np.float32).type
        )
        parts = count_parts(size * channels, PART_SAMPLES)
        sums = gpu.xp.empty((ERROR_ROWS, n, parts), np.float64)
        gpu.launch(
            sum_errors_by_pixel,
            (n, parts),
            size=size,
            original=original,
            image=image,
            valid=valid,
            sums=sums,
            MASKED=masked,
            NORMALIZED=normalized,
            CHANNELS=channels,
            FLOATS=not small_integers,
            SCALED=sum_type is np.float32,
            real=sum_type,
        )
    return _reduced(gpu, sums, summed_rows=PEAK)
