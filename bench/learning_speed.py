"""The speed of learning from examples on the CPU: fitting, applying the classifier, and the command.

The peer is scikit-image's trainable segmentation, on as many threads. It is timed on images of at most
1024², since it needs a stack of features the size of the image.
"""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import count, product
from pathlib import Path

import numpy as np

import gpuseg
from gpuseg import files

from . import forest, inputs, models, scenes
from .harness import Bench, Row

KINDS = {"grey": scenes.grey, "colour": scenes.colour}
FULL_SIDE = 1024
SIZES = (
    (16, FULL_SIDE),
    (1, FULL_SIDE),
    (256, 256),
    (1, 256),
    (1, 4900),
)  # (batch length, side); the last is 24 MP.
FOLDER = 256, FULL_SIDE
FIT_GOAL = 5000  # ms
SPEED_GOAL = 100  # times the peer's rate


def pictures(kind: str, number: int, side: int) -> np.ndarray:
    """Those beyond `FULL_SIDE` are extended by mirroring, because drawing them would take gigabytes."""
    drawn = inputs.repeated(KINDS[kind](min(side, FULL_SIDE)), number)
    extra = 0, side - drawn.shape[1]
    return np.pad(drawn, [(0, 0), extra, extra, (0, 0)][: drawn.ndim], "symmetric")


def fit_rows(bench: Bench) -> Iterator[Row]:
    side = bench.size(1, FULL_SIDE)[1]

    def milliseconds(kind: str, keyword: str) -> float:
        images, labels = pictures(kind, 3, side), scenes.masks(side)[:3]
        if keyword == "scribbles":
            labels = (labels + 1) * (np.arange(side) % 100 == side // 2 % 100)[:, None]
        return 1e3 * bench.timed(lambda: gpuseg.fit(list(images), **{keyword: list(labels)}, device="cpu"))[0]

    for kind, keyword in product(KINDS, ("truth", "scribbles")):
        name = f"`fit` to {keyword}, {kind}, 3 x {side}²"
        yield Row(name, partial(milliseconds, kind, keyword), target=FIT_GOAL, unit="ms")


def predict_rows(bench: Bench) -> Iterator[Row]:
    full_side = bench.size(1, FULL_SIDE)[1]

    def ours(kind: str, number: int, side: int) -> float:
        model, images = models.classifier(KINDS[kind]), pictures(kind, number, side)
        return bench.rate(number * side**2, lambda: model.predict(images, device="cpu").mask)

    @cache
    def fitted_forest(kind: str) -> forest.Forest:
        return forest.Forest(KINDS[kind](models.EXAMPLE_SIDE), models.three_classes() + 1, bench.threads)

    @cache
    def theirs(kind: str, side: int) -> float:
        return bench.rate(side**2, partial(fitted_forest(kind).mask, pictures(kind, 1, side)[0]))

    for (most, full), kind in product(SIZES, KINDS):
        length, side = bench.size(most, full)
        number = min(most, length)
        name, peer = f"`predict`, {kind}, {number} x {side}²", partial(theirs, kind, min(side, full_side))
        yield Row(name, partial(ours, kind, number, side), forest.NAME, peer, SPEED_GOAL)


def command_rows(bench: Bench, root: Path) -> Iterator[Row]:
    """The time includes starting Python, reading PNG files, and writing the masks and the report."""
    (number, side), run_number = bench.size(*FOLDER), count()

    def rate(kind: str) -> float:
        (folder := root / kind).mkdir()
        for i, image in enumerate(pictures(kind, inputs.N_PICTURES, side)):
            files.write_picture(folder / f"{i}.png", image)
        for i in range(inputs.N_PICTURES, number):
            shutil.copyfile(folder / f"{i % inputs.N_PICTURES}.png", folder / f"{i}.png")
        models.classifier(KINDS[kind]).save(model := root / f"{kind}.json")
        call = [sys.executable, "-m", "gpuseg", "segment", folder, "--model", model, "--device", "cpu", "-o"]
        return bench.rate(
            number * side**2,
            lambda: subprocess.run([*call, root / f"out{next(run_number)}"], check=True, capture_output=True),
        )

    for kind in KINDS:
        yield Row(f"`gpuseg segment --model`, {number} x {side}² {kind} PNG files", partial(rate, kind))


def main(argv: Sequence[str] | None = None) -> None:
    bench = Bench(__doc__, argv)
    with tempfile.TemporaryDirectory() as root:
        bench.report(
            [*fit_rows(bench), *predict_rows(bench), *command_rows(bench, Path(root))], forest.PACKAGES
        )


if __name__ == "__main__":
    main()
