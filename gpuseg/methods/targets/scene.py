"""Find the *scene* of each image: the part that shows what was photographed.

The rest is a frame or a fill (see `surround`), a no-data value, a scale bar (see `scale_bars`) or a stamp
(see `stamps`). It is treated as invalid, so it affects no estimate and is never foreground. Quick tests on
the whole chunk's samples pick out the few images that need a closer look. The tests are gpuseg's own.

A *grid* is the (side, side) brightness at the lattice's points, and `raw` has the pixels at those points.
"""

from functools import partial

import numpy as np

from ...backends import backend_named
from ...backends.base import Backend
from ...core.batch import Batch, Piece
from ...core.caching import cached_property
from ...core.value_range import white_of
from . import lattice, overlays, scale_bars, stamps, surround
from .lattice import LatticeSample, brightness_of
from .statistics import SortedRows, edges_of, has_any, valid_quantile
from .surround import Box

MAX_NESTED_STRIPS = 3  # such as a line within a margin
MIN_SIDE = 48  # in pixels; in a smaller picture, a surround cannot be told from a plain background
NEAR_BLACK = 0.06  # as a share of white
MAX_INSET_SHARE = 0.45  # A frame seldom leaves less of the picture than this.
# (2, 4, 5): the rows and the columns of five points in each corner of a grid. XOR with -1 mirrors an index.
_CORNER_POINTS = (
    np.array([[0, 0, 1, 0, 2], [0, 1, 0, 2, 0]])[:, None]
    ^ np.array([[0, 0, -1, -1], [0, -1, 0, -1]])[..., None]
)


