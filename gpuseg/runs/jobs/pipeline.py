"""The middle part of a job: everything about a command that decides what its outputs are."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic

from ...picture import Picture
from ..outputs.journal import Row
from .writers import ImageWriter, Processed, Result, TableWriter


@dataclass(frozen=True, kw_only=True)
class Pipeline(ABC, Generic[Result]):
    """Turns pictures into results, and says how they are read and written. It can be pickled.

    Two runs give the same outputs if their pipelines have the same `command`, `method`, `to_json()` and
    `measuring`.
    """

    command: ClassVar[str]
    columns: ClassVar[tuple[str, ...]]  # those of results.csv that follow `foreground_share`
    last_columns: ClassVar[tuple[str, ...]] = ()  # those that follow the columns of every command
    text_columns: ClassVar[tuple[str, ...]] = ()  # those that come last, and hold text from the inputs
    template: ClassVar[str] = "report.jinja"

    roi: str | None = None  # the absolute path of a mask, or of a folder of masks
    decoder: str = "cpu"  # one of `choices.DECODERS`

    @property
    def workload(self) -> str:
        """The kind of work that a grey image makes, for `backends.choose`."""
        return "grey"

    @property
    @abstractmethod
    def method(self) -> str:
        """As `run.json` names it."""

    @property
    @abstractmethod
    def needs_whole_image(self) -> str:
        """What rules out working through a picture in bands, as an error message names it; or empty."""

    @property
    def needs_whole_planes(self) -> str:
        """Likewise, what rules out bands of rows, although a stack may come a few planes at a time."""
        return ""

    @property
    def needs_one_stack(self) -> str:
        """Likewise, what rules out taking a document page by page."""
        return f"gpuseg {self.command}"

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """The `settings` of `run.json`."""

    @property
    def measuring(self) -> dict[str, Any]:
        """The settings in use that change no mask. A rerun may change them, and then measures again."""
        return {}

    @abstractmethod
    def writers(self) -> list[ImageWriter[Result] | TableWriter[Result]]:
        """The first writes the masks."""

    @property
    def annotations(self) -> tuple[str, ...]:
        """Which of `choices.ANNOTATIONS` it saves."""
        return ()

    def as_read(self, picture: Picture) -> Picture:
        """The picture with what the command says about it in place of what its file says."""
        return picture

    def as_segmented(self, picture: Picture) -> Picture:
        """The picture with only the channels that `run` looks at."""
        return picture

    @abstractmethod
    def run(self, pictures: list[Picture], device: str) -> Sequence[Result]:
        """One result for each picture."""

    def measure(self, processed: Processed[Result], device: str) -> None:
        """Add what the writers need besides the result."""

    def scale_columns(self, picture: Picture, row: Row) -> Row:
        """The columns that follow from the picture's scale and the rest of its row."""
        return {}

    @abstractmethod
    def row(self, processed: Processed[Result]) -> Row:
        """The values of `columns`, and the foreground share."""
