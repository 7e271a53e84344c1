"""How much images differ from their originals."""

from numbers import Real
from typing import Any

import numpy as np

from ..backends import metric_rows
from ..backends.base import Backend
from ..core.batch import Batch
from ..core.channel_axes import declared_axis
from ..core.inputs import as_batch
from ..core.signatures import one_result_per_input
from ..core.value_range import white_for
from ..kernels.language import Array
from ..picture import Picture
from .pairwise import Scores, reduce_over_pixels, score_pairs, to_batch_shape


@one_result_per_input
def mse(
    originals: Any, images: Any, *, normalized: bool = False, roi: Any = None, channel_axis: Any = "auto"
) -> Scores | list[Scores]:
    """The mean of (image - original)^2 over pixels and channels; 0 if no pixel is scored.

    Parameters
    ----------
    originals, images : array (..., H, W[, C]), `Picture`, or lists of them
        Of equal shape, and in the same units.
    normalized : bool
        Give sum((image - original)^2) / sum(original^2), which is equation 6 of Saravanan et al.
    roi, channel_axis
        As for `gpuseg.segment`.

    Examples
    --------
    >>> float(mse([[3, 4]], [[3, 9]])), float(mse([[3, 4]], [[3, 9]], normalized=True))
    (12.5, 1.0)
    """

    def score(original: Any, image: Any, roi: Any) -> Scores:
        first, second = _image_batches(original, image, roi, channel_axis)
        errors, _ = _mean_squared_errors(first, second, normalized=normalized)
        return to_batch_shape(first, errors)

    return score_pairs(score, originals, images, roi)


@one_result_per_input
def psnr(
    originals: Any, images: Any, *, peak: float | None = None, roi: Any = None, channel_axis: Any = "auto"
) -> Scores | list[Scores]:
    """The peak signal-to-noise ratio in dB, 10 log10(peak^2 / MSE); infinite for equal images.

    `peak` defaults to that of a `Picture` whose file gave one (4095 for 12 bits), and else to 1 for bool,
    255 for 8 bits and 65535 for 16. Floats and wider integers have no bit depth to go by, so their peak is
    inferred from the largest magnitude in each original. The other arguments are as for `mse`.

    Examples
    --------
    >>> float(psnr([[0.0, 0.0]], [[10.0, 10.0]], peak=100))
    20.0
    """
    if peak is not None and not (isinstance(peak, Real) and 0 < peak < np.inf):
        raise ValueError(f"peak must be a number above 0, got {peak!r}")

    def score(original: Any, image: Any, roi: Any) -> Scores:
        first, second = _image_batches(original, image, roi, channel_axis)
        known_peak = peak or first.peak or _peak_of_type(first)
        errors, largest = _mean_squared_errors(first, second, with_peak=not known_peak)
        with np.errstate(divide="ignore"):
            peaks = float(known_peak) if known_peak else white_for(largest)
            return to_batch_shape(first, 20 * np.log10(peaks) - 10 * np.log10(errors))

    return score_pairs(score, originals, images, roi)


def _peak_of_type(batch: Batch) -> int | None:
    if batch.dtype.kind == "b":
        return 1
    return 256**batch.dtype.itemsize - 1 if batch.small_integers else None


def _image_batches(original: Any, image: Any, roi: Any, channel_axis: Any) -> tuple[Batch, Batch]:
    """If one of the two declares its channel axis, as a `Picture` or a tensor may, the other has it too."""
    pictures = [each for each in (original, image) if isinstance(each, Picture)]
    if pictures:
        channel_axis = pictures[0].channel_axis
    elif channel_axis == "auto" and (shape := getattr(original, "shape", ())) == getattr(image, "shape", ()):
        declared = (declared_axis(each, tuple(shape)) for each in (original, image))
        channel_axis = next((axis for axis in declared if axis is not None), "auto")
    # A `Picture` never holds alpha, so if it has four channels, the fourth is data in both.
    alpha = not any(each.channel_axis and each.pixels.shape[-1] == 4 for each in pictures)
    first = as_batch(original, channel_axis, roi, alpha=alpha)
    second = as_batch(image, channel_axis, None, alpha=alpha)
    if first.channels != second.channels:
        raise ValueError(f"both must have the same channels, got {first.channels} and {second.channels}")
    return first, second


def _mean_squared_errors(
    originals: Batch, images: Batch, *, normalized: bool = False, with_peak: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Each image's error, and the largest magnitude in its original, which is 0 unless `with_peak`."""

    def sum_errors(backend: Backend, original: Array, image: Array, valid: Array | None) -> Array:
        return backend.sum_errors(original, image, valid, normalized, with_peak)

    totals = reduce_over_pixels(originals, images, sum_errors, n_sums=2, n_maxima=int(with_peak))
    squared_error = totals[metric_rows.SQUARED_ERROR]
    with np.errstate(all="ignore"):
        errors = np.where(squared_error == 0, 0.0, squared_error / totals[metric_rows.DENOMINATOR])
    return errors, totals[metric_rows.PEAK] if with_peak else np.zeros(len(errors))
