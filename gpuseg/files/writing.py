"""Masks, labels and pictures to files. Every writer is atomic: its file appears whole or not at all."""

import io
import itertools
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from .folders import is_zarr
from .names import TEMPORARY_SUFFIX, is_temporary

_JPEG_QUALITY = 90
TOKEN = os.urandom(4).hex()  # machines that share a folder may share process numbers
_COUNT = itertools.count()

# It is given the finished temporary path, the path that it will replace, and its bytes if they are at hand.
Hook = Callable[[str, str, bytes | None], None]
_hook: ContextVar[Hook | None] = ContextVar("hook", default=None)


@contextmanager
def before_replacing(hook: Hook) -> Iterator[None]:
    """Within this, every writer of this thread calls `hook` just before its file gets its name."""
    token = _hook.set(hook)
    try:
        yield
    finally:
        _hook.reset(token)


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path beside `path`, renamed to it on success and removed on failure."""
    with _replacing(os.fspath(path)) as temporary:
        yield Path(temporary)


def write_mask(path: str | os.PathLike[str], mask: np.ndarray) -> None:
    """Write (H, W) as an 8-bit PNG of 0 and 255, or (N, H, W) as a TIFF of such pages."""
    white = np.multiply(np.asarray(mask, bool), 255, dtype=np.uint8)
    if white.ndim == 2:
        # Masks are long runs: with no filter, run-length coding is both the fastest and small.
        _write_bytes(path, _png(white, imagecodecs.PNG.FILTER.NONE))
    else:
        _write_tiff(path, white, photometric="minisblack")


def write_labels(path: str | os.PathLike[str], labels: np.ndarray, k: int) -> None:
    """Write labels 0 to k-1 as an indexed PNG, or TIFF for a stack, whose palette runs from black to white.

    No palette has more than 256 entries, so more labels are written as 16-bit grey.
    """
    if k > 256:
        wide = labels.astype(np.uint16, copy=False)
        return _write_bytes(path, _png(wide)) if wide.ndim == 2 else _write_tiff(path, wide, photometric=1)
    labels = np.ascontiguousarray(labels, np.uint8)
    if labels.ndim > 2:
        return _write_tiff(path, labels, **label_tags(k))
    from PIL.PngImagePlugin import putchunk

    # An indexed PNG is a grey one with another colour type and a palette. Pillow's encoder takes 3x as long.
    grey = _png(labels, imagecodecs.PNG.FILTER.NONE)
    indexed = io.BytesIO()
    indexed.write(grey[:8])
    putchunk(indexed, b"IHDR", grey[16:25], b"\x03", grey[26:29])
    putchunk(indexed, b"PLTE", _ramp(k)[:k].repeat(3).tobytes())
    indexed.write(grey[33:])
    _write_bytes(path, indexed.getvalue())


def label_tags(k: int) -> dict[str, Any]:
    """The palette of a TIFF of labels."""
    return {"photometric": "palette", "colormap": np.tile(_ramp(k) * np.uint16(257), (3, 1))}


def _ramp(k: int) -> np.ndarray:
    return np.minimum(np.arange(256) * 255 // max(k - 1, 1), 255).astype(np.uint8)


def remove(path: str | os.PathLike[str]) -> None:
    """Delete an output, if there is one: a file, or a Zarr folder. Any other folder stays."""
    folder, name = os.path.split(path)
    if os.path.isfile(path) or (os.path.islink(path) and is_zarr(path)):
        os.unlink(path)
    elif is_temporary(name):
        shutil.rmtree(path, ignore_errors=True)
    elif is_zarr(path):  # renamed first, so that a kill leaves no half of it under its own name
        os.rename(path, aside := _temporary(folder, name))
        shutil.rmtree(aside)


def write_picture(path: str | os.PathLike[str], pixels: np.ndarray, channel_axis: int | None = None) -> None:
    """Write pixels in the format that the suffix names.

    PNG takes 8 or 16 bits of (H, W) or (H, W, 1 to 4), and JPEG 8 bits of grey or RGB. TIFF takes any type,
    any number of frames, and any number of channels along `channel_axis`.
    """
    suffix = os.path.splitext(os.fspath(path).removesuffix(TEMPORARY_SUFFIX))[1].lower()
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    if channel_axis is not None:
        pixels = np.moveaxis(pixels, channel_axis, -1)
        if pixels.shape[-1] == 1:
            pixels, channel_axis = pixels[..., 0], None
    pixels = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))
    channels = {2: 1, 3: pixels.shape[-1]}.get(pixels.ndim)
    whole = pixels.dtype in (np.uint8, np.uint16)
    if suffix == ".png" and whole and channels in (1, 2, 3, 4):
        _write_bytes(path, _png(pixels))
    elif suffix in (".jpg", ".jpeg") and pixels.dtype == np.uint8 and channels in (1, 3):
        _write_bytes(path, encode_jpeg(pixels))
    elif suffix in (".tif", ".tiff") and channel_axis is None:
        _write_tiff(path, pixels, photometric="minisblack")
    elif suffix in (".tif", ".tiff"):
        colour = whole and pixels.shape[-1] in (3, 4)  # four floats are not RGBA
        _write_tiff(path, pixels, 3, photometric="rgb" if colour else "minisblack", planarconfig="contig")
    else:
        raise ValueError(f"cannot write {pixels.dtype} of shape {pixels.shape} as '{suffix}': use '.tif'")


def encode_jpeg(rgb: np.ndarray) -> bytes:
    """The JPEG file of 8-bit (H, W, 3) or (H, W)."""
    return bytes(imagecodecs.jpeg8_encode(np.ascontiguousarray(rgb), _JPEG_QUALITY))


def _png(pixels: np.ndarray, row_filter: int | None = None) -> Any:
    row_filter = imagecodecs.PNG.FILTER.SUB if row_filter is None else row_filter
    return imagecodecs.png_encode(np.ascontiguousarray(pixels), 1, strategy=zlib.Z_RLE, filter=row_filter)


def _write_tiff(path: str | os.PathLike[str], array: np.ndarray, page_axes: int = 2, **tags: Any) -> None:
    import tifffile

    with (
        _replacing(os.fspath(path)) as temporary,
        tifffile.TiffWriter(temporary, bigtiff=array.nbytes > 2**31) as file,
    ):
        # Page by page, so that tifffile has no axes to guess at.
        for page in array.reshape(-1, *array.shape[-page_axes:]):
            file.write(
                page, compression="zlib", compressionargs={"level": 1}, metadata=None, maxworkers=1, **tags
            )


def _write_bytes(path: str | os.PathLike[str], data: bytes) -> None:
    with _replacing(os.fspath(path), data) as temporary, open(temporary, "wb", buffering=0) as file:
        rest = memoryview(data)
        while rest:
            rest = rest[file.write(rest) :]


def _temporary(folder: str, name: str) -> str:
    # Of the real name only the suffix is kept, since the name may be as long as the system allows.
    suffix = os.path.splitext(name)[1][:8]
    return os.path.join(folder, f".{TOKEN}-{os.getpid()}-{next(_COUNT)}{suffix}{TEMPORARY_SUFFIX}")


@contextmanager
def _replacing(path: str, data: bytes | None = None) -> Iterator[str]:
    folder, name = os.path.split(path)
    if is_temporary(name):  # the caller's own `atomic` will rename it
        yield path
        return
    temporary = _temporary(folder, name)
    try:
        yield temporary
        if hook := _hook.get():
            hook(temporary, path, data)
        if name.endswith(".zarr"):  # a rename does not replace a folder
            remove(path)
        os.replace(temporary, path)
    except BaseException as error:
        with suppress(OSError):
            remove(temporary)
        if isinstance(error, OSError) and error.errno and error.filename in (None, temporary):
            error.filename = path  # the name that the user knows
        raise
