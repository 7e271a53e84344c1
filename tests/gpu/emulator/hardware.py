"""Two emulated GPUs: their memory, their streams and which of them a thread is using."""

import itertools
import threading
from types import SimpleNamespace

from cupy.cuda.memory import OutOfMemoryError
from cupy.cuda.runtime import CUDARuntimeError

TOTAL_MEMORY = 80 << 30
ILLEGAL_ADDRESS = 700


class StreamFault(AssertionError):
    """Work on one stream used memory that another stream may not have finished writing."""


class Machine:
    """What tests may set and inspect."""

    def __init__(self):
        self.reset()

    def reset(self):
        self.memory_limit = TOTAL_MEMORY  # bytes that can be allocated on each GPU
        self.wide_indices = False  # pass arrays to kernels as if they were larger than 2 GB
        self.stale_loads = True  # see `Memory.relaxed_load`
        self.allocations = [{}, {}]
        self.peak = 0  # the most bytes that were allocated at once
        self.refusals = 0  # allocations that failed
        self.pinned = 0  # pinned buffers that were allocated
        self.atomics = {"global": 0, "shared": 0}  # how many the lanes have made
        self.uploads = []  # the bytes of each copy from the host
        self.pooled = [0, 0]  # bytes that arrays have freed, and that CuPy would keep for others
        self.opened = {0}  # the GPUs on which the process has a context
        self.fault = 0  # a CUDA error code, with which every allocation, launch and wait fails
        self.fault_after = None  # the number of launches after which an illegal address is reported
        self.launches = []  # (kernel, device number, stream)
        self.default_streams = [Stream(null=True, number=number) for number in range(2)]
        this_thread.devices[:] = [0]

    def check(self):
        if self.fault_after is not None and len(self.launches) >= self.fault_after:
            self.fault = ILLEGAL_ADDRESS
        if self.fault:
            raise CUDARuntimeError(self.fault)


class PerThread(threading.local):
    def __init__(self):
        self.devices = [0]
        self.streams = [[], []]


class Allocation:
    """Memory on one GPU. `writer` is the stream that last wrote it, and the time of that write."""

    def __init__(self, nbytes):
        self.number = this_thread.devices[-1]
        self.writer = None
        self._sizes = machine.allocations[self.number]
        self._pooled = machine.pooled
        machine.check()
        used = sum(self._sizes.copy().values())
        if used + nbytes > machine.memory_limit:
            machine.refusals += 1
            raise OutOfMemoryError(nbytes, used, machine.memory_limit)
        self._sizes[id(self)] = nbytes
        self._pooled[self.number] = max(0, self._pooled[self.number] - nbytes)
        machine.peak = max(machine.peak, used + nbytes)

    def __del__(self):
        self._pooled[self.number] += self._sizes.pop(id(self), 0)

    def use(self, write=False):
        """Note that the current stream reads or writes this memory."""
        if self.number != this_thread.devices[-1]:
            raise ValueError(
                f"the array is on device {self.number}, but device {this_thread.devices[-1]} is current"
            )
        machine.check()
        stream = get_current_stream()
        if self.writer and not stream.follows(*self.writer):
            raise StreamFault("an array is used on one stream before the stream that wrote it was waited for")
        if write:
            self.writer = stream, next(clock)


class Device:
    def __init__(self, device=None):
        self.id = this_thread.devices[-1] if device is None else int(device)
        if self.id not in (0, 1):
            raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and other.id == self.id

    def __enter__(self):
        this_thread.devices.append(self.id)
        machine.opened.add(self.id)
        return self

    def __exit__(self, *error):
        this_thread.devices.pop()
        machine.opened.add(this_thread.devices[-1])  # CuPy sets the earlier device, which opens it

    def synchronize(self):
        synchronized[self.id] = next(clock)

    @property
    def mem_info(self):
        machine.check()
        used = sum(machine.allocations[self.id].copy().values())
        return machine.memory_limit - used - machine.pooled[self.id], TOTAL_MEMORY


class Pool:
    """CuPy's pool of memory on the current device."""

    def free_bytes(self):
        return machine.pooled[this_thread.devices[-1]]

    def free_all_blocks(self):
        machine.pooled[this_thread.devices[-1]] = 0


class Stream:
    def __init__(self, null=False, non_blocking=False, *, number=None):
        self.null, self.non_blocking = null, non_blocking
        self.device_id = this_thread.devices[-1] if number is None else number
        self.finished = 0

    def __enter__(self):
        if self.device_id != this_thread.devices[-1]:
            raise RuntimeError(f"This stream was not created on device {this_thread.devices[-1]}")
        this_thread.streams[self.device_id].append(self)
        return self

    def __exit__(self, *error):
        this_thread.streams[self.device_id].pop()

    def synchronize(self):
        self.finished = next(clock)

    def follows(self, other, time):
        """Whether work on this stream starts after what `other` was given at `time`."""
        implied = (self.null or other.null) and not (self.non_blocking or other.non_blocking)
        return other is self or implied or time < max(other.finished, synchronized[self.device_id])


def get_current_stream():
    number = this_thread.devices[-1]
    return (this_thread.streams[number] or [machine.default_streams[number]])[-1]


def set_device(number):
    this_thread.devices[-1] = Device(number).id
    machine.opened.add(number)


runtime = SimpleNamespace(
    setDevice=set_device,
    memGetInfo=lambda: Device().mem_info,
    getDevice=lambda: this_thread.devices[-1],
    getDeviceCount=lambda: 2,
    getDeviceProperties=lambda number: {"name": b"Emulated GPU", "totalGlobalMem": TOTAL_MEMORY},
    deviceSynchronize=lambda: Device().synchronize(),
)
clock = itertools.count(1)
synchronized = [0, 0]  # when each GPU was last waited for
this_thread = PerThread()
machine = Machine()
