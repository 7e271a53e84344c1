"""A crew on Dask distributed. Paths travel, not pixels, and Dask does the scheduling and the retries."""

import logging
import os
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ... import __version__, backends
from ...backends import notices, selection, threads
from ..errors import RunError, Stopped, cause_of, silence_decoder_warnings
from ..inputs.discover import InputFile
from ..jobs.job import abandoned
from ..jobs.task import Outcome, Task
from .crew import Crew, Work, keep_freed_memory, perform

_CONNECT = 3  # seconds
_NO_WORKERS = 60  # seconds for which a cluster may be without any
_MOST_CALLS = 2048
_LOOPBACK = "127.0.0.1"


class Order(NamedTuple):
    """What a worker needs to know of the run as a whole."""

    device: str
    pixels: float
    work: str
    landmarks: tuple[str, ...]  # absolute paths that it must see
    version: str = __version__


class Cluster(Crew):
    def __init__(self, address: str, order: Order) -> None:
        super().__init__()
        if address != "local" and ":" not in address:  # Dask would take a slip of the pen for a host
            raise RunError(f"--cluster takes local, or an address such as tcp://HOST:8786; got {address!r}")
        try:
            import distributed
        except ImportError:
            raise RunError("--cluster needs Dask: install gpuseg with the extra [cluster]") from None
        self.untidy, self._address, self._dask = True, address, distributed
        self._counted = self._manned = time.monotonic()
        self._stack = ExitStack()
        try:
            with self._explained():
                self._join(order)
        except BaseException:
            self.close()
            raise

    def _join(self, order: Order) -> None:
        self._stack.enter_context(_hushed())
        target = self._stack.enter_context(_local(order)) if self._address == "local" else self._address
        try:
            self._client = self._dask.Client(target, timeout=_CONNECT, set_as_default=False)
        except OSError:
            raise RunError(f"no Dask scheduler answers at {self._address}") from None
        self._stack.callback(self._client.close)
        while not self._count():
            time.sleep(0.1)
        self.cores = max(1, self._threads // self._machines)
        if self._address == "local":  # each worker sees one GPU
            kind = _local_choice(order).device.partition(":")[0]
            order = order._replace(device=selection.device_for_run(order.device, kind))
        self._order = order._replace(pixels=order.pixels / self._machines)
        answers = self._client.run(_device, self._order._replace(landmarks=order.landmarks[:1])).values()
        reason = f"{len(answers)} Dask worker{'s' * (len(answers) != 1)}, cluster {self._address}"
        for _, heard in answers:
            notices.relay(heard)
        setbacks = [heard[notices.FELL_BACK] for _, heard in answers if notices.FELL_BACK in heard]
        devices = ", ".join(sorted({device for device, _ in answers}))
        self.choice = backends.DeviceChoice(devices, "; ".join([reason, *setbacks[:1]]))

    def _count(self) -> int:
        """Workers come and go."""
        workers = self._client.nthreads()
        self._counted = time.monotonic()
        self._threads = sum(workers.values())
        self._machines = len({address.rpartition(":")[0] for address in workers})
        if workers:
            self._manned = self._counted
        elif self._counted - self._manned > _NO_WORKERS:
            raise RunError(f"the cluster at {self._address} has had no workers for {_NO_WORKERS} s")
        return self._threads

    def threads(self, workers: int) -> int:
        return _MOST_CALLS

    def in_flight(self, workers: int) -> int:
        if time.monotonic() - self._counted > 1:
            with self._explained():
                self._count()
        # Enough to hide the round trips, unless the images are so large that cores must stay idle.
        wanted = 2 * self._threads if workers == self.cores else workers * self._machines
        return min(max(wanted, 1), _MOST_CALLS)

    def path(self, source: InputFile) -> str:
        return source.key

    def note(self, job: Work, left: int) -> None: ...

    def call(self, job: Work, tasks: list[Task], room: int | None, crowded: bool) -> list[Outcome]:
        if out := getattr(job, "out", None):
            job = _with(job, out=Path(out).absolute())
        with self._explained():
            try:
                future = self._client.submit(_perform, self._order, (job, tasks), room, crowded, pure=False)
                outcomes, heard = future.result()
                notices.relay(heard)
                return outcomes
            except self._dask.KilledWorker:
                if len(tasks) == 1:
                    return [Outcome("failed", "every worker that tried it died, perhaps for lack of memory")]
        return [self.call(job, [task], room, crowded)[0] for task in tasks]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (RunError, backends.DeviceError):
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.filename:  # a worker's trouble with OUT
                raise
            raise RunError(f"cannot use the cluster at {self._address}: {cause_of(error)[:300]}") from error

    def close(self) -> None:
        self._stack.close()


@contextmanager
def _hushed() -> Iterator[None]:
    """Dask logs tracebacks for what a run mends by itself or reports in a line."""
    loggers = [
        logging.getLogger(name) for name in ("distributed", "distributed.client", "tornado", "asyncio")
    ]
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="distributed")
        for logger in loggers:
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        yield


