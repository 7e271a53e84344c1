"""The words of `rules.team` for a block of CUDA threads."""

from typing import Any

import cupy
import numpy as np
from cupyx import jit

from ...kernels.definition import WARP
from ...kernels.language import LANES, Number, Task, f64, i32, i64, u32

WHOLE_WARP = 0xFFFFFFFF
across: Any = f64  # the type in which warps pool their sums and maxima


def locate(task: Task) -> tuple[Number, Number, Number]:
    # The grid is flat, since only its first axis may exceed 65,535. `task` is the number of parts.
    problem = i32(jit.blockIdx.x) // task
    return problem, i32(jit.blockIdx.x) - problem * task, i32(jit.threadIdx.x)


def share(value: Number) -> Number:
    """After a warp has agreed on `value`: the value of the warp whose number is this lane's in its own."""
    values = jit.shared_memory(across, WARP)
    lane = i32(jit.threadIdx.x)
    jit.syncthreads()
    if (lane & (WARP - 1)) == 0:
        values[lane >> 5] = across(value)
    jit.syncthreads()
    return values[lane & (LANES // WARP - 1)]


def warp_sum(value: Number) -> Number:
    for step in jit.range(5, unroll=True):
        value += jit.shfl_xor_sync(WHOLE_WARP, value, 1 << step)
    return value


def team_sum(value: Number) -> Number:
    value = warp_sum(value)
    if LANES > WARP:
        wide = share(value)
        for step in jit.range((LANES // WARP - 1).bit_length(), unroll=True):
            wide += jit.shfl_xor_sync(WHOLE_WARP, wide, 1 << step)
        return wide
    else:
        return value


def team_max(value: Number) -> Number:
    for step in jit.range(5, unroll=True):
        value = max(value, jit.shfl_xor_sync(WHOLE_WARP, value, 1 << step))
    if LANES > WARP:
        wide = share(value)
        for step in jit.range((LANES // WARP - 1).bit_length(), unroll=True):
            wide = max(wide, jit.shfl_xor_sync(WHOLE_WARP, wide, 1 << step))
        return wide
    else:
        return value


def team_scan(value: Number) -> tuple[Number, Number]:
    warps = jit.shared_memory(i64, WARP)
    lane = i32(jit.threadIdx.x)
    through = i64(value)
    for step in jit.range(5, unroll=True):
        earlier = jit.shfl_up_sync(WHOLE_WARP, through, u32(1 << step))
        through += earlier if (lane & (WARP - 1)) >= (1 << step) else i64(0)
    jit.syncthreads()
    if (lane & (WARP - 1)) == WARP - 1:
        warps[lane >> 5] = through
    jit.syncthreads()
    before, total = through - i64(value), i64(0)
    for warp in jit.range(LANES // WARP, unroll=True):
        before += warps[warp] if warp < (lane >> 5) else i64(0)
        total += warps[warp]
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
