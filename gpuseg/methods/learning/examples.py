"""Labelled examples, and the classes that their label values stand for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...backends import backend_named, backend_of
from ...core.batch import Batch
from ...core.channel_choice import with_default_channels
from ...core.inputs import as_array, as_batch
from ...core.label_values import CLASS_NUMBER_LIMIT, MID_GREYS, IgnoredValue
from ...core.result import Segmentation

MAX_CLASSES = 16
UNSCORED = -1  # the class of a pixel that teaches nothing


@dataclass(frozen=True)
class Example:
    """An image with its truth or scribbles. In `labels`, NaN and masked pixels are not scored."""

    image: Any  # an array or a `Picture`, perhaps a stack
    labels: Any  # of the image's shape without channels
    name: str  # for messages
    channel_axis: Any = "auto"
    roi: Any = None

    def batch(self) -> Batch:
        return as_batch(
            with_default_channels(self.image, takes_any_channels=True), self.channel_axis, self.roi
        )

    def label_values(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """The (images, H, W) labels on the host, and whether each is given and lies on a valid pixel."""
        labels = self.labels.mask if isinstance(self.labels, Segmentation) else self.labels
        values = as_array(labels, f"the labels of {self.name}")
        values = backend_of(values).get(values)
        if values.dtype.kind not in "buif":
            raise TypeError(f"the labels of {self.name} must be bool, integer or float, got {values.dtype}")
        # Annotation tools export a lone channel, plane or time point as an axis of length 1.
        if values.squeeze().shape != tuple(length for length in batch.shape if length != 1):
            size, expected = (" x ".join(map(str, shape)) for shape in (values.shape, batch.shape))
            raise ValueError(f"the labels of {self.name} are {size}, but the image is {expected}")
        given = values >= 0  # False for NaN
        if isinstance(labels, np.ma.MaskedArray):
            given &= ~np.ma.getmaskarray(labels)
        shape = batch.count, *batch.shape[-2:]
        values, given = values.reshape(shape), given.reshape(shape)
        for i in range(0 if batch.all_valid else batch.count):
            if (valid := batch.load(backend_named("cpu"), slice(i, i + 1)).valid) is not None:
                given[i] &= valid.reshape(shape[1:])
        return values, given


@dataclass(frozen=True)
class Classes:
    """Which class each label value stands for."""

    of_value: dict[float, int]  # a value that is not among these is not scored
    values: tuple[float, ...]  # of each class, to name it to the user

    @classmethod
    def named(cls, values: Sequence[float]) -> "Classes":
        return cls({value: number for number, value in enumerate(values)}, tuple(values))

    @classmethod
    def of_truth(cls, found: list[set[float]], ignore: IgnoredValue) -> "Classes":
        """`found` has the distinct values of each example."""
        values = set().union(*found)
        if ignore != "auto":
            return cls._numbered(values - {ignore}, first=0)
        if (
            255 in values
            and values <= {0, 1, 255} | MID_GREYS
            and not any({1, 255} <= each for each in found)
        ):
            return cls({0: 0, 1: 1, 255: 1}, (0, 255))._checked(values)  # masks, perhaps saved in two ways
        if 255 in values and 0 < max(values - {255}, default=0) < CLASS_NUMBER_LIMIT:
            values.remove(255)  # beside class numbers, it marks what is not scored
        return cls._numbered(values, first=0)

    @classmethod
    def of_scribbles(cls, found: list[set[float]], ignore: IgnoredValue) -> "Classes":
        return cls._numbered(set().union(*found) - {0, ignore}, first=1)

    @classmethod
    def _numbered(cls, values: set[float], first: int) -> "Classes":
        """Class numbers from `first` keep their order and gaps. Any other values are numbered by rank."""
        if len(values) > MAX_CLASSES:
            raise ValueError(cls.too_many(len(values), "the examples"))
        named = sorted(values)
        if len(values) > 2 and values <= set(range(first, first + MAX_CLASSES)):
            named = list(range(first, int(max(values)) + 1))
        return cls({value: named.index(value) for value in values}, tuple(named))._checked(values)

    @staticmethod
    def too_many(count: int, name: str) -> str:
        return (
            f"the labels of {name} hold {count} different values, but a model has at most "
            f"{MAX_CLASSES} classes; give all objects of one kind the same value"
        )

    def _checked(self, values: set[float]) -> "Classes":
        present = {self.of_value[value] for value in values if value in self.of_value}
        if not present:
            raise ValueError("the examples have no labelled pixel")
        if len(present) == 1:
            raise ValueError(
                f"the examples label only one class ({self.values[present.pop()]:g}); "
                "label both what you want and its background"
            )
        return self

    def foreground(self, chosen: float | Iterable[float] | None) -> tuple[int, ...]:
        """The classes of the mask, from their values. By default they are all but the first."""
        if chosen is None:
            return tuple(range(1, len(self.values)))
        wanted = list(chosen) if isinstance(chosen, Iterable) and not isinstance(chosen, str) else [chosen]
        numbers = {self.of_value.get(value) for value in wanted}  # type: ignore[arg-type]
        if None in numbers or not 0 < len(numbers) < len(self.values):
            present = ", ".join(f"{value:g}" for value in self.values)
            raise ValueError(f"foreground must be some of the classes {present}, and not all; got {chosen!r}")
        return tuple(sorted(number for number in numbers if number is not None))
