"""What a run tells its caller, as it goes and at its end."""

from dataclasses import dataclass, field
from threading import Event


@dataclass
class Summary:
    """What became of the inputs of one call."""

    device: str
    device_reason: str
    segmented: int = 0
    already_done: int = 0
    failed: int = 0
    ignored: int = 0  # files that turned out not to be images
    passed_over: dict[str, int] = field(default_factory=dict)  # files that the search left out, by kind
    gone: int = 0  # earlier inputs that were removed; their masks stay
    renamed: int = 0  # inputs whose plain mask name belongs to an input of an earlier call
    replaced: int = 0  # masks that were replaced because their input changed
    set_aside: int = 0  # files that were moved out of the way, since gpuseg could not tell them for its own
    recovered: int = 0  # inputs whose entry in the journal was damaged
    seconds: float = 0
    expect: str | None = None  # under --find auto, the target that is taken unless an image shows another
    expect_reason: str | None = None
    # These two count all the masks in the folder, as its report does.
    found: dict[str, int] = field(default_factory=dict)
    doubtful: int = 0
    first_failures: list[dict[str, str]] = field(default_factory=list)


class Watcher:
    """Hears how a run is going, and may stop it. This one does nothing."""

    def __init__(self) -> None:
        self.stop = Event()  # heeded between `begin` and `end`

    def begin(self, summary: Summary, todo: int) -> None: ...

    def advance(self, n: int) -> None: ...

    def end(self) -> None: ...
