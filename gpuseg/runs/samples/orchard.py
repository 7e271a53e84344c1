"""Photographs of ripe and unripe fruit among leaves. The truth has only the ripe, which no target finds."""

import numpy as np

from .drawing import Files, encoded
from .fruit import RED, photograph

PURPLE, UNRIPE = (92, 50, 128), (232, 196, 52)
# The colours of each photograph's fruit.
MIXES = (
    [RED, UNRIPE, PURPLE],
    [UNRIPE, PURPLE],
    [PURPLE, RED, UNRIPE, UNRIPE],
    [RED],
    [RED, PURPLE],
    [PURPLE, UNRIPE],
    [RED, UNRIPE],
    [UNRIPE, PURPLE, RED],
)


def draw() -> Files:
    rng = np.random.default_rng(6)
    for number, mix in enumerate(MIXES, 1):
        colours = [mix[i % len(mix)] for i in range(rng.integers(5, 13))]
        jpeg, labels = photograph(rng, colours)
        ripe = [label for label, colour in enumerate(colours, 1) if colour != UNRIPE]
        yield f"photos/{number}.jpg", jpeg
        yield f"truth/{number}.png", encoded(np.isin(labels, ripe))
