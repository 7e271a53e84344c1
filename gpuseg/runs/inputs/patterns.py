"""A quoted pattern as an input, such as `photos/**/*.jpg`.

It is a filter on the search of its *fixed folder*, the part before the first wildcard. So it skips what that
search skips, and the outputs mirror that folder whichever files match.
"""

import os
import re
from fnmatch import fnmatch
from pathlib import PurePath
from typing import NamedTuple

_WILDCARD = re.compile(r"[*?]|\[.+\]|\{.*,.*\}")
_CHOICE = re.compile(r"\{([^{}]*,[^{}]*)\}")
ANY_DEPTH = "**"


class Pattern(NamedTuple):
    """What is left of a pattern at some folder: each way in which a path below it may still match."""

    ways: frozenset[tuple[str, ...]]

    @property
    def is_matched(self) -> bool:
        """Whether the names so far match. All that lies in a folder that matches does so too."""
        return () in self.ways

    def names_suffix(self, suffixes: tuple[str, ...]) -> bool:
        """Whether it asks for files that end in one of these."""
        return any(way and way[-1].lower().endswith(suffixes) for way in self.ways)

    def after(self, name: str) -> "Pattern":
        """What is left below the file or folder `name`."""
        if self.is_matched:
            return self
        ways = set()
        for way in self.ways:
            if way[0] == ANY_DEPTH:
                ways.add(way)
                way = way[1:]
            if not way or name == way[0] or fnmatch(name, way[0]):
                ways.add(way[1:])
        return Pattern(frozenset(ways))


EVERYTHING = Pattern(frozenset({()}))


def has_wildcard(text: str) -> bool:
    return bool(_WILDCARD.search(text))


def is_pattern(text: str) -> bool:
    """A name that exists is never a pattern, whatever brackets it has."""
    return has_wildcard(text) and not os.path.lexists(text)


def with_home(text: str) -> str:
    """Expand a `~` that quotes have hidden from the shell."""
    return os.path.expanduser(text) if text.startswith("~") and not os.path.lexists(text) else text


def split_pattern(text: str) -> tuple[str, Pattern]:
    """The fixed folder, which is empty for the working directory, and the pattern below it."""
    folder, parts = "", list(PurePath(text).parts)
    if text.endswith(("/", os.sep)):  # Only folders are meant.
        parts.append("*")
    while len(parts) > 1:
        longer = os.path.join(folder, parts[0])
        if _WILDCARD.search(parts[0]) and not os.path.isdir(longer):
            break
        folder, parts = longer, parts[1:]
    return folder, pattern_of(parts)


def pattern_of(parts: list[str]) -> Pattern:
    rest = re.sub(r"(?<![^/])(\*\*/)+(?=\*\*(/|$))", "", "/".join(parts))
    return Pattern(frozenset(tuple(each.split("/")) for each in (rest, *_choices(rest))))


def _choices(text: str) -> list[str]:
    """The texts that braces stand for, as in `*.{jpg,png}`."""
    if not (found := _CHOICE.search(text)):
        return [text]
    before, after = text[: found.start()], text[found.end() :]
    return [each for choice in found[1].split(",") for each in _choices(before + choice + after)]
