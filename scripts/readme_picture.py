"""Redraw docs/samples.jpg, the README's picture, from pictures that ship with scikit-image."""

from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

import gpuseg

HEIGHT = 220

results = [
    gpuseg.segment(data.coins()).overlay(),
    gpuseg.segment(data.page()[:, :240]).overlay(),
    gpuseg.segment(data.immunohistochemistry()).overlay(),
    gpuseg.kmeans(data.astronaut(), k=7).quantized(),
]
tiles = [Image.fromarray(each).resize((each.shape[1] * HEIGHT // len(each), HEIGHT)) for each in results]
sheet = np.hstack([np.pad(tile, ((0, 0), (2, 2), (0, 0)), constant_values=255) for tile in tiles])
Image.fromarray(sheet).save(Path(__file__).parents[1] / "docs" / "samples.jpg", quality=88, subsampling=0)
