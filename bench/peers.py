"""For each gpuseg function, the quickest ways that other libraries have to do its job on one image."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy import ndimage
from skfuzzy import cmeans
from skimage import filters, measure, util
from sklearn.cluster import KMeans

from .mask_peers import adaptive_threshold, grabcut, grey

PACKAGES = "opencv-python-headless", "faiss-cpu", "doxapy", "scikit-learn", "scikit-fuzzy", "fuzzy-c-means"


class Peer(NamedTuple):
    name: str
    call: Callable[[np.ndarray], Any]
    # The peer is timed on images of at most this side. Its rate is assumed to be the same on larger ones.
    max_side: int = 1 << 12
    module: str = "cv2"  # what it imports, if that may be missing
    is_quick: bool = False  # whether the speed of memory may limit it


ADAPTIVE_THRESHOLD = Peer("OpenCV adaptiveThreshold", adaptive_threshold, 1 << 14, is_quick=True)


def installed(peers: Iterable[Peer]) -> list[Peer]:
    found = []
    for peer in peers:
        with suppress(ImportError):
            import_module(peer.module)
            found.append(peer)
    return found


def points(image: np.ndarray) -> np.ndarray:
    """The pixels as float32 rows: (n, 1) grey levels, or (n, 3) Lab colours."""
    if image.ndim == 2:
        return image.reshape(-1, 1).astype(np.float32)
    if image.dtype != np.uint8:
        return cv2.cvtColor(util.img_as_float32(image), cv2.COLOR_RGB2Lab).reshape(-1, 3)
    # OpenCV's Lab of bytes is the quickest. It stretches L to 255, which is undone while it is still bytes.
    lab = cv2.transform(cv2.cvtColor(image, cv2.COLOR_RGB2Lab), np.diag([100 / 255, 1, 1]))
    return lab.reshape(-1, 3).astype(np.float32)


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


def faiss_kmeans(k: int) -> Peer:
    """faiss trains on a sample and then assigns every pixel. These are the quickest of its settings."""

    def labels(image: np.ndarray) -> Any:
        import faiss

        faiss.cvar.distance_compute_blas_threshold = 1 << 30  # BLAS is slower with so few dimensions.
        if threading.current_thread() is not threading.main_thread():  # It inherits no limit on threads.
            faiss.omp_set_num_threads(1)
        values = points(image)
        quick = {"use_faster_subsampling": True, "check_input_data_for_NaNs": False}
        model = faiss.Kmeans(values.shape[1], k, min_points_per_centroid=1, **quick)
        model.train(values)
        return model.assign(values)[1]

    return Peer("faiss", labels, 1024, "faiss")


def histogram_kmeans(k: int) -> Peer:
    """For 8-bit grey: OpenCV counts the levels, scikit-learn clusters them, and a table labels the pixels."""

    def labels(image: np.ndarray) -> Any:
        counts = cv2.calcHist([image], [0], None, [256], [0, 256]).ravel()
        model = KMeans(k, random_state=0).fit(np.arange(256.0)[:, None], sample_weight=counts)
        return cv2.LUT(image, model.labels_.astype(np.uint8))

    return Peer("scikit-learn on OpenCV's histogram", labels)


def fuzzy_c_means(k: int, m: float, image: np.ndarray) -> Any:
    """It asks for NumPy 1, so it is in no extra. It runs with NumPy 2 after `pip install --no-deps`."""
    from fcmeans import FCM

    model = FCM(n_clusters=k, m=m, error=0.005, max_iter=300, random_state=0)
    model.fit(points(image))
    return model.u.argmax(1)


def skfuzzy(k: int, m: float, image: np.ndarray) -> Any:
    # `error` is that of scikit-fuzzy's own example, and `maxiter` is gpuseg's default.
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
        "threshold": [Peer("scikit-image Otsu" if is_float else "OpenCV Otsu", otsu, 1 << 14, is_quick=True)],
        "kmeans": [
            faiss_kmeans(k),
            Peer("scikit-learn", partial(sklearn, k), 256),
            Peer("OpenCV K-means", partial(opencv, k), 256),
        ],
        "fcm": [
            Peer("scikit-fuzzy", partial(skfuzzy, k, options.get("m", 2.0)), 64),
            Peer("fuzzy-c-means", partial(fuzzy_c_means, k, options.get("m", 2.0)), 64, "fcmeans"),
        ],
        "adaptive_kmeans": [ADAPTIVE_THRESHOLD],
        "subject": [Peer("OpenCV GrabCut", grabcut, 128)],
        "smooth": [Peer("OpenCV Gaussian", lambda x: cv2.GaussianBlur(x, (0, 0), options["sigma"]))],
        "enhance": [
            Peer("NumPy percentiles", lambda x: np.interp(x, np.percentile(x, [0.1, 99.9]), [0, 255]), 1024)
        ],
        "clean": [Peer("SciPy", scipy_clean)],
        "regions": [Peer("scikit-image regionprops", regionprops, 1024)],
    }[method]
