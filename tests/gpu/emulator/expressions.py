"""A kernel's expressions as functions of `Lanes`, with the types that cupyx.jit gives them.

Operand and result types come from CuPy's own tables. The real transpiler has accepted the source before it
gets here, so nothing is checked twice.
"""

import ast
import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import cupy
import numpy as np
from cupyx import jit
from cupyx.jit import _cuda_typerules as typerules

from .lanes import WARP, KernelFault

BOOL, INT, UINT, LONG = map(np.dtype, ("?", "i4", "u4", "q"))
ATOMICS = {
    jit.atomic_add: np.add,
    jit.atomic_sub: np.subtract,
    jit.atomic_min: np.minimum,
    jit.atomic_max: np.maximum,
    jit.atomic_and: np.bitwise_and,
    jit.atomic_or: np.bitwise_or,
    jit.atomic_xor: np.bitwise_xor,
}
# For each shuffle, the lane that a lane reads from, given its own number and the shuffle's argument.
SHUFFLES = {
    jit.shfl_sync: lambda own, n: n % WARP,
    jit.shfl_xor_sync: lambda own, n: np.where(own ^ n < WARP, own ^ n, own),
    jit.shfl_up_sync: lambda own, n: np.where(own >= n, own - n, own),
    jit.shfl_down_sync: lambda own, n: np.where(own + n < WARP, own + n, own),
}


class Known(NamedTuple):
    """A Python object, known at compile time."""

    obj: Any


class Pointer(NamedTuple):
    """The type of an array, whose value is an offset into a `Memory`."""

    memory: int
    dtype: np.dtype
    ndim: int


class Value(NamedTuple):
    """An expression that is known only at run time. `get(lanes)` evaluates it."""

    type: Any  # a dtype, a Pointer, a tuple of these, or None
    get: Callable


def typed(x):
    """`x` as a `Value`. A `Known` number gets the type that cupyx.jit gives to a literal."""
    if isinstance(x, Value):
        return x
    if isinstance(x.obj, tuple):
        return pack([Known(item) for item in x.obj])
    dtype = typerules.get_ctype_from_scalar("cuda", x.obj).dtype
    number = dtype.type(x.obj)
    return Value(dtype, lambda lanes: number)


def pack(items):
    """Several expressions as one tuple `Value`."""
    types, getters = zip(*map(typed, items), strict=True)
    return Value(types, lambda lanes: [get(lanes) for get in getters])


def cast(x, dtype):
    """A cast as cupyx.jit writes it: none at all if it believes that the type is already right."""
    if isinstance(x, Known):
        return typed(Known(dtype.type(x.obj)))
    return x if x.type == dtype else stored(Value(dtype, x.get))


def stored(x):
    """`x` once it is in a variable of its type. Until then, C++ keeps sums of narrow integers as int."""
    dtype, get = x
    if not isinstance(dtype, np.dtype):
        return x

    def convert(lanes):
        value = get(lanes)
        return value if value.dtype == dtype else value.astype(dtype)

    return Value(dtype, convert)


def apply(ufunc, function, args):
    """Apply `function`, with the operand and result types that CuPy's `ufunc` would choose."""
    types = tuple(typed(arg).type for arg in args)
    routine = typerules.guess_routine(ufunc, types, None, "cuda")
    result = np.dtype(routine.out_types[0])
    getters = []
    for arg, dtype in zip(args, map(np.dtype, routine.in_types), strict=True):
        arg = cast(arg, dtype)
        narrow = dtype.kind in "iu" and dtype.itemsize < 4
        getters.append(cast(arg, result if function is operator.truediv else INT if narrow else dtype).get)
    if len(getters) == 1:
        return Value(result, lambda lanes: function(getters[0](lanes)))
    left, right = getters
    return Value(result, lambda lanes: function(left(lanes), right(lanes)))


def operate(op, *args):
    """Apply an operator of the `ast` module, at compile time if all its operands are `Known`."""
    function = typerules.get_pyfunc(type(op))
    if all(isinstance(arg, Known) for arg in args):
        return Known(function(*(arg.obj for arg in args)))
    if isinstance(op, ast.And | ast.Or):
        left, right = (cast(arg, BOOL) for arg in args)
        return (
            choose(left, right, Known(False)) if isinstance(op, ast.And) else choose(left, Known(True), right)
        )
    if isinstance(op, ast.Add | ast.Sub):  # Hence `x + 0.1` adds a float32, even to a float64.
        args = tuple(map(typed, args))
    function = np.logical_not if isinstance(op, ast.Not) else function
    return apply(typerules.get_ufunc("cuda", type(op)), function, args)


