"""A list of paths as an input: `@list`, a text file or a table, or `-` for standard input.

A list does not say how it was saved, but the disk can be asked which reading of it names files. That settles
the separator, the column, the header, the spelling of each path and the folder that they start from.
"""

import csv
import io
import json
import os
import re
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

from ...addresses import as_local, is_address, shown
from ...files.names import SUFFIXES, is_candidate
from ..errors import RunError, cause_of
from .patterns import with_home

STANDARD_INPUT = "-"
LIST_SUFFIXES = (".txt", ".lst", ".list", ".csv", ".tsv")

_SAMPLE_ROWS = 200  # so many decide the separator and the column
_ADDRESS = re.compile(r"[A-Za-z][\w+.:-]+://")
_FILE_URL = re.compile(r"file:(//(localhost)?)?(?=/)", re.IGNORECASE)
_QUOTED = re.compile(r"""["'“‘](.*)["'”’]""", re.DOTALL)  # noqa: RUF001
# Explorer puts a direction mark before a path, and lists that were joined keep their byte order marks.
_PADDING = " \t\xa0\ufeff\u200b\u200e\u202a\u202c\x1a"
# The headings of a column of inputs, in lower case and letters only. An earlier one wins over a later one.
_HEADINGS = [
    re.compile(each)
    for each in (
        r"inputs?(path|file|image)?",
        r"(image|img|photo|file|full|source)?(paths?|url|uri)|fullname",
        r"(image|img|photo|picture|source)s?(file)?(name)?",
        r"(file)?(name)?s?",
    )
]


def is_list(text: str) -> bool:
    """Whether an input is a list. A name that exists keeps its `@`, and an image may have any extension."""
    if text == STANDARD_INPUT or (text.startswith("@") and not os.path.lexists(text)):
        return True
    return text.lower().endswith(LIST_SUFFIXES) and os.path.isfile(text) and not is_candidate(text)


def read_list(text: str) -> list[str]:
    """The paths and addresses in the list that the input `text` names, in order. Some may not exist."""
    path = text if os.path.lexists(text) else with_home(as_local(text.removeprefix("@")))
    if is_address(path):
        raise RunError(
            f"{shown(path)}: a list must be a local file, though it may name addresses; "
            "download it, or pipe it in and give - as the input"
        )
    name, folder = ("standard input", "") if path == STANDARD_INPUT else (path, os.path.dirname(path))
    if os.path.realpath(folder) == os.path.realpath(""):
        folder = ""
    try:
        content = _decode(_standard_input(sys.stdin) if path == STANDARD_INPUT else _bytes_of(path))
        paths = _locate(_cells(content, folder), folder)
    except (OSError, ValueError, csv.Error) as error:
        raise RunError(f"cannot use {name} as a list of inputs: {cause_of(error)}") from error
    # `ls > list.txt` lists the list itself.
    own_name = os.path.basename(path)
    return [p for p in paths if not (p.endswith(own_name) and os.path.realpath(p) == os.path.realpath(path))]


def _bytes_of(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


@lru_cache(1)
def _standard_input(stream: Any) -> bytes:
    """It is kept, since a command may search its inputs twice."""
    if stream is None or stream.isatty():
        raise ValueError("nothing is piped in; try `find photos -name '*.jpg' | gpuseg segment - -o out`")
    return stream.buffer.read()


def _decode(data: bytes) -> str:
    """Bytes that are not UTF-8 are kept as they are, since a file's name may consist of just those."""
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError("it is a workbook or an archive; save it as CSV")
    # `find . -print0` starts with one letter and a NUL, which is not UTF-16.
    encoding = "utf-8" if re.match(rb"[^\0]\0[^\0]{2}", data) else json.detect_encoding(data)
    text = data.decode(encoding, "surrogateescape")
    # Under a locale that is not UTF-8, Python spells the same names on the disk in another way.
    return (
        text if sys.getfilesystemencoding() == "utf-8" else os.fsdecode(text.encode(errors="surrogateescape"))
    )


def _cells(content: str, folder: str) -> list[str]:
    """The text of each listed path."""
    if "\0" in content:
        return [each for each in content.split("\0") if each.strip("\r\n")]
    lines = [line for line in re.split(r"\r\n?|\n", content) if line.strip(_PADDING)]

    def n_paths(separator: str) -> float:
        rows = (next(_rows(line, separator)) if separator else [line] for line in lines[:_SAMPLE_ROWS])
        return sum(_likeness(cell, folder) for row in rows for cell in row)

    separators = [each for each in "\t,;|" if each in content]
    if separators and (separator := max(("", *separators), key=n_paths)):
        reader = _rows(content, separator, strict=True)
        try:
            rows = [row for row in reader if any(row)]
        except csv.Error as error:
            raise ValueError(f"its quotes do not pair up by line {reader.line_num}: {error}") from None
        column = _path_column(rows[:_SAMPLE_ROWS], folder)
        lines = [row[column] for row in rows if len(row) > column and row[column].strip(_PADDING)]
    lines = [line for line in lines if not line.lstrip().startswith("#") or _likeness(line, folder) >= 2]
    return lines[_count_headings(lines, folder) :]


def _rows(text: str, separator: str, strict: bool = False) -> Any:
    return csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict
    )


