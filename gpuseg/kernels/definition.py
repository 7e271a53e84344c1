"""Declare a kernel and its compile-time constants, and check the arguments of a launch."""

from collections.abc import Callable
from functools import cache
from operator import itemgetter
from types import FunctionType
from typing import Any, TypeAlias

WARP = 32  # the threads that an NVIDIA GPU runs in lockstep

Function: TypeAlias = Callable[..., Any]
Constants: TypeAlias = tuple[tuple[str, Any], ...]


class Constant:
    """A global that has no value until a launch gives it one. Each set of values is compiled separately."""


class Kernel:
    """A function that `Backend.launch` compiles and runs. The decorator `kernel` makes one.

    Attributes
    ----------
    function : its Python source. The first parameter is the task, which the backend supplies.
    parameters : the names of the other parameters.
    constants : the names of the `Constant` globals that it reads, itself or through its callees.
    lanes : the threads in its block on a GPU.
    fastmath : whether the compiler may fuse and reorder floating-point operations.
    overrides : globals that a backend has replaced; see `variant`.
    """

    def __init__(
        self,
        function: Function,
        constants: tuple[str, ...],
        lanes: int,
        fastmath: bool,
        overrides: Constants = (),
    ) -> None:
        code = function.__code__
        self.function, self.name = function, function.__name__
        self.parameters, self.constants = code.co_varnames[1 : code.co_argcount], constants
        self.lanes, self.fastmath, self.overrides = lanes, fastmath, overrides
        self._names = self.parameters + constants
        # `itemgetter` is the fastest way to put keywords in order, but of one name it gives no tuple.
        self._in_order = itemgetter(*self._names, self._names[0])

    def __repr__(self) -> str:
        return f"<kernel {self.function.__module__}.{self.name}>"

    def split(self, keywords: dict[str, Any]) -> tuple[tuple[Any, ...], Constants]:
        """The keywords of a launch, as positional arguments and as the constants' names and values."""
        try:
            values = self._in_order(keywords)
        except KeyError:
            raise self._mismatch(keywords) from None
        if len(keywords) != len(self._names):
            raise self._mismatch(keywords)
        if not self.constants:
            return values[:-1], ()
        count = len(self.parameters)
        return values[:count], tuple(zip(self.constants, values[count:-1], strict=True))

    def _mismatch(self, keywords: dict[str, Any]) -> TypeError:
        faults = [f"{name} is missing" for name in self._names if name not in keywords]
        faults += [f"{name} is unknown" for name in keywords if name not in self._names]
        return TypeError(f"{self.name} takes {', '.join(self._names)}, but {' and '.join(faults)}")

    @cache  # noqa: B019 (kernels live as long as their modules)
    def variant(self, lanes: int | None = None, **overrides: Any) -> "Kernel":
        """This kernel with another block size, or with some of the globals that it reads replaced.

        A backend swaps in its own version of a callee in this way, along with that callee's constants.
        """
        replaced = (*self.overrides, *overrides.items())
        callees = [value for _, value in replaced if isinstance(value, FunctionType)]
        if unknown := overrides.keys() - _visible_names([self.function, *callees]):
            raise TypeError(f"{self.name} and its callees have no global named {', '.join(sorted(unknown))}")
        return Kernel(self.function, self.constants, lanes or self.lanes, self.fastmath, replaced)


def _visible_names(functions: list[Function]) -> set[str]:
    """The globals of these functions and of all that they call."""
    seen, waiting = set(), list(functions)
    while waiting:
        if (function := waiting.pop()) not in seen:
            seen.add(function)
            values = map(function.__globals__.get, function.__code__.co_names)
            waiting += [value for value in values if isinstance(value, FunctionType)]
    return {name for function in seen for name in function.__globals__}


def kernel(
    *, constants: tuple[str, ...] = (), lanes: int = WARP, fastmath: bool = False
) -> Callable[[Function], Kernel]:
    """Declare a kernel. The keywords are attributes of `Kernel`."""
    return lambda function: Kernel(function, constants, lanes, fastmath)
