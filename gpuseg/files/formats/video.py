"""Read a video as a stack of flat images, frame by frame, with imageio's PyAV plugin.

imageio tells neither the rotation nor a true number of frames, so PyAV itself is asked for those. Seeking by
time is not exact in every container, so a frame is only ever reached by decoding those before it.
"""

import io
import re
import threading
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from itertools import islice
from typing import IO, Any, NamedTuple

import numpy as np

from ...picture import Picture
from .. import demand, video_ends
from ..errors import ReadError, truncated, unsupported
from ..open_file import OpenFile
from ..pixels import to_picture
from . import VIDEO_CONTAINERS

# FFmpeg would otherwise paint over damage with parts of other frames.
_STRICT = {"err_detect": "crccheck+explode"}
# The EXIF orientation for the signs of the first two rows of a display matrix.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}
# In MP4 and Matroska, each packet of these shows one frame. In others it may hold a field, or a hidden frame.
_ONE_FRAME_A_PACKET = ("h264", "hevc", "vp9", "av1")


class _Film(NamedTuple):
    height: int
    width: int
    channels: int
    bits: int
    orientation: int
    packets: int
    has_frame_for_each_packet: bool

    @property
    def pixel_format(self) -> str:
        """What FFmpeg is to convert the frames to."""
        narrow, wide = {1: ("gray", "gray16le"), 3: ("rgb24", "rgb48le"), 4: ("rgba", "rgba64le")}[
            self.channels
        ]
        return narrow if self.bits == 8 else wide


def read(source: OpenFile) -> Picture:
    try:
        import av
        import imageio.v3  # noqa: F401
    except ImportError:
        raise ReadError("video needs an extra: pip install 'gpuseg[video]'") from None
    container = next(
        name for name, (_, mark) in VIDEO_CONTAINERS.items() if re.match(mark, source.head, re.S)
    )
    if (size := video_ends.declared_size(container, source.stream(), source.size)) > source.size:
        raise truncated(f"the video breaks off after {source.size:,} of at least {size:,} bytes")
    # With its demuxer named and no protocol allowed, FFmpeg cannot be led to open another file or an address.
    keywords: dict[str, Any] = {"format": container, "options": _STRICT | {"protocol_whitelist": "none"}}
    ends_in_zeros = container in ("avi", "matroska") and video_ends.ends_in_zeros(
        source.stream(), source.size
    )
    with av.open(source.stream(), **keywords) as file:
        film = _describe(source, file, container, ends_in_zeros)

    is_lazy = demand.is_wanted(source, film.packets, film.height, film.width, film.channels)
    check_size = partial(source.check_size, film.height, film.width, channels=film.channels)
    count = film.packets
    check_size(count, limit=demand.pixel_limit(source) if is_lazy else None)
    if not is_lazy:
        # There are seldom more frames than packets, and the room for those that are not there is not touched.
        frames = _Frames(lambda: nullcontext(source.stream()), keywords, film)
        with closing(frames):
            samples = frames.take(0, count)
            if len(samples) < count and film.has_frame_for_each_packet:
                raise truncated(f"only {len(samples):,} of the video's {count:,} frames can be decoded")
            while len(more := frames.take(len(samples), 2 * len(samples))):
                check_size(len(samples) + len(more))
                samples = np.concatenate([samples, more])
        return _picture(film, samples, len(samples))

    if not film.has_frame_for_each_packet:
        with av.open(source.stream(), **keywords) as file:
            file.streams.video[0].codec_context.thread_type = "AUTO"
            count = sum(1 for _ in file.decode(video=0))
    frames = _Frames(partial(io.FileIO, source.path), keywords, film)

    def read_window(planes: slice, rows: slice, columns: slice) -> Picture:
        samples = frames.take(planes.start, planes.stop)
        if len(samples) < planes.stop - planes.start:
            raise truncated(f"fewer than the video's {count:,} frames can be decoded")
        if planes.stop == count and len(frames.take(count, count + 1)):
            raise unsupported("video", f"it has more frames than its {count:,} packets; encode it anew")
        return _picture(film, samples[:, rows, columns], count)

    shape = (count, film.height, film.width, film.channels)
    stored = demand.StoredImage(
        "video", shape, (1, *shape[1:3]), read_window, film.channels == 4, film.orientation, is_counted=True
    )
    return demand.open_picture(source, stored)


