"""Decode JPEG files straight into GPU memory, with NVIDIA's nvImageCodec.

This module never refuses a file. It skips any that is unusual or may be damaged, and the caller passes that
file to the CPU reader, which either reads it or gives the cause.
"""

import os
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NamedTuple

import cupy
import numpy as np

from ..backends import DeviceError, backend_named, install_advice, threads
from ..backends.errors import DeviceFull
from ..picture import Picture
from . import world_files
from .formats import identify, jpeg
from .open_file import OpenFile
from .pixels import applied_orientation, turned, upright
from .resolution import Dpi
from .sidecars import mask_beside
from .writing import encode_jpeg

# The most pixels that are decoded in one batch.
BATCH_PIXELS = 1 << 27
# A generous estimate of the GPU memory that a pixel needs, from decoding to its mask.
_BYTES_PER_PIXEL = 32
# The usual width in pixels of a JPEG's minimum coded unit (MCU).
_MCU_WIDTH = 16

# The readers that no thread is using, by the number of their GPU. They are reused since they are slow to
# make.
_idle: dict[int, deque["GpuJpegReader"]] = defaultdict(deque)


class _Jpeg(NamedTuple):
    """A file that has been read and checked, but not decoded."""

    data: bytes
    scan: int  # the offset of the first scan's compressed data
    shape: tuple[int, int, int]  # H, W, C
    orientation: int
    dpi: Dpi | None = None


@contextmanager
def reader_on(number: int) -> Iterator["GpuJpegReader"]:
    """Lend this thread a reader on GPU `number`, and make that GPU and the reader's stream current.

    Its pictures must be used only inside the `with` block.
    """
    with backend_named(f"cuda:{number}").current():
        try:
            reader = _idle[number].pop()
        except IndexError:
            try:
                reader = GpuJpegReader(number)
            except MemoryError as error:
                raise DeviceFull.of(f"cuda:{number}") from error
        try:
            with reader.stream:
                yield reader
        finally:
            # This also keeps the stream alive, which its images need in order to be freed.
            _idle[number].append(reader)


