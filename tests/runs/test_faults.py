"""Kills and faults, in real processes. A prelude makes each one strike at a known moment."""

import os
import signal
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def before_rename(suffix, action):
    """Code that does `action` when a file is fully written but does not yet have its name."""
    return f"""
import os, signal, sys, time
os.environ["GPUSEG_THREADS"] = "1"
def hook(event, args):
    if event in ("os.rename", "os.link") and os.fspath(args[1]).endswith({suffix!r}):
        {action}
sys.addaudithook(hook)
"""


def ending(process):
    _, errors = process.communicate(timeout=120)
    return process.returncode, [line for line in errors.splitlines() if "compil" not in line.lower()]


@pytest.mark.parametrize("moment", ["run.json", "masks/150.png", "report.html"])
def test_a_killed_run_ends_as_a_clean_one(desk, moment):
    desk.pictures(200)
    desk.segment(out="clean")
    desk.segment("--foreground", "dark", "--save", "overlays")
    process = desk.start("--overwrite", prelude=before_rename(moment, "os.kill(os.getpid(), signal.SIGKILL)"))
    assert ending(process)[0] == -signal.SIGKILL

    done = desk.segment("--overwrite")["already_done"]
    assert {"run.json": done == 0, "masks/150.png": 0 < done <= 150, "report.html": done == 200}[moment]
    assert desk.files() == desk.files("clean")


def test_a_kill_while_outputs_are_added_spares_the_masks(desk):
    desk.pictures(3)
    desk.segment("--save", "overlays", out="clean")
    desk.segment()
    desk.picture("out/masks/002.png", (30, 30))
    masks = desk.files("out/masks")
    kill = before_rename("overlays/001.png", "os.kill(os.getpid(), signal.SIGKILL)")
    assert ending(desk.start("--save", "overlays", prelude=kill))[0] == -signal.SIGKILL
    desk.segment(inputs=["in/000.png"])
    desk.segment()
    assert desk.files("out/masks") == masks and desk.files("out/overlays") == desk.files("clean/overlays")


def test_ctrl_c_ends_in_one_line_and_keeps_the_work(desk):
    desk.pictures(300)
    process = desk.start(
        prelude=before_rename("masks/070.png", "os.kill(os.getpid(), signal.SIGINT); time.sleep(0.3)")
    )
    assert ending(process) == (130, ["Interrupted. The same command finishes what is missing."])
    written = desk.files("out/masks")
    assert all(name.endswith(".png") for name in written) and 70 < len(written) < 300
    assert desk.segment()["already_done"] == len(written)
    desk.check()


@pytest.mark.parametrize("shape", [(12, 16), (1200, 1200)], ids=["journal", "mask"])
def test_a_full_disk_ends_in_one_line(desk, shape):
    desk.pictures(600 if shape == (12, 16) else 1)
    desk.picture("in/last.png", shape)
    desk.segment(out="clean")  # which also compiles the kernels, while their cache can be written
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))"
    status, lines = ending(desk.start(prelude=limit))
    assert status == 2 and len(lines) == 1 and lines[0].startswith("Error: cannot write to out")
    assert desk.files("out/masks").items() <= desk.files("clean/masks").items()
    desk.segment()
    assert desk.files() == desk.files("clean")


def test_an_unwritable_out_is_refused(desk):
    desk.pictures(1)
    Path("out").write_text("mine")
    assert "cannot write to out" in desk.refusal()
    assert Path("out").read_text() == "mine"


def test_a_second_run_on_one_folder_is_turned_away(desk):
    desk.pictures(3)
    first = desk.start(prelude=before_rename("masks/001.png", "os.kill(os.getpid(), signal.SIGSTOP)"))
    os.waitpid(first.pid, os.WUNTRACED)
    try:
        assert "another gpuseg run" in desk.refusal("--overwrite")
    finally:
        first.send_signal(signal.SIGCONT)
    summary = first.stdout.read()
    assert ending(first) == (0, [])  # and no progress bar, as this is no terminal
    assert all(part in summary for part in ("3 segmented", "images/s", "Device:", "report.html"))
    desk.check()
