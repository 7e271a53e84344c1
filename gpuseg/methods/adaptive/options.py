"""The options of `adaptive_kmeans`. That function's docstring says what each one means."""

from dataclasses import dataclass

from ...core import validation
from ...core.options import Conflict, Options, Setting
from ...core.validation import Colour, Pair
from ..clustering.options import KMeansOptions


@dataclass(frozen=True, kw_only=True)
class AdaptiveOptions(Options):
    name = "adaptive"

    tile: int | Pair | None = None
    grid: int | Pair | None = None
    independent: bool = False
    resize: int | Pair | None = None
    color_space: str = "lab"
    foreground: str = "auto"
    max_iter: int | None = None

    def __post_init__(self) -> None:
        tile, grid, _ = self.tile_shape, self.grid_shape, self.resize_shape
        if tile and grid:
            raise Conflict(Setting("tile"), Setting("grid"), "either one sets the size of the tiles")
        if not validation.boolean("independent", self.independent):
            validation.one_of("color_space", self.color_space, ("lab", "ab", "gray"))
        self.per_tile  # noqa: B018 (constructing them checks the other options)

    @property
    def tile_shape(self) -> Pair | None:
        return validation.pair("tile", self.tile)

    @property
    def grid_shape(self) -> Pair | None:
        return validation.pair("grid", self.grid)

    @property
    def resize_shape(self) -> Pair | None:
        return validation.pair("resize", self.resize)

    @property
    def per_tile(self) -> KMeansOptions:
        """The options of the two-means in each tile."""
        return KMeansOptions(color_space=self.color_space, foreground=self.foreground, max_iter=self.max_iter)

    @property
    def foreground_choice(self) -> str | Colour:
        """`foreground`, with a colour's name turned into its RGB."""
        return validation.foreground_choice(self.foreground)

    @property
    def needs_whole_image(self) -> Setting | None:
        return Setting("independent") if self.independent else Setting("resize") if self.resize else None
