"""The words of `rules.team` that Numba needs help with."""

from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic

from ...kernels.language import Number, f32, i32


@intrinsic(prefer_literal=True)
def scratch(_: Any, dtype: Any, size: Any) -> Any:
    """Stack memory, which LLVM knows that no argument can overlap."""
    if not isinstance(size, types.IntegerLiteral):
        return None

    def allocate(context: Any, builder: Any, *_: Any) -> Any:
        memory = cgutils.alloca_once(builder, context.get_data_type(dtype.dtype), size.literal_value)
        memory.align = 64
        return memory

    return types.CPointer(dtype.dtype)(dtype, size), allocate


def _reinterpret(_: Any, value: Any, dtype: Any) -> Any:
    def cast(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(dtype.dtype))

    return dtype.dtype(value, dtype), cast


reinterpret: Any = intrinsic(_reinterpret)


def power(base: Number, exponent: Number) -> Number:
    """2^(exponent * log2 base) by two short series: libm's powf is ten times slower, as it is not SIMD."""
    bits = reinterpret(f32(base), i32)
    octave = i32(bits - 0x3F3504F3) >> 23  # leaves a mantissa between 1/sqrt(2) and sqrt(2)
    mantissa = reinterpret(i32(bits - (octave << 23)), f32)
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    q = s * s
    log = s * (f32(2.88539008) + q * (f32(0.96179669) + q * (f32(0.57707802) + q * f32(0.41219858))))
    x = max((f32(i32(octave)) + log) * f32(exponent), f32(-125))
    whole = i32(x - f32(0.5))
    r = (x - f32(whole)) * f32(0.69314718)
    tail = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    result = (f32(1) + r * (f32(1) + r * (f32(0.5) + r * tail))) * reinterpret(i32((whole + 127) << 23), f32)
    return result if x > f32(-125) else f32(0)


NAMES = {"scratch": scratch, "power": power}
