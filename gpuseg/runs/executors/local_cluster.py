"""Start the Dask cluster of `--cluster local`, which is how one run uses several GPUs."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...backends import selection, threads

_LOOPBACK = "127.0.0.1"
_SILENT = logging.CRITICAL + 1


def worker_layout(asked: str, chosen: str) -> list[tuple[int, dict[str, str]]]:
    """The number of threads and the environment of each worker: one for each GPU, or else for each core.

    `asked` is the device as the user gave it, and `chosen` is what `backends.choose` made of that.
    """
    cores = threads.count()
    if chosen == "cpu":
        return [(1, {})] * cores
    numbers = [int(chosen.removeprefix("cuda:"))] if ":" in asked else range(selection.gpu_status().number)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = [visible.split(",")[n].strip() if visible else str(n) for n in numbers]
    return [(max(1, cores // len(names)), {"CUDA_VISIBLE_DEVICES": name}) for name in names]


@contextmanager
def start_local_cluster(asked: str, chosen: str) -> Iterator[Any]:
    """Yield a `distributed.SpecCluster` with the workers of `worker_layout`."""
    import dask
    from distributed import Nanny, Scheduler, Security, SpecCluster

    # Dask runs whatever it is sent, so keys made for this run keep the machine's other users out.
    security = Security.temporary()
    network = {"host": _LOOPBACK, "protocol": "tls://", "security": security}
    network |= {"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"}
    worker_options: dict[str, Any] = network | {"memory_limit": 0, "silence_logs": _SILENT}
    # Ctrl-C reaches the workers too, but is for the run to handle.
    worker_options["preload"] = ["import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"]
    workers = {
        i: {"cls": Nanny, "options": worker_options | {"nthreads": n_threads, "env": environment}}
        for i, (n_threads, environment) in enumerate(worker_layout(asked, chosen))
    }
    config = {
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
        "distributed.worker.profile.enabled": False,
        # Dask's default would undo `protocol.keep_freed_memory`.
        "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    }
    scheduler = {"cls": Scheduler, "options": network | {"port": 0}}
    with (
        dask.config.set(config),
        SpecCluster(workers, scheduler, security=security, silence_logs=_SILENT) as cluster,
    ):
        yield cluster
