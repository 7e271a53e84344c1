"""When a GPU is present but unusable, "auto" warns once and uses the CPU, and "cuda" raises an error."""

import logging

import numpy as np
import pytest

import gpuseg
from gpuseg.backends import choose, describe_machine, gpu_cache, notices, selection

from .breakdowns import BUSY

IMAGES = np.random.default_rng(0).integers(0, 256, (4, 24, 32), np.uint8)


def test_the_library_goes_on_with_the_cpu_and_says_why_once(cause, logged_warnings):
    expected = gpuseg.kmeans(IMAGES, 3, device="cpu")
    for _ in range(2):
        np.testing.assert_array_equal(gpuseg.kmeans(IMAGES, 3).labels, expected.labels)
    [line] = logged_warnings()
    assert line.startswith("using the CPU, since cuda:0 ") and cause in line and "\n" not in line


def test_a_gpu_that_was_asked_for_is_a_device_error(cause, logged_warnings):
    with pytest.raises(gpuseg.DeviceError) as caught:
        gpuseg.kmeans(IMAGES, 3, device="cuda")
    assert cause in str(caught.value) and not logged_warnings()


def test_a_working_gpu_is_probed_once_and_in_silence(eager_gpu, logged_warnings):
    for _ in range(2):
        assert choose("auto", 1e6, "grey").device == "cuda:0"
    assert [kernel.name for kernel, *_ in eager_gpu.launches] == ["count_lanes"] and not logged_warnings()


def test_info_tells_which_gpus_cannot_be_used(eager_gpu):
    eager_gpu.fault = BUSY
    assert describe_machine()["cuda:1"].startswith(
        "Emulated GPU, 80 GiB; cuda:1 cannot be used: cudaErrorDevices"
    )


@pytest.mark.parametrize(
    "method",
    [
        lambda **keywords: gpuseg.adaptive_kmeans(IMAGES, **keywords).mask,
        lambda **keywords: gpuseg.subject(IMAGES, **keywords).mask,
        lambda **keywords: gpuseg.smooth(IMAGES, 1, **keywords),
        lambda **keywords: gpuseg.mammogram(IMAGES[0], pixel_size=1, **keywords).breast,
    ],
)
def test_every_kind_of_method_survives_a_fault(eager_gpu, logged_warnings, method):
    choose("cuda", 0, "grey")
    eager_gpu.fault_after = len(eager_gpu.launches) + 1
    np.testing.assert_array_equal(method(), method(device="cpu"))
    assert len(logged_warnings()) == 1


def test_images_that_the_gpu_had_finished_count_once(eager_gpu, monkeypatch, logged_warnings):
    monkeypatch.setattr("gpuseg.backends.cuda.device.TRANSFER_PIXELS", IMAGES[0].size)
    eager_gpu.fault_after = 4  # the probe, and a histogram for each image
    assert gpuseg.fit(IMAGES, k=3).to_dict() == gpuseg.fit(IMAGES, k=3, device="cpu").to_dict()
    assert len(logged_warnings()) == 1


@pytest.mark.parametrize("bands_before", [None, 1])
def test_a_picture_read_on_demand_survives_a_fault(
    eager_gpu, monkeypatch, tmp_path, logged_warnings, bands_before
):
    monkeypatch.setattr("gpuseg.core.chunking.MAX_UNCUT_PIXELS", 1000)
    image = IMAGES.reshape(-1, 32)
    np.save(tmp_path / "a.npy", image)
    eager_gpu.fault_after = None if bands_before else 2
    bands = gpuseg.threshold(gpuseg.read(tmp_path / "a.npy", lazy=True)).bands()
    first = next(bands)
    eager_gpu.fault_after = 0
    masks = [mask for _, _, mask in (first, *bands)]
    np.testing.assert_array_equal(np.concatenate(masks), gpuseg.threshold(image, device="cpu").mask)
    assert len(masks) > 1 and len(logged_warnings()) == 1


def test_a_gpu_that_was_full_is_used_again_once_it_has_room(eager_gpu):
    choose("cuda", 0, "grey")
    room, eager_gpu.memory_limit = eager_gpu.memory_limit, 1000
    assert choose("auto", 1e6, "grey") == ("cpu", "cuda:0 has too little free memory")
    eager_gpu.memory_limit = room
    assert choose("auto", 1e6, "grey").device == "cuda:0"


def test_pixels_on_a_broken_gpu_are_a_device_error(emulator):
    import cupy

    images, emulator.fault_after = cupy.asarray(IMAGES), 1
    with pytest.raises(gpuseg.DeviceError, match="cudaErrorIllegalAddress"):
        gpuseg.threshold(images)


def test_an_error_from_elsewhere_is_not_blamed_on_the_gpu(emulator):
    with pytest.raises(RuntimeError) as caught, selection.backend_named("cuda:0").current():
        raise RuntimeError("a codec has failed")
    assert caught.type is RuntimeError


def test_auto_counts_the_compiling_of_a_first_run(emulator, monkeypatch, tmp_path):
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("GPUSEG_THREADS", "1")
    monkeypatch.setattr(gpu_cache, "_used", set())
    five_seconds = {work: 5 * rate for work, rate in selection.CPU_THREAD_RATE.items()}
    device, reason = choose("auto", five_seconds["grey"], "grey")
    assert device == "cpu" and "compiled" in reason
    assert choose("auto", 100 * five_seconds["grey"], "grey").device == "cuda:0"
    gpuseg.threshold(IMAGES, device="cuda")
    gpu_cache._used.clear()  # as in the next process
    assert choose("auto", five_seconds["grey"], "grey").device == "cuda:0"
    assert choose("auto", five_seconds["colour"], "colour").device == "cpu"


def test_gpu_compiling_is_announced_only_when_the_cache_lacks_a_kernel(emulator, monkeypatch, tmp_path):
    from unittest import mock

    from gpuseg.backends.cuda import compiler as cuda_compiler
    from gpuseg.backends.cuda import probe

    from .emulator import nvrtc

    compiler, folder = nvrtc.compiler, str(tmp_path)
    monkeypatch.setattr(compiler, "_kernel_cache_backend", type(compiler._kernel_cache_backend)(folder))
    monkeypatch.setattr(compiler, "_get_arch", lambda: "90")
    monkeypatch.setattr(compiler, "_get_arch_for_options_for_nvrtc", lambda *_: ("-arch=sm_90", "cubin"))
    monkeypatch.setattr(nvrtc.function, "Module", nvrtc.Module)
    signature = (np.dtype("i4"),), (np.dtype("i4"), 1, True)
    assert cuda_compiler.core.compile_with_cache is nvrtc.COMPILE_WITH_CACHE
    with mock.patch.multiple(nvrtc.cupy._core, _get_warpsize=lambda: 32, _full_mask=lambda: 0xFFFFFFFF):
        for topics in [notices.COMPILING_GPU], []:
            with notices.recording() as recorded:
                nvrtc.COMPILED(probe.count_lanes, (), signature, 0)
            assert list(recorded) == topics


def test_a_notice_is_one_warning_however_often_it_is_issued(monkeypatch, caplog):
    monkeypatch.setattr(notices, "_shown", {})
    notices.warn_once(notices.COMPILING_GPU, "100% first")
    notices.relay({notices.COMPILING_GPU: "again"})
    assert caplog.record_tuples == [("gpuseg", logging.WARNING, "100% first")]
