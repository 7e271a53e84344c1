"""`subject`: the main object of a photograph, against clutter.

The search runs on a *working image*, a small square copy of the image that is divided into square tiles.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..backends.base import Backend
from ..core import chunking
from ..core.batch import Batch, Piece, Pieces
from ..core.options import Options, Setting
from ..core.result import Segmentation
from ..core.signatures import one_result_per_input
from ..core.value_range import black_and_span, ranges
from ..kernels import floats
from ..kernels.colour.features import TILE as FEATURE_TILE
from ..kernels.language import Array, count_parts
from ..kernels.subject import full_size_mask, graph_cut, superpixels, working_image
from .clustering.colour import best_of_restarts, label_nearest
from .clustering.encoding import FeatureFormat
from .masking import MaskMethod, find_masks

SLIC_ITERATIONS = 2
MIN_TILES = 4  # along a side of the working image
# The palette is fitted to one working pixel in so many. It is odd, so that those do not line up in columns.
PALETTE_SAMPLE_STEP = 7
WORKING_BYTES = 56  # of memory, for each pixel of the working image


@dataclass(frozen=True, kw_only=True)
class SubjectOptions(Options):
    name = "subject"
    takes_any_channels = False

    @property
    def needs_whole_image(self) -> Setting:
        return Setting("method", "subject")


@one_result_per_input
def subject(
    images: Any, *, roi: Any = None, channel_axis: Any = "auto", device: str = "auto"
) -> Segmentation | list[Segmentation]:
    """Mask the main object of each photograph, such as one fruit or flower against clutter.

    The subject is what differs in colour from the frame, a band along the picture's border. It need not be
    lighter or darker, or in one piece. For many small objects all over the picture, use `segment`.

    The method is gpuseg's own variant of GrabCut (Rother, Kolmogorov and Blake, 2004). Each image is averaged
    down to 128 x 128 pixels in Lab, with L at half weight. SLIC (Achanta et al., 2012) splits it into 32 x 32
    superpixels, and K-means reduces it to a palette of 32 colours. The frame starts as background. Then, four
    times, the colours' frequencies F in the subject and B in the background score each superpixel r,

        s_r = g * sum over its pixels of log(F(colour) / B(colour)) - area_r * (a cost that grows off centre),

    with a gain g that brings the best scores to a fixed size. The subject becomes the set u that roughly
    maximises

        sum_r s_r u_r - lambda * sum_rq w_rq |u_r - u_q|,  w_rq = shared boundary / (1 + d_rq^2 / c^2)^2,

    where d is the distance between two superpixels' colours, and c^2 = 81 + 0.8 mean(d^2). At full size, each
    pixel near the outline follows the superpixels that are nearest to it in colour and position. Every device
    gives the same mask.

    Parameters
    ----------
    images, channel_axis, device
        As for `segment`. Grey works, but has less to go on.
    roi : array (..., H, W), optional
        Where to look. Its rim serves as the frame, so leave some background around the subject.

    Returns
    -------
    `Segmentation`, or a list of them. The mask is empty if nothing stands out.
    """
    method = MaskMethod(fill_masks=_fill_masks, cost=_bytes_per_pixel, n_iter=graph_cut.N_ROUNDS)
    return find_masks(images, SubjectOptions(), method, roi=roi, channel_axis=channel_axis, device=device)


def _count_tiles(batch: Batch) -> int:
    """The tiles along a side. A tiny image gets fewer, because its enlarged noise would look like objects."""
    n_tiles = count_parts(max(batch.shape[-2:]), superpixels.TILE_SIDE)
    return min(max(n_tiles, MIN_TILES), graph_cut.MAX_TILES)


def _bytes_per_pixel(batch: Batch) -> int:
    input_bytes = (batch.working_dtype.itemsize + 1) * (batch.channels + batch.alpha)
    working_pixels = (_count_tiles(batch) * superpixels.TILE_SIDE) ** 2
    return input_bytes + 2 + WORKING_BYTES * working_pixels // batch.size  # The 2 are the mask and validity.


def _fill_masks(backend: Backend, batch: Batch, chunk: slice, max_pixels: int, masks: Array) -> None:
    fill_masks_from_pieces(backend, batch, batch.pieces(backend, chunk, max_pixels), batch.all_valid, masks)


def fill_masks_from_pieces(
    backend: Backend, batch: Batch, pieces: Pieces, all_valid: bool, masks: Array
) -> None:
    """Write the subjects of n images into (n, H, W) `masks`, which lie on the input's device.

    `all_valid` says that no piece has an invalid pixel, which saves the pass that finds the bounding boxes.
    """
    if batch.named_channels:  # The kernels would take them for colours, so they get their mean.
        pieces = pieces.map(partial(_mean_of_channels, backend, batch))
        batch = replace(batch, channels=1, named_channels=False)
    xp, n, n_tiles = backend.xp, pieces.n, _count_tiles(batch)
    side, real = n_tiles * superpixels.TILE_SIDE, floats.float_type_for(batch.working_dtype)
    boxes = backend.put(_bounding_boxes(backend, batch, pieces, all_valid))
    scales = backend.put(_level_scales(backend, batch, pieces))

    def piece_keywords(piece: Piece) -> dict[str, Any]:
        """What both kernels that read the original pixels take. `working_image` describes it."""
        pixels = piece.pixels.reshape(n, -1)
        return {
            "pixels": pixels,
            "valid": pixels if piece.valid is None else piece.valid,  # It is read only if MASKED.
            "extent": backend.put(np.array(_extent(batch, piece))),
            "boxes": boxes,
            "scales": scales,
            "PIXEL_STRIDE": piece.pixels.shape[2],
            "CHANNELS": batch.channels,
            "SMALL_INTEGERS": batch.small_integers,
            "MASKED": piece.valid is not None,
            "real": real,
        }

    sums = xp.zeros((n, side, side, working_image.N_SUMS), np.int64)
    for piece in pieces:
        backend.launch(working_image.sum_blocks, (n, side), **piece_keywords(piece), sums=sums)
    features = _blank_features(backend, n, side * side)
    stretches = xp.empty((n, working_image.N_STRETCH_COLUMNS), np.float32)
    backend.launch(
        working_image.sums_to_features,
        (n, 1),
        sums=sums.reshape(n, -1),
        stretches=stretches,
        features=features,
    )

    labels, centres = _find_superpixels(backend, features, n_tiles)
    signs = _classify_superpixels(backend, features, labels, centres, n_tiles)

    for piece in pieces:
        top, left, height, width = _extent(batch, piece)
        with chunking.output_buffer(backend, masks[:, top : top + height, left : left + width]) as out:
            backend.launch(
                full_size_mask.vote_on_pixels,
                (n, height),
                **piece_keywords(piece),
                stretches=stretches,
                centres=centres,
                signs=signs,
                n_tiles=n_tiles,
                masks=out.reshape(n, -1),
            )


def _find_superpixels(backend: Backend, features: Array, n_tiles: int) -> tuple[Array, Array]:
    """The `labels` and `centres` of the working images, as `kernels.subject.superpixels` describes them."""
    n, side = len(features), n_tiles * superpixels.TILE_SIDE
    tiles = np.arange(n_tiles * n_tiles, dtype=np.int32).reshape(n_tiles, n_tiles)
    labels = backend.xp.empty((n, side * side), np.int32)
    labels[...] = backend.put(tiles.repeat(superpixels.TILE_SIDE, 0).repeat(superpixels.TILE_SIDE, 1).ravel())
    centres = backend.xp.empty((n, tiles.size, superpixels.N_CENTRE_COLUMNS), np.float32)
    state = {"features": features, "labels": labels, "centres": centres, "n_tiles": n_tiles}
    backend.launch(superpixels.update_superpixels, (n, n_tiles), **state)
    for _ in range(SLIC_ITERATIONS):
        backend.launch(superpixels.assign_to_superpixels, (n, side), **state)
        backend.launch(superpixels.update_superpixels, (n, n_tiles), **state)
    return labels, centres


def _classify_superpixels(
    backend: Backend, features: Array, labels: Array, centres: Array, n_tiles: int
) -> Array:
    """(n, superpixels): 1 for the subject, -1 for the background, and 0 for a superpixel with no pixels."""
    xp, n, n_superpixels = backend.xp, len(features), n_tiles * n_tiles
    histograms = xp.zeros((n, graph_cut.PALETTE_SIZE, n_superpixels), np.uint8)
    boundaries = xp.zeros((n, superpixels.N_DIRECTIONS, n_superpixels), np.float32)
    backend.launch(
        superpixels.build_graph,
        (n, n_tiles),
        labels=labels,
        palette_labels=_palette_labels(backend, features, labels.shape[1]),
        n_tiles=n_tiles,
        histograms=histograms,
        boundaries=boundaries,
    )
    signs = xp.empty((n, n_superpixels), np.float32)
    backend.launch(
        graph_cut.cut_graph,
        (n, 1),
        histograms=histograms,
        edges=boundaries,
        centres=centres,
        n_tiles=n_tiles,
        signs=signs,
    )
    return signs


def _palette_labels(backend: Backend, features: Array, size: int) -> Array:
    """Fit a palette to each working image by K-means, and give each of its `size` pixels' colour in it."""
    n, packed = len(features), FeatureFormat(packed=True, channels=3)
    sampled = features[..., : size : PALETTE_SAMPLE_STEP if size > FEATURE_TILE else 1]
    sample = _blank_features(backend, n, sampled.shape[2])
    sample[..., : sampled.shape[2]] = sampled
    palette, n_colours, _ = best_of_restarts(backend, packed, sample, graph_cut.PALETTE_SIZE, 1)
    labels = backend.xp.empty((n, size), np.uint8)
    label_nearest(backend, packed, features, backend.put(palette), backend.put(n_colours, np.int64), labels)
    return labels


