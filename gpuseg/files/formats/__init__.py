"""The table of image formats, and how each is recognised from the start of a file.

To add a format, write a module here with `read(source: OpenFile) -> Picture`, and give it a row in `FORMATS`.
The function must call `source.check_size` before it decodes, and ends with `pixels.to_picture`. The module is
imported on first use.
"""

import re
from typing import NamedTuple

from .. import gzip_stream


class Format(NamedTuple):
    name: str
    module: str  # in this package
    suffixes: str  # separated by spaces
    signature: bytes  # a regular expression for the start of the file
    distinctive: bool = True  # False if other kinds of file often match the signature too


# So many bytes from the start of a file are enough to identify its format, even if it is gzipped.
SNIFF_BYTES = 1024

# The signatures are the size of the header, in either byte order, and the mark of a single file.
NIFTI = Format("NIfTI", "nifti", ".nii .nii.gz", rb"(\x5c\x01\0\0|\0\0\x01\x5c).{340}n\+1\0|.{4}n\+2\0")
ND2 = Format("ND2", "nd2", ".nd2", rb"\xda\xce\xbe\x0a")
# The suffixes and the signature of each container, by the name of FFmpeg's demuxer.
VIDEO_CONTAINERS = {
    "mov": (".mp4 .m4v .mov .3gp", rb".{4}(ftyp|moov|mdat)|\0\0.{2}(wide|free|skip)"),
    "matroska": (".mkv .webm", rb"\x1a\x45\xdf\xa3"),
    "avi": (".avi", rb"RIFF.{4}AVI "),
    "mpegts": (".mts .m2ts", rb"(G.{187}){4}|(.{4}G.{187}){4}"),
    "mpeg": (".mpg .mpeg", rb"\0\0\x01\xba"),
    "asf": (".wmv", rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11"),
    "flv": (".flv", rb"FLV\x01"),
    "ogg": (".ogv", rb"OggS\0"),
    "mxf": (".mxf", rb"\x06\x0e\x2b\x34\x02\x05\x01\x01"),
}

# The first match wins. DICOM comes first because its 128-byte preamble may hold anything, even a TIFF header.
FORMATS = (
    Format("DICOM", "dicom", ".dcm .dicom .ima", rb".{128}DICM|[\x02\x08]\0.\0([A-Z]{2}|.\0\0\0)"),
    Format("PNG", "png", ".png .apng", rb"\x89PNG"),
    Format("JPEG", "jpeg", ".jpg .jpeg .jpe .jfif .mpo", rb"\xff\xd8\xff"),
    Format("TIFF", "tiff", ".tif .tiff .btf .tf8 .lsm .stk", rb"II[*+]\0|MM\0[*+]"),
    Format("PDF", "pdf", ".pdf", rb"(\xef\xbb\xbf)?\s*%PDF-"),
    Format("Netpbm", "netpbm", ".pgm .ppm .pbm .pnm .pam .pfm", rb"P[1-6fF]\s+(#|\d+\s+[\d#])|P7\s+[#WHDMT]"),
    Format("NumPy", "npy", ".npy", rb"\x93NUMPY"),
    NIFTI,
    Format("CZI", "czi", ".czi", rb"ZISRAWFILE"),
    ND2,
    # A .lifext holds the previews of a LIF. It starts alike, but with <LMSDataContainerEnhancedHeader.
    Format("LIF", "lif", ".lif", rb"\x70\0\0\0.{4}\x2a.{4}<\0(?!.{32}E\0n\0h\0)"),
    Format("BMP", "bmp", ".bmp", rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0"),
    Format("GIF", "pillow", ".gif", rb"GIF8[79]a"),
    Format("WebP", "pillow", ".webp", rb"RIFF.{4}WEBP"),
    Format("JPEG 2000", "jpeg2000", ".jp2 .j2k .j2c .jpx .jpf", rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51"),
    Format("AVIF", "pillow", ".avif", rb".{4}ftyp(avi[fs]|m[is]f1.{4,20}avi[fs])"),
    Format("HEIC", "heif", ".heic .heif .hif", rb".{4}ftyp(hei[cxms]|hev[cxms]|m[is]f1)"),
    Format("JPEG XL", "jpegxl", ".jxl", rb"\0\0\0\x0cJXL "),
    Format("JPEG XL", "jpegxl", "", rb"\xff\x0a", distinctive=False),
    Format("Photoshop", "psd", ".psd", rb"8BPS\0\x01"),
    Format("QOI", "pillow", ".qoi", rb"qoif.{8}[\x03\x04]"),
    Format("PCX", "pillow", ".pcx", rb"\x0a[\0\x02\x03\x05]\x01[\x01\x08]", distinctive=False),
    Format("Sun raster", "pillow", ".ras", rb"\x59\xa6\x6a\x95"),
    # These come after AVIF and HEIC, which start as MP4 does. Sound files start as all of them do.
    *(Format("video", "video", *each, distinctive=False) for each in VIDEO_CONTAINERS.values()),
    Format("TGA", "pillow", ".tga", rb".[\0\x01][\x01-\x03\x09-\x0b].{13}[\x01\x08\x10\x18\x20]", False),
    Format("PDF", "pdf", "", rb".{1,1000}%PDF-\d", distinctive=False),  # Viewers skip junk before the header.
)

# Image formats that gpuseg cannot read. A folder search still lists such files, so that each is reported as a
# failure instead of being skipped silently.
CAMERA_RAW = "camera raw"
UNSUPPORTED_SUFFIXES = {
    suffix: name
    for name, suffixes in {
        CAMERA_RAW: ".3fr .arw .cr2 .cr3 .crw .dng .erf .iiq .kdc .mrw .nef .nrw .orf .pef .raf .rw2 .rwl"
        " .sr2 .srf .srw .x3f",
        "headerless or camera raw": ".raw",
        "large Photoshop": ".psb",
        "GIMP": ".xcf",
        "OpenEXR": ".exr",
        "Radiance, ENVI or Analyze": ".hdr",
        "JPEG XR": ".jxr .wdp",
        "JPEG-LS": ".jls",
        "DirectDraw": ".dds",
        "SGI": ".sgi",
        "FITS": ".fits .fts",
        "NRRD": ".nrrd",
        "MetaImage": ".mha .mhd",
        "MRC": ".mrc",
        "proprietary microscope": ".dm3 .dm4 .ims .mrxs .oib .oir .zvi",
    }.items()
    for suffix in suffixes.split()
}

_SIGNATURES = [(re.compile(each.signature, re.DOTALL).match, each) for each in FORMATS]


def identify(head: bytes) -> Format | None:
    """The format of a file that starts with `head`."""
    if head.startswith(gzip_stream.SIGNATURE):
        inner = gzip_stream.inflate_start(head, SNIFF_BYTES)
        if re.match(NIFTI.signature, inner, re.DOTALL):  # No other format is read through gzip.
            return NIFTI
    for matches, each in _SIGNATURES:
        if matches(head):
            return each
    return None
