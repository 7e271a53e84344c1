"""Segment a picture that is too large for memory, and write its mask and labels in the same pass.

Such a picture stays in its file and is read on demand. It comes in *parts*: a long stack as shorter stacks
in memory, and otherwise as single planes, each of which is segmented a *band* of rows at a time.
"""

import math
from contextlib import ExitStack

import numpy as np

from ...files.banded import write_bands
from ...picture import Picture
from ..executors.protocol import raise_if_cancelled
from ..outputs.journal import Row
from ..pages.thumbnails import BandThumbnailer, thumbnail
from .figures import Figures
from .parts import segmented_parts
from .segment import SegmentPipeline
from .shares import count_valid_pixels, share_columns
from .writers import LabelWriter


def segment_in_bands(
    picture: Picture, pipeline: SegmentPipeline, paths: dict[str, str], device: str
) -> tuple[Row, str]:
    """Write to `paths`, which are by folder, and return the picture's columns and its thumbnail.

    The thumbnail, which shows the middle plane, is always made, since the report could not afford to read
    the picture again.
    """
    figures_of_parts: list[Figures] = []
    n_foreground = n_valid = n_planes_done = 0
    middle, middle_thumbnail = picture.shape[0] // 2 if picture.is_stack else 0, ""
    with ExitStack() as stack:
        outputs = {}
        for folder, path in paths.items():
            n_labels = pipeline.max_clusters if folder == LabelWriter.folder else None
            outputs[folder] = stack.enter_context(write_bands(path, picture.shape, n_labels, like=picture))

        def write(labels: np.ndarray | None, mask: np.ndarray) -> None:
            nonlocal n_foreground
            raise_if_cancelled()
            for folder, output in outputs.items():
                output.write(labels if folder == LabelWriter.folder and labels is not None else mask)
            n_foreground += int(np.count_nonzero(mask))

        for part, result, model in segmented_parts(picture, pipeline, device):
            n_planes = math.prod(part.shape[:-2])
            has_middle = n_planes_done <= middle < n_planes_done + n_planes
            # A learned model counts the valid pixels as it goes, so asking it now would cost a pass.
            must_count = not pipeline.learned_model and result.scene_pixels is None
            if part.is_stack:
                if must_count:
                    n_valid += count_valid_pixels(part)
                write(result.labels if LabelWriter.folder in outputs else None, result.mask)
                if has_middle:
                    middle_thumbnail = thumbnail(part, result.mask, middle - n_planes_done)
            else:
                thumbnailer = BandThumbnailer(part)
                for top, labels, mask in result.bands():
                    write(labels, mask)
                    if must_count:  # counted now, while the reader still holds these rows
                        n_valid += count_valid_pixels(part, slice(top, top + len(mask)))
                    if has_middle:
                        thumbnailer.add(top, mask)
                if has_middle:
                    middle_thumbnail = thumbnailer.thumbnail()
            figures = Figures.of(result)
            if model:  # Applying a model takes no iterations, so the row tells how its fit ended.
                figures = figures._replace(
                    n_iter=np.full_like(figures.n_iter, model.n_iter),
                    converged=np.full_like(figures.converged, model.converged),
                )
            figures_of_parts.append(figures)
            n_valid += figures_of_parts[-1].total_scene_pixels or 0
            n_planes_done += n_planes

    row = share_columns(n_foreground, n_valid) | Figures.concatenate(figures_of_parts).to_row()
    row["channel"] = result.channel
    return row, middle_thumbnail
