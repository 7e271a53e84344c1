"""Scribbles that imitate a user's, made from true masks: 1 on the background, 2 on the object, else 0."""

import numpy as np

from gpuseg.runs.inputs.truth import BinaryMask

SHARE = 0.01  # of an image's pixels
MAX_STEPS = 40  # the length of a stroke in pixels
TURN = 0.15  # radians: the standard deviation of a stroke's change of direction at each step


def classes_of(truth: BinaryMask) -> np.ndarray:
    classes = truth.inside + np.uint8(1)
    return classes if truth.scored is None else classes * truth.scored


def random_pixels(truth: BinaryMask, random: np.random.Generator) -> np.ndarray:
    """Single pixels anywhere, so that each class gets them in proportion to its area."""
    return classes_of(truth) * (random.random(truth.inside.shape) < SHARE)


def strokes(truth: BinaryMask, random: np.random.Generator) -> np.ndarray:
    """Curves one pixel wide that stay inside a class. As from a user, a rare class gets as many pixels."""
    classes = classes_of(truth)
    scribbles = np.zeros_like(classes)
    for number in 1, 2:
        free = classes == number
        starts = random.permutation(np.flatnonzero(free))
        remaining = round(SHARE * classes.size / 2)
        for start in starts:
            if not remaining:
                break
            remaining -= _stroke(
                free, np.array(divmod(start, free.shape[1])), min(remaining, MAX_STEPS), random
            )
        scribbles[(classes == number) & ~free] = number
    return scribbles


def _stroke(free: np.ndarray, place: np.ndarray, max_steps: int, random: np.random.Generator) -> int:
    """Clear pixels of `free` along a curve from `place`, until it leaves them. Returns their number."""
    if not free[tuple(place)]:
        return 0
    heading = random.uniform(0, 2 * np.pi)
    for length in range(1, max_steps + 1):
        free[tuple(place.round().astype(int))] = False
        # A stroke turns as little as it can to stay in its class, and so follows a vessel or a crack.
        for turn in random.normal(0, TURN) + np.array([0, 0.5, -0.5, 1, -1]):
            step = np.array([np.sin(heading + turn), np.cos(heading + turn)])
            ahead = place + step / abs(step).max()
            row, column = ahead.round().astype(int)
            if 0 <= row < free.shape[0] and 0 <= column < free.shape[1] and free[row, column]:
                place, heading = ahead, heading + turn
                break
        else:
            return length
    return max_steps
