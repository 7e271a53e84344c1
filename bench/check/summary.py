"""The table of outcomes. Separate calls with the same output folder add their rows to the same table."""

from pathlib import Path

from ..gpu_table import save
from ..harness import line

HEADER = "| Stage | Step | Outcome | Detail |\n|---|---|---|---|"


class Summary:
    def __init__(self, path: Path, machine: str) -> None:
        self.path, self.failed = path, False
        self._head = f"{machine}.\n\n{HEADER}\n"
        earlier = path.read_text("utf-8") if path.exists() else ""
        # Earlier rows are kept only if they came from the same GPU and the same versions.
        self._lines = earlier.removeprefix(self._head).splitlines() if earlier.startswith(self._head) else []

    def __str__(self) -> str:
        return self._head + "".join(f"{each}\n" for each in self._lines)

    def forget(self, stage: str) -> None:
        """Remove the rows of a stage that is about to run again."""
        self._lines = [each for each in self._lines if not each.startswith(f"| {stage} |")]
        save(self.path, str(self))

    def record(self, stage: str, step: str, outcome: str, detail: str) -> None:
        self.failed |= outcome not in ("passed", "skipped")
        self._lines.append(line([stage, step, outcome, detail]))
        save(self.path, str(self))
