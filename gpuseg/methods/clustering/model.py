"""`Model`: the clusters of a whole data set, with which a label means the same in every image."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypedDict, overload

import numpy as np

from ...core import validation
from ...core.batch import Batch
from ...core.result import Segmentation
from ...picture import Picture
from .fitting import ClusteringJob, cluster_images
from .options import ClusteringOptions, options_of

FORMAT, VERSION = "gpuseg-model", 1


class _StoredFields(TypedDict):
    """The types in a model's file. `Model.from_dict` checks the values."""

    method: str
    m: float | None
    color_space: str
    foreground: str
    clusters: Any
    pixel_type: Literal[
        "bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64", "float"
    ]
    channels: int
    peak: float | None
    black: float
    white: float
    n_iter: int
    converged: bool
    n_images: int


class ImageKind(NamedTuple):
    """What images must have in common for one model to serve them."""

    pixel_type: str  # a NumPy type's name; "float" for all floats
    channels: int
    peak: float | None  # the greatest possible value, if a file says that it is below that of the type

    @classmethod
    def of(cls, batch: Batch) -> "ImageKind":
        if batch.dtype.kind == "f":
            return cls("float", batch.channels, None)
        full = batch.dtype.kind == "b" or batch.peak == np.iinfo(batch.dtype).max
        return cls(batch.dtype.name, batch.channels, None if full else batch.peak)

    def suits(self, other: "ImageKind") -> bool:
        """Whether the two agree. A kind that states no peak agrees with any peak."""
        same_peak = self.peak == other.peak or None in (self.peak, other.peak)
        return self.pixel_type == other.pixel_type and self.channels == other.channels and same_peak

    def __str__(self) -> str:
        depth = f" (values up to {self.peak:g})" if self.peak else ""
        return f"{self.pixel_type}{depth} with {self.channels} channel{'s' * (self.channels > 1)}"


def as_stored(picture: Any) -> Any:
    """Undo the reader's reduction to grey of an RGB file with equal channels. Other input is unchanged."""
    if not (isinstance(picture, Picture) and picture.saved_as_rgb):
        return picture
    grey: Any = picture.pixels
    on_demand = hasattr(grey, "as_rgb")
    pixels = grey.as_rgb() if on_demand else np.broadcast_to(grey[..., None], (*picture.shape, 3))
    return replace(picture, pixels=pixels, channel_axis=-1, saved_as_rgb=False)


@dataclass(frozen=True, eq=False)
class Model:
    """What `gpuseg.fit` returns. Its fields are those of its JSON file.

    Attributes
    ----------
    method, m, color_space, foreground : as given to `fit`.
    clusters : (k,) grey levels or (k, C) colours, darkest first. Unlike `centers`, "ab" keeps its L here.
    pixel_type, channels, peak : the images that it suits.
    black, white : for the conversion to Lab: the pixel value of black, and how far above it white is.
    n_iter, converged : of the fit.
    n_images : how many images it was fitted to.
    """

    method: str
    m: float | None
    color_space: str
    foreground: str
    clusters: np.ndarray
    pixel_type: str
    channels: int
    peak: float | None
    black: float
    white: float
    n_iter: int
    converged: bool
    n_images: int

    @property
    def k(self) -> int:
        return len(self.clusters)

    @property
    def centers(self) -> np.ndarray:
        return self.clusters[:, 1:] if self.color_space == "ab" and self.clusters.ndim == 2 else self.clusters

    @property
    def threshold(self) -> float | None:
        return float((self.clusters[-2:] / min(self.k, 2)).sum()) if self.clusters.ndim == 1 else None

    @property
    def options(self) -> ClusteringOptions:
        return options_of(
            self.method, k=max(self.k, 2), m=self.m, color_space=self.color_space, foreground=self.foreground
        )

    @overload
    def predict(self, images: Sequence[Sequence[float]], **keywords: Any) -> Segmentation: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, images: list[Any] | tuple[Any, ...], **keywords: Any) -> list[Segmentation]: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, images: object, **keywords: Any) -> Segmentation: ...
    def predict(  # type: ignore[misc]
        self, images: Any, *, roi: Any = None, channel_axis: int | str | None = "auto", device: str = "auto"
    ) -> Segmentation | list[Segmentation]:
        """Label each pixel with its nearest centre. Takes and returns what `kmeans` does."""
        if self.channels == 3:
            images = [*map(as_stored, images)] if isinstance(images, list | tuple) else as_stored(images)
        return cluster_images(
            images, self.options, roi=roi, channel_axis=channel_axis, device=device, make_job=self._job
        )

    def _job(self, batch: Batch, options: ClusteringOptions) -> ClusteringJob:
        """A job that labels the batch with this model's centres, on the scale at which they were fitted."""
        kind = ImageKind(self.pixel_type, self.channels, self.peak)
        if not kind.suits(ImageKind.of(batch)):
            raise ValueError(f"the model was fitted to images of {kind}, got {ImageKind.of(batch)}")
        batch = replace(
            batch,
            model_black_and_span=(self.black, self.white),
            model_range=(float(self.clusters.min()), float(self.clusters.max())),
        )
        return ClusteringJob(batch, options, self.clusters)

    def to_dict(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {"format": FORMAT, "format_version": VERSION} | values | {"clusters": self.clusters.tolist()}

    @classmethod
    def from_dict(cls, values: Any) -> "Model":
        import msgspec

        if not isinstance(values, dict) or values.get("format") != FORMAT:
            raise ValueError("it is not a gpuseg model")
        if values.get("format_version") != VERSION:
            raise ValueError(
                f"format_version must be {VERSION}, got {values.get('format_version')!r}: upgrade gpuseg"
            )
        if missing := [field.name for field in fields(cls) if field.name not in values]:
            raise ValueError(f"it lacks {', '.join(missing)}")
        try:
            msgspec.convert(values, _StoredFields)
        except msgspec.ValidationError as error:
            raise ValueError(error) from None
        clusters = validation.finite_array("clusters", values["clusters"], "finite numbers")
        model = replace(cls(*(values[field.name] for field in fields(cls))), clusters=clusters)
        validation.number("white", model.white, 0, inclusive=False)
        validation.finite_array("black", model.black, "a finite number")
        grey = validation.integer("channels", model.channels, 1) == 1 or model.color_space == "gray"
        if (
            not clusters.size
            or not clusters.ndim
            or clusters.shape[1:] != (() if grey else (model.channels,))
        ):
            raise ValueError(f"clusters must suit {model.channels} channel(s), got shape {clusters.shape}")
        if grey and (np.diff(clusters) < 0).any():
            raise ValueError(f"clusters must ascend, got {clusters.tolist()}")
        model.options  # noqa: B018 (constructing them checks them)
        return model

    def save(self, path: str | PathLike[str]) -> None:
        Path(path).write_text(json.dumps(self.to_dict(), indent=2) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Model":
        try:
            return cls.from_dict(json.loads(Path(path).read_bytes()))
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path} cannot be used as a model: {error}") from None
