"""The functions and types of `kernels.language`, defined for a block of CUDA threads. `NAMES` lists them.

A team is one block, and a lane is one of its threads. A reduction first combines the 32 lanes of each warp by
shuffles, in log2(32) = 5 steps, and then combines the warps through shared memory.
"""

from typing import Any

import cupy
import numpy as np
from cupyx import jit

from ...kernels.definition import WARP
from ...kernels.language import LANES, Number, Task, f64, i32, i64, u32

WHOLE_WARP = 0xFFFFFFFF  # the mask for a shuffle in which all the lanes of a warp take part
across: Any = f64  # the type in which results are combined across warps; a kernel's variant may change it


def locate(task: Task) -> tuple[Number, Number, Number]:
    # The grid is flat, since only its first axis may exceed 65,535. `task` is the number of parts.
    problem = i32(jit.blockIdx.x) // task
    return problem, i32(jit.blockIdx.x) - problem * task, i32(jit.threadIdx.x)


def exchange_between_warps(value: Number) -> Number:
    """Exchange a value that is the same throughout each warp: lane i of every warp gets warp i's value.

    The values repeat if the team has fewer than 32 warps.
    """
    values = jit.shared_memory(across, WARP)
    lane = i32(jit.threadIdx.x)
    jit.syncthreads()
    if (lane & (WARP - 1)) == 0:
        values[lane >> 5] = across(value)
    jit.syncthreads()
    return values[lane & (LANES // WARP - 1)]


def warp_sum(value: Number) -> Number:
    """The sum over this lane's warp, on each of its lanes."""
    for step in jit.range(5, unroll=True):
        value += jit.shfl_xor_sync(WHOLE_WARP, value, 1 << step)
    return value


def team_sum(value: Number) -> Number:
    value = warp_sum(value)
    if LANES > WARP:
        combined = exchange_between_warps(value)
        for step in jit.range((LANES // WARP - 1).bit_length(), unroll=True):
            combined += jit.shfl_xor_sync(WHOLE_WARP, combined, 1 << step)
        return combined
    else:
        return value


def team_max(value: Number) -> Number:
    for step in jit.range(5, unroll=True):
        value = max(value, jit.shfl_xor_sync(WHOLE_WARP, value, 1 << step))
    if LANES > WARP:
        combined = exchange_between_warps(value)
        for step in jit.range((LANES // WARP - 1).bit_length(), unroll=True):
            combined = max(combined, jit.shfl_xor_sync(WHOLE_WARP, combined, 1 << step))
        return combined
    else:
        return value


def team_scan(value: Number) -> tuple[Number, Number]:
    # Each warp makes an inclusive scan (Hillis and Steele, 1986), and then adds the earlier warps' totals.
    warp_totals = jit.shared_memory(i64, WARP)
    lane = i32(jit.threadIdx.x)
    inclusive = i64(value)
    for step in jit.range(5, unroll=True):
        earlier = jit.shfl_up_sync(WHOLE_WARP, inclusive, u32(1 << step))
        inclusive += earlier if (lane & (WARP - 1)) >= (1 << step) else i64(0)
    jit.syncthreads()
    if (lane & (WARP - 1)) == WARP - 1:
        warp_totals[lane >> 5] = inclusive
    jit.syncthreads()
    before, total = inclusive - i64(value), i64(0)
    for warp in jit.range(LANES // WARP, unroll=True):
        before += warp_totals[warp] if warp < (lane >> 5) else i64(0)
        total += warp_totals[warp]
    return before, total


NAMES = {
    "locate": locate,
    "scratch": jit.shared_memory,
    "barrier": jit.syncthreads,
    "team_sum": team_sum,
    "team_max": team_max,
    "team_scan": team_scan,
    "sqrt": cupy.sqrt,
    "absolute": cupy.absolute,
    "index": np.int32,
    "unsigned": np.int32,
    "exact": np.int64,
}
