"""`gpuseg samples`: write a few pictures to try gpuseg on."""

import os
from importlib import resources
from pathlib import Path
from typing import Annotated

from ..runs.errors import RunError, writing_to
from .options import local_path, path_argument
from .terminal import printable

EXAMPLES = "Example: gpuseg samples pictures && gpuseg segment pictures -o out"

# These are inside scikit-image's wheel. Its other pictures are downloaded on first use.
_NAMES = ("cell.png", "coins.png", "hubble_deep_field.jpg", "ihc.png", "page.png", "text.png")


def samples(folder: Annotated[Path, path_argument("DIR", "Where to put them.", local_path)]) -> None:
    """Write a few pictures that ship with scikit-image, to try gpuseg on."""
    from ..files import atomic

    pictures = {folder / name: (resources.files("skimage") / "data" / name).read_bytes() for name in _NAMES}
    with writing_to(folder):
        for path, content in pictures.items():
            if os.path.lexists(path) and not (path.is_file() and path.read_bytes() == content):
                raise RunError(f"{path} exists and is another picture; choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
        for path, content in pictures.items():
            if not path.exists():
                with atomic(path) as temporary:
                    Path(temporary).write_bytes(content)
    print(printable(f"{len(pictures)} pictures are in {folder}"))
