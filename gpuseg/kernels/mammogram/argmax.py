"""The position of the maximum of one row of numbers, found by a whole team."""

from ..language import LANES, Array, Number, f32, index, team_max, unsigned


def team_argmax(row: Array, lane: Number) -> Number:
    """The index of the first maximum of a row of float32 that are not negative. Every lane gets it."""
    size = index(row.shape[0])
    lane_maximum, position = f32(0), index(0)
    for i in range(lane, size, LANES):
        if row[unsigned(i)] > lane_maximum:
            lane_maximum, position = row[unsigned(i)], i
    maximum = f32(team_max(lane_maximum))
    return -index(team_max(-position if lane_maximum == maximum else -size))
