"""Each pixel is uploaded once, through small pinned buffers, and memory goes back afterwards."""

import sys
from functools import partial

import numpy as np
import pytest

import gpuseg
from gpuseg.backends import backend_named, threads
from gpuseg.backends.cuda import device, transfers
from gpuseg.core import chunking
from gpuseg.core.batch import Batch
from gpuseg.methods.clustering import grey, memberships
from gpuseg.methods.targets import pyramid

from .test_methods_on_gpu import scene

GREY, RGB = (1, 48, 64), (1, 48, 64, 3)
CALLS = {
    "threshold": (gpuseg.threshold, GREY, "u1"),
    "16-bit": (partial(gpuseg.kmeans, k=3), GREY, "u2"),
    "float": (partial(gpuseg.kmeans, k=3), GREY, "f4"),
    "colour kmeans": (partial(gpuseg.kmeans, k=3), RGB, "u1"),
    "colour fcm": (partial(gpuseg.fcm, max_iter=2), RGB, "u1"),
    "spatial": (partial(gpuseg.fcm, spatial=1, max_iter=2), GREY, "u1"),
    "adaptive": (gpuseg.adaptive_kmeans, GREY, "u1"),
    "independent": (partial(gpuseg.adaptive_kmeans, independent=True), GREY, "u1"),
    "subject": (gpuseg.subject, (1, 28, 31, 3), "u1"),
    "mammogram": (partial(gpuseg.mammogram, pixel_size=1), GREY, "u1"),
    "smooth": (partial(gpuseg.smooth, sigma=1), GREY, "u1"),
    "enhance": (gpuseg.enhance, GREY, "u1"),
}


@pytest.fixture
def split_images(monkeypatch):
    """Call it to have even these small images taken in several pieces or bands."""

    def into_pieces():
        for module in chunking, grey:
            monkeypatch.setattr(module, "MAX_UNCUT_PIXELS", 500)
        for module, name in (device, "TRANSFER_PIXELS"), (device, "MAX_CHUNK_PIXELS"):
            monkeypatch.setattr(module, name, 500)
        monkeypatch.setattr(pyramid, "MAX_FIRST_LEVEL_PIXELS", 1000)
        monkeypatch.setattr(memberships, "MAX_BAND_PIXELS", 500)

    return into_pieces


@pytest.fixture
def uploaded(emulator, monkeypatch):
    """The bytes of each upload of pixels, other than samples of single pixels."""
    sizes, fetch = [], Batch._fetch

    def counting(batch, backend, images, rows, columns):
        before = len(emulator.uploads)
        arrays = fetch(batch, backend, images, rows, columns)
        if isinstance(rows, slice):
            sizes.extend(emulator.uploads[before:])
        return arrays

    monkeypatch.setenv("GPUSEG_THREADS", "1")
    monkeypatch.setattr(Batch, "_fetch", counting)
    return sizes


@pytest.mark.parametrize("in_pieces", [False, True])
@pytest.mark.parametrize("name", CALLS)
def test_each_pixel_is_uploaded_once(uploaded, split_images, name, in_pieces):
    method, shape, dtype = CALLS[name]
    images = scene(shape, dtype)
    if in_pieces:
        split_images()
    result, expected = method(images, device="cuda"), method(images, device="cpu")
    assert sum(uploaded) == images.nbytes
    assert (getattr(result, "mask", result) == getattr(expected, "mask", expected)).mean() > 0.99


def test_nothing_but_the_pixels_is_uploaded_for_bytes(emulator):
    images = scene((3, 150, 160))
    gpuseg.threshold(images, device="cuda")
    assert images.nbytes <= sum(emulator.uploads) < images.nbytes + 1000


def test_a_large_colour_image_is_one_piece_on_a_gpu_with_room(emulator, monkeypatch):
    images = scene(RGB)
    gpuseg.kmeans(images, 3, device="cuda")
    whole = len(emulator.launches), sum(emulator.uploads)
    monkeypatch.setattr(chunking, "MAX_UNCUT_PIXELS", 500)
    monkeypatch.setattr(device, "TRANSFER_PIXELS", 500)
    gpuseg.kmeans(images, 3, device="cuda")
    assert (len(emulator.launches), sum(emulator.uploads)) == (2 * whole[0], 2 * whole[1])


