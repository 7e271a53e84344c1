"""The peers on the GPU. Each imports its library when called, since any of them may be missing.

The colour peers take two float32 host arrays: `points` (images, pixels, 3) and the initial centres `start`
(images, k, 3). They return the function `fit(max_iter)` that `Bench.iteration_rate` takes.
"""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

Fit = Callable[[int], int]


def cucim_isodata(images: Any) -> list[Any]:
    from cucim.skimage.filters import threshold_isodata

    return [image > threshold_isodata(image) for image in images]


def cucim_sauvola(images: Any) -> list[Any]:
    from cucim.skimage.filters import threshold_sauvola

    return [image <= threshold_sauvola(image, 51) for image in images]


def flash_kmeans(points: np.ndarray, start: np.ndarray) -> Fit:
    import torch

    # The package's top-level function silently falls back to slow PyTorch code, so this imports the kernel.
    from flash_kmeans.kmeans_triton_impl import batch_kmeans_Euclid

    x, first = torch.as_tensor(points, device="cuda"), torch.as_tensor(start, device="cuda")

    def fit(max_iter: int) -> int:
        *_, n_iter = batch_kmeans_Euclid(x, start.shape[1], max_iter, tol=0.0, init_centroids=first.clone())
        return n_iter * len(x)

    return fit


def fused_jax(points: np.ndarray, start: np.ndarray, fuzzy: bool) -> Fit:
    """K-means or FCM as one `jax.jit` loop.

    The loops over clusters and channels are unrolled, and each channel is an array of its own, so that XLA
    can fuse the operations of an iteration.
    """
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # CuPy needs GPU memory too.
    import jax
    import jax.numpy as jnp

    def weights(distances: list[Any]) -> list[Any]:
        if fuzzy:  # The fuzziness m is 2.
            inverse_distances = [1 / (distance + 1e-9) for distance in distances]
            scale = 1 / sum(inverse_distances)
            return [jnp.square(each * scale) for each in inverse_distances]
        min_distance, nearest = distances[0], jnp.zeros(distances[0].shape, jnp.int8)
        for cluster, distance in enumerate(distances[1:], 1):
            min_distance, nearest = (
                jnp.minimum(min_distance, distance),
                jnp.where(distance < min_distance, cluster, nearest),
            )
        return [(nearest == cluster).astype(jnp.float32) for cluster in range(len(distances))]

    def run(planes: Any, centres: Any, max_iter: int) -> Any:
        def mean(weight: Any) -> Any:
            return jnp.stack([(weight * plane).sum(1) for plane in planes]) / (weight.sum(1) + 1e-9)

        def step(_: int, old: Any) -> Any:  # (k, 3, images)
            distances = [sum(jnp.square(planes[c] - centre[c, :, None]) for c in range(3)) for centre in old]
            return jnp.stack([mean(weight) for weight in weights(distances)])

        return jax.lax.fori_loop(0, max_iter, step, centres)

    # With a static `max_iter`, the loop does not wait for the device after every iteration.
    compiled = jax.jit(run, static_argnums=2)
    gpu = jax.devices("gpu")[0]  # This raises without a GPU. JAX would otherwise use the CPU.
    planes = jax.device_put(np.ascontiguousarray(points.transpose(2, 0, 1)), gpu)
    first = jax.device_put(np.ascontiguousarray(start.transpose(1, 2, 0)), gpu)

    def fit(max_iter: int) -> int:
        compiled(planes, first, max_iter).block_until_ready()
        return max_iter * len(points)

    return fit
