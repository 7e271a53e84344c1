"""From scans to bilevel TIFF, against scripts of Pillow, pypdfium2 and OpenCV that write the same files."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence, TiffImagePlugin
from skimage import data

from gpuseg.methods.clustering.options import ThresholdOptions
from gpuseg.runs.errors import RunError
from gpuseg.runs.jobs.job import Job
from gpuseg.runs.jobs.segment import SegmentPipeline
from gpuseg.runs.loop import run

from .harness import Bench, Row

DPI = 300
# For each kind of input: its suffix, Pillow's mode, and whether a file has several pages.
KINDS = {
    "PNG files": ("png", "L", False),
    "TIFFs of unequal pages": ("tif", "L", True),
    "PDFs of grey JPEG": ("pdf", "L", True),
    "PDFs of colour JPEG": ("pdf", "RGB", True),
    "PDFs of CCITT": ("pdf", "1", True),
}


def page(height: int, mode: str) -> Image.Image:
    """Printed text in the proportions of A4."""
    text = data.page()[:, 200:]
    grey = np.pad(text, ((0, height), (0, height)), "wrap")[:height, : height * 5 // 7]
    if mode == "RGB":
        return Image.fromarray(np.dstack([grey, grey, grey - grey // 8]))
    return Image.fromarray(grey > 150 if mode == "1" else grey)


def pages_of(path: Path) -> Iterator[Image.Image]:
    if path.suffix == ".pdf":
        import pypdfium2

        with pypdfium2.PdfDocument(path) as document:
            yield from (each.render(DPI / 72, grayscale=True).to_pil() for each in document)
    else:
        with Image.open(path) as image:
            yield from ImageSequence.Iterator(image)


def script(out: str, path: Path) -> None:
    import cv2

    with (
        TiffImagePlugin.AppendingTiffWriter(f"{out}/{path.stem}-mask.tif", True) as masks,
        TiffImagePlugin.AppendingTiffWriter(f"{out}/{path.stem}.tif", True) as bilevel,
    ):
        for each in pages_of(path):
            mask = cv2.threshold(np.asarray(each), 0, 255, cv2.THRESH_OTSU | cv2.THRESH_BINARY_INV)[1]
            Image.fromarray(mask).save(masks, "TIFF", compression="packbits", dpi=(DPI, DPI))
            Image.fromarray(mask == 0).save(bilevel, "TIFF", compression="group4", dpi=(DPI, DPI))
            masks.newFrame()
            bilevel.newFrame()


def row(bench: Bench, root: Path, kind: str, n_pages: int, height: int) -> Row:
    suffix, mode, has_pages = KINDS[kind]
    per_file = min(n_pages, 8) if has_pages else 1

    @cache
    def folder() -> Path:
        made = Path(tempfile.mkdtemp(dir=root))
        first, *rest = (page(height + i % 2, mode) for i in range(per_file))
        first.save(made / f"0.{suffix}", dpi=(DPI, DPI), save_all=has_pages, append_images=rest)
        for i in range(1, n_pages // per_file):
            (made / f"{i}.{suffix}").write_bytes((made / f"0.{suffix}").read_bytes())
        return made

    def segment() -> None:
        pipeline = SegmentPipeline(segmenter=ThresholdOptions(foreground="dark"), save=("bilevel",))
        summary = run(
            Job(out=Path(tempfile.mkdtemp(dir=root)), pipeline=pipeline), [str(folder())], device="cpu"
        )
        if summary.failed:
            raise RunError(f"{summary.failed} inputs failed: {summary.first_failures[0]}")

    def peer() -> None:
        one, paths = partial(script, tempfile.mkdtemp(dir=root)), sorted(folder().iterdir())
        if suffix == "pdf":  # PDFium is not thread-safe.
            list(map(one, paths))
        else:
            bench.map_on_threads(one, paths)

    def rate(call: Callable[[], None]) -> float:
        return bench.rate(len(list(folder().iterdir())) * per_file, call)

    name, reader = f"{kind}, {n_pages} pages of {height} rows", "pypdfium2" if suffix == "pdf" else "Pillow"
    return Row(name, partial(rate, segment), f"{reader}, Otsu, Pillow", partial(rate, peer), 1, "pages/s")


def main(argv: Sequence[str] | None = None) -> None:
    bench = Bench(__doc__, argv)
    sizes = bench.size(256, 700), bench.size(16, 3508)
    with tempfile.TemporaryDirectory() as root:
        rows = [row(bench, Path(root), kind, *size) for size in sizes for kind in KINDS]
        bench.report(rows, ("pillow", "pypdfium2", "opencv-python-headless"))


if __name__ == "__main__":
    main()
