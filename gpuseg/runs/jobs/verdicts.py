"""What a result says it found, and how far to trust it, as part of a row."""

from collections import Counter
from typing import Any

import numpy as np

from ..outputs.journal import Row

FIELDS = ("found", "doubt", "rival")


def verdict(result: Any) -> Row:
    """Of a stack, the commonest target and the greatest doubt. `worst` tells the report of that plane."""
    if result.found is None:
        return {"found": None, "doubt": None}
    found, doubt, rival = (np.ravel(getattr(result, name)).tolist() for name in FIELDS)
    [(commonest, _)], plane = Counter(found).most_common(1), doubt.index(max(doubt))
    other = rival[plane] if found[plane] == commonest else commonest
    return {"found": commonest, "doubt": doubt[plane], "worst": [plane, found[plane], other]}
