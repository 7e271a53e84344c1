"""The language of rules.

A kernel is a function that a *team* of `LANES` lanes runs once for each part of each problem. On the GPU a
team is a block of threads. On the CPU it is a single lane, and the compiler turns the loops over
`range(lane, n, LANES)` into SIMD. The definitions below are that lane; a backend replaces them by name.

What both compilers accept, and read the same way:

- Numbers are typed where they are made: `f32(0.5)`, `i64(0)`, `index(array.shape[1])`. A bare float is
  float32 on the GPU and float64 on the CPU; a variable keeps its first type on the GPU.
- A shape always goes through `index`: `i64` leaves it a C `long`, which CUDA's `min` and `max` refuse.
- No `abs`, `math`, slices, negative indices, chained comparisons, default arguments or tuples as arguments.
- Every lane reaches each `sync` and `team_` call. Lanes see each other's writes only after `sync`.
- Upper-case globals and type names can be set per launch, as keywords of `Backend.run`. Each set of values is
  compiled on its own, and an `if` on one of them costs nothing. A backend sets `LANES` and swaps whole
  functions in the same way, where it has a way of its own to add up.
- Floating point is IEEE, with no fused multiply-add, unless the kernel is `loose`. So only float sums across
  lanes differ between devices, and rules that must agree bit for bit add integers.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # C-contiguous, on the device that runs the rule; or scratch
Number: TypeAlias = Any
Task: TypeAlias = Any  # the first argument of a kernel, which only `place` understands
Rule: TypeAlias = Callable[..., Any]

u8: Any = np.uint8
u16: Any = np.uint16
i32: Any = np.int32
u32: Any = np.uint32
i64: Any = np.int64
u64: Any = np.uint64
f32: Any = np.float32
f64: Any = np.float64
index: Any = np.int64  # the fastest type for positions: int32 on the GPU
at: Any = np.uint64  # `row[at(i)]` tells the CPU that i is not negative, so that the loop vectorises
exact: Any = np.float64  # the fastest type that is exact for integers below 2^53: int64 on the GPU

LANES = 1
WARP = 32
SPAN = 1 << 15  # pixels in one part: small enough to fill a GPU, large enough to hide a team's set-up


def vectorize(lanes: int = WARP, loose: bool = False) -> Callable[[Rule], Rule]:
    """Mark a kernel. `lanes` is its team on the GPU; `loose` allows fast, reordered floating point."""

    def mark(rule: Rule) -> Rule:
        vars(rule).update(lanes=lanes, loose=loose)
        return rule

    return mark


def parts_of(size: int, span: int = SPAN) -> int:
    return max(1, -(-size // span))


def place(task: Task) -> tuple[Number, Number, Number]:
    """This lane's problem, part and number in the team."""
    return task[0], task[1], 0


def scratch(dtype: Any, size: int) -> Array:
    """Uninitialised 1-D memory that the team shares. `size` is a literal or a global; 48 kB in all."""
    return np.empty(size, dtype)


def sync() -> None:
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


def root(value: Number) -> Number:
    """The square root, correctly rounded."""
    return np.sqrt(value)


def magnitude(value: Number) -> Number:
    return max(value, -value)
