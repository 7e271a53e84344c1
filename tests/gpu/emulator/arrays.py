"""CuPy's arrays and functions, computed by NumPy and SciPy, and refusing whatever CuPy refuses."""

import inspect
import re
from functools import cache
from types import ModuleType, SimpleNamespace

import cupy as real
import cupyx as real_x
import cupyx.scipy.ndimage as real_ndimage
import numpy as np
import scipy.ndimage

from . import hardware
from .hardware import Allocation, Device, get_current_stream, machine
from .lanes import uninitialised

CUDA = 2  # the device type in DLPack
# The functions whose first argument may be a tuple of numbers.
FROM_SHAPES = {"zeros", "ones", "full", "empty", "indices", "result_type", "broadcast_shapes"}
IN_PLACE = {"copyto", "put", "putmask", "place", "fill_diagonal", "fill", "sort", "partition", "at"}


class ndarray:
    """An array on an emulated GPU: `_host` holds its values, and `_memory` is its `Allocation`."""

    __hash__ = None

    def __init__(self, host, memory=None):
        if host.dtype.char not in "?bBhHiIlLqQefdFD" or not host.dtype.isnative:
            raise ValueError(f"Unsupported dtype {host.dtype}")
        self._host = host
        self._memory = memory or Allocation(host.nbytes)

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        original = getattr(real.ndarray, name)
        if name in ("shape", "dtype", "ndim", "size", "itemsize", "nbytes", "strides", "flags"):
            return getattr(self._host, name)
        if not callable(original):
            return call(lambda host: getattr(host, name), (self,), {})
        function = restricted_to(original, getattr(np.ndarray, name))
        return lambda *args, **keywords: function(self, *args, **keywords)

    device = property(lambda self: Device(self._memory.number))
    data = property(lambda self: SimpleNamespace(ptr=self._host.ctypes.data))
    _c_contiguous = property(lambda self: self._host.flags.c_contiguous)
    _index_32_bits = property(lambda self: not machine.wide_indices)

    def __repr__(self):
        return f"emulated {self._host!r}"

    def __reduce__(self):
        return array, (self.get(),)

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key):
        key = key if isinstance(key, tuple) else (key,)
        key = key if any(part is ... for part in key) else (*key, ...)  # one element is a view too
        inputs = [self]
        result = self._host[unwrap(key, inputs, hosts=True)]
        if owner(result) is owner(self._host):
            return ndarray(result, self._memory)
        return wrap(np.array(result, order="C"), record_reads(inputs))

    def __setitem__(self, key, value):
        if isinstance(value, list | tuple):
            raise TypeError("an array on the GPU cannot be filled from a list")
        inputs = []
        self._host[unwrap(key, inputs, hosts=True)] = unwrap(value, inputs)
        record_reads(inputs)
        self._memory.use(write=True)

    def get(self, stream=None, order="C", out=None, blocking=True):
        assert stream is None and blocking, "the emulator only knows blocking copies on the current stream"
        with self.device:
            self._memory.use()
            get_current_stream().synchronize()
        if out is None:
            return np.array(self._host, order=order)
        self._match(out)
        if not (out.flags.c_contiguous or out.flags.f_contiguous):
            raise RuntimeError("`out` cannot be specified when copying to non-contiguous ndarray")
        out[...] = self._host
        return out

    def set(self, arr, stream=None):
        assert stream is None, "the emulator only knows copies on the current stream"
        self._match(arr)
        if not (self.flags.c_contiguous or self.flags.f_contiguous):
            raise RuntimeError("Cannot set to non-contiguous array")
        self._memory.use(write=True)
        self._host[...] = arr
        machine.uploads.append(arr.nbytes)

    def _match(self, host):
        if not isinstance(host, np.ndarray) or host.dtype != self.dtype:
            raise TypeError(f"expected a numpy.ndarray of {self.dtype}")
        if host.shape != self.shape:
            raise ValueError(f"Shape mismatch: {host.shape} and {self.shape}")

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")

    def __array_ufunc__(self, ufunc, method, *args, **keywords):
        return getattr(getattr(cupy, ufunc.__name__), method)(*args, **keywords)

    def __array_function__(self, function, types, args, keywords):
        return getattr(cupy, function.__name__)(*args, **keywords)

    def __dlpack_device__(self):
        return CUDA, self._memory.number

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        return self  # NumPy refuses this, as it refuses a capsule of GPU memory


