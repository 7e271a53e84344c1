"""What a `Segmentation` computes from its input only when asked: quantised images, counts and pictures."""

import warnings

import numpy as np

from ..backends import backend_named
from ..backends.base import Backend
from ..kernels.language import Array, count_parts
from . import chunking, display
from .batch import Batch
from .cutout import cut_out
from .value_range import black_and_span, to_integers

PREVIEW_IMAGES = 8  # how many images a notebook shows of a batch
PREVIEW_WIDTH = 1100  # pixels


def quantized(batch: Batch, labels: Array, centres: np.ndarray, in_lab: bool) -> Array:
    """Each pixel's centre, in the batch's own type. `centres` is on the host, with every channel."""
    input_backend, n = batch.input_backend, batch.count
    palette = centres.reshape(n, *centres.shape[len(batch.leading_shape) :])
    dtype, k = batch.dtype.newbyteorder("="), palette.shape[1]
    with input_backend.current():
        result = input_backend.xp.empty((n, batch.size, *palette.shape[2:]), dtype)
        flat = labels.reshape(n, batch.size)

    def job(backend: Backend, images: slice, limit: int) -> None:
        colours = palette[images]
        if in_lab:
            black, span = black_and_span(backend, batch, batch.pieces(backend, images, limit))
            colours = black[:, None, None] + colours * span[:, None, None]
        if dtype.kind != "f":
            colours = to_integers(np, colours, batch.working_dtype)
        table = backend.put(colours.reshape(-1, *colours.shape[2:]), dtype)
        offsets = backend.put(np.arange(0, len(table), k)[:, None])
        for first in range(0, batch.size, limit):
            part = images, slice(first, first + limit)
            result[part] = table.take(flat[part] + offsets, axis=0)

    if in_lab:
        from skimage.color import lab2rgb

        with warnings.catch_warnings(action="ignore"):  # a mean may lie just outside the gamut
            palette = lab2rgb(palette)
    chunking.run(input_backend, [chunking.BatchJob(batch, 8 + 2 * dtype.itemsize * batch.channels, job)])
    return result.reshape(batch.user_shape + palette.shape[2:])


def valid_pixels(batch: Batch) -> np.ndarray:
    """How many valid pixels each image has, on the host."""
    cpu, counts = backend_named("cpu"), np.full(batch.count, batch.size, np.int64)
    for i in range(0 if batch.all_valid else batch.count):
        for piece in batch.pieces(cpu, slice(i, i + 1), chunking.max_piece_size(batch)):
            if piece.valid is not None:
                counts[i] -= piece.size - np.count_nonzero(piece.valid)
    return counts.reshape(batch.leading_shape)


def as_rgb(batch: Batch, stretch: bool) -> np.ndarray:
    """The images for display, on the host. Without `stretch`, RGB of any type keeps its colours."""
    cpu = backend_named("cpu")
    result = np.empty((batch.count, *batch.shape[-2:], 3), np.uint8)
    for i in range(batch.count):
        pieces = batch.pieces(cpu, slice(i, i + 1), batch.size)
        (piece,) = pieces
        pixels = piece.pixels.reshape(*batch.shape[-2:], -1)[..., : batch.channels]
        valid = None if piece.valid is None else piece.valid.reshape(batch.shape[-2:])
        if batch.dtype.kind == "b":
            pixels = pixels * np.uint8(255)
        elif not stretch and batch.is_rgb and batch.dtype != np.uint8:
            (black,), (span,) = black_and_span(cpu, batch, pieces)
            pixels = display.to_bytes(pixels, black, black + span)
        result[i] = display.to_rgb(pixels, -1, valid)
    return result.reshape(*batch.user_shape, 3)


def cutouts(batch: Batch, masks: np.ndarray) -> np.ndarray:
    """RGBA on the host, where `masks` is too."""
    rgb, valid = as_rgb(batch, stretch=False), None
    if batch.count and not batch.all_valid:
        valid = batch.load(backend_named("cpu"), slice(0, batch.count)).valid
        valid = None if valid is None else valid.reshape(masks.shape)
    if masks.ndim == 2:
        return cut_out(rgb, masks, valid)
    result = np.empty((*masks.shape, 4), np.uint8)
    for i in np.ndindex(masks.shape[:-2]):
        result[i] = cut_out(rgb[i], masks[i], None if valid is None else valid[i])
    return result


def preview(batch: Batch, masks: Array) -> bytes:
    """A PNG of the overlays of the first few images, side by side; of a volume, its middle plane."""
    from imagecodecs import png_encode

    shown, tall = min(batch.count, PREVIEW_IMAGES), batch.shape[-2] // (batch.depth or 1)
    across = min(shown, 4)
    step = count_parts(max(tall, batch.shape[-1]) * across, PREVIEW_WIDTH)
    top = batch.depth // 2 * tall
    where = slice(top, top + tall, step), slice(None, None, step)
    masks, pictures = masks.reshape(batch.count, *batch.shape[-2:]), []
    for i in range(shown):
        mask = batch.input_backend.get(masks[(i, *where)])
        piece = batch.load(backend_named("cpu"), slice(i, i + 1), *where)
        pixels = piece.pixels.reshape(*mask.shape, -1)[..., : batch.channels]
        valid = None if piece.valid is None else piece.valid.reshape(mask.shape)
        rgb = display.to_rgb(pixels * np.uint8(255) if batch.dtype.kind == "b" else pixels, -1, valid)
        pictures.append(np.pad(display.overlay(rgb, mask), ((1, 1), (1, 1), (0, 0)), constant_values=255))
    pictures += [np.full_like(pictures[0], 255)] * (-shown % across)
    return bytes(
        png_encode(np.vstack([np.hstack(pictures[i : i + across]) for i in range(0, shown, across)]))
    )
