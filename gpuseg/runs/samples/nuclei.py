"""Three wells under a fluorescence microscope, as OME-TIFF with two channels. Some nuclei touch."""

import uuid

import numpy as np
from skimage.filters import gaussian

from .drawing import Files, encoded, oval, scatter, texture, tiff

SHAPE = (384, 384)
PIXEL = 0.65  # in micrometres
COUNTS = {"A1": 30, "A2": 60, "A3": 90}


def draw() -> Files:
    rng = np.random.default_rng(2)
    for well, count in COUNTS.items():
        dapi, gfp, labels = np.zeros(SHAPE), np.zeros(SHAPE), np.zeros(SHAPE, np.uint8)
        for label, centre in enumerate(scatter(rng, SHAPE, count, gap=19, margin=16), 1):
            radius, angle = rng.uniform(9.5, 11), rng.uniform(0, np.pi)
            nucleus = oval(SHAPE, centre, 1.1 * radius, 0.9 * radius, angle)
            dapi[nucleus], labels[nucleus] = rng.uniform(700, 1500), label
            gfp[oval(SHAPE, centre, 2.2 * radius, 1.5 * radius, angle)] += rng.choice([40, 600])
        dapi *= 1 + 0.08 * texture(rng, SHAPE, 1.5)
        glow = np.linspace(100, 220, SHAPE[1])
        channels = rng.poisson(np.stack([gaussian(dapi, 0.8), gaussian(gfp, 3)]) + glow).astype(np.uint16)
        metadata = {
            "axes": "CYX",
            "Channel": {"Name": ["DAPI", "GFP"]},
            "PhysicalSizeX": PIXEL,
            "PhysicalSizeY": PIXEL,
            "UUID": str(uuid.UUID(bytes=rng.bytes(16), version=4)),  # by default, it differs every time
        }
        yield f"wells/{well}.tif", tiff(channels, ome=True, metadata=metadata)
        yield f"truth/{well}.png", encoded(labels)