def choose(test, yes, no):
    """`yes if test else no`. Each lane evaluates one side only."""
    if isinstance(yes, Known) and not isinstance(yes.obj, np.generic):
        yes = cast(yes, typed(no).type)
    yes = typed(yes)
    no = cast(no, yes.type) if isinstance(no, Known) else no
    if yes.type != no.type:
        raise NotImplementedError("the emulator cannot choose between two arrays")
    test = cast(test, BOOL).get

    def get(lanes):
        chosen = test(lanes)
        some = lanes.where(chosen)
        if some is None or some is lanes:
            return (yes if some else no).get(lanes)
        first, second = yes.get(some), no.get(lanes.where(~chosen))
        result = np.empty(len(chosen), np.result_type(first, second))
        result[chosen], result[~chosen] = first, second
        return result

    return Value(yes.type, get)


def address(array, index):
    """The part of `array` that `index` picks; it has no axes left if it is one cell."""
    index = typed(index)
    many = isinstance(index.type, tuple)
    memory, dtype, ndim = array.type

    def get(lanes):
        shape = lanes.wave.memories[memory].shape[-ndim:]
        offset = array.get(lanes)
        for axis, i in enumerate(index.get(lanes) if many else [index.get(lanes)]):
            i = i.astype(np.int64)
            if np.count_nonzero(i.view(np.uint64) >= shape[axis]) if i.ndim else not 0 <= i < shape[axis]:
                worst = i.min() if i.min() < 0 else i.max()
                raise KernelFault(f"index {worst} is out of bounds for axis {axis} of shape {shape}")
            offset = offset + (i if axis == ndim - 1 else i * math.prod(shape[axis + 1 :]))
        return offset

    return Value(Pointer(memory, dtype, ndim - (len(index.type) if many else 1)), get)


def subscript(x, index):
    if isinstance(x, Known):
        return Known(x.obj[index.obj])
    if not isinstance(x.type, Pointer):
        return Value(x.type[index.obj], lambda lanes: x.get(lanes)[index.obj])
    part = address(x, index)
    memory, dtype, ndim = part.type
    return (
        part if ndim else Value(dtype, lambda lanes: lanes.wave.memories[memory].read(lanes, part.get(lanes)))
    )


def attribute(x, name):
    if isinstance(x, Known):
        if x.obj is jit.threadIdx and name == "x":
            return Value(UINT, lambda lanes: lanes.wave.lane[lanes.threads].astype(UINT))
        if x.obj is jit.blockIdx and name == "x":
            return Value(UINT, _block)
        return Known(getattr(x.obj, name))
    memory, _, ndim = x.type

    def shape(lanes):
        return [LONG.type(n) for n in lanes.wave.memories[memory].shape[-ndim:]]

    size = Value(LONG, lambda lanes: math.prod(shape(lanes)))
    return {"ndim": Known(ndim), "shape": Value((LONG,) * ndim, shape), "size": size}[name]


def _block(lanes):
    wave = lanes.wave
    return (wave.blocks[0] if len(wave.blocks) == 1 else wave.block[lanes.threads]).astype(UINT)


def atomic(function, array, index, value, fetch):
    cell = address(array, index)
    value = cast(value, cell.type.dtype)

    def get(lanes):
        memory = lanes.wave.memories[cell.type.memory]
        return memory.atomic(lanes, cell.get(lanes), value.get(lanes), ATOMICS[function], fetch)

    return Value(value.type, get)


def relaxed_load(array, *index):
    cell = address(array, pack(index))
    memory, dtype, _ = cell.type
    return Value(dtype, lambda lanes: lanes.wave.memories[memory].relaxed_load(lanes, cell.get(lanes)))


def builtin(function, args, keywords):
    """A call of anything but a Python function, an atomic or `shared_memory`."""
    if function in (min, max):
        ufuncs = (cupy.minimum, np.minimum) if function is min else (cupy.maximum, np.maximum)
        return reduce(lambda a, b: apply(*ufuncs, (a, b)), args)
    if function is len:
        return subscript(attribute(args[0], "shape"), Known(0))
    if function is jit.syncthreads:
        return Value(None, lambda lanes: lanes.barrier())
    if function in SHUFFLES and args[0].obj == 0xFFFFFFFF and not keywords:
        value, n, source = typed(args[1]), cast(args[2], INT).get, SHUFFLES[function]
        return Value(
            value.type, lambda lanes: lanes.shuffle(value.get(lanes), lambda own: source(own, n(lanes)))
        )
    if isinstance(function, cupy.ufunc) and not keywords:
        return apply(function, getattr(np, function.name.removeprefix("cupy_")), args)
    if all(isinstance(arg, Known) for arg in args) and not keywords:
        return Known(function(*(arg.obj for arg in args)))
    if isinstance(function, type):
        return cast(args[0], np.dtype(function))
    raise NotImplementedError(f"the emulator does not know this use of {function}")