def add_special_methods():
    def operator(name):
        def method(self, *args):
            if any(isinstance(arg, list | tuple) for arg in args):
                raise TypeError(f"Unsupported type {type(args[0])}")
            return call(getattr(np.ndarray, name), (self, *args), {})

        return method

    def conversion(name):
        return lambda self, *args: getattr(self.get(), name)(*args)

    binary = "add sub mul truediv floordiv mod pow and or xor lshift rshift matmul divmod"
    names = [side + name for name in binary.split() for side in ("", "r", "i")]
    names += ["lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert"]
    for make, group in (operator, names), (conversion, ["bool", "int", "float", "index", "format"]):
        for name in map("__{}__".format, group):
            if hasattr(real.ndarray, name):
                setattr(ndarray, name, make(name))


def owner(host):
    """The NumPy array that owns the memory of a view."""
    while isinstance(getattr(host, "base", None), np.ndarray):
        host = host.base
    return host


def unwrap(x, inputs, hosts=False):
    """`x` for NumPy. The device arrays in it are added to `inputs`."""
    if isinstance(x, ndarray):
        inputs.append(x)
        return x._host
    if isinstance(x, np.ndarray) and not hosts:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    return type(x)(unwrap(item, inputs, hosts) for item in x) if type(x) in (list, tuple) else x


def record_reads(inputs):
    """Record that the current stream reads these arrays."""
    for array in inputs:
        array._memory.use()
    return inputs


def wrap(result, inputs):
    """A result of NumPy as device arrays. A view of one of the `inputs` shares its allocation."""
    if isinstance(result, list | tuple):
        return tuple(wrap(item, inputs) for item in result)
    if not isinstance(result, np.ndarray | np.generic):
        return result
    for array in inputs:
        if result is array._host:
            return array
        if owner(result) is owner(array._host):
            return ndarray(result, array._memory)
    record_reads(inputs)
    array = ndarray(np.asarray(result))
    array._memory.use(write=True)
    return array


def call(function, args, keywords):
    """Call a NumPy function on device arrays, and record what it reads and writes."""
    inputs = []
    hosts = unwrap(args, inputs)
    with np.errstate(all="ignore"):
        result = function(*hosts, **{name: unwrap(value, inputs) for name, value in keywords.items()})
    name = function.__name__
    in_place = (name in IN_PLACE and result is None) or (name.startswith("__i") and result is hosts[0])
    target = args[0] if in_place else keywords.get("out", keywords.get("output"))
    if isinstance(target, ndarray):
        record_reads(inputs)
        target._memory.use(write=True)
    return wrap(result, inputs)


def keywords_of(original):
    if isinstance(original, real.ufunc):
        return {"out", "dtype", "casting"}
    try:
        return set(inspect.signature(original).parameters)
    except ValueError:  # compiled by Cython, which puts the signature in the docstring
        return set(re.findall(r"(\w+)[=,)]", original.__doc__.splitlines()[0]))


