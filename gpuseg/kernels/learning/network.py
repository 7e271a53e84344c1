"""Classify pixels by a perceptron with one hidden layer. Features exist for one strip of a row at a time.

The hidden layer's input is a sum over the local features, plus a sum over the context features that
`pyramid.add_level` has made already, with one value for each cell.
"""

from typing import Any

from ..constants import MASKED
from ..definition import Constant, kernel
from ..language import (
    LANES,
    Array,
    Number,
    Task,
    barrier,
    f32,
    i32,
    index,
    locate,
    scratch,
    team_sum,
    u8,
    unsigned,
)
from .features import GRADIENT, LOCAL_SCRATCH, N_INTENSITY_FEATURES, RAW, fill_local_features
from .planes import N_PLANES
from .pyramid import CELL, STRIP, blend_rows, bracket

WITH_LOGITS: Any = Constant()  # bool: the classes' logits are written too

HIDDEN = 16
HIDDEN_SCRATCH = HIDDEN * STRIP
STRIP_CELLS = STRIP // CELL + 2  # with one more on either side
CELL_SCRATCH = HIDDEN * STRIP_CELLS
# The columns of `counts`: the valid pixels; those in the mask; those in it that are unlike the examples'
# masks; and the number that are expected to have the wrong class, in units of 1 / ERROR_SCALE. They are
# integers, which add up alike on every device.
VALID, FOREGROUND, UNFAMILIAR, ERRORS = 0, 1, 2, 3
N_COUNTS = 4
ERROR_SCALE = 256


