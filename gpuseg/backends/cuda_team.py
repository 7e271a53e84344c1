"""The words of `rules.team` for a block of CUDA threads."""

import cupy
import numpy as np
from cupyx import jit

from ..rules.team import LANES, WARP, Number, Task, f64, i32

WHOLE_WARP = 0xFFFFFFFF


def place(task: Task) -> tuple[Number, Number, Number]:
    # The grid is flat, since only its first axis may exceed 65,535. `task` is the number of parts.
    problem = i32(jit.blockIdx.x) // task
    return problem, i32(jit.blockIdx.x) - problem * task, i32(jit.threadIdx.x)


def share(value: Number) -> Number:
    """After a warp has agreed on `value`: the value of the warp whose number is this lane's in its own."""
    values = jit.shared_memory(f64, WARP)
    lane = i32(jit.threadIdx.x)
    jit.syncthreads()
    if (lane & (WARP - 1)) == 0:
        values[lane >> 5] = f64(value)
    jit.syncthreads()
    return values[lane & (LANES // WARP - 1)]


def team_sum(value: Number) -> Number:
    for step in jit.range(5, unroll=True):
        value += jit.shfl_xor_sync(WHOLE_WARP, value, 1 << step)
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


NAMES = {
    "place": place,
    "scratch": jit.shared_memory,
    "sync": jit.syncthreads,
    "team_sum": team_sum,
    "team_max": team_max,
    "root": cupy.sqrt,
    "magnitude": cupy.absolute,
    "index": np.int32,
    "at": np.int32,
    "exact": np.int64,
}
