"""Check the keywords of a method. Each error names the argument, its limit and the value received."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..kernels.fuzzy.spatial import MOST_RADIUS
from ..methods.clustering import auto_k
from .batch import Batch

MAX_CLUSTERS = 255
MAX_SIDE = 1 << 15
COLOUR_SPACES = ("lab", "ab", "rgb", "gray", "raw")
SIDES = ("bright", "dark", "center", "auto")

Colour = tuple[int, int, int]
Pair = tuple[int, int]  # rows and columns


@dataclass(frozen=True)
class Settings:
    """The checked keywords of `threshold`, `kmeans` or `fcm`."""

    method: str
    k: int
    m: float | None  # None for hard clusters
    init: np.ndarray | None
    max_iter: int | None
    tol: float | None
    color_space: str
    foreground: str | Colour
    auto_k: bool = False  # then k is the most that an image may get
    optimal: bool = False
    spatial: int = 0
    fixed: np.ndarray | None = None  # a model's centres, which take the place of a fit


def integer(name: str, value: Any, least: int, most: float = math.inf, other: str = "") -> int:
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
        limit = f"of at least {least}" if inclusive else f"greater than {least}"
        raise _error(value, f"{name} must be a finite number {limit}, got {value!r}")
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
    """One of `SIDES`, or a colour."""
    if isinstance(foreground, str) and foreground in SIDES:
        return foreground
    if found := parse_colour(foreground):
        return found
    raise ValueError(
        f"foreground must be one of {', '.join(map(repr, SIDES))} or a colour such as 'green' or "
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


def settings(
    method: str,
    k: Any,
    m: Any,
    init: Any,
    max_iter: Any,
    tol: Any,
    color_space: Any,
    foreground: Any,
    spatial: Any = None,
) -> Settings:
    automatic, optimal = (
        isinstance(value, str) and value == word for value, word in ((k, "auto"), (init, "optimal"))
    )
    k = auto_k.MOST if automatic else integer("k", k, 2, MAX_CLUSTERS, "'auto' or ")
    init = None if optimal else init
    if automatic and init is not None:
        raise ValueError(f"k='auto' does not go with given centres, got init={init!r}")
    if init is not None and method == "threshold":
        init = finite_array("init", init, "'optimal', a finite number, or one for each image")[
            ..., None
        ].repeat(2, -1)
    elif init is not None:
        init = finite_array("init", init, f"'optimal' or k = {k} finite centres")
        if k not in init.shape[-2:]:
            raise ValueError(f"init must hold k = {k} centres, got shape {init.shape}")
    return Settings(
        method=method,
        k=k,
        m=number("m", m, 1, inclusive=False) if method == "fcm" else None,
        init=init,
        max_iter=None if max_iter is None else min(integer("max_iter", max_iter, 1), 2**31 - 1),
        tol=None if tol is None else number("tol", tol, 0),
        color_space=one_of("color_space", color_space, COLOUR_SPACES),
        foreground=foreground_choice(foreground),
        auto_k=automatic,
        optimal=optimal,
        spatial=0 if spatial is None else integer("spatial", spatial, 0, MOST_RADIUS),
    )


def starts(settings: Settings, batch: Batch, channels: tuple[int, ...]) -> np.ndarray | None:
    """`init` for every image of a batch, flat: (n, k, *channels)."""
    if settings.init is None:
        return None
    one, lead = (settings.k, *channels), (batch.list_length,) if batch.list_indices else batch.leading_shape
    if settings.init.shape not in (one, lead + one):
        if settings.method == "threshold":
            raise ValueError(
                f"init must be a number or have shape {lead}, got shape {settings.init.shape[:-1]}"
            )
        shapes = " or ".join(map(str, dict.fromkeys([one, lead + one])))
        raise ValueError(f"init must have shape {shapes} for these images, got shape {settings.init.shape}")
    if settings.m is not None:
        for centres in settings.init.reshape(-1, *one):
            if len(np.unique(centres, axis=0)) < settings.k:
                raise ValueError(f"init must hold {settings.k} different centres, got {centres.tolist()}")
    each = np.broadcast_to(settings.init, lead + one).reshape(-1, *one)
    return (
        each[list(batch.list_indices)].repeat(batch.count // len(batch.list_indices), 0)
        if batch.list_indices
        else each
    )
