"""A trivial kernel that shows whether a GPU is usable: it needs a context, memory and the compiler."""

from ...kernels.definition import kernel
from ...kernels.language import Array, Task, i32, locate, team_sum


@kernel()
def count_lanes(task: Task, counts: Array) -> None:
    """Write the number of lanes in each problem's team."""
    problem, _, lane = locate(task)
    count = team_sum(i32(1))
    if lane == 0:
        counts[problem] = count
