"""Rules to GPU code, by cupyx.jit. The only file that touches CuPy's private names.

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
from .. import notices
from ..binding import bind
from . import language

# An array is (dtype, ndim, whether 32-bit indices reach all of it); a scalar is (dtype,).
Signature = tuple[tuple[Any, ...], ...]


def bound(kernel: Kernel, constants: Constants, wrap: Callable[[Function], Any]) -> Function:
    """The kernel's function, with the GPU's language and these constants in place."""
    names = {**language.NAMES, "LANES": kernel.lanes, **dict(kernel.overrides + constants)}
    return bind(kernel.function, names, wrap)


def transpile(kernel: Kernel, constants: Constants, signature: Signature) -> tuple[str, str, tuple[str, ...]]:
    """The kernel's name, its CUDA source and the options to compile it with."""
    function = bound(kernel, constants, lambda function: _interface._JitRawKernel(function, "cuda", True))
    types = [
        _cuda_types.CArray(dtype, shape[0], True, shape[1]) if shape else _cuda_types.Scalar(dtype)
        for dtype, *shape in signature
    ]
    with warnings.catch_warnings():  # CuPy reads `@kernel` in the source, and warns that it will not apply it
        warnings.filterwarnings("ignore", "Decorator kernel", RuntimeWarning)
        result = _compile.transpile(function, ['extern "C"', "__global__"], "cuda", types, _cuda_types.void)
    arithmetic = "--use_fast_math" if kernel.fastmath else "--fmad=false"
    # CuPy asserts at each `array[i]` that strides are canonical. On an axis of length 1 they need not be.
    return result.func_name, result.code, (*result.options, arithmetic, "-DNDEBUG")


@cache
def compiled(kernel: Kernel, constants: Constants, signature: Signature, device: int) -> Any:
    """The kernel, loaded on the current device, which is `device`. CuPy keeps the binary on disk."""
    name, source, options = transpile(kernel, constants, signature)
    module = core.compile_with_cache(source=source, options=options, backend="nvrtc", log_stream=_Announcer())
    return module.get_function(name)


class _Announcer:
    """Stands for the compiler's log, to which CuPy writes only when its cache lacks the kernel."""

    def write(self, log: str) -> None:
        notices.warn_once(notices.COMPILING_GPU, "compiling kernels for this GPU; later runs reuse them")


def describe(arg: Any) -> tuple[Any, ...]:
    """An argument's entry in a `Signature`."""
    if isinstance(arg, np.generic):
        return (arg.dtype,)
    assert arg.ndim and arg._c_contiguous, "kernels take scalars from the host, and contiguous arrays"
    return arg.dtype, arg.ndim, arg._index_32_bits
