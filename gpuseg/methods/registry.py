"""The methods by name, for the command, `stream` and `run.json`. Each is imported when it is first used."""

from collections.abc import Callable, Collection
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from ..core.options import Options

if TYPE_CHECKING:
    from ..core.result import Segmentation

FIND = "find"  # the method of a call that says what to find, and not how
# Each method's module, its function and its options class.
_METHODS = {
    FIND: ("targets", "segment", "FindOptions"),
    "adaptive": ("adaptive", "adaptive_kmeans", "AdaptiveOptions"),
    "subject": ("subject", "subject", "SubjectOptions"),
    "threshold": ("clustering", "threshold", "ThresholdOptions"),
    "kmeans": ("clustering", "kmeans", "KMeansOptions"),
    "fcm": ("clustering", "fcm", "FcmOptions"),
}
METHOD_NAMES = tuple(name for name in _METHODS if name != FIND)  # what `--method` takes


def function_of(method: str) -> Callable[..., Any]:
    module, function, _ = _METHODS[method]
    return resolve_name(f"{__package__}.{module}:{function}")


def options_class(method: str) -> type[Options]:
    module, _, options = _METHODS[method]
    return resolve_name(f"{__package__}.{module}:{options}")


def apply(options: Options, images: list[Any], **keywords: Any) -> "list[Segmentation]":
    """Segment images by the method that has these options. `keywords` are `device` and the like."""
    return function_of(options.name)(images, **options.keywords(), **keywords)


def default_method(given: Collection[str]) -> str:
    """The method of a call that names none, from the names of the options that it gives."""
    if "find" in given or "expect" in given or not given:
        return FIND
    if "at" in given:
        return "threshold"
    if "k" in given:
        return "kmeans"
    return "adaptive" if set(given) & set(options_class("adaptive").names()) else FIND
