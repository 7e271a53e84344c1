"""Interpret a kernel's own source for all its lanes at once.

Each statement is translated once into a closure. That takes the `Lanes` that reach the statement, and returns
those that go on to the next, or None if none do.
"""

import ast
import builtins
import inspect
import textwrap
from functools import cache, reduce
from types import FunctionType

import numpy as np
from cupyx import jit

from gpuseg.backends.cuda import union_find
from gpuseg.backends.cuda.compiler import bind_for_gpu

from . import expressions as ex
from .expressions import Known, Pointer, Value, cast, operate, stored, typed
from .lanes import KernelFault, Lanes, Memory, Wave, uninitialised

WAVE_THREADS = 1 << 14  # threads that are interpreted together
START = np.int64(0)  # the value of an array argument, which is an offset into its memory


class EmulatedKernel:
    """A kernel, specialised for its constants and argument types as `compiler.transpile` does it."""

    def __init__(self, kernel, constants, signature):
        self.arguments = len(signature)
        self.shared = []  # (dtype, size), numbered as memories after the arguments
        self.written = set()  # the numbers of the memories that the kernel can write
        self.function = cache(lambda function, types: EmulatedFunction(self, function, types))
        types = [Pointer(i, dtype, rest[0]) if rest else dtype for i, (dtype, *rest) in enumerate(signature)]
        self.main = EmulatedFunction(self, bind_for_gpu(kernel, constants, lambda function: function), types)

    def __call__(self, blocks, width, args):
        memories = [
            Memory(arg.reshape(-1), arg.shape, i in self.written) if arg.ndim else None
            for i, arg in enumerate(args)
        ]
        values = [START if arg.ndim else arg for arg in args]
        step = WAVE_THREADS // width
        for first in reversed(range(0, blocks, step)):  # A GPU promises no order of blocks.
            numbers = np.arange(first, min(first + step, blocks))
            shared = [
                Memory(uninitialised(len(numbers) * size, dtype), (size,), True, shared=True)
                for dtype, size in self.shared
            ]
            with np.errstate(all="ignore"):
                self.main(Wave(numbers, width, memories + shared), np.arange(len(numbers) * width), values)


@cache
def parse(code):
    lines, first = inspect.getsourcelines(code)
    return ast.increment_lineno(ast.parse(textwrap.dedent("".join(lines))), first - 1).body[0]


