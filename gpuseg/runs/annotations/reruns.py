"""What a rerun asks about annotations that exist already."""

from pathlib import Path

from ..outputs import checksums
from ..outputs.journal import Entry
from . import ANNOTATED, SOURCE_FOLDERS


def are_current(entry: Entry, out: Path, intact: dict[str, int], folders: tuple[str, ...]) -> bool:
    """Whether the entry's annotations describe the mask and the objects as they are now.

    `intact` has the entry's files that stay, and `folders` those that the run fills.
    """
    names = {name.partition("/")[0]: name for name in intact}
    described = entry.row.get(ANNOTATED, {}) if entry.status == "ok" else {}
    try:
        return all(
            folder in described
            and folder in names
            and described[folder] == checksums.of_file(out / names[folder])
            for folder in SOURCE_FOLDERS
            if folder in folders
        )
    except OSError:  # The file may be readable again later.
        return True


def is_readable(path: str) -> bool:
    """Whether a file of annotations is whole, though the user may have edited it."""
    from . import geojson, yolo

    return (yolo if path.endswith(".txt") else geojson).is_readable(Path(path).read_bytes())
