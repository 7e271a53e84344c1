"""The main object of a photograph, against clutter."""

from dataclasses import dataclass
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
from ..kernels.colour import features
from ..kernels.language import Array, count_parts
from ..kernels.subject import cut, paint, picture, regions
from .clustering.colour import best_of_restarts, label_nearest
from .clustering.encoding import FeatureFormat
from .masking import MaskMethod, find_masks

REGION_STEPS = 2
FEWEST_TILES = 4  # along a side
THINNING = 7  # the palette is fitted to one pixel in so many; odd, so that they form no columns
WORKING_BYTES = 56  # for a pixel of the working picture


@dataclass(frozen=True, kw_only=True)
class SubjectOptions(Options):
    name = "subject"

    @property
    def needs_whole_image(self) -> Setting:
        return Setting("method", "subject")


@one_result_per_input
def subject(
    images: Any, *, roi: Any = None, channel_axis: Any = "auto", device: str = "auto"
) -> Segmentation | list[Segmentation]:
    """Mask the main object of each photograph, such as one fruit or flower against clutter.

    The subject is what differs in colour from the picture's frame. It need not be lighter or darker, or
    in one piece. For many small things all over the picture, use `segment`.

    Each image is averaged down to 128 x 128 pixels in Lab, with L at half weight. Local K-means, seeded on
    32 x 32 tiles, splits it into regions, and global K-means into 32 shades. The frame starts as background.
    Then, four times, the shades' frequencies F in the subject and B in the background score each region,

        s_r = g * sum over its pixels of log(F(shade) / B(shade)) - area_r * (a cost that grows off centre),

    with a gain g that brings the best scores to a fixed size. The subject becomes the set u that roughly
    maximises

        sum_r s_r u_r - lambda * sum_rq w_rq |u_r - u_q|,  w_rq = shared boundary / (1 + d_rq^2 / c^2)^2,

    where d is the distance between two regions' colours, and c^2 = 81 + 0.8 mean(d^2). At full size, each
    pixel near the outline takes the side of the regions nearest to it in colour and place. Every device
    gives the same mask.

    Parameters
    ----------
    images, channel_axis, device
        As for `threshold`. Grey works, but has less to go on.
    roi : array (..., H, W), optional
        Where to look. Its rim serves as the frame, so leave some background around the subject.

    Returns
    -------
    `Segmentation`, or a list of them. The mask is empty if nothing stands out.
    """
    method = MaskMethod(fill_masks=_mark, cost=_cost, n_iter=cut.ROUNDS)
    return find_masks(images, SubjectOptions(), method, roi=roi, channel_axis=channel_axis, device=device)


def _grid(batch: Batch) -> int:
    """Tiles along a side. A thumbnail gets fewer: enlarged, its noise would look like objects."""
    return min(max(count_parts(max(batch.shape[-2:]), regions.TILE), FEWEST_TILES), cut.GRID)


def _cost(batch: Batch) -> int:
    stored = (batch.working_dtype.itemsize + 1) * (batch.channels + batch.alpha)
    return stored + 2 + WORKING_BYTES * (_grid(batch) * regions.TILE) ** 2 // batch.size


def _mark(backend: Backend, batch: Batch, images: slice, limit: int, masks: Array) -> None:
    fill_masks_from_pieces(backend, batch, batch.pieces(backend, images, limit), batch.all_valid, masks)


def fill_masks_from_pieces(
    backend: Backend, batch: Batch, pieces: Pieces, all_valid: bool, masks: Array
) -> None:
    xp, grid = backend.xp, _grid(batch)
    n, side, real = pieces.n, grid * regions.TILE, floats.float_type_for(batch.working_dtype)
    view = backend.put(_boxes(backend, batch, pieces, all_valid)), backend.put(_tones(backend, batch, pieces))

    def run(kernel: Any, parts: int, piece: Piece, *args: Any) -> None:
        pixels, masked = piece.pixels.reshape(n, -1), piece.valid is not None
        source = pixels, piece.valid if masked else pixels, backend.put(np.array(_extent(batch, piece)))
        layout = {
            "PIXEL_STRIDE": piece.pixels.shape[2],
            "CHANNELS": batch.channels,
            "SMALL_INTEGERS": batch.small_integers,
        }
        backend.run(kernel, (n, parts), *source, *view, *args, MASKED=masked, real=real, **layout)

    sums = xp.zeros((n, side, side, 4), np.int64)
    for piece in pieces:
        run(picture.shrink, side, piece, sums)
    words, stretches = _blank(backend, n, side * side), xp.empty((n, 2), np.float32)
    backend.run(picture.develop, (n, 1), sums.reshape(n, -1), stretches, words)
    centres, sides = _split(backend, words, grid)
    for piece in pieces:
        top, left, height, width = _extent(batch, piece)
        with chunking.output_buffer(backend, masks[:, top : top + height, left : left + width]) as out:
            run(paint.paint, height, piece, stretches, centres, sides, grid, out.reshape(n, -1))