class EmulatedFunction:
    """The kernel's function or one of its callees, translated for one set of argument types."""

    def __init__(self, kernel, function, types):
        self.kernel, self.file = kernel, function.__code__.co_filename
        self.known = vars(builtins) | function.__globals__
        tree = parse(function.__code__)
        self.parameters = [arg.arg for arg in tree.args.args]
        self.types = dict(zip(self.parameters, types, strict=True))
        self.body = self.block(tree.body)
        self.result = self.variable("return") if "return" in self.types else Value(None, lambda lanes: None)

    def __call__(self, wave, threads, args):
        lanes = Lanes(wave, threads, {}, [])
        lanes.variables.update(zip(self.parameters, args, strict=True))
        self.body(lanes)
        return self.result.get(lanes)

    def variable(self, name):
        if type(self.types[name]) is tuple:
            return ex.pack([self.variable((name, i)) for i in range(len(self.types[name]))])
        return Value(self.types[name], lambda lanes: lanes.load(name))

    def expression(self, node, used=True):
        match node:
            case ast.Constant(value):
                return Known(value)
            case ast.Name(name):
                return self.variable(name) if name in self.types else Known(self.known[name])
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return operate(op, self.expression(left), self.expression(right))
            case ast.UnaryOp(op, operand):
                return operate(op, self.expression(operand))
            case ast.BoolOp(op, values):
                return reduce(lambda a, b: operate(op, a, b), map(self.expression, values))
            case ast.IfExp(test, yes, no):
                return ex.choose(*map(self.expression, (test, yes, no)))
            case ast.Subscript(value, index):
                return ex.subscript(self.expression(value), self.expression(index))
            case ast.Attribute(value, name):
                return ex.attribute(self.expression(value), name)
            case ast.Tuple(items):
                return ex.pack([self.expression(item) for item in items])
            case ast.Call(function, args, keywords):
                return self.call(self.expression(function).obj, [*map(self.expression, args)], keywords, used)
        raise NotImplementedError(f"the emulator does not know `{ast.unparse(node)}`")

    def call(self, function, args, keywords, used):
        kernel = self.kernel
        if getattr(function, "__code__", None) is union_find.relaxed_load.__code__:
            return ex.relaxed_load(*args)
        if isinstance(function, FunctionType):
            args = ex.pack([stored(typed(arg)) for arg in args]) if args else Value((), lambda lanes: [])
            callee = kernel.function(function, args.type)
            return Value(callee.result.type, lambda lanes: callee(lanes.wave, lanes.threads, args.get(lanes)))
        if function is jit.shared_memory:
            dtype, size = np.dtype(args[0].obj), args[1].obj
            kernel.shared.append((dtype, size))
            pointer = Pointer(kernel.arguments + len(kernel.shared) - 1, dtype, 1)
            return Value(pointer, lambda lanes: lanes.wave.slot[lanes.threads] * size)
        if function in ex.ATOMICS:
            kernel.written.add(args[0].type.memory)
            return ex.atomic(function, *args, fetch=used)
        return ex.builtin(function, args, keywords)

    def setter(self, target, kind):
        """A function that puts a value of type `kind` in `target`. A variable keeps its first type."""
        if isinstance(target, ast.Subscript):
            cell = ex.address(self.expression(target.value), self.expression(target.slice))
            memory, dtype, _ = cell.type
            self.kernel.written.add(memory)
            return lambda lanes, x: lanes.wave.memories[memory].write(lanes, cell.get(lanes), x.astype(dtype))
        name = target.id if isinstance(target, ast.Name) else target
        if type(kind) is tuple:
            if not isinstance(target, ast.Tuple):
                self.types[name] = kind
            parts = target.elts if isinstance(target, ast.Tuple) else [(name, i) for i in range(len(kind))]
            setters = [self.setter(*pair) for pair in zip(parts, kind, strict=True)]
            return lambda lanes, values: [put(lanes, x) for put, x in zip(setters, values, strict=True)]
        first = self.types.setdefault(name, kind)
        if isinstance(first, Pointer):
            if first != kind:
                raise NotImplementedError(f"the emulator needs `{name}` to stay within one array")
            return lambda lanes, x: lanes.save(name, x)
        return lambda lanes, x: lanes.save(name, x if x.dtype == first else x.astype(first))

    def assign(self, target, value):
        value = typed(value)
        put, get = self.setter(target, value.type), value.get

        def run(lanes):
            put(lanes, get(lanes))
            return lanes

        return run

    def block(self, nodes):
        statements = [(self.statement(node), node) for node in nodes]

        def run(lanes):
            for statement, node in statements:
                if not lanes:
                    break
                try:
                    lanes = statement(lanes)
                except KernelFault as fault:
                    fault.add_note(f"{self.file}:{node.lineno}: {ast.unparse(node).splitlines()[0]}")
                    raise
            return lanes

        return run

    def statement(self, node):
        match node:
            case ast.Assign([target], value):
                value = self.expression(value)
                if isinstance(value, Known) and not np.isscalar(value.obj):
                    self.known[target.id] = value.obj
                    return lambda lanes: lanes
                return self.assign(target, value)
            case ast.AugAssign(target, op, value):
                return self.assign(
                    target, operate(op, self.expression(target), typed(self.expression(value)))
                )
            case ast.Pass() | ast.Expr(ast.Constant()):
                return lambda lanes: lanes
            case ast.Expr(value):
                get = typed(self.expression(value, used=False)).get
                return lambda lanes: (get(lanes), lanes)[1]
            case ast.Return(None):
                return lambda lanes: None
            case ast.Return(value):
                assign = self.assign("return", self.expression(value))
                return lambda lanes: assign(lanes) and None
            case ast.Break() | ast.Continue():
                return lambda lanes: lanes.jumps[-1][type(node)].append(lanes)
            case ast.If(test, yes, no):
                return self.branch(self.expression(test), yes, no)
            case ast.While(test, body):
                test, body = cast(self.expression(test), ex.BOOL).get, self.block(body)
                return lambda lanes: loop(lanes, test, body)
            case ast.For(target, ast.Call(_, args), body):
                return self.range_loop(target, [*map(self.expression, args)], body)
        raise NotImplementedError(f"the emulator does not know `{ast.unparse(node)}`")

    def branch(self, test, yes, no):
        if isinstance(test, Known):
            return self.block(yes if test.obj else no)
        test, yes, no = cast(test, ex.BOOL).get, self.block(yes), self.block(no)

        def run(lanes):
            chosen = test(lanes)
            return lanes.rejoin([yes(lanes.where(chosen)), no(lanes.where(~chosen))])

        return run

    def range_loop(self, target, args, body):
        """A loop over a range, whose counter has the type of its end."""
        args = [Known(0), *args] if len(args) == 1 else args
        args = [typed(arg) for arg in (*args, Known(1))[:3]]
        bounds = ex.pack([stored(cast(arg, args[1].type)) for arg in args]).get
        put, body = self.setter(target, args[1].type), self.block(body)

        def run(entering):
            def of_all_callers(value):
                if not value.ndim:
                    return value
                entering.save(target, value)
                return entering.variables.pop(target)

            counter, stop, step = map(of_all_callers, bounds(entering))
            upward = np.all(step >= 0)
            counter = counter - step

            def test(lanes):
                nonlocal counter
                counter = counter + step
                inside = counter < stop if upward else np.where(step >= 0, counter < stop, counter > stop)
                return inside if lanes.ids is None or not inside.ndim else inside[lanes.ids]

            def iterate(lanes):
                put(lanes, counter if lanes.ids is None or not counter.ndim else counter[lanes.ids])
                return body(lanes)

            return loop(entering, test, iterate)

        return run


def loop(entering, test, body):
    """Repeat `body` for the lanes that pass `test`, and return those that left by the test or a `break`."""
    left, skipped = [], []
    entering.jumps.append({ast.Break: left, ast.Continue: skipped})
    lanes = entering
    while lanes:
        again = test(lanes)
        staying = lanes.where(again)
        if staying is not lanes:
            left.append(lanes.where(~again))
        if not staying:
            break
        lanes = body(staying)
        if skipped:
            lanes = staying.rejoin([lanes, *skipped])
            skipped.clear()
    entering.jumps.pop()
    return entering.rejoin(left)
