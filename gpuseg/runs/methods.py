"""The methods that a run offers, and the options that each one takes."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import gpuseg

from .errors import RunError


class Method(NamedTuple):
    function: str  # its name in `gpuseg`, which imports it on first use
    options: tuple[str, ...]  # keywords of that function
    extras: tuple[str, ...]  # what `--save` may ask for


_OPTIONS = ("foreground", "init", "max_iter", "tol")
_EXTRAS = ("overlays", "quantized", "cutouts")
METHODS = {
    "adaptive": Method(
        "adaptive_kmeans",
        ("tile", "grid", "independent", "resize", "color_space", "foreground", "max_iter"),
        _EXTRAS,
    ),
    "subject": Method("subject", (), _EXTRAS),
    "threshold": Method("threshold", _OPTIONS, _EXTRAS),
    "kmeans": Method("kmeans", ("k", "color_space", *_OPTIONS), _EXTRAS),
    "fcm": Method("fcm", ("k", "m", "color_space", *_OPTIONS), (*_EXTRAS, "memberships")),
}
DEFAULT_METHOD = "adaptive"


def function_of(method: str) -> Callable[..., Any]:
    return getattr(gpuseg, METHODS[method].function)


def flag(option: str) -> str:
    """How a keyword is spelled on the command line."""
    return "-k" if option == "k" else "--" + option.replace("_", "-")


def resolve(method: str | None, options: dict[str, Any], extras: list[str]) -> tuple[str, dict[str, Any]]:
    """Check a call, and return its method with a value for every option. None stands for "not given"."""
    given = {name: value for name, value in options.items() if value is not None}
    method = method or ("kmeans" if "k" in given else DEFAULT_METHOD)
    for name in given:
        _refuse_unless_taken(method, flag(name), [key for key, m in METHODS.items() if name in m.options])
    for name in extras:
        _refuse_unless_taken(
            method, f"--save {name}", [key for key, m in METHODS.items() if name in m.extras]
        )
    if "k" in METHODS[method].options and isinstance(given.get("init"), list):
        given.setdefault("k", len(given["init"]))

    function = function_of(method)
    try:
        function([], **given, device="cpu")
    except (ValueError, TypeError) as error:
        raise RunError(str(error)) from error
    defaults = inspect.signature(function).parameters
    return method, {name: given.get(name, defaults[name].default) for name in METHODS[method].options}


def filters(enhance: bool, smooth: float | None) -> dict[str, Any]:
    """Check the filters that go before a method, and return the settings of those in use."""
    if smooth is not None:
        try:
            gpuseg.smooth([], smooth, device="cpu")
        except ValueError as error:
            raise RunError(f"--smooth: {error}") from error
    return {name: value for name, value in (("enhance", enhance), ("smooth", smooth)) if value}


def _refuse_unless_taken(method: str, what: str, takers: list[str]) -> None:
    if method not in takers:
        raise RunError(f"{what} does not go with --method {method}; it needs --method {' or '.join(takers)}")
