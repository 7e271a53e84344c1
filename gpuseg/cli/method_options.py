"""Turn the options of a command into a method's `Options`, or into a model. Errors name flags."""

from typing import TYPE_CHECKING, Any

from ..addresses import is_address, shown
from ..core.options import Conflict, Options, Setting
from ..methods.registry import FIND, METHOD_NAMES, default_method, options_class
from ..runs.choices import NOTHING
from ..runs.errors import RunError, cause_of

if TYPE_CHECKING:
    from ..methods.model import Model


def parse_options(
    method: str | None, values: dict[str, Any], *, saves_memberships: bool = False, volume: bool = False
) -> Options:
    """`values` are by keyword, and None stands for an option that was not given.

    `volume` goes with every method, and becomes an option of those that can fit a volume as a whole.
    """
    given = {name: value for name, value in values.items() if value is not None}
    if method and (what := [name for name in ("find", "expect") if name in given]):
        raise RunError(
            f"{_flag(what[0])} says what to find and --method says how, so they do not go together"
        )
    options_type = options_class(method or default_method(given))
    for name in given:
        if name not in options_type.names():
            accepting = [other for other in METHOD_NAMES if name in options_class(other).names()]
            raise _needs_other_method(_flag(name), options_type.name, accepting)
    if volume and "volume" in options_type.names():
        given["volume"] = True
    if "k" in options_type.names() and isinstance(given.get("init"), list):
        given.setdefault("k", len(given["init"]))
    # The library cannot tell a given colour space from its default, which grey images ignore.
    if given.get("init") == "optimal" and given.get("color_space", "gray") != "gray":
        raise RunError(
            f"--init optimal is for grey, and does not go with --color-space {given['color_space']}"
        )
    if given.get("expect") == NOTHING:
        if given.get("find", "auto") != "auto":
            raise RunError(f"--expect is for --find auto, and does not go with --find {given['find']}")
        del given["expect"]
    try:
        options = options_type(**given)
    except Conflict as conflict:
        raise RunError(conflict.with_flags()) from conflict
    except (ValueError, TypeError) as error:
        raise RunError(str(error)) from error
    if saves_memberships and not options.has_memberships:
        raise _needs_other_method("--save memberships", options.name, ["fcm"])
    return options


def load_model(path: str, values: dict[str, Any], *, saves_memberships: bool) -> "Model":
    """`values` are as for `parse_options`. Of them, only the foreground may be given with a model."""
    for name, value in values.items():
        if value is not None and name != "foreground":
            raise RunError(f"{_flag(name)} does not go with --model, which is applied as it was fitted")
    try:
        model = _load(path)
        if values["foreground"] is not None:
            model = model.with_foreground(values["foreground"])
    except OSError as error:
        raise RunError(f"cannot read the model {shown(path)}: {cause_of(error)}") from error
    except ValueError as error:
        raise RunError(cause_of(error)) from error
    if saves_memberships and not model.has_memberships:
        raise RunError(f"--save memberships does not go with {shown(path)}, which is a {model.method} model")
    return model


def _load(path: str) -> "Model":
    from ..methods.model import Model

    if not is_address(path):
        return Model.load(path)
    from ..files.remote.copies import local_copy

    with local_copy(path) as copy:
        try:
            return Model.load(copy)
        except ValueError as error:
            raise ValueError(str(error).replace(copy, shown(path))) from None


def _flag(option: str) -> str:
    return Setting(option).as_flag()


def _needs_other_method(what: str, method: str, accepting: list[str]) -> RunError:
    chosen = "--find" if method == FIND else f"--method {method}"
    return RunError(f"{what} does not go with {chosen}; it needs --method {' or '.join(accepting)}")
