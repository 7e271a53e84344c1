"""JPEG files straight to GPU memory, by nvImageCodec.

Whatever is unusual or doubtful is declined, not refused: the CPU reader then reads it, or names the cause.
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
from .formats import identify, jpeg
from .pixels import applied, exif_orientation, upright
from .sidecars import mask_beside
from .source import Source
from .writing import encode_jpeg

BATCH_PIXELS = 1 << 27
_COST = 32  # bytes that a pixel may take, from decoding to its mask, with room to spare
_UNIT = 16  # the width of the usual unit of coding

_idle: dict[int, deque["Reader"]] = defaultdict(deque)  # by GPU; a decoder is slow to make


class _File(NamedTuple):
    data: bytes
    scan: int
    shape: tuple[int, int, int]
    orientation: int


@contextmanager
def reader_on(number: int) -> Iterator["Reader"]:
    """A reader for this thread alone, with its GPU and its stream current. Use its pictures only in here."""
    with backend_named(f"cuda:{number}").current():
        try:
            reader = _idle[number].pop()
        except IndexError:
            try:
                reader = Reader(number)
            except MemoryError as error:
                raise DeviceFull.of(f"cuda:{number}") from error
        try:
            with reader.stream:
                yield reader
        finally:
            _idle[number].append(reader)  # this also keeps the stream, on which its images are freed


class Reader:
    def __init__(self, number: int) -> None:
        try:
            codec = self._codec = import_module("nvidia.nvimgcodec")
        except ImportError as error:
            raise DeviceError(f"--decoder gpu needs nvImageCodec ({error}); {_advice()}") from error
        self._gpu = backend_named(f"cuda:{number}")
        self.stream = cupy.cuda.Stream(non_blocking=True)
        # Without its CPU backend: what the GPU cannot do goes to gpuseg's own reader.
        kinds = codec.BackendKind.HW_GPU_ONLY, codec.BackendKind.GPU_ONLY, codec.BackendKind.HYBRID_CPU_GPU
        try:
            self._decoder = codec.Decoder(
                device_id=number, max_num_cpu_threads=1, backends=[codec.Backend(kind) for kind in kinds]
            )
        except RuntimeError as error:
            raise DeviceError(f"--decoder gpu: nvImageCodec cannot use cuda:{number} ({error})") from error
        # Without nvJPEG it starts all the same, and declines every file.
        with self.stream:
            if self._decode([_File(encode_jpeg(np.zeros((64, 64, 3), np.uint8)), 0, (64, 64, 3), 1)]) == {}:
                raise DeviceError(
                    f"--decoder gpu: nvImageCodec decodes no JPEG on cuda:{number}; {_advice()}"
                )

    def read(self, paths: Sequence[str], max_pixels: int) -> Iterator[dict[int, Picture]]:
        """Batches of pictures on the GPU, by their place in `paths`. Those that it declines are left out."""
        batch: dict[int, _File] = {}
        pixels, most = 0, min(BATCH_PIXELS, self._gpu.free_bytes() // _COST // threads.count())
        for i, path in enumerate(paths):
            if file := _open(path, max_pixels):
                batch[i] = file
                pixels += file.shape[0] * file.shape[1]
            if batch and (pixels >= most or i == len(paths) - 1):
                try:
                    pictures = self._pictures(list(batch.values()))
                except MemoryError:
                    pictures = {}
                yield {place: pictures[j] for j, place in enumerate(batch) if j in pictures}
                batch, pixels = {}, 0

    def _pictures(self, files: list[_File]) -> dict[int, Picture]:
        arrays = self._decode(files)
        if not arrays:
            return {}
        # The ends of the last rows, fetched in one copy, settle most pictures.
        ends = [array[-1, -2 * _UNIT :].reshape(-1) for array in arrays.values()]
        parts = np.split(cupy.concatenate(ends).get(), np.cumsum([end.size for end in ends])[:-1])
        tails = {i: part.reshape(-1, files[i].shape[2]) for i, part in zip(arrays, parts, strict=True)}

        # As on the CPU, a scan that stopped early shows itself by making use of more bytes.
        doubtful = [i for i, tail in tails.items() if _may_be_filler(tail)]
        again = self._decode([files[i]._replace(data=jpeg.lengthened(*files[i][:2])) for i in doubtful])
        for j, i in enumerate(doubtful):
            if j not in again or (again[j] != arrays[i]).any():
                del arrays[i]
        return {i: _picture(array, tails[i], files[i].orientation) for i, array in arrays.items()}

    def _decode(self, files: list[_File]) -> dict[int, Any]:
        """uint8 (H, W, C) as stored, for each file that it can do."""
        codec, arrays = self._codec, {}
        for channels, space in (1, codec.ColorSpec.GRAY), (3, codec.ColorSpec.SRGB):
            streams = {}
            for i, file in enumerate(files):
                if file.shape[2] == channels:
                    try:
                        streams[i] = codec.CodeStream(file.data)
                        if (streams[i].height, streams[i].width) != file.shape[:2]:  # the size admitted
                            del streams[i]
                    except RuntimeError:  # a header that it cannot parse
                        streams.pop(i, None)
            if not streams:
                continue
            params = codec.DecodeParams(apply_exif_orientation=False, color_spec=space)
            try:
                images = self._decoder.decode([*streams.values()], params=params, cuda_stream=self.stream.ptr)
            except RuntimeError:  # such as too little memory
                continue
            self.stream.synchronize()
            for i, image in zip(streams, images, strict=True):
                if image is not None and tuple(image.shape) == files[i].shape:
                    arrays[i] = cupy.asarray(image)
        return arrays


def _advice() -> str:
    return install_advice.what_to_install("jpeg-cuda")


def _open(path: str, max_pixels: int) -> _File | None:
    """A grey or YCbCr JPEG that passes the CPU reader's checks."""
    try:
        with open(os.fspath(path), "rb", buffering=0) as file:
            source = Source(path, file, max_pixels, False)
            if (kind := identify(source.head)) is None or kind.module != "jpeg":
                return None
            header, scan = jpeg.checked_header(source)
            data = source.data()
    except Exception:  # the CPU reader will meet it again, and word it
        return None
    channels = len(header.components)
    untransformed = channels == 3 and (header.adobe_transform == 0 or header.components == b"RGB")
    if channels == 4 or untransformed or mask_beside(path):
        return None
    shape = header.height, header.width, channels
    return _File(data, scan, shape, exif_orientation(header.exif))


def _may_be_filler(tail: np.ndarray) -> bool:
    """A decoder that runs out of data ends in mid-grey or black, or repeats one unit."""
    if len(tail) < 2 * _UNIT or set(tail[-1].tolist()) in ({0}, {128}):
        return True
    return np.array_equal(tail[:_UNIT], tail[_UNIT:])


def _picture(array: Any, tail: np.ndarray, orientation: int) -> Picture:
    saved_as_rgb = array.shape[2] == 3 and all((a == a[..., :1]).all() for a in (tail, array))
    array, turn = upright(array[None], orientation)[0], applied(orientation)
    if saved_as_rgb or array.shape[2] == 1:
        grey = cupy.ascontiguousarray(array[..., 0])
        return Picture(grey, peak=255, saved_as_rgb=saved_as_rgb, orientation=turn)
    return Picture(cupy.ascontiguousarray(array), -1, peak=255, orientation=turn)
