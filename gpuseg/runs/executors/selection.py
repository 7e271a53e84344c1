"""Choose the executor and the device for a set of files."""

from pathlib import Path

from ... import backends, files
from ...addresses import is_address
from ...backends import threads
from ...backends.selection import DeviceChoice, check_device, device_for_run
from ..errors import as_run_error
from ..inputs.discover import InputFile, evenly_spaced
from ..jobs.task import file_size
from ..outputs.layout import STATE
from ..scheduler import PIXELS_PER_WORKER
from .local import LocalExecutor
from .protocol import Executor

_SIZE_SAMPLE = 25  # files among which one of median size is sought
_MAX_PROBES = 3  # files that are tried, should that one be unreadable


def make_executor(
    sources: list[InputFile],
    *,
    cluster: str | None,
    device: str,
    max_pixels: int,
    workload: str = "grey",
    out: Path | None = None,
) -> tuple[Executor, DeviceChoice]:
    """An executor, which the caller must close, and the device that it uses.

    `workload` is the kind of work that a grey image makes, as `backends.choose` takes it. `out` is the
    folder that the workers will write to, if any.
    """
    if cluster is None:
        choice = choose_device(sources, device, max_pixels, workload)
        return LocalExecutor(device_for_run(device, choice.device)), choice
    from .cluster import DaskExecutor, RunDescription

    paths = [source.first_file for source in sources if not (source.error or is_address(source.key))][:1]
    paths += [str(out.absolute() / STATE)] if out else []
    pixels, workload = _estimate_work(sources, device, max_pixels, workload)
    executor = DaskExecutor(cluster, RunDescription(device, pixels, workload, tuple(paths)))
    return executor, executor.choice


def choose_device(
    sources: list[InputFile], device: str, max_pixels: int, workload: str = "grey"
) -> DeviceChoice:
    return backends.choose(device, *_estimate_work(sources, device, max_pixels, workload))


def _estimate_work(sources: list[InputFile], device: str, max_pixels: int, workload: str) -> tuple[int, str]:
    """The pixels and the workload of all the files, judged by one of median size. Checks `device` too."""
    pixels = int(sum(map(file_size, sources)))  # one pixel for each byte, unless a file can be read
    if device == "auto":
        # An input at an address is not fetched for this, since the run may have nothing to do.
        at_hand = (s for s in evenly_spaced(sources, _SIZE_SAMPLE) if not (s.error or is_address(s.key)))
        sample = sorted(at_hand, key=file_size)
        for source in sample[len(sample) // 2 :][:_MAX_PROBES]:
            try:
                picture = files.read(source.first_file, max_pixels=min(PIXELS_PER_WORKER, max_pixels))
            except Exception:  # the run itself will report it
                continue
            channels = 1 if picture.channel_axis is None else picture.pixels.shape[-1]
            n_files = len(source.slices.paths) if source.slices else 1
            pixels = int(pixels * n_files * picture.pixels.size / channels / file_size(source))
            workload = "colour" if workload == "grey" and channels > 1 else workload
            break
    with as_run_error(ValueError):
        threads.count()  # this checks GPUSEG_THREADS
        check_device(device)
    return pixels, workload
