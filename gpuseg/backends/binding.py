"""Give a kernel its constants: copy it, and all that it calls, into a namespace that a compiler can read."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

from ..kernels.definition import Constant, Function


def bind(function: Function, names: dict[str, Any], wrap: Callable[[Function], Any]) -> Function:
    """A copy of `function` whose globals are replaced by `names`, and whose callees went through `wrap`."""
    wrapped: dict[Function, Any] = {}

    def copy(original: Function) -> Function:
        scope = {"__name__": original.__module__}
        for name in original.__code__.co_names:
            if name not in original.__globals__:
                continue
            value = names.get(name, original.__globals__[name])
            if isinstance(value, Constant):
                raise TypeError(f"{original.__name__} reads {name}, a constant that its kernel must declare")
            if isinstance(value, FunctionType):
                if value not in wrapped:
                    wrapped[value] = wrap(copy(value))
                value = wrapped[value]
            scope[name] = value
        return FunctionType(original.__code__, scope, original.__name__)

    return copy(function)
