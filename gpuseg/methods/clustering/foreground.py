"""Decide which clusters are the foreground."""

from functools import lru_cache

import numpy as np

from ...backends.base import Backend
from ...core.batch import Batch, Piece
from ...core.lab import to_lab
from ...core.validation import Colour
from ...core.value_range import white_of
from ...kernels.grey import labelling
from ...kernels.language import Array, count_parts
from .colour import ColourFit
from .grey import GreyFit

GRID = 48  # points along each side of the grid that stands for the whole image
EDGE = 256  # points along each side of the border
NO_HUE = 8.0  # chroma below which a colour is a grey
SAME_HUE = np.cos(np.radians(30))


@lru_cache(64)
def probe_points(height: int, width: int, planes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, columns and zones (0 everywhere, 1 border, 2 centre) of the pixels that are looked at."""

    def spaced(size: int, points: int, share: float = 1) -> np.ndarray:
        return np.unique(
            np.rint(size // 2 + (np.linspace(0, size - 1, points) - size // 2) * share).astype(int)
        )

    tall = height // planes
    grids = [
        (spaced(height, GRID), spaced(width, GRID), 0),
        (spaced(height, 2), spaced(width, EDGE), 1),
        (spaced(height, EDGE), spaced(width, 2), 1),
        (planes // 2 * tall + spaced(tall, 5, 0.04), spaced(width, 5, 0.04), 2),
    ]
    rows, columns, zones = np.concatenate([np.reshape(np.meshgrid(*grid), (3, -1)) for grid in grids], 1)
    return rows, columns, zones


def like(colours: np.ndarray, live: np.ndarray, wanted: Colour) -> np.ndarray:
    """Of (n, k, 3) Lab colours: the nearest to `wanted`, and those of its hue short of the farthest."""
    target = to_lab(np.array(wanted) / 255)
    hued = np.hypot(*target[1:]) > NO_HUE
    # A name such as "green" says little about lightness, which changes with the light.
    distances = (((colours - target) * [0.3 if hued else 1, 1, 1]) ** 2).sum(-1)
    places = np.arange(live.shape[1])
    chosen = places == np.where(live, distances, np.inf).argmin(1)[:, None]
    if hued:
        chroma = np.hypot(colours[..., 1], colours[..., 2])
        alike = (chroma > NO_HUE) & (
            colours[..., 1:] @ target[1:] > SAME_HUE * chroma * np.hypot(*target[1:])
        )
        chosen |= alike & (places != np.where(live, distances, -np.inf).argmax(1)[:, None])
    return chosen


def check_colour(batch: Batch, wanted: str | Colour) -> None:
    if not isinstance(wanted, str) and batch.channels != 3 and len(set(wanted)) > 1:
        raise ValueError(
            f"foreground must be 'bright', 'dark', 'center', 'auto' or a grey for images that are not RGB, "
            f"got the colour '#{bytes(wanted).hex()}' and {batch.channels} channel(s)"
        )


def choose(fit: GreyFit | ColourFit, batch: Batch, images: slice) -> np.ndarray:
    """(n, k): whether each cluster is foreground."""
    wanted, found = fit.options.foreground_choice, fit.backend.get(fit.found)[:, None]
    places = np.arange(fit.options.max_clusters)
    live = places < found
    if wanted in ("dark", "bright"):
        chosen = places == (found - 1 if wanted == "bright" else 0)
    elif not isinstance(wanted, str):
        chosen = like(_colours(fit, batch, images), live, wanted)
    else:
        _, labels, zones = _probe(fit, batch, images)
        whole, border, centre = (_tally(labels[:, zones == zone], len(places)) for zone in range(3))
        # Where no valid pixel lies in a zone, the whole image stands in for it.
        if wanted == "center":
            chosen = places == (centre + whole / len(zones)).argmax(1)[:, None]
        else:
            if (hidden := ~border.any(1)).any():
                grid = labels[hidden][:, zones == 0].reshape(hidden.sum(), -1, min(GRID, batch.shape[-2]))
                border[hidden] = _tally(_outermost(grid, len(places)), len(places))
            chosen = live & (places != (border + whole / len(zones)).argmax(1)[:, None])
            inner = chosen & (border * whole.sum(1, keepdims=True) <= whole * border.sum(1, keepdims=True))
            chosen = np.where(inner.any(1, keepdims=True), inner, chosen)
    return chosen & live & (found > 1)


def _probe(fit: GreyFit | ColourFit, batch: Batch, images: slice) -> tuple[Piece, np.ndarray, np.ndarray]:
    """The probed pixels, their labels (k where invalid) and their zones."""
    backend = fit.backend
    rows, columns, zones = probe_points(*batch.shape[-2:], batch.depth or 1)
    piece = batch.load(backend, images, rows, columns)
    out = backend.xp.empty(piece.pixels.shape[:2], np.uint8)
    fit.label(fit.prepare(piece), out)
    labels = backend.get(out)
    if piece.valid is not None:
        labels[~backend.get(piece.valid)] = fit.options.max_clusters
    return piece, labels, zones


def _outermost(grid: np.ndarray, invalid: int) -> np.ndarray:
    """Of (n, a, b) labels, the first valid one along every line from every side: the edge of a roi."""
    sides = [lines[..., ::way] for lines in (grid, grid.swapaxes(1, 2)) for way in (1, -1)]
    firsts = [np.take_along_axis(side, (side != invalid).argmax(2)[..., None], 2)[..., 0] for side in sides]
    return np.concatenate(firsts, 1)


def _tally(labels: np.ndarray, k: int, weights: np.ndarray | None = None) -> np.ndarray:
    slots = labels + (k + 1) * np.arange(len(labels))[:, None]
    totals = np.bincount(slots.ravel(), None if weights is None else weights.ravel(), (k + 1) * len(labels))
    return totals.reshape(-1, k + 1)[:, :k]


def _colours(fit: GreyFit | ColourFit, batch: Batch, images: slice) -> np.ndarray:
    """The clusters' colours in Lab."""
    if isinstance(fit, ColourFit) and fit.encoding.lab:
        return fit.colours
    centres = fit.backend.get(fit.centres)
    if isinstance(fit, ColourFit) and batch.channels == 3:
        rgb = centres
    else:
        rgb = centres.reshape(*centres.shape[:2], -1).mean(-1, keepdims=True).repeat(3, -1)
        if batch.channels == 3:  # fitted on luminance: the hue has to be looked up
            piece, labels, _ = _probe(fit, batch, images)
            pixels, k = fit.backend.get(piece.pixels), fit.options.max_clusters
            sizes = _tally(labels, k)[..., None]
            means = np.stack([_tally(labels, k, pixels[..., c]) for c in range(3)], -1) / np.maximum(sizes, 1)
            rgb = np.where(sizes > 0, means, rgb)
    return to_lab(rgb / white_of(batch, rgb.max((1, 2)))[:, None, None])


def paint(backend: Backend, labels: Array, chosen: np.ndarray, mask: Array) -> None:
    if chosen.sum(1).max() > 1:
        backend.run(
            labelling.select, (len(labels), count_parts(labels.shape[1])), labels, backend.put(chosen), mask
        )
    else:  # no label is 255
        only = np.where(chosen.any(1), chosen.argmax(1), 255).astype(np.uint8)
        backend.xp.equal(labels, backend.put(only[:, None]), out=mask)
