"""The sums behind the metrics, computed by NumPy. Callers pass chunks that fit in a core's cache."""

import numpy as np

from ..metric_rows import TRIMAP_GREY, TRIMAP_WHITE


def _exclude_non_finite(valid: np.ndarray | None, *images: np.ndarray) -> np.ndarray | None:
    """`valid`, without the pixels that are NaN or infinite in any channel of any of the images."""
    for pixels in images:
        if pixels.dtype.kind == "f" and not (finite := np.isfinite(pixels)).all():
            for c in range(pixels.shape[2]):
                valid = finite[..., c] if valid is None else valid & finite[..., c]
    return valid


def _count_per_image(flags: np.ndarray) -> np.ndarray:
    if flags.shape[1] > 1024:  # NumPy counts a long row many times faster when it is given no axis.
        return np.array([np.count_nonzero(row) for row in flags])
    return flags.sum(1, dtype=np.int64)


def _count_scored(pixels: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
    return np.full(len(pixels), pixels.shape[1], np.int64) if valid is None else _count_per_image(valid)


def count_overlap(
    predicted: np.ndarray, truth: np.ndarray, valid: np.ndarray | None, ignore: float | None, trimap: bool
) -> np.ndarray:
    """See `Backend.count_overlap`."""
    valid = _exclude_non_finite(valid, predicted, truth)
    predicted, truth = (x[..., 0] if x.shape[2] == 1 else x.max(2) for x in (predicted, truth))
    if ignore is not None:
        kept = truth != np.float64(ignore)
        valid = kept if valid is None else valid & kept

    def scored(flags: np.ndarray) -> np.ndarray:
        return flags if valid is None else flags & valid

    is_predicted, is_actual = scored(predicted != 0), scored(truth != 0)
    rows = [is_predicted, is_actual, is_predicted & is_actual]  # in the order of `metric_rows`
    if trimap:
        is_grey, is_white = scored(truth == np.uint8(TRIMAP_GREY)), scored(truth == np.uint8(TRIMAP_WHITE))
        rows += [is_grey, is_white, is_predicted & is_grey]
    return np.stack([_count_scored(predicted, valid), *map(_count_per_image, rows)])


def sum_errors(
    original: np.ndarray, image: np.ndarray, valid: np.ndarray | None, normalized: bool, with_peak: bool
) -> np.ndarray:
    """See `Backend.sum_errors`."""
    valid = _exclude_non_finite(valid, original, image)

    def scored_rows(samples: np.ndarray) -> np.ndarray:
        """One row for each image. The samples that are not scored are set to zero in place."""
        if valid is not None:
            np.copyto(samples, np.float64(0), where=~valid[..., None])
        return samples.reshape(len(samples), -1)

    def sum_of_squares(samples: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", samples, samples)

    # Only one float64 array exists at a time. With two, most of the time goes on fetching fresh memory.
    with np.errstate(invalid="ignore"):  # Infinite pixels give NaN here, but they are not scored.
        error = sum_of_squares(scored_rows(np.subtract(image, original, dtype=np.float64)))
    needs_signal = normalized or with_peak
    signal = scored_rows(original.astype(np.float64)) if needs_signal else np.zeros((len(error), 1))
    if normalized:
        denominator = sum_of_squares(signal)
    else:
        denominator = _count_scored(original, valid) * float(original.shape[2])
    return np.stack([error, denominator, np.abs(signal, out=signal).max(1)])
