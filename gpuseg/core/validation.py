"""Check arguments. Each error names the argument, its limit and the value received."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

MAX_CLUSTERS = 255
MAX_SIDE = 1 << 15
COLOUR_SPACES = ("lab", "ab", "rgb", "gray", "raw")
FOREGROUNDS = ("bright", "dark", "center", "auto")

Colour = tuple[int, int, int]
Pair = tuple[int, int]  # rows and columns


def integer(name: str, value: Any, least: int, most: float = math.inf, other: str = "") -> int:
    """`other` is put before the limits in the message, to name what else the argument may be."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        limit = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise _error(value, f"{name} must be {other}a whole number {limit}, got {value!r}")
    return int(value)


def pair(name: str, value: Any) -> Pair | None:
    """Rows and columns, from both or from one number."""
    if value is None:
        return None
    both = tuple(value) if isinstance(value, list | tuple) else (value, value)
    if len(both) != 2:
        raise ValueError(f"{name} must be a whole number, or two for rows and columns, got {value!r}")
    return integer(name, both[0], 1, MAX_SIDE), integer(name, both[1], 1, MAX_SIDE)


def number(name: str, value: Any, least: float, *, inclusive: bool = True) -> float:
    real = isinstance(value, Real) and not isinstance(value, bool)
    if not (real and math.isfinite(value) and (value >= least if inclusive else value > least)):
        limit = (
            "" if least == -math.inf else f" of at least {least}" if inclusive else f" greater than {least}"
        )
        raise _error(value, f"{name} must be a finite number{limit}, got {value!r}")
    return float(value)


def _error(value: Any, message: str) -> Exception:
    return (ValueError if isinstance(value, Real) else TypeError)(message)


def boolean(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def one_of(name: str, value: Any, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, got {value!r}")
    return value


def parse_colour(name: Any) -> Colour | None:
    """The RGB of a colour's name or code, if it is one."""
    from PIL.ImageColor import getrgb

    try:
        red, green, blue = bytes(getrgb(name)[:3])  # Pillow admits 'rgb(300, 0, 0)'
    except (ValueError, TypeError, AttributeError):
        return None
    return red, green, blue


def foreground_choice(foreground: Any) -> str | Colour:
    """One of `FOREGROUNDS`, or a colour."""
    if isinstance(foreground, str) and foreground in FOREGROUNDS:
        return foreground
    if found := parse_colour(foreground):
        return found
    raise ValueError(
        f"foreground must be one of {', '.join(map(repr, FOREGROUNDS))} or a colour such as 'green' or "
        f"'#c03020', got {foreground!r}"
    )


def finite_array(name: str, value: Any, meaning: str) -> np.ndarray:
    """Numbers, from a sequence or from an array on any device."""
    try:
        numbers = np.array(value.tolist() if hasattr(value, "tolist") else value, np.float64)
    except (ValueError, TypeError):
        numbers = np.array(np.nan)
    if not np.isfinite(numbers).all():
        raise ValueError(f"{name} must be {meaning}, got {value!r}")
    return numbers
