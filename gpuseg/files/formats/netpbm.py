"""Read PBM, PGM, PPM, PAM and PFM with netpbmfile, which does not rescale the samples."""

from netpbmfile import NetpbmFile

from ...picture import Picture
from ..errors import truncated
from ..open_file import OpenFile
from ..pixels import to_picture


def read(source: OpenFile) -> Picture:
    with NetpbmFile(source.stream()) as file:  # type: ignore[arg-type]
        source.check_size(file.height, file.width, file.frames, file.depth, pixels_per_byte=8)
        if file.magicnumber in ("P5", "P6", "P7"):
            needed = file.dataoffset + file.height * file.width * file.depth * file.dtype.itemsize
            if source.size < needed:
                raise truncated(f"it holds {source.size:,} of {needed:,} bytes")
        # Only the first image is kept. Later ones have headers of their own, which netpbmfile reads as
        # pixels.
        samples = file.asarray().reshape(-1, file.height, file.width, file.depth)[:1]
    if file.magicnumber in ("P1", "P4"):
        return to_picture(~samples)  # In PBM, 1 is black.
    if samples.dtype.kind == "f":
        return to_picture(samples[:, ::-1], alpha=file.depth == 4)  # PFM stores the bottom row first.
    return to_picture(samples, alpha=file.tupltype.endswith("_ALPHA"), peak=file.maxval)
