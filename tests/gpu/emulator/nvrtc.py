"""Compile a kernel for an H100 as `gpuseg.backends.cuda.compiler` would, with NVRTC and no driver."""

import atexit
import hashlib
import re
import tempfile
import threading
from contextlib import ExitStack
from functools import cache
from unittest import mock

import cupy
from cupy._core import core
from cupy.cuda import compiler, function

from gpuseg.backends.cuda import compiler as cuda_compiler

COMPILED = cuda_compiler.compiled.__wrapped__
COMPILE_WITH_CACHE = core.compile_with_cache
COMPILE_LOCK = threading.Lock()


class Module(function.Module):
    """Takes the place of the driver, which would load the binary."""

    def load(self, cubin):
        self.cubin = cubin

    def _set_mapping(self, mapping):
        pass

    def get_function(self, name):
        assert self.cubin.startswith(b"\x7fELF") and f".text.{name}\0".encode() in self.cubin
        return self.cubin


@cache
def header_folder(options):
    folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    atexit.register(folder.cleanup)
    return folder


def registers(binary):
    """How many registers each thread needs, from the binary's EIATTR_REGCOUNT record."""
    return max(count[0] for count in re.findall(rb"(?s)\x04\x2f\x08\x00..\0\0(.)\0\0\0", binary))


def cubin(kernel, constants, signature, folder):
    """The kernel's sm_90 binary. `folder` keeps binaries by their source, between runs."""

    def compile_once(source, options, log_stream, **rest):
        key = repr((source, options, rest, cupy.__version__, compiler._get_nvrtc_version()))
        path = folder / hashlib.sha256(key.encode()).hexdigest()
        module = Module()
        if path.exists():
            module.load(path.read_bytes())
        else:
            if compiler._get_nvrtc_version() >= (12, 8):  # Precompiled headers give the same binary sooner.
                options += ("--pch", f"--pch-dir={header_folder(options).name}", "--pch-messages=false")
            module.load(COMPILE_WITH_CACHE(source=source, options=options, **rest).cubin)
            draft = path.with_suffix(f".{threading.get_native_id()}")
            draft.write_bytes(module.cubin)
            draft.replace(path)
        return module

    # These answer all that CuPy would ask the driver, and keep it out of the user's own cache.
    answers = [
        (cupy._core, "_get_warpsize", lambda: 32),
        (cupy._core, "_full_mask", lambda: 0xFFFFFFFF),
        (compiler, "_get_arch", lambda: "90"),
        (compiler, "_get_arch_for_options_for_nvrtc", lambda arch=None: ("-arch=sm_90", "cubin")),
        (compiler, "_get_bool_env_variable", lambda name, default: name == "CUPY_CACHE_IN_MEMORY" or default),
        (function, "Module", Module),
        (cuda_compiler, "core", mock.Mock(compile_with_cache=compile_once)),
    ]
    with COMPILE_LOCK, ExitStack() as stack:
        for answer in answers:
            stack.enter_context(mock.patch.object(*answer))
        binary = COMPILED(kernel, constants, signature, 0)
    lanes = dict(constants).get("LANES", kernel.lanes)
    assert registers(binary) * lanes <= 1 << 16, "too many registers for one block to launch"
    return binary
