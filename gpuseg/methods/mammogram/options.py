"""The options of `mammogram`. That function says what each one means."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from ...core import validation
from ...core.options import Options

PixelSize: TypeAlias = tuple[float, float]  # the height and width of a pixel, in millimetres

METHODS = ("kmeans", "threshold")
DEFAULT_K = 7  # as in Saravanan et al.
MIN_PIXEL_SIZE, MAX_PIXEL_SIZE = 0.005, 5.0  # mm


@dataclass(frozen=True, kw_only=True)
class MammogramOptions(Options):
    """After construction, `k` is a number for "kmeans" and None for "threshold"."""

    name = "mammogram"

    pixel_size: float | PixelSize | None = None
    method: str = "kmeans"
    k: int | None = None

    def __post_init__(self) -> None:
        if validation.one_of("method", self.method, METHODS) == "kmeans":
            k = DEFAULT_K if self.k is None else self.k
            self._store("k", validation.integer("k", k, 2, validation.MAX_CLUSTERS))
        elif self.k is not None:
            raise ValueError(f"k goes with method='kmeans', not 'threshold'; got k={self.k!r}")
        if self.pixel_size is not None:
            self._store("pixel_size", _checked_pixel_size(self.pixel_size))

    def to_json(self) -> dict[str, Any]:
        """`run.json` states the method beside these settings, so `from_json` must be given both."""
        return {"pixel_size": self.pixel_size, "k": self.k}

    @property
    def max_clusters(self) -> int:
        return self.k or 2

    def pixel_size_of(self, film: Any) -> PixelSize:
        """The option if it was given, and otherwise what the film, a `Picture`, states."""
        size = self.pixel_size or _checked_pixel_size(getattr(film, "pixel_size", None))
        return size if isinstance(size, tuple) else (size, size)


def _checked_pixel_size(pixel_size: Any) -> float | PixelSize:
    if pixel_size is None:
        raise ValueError(
            "the film does not state its pixel size: give pixel_size (--pixel-size) in millimetres"
        )
    limits = f"one or two numbers from {MIN_PIXEL_SIZE} to {MAX_PIXEL_SIZE:g} (millimetres)"
    sizes = validation.finite_array("pixel_size", pixel_size, limits)
    if sizes.shape not in ((), (2,)) or sizes.min() < MIN_PIXEL_SIZE or sizes.max() > MAX_PIXEL_SIZE:
        raise ValueError(f"pixel_size must be {limits}, got {pixel_size!r}")
    return (float(sizes[0]), float(sizes[1])) if sizes.ndim else float(sizes)
