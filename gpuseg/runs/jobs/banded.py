"""Segment a picture that stays in its file, and write its outputs in one pass."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any

import numpy as np

from ... import files
from ...files.banded import write_bands
from ...picture import Picture
from ..outputs.journal import Row
from ..pages.thumbnails import BandThumbnailer, thumbnail
from . import shares
from .verdicts import FIELDS

_FIGURES = ("k", "centers", "threshold", "n_iter", "converged", *FIELDS)


def segment(
    picture: Picture,
    fit: Callable[[list[Picture]], Sequence[Any]],
    paths: dict[str, str],
    k: int,
    check: Callable[[], None],
) -> tuple[Any, Row, str]:
    """Write "masks" and "labels". Returns the planes' figures, the foreground share and a thumbnail.

    The thumbnail is always made, since the report could not afford to read the picture again.
    `check` is called before each band, and may raise to give up.
    """
    fits: list[dict[str, Any]] = []
    inside, valid, done, drawn = 0, 0, 0, ""
    middle = picture.shape[0] // 2 if picture.is_stack else 0
    with ExitStack() as stack:
        writers = {
            folder: stack.enter_context(write_bands(path, picture.shape, k if folder == "labels" else None))
            for folder, path in paths.items()
        }

        def write(labels: Any, mask: np.ndarray) -> int:
            check()
            for folder, writer in writers.items():
                writer.write(labels if folder == "labels" else mask)
            return int(np.count_nonzero(mask))

        for part in files.parts(picture):
            [result] = fit([part])
            figures = {name: getattr(result, name) for name in _FIGURES}
            scene = shares.scene_pixels(result)
            valid += scene or 0
            if part.is_stack:
                if scene is None:
                    valid += shares.valid_pixels(part)
                inside += write(result.labels if "labels" in writers else None, result.mask)
                if done <= middle < done + part.shape[0]:
                    drawn = thumbnail(part, result.mask, middle - done)
            else:
                gatherer = BandThumbnailer(part)
                for top, labels, mask in result.bands():
                    inside += write(labels, mask)
                    if scene is None:  # these rows have just been decoded
                        valid += shares.valid_pixels(part, slice(top, top + len(mask)))
                    if done == middle:
                        gatherer.add(top, mask)
                drawn = gatherer.thumbnail() if done == middle else drawn
                figures = {name: None if value is None else [value] for name, value in figures.items()}
            fits.append(figures)
            done += math.prod(part.shape[:-2])
    if fits[0]["centers"] is not None:  # with k="auto", a part has only as many as it needs
        widest = max(len(each["centers"][0]) for each in fits)
        for each in fits:
            each["centers"] = np.take(each["centers"], range(widest), 1, mode="clip")
    joined = {n: None if fits[0][n] is None else np.concatenate([f[n] for f in fits]) for n in _FIGURES}
    return SimpleNamespace(**joined), shares.share(inside, valid), drawn
