"""`scripts/check-gpu` and its table, as far as they can be tested without a GPU."""

import itertools
import os
import subprocess
import sys
import time
from argparse import Namespace
from contextlib import closing
from pathlib import Path

import pytest

from bench import gpu, gpu_rows, gpu_table
from bench.check import __main__ as command
from bench.check import stages, steps
from bench.harness import Bench, Row, cells
from bench.worker import CallFailed, Worker

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the script needs bash and process groups")
ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    monkeypatch.setenv("GPUSEG_THREADS", "1")  # A `Bench` sets it, and this restores it afterwards.
    monkeypatch.delenv("OUT", raising=False)


def python(code):
    return [sys.executable, "-c", code]


def test_without_a_gpu_the_script_says_why_and_writes_nothing(tmp_path):
    environment = os.environ | {"PYTHON": sys.executable, "CUDA_VISIBLE_DEVICES": ""}
    arguments = [ROOT / "scripts" / "check-gpu", "--out", "results"]
    done = subprocess.run(arguments, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 2 and "cannot be used" in done.stderr and "Traceback" not in done.stderr
    assert not any(tmp_path.iterdir())


def test_the_stages_and_the_rows_need_no_readers_peers_or_command():
    absent = "scipy skimage PIL imagecodecs tifffile typer rich cv2 sklearn msgspec filelock jinja2"
    code = f"""import sys; sys.modules.update(dict.fromkeys({absent.split()}))
import bench.check.__main__, bench.gpu, gpuseg
bench.gpu.gpu_rows.rows(bench.gpu.Bench("", []))
for name in "threshold kmeans fcm adaptive_kmeans subject clean metrics mammogram".split():
    getattr(gpuseg, name)
bench.models.classifier(bench.scenes.grey)"""
    done = subprocess.run(python(code), cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("arguments", [["fast"], ["--minutes", "0"], ["--images", "nowhere"]])
def test_wrong_arguments_are_refused(arguments, capsys):
    with pytest.raises(SystemExit):
        command.parse(arguments)
    assert arguments[-1] in capsys.readouterr().err


def test_stages_that_are_called_alone_add_up_to_one_summary(tmp_path, monkeypatch):
    monkeypatch.setenv("OUT", str(tmp_path))
    monkeypatch.setattr(command, "machine", lambda: "A card")
    monkeypatch.setitem(sys.modules, "torch", None)
    for status in (3, 0):
        step = python(f"print('said {status}'); exit({status})")
        monkeypatch.setitem(stages.STAGES, "speed", lambda stage, step=step: stage.run("table", step))
        assert command.main(["speed"]) == bool(status)
        assert command.main(["torch"]) == 0
    assert (tmp_path / "speed.log").read_text() == "said 0\n"
    assert (tmp_path / "summary.md").read_text().splitlines()[4:] == [
        "| speed | table | passed | said 0 |",
        "| torch | side stream | skipped | not installed: torch |",
    ]
    monkeypatch.setattr(command, "machine", lambda: "Another card")
    command.main(["torch"])
    assert "speed" not in (tmp_path / "summary.md").read_text()


def test_a_step_that_will_not_end_is_ended_with_its_children(tmp_path):
    import fcntl

    with open(tmp_path / "lock", "w") as lock:
        code = f"""import fcntl, os, signal, time
signal.signal(signal.SIGINT, signal.SIG_IGN)
fcntl.flock(held := open({lock.name!r}), fcntl.LOCK_EX)
print("so far")
os.fork()
time.sleep(3600)"""
        assert steps.run(python(code), 4, tmp_path / "log") == (None, "so far\n")
        fcntl.flock(lock, fcntl.LOCK_EX)  # This blocks until both processes have ended.
    assert (tmp_path / "log").read_text() == "so far\n"


@pytest.mark.parametrize(
    ("status", "output", "expected"),
    [
        (0, "=== 3 passed, 1 skipped in 2.5s ===", ("passed", "3 passed, 1 skipped in 2.5s")),
        (
            0,
            "SKIPPED: cv2 is not installed\n2 skipped in 1s",
            ("skipped", "2 skipped in 1s; not installed: cv2"),
        ),
        (
            1,
            "4 passed in 9s\n==== ERROR SUMMARY: 2 errors",
            ("FAILED", "4 passed in 9s; ERROR SUMMARY: 2 errors"),
        ),
        (None, "= 7 passed in 60.1s (0:01:00) =", ("OUT OF TIME", "7 passed in 60.1s (0:01:00)")),
        (5, "=== no tests ran in 2.07s ===", ("skipped", "no tests ran in 2.07s")),
        (124, "3 of 9 rows measured, 0 failed", ("OUT OF TIME", "3 of 9 rows measured, 0 failed")),
        (None, "a::b PASSED [ 5%]\na::c PASSED [ 9%]\na::d", ("OUT OF TIME", "2 passed by then")),
        (None, "[gw0] [ 5%] FAILED a::b \na::c", ("FAILED", "1 failed by then")),
        (-11, "", ("FAILED", "")),
    ],
)
def test_outcomes(status, output, expected):
    assert stages.outcome(steps.CommandResult(status, output)) == expected


@pytest.mark.parametrize("supported", [True, False])
def test_each_sanitizer_runs_unless_the_card_is_refused(tmp_path, monkeypatch, supported):
    program = tmp_path / "compute-sanitizer"
    program.write_text(f"#!/bin/sh\necho {'$@' if supported else 'Error: Device not supported.'}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    outcomes, options = {}, Namespace(out=tmp_path, minutes=5, workers=1, k=None)
    stages.sanitizers(stages.Stage("it", options, lambda step, *ending: outcomes.update({step: ending})))
    if supported:
        assert list(outcomes) == ["memcheck", "racecheck", "synccheck", "initcheck"]
        assert all(f"--tool {tool}" in said and "--no-pool" in said for tool, (_, said) in outcomes.items())
    else:
        assert outcomes == {"all": ("skipped", "compute-sanitizer says: Device not supported.")}


def test_only_the_tests_that_use_an_absent_package_are_skipped(tmp_path):
    (tmp_path / "absent.py").write_text((ROOT / "tests" / "absent.py").read_text())
    (tmp_path / "test_whole.py").write_text("import importlib\nimportlib.import_module('gone_a')")
    (tmp_path / "test_part.py").write_text("""from gone_b.inner import thing
def test_without(): pass
def test_with(): thing.method(1)
def test_late(): import gone_c
def test_misspelt(): import json.nothing
""")
    arguments = [sys.executable, "-m", "pytest", "-p", "absent", "-rs"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert "1 failed, 1 passed, 3 skipped" in done.stdout
    assert all(f"gone_{each} is not installed" in done.stdout for each in "abc")


def test_the_worker_recovers_from_a_call_that_fails_crashes_or_hangs():
    with closing(Worker()) as worker:
        first = worker.call(600, os.getpid)
        assert worker.call(600, os.getpid) == first != os.getpid()
        for seconds, function, argument, why in (
            (600, int, "x", "ValueError"),
            (600, os._exit, 7, "status 7"),
            (1, time.sleep, 3600, "no result in 1 s"),
        ):
            with pytest.raises(CallFailed, match=why):
                worker.call(seconds, function, argument)
        assert worker.call(600, os.getpid) != first


def test_a_row_is_judged_by_its_own_kind_of_target():
    def peer():
        import gone_peer

        return gone_peer.rate()

    assert cells(Row("a", lambda: 1.5, target=2, unit="ms"))[1::4] == ["1.5 ms", "2 ms: met"]
    assert cells(Row("a", lambda: 900, target=1000, unit="films/s"))[5] == "1,000 films/s: MISSED"
    assert cells(Row("a", lambda: 9e9, "b", lambda: 1e10, 0.8))[3:6] == ["10 Gpx/s", "0.9x", "0.8x: met"]
    assert cells(Row("a", lambda: 9e9, "b", peer, 4))[3:] == [
        "skipped",
        "",
        "4x",
        "gone_peer is not installed",
    ]


@pytest.mark.parametrize("arguments", [[], ["--shrink", "2"], ["grey"]])
def test_the_table_is_saved_as_it_grows_and_only_a_full_run_reaches_the_docs(
    tmp_path, monkeypatch, arguments
):
    table, page, seen = tmp_path / "speed.md", tmp_path / "page.md", []
    page.write_text(before := gpu_table.PAGE.read_text("utf-8"), "utf-8")

    def call(self, seconds, function, *args):
        if not args:
            return "A card"
        seen.append(table.read_text("utf-8") if table.exists() else "")
        if args[1] == 1:
            raise CallFailed("an | illegal\naddress")
        return cells(Row(f"row {args[1]}", lambda: 5e9))

    monkeypatch.setattr(Worker, "call", call)
    assert gpu.main([*arguments, "--table", str(table), "--page", str(page)]) == 1
    text, after = table.read_text("utf-8"), page.read_text("utf-8")
    assert "| row 0 | 5 Gpx/s |" in seen[1] and "not reached" in seen[1] and "not reached" not in text
    assert "A card" in text and "FAILED" in text and "| an / illegal address |" in text and "row 2" in text
    if arguments:
        assert after == before
        with pytest.raises(ValueError, match="full size"):
            gpu_table.publish(text, page)
    else:
        head, tail = before.split(gpu_table.BEGIN)[0], before.split(gpu_table.END)[1]
        assert after == f"{head}{gpu_table.BEGIN}\n\n{text}\n{gpu_table.END}{tail}"


def count_rows():
    # A real `Bench` would set GPUSEG_THREADS for the whole test run.
    bench = Namespace(size=lambda *size: size)
    return len([*gpu_rows.goals(bench), *gpu_rows.extras(bench)])


@pytest.mark.parametrize("index", range(count_rows()))
def test_each_row_runs(cuda, index):
    bench = Bench("", ["--shrink", "1024", "--repeats", "1"])
    clock = itertools.count(1)  # Each call seems slower than the last, so that a difference is never zero.
    bench.timed = lambda call: (next(clock), call())
    assert gpu_rows.rows(bench)[index].ours() > 0
