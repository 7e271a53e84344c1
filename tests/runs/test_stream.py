"""How a run batches its work, and how it bounds its memory."""

import csv
import pickle
import threading
import time
from pathlib import Path
from typing import ClassVar

import pytest

from gpuseg.backends import threads
from gpuseg.runs.jobs.segment import SegmentJob
from gpuseg.runs.jobs.task import Task
from gpuseg.runs.loop import run
from gpuseg.runs.methods import resolve
from gpuseg.runs.workers import stream


def make(kind=SegmentJob):
    method, settings = resolve("threshold", {}, [])
    return kind(out=Path("out"), method=method, settings=settings | {"save": []}, device="cpu")


@pytest.fixture
def four_threads(monkeypatch):
    monkeypatch.setattr(threads, "count", lambda: 4)


def test_a_job_can_be_sent_elsewhere(desk):
    desk.picture("in/a.png")
    outcomes = pickle.loads(pickle.dumps(make()))([Task("in/a.png", "b/c")])
    (outcome,) = pickle.loads(pickle.dumps(outcomes))
    assert outcome.files == {"masks/b/c.png": Path("out/masks/b/c.png").stat().st_size}


def test_small_files_share_calls_and_a_batch_that_does_not_fit_shrinks(desk, four_threads):
    sizes = []

    class Cramped(SegmentJob):
        def fit(self, pictures):
            sizes.append(len(pictures))
            if len(pictures) > 20:
                raise MemoryError
            return super().fit(pictures)

    desk.pictures(300)
    assert run(make(Cramped), ["in"]).failed == 0
    assert max(sizes) > 20
    desk.check()


def test_large_images_take_the_place_of_several_threads(desk, four_threads, monkeypatch):
    monkeypatch.setattr(stream, "ROOM", 200)
    held, seen, lock = [], [], threading.Lock()

    class Watched(SegmentJob):
        def fit(self, pictures):
            with lock:
                held.append(size := max(picture.pixels.size for picture in pictures))
                seen.append(list(held))
            time.sleep(0.01)
            with lock:
                held.remove(size)
            return super().fit(pictures)

    for i in range(15):
        desk.picture(f"in/{i}.png", [(10, 20), (20, 20), (50, 50)][i % 3])
    run(make(Watched), ["in"])
    desk.check()
    assert seen and all(sum(sizes) <= 800 or len(sizes) == 1 for sizes in seen)


def test_a_job_can_fill_further_tables(desk):
    class Marking(SegmentJob):
        tables: ClassVar = {"marks.csv": ("x",)}

        def finish(self, result, paths, outcome):
            outcome.tables["marks.csv"] = [{"x": 1}, {"x": 2}]

    desk.picture("in/b.png")
    run(make(Marking), ["in"])
    desk.picture("in/a.png")
    run(make(Marking), ["in"])
    rows = list(csv.reader(Path("out/marks.csv").read_text().splitlines()))
    assert rows == [["input", "x"], *([f"in/{name}.png", x] for name in "ab" for x in "12")]
