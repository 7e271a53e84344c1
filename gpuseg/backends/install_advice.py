"""Advise which extra of gpuseg suits this machine's NVIDIA cards. This needs neither CuPy nor CUDA."""

import subprocess
from contextlib import suppress
from functools import cache
from importlib import metadata
from typing import NamedTuple

# For each major version of CUDA, the oldest driver that runs it and the oldest card that it compiles for.
MIN_DRIVER = {12: 525, 13: 580}
MIN_CAPABILITY = {12: 5.0, 13: 7.5}


class Card(NamedTuple):
    name: str
    capability: float  # NVIDIA's compute capability, such as 9.0
    driver: int  # the major version


@cache
def cards() -> tuple[Card, ...]:
    """The cards that `nvidia-smi` lists. There are none if it is missing or fails."""
    command = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    try:
        lines = subprocess.run(command, capture_output=True, text=True, timeout=20).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return ()
    found = []
    for line in lines:
        with suppress(ValueError):
            name, capability, driver = line.rsplit(",", 2)
            found.append(Card(name.strip(), float(capability), int(driver.split(".")[0])))
    return tuple(found)


def installed_cuda_versions() -> list[int]:
    """The versions of CUDA for which CuPy's wheel is installed."""
    return [version for version in MIN_DRIVER if any(metadata.distributions(name=f"cupy-cuda{version}x"))]


def what_to_install(extra: str = "cuda") -> str:
    """A clause to end an error message with. `extra` names gpuseg's extra, without CUDA's version."""
    if not cards():
        return (
            f"install gpuseg with the extra [{extra}12], or [{extra}13] for a driver from {MIN_DRIVER[13]} "
            f"and a card of compute capability from {MIN_CAPABILITY[13]}"
        )
    usable = [card for card in cards() if card.capability >= MIN_CAPABILITY[12]]
    # The oldest usable card decides, so that the advice suits all of them.
    card = min(usable or cards(), key=lambda card: card.capability)
    about = f"{card.name} (compute capability {card.capability}, driver {card.driver})"
    if not usable:
        return f"{about} is too old: CUDA 12 needs compute capability {MIN_CAPABILITY[12]}"
    suited = [v for v in MIN_DRIVER if card.capability >= MIN_CAPABILITY[v] and card.driver >= MIN_DRIVER[v]]
    if not suited:
        return f"for {about}, update the driver to {MIN_DRIVER[12]} or later, and use the extra [{extra}12]"
    present = installed_cuda_versions()
    version = max([v for v in suited if v in present] or suited)
    # Two wheels of CuPy cannot be installed side by side.
    others = "".join(f"uninstall cupy-cuda{v}x and " for v in present if v != version)
    return f"for {about}, {others}install gpuseg with the extra [{extra}{version}]"