def _split(backend: Backend, words: Array, grid: int) -> tuple[Array, Array]:
    """The working pictures' regions, and the side that each is on."""
    xp, n, size = backend.xp, len(words), grid * grid
    tiles = (
        np.arange(size, dtype=np.int32).reshape(grid, grid).repeat(regions.TILE, 0).repeat(regions.TILE, 1)
    )
    owners, centres = xp.empty((n, tiles.size), np.int32), xp.empty((n, size, regions.FIELDS), np.float32)
    owners[...] = backend.put(tiles.ravel())
    backend.run(regions.recentre, (n, grid), words, owners, grid, centres)
    for _ in range(REGION_STEPS):
        backend.run(regions.assign, (n, len(tiles)), words, centres, grid, owners)
        backend.run(regions.recentre, (n, grid), words, owners, grid, centres)

    counts, bonds = xp.zeros((n, cut.PALETTE, size), np.uint8), xp.zeros((n, 4, size), np.float32)
    shades, sides = _shades(backend, words, tiles.size), xp.empty((n, size), np.float32)
    backend.run(regions.link, (n, grid), owners, shades, grid, counts, bonds)
    backend.run(cut.cut, (n, 1), counts, bonds, centres, grid, sides)
    return centres, sides


def _shades(backend: Backend, words: Array, size: int) -> Array:
    """Each working pixel's cluster in its picture's palette."""
    n, packed = len(words), FeatureFormat(packed=True, channels=3)
    chosen = words[..., : size : THINNING if size > features.TILE else 1]
    sample = _blank(backend, n, chosen.shape[2])
    sample[..., : chosen.shape[2]] = chosen
    palette, found, _ = best_of_restarts(backend, packed, sample, cut.PALETTE, 1)
    shades = backend.xp.empty((n, size), np.uint8)
    label_nearest(backend, packed, words, backend.put(palette), backend.put(found, np.int64), shades)
    return shades


def _blank(backend: Backend, n: int, size: int) -> Array:
    return backend.xp.zeros((n, 1, count_parts(size, features.TILE) * features.TILE), np.int32)


def _extent(batch: Batch, piece: Piece) -> tuple[int, int, int, int]:
    """A piece's top, left, height and width."""
    top, left = divmod(piece.offset, batch.shape[-1])
    width = min(piece.size, batch.shape[-1])
    return top, left, piece.size // width, width


def _boxes(backend: Backend, batch: Batch, pieces: Pieces, all_valid: bool) -> np.ndarray:
    """(n, 4): the top, left, height and width of the box around each image's valid pixels."""
    if all_valid:
        return np.tile([0, 0, *batch.shape[-2:]], (pieces.n, 1))
    rows, columns = (np.zeros((pieces.n, length), bool) for length in batch.shape[-2:])
    for piece in pieces:
        top, left, height, width = _extent(batch, piece)
        valid = None if piece.valid is None else piece.valid.reshape(-1, height, width)
        rows[:, top : top + height] |= valid is None or backend.get(valid.any(2))
        columns[:, left : left + width] |= valid is None or backend.get(valid.any(1))
    first = np.stack([used.argmax(1) for used in (rows, columns)], 1)
    last = np.stack([used.shape[1] - used[:, ::-1].argmax(1) for used in (rows, columns)], 1)
    return np.hstack([first, last - first])


def _tones(backend: Backend, batch: Batch, pieces: Pieces) -> np.ndarray:
    """(n, 2): the origin and zoom that turn floats and wide integers into levels."""
    if batch.small_integers:
        return np.zeros((pieces.n, 2))
    if batch.channels == 3:
        black, span = black_and_span(backend, batch, pieces)
    else:
        black, white = ranges(backend, batch, pieces)[1]
        span = white - black
    return np.stack([black, picture.WHITE / np.where(span > 0, span, 1)], 1)
