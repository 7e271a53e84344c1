"""Trace the contours of objects from their runs, so that the cost follows the contours and not the image.

Run i has two *sides*, which are upright pixel edges: side 2i on its left, and side 2i + 1 on its right. A
contour goes up left sides and down right sides, and along the line between two rows from side to side.
"""

import numpy as np

from ...kernels.definition import kernel
from ...kernels.language import Array, Number, Task
from ..selection import backend_named

# A *pinch* is a corner at which two pixels of an object meet only diagonally. Each end of a side may be one.
PINCH_AT_START, PINCH_AT_END = 1, 2


@kernel()
def link_sides(task: Task, edges: Array, stride: Number, following: Array, pinches: Array) -> None:
    """Find the side that follows each one. `edges` has the sides' places in rows of length `stride`.

    The sides above and below a line are merged from left to right, and each two in turn are the ends of a
    level edge. Where two coincide the left side comes first, which leads the contour across a pinch.
    """
    above, below, n = 0, 0, len(edges)
    waiting = -1  # the left end of the current edge
    previous, previous_flag, previous_at = 0, 0, -1  # the right end of the edge before it
    while above < n:
        at = edges[above] + stride
        is_above = below == n or at < edges[below] or (at == edges[below] and not above & 1)
        if is_above:
            side = above
            above += 1
        else:
            side, at = below, edges[below]
            below += 1
        arrives = is_above == (side & 1 == 1)
        flag = PINCH_AT_END if arrives else PINCH_AT_START
        if waiting < 0:
            if at == previous_at:
                pinches[side] |= flag
                pinches[previous] |= previous_flag
            waiting = side
        else:
            if arrives:
                following[side] = waiting
            else:
                following[waiting] = side
            waiting, previous, previous_flag, previous_at = -1, side, flag, at


def add_point(points: Array, n: Number, x: Number, y: Number) -> Number:
    points[n, 0], points[n, 1] = x, y
    return n + 1


@kernel()
def trace_rings(
    task: Task,
    xs: Array,
    rows: Array,
    following: Array,
    pinches: Array,
    inset: Number,
    seen: Array,
    bridged: Array,
    first_sides: Array,
    ends: Array,
    points: Array,
) -> None:
    """Write the rings' vertices to `points`, and each ring's first side and end. A -1 follows the last ring.

    With no `inset` the rings follow the pixels' edges, and end with their first vertex. With one they lie so
    far inside, and each hole is joined to the ring on its left by a bridge along the run between them.
    `seen` and `bridged` are working space for the sides and the runs, and start as false.
    """
    n_rings = 0
    for first in range(len(xs)):
        if not seen[first]:
            if inset > 0 and first & 1:  # Only a hole is first met at a right side.
                bridged[first >> 1] = True
            else:
                first_sides[n_rings] = first
                n_rings += 1
            side = first
            while not seen[side]:
                seen[side] = True
                side = following[side]
    first_sides[n_rings] = -1

    n = 0
    for ring in range(n_rings):
        side, start = first_sides[ring], n
        while True:
            if bridged[side >> 1]:
                for end in (side, side ^ 1):
                    n = add_point(points, n, xs[end] + inset * (1 - 2 * (end & 1)), rows[end >> 1] + 0.5)
                side ^= 1
            then = following[side]
            if xs[then] != xs[side]:
                line = rows[side >> 1] + (side & 1)
                # The object lies below an edge that goes right, and above one that goes left.
                inwards = inset if xs[then] > xs[side] else -inset
                for end, flag in ((side, PINCH_AT_END), (then, PINCH_AT_START)):
                    shift = inset * (1 - 2 * (end & 1))
                    if inset > 0 and pinches[end] & flag:  # The usual vertex would lie in the background.
                        turn = 1 if flag == PINCH_AT_END else -1
                        n = add_point(points, n, xs[end] + turn * shift, line - turn * inwards)
                        n = add_point(points, n, xs[end] - turn * shift, line + turn * inwards)
                    else:
                        n = add_point(points, n, xs[end] + shift, line + inwards)
            side = then
            if side == first_sides[ring]:
                break
        if inset == 0:
            n = add_point(points, n, points[start, 0], points[start, 1])
        ends[ring] = n


@kernel()
def encode_counts(task: Task, changes: Array, ends: Array, size: Number, text: Array, length: Array) -> None:
    """Write a line of COCO's compressed run lengths for each object, and the text's `length`.

    `changes` has the places, counted down the columns, at which each object starts or stops. Those of object
    i end at `ends[i]`, and have i * (size + 1) added.
    """
    i, n = 0, 0
    for number in range(len(ends)):
        place, last, before_last, n_counts = number * (size + 1), 0, 0, 0
        limit = place + size
        while place < limit:
            # An object that runs from the foot of one column into the next stops and starts at one place.
            while i + 1 < ends[number] and changes[i] == changes[i + 1]:
                i += 2
            count = (changes[i] if i < ends[number] else limit) - place
            i = min(i + 1, ends[number])
            value = count - before_last if n_counts > 2 else count
            place, last, before_last, n_counts = place + count, count, last, n_counts + 1
            while True:  # Five bits at a time, with a sixth that says whether more follow.
                bits, value = value & 31, value >> 5
                more = value != (-1 if bits & 16 else 0)
                text[n] = 48 + bits + 32 * more
                n += 1
                if not more:
                    break
        text[n] = 10
        n += 1
    length[0] = n


def linked(edges: np.ndarray, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """The side that follows each side, and its pinches."""
    following, pinches = np.empty_like(edges), np.zeros(len(edges), np.uint8)
    backend_named("cpu").launch(
        link_sides, (1, 1), edges=edges, stride=stride, following=following, pinches=pinches
    )
    return following, pinches


def traced(
    xs: np.ndarray, rows: np.ndarray, edges: np.ndarray, stride: int, inset: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (n, 2) vertices of all rings, where each ring ends among them, and its first side."""
    following, pinches = linked(edges, stride)
    first_sides, ends = np.empty((2, len(xs) + 1), np.int64)
    points = np.empty((6 * len(xs), 2))  # A side gives up to four vertices, and two more for a bridge.
    arrays = {"xs": xs, "rows": rows, "following": following, "pinches": pinches, "points": points}
    arrays |= {"seen": np.zeros(len(xs), bool), "bridged": np.zeros(len(rows), bool)}
    backend_named("cpu").launch(
        trace_rings, (1, 1), inset=inset, first_sides=first_sides, ends=ends, **arrays
    )
    n_rings = int((first_sides == -1).argmax())
    return points[: ends[n_rings - 1]], ends[:n_rings], first_sides[:n_rings]


def encoded(changes: np.ndarray, ends: np.ndarray, size: int) -> list[bytes]:
    """See `encode_counts`."""
    most_characters = size.bit_length() // 5 + 1
    text = np.empty((len(changes) + 2 * len(ends)) * most_characters, np.uint8)
    length = np.zeros(1, np.int64)
    backend_named("cpu").launch(
        encode_counts, (1, 1), changes=changes, ends=ends, size=size, text=text, length=length
    )
    return text[: length[0]].tobytes().splitlines()
