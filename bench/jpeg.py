"""From a folder of JPEG files to a folder of masks with `--decoder gpu`, against an OpenCV script."""

import tempfile
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from gpuseg.files import encode_jpeg
from gpuseg.methods.clustering.options import ThresholdOptions
from gpuseg.runs.errors import RunError
from gpuseg.runs.jobs.job import Job
from gpuseg.runs.jobs.readers import device_for_gpu_decoder
from gpuseg.runs.jobs.segment import SegmentPipeline
from gpuseg.runs.loop import run

from . import scenes
from .harness import Bench, Row


def rows(bench: Bench, root: Path, count: int, side: int) -> Iterator[Row]:
    @cache
    def folder() -> Path:
        made = Path(tempfile.mkdtemp(dir=root))
        distinct_images = [encode_jpeg(rgb) for rgb in scenes.colour(side)]
        for i in range(count):
            (made / f"{i}.jpg").write_bytes(distinct_images[i % len(distinct_images)])
        return made

    def segment(on_gpu: bool) -> None:
        pipeline = SegmentPipeline(segmenter=ThresholdOptions(), decoder="gpu" if on_gpu else "cpu")
        job = Job(out=Path(tempfile.mkdtemp(dir=root)), pipeline=pipeline)
        summary = run(job, [str(folder())], device=device_for_gpu_decoder("auto") if on_gpu else "auto")
        if summary.failed:
            raise RunError(f"{summary.failed} inputs failed: {summary.first_failures[0]}")

    def script() -> None:
        import cv2

        cv2.setNumThreads(1)
        out = tempfile.mkdtemp(dir=root)

        def one(path: Path) -> None:
            grey = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
            cv2.imwrite(f"{out}/{path.stem}.png", cv2.threshold(grey, 0, 255, cv2.THRESH_OTSU)[1])

        bench.map_on_threads(one, sorted(folder().iterdir()))

    rate = partial(bench.rate, count * side**2)
    name, ours = f"JPEG files to masks, {count} x {side}²", cache(partial(rate, partial(segment, True)))
    yield Row(name, ours, f"OpenCV read, Otsu, write; {bench.threads} threads", partial(rate, script), 4)
    yield Row(name, ours, "gpuseg --decoder cpu", partial(rate, partial(segment, False)))


def main(argv: Sequence[str] | None = None) -> None:
    bench = Bench(__doc__, argv)
    sizes = bench.size(4096, 512), bench.size(512, 2048)
    peers = "opencv-python-headless", "nvidia-nvimgcodec-cu12", "nvidia-nvimgcodec-cu13"
    with tempfile.TemporaryDirectory() as root:
        try:
            bench.report([row for size in sizes for row in rows(bench, Path(root), *size)], peers)
        except RunError as error:
            raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
