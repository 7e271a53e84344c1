"""Images that stay in their file, and are read a band of rows at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

BAND_PIXELS = 1 << 22  # the most that are read at once to pick out single pixels


@dataclass(frozen=True)
class OnDemandArray:
    """Lets `Batch` index an (H, W[, C]) source, such as a Zarr array, that takes only a slice of rows."""

    source: Any
    add_channel: bool = False  # gives a grey source a last axis of length 1
    device = "cpu"  # as on a NumPy array, so that `backend_of` finds it on the host

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.source.shape, *[1] * self.add_channel)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.source.dtype)

    def _rows(self, first: int, last: int) -> np.ndarray:
        return np.asarray(self.source[first:last]).reshape(-1, *self.shape[1:])

    def __getitem__(self, where: tuple[Any, Any]) -> np.ndarray:
        rows, columns = where
        if isinstance(rows, slice):
            return self._rows(*rows.indices(self.shape[0])[:2])[:, columns]
        points = np.empty((len(rows), *self.shape[2:]), self.dtype)
        step = max(1, BAND_PIXELS // self.shape[1])
        for band in np.unique(rows // step).tolist():
            inside = np.flatnonzero(rows // step == band)
            first, last = int(rows[inside].min()), int(rows[inside].max()) + 1
            points[inside] = self._rows(first, last)[rows[inside] - first, columns[inside]]
        return points
