"""Decide which clusters are the foreground. The rules are gpuseg's own.

Those that depend on where a cluster lies look only at *probe points*: a few thousand pixels in three zones.
"""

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

WHOLE, BORDER, MIDDLE = range(3)  # the zones
WHOLE_POINTS = 48  # along each side of a grid over the whole image
BORDER_POINTS = 256  # along each side of the border
MIDDLE_POINTS, MIDDLE_EXTENT = 5, 0.04  # along each side of a grid over this share of the height and width
MAX_GREY_CHROMA = 8.0  # in Lab units; a colour with no more chroma than this has no hue
SAME_HUE_COSINE = np.cos(np.radians(30))


def check_colour(batch: Batch, foreground: str | Colour) -> None:
    """Refuse a foreground colour that has a hue, unless the images are RGB."""
    if not isinstance(foreground, str) and not batch.is_rgb and len(set(foreground)) > 1:
        raise ValueError(
            f"foreground must be 'bright', 'dark', 'center', 'auto' or a grey for images that are not RGB, "
            f"got the colour '#{bytes(foreground).hex()}' and {batch.channels} channel(s)"
        )


def choose_clusters(fit: GreyFit | ColourFit, batch: Batch, images: slice) -> np.ndarray:
    """(n, k), on the host: whether each cluster is foreground. An image with one cluster has none."""
    foreground, n_clusters = fit.options.foreground_choice, fit.backend.get(fit.n_clusters)[:, None]
    k = fit.options.max_clusters
    clusters = np.arange(k)
    in_use = clusters < n_clusters
    if foreground in ("dark", "bright"):
        chosen = clusters == (n_clusters - 1 if foreground == "bright" else 0)
    elif not isinstance(foreground, str):
        chosen = _matching_colour(_lab_colours(fit, batch, images), in_use, foreground)
    else:
        _, labels, zones = _probe(fit, batch, images)
        whole, border, middle = (
            _count_labels(labels[:, zones == zone], k) for zone in (WHOLE, BORDER, MIDDLE)
        )
        # This is below 1, so it only breaks ties, as where a zone has no valid pixel.
        tie_break = whole / len(zones)
        if foreground == "center":
            chosen = clusters == (middle + tie_break).argmax(1)[:, None]
        else:  # "auto"
            if (no_border := ~border.any(1)).any():  # then the edge of the valid region serves as the border
                grid = labels[no_border][:, zones == WHOLE]
                grid = grid.reshape(no_border.sum(), -1, min(WHOLE_POINTS, batch.shape[-2]))
                border[no_border] = _count_labels(_outermost_valid(grid, k), k)
            # The background is the commonest cluster on the border. Of the others, keep those whose share of
            # the border is no more than their share of the image, if there are any.
            chosen = in_use & (clusters != (border + tie_break).argmax(1)[:, None])
            inner = chosen & (border * whole.sum(1, keepdims=True) <= whole * border.sum(1, keepdims=True))
            chosen = np.where(inner.any(1, keepdims=True), inner, chosen)
    return chosen & in_use & (n_clusters > 1)


def mask_from_labels(backend: Backend, labels: Array, is_foreground: np.ndarray, mask: Array) -> None:
    """Fill an (n, size) `mask` from `labels`, both on the device, and the result of `choose_clusters`."""
    if is_foreground.sum(1).max() > 1:
        backend.launch(
            labelling.labels_to_mask,
            (len(labels), count_parts(labels.shape[1])),
            labels=labels,
            is_foreground=backend.put(is_foreground),
            mask=mask,
        )
    else:  # one comparison is enough, and no label is 255
        only = np.where(is_foreground.any(1), is_foreground.argmax(1), 255).astype(np.uint8)
        backend.xp.equal(labels, backend.put(only[:, None]), out=mask)


def _matching_colour(colours: np.ndarray, in_use: np.ndarray, rgb: Colour) -> np.ndarray:
    """(n, k): which of the (n, k, 3) Lab `colours` match `rgb`.

    The nearest does. So do all that have its hue, except the farthest, which leaves some background.
    """
    target = to_lab(np.array(rgb) / 255)
    target_chroma = np.hypot(*target[1:])
    has_hue = target_chroma > MAX_GREY_CHROMA
    # A name such as "green" says little about lightness, which changes with the lighting.
    distances = (((colours - target) * [0.3 if has_hue else 1, 1, 1]) ** 2).sum(-1)
    clusters = np.arange(in_use.shape[1])
    chosen = clusters == np.where(in_use, distances, np.inf).argmin(1)[:, None]
    if has_hue:
        chroma = np.hypot(colours[..., 1], colours[..., 2])
        same_hue = colours[..., 1:] @ target[1:] > SAME_HUE_COSINE * chroma * target_chroma
        farthest = np.where(in_use, distances, -np.inf).argmax(1)[:, None]
        chosen |= (chroma > MAX_GREY_CHROMA) & same_hue & (clusters != farthest)
    return chosen


