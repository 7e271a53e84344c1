"""A hook of MkDocs that adds the README and the changelog, which lie outside docs/, to the site."""

import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for source, page in PAGES.items():
        text = (ROOT / source).read_text("utf-8")
        for old, new in {"docs/": "", **PAGES}.items():
            text = text.replace(f"]({old}", f"]({new}")
        files.append(File.generated(config, page, content=text))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Mend the links that lead out of docs/. The site has the README, and none of the source files."""
    markdown = markdown.replace("](../../README.md", "](../index.md")
    return re.sub(r"\[([^]]+)\]\(\.\./gpuseg/[^)]+\)", r"\1", markdown)