def enlarge_context(
    context: Array, y: Number, start: Number, count: Number, cells: Array, hidden: Array, lane: Number
) -> None:
    """Set `hidden[h * STRIP + s]` to `pyramid.interpolate(context[h], y, start + s, CELL)`, by SIMD."""
    top, bottom, down = bracket(y, CELL, index(context.shape[1]))
    first, n_cells = start // CELL, (count + CELL - 1) // CELL
    # A team has more lanes than a strip has cells, so groups of lanes take the hidden units in turn.
    group, first_cell = lane // (STRIP // CELL), lane % (STRIP // CELL)
    groups = max(LANES // (STRIP // CELL), 1)
    for h in range(group, HIDDEN, groups):
        upper, lower = context[h, top], context[h, bottom]
        blend_rows(upper, lower, down, first, n_cells, cells, h * STRIP_CELLS, first_cell)
    barrier()
    for h in range(group, HIDDEN, groups):
        for cell in range(first_cell, n_cells, LANES):
            source, target = h * STRIP_CELLS + cell, h * STRIP + CELL * cell
            middle = cells[source + 1]
            to_left, to_right = cells[source] - middle, cells[source + 2] - middle
            hidden[target] = middle + f32(0.375) * to_left
            hidden[target + 1] = middle + f32(0.125) * to_left
            hidden[target + 2] = middle + f32(0.125) * to_right
            hidden[target + 3] = middle + f32(0.375) * to_right
    barrier()


def error_probability(margin: Number) -> Number:
    """About 1 / (1 + exp(margin)), for the margin between the two highest logits. `exp` differs by device."""
    x = min(margin, f32(30))
    return f32(1) / (f32(2) + x * (f32(1) + x * (f32(1 / 2) + x * (f32(1 / 6) + x * f32(1 / 12)))))


@kernel(constants=("N_PLANES", "MASKED", "WITH_LOGITS"), lanes=STRIP)
def classify(
    task: Task,
    planes: Array,
    smoothed: Array,
    statistics: Array,
    offsets: Array,
    context: Array,
    valid: Array,
    first_layer: Array,
    second_layer: Array,
    foreground_bits: int,
    lowest_familiar: float,
    highest_familiar: float,
    flat_is_familiar: bool,
    top: int,
    left: int,
    labels: Array,
    mask: Array,
    logits: Array,
    counts: Array,
) -> None:
    """Fill one row of (n, rows, columns) `labels` and `mask`, which start at (top, left) of the planes.

    `first_layer` is (HIDDEN, local features + 1) and `second_layer` is (classes - 1, HIDDEN + 1), each with
    its bias last. The logit of class 0 is 0. Bit c of `foreground_bits` says whether class c is in the mask.
    `left` is a multiple of CELL. `logits` is (n, classes, rows, columns); `counts` is (n, rows, N_COUNTS).
    The `familiar` arguments are the intensities of the examples' masks, and whether those had flat areas.
    """
    p, row, lane = locate(task)
    features, hidden = scratch(f32, LOCAL_SCRATCH), scratch(f32, HIDDEN_SCRATCH)
    cells = scratch(f32, CELL_SCRATCH)
    highest, runner_up, winner = scratch(f32, STRIP), scratch(f32, STRIP), scratch(i32, STRIP)
    y, width = top + row, index(labels.shape[2])
    n_valid, n_foreground, n_unfamiliar, errors = i32(0), i32(0), i32(0), i32(0)
    for start in range(0, width, STRIP):
        count = min(STRIP, width - start)
        enlarge_context(context[p], y, left + start, count, cells, hidden, lane)
        fill_local_features(
            planes[p], smoothed[p], statistics[p], offsets, y, left + start, count, features, lane
        )
        for h in range(HIDDEN):
            weights = first_layer[h]
            for s in range(lane, count, LANES):
                total = hidden[h * STRIP + s] + weights[N_INTENSITY_FEATURES + 2 * (N_PLANES - 1)]
                for feature in range(N_INTENSITY_FEATURES + 2 * (N_PLANES - 1)):
                    total += weights[feature] * features[feature * STRIP + s]
                hidden[h * STRIP + s] = max(total, f32(0))
        for s in range(lane, count, LANES):
            highest[s], runner_up[s], winner[s] = f32(0), f32(-1e30), i32(0)
        for label in range(1, index(second_layer.shape[0]) + 1):
            outgoing = second_layer[label - 1]
            for s in range(lane, count, LANES):
                logit = outgoing[HIDDEN]
                for h in range(HIDDEN):
                    logit += outgoing[h] * hidden[h * STRIP + s]
                if WITH_LOGITS:
                    logits[p, label, row][unsigned(start + s)] = logit
                winner[s] = i32(label) if logit > highest[s] else winner[s]
                runner_up[s] = max(runner_up[s], min(logit, highest[s]))
                highest[s] = max(highest[s], logit)
        label_row, mask_row = labels[p, row], mask[p, row]
        for s in range(lane, count, LANES):
            counted = i32(1)
            if MASKED:
                counted = i32(valid[p, y][unsigned(left + start + s)])
            inside = i32((i32(foreground_bits) >> winner[s]) & counted)
            label_row[unsigned(start + s)] = u8(winner[s] * counted)
            mask_row[unsigned(start + s)] = inside > 0
            error = i32(error_probability(highest[s] - runner_up[s]) * f32(ERROR_SCALE) + f32(0.5))
            n_valid, n_foreground = i32(n_valid + counted), i32(n_foreground + inside)
            errors = i32(errors + error * counted)
            raw, flat = features[RAW * STRIP + s], features[GRADIENT * STRIP + s] == f32(0)
            unfamiliar = (raw < lowest_familiar) | (raw > highest_familiar) | (flat > flat_is_familiar)
            n_unfamiliar = i32(n_unfamiliar + (inside & i32(unfamiliar)))
    all_valid, all_foreground, all_errors = team_sum(n_valid), team_sum(n_foreground), team_sum(errors)
    all_unfamiliar = team_sum(n_unfamiliar)
    if lane == 0:
        out = counts[p, row]
        out[UNFAMILIAR] = i32(all_unfamiliar)
        out[VALID], out[FOREGROUND], out[ERRORS] = i32(all_valid), i32(all_foreground), i32(all_errors)
