"""The clusters of a whole data set, with which a label means the same in every image."""

from dataclasses import dataclass, replace
from typing import Any, TypedDict

import numpy as np

from ...channels import Chosen
from ...core import validation
from ...core.batch import Batch
from ...core.result import Segmentation
from ...picture import Picture
from ..image_kind import ImageKind, PixelType
from ..model import CLUSTERS_VERSION, FORMAT, Model, parse_channels, stored_channels
from .fitting import ClusteringJob, cluster_images
from .options import ClusteringOptions, options_of


class _StoredFields(TypedDict):
    """The types in a model's file. `Model.from_dict` checks the values."""

    method: str
    m: float | None
    color_space: str
    foreground: str
    clusters: Any
    pixel_type: PixelType
    channels: int
    peak: float | None
    black: float
    white: float
    n_iter: int
    converged: bool
    n_images: int


def as_stored(picture: Any) -> Any:
    """Undo the reader's reduction to grey of an RGB file with equal channels. Other input is unchanged."""
    if not (isinstance(picture, Picture) and picture.saved_as_rgb):
        return picture
    grey: Any = picture.pixels
    on_demand = hasattr(grey, "as_rgb")
    pixels = grey.as_rgb() if on_demand else np.broadcast_to(grey[..., None], (*picture.shape, 3))
    return replace(picture, pixels=pixels, channel_axis=-1, saved_as_rgb=False)


@dataclass(frozen=True, eq=False)
class ClusterModel(Model):
    """It labels each pixel with its nearest centre. Its fields are those of its JSON file.

    Attributes
    ----------
    method, m, color_space, foreground : as given to `fit`.
    clusters : (k,) grey levels or (k, C) colours, darkest first. Unlike `centers`, "ab" keeps its L here.
    pixel_type, channels, peak : the images that it suits.
    black, white : for the conversion to Lab: the pixel value of black, and how far above it white is.
    n_iter, converged : of the fit.
    n_images : how many images it was fitted to.
    chosen : the channels of a picture that it was fitted to, if those were not plain grey or RGB.
    ignores_names : whether it is from release 0.1.0, which took any three channels for RGB. Its file then
        has no `chosen`.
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
    chosen: Chosen | None = None
    ignores_names: bool = False

    @property
    def n_channels(self) -> int:
        return self.channels

    def _choose_like_arrays(self, picture: Picture) -> Picture:
        if self.ignores_names and picture.has_named_channels and picture.pixels.shape[-1] == self.channels:
            return replace(picture.channel("all"), channel_names=None)
        return super()._choose_like_arrays(picture)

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

    @property
    def has_memberships(self) -> bool:
        return self.options.has_memberships

    def with_foreground(self, foreground: str) -> "ClusterModel":
        return self.parse(self.to_dict() | {"foreground": foreground})

    def _predict(
        self, images: Any, *, roi: Any, channel_axis: Any, device: str
    ) -> Segmentation | list[Segmentation]:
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
        values = {name: getattr(self, name) for name in _StoredFields.__annotations__}
        return (
            {"format": FORMAT, "format_version": CLUSTERS_VERSION}
            | values
            | {"clusters": self.clusters.tolist()}
            | ({} if self.ignores_names else stored_channels(self.chosen))
        )

    @classmethod
    def parse(cls, values: dict[str, Any]) -> "ClusterModel":
        """From the content of a file, which is checked."""
        import msgspec

        if missing := [name for name in _StoredFields.__annotations__ if name not in values]:
            raise ValueError(f"it lacks {', '.join(missing)}")
        try:
            msgspec.convert(values, _StoredFields)
        except msgspec.ValidationError as error:
            raise ValueError(error) from None
        clusters = validation.finite_array("clusters", values["clusters"], "finite numbers")
        stored: dict[str, Any] = {name: values[name] for name in _StoredFields.__annotations__}
        stored["clusters"] = clusters
        model = cls(**stored, chosen=parse_channels(values), ignores_names="chosen" not in values)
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
