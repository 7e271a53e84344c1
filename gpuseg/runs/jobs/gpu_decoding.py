"""The jobs of `gpuseg segment --decoder gpu`: a JPEG's pixels are made, and stay, on the GPU."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...backends import DeviceError, backend_of, choose
from ...picture import Picture
from ..errors import RunError, as_run_error
from ..inputs.roi import apply_roi
from .model import ModelJob
from .segment import SegmentJob
from .task import Outcome, Task


@dataclass(frozen=True, kw_only=True)
class GpuDecodingJob(SegmentJob):
    decodes_in_batches = True

    def __call__(self, tasks: Sequence[Task], room: int | None = None) -> list[Outcome]:
        outcomes: dict[Task, Outcome] = {}
        limit = min(room or self.max_pixels, self.max_pixels)
        with _reader(self.device) as reader:
            for pictures in filter(None, reader.read([task.path for task in tasks], limit)):
                batch = {}
                for i, picture in pictures.items():
                    with suppress(ValueError):  # the usual way then gives the failed row
                        batch[tasks[i]] = apply_roi(picture, tasks[i].roi, self.max_pixels)
                outcomes |= self._do(batch)
        rest = [task for task in tasks if task not in outcomes]
        outcomes |= zip(rest, super().__call__(rest, room), strict=True)
        return [outcomes[task] for task in tasks]

    def _write(self, task: Task, picture: Picture, result: Any) -> Outcome:
        if _on_gpu(picture.pixels):
            result = _Fetching(result)
            if task.shown:
                picture = replace(picture, pixels=_fetched(picture.pixels))
        return super()._write(task, picture, result)


@dataclass(frozen=True, kw_only=True)
class GpuDecodingModelJob(GpuDecodingJob, ModelJob):
    pass


def decoding_on_gpu(job: SegmentJob, *, here: bool = True) -> SegmentJob:
    """The same job with the GPU's decoder. If it runs `here`, that is tried before anything is written."""
    if job.device == "cpu":
        raise RunError("--decoder gpu does not go with --device cpu")
    device = "cuda" if job.device == "auto" else job.device
    with as_run_error(DeviceError, ValueError):
        if here:
            with _reader(device):
                pass
    kind = GpuDecodingModelJob if isinstance(job, ModelJob) else GpuDecodingJob
    return kind(
        out=job.out,
        method=job.method,
        settings=job.settings | {"decoder": "gpu"},
        device=device,
        max_pixels=job.max_pixels,
    )


def _reader(device: str) -> AbstractContextManager[Any]:
    try:
        number = int(choose(device, 0, "grey").device.removeprefix("cuda:"))
    except DeviceError as error:
        raise DeviceError(f"--decoder gpu needs a GPU: {error}") from error
    from ...files.gpu_jpeg import reader_on  # it imports CuPy

    return reader_on(number)


class _Fetching:
    """A result on the GPU, of which only the parts that are asked for come to the host, once."""

    def __init__(self, result: Any) -> None:
        self._result = result

    def __getattr__(self, name: str) -> Any:
        part = getattr(self._result, name)
        vars(self)[name] = (lambda: _fetched(part())) if callable(part) else _fetched(part)
        return vars(self)[name]


def _on_gpu(value: Any) -> bool:
    return hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray | np.generic)


def _fetched(value: Any) -> Any:
    return backend_of(value).get(value)[()] if _on_gpu(value) else value
