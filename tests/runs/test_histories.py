"""Random histories of an input folder and its run. After every event, nothing of the user's is lost."""

import os
import random
from pathlib import Path

import imagecodecs
import numpy as np
import pytest

from gpuseg.runs.outputs.journal import Journal

NAMES = [f"in/{folder}{stem}.{suffix}" for folder in ("", "d/") for stem in "ab" for suffix in ("png", "jpg")]


class Killed(BaseException):
    """No code of gpuseg handles it, and once it is raised no further step on the disk succeeds."""


class History:
    def __init__(self, desk, monkeypatch, seed):
        self.desk, self.monkeypatch = desk, monkeypatch
        self.pick, self.pixels = random.Random(seed), np.random.default_rng(seed)
        self.masks = {}  # the right mask of every picture that there has been, by its bytes
        self.retouched = {}  # the file that must stay its mask, likewise
        self.precious = set()  # the user's bytes, which must be somewhere in OUT
        self.away = {}  # inputs that were removed, by path
        self.places = {}  # where a run last saw each picture
        self.current = False  # whether results.csv describes the inputs
        desk.picture("in/always.png")

    def inputs(self):
        return {path: Path(path).read_bytes() for path in NAMES if os.path.isfile(path)}

    def any_input(self):
        return self.pick.choice(list(self.inputs()) or [self.add()])

    def write(self, path, content):
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).unlink(missing_ok=True)
        Path(path).write_bytes(content)
        self.current = False

    def add(self):
        """Or edit. The files are not compressed, so all have the same size."""
        path, mask = self.pick.choice(NAMES), self.pixels.random((12, 16)) < 0.3
        self.write(path, content := imagecodecs.png_encode(np.where(mask, 200, 20).astype(np.uint8), 0))
        self.masks[content] = mask * 255
        self.away.pop(path, None)
        return path

    def copy(self):
        path = self.any_input()
        self.write(path, Path(path).read_bytes())

    def move(self):
        """Or swap."""
        old, new = self.any_input(), self.pick.choice(NAMES)
        inputs = self.inputs()
        if new not in self.away:
            os.unlink(old)
            if new in inputs:
                self.write(old, inputs[new])
            self.write(new, inputs[old])

    def remove(self):
        path = self.any_input()
        self.away[path] = Path(path).read_bytes()
        os.unlink(path)
        if self.pick.random() < 0.5:
            os.symlink("unplugged", path)
        self.current = False

    def restore(self):
        if self.away:
            self.write(*self.away.popitem())

    def retouch(self):
        """A mask, an overlay or the report, also those of a killed run."""
        found = sorted(p for name in ("masks", "overlays") for p in Path("out", name).rglob("*.png"))
        if self.current and self.pick.random() < 0.2:
            found = [Path("out/report.html")]
        if found:
            path = self.pick.choice(found)
            before, mine = path.read_bytes(), self.pixels.integers(0, 2, (12, 16), np.uint8) * np.uint8(255)
            path.write_bytes(after := imagecodecs.png_encode(mine))
            self.precious = self.precious - {before} | {after}
            self.retouched = {key: after if was == before else was for key, was in self.retouched.items()}
            for name, content in self.inputs().items() if self.current else ():
                if Path("out", self.desk.rows()[name]["mask"]) == path:
                    self.retouched[content] = after

    def segment(self, *more):
        inputs = self.inputs()
        # An input that was edited away, or whose old path has another picture, has lost its claim.
        waiting = {content for path, content in self.away.items() if self.places.get(content) == path}
        self.retouched = {c: m for c, m in self.retouched.items() if c in inputs.values() or c in waiting}
        if "--overwrite" in more:
            self.retouched.clear()
        extras = ("--save", "overlays") if self.pick.random() < 0.2 else ()
        self.desk.segment(*more, *extras, status=int(any(map(os.path.islink, NAMES))))
        self.places |= {content: path for path, content in inputs.items()}

    def rerun(self, *more):
        self.segment(*more)
        self.current, rows = True, self.desk.rows()
        for path, content in self.inputs().items():
            mask = Path("out", rows[path]["mask"]).read_bytes()
            assert rows[path]["status"] == "ok" and mask == self.retouched.get(content, mask)
            if mask not in self.precious:
                np.testing.assert_array_equal(imagecodecs.png_decode(mask), self.masks[content])
        assert all(content in self.precious for content in self.desk.files("out/set-aside").values())

    def overwrite(self):
        self.rerun("--overwrite")

    def kill(self):
        steps = iter(range(self.pick.randrange(25)))

        def mortal(function):
            def step(*args, **keywords):
                if next(steps, None) is None:
                    raise Killed
                return function(*args, **keywords)

            return step

        self.current = False
        with self.monkeypatch.context() as patch:
            for owner, name in (
                (os, "replace"),
                (os, "link"),
                (os, "rename"),
                (os, "unlink"),
                (Journal, "update"),
            ):
                patch.setattr(owner, name, mortal(getattr(owner, name)))
            try:
                self.segment()
            except Killed:
                self.places = {c: path for c, path in self.places.items() if self.away.get(path) == c}


@pytest.mark.skipif(os.name != "posix", reason="needs links")
@pytest.mark.parametrize("seed", range(int(os.environ.get("GPUSEG_TEST_HISTORIES", 12))))
def test_no_history_loses_the_users_work(desk, monkeypatch, seed):
    history = History(desk, monkeypatch, seed)
    events = {"add": 4, "copy": 1, "move": 3, "remove": 2, "restore": 2, "retouch": 5}
    events |= {"kill": 4, "rerun": 5, "overwrite": 0.4}
    for event in [*history.pick.choices(list(events), list(events.values()), k=60), "rerun"]:
        print(event)
        getattr(history, event)()
        assert history.precious <= set(desk.files().values())
