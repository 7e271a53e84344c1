"""Arrange DICOM files into series by their headers. Their names play no part."""

import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pydicom
import xxhash

from .dicom_planes import Plane, are_parallel, holder_of, number, order_of, places_of, plane_of
from .errors import NotAnImage, ReadError
from .formats.dicom import no_picture_error
from .slices import Slices

_MAX_LABEL_LENGTH = 60


class _Header(NamedTuple):
    path: str
    # Images that differ in this belong to different volumes: the series, the echo, and the kind of image,
    # such as magnitude, phase or localizer.
    kind: tuple[str, ...]
    label: str
    plane: Plane
    rescale: tuple[float, float]
    is_localizer: bool


class Arrangement(NamedTuple):
    volumes: list[Slices]
    single_images: list[str]  # DICOM images that are in no volume
    other_files: list[str]


def arrange(dicoms: Sequence[str], unknown: Sequence[str], others: Sequence[str]) -> Arrangement:
    """Arrange `dicoms`. `others` are the folder's other files, among which `unknown` are in no known format.

    A file whose header cannot be read may be any series' slice. So it fails those with its extension.
    """
    headers, damaged = [], list(unknown)
    for path in dicoms:
        try:
            if header := _read_header(path):
                headers.append(header)
        except Exception:  # On bad input, pydicom raises exceptions of any type.
            damaged.append(path)
    groups = list(_parallel_groups(headers))
    series = [group for group in groups if len(group) > 1]
    uses = Counter(group[0].label for group in series)
    volumes, blamed = [], set()
    for group in series:
        volume = _volume(group, is_label_shared=uses[group[0].label] > 1)
        suffixes = set(map(_extension, volume.paths))
        if bad := [path for path in damaged if _extension(path) in suffixes]:
            error = f"cannot read {os.path.basename(bad[0])}, which may be one of its slices"
            volume = volume._replace(paths=(*volume.paths, *bad), error=error)
            blamed.update(bad)
        volumes.append(volume)
    alone = [group[0].path for group in groups if len(group) == 1]
    return Arrangement(volumes, alone, [path for path in others if path not in blamed])


def are_neighbours(first: str, second: str) -> bool:
    """Whether two files are parallel planes at different places in one series."""
    try:
        a, b = _read_header(first), _read_header(second)
    except Exception:  # the run itself will report it
        return False
    if not (a and b and a.kind == b.kind and are_parallel(a.plane, b.plane)):
        return False
    return len(set(places_of([a.plane, b.plane]) or ())) == 2


def _extension(path: str) -> str:
    """DICOM files are often named by numbers with dots, of which the last is no extension."""
    suffix = os.path.splitext(path)[1].lower()
    return "" if suffix[1:].isdigit() else suffix


def _read_header(path: str) -> _Header | None:
    """None for a file that is no slice: a DICOMDIR, a report, or one with several frames."""
    with warnings.catch_warnings(action="ignore"):  # pydicom warns of values that break the standard
        data: Any = pydicom.dcmread(path, force=True, stop_before_pixels=True)
        if "Rows" not in data:
            if isinstance(error := no_picture_error(data), NotAnImage):
                return None
            raise error
        if int(data.get("NumberOfFrames") or 1) > 1:
            return None
        image_type = data.get("ImageType") or ""
        echo = data.get("EchoNumbers") or data.get("EchoTime")
        words = f"series{data.get('SeriesNumber') or ''} {data.get('SeriesDescription') or ''}"
        values = holder_of(data, "PixelValueTransformationSequence", 0)
        return _Header(
            path,
            tuple(str(each) for each in (data.get("SeriesInstanceUID"), echo, image_type)),
            "_".join(re.findall(r"[^\W_]+", words))[:_MAX_LABEL_LENGTH],
            plane_of(data, os.path.basename(path)),
            (number(values, "RescaleSlope") or 1, number(values, "RescaleIntercept") or 0),
            # Projections, such as the views of a mammogram, may share a series without being its slices.
            "LOCALIZER" in image_type or data.get("Modality") in ("CR", "DX", "MG"),
        )


def _parallel_groups(headers: list[_Header]) -> Iterator[list[_Header]]:
    by_kind: dict[tuple[str, ...], list[list[_Header]]] = defaultdict(list)
    for header in headers:
        groups = by_kind[header.kind]
        if header.is_localizer:
            yield [header]
        elif group := next((each for each in groups if are_parallel(each[0].plane, header.plane)), None):
            group.append(header)
        else:
            groups.append([header])
    for kind in sorted(by_kind):
        yield from by_kind[kind]


def _volume(group: list[_Header], is_label_shared: bool) -> Slices:
    first = group[0]
    label = first.label
    if is_label_shared:  # What is added does not depend on the files' names, or on the other series.
        direction = [round(each, 1) + 0 for each in first.plane.orientation or ()]
        label += "_" + xxhash.xxh32_hexdigest(repr((first.kind, direction)).encode())[:6]
    try:
        order = order_of([header.plane for header in group])
    except ReadError as error:
        return Slices(tuple(header.path for header in group), label, error=str(error))
    dtype, rescales = "", {header.rescale for header in group}
    if len(rescales) > 1:
        dtype = "float32" if any(value % 1 for pair in rescales for value in pair) else "int32"
    paths = tuple(group[i].path for i in order.indices)
    series = repr(first.kind)
    return Slices(paths, label, order.depth, plane_spacing=order.plane_spacing, dtype=dtype, series=series)
