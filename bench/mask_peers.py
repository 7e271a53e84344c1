"""The peers of `segment`: other libraries' ways to a mask. A threshold is told if objects are bright."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np
from skimage import color, filters, util


def grey(image: np.ndarray) -> np.ndarray:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def rgb(image: np.ndarray) -> np.ndarray:
    return image if image.ndim == 3 else color.gray2rgb(image)


def split(image: np.ndarray, threshold: Callable[[np.ndarray], Any], bright: bool) -> np.ndarray:
    return (image > threshold(image)) == bright


def grabcut(image: np.ndarray) -> np.ndarray:
    """OpenCV's GrabCut (Rother et al. 2004): three iterations from a rectangle 4% inside the image's edge."""
    height, width = image.shape[:2]
    x, y = max(1, round(0.04 * width)), max(1, round(0.04 * height))
    mask, models = np.zeros((height, width), np.uint8), np.zeros((2, 1, 65))
    cv2.setRNGSeed(0)
    frame = x, y, width - 2 * x, height - 2 * y
    cv2.grabCut(util.img_as_ubyte(rgb(image)), mask, frame, *models, 3, cv2.GC_INIT_WITH_RECT)
    return np.isin(mask, (cv2.GC_FGD, cv2.GC_PR_FGD))


def sauvola(image: np.ndarray) -> np.ndarray:
    return filters.threshold_sauvola(image, 51)


def thresholds(bright: bool) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
    def peer(threshold: Callable[[np.ndarray], Any]) -> Callable[[np.ndarray], np.ndarray]:
        return lambda image: split(grey(image), threshold, bright)

    second = {"mean threshold": peer(filters.threshold_mean)} if bright else {"Sauvola": peer(sauvola)}
    return {"Otsu": peer(filters.threshold_otsu), **second}


def otsu_on_a(image: np.ndarray, red: bool) -> np.ndarray:
    """Otsu's threshold on the a* channel of Lab, on which green is low and red is high."""
    return split(color.rgb2lab(rgb(image))[..., 1], filters.threshold_otsu, red)


def adaptive_threshold(image: np.ndarray) -> np.ndarray:
    """OpenCV's mask of what is darker than its surroundings, with settings that suit documents."""
    levels = grey(image)
    if levels.dtype != np.uint8:
        levels = cv2.normalize(levels, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    return cv2.adaptiveThreshold(levels, 1, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY_INV, 51, 25).view(
        bool
    )


def doxa_sauvola(image: np.ndarray) -> np.ndarray:
    """Doxa's Sauvola threshold of an 8-bit grey image. Ink is 0 in the result."""
    import doxapy

    method, binary = doxapy.Binarization(doxapy.Binarization.Algorithms.SAUVOLA), np.empty_like(image)
    method.initialize(image)
    method.to_binary(binary)
    return binary


# For each target of `segment`, its peers by name.
PEERS: dict[str, dict[str, Callable[[np.ndarray], np.ndarray]]] = {
    "vegetation": {"Otsu on a*": partial(otsu_on_a, red=False)},
    "red": {"Otsu on a*": partial(otsu_on_a, red=True)},
    **dict.fromkeys(("cells", "particles"), thresholds(bright=True)),
    **dict.fromkeys(("stain", "lines"), thresholds(bright=False)),
    "ink": {**thresholds(bright=False), "OpenCV adaptiveThreshold": adaptive_threshold},
    "subject": {"GrabCut": grabcut},
}