def _describe(source: OpenFile, file: Any, container: str, ends_in_zeros: bool) -> _Film:
    """Pass over all the packets of the first video stream, and decode only the first frame."""
    if not file.streams.video:
        raise ReadError("not an image: it is a sound file, or a video without pictures")
    stream = file.streams.video[0]
    if (codec := stream.codec_context) is None:
        raise unsupported("video", "FFmpeg has no decoder for its codec")
    if codec.width and codec.height:
        source.check_size(
            codec.height, codec.width, stream.frames or 2, limit=source.max_pixels * (stream.frames or 2)
        )
    first, packets, start, is_clean = None, 0, None, True
    for packet in file.demux(stream):
        if packet.is_corrupt:
            raise ReadError(f"truncated or damaged video file: it breaks off at frame {packets + 1:,}")
        if first is None and (packet.size or packet.dts is None):
            first = next(iter(packet.decode()), None)
        if packet.size:
            packets += not packet.is_discard
            # A film that was cut out of another may start with frames that refer to lost ones.
            if start is None:
                start, is_clean = packet.pts or 0, packet.is_keyframe
            is_clean &= packet.pts is not None and packet.pts >= start
    if first is None or not packets:
        raise truncated("the video has no frame that can be decoded")
    if ends_in_zeros and packets < (stream.frames or packets + 1):
        raise truncated("the video ends in nothing but zeros, as an unfinished copy does")
    is_plain = container in ("mov", "matroska") and is_clean and not first.interlaced_frame
    parts = first.format.components
    has_alpha = any(part.is_alpha for part in parts) and not first.format.has_palette
    is_grey = len(parts) == 1 and not first.format.has_palette
    return _Film(
        first.height,
        first.width,
        channels=4 if has_alpha else 1 if is_grey else 3,
        bits=min(max(8, *(part.bits for part in parts)), 16),
        orientation=_orientation(first),
        packets=packets,
        has_frame_for_each_packet=(is_plain and codec.codec.canonical_name in _ONE_FRAME_A_PACKET)
        or (codec.codec.intra_only and not first.interlaced_frame),
    )


def _orientation(frame: Any) -> int:
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return 1
    turn = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]]
    return _ORIENTATIONS.get(tuple(np.sign(turn).tolist()), 1)  # type: ignore[arg-type]


def _picture(film: _Film, samples: np.ndarray, count: int) -> Picture:
    if 8 < film.bits < 16:  # FFmpeg has stretched them to 16 bits.
        samples >>= 16 - film.bits
    return to_picture(
        samples,
        alpha=film.channels == 4,
        rgb=film.channels > 1,
        orientation=film.orientation,
        peak=2**film.bits - 1,
        depth=1 if count > 1 else None,
    )


class _Frames:
    """The frames of a film. A read goes on from where the last one ended, or else from the start."""

    def __init__(
        self,
        open_file: Callable[[], AbstractContextManager[IO[bytes]]],
        keywords: dict[str, Any],
        film: _Film,
    ) -> None:
        self._start, self._film = partial(_decode, open_file, keywords, film.pixel_format), film
        self._frames, self._position = self._start(), 0
        self._lock = threading.Lock()

    def take(self, first: int, last: int) -> np.ndarray:
        """These frames as (N, H, W, C), or as many of them as there are."""
        film, n_taken = self._film, 0
        out = np.empty(
            (last - first, film.height, film.width, film.channels), "u1" if film.bits == 8 else "u2"
        )
        with self._lock:
            if first < self._position:
                self.close()
                self._frames, self._position = self._start(), 0
            skipped, self._position = first - self._position, last + 1  # After an error, it starts anew.
            for frame in islice(self._frames, skipped, skipped + len(out)):
                if frame.shape[:2] != out.shape[1:3]:
                    raise unsupported("video", f"its size changes by frame {first + n_taken + 1:,}; split it")
                out[n_taken] = frame.reshape(out.shape[1:])
                n_taken += 1
            self._position = first + n_taken
        return out[:n_taken]

    def close(self) -> None:
        self._frames.close()


def _decode(
    open_file: Callable[[], AbstractContextManager[IO[bytes]]], keywords: dict[str, Any], pixel_format: str
) -> Generator[np.ndarray, None, None]:
    import imageio.v3

    # Given a name, imageio would take some for a camera, an address or a place in an archive.
    with open_file() as file:
        # The plugin closes itself when it is dropped. Closing it here too would collect all garbage twice,
        # which takes longer than decoding a short clip.
        yield from imageio.v3.imopen(file, "r", plugin="pyav", **keywords).iter(
            format=pixel_format, thread_type="AUTO"
        )
