"""Check the method and options of a command, and turn them into the settings of a run."""

from typing import Any

import gpuseg

from ..core.options import Conflict, Options, Setting
from ..methods.registry import FIND, METHOD_NAMES, default_method, options_class
from .errors import RunError, as_run_error

EXTRAS = ("overlays", "quantized", "cutouts", "regions", "memberships")  # what `--save` takes
NOTHING = "nothing"  # the value of --expect with which each image is guessed on its own
CLEAN_UP = ("fill_holes", "min_size", "keep_largest")


def flag(option: str) -> str:
    """How a keyword is spelled on the command line."""
    return Setting(option).as_flag()


def parse_options(method: str | None, values: dict[str, Any]) -> Options:
    """The options of a command, from its values by keyword. None stands for "not given"."""
    given = {name: value for name, value in values.items() if value is not None}
    if method and (what := [name for name in ("find", "expect") if name in given]):
        raise RunError(f"{flag(what[0])} says what to find and --method says how, so they do not go together")
    options = options_class(method or default_method(given))
    for name in given:
        if name not in options.names():
            takers = [other for other in METHOD_NAMES if name in options_class(other).names()]
            raise _not_taken(flag(name), options.name, takers)
    if "k" in options.names() and isinstance(given.get("init"), list):
        given.setdefault("k", len(given["init"]))
    # The library cannot tell a given colour space from its default, which grey images ignore.
    if given.get("init") == "optimal" and given.get("color_space", "gray") != "gray":
        raise RunError(
            f"--init optimal is for grey, and does not go with --color-space {given['color_space']}"
        )
    if given.get("expect") == NOTHING and given.get("find", "auto") == "auto":
        del given["expect"]
    elif "expect" in given and given["expect"] == NOTHING:
        raise RunError(f"--expect is for --find auto, and does not go with --find {given['find']}")
    try:
        return options(**given)
    except Conflict as conflict:
        raise RunError(conflict.with_flags()) from conflict
    except (ValueError, TypeError) as error:
        raise RunError(str(error)) from error


def resolve(method: str | None, values: dict[str, Any], extras: list[str]) -> tuple[str, dict[str, Any]]:
    """Check a command, and return its method with the settings that `run.json` holds for it."""
    options = parse_options(method, values)
    if "memberships" in extras and not options.has_memberships:
        raise _not_taken("--save memberships", options.name, ["fcm"])
    # A run whose settings lack "expect" settles it from its inputs, so "nothing" has to be stated.
    stated = {"expect": None} if values.get("expect") == NOTHING else {}
    return options.name, options.to_json() | stated


def filters(enhance: bool, smooth: float | None) -> dict[str, Any]:
    """Check the filters that go before a method, and return the settings of those in use."""
    if smooth is not None:
        with as_run_error(ValueError, about="--smooth"):
            gpuseg.smooth([], smooth, device="cpu")
    return {name: value for name, value in (("enhance", enhance), ("smooth", smooth)) if value}


def clean_up(*values: bool | int | None) -> dict[str, Any]:
    """The settings of those steps of `CLEAN_UP` that are in use."""
    return {name: value for name, value in zip(CLEAN_UP, values, strict=True) if value}


def _not_taken(what: str, method: str, takers: list[str]) -> RunError:
    chosen = "--find" if method == FIND else f"--method {method}"
    return RunError(f"{what} does not go with {chosen}; it needs --method {' or '.join(takers)}")
