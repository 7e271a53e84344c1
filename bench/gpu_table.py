"""Put a saved table of the GPU's speed into the docs: `python -m bench.gpu_table speed.md`."""

import argparse
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
BEGIN, END = "<!-- gpu-table -->", "<!-- /gpu-table -->"
TRIAL = "**A trial run, with smaller images or only some rows. It is not for the docs.**"


def save(path: Path, text: str) -> None:
    """Write a file atomically, so that an interruption leaves its previous version."""
    draft = path.with_name(f".{path.name}.part")
    draft.write_text(text, "utf-8")
    draft.replace(path)


def publish(table: str, page: Path) -> None:
    """Replace the text between the page's `BEGIN` and `END` comments with the table."""
    if TRIAL in table:
        raise ValueError("the docs show only a run of all rows at full size")
    before, _, rest = page.read_text("utf-8").partition(BEGIN)
    _, marked, after = rest.partition(END)
    if not marked:
        raise ValueError(f"{page} must hold {BEGIN} and then {END}")
    save(page, f"{before}{BEGIN}\n\n{table.strip()}\n\n{END}{after}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="the speed.md of scripts/check-gpu")
    try:
        publish(parser.parse_args().table.read_text("utf-8"), PAGE)
    except (OSError, ValueError) as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