def _likeness(cell: str, folder: str) -> float:
    """How much a cell looks like an input. A folder counts for little, since a class may be named as one."""
    tidy = _tidy(cell)
    score = tidy.lower().endswith(SUFFIXES) + bool(_ADDRESS.match(tidy))
    path = _find(cell, "") or (folder and _find(cell, folder))
    return score + (0 if not path else 0.25 if os.path.isdir(path) else 2)


def _path_column(rows: list[list[str]], folder: str) -> int:
    """The one column that holds paths or, among several, the one whose heading says that they are inputs."""
    scores = [[_likeness(cell, folder) for cell in row] for row in rows]
    best = max(score for row in scores for score in row)
    hits = [[i for i, score in enumerate(row) if score >= min(best, 1)] for row in scores]
    first = next(n for n, row in enumerate(hits) if row)
    columns = sorted({i for row in hits for i in row})
    if len(columns) == 1:
        return columns[0]
    header = dict(enumerate(rows[first - 1] if first else ()))
    for heading in _HEADINGS:
        if named := [i for i in columns if heading.fullmatch(_letters(header.get(i, "?")) or "?")]:
            if len(named) == 1:
                return named[0]
            break
    # A remark may end in the name of a file, which does not make its column one of paths.
    n_rows = sum(map(bool, hits))
    if len(full := [i for i in columns if 2 * sum(i in row for row in hits) > n_rows]) == 1:
        return full[0]
    names = " and ".join(repr(header[i]) if header.get(i) else str(i + 1) for i in columns)
    raise ValueError(f"the columns {names} all hold paths; give that of the images the heading `input`")


def _letters(text: str) -> str:
    return re.sub(r"[^a-z]", "", text.lower())


def _count_headings(cells: list[str], folder: str) -> int:
    """How many cells at the top are titles or headings. One that may be a missing file is neither."""
    sample = cells[:_SAMPLE_ROWS]
    have_suffixes = any(_tidy(cell).lower().endswith(SUFFIXES) for cell in sample[1:])
    for n, cell in enumerate(sample):
        score, tidy = _likeness(cell, folder), _tidy(cell)
        if score >= 1 or (re.fullmatch(r"\S*[/\\]\S*|\S+\.\w+", tidy)):
            return n
        # The heading "images" stays one where there is a folder of that name, if that holds what follows.
        if score and not (have_suffixes and any(each.fullmatch(tidy.lower()) for each in _HEADINGS)):
            return n
        if not have_suffixes and re.search(r"\d", tidy):
            return n
    return 0


def _tidy(cell: str) -> str:
    """Without the spaces and quotes around it, and as a path if it is a `file:` URL."""
    text = cell.strip(_PADDING)
    if quoted := _QUOTED.fullmatch(text):
        text = quoted[1].replace('""', '"').strip(_PADDING)
    if url := _FILE_URL.match(text):
        from urllib.request import url2pathname  # This import is slow.

        return url2pathname(text[url.end() :])
    return with_home(text)


def _spellings(cell: str) -> Iterator[str]:
    """The paths that a cell may mean, the most literal first."""
    yield cell
    tidy = _tidy(cell)
    for text in dict.fromkeys((tidy, tidy.replace("\\", "/"))):
        if text != cell:
            yield text
        if not text.isascii():
            # macOS decomposes accents. Excel saves in the Windows code page, and `dir` in that of DOS.
            yield from (unicodedata.normalize(form, text) for form in ("NFC", "NFD"))
            for code_page in "cp1252", "cp850":
                with suppress(UnicodeError):
                    yield text.encode("ascii", "surrogateescape").decode(code_page)


def _find(cell: str, folder: str) -> str:
    """The path from `folder` that a cell names, or "" if there is none."""
    for text in _spellings(cell):
        if text and os.path.lexists(path := os.path.join(folder, text) if folder else text):
            return path
    return ""


def _locate(cells: Sequence[str], folder: str) -> list[str]:
    """The paths, which all start from the working directory or else all from the list's `folder`."""
    if not cells:
        raise ValueError("it lists no paths")
    found, start = [_find(cell, "") for cell in cells], ""
    if folder:
        beside = [p if os.path.isabs(p) else _find(c, folder) for c, p in zip(cells, found, strict=True)]
        differing = [(a, b) for a, b in zip(found, beside, strict=True) if a != b]
        if any(b for _, b in differing):
            differing = [(a, b) for a, b in differing if not (a and b and _are_same(a, b))]
            here, there = (next(filter(None, (pair[i] for pair in differing)), "") for i in (0, 1))
            if here and there:
                raise ValueError(
                    f"its paths may start from the working directory ({here}) or from its own folder "
                    f"({there}); pipe it to `-` for the first, or run in {folder} for the second"
                )
            if there:
                found, start = beside, folder
    paths = [path or _missing(cell, start) for cell, path in zip(cells, found, strict=True)]
    if not any(found) and not any(map(_ADDRESS.match, paths)):
        places = "the working directory" + f" or from {folder}" * bool(folder)
        some = ", ".join(repr(path[:80]) for path in islice(paths, 2))
        raise ValueError(f"it names no file that exists, from {places}; it starts with {some}")
    return paths


def _missing(cell: str, folder: str) -> str:
    """An address as it is, or the path at which a file was expected."""
    tidy = _tidy(cell) or cell
    return tidy if _ADDRESS.match(tidy) else os.path.join(folder, tidy)


def _are_same(first: str, second: str) -> bool:
    return os.path.realpath(first) == os.path.realpath(second)
