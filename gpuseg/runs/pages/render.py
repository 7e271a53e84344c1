"""Fill one of the templates in this folder."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from ... import files

SAMPLE_SIZE = 24  # The most images that one section of a page shows.
MAX_FAILURES_LISTED = 200


def render(path: Path, template: str, **values: Any) -> None:
    """Write a page from one of this package's templates. All values are escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["link"] = lambda name: quote(os.fsencode(name))
    environment.filters["count"] = "{:,}".format
    environment.filters["percent"] = lambda value: f"{100 * value:.3g}%"
    page = environment.get_template(template).render(values)
    with files.atomic(path) as temporary:
        temporary.write_bytes(page.encode(errors="replace"))