def _lab_colours(fit: GreyFit | ColourFit, batch: Batch, images: slice) -> np.ndarray:
    """The clusters' colours in Lab, as (n, k, 3)."""
    if isinstance(fit, ColourFit) and fit.encoding.lab:
        return fit.colours
    centres = fit.backend.get(fit.centres)
    if isinstance(fit, ColourFit) and batch.is_rgb:
        rgb = centres
    else:
        rgb = centres.reshape(*centres.shape[:2], -1).mean(-1, keepdims=True).repeat(3, -1)
        if batch.is_rgb:  # the fit was to luminance, so the hues have to come from the pixels
            piece, labels, _ = _probe(fit, batch, images)
            pixels, k = fit.backend.get(piece.pixels), fit.options.max_clusters
            counts = _count_labels(labels, k)[..., None]
            sums = np.stack([_count_labels(labels, k, pixels[..., c]) for c in range(3)], -1)
            rgb = np.where(counts > 0, sums / np.maximum(counts, 1), rgb)
    return to_lab(rgb / white_of(batch, rgb.max((1, 2)))[:, None, None])


@lru_cache(64)
def _probe_points(height: int, width: int, depth: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, column and zone of each probe point. A volume's `depth` planes lie one below the other."""

    def spaced(size: int, n_points: int, extent: float = 1) -> np.ndarray:
        offsets = np.linspace(0, size - 1, n_points) - size // 2
        return np.unique(np.rint(size // 2 + offsets * extent).astype(int))

    plane_height = height // depth
    middle_rows = depth // 2 * plane_height + spaced(plane_height, MIDDLE_POINTS, MIDDLE_EXTENT)
    grids = [
        (spaced(height, WHOLE_POINTS), spaced(width, WHOLE_POINTS), WHOLE),
        (spaced(height, 2), spaced(width, BORDER_POINTS), BORDER),
        (spaced(height, BORDER_POINTS), spaced(width, 2), BORDER),
        (middle_rows, spaced(width, MIDDLE_POINTS, MIDDLE_EXTENT), MIDDLE),
    ]
    rows, columns, zones = np.concatenate([np.reshape(np.meshgrid(*grid), (3, -1)) for grid in grids], 1)
    return rows, columns, zones


def _probe(fit: GreyFit | ColourFit, batch: Batch, images: slice) -> tuple[Piece, np.ndarray, np.ndarray]:
    """The pixels at the probe points, their (n, points) labels (k where invalid), and their zones."""
    backend = fit.backend
    rows, columns, zones = _probe_points(*batch.shape[-2:], batch.depth or 1)
    piece = batch.load(backend, images, rows, columns)
    out = backend.xp.empty(piece.pixels.shape[:2], np.uint8)
    fit.label(fit.prepare(piece), out)
    labels = backend.get(out)
    if piece.valid is not None:
        labels[~backend.get(piece.valid)] = fit.options.max_clusters
    return piece, labels, zones


def _outermost_valid(grid: np.ndarray, invalid: int) -> np.ndarray:
    """For n grids of labels, the first valid label from each end of every row and column, as (n, ends)."""
    sides = [lines[..., ::direction] for lines in (grid, grid.swapaxes(1, 2)) for direction in (1, -1)]
    firsts = [np.take_along_axis(side, (side != invalid).argmax(2)[..., None], 2)[..., 0] for side in sides]
    return np.concatenate(firsts, 1)


def _count_labels(labels: np.ndarray, k: int, weights: np.ndarray | None = None) -> np.ndarray:
    """(n, k): the count, or the sum of `weights`, of each label in each row. The label k is left out."""
    bins = labels + (k + 1) * np.arange(len(labels))[:, None]
    totals = np.bincount(bins.ravel(), None if weights is None else weights.ravel(), (k + 1) * len(labels))
    return totals.reshape(-1, k + 1)[:, :k]
