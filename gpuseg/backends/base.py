"""What a method may ask of a device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import numpy as np

from ..kernels.definition import Constants, Kernel
from ..kernels.grey import labelling
from ..kernels.language import PART_SIZE, Array, count_parts

T = TypeVar("T")


class Backend(ABC):
    """A device: its arrays, its way to run a rule, and the one sum that each device does its own way."""

    name: str
    xp: Any  # numpy or cupy
    sum_type: Any  # the widest float that is quick enough for a loop over pixels
    part_size = PART_SIZE  # pixels in one part of a pass that has nothing to set up
    iterations_per_sync: (
        int  # iterations worth launching blind before the host asks whether all have converged
    )

    def launch(self, kernel: Kernel, grid: tuple[int, int], /, **keywords: Any) -> None:
        """Run a kernel for each (problem, part) of `grid`. Keywords give all its parameters and constants."""
        self._execute(kernel, grid, *kernel.split(keywords))

    def run(self, kernel: Kernel, grid: tuple[int, int], *args: Any, **constants: Any) -> None:  # TEMPORARY
        self._execute(kernel, grid, args, (*constants.items(), ("LEGACY", True)))

    @abstractmethod
    def _execute(
        self, kernel: Kernel, grid: tuple[int, int], args: tuple[Any, ...], constants: Constants
    ) -> None:
        """Compile the kernel if need be, and run it."""

    @abstractmethod
    def count_levels(self, pixels: Array, valid: Array | None) -> Array:
        """The (n, 256) or (n, 65536) uint32 histograms of (n, size) unsigned pixels."""

    @abstractmethod
    def count_overlap(
        self, ours: Array, theirs: Array, valid: Array | None, ignore: float | None, banded: bool
    ) -> Array:
        """Rows of counts for two sets of (n, size, channels) masks, over their valid and finite pixels.

        The rows are the pixels scored, found, true and both; if `banded`, also those whose truth is 128,
        those where it is 255, and those found where it is 128. A pixel's value is its greatest channel.
        """

    @abstractmethod
    def sum_errors(
        self, original: Array, image: Array, valid: Array | None, normalized: bool, ranged: bool
    ) -> Array:
        """Rows of sums for two sets of (n, size, channels) images, over their valid and finite pixels.

        The rows are the squared differences; the samples or, if `normalized`, the original's squares; and, at
        least if `ranged`, the original's largest magnitude.
        """

    @abstractmethod
    def clean(
        self, masks: Array, valid: Array | None, fill: bool, least: int, largest: bool, corners: bool
    ) -> Array:
        """New (n, [Z,] H, W) masks: with holes filled, then without small objects, then the largest alone."""

    @abstractmethod
    def chunk_pixels(self, cost: int, resident: bool) -> int:
        """How many pixels to take at once, if each needs `cost` bytes of working memory."""

    @abstractmethod
    def for_each_chunk(self, job: Callable[[T], object], chunks: Sequence[T], resident: bool) -> None:
        """Call `job` on every chunk, with this device current. `resident`: the data is already here."""

    @abstractmethod
    def current(self) -> AbstractContextManager[Any]:
        """Make this the device on which `xp` works."""

    @abstractmethod
    def put(self, array: Array, dtype: Any = None) -> Array:
        """`array` on this device, contiguous and in native byte order; copied only if it has to be."""

    @abstractmethod
    def get(self, array: Array) -> np.ndarray:
        """An array of this device as a NumPy array."""

    @abstractmethod
    def store(self, target: Array, array: Array) -> None:
        """Copy an array of this device into `target`, which is here or on the host."""

    def free_bytes(self) -> int:
        """The memory that is free for copies of the host's pixels. The host itself needs none."""
        return 0

    def is_full(self) -> bool:
        """Whether other users of the device have left next to no memory."""
        return False

    def trim_memory_pool(self) -> None:  # noqa: B027
        """After a call, give back the memory that is too much to keep for the next."""

    def owns(self, array: Array) -> bool:
        return isinstance(array, self.xp.ndarray)

    def two_means(self, pixels: Array, from_mean: bool) -> tuple[Array, Array] | None:
        """The centres and report of two-means on (n, size) pixels, if the device needs no table for it."""
        return None

    def sort_rows(self, values: Array) -> Array:
        """(n, size) values with each row ascending. They hold no NaN, and may be overwritten."""
        values.sort(axis=1)
        return values

    def table_span(self, size: int) -> int:
        """How many of an image's `size` bins or sorted pixels one team turns into a table."""
        return size

    def colour_pass(
        self, kernel: Kernel, n: int, size: int, k: int, constants: Mapping[str, Any]
    ) -> tuple[int, Mapping[str, Any]]:
        """How to run a kernel over the features of n images, for up to k clusters: its span and constants."""
        return PART_SIZE, constants

    def label_levels(self, pixels: Array, centres: Array, found: Array, labels: Array) -> None:
        """Write the number of the nearest of the `found` ascending centres for (n, size) grey pixels."""
        grid, constants = (len(pixels), count_parts(pixels.shape[1])), {}
        if pixels.dtype.itemsize <= 2:
            constants = {"pixel_type": pixels.dtype.type, "TOP": np.iinfo(pixels.dtype).max}
        elif pixels.dtype == np.float32:
            constants = {"pixel_type": np.float32, "SINGLE": True}
        self.run(labelling.label_levels, grid, pixels, centres, found, labels, **constants)