class GpuJpegReader:
    """An nvImageCodec decoder with a CUDA stream of its own."""

    def __init__(self, number: int) -> None:
        try:
            codec = self._codec = import_module("nvidia.nvimgcodec")
        except ImportError as error:
            raise DeviceError(f"--decoder gpu needs nvImageCodec ({error}); {_install_advice()}") from error
        self._gpu = backend_named(f"cuda:{number}")
        self.stream = cupy.cuda.Stream(non_blocking=True)
        # nvImageCodec's CPU backend is left out, so that gpuseg's own reader gets what the GPU cannot decode.
        kinds = codec.BackendKind.HW_GPU_ONLY, codec.BackendKind.GPU_ONLY, codec.BackendKind.HYBRID_CPU_GPU
        try:
            self._decoder = codec.Decoder(
                device_id=number, max_num_cpu_threads=1, backends=[codec.Backend(kind) for kind in kinds]
            )
        except RuntimeError as error:
            raise DeviceError(f"--decoder gpu: nvImageCodec cannot use cuda:{number} ({error})") from error
        # If nvJPEG is missing, the decoder still starts but decodes nothing. A trial image reveals that.
        with self.stream:
            if self._decode([_Jpeg(encode_jpeg(np.zeros((64, 64, 3), np.uint8)), 0, (64, 64, 3), 1)]) == {}:
                raise DeviceError(
                    f"--decoder gpu: nvImageCodec decodes no JPEG on cuda:{number}; {_install_advice()}"
                )

    def read(self, paths: Sequence[str], max_pixels: int) -> Iterator[dict[int, Picture]]:
        """Yield batches of pictures on the GPU, by their index in `paths`. Skipped files are left out."""
        batch: dict[int, _Jpeg] = {}
        pixels, max_batch_pixels = (
            0,
            min(BATCH_PIXELS, self._gpu.free_bytes() // _BYTES_PER_PIXEL // threads.count()),
        )
        for i, path in enumerate(paths):
            if file := _open(path, max_pixels):
                batch[i] = file
                pixels += file.shape[0] * file.shape[1]
            if batch and (pixels >= max_batch_pixels or i == len(paths) - 1):
                try:
                    pictures = self._pictures(list(batch.values()))
                except MemoryError:
                    pictures = {}
                yield {index: pictures[j] for j, index in enumerate(batch) if j in pictures}
                batch, pixels = {}, 0

    def _pictures(self, files: list[_Jpeg]) -> dict[int, Picture]:
        arrays = self._decode(files)
        if not arrays:
            return {}
        # For most pictures, the end of the last row shows that they are neither truncated nor grey. These
        # tails are copied to the host together, since each copy waits for the GPU.
        ends = [array[-1, -2 * _MCU_WIDTH :].reshape(-1) for array in arrays.values()]
        parts = np.split(cupy.concatenate(ends).get(), np.cumsum([end.size for end in ends])[:-1])
        tails = {i: part.reshape(-1, files[i].shape[2]) for i, part in zip(arrays, parts, strict=True)}

        # Decode the suspects again with extra data, as the CPU reader does. Only a truncated scan uses it.
        suspects = [i for i, tail in tails.items() if _may_be_padding(tail)]
        again = self._decode([files[i]._replace(data=jpeg.with_extra_data(*files[i][:2])) for i in suspects])
        for j, i in enumerate(suspects):
            if j not in again or (again[j] != arrays[i]).any():
                del arrays[i]
        return {
            i: _picture(array, tails[i], files[i].orientation, files[i].dpi) for i, array in arrays.items()
        }

    def _decode(self, files: list[_Jpeg]) -> dict[int, Any]:
        """CuPy arrays of uint8 (H, W, C), not yet upright, by index in `files`. Failures are left out."""
        codec, arrays = self._codec, {}
        for channels, space in (1, codec.ColorSpec.GRAY), (3, codec.ColorSpec.SRGB):
            streams = {}
            for i, file in enumerate(files):
                if file.shape[2] == channels:
                    try:
                        streams[i] = codec.CodeStream(file.data)
                        # The pixel limit was checked against our own reading of the header, so the two must
                        # agree.
                        if (streams[i].height, streams[i].width) != file.shape[:2]:
                            del streams[i]
                    except RuntimeError:  # It cannot parse the header.
                        streams.pop(i, None)
            if not streams:
                continue
            params = codec.DecodeParams(apply_exif_orientation=False, color_spec=space)
            try:
                images = self._decoder.decode([*streams.values()], params=params, cuda_stream=self.stream.ptr)
            except RuntimeError:  # For example, there is too little memory.
                continue
            self.stream.synchronize()
            for i, image in zip(streams, images, strict=True):
                if image is not None and tuple(image.shape) == files[i].shape:
                    arrays[i] = cupy.asarray(image)
        return arrays


def _install_advice() -> str:
    return install_advice.what_to_install("jpeg-cuda")


def _open(path: str, max_pixels: int) -> _Jpeg | None:
    """Read a file if it is a grey or YCbCr JPEG that passes the CPU reader's checks, and has no `.msk`."""
    try:
        with open(os.fspath(path), "rb", buffering=0) as file:
            source = OpenFile(path, file, max_pixels, False)
            if (kind := identify(source.head)) is None or kind.module != "jpeg":
                return None
            header, scan = jpeg.checked_header(source)
            data = source.data()
    except Exception:  # The CPU reader will hit the same error, and report it.
        return None
    channels = len(header.components)
    untransformed = channels == 3 and (header.adobe_transform == 0 or header.components == b"RGB")
    if channels == 4 or untransformed or mask_beside(path) or world_files.beside(os.fsdecode(path)):
        return None
    shape = header.height, header.width, channels
    return _Jpeg(data, scan, shape, *header.orientation_and_dpi())


def _may_be_padding(tail: np.ndarray) -> bool:
    """Whether the end of the last row, (pixels, C), looks as if the decoder had run out of data.

    A decoder then fills the rest of the image with mid-grey or black, or repeats one MCU.
    """
    if len(tail) < 2 * _MCU_WIDTH or set(tail[-1].tolist()) in ({0}, {128}):
        return True
    return np.array_equal(tail[:_MCU_WIDTH], tail[_MCU_WIDTH:])


def _picture(array: Any, tail: np.ndarray, orientation: int, dpi: Dpi | None) -> Picture:
    dpi = turned(dpi, orientation)
    saved_as_rgb = array.shape[2] == 3 and all((a == a[..., :1]).all() for a in (tail, array))
    array, applied = upright(array[None], orientation)[0], applied_orientation(orientation)
    if saved_as_rgb or array.shape[2] == 1:
        grey = cupy.ascontiguousarray(array[..., 0])
        return Picture(grey, peak=255, saved_as_rgb=saved_as_rgb, orientation=applied, dpi=dpi)
    return Picture(cupy.ascontiguousarray(array), -1, peak=255, orientation=applied, dpi=dpi)
