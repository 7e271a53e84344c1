"""`Model`: what every kind of fitted model offers, and its JSON file."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, overload

import numpy as np

from ..channels import Chosen
from ..core.channel_choice import with_default_channels
from ..core.containers import is_xarray
from ..core.inputs import is_list
from ..core.options import Setting
from ..core.result import Segmentation
from ..picture import Picture

FORMAT = "gpuseg-model"
# A file has the lowest version that can hold its model, so that older releases read all that they can use.
CLUSTERS_VERSION, LEARNED_VERSION = 1, 2
CHANNELS_VERSION = 3  # of either kind, if it was fitted to chosen channels
EXAMPLES = "examples"  # the method of a learned model, and what its classifier reports as `found`
CLASSIFIER = "classifier"  # the choice of a learned model that uses no built-in target


class Model(ABC):
    """What `gpuseg.fit` returns: clusters of a whole data set, or a model learned from labelled examples."""

    method: str  # "threshold", "kmeans", "fcm" or "examples"
    n_images: int  # how many it was fitted to
    chosen: Chosen | None  # the channels that it was fitted to; None for plain grey or RGB, and for arrays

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

        def choose(image: Any) -> Any:
            if not is_xarray(image):
                return self.choose_channels(image)
            from ..core.containers.labelled import choose_bands

            return choose_bands(image, channel_axis, self.choose_channels, volume=True)

        images = [*map(choose, images)] if is_list(images) else choose(images)
        return self._predict(images, roi=roi, channel_axis=channel_axis, device=device)

    def choose_channels(self, image: Any) -> Any:
        """A picture with the channels that the model was fitted to. An array is taken as it is."""
        if not isinstance(image, Picture):
            return image
        if self.chosen is None:
            return self._choose_like_arrays(image)
        fitted = f"the model was fitted to {self.chosen.description}"
        try:
            picture = image if image.chosen else image.taking(self.chosen.among(image.names))
        except ValueError as error:
            raise ValueError(f"{fitted}, but {error}") from None
        if not are_same_channels(self.chosen, picture.chosen):
            raise ValueError(f"{fitted}, got {describe_channels(picture.chosen)}")
        return picture

    def _choose_like_arrays(self, picture: Picture) -> Picture:
        """For a model of grey, of RGB, or of channels that had no names."""
        if picture.has_named_channels and not picture.chosen:
            n_channels = self.n_channels
            picture = with_default_channels(picture, takes_any_channels=n_channels not in (1, 3))
            if n_channels == 3 and picture.channel_axis is None:
                raise ValueError(
                    f"the model was fitted to RGB images, got {describe_channels(picture.chosen)}"
                )
        if picture.has_named_channels and self.n_channels in (1, 3):
            kind = "RGB" if self.n_channels == 3 else "grey"
            raise ValueError(
                f"the model was fitted to {kind} images, got {describe_channels(picture.chosen)}"
            )
        return picture

    @property
    @abstractmethod
    def n_channels(self) -> int:
        """Of the images that it was fitted to."""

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
        if version == CHANNELS_VERSION and values.get("chosen"):
            version = LEARNED_VERSION if values.get("method") == EXAMPLES else CLUSTERS_VERSION
        if version == CLUSTERS_VERSION:
            from .clustering.model import ClusterModel

            return ClusterModel.parse(values)
        if version == LEARNED_VERSION:
            from .learning.model import LearnedModel

            return LearnedModel.parse(values)
        raise ValueError(
            f"format_version must be {CLUSTERS_VERSION} or {LEARNED_VERSION}, or {CHANNELS_VERSION} with "
            f"chosen channels, got {version!r}: upgrade gpuseg"
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write it as JSON, for `Model.load` and `gpuseg segment --model`."""
        Path(path).write_text(json.dumps(self.to_dict(), indent=2) + "\n", encoding="utf-8")

    @staticmethod
    def load(path: str | PathLike[str]) -> "Model":
        """Read a model of either kind that `save` or `gpuseg fit` wrote."""
        try:
            return Model.from_dict(json.loads(Path(path).read_bytes()))
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path} cannot be used as a model: {error}") from None


def are_same_channels(first: Chosen | None, second: Chosen | None) -> bool:
    """Whether one model can serve both. Bands that are used as colour are like any other RGB."""
    first, second = (None if each and each.use == "colour" else each for each in (first, second))
    return first.is_like(second) if first and second else first is second


def describe_channels(chosen: Chosen | None) -> str:
    return chosen.description if chosen else "plain grey or RGB"


def check_same_channels(first: Chosen | None, first_name: str, chosen: Chosen | None, name: str) -> None:
    """Refuse two images of one fit that differ in their channels."""
    if not are_same_channels(first, chosen):
        raise ValueError(
            f"one model needs one kind of image: {first_name} has {describe_channels(first)}, "
            f"but {name} has {describe_channels(chosen)}"
        )


def stored_channels(chosen: Chosen | None) -> dict[str, Any]:
    """What a model's file says of its channels. An older release would apply it to others, so must refuse."""
    if chosen is None:
        return {"chosen": None}
    stored = {"use": chosen.use, "names": list(chosen.names), "positions": list(chosen.positions)}
    return {"format_version": CHANNELS_VERSION, "chosen": stored}


def parse_channels(values: dict[str, Any]) -> Chosen | None:
    """The reverse of `stored_channels`."""
    import msgspec

    if (stored := values.get("chosen")) is None:
        return None
    try:
        chosen = msgspec.convert([stored[name] for name in Chosen._fields], Chosen)
        count = {"one": 1, "index": 2, "colour": 3}.get(chosen.use, len(chosen.names))
        if len(chosen.names) == len(chosen.positions) == count > 0 and min(chosen.positions) >= 0:
            return chosen
    except (msgspec.ValidationError, KeyError, TypeError):
        pass
    raise ValueError(f"chosen must hold the use, the names and the positions of channels, got {stored!r}")
