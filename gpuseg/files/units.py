"""Convert lengths to millimetres, from units as files and users spell them."""

import math
import re
import unicodedata
from typing import Any

# `Picture.pixel_size` and `Picture.plane_spacing`.
Scale = tuple[tuple[float, float] | None, float | None]

_METRIC = {
    ("pm", "pico"): 1e-9,
    ("nm", "nano"): 1e-6,
    ("um", "micro"): 1e-3,
    ("mm", "milli"): 1.0,
    ("cm", "centi"): 10.0,
    ("dm", "deci"): 100.0,
    ("m", ""): 1e3,
    ("km", "kilo"): 1e6,
}
_MILLIMETRES = {
    **{
        name: size
        for (symbol, prefix), size in _METRIC.items()
        for name in (symbol, f"{prefix}meter", f"{prefix}metre")
    },
    **dict.fromkeys(("\N{GREEK SMALL LETTER MU}m", "\N{GREEK SMALL LETTER MU}", "micron"), 1e-3),
    **dict.fromkeys(("å", "a", "angstrom", "ångström"), 1e-7),
    **dict.fromkeys(("in", "inch", "inches"), 25.4),
    **dict.fromkeys(("ft", "foot", "feet"), 304.8),
    **dict.fromkeys(("yd", "yard"), 914.4),
    **dict.fromkeys(("mi", "mile"), 1_609_344.0),
}


def unescape(text: str) -> str:
    r"""Undo the escapes, such as \u00B5, that ImageJ writes for characters beyond ASCII."""
    return re.sub(r"\\u([0-9A-Fa-f]{4})", lambda match: chr(int(match[1], 16)), text)


def to_millimetres(length: Any, unit: str | None) -> float | None:
    """`length`, a number or its text, in millimetres.

    The result is None if the unit is missing or not one of length ("pixel"), or if the length is not a
    positive number.
    """
    # NFKC turns the micro sign into the Greek letter, and the angstrom sign into the Swedish one.
    name = unicodedata.normalize("NFKC", unescape(str(unit))).strip().lower()
    size = _MILLIMETRES.get(name) or (len(name) > 3 and _MILLIMETRES.get(name.removesuffix("s")))
    try:
        millimetres = float(length) * size if size else 0
    except (TypeError, ValueError):
        return None
    # Rounding makes 0.65 um exactly 0.00065 mm.
    return float(f"{millimetres:.15g}") if 0 < millimetres < math.inf else None


def pixel_size_of(height: float | None, width: float | None) -> tuple[float, float] | None:
    """`Picture.pixel_size`, which needs both sides."""
    return (height, width) if height and width else None
