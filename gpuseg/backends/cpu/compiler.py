"""Compile kernels to machine code with Numba.

Each kernel is inlined into its own copy of `run_tasks`, the loop that calls it. Compiled code is kept on disk
in one of two ways: `numba_internals` starts faster but is used only on the releases of Numba that it was
tested with, and `public_cache` works on every release.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.extending import is_jitted

from ...kernels.definition import Constants, Function, Kernel
from .. import notices
from ..binding import bind
from . import language, public_cache, vectors

# Add a release here once tests/methods/test_kernel_cache.py passes with it added.
RELEASES_WITH_TESTED_INTERNALS = {(0, 68)}
USE_INTERNALS = numba.version_info.short in RELEASES_WITH_TESTED_INTERNALS

# LLVM's fast-math flags for a kernel that is declared `fastmath`. They leave infinities and libm exact.
FASTMATH_FLAGS = ("reassoc", "contract", "arcp", "nsz", "nnan")

kernel_function: Any = None  # `compiled` sets this in each copy of `run_tasks`.


def run_tasks(first: int, stop: int, parts: int, *args: Any) -> None:
    """Run the kernel for a range of tasks. Task number `problem * parts + part` is that part of the grid."""
    for task in range(first, stop):
        kernel_function((task // parts, task % parts), *args)


@cache
def compiled(kernel: Kernel, constants: Constants) -> Callable[..., None]:
    """`run_tasks` for one kernel. It is compiled, or loaded from disk, when it meets new argument types."""
    njit: Any = numba.njit
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    options["fastmath"] = set(FASTMATH_FLAGS) if kernel.fastmath else False
    callee_options: dict[str, Any] = {"forceinline": True}
    with_disk_cache: Callable[[Function, dict[str, Any]], Function] = public_cache.CachedFunction
    if USE_INTERNALS:
        from . import numba_internals

        options |= numba_internals.OPTIONS
        callee_options |= numba_internals.CALLEE_OPTIONS
        with_disk_cache = numba_internals.cached_function

    callees: list[Function] = []  # The kernel itself comes last.

    def compile_callee(function: Function) -> Any:
        callees.append(function)
        return njit(function, **options, **callee_options)

    replaced = {"kernel_function": kernel.function, **language.NAMES, **dict(kernel.overrides + constants)}
    loop = bind(run_tasks, replaced, compile_callee)

    # Numba names its cache files and its symbols after the function, and does not notice when a callee or a
    # global changes. So every name gets a digest of all that the machine code depends on.
    digest = _digest(callees, [kernel.fastmath, *options, *callee_options])
    for function in callees:
        function.__qualname__ += f"_{digest}"
    loop.__qualname__ = f"run_{callees[-1].__qualname__}"
    return with_disk_cache(loop, options)


def _digest(functions: list[Function], settings: list[object]) -> str:
    """A hash of the functions' source files, of every global that they read, and of the settings."""
    intrinsics = _source(language.__file__) + _source(vectors.__file__)
    digest = hashlib.sha1(intrinsics + repr(settings).encode(), usedforsecurity=False)
    for function in functions:
        read = {name: _fingerprint(value) for name, value in function.__globals__.items()}
        digest.update(_source(function.__code__.co_filename) + repr((_identify(function), read)).encode())
    return digest.hexdigest()[:12]


def _identify(function: Function) -> tuple[str, str, int]:
    return function.__module__, function.__name__, function.__code__.co_firstlineno


def _fingerprint(value: Any) -> object:
    """What tells the value of a global from other values, and has the same `repr` in every process."""
    if is_jitted(value):
        return _identify(value.py_func)
    if isinstance(value, np.ndarray | np.generic):  # Their `repr` is rounded, and depends on print options.
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, tuple):
        return tuple(map(_fingerprint, value))
    return value


@cache
def _source(path: str) -> bytes:
    return Path(path).read_bytes()


class _CompilationNotifier(event.Listener):
    """Tells the user when Numba starts to compile a kernel, which it does only if its cache lacks it."""

    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__code__ is run_tasks.__code__:
            notices.warn_once(notices.COMPILING_CPU, "compiling kernels for this CPU; later runs reuse them")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationNotifier())
