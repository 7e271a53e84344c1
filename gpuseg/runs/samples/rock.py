"""A CT scan of a porous core in air, as a folder of 16-bit slices."""

import numpy as np
from skimage.filters import gaussian

from .drawing import Files, texture, tiff

SHAPE = (64, 200, 200)
RADIUS = 90  # of the core, in voxels
POROSITY = 0.15
AIR, SOLID = 8000, 30000


def draw() -> Files:
    rng = np.random.default_rng(4)
    distance = np.hypot(*(np.indices(SHAPE[1:]) - SHAPE[1] / 2))
    core = np.broadcast_to(distance < RADIUS, SHAPE)
    grains = texture(rng, SHAPE, 4)
    pores = core & (grains < np.quantile(grains[core], POROSITY))
    hardening = 1 + 0.1 * (distance / RADIUS) ** 2  # A scanner's beam makes the rim look denser.
    volume = rng.normal(gaussian(np.where(core & ~pores, SOLID * hardening, AIR), 0.7), 1500)
    for z, plane in enumerate(volume.clip(0, 65535).astype(np.uint16)):
        yield f"slices/{z:03}.tif", tiff(plane)
    yield "truth/slices.tif", tiff(pores.astype(np.uint8) * 255, compression="zlib")
