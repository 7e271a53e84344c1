"""The peers of the sweep: for each gpuseg function, the usual call of another library on one image."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy import ndimage
from skfuzzy import cmeans
from skimage import color, filters, measure, util
from sklearn.cluster import KMeans

from .mask_peers import grabcut, sauvola


class Peer(NamedTuple):
    name: str
    call: Callable[[np.ndarray], Any]
    # The peer is timed on images of at most this side. Its rate is assumed to be the same on larger ones.
    max_side: int = 1 << 12


def grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image


def points(image: np.ndarray) -> np.ndarray:
    """The pixels as float32 rows: (n, 1) grey levels, or (n, 3) Lab colours."""
    if image.ndim == 2:
        return image.reshape(-1, 1).astype(np.float32)
    return color.rgb2lab(util.img_as_float32(image)).reshape(-1, 3)


def otsu(image: np.ndarray) -> Any:
    levels = grey(image)
    if levels.dtype.kind == "f":
        return levels > filters.threshold_otsu(levels)
    return cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)[1]


def sklearn(k: int, image: np.ndarray) -> Any:
    return KMeans(k, random_state=0).fit(points(image)).labels_


def opencv(k: int, image: np.ndarray) -> Any:
    values = points(image)
    # This matches scikit-learn's default iteration limit and tolerance.
    stop = cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_MAX_ITER, 300, 0.01 * float(values.std())
    return cv2.kmeans(values, k, None, stop, 1, cv2.KMEANS_PP_CENTERS)[1]


def skfuzzy(k: int, m: float, image: np.ndarray) -> Any:
    return cmeans(points(image).T, k, m, error=0.005, maxiter=300, seed=0)[1].argmax(0)


def scipy_clean(mask: np.ndarray) -> Any:
    """Fill holes, and drop the objects of fewer than 20 pixels."""
    labels = ndimage.label(ndimage.binary_fill_holes(mask), np.ones((3, 3)))[0]
    return (np.bincount(labels.ravel()) >= 20)[labels] & (labels > 0)


def regionprops(mask: np.ndarray) -> Any:
    wanted = "area", "centroid", "bbox", "eccentricity", "perimeter", "solidity"
    return measure.regionprops_table(measure.label(mask), properties=wanted)


def peers_of(method: str, options: dict[str, Any], is_float: bool) -> list[Peer]:
    k = options.get("k", 2)
    if options.get("init") == "optimal" and method == "kmeans":
        return [Peer("scikit-image multi-Otsu", lambda x: np.digitize(x, filters.threshold_multiotsu(x, k)))]
    if k == "auto":
        return [Peer("OpenCV K-means, k = 2 to 8", lambda x: [opencv(k, x) for k in range(2, 9)], 256)]
    return {
        "threshold": [Peer("scikit-image Otsu" if is_float else "OpenCV Otsu", otsu, 1 << 14)],
        "kmeans": [
            Peer("scikit-learn", partial(sklearn, k), 256),
            Peer("OpenCV K-means", partial(opencv, k), 256),
        ],
        "fcm": [Peer("scikit-fuzzy", partial(skfuzzy, k, options.get("m", 2.0)), 64)],
        "adaptive_kmeans": [
            Peer("scikit-image Sauvola", lambda x: (levels := grey(x)) <= sauvola(levels), 1024)
        ],
        "subject": [Peer("OpenCV GrabCut", grabcut, 128)],
        "smooth": [Peer("OpenCV Gaussian", lambda x: cv2.GaussianBlur(x, (0, 0), options["sigma"]))],
        "enhance": [
            Peer("NumPy percentiles", lambda x: np.interp(x, np.percentile(x, [0.1, 99.9]), [0, 255]), 1024)
        ],
        "clean": [Peer("SciPy", scipy_clean)],
        "regions": [Peer("scikit-image regionprops", regionprops, 1024)],
    }[method]
