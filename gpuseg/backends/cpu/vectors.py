"""Vectors of uint32 as values in CPU kernels, for the loops that LLVM's own vectoriser leaves slow.

They are LLVM's vectors, which it splits into the registers that the processor has. A vector fills
several of those, so that each step has independent instructions to overlap. Arithmetic wraps around.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, register_model

Vector: TypeAlias = Any

WIDTH = 64  # the elements of a vector
TOTALS = 16  # the running totals into which `accumulate` adds them

_WORD = ir.IntType(32)
_VECTOR = ir.VectorType(_WORD, WIDTH)


@cache
def multiply_add_instruction() -> tuple[str, int] | None:
    """LLVM's name for the instruction that `add_products` needs, and its elements; None if there is none."""
    features = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
    if "+avx512bw" in features:
        return "llvm.x86.avx512.pmaddw.d.512", 16
    return ("llvm.x86.avx2.pmadd.wd", 8) if "+avx2" in features else None


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("gpuseg_vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _operation(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a function of LLVM's builder and values callable in a kernel. An array arrives as its address."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            values = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(signature.args[0], _members(builder, args[0]), strict=True)
            ]
            return emit(builder, *values)

        def typed(_: Any, *args: Any) -> Any:
            return result(types.StarArgTuple.from_types(args)), generate

        typed.__name__ = emit.__name__
        return intrinsic(typed)

    return decorate


def _members(builder: Any, values: Any) -> list[Any]:
    return [builder.extract_value(values, i) for i in range(len(values.type))]


def _pick(builder: Any, vector: Any, places: range | list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_WORD, len(places))(list(places)))


def _spread(builder: Any, value: Any) -> Any:
    """A vector as it is, or the low 32 bits of an integer in every element."""
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), builder.trunc(value, _WORD), _WORD(0))
    return _pick(builder, first, [0] * WIDTH)


def _address(builder: Any, memory: Any, start: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(memory, [start]), kind.as_pointer())


def _elementwise(name: str) -> Any:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        return getattr(builder, name)(_spread(builder, left), _spread(builder, right))

    emit.__name__ = name
    return _operation(_VectorType())(emit)


bit_and, bit_or, bit_xor = _elementwise("and_"), _elementwise("or_"), _elementwise("xor")
shift_left, shift_right = _elementwise("shl"), _elementwise("lshr")


@_operation(_VectorType())
def load(builder: Any, memory: Any, start: Any) -> Any:
    """The WIDTH words from `start` on."""
    return builder.load(_address(builder, memory, start, _VECTOR), align=4)


@_operation(types.void)
def store_bytes(builder: Any, memory: Any, start: Any, vector: Any) -> None:
    """Write the low byte of each element, from `start` on."""
    low = builder.trunc(vector, ir.VectorType(ir.IntType(8), WIDTH))
    builder.store(low, _address(builder, memory, start, low.type), align=1)


@_operation(_VectorType())
def minimum(builder: Any, left: Any, right: Any) -> Any:
    left, right = _spread(builder, left), _spread(builder, right)
    return builder.select(builder.icmp_unsigned("<", left, right), left, right)


@_operation(_VectorType())
def add_products(builder: Any, total: Any, left: Any, right: Any) -> Any:
    """`total` plus the dot products of `left` and `right`, whose elements are each read as two int16."""
    name, width = multiply_add_instruction() or ("", 0)
    halves, words = ir.VectorType(ir.IntType(16), 2 * width), ir.VectorType(_WORD, width)
    instruction = cgutils.get_or_insert_function(builder.module, ir.FunctionType(words, [halves] * 2), name)
    factors, parts = (_spread(builder, left), _spread(builder, right)), []
    for first in range(0, WIDTH, width):
        registers = [_pick(builder, factor, range(first, first + width)) for factor in factors]
        parts.append(builder.call(instruction, [builder.bitcast(each, halves) for each in registers]))
    while len(parts) > 1:
        width *= 2
        both = ir.VectorType(_WORD, width)(list(range(width)))
        parts = [builder.shuffle_vector(*parts[i : i + 2], both) for i in range(0, len(parts), 2)]
    return builder.add(_spread(builder, total), parts[0])


@_operation(types.void)
def accumulate(builder: Any, memory: Any, start: Any, terms: Any, keys: Any, key: Any) -> None:
    """Add the `terms` whose `keys` equal `key` to `memory`: element i to the word `start + i % TOTALS`."""
    address = _address(builder, memory, start, ir.VectorType(_WORD, TOTALS))
    totals, key = builder.load(address, align=4), _pick(builder, _spread(builder, key), range(TOTALS))
    for first in range(0, WIDTH, TOTALS):
        places = range(first, first + TOTALS)
        is_chosen = builder.icmp_unsigned("==", _pick(builder, keys, places), key)
        totals = builder.select(is_chosen, builder.add(totals, _pick(builder, terms, places)), totals)
    builder.store(totals, address, align=4)
