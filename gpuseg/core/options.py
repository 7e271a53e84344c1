"""The base of each method's options, which the library, the command, `run.json` and `fit` all use."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, Self

if TYPE_CHECKING:  # the command reads this module before it needs NumPy
    from .batch import Batch

# Marks a field that `run.json` leaves out while it has its default. An option that is added after a release
# needs this, so that the run folders of that release still match their command.
OMIT_DEFAULT = {"omit_default": True}


@dataclass(frozen=True, kw_only=True)
class Options:
    """A method's keywords, checked on construction. Each field is a keyword of the method's function."""

    name: ClassVar[str]  # of the method, as in `--method` and `run.json`
    takes_any_channels: ClassVar[bool] = True  # if not, it is made for grey and colour alone

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in fields(cls)]

    @classmethod
    def from_json(cls, settings: dict[str, Any]) -> Self:
        """From the settings of a run, which may hold other things too."""
        return cls(**{name: settings[name] for name in cls.names() if name in settings})

    def to_json(self) -> dict[str, Any]:
        return {
            field.name: getattr(self, field.name)
            for field in fields(self)
            if field.metadata != OMIT_DEFAULT or getattr(self, field.name) != field.default
        }

    def keywords(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.names()}

    @property
    def max_clusters(self) -> int:
        """How many labels an image may get."""
        return 2

    @property
    def has_memberships(self) -> bool:
        return False

    @property
    def needs_whole_image(self) -> "Setting | None":
        """The option, if any, that rules out working through an image a band of rows at a time."""
        return None

    def choose_channels(self, image: Any) -> Any:
        """An array or a picture as the method sees it: with its default channels, if none were chosen."""
        from .channel_choice import with_default_channels

        return with_default_channels(image, takes_any_channels=self.takes_any_channels)

    def require_whole_image(self, batch: "Batch") -> None:
        """Refuse a batch that is read on demand, if an option needs the whole image."""
        if batch.on_demand and (cause := self.needs_whole_image):
            raise ValueError(f"{cause.as_keyword()} needs the whole image in memory")

    def _store(self, name: str, checked: Any) -> None:
        """Replace a field, during construction, by the plain Python value that its check returned."""
        object.__setattr__(self, name, checked)


@dataclass(frozen=True)
class Setting:
    """An option that a message names, with or without a value. It is spelt as a keyword or as a flag."""

    option: str
    value: Any = None

    def as_keyword(self) -> str:
        return self.option if self.value is None else f"{self.option}={self.value!r}"

    def as_flag(self) -> str:
        flag = "-k" if self.option == "k" else "--" + self.option.replace("_", "-")
        return flag if self.value is None else f"{flag} {self.value}"


class Conflict(ValueError):
    """Two options that do not go together."""

    def __init__(self, first: Setting, second: Setting, reason: str) -> None:
        super().__init__(first, second, reason)
        self.first, self.second, self.reason = first, second, reason

    def __str__(self) -> str:
        return f"{self.first.as_keyword()} does not go with {self.second.as_keyword()}: {self.reason}"

    def with_flags(self) -> str:
        return f"{self.first.as_flag()} does not go with {self.second.as_flag()}: {self.reason}"
