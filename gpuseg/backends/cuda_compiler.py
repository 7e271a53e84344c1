"""Rules to GPU code, by cupyx.jit. The only file that touches CuPy's private names.

`jit.rawkernel` takes no compiler options, and its default of fusing multiplies with adds would make results
differ from the CPU's. So this file takes the two steps of a rawkernel itself: transpile, then compile.
"""

from functools import cache
from typing import Any

import numpy as np
from cupy._core import core
from cupyx.jit import _compile, _cuda_types, _interface

from ..rules.team import Rule
from . import cuda_team, notices
from .binding import bind

# An array is (dtype, ndim, whether 32-bit indices reach all of it); a scalar is (dtype,).
Signature = tuple[tuple[Any, ...], ...]
Constants = tuple[tuple[str, Any], ...]


def transpile(rule: Rule, constants: Constants, signature: Signature) -> tuple[str, str, tuple[str, ...]]:
    """The kernel's name, its CUDA source and the options to compile it with."""
    names = {**cuda_team.NAMES, "LANES": vars(rule)["lanes"], **dict(constants)}
    kernel = bind(rule, names, lambda function: _interface._JitRawKernel(function, "cuda", True))
    types = [
        _cuda_types.CArray(dtype, shape[0], True, shape[1]) if shape else _cuda_types.Scalar(dtype)
        for dtype, *shape in signature
    ]
    result = _compile.transpile(kernel, ['extern "C"', "__global__"], "cuda", types, _cuda_types.void)
    arithmetic = "--use_fast_math" if vars(rule)["loose"] else "--fmad=false"
    # CuPy asserts at each `array[i]` that strides are canonical. On an axis of length 1 they need not be.
    return result.func_name, result.code, (*result.options, arithmetic, "-DNDEBUG")


@cache
def compiled(rule: Rule, constants: Constants, signature: Signature, device: int) -> Any:
    """The kernel, loaded on the current device, which is `device`. CuPy keeps the binary on disk."""
    name, source, options = transpile(rule, constants, signature)
    module = core.compile_with_cache(source=source, options=options, backend="nvrtc", log_stream=_Announcer())
    return module.get_function(name)


class _Announcer:
    """Stands for the compiler's log, to which CuPy writes only when its cache lacks the kernel."""

    def write(self, log: str) -> None:
        notices.say(notices.COMPILING_GPU, "compiling kernels for this GPU; later runs reuse them")


def describe(arg: Any) -> tuple[Any, ...]:
    """An argument's entry in a `Signature`."""
    if isinstance(arg, np.generic):
        return (arg.dtype,)
    assert arg.ndim and arg._c_contiguous, "kernels take scalars from the host, and contiguous arrays"
    return arg.dtype, arg.ndim, arg._index_32_bits
