"""The subset of Python in which kernels are written, and that both backends compile.

A launch has a grid of independent *problems*, usually images, each split into *parts*. One *team* of `LANES`
lanes runs the kernel for each part. (Team, lane and scratch are used as in Kokkos.) On a GPU a team is a
block of threads. On the CPU it is a single lane, and the compiler turns loops over `range(lane, n, LANES)`
into SIMD. The definitions below are those for a single lane; a backend replaces them by name.

What both compilers accept, and read the same way:

- Numbers are typed where they are made: `f32(0.5)`, `i64(0)`, `index(array.shape[1])`. A bare float is
  float32 on the GPU and float64 on the CPU; a variable keeps its first type on the GPU.
- A shape always goes through `index`: `i64` leaves it a C `long`, which CUDA's `min` and `max` refuse.
- No `abs`, `math`, slices, negative indices, chained comparisons, default arguments or tuples as arguments.
- Every lane reaches each `barrier` and `team_` call. Lanes see each other's writes only after a `barrier`.
- A global that is a `definition.Constant` gets its value from the launch. An `if` on one costs nothing.
- Floating point is IEEE, with no fused multiply-add, unless the kernel is declared `fastmath`. So only float
  sums across lanes differ between devices, and kernels that must agree bit for bit add integers.
"""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # C-contiguous, on the device that runs the kernel; or scratch
Number: TypeAlias = Any
Task: TypeAlias = Any  # the first argument of a kernel, which only `locate` understands

u8: Any = np.uint8
u16: Any = np.uint16
i32: Any = np.int32
u32: Any = np.uint32
i64: Any = np.int64
u64: Any = np.uint64
f32: Any = np.float32
f64: Any = np.float64
index: Any = np.int64  # the fastest type for positions: int32 on the GPU
unsigned: Any = np.uint64  # marks an index as not negative, so that the CPU can vectorise its loop
exact: Any = np.float64  # the fastest type that is exact for integers below 2^53: int64 on the GPU
across: Any = f64  # the type in which a GPU combines the results of a team's warps; a variant may change it
sqrt: Any = np.sqrt  # correctly rounded on both devices

LANES = 1
PART_SIZE = 1 << 15  # pixels in one part: small enough to fill a GPU, large enough to hide a team's set-up


def count_parts(size: int, part_size: int = PART_SIZE) -> int:
    """How many parts cover `size` items; at least one."""
    return max(1, -(-size // part_size))


def locate(task: Task) -> tuple[Number, Number, Number]:
    """This lane's problem, part and number in the team."""
    return task[0], task[1], 0


def scratch(dtype: Any, size: int) -> Array:
    """Uninitialised 1-D memory that the team shares. `size` is a literal or a global; 48 kB in all."""
    return np.empty(size, dtype)


def barrier() -> None:
    """Wait for the whole team."""


def team_sum(value: Number) -> Number:
    """The sum over the team, on every lane. Teams wider than a warp get float64, or the constant `across`."""
    return value


def team_max(value: Number) -> Number:
    """The maximum over the team, on every lane, in the type that `team_sum` gives."""
    return value


def team_scan(value: Number) -> tuple[Number, Number]:
    """The int64 sums over the lanes before this one, and over the team."""
    return i64(0), i64(value)


def power(base: Number, exponent: Number) -> Number:
    """`base ** exponent` in float32, to about 1e-6, for a base from 0 to 1 and a positive exponent."""
    return f32(base) ** f32(exponent)


def absolute(value: Number) -> Number:
    return max(value, -value)
