"""Read Nikon ND2, whose metadata and index the nd2 library parses.

The frames are read here, because the library fills a missing or short one with zeros, and maps the file into
memory, which crashes the process if the file shrinks.
"""

import math
import struct
import zlib
from typing import Any

import numpy as np

from ...picture import Picture
from ..arrays import read_bytes
from ..errors import truncated, unsupported
from ..open_file import OpenFile
from ..scenes import Scene, Window, import_library, open_scenes, sample_names
from ..units import to_millimetres

_CHUNK_HEADER = struct.Struct("<4sIQ")  # a signature, and the lengths of the name and of the data that follow
_SIGNATURE = b"\xda\xce\xbe\x0a"
_TIME_STAMP_BYTES = 8  # These come before the pixels of a frame.
# In the stack Z is fastest and then time, while the file has the loops in the order of the experiment.
_LOOP_ORDER = {"TimeLoop": 1, "NETimeLoop": 1, "ZStackLoop": 2}


def read(source: OpenFile) -> Picture:
    if not source.head.startswith(_SIGNATURE):
        raise unsupported("ND2", "the early form, made of JPEG 2000; save it anew, or export it as TIFF")
    path = source.path
    with import_library("nd2", "ND2").ND2File(path) as file:
        about, loops, channels = file.attributes, file.experiment, file.metadata.channels
        dtype, chunks = file.dtype, file._rdr.chunkmap
    if about.compressionType == "lossy":
        raise unsupported("ND2", "lossy compression; save it uncompressed or lossless")
    counts = _loop_counts(loops, about.sequenceCount)
    order = sorted(range(len(loops)), key=lambda i: _LOOP_ORDER.get(loops[i].type, 0)) or [0]
    depth = math.prod(n for n, loop in zip(counts, loops, strict=False) if loop.type == "ZStackLoop")
    for frame in range(about.sequenceCount):
        if b"ImageDataSeq|%d!" % frame not in chunks:
            raise truncated(f"the ND2 file lacks frame {frame + 1} of {about.sequenceCount}")

    names: list[str | None] = []
    components: list[int] = []  # the place of each channel of the picture within a stored pixel
    for channel in channels:
        count = channel.volume.componentCount
        # Colour is stored as blue, green, red.
        components += range(len(names), len(names) + count)[:: -1 if count == 3 else 1]
        names += sample_names(channel.channel.name, count)
    if len(names) != about.componentCount:
        raise unsupported(
            "ND2", f"it describes {len(names)} of the {about.componentCount} samples in a pixel"
        )

    def read_plane(plane: int, window: Window, out: np.ndarray) -> np.ndarray | None:
        position = dict(zip(order, np.unravel_index(plane, [counts[i] for i in order]), strict=True))
        frame = int(np.ravel_multi_index([position[i] for i in range(len(counts))], counts))
        if frame >= about.sequenceCount:
            return np.zeros(out.shape[:2], bool)
        data = _read_rows(path, chunks[b"ImageDataSeq|%d!" % frame][0], about, window[0])
        strides = (about.widthBytes, len(names) * dtype.itemsize, dtype.itemsize)
        pixels: Any = np.ndarray((len(out), about.widthPx, len(names)), dtype, data, strides=strides)
        if components == sorted(components):
            out[...] = pixels[:, window[1]]
        else:
            for i, component in enumerate(components):
                out[..., i] = pixels[:, window[1], component]
        return None

    volume = channels[0].volume
    axes = zip(volume.axesCalibration, volume.axesCalibrated, volume.axesInterpretation, strict=True)
    x, y, z = (to_millimetres(n, "um") if known and kind == "distance" else None for n, known, kind in axes)
    scene = Scene(
        name="",
        shape=(math.prod(counts) // depth, depth, about.heightPx, about.widthPx),
        dtype=dtype,
        channel_names=tuple(names),
        rgb=len(channels) == 1 and len(names) == 3,
        bits=about.bitsPerComponentSignificant,
        pixel_size=(y, x),
        plane_spacing=z,
        read=read_plane,
        has_gaps=about.sequenceCount < math.prod(counts),
        tile_rows=about.heightPx if about.compressionType == "lossless" else 1,
    )
    return open_scenes(source, "ND2", [scene] if about.sequenceCount else [])


def _loop_counts(loops: list[Any], frames: int) -> list[int]:
    """The length of each loop of the experiment, outermost first, as far as the acquisition got."""
    counts = [loop.count for loop in loops] or [frames]
    if frames > math.prod(counts):
        raise unsupported("ND2", f"its experiment explains only {math.prod(counts)} of its {frames} frames")
    return [max(1, -(-frames // math.prod(counts[1:]))), *counts[1:]]


def _read_rows(path: str, offset: int, about: Any, rows: slice) -> Any:
    """The bytes of some rows of the frame whose chunk is at `offset`."""
    signature, name_bytes, size = _CHUNK_HEADER.unpack(read_bytes(path, offset, _CHUNK_HEADER.size).data)
    start, size = offset + _CHUNK_HEADER.size + name_bytes + _TIME_STAMP_BYTES, size - _TIME_STAMP_BYTES
    first, end = rows.start * about.widthBytes, rows.stop * about.widthBytes
    if signature != _SIGNATURE:
        raise ValueError(f"its index points to no frame at byte {offset:,}")
    if about.compressionType == "lossless":
        inflater = zlib.decompressobj()
        # One byte more than a frame lets zlib reach the checksum, and bounds what a damaged file can take.
        data = inflater.decompress(read_bytes(path, start, size).data, about.heightPx * about.widthBytes + 1)
        if inflater.eof and len(data) >= end:
            return memoryview(data)[first:end]
    elif size >= end:
        return read_bytes(path, start + first, end - first)
    raise truncated("a frame of the ND2 file does not have the size of its image")
