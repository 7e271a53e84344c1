"""Give every input a name of its own for its outputs, on any file system."""

import os
import posixpath
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import count

from ... import files

_LONGEST = 240  # bytes; file systems allow 255, and a number and a suffix may follow


def fold(name: str) -> str:
    """Names with the same fold are one file on Windows or macOS."""
    return unicodedata.normalize("NFC", name.casefold())


def bases(names: Sequence[str], reserved: set[str]) -> list[str]:
    """Output names, without suffix, for inputs named by relative paths. `reserved` holds folds in use.

    `a/b.jpg` gives `a/b`. Inputs that would share a name keep their extensions (`a/b.jpg`, `a/b.png`), and
    where even those agree they are numbered (`a/b.png~2`).
    """
    taken = set(reserved)
    for folder in {posixpath.dirname(name) for name in (*names, *reserved)}:
        while folder:  # the mask of `a.jpg` cannot stand beside a folder named `a.png`
            if fold(folder).endswith((".png", ".tif")):
                taken.add(fold(folder)[:-4])
            folder = posixpath.dirname(folder)

    result = [_shorten(name, strip=True) for name in names]
    uses = Counter(map(fold, result))
    shared = [i for i, base in enumerate(result) if uses[fold(base)] > 1 or fold(base) in taken]
    for i in shared:
        whole = _shorten(names[i], strip=False)
        choices = (whole if n == 1 else f"{whole}~{n}" for n in count(1))
        result[i] = next(base for base in choices if fold(base) not in taken and fold(base) not in uses)
        taken.add(fold(result[i]))
    return result


def _shorten(name: str, *, strip: bool) -> str:
    folder, slash, leaf = name.rpartition("/")
    if strip:
        leaf = files.stem(leaf)
    while len(os.fsencode(leaf)) > _LONGEST:
        leaf = leaf[:-1]
    return folder + slash + leaf
