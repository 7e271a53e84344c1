"""Pick the crew and the device for a run."""

from pathlib import Path

from ... import backends, files
from ...backends import threads
from ..errors import as_run_error
from ..inputs.discover import InputFile, evenly_spaced
from ..outputs.layout import STATE
from .crew import Crew
from .stream import ROOM


def hire(
    cluster: str | None,
    device: str,
    max_pixels: int,
    sources: list[InputFile],
    work: str,
    out: Path | None = None,
) -> tuple[Crew, backends.DeviceChoice]:
    """The crew for a run, which the caller must close, and the device that it will use."""
    if cluster is None:
        choice = choose_device(device, max_pixels, sources, work)
        return Crew(), choice
    from .cluster import Cluster, Order

    landmarks = [source.key for source in sources if not source.error][:1]
    landmarks += [str(out.absolute() / STATE)] if out else []
    crew = Cluster(cluster, Order(device, *_size_up(device, max_pixels, sources, work), tuple(landmarks)))
    return crew, crew.choice


def choose_device(
    device: str, max_pixels: int, sources: list[InputFile], work: str = "grey"
) -> backends.DeviceChoice:
    return backends.choose(device, *_size_up(device, max_pixels, sources, work))


def _size_up(device: str, max_pixels: int, sources: list[InputFile], work: str) -> tuple[int, str]:
    """Judge the pixels and the work of the whole run by a file of middling size."""
    pixels = int(sum(source.facts[0] for source in sources))  # failing that, a pixel to a byte
    if device == "auto":
        probes = sorted((s for s in evenly_spaced(sources, 25) if not s.error), key=lambda s: s.facts[0])
        for source in probes[len(probes) // 2 :][:3]:
            try:
                picture = files.read(source.path, max_pixels=min(ROOM, max_pixels))
            except Exception:  # the run itself will report it
                continue
            channels = 1 if picture.channel_axis is None else picture.pixels.shape[-1]
            pixels = int(pixels * picture.pixels.size / channels / source.facts[0])
            work = work if channels == 1 else "colour"
            break
    with as_run_error(ValueError):
        threads.count()  # checks GPUSEG_THREADS
        backends.selection.check_device(device)
    return pixels, work
