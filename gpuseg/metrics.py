"""Scores of masks against truth, and of images against their originals: one value for each image.

Arrays are batched as for the methods, and lists give lists. The work is done, a piece at a time, on the
device of the first argument, and results stay there. A pixel that is NaN, infinite, masked, transparent or
outside `roi` is not scored.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .backends.base import Backend
from .core import chunking
from .core.batch import Batch
from .core.channel_axes import declared_axis
from .core.inputs import as_array, as_batch, is_list
from .core.result import Segmentation, scalar
from .core.value_range import white_for
from .kernels.language import Array
from .picture import Picture

_CPU_PIECE = 1 << 17  # samples of one image at a time, so that they stay in a core's cache


class Overlap(NamedTuple):
    """Four scores from 0 to 1, and the counts of pixels that they come from."""

    dice: Any
    jaccard: Any
    precision: Any
    recall: Any
    true_positives: Any
    false_positives: Any
    false_negatives: Any
    true_negatives: Any


def overlap(masks: Any, truth: Any, *, ignore: Any = "auto", roi: Any = None) -> Any:
    """All the scores of masks against truth, in one pass.

    Two empty masks agree, and score 1 throughout. If only one is empty, every score is 0.

    Parameters
    ----------
    masks, truth : array (..., H, W), `Segmentation`, `Picture`, or lists of them
        Of equal shape. Whatever is not zero is object.
    ignore : number, None or "auto"
        A value of `truth` that is not scored. "auto" is 128 in an image of 0, 128 and 255, else none.
    roi : array (..., H, W), optional
        Only pixels where it is true are scored.

    Returns
    -------
    `Overlap`, whose fields have the shape (...), or a list of them for a list.

    Examples
    --------
    >>> scores = overlap([[1, 1, 1, 1]], [[255, 0, 0, 128]])
    >>> float(scores.dice), float(scores.recall)
    (0.5, 1.0)
    """
    if not (ignore is None or isinstance(ignore, Real) or (isinstance(ignore, str) and ignore == "auto")):
        raise ValueError(f"ignore must be a number, None or 'auto', got {ignore!r}")
    return _pairwise(partial(_overlap, ignore=ignore), masks, truth, roi)


def dice(masks: Any, truth: Any, *, ignore: Any = "auto", roi: Any = None) -> Any:
    """The similarity index (SI), 2 |mask and truth| / (|mask| + |truth|). Arguments as for `overlap`."""
    return _field("dice", overlap(masks, truth, ignore=ignore, roi=roi))


def jaccard(masks: Any, truth: Any, *, ignore: Any = "auto", roi: Any = None) -> Any:
    """The Tanimoto coefficient (TC), |mask and truth| / |mask or truth|. Arguments as for `overlap`."""
    return _field("jaccard", overlap(masks, truth, ignore=ignore, roi=roi))


def precision(masks: Any, truth: Any, *, ignore: Any = "auto", roi: Any = None) -> Any:
    """The share of the mask that is in the truth. Arguments as for `overlap`."""
    return _field("precision", overlap(masks, truth, ignore=ignore, roi=roi))


def recall(masks: Any, truth: Any, *, ignore: Any = "auto", roi: Any = None) -> Any:
    """The share of the truth that is in the mask. Arguments as for `overlap`."""
    return _field("recall", overlap(masks, truth, ignore=ignore, roi=roi))


def mse(
    originals: Any, images: Any, *, normalized: bool = False, roi: Any = None, channel_axis: Any = "auto"
) -> Any:
    """The mean of (image - original)^2 over pixels and channels; 0 if no pixel is scored.

    Parameters
    ----------
    originals, images : array (..., H, W[, C]), `Picture`, or lists of them
        Of equal shape, and in the same units.
    normalized : bool
        Give sum((image - original)^2) / sum(original^2), which is equation 6 of Saravanan et al.
    roi, channel_axis
        As for `gpuseg.threshold`.

    Examples
    --------
    >>> float(mse([[3, 4]], [[3, 9]])), float(mse([[3, 4]], [[3, 9]], normalized=True))
    (12.5, 1.0)
    """

    def score(original: Any, image: Any, roi: Any) -> Any:
        pair = _image_batches(original, image, roi, channel_axis)
        return _put(pair[0], _errors(*pair, normalized=normalized)[0])

    return _pairwise(score, originals, images, roi)


def psnr(
    originals: Any, images: Any, *, peak: float | None = None, roi: Any = None, channel_axis: Any = "auto"
) -> Any:
    """The peak signal-to-noise ratio in dB, 10 log10(peak^2 / MSE); infinite for equal images.

    `peak` defaults to that of a `Picture` whose file gave one (4095 for 12 bits), and else to 1 for bool,
    255 for 8 bits and 65535 for 16. Floats and wider integers have no depth of their own: each original's
    largest magnitude tells on which scale it is. The other arguments are as for `mse`.

    Examples
    --------
    >>> float(psnr([[0.0, 0.0]], [[10.0, 10.0]], peak=100))
    20.0
    """
    if peak is not None and not (isinstance(peak, Real) and 0 < peak < np.inf):
        raise ValueError(f"peak must be a number above 0, got {peak!r}")

    def score(original: Any, image: Any, roi: Any) -> Any:
        first, second = _image_batches(original, image, roi, channel_axis)
        depth = (
            1 if first.dtype.kind == "b" else 256**first.dtype.itemsize - 1 if first.small_integers else None
        )
        known = peak or first.peak or depth
        errors, largest = _errors(first, second, ranged=not known)
        with np.errstate(divide="ignore"):
            return _put(
                first, 20 * np.log10(float(known) if known else white_for(largest)) - 10 * np.log10(errors)
            )

    return _pairwise(score, originals, images, roi)


def _pairwise(score: Callable[[Any, Any, Any], Any], first: Any, second: Any, roi: Any) -> Any:
    if not is_list(first) and not is_list(second):
        return score(first, second, roi)
    rois = roi if is_list(roi) else [roi] * len(first)
    if not len(first) == len(second) == len(rois):
        lengths = " and ".join(map(str, dict.fromkeys(map(len, (first, second, rois)))))
        raise ValueError(f"lists must be equally long, got lengths {lengths}")
    return [score(first[i], second[i], rois[i]) for i in range(len(rois))]


def _field(name: str, scores: Any) -> Any:
    return [_field(name, one) for one in scores] if isinstance(scores, list) else getattr(scores, name)


def _put(batch: Batch, values: np.ndarray) -> Array:
    with batch.input_backend.current():
        return scalar(batch.input_backend.put(values).reshape(batch.leading_shape))


def _put_rows(batch: Batch, rows: list[np.ndarray]) -> list[Array]:
    """Like `_put` for each, in one copy."""
    with batch.input_backend.current():
        return [scalar(row.reshape(batch.leading_shape)) for row in batch.input_backend.put(np.array(rows))]


def _measure(
    first: Batch, second: Batch, width: int, measure: Callable[..., Array], largest: int = 0
) -> np.ndarray:
    """(width, images): the sums of what `measure` finds in the pieces; for the last `largest`, maxima."""
    if first.shape != second.shape:
        raise ValueError(f"both must have the same shape, got {first.shape} and {second.shape}")
    first, second = replace(first, check_finite=False), replace(second, check_finite=False)
    totals = np.zeros((width, first.count))
    added, on_cpu = width - largest, first.input_backend.name == "cpu"

    def job(backend: Backend, images: slice, limit: int) -> None:
        limit = min(limit, _CPU_PIECE // first.channels) if on_cpu else limit
        mine = totals[:, images]
        mine[...] = 0
        for a, b in zip(*(each.pieces(backend, images, limit) for each in (first, second)), strict=True):
            valid = b.valid if a.valid is None else a.valid if b.valid is None else a.valid & b.valid
            pixels = a.pixels[..., : first.channels], b.pixels[..., : second.channels]
            found = backend.get(measure(backend, *pixels, valid))
            mine[:added] += found[:added]
            mine[added:] = np.maximum(mine[added:], found[added:width])

    copies = 2 + first.dtype.itemsize + second.dtype.itemsize  # all that a GPU may need for a sample
    chunking.run(
        first.input_backend, [chunking.BatchJob(first, 32 * first.channels if on_cpu else copies, job)]
    )
    return totals


def _mask_batch(mask: Any, roi: Any, compared: bool = False) -> tuple[Batch, bool]:
    """A batch, and whether it was of bools. Unless they are `compared` with a value, any true byte serves."""
    if isinstance(mask, Segmentation):
        mask = mask.mask
    if isinstance(mask, Picture):
        batch = as_batch(mask, None, roi)
        return batch, batch.dtype.kind == "b"
    array = as_array(mask, "masks")
    if array.dtype.kind == "b":
        as_is = compared or isinstance(mask, np.ma.MaskedArray)
        return as_batch(mask if as_is else array.view(np.uint8), None, roi), True
    # A batch of tiny masks can end in 3 or 4 too.
    coloured = array.ndim > 2 and array.shape[-1] in (3, 4) and min(array.shape[-3:-1]) > 4
    return as_batch(mask, -1 if coloured else None, roi), False


def _overlap(mask: Any, truth: Any, roi: Any, ignore: Any) -> Overlap:
    auto = isinstance(ignore, str)
    ignored = None if auto or ignore is None else float(ignore)
    (first, _), (second, binary) = _mask_batch(mask, roi), _mask_batch(truth, None, ignored is not None)
    banded = auto and not binary

    def measure(backend: Backend, ours: Array, theirs: Array, valid: Array | None) -> Array:
        return backend.count_overlap(ours, theirs, valid, ignored, banded)

    counts = _measure(first, second, 7 if banded else 4, measure).astype(np.int64)
    if banded:
        _, _, true, _, grey, white, found_grey = counts
        left_out = (white > 0) & (grey + white == true)
        counts = counts[:4] - left_out * np.array([grey, found_grey] * 2)
    scored, found, true, both = counts

    def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
        return np.where(found + true == 0, 1.0, part / np.maximum(whole, 1))

    either = found + true - both
    scores = [share(2 * both, found + true), share(both, either), share(both, found), share(both, true)]
    pixels = [both, found - both, true - both, scored - either]
    return Overlap(*_put_rows(first, scores), *_put_rows(first, pixels))


def _image_batches(original: Any, image: Any, roi: Any, channel_axis: Any) -> tuple[Batch, Batch]:
    pictures = [each for each in (original, image) if isinstance(each, Picture)]
    if pictures:  # an array beside a picture is laid out like it
        channel_axis = pictures[0].channel_axis
    elif channel_axis == "auto" and (shape := getattr(original, "shape", ())) == getattr(image, "shape", ()):
        declared = (declared_axis(each, tuple(shape)) for each in (original, image))  # and so beside a tensor
        channel_axis = next((axis for axis in declared if axis is not None), "auto")
    alpha = not any(each.channel_axis and each.pixels.shape[-1] == 4 for each in pictures)
    first = as_batch(original, channel_axis, roi, alpha=alpha)
    second = as_batch(image, channel_axis, None, alpha=alpha)
    if first.channels != second.channels:
        raise ValueError(f"both must have the same channels, got {first.channels} and {second.channels}")
    return first, second


def _errors(
    first: Batch, second: Batch, *, normalized: bool = False, ranged: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Each image's error and, if `ranged`, the largest magnitude in its original."""

    def measure(backend: Backend, original: Array, image: Array, valid: Array | None) -> Array:
        return backend.sum_errors(original, image, valid, normalized, ranged)

    error, whole, *largest = _measure(first, second, 2 + ranged, measure, largest=ranged)
    with np.errstate(all="ignore"):
        return np.where(error == 0, 0.0, error / whole), largest[0] if ranged else np.zeros(len(error))
