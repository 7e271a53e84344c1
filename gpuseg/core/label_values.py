"""What the values in masks and label images conventionally mean, in files and in arrays alike."""

from typing import Literal

import numpy as np

MID_GREYS = frozenset({127, 128})  # Trimaps use these for pixels that are not scored.
CLASS_NUMBER_LIMIT = 64  # Values below this are taken for class numbers, and beside them 255 is not scored.

# The value of the pixels that are not scored: a number, None for no such value, or "auto" to guess it.
IgnoredValue = float | Literal["auto"] | None


def distinct_values(values: np.ndarray) -> set[float]:
    """The distinct values, without NaN."""
    flat = values.ravel()
    # Labels come in long runs, so keeping one value from each leaves little to sort.
    changes = flat[1:][flat[1:] != flat[:-1]]
    return {float(level) for level in np.unique(np.append(changes, flat[:1])) if level == level}
