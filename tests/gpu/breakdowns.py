"""Fixtures for the ways in which a GPU can be present but unusable."""

import pytest

from gpuseg.backends import install_advice, notices, selection

BUSY, FULL = 46, 2  # CUDA's error codes
V100 = install_advice.Card("Tesla V100", 7.0, 580)


@pytest.fixture
def eager_gpu(emulator, monkeypatch):
    """An emulated GPU that has not been probed yet, and that "auto" prefers for any work."""
    monkeypatch.setattr(selection, "CPU_MEMORY_RATE", 1e-3)
    selection._probed.clear()
    return emulator


@pytest.fixture
def logged_warnings(monkeypatch, caplog):
    """Call it for the library's warnings so far, other than those of compiling."""
    monkeypatch.setattr(notices, "_shown", {})
    return lambda: [text for text in caplog.messages if not text.startswith("compiling")]


def fail_to_compile(monkeypatch, kind):
    from cupy.cuda.compiler import CompileException

    from gpuseg.backends.cuda import compiler

    def refuse(*_):
        raise CompileException("nvrtc: error: invalid value for\n--gpu-architecture", "", "", ())

    inside_cupy = {"__name__": "cupy._environment"}
    exec("def search(*_): raise RuntimeError('Failed to find CUDA headers.')", inside_cupy)
    monkeypatch.setattr(compiler, "compiled", refuse if kind == "card" else inside_cupy["search"])


@pytest.fixture(params=["card", "headers", "busy", "no context", "no memory", "mid-run"])
def cause(request, eager_gpu, monkeypatch):
    """Breaks the GPU in one way, and gives text that the message to the user must contain."""
    monkeypatch.setattr(install_advice, "cards", lambda: (V100,))
    monkeypatch.setattr(install_advice, "installed_cuda_versions", lambda: [13])
    if request.param in ("card", "headers"):
        fail_to_compile(monkeypatch, request.param)
        return "uninstall cupy-cuda13x and install gpuseg with the extra [cuda12]"
    if request.param == "mid-run":
        eager_gpu.fault_after = 2
        return "cudaErrorIllegalAddress"
    if request.param == "no memory":
        eager_gpu.memory_limit = 0
    else:
        eager_gpu.fault = BUSY if request.param == "busy" else FULL
    return "busy or unavailable" if request.param == "busy" else "too little free memory"
