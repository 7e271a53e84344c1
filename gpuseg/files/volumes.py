"""Find the volumes among a folder's files: DICOM series by their headers, and other slices by their names."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..addresses import is_address
from ..picture import Picture
from . import slice_names
from .errors import PagesDiffer, ReadError, TooLarge
from .formats import SNIFF_BYTES, identify
from .names import is_candidate
from .open_file import Lazy
from .reading import read
from .slices import Slices, read_slices
from .zarr_folders import is_zarr

_HEAD_BYTES = max(SNIFF_BYTES, 4096)  # enough for the chunk that makes a PNG an animation


class Grouping(NamedTuple):
    """What the files of one folder are. Those that it does not list are stacks, or hold no picture."""

    volumes: list[Slices]  # with labels that differ
    single_images: list[str]


def group_slices(paths: Sequence[str]) -> Grouping:
    """Only headers are read. An unreadable file counts as a slice, so that its volume fails by its name."""
    planes, dicoms = [], []
    for path in paths:
        module, head = _sniff(path)
        if module == "dicom":
            dicoms.append(path)
        elif not _is_stack(path, may_be_animated=module == "pillow" or b"acTL" in head):
            planes.append(path)
    volumes: list[Slices] = []
    unplaced: list[str] = []
    if dicoms:
        from .dicom_series import arrange  # this imports pydicom

        volumes, unplaced, planes = arrange(dicoms, [path for path in planes if not _sniff(path)[0]], planes)
    volumes += slice_names.arrange(planes)
    used = {path for volume in volumes for path in volume.paths}
    return Grouping(_with_distinct_labels(volumes), [p for p in (*planes, *unplaced) if p not in used])


def are_of_one_dicom_series(first: str, second: str) -> bool:
    """Whether two files are planes at different places in one DICOM series."""
    if any(_sniff(path)[0] != "dicom" for path in (first, second)):
        return False
    from .dicom_series import are_neighbours

    return are_neighbours(first, second)


def _sniff(path: str) -> tuple[str, bytes]:
    """The module of a file's format, or "" if it has none, and the file's first bytes."""
    head = b""
    if os.path.isfile(path):  # opening a named pipe would block for ever
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            head = file.read(_HEAD_BYTES)
    kind = identify(head)
    return kind.module if kind else "", head


def _is_stack(path: str, may_be_animated: bool) -> bool:
    """A reader refuses a file that is too large from its header, and so tells its planes without decoding."""
    if not (os.path.isfile(path) or is_zarr(path)):
        return False
    if path.lower().endswith(".pdf"):  # Numbered documents are no slices.
        return True
    try:
        # Pillow counts an animation's frames only after the size of one has passed.
        return (read(path) if may_be_animated else read(path, max_pixels=1)).is_stack
    except TooLarge as error:
        return error.frames > 1
    except PagesDiffer:
        return True
    except (ReadError, OSError, MemoryError):
        return False


def _with_distinct_labels(volumes: list[Slices]) -> list[Slices]:
    by_label = defaultdict(list)
    for volume in volumes:
        by_label[volume.label.casefold()].append(volume)
    return [
        volume._replace(label=f"{volume.label}~{n}") if n > 1 else volume
        for alike in by_label.values()
        for n, volume in enumerate(alike, 1)
    ]


def read_volume(
    where: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], max_pixels: int, lazy: Lazy
) -> Picture:
    """`read` with `volume=True`: the one volume among a folder's files, or among those listed."""
    if isinstance(where, str | os.PathLike):
        folder = os.fspath(where)
        if not os.path.isdir(folder) or is_zarr(folder):
            return read(folder, max_pixels=max_pixels, lazy=lazy)
        listed = (os.path.join(folder, name) for name in sorted(os.listdir(folder)))
        paths = [path for path in listed if not os.path.isdir(path) and is_candidate(path)]
    else:
        paths = [os.fspath(path) for path in where]
        if any(map(is_address, paths)):
            raise ReadError("slices at an address are not gathered: copy them to a local folder")
    volumes, single_images = group_slices([os.path.abspath(path) for path in paths])
    if len(volumes) > 1:
        labels = ", ".join(volume.label for volume in volumes[:8]) + (", ..." if len(volumes) > 8 else "")
        raise ReadError(
            f"these files make {len(volumes)} volumes ({labels}): give a list of the files of one"
        )
    # A folder may also hold a preview, but a file that the caller names is not left out in silence.
    if volumes and single_images and not isinstance(where, str | os.PathLike):
        raise ReadError(f"{os.path.basename(single_images[0])} is not a slice of the same volume as the rest")
    if volumes:
        return read_slices(volumes[0], max_pixels=max_pixels, lazy=lazy)
    if len(paths) == 1:
        return read(paths[0], max_pixels=max_pixels, lazy=lazy)
    raise ReadError(f"none of these {len(paths)} images are numbered slices, or those of a DICOM series")
