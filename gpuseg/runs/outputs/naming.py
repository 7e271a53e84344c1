"""Give every input a unique base: the name of its outputs, such as `a/b` for `masks/a/b.png`."""

import os
import posixpath
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import count

from ... import files

# File systems allow 255 bytes, and a number and a suffix may still be appended.
_MAX_NAME_BYTES = 240


def fold(name: str) -> str:
    """The name without case and in one Unicode form. Windows or macOS treat equal results as one file."""
    return unicodedata.normalize("NFC", name.casefold())


def bases(names: Sequence[str], reserved: set[str]) -> list[str]:
    """The base for each input, from its relative path. `reserved` holds the `fold` of each base in use.

    `a/b.jpg` gives `a/b`. Inputs that would share a base keep their extensions (`a/b.jpg`, `a/b.png`). If
    even those are the same, they are numbered (`a/b.png~2`).
    """
    taken = set(reserved)
    for folder in {posixpath.dirname(name) for name in (*names, *reserved)}:
        # The mask of `a.jpg` would be `a.png`, which is impossible if a folder has that name.
        while folder:
            if fold(folder).endswith((".png", ".tif")):
                taken.add(fold(folder)[:-4])
            folder = posixpath.dirname(folder)

    result = [_shorten(name, drop_suffix=True) for name in names]
    uses = Counter(map(fold, result))
    shared = [i for i, base in enumerate(result) if uses[fold(base)] > 1 or fold(base) in taken]
    for i in shared:
        whole = _shorten(names[i], drop_suffix=False)
        choices = (whole if n == 1 else f"{whole}~{n}" for n in count(1))
        result[i] = next(base for base in choices if fold(base) not in taken and fold(base) not in uses)
        taken.add(fold(result[i]))
    return result


def _shorten(name: str, *, drop_suffix: bool) -> str:
    folder, slash, leaf = name.rpartition("/")
    if drop_suffix:
        leaf = files.stem(leaf)
    while len(os.fsencode(leaf)) > _MAX_NAME_BYTES:
        leaf = leaf[:-1]
    return folder + slash + leaf
