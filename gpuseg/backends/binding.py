"""Copy a rule, and all that it calls, into a namespace where a compiler can read it."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

from ..rules.team import Rule


def bind(rule: Rule, names: dict[str, Any], wrap: Callable[[Rule], Any]) -> Rule:
    """A copy of `rule` whose globals are overridden by `names`, and whose callees went through `wrap`."""
    wrapped: dict[Rule, Any] = {}

    def copy(function: Rule) -> Rule:
        scope = {"__name__": function.__module__}
        for name in function.__code__.co_names:
            if name not in function.__globals__:
                continue
            value = names.get(name, function.__globals__[name])
            if isinstance(value, FunctionType):
                if value not in wrapped:
                    wrapped[value] = wrap(copy(value))
                value = wrapped[value]
            scope[name] = value
        return FunctionType(function.__code__, scope, function.__name__)

    return copy(rule)
