"""Devices for tests. With no GPU, "cuda" is emulated; GPUSEG_TEST_GPU=1 insists on a real one."""

import importlib
import os
import pkgutil
import sys
from functools import cache

import pytest
from gpu.breakdowns import cause, eager_gpu, logged_warnings  # noqa: F401

from gpuseg.kernels.definition import Kernel

INSTALL = "GPU code is tested with CuPy and NVRTC, which need no GPU: pip install -e '.[test]'"
launched_by_workers = set()


@cache
def real_gpu():
    try:
        import cupy

        return cupy.cuda.runtime.getDeviceCount() > 0
    except (ImportError, RuntimeError):
        return False


def pytest_addoption(parser):
    parser.addoption("--images", help="a folder for the main job's test, in place of drawn pictures")
    parser.addoption("--no-pool", action="store_true", help="allocate each GPU array alone, for a sanitizer")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: uses the real GPU if there is one; follows from the fixtures")
    config.addinivalue_line("markers", "large: too big to emulate, so run on the CPU and real GPUs only")
    config.addinivalue_line("markers", "pool: needs the memory pool, which the sanitizers do without")
    if os.environ.get("GPUSEG_TEST_GPU") == "1" and not real_gpu():
        raise pytest.UsageError("GPUSEG_TEST_GPU=1, but CuPy finds no GPU; see `gpuseg info`")
    if config.getoption("no_pool") and real_gpu():
        # A stray index that stays within a block of the pool would go unseen.
        importlib.import_module("cupy").cuda.set_allocator(None)


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        too_big = metafunc.definition.get_closest_marker("large") and not real_gpu()
        metafunc.parametrize("device", ["cpu"] if too_big else ["cpu", "cuda"], indirect=True)


def pytest_itemcollected(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    on_gpu = "cuda" in item.fixturenames or parameters.get("device") == "cuda"
    if on_gpu and "emulator" not in item.fixturenames:
        item.add_marker("gpu")


def pytest_collection_modifyitems(items):
    def needs_gpu(item):
        return item.get_closest_marker("large") and "cuda" in item.fixturenames

    items[:] = [item for item in items if not needs_gpu(item) or real_gpu()]


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item):
    """After a fault on the GPU a process can never use it again, so xdist is made to start another."""
    if hasattr(item.config, "workerinput") and item.get_closest_marker("gpu") and real_gpu():
        try:
            importlib.import_module("cupy").cuda.runtime.deviceSynchronize()
        except RuntimeError:
            os._exit(1)


@pytest.fixture
def emulator(request, tmp_path_factory):
    """Two emulated GPUs, even beside a real one. Gives their `Machine`, with its limits and counters."""
    if sys.platform == "darwin":
        pytest.skip("CuPy and NVRTC are not made for macOS")
    try:
        from cupy.cuda import nvrtc

        nvrtc.getVersion()
    except (ImportError, RuntimeError, OSError) as error:
        pytest.fail(f"{INSTALL} ({error})", pytrace=False)
    from gpu.emulator import installed

    kept = getattr(request.config, "cache", None)
    with installed(kept.mkdir("cubins") if kept else tmp_path_factory.getbasetemp()) as machine:
        yield machine


@pytest.fixture
def cuda(request):
    """The `cupy` module, real or emulated, for making arrays on the GPU."""
    if not real_gpu():
        request.getfixturevalue("emulator")
    return importlib.import_module("cupy")


@pytest.fixture
def device(request):
    """Each of "cpu" and "cuda"."""
    if request.param == "cuda":
        request.getfixturevalue("cuda")
    return request.param


def all_kernels():
    for package in map(importlib.import_module, ("gpuseg.kernels", "gpuseg.backends")):
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not found.name.startswith("gpuseg.backends.cpu"):
                for kernel in vars(importlib.import_module(found.name)).values():
                    if isinstance(kernel, Kernel):
                        yield repr(kernel)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    launched_by_workers.update(getattr(node, "workeroutput", {}).get("launched", ()))


def pytest_sessionfinish(session):
    """A run of the whole suite fails if it left a kernel unemulated, and so uncompiled."""
    config, option = session.config, session.config.option
    launched = launched_by_workers | getattr(sys.modules.get("gpu.emulator"), "launched", set())
    if hasattr(config, "workeroutput"):
        config.workeroutput["launched"] = sorted(launched)
        return
    paths = {(config.invocation_params.dir / arg).resolve() for arg in config.args}
    whole = paths & {config.rootpath, config.rootpath / "tests"}
    narrowing = "keyword", "markexpr", "deselect", "ignore", "ignore_glob", "lf", "collectonly"
    if not whole or any(getattr(option, name, None) for name in narrowing) or not session.testscollected:
        return
    if session.exitstatus or sys.platform == "darwin" or real_gpu():
        return
    if missed := sorted(set(all_kernels()) - launched):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
        config.get_terminal_writer().line(f"\nFAILED: no test runs {', '.join(missed)} on the GPU", red=True)
