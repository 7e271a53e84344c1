"""Decide, from a sample of each image, which single number stands for a pixel."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ...backends.protocol import Backend
from ...rules import floats
from ...rules.adaptive import plane
from ...rules.adaptive.ground import SAMPLES
from ...rules.adaptive.plane import BLUE_YELLOW, BY_HUE, GAIN, GREEN_RED, LEAST, LIGHT, MOST, ORIGIN, ZOOM
from ...rules.team import Array, parts_of
from ..arguments import Settings
from ..batch import Batch, Piece
from ..features import to_lab
from ..foreground import NO_HUE, check_colour, like
from . import hue

# Light changes lightness most, and its own colour runs from blue to yellow.
TRUST = np.array([0.15, 1.0, 0.6])
VISIBLE = 0.01  # of an image's range
REACH = 4.0  # values are clipped this many ranges beyond the sample's, or hot pixels would set the scale


@lru_cache(64)
def sample_points(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """(2, size) rows and columns on a sheared grid, and which of them are near the border and the centre."""
    down = min(height, max(64, SAMPLES // width))
    across = min(width, SAMPLES // down)
    i, j = np.divmod(np.arange(down * across), across)
    rows = ((i + j * 0.618 % 1) * (height / down)).astype(np.int32)
    columns = ((j + i * 0.618 % 1) * (width / across)).astype(np.int32)
    border = np.flatnonzero((i == 0) | (j == 0) | (i == down - 1) | (j == across - 1))[
        :: max(1, (down + across) // 128)
    ]
    centre = np.hypot(rows - height // 2, columns - width // 2).argsort(kind="stable")[: 1 + len(i) // 1024]
    return np.stack([rows, columns]), np.stack([border, np.resize(centre, len(border))]).astype(np.int32)


@dataclass
class View:
    """How the images of a chunk become planes. On the host, an entry an image, in the planes' units."""

    backend: Backend
    batch: Batch
    table: np.ndarray  # the `views` of `rules.adaptive.plane`
    sign: np.ndarray  # 1 or -1 where the object is known to be the higher or the lower class, else 0
    classes: np.ndarray  # (n, 2): the lower and the higher class of images that are told apart by hue
    blacks: np.ndarray
    quantum: Any = 0  # differences smaller than this are rounding, or too faint to see

    @property
    def by_hue(self) -> np.ndarray:
        return self.table[:, BY_HUE] > 0

    @property
    def paired(self) -> np.ndarray:
        """Whether an image has two classes of hue."""
        return self.classes[:, 0] < self.classes[:, 1]

    def flatten(self, piece: Piece, planes: Array) -> None:
        """Fill the start of (n, at least size) `planes`."""
        backend, n = self.backend, len(planes)
        pixels = piece.pixels.reshape(n, -1)
        if self.blacks.any():
            pixels = pixels - backend.put(self.blacks[:, None], floats.holding(pixels.dtype))
        real = floats.holding(pixels.dtype)
        constants = {"STEP": piece.pixels.shape[2], "CHANNELS": self.batch.channels, "real": real}
        backend.run(
            plane.flatten, (n, parts_of(piece.size)), pixels, backend.put(self.table), planes, **constants
        )
        if piece.valid is not None:
            backend.xp.copyto(planes[:, : piece.size], planes.dtype.type(np.nan), where=~piece.valid)


def look(backend: Backend, batch: Batch, images: slice, settings: Settings) -> View:
    check_colour(batch, settings.foreground)
    n, wanted = images.stop - images.start, settings.foreground
    points, zones = sample_points(*batch.shape[-2:])
    piece = batch.load(backend, images, *points)
    view = View(backend, batch, np.zeros((n, plane.VIEW_COLUMNS)), np.zeros(n), np.zeros((n, 2)), np.zeros(n))
    table = view.table
    table[:, ZOOM], table[:, LEAST], table[:, MOST] = 1, -np.inf, np.inf
    if wanted not in ("auto", "center"):
        bright = wanted == "bright" if isinstance(wanted, str) else to_lab(np.array(wanted) / 255)[0] > 50
        view.sign[:] = 1 if bright else -1
    if batch.channels == 3 and settings.color_space != "gray":
        _try_hue(view, piece, settings)

    values, outcome = (
        backend.xp.empty((n, piece.size), floats.holding(batch.working_dtype)),
        backend.xp.empty((n, 6)),
    )
    view.flatten(piece, values)
    backend.run(plane.survey, (n, 1), values, backend.put(zones), outcome)
    low, high, inner_low, inner_high, border, centre = backend.get(outcome).T
    known = (inner_low < inner_high) & (low <= high)
    low, high = np.where(known, [inner_low, inner_high], np.where(low <= high, [low, high], 0))
    if not batch.narrow:  # float32 has to hold the squares of differences
        spread = np.where(low < high, high - low, np.where(low != 0, abs(low), 1))
        table[:, ORIGIN] = np.where(view.by_hue, 0, low)
        table[:, ZOOM] = np.where(view.by_hue, 1, np.ldexp(256.0, -np.frexp(spread)[1].clip(-900)))
    low, high = (np.stack([low, high]) - table[:, ORIGIN]) * table[:, ZOOM]
    view.quantum = np.maximum(
        VISIBLE * (high - low), 0.6 * table[:, ZOOM] if batch.dtype.kind != "f" else 0.1
    )
    reach = np.where(known, REACH * (high - low), 1e6)
    table[:, LEAST], table[:, MOST] = low - reach, high + reach

    middle, paired = view.classes.mean(1), view.paired
    if wanted == "center":
        view.sign[:] = np.nan_to_num(np.sign(centre - np.where(paired, middle, border)))
    elif wanted == "auto":
        view.sign[paired] = np.nan_to_num(np.sign(middle - border))[paired]
    return view


def _try_hue(view: View, piece: Piece, settings: Settings) -> None:
    """Where there are two classes of hue, pixels are projected on the line between them."""
    n, wanted = len(view.table), settings.foreground
    hues = hue.find(view.backend, view.batch, piece)
    colours, paired = hues.colours, hues.found if settings.color_space == "ab" else hues.distinct
    by_hue = paired
    axis: Any = (colours[:, 1] - colours[:, 0]) * TRUST
    if not isinstance(wanted, str):
        target = to_lab(np.array(wanted) / 255)
        view.sign[paired] = np.where(like(colours, np.ones((n, 2), bool), wanted)[paired, 1], 1, -1)
        if np.hypot(*target[1:]) > NO_HUE:  # no two classes: look for things that lean to the wanted hue
            by_hue, axis = np.ones(n, bool), np.where(paired[:, None], axis, target * [0, 1, 1])
            view.sign[~paired] = 1
    axis = axis / np.maximum(np.linalg.norm(axis, axis=1, keepdims=True), 1e-9)
    view.table[:, BY_HUE], view.table[:, GAIN] = by_hue, 1 / hues.whites
    view.table[:, [LIGHT, GREEN_RED, BLUE_YELLOW]] = axis
    view.classes[paired] = (colours * axis[:, None]).sum(-1)[paired]
    view.blacks[by_hue] = hues.blacks[by_hue]
