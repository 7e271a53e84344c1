"""Read GIF, WebP, AVIF, older formats, and rare kinds of PNG and BMP with Pillow. An animation is a stack."""

from importlib import import_module

import numpy as np
from PIL import Image

from ...picture import Picture
from ..errors import ReadError, truncated
from ..open_file import OpenFile
from ..pixels import one_frame, read_exif, to_picture
from ..resolution import Dpi
from . import identify
from .pillow_limit import open_with_own_limit

# For each format, the name of Pillow's plugin and the highest compression in pixels per byte. WebP and AVIF
# need no such bound, because their decoders fail on missing data.
_PLUGINS = {"GIF": ("Gif", 4096), "WebP": ("WebP", None), "AVIF": ("Avif", None)}
_PLUGINS |= {"QOI": ("Qoi", 64), "PCX": ("Pcx", 256), "Sun raster": ("Sun", 1024), "TGA": ("Tga", 1024)}


def read(source: OpenFile) -> Picture:
    kind = identify(source.head)
    assert kind is not None
    name, pixels_per_byte = _PLUGINS[kind.name]
    plugin = import_module(f"PIL.{name}ImagePlugin")
    if not getattr(plugin, "SUPPORTED", True):
        raise ReadError(f"this build of Pillow cannot read {kind.name}")
    data = source.data()
    with open_with_own_limit(getattr(plugin, f"{name}ImageFile"), source, pixels_per_byte) as image:
        if name == "Gif" and data.rfind(b"\0;", -16) < 0 and not data.rstrip(b"\0").endswith(b"\0;"):
            # Pillow would silently return only the frames that are complete.
            raise truncated("the GIF has no end mark")
        if name == "Pcx" and image.mode in ("L", "P") and data[3] == 8 and data[-769:-768] != b"\x0c":
            # Pillow would silently return the palette indices as grey levels.
            raise truncated("the PCX has no palette at its end")
        return read_frames(source, image, *read_exif(image.info.get("exif")))


def read_frames(
    source: OpenFile,
    image: Image.Image,
    orientation: int,
    dpi: Dpi | None,
    pixel_size: tuple[float, float] | None = None,
) -> Picture:
    """Decode every frame of an opened image."""
    # An animated PNG may start with a still image for viewers that cannot play it. That one is skipped.
    numbers = range(int(image.info.get("default_image", 0)), getattr(image, "n_frames", 1))
    source.check_size(image.height, image.width, len(numbers))
    if len(numbers) == 1 and (image.mode in ("L", "I;16") or (source.indices and image.mode == "P")):
        mode = image.mode if source.indices or not image.has_transparency_data else "LA"
    else:
        mode = "RGBA" if len(numbers) > 1 or image.has_transparency_data else "RGB"
    decoded = []
    for number in numbers:
        image.seek(number)
        decoded.append(one_frame(np.asarray(image if image.mode == mode else image.convert(mode))))
    samples = decoded[0] if len(decoded) == 1 else np.concatenate(decoded)
    return to_picture(
        samples, alpha=mode.endswith("A"), orientation=orientation, dpi=dpi, pixel_size=pixel_size
    )
