"""The methods that a run offers, and the options that each one takes."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import gpuseg

from .errors import RunError, refusing


class Method(NamedTuple):
    function: str  # its name in `gpuseg`, which imports it on first use
    options: tuple[str, ...]  # keywords of that function
    extras: tuple[str, ...]  # what `--save` may ask for


_OPTIONS = ("foreground", "init", "max_iter", "tol", "volume")
_EXTRAS = ("overlays", "quantized", "cutouts", "regions")
_IF_GIVEN = ("spatial", "volume", "expect")  # settings only of the runs that use them
FIND = "find"  # stands where a method would, for a run that says what to find and not how
NOTHING = "nothing"  # the value of --expect with which each image is guessed on its own
METHODS = {
    FIND: Method("segment", ("find", "expect"), _EXTRAS),
    "adaptive": Method(
        "adaptive_kmeans",
        ("tile", "grid", "independent", "resize", "color_space", "foreground", "max_iter"),
        _EXTRAS,
    ),
    "subject": Method("subject", (), _EXTRAS),
    "threshold": Method("threshold", _OPTIONS, _EXTRAS),
    "kmeans": Method("kmeans", ("k", "color_space", *_OPTIONS), _EXTRAS),
    "fcm": Method("fcm", ("k", "m", "spatial", "color_space", *_OPTIONS), (*_EXTRAS, "memberships")),
}
METHOD_NAMES = tuple(name for name in METHODS if name != FIND)  # what --method takes
CLEAN_UP = ("fill_holes", "min_size", "keep_largest")


def default_method(options: dict[str, Any]) -> str:
    """The method of a call that names none, from the options that it gives."""
    if options.keys() & METHODS[FIND].options:
        return FIND
    if "k" in options:
        return "kmeans"
    return "adaptive" if options.keys() & METHODS["adaptive"].options else FIND


def function_of(method: str) -> Callable[..., Any]:
    return getattr(gpuseg, METHODS[method].function)


def flag(option: str) -> str:
    """How a keyword is spelled on the command line."""
    return "-k" if option == "k" else "--" + option.replace("_", "-")


def resolve(method: str | None, options: dict[str, Any], extras: list[str]) -> tuple[str, dict[str, Any]]:
    """Check a call, and return its method with a value for every option. None stands for "not given"."""
    given = {name: value for name, value in options.items() if value is not None}
    if method and (wishes := [name for name in METHODS[FIND].options if name in given]):
        raise RunError(
            f"{flag(wishes[0])} says what to find and --method says how, so they do not go together"
        )
    if "expect" in given and given.get("find", "auto") != "auto":
        raise RunError(f"--expect is for --find auto, and does not go with --find {given['find']}")
    method = method or default_method(given)
    for name in given:
        _refuse_unless_taken(method, flag(name), [key for key, m in METHODS.items() if name in m.options])
    for name in extras:
        _refuse_unless_taken(
            method, f"--save {name}", [key for key, m in METHODS.items() if name in m.extras]
        )
    if "k" in METHODS[method].options and isinstance(given.get("init"), list):
        given.setdefault("k", len(given["init"]))

    if given.get("volume") and given.get("spatial"):
        raise RunError("--volume does not go with --spatial, which works within a plane")
    if given.get("k") == "auto" and given.get("init", "optimal") != "optimal":
        raise RunError("-k auto does not go with centres in --init, whose number is k")
    if given.get("init") == "optimal" and given.get("color_space", "gray") != "gray":
        raise RunError(
            f"--init optimal is for grey, and does not go with --color-space {given['color_space']}"
        )

    # A run whose settings lack "expect" settles it from its inputs, so "nothing" has to be stated.
    stated = {"expect": None} if given.get("expect") == NOTHING else {}
    given |= stated

    function = function_of(method)
    with refusing(ValueError, TypeError):
        function([], **given, device="cpu")
    defaults = inspect.signature(function).parameters
    names = [name for name in METHODS[method].options if given.get(name) or name not in _IF_GIVEN]
    return method, {name: given.get(name, defaults[name].default) for name in names} | stated


def filters(enhance: bool, smooth: float | None) -> dict[str, Any]:
    """Check the filters that go before a method, and return the settings of those in use."""
    if smooth is not None:
        with refusing(ValueError, about="--smooth"):
            gpuseg.smooth([], smooth, device="cpu")
    return {name: value for name, value in (("enhance", enhance), ("smooth", smooth)) if value}


def clean_up(*values: bool | int | None) -> dict[str, Any]:
    """The settings of those steps of `CLEAN_UP` that are in use."""
    return {name: value for name, value in zip(CLEAN_UP, values, strict=True) if value}


def _refuse_unless_taken(method: str, what: str, takers: list[str]) -> None:
    if method not in takers:
        chosen = "--find" if method == FIND else f"--method {method}"
        raise RunError(f"{what} does not go with {chosen}; it needs --method {' or '.join(takers)}")
