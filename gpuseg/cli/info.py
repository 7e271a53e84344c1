"""`gpuseg info`"""

from .. import __version__
from ..runs.errors import RunError

EXAMPLES = "Example: gpuseg info"


def info() -> None:
    """Show the devices that gpuseg found, and what to install to use a GPU."""
    from ..backends import survey

    try:
        findings = {"gpuseg": __version__, **survey()}
    except ValueError as error:  # a bad GPUSEG_THREADS
        raise RunError(str(error)) from error
    width = max(map(len, findings))
    for label, finding in findings.items():
        print(f"{label:<{width}}  {finding}")
