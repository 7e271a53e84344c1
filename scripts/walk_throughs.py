"""Follow a page of docs/guides as a reader would. The tests and `draw_pictures` both do."""

import re
import shlex
import subprocess
from pathlib import Path

from typer.testing import CliRunner

from gpuseg.cli import app

GUIDES = Path(__file__).parents[1] / "docs" / "guides"


def run(command: str) -> str:
    """Run a command in the working directory, and return what it printed."""
    program, *words = shlex.split(command)
    if program != "gpuseg":
        return subprocess.check_output([program, *words], text=True)
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    if result.exit_code:
        raise RuntimeError(f"{command} failed:\n{result.output}")
    return result.output


def blocks(name: str, language: str) -> list[str]:
    """The lines of a page's fenced blocks in that language."""
    page = (GUIDES / f"{name}.md").read_text("utf-8")
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", page, re.S | re.M)).splitlines()


def follow(name: str) -> str:
    """Run all the commands of a page, and return what they printed."""
    return "".join(map(run, blocks(name, "sh")))
