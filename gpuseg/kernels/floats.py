"""Arithmetic on pixels that is as good in float32 as it needs to be, since most GPUs are slow at float64."""

from typing import Any

import numpy as np

from .constants import real
from .definition import Constant
from .language import Number, absolute, f32, f64

COMPENSATED: Any = Constant(False)  # bool: sums are float32, and keep what rounding took from them
MAX_FLOAT32 = float(np.finfo(np.float32).max)
GAIN = 2.0**100  # the most that one factor of a zoom may be
# Summands are scaled by this, exactly, so that a lane can add up its share of the largest floats.
SHRINK = 2.0**-10


def float_type_for(dtype: Any) -> Any:
    """The narrowest of float32 and float64 that holds every value of `dtype`."""
    return np.promote_types(dtype, np.float32).type


def summation_constants(dtype: Any, sum_type: Any) -> dict[str, Any]:
    """The constants of `compensated_add`, for pixels of `dtype` on a device that is quick at `sum_type`."""
    kind = np.promote_types(dtype, sum_type).type
    return {"real": kind, "COMPENSATED": kind is np.float32}


def compensated_add(total: Number, lost: Number, value: Number) -> tuple[Number, Number]:
    """Knuth's two-sum: a running total, and the rounding errors that it lacks."""
    if COMPENSATED:
        small = value * f32(SHRINK)
        rounded = total + small
        taken = rounded - total
        return rounded, lost + ((total - (rounded - taken)) + (small - taken))
    else:
        return total + value, lost


def compensated_total(total: Number, lost: Number) -> Number:
    """The float64 value of a sum that `compensated_add` made."""
    if COMPENSATED:
        return (f64(total) + f64(lost)) * f64(1 / SHRINK)
    else:
        return f64(total)


def round_down_to_f32(cut: Number) -> Number:
    """The greatest float32 that is at most `cut`. A float32 is above the one if it is above the other."""
    near = f64(f32(min(cut, f64(MAX_FLOAT32))))
    # The step is nearest to one unit in the last place, wherever in its binade `near` is.
    return f32(near - max(absolute(near) * f64(0.6 * 2.0**-23), f64(2.0**-149)) if near > cut else near)


def split_scale(origin: Number, zoom: Number) -> tuple[Number, Number, Number, Number]:
    """What `apply_scale` needs: half the origin in two terms, and twice the zoom in two factors."""
    half = real(origin * f64(0.5))
    gain = min(zoom * f64(2), f64(GAIN))
    return half, real(origin * f64(0.5) - f64(half)), real(gain), real(zoom * f64(2) / gain)


def apply_scale(value: Number, half: Number, rest: Number, gain: Number, more: Number) -> Number:
    """`(value - origin) * zoom`, with no overflow on the way."""
    return (real(value) * real(0.5) - half - rest) * gain * more
