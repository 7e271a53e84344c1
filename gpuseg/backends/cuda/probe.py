"""The least kernel that shows a GPU to be usable: it takes a context, memory, the compiler and a launch."""

from ...kernels.definition import kernel
from ...kernels.language import Array, Task, i32, locate, team_sum


@kernel()
def count_lanes(task: Task, counts: Array) -> None:
    problem, _, lane = locate(task)
    count = team_sum(i32(1))
    if lane == 0:
        counts[problem] = count
