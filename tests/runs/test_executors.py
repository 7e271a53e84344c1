"""Worker processes and Dask clusters: the same outputs as threads give, whatever is killed."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

import gpuseg
from gpuseg.backends import selection
from gpuseg.methods.clustering.options import ThresholdOptions
from gpuseg.runs.errors import RunError
from gpuseg.runs.executors import cluster, local
from gpuseg.runs.executors.cluster import DaskExecutor, RunDescription, prepare_worker
from gpuseg.runs.executors.local_cluster import worker_layout
from gpuseg.runs.executors.protocol import Call
from gpuseg.runs.jobs.job import Job
from gpuseg.runs.jobs.segment import SegmentPipeline
from gpuseg.runs.jobs.task import Task

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

# A prelude with which a run uses worker processes from its first file on.
EAGER = "from gpuseg.runs.executors.local import LocalExecutor\n"
EAGER += "LocalExecutor._adapt = lambda self, _: setattr(self, '_n_processes', 2)"
# Every Python process logs the masks that it finishes, and the first worker to get to one does `action`.
TRAP = """
import os, signal, sys, time
run = int(os.environ.setdefault("RUN", str(os.getpid())))
def hook(event, args):
    if event in ("os.rename", "os.link") and "masks" in os.fspath(args[1]) and os.getpid() != run:
        with open("workers.log", "a") as log:
            print(os.getpid(), file=log)
        if os.path.basename(args[1]) >= "030":
            try:
                os.mkdir("sprung")
            except FileExistsError:
                return
            {action}
