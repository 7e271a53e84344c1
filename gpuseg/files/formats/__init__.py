"""The formats, and how each is recognised.

To add one, write a module here with `read(source: Source) -> Picture` and give it a row in `FORMATS`.
It calls `source.admit` before it decodes, and ends with `pixels.finish`. It is imported on first use.
"""

import re
from typing import NamedTuple


class Format(NamedTuple):
    name: str
    module: str
    suffixes: str
    signature: bytes  # a regular expression for the start of the file


SNIFF_BYTES = 256

# The first match wins. DICOM leads because its free preamble may be a TIFF header.
FORMATS = (
    Format("DICOM", "dicom", ".dcm .dicom .ima", rb".{128}DICM|[\x02\x08]\0.\0([A-Z]{2}|.\0\0\0)"),
    Format("PNG", "png", ".png .apng", rb"\x89PNG"),
    Format("JPEG", "jpeg", ".jpg .jpeg .jpe .jfif .mpo", rb"\xff\xd8\xff"),
    Format("TIFF", "tiff", ".tif .tiff .btf .tf8 .lsm .stk", rb"II[*+]\0|MM\0[*+]"),
    Format("Netpbm", "netpbm", ".pgm .ppm .pbm .pnm .pam .pfm", rb"P[1-6fF]\s+(#|\d+\s+[\d#])|P7\s+[#WHDMT]"),
    Format("NumPy", "npy", ".npy", rb"\x93NUMPY"),
    Format("BMP", "bmp", ".bmp", rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0"),
    Format("GIF", "pillow", ".gif", rb"GIF8[79]a"),
    Format("WebP", "pillow", ".webp", rb"RIFF.{4}WEBP"),
    Format("JPEG 2000", "jpeg2000", ".jp2 .j2k .j2c .jpx .jpf", rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51"),
    Format("AVIF", "pillow", ".avif", rb".{4}ftyp(avi[fs]|m[is]f1.{4,20}avi[fs])"),
    Format("HEIC", "heif", ".heic .heif .hif", rb".{4}ftyp(hei[cxms]|hev[cxms]|m[is]f1)"),
)

_SIGNATURES = [(re.compile(each.signature, re.DOTALL).match, each) for each in FORMATS]


def identify(head: bytes) -> Format | None:
    """The format of a file that starts with `head`."""
    for matches, each in _SIGNATURES:
        if matches(head):
            return each
    return None
