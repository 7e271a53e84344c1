"""A GeoJSON FeatureCollection with a feature for each object, in a map's coordinates or else in pixels."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from ...files.georeference import crs_of, transform_of
from ...operations.regions.contours import Objects, Rings
from ...picture import Picture
from .text import exact, rounded

# The bytes that stand for what follows a point, until they are replaced.
_POINT, _RING, _POLYGON, _FEATURE = b"P", b"R", b"G", b"F"
_BRACKETS = {_POINT: b"],[", _RING: b"]],[[", _POLYGON: b"]]],[[["}


class FeatureCollection:
    """Gives the text of one picture's file: `start`, the `features` of each group of objects, and `end`."""

    end = b"\n]}\n"

    def __init__(self, picture: Picture) -> None:
        self._transform, self._is_stack, self._separator = transform_of(picture), picture.is_stack, b"\n"
        self._depth = picture.volumes_shape[1]
        crs = crs_of(picture) if self._transform else None
        # RFC 7946 knows only longitude and latitude, in which the outlines would leave the pixels' edges. So
        # the map's own system is named as in GeoJSON 2008, which GDAL reads and itself writes.
        member = f'"crs":{json.dumps({"type": "name", "properties": {"name": _name(crs)}})},' if crs else ""
        self.start = f'{{"type":"FeatureCollection",{member}"features":['.encode()

    def features(self, objects: Objects, plane: int, class_name: str) -> Iterator[bytes]:
        rings = objects.polygons()
        after = np.full(len(rings.points), ord(_POINT), np.uint8)
        next_part = np.where(rings.objects[1:] == rings.objects[:-1], ord(_POLYGON), ord(_FEATURE))
        after[rings.ends[:-1] - 1], after[-1] = (
            np.where(rings.is_hole[1:], ord(_RING), next_part),
            ord(_FEATURE),
        )
        joints = iter(self._joints(objects, rings, plane, class_name))
        yield self._separator + next(joints)
        self._separator = b",\n"
        for piece in self._coordinates(rings, after):
            for mark, brackets in _BRACKETS.items():
                piece = piece.replace(mark, brackets)
            *whole, rest = piece.split(_FEATURE)
            yield b"".join(chain.from_iterable(zip(whole, joints, strict=False))) + rest

    def _joints(self, objects: Objects, rings: Rings, plane: int, class_name: str) -> list[bytes]:
        """The text before the first object's coordinates, between each two objects', and after the last's."""
        properties, place = b'"class":' + json.dumps(class_name).encode(), b""
        if self._is_stack:  # QuPath looks for the plane in the geometry.
            properties += b',"plane":%d' % plane
            place = b'"plane":{"c":-1,"t":%d,"z":%d},' % divmod(plane, self._depth)
        kinds = (b'"Polygon",%b"coordinates":[[[' % place, b'"MultiPolygon",%b"coordinates":[[[[' % place)
        start = b'%b{"type":"Feature","properties":{"label":%d,"area":%d,%b},"geometry":{"type":%b'
        has_parts = (np.bincount(rings.objects[~rings.is_hole]) > 1).tolist()
        ends = [b"", *(b"]]]]}},\n" if each else b"]]]}},\n" for each in has_parts)]
        rows = zip(ends, objects.labels.tolist(), objects.areas.tolist(), has_parts, strict=False)
        joints = [start % (end, label, area, properties, kinds[each]) for end, label, area, each in rows]
        return [*joints, ends[-1].removesuffix(b",\n")]

    def _coordinates(self, rings: Rings, after: np.ndarray) -> Iterator[bytes]:
        """The points in the file's coordinates, with outer rings counter-clockwise, as RFC 7946 asks."""
        points, transform = rings.points, self._transform
        if transform is None:
            return rounded(points, b",", after)
        if transform.a * transform.e < transform.b * transform.d:  # It mirrors, as for any map with north up.
            lengths = np.diff(rings.ends, prepend=0)
            points = points.take((2 * rings.ends - lengths - 1).repeat(lengths) - np.arange(len(points)), 0)
        return exact(np.stack(transform.to_map(points[:, 0], points[:, 1]), 1), b",", after)


def is_readable(text: bytes) -> bool:
    """Whether a file, which the user may have edited, is JSON."""
    try:
        return bool(msgspec.json.decode(text.removeprefix(b"\xef\xbb\xbf"), type=msgspec.Raw))
    except ValueError:
        return False


def _name(crs: Any) -> str:
    """Its code if it has one, and otherwise its definition."""
    authority = crs.to_authority(confidence_threshold=100)
    if authority == ("EPSG", "4326"):  # That code would say that latitude comes first.
        return "urn:ogc:def:crs:OGC:1.3:CRS84"
    return "urn:ogc:def:crs:{}::{}".format(*authority) if authority else crs.to_wkt()
