"""The threads of a launch, run in lockstep. A value is a NumPy scalar, or has an entry for each lane.

Lockstep would hide data races. So every access leaves a *stamp* on its cell: one integer that holds the
block, the number of barriers passed and the lane. If two lanes' accesses conflict, and no barrier in their
block lies between their stamps, that is a fault whichever came first.
"""

import numpy as np

from .hardware import machine

WARP = 32
BARRIER = 1 << 11  # what each barrier adds to a stamp; the bits below hold the lane
BLOCK = 1 << 40  # the unit of the block's number in a stamp


class KernelFault(AssertionError):
    """A kernel did something that has no defined result on a GPU."""


def uninitialised(shape, dtype, order="C"):
    """Memory that was never written. It holds large numbers, so that using it spoils any sum or maximum."""
    array = np.empty(shape, dtype, order)
    array.ravel("K").view(np.uint8)[:] = 1 if array.dtype == bool else 0x7B
    return array


class Wave:
    """The blocks that are interpreted together. `width` is the number of lanes in each."""

    def __init__(self, blocks, width, memories):
        self.blocks, self.width, self.memories = blocks, width, memories
        self.slot, self.lane = np.divmod(np.arange(len(blocks) * width), width)
        self.block = blocks[self.slot]
        self.stamps = (self.block + 1) * BLOCK + self.lane


class Lanes:
    """The lanes that are at one statement of one call. `ids` picks them from all that made the call."""

    __slots__ = ("callers", "ids", "jumps", "threads", "variables", "wave")

    def __init__(self, wave, callers, variables, jumps, ids=None):
        self.wave, self.callers, self.variables, self.jumps, self.ids = wave, callers, variables, jumps, ids
        self.threads = callers if ids is None else callers[ids]

    def where(self, chosen):
        """The lanes for which `chosen` is true, or None if there are none."""
        if not chosen.ndim:
            return self if chosen else None
        (ids,) = chosen.nonzero()
        if len(ids) in (0, len(chosen)):
            return self if len(ids) else None
        ids = ids if self.ids is None else self.ids[ids]
        return Lanes(self.wave, self.callers, self.variables, self.jumps, ids)

    def rejoin(self, groups):
        """Merge groups of lanes that were split from this one. Returns None if they are all empty."""
        groups = [group for group in groups if group]
        if len(groups) < 2:
            return groups[0] if groups else None
        if sum(len(group.threads) for group in groups) == len(self.threads):
            return self
        ids = np.sort(np.concatenate([group.ids for group in groups]))
        return Lanes(self.wave, self.callers, self.variables, self.jumps, ids)

    def load(self, name):
        if name not in self.variables:
            raise KernelFault(f"`{name}` is read before it is set")
        value = self.variables[name]
        return value if self.ids is None or not value.ndim else value[self.ids]

    def save(self, name, value):
        if self.ids is not None:
            merged = np.empty(len(self.callers), value.dtype)
            merged[:] = self.variables[name] if name in self.variables else uninitialised(1, value.dtype)
            merged[self.ids] = value
            value = merged
        self.variables[name] = value

    def broadcast(self, value):
        return value if value.ndim else np.full(len(self.threads), value)

    def check_whole(self, width, what):
        """Raise a fault unless each group of `width` threads is either all here or all absent."""
        if len(self.threads) == len(self.wave.lane):
            return
        first, last = self.threads[::width], self.threads[width - 1 :: width]
        if len(first) != len(last) or (first % width).any() or (last - first != width - 1).any():
            raise KernelFault(f"divergent {what}: only some lanes reach it")

    def barrier(self):
        self.check_whole(self.wave.width, "barrier")
        self.wave.stamps[self.threads] += BARRIER

    def shuffle(self, value, source):
        """`value` of the lane that `source` names, given each lane's number in its warp."""
        self.check_whole(WARP, "shuffle")
        if not value.ndim:
            return value
        own = self.threads & (WARP - 1)
        return value[np.arange(len(own)) - own + source(own)]


class Memory:
    """An array as a kernel sees it. Only arrays that the kernel can write are `watched` for races."""

    def __init__(self, cells, shape, watched, shared=False):
        self.cells, self.shape, self.watched, self.shared = cells, shape, watched, shared
        self.stamps = {}
        self.stale = None  # the cells as they were at the first relaxed load

    def read(self, lanes, at):
        if self.watched:
            cells, stamps = lanes.broadcast(at), lanes.wave.stamps[lanes.threads]
            self._check("read", cells, stamps, ("write", "atomic"))
            self._stamp("read", cells, stamps)
            # A cell keeps one stamp of each kind, so this records a second reader if there are several.
            self._stamp("other read", cells[::-1], stamps[::-1])
        return self.cells[at]

    def relaxed_load(self, lanes, at):
        """A read that may race with atomics. One warp in three misses them, as with a stale cache."""
        at, stamps = lanes.broadcast(at), lanes.wave.stamps[lanes.threads]
        self._check("read", at, stamps, ("write",))
        self._stamp("relaxed load", at, stamps)
        if not machine.stale_loads:
            return self.cells[at]
        if self.stale is None:
            self.stale = self.cells.copy()
        return np.where(lanes.threads // WARP % 3 == 1, self.stale[at], self.cells[at])

    def write(self, lanes, at, value):
        at, stamps = lanes.broadcast(at), lanes.wave.stamps[lanes.threads]
        bits = self.cells.view(f"u{value.itemsize}")
        value = value.view(bits.dtype)
        changed = bits[at] != value  # Lanes may all write the same value, as when they set a flag.
        bits[at] = value
        if np.count_nonzero(bits[at] != value):
            raise KernelFault("race: lanes write different values to one cell")
        at, stamps = at[changed], stamps[changed]
        self._check("write", at, stamps, ("write", "atomic", "read", "other read", "relaxed load"))
        self._stamp("write", at, stamps)

    def atomic(self, lanes, at, value, ufunc, fetch):
        at, stamps = lanes.broadcast(at), lanes.wave.stamps[lanes.threads]
        self._check("atomic", at, stamps, ("write", "read", "other read"))
        self._stamp("atomic", at, stamps)
        machine.atomics["shared" if self.shared else "global"] += len(at)
        if not fetch:
            return ufunc.at(self.cells, at, value)
        value = lanes.broadcast(value)
        before = np.empty_like(value)
        for i in reversed(range(len(at))):  # A GPU promises no order of atomics.
            before[i] = self.cells[at[i]]
            self.cells[at[i]] = ufunc(before[i], value[i])
        return before

    def _stamp(self, kind, at, stamps):
        if kind not in self.stamps:
            self.stamps[kind] = np.zeros(len(self.cells), np.int64)
        self.stamps[kind][at] = stamps

    def _check(self, access, at, stamps, kinds):
        for kind in kinds:
            if kind in self.stamps:
                earlier = self.stamps[kind][at]
                differing_bits = earlier ^ stamps
                if not np.count_nonzero(differing_bits):
                    continue
                unordered = (differing_bits < BARRIER) | (differing_bits >= BLOCK)
                if np.count_nonzero(unordered & (differing_bits != 0) & (earlier != 0)):
                    raise KernelFault(f"race: no barrier between this {access} and another lane's {kind}")
