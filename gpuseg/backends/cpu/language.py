"""What kernels need Numba's own definition for. `NAMES` lists the functions of `kernels.language`."""

from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic

from ...kernels.language import Number, f32, i32


@intrinsic(prefer_literal=True)
def scratch(_: Any, dtype: Any, size: Any) -> Any:
    """Allocate on the stack. LLVM then knows that no argument overlaps the memory, and can vectorise."""
    if not isinstance(size, types.IntegerLiteral):
        return None  # Numba then tries again with `size` as a literal.

    def allocate(context: Any, builder: Any, *_: Any) -> Any:
        memory = cgutils.alloca_once(builder, context.get_data_type(dtype.dtype), size.literal_value)
        memory.align = 64  # a cache line
        return memory

    return types.CPointer(dtype.dtype)(dtype, size), allocate


def _reinterpret(_: Any, value: Any, dtype: Any) -> Any:
    """The bits of `value`, read as another type of the same width."""

    def cast(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(dtype.dtype))

    return dtype.dtype(value, dtype), cast


reinterpret: Any = intrinsic(_reinterpret)


def _copy_bytes(_: Any, target: Any, target_at: Any, source: Any, source_at: Any, count: Any) -> Any:
    """Copy a fixed number of bytes between flat uint8 arrays, as one word if they fill one."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def copy(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        to, of = (
            builder.gep(context.make_array(signature.args[i])(context, builder, args[i]).data, [args[i + 1]])
            for i in (0, 2)
        )
        cgutils.raw_memcpy(builder, to, of, context.get_constant(types.intp, count.literal_value), 1)

    return types.void(target, types.intp, source, types.intp, count), copy


copy_bytes: Any = intrinsic(prefer_literal=True)(_copy_bytes)


def power(base: Number, exponent: Number) -> Number:
    """`base ** exponent`, as 2^(exponent * log2(base)). libm's `powf` is not SIMD, and is ten times slower.

    The logarithm of the mantissa comes from the series of artanh, and the power of two from the Taylor series
    of exp. A result below 2^-125, which is near the end of float32's normal range, becomes 0.
    """
    bits = reinterpret(f32(base), i32)
    # 0x3F3504F3 is 1/sqrt(2), so base = mantissa * 2^octave with a mantissa from 1/sqrt(2) to sqrt(2).
    octave = i32(bits - 0x3F3504F3) >> 23
    mantissa = reinterpret(i32(bits - (octave << 23)), f32)
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    q = s * s
    # The coefficients are 2 / ln(2), divided by 1, 3, 5 and 7.
    log = s * (f32(2.88539008) + q * (f32(0.96179669) + q * (f32(0.57707802) + q * f32(0.41219858))))
    x = max((f32(i32(octave)) + log) * f32(exponent), f32(-125))
    whole = i32(x - f32(0.5))
    r = (x - f32(whole)) * f32(0.69314718)  # 2^x = 2^whole * exp(r)
    tail = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    result = (f32(1) + r * (f32(1) + r * (f32(0.5) + r * tail))) * reinterpret(i32((whole + 127) << 23), f32)
    return result if x > f32(-125) else f32(0)


NAMES = {"scratch": scratch, "power": power}
