"""The least kernel that shows a GPU to be usable: it takes a context, memory, the compiler and a launch."""

from ..rules.team import Array, Task, i32, place, team_sum, vectorize


@vectorize()
def count_lanes(task: Task, counts: Array) -> None:
    problem, _, lane = place(task)
    count = team_sum(i32(1))
    if lane == 0:
        counts[problem] = count
