"""`gpuseg info`"""

import platform

from .. import __version__

EXAMPLES = "Example: gpuseg info"


def info() -> None:
    """Show the devices that gpuseg found, and what to install to use a GPU."""
    from ..backends import survey

    findings = {"gpuseg": __version__, "Python": platform.python_version(), **survey()}
    width = max(map(len, findings))
    for label, finding in findings.items():
        print(f"{label:<{width}}  {finding}")
