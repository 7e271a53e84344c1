"""Parse `--pixel-size`: `0.65um`, `2,0.65,0.65um` (Z, Y, X) or `z=2um`."""

import re

from ..runs.errors import RunError

BARE_UNIT = "mm"  # of a number without one, as for `gpuseg mammogram`
_SIZE = re.compile(r"\s*(?:([xyz])\s*=\s*)?([\d.]+(?:e[-+]?\d+)?)\s*([^\d\s]*)\s*", re.IGNORECASE)


def parse_pixel_size(text: str | None) -> float | list[float | None] | None:
    """In millimetres: one size, or [z, y, x] with None for an axis that is not given."""
    if text is None:
        return None
    from ..files.units import to_millimetres

    matches = [_SIZE.fullmatch(part) for part in text.split(",")]
    parts = [match.groups() for match in matches if match]
    # The unit of the last size also stands for those before it.
    unit = parts[-1][2] if parts else ""
    sizes = [to_millimetres(number, own or unit or BARE_UNIT) for _, number, own in parts]
    named = "".join(axis or "" for axis, _, _ in parts).lower()
    axes = named or "zyx"[-len(parts) :]
    # The comma between two whole numbers may be a decimal one.
    if len(parts) == 2 and re.fullmatch(r"\d+,\d+\D*", text.strip()):
        raise RunError(
            f"--pixel-size {text} could be one size or two: write {text.replace(',', '.')}, or y=...,x=..."
        )
    is_mixed = any(own for _, _, own in parts) and not unit
    if not (len(matches) == len(parts) == len(set(axes)) == len(axes) and all(sizes)) or is_mixed:
        raise RunError(
            "--pixel-size takes a size such as 0.65um, sizes for Y,X or Z,Y,X such as 2,0.65,0.65um, or "
            f"named ones such as z=2um; got {text!r}"
        )
    if len(sizes) == 1 and not named:
        return sizes[0]
    by_axis = dict(zip(axes, sizes, strict=True))
    return [by_axis.get(axis) for axis in "zyx"]


def lacks_unit(text: str | None) -> bool:
    return text is not None and text.rstrip()[-1:] in tuple("0123456789.")
