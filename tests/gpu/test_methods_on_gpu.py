"""Whole methods on the GPU: the CPU's results, wherever the arrays lie and however little memory is left."""

import gc
import pickle

import numpy as np
import pytest

import gpuseg
from gpuseg.backends.cuda import device
from gpuseg.core import chunking, value_range
from gpuseg.methods.clustering import grey

FIELDS = "labels", "mask", "centers", "k", "n_iter", "converged"
GREY, RGB = (2, 19, 23), (2, 19, 23, 3)


def scene(shape, dtype=np.uint8):
    """Three noisy shades or colours."""
    random = np.random.default_rng(0)
    shades = random.permuted(np.tile([[0.15], [0.5], [0.8]], shape[3:] or 1), axis=0)
    values = shades[random.integers(0, 3, shape[:3])].reshape(shape) + random.normal(0, 0.03, shape)
    if np.dtype(dtype).kind == "f":
        return values.astype(dtype)
    limits = np.iinfo(dtype)
    return (values * (limits.max - limits.min) + limits.min).astype(dtype)


def host(array):
    return array.get() if hasattr(array, "get") else array


def assert_same(result, expected):
    for name in FIELDS:
        np.testing.assert_array_equal(host(getattr(result, name)), getattr(expected, name), name, strict=True)


def check(method, images, *args, **options):
    expected = method(images, *args, device="cpu", **options)
    assert_same(method(images, *args, device="cuda", **options), expected)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i4", "f4", "f8"])
def test_grey_results_have_the_same_bits_as_on_the_cpu(cuda, dtype):
    check(gpuseg.threshold, scene(GREY, dtype))
    check(gpuseg.kmeans, scene(GREY, dtype), 11, roi=scene(GREY)[::-1] > 60, foreground="auto")


def test_counted_16_bit_results_have_the_same_bits(cuda):
    check(gpuseg.kmeans, scene((1, 91, 93), np.int16), 4)


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        (RGB, "u1", {"foreground": "auto"}),
        ((1, 9, 11, 4), "u1", {"color_space": "gray"}),
        (RGB, "u1", {"init": [[0, 0, 0], [50, 0, 0], [0, 100, 100]], "roi": np.tri(19, 23)}),
        ((1, 65, 67, 3), "u1", {"color_space": "rgb"}),
        (RGB, "f4", {"roi": np.tri(19, 23)}),
        ((1, 9, 11, 2), "u2", {"channel_axis": -1}),
    ],
)
def test_colour_results_have_the_same_bits_as_on_the_cpu(cuda, shape, dtype, options):
    check(gpuseg.kmeans, scene(shape, dtype), 3, **options)


