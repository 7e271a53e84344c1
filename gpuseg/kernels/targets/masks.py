"""Turn the cells' thresholds into a mask at full size. `tables` defines the terms and the arrays.

With w for FINE_WEIGHT, and with the plane and the fine level multiplied by the polarity, a pixel is an object
if

    (1 - w) * plane + w * fine level > threshold

The fine level and the threshold are both interpolated bilinearly. `fill_fine_thresholds` computes
`threshold - w * fine level` once, at the fine level, so `apply_thresholds` has only one array to enlarge.

In both kernels, a part is one strip of PART_ROWS rows. The two coarse rows around the current row are kept,
enlarged, in `two_rows`, the even one first, so that each is enlarged only once.
"""

from ..constants import PIXEL_STRIDE
from ..definition import kernel
from ..language import LANES, Array, Number, Task, barrier, f32, index, locate, scratch, unsigned
from .plane import load_plane_strip
from .pyramid import HEIGHT, PITCH, WIDTH
from .rows import (
    MARGIN,
    PADDED_STRIP,
    STRIP,
    binomial_mean,
    clamp_index,
    coarse_position,
    copy_strip,
    lerp,
    nan_to_zero,
    upsample_strip,
)
from .tables import BLUR_WEIGHT, CELL_LEVEL, FINE_LEVEL, FINE_START, FINE_WEIGHT, POLARITY, THRESHOLD

PART_ROWS = 32
TWO_STRIPS, THREE_PADDED_STRIPS = 2 * STRIP, 3 * PADDED_STRIP  # sizes of scratch memory


def valid_binomial_sum(row: Array, s: Number) -> tuple[Number, Number]:
    """The binomially weighted sum of the valid ones among `row[s : s + 3]`, and the sum of their weights."""
    a, b, c = row[unsigned(s)], row[unsigned(s + 1)], row[unsigned(s + 2)]
    total = binomial_mean(nan_to_zero(a), nan_to_zero(b), nan_to_zero(c))
    return total, binomial_mean(f32(a == a), f32(b == b), f32(c == c))


@kernel(lanes=128)
def fill_fine_thresholds(
    task: Task,
    pyramid: Array,
    levels: Array,
    geometry: Array,
    params: Array,
    flat_grids: Array,
    grid_pitch: int,
    fine_thresholds: Array,
) -> None:
    """Fill the (n, values) `fine_thresholds`, which are laid out like each image's fine level.

    `flat_grids` is `grids` as (n, layers, rows * grid_pitch).
    """
    p, part, lane = locate(task)
    # `buffer` is the working space of `upsample_strip`, and after that holds the row of the fine level.
    buffer, two_rows = scratch(f32, PADDED_STRIP), scratch(f32, TWO_STRIPS)
    fine_rows = scratch(f32, THREE_PADDED_STRIPS)  # the rows y - 1, y and y + 1, for the blur
    flat, geom, out = pyramid[p], geometry[p], fine_thresholds[p]
    level, shift = levels[geom[FINE_LEVEL]], index(geom[CELL_LEVEL] - geom[FINE_LEVEL])
    height, width, pitch = index(level[HEIGHT]), index(level[WIDTH]), index(level[PITCH])
    cell_columns, cell_rows = index(levels[geom[CELL_LEVEL], WIDTH]), index(levels[geom[CELL_LEVEL], HEIGHT])
    polarity, fine_weight, blur_weight = params[p, POLARITY], params[p, FINE_WEIGHT], params[p, BLUR_WEIGHT]
    strips = (width + STRIP - 1) // STRIP
    left, first = part % strips * STRIP, part // strips * PART_ROWS
    count, last_loaded = min(STRIP, width - left), index(-2)
    for y in range(first, min(first + PART_ROWS, height)):
        above, fraction = coarse_position(y, shift)
        for line in range(max(above, last_loaded + 1), above + 2):
            start, slot = (clamp_index(line, cell_rows) + MARGIN) * grid_pitch + MARGIN, (line & 1) * STRIP
            upsample_strip(
                flat_grids[p, THRESHOLD],
                start,
                cell_columns,
                left,
                count,
                shift,
                buffer,
                two_rows,
                slot,
                lane,
            )
        last_loaded = above + 1
        barrier()
        for line in range(index(blur_weight == 0), 3 - index(blur_weight == 0)):  # With no blur, only row y.
            start = index(geom[FINE_START]) + clamp_index(y + line - 1, height) * pitch
            copy_strip(flat, start, width, left - 1, count + 2, fine_rows, line * PADDED_STRIP, lane)
        barrier()
        for s in range(lane, count * index(blur_weight > 0), LANES):
            upper, upper_weight = valid_binomial_sum(fine_rows, s)
            middle, middle_weight = valid_binomial_sum(fine_rows, PADDED_STRIP + s)
            lower, lower_weight = valid_binomial_sum(fine_rows, 2 * PADDED_STRIP + s)
            blurred = binomial_mean(upper, middle, lower) / binomial_mean(
                upper_weight, middle_weight, lower_weight
            )
            buffer[s] = lerp(fine_rows[PADDED_STRIP + s + 1], blurred, blur_weight)
        for s in range(lane, count * index(blur_weight == 0), LANES):
            buffer[s] = fine_rows[PADDED_STRIP + s + 1]
        upper_slot, lower_slot = (above & 1) * STRIP, (last_loaded & 1) * STRIP
        for s in range(lane, count, LANES):
            threshold = lerp(two_rows[unsigned(upper_slot + s)], two_rows[unsigned(lower_slot + s)], fraction)
            value = polarity * buffer[s]
            out[unsigned(y * pitch + left + s)] = threshold - fine_weight * (
                value if value == value else threshold
            )


