"""Fit a model to examples in files, which are read one at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from ... import files
from ...channels import AS_IN_FILE, ChannelChoice
from ...core.label_values import IgnoredValue
from ...files.nifti_header import check_voxel_order
from ...files.pixels import upright
from ...methods.learning.examples import Example
from ...methods.learning.model import LearnedModel, fit_examples, parse_classes
from ...picture import Picture
from ..errors import cause_of
from ..inputs.roi import apply_roi
from ..inputs.truth import size_text
from ..scoring import count_notes
from .drawing import Drawing, count_values, read_drawing
from .legend import Legend, Survey, decide
from .search import ExampleFile, Search, list_some

_MAX_IMAGES_TRIED = 3  # the foreground's share is measured on so many examples


class FileExamples(Sequence[Example]):
    """Checks every label file when it is made, and then reads each example when it is asked for."""

    def __init__(
        self,
        search: Search,
        *,
        scribbles: bool,
        ignore: IgnoredValue,
        object_value: float | None = None,
        channels: ChannelChoice = AS_IN_FILE,
        max_pixels: int,
    ) -> None:
        self.search, self.scribbles, self._max_pixels = search, scribbles, max_pixels
        self._channels = channels
        surveys, notes = [], []
        for file in search.examples:
            drawing = self._drawing(file)
            surveys.append(Survey.of(file.labels.path, drawing))
            notes += [("example", note) for note in drawing.notes]
        self.legend: Legend = decide(surveys, scribbles=scribbles, ignore=ignore, object_value=object_value)
        self._notes = count_notes(notes) * (self.legend.reading == "values") + self.legend.notes
        self._orientation_notes: dict[str, str] = {}  # by the image's path
        # ilastik exports a file for every image of a project, even if nothing was drawn on it.
        blank = [scribbles and each.values <= {0} and len(each.colours or ()) < 2 for each in surveys]
        self.files = [file for file, is_blank in zip(search.examples, blank, strict=True) if not is_blank]
        if empty := [survey.path for survey, is_blank in zip(surveys, blank, strict=True) if is_blank]:
            if not self.files:
                raise ValueError(f"the examples have no labelled pixel: {list_some(empty)}")
            search.warnings.append(f"nothing is scribbled in {list_some(empty)}")

    @property
    def notes(self) -> list[str]:
        """What was assumed in reading the files."""
        turned = count_notes(("example", note) for note in self._orientation_notes.values())
        return self.search.notes + self._notes + turned

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, number: Any) -> Any:
        file = self.files[number]
        with _reading(file.image.path):
            if file.image.error:
                raise ValueError(file.image.error)
            picture = files.read(file.image.path, max_pixels=self._max_pixels)
            picture = apply_roi(picture, file.image.roi, self._max_pixels).choosing(self._channels)
        labels = self._turned_like(picture, self.legend.labels(self._drawing(file)), file)
        if labels.shape != picture.shape:
            raise ValueError(
                f"sizes differ: {file.image.path} is {size_text(picture.shape)}, "
                f"but its example {file.labels.path} is {size_text(labels.shape)}"
            )
        check_voxel_order(picture.nifti_header, file.labels.path, "example")
        return Example(picture, labels, file.image.path)

    def fit(self, foreground: float | Iterable[float] | str | None, device: str) -> LearnedModel:
        """As text, `foreground` lists classes by number, name or colour."""
        if isinstance(foreground, str):
            numbers = {name.lower(): f"{number:g}" for number, name in self.legend.names.items()}
            words = (word.strip() for word in foreground.split(","))
            foreground = parse_classes(
                ",".join(w if w.isdigit() else numbers.get(w.lower(), w) for w in words)
            )
        if foreground is None:
            foreground = self._foreground_of_run()
        elif self.legend.reading == "values":  # Masks of 0 and 1 may have become 0 and 255.
            wanted = foreground if isinstance(foreground, Iterable) else [foreground]
            known = set(self.legend.classes.values())
            foreground = [v if v in known else self.legend.classes.get(v, v) for v in wanted]
        return fit_examples(self, scribbles=self.scribbles, ignore=None, foreground=foreground, device=device)

    def foreground_share(self, model: LearnedModel, device: str) -> float:
        """How much of the first few images the model's mask covers."""
        images = (self[i].image for i in range(min(len(self), _MAX_IMAGES_TRIED)))
        return float(
            np.mean([np.mean(model.predict(each, device=device).foreground_share) for each in images])
        )

    def _drawing(self, file: ExampleFile) -> Drawing:
        with _reading(f"the example {file.labels.path}"):
            return read_drawing(file.labels, scribbles=self.scribbles, max_pixels=self._max_pixels)

    def _turned_like(self, picture: Picture, labels: np.ndarray, file: ExampleFile) -> np.ndarray:
        """Labels are upright, unless their size shows that the tool ignored the image's EXIF orientation."""
        if picture.orientation == 1 or file.labels.run_folder:
            return labels
        planes = upright(labels.reshape(-1, *labels.shape[-2:], 1), picture.orientation)
        turned = planes.reshape(*labels.shape[:-2], *planes.shape[1:3])
        if turned.shape != picture.shape:
            return labels
        if labels.shape == picture.shape:
            note = "the image has an EXIF orientation, and the labels were taken to be upright already"
        else:
            note, labels = "the labels were turned by their image's EXIF orientation", turned
        self._orientation_notes[file.image.path] = note
        return labels

    def _foreground_of_run(self) -> list[float] | None:
        """For a run's retouched labels: the classes that lie mostly in its masks."""
        inside: Counter[float] = Counter()
        outside: Counter[float] = Counter()
        for file in self.files:
            if file.run_mask:
                labels = self.legend.labels(self._drawing(file))
                with suppress(OSError, ValueError, IndexError):  # The mask may have gone.
                    mask = files.read_indices(file.run_mask, max_pixels=self._max_pixels) != 0
                    for counter, where in ((inside, mask), (outside, ~mask)):
                        counter.update(dict(zip(*map(list, count_values(labels[where])), strict=True)))
        chosen = [float(value) for value in inside if inside[value] > outside[value]]
        return chosen if 0 < len(chosen) < len(inside | outside) else None


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise ValueError(f"cannot read {name}: {cause_of(error)}") from error
