"""The moments at which a run passes its folder on, if that only stands in for an OUT at an address."""

from collections.abc import Iterable

from ..inputs.discover import Inputs
from .journal import Journal


class Publisher:
    """This base class is for a local OUT, where nothing is left to do."""

    n_set_aside = 0  # the user's objects that appeared or changed during the run, and were in the way

    def check_inputs(self, inputs: Inputs) -> None:
        """Raise if an input lies where the outputs go."""

    def fetch(self, *names: str) -> None:
        """The content of these files of the folder is about to be read."""

    def prepared(self, journal: Journal) -> None:
        """Outdated outputs have been removed or renamed, and the new ones are pending."""

    def recorded(self, journal: Journal, names: Iterable[str]) -> None:
        """These outputs have been entered in the journal."""

    def stopped(self, journal: Journal) -> None:
        """The run ends early."""

    def finished(self, journal: Journal) -> None:
        """No worker is writing any more, and the folder is complete."""
