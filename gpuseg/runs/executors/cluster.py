"""The executor that works on a Dask cluster. Paths are sent to the workers, and pixels are not."""

import logging
import os
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, NamedTuple

from ... import __version__, backends
from ...backends import notices, selection
from ..errors import RunError, Stopped, cause_of, silence_decoder_warnings
from .local_cluster import start_local_cluster
from .protocol import Call, Capacity, WorkerDied, is_cancelled, keep_freed_memory

_CONNECT_SECONDS = 3
_MAX_SECONDS_WITHOUT_WORKERS = 60
_RECOUNT_SECONDS = 1  # workers come and go, so they are counted again this often
_MAX_CALLS_IN_FLIGHT = 2048


class RunDescription(NamedTuple):
    """What a worker needs to know of the whole run, to check that it can take part and choose its device."""

    device: str  # as the user gave it
    pixels: float  # an estimate, over all the inputs
    workload: str  # the kind of work, as `backends.choose` takes it
    required_paths: tuple[str, ...]  # absolute paths that it must see: an input, then the output folder
    version: str = __version__


class DaskExecutor:
    """Connects to the scheduler at `address`, or starts a cluster on this machine if that is "local"."""

    is_remote = True
    may_have_lost_workers = True  # Dask gives a lost worker's calls to another without telling

    def __init__(self, address: str, description: RunDescription) -> None:
        if address != "local" and ":" not in address:  # Dask would take a typing error for a host name
            raise RunError(f"--cluster takes local, or an address such as tcp://HOST:8786; got {address!r}")
        try:
            import distributed
        except ImportError:
            raise RunError("--cluster needs Dask: install gpuseg with the extra [cluster]") from None
        self._address, self._distributed = address, distributed
        self._last_count = self._last_worker_seen = time.monotonic()
        self._n_threads = self._n_machines = 0
        self._resources = ExitStack()
        try:
            with self._errors_as_run_errors():
                self._description = self._connect(description)
                self.cores = max(1, self._n_threads // self._n_machines)
                self.choice = self._choose_devices()
        except BaseException:
            self.close()
            raise

    def _connect(self, description: RunDescription) -> RunDescription:
        """Wait for at least one worker, and return the description that holds for each machine."""
        self._resources.enter_context(_dask_logs_silenced())
        target, device = self._address, description.device
        if self._address == "local":
            # Probing would open a GPU in this process, and keep the worker off one that is in exclusive mode.
            chosen = backends.choose(device, description.pixels, description.workload, probe=False).device
            target = self._resources.enter_context(start_local_cluster(device, chosen))
            device = selection.device_for_run(device, chosen.partition(":")[0])  # each worker sees one GPU
        try:
            self._client = self._distributed.Client(target, timeout=_CONNECT_SECONDS, set_as_default=False)
        except OSError:
            raise RunError(f"no Dask scheduler answers at {self._address}") from None
        self._resources.callback(self._client.close)
        while not self._count_threads():
            time.sleep(0.1)
        return description._replace(device=device, pixels=description.pixels / self._n_machines)

    def _choose_devices(self) -> backends.DeviceChoice:
        """Have every worker choose its own. The output folder need not exist yet, so it is not looked for."""
        description = self._description._replace(required_paths=self._description.required_paths[:1])
        answers = self._client.run(prepare_worker, description).values()
        for _, recorded in answers:
            notices.relay(recorded)
        reason = f"{len(answers)} Dask worker{'s' * (len(answers) != 1)}, cluster {self._address}"
        fallbacks = [recorded[notices.FELL_BACK] for _, recorded in answers if notices.FELL_BACK in recorded]
        devices = ", ".join(sorted({device for device, _ in answers}))
        return backends.DeviceChoice(devices, "; ".join([reason, *fallbacks[:1]]))

    def _count_threads(self) -> int:
        threads_by_address = self._client.nthreads()
        self._last_count = time.monotonic()
        self._n_threads = sum(threads_by_address.values())
        self._n_machines = len({address.rpartition(":")[0] for address in threads_by_address})
        if threads_by_address:
            self._last_worker_seen = self._last_count
        elif self._last_count - self._last_worker_seen > _MAX_SECONDS_WITHOUT_WORKERS:
            raise RunError(
                f"the cluster at {self._address} has had no workers for {_MAX_SECONDS_WITHOUT_WORKERS} s"
            )
        return self._n_threads

    def capacity(self, workers: int) -> Capacity:
        if time.monotonic() - self._last_count > _RECOUNT_SECONDS:
            with self._errors_as_run_errors():
                self._count_threads()
        # Two calls for each thread hide the round trips, unless images are so large that cores must be idle.
        in_flight = 2 * self._n_threads if workers == self.cores else workers * self._n_machines
        # Calls queue in Dask and not here, so each one in flight has a thread that waits for it.
        return Capacity(_MAX_CALLS_IN_FLIGHT, min(max(in_flight, 1), _MAX_CALLS_IN_FLIGHT))

    def run(self, call: Call) -> Sequence[Any]:
        with self._errors_as_run_errors():
            try:
                future = self._client.submit(_run_on_worker, self._description, call, pure=False)
                results, recorded = future.result()
            except self._distributed.KilledWorker:
                raise WorkerDied(already_retried=True) from None
        notices.relay(recorded)
        return results

    def close(self) -> None:
        self._resources.close()

    @contextmanager
    def _errors_as_run_errors(self) -> Iterator[None]:
        try:
            yield
        except (RunError, WorkerDied, backends.DeviceError):
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.filename:  # a worker cannot write to the output folder
                raise
            raise RunError(f"cannot use the cluster at {self._address}: {cause_of(error)[:300]}") from error


@contextmanager
def _dask_logs_silenced() -> Iterator[None]:
    """Dask logs tracebacks for errors that a run recovers from, or reports in one line."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="distributed")
        for logger in map(logging.getLogger, ("distributed", "distributed.client", "tornado", "asyncio")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        yield


@cache
def prepare_worker(description: RunDescription) -> tuple[str, notices.Notices]:
    """On a worker: check that it can take part, and return its device with any notices of that choice."""
    if description.version != __version__:
        raise RunError(f"a worker has gpuseg {__version__}, but this is {description.version}")
    for path in description.required_paths:
        if not os.path.lexists(path):
            raise RunError(f"a worker cannot see {path}; all need inputs and outputs under the same paths")
    keep_freed_memory()
    silence_decoder_warnings()
    notices.silence()
    with notices.recording() as recorded:
        return backends.choose(description.device, description.pixels, description.workload).device, recorded


def _run_on_worker(description: RunDescription, call: Call) -> tuple[Sequence[Any], notices.Notices]:
    from distributed import get_worker

    worker = get_worker()
    dask_task = worker.state.tasks[worker.get_current_task()]
    # Dask cannot stop a task that has begun, so the work itself has to look.
    token = is_cancelled.set(lambda: dask_task.state == "cancelled")
    try:
        device, recorded_at_start = prepare_worker(description)
        with notices.recording() as recorded:
            results = call(selection.device_for_run(description.device, device))
        return results, recorded_at_start | recorded
    except Stopped:
        raise RunError("the cluster gave up a task; run the same command again") from None
    finally:
        is_cancelled.reset(token)
