"""Store a long table of numbers in the journal as blocks of compressed CSV lines.

With a dict for each row, every pass over the journal would take ten times as long as measuring the objects
did. A block is a dict of "columns", the names as a line of CSV, and "packed", the lines compressed with
Zstandard and encoded in base 64.
"""

import base64
import csv
import io
from collections.abc import Mapping
from typing import Any

import imagecodecs
import msgspec
import numpy as np

_ROWS = 1 << 10  # The number of rows in a block.


def pack_table(table: Mapping[str, np.ndarray], columns: tuple[str, ...]) -> list[dict[str, Any]]:
    """The blocks of a table, which a journal entry holds in place of rows. NaN or no column gives a blank."""
    # A JSON boolean is no number, so a mark is stored as 0 or 1.
    table = {
        name: values.astype(np.uint8) if values.dtype == bool else values for name, values in table.items()
    }
    count, blocks = len(table[columns[0]]), []
    for first in range(0, count, _ROWS):
        blank = [None] * min(_ROWS, count - first)
        values = [table[name][first : first + _ROWS].tolist() if name in table else blank for name in columns]
        # A JSON list of numbers is nearly a CSV line, and msgspec formats floats much faster than `repr`.
        text = msgspec.json.Encoder().encode_lines(list(zip(*values, strict=True)))
        # Delete the brackets, and the "null" of blank cells. No number contains any of these characters.
        blocks.append(pack_lines(text[:-1].translate(None, b"[]null"), columns))
    return blocks


def pack_lines(lines: bytes, columns: tuple[str, ...]) -> dict[str, Any]:
    """The block of these lines of CSV, the last of which has no line feed."""
    packed = base64.b64encode(imagecodecs.zstd_encode(lines, 1)).decode()
    return {"columns": csv_line(columns), "packed": packed}


def unpacked(block: Mapping[str, Any]) -> bytes:
    return bytes(imagecodecs.zstd_decode(base64.b64decode(block["packed"])))


def is_block(row: Mapping[str, Any]) -> bool:
    return "packed" in row


def is_valid_block(block: Mapping[str, Any]) -> bool:
    """Whether a stored block can be unpacked."""
    try:
        lines = unpacked(block)
        return lines.isascii() and lines.partition(b"\n")[0].count(b",") + 1 == len(columns_of(block))
    except (imagecodecs.ZstdError, csv.Error, AttributeError, KeyError, TypeError, ValueError):
        return False


def lines_of(block: Mapping[str, Any], columns: tuple[str, ...]) -> str:
    """A line of CSV for each row, with the cells of `columns`. The last has no line feed."""
    lines = unpacked(block).decode()
    stored = columns_of(block)
    if stored == columns[: len(stored)]:
        blanks = "," * (len(columns) - len(stored))
        return lines.replace("\n", f"{blanks}\n") + blanks if blanks else lines
    rows = (dict(zip(stored, line.split(","), strict=True)) for line in lines.split("\n"))
    return "\n".join(",".join(row.get(name, "") for name in columns) for row in rows)


def columns_of(block: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(next(csv.reader([block["columns"]])))


def csv_line(cells: tuple[str, ...]) -> str:
    """The cells as one line of CSV, without its line ending."""
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue().removesuffix("\r\n")