def _local_choice(order: Order) -> backends.DeviceChoice:
    # A context in this process would keep the worker off a GPU that is in exclusive mode.
    return backends.choose(order.device, order.pixels, order.work, probe=False)


def local_workers(order: Order) -> list[tuple[int, dict[str, str]]]:
    """The threads and the environment of each: one worker for each GPU or, failing that, each core."""
    cores, device = threads.count(), _local_choice(order).device
    if device == "cpu":
        return [(1, {})] * cores
    numbers = [int(device[5:])] if ":" in order.device else range(selection.gpu_status().number)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = [visible.split(",")[n].strip() if visible else str(n) for n in numbers]
    return [(max(1, cores // len(names)), {"CUDA_VISIBLE_DEVICES": name}) for name in names]


@contextmanager
def _local(order: Order) -> Iterator[Any]:
    import dask
    from distributed import Nanny, Scheduler, Security, SpecCluster

    # Dask runs whatever it is sent, so keys made for this run keep the machine's other users out.
    security = Security.temporary()
    shared = {"host": _LOOPBACK, "protocol": "tls://", "security": security}
    shared |= {"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"}
    quiet: dict[str, Any] = {"memory_limit": 0, "silence_logs": logging.CRITICAL + 1}
    # Ctrl-C reaches the workers too, but is for the run to handle.
    quiet["preload"] = ["import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"]
    workers = {
        i: {"cls": Nanny, "options": shared | quiet | {"nthreads": count, "env": env}}
        for i, (count, env) in enumerate(local_workers(order))
    }
    settings = {
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
        "distributed.worker.profile.enabled": False,
        "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,  # see `keep_freed_memory`
    }
    scheduler = {"cls": Scheduler, "options": shared | {"port": 0}}
    with (
        dask.config.set(settings),
        SpecCluster(workers, scheduler, security=security, silence_logs=logging.CRITICAL + 1) as cluster,
    ):
        yield cluster


def _with(job: Work, **changes: Any) -> Work:
    job = copy(job)
    vars(job).update(changes)
    return job


@cache
def _device(order: Order) -> tuple[str, notices.Notices]:
    """On a worker: check that it can take part, and pick its device."""
    if order.version != __version__:
        raise RunError(f"a worker has gpuseg {__version__}, but this is {order.version}")
    for path in order.landmarks:
        if not os.path.lexists(path):
            raise RunError(f"a worker cannot see {path}; all need inputs and outputs under the same paths")
    keep_freed_memory()
    silence_decoder_warnings()
    notices.silence()
    with notices.recording() as heard:
        return backends.choose(order.device, order.pixels, order.work).device, heard


def _perform(
    order: Order, work: tuple[Work, list[Task]], room: int | None, crowded: bool
) -> tuple[list[Outcome], notices.Notices]:
    from distributed import get_worker

    job, tasks = work
    worker = get_worker()
    state = worker.state.tasks[worker.get_current_task()]
    # Dask cannot stop a task that has begun, and a run that has died no longer holds its folder.
    token = abandoned.set(lambda: state.state == "cancelled")
    try:
        device, at_first = _device(order)
        with notices.recording() as heard:
            outcomes = perform(
                _with(job, device=selection.device_for_run(order.device, device)), tasks, room, crowded
            )
        return outcomes, at_first | heard
    except Stopped:
        raise RunError("the cluster gave up a task; run the same command again") from None
    finally:
        abandoned.reset(token)
