"""Rules to machine code, by Numba."""

import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import codegen, compiler, event

from ...kernels.definition import Constants, Function, Kernel
from .. import notices
from ..binding import bind
from . import language
from .cache import KernelCache

# Rules allocate nothing, so there are no reference counts to get in the way of vectorising.
OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
LOOSE = {"reassoc", "contract", "arcp", "nsz", "nnan"}

kernel: Any = None  # what `drive` calls: set in each copy of it


def drive(first: int, last: int, parts: int, *args: Any) -> None:
    for task in range(first, last):
        kernel((task // parts, task % parts), *args)


class _Unoptimised(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass


class _Callee(compiler.Compiler):
    """A rule ends up inlined in `drive` and is optimised there. Doing so twice only slows a first run."""

    def __init__(self, typing: Any, target: Any, _library: Any, *more: Any) -> None:
        super().__init__(typing, target, _Unoptimised(target.codegen(), "rule"), *more)


@cache
def _source(path: str) -> bytes:
    return Path(path).read_bytes()


@cache
def compiled(kernel: Kernel, constants: Constants) -> Any:
    """`drive` for one kernel. It compiles, or loads from Numba's disk cache, at its first call."""
    njit: Any = numba.njit
    options = OPTIONS | {"fastmath": LOOSE if kernel.fastmath else False}
    functions: list[Function] = []

    def inline(function: Function) -> Any:
        functions.append(function)
        return njit(function, forceinline=True, no_cpython_wrapper=True, pipeline_class=_Callee, **options)

    driver = bind(
        drive, {"kernel": kernel.function, **language.NAMES, **dict(kernel.overrides + constants)}, inline
    )

    # Numba keys its cache and its symbols by name, and does not notice when a callee or a global changes.
    digest = hashlib.sha1(_source(language.__file__), usedforsecurity=False)
    for function in functions:
        settings = [value for value in function.__globals__.values() if isinstance(value, int | float | type)]
        digest.update(_source(function.__code__.co_filename) + repr(settings).encode())
    for function in functions:
        function.__qualname__ += f"_{digest.hexdigest()[:12]}"
    driver.__qualname__ = f"run_{functions[-1].__qualname__}"

    dispatcher = njit(driver, **options)
    with suppress(RuntimeError):  # no folder is writable: compile in each process
        dispatcher._cache = KernelCache(driver)
    return dispatcher


class _Announcer(event.Listener):
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__code__ is drive.__code__:
            notices.warn_once(notices.COMPILING_CPU, "compiling kernels for this CPU; later runs reuse them")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
