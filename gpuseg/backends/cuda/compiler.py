"""Compile kernels to GPU code with cupyx.jit. This is the only file that uses CuPy's private names.

`jit.rawkernel` takes no compiler options, and its default of fusing multiplies with adds would make results
differ from the CPU's. So this file takes the two steps of a rawkernel itself: transpile, then compile.
"""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from cupy._core import core
from cupyx.jit import _compile, _cuda_types, _interface

from ...kernels.definition import Constants, Function, Kernel
from ...kernels.language import Array
from .. import notices
from ..binding import bind
from . import language

# The types of a launch's arguments. An array's entry is (dtype, ndim, whether 32-bit indices reach all of
# it), and a scalar's is (dtype,).
Signature = tuple[tuple[Any, ...], ...]


def bind_for_gpu(kernel: Kernel, constants: Constants, wrap: Callable[[Function], Any]) -> Function:
    """The kernel's function, with the GPU's version of the kernel language and these constants in place."""
    names = {**language.NAMES, "LANES": kernel.lanes, **dict(kernel.overrides + constants)}
    return bind(kernel.function, names, wrap)


def transpile(kernel: Kernel, constants: Constants, signature: Signature) -> tuple[str, str, tuple[str, ...]]:
    """The kernel's name, its CUDA source and the options to compile it with."""
    function = bind_for_gpu(
        kernel, constants, lambda function: _interface._JitRawKernel(function, "cuda", True)
    )
    types = [
        _cuda_types.CArray(dtype, shape[0], True, shape[1]) if shape else _cuda_types.Scalar(dtype)
        for dtype, *shape in signature
    ]
    # CuPy sees `@kernel` in the source, and warns that it will not apply it.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Decorator kernel", RuntimeWarning)
        result = _compile.transpile(function, ['extern "C"', "__global__"], "cuda", types, _cuda_types.void)
    arithmetic = "--use_fast_math" if kernel.fastmath else "--fmad=false"
    # NDEBUG removes CuPy's assertion, at each `array[i]`, that the strides are those of C order. A contiguous
    # array can fail it, since an axis of length 1 may have any stride.
    return result.func_name, result.code, (*result.options, arithmetic, "-DNDEBUG")


@cache
def compiled(kernel: Kernel, constants: Constants, signature: Signature, device: int) -> Any:
    """The kernel, loaded on the current device. `device` must be its number, and only keys this cache.

    CuPy keeps the binary on disk for later processes.
    """
    name, source, options = transpile(kernel, constants, signature)
    log = _CompilationNotifier()
    module = core.compile_with_cache(source=source, options=options, backend="nvrtc", log_stream=log)
    return module.get_function(name)


class _CompilationNotifier:
    """Tells the user of a compilation. It poses as the log, to which CuPy writes only when it compiles."""

    def write(self, log: str) -> None:
        notices.warn_once(notices.COMPILING_GPU, "compiling kernels for this GPU; later runs reuse them")


def signature_entry(arg: Array | np.generic) -> tuple[Any, ...]:
    """An argument's entry in a `Signature`."""
    if isinstance(arg, np.generic):
        return (arg.dtype,)
    assert arg.ndim and arg._c_contiguous, "kernels take scalars from the host, and contiguous arrays"
    return arg.dtype, arg.ndim, arg._index_32_bits
