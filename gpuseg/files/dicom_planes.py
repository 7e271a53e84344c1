"""Where a DICOM image lies in space and time, and the order that this gives the images of a series.

An image is a file or one frame of an enhanced multi-frame file. The *normal* is perpendicular to its plane.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .errors import ReadError

_SAME_PLACE = 1e-3  # in millimetres
_SPACING_TOLERANCE = 0.1  # as a share of the spacing; scanners round their positions
# The attributes that tell time points apart, each with its functional group. The first that does so is used.
_TIME_ATTRIBUTES = (
    ("FrameContentSequence", "TemporalPositionIndex"),
    ("", "TemporalPositionIdentifier"),
    ("CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime"),
    ("", "TriggerTime"),
    ("", "FrameReferenceTime"),
    ("", "AcquisitionNumber"),
)


class Plane(NamedTuple):
    name: str  # for error messages
    orientation: tuple[float, ...] | None  # the directions of its rows and its columns
    position: tuple[float, ...] | None  # of its first pixel
    number: float | None  # InstanceNumber, or the number of the frame
    times: tuple[float | None, ...]  # as `_TIME_ATTRIBUTES`
    stated_spacing: float | None


class Order(NamedTuple):
    indices: list[int]  # of the planes, by time and then by depth
    depth: int
    plane_spacing: float | None


def holder_of(data: Any, name: str, frame: int) -> Any:
    """The data set that holds the attributes of the functional group `name`, for one frame.

    Enhanced multi-frame files have such groups, for each frame or shared by all. Other files keep the
    attributes at the top level.
    """
    for groups, index in ("PerFrameFunctionalGroupsSequence", frame), ("SharedFunctionalGroupsSequence", 0):
        items = data.get(groups) or ()
        if index < len(items) and items[index].get(name):
            return items[index].get(name)[0]
    return data


def numbers(holder: Any, name: str, count: int) -> tuple[float, ...] | None:
    """An attribute's `count` numbers; None if it is absent or malformed."""
    try:
        values = np.array(holder.get(name), float).reshape(count)
    except (TypeError, ValueError):
        return None
    return tuple(values.tolist()) if np.isfinite(values).all() else None


def number(holder: Any, name: str) -> float | None:
    return (numbers(holder, name, 1) or (None,))[0]


def plane_of(data: Any, name: str, frame: int = 0) -> Plane:
    def within(group: str) -> Any:
        return holder_of(data, group, frame) if group else data

    measures = within("PixelMeasuresSequence")
    spacing = number(measures, "SpacingBetweenSlices") or number(measures, "SliceThickness")
    orientation = numbers(within("PlaneOrientationSequence"), "ImageOrientationPatient", 6)
    return Plane(
        name,
        orientation if orientation and any(orientation) else None,
        numbers(within("PlanePositionSequence"), "ImagePositionPatient", 3),
        number(data, "InstanceNumber"),
        tuple(number(within(group), attribute) for group, attribute in _TIME_ATTRIBUTES),
        abs(spacing) if spacing else None,
    )


def are_parallel(first: Plane, second: Plane) -> bool:
    if first.orientation is None or second.orientation is None:
        return first.orientation == second.orientation
    return max(abs(a - b) for a, b in zip(first.orientation, second.orientation, strict=True)) < 0.01


def places_of(planes: Sequence[Plane]) -> list[float] | None:
    """The distance of each of these parallel planes along their normal; None unless all have positions."""
    if not all(plane.position for plane in planes):
        return None
    positions = np.array([plane.position for plane in planes])
    if orientation := planes[0].orientation:
        normal = np.cross(orientation[:3], orientation[3:])
        return (positions @ normal / (np.linalg.norm(normal) or 1)).tolist()
    return positions[:, np.ptp(positions, 0).argmax()].tolist()


def order_of(planes: Sequence[Plane]) -> Order:
    """Order parallel planes by position, or else by number. Raises `ReadError` if they make no volume."""
    places = places_of(planes)
    if places is None or np.ptp(places) < _SAME_PLACE:
        indices = _by_number(planes, has_places=places is not None)
        if places is None:
            return Order(indices, len(planes), planes[0].stated_spacing)
        return Order(indices, 1, None)  # Images of one place are a series in time.
    volumes = _time_points(planes, places)
    first = volumes[0]
    steps = np.diff([places[i] for i in first])
    usual = float(np.sort(steps)[(len(steps) - 1) // 2])
    for (before, after), step in zip(pairwise(first), steps.tolist(), strict=True):
        if abs(step - usual) > _SPACING_TOLERANCE * usual:
            raise ReadError(
                f"a slice is missing, or the spacing is uneven: {planes[before].name} and "
                f"{planes[after].name} are {step:.4g} mm apart, and others {usual:.4g} mm"
            )
    return Order([i for volume in volumes for i in volume], len(first), round(float(steps.mean()), 9))


def _by_number(planes: Sequence[Plane], has_places: bool) -> list[int]:
    if unnumbered := next((plane for plane in planes if plane.number is None), None):
        raise ReadError(f"{unnumbered.name} has no position of its own and no InstanceNumber to order it by")
    values = [plane.number or 0 for plane in planes]
    indices = sorted(range(len(planes)), key=values.__getitem__)
    smallest = min(values[after] - values[before] for before, after in pairwise(indices))
    for before, after in pairwise(indices):
        names, step = f"{planes[before].name} and {planes[after].name}", values[after] - values[before]
        if not step:
            raise ReadError(f"{names} have the same InstanceNumber")
        if smallest and step > smallest and not has_places:
            raise ReadError(f"a slice is missing between {names}, by their InstanceNumber")
    return indices


def _time_points(planes: Sequence[Plane], places: list[float]) -> list[list[int]]:
    """The indices of each time point's planes, by depth. Each place must have a plane for each time point."""
    at_place: list[list[int]] = []
    for i in sorted(range(len(planes)), key=places.__getitem__):
        if not at_place or places[i] - places[at_place[-1][0]] >= _SAME_PLACE:
            at_place.append([])
        at_place[-1].append(i)
    fullest, emptiest = max(at_place, key=len), min(at_place, key=len)
    if len(fullest) == 1:
        return [[i for [i] in at_place]]
    for attribute in range(len(_TIME_ATTRIBUTES)):
        times = defaultdict(float, {i: t for i, p in enumerate(planes) if (t := p.times[attribute])})
        if all(len({times[i] for i in here}) == len(fullest) for here in at_place):
            in_time = (sorted(here, key=times.__getitem__) for here in at_place)
            return list(map(list, zip(*in_time, strict=True)))
    twins = f"{planes[fullest[0]].name} and {planes[fullest[1]].name} lie at the same place"
    if sum(len(here) == len(fullest) for here in at_place) > len(at_place) / 2 and emptiest is not fullest:
        raise ReadError(f"{twins}, but a slice is missing at that of {planes[emptiest[0]].name}")
    raise ReadError(f"{twins}, and nothing tells them apart in time")
