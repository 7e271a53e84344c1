"""Which of a picture's channels to segment: by name, by number, or by default. This file needs no pixels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, NamedTuple, Self

RGB = ("red", "green", "blue")
ALL, COLOUR = "all", ",".join(RGB)  # these stand for several channels, where the name of one is expected

_NUCLEAR_STAIN = re.compile(r"(?<![a-z])(dapi|hoechst|draq|h2b|nucle(i|us|ar)|dna|to-?pro|sytox)(?![a-z])")
_FILLERS = {"b", "band", "ch", "channel", "nm", "sr"}  # as in "B4 (red)" and "Red 668 nm"
_NEAR_INFRARED = {"nir", "nearinfrared", "nearir"}


class Chosen(NamedTuple):
    """The channels of a file that a picture was made from, and how they are used."""

    use: Literal["one", "colour", "all", "index"]
    names: tuple[str, ...]
    positions: tuple[int, ...]  # from 0

    def __str__(self) -> str:
        if self.use == "index":
            return "({0}-{1})/({0}+{1})".format(*self.names)
        return {"one": self.names[0], "colour": COLOUR, "all": ALL}[self.use]

    @property
    def description(self) -> str:
        """For a message, in which two sets of channels must not both be called "all"."""
        return f"the channels {', '.join(self.names)}" if self.use == "all" else f"the channel {self}"

    @property
    def is_ndvi(self) -> bool:
        meanings = [*map(_meaning, self.names)]
        return self.use == "index" and meanings[0] in _NEAR_INFRARED and meanings[1] == "red"

    def is_like(self, other: "Chosen") -> bool:
        """Whether both are the same channels: by their names, or by their numbers where one has no name."""
        if (self.use, len(self.names)) != (other.use, len(other.names)):
            return False
        return all(
            i == j if a == str(i + 1) or b == str(j + 1) else _words(a) <= _words(b) or _words(b) <= _words(a)
            for a, i, b, j in zip(self.names, self.positions, other.names, other.positions, strict=True)
        )

    def among(self, names: Sequence[str]) -> "Chosen":
        """The same choice in a file that has these channels, perhaps in another order."""
        if self.use in ("all", "colour"):
            return choose_channel(str(self), names)
        pairs = zip(self.names, self.positions, strict=True)
        positions = [i if names[i : i + 1] == (name,) else position_of(name, names) for name, i in pairs]
        return _chosen(self.use, positions, names)


@dataclass(frozen=True)
class ChannelChoice:
    """What `--channel` or `--index` asks for. With neither, it is false."""

    channel: str | int | None = None
    index: tuple[str | int, ...] | None = None

    @classmethod
    def of(cls, channel: Any = None, index: Any = None) -> Self:
        """From keywords or options, which are checked. `index` is a pair, or text such as "nir,red"."""
        if channel is not None and index is not None:
            raise ValueError("give a channel or an index, not both")
        if index is None:
            return cls(None if channel is None else _checked(channel))
        pair = index.split(",") if isinstance(index, str) else index
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise ValueError(f"an index takes two channels, such as nir,red or 4,3; got {index!r}")
        if (first := _checked(pair[0])) == (second := _checked(pair[1])):
            raise ValueError(f"an index takes two different channels, got {first} twice")
        return cls(index=(first, second))

    def __bool__(self) -> bool:
        return self.channel is not None or self.index is not None

    def to_json(self) -> dict[str, Any]:
        if self.index:
            return {"index": list(self.index)}
        return {"channel": self.channel} if self else {}

    def among(self, names: Sequence[str]) -> Chosen:
        """A command's options are all text, so one that is both a name and another's number is refused."""
        for key in self.index or [self.channel]:
            is_both = isinstance(key, str) and key.isdecimal() and key in names and 0 < int(key) <= len(names)
            if is_both and key and (named := position_of(key, names) + 1) != int(key):
                raise ValueError(
                    f"{key} is both the name of channel {named} and the number of another: "
                    f"give '#{named}' or '#{key}'; {_listing(names)}"
                )
        return choose_index(self.index, names) if self.index else choose_channel(self.channel, names)


AS_IN_FILE = ChannelChoice()  # Each method then takes its default.


def choose_channel(key: Any, names: Sequence[str]) -> Chosen:
    word = key.casefold() if isinstance(key := _checked(key), str) else ""
    if word == ALL and ALL not in map(str.casefold, names):
        return _chosen("all", range(len(names)), names)
    if word == COLOUR:
        return _chosen("colour", [position_of(colour, names) for colour in RGB], names)
    return _chosen("one", [position_of(key, names)], names)


def choose_index(keys: Sequence[Any], names: Sequence[str]) -> Chosen:
    first, second = (position_of(_checked(key), names) for key in keys)
    if first == second:
        raise ValueError(f"an index takes two different channels, got {names[first]} twice")
    return _chosen("index", [first, second], names)


def choose_by_default(names: Sequence[str], *, takes_any_channels: bool) -> Chosen:
    """For several channels that are not plain RGB. Clustering takes any; a target needs colour or one."""
    meanings = [*map(_meaning, names)]
    if all(meanings.count(colour) == 1 for colour in RGB) and (len(names) == 3 or not takes_any_channels):
        return _chosen("colour", [*map(meanings.index, RGB)], names)
    if takes_any_channels:
        return _chosen("all", range(len(names)), names)
    nuclear = [i for i, name in enumerate(names) if _NUCLEAR_STAIN.search(name.casefold())]
    if len(nuclear) == 1:
        return _chosen("one", nuclear, names)
    raise ValueError(
        f"{_listing(names)}, which are not the colours of one picture: choose with --channel NAME, "
        f"--channel {ALL} or --index A,B (in Python, with Picture.channel)"
    )


def position_of(key: str | int, names: Sequence[str]) -> int:
    """The position, from 0, of the channel with this name, this number from 1, or this part of a name."""
    text, folded = str(key).casefold(), [name.strip().casefold() for name in names]
    matches = [i for i, name in enumerate(folded) if name == text and isinstance(key, str)]
    matches = [i for i in matches if names[i] == key] or matches
    if not matches and (number := text.removeprefix("#")).isdecimal() and 0 < int(number) <= len(names):
        return int(number) - 1
    if not matches and isinstance(key, str) and (words := _words(key)):
        matches = [i for i, name in enumerate(names) if _meaning(name) == _meaning(key) != ""]
        matches = matches if key.isalpha() else []
        matches = matches or [i for i, name in enumerate(names) if words <= _words(name)]
        # Neither is "red" short for "red edge", nor "B1" for "B11".
        if not matches and text.isalpha() and text not in RGB:
            matches = [i for i, name in enumerate(folded) if name.startswith(text)]
    if len(matches) == 1:
        return matches[0]
    problem = f"{key!r} could mean several channels" if matches else f"there is no channel {key!r}"
    raise ValueError(f"{problem}; {_listing(names)}")


def _checked(key: Any) -> str | int:
    if isinstance(key, str) and key.strip():
        return key.strip()
    if isinstance(key, Integral) and not isinstance(key, bool) and int(key) > 0:
        return int(key)
    error = ValueError if isinstance(key, str | Integral) else TypeError
    raise error(f"a channel is a name, or a number from 1; got {key!r}")


def _chosen(use: Any, positions: Sequence[int], names: Sequence[str]) -> Chosen:
    return Chosen(use, tuple(names[i] for i in positions), tuple(positions))


def _words(name: str) -> set[str]:
    """The words of a name. "Red edge", "far red" and "near infrared" are one each, since they are not red."""
    joined = re.sub(r"(?<=red)[\W_]+(?=edge)|(?<=far)[\W_]+(?=red)", "", name.casefold())
    joined = re.sub(r"(?<=near)[\W_]+(?=i)|(?<=infra)[\W_]+(?=red)", "", joined)
    return set(re.findall(r"[^\W_]+", joined))


def _meaning(name: str) -> str:
    """The one word that says what a band is, such as "red" in "B4 (Red, 665 nm)"; or "" if there is none."""
    words = {letters for word in _words(name) for letters in re.findall(r"\D+", word)} - _FILLERS
    return words.pop() if len(words) == 1 else ""


def _listing(names: Sequence[str]) -> str:
    if len(names) == 1:
        return "the image has one channel" + (f", {names[0]}" if names[0] != "1" else "")
    listed = (name if name == str(i) else f"{i} ({name})" for i, name in enumerate(names, 1))
    return f"the image has the channels {', '.join(listed)}"
