"""An emulated GPU, on which `gpuseg.backends.cuda` runs unchanged.

The modules `arrays` and `hardware` take the place of CuPy. Every kernel that is launched is compiled for an
H100 by `nvrtc`, which shows that the real compilers accept it. Its Python source is then interpreted by
`kernels` and `expressions`, on the threads and memory of `lanes`, which detect races and indices out of
bounds.
"""

import sys
from contextlib import contextmanager
from functools import cache, partial
from unittest import mock

import numpy as np

from gpuseg.backends import gpu_cache, selection
from gpuseg.backends.cuda import compiler, context
from gpuseg.backends.cuda import device as cuda_device

from . import arrays, hardware, nvrtc
from .arrays import cupy
from .hardware import StreamFault, machine
from .kernels import EmulatedKernel
from .lanes import KernelFault

__all__ = ["KernelFault", "StreamFault", "cupy", "installed", "launched", "machine"]

launched = set()  # the full name of every kernel that has run in this process


@cache
def build(folder, kernel, constants, signature):
    nvrtc.cubin(kernel, constants, signature, folder)
    return EmulatedKernel(kernel, constants, signature)


def compiled(folder, kernel, constants, signature, device):
    """Takes the place of `compiler.compiled`. Its launch checks what the driver would check."""
    emulated = build(folder, kernel, constants, signature)

    def launch(grid, block, args):
        assert all(type(n) is int for n in (*grid, *block)) and grid[1:] == block[1:] == (1, 1)
        assert 0 < grid[0] < 1 << 31 and 0 < block[0] <= 1024 and block[0] % 32 == 0
        assert device == hardware.Device().id, "a kernel is launched while another device is current"
        for i, (arg, entry) in enumerate(zip(args, signature, strict=True)):
            if len(entry) == 1:
                assert isinstance(arg, np.generic), f"argument {i} must be a NumPy scalar"
                continue
            assert arg.data.ptr % arg.itemsize == 0 or not arg.size, f"argument {i} is misaligned"
            arg._memory.use(write=i in emulated.written)
        launched.add(repr(kernel))
        machine.launches.append((kernel, device, hardware.get_current_stream()))
        emulated(grid[0], block[0], [getattr(arg, "_host", arg) for arg in args])

    return launch


def swap_modules(modules):
    """Replace modules wherever gpuseg can reach them, and forget the devices that it has found."""
    for old, new in modules.items():
        sys.modules[old.__name__] = new
    for name, module in list(sys.modules.items()):
        # The kernel language keeps the real CuPy, since its names go to the real transpiler.
        if name.startswith("gpuseg.") and name != "gpuseg.backends.cuda.language":
            found = {key: value for key, value in vars(module).items() if type(value) is type(sys)}
            vars(module).update({key: modules[value] for key, value in found.items() if value in modules})
    cuda_device.CudaDevice.xp = sys.modules["cupy"]
    selection._look_for_gpus.cache_clear()
    selection.backend_named.cache_clear()


@contextmanager
def installed(folder):
    """Give gpuseg two emulated GPUs. `folder` keeps compiled kernels between runs."""
    machine.reset()
    with (
        mock.patch.object(compiler, "compiled", partial(compiled, folder)),
        mock.patch.object(selection, "_cuda_pids", set()),
        # The GPUs count as probed already, so no probe is among the launches that tests count.
        mock.patch.multiple(selection, _in_use={}, _probed={"cuda:0", "cuda:1"}, _excluded={}),
        mock.patch.object(gpu_cache, "_used", set(selection.GPU_RATE)),
        mock.patch.object(context, "has_context", lambda number: number in machine.opened),
    ):
        swap_modules(arrays.MODULES)
        try:
            yield machine
        finally:
            swap_modules({new: old for old, new in arrays.MODULES.items()})
