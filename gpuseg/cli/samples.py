"""`gpuseg samples`: write a few pictures to try gpuseg on."""

import os
from pathlib import Path
from typing import Annotated

from ..runs.errors import RunError, writing_to
from ..runs.samples import DRAWN_SETS, sample_files
from .options import FIRST, local_path, option, path_argument
from .terminal import printable

EXAMPLES = """gpuseg samples pictures && gpuseg segment pictures -o out

gpuseg samples demo --draw nuclei"""


def samples(
    folder: Annotated[Path, path_argument("DIR", "Where to put them.", local_path)],
    draw: Annotated[
        str | None,
        option(
            FIRST,
            f"Instead, draw the files of a walk-through, with their true masks: {', '.join(DRAWN_SETS)}.",
            metavar="SET",
        ),
    ] = None,
) -> None:
    """Write a few pictures that ship with scikit-image, to try gpuseg on."""
    from ..files import atomic

    if draw is not None and draw not in DRAWN_SETS:
        raise RunError(f"--draw must be one of {', '.join(DRAWN_SETS)}, got {draw!r}")
    contents = {folder / name: content for name, content in sample_files(draw).items()}
    with writing_to(folder):
        for path, content in contents.items():
            if os.path.lexists(path) and not (path.is_file() and path.read_bytes() == content):
                raise RunError(f"{path} exists and is another picture; choose another folder")
        for path, content in contents.items():
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                with atomic(path) as temporary:
                    Path(temporary).write_bytes(content)
    print(printable(f"{len(contents)} {'files' if draw else 'pictures'} are in {folder}"))