@cache
def restricted_to(original, function):
    """`function`, for the arguments that CuPy's `original` accepts."""
    known = keywords_of(original)

    def checked(*args, **keywords):
        if (unknown := keywords.keys() - known) and "kwargs" not in known:
            raise TypeError(f"CuPy's {function.__name__} does not take {unknown}")
        if original is real.ndarray.sort and not args[0].flags.c_contiguous:
            raise NotImplementedError("Sorting non-contiguous array is not supported.")
        for arg in args if isinstance(original, real.ufunc) else args[:1]:
            if isinstance(arg, list | tuple) and function.__name__ not in FROM_SHAPES:
                unwrap(arg, inputs := [])
                if not inputs or isinstance(original, real.ufunc):
                    raise TypeError(f"Unsupported type {type(arg)}")
        return call(function, args, keywords)

    checked.__call__ = checked
    if isinstance(original, real.ufunc):  # CuPy has these for a few ufuncs only
        scatters = ("add", "subtract", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor")
        if function.__name__ in scatters:
            checked.at = lambda *args: scatter(function, *args)
        checked.outer = lambda *args: call(function.outer, args, {})
    return checked


def scatter(ufunc, target, *args):
    if target.dtype.name not in ("int32", "uint32", "uint64", "float32", "float64"):
        raise TypeError(f"cupy.{ufunc.__name__}.at does not support {target.dtype}")
    call(ufunc.at, (target, *args), {})


def array(obj, dtype=None, copy=True, order="K"):
    if isinstance(obj, ndarray):
        return call(np.array, (obj, dtype), {"copy": copy or None, "order": order})
    inputs = []
    host = np.array(unwrap(obj, inputs, hosts=True), dtype, order=order)
    if not inputs:
        machine.uploads.append(host.nbytes)
    return wrap(host.astype(host.dtype.newbyteorder("="), copy=False), inputs)


def empty(shape, dtype=float, order="C"):
    return ndarray(uninitialised(shape, dtype, order))


def empty_like(prototype, dtype=None, *, shape=None):
    return ndarray(uninitialised(prototype.shape if shape is None else shape, dtype or prototype.dtype))


def empty_pinned(shape, dtype=float, order="C"):
    machine.pinned += 1
    return uninitialised(shape, dtype, order)


def from_dlpack(array):
    if array.__dlpack_device__()[0] != CUDA:
        raise TypeError("CuPy cannot import host memory by DLPack")
    source = array.__dlpack__(stream=1)
    return ndarray(source._host.view(), source._memory)


def stand_in(original, source=None, **own):
    """A module with the names of `original`: those in `own`, and the functions of `source`."""

    def find(name):
        value = getattr(original, name)
        if value is getattr(np, name, None) or isinstance(value, str | type):  # dtypes, constants, errors
            return value
        if not callable(getattr(source, name, None)):
            raise AttributeError(f"the emulator lacks {original.__name__}.{name}")
        return restricted_to(value, getattr(source, name))

    assert all(hasattr(original, name) for name in own)
    module = ModuleType(original.__name__)
    vars(module).update(own, __getattr__=find, __spec__=original.__spec__, __path__=[])
    MODULES[original] = module
    return module


add_special_methods()
MODULES = {}
cupy = stand_in(
    real,
    np,
    ndarray=ndarray,
    array=array,
    asarray=lambda a, dtype=None, order="K": array(a, dtype, False, order),
    asnumpy=lambda a: a.get() if isinstance(a, ndarray) else np.asarray(a),
    empty=empty,
    empty_like=empty_like,
    from_dlpack=from_dlpack,
    get_array_module=lambda *args: cupy if any(isinstance(arg, ndarray) for arg in args) else np,
    get_default_memory_pool=hardware.Pool,
    get_default_pinned_memory_pool=lambda: SimpleNamespace(free_all_blocks=lambda: None),
    cuda=stand_in(
        real.cuda,
        Device=Device,
        Stream=hardware.Stream,
        get_current_stream=get_current_stream,
        memory=real.cuda.memory,
        runtime=hardware.runtime,
    ),
)
cupyx = stand_in(
    real_x,
    jit=real_x.jit,
    empty_pinned=empty_pinned,
    scipy=stand_in(real_x.scipy, ndimage=stand_in(real_ndimage, scipy.ndimage)),
)
