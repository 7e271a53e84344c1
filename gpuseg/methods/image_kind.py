"""The pixel type and the channels that a model was fitted to."""

from typing import Literal, NamedTuple

import numpy as np

from ..core.batch import Batch

PixelType = Literal["bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64", "float"]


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

    def suits_classifier(self, other: "ImageKind") -> bool:
        """A classifier also takes grey for RGB and RGB for grey."""
        interchangeable = {self.channels, other.channels} <= {1, 3}
        return self.suits(other._replace(channels=self.channels) if interchangeable else other)

    def __str__(self) -> str:
        depth = f" (values up to {self.peak:g})" if self.peak else ""
        return f"{self.pixel_type}{depth} with {self.channels} channel{'s' * (self.channels > 1)}"
