"""An extension of Griffe, with which the site's reference shows what `help` does."""

import inspect
import re
from typing import Any

import griffe

_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.M)
_ENTRY = re.compile(r"^(\**\w+(?:, (?:\**\w+|\.\.\.))*)(?: : (.*)|)\n((?: {4}.*\n)*)", re.M)


def as_markdown(docstring: str) -> str:
    """The docstrings have NumPy's sections, but with sentences where its parser expects types."""
    text, *sections = _HEADING.split(docstring + "\n")
    for heading, body in zip(sections[::2], sections[1::2], strict=True):
        body = f"```pycon\n{body}```\n" if heading == "Examples" else _ENTRY.sub(_list_item, body)
        text += f"\n**{heading}**\n\n{body}"
    return text


def _list_item(entry: re.Match[str]) -> str:
    names, first_line, rest = entry.groups("")
    # A type is too short to be a wrapped sentence, has no full stop, and is followed by a sentence.
    is_short = 0 < len(first_line) < 95 - len(names)
    is_type = is_short and not first_line.endswith(".") and re.match(r' *["A-Z]', rest)
    return f"\n- `{names}`: {first_line}{'.' if is_type else ''} {' '.join(rest.split())}\n"


class AsAtRunTime(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = as_markdown(obj.docstring.value)

    def on_function_instance(self, *, func: griffe.Function, **_: Any) -> None:
        """Show a default that an options class holds as its value: `find="auto"`."""
        for parameter in func.parameters:
            if re.fullmatch(r"\w+Options\.\w+", str(parameter.default)):
                signature = inspect.signature(griffe.dynamic_import(func.path))
                parameter.default = repr(signature.parameters[parameter.name].default)

    def on_class_members(self, *, cls: griffe.Class, **_: Any) -> None:
        """Show what is computed on first use as an attribute, since it is not called."""
        for name, function in cls.functions.items():
            if any(each.callable_path.startswith("gpuseg.core.caching.") for each in function.decorators):
                attribute = griffe.Attribute(name, lineno=function.lineno, docstring=function.docstring)
                attribute.labels.add("property")
                cls.set_member(name, attribute)
