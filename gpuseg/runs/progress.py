"""What a run tells its caller, while it works and when it ends."""

from dataclasses import dataclass, field
from threading import Event


@dataclass
class RunSummary:
    """What became of the inputs of one command. The fields are keys of what `--json` prints."""

    device: str
    device_reason: str
    segmented: int = 0
    already_done: int = 0
    failed: int = 0
    ignored: int = 0  # files that turned out not to be images
    passed_over: dict[str, int] = field(default_factory=dict)  # files that the search left out, by kind
    gone: int = 0  # inputs of an earlier run that were removed; their masks stay
    renamed: int = 0  # inputs whose mask got a longer name, since an earlier run's input has the plain one
    replaced: int = 0  # masks that were replaced because their input changed
    set_aside: int = 0  # files that were moved out of the way, since they may not have been gpuseg's own
    recovered: int = 0  # inputs whose entry in the journal was damaged
    seconds: float = 0
    expect: str | None = None  # under --find auto, the target that is taken unless an image shows another
    expect_reason: str | None = None
    # The next six count all the masks in the folder, as its report does, and not only the new ones.
    found: dict[str, int] = field(default_factory=dict)  # by target
    doubtful: int = 0
    channels: dict[str, int] = field(default_factory=dict)  # by the column `channel`, where it is not empty
    notes: list[str] = field(default_factory=list)  # on volumes that the run met, or did not find
    scales: dict[str, int] = field(default_factory=dict)  # by the column `scale`
    objects: int | None = None  # if they are counted
    debris: int = 0  # the objects that --split left out as too small
    first_failures: list[dict[str, str]] = field(default_factory=list)


class ProgressListener:
    """Is told how a run is going, and may stop it. This base class ignores what it is told."""

    def __init__(self) -> None:
        self.stop = Event()  # setting it between `begin` and `end` makes the run raise `Stopped`

    def begin(self, summary: RunSummary, n_files: int) -> None:
        """The run is about to work on so many files."""

    def advance(self, n_files: int) -> None:
        """So many more are finished."""

    def end(self) -> None:
        """The run has ended, perhaps early."""
