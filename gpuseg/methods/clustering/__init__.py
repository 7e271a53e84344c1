"""`threshold`, `kmeans` and `fcm`: one fit for each whole image."""

from typing import Any

from ...core.result import Segmentation
from ...core.signatures import one_result_per_input
from .fitting import cluster_images
from .options import ClusteringOptions, FcmOptions, KMeansOptions, ThresholdOptions


@one_result_per_input
def threshold(
    images: Any,
    *,
    at: float | None = None,
    init: Any = None,
    max_iter: int | None = None,
    tol: float | None = None,
    foreground: str = ClusteringOptions.foreground,
    volume: bool = False,
    roi: Any = None,
    channel_axis: int | str | None = "auto",
    device: str = "auto",
) -> Segmentation | list[Segmentation]:
    """Split each image at its iterative threshold, or at a fixed one.

    From T = the image's mean, repeat T = (mean of pixels > T + mean of pixels <= T) / 2 until T no
    longer changes (Ridler and Calvard, 1978). Colour is thresholded on luminance.

    Parameters
    ----------
    at : number, optional
        A fixed T, in the images' units. Nothing is fitted: a "bright" mask is `image > at`, and a "dark"
        one is `image <= at`.
    init : number, array (...) or "optimal", optional
        The first T. "optimal" gives the split with the least error, which is Otsu's.
    max_iter, tol : optional
        Stop after so many iterations, or once no class mean moves by more than `tol`.
    foreground : "bright", "dark", "center", "auto" or a colour
        "center" is the class at the image's centre; "auto" is what is not on most of the border.
    volume : bool
        Fit each (Z, H, W) stack as one, in place of each plane.
    images, roi, channel_axis, device
        As for `segment`.

    Returns
    -------
    `Segmentation`, or a list of them for a list.

    Examples
    --------
    >>> result = threshold([[10, 12], [200, 202]])
    >>> float(result.threshold), result.mask.tolist()
    (106.0, [[False, False], [True, True]])
    """
    options = ThresholdOptions(
        at=at, init=init, max_iter=max_iter, tol=tol, foreground=foreground, volume=volume
    )
    return cluster_images(images, options, roi=roi, channel_axis=channel_axis, device=device)


@one_result_per_input
def kmeans(
    images: Any,
    k: int | str = KMeansOptions.k,
    *,
    init: Any = None,
    max_iter: int | None = None,
    tol: float | None = None,
    color_space: str = KMeansOptions.color_space,
    foreground: str = ClusteringOptions.foreground,
    volume: bool = False,
    roi: Any = None,
    channel_axis: int | str | None = "auto",
    device: str = "auto",
) -> Segmentation | list[Segmentation]:
    """Cluster each image's pixels by K-means (Lloyd, 1982).

    Grey starts from k equally spaced centres and runs until none moves; a pixel midway between two goes with
    the lower. Colour starts from the best of several k-means++ fits to a fixed sample. A cluster that becomes
    empty starts again on the pixel farthest from its centre. The same image always gives the same result.

    Parameters
    ----------
    k : int from 2 to 255, or "auto"
        "auto" chooses from 2 to 8 for each image, and reports it as `Segmentation.k`.
    init : array ([...,] k) for grey or ([...,] k, C) for colour, or "optimal", optional
        The first centres, in the units of `Segmentation.centers`. "optimal", for grey, finds the clusters
        with the least error of all, which are also those of multi-level Otsu.
    max_iter, tol : optional
        Stop after so many iterations (colour: 300), or once no centre moves by more than `tol` in any channel
        (0; for colour without `init`, 0.3% of the typical distance to a centre, times the root of k).
    color_space : "lab", "ab", "rgb", "gray" or "raw"
        Where RGB is clustered. "ab" ignores lightness. "raw" takes the channels as they are, a fourth too,
        as is always done with channel counts other than 3 and 4.
    foreground, volume
        As for `threshold`. A "bright" foreground is the lightest cluster.
    images, roi, channel_axis, device
        As for `segment`.

    Examples
    --------
    >>> kmeans([[0, 2, 100, 104, 250]], k=3).centers.tolist()
    [1.0, 102.0, 250.0]
    """
    options = KMeansOptions(
        k=k,
        color_space=color_space,
        init=init,
        max_iter=max_iter,
        tol=tol,
        foreground=foreground,
        volume=volume,
    )
    return cluster_images(images, options, roi=roi, channel_axis=channel_axis, device=device)


@one_result_per_input
def fcm(
    images: Any,
    k: int | str = KMeansOptions.k,
    m: float = FcmOptions.m,
    *,
    spatial: int | None = None,
    init: Any = None,
    max_iter: int | None = None,
    tol: float | None = None,
    color_space: str = KMeansOptions.color_space,
    foreground: str = ClusteringOptions.foreground,
    volume: bool = False,
    roi: Any = None,
    channel_axis: int | str | None = "auto",
    device: str = "auto",
) -> Segmentation | list[Segmentation]:
    """Cluster each image's pixels by fuzzy c-means (Bezdek, 1981).

    A pixel's membership u of a cluster is proportional to distance^(-2 / (m - 1)), and a centre is the mean
    of all pixels weighted by u^m. The start is K-means. Labels are the greatest membership, and
    `Segmentation.memberships()` gives them all.

    Parameters
    ----------
    m : float, greater than 1
        The fuzziness. Near 1, this is K-means.
    spatial : int from 0 to 64, optional
        A radius in pixels, within which neighbours can outvote noise: each membership is weighted by the
        square of its sum over that window. 1 or 2 is usual.
    max_iter, tol : optional
        As for `kmeans`. By default grey stops at moves of about a millionth of the centres' span (or 10,000
        iterations), and colour at 0.1% of the typical distance from a pixel to its centre (or 300).
    k, init, color_space, foreground, volume
        As for `kmeans`.
    images, roi, channel_axis, device
        As for `segment`.

    Examples
    --------
    >>> fcm([[0, 0, 50, 100, 100]]).memberships().shape
    (2, 1, 5)
    """
    options = FcmOptions(
        k=k,
        m=m,
        spatial=spatial,
        color_space=color_space,
        init=init,
        max_iter=max_iter,
        tol=tol,
        foreground=foreground,
        volume=volume,
    )
    return cluster_images(images, options, roi=roi, channel_axis=channel_axis, device=device)
