"""The emulator is only proof if it refuses what a GPU refuses. Each kernel here has one planted fault."""

import sys

import numpy as np
import pytest

from gpuseg.backends import backend_named
from gpuseg.kernels.definition import kernel
from gpuseg.kernels.language import (
    LANES,
    barrier,
    f32,
    f64,
    i32,
    i64,
    locate,
    scratch,
    team_max,
    team_sum,
    u8,
)


@pytest.fixture
def xp(emulator):
    return backend_named("cuda:0").xp


@pytest.fixture
def launch(xp):
    def run(kernel, size=64, blocks=1, dtype=np.int64):
        out = xp.zeros((blocks, size), dtype)
        backend_named("cuda:0").launch(kernel, (blocks, 1), out=out)
        return out.get()

    return run


@kernel(lanes=64)
def past_the_row(task, out):
    _, _, lane = locate(task)
    out[0, lane + 1] = 1


@kernel(lanes=64)
def before_the_start(task, out):
    p, _, lane = locate(task)
    cells = scratch(i32, LANES)
    out[p, lane] = cells[lane - 1]


@kernel(lanes=64)
def half_a_barrier(task, out):
    _, _, lane = locate(task)
    if lane < 32:
        barrier()


@kernel()
def half_a_sum(task, out):
    p, _, lane = locate(task)
    if lane > 0:
        out[p, lane] = team_sum(lane)


@kernel()
def read_too_soon(task, out):
    p, _, lane = locate(task)
    cells = scratch(i32, LANES)
    cells[lane] = lane
    out[p, lane] = cells[lane ^ 1]


@kernel()
def write_too_soon(task, out):
    p, _, lane = locate(task)
    out[p, lane + 1] = out[p, 0]
    if lane == 0:
        out[p, 0] = 5


@kernel()
def one_cell_for_all(task, out):
    p, _, lane = locate(task)
    out[p, 0] = lane


@kernel()
def barrier_between_teams(task, out):
    p, _, lane = locate(task)
    out[p, lane] = 1
    barrier()
    out[p, lane + LANES] = out[1 - p, lane]


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (past_the_row, "index 64 is out of bounds"),
        (before_the_start, "index -1 is out of bounds"),
        (half_a_barrier, "divergent barrier"),
        (half_a_sum, "divergent shuffle"),
        (read_too_soon, "race.*this read"),
        (write_too_soon, "race.*this write"),
        (one_cell_for_all, "race.*different values"),
        (barrier_between_teams, "race"),
    ],
)
def test_planted_faults_are_caught_with_their_line(launch, kernel, message):
    with pytest.raises(AssertionError, match=message) as caught:
        launch(kernel, blocks=2)
    assert "test_emulator.py:" in caught.value.__notes__[-1]


@kernel()
def chained(task, out):
    out[0, 0] = 0 < task < 2


@kernel()
def too_much_scratch(task, out):
    p, _, lane = locate(task)
    cells = scratch(f64, 8192)
    cells[lane] = f64(lane)
    barrier()
    out[p, lane] = i64(cells[out[p, lane]])


@pytest.mark.parametrize(("kernel", "message"), [(chained, "Comparison of 3"), (too_much_scratch, "shared")])
def test_what_the_compilers_refuse_is_not_run(launch, kernel, message):
    with pytest.raises(Exception, match=message):
        launch(kernel)


@kernel()
def typing(task, out):
    row = out[0]
    cells = scratch(f64, 1)
    one = f64(task)
    narrow = f32(0)
    narrow = one / f64(3)
    row[0] = narrow
    row[1] = one + 0.1
    row[2] = one * 0.1
    row[3] = u8(u8(200 * task) + u8(100))
    row[4] = i32(-7 * task) // 2
    row[5] = cells[0]


def test_numbers_have_the_types_of_cupyx_jit(launch):
    *typed, unwritten = launch(typing, 6, dtype=np.float64)[0]
    assert typed == [float(np.float32(1 / 3)), 1 + float(np.float32(0.1)), 0.1, 300, -4]
    assert unwritten > 1e30


def collatz(n):
    steps = 0
    while True:
        if n == 1:
            return steps
        n = 3 * n + 1 if n & 1 else n >> 1
        steps += 1
    return -1


