"""`Model`: what every kind of fitted model offers, and its JSON file."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, overload

import numpy as np

from ..core.options import Setting
from ..core.result import Segmentation

FORMAT = "gpuseg-model"
# A file has the lowest version that can hold its model, so that older releases read all that they can use.
CLUSTERS_VERSION, LEARNED_VERSION = 1, 2
EXAMPLES = "examples"  # the method of a learned model, and what its classifier reports as `found`
CLASSIFIER = "classifier"  # the choice of a learned model that uses no built-in target


class Model(ABC):
    """What `gpuseg.fit` returns: clusters of a whole data set, or a model learned from labelled examples."""

    method: str  # "threshold", "kmeans", "fcm" or "examples"
    n_images: int  # how many it was fitted to

    @property
    @abstractmethod
    def k(self) -> int:
        """The number of its labels."""

    @property
    @abstractmethod
    def centers(self) -> np.ndarray:
        """(k,) grey levels or (k, C) colours: the mean of each cluster or class."""

    @property
    def threshold(self) -> float | None:
        """Of grey clusters, the mean of the two highest centres."""
        return None

    @property
    @abstractmethod
    def has_memberships(self) -> bool:
        """Whether its results have `memberships()`."""

    @property
    def needs_whole_image(self) -> Setting | None:
        """What, if anything, rules out working through an image a band of rows at a time."""
        return None

    @overload
    def predict(  # type: ignore[overload-overlap]
        self,
        images: Sequence[Sequence[float]],
        *,
        roi: Any = None,
        channel_axis: int | str | None = "auto",
        device: str = "auto",
    ) -> Segmentation: ...
    @overload
    def predict(  # type: ignore[overload-overlap]
        self,
        images: list[Any] | tuple[Any, ...],
        *,
        roi: Any = None,
        channel_axis: int | str | None = "auto",
        device: str = "auto",
    ) -> list[Segmentation]: ...
    @overload
    def predict(
        self,
        images: object,
        *,
        roi: Any = None,
        channel_axis: int | str | None = "auto",
        device: str = "auto",
    ) -> Segmentation: ...
    def predict(
        self, images: Any, *, roi: Any = None, channel_axis: int | str | None = "auto", device: str = "auto"
    ) -> Segmentation | list[Segmentation]:
        """Label each pixel. Takes and returns what `kmeans` does."""
        return self._predict(images, roi=roi, channel_axis=channel_axis, device=device)

    @abstractmethod
    def _predict(
        self, images: Any, *, roi: Any, channel_axis: Any, device: str
    ) -> Segmentation | list[Segmentation]: ...

    @abstractmethod
    def with_foreground(self, foreground: str) -> "Model":
        """The same model with another foreground, written as `--foreground` takes it."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The content of its file."""

    @staticmethod
    def from_dict(values: Any) -> "Model":
        if not isinstance(values, dict) or values.get("format") != FORMAT:
            raise ValueError("it is not a gpuseg model")
        version = values.get("format_version")
        if version == CLUSTERS_VERSION:
            from .clustering.model import ClusterModel

            return ClusterModel.parse(values)
        if version == LEARNED_VERSION:
            from .learning.model import LearnedModel

            return LearnedModel.parse(values)
        raise ValueError(
            f"format_version must be {CLUSTERS_VERSION} or {LEARNED_VERSION}, got {version!r}: upgrade gpuseg"
        )

    def save(self, path: str | PathLike[str]) -> None:
        Path(path).write_text(json.dumps(self.to_dict(), indent=2) + "\n", encoding="utf-8")

    @staticmethod
    def load(path: str | PathLike[str]) -> "Model":
        try:
            return Model.from_dict(json.loads(Path(path).read_bytes()))
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path} cannot be used as a model: {error}") from None