sys.addaudithook(hook)
"""
WAYS = pytest.mark.parametrize("way", ["processes", "dask"])


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    monkeypatch.setenv("GPUSEG_THREADS", "2")


def trapped(desk, monkeypatch, way, action, trap=TRAP, prelude=EAGER):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(trap.format(action=action))
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("site"), prepend=os.pathsep)
    args = ["--json", "--device", "cpu", *(["--cluster", "local"] if way == "dask" else [])]
    process = desk.start(*args, prelude=prelude)
    output, errors = process.communicate(timeout=180)  # the pipes stay open while any worker lives
    assert Path("sprung").exists(), errors
    return process.returncode, output, [line for line in errors.splitlines() if "compil" not in line]


def outputs(desk, out):
    return {name: data for name, data in desk.files(out).items() if name not in ("run.json", "report.html")}


@WAYS
def test_a_killed_worker_loses_nothing_and_repeats_nothing(desk, monkeypatch, way):
    desk.pictures(200)
    Path("in/bad.png").write_text("no image")
    desk.segment(out="alone", status=1)
    status, output, errors = trapped(desk, monkeypatch, way, "os.kill(os.getpid(), signal.SIGKILL)")
    assert (status, json.loads(output)["segmented"], len(errors)) == (1, 200, 1), errors
    assert outputs(desk, "out") == outputs(desk, "alone")


@WAYS
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_workers_end_with_their_run_which_then_resumes(desk, monkeypatch, way, number):
    desk.pictures(200)
    both = f"os.kill(os.getpid(), {int(number)}); " * (way == "dask" and number == signal.SIGINT)  # as Ctrl-C
    action = f"{both}os.kill(run, {int(number)}); time.sleep(20); os.mkdir('outlived')"
    status, _, errors = trapped(desk, monkeypatch, way, action)
    if number == signal.SIGINT:
        assert (status, len(errors)) == (130, 1), errors
    assert not Path("outlived").exists()
    workers = {int(pid) for pid in Path("workers.log").read_text().split()}
    for _ in range(100):
        alive = [
            p for p in psutil.process_iter(["status"]) if p.pid in workers and p.info["status"] != "zombie"
        ]
        if not alive:
            break
        time.sleep(0.05)
    assert not alive
    assert desk.segment()["ok"] == 200
    assert sorted(desk.files("out/masks")) == sorted(Path(name).name for name in desk.check().values())


def test_a_file_that_kills_every_worker_process_fails_alone(desk, monkeypatch):
    desk.pictures(60)
    monkeypatch.setenv("GPUSEG_THREADS", "4")
    deadly = "os.kill(os.getpid(), signal.SIGKILL)"
    trap = TRAP.replace('>= "030"', '== "030.png"').replace("                return", "                pass")
    status, output, _ = trapped(desk, monkeypatch, "processes", deadly, trap, EAGER.replace("2)", "4)"))
    assert (status, json.loads(output)["segmented"]) == (1, 59)
    assert desk.rows()["in/030.png"]["error"].startswith("every worker that tried it died")
    del desk.truth["in/030.png"]
    assert len(desk.check()) == len(desk.files("out/masks"))


def test_threads_do_the_work_if_no_process_can_start(desk, monkeypatch):
    desk.pictures(20)
    monkeypatch.setattr(local.LocalExecutor, "_adapt", lambda self, _: setattr(self, "_n_processes", 2))
    Path("not_python").write_text("#!/bin/sh\nexit 1\n")
    Path("not_python").chmod(0o755)
    monkeypatch.setattr(sys, "executable", os.path.abspath("not_python"))
    assert desk.segment("--device", "cpu")["segmented"] == 20
    desk.check()


def test_a_script_needs_no_main_guard(desk):
    desk.pictures(20)
    fit = "import gpuseg\nprint('begun')\nprint(gpuseg.fit('in', device='cpu').n_images)"
    Path("script.py").write_text(f"{EAGER}\n{fit}")
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=180)
    assert done.stdout.split() == ["begun", "20"], done.stderr


@pytest.mark.parametrize(
    ("busy", "done", "left", "on", "processes"),
    [
        (1.4, 4000, 50_000, "cpu", 8),
        (1.4, 4000, 2000, "cpu", 0),  # too few left
        (7.8, 4000, 50_000, "cpu", 0),  # the threads fill the cores
        (0.1, 400, 50_000, "cpu", 0),  # a slow disk
        (1.4, 4000, 50_000, "cuda:0", 0),
    ],
)
def test_processes_start_only_where_they_pay(monkeypatch, busy, done, left, on, processes):
    monkeypatch.setenv("GPUSEG_THREADS", "8")
    executor = local.LocalExecutor(on)
    clock = {"perf_counter": iter([0, 1]).__next__, "process_time": iter([0, busy]).__next__}
    monkeypatch.setattr(local, "time", type("Clock", (), clock))
    executor.run(Call(lambda *_: [], []))
    executor._adapt(left + done)
    executor._adapt(left)
    assert executor._n_processes == processes


def test_a_slow_first_call_starts_no_processes(monkeypatch):
    executor = local.LocalExecutor("cpu")
    now = [0.0]
    clock = {"perf_counter": lambda: now[0], "process_time": lambda: now[0]}
    monkeypatch.setattr(local, "time", type("Clock", (), clock))
    for n_unfinished, seconds in (2000, 1.0), (1872, 0.01), (1744, 0.01):
        call = Call(lambda *_: [os.getpid()], [], single_threaded=True, n_unfinished=n_unfinished)
        assert executor.run(call) == [os.getpid()]
        now[0] += seconds
    assert executor._n_processes == 0


@pytest.fixture(scope="module")
def address():
    """A user's cluster, whose workers have another working directory than the run."""
    from distributed import LocalCluster

    http = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(host="127.0.0.1", n_workers=1, threads_per_worker=2, **http) as running:
        yield running.scheduler_address


def test_a_run_on_a_users_cluster_resumes_one_from_this_machine(address, desk):
    desk.pictures(10)
    desk.segment()
    desk.picture("in/new.png")
    summary = desk.segment("--cluster", address)
    assert (summary["already_done"], summary["segmented"]) == (10, 1)
    assert "1 Dask worker" in summary["device_reason"]
    desk.check()


def test_a_cluster_reads_a_folder_of_slices(address, desk):
    desk.pictures(6)
    desk.segment("--volume", out="alone")
    assert desk.segment("--volume", "--cluster", address)["segmented"] == 1
    assert desk.files("alone/masks") == desk.files("out/masks")
    assert desk.segment("--volume")["already_done"] == 1


