"""A file in a form that is not decoded is not called damaged."""

import struct

import imagecodecs
import numpy as np
import pytest
import tifffile

from gpuseg.files import ReadError, read


@pytest.mark.parametrize("tag, value", [("Compression", tifffile.COMPRESSION.JBIG), ("BitsPerSample", 24)])
def test_tiff(path, grey, tag, value):
    tifffile.imwrite(path, grey.astype(np.int32))
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags[tag].overwrite(value)
    with pytest.raises(ReadError, match=r"^unsupported kind of TIFF file"):
        read(path)


FORMS = {
    "JPEG-LS": imagecodecs.jpegls_encode,
    "hierarchical JPEG": lambda grey: imagecodecs.jpeg8_encode(grey).replace(b"\xff\xc0", b"\xff\xc5", 1),
    "five components": lambda grey: imagecodecs.jpeg2k_encode(np.dstack([grey] * 5), planar=False),
    "CgBI": lambda grey: imagecodecs.png_encode(grey).replace(b"IHDR", b"CgBI"),
    "zipped Photoshop": lambda grey: b"8BPS" + struct.pack(">H6xHIIHH12xH48x", 1, 3, 4, 4, 8, 3, 2),
}


@pytest.mark.parametrize("form", FORMS)
def test_other_formats(path, grey, form):
    path.write_bytes(FORMS[form](grey))
    with pytest.raises(ReadError, match=r"^unsupported kind of"):
        read(path)
