"""Which part of each image is the scene. The rest sets nothing, and is never foreground."""

from functools import partial

import numpy as np

from ...backends.base import Backend
from ...core.batch import Batch, Piece
from ...core.value_range import white_of
from . import overlays, sample, scale_bars, surround
from .statistics import Ranked
from .surround import Box

NESTED = 3  # strips within strips, as a line within a margin
SMALLEST = 48  # pixels along a side; in a smaller picture a surround cannot be told from a plain ground
NEARLY_BLACK = 0.06  # of white
# The rows and columns of five points of the lattice in each corner.
_CORNERS = (
    np.array([[0, 0, 1, 0, 2], [0, 1, 0, 2, 0]])[:, None]
    ^ np.array([[0, 0, -1, -1], [0, -1, 0, -1]])[..., None]
)


class Scene:
    """Of one chunk of images. `boxes` is (n, 4): top, left, height and width. `sample` is within them."""

    def __init__(self, batch: Batch, images: slice) -> None:
        self.batch, self.images, self.side = batch, images, sample.side_for(batch)
        n, self.whole = images.stop - images.start, (0, 0, batch.shape[-2], batch.shape[-1])
        self.boxes = np.array([self.whole] * n)
        self._spans: np.ndarray | None = None  # (n, 2, rows): each row's first column, and its last
        self._fills = np.full(n, np.nan)  # values that mark missing pixels wherever they are
        raw = self._lattice(images, self.whole)
        self.seen = ~np.isnan(raw[:, 0])  # (n, side, side): which points were valid to begin with
        self._patches: list[tuple[int, scale_bars.Patch]] = []
        grids = sample.brightness(raw)
        ranked = Ranked(grids)
        spreads = ranked.at(0.99).astype(np.float64) - ranked.at(0.01)
        if min(batch.shape[-2:]) >= max(self.side, SMALLEST):
            for i in np.flatnonzero(_suspect(grids, spreads)).tolist():
                raw[i] = self._narrow(i, raw[i : i + 1], spreads[i])
        if self._spans is not None:
            ranked = Ranked(grids := sample.brightness(raw))
        for i in np.flatnonzero(_stands_apart(ranked)).tolist():
            self._drop_fill(i, raw[i])
            grids[i] = sample.brightness(raw[i : i + 1])[0]
        self.foreign = overlays.foreign(grids)
        for i, hits in scale_bars.suspects(grids, self.foreign):
            self._drop_bar(i, raw[i], grids[i], hits)
        self.sample = sample.Sample(batch, raw)

    def _lattice(self, images: slice, box: Box) -> np.ndarray:
        return sample.read(self.batch, images, *sample.points_in(box, self.side).reshape(2, self.side, -1))

    def _image(self, i: int) -> slice:
        return slice(self.images.start + i, self.images.start + i + 1)

    def _read(self, i: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return sample.brightness(sample.read(self.batch, self._image(i), rows, columns))[0].astype(np.float64)

    def _narrow(self, i: int, whole: np.ndarray, spread: float) -> np.ndarray:
        """Find image i's scene, and return its sample."""
        image, read = self._image(i), partial(self._read, i)

        def grid_of(raw: np.ndarray) -> np.ndarray:
            return sample.brightness(raw)[0].astype(np.float64)

        box, raw, grid, quantum = self.whole, whole, grid_of(whole), float(self.batch.dtype.kind != "f")
        for _ in range(NESTED):
            inner, clean = surround.without_strips(read, box, grid, spread, quantum)
            if inner == box:
                break
            inner_raw = self._lattice(image, inner)
            inner_grid = grid_of(inner_raw)
            if surround.is_flat(inner_grid) or not (clean or surround.holds_things(inner_grid)):
                break
            box, raw, grid = inner, inner_raw, inner_grid
            spread = surround.middle(grid, 0.99) - surround.middle(grid, 0.01)

        black = NEARLY_BLACK * white_of(self.batch, np.array([surround.middle(grid, 1)]))[0]
        ends = surround.field(read, box, grid, spread, black)
        if ends is None and box == self.whole:
            return whole[0]
        top, left, height, width = box
        spans = np.full((2, self.batch.shape[-2]), [[0], [-1]])
        spans[:, top : top + height] = [[left], [left + width - 1]]
        if ends is not None:
            ends = np.where(np.isnan(ends), [[0], [-1]], [np.ceil(ends[0]), np.floor(ends[1])])
            spans[:, top : top + height] = np.maximum(ends[0], left), np.minimum(ends[1], left + width - 1)
            (rows,) = np.nonzero(spans[0] <= spans[1])
            if not len(rows):
                return whole[0]
            left = spans[0, rows].min()
            box = rows[0], left, rows[-1] - rows[0] + 1, spans[1, rows].max() - left + 1
            rows, columns = sample.points_in(box, self.side).reshape(2, self.side, -1)
            inside = (columns >= spans[0, rows]) & (columns <= spans[1, rows])
            raw = np.where(inside, self._lattice(image, box), np.nan)
        if self._spans is None:
            self._spans = np.full(
                (len(self.boxes), *spans.shape), [[0], [self.batch.shape[-1] - 1]], np.int32
            )
        self.boxes[i], self._spans[i] = box, spans
        return raw[0]

    def _drop_fill(self, i: int, raw: np.ndarray) -> None:
        """A value far from all others marks missing pixels, if it is absurdly far or lies around a scene."""
        grid = sample.brightness(raw[None])[0].astype(np.float64)
        for end in (0, 1):
            value = surround.middle(grid, end)
            tied, rest = grid == value, np.where(grid == value, np.nan, grid)
            if surround.is_flat(rest):
                continue
            low, high = surround.middle(rest, 0), surround.middle(rest, 1)
            apart = max(low - value, value - high) / (high - low)
            around = end == 0 and np.mean([tied[0], tied[-1], tied[:, 0], tied[:, -1]]) > 0.2
            if tied.sum() > 1 and (apart > 100 or (apart > 1 and around and surround.holds_things(rest))):
                self._fills[i] = raw[0][tied][0]
                raw[:, tied] = np.nan
                return

    def _drop_bar(self, i: int, raw: np.ndarray, grid: np.ndarray, hits: np.ndarray) -> None:
        points = sample.points_in(self.boxes[i], self.side).reshape(2, self.side, -1)
        if patch := scale_bars.patch_at(partial(self._read, i), self.boxes[i], grid, points, hits):
            self._patches.append((i, patch))
            raw[:, patch.covers(*points)] = np.nan

    @property
    def sizes(self) -> np.ndarray:
        """The side of a square as large as each box."""
        return np.sqrt(self.boxes[:, 2:].prod(1, dtype=np.float64))

    @property
    def is_whole(self) -> bool:
        return self._spans is None and not self._patches and bool(np.isnan(self._fills).all())

    def restrict(self, backend: Backend, piece: Piece, some: slice = slice(None)) -> Piece:
        """A piece of `some` of the chunk's images, in which only the scene is valid."""
        if self.is_whole:
            return piece
        xp, n = backend.xp, len(piece.pixels)
        top, left = divmod(piece.offset, self.batch.shape[-1])
        width = min(piece.size, self.batch.shape[-1])
        if self._spans is None:
            valid = xp.ones((n, piece.size // width, width), bool)
        else:
            spans = backend.put(self._spans[some, :, top : top + piece.size // width, None])
            columns = xp.arange(left, left + width, dtype=np.int32)
            valid = (columns >= spans[:, 0]) & (columns <= spans[:, 1])
        for i, patch in self._patches:
            if (place := i - (some.start or 0)) in range(n):
                patch.clear(backend, valid[place], top, left)
        valid = valid.reshape(n, -1)
        if not np.isnan(self._fills).all():
            valid &= piece.pixels[..., 0] != backend.put(self._fills[some, None], self.sample.origin.dtype)
        if piece.valid is not None:
            valid &= piece.valid
        return piece._replace(valid=valid)


def _suspect(grids: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Whether an edge or a corner has one value that the middle lacks. The rest need no closer look."""
    n, side = grids.shape[:2]
    edges = np.sort(np.stack([grids[:, 0], grids[:, -1], grids[:, :, 0], grids[:, :, -1]], 1))
    corners = np.sort(grids[:, _CORNERS[0], _CORNERS[1]])
    low, level, high = (
        np.hstack([edges[..., side * i // 4], corners[..., j]]) for i, j in ((1, 0), (2, 2), (3, -1))
    )
    centre = grids[:, side * 3 // 8 : side * 5 // 8, side * 3 // 8 : side * 5 // 8].reshape(n, 1, -1)
    with np.errstate(over="ignore", invalid="ignore"):
        noise = np.fmin(level - low, high - level)
        # So few points are evidence only if they are all but equal.
        noise[:, 4:] = np.where((high - low)[:, 4:] <= 0.005 * spreads[:, None], 0, np.inf)
        rare = (abs(centre - level[..., None]) <= 4 * noise[..., None]).mean(2) < 0.3
        found = (noise <= 2 * surround.LOOSEST * spreads[:, None]) & rare & (spreads > 0)[:, None]
        if (found & (noise > 0)).any():
            found[:, :4] &= (noise[:, :4] == 0) | _has_step(grids, level[:, :4], spreads)
    return found.any(1)


def _has_step(grids: np.ndarray, levels: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """(n, 4): whether the way in from each edge leaves its level abruptly, as fading light does not."""
    half = grids.shape[1] // 2
    across = grids[:, :, half - 2 : half + 3], grids[:, half - 2 : half + 3].transpose(0, 2, 1)
    profiles = np.sort(np.stack([each[:, ::way][:, :half] for each in across for way in (1, -1)], 1))[..., 2]
    first = (abs(profiles - levels[..., None])[..., 1:] > 0.15 * spreads[:, None, None]).argmax(2)
    return np.take_along_axis(abs(np.diff(profiles)), first[..., None], 2)[..., 0] > 0.1 * spreads[:, None]


def _stands_apart(ranked: Ranked) -> np.ndarray:
    """Whether the lowest or the highest value is repeated, and has a wide gap beside it."""
    values, rows, last = ranked.values, ranked.rows, np.maximum(ranked.counts - 1, 0)
    if not ((values[:, 0] == values[:, 1]) | (values[rows, last] == values[rows, last - 1])).any():
        return np.zeros(len(values), bool)
    low, high = values[:, :1], values[rows, last, None]
    # The values next to the lowest and to the highest. Invalid ones read as zeros, after all others.
    valid = np.arange(values.shape[1]) <= last[:, None]
    above = values[rows, np.minimum(np.count_nonzero(valid & (values == low), 1), last)]
    below = values[rows, np.maximum(last - np.count_nonzero(valid & (values == high), 1), 0)]
    low, high = low[:, 0] / 2, high[:, 0] / 2
    return np.maximum(above / 2 - low, high - below / 2) > (high - low) / 2
