"""The `Backend` for a GPU. It adds to `CudaDevice` the passes for which a GPU has kernels of its own."""

import cupy
import numpy as np

from ...kernels.definition import Kernel
from ...kernels.language import PART_SIZE, Array, count_parts
from . import colours, components, histogram, labelling, metric_sums, sorting
from .device import CudaDevice
from .packed_bytes import as_words

LONG_ROW = 1 << 19  # A row of this many pixels is worth a sort of its own, for which the host waits.
TABLE_SPAN, MAX_TABLE_PARTS = 2048, 1024  # A team makes a multiple of TABLE_SPAN entries of a table.
HISTOGRAM_TEAMS = 4096  # This many teams fill a GPU with 8-bit histograms.


class Cuda(CudaDevice):
    sum_type = np.float32
    part_size = 4096

    def sort_rows(self, values: Array) -> Array:
        # CuPy uses radix sort only for a 1-D array, and a slower comparison sort for any other.
        n, size = values.shape
        if n == 1 or size >= LONG_ROW:
            for row in values:
                row.sort()
            return values
        if values.itemsize == 8:  # These leave no room in a key for the row, so their ranks are sorted.
            ascending = cupy.sort(values.ravel())
            return ascending[self.sort_rows(cupy.searchsorted(ascending, values).astype(np.int32))]
        floats = values.dtype.kind == "f"
        bits, keys = values.view(np.int32) if floats else values, cupy.empty((n, size), np.int64)
        grid = n, count_parts(size, self.part_size)
        self.launch(sorting.to_sort_keys, grid, pixels=bits, size=size, keys=keys, FLOAT=floats)
        keys.reshape(-1).sort()
        self.launch(
            sorting.from_sort_keys,
            grid,
            keys=keys,
            size=size,
            pixels=bits,
            FLOAT=floats,
            pixel_type=bits.dtype.type,
        )
        return values

    def table_span(self, size: int) -> int:
        return count_parts(size, MAX_TABLE_PARTS * TABLE_SPAN) * TABLE_SPAN

    def colour_pass(
        self, kernel: Kernel, n: int, size: int, k: int, channels: int, packed: bool
    ) -> tuple[Kernel, int]:
        return colours.plan_pass(kernel, n, size, k, channels, packed)

    def count_levels(self, pixels: Array, valid: Array | None) -> Array:
        n, size = pixels.shape
        counts = cupy.zeros((n, 256**pixels.itemsize), np.uint32)
        # Each team clears and sums at least 32 kB of bins, so there are no more parts than fill the GPU.
        scale = pixels.itemsize**2  # A part of 16-bit pixels is four times as large.
        grid = n, min(count_parts(size, PART_SIZE * scale), count_parts(HISTOGRAM_TEAMS // scale, n))
        read_words = valid is None and size >= 8
        if read_words and pixels.itemsize == 1:
            flat, words = as_words(pixels)
            self.launch(histogram.histogram_bytes, grid, pixels=flat, words=words, size=size, counts=counts)
        else:
            flat = pixels.reshape(-1)
            self.launch(
                histogram.histogram_by_windows,
                grid,
                pixels=flat,
                words=as_words(pixels)[1] if read_words else flat,  # Any array will do if it is not read.
                size=size,
                valid=pixels if valid is None else valid,
                counts=counts,
                MASKED=valid is not None,
                READ_WORDS=read_words,
            )
        return counts

    def count_overlap(
        self, predicted: Array, truth: Array, valid: Array | None, ignore: float | None, trimap: bool
    ) -> Array:
        return metric_sums.count_overlap(self, predicted, truth, valid, ignore, trimap)

    def sum_errors(
        self, original: Array, image: Array, valid: Array | None, normalized: bool, with_peak: bool
    ) -> Array:
        return metric_sums.sum_errors(self, original, image, valid, normalized, with_peak)

    def clean(
        self,
        masks: Array,
        valid: Array | None,
        fill_holes: bool,
        min_size: int,
        keep_largest: bool,
        diagonal: bool,
    ) -> Array:
        return components.clean(self, masks, valid, fill_holes, min_size, keep_largest, diagonal)

    def label_levels(self, pixels: Array, centres: Array, n_clusters: Array, labels: Array) -> None:
        n, size = pixels.shape
        if pixels.dtype != np.uint8 or size < 8:
            super().label_levels(pixels, centres, n_clusters, labels)
            return
        out = labels if labels.data.ptr % 8 == 0 else cupy.empty_like(labels)
        grid = n, count_parts(size)
        (flat, words), (flat_labels, label_words) = as_words(pixels), as_words(out)
        self.launch(
            labelling.label_bytes,
            grid,
            pixels=flat,
            words=words,
            size=size,
            centres=centres,
            n_clusters=n_clusters,
            labels=flat_labels,
            label_words=label_words,
        )
        if out is not labels:
            labels[...] = out
