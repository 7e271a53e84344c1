"""Float32 arithmetic on pixels that is nearly as accurate as float64, at which most GPUs are slow."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .constants import real
from .definition import Constant
from .language import Number, absolute, f32, f64

COMPENSATED: Any = Constant()  # bool: sums are float32, and their rounding errors are summed as well

MAX_FLOAT32 = float(np.finfo(np.float32).max)
MAX_GAIN = 2.0**100  # a larger zoom is applied as two factors, since float32 might not hold it
# Compensated terms are multiplied by this, which is exact, so that a lane's sum of the largest floats fits.
TERM_SCALE = 2.0**-10


def float_type_for(dtype: DTypeLike) -> type[np.floating[Any]]:
    """The narrower of float32 and float64 that holds every value of `dtype`."""
    return np.float32 if np.promote_types(dtype, np.float32) == np.float32 else np.float64


def summation_constants(dtype: DTypeLike, sum_type: DTypeLike) -> dict[str, Any]:
    """The constants of `compensated_add`, for pixels of `dtype` on a device that is quick at `sum_type`."""
    float_type = np.promote_types(dtype, sum_type).type
    return {"real": float_type, "COMPENSATED": float_type is np.float32}


def compensated_add(total: Number, error: Number, value: Number) -> tuple[Number, Number]:
    """Add `value` to a running total, and the rounding error of that to `error` (TwoSum; Knuth, 1969).

    Read the result with `compensated_total`. Unless COMPENSATED, this is a plain sum.
    """
    if COMPENSATED:
        term = value * f32(TERM_SCALE)
        rounded = total + term
        absorbed = rounded - total
        return rounded, error + ((total - (rounded - absorbed)) + (term - absorbed))
    else:
        return total + value, error


def compensated_total(total: Number, error: Number) -> Number:
    """The float64 value of a sum that `compensated_add` made."""
    if COMPENSATED:
        return (f64(total) + f64(error)) * f64(1 / TERM_SCALE)
    else:
        return f64(total)


def round_down_to_f32(threshold: Number) -> Number:
    """The greatest float32 that is at most a float64 `threshold`. The same float32 pixels exceed both."""
    nearest = f64(f32(min(threshold, f64(MAX_FLOAT32))))
    # Subtracting 0.6 * 2^-23 of a float32, and rounding, gives the float32 just below it, whatever its
    # mantissa is. Subnormal numbers are 2^-149 apart.
    below = nearest - max(absolute(nearest) * f64(0.6 * 2.0**-23), f64(2.0**-149))
    return f32(below if nearest > threshold else nearest)


def split_scale(origin: Number, zoom: Number) -> tuple[Number, Number, Number, Number]:
    """The last four arguments of `apply_scale`, from a float64 origin and zoom.

    Half the origin becomes a sum of two `real`s, which keeps its precision, and twice the zoom becomes a
    product of two, which keeps its range.
    """
    origin_high = real(origin * f64(0.5))
    origin_low = real(origin * f64(0.5) - f64(origin_high))
    gain = min(zoom * f64(2), f64(MAX_GAIN))
    return origin_high, origin_low, real(gain), real(zoom * f64(2) / gain)


def apply_scale(
    value: Number, origin_high: Number, origin_low: Number, gain: Number, extra_gain: Number
) -> Number:
    """`(value - origin) * zoom`. It subtracts halves, whose difference cannot overflow."""
    return (real(value) * real(0.5) - origin_high - origin_low) * gain * extra_gain
