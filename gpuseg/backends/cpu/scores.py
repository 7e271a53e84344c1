"""The sums behind the metrics, by NumPy, on pieces that fit in a core's cache."""

import numpy as np

from ...kernels.language import Array


def _finite(valid: Array | None, *images: Array) -> Array | None:
    """`valid`, less the pixels that are NaN or infinite in any channel of any of the images."""
    for pixels in images:
        if pixels.dtype.kind == "f" and not (finite := np.isfinite(pixels)).all():
            for c in range(pixels.shape[2]):
                valid = finite[..., c] if valid is None else valid & finite[..., c]
    return valid


def _count(marked: Array) -> Array:
    if marked.shape[1] > 1024:  # with an axis, NumPy counts many times more slowly
        return np.array([np.count_nonzero(row) for row in marked])
    return marked.sum(1, dtype=np.int64)


def _scored(pixels: Array, valid: Array | None) -> Array:
    return np.full(len(pixels), pixels.shape[1], np.int64) if valid is None else _count(valid)


def count_overlap(
    ours: Array, theirs: Array, valid: Array | None, ignore: float | None, banded: bool
) -> Array:
    """`Backend.count_overlap`."""
    valid = _finite(valid, ours, theirs)
    ours, theirs = (x[..., 0] if x.shape[2] == 1 else x.max(2) for x in (ours, theirs))
    if ignore is not None:
        kept = theirs != np.float64(ignore)
        valid = kept if valid is None else valid & kept
    sets = [ours != 0, theirs != 0]
    if banded:
        sets += [theirs == np.uint8(128), theirs == np.uint8(255)]
    if valid is not None:
        sets = [each & valid for each in sets]
    sets.insert(2, sets[0] & sets[1])
    if banded:
        sets.append(sets[0] & sets[3])
    return np.stack([_scored(ours, valid), *map(_count, sets)])


def sum_errors(original: Array, image: Array, valid: Array | None, normalized: bool, ranged: bool) -> Array:
    """`Backend.sum_errors`."""
    valid = _finite(valid, original, image)

    def flat(samples: Array) -> Array:
        if valid is not None:
            np.copyto(samples, np.float64(0), where=~valid[..., None])
        return samples.reshape(len(samples), -1)

    def squares(samples: Array) -> Array:
        return np.einsum("ij,ij->i", samples, samples)

    # One wide array at a time: with two, most of the time goes on fetching fresh memory.
    with np.errstate(invalid="ignore"):  # infinite pixels, which are not scored
        error = squares(flat(np.subtract(image, original, dtype=np.float64)))
    signal = flat(original.astype(np.float64)) if normalized or ranged else np.zeros((len(error), 1))
    whole = squares(signal) if normalized else _scored(original, valid) * float(original.shape[2])
    return np.stack([error, whole, np.abs(signal, out=signal).max(1)])
