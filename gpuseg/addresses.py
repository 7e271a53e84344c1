"""Tell an address such as `s3://bucket/in` from a path, and keep the user's keys out of what is shown."""

import os
import re
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

# A scheme has two letters or more, since one is a Windows drive. It may be a chain: `zip::s3://`.
_SCHEME = r"[A-Za-z][\w+.:-]+://"
# A password may hold `/` and `@`, as AWS's secret keys do, but digits between `:` and `/` are a port.
_LOGIN = r"(?:[^/:@\[\s]*:(?!\d*[/?])[^@\n]*@|[^/?#@\s]*@)(?:[^/?#@\s]*@)*"
_PARTS = re.compile(rf"({_SCHEME})({_LOGIN})?(.*)", re.DOTALL)
_SECRET_VARIABLE = re.compile(r"ACCESS_KEY|SECRET|TOKEN|PASSWORD|_KEY$|CONNECTION_STRING")
_SHORTEST_KEY = 6  # Shorter text turns up in messages by chance.
# In Azure's addresses, the container stands where a login would.
_WITHOUT_LOGIN = ("abfs://", "abfss://", "az://")


class Address(NamedTuple):
    """The parts of an address. Only `shown` may be stored or printed."""

    scheme: str  # such as `s3://`
    login: str  # `user:password@`, or ""
    place: str  # the bucket or host, and the path
    query: str  # with its `?`, or ""

    @classmethod
    def of(cls, text: str) -> "Address":
        parts = _PARTS.fullmatch(text)
        assert parts, "it is no address"
        scheme, login, place = parts[1].lower(), parts[2] or "", parts[3]
        if scheme in _WITHOUT_LOGIN and ":" not in login:
            login, place = "", login + place
        # Except on the web, a `?` that no `=` follows is part of a name or of a pattern.
        query = re.search(r"\?.*" if scheme.startswith("http") else r"\?[^/?]*=.*", place, re.DOTALL)
        return cls(scheme, login, *((place[: query.start()], query[0]) if query else (place, "")))

    @property
    def shown(self) -> str:
        return self.scheme + self.place

    @property
    def secrets(self) -> list[str]:
        """Each in the forms in which a library might repeat it."""
        values = [*self.login[:-1].split(":", 1), *re.findall("=([^&]*)", self.query)]
        return [form for each in values for form in (each, unquote(each), quote(unquote(each), safe=""))]

    def __repr__(self) -> str:
        return f"Address({self.shown!r})"


class OutAddress:
    """An output folder at an address. Like a path, it gives the names of its files. It prints no keys."""

    def __init__(self, text: str) -> None:
        self.parts = Address.of(text)

    def __truediv__(self, name: str) -> str:
        return f"{self}/{name}"

    def __str__(self) -> str:
        return self.parts.shown.rstrip("/")


def is_address(path: Any) -> bool:
    return isinstance(path, str) and "://" in path and bool(re.match(_SCHEME, path))


def as_local(path: Any) -> Any:
    """The path that a `file://` address stands for. Anything else is returned as it is."""
    if not (isinstance(path, str) and path[:7].lower() == "file://"):
        return path
    plain = re.sub(r"^localhost(?=/)", "", path[7:])
    plain = re.sub(r"^/(?=[A-Za-z]:)", "", plain) if os.name == "nt" else plain
    return plain if os.path.lexists(plain) else unquote(plain)


def shown(path: str) -> str:
    """A path as it is, or an address without its keys."""
    return Address.of(path).shown if is_address(path) else path


def without_keys(text: str, address: Address | None = None) -> str:
    """A message without the logins and queries of its addresses.

    Given the `address` that it is about, that one's keys and the environment's are removed wherever they are.
    """
    if address:
        keys = [value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)]
        for key in sorted({*keys, *address.secrets}, key=len, reverse=True):
            text = text.replace(key, "***") if len(key) >= _SHORTEST_KEY else text
        text = re.sub(r"\bA[KS]IA[A-Z0-9]{16}\b", "***", text)
    return re.sub(rf"{_SCHEME}\S+", lambda found: shown(found[0]), text)


def name_below(root: str, address: str) -> str:
    """The relative path of an address below `root`. One that is not there starts with its bucket or host."""
    host, slash, path = address.partition("://")[2].partition("/")
    name = (
        address.removeprefix(root)
        if root and address.startswith(root)
        else host.replace(":", "_") + slash + path
    )
    return safe_name(unquote(name) if address.startswith("http") else name)


def safe_name(name: str) -> str:
    """A relative path that stays below its folder. An object's name may be any text, such as `a//../b`."""
    name = re.sub(r'[\0-\x1f\\:*?"<>|]' if os.name == "nt" else r"[\0\\]", "_", name)
    return "/".join(part if part.strip(". ") else "_" * max(len(part), 1) for part in name.split("/"))
