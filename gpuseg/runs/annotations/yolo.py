"""Ultralytics' format for segmentation: a line for each object, with its class and its normalised outline."""

import json
from collections.abc import Iterator, Sequence

import numpy as np

from ...operations.regions.contours import Objects
from .text import rounded

# Ultralytics truncates the vertices, and fills the pixels that they lie in too. An outline just inside the
# pixels' edges is right both for that and for tools that fill the pixels whose centres it encloses.
_INSET = 1 / 16


def lines(objects: Objects, class_id: int) -> Iterator[bytes]:
    """Yield the text in pieces. An object that is not connected gets a line for each part."""
    rings, (height, width) = objects.bridged_outlines(_INSET), objects.shape
    after, decimals = np.full(len(rings.points), ord(" "), np.uint8), max(6, len(str(max(height, width))) + 2)
    after[rings.ends[:-1] - 1], after[-1] = ord("|"), ord("\n")
    start = b"%d " % class_id
    yield start
    for piece in rounded(rings.points, b" ", after, (width, height), decimals):
        yield piece.replace(b"|", b"\n" + start)


def is_readable(text: bytes) -> bool:
    """Whether a file, which the user may have edited, consists of lines of numbers."""
    try:
        return bool([float(word) for word in text.decode("utf-8-sig").split()])
    except ValueError:
        return False


def data_yaml(classes: Sequence[str]) -> str:
    # JSON's quoting is valid YAML, and keeps a colour such as #c03020 from starting a comment.
    names = "".join(f"  {i}: {json.dumps(name)}\n" for i, name in enumerate(classes))
    return (
        "# Put this file beside images/, a copy of the inputs, and labels/, a copy of yolo/.\n"
        f"train: images\nval: images  # Name other images here, to get an honest score.\nnames:\n{names}"
    )
