"""PBM, PGM, PPM, PAM and PFM, by netpbmfile, which leaves the samples unscaled."""

from netpbmfile import NetpbmFile

from ...picture import Picture
from ..pixels import finish
from ..source import Source, truncated


def read(source: Source) -> Picture:
    with NetpbmFile(source.stream()) as file:  # type: ignore[arg-type]
        source.admit(file.height, file.width, file.frames, file.depth, per_byte=8)
        if file.magicnumber in ("P5", "P6", "P7"):
            needed = file.dataoffset + file.height * file.width * file.depth * file.dtype.itemsize
            if source.size < needed:
                raise truncated(f"it holds {source.size:,} of {needed:,} bytes")
        # Later images of a file have headers of their own, which netpbmfile would take for pixels.
        samples = file.asarray().reshape(-1, file.height, file.width, file.depth)[:1]
    if file.magicnumber in ("P1", "P4"):
        return finish(~samples)  # a set bit is black
    if samples.dtype.kind == "f":
        return finish(samples[:, ::-1], alpha=file.depth == 4)  # rows run upwards
    return finish(samples, alpha=file.tupltype.endswith("_ALPHA"), peak=file.maxval)