def sum_collatz_steps(n):
    total = 0
    for i in range(n, 0, -1):
        if i % 3 == 0:
            continue
        if i < n - 20 and i % 7 == 0:
            break
        total += collatz(i)
    return total


@kernel(lanes=64)
def diverge(task, out):
    p, _, lane = locate(task)
    if p == 1:
        return
    mine = sum_collatz_steps(p + lane)
    out[p, lane] = mine + i64(team_sum(mine)) * 10_000 + i64(team_max(mine)) * 10_000_000_000


def test_lanes_take_their_own_paths_and_meet_again(launch):
    own = np.array([[sum_collatz_steps(p + lane) for lane in range(64)] for p in range(3)])
    expected = own + own.sum(1, keepdims=True) * 10**4 + own.max(1, keepdims=True) * 10**10
    expected[1] = 0
    np.testing.assert_array_equal(launch(diverge, blocks=3), expected)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda xp, a: np.asarray(a),
        lambda xp, a: a + np.ones(4),
        lambda xp, a: np.ones(4) + a,
        lambda xp, a: a * [1, 2, 3, 4],
        lambda xp, a: xp.sum(np.ones(4)),
        lambda xp, a: xp.sort([2, 1]),
        lambda xp, a: xp.concatenate([a, np.ones(4)]),
        lambda xp, a: xp.add(a, a, where=a > 0),
        lambda xp, a: a.max(initial=0),
        lambda xp, a: xp.sum(a, where=a > 0),
        lambda xp, a: a.__setitem__(..., np.ones(4)),
        lambda xp, a: np.ones(4).__setitem__(..., a),
        lambda xp, a: a.set(np.ones(4, np.float32)),
        lambda xp, a: xp.zeros(4, ">u2"),
        lambda xp, a: np.from_dlpack(a),
        lambda xp, a: sys.modules["cupyx.scipy.ndimage"].gaussian_filter(np.ones(4), 1),
    ],
)
def test_arrays_are_as_strict_as_cupy(xp, misuse):
    array = xp.ones(4)
    with pytest.raises((TypeError, ValueError)):
        misuse(xp, array)


def test_what_cupy_lacks_is_missing_here_too(xp):
    assert hasattr(np, "busday_count") and not hasattr(xp, "busday_count")


def test_results_stay_on_the_device(xp):
    import cupyx.scipy.ndimage

    a = xp.asarray([1, 0, 2, 2])
    labels, count = cupyx.scipy.ndimage.label(a)
    assert (labels.get().tolist(), count) == ([1, 0, 2, 2], 2)
    assert all(isinstance(x, xp.ndarray) for x in (a.sum(), a[0], np.float32(2) * a, np.sum(a), a.T))
    assert xp.empty(3, np.int32).get().min() > 1 << 30


def test_an_array_belongs_to_its_device_and_its_stream(xp):
    a = xp.ones(4) * 2
    with xp.cuda.Device(1), pytest.raises(ValueError, match="on device 0"):
        a.sum()
    with xp.cuda.Stream(non_blocking=True), pytest.raises(AssertionError, match="stream"):
        a.sum()
    xp.cuda.get_current_stream().synchronize()
    with xp.cuda.Stream(non_blocking=True):
        assert a.sum() == 8


def test_memory_runs_out_and_comes_back(emulator, xp):
    emulator.memory_limit = 1000
    view = xp.empty(600, np.uint8)[:1]
    with pytest.raises(xp.cuda.memory.OutOfMemoryError):
        xp.empty(600, np.uint8)
    del view
    assert xp.empty(600, np.uint8).size == 600


def test_the_stand_in_is_gone_afterwards(xp, tmp_path):
    from gpuseg.backends.cuda import device as cuda
    from gpuseg.backends.cuda import transfers

    from .emulator import arrays, installed

    with installed(tmp_path):
        assert sys.modules["cupy"] is cuda.cupy is cuda.CudaDevice.xp is xp
    assert sys.modules["cupy"] is cuda.cupy is cuda.CudaDevice.xp is arrays.real
    assert sys.modules["cupyx"] is transfers.cupyx is arrays.real_x