def test_a_cluster_finds_what_this_machine_does(address, desk):
    desk.pictures(6)
    alone, there = desk.segment(method=None, out="alone"), desk.segment("--cluster", address, method=None)
    assert alone["found"] == there["found"] and sum(there["found"].values()) == 6
    assert desk.rows("alone") == desk.rows() and desk.files("alone/masks") == desk.files("out/masks")


def test_a_fit_on_a_cluster_is_the_fit_on_one_machine(address, desk):
    desk.pictures(30)
    assert gpuseg.fit("in", cluster=address).to_dict() == gpuseg.fit("in").to_dict()


def test_a_task_that_outlives_its_run_writes_nothing(address, tmp_path):
    class Slow(Job):
        def process(self, *arguments):
            (tmp_path / "begun").touch()
            while not (tmp_path / "go").exists():
                time.sleep(0.01)
            try:
                return super().process(*arguments)
            finally:
                (tmp_path / "ended").touch()

    def wait_for(condition):
        assert any(time.sleep(0.01) or condition() for _ in range(6000))

    from distributed import Client

    np.save(tmp_path / "a.npy", np.eye(9))
    job = Slow(out=tmp_path / "out", pipeline=SegmentPipeline(segmenter=ThresholdOptions()))
    executor = DaskExecutor(address, RunDescription("cpu", 1, "grey", ()))
    with ThreadPoolExecutor() as pool, Client(address) as client:
        pool.submit(executor.run, Call(job.process, [Task(str(tmp_path / "a.npy"), "a")]))
        wait_for((tmp_path / "begun").exists)
        executor.close()
        states = lambda dask_worker: [task.state for task in dask_worker.state.tasks.values()]  # noqa: E731
        wait_for(lambda: ["cancelled"] in client.run(states).values())
        (tmp_path / "go").touch()
        wait_for((tmp_path / "ended").exists)
    assert not (tmp_path / "out").exists()


def test_mammograms_on_a_cluster(address, desk):
    from typer.testing import CliRunner

    from gpuseg.cli import app

    samples = CliRunner().invoke(app, ["samples", "in"])
    assert samples.exit_code == 0
    film = str(min(path for path in Path("in").rglob("*.png")))
    for out, more in (("alone", []), ("out", ["--cluster", address])):
        call = ["mammogram", film, "-o", out, "--pixel-size", "0.4", *more]
        assert CliRunner().invoke(app, call, catch_exceptions=False).exit_code == 0
    assert outputs(desk, "out") == outputs(desk, "alone")
    assert "marks.csv" in outputs(desk, "out")


def test_no_scheduler_and_no_dask_are_refused_before_anything_is_written(desk, monkeypatch):
    desk.pictures(1)
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "no Dask scheduler" in desk.refusal("--cluster", f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    assert "takes local" in desk.refusal("--cluster", "")
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "[cluster]" in desk.refusal("--cluster", "local")
    assert not Path("out").exists()


def test_a_worker_without_the_files_or_the_version_is_refused(tmp_path):
    with pytest.raises(RunError, match="cannot see"):
        prepare_worker(RunDescription("cpu", 1, "grey", (str(tmp_path / "absent"),)))
    with pytest.raises(RunError, match=r"this is 0\.0"):
        prepare_worker(RunDescription("cpu", 1, "grey", (), "0.0"))


def test_a_local_cluster_has_a_worker_for_each_visible_gpu(monkeypatch):
    monkeypatch.setattr(selection, "gpu_status", lambda: selection.GpuStatus(2))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    cases = ("cuda", "cuda:0", ["3", "5"]), ("cuda:1", "cuda:1", ["5"]), ("cpu", "cpu", [None, None])
    for device, chosen, seen in cases:
        workers = worker_layout(device, chosen)
        assert [env.get("CUDA_VISIBLE_DEVICES") for _, env in workers] == seen
