"""`gpuseg info`: show the devices that gpuseg can use."""

from .. import __version__
from ..runs.errors import as_run_error

EXAMPLES = "gpuseg info"


def info() -> None:
    """Show the devices that gpuseg found, and what to install to use a GPU."""
    from ..backends import describe_machine

    with as_run_error(ValueError):
        findings = {"gpuseg": __version__, **describe_machine()}
    width = max(map(len, findings))
    for label, finding in findings.items():
        print(f"{label:<{width}}  {finding}")