def test_a_foreground_of_several_clusters_is_the_same(cuda):
    image = np.pad(scene(GREY)[0] // 2 + 100, 2)
    assert len(np.unique(gpuseg.kmeans(image, 4).labels[2:-2, 2:-2])) == 3
    check(gpuseg.kmeans, image, 4, foreground="auto")


@pytest.mark.parametrize(("shape", "m"), [(GREY, 2.0), (GREY, 1.5), (RGB, 2.0)])
def test_resident_fcm_is_within_rounding_of_the_cpu(cuda, shape, m):
    images, roi = scene(shape), np.tri(19, 23)
    result = gpuseg.fcm(cuda.asarray(images), 3, m, roi=roi)
    expected = gpuseg.fcm(images, 3, m, roi=roi, device="cpu")
    np.testing.assert_array_equal(result.labels.get(), expected.labels)
    np.testing.assert_allclose(result.centers.get(), expected.centers, atol=0.04)
    np.testing.assert_allclose(result.memberships().get(), expected.memberships(), atol=1e-3)


@pytest.mark.parametrize("shape", [GREY, RGB])
def test_resident_views_give_resident_results(cuda, shape):
    images = scene(shape)
    resident = cuda.asarray(images)
    result = gpuseg.kmeans(resident[:, ::-1, 1:], 3, foreground="center")
    expected = gpuseg.kmeans(images[:, ::-1, 1:], 3, foreground="center", device="cpu")
    assert all(isinstance(getattr(result, name), cuda.ndarray) for name in FIELDS)
    assert_same(result, expected)
    assert_same(result[1], expected[1])
    np.testing.assert_array_equal(result.quantized().get(), expected.quantized())
    np.testing.assert_array_equal(result.overlay(), expected.overlay())
    np.testing.assert_array_equal(resident.get(), images)


def test_another_librarys_array_arrives_by_dlpack(cuda):
    class Tensor:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    result = gpuseg.threshold(Tensor(cuda.asarray(scene(GREY))))
    expected = gpuseg.threshold(scene(GREY), device="cpu")
    assert_same(result, expected)
    np.testing.assert_array_equal(result.threshold.get(), expected.threshold)


@pytest.mark.parametrize("device_name", ["auto", "cpu", "cuda:0"])
@pytest.mark.parametrize("as_list", [False, True])
def test_results_return_to_the_second_gpu(emulator, device_name, as_list):
    import cupy

    with cupy.cuda.Device(1):
        images = cupy.asarray(scene(GREY))
    results = gpuseg.kmeans(list(images) if as_list else images, 3, foreground="auto", device=device_name)
    assert_same(results[1], gpuseg.kmeans(scene(GREY)[1], 3, foreground="auto", device="cpu"))
    assert results[1].mask.device.id == results[1].threshold.device.id == 1
    assert {number for _, number, _ in emulator.launches} == {"auto": {1}, "cpu": set()}.get(device_name, {0})
    assert cupy.cuda.Device().id == 0


@pytest.mark.parametrize("device_name", ["cuda", "cpu"])
@pytest.mark.parametrize("resident", [False, True])
def test_work_waits_for_the_callers_stream(cuda, monkeypatch, device_name, resident):
    monkeypatch.setenv("GPUSEG_THREADS", "4")
    monkeypatch.setattr(chunking, "MAX_UNCUT_PIXELS", 1 << 10)
    images = scene((8, 19, 23))
    expected = gpuseg.threshold(images, roi=images > 60, device="cpu")
    with cuda.cuda.Stream(non_blocking=True):
        copy = cuda.asarray(images)
        assert_same(
            gpuseg.threshold(copy if resident else images, roi=copy > 60, device=device_name), expected
        )


@pytest.fixture
def no_collector():
    """GPU memory must come back as each chunk ends, not when Python next looks for cycles."""
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("no_collector")
def test_a_long_batch_goes_through_in_pinned_chunks(emulator, monkeypatch):
    monkeypatch.setenv("GPUSEG_THREADS", "1")
    monkeypatch.setattr(device, "TRANSFER_PIXELS", 150_000)
    check(gpuseg.kmeans, scene((5, 257, 259)), 3)
    assert emulator.pinned >= 6 and emulator.peak < 5 * 257 * 259 * 2
    assert not any(emulator.allocations)


@pytest.mark.usefixtures("no_collector")
@pytest.mark.parametrize(
    ("shape", "limit"), [((12, 64, 64), 40_000), ((1, 300, 301), 60_000), ((1, 200, 201, 3), 300_000)]
)
def test_chunks_shrink_until_they_fit(emulator, monkeypatch, shape, limit):
    monkeypatch.setenv("GPUSEG_THREADS", "1")
    emulator.memory_limit = limit
    check(gpuseg.kmeans, scene(shape), 3)
    assert emulator.refusals


def test_no_memory_at_all_is_a_memory_error(emulator):
    emulator.memory_limit = 100
    with pytest.raises(MemoryError):
        gpuseg.threshold(scene(GREY), device="cuda")


def test_floats_sorted_in_pieces_give_the_same_bits(cuda, monkeypatch):
    monkeypatch.setattr(grey, "MAX_UNCUT_PIXELS", 200)
    check(gpuseg.kmeans, scene(GREY, np.float32)[0], 3)


def test_kernels_also_take_views_of_arrays_beyond_2_gb(emulator):
    emulator.wide_indices = True
    check(gpuseg.kmeans, scene(GREY), 3)
    check(gpuseg.kmeans, scene(RGB), 3)


def test_a_resident_result_can_be_pickled(cuda):
    result = gpuseg.kmeans(cuda.asarray(scene(GREY)), 3)
    copy = pickle.loads(pickle.dumps(result))
    assert_same(copy, gpuseg.kmeans(scene(GREY), 3, device="cpu"))
    np.testing.assert_array_equal(copy.quantized().get(), result.quantized().get())


def test_a_resident_batch_is_cleaned_in_chunks(cuda, monkeypatch):
    monkeypatch.setattr("gpuseg.backends.cuda.components.CHUNK_WORDS", 40)
    masks, options = scene((5, 19, 23)) > 160, {"fill_holes": True, "min_size": 3, "keep_largest": True}
    cleaned = gpuseg.clean(cuda.asarray(masks), **options)
    np.testing.assert_array_equal(cleaned.get(), gpuseg.clean(masks, **options))


def test_resident_images_give_the_same_model(cuda):
    images, roi = scene(RGB), np.tri(19, 23)
    expected = gpuseg.fit(images, k=3, roi=roi, device="cpu")
    assert gpuseg.fit(cuda.asarray(images), k=3, roi=roi).to_dict() == expected.to_dict()


def test_the_range_of_long_rows_is_found_in_parts(cuda):
    values = np.zeros((2, 300_001), np.float32)
    values[0, [5, -1]], values[1, [-1, 99_999, 7]] = (-1, 2), (-3, 4, 9)
    for xp in (np, cuda):
        ends = value_range.extremes(xp, xp.asarray(values), xp.asarray(values != 9))
        assert [end.tolist() for end in ends] == [[-1, -3], [2, 4]]
