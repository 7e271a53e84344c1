"""GIF, WebP, AVIF, older formats, and rare forms of PNG and BMP, by Pillow. An animation is a stack."""

from importlib import import_module

import numpy as np
from PIL import Image

from ...picture import Picture
from ..pixels import exif_orientation, finish, one_frame
from ..source import ReadError, Source, truncated
from . import identify
from .pillow_limit import opened

# Pillow's plugin, and the most pixels that a byte holds. WebP and AVIF decoders notice missing data.
_PLUGINS = {"GIF": ("Gif", 4096), "WebP": ("WebP", None), "AVIF": ("Avif", None)}
_PLUGINS |= {"QOI": ("Qoi", 64), "PCX": ("Pcx", 256), "Sun raster": ("Sun", 1024), "TGA": ("Tga", 1024)}


def read(source: Source) -> Picture:
    kind = identify(source.head)
    assert kind is not None
    name, per_byte = _PLUGINS[kind.name]
    plugin = import_module(f"PIL.{name}ImagePlugin")
    if not getattr(plugin, "SUPPORTED", True):
        raise ReadError(f"this build of Pillow cannot read {kind.name}")
    data = source.data()
    with opened(getattr(plugin, f"{name}ImageFile"), source, per_byte) as image:
        if name == "Gif" and data.rfind(b"\0;", -16) < 0 and not data.rstrip(b"\0").endswith(b"\0;"):
            raise truncated("the GIF has no end mark")  # Pillow would return the frames before the cut
        if name == "Pcx" and image.mode in ("L", "P") and data[3] == 8 and data[-769:-768] != b"\x0c":
            raise truncated("the PCX has no palette at its end")  # Pillow would show the indices as grey
        return frames(source, image, exif_orientation(image.info.get("exif")))


def frames(source: Source, image: Image.Image, orientation: int) -> Picture:
    """Decode every frame of an opened image."""
    # An animated PNG may start with a still for viewers that cannot play it.
    numbers = range(int(image.info.get("default_image", 0)), getattr(image, "n_frames", 1))
    source.admit(image.height, image.width, len(numbers))
    if len(numbers) == 1 and (image.mode in ("L", "I;16") or (source.indices and image.mode == "P")):
        mode = image.mode if source.indices or not image.has_transparency_data else "LA"
    else:
        mode = "RGBA" if len(numbers) > 1 or image.has_transparency_data else "RGB"
    decoded = []
    for number in numbers:
        image.seek(number)
        decoded.append(one_frame(np.asarray(image if image.mode == mode else image.convert(mode))))
    samples = decoded[0] if len(decoded) == 1 else np.concatenate(decoded)
    return finish(samples, alpha=mode.endswith("A"), orientation=orientation)
