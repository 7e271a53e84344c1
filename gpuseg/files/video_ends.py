"""Tell from its container whether a video breaks off early. FFmpeg would just play what there is."""

import re
import struct
from collections.abc import Callable
from typing import IO

_ASF_PROPERTIES = re.compile(
    re.escape(bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")) + b".{24}(.{8})", re.S
)
_FLV_SIZE = re.compile(rb"\0\x08filesize\0(.{8})", re.S)
_MAX_OGG_PAGE = 65_307


def declared_size(container: str, file: IO[bytes], size: int) -> int:
    """The least length that the file's own structure asks for; 0 if it does not say, as in a live stream."""
    return _MEASURES[container](file, size) if container in _MEASURES else 0


def ends_in_zeros(file: IO[bytes], size: int) -> bool:
    """So does a download for which the room was reserved, but which was not finished."""
    return size > 1024 and not _at(file, size - 1024, 1024).strip(b"\0")


def _at(file: IO[bytes], offset: int, count: int) -> bytes:
    file.seek(offset)
    return file.read(count)


def _boxes(file: IO[bytes], size: int) -> int:
    """Phones append data of their own, so only the boxes of the film itself count."""
    offset = end = 0
    while offset + 8 <= size:
        length, name, long_length = struct.unpack(">I4sQ", _at(file, offset, 16).ljust(16, b"\0"))
        length = long_length if length == 1 else length
        if length < 8:
            break
        offset += length
        if name in (b"mdat", b"moov", b"moof"):
            end = offset + (name == b"moof")  # The samples of a fragment follow it.
    return end


def _riff_chunks(file: IO[bytes], size: int) -> int:
    offset = end = 0
    while len(header := _at(file, offset, 8)) == 8 and header.startswith(b"RIFF"):
        if (length := int.from_bytes(header[4:], "little")) in (0, 0xFFFFFFFF):
            break
        end = offset + 8 + length
        offset = end + length % 2
    return end


def _ebml_elements(file: IO[bytes], size: int) -> int:
    """An element of unknown length, as a browser records it, ends with the last of its children."""
    offset = 0
    while (header := _at(file, offset, 12)) and header[0] >= 0x10:
        start = 9 - header[0].bit_length()
        if len(header) <= start or len(header) < (stop := start + 9 - header[start].bit_length()):
            return size + 1
        unknown = (1 << 7 * (stop - start)) - 1
        length = int.from_bytes(header[start:stop]) & unknown
        offset += stop + (0 if length == unknown else length)
        if header.startswith(b"\x18\x53\x80\x67") and length != unknown:  # The segment holds all the rest.
            break
    return offset


def _transport_packets(file: IO[bytes], size: int) -> int:
    packet = 188 if _at(file, 0, 565)[::188] == b"GGGG" else 192
    return size + -size % packet


def _asf_header(file: IO[bytes], size: int) -> int:
    found = _ASF_PROPERTIES.search(_at(file, 0, 1 << 16))
    return int.from_bytes(found[1], "little") if found else 0


def _flv_header(file: IO[bytes], size: int) -> int:
    found = _FLV_SIZE.search(_at(file, 0, 1 << 12))
    return int(struct.unpack(">d", found[1])[0]) if found else 0


def _ogg_pages(file: IO[bytes], size: int) -> int:
    """The last page is whole, and is flagged as the end of its stream."""
    tail = _at(file, max(size - _MAX_OGG_PAGE, 0), _MAX_OGG_PAGE)
    page = tail[max(tail.rfind(b"OggS\0"), 0) :]
    is_whole = len(page) > 26 and page[5] & 4 and len(page) >= 27 + page[26] + sum(page[27 : 27 + page[26]])
    return size + (not is_whole)


_MEASURES: dict[str, Callable[[IO[bytes], int], int]] = {
    "mov": _boxes,
    "avi": _riff_chunks,
    "matroska": _ebml_elements,
    "mpegts": _transport_packets,
    "asf": _asf_header,
    "flv": _flv_header,
    "ogg": _ogg_pages,
}
