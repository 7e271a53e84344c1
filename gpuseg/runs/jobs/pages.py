"""Segment a document page by page: a PDF, or a TIFF whose pages differ.

Each page is treated as a picture of its own, and each output is one TIFF with a page for each. Only one page
is in memory at a time.
"""

from contextlib import ExitStack
from typing import Any

from ...core.result import Segmentation
from ...files.georeference import is_map
from ...files.pages import Pages
from ...files.writing import collecting_pages
from ..executors.protocol import raise_if_cancelled
from ..inputs.page_rois import open_page_rois
from ..outputs.journal import Row
from ..pages.thumbnails import thumbnail
from .figures import Figures, to_host
from .scale import SIZE_COLUMNS
from .segment import SegmentPipeline
from .shares import share_columns
from .task import Outcome, Task
from .writers import ImageWriter, Processed, RegionWriter

# The most bytes that a pixel of each output takes when compressed. Other outputs take up to 4.
_BYTES_PER_PIXEL = {"masks": 0.5, "bilevel": 0.5, "labels": 1, "objects": 1, "memberships": 32}


def segment_pages(
    task: Task, pages: Pages, pipeline: SegmentPipeline, paths: dict[str, str], max_pixels: int, device: str
) -> Outcome:
    """Write to `paths`, which are by output folder. The thumbnail, of the middle page, is always made."""
    outcome, rows, total = Outcome("ok"), _PageRows(), pages.check_total(max_pixels)
    writers = [w for w in pipeline.writers() if isinstance(w, ImageWriter) and w.folder in paths]
    with ExitStack() as stack:
        with_roi = stack.enter_context(open_page_rois(task.roi, len(pages), max_pixels))
        for writer in writers:  # The mask is opened first and so appears last, when the others exist.
            is_big = total * _BYTES_PER_PIXEL.get(writer.folder, 4) > 2**32
            stack.enter_context(collecting_pages(paths[writer.folder], is_big))
        for number, page in enumerate(pages):
            raise_if_cancelled()
            try:
                if is_map(page):
                    raise ValueError("it is a map among pages that differ: split the file")
                picture = pipeline.as_read(with_roi(page, number))
                [result] = pipeline.run([picture], device)
                processed = Processed(picture, result, to_host(result.mask))
                pipeline.measure(processed, device)
            except ValueError as error:
                raise ValueError(f"page {number + 1}: {error}") from error
            rows.add(processed, pipeline)
            if (regions := processed.regions) is not None:
                table = RegionWriter().packed(regions | {"plane": regions["plane"] + number})
                outcome.tables.setdefault(RegionWriter.file_name, []).extend(table)
            if number == len(pages) // 2:
                outcome.thumbnail = thumbnail(pipeline.as_segmented(picture), processed.shown)
            for writer in writers:
                writer.write(paths[writer.folder], processed)
            del page, picture, result, processed  # before the next is read
    outcome.row = rows.row()
    return outcome


class _PageRows:
    """Makes one row of results.csv from those of the pages. Its size is that of the largest page."""

    def __init__(self) -> None:
        self._rows: list[Row] = []
        self._figures: list[Figures] = []
        self._kinds: set[Any] = set()

    def add(self, processed: Processed[Segmentation], pipeline: SegmentPipeline) -> None:
        picture, row = processed.picture, pipeline.row(processed)
        row |= pipeline.scale_columns(picture, row)
        row.update(height=picture.shape[0], width=picture.shape[1], exif_orientation=picture.orientation)
        self._rows.append(row)
        self._figures.append(Figures.of(processed.result))
        self._kinds.add((picture.pixels.dtype, picture.pixels.shape[2:], picture.peak))

    def row(self) -> Row:
        rows, figures = self._rows, self._figures
        forms = {(each.threshold is None, each.centers is None) for each in figures}
        if len(self._kinds) > 1 or len(forms) > 1:  # A mean of values in different units would mean nothing.
            figures = [each._replace(centers=None, threshold=None) for each in figures]
        n_foreground = sum(round(row["foreground_share"] * row["valid_pixels"]) for row in rows)
        whole = max(rows, key=lambda row: row["width"] * row["height"]) | {"planes": len(rows)}
        whole |= share_columns(n_foreground, sum(row["valid_pixels"] for row in rows))
        for name in ("objects", "debris", *SIZE_COLUMNS):
            whole.pop(name, None)
            whole |= {name: sum(row[name] for row in rows)} if all(name in row for row in rows) else {}
        return whole | Figures.concatenate(figures).to_row()
