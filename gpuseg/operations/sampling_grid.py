"""`Grid`: which axes of a mask its objects extend through, and how large its pixels are."""

import math
from typing import Any, NamedTuple

from ..core import validation
from ..picture import Picture


class Grid(NamedTuple):
    shape: tuple[int, ...]  # (n, H, W) for flat objects, and (n, Z, H, W) for volumes
    # A pixel's size in millimetres along each axis but the first, if all of those are known.
    spacing: tuple[float, ...] | None = None
    is_map: bool = False

    @property
    def ndim(self) -> int:
        return len(self.shape) - 1

    @property
    def depth(self) -> int:
        """The planes that an object may extend through."""
        return math.prod(self.shape[1:-2])

    @property
    def proportions(self) -> tuple[float, ...]:
        """`spacing` as multiples of the least. Without a scale, pixels are taken to be square."""
        spacing = self.spacing or (1.0,) * self.ndim
        return tuple(size / min(spacing) for size in spacing)

    @property
    def unit(self) -> str:
        """Of the lengths in tables."""
        return "m" if self.is_map else "um"

    @property
    def size_column(self) -> str:
        """The name of an object's size in that unit, such as "area_um2"."""
        return f"{'area' if self.ndim == 2 else 'volume'}_{self.unit}{self.ndim}"

    @property
    def spacing_in_unit(self) -> tuple[float, ...] | None:
        # Rounding keeps 0.65 um from becoming 0.6499999999999999.
        factor = 1e-3 if self.is_map else 1e3
        return self.spacing and tuple(float(f"{size * factor:.15g}") for size in self.spacing)


def grid_of(shape: tuple[int, ...], picture: Picture | None, volume: bool, pixel_size: Any = None) -> Grid:
    """For a mask of `shape` that was made from `picture`. `pixel_size` overrides the picture's scale."""
    depth = 1
    if volume and len(shape) > 2:
        depth = picture.volumes_shape[1] if picture is not None and picture.depth else shape[-3]
    axes = (depth, *shape[-2:]) if depth > 1 else shape[-2:]
    spacing = overridden(picture, pixel_size)[-len(axes) :]
    is_map = picture is not None and picture.geo_tags is not None and depth == 1
    return Grid((math.prod(shape[:-2]) // max(depth, 1), *axes), spacing if all(spacing) else None, is_map)


def overridden(picture: Picture | None, pixel_size: Any) -> tuple[Any, ...]:
    """The picture's (z, y, x) sizes, each of which may be None, with those of `pixel_size` in their place.

    That is one size, (y, x) or (z, y, x), where None keeps the picture's. One size is also the distance
    between planes, unless the picture gives that.
    """
    own = (picture.plane_spacing, *(picture.pixel_size or (None, None))) if picture else (None,) * 3
    if pixel_size is None:
        return own
    given = tuple(pixel_size) if hasattr(pixel_size, "__len__") else (own[0] or pixel_size, *[pixel_size] * 2)
    if len(given) not in (2, 3):
        raise ValueError(f"pixel_size must be one number, (y, x) or (z, y, x), got {pixel_size!r}")
    return tuple(
        kept if size is None else validation.number("pixel_size", size, 0, inclusive=False)
        for kept, size in zip(own, (None, *given)[-3:], strict=True)
    )
