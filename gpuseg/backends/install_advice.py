"""What to install for the NVIDIA cards of this machine. It needs neither CuPy nor a CUDA context."""

import subprocess
from contextlib import suppress
from functools import cache
from importlib import metadata
from typing import NamedTuple

DRIVERS = {12: 525, 13: 580}  # the first that runs each version of CUDA
OLDEST = {12: 5.0, 13: 7.5}  # the least compute capability for which its NVRTC compiles


class Card(NamedTuple):
    name: str
    capability: float
    driver: int


@cache
def cards() -> tuple[Card, ...]:
    """As `nvidia-smi` lists them."""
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


def installed() -> list[int]:
    """The versions of CUDA for which CuPy's wheel is installed."""
    return [version for version in DRIVERS if any(metadata.distributions(name=f"cupy-cuda{version}x"))]


def what_to_install(extra: str = "cuda") -> str:
    """One clause. `extra` is the name of gpuseg's extra, without CUDA's version."""
    if not cards():
        return (
            f"install gpuseg with the extra [{extra}12], or [{extra}13] for a driver from {DRIVERS[13]} "
            f"and a card of compute capability from {OLDEST[13]}"
        )
    usable = [card for card in cards() if card.capability >= OLDEST[12]]
    card = min(usable or cards(), key=lambda card: card.capability)
    about = f"{card.name} (compute capability {card.capability}, driver {card.driver})"
    if not usable:
        return f"{about} is too old: CUDA 12 needs compute capability {OLDEST[12]}"
    suited = [v for v in DRIVERS if card.capability >= OLDEST[v] and card.driver >= DRIVERS[v]]
    if not suited:
        return f"for {about}, update the driver to {DRIVERS[12]} or later, and use the extra [{extra}12]"
    present = installed()
    version = max([v for v in suited if v in present] or suited)
    others = "".join(f"uninstall cupy-cuda{v}x and " for v in present if v != version)  # two cannot coexist
    return f"for {about}, {others}install gpuseg with the extra [{extra}{version}]"