@kernel(constants=("PIXEL_STRIDE", "CHANNELS", "real"), lanes=128)
def apply_thresholds(
    task: Task,
    pixels: Array,
    valid: Array,
    masked: int,
    top: int,
    first: int,
    last: int,
    projections: Array,
    levels: Array,
    geometry: Array,
    params: Array,
    fine_thresholds: Array,
    masks: Array,
) -> None:
    """Fill the (n, last - first, width) `masks` for image rows `first` to `last`. Invalid pixels are False.

    The parameters up to `projections` are as for `plane.fill_first_level`.
    """
    p, part, lane = locate(task)
    buffer, two_rows, values = scratch(f32, PADDED_STRIP), scratch(f32, TWO_STRIPS), scratch(f32, STRIP)
    shift = index(geometry[p, FINE_LEVEL])
    fine_height, fine_width = index(levels[shift, HEIGHT]), index(levels[shift, WIDTH])
    fine_pitch = index(levels[shift, PITCH])
    width = index(pixels.shape[2]) // PIXEL_STRIDE
    plane_weight = params[p, POLARITY] * (f32(1) - params[p, FINE_WEIGHT])
    strips = (width + STRIP - 1) // STRIP
    left, first_row = part % strips * STRIP, first + part // strips * PART_ROWS
    count, last_loaded = min(STRIP, width - left), index(-2)
    for s in range(lane, count, LANES):
        values[s] = f32(0)
    for y in range(first_row, min(first_row + PART_ROWS, last)):
        above, fraction = coarse_position(y, shift)
        for line in range(max(above, last_loaded + 1), above + 2):
            start, slot = clamp_index(line, fine_height) * fine_pitch, (line & 1) * STRIP
            upsample_strip(
                fine_thresholds[p], start, fine_width, left, count, shift, buffer, two_rows, slot, lane
            )
        last_loaded = above + 1
        valid_row = valid[p, y - top]
        if plane_weight != 0:  # Otherwise the fine level decides alone, and the pixels need not be read.
            load_plane_strip(pixels[p], y - top, left, count, valid_row, masked, projections[p], values, lane)
        out, upper_slot, lower_slot = masks[p, y - first], (above & 1) * STRIP, (last_loaded & 1) * STRIP
        for s in range(lane, count, LANES):
            out[unsigned(left + s)] = plane_weight * values[s] > lerp(
                two_rows[unsigned(upper_slot + s)], two_rows[unsigned(lower_slot + s)], fraction
            )
        if masked:
            for s in range(lane, count, LANES):
                out[unsigned(left + s)] = out[unsigned(left + s)] & valid_row[unsigned(left + s)]
