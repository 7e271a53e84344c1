"""How well masks overlap their ground truth."""

from functools import partial
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..backends import metric_rows
from ..backends.base import Backend
from ..core.batch import Batch
from ..core.inputs import as_array, as_batch
from ..core.result import Segmentation
from ..core.signatures import one_result_per_input
from ..kernels.language import Array
from ..picture import Picture
from .pairwise import Scores, reduce_over_pixels, rows_to_batch_shape, score_pairs

IgnoredValue: TypeAlias = float | str | None  # a value of the truth, "auto" or None


class Overlap(NamedTuple):
    """Four scores from 0 to 1, and the counts of pixels that they come from."""

    dice: Scores
    jaccard: Scores
    precision: Scores
    recall: Scores
    true_positives: NDArray[np.int64]
    false_positives: NDArray[np.int64]
    false_negatives: NDArray[np.int64]
    true_negatives: NDArray[np.int64]


@one_result_per_input
def overlap(
    masks: Any, truth: Any, *, ignore: IgnoredValue = "auto", roi: Any = None
) -> Overlap | list[Overlap]:
    """All the scores of masks against truth, in one pass.

    Two empty masks agree, and score 1 throughout. If only one is empty, every score is 0.

    Parameters
    ----------
    masks, truth : array (..., H, W), `Segmentation`, `Picture`, or lists of them
        Of equal shape. Whatever is not zero is foreground.
    ignore : number, None or "auto"
        A value of `truth` that is not scored. "auto" means 128 in a trimap, which is an image of only 0, 128
        and 255 that has some 255, and nothing in any other image.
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
    return score_pairs(partial(_overlap_of_pair, ignore=ignore), masks, truth, roi)


@one_result_per_input
def dice(masks: Any, truth: Any, *, ignore: IgnoredValue = "auto", roi: Any = None) -> Scores | list[Scores]:
    """The Dice coefficient, 2 |mask and truth| / (|mask| + |truth|), also called the similarity index (SI).

    Arguments as for `overlap`.
    """
    return _field("dice", overlap(masks, truth, ignore=ignore, roi=roi))


@one_result_per_input
def jaccard(
    masks: Any, truth: Any, *, ignore: IgnoredValue = "auto", roi: Any = None
) -> Scores | list[Scores]:
    """The Jaccard index, |mask and truth| / |mask or truth|, also called the Tanimoto coefficient (TC).

    Arguments as for `overlap`.
    """
    return _field("jaccard", overlap(masks, truth, ignore=ignore, roi=roi))


@one_result_per_input
def precision(
    masks: Any, truth: Any, *, ignore: IgnoredValue = "auto", roi: Any = None
) -> Scores | list[Scores]:
    """The share of the mask that is in the truth. Arguments as for `overlap`."""
    return _field("precision", overlap(masks, truth, ignore=ignore, roi=roi))


@one_result_per_input
def recall(
    masks: Any, truth: Any, *, ignore: IgnoredValue = "auto", roi: Any = None
) -> Scores | list[Scores]:
    """The share of the truth that is in the mask. Arguments as for `overlap`."""
    return _field("recall", overlap(masks, truth, ignore=ignore, roi=roi))


def _field(name: str, result: Overlap | list[Overlap]) -> Scores | list[Scores]:
    return [getattr(each, name) for each in result] if isinstance(result, list) else getattr(result, name)


def _mask_batch(mask: Any, roi: Any, *, exact_values: bool = False) -> tuple[Batch, bool]:
    """The masks as a batch, and whether they were given as bools.

    A true bool may be stored as any nonzero byte. Reading those bytes as they are saves a pass, but will not
    do if `exact_values` are needed, to compare them with the ignored value.
    """
    if isinstance(mask, Segmentation):
        mask = mask.mask
    if isinstance(mask, Picture):
        batch = as_batch(mask, None, roi)
        return batch, batch.dtype.kind == "b"
    array = as_array(mask, "masks")
    if array.dtype.kind == "b":
        keep_as_bool = exact_values or isinstance(mask, np.ma.MaskedArray)
        return as_batch(mask if keep_as_bool else array.view(np.uint8), None, roi), True
    # A last axis of 3 or 4 holds colours, unless the array is so small that it may be a batch of tiny masks.
    is_colour = array.ndim > 2 and array.shape[-1] in (3, 4) and min(array.shape[-3:-1]) > 4
    return as_batch(mask, -1 if is_colour else None, roi), False


def _overlap_of_pair(mask: Any, truth: Any, roi: Any, ignore: IgnoredValue) -> Overlap:
    ignored_value = None if ignore is None or isinstance(ignore, str) else float(ignore)
    mask_batch, _ = _mask_batch(mask, roi)
    truth_batch, truth_is_bool = _mask_batch(truth, None, exact_values=ignored_value is not None)
    may_be_trimap = isinstance(ignore, str) and not truth_is_bool

    def count(backend: Backend, mask_pixels: Array, truth_pixels: Array, valid: Array | None) -> Array:
        return backend.count_overlap(mask_pixels, truth_pixels, valid, ignored_value, may_be_trimap)

    n_counts = metric_rows.TRIMAP_ROWS if may_be_trimap else metric_rows.OVERLAP_ROWS
    counts = reduce_over_pixels(mask_batch, truth_batch, count, n_sums=n_counts).astype(np.int64)
    if may_be_trimap:
        _subtract_trimap_band(counts)
    scored, in_both = counts[metric_rows.SCORED], counts[metric_rows.INTERSECTION]
    in_mask, in_truth = counts[metric_rows.PREDICTED], counts[metric_rows.ACTUAL]

    def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
        return np.where(in_mask + in_truth == 0, 1.0, numerator / np.maximum(denominator, 1))

    in_either = in_mask + in_truth - in_both
    scores = [
        ratio(2 * in_both, in_mask + in_truth),
        ratio(in_both, in_either),
        ratio(in_both, in_mask),
        ratio(in_both, in_truth),
    ]
    confusion = [in_both, in_mask - in_both, in_truth - in_both, scored - in_either]
    return Overlap(*rows_to_batch_shape(mask_batch, scores), *rows_to_batch_shape(mask_batch, confusion))


def _subtract_trimap_band(counts: np.ndarray) -> None:
    """In each image that is a trimap, take the pixels whose truth is 128 out of the counts.

    Only a whole image shows whether it is a trimap, so those pixels were at first counted as foreground.
    """
    grey, white = counts[metric_rows.TRUTH_GREY], counts[metric_rows.TRUTH_WHITE]
    is_trimap = (white > 0) & (grey + white == counts[metric_rows.ACTUAL])
    band, band_in_mask = is_trimap * grey, is_trimap * counts[metric_rows.PREDICTED_ON_GREY]
    counts[metric_rows.SCORED] -= band
    counts[metric_rows.ACTUAL] -= band
    counts[metric_rows.PREDICTED] -= band_in_mask
    counts[metric_rows.INTERSECTION] -= band_in_mask
