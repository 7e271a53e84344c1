"""Annotations: the objects of the masks as COCO, YOLO or GeoJSON.

They describe the masks that the output folder holds, and so follow a mask that the user retouches. A run that
saves none imports only this module and `reruns`.
"""

from collections.abc import Iterable

COCO_FILE, YOLO_CLASSES_FILE = "coco.json", "data.yaml"
# By the value of `--save`: the suffix of each input's file in the folder so named, and the run's one file.
SUFFIXES = {"yolo": ".txt", "polygons": ".geojson"}
DOCUMENTS = {"coco": COCO_FILE, "yolo": YOLO_CLASSES_FILE}
SOURCE_FOLDERS = ("masks", "objects")  # the outputs that annotations describe
ANNOTATED = "annotated"  # Under this key, a row of results.csv has their checksums as they were described.


def folders_of(kinds: Iterable[str], planes: int = 1) -> tuple[str, ...]:
    """The folders in which an input of so many planes gets a file. YOLO has no form for a stack."""
    return tuple(kind for kind in kinds if kind in SUFFIXES and (kind != "yolo" or planes == 1))


def names_of(kinds: Iterable[str], base: str, planes: int = 1) -> dict[str, str]:
    """Those files by their folders, relative to the output folder."""
    return {folder: f"{folder}/{base}{SUFFIXES[folder]}" for folder in folders_of(kinds, planes)}


def is_annotation(name: str) -> bool:
    """Whether an output's path, relative to the output folder, is that of an input's annotations."""
    return name.partition("/")[0] in SUFFIXES
