"""A job and its parts, and how a run batches its work and bounds its memory."""

import csv
import json
import pickle
import threading
import time
from pathlib import Path

import pytest

import gpuseg
from gpuseg.backends import threads
from gpuseg.methods.clustering.options import ThresholdOptions
from gpuseg.runs import scheduler
from gpuseg.runs.choices import ANNOTATIONS, EXTRAS
from gpuseg.runs.jobs.job import Job
from gpuseg.runs.jobs.segment import SegmentPipeline
from gpuseg.runs.jobs.task import Task
from gpuseg.runs.jobs.writers import EXTRA_WRITERS, TableWriter
from gpuseg.runs.loop import run


def make_job(pipeline_class=SegmentPipeline):
    return Job(out=Path("out"), pipeline=pipeline_class(segmenter=ThresholdOptions()))


@pytest.fixture
def four_threads(monkeypatch):
    monkeypatch.setattr(threads, "count", lambda: 4)


def test_a_job_can_be_sent_elsewhere(desk):
    desk.picture("in/a.png")
    outcomes = pickle.loads(pickle.dumps(make_job())).process([Task("in/a.png", "b/c")], None, "cpu")
    (outcome,) = pickle.loads(pickle.dumps(outcomes))
    assert outcome.files == {"masks/b/c.png": Path("out/masks/b/c.png").stat().st_size}


def test_small_files_share_calls_and_a_batch_that_does_not_fit_shrinks(desk, four_threads):
    sizes = []

    class ShortOfMemory(SegmentPipeline):
        def run(self, pictures, device):
            sizes.append(len(pictures))
            if len(pictures) > 20:
                raise MemoryError
            return super().run(pictures, device)

    desk.pictures(300)
    assert run(make_job(ShortOfMemory), ["in"], device="cpu").failed == 0
    assert max(sizes) > 20
    desk.check()


def test_large_images_take_the_place_of_several_threads(desk, four_threads, monkeypatch):
    monkeypatch.setattr(scheduler, "PIXELS_PER_WORKER", 200)
    held, seen, lock = [], [], threading.Lock()

    class Watched(SegmentPipeline):
        def run(self, pictures, device):
            with lock:
                held.append(size := max(picture.pixels.size for picture in pictures))
                seen.append(list(held))
            time.sleep(0.01)
            with lock:
                held.remove(size)
            return super().run(pictures, device)

    for i in range(15):
        desk.picture(f"in/{i}.png", [(10, 20), (20, 20), (50, 50)][i % 3])
    run(make_job(Watched), ["in"], device="cpu")
    desk.check()
    assert seen and all(sum(sizes) <= 800 or len(sizes) == 1 for sizes in seen)


def test_a_further_writer_fills_a_further_table(desk):
    class TwoMarks(TableWriter):
        file_name, columns = "marks.csv", ("x",)

        def rows(self, processed):
            return [{"x": 1}, {"x": 2}]

    class Marking(SegmentPipeline):
        def writers(self):
            return [*super().writers(), TwoMarks()]

    for name in "ba":
        desk.picture(f"in/{name}.png")
        run(make_job(Marking), ["in"], device="cpu")
    rows = list(csv.reader(Path("out/marks.csv").read_text().splitlines()))
    assert rows == [["input", "x"], *([f"in/{name}.png", x] for name in "ab" for x in "12")]


def test_every_value_of_save_has_a_writer():
    assert EXTRA_WRITERS.keys() == set(EXTRAS) - set(ANNOTATIONS)


@pytest.mark.parametrize(
    "options",
    [
        "--method threshold --enhance --smooth 1 --fill-holes --min-size 2 --keep-largest --roi roi.png",
        "-k 3 --volume --save overlays --regions",
        "--expect nothing",
        "--model model.json",
    ],
)
def test_a_pipeline_is_restored_from_its_run(desk, options):
    desk.pictures(1)
    desk.picture("roi.png")
    gpuseg.fit("in").save("model.json")
    desk.segment(*options.split(), method=None)
    manifest = json.loads(Path("out/run.json").read_text())
    pipeline = SegmentPipeline.from_json(manifest["method"], manifest["settings"])
    assert (pipeline.method, pipeline.to_json()) == (manifest["method"], manifest["settings"])
    assert run(Job(out=Path("out"), pipeline=pipeline), ["in"]).already_done == 1
