"""The passes for which the CUDA backend has its own kernels, compared with NumPy."""

import threading

import numpy as np
import pytest

from gpuseg.backends import DeviceError, backend_named, backend_of, choose, describe_machine


@pytest.fixture
def gpu(cuda):
    return backend_named(choose("cuda", 1, "grey").device)


def noise(shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def shifted(cuda, array, offset):
    """`array` on the GPU, starting `offset` items into its allocation."""
    result = cuda.empty(array.size + offset, array.dtype)[offset:].reshape(array.shape)
    result.set(array)
    return result


def histograms(pixels, valid):
    bins = 256**pixels.itemsize
    return [np.bincount(row[keep], minlength=bins) for row, keep in zip(pixels, valid, strict=True)]


@pytest.mark.parametrize("offset", [0, 3])
@pytest.mark.parametrize("size", [1, 7, 8, 9, 15, 17, 1001, 8 * 1024 + 5, 70_001])
def test_bytes_are_counted_and_labelled_at_any_size_and_alignment(cuda, gpu, size, offset):
    pixels = noise((9 if size < 2000 else 2, size))
    centres = np.sort(np.random.default_rng(1).integers(0, 256, (len(pixels), 5)), axis=1).astype(float)
    n_clusters = np.arange(len(pixels), dtype=np.int32)[::-1] % 5 + 1
    resident, labels = shifted(cuda, pixels, offset), shifted(cuda, np.full_like(pixels, 99), offset)

    counts = gpu.count_levels(resident, None)
    gpu.label_levels(resident, gpu.put(centres), gpu.put(n_clusters), labels)

    np.testing.assert_array_equal(counts.get(), histograms(pixels, pixels >= 0))
    for row, centre, k, got in zip(pixels, centres, n_clusters, labels.get(), strict=True):
        np.testing.assert_array_equal(got, np.searchsorted((centre[1:k] + centre[: k - 1]) / 2, row))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("size", [1, 513, 100_001])
def test_levels_are_counted_in_every_window_and_past_16_bits(gpu, dtype, size):
    pixels = noise((3, size), dtype)
    pixels[1], pixels[2, ::2] = np.iinfo(dtype).max, 0
    valid = noise((3, size))[::-1] > 80
    for mask, kept in (None, pixels >= 0), (gpu.put(valid), valid):
        np.testing.assert_array_equal(gpu.count_levels(gpu.put(pixels), mask).get(), histograms(pixels, kept))


@pytest.mark.parametrize("long_row", [1, 1 << 19])
def test_rows_are_sorted_alone_or_together(gpu, monkeypatch, long_row):
    monkeypatch.setattr("gpuseg.backends.cuda.backend.LONG_ROW", long_row)
    values = np.random.default_rng(0).normal(size=(300, 11)).round(1).astype(np.float32)
    np.testing.assert_array_equal(gpu.sort_rows(gpu.put(values)).get(), np.sort(values))


@pytest.mark.parametrize("dtype", ["i2", "u2", "i4", "u4", "f4", "i8", "u8", "f8"])
def test_short_rows_of_any_type_are_sorted_over_its_whole_range(gpu, dtype):
    values = noise((3, 4100), np.dtype(f"u{dtype[1]}")).view(dtype)
    if values.dtype.kind == "f":
        values[np.isnan(values)] = 0
        values[:, :3] = np.inf, -np.inf, -0.0
    else:
        values[:, :2] = np.iinfo(dtype).max, np.iinfo(dtype).min
    np.testing.assert_array_equal(gpu.sort_rows(gpu.put(values)).get(), np.sort(values))


@pytest.mark.parametrize("rows", [4, 400])
def test_any_host_array_makes_the_round_trip(gpu, rows):
    array = noise((rows, 600), np.uint16).astype(">u2")[::-1, ::2]
    array.flags.writeable = False
    target = np.zeros((300, rows), np.int32).T
    gpu.store(target, gpu.put(array))
    np.testing.assert_array_equal(target, array)


def test_only_large_copies_go_through_pinned_buffers(emulator):
    gpu = backend_named("cuda:0")
    for size, buffers in (100, 0), (100_000, 2):
        gpu.store(np.empty(size, np.uint8), gpu.put(noise(size)))
        assert emulator.pinned == buffers


def test_an_axis_of_length_one_may_have_any_stride(cuda, gpu):
    pixels = noise((1, 5), np.uint16)
    counts = gpu.count_levels(gpu.put(cuda.asarray(pixels).T), None)
    assert counts.get().argmax(axis=1).tolist() == pixels[0].tolist()


def test_kernels_carry_no_assertion_that_such_strides_would_trip(emulator, tmp_path):
    from gpuseg.backends.cuda.histogram import histogram_bytes

    from .emulator import nvrtc

    number, arrays = (np.dtype("i4"),), [(np.dtype(kind), 1, True) for kind in ("u1", "u8")]
    signature = number, *arrays, number, (np.dtype("u4"), 2, True)
    assert b"__assertfail" not in nvrtc.cubin(histogram_bytes, (), signature, tmp_path)


def test_each_thread_has_its_own_stream_on_the_right_device(emulator, monkeypatch):
    monkeypatch.setenv("GPUSEG_THREADS", "3")
    gpu, together = backend_named("cuda:1"), threading.Barrier(3, timeout=60)

    def job(level):
        together.wait()
        assert gpu.count_levels(gpu.put(np.full((1, 9), level, np.uint8)), None).get()[0, level] == 9

    gpu.for_each_chunk(job, [10, 20, 30], resident=False)
    _, devices, streams = zip(*emulator.launches, strict=True)
    assert devices == (1, 1, 1) and len(set(streams)) == 3
    assert gpu.xp.cuda.Device().id == 0


def test_devices_are_found_and_named(emulator):
    import cupy

    assert describe_machine()["cuda:1"] == "Emulated GPU, 80 GiB"
    assert choose("auto", 1e4, "grey").device == "cpu"
    with cupy.cuda.Device(1):
        assert choose("cuda", 1, "grey").device == choose("auto", 1e13, "colour").device == "cuda:1"
        array = cupy.zeros(1)
    assert backend_of(array).name == "cuda:1"
    with pytest.raises(DeviceError, match=r"at most 'cuda:1'.*'cuda:2'"):
        choose("cuda:2", 1, "grey")