class Scene:
    """The scenes of one chunk, which is the slice `images` of a batch.

    No surround is sought in the images for which `unframed`, which is one bool or (n,), is true.

    Attributes
    ----------
    boxes : (n, 4): the top, left, height and width of each scene's bounding box.
    sample : the `LatticeSample` within those boxes, which has `side` points along each side.
    initially_valid : (n, side, side): which points of a lattice over the whole image are valid in the input.
    overlay_points : the sample's `overlays.candidate_points`.
    has_lettered_banner : (n,): whether a strip above or below the scene has lettering on it.
    """

    def __init__(self, batch: Batch, images: slice, unframed: np.ndarray | np.bool_ = np.False_) -> None:
        self.batch, self.images, self.side = batch, images, lattice.side_for(batch)
        n, self._whole_box = images.stop - images.start, (0, 0, batch.shape[-2], batch.shape[-1])
        self.boxes = np.array([self._whole_box] * n)
        # (n, 2, rows): the scene's first and last column in each row; None if no image has a surround.
        self._spans: np.ndarray | None = None
        self._no_data = np.full(n, np.nan)  # each image's value for missing pixels, in its first channel
        self._bars: list[tuple[int, scale_bars.BarPatch]] = []  # each with the number of its image
        self.has_lettered_banner = np.zeros(n, bool)

        raw = self._read_lattice(images, self._whole_box)
        self.initially_valid = ~np.isnan(raw[:, 0])
        grids = brightness_of(raw, batch.is_rgb)
        ordered = SortedRows(grids)
        if min(batch.shape[-2:]) >= max(self.side, MIN_SIDE):
            ranges = ordered.quantile(0.99).astype(np.float64) - ordered.quantile(0.01)
            for i in np.flatnonzero(_may_have_surround(grids, ranges) & ~unframed).tolist():
                raw[i] = self._exclude_surround(i, raw[i : i + 1], ranges[i])
        if self._spans is not None:
            ordered = SortedRows(grids := brightness_of(raw, batch.is_rgb))
        for i in _may_have_no_data(ordered).nonzero()[0].tolist():
            self._exclude_no_data(i, raw[i])
            grids[i] = brightness_of(raw[i : i + 1], batch.is_rgb)[0]
        self.overlay_points = overlays.candidate_points(grids)
        for i, hits in scale_bars.possible_hits(grids, self.overlay_points):
            self._exclude_scale_bar(i, raw[i], grids[i], hits)
        if min(batch.shape[-2:]) >= MIN_SIDE:
            for i in stamps.may_have_lettering(grids, ordered.quantile(0.5)).nonzero()[0].tolist():
                self._exclude_lettering(i, raw[i], grids[i])
        self.sample = LatticeSample(batch, raw)

    def _points(self, box: Box) -> np.ndarray:
        """The (2, side, side) rows and columns of the lattice in a box."""
        return lattice.points_in(box, self.side).reshape(2, self.side, -1)

    def _read_lattice(self, images: slice, box: Box) -> np.ndarray:
        return lattice.read_pixels(self.batch, images, *self._points(box))

    def _in_batch(self, i: int) -> slice:
        return slice(self.images.start + i, self.images.start + i + 1)

    def _brightness_of_one(self, pixels: np.ndarray) -> np.ndarray:
        """The float64 brightness of one image's (1, channels, ...) pixels."""
        return brightness_of(pixels, self.batch.is_rgb)[0].astype(np.float64)

    def _read_brightness(self, i: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self._brightness_of_one(lattice.read_pixels(self.batch, self._in_batch(i), rows, columns))

    def _exclude_surround(self, i: int, whole_raw: np.ndarray, value_range: float) -> np.ndarray:
        """Set the box and the spans of image i, and return its (channels, side, side) pixels within them."""
        image, read = self._in_batch(i), partial(self._read_brightness, i)
        box, raw, grid = self._whole_box, whole_raw, self._brightness_of_one(whole_raw)
        rounding_step = float(self.batch.dtype.kind != "f")
        for _ in range(MAX_NESTED_STRIPS):
            inner, noiseless = surround.box_within_strips(read, box, grid, value_range, rounding_step)
            if inner == box:
                break
            inner_raw = self._read_lattice(image, inner)
            inner_grid = self._brightness_of_one(inner_raw)
            if surround.is_flat(inner_grid) or not (noiseless or surround.has_scattered_objects(inner_grid)):
                break  # What looked like strips is the background of one object.
            self.has_lettered_banner[i] |= surround.has_lettering(grid, self._points(box), inner, value_range)
            box, raw, grid = inner, inner_raw, inner_grid
            value_range = valid_quantile(grid, 0.99) - valid_quantile(grid, 0.01)

        points = self._points(box)
        for hits in overlays.candidate_points(grid[None])[:, 0]:  # A box may lie across the field's edge.
            if patch := stamps.find_box(read, box, grid, points, hits):
                grid = np.where(patch.covers(*points), np.nan, grid)
                value_range = valid_quantile(grid, 0.99) - valid_quantile(grid, 0.01)
        near_black = NEAR_BLACK * white_of(self.batch, np.array([valid_quantile(grid, 1)]))[0]
        field = surround.field_spans(read, box, grid, value_range, near_black)
        if field is None and box == self._whole_box:
            return whole_raw[0]
        top, left, height, width = box
        empty_span = [[0], [-1]]
        spans = np.full((2, self.batch.shape[-2]), empty_span)
        spans[:, top : top + height] = [[left], [left + width - 1]]
        if field is not None:
            field = np.where(np.isnan(field), empty_span, [np.ceil(field[0]), np.floor(field[1])])
            spans[:, top : top + height] = np.maximum(field[0], left), np.minimum(field[1], left + width - 1)
            (rows,) = np.nonzero(spans[0] <= spans[1])
            if not len(rows):
                return whole_raw[0]
            left = spans[0, rows].min()
            box = rows[0], left, rows[-1] - rows[0] + 1, spans[1, rows].max() - left + 1
            rows, columns = self._points(box)
            inside = (columns >= spans[0, rows]) & (columns <= spans[1, rows])
            raw = np.where(inside, self._read_lattice(image, box), np.nan)
        if self._spans is None:
            full_span = [[0], [self.batch.shape[-1] - 1]]
            self._spans = np.full((len(self.boxes), *spans.shape), full_span, np.int32)
        self.boxes[i], self._spans[i] = box, spans
        return raw[0]

    def _exclude_no_data(self, i: int, raw: np.ndarray) -> None:
        """Look for a value that marks missing pixels, and set its points in `raw` to NaN.

        It is the lowest or the highest value, and is repeated. Either it lies 100 times the others' range
        away from them, or it is the lowest, lies more than that range away, and surrounds a scene.
        """
        grid = self._brightness_of_one(raw[None])
        for q in (0, 1):
            value = valid_quantile(grid, q)
            equal, rest = grid == value, np.where(grid == value, np.nan, grid)
            if surround.is_flat(rest):
                continue
            low, high = valid_quantile(rest, 0), valid_quantile(rest, 1)
            distance = max(low - value, value - high) / (high - low)
            on_border = q == 0 and np.mean([equal[0], equal[-1], equal[:, 0], equal[:, -1]]) > 0.2
            if equal.sum() > 1 and (
                distance > 100 or (distance > 1 and on_border and surround.has_scattered_objects(rest))
            ):
                self._no_data[i] = raw[0][equal][0]
                raw[:, equal] = np.nan
                return

    def _exclude_scale_bar(self, i: int, raw: np.ndarray, grid: np.ndarray, hits: np.ndarray) -> None:
        read, box, points = partial(self._read_brightness, i), self.boxes[i], self._points(self.boxes[i])
        if on_box := stamps.find_box(read, box, grid, points, hits):
            self._exclude_patch(i, raw, on_box)
        elif bar := scale_bars.find_bar(read, box, grid, points, hits):
            self._exclude_patch(i, raw, stamps.box_around(read, grid, bar) or bar)

    def _exclude_lettering(self, i: int, raw: np.ndarray, grid: np.ndarray) -> None:
        read, box = partial(self._read_brightness, i), self.boxes[i]
        self._exclude_patch(i, raw, stamps.find_lettering(read, box, grid, self._points(box)))

    def _exclude_patch(self, i: int, raw: np.ndarray, patch: scale_bars.BarPatch | None) -> None:
        if patch:
            self._bars.append((i, patch))
            raw[:, patch.covers(*self._points(self.boxes[i]))] = np.nan

    @cached_property
    def sizes(self) -> np.ndarray:
        """(n,): the side, in pixels, of a square that is as large as each box."""
        return np.sqrt(self.boxes[:, 2:].prod(1, dtype=np.float64))

    @property
    def is_inset(self) -> np.ndarray:
        """(n,): whether a scene is small and clear of all four sides, so that it may itself be an object."""
        starts, sides = self.boxes[:, :2], self.boxes[:, 2:]
        is_clear = ((starts > 0) & (starts + sides < self.batch.shape[-2:])).all(1)
        return is_clear & (self.sizes**2 < MAX_INSET_SHARE * self.batch.size)

    @cached_property
    def is_whole(self) -> bool:
        """Whether nothing has been excluded from any of the images."""
        return self._spans is None and not self._bars and bool(np.isnan(self._no_data).all())

    def mask(self, rows: slice) -> np.ndarray | None:
        """The scene in these rows, on the host, with the images one below the other; None if it is all."""
        cpu, width = backend_named("cpu"), self.batch.shape[-1]
        valid = self.restrict(cpu, self.batch.load(cpu, self.images, rows, offset=rows.start * width)).valid
        return None if valid is None else valid.reshape(-1, width)

    def covers(self, images: slice, rows: np.ndarray, columns: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """Which points lie in the scenes of the batch's `images`. `pixels` is (n, points, channels)."""
        own = slice(images.start - self.images.start, images.stop - self.images.start)
        inside = pixels[..., 0] != self._no_data[own, None].astype(self.sample.origin.dtype)
        if self._spans is not None:
            inside &= (columns >= self._spans[own, 0, rows]) & (columns <= self._spans[own, 1, rows])
        for i, bar in self._bars:
            if own.start <= i < own.stop:
                inside[i - own.start] &= ~bar.covers(rows, columns)
        return inside

    def restrict(self, backend: Backend, piece: Piece, images: slice = slice(None)) -> Piece:
        """The piece with only the scene valid. It holds those `images`, counted from the chunk's first."""
        if self.is_whole:
            return piece
        xp, n = backend.xp, len(piece.pixels)
        top, left = divmod(piece.offset, self.batch.shape[-1])
        width = min(piece.size, self.batch.shape[-1])
        if self._spans is None:
            valid = xp.ones((n, piece.size // width, width), bool)
        else:
            spans = backend.put(self._spans[images, :, top : top + piece.size // width, None])
            columns = xp.arange(left, left + width, dtype=np.int32)
            valid = (columns >= spans[:, 0]) & (columns <= spans[:, 1])
        for i, bar in self._bars:
            if (in_piece := i - (images.start or 0)) in range(n):
                bar.invalidate(backend, valid[in_piece], top, left)
        valid = valid.reshape(n, -1)
        if not np.isnan(self._no_data).all():
            valid &= piece.pixels[..., 0] != backend.put(
                self._no_data[images, None], self.sample.origin.dtype
            )
        if piece.valid is not None:
            valid &= piece.valid
        return piece._replace(valid=valid)


def _may_have_surround(grids: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """(n,): whether an edge or a corner of a grid has nearly one value, which is rare in its centre."""
    n, side = grids.shape[:2]
    edges = np.sort(edges_of(grids).reshape(n, 4, side))
    corners = np.sort(grids[:, _CORNER_POINTS[0], _CORNER_POINTS[1]])
    # Each is (n, 8): a quartile of the four edges, then the minimum, median or maximum of the corners.
    low, median, high = (
        np.concatenate([edges[..., side * i // 4], corners[..., j]], 1) for i, j in ((1, 0), (2, 2), (3, -1))
    )
    centre = grids[:, side * 3 // 8 : side * 5 // 8, side * 3 // 8 : side * 5 // 8].reshape(n, 1, -1)
    with np.errstate(over="ignore", invalid="ignore"):
        noise = np.fmin(median - low, high - median)
        # A corner has so few points that they count only if they are nearly equal.
        noise[:, 4:] = np.where((high - low)[:, 4:] <= 0.005 * ranges[:, None], 0, np.inf)
        is_rare = (abs(centre - median[..., None]) <= 4 * noise[..., None]).mean(2) < 0.3
        possible = (noise <= 2 * surround.FILL_TOLERANCE * ranges[:, None]) & is_rare & (ranges > 0)[:, None]
        if (possible & (noise > 0)).any():
            possible[:, :4] &= (noise[:, :4] == 0) | _has_step(grids, median[:, :4], ranges)
    return possible.any(1)


def _has_step(grids: np.ndarray, edge_values: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """(n, 4): whether the profile inwards from each edge leaves its value abruptly, unlike a vignette."""
    half = grids.shape[1] // 2
    middle_lines = grids[:, :, half - 2 : half + 3], grids[:, half - 2 : half + 3].transpose(0, 2, 1)
    inwards = np.stack(
        [lines[:, ::direction][:, :half] for lines in middle_lines for direction in (1, -1)], 1
    )
    profiles = np.sort(inwards)[..., 2]  # the median of the five lines
    first = (abs(profiles - edge_values[..., None])[..., 1:] > 0.15 * ranges[:, None, None]).argmax(2)
    return np.take_along_axis(abs(np.diff(profiles)), first[..., None], 2)[..., 0] > 0.1 * ranges[:, None]


def _may_have_no_data(ordered: SortedRows) -> np.ndarray:
    """(n,): whether the lowest or the highest value has a gap of half the range beside it.

    If no image of the chunk repeats either value, the answer is False at once.
    """
    values, rows, last = ordered.values, ordered.rows, np.maximum(ordered.counts - 1, 0)
    if not has_any((values[:, 0] == values[:, 1]) | (values[rows, last] == values[rows, last - 1])):
        return np.zeros(len(values), bool)
    low, high = values[:, :1], values[rows, last, None]
    valid = np.arange(values.shape[1]) <= last[:, None]
    next_above = values[rows, np.minimum((valid & (values == low)).sum(1), last)]
    next_below = values[rows, np.maximum(last - (valid & (values == high)).sum(1), 0)]
    low, high = low[:, 0] / 2, high[:, 0] / 2  # All values are halved, so that no difference overflows.
    return np.maximum(next_above / 2 - low, high - next_below / 2) > (high - low) / 2
