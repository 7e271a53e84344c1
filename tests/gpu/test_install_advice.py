"""What to install follows the card as well as the driver."""

import os
import sys

import pytest

from gpuseg.backends import DeviceError, choose, describe_machine, install_advice, selection

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the stand-in for nvidia-smi is a shell script")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Call it with what `nvidia-smi` should print, and the versions of CUDA that CuPy is installed for."""

    def have(listing, installed=()):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{listing}'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setattr(install_advice, "installed_cuda_versions", lambda: installed)

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(install_advice, "cards", install_advice.cards.__wrapped__)
    monkeypatch.setattr(selection, "_look_for_gpus", selection._look_for_gpus.__wrapped__)
    return have


@pytest.mark.parametrize(
    ("listing", "installed", "expected"),
    [
        ("NVIDIA H100, 9.0, 580.65.06", [], "driver 580), install gpuseg with the extra [cuda13]"),
        ("Tesla T4, 7.5, 580.65.06", [], "[cuda13]"),
        ("NVIDIA H100, 9.0, 550.54", [], "[cuda12]"),
        ("NVIDIA H100, 9.0, 580.65.06", [12], "driver 580), install gpuseg with the extra [cuda12]"),
        ("Tesla V100, 7.0, 580.65.06", [], "[cuda12]"),
        (
            "GTX 1080, 6.1, 580.65.06",
            [13],
            "uninstall cupy-cuda13x and install gpuseg with the extra [cuda12]",
        ),
        ("NVIDIA A100, 8.0, 580.1\nTesla P100, 6.0, 580.1", [], "[cuda12]"),
        ("NVIDIA A100, 8.0, 515.43", [], "update the driver to 525"),
        ("Tesla K80, 3.7, 470.1", [], "too old"),
        ("NVIDIA-SMI has failed", [], "[cuda12], or [cuda13] for a driver from 580"),
    ],
)
def test_the_advice(machine, listing, installed, expected):
    machine(listing, installed)
    assert expected in install_advice.what_to_install()


def test_there_is_advice_without_nvidia_smi(machine):
    assert "[jpeg-cuda12], or [jpeg-cuda13]" in install_advice.what_to_install("jpeg-cuda")


def test_info_and_errors_give_the_same_advice(machine, monkeypatch, logged_warnings):
    machine("Tesla V100, 7.0, 580.65.06")
    monkeypatch.setattr(selection, "_has_cupy", lambda: False)
    with pytest.raises(DeviceError) as caught:
        choose("cuda", 1, "grey")
    assert all(
        text.endswith(install_advice.what_to_install())
        for text in (describe_machine()["GPU"], str(caught.value))
    )
    assert choose("auto", 1e15, "grey").device == "cpu" and not logged_warnings()


@pytest.mark.parametrize("listing", ["", "NVIDIA H100, 9.0, 550.54"])
def test_a_cupy_that_cannot_start_is_worth_a_line_only_beside_a_card(
    machine, monkeypatch, logged_warnings, listing
):
    machine(listing, [13])
    monkeypatch.setattr(selection, "_has_cupy", lambda: True)
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert choose("auto", 1e15, "grey").device == "cpu"
    assert ["uninstall cupy-cuda13x" in line for line in logged_warnings()] == [True] * bool(listing)
