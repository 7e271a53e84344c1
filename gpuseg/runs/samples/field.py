"""A drone's map of six plots, as a GeoTIFF, with their outlines as GeoJSON."""

import json
from itertools import product
from typing import Any

import numpy as np

from .drawing import Files, encoded, oval, photographed, texture, tiff

SHAPE = (520, 760)
PLOT, ALLEY = 200, 40  # in pixels
PIXEL = 0.01  # in metres
EPSG, WEST, NORTH = 32632, 465_000, 5_255_000  # the top left corner, in UTM zone 32N
LEAF_LENGTHS = {"A1": 5, "A2": 8, "A3": 11, "B1": 13, "B2": 7, "B3": 16}


def draw() -> Files:
    rng = np.random.default_rng(1)
    soil = 1 + 0.08 * texture(rng, SHAPE, 1.2) + 0.05 * texture(rng, SHAPE, 12)
    scene, plants = soil[..., None] * (138, 108, 82), np.zeros(SHAPE, bool)
    plots = []
    for number, (name, length) in enumerate(LEAF_LENGTHS.items()):
        corner = ALLEY + (PLOT + ALLEY) * np.array(divmod(number, 3))
        plots.append(_outline(name, *corner.tolist()))
        for place in product(range(20, PLOT, 32), range(25, PLOT, 50)):
            stem = corner + rng.normal(place, 3)
            for angle in rng.uniform(0, np.pi) + np.arange(5) * 2 * np.pi / 5:
                size = length * rng.uniform(0.7, 1.1)
                centre = stem + 0.8 * size * np.array([np.cos(angle), np.sin(angle)])
                leaf = oval(SHAPE, centre, size, 0.45 * size, angle)
                scene[leaf], plants[leaf] = rng.normal((78, 138, 56), 5) * rng.uniform(0.8, 1.15), True
    scene *= 0.85 + 0.15 * np.tanh((np.arange(SHAPE[1]) - 200) / 60)[:, None]  # a cloud's shadow
    georeference = [
        (33550, "d", 3, (PIXEL, PIXEL, 0)),  # ModelPixelScale
        (33922, "d", 6, (0, 0, 0, WEST, NORTH, 0)),  # ModelTiepoint
        # The GeoKeyDirectory: a projected map, whose pixels are areas, with its EPSG code, in metres.
        (34735, "H", 20, (1, 1, 0, 4, 1024, 0, 1, 1, 1025, 0, 1, 1, 3072, 0, 1, EPSG, 3076, 0, 1, 9001)),
    ]
    crs = {"type": "name", "properties": {"name": f"urn:ogc:def:crs:EPSG::{EPSG}"}}
    yield "mosaic.tif", tiff(photographed(rng, scene, 3), extratags=georeference, metadata=None)
    yield "plots.geojson", json.dumps({"type": "FeatureCollection", "crs": crs, "features": plots}).encode()
    yield "truth/mosaic.png", encoded(plants)


def _outline(name: str, top: int, left: int) -> dict[str, Any]:
    corners = [(0, 0), (0, PLOT), (PLOT, PLOT), (PLOT, 0), (0, 0)]
    ring = [(WEST + (left + x) * PIXEL, NORTH - (top + y) * PIXEL) for x, y in corners]
    geometry = {"type": "Polygon", "coordinates": [ring]}
    return {"type": "Feature", "properties": {"plot": name}, "geometry": geometry}
