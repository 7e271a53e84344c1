"""The interface through which methods use a device.

A *chunk* is as many images, or as much of one, as a device works on at a time. Data is *resident* if it is on
a GPU already, and need not be copied from the host. `kernels.language` defines problem, part and team.
Wherever `valid` is given, it is an (n, size) bool array that is true for the pixels that count.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import numpy as np

from ..kernels.definition import Constants, Kernel
from ..kernels.grey import labelling
from ..kernels.language import PART_SIZE, Array, count_parts

T = TypeVar("T")


class Backend(ABC):
    """A device: its arrays, its way to run a kernel, and the passes that it has its own algorithms for."""

    name: str  # "cpu" or "cuda:N"
    xp: Any  # the array module: numpy or cupy
    sum_type: type[np.floating[Any]]  # the widest float that is fast enough for a loop over pixels
    part_size = PART_SIZE  # pixels in one part, for a kernel whose teams need no set-up
    iterations_per_sync: int  # iterations to launch before the host waits to see whether all have converged
    gains_from_cache = False  # whether several passes are faster over data that is small enough for its cache
    max_two_means_pixels = 0  # the largest image that `two_means` takes
    max_converge_pixels = 0  # the largest image that `converge_colours` takes

    def launch(self, kernel: Kernel, grid: tuple[int, int], /, **keywords: Any) -> None:
        """Run a kernel for each (problem, part) of `grid`. Keywords give all its parameters and constants."""
        self._execute(kernel, grid, *kernel.split(keywords))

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
        self, predicted: Array, truth: Array, valid: Array | None, ignore: float | None, trimap: bool
    ) -> Array:
        """Count the pixels in and common to two sets of (n, size, channels) masks.

        The result is (rows, n), and `metric_rows` names the rows; those for a trimap come only with `trimap`.
        A pixel's value is its greatest channel. Pixels whose truth equals `ignore` are not scored.
        """

    @abstractmethod
    def sum_errors(
        self, original: Array, image: Array, valid: Array | None, normalized: bool, with_peak: bool
    ) -> Array:
        """Sum the squared differences between two sets of (n, size, channels) images.

        The result is (rows, n), and `metric_rows` names the rows. Without `with_peak`, the row `PEAK` may be
        missing or meaningless.
        """

    @abstractmethod
    def clean(
        self,
        masks: Array,
        valid: Array | None,
        fill_holes: bool,
        min_size: int,
        keep_largest: bool,
        diagonal: bool,
    ) -> Array:
        """Return cleaned copies of (n, [Z,] H, W) bool masks. Here `valid` has the shape of the masks.

        Holes are filled first, except for their invalid pixels. Then objects of fewer than `min_size` pixels
        are removed, and then all but the largest. With `diagonal`, pixels that meet at a corner are
        connected.
        """

    @abstractmethod
    def chunk_pixels(self, bytes_per_pixel: int, resident: bool) -> int:
        """How many pixels a chunk should have, if each needs this much working memory."""

    @abstractmethod
    def for_each_chunk(self, function: Callable[[T], object], chunks: Sequence[T], resident: bool) -> None:
        """Call `function` on every chunk with this device current, on several threads where that helps."""

    @abstractmethod
    def current(self) -> AbstractContextManager[Any]:
        """A context in which `xp` works on this device."""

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
        """The memory that is free for copies of the host's pixels. It is 0 for the CPU, which makes none."""
        return 0

    def is_full(self) -> bool:
        """Whether other programs have left too little memory for the device to be worth trying."""
        return False

    def trim_memory_pool(self) -> None:  # noqa: B027
        """After a call, free the memory that is kept for reuse, if there is too much of it."""

    def owns(self, array: Array) -> bool:
        """Whether `array` is of the type that `xp` makes."""
        return isinstance(array, self.xp.ndarray)

    def two_means(self, pixels: Array, from_mean: bool) -> tuple[Array, Array]:
        """Fit two-means to (n, size) uint8 pixels without a histogram, and return the centres and report.

        They are those of `kernels.grey.kmeans.lloyd`, started from the mean or else from equally spaced
        centres. A device has this only if it sets `max_two_means_pixels`.
        """
        raise NotImplementedError(f"{self.name} fits two-means to a histogram")

    def sort_rows(self, values: Array) -> Array:
        """Return (n, size) values with each row sorted. They must hold no NaN, and may be overwritten."""
        values.sort(axis=1)
        return values

    def table_span(self, size: int) -> int:
        """How many of an image's `size` histogram bins or sorted pixels one team takes, to make a table."""
        return size

    def colour_pass(
        self, kernel: Kernel, n: int, size: int, k: int, channels: int, packed: bool
    ) -> tuple[Kernel, int]:
        """Plan a launch of one of `kernels.colour` over n images of `size` pixels, with up to k clusters.

        It returns the variant of the kernel that suits this device, and the pixels in one part.
        """
        return kernel, PART_SIZE

    def colour_encoder(self, kernel: Kernel) -> Kernel:
        """The variant of `encode_rgb` that suits this device. Its parts have `part_size` pixels."""
        return kernel.variant(PART_SIZE=self.part_size)

    def converge_colours(
        self, features: Array, centres: Array, report: Array, tols: Array, max_iter: int, **constants: Any
    ) -> None:
        """Run `sum_clusters` and `update_centres` of colour K-means in turn, until no image is RUNNING.

        A device has this only if it sets `max_converge_pixels`.
        """
        raise NotImplementedError(f"{self.name} launches each iteration")

    def label_levels(self, pixels: Array, centres: Array, n_clusters: Array, labels: Array) -> None:
        """Fill `labels` with the number of the nearest centre to each of (n, size) grey pixels.

        `centres` is (n, k) and ascending, and each image uses its first `n_clusters`.
        """
        dtype = pixels.dtype
        small_integers, is_float32 = dtype.itemsize <= 2, dtype == np.float32
        self.launch(
            labelling.label_levels,
            (len(pixels), count_parts(pixels.shape[1])),
            pixels=pixels,
            centres=centres,
            n_clusters=n_clusters,
            labels=labels,
            pixel_type=dtype.type if small_integers or is_float32 else np.float64,
            MAX_LEVEL=np.iinfo(dtype).max if small_integers else np.inf,
            SMALL_INTEGERS=small_integers,
            FLOAT32_PIXELS=is_float32,
        )