def test_samples_of_a_batch_are_picked_on_the_gpu(emulator):
    images = scene((12, 24, 32))
    masks = gpuseg.adaptive_kmeans(images, device="cuda").mask
    assert emulator.uploads.count(images.nbytes) == 1
    np.testing.assert_array_equal(masks, gpuseg.adaptive_kmeans(images, device="cpu").mask)


def test_an_image_that_the_gpu_cannot_spare_room_for_passes_through_in_pieces(
    emulator, uploaded, split_images
):
    images = scene((1, 96, 128))
    split_images()
    emulator.memory_limit = images.nbytes
    labels = gpuseg.threshold(images, device="cuda").labels
    np.testing.assert_array_equal(labels, gpuseg.threshold(images, device="cpu").labels)
    assert sum(uploaded) == 2 * images.nbytes and max(uploaded) <= 500


def test_a_picture_read_on_demand_is_uploaded_once_if_it_fits(uploaded, split_images, tmp_path):
    [image] = scene(GREY)
    np.save(tmp_path / "a.npy", image)
    split_images()
    result = gpuseg.threshold(gpuseg.read(tmp_path / "a.npy", lazy=True), device="cuda")
    masks = [mask for _, _, mask in result.bands()]
    np.testing.assert_array_equal(np.concatenate(masks), gpuseg.threshold(image, device="cpu").mask)
    assert sum(uploaded) == image.nbytes and len(masks) > 1


@pytest.mark.parametrize("shape", [(100_001,), (3, 50_000), (1, 2, 70, 500)])
def test_large_copies_are_made_in_blocks_by_several_threads(cuda, monkeypatch, shape):
    sizes, pin = [], transfers.cupyx.empty_pinned

    def pinning(shape, dtype):
        assert threads.available() == 1, "this thread shares the copy with none"
        sizes.append((buffer := pin(shape, dtype)).nbytes)
        return buffer

    monkeypatch.setenv("GPUSEG_THREADS", "3")
    monkeypatch.setattr(transfers, "BLOCK_BYTES", 30_000)
    monkeypatch.setattr(transfers.cupyx, "empty_pinned", pinning)
    array = np.random.default_rng(0).integers(0, 60_000, shape).astype(">u2")[..., ::-1]
    gpu, target = backend_named("cuda:0"), np.zeros(shape[::-1], np.int32).T
    with cuda.cuda.Stream(non_blocking=True):
        gpu.store(target, gpu.put(array))
    np.testing.assert_array_equal(target, array)
    assert sum(sizes) == 2 * array.nbytes and max(sizes) <= 30_000


@pytest.mark.pool
def test_free_gpu_memory_empties_the_pool_and_keeps_results(cuda):
    images = scene(GREY)
    result = gpuseg.threshold(cuda.asarray(images))
    pooled = cuda.get_default_memory_pool().free_bytes()
    assert 0 < gpuseg.free_gpu_memory() == pooled - cuda.get_default_memory_pool().free_bytes()
    assert gpuseg.free_gpu_memory() == 0
    np.testing.assert_array_equal(result.mask.get(), gpuseg.threshold(images, device="cpu").mask)


@pytest.mark.parametrize(
    ("gib", "torch", "kept"), [(1, True, True), (2, True, False), (2, False, True), (6, False, False)]
)
def test_a_call_leaves_only_a_modest_pool(emulator, monkeypatch, gib, torch, kept):
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    if torch:
        monkeypatch.setitem(sys.modules, "torch", None)
    images = backend_named("cuda:0").put(scene((1, 9, 11)))
    for call in partial(gpuseg.threshold, images), partial(gpuseg.clean, images > 99, min_size=2):
        emulator.pooled[0] = gib << 30
        call()
        assert (emulator.pooled[0] > 1 << 29) == kept


def test_work_on_the_second_gpu_opens_no_context_on_the_first(eager_gpu, monkeypatch):
    monkeypatch.setenv("GPUSEG_THREADS", "3")
    monkeypatch.setattr(chunking, "MAX_UNCUT_PIXELS", 500)
    eager_gpu.opened.clear()
    gpuseg.threshold(scene((4, 19, 23)), device="cuda:1")
    gpuseg.free_gpu_memory()
    assert eager_gpu.opened == {1}
