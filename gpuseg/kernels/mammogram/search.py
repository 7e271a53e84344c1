"""A team's search of one row of numbers."""

from ..language import LANES, Array, Number, f32, index, team_max, unsigned


def highest(row: Array, lane: Number) -> Number:
    """The place of the first of the greatest values, on every lane. None is negative."""
    size = index(row.shape[0])
    best, where = f32(0), index(0)
    for i in range(lane, size, LANES):
        if row[unsigned(i)] > best:
            best, where = row[unsigned(i)], i
    greatest = f32(team_max(best))
    return -index(team_max(-where if best == greatest else -size))