def _blank_features(backend: Backend, n: int, size: int) -> Array:
    """Packed features for `size` pixels, all invalid, and padded as the colour kernels need."""
    return backend.xp.zeros((n, 1, count_parts(size, FEATURE_TILE) * FEATURE_TILE), np.int32)


def _extent(batch: Batch, piece: Piece) -> tuple[int, int, int, int]:
    """A piece's top, left, height and width. A piece is either whole rows or a part of one row."""
    top, left = divmod(piece.offset, batch.shape[-1])
    width = min(piece.size, batch.shape[-1])
    return top, left, piece.size // width, width


def _bounding_boxes(backend: Backend, batch: Batch, pieces: Pieces, all_valid: bool) -> np.ndarray:
    """(n, 4): the top, left, height and width of the box around each image's valid pixels."""
    if all_valid:
        return np.tile([0, 0, *batch.shape[-2:]], (pieces.n, 1))
    valid_rows, valid_columns = (np.zeros((pieces.n, length), bool) for length in batch.shape[-2:])
    for piece in pieces:
        top, left, height, width = _extent(batch, piece)
        valid = None if piece.valid is None else piece.valid.reshape(-1, height, width)
        valid_rows[:, top : top + height] |= valid is None or backend.get(valid.any(2))
        valid_columns[:, left : left + width] |= valid is None or backend.get(valid.any(1))
    start = np.stack([axis.argmax(1) for axis in (valid_rows, valid_columns)], 1)
    stop = np.stack([axis.shape[1] - axis[:, ::-1].argmax(1) for axis in (valid_rows, valid_columns)], 1)
    return np.hstack([start, stop - start])


def _mean_of_channels(backend: Backend, batch: Batch, piece: Piece) -> Piece:
    from .clustering.grey import to_grey

    return piece._replace(pixels=to_grey(backend, batch, piece).pixels[..., None])


def _level_scales(backend: Backend, batch: Batch, pieces: Pieces) -> np.ndarray:
    """(n, 2): the origin and zoom that turn floats and wide integers into levels; else zeros."""
    if batch.small_integers:
        return np.zeros((pieces.n, 2))
    if batch.is_rgb:
        black, span = black_and_span(backend, batch, pieces)
    else:
        black, white = ranges(backend, batch, pieces)[1]
        span = white - black
    return np.stack([black, working_image.WHITE_LEVEL / np.where(span > 0, span, 1)], 1)
