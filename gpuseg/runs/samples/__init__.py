"""The files of `gpuseg samples`: real pictures, and a drawn set for each walk-through in docs/guides.

A drawn set comes with its true masks, in `truth/`. Each is seeded, so it is the same every time.
"""

from importlib import import_module, resources

# Each has a module of its name here, which is imported only when it is asked for.
DRAWN_SETS = ("field", "nuclei", "scans", "rock", "fruit", "orchard")

# These are inside scikit-image's wheel. Its other pictures are downloaded on first use.
_PICTURES = ("cell.png", "coins.png", "hubble_deep_field.jpg", "ihc.png", "page.png", "text.png")


def sample_files(drawn_set: str | None) -> dict[str, bytes]:
    """The content of each file by its relative path. With no set, they are scikit-image's pictures."""
    if drawn_set is None:
        return {name: (resources.files("skimage") / "data" / name).read_bytes() for name in _PICTURES}
    return dict(import_module(f"{__name__}.{drawn_set}").draw())
