"""What is sent to a worker for one input, and what comes back."""

from collections.abc import Container
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ...addresses import is_address
from ...files.slices import Slices
from ...picture import Picture
from ..errors import cause_of
from ..inputs.discover import SIZE, InputFile, Roi, size_in_single
from ..outputs.journal import Row


class Task(NamedTuple):
    path: str
    base: str  # the name of its outputs, without folder or suffix
    wants_thumbnail: bool = False  # whether the report shows this input
    kept: tuple[str, ...] = ()  # outputs that exist already and stay, relative to the output folder
    roi: Roi | None = None
    inherited: bool = False  # whether the kept mask is from an earlier release, and a new one would differ
    stamp: bytes = b""  # the file's size and times when it was discovered
    slices: Slices | None = None  # which are read in place of `path`
    predates_channels: bool = False  # whether the kept mask is from a release that took any channels for RGB

    @property
    def plain_size(self) -> int | None:
        """The bytes of an input that is one local file, with no mask file, roi or slices."""
        return None if self.roi or self.slices or is_address(self.path) else size_in_single(self.stamp)

    def inherits_mask(self, picture: Picture) -> bool:
        """Whether added outputs must show the kept mask, since this picture would now get another."""
        return self.inherited or (self.predates_channels and picture.has_named_channels)

    @classmethod
    def of(cls, source: InputFile, *, absolute: bool, with_thumbnails: Container[str] = ()) -> "Task":
        """`with_thumbnails` holds the keys of the inputs that the report shows.

        A volume always gets a thumbnail, since the report could not afford to read its slices again.
        """
        return cls(
            path=source.key if absolute else source.path,
            base=source.base,
            wants_thumbnail=source.key in with_thumbnails or bool(source.slices),
            kept=tuple(source.kept or ()),
            roi=source.roi,
            inherited=source.inherited,
            stamp=source.stamp,
            slices=source.slices,
            predates_channels=source.predates_channels,
        )


@dataclass
class Outcome:
    """Its fields become those of the same names in the input's journal entry."""

    status: Literal["ok", "failed", "ignored"]  # a file is ignored if it turns out not to be an image
    error: str = ""
    files: dict[str, int] = field(default_factory=dict)  # the bytes of each output, by its relative path
    row: Row = field(default_factory=dict)  # of results.csv
    tables: dict[str, list[Row]] = field(default_factory=dict)  # the rows of other CSV files, by file name
    thumbnail: str = ""
    checksum: str = ""  # of the input
    checksums: dict[str, str] = field(default_factory=dict)  # of the files written

    @classmethod
    def of_error(cls, error: Exception) -> "Outcome":
        return cls("failed", cause_of(error))


def file_size(source: InputFile) -> float:
    """In bytes."""
    return source.facts[SIZE]
