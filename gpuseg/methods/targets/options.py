"""The options of `segment`. That function's docstring says what each one means."""

from dataclasses import dataclass, field

from ...core import validation
from ...core.options import OMIT_DEFAULT, Conflict, Options, Setting
from . import recipes
from .guess import GUESSES


@dataclass(frozen=True, kw_only=True)
class FindOptions(Options):
    name = "find"
    takes_any_channels = False

    find: str = "auto"
    expect: str | None = field(default=None, metadata=OMIT_DEFAULT)
    volume: bool = field(default=False, metadata=OMIT_DEFAULT)

    def __post_init__(self) -> None:
        self._store("volume", validation.boolean("volume", self.volume))
        recipe = self.recipe()
        if self.expect is not None:
            validation.one_of("expect", self.expect, GUESSES)
            if recipe:
                raise Conflict(
                    Setting("expect"), Setting("find", self.find), "it only guides the guess of auto"
                )

    def recipe(self) -> recipes.Recipe | None:
        """How to find what `find` names; None if each image's target is to be guessed."""
        if isinstance(self.find, str) and self.find == "auto":
            return None
        if isinstance(self.find, str) and self.find in recipes.NAMED:
            return recipes.NAMED[self.find]
        if colour := validation.parse_colour(self.find):
            return recipes.for_colour(self.find, colour)
        names = ", ".join(repr(name) for name in ("auto", *GUESSES) if name != "red")
        raise ValueError(
            f"find must be one of {names} or a colour such as 'red' or '#c03020', got {self.find!r}"
        )

    @property
    def needs_whole_image(self) -> Setting | None:
        return Setting("find", "subject") if self.find == "subject" else None
