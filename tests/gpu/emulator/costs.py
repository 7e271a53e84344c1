"""What a call would cost on a GPU: its launches and waits, and the machine code of its kernels."""

import re
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import files
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from gpuseg.backends.cuda import compiler

from . import arrays, hardware, nvrtc


class Launch(NamedTuple):
    kernel: object
    constants: tuple
    signature: tuple
    blocks: int
    lanes: int

    @property
    def name(self):
        return self.kernel.name


@dataclass
class Costs:
    folder: Path
    kernels: list = field(default_factory=list)  # the launches of gpuseg's own kernels
    operations: list = field(default_factory=list)  # CuPy's operations: a name and the arrays' types
    waits: int = 0

    @property
    def launches(self):
        return len(self.kernels) + len(self.operations)

    @property
    def distinct(self):
        """How many kernels a first run compiles."""
        return len({launch[:3] for launch in self.kernels}) + len(set(self.operations))

    def code(self, launch):
        return disassembled(nvrtc.cubin(*launch[:3], self.folder))


@contextmanager
def counted():
    """Count what gpuseg asks of the emulated GPU."""
    compiled, call, synchronize = compiler.compiled, arrays.call, hardware.Stream.synchronize
    set_item, get_item = arrays.ndarray.__setitem__, arrays.ndarray.__getitem__
    costs = Costs(compiled.args[0])

    def compile_and_note(kernel, constants, signature, device):
        def launch(grid, block, args):
            costs.kernels.append(Launch(kernel, constants, signature, grid[0], block[0]))
            compiled(kernel, constants, signature, device)(grid, block, args)

        return launch

    def note(name, args, result=None):
        inputs = [arg for arg in args if isinstance(arg, arrays.ndarray)]
        is_view = isinstance(result, arrays.ndarray) and any(result._memory is x._memory for x in inputs)
        if not is_view or name.startswith("__i"):
            costs.operations.append((name, *((x.dtype.char, x.ndim) for x in inputs)))
        return result

    def wait(stream):
        costs.waits += 1
        synchronize(stream)

    swaps = [
        (compiler, "compiled", compile_and_note),
        (arrays, "call", lambda f, args, keywords: note(f.__name__, args, call(f, args, keywords))),
        (
            arrays.ndarray,
            "__setitem__",
            lambda x, key, value: note("set", [x, value], set_item(x, key, value)),
        ),
        (arrays.ndarray, "__getitem__", lambda x, key: note("take", [x], get_item(x, key))),
        (hardware.Stream, "synchronize", wait),
    ]
    with ExitStack() as stack:
        for swap in swaps:
            stack.enter_context(mock.patch.object(*swap))
        yield costs


class MachineCode(NamedTuple):
    """A kernel's sm_90 instructions, by their names."""

    instructions: list
    loops: list  # the innermost ones that read global memory, each a list of instructions


@cache
def disassembled(cubin):
    (tool,) = (path.locate() for path in files("nvidia-cuda-nvdisasm") if path.stem == "nvdisasm")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "kernel.cubin")).write_bytes(cubin + b"\0")  # CuPy drops the last byte
        text = subprocess.run([tool, "-c", path], capture_output=True, text=True, check=True).stdout
    instructions, labels, spans = [], {}, []
    for line in text.splitlines():
        if label := re.match(r"(\.L_x_\d+):", line):
            labels[label[1]] = len(instructions)
        elif found := re.match(r"\s+/\*\w+\*/\s+(?:@!?U?P\w )?(\S+)(.*);", line):
            instructions.append(found[1])
            target = re.search(r"\.L_x_\d+", found[2])
            if found[1].startswith("BRA") and target and target[0] in labels:
                spans.append((labels[target[0]], len(instructions)))
    reading = [(a, b) for a, b in spans if any(name.startswith("LDG") for name in instructions[a:b])]
    inner = [
        (a, b) for a, b in reading if not any(a <= c and d <= b and (a, b) != (c, d) for c, d in reading)
    ]
    return MachineCode(instructions, [instructions[a:b] for a, b in inner])
