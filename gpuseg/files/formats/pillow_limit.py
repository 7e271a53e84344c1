"""Open a file with one of Pillow's plugins, under the caller's pixel limit instead of Pillow's.

Pillow's limit, `Image.MAX_IMAGE_PIXELS`, is global to the process, so changing it even briefly would affect
other threads. The plugins check it themselves and have no option to skip that. So each plugin is subclassed,
with copies of the methods that check it. In the copies, the global name `Image` refers to a proxy that calls
gpuseg's check. Pillow itself is not modified.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from types import FunctionType
from typing import Any

from PIL import Image

from ..open_file import OpenFile

_LIMIT_NAMES = {"_decompression_bomb_check", "MAX_IMAGE_PIXELS"}
# The file that this thread is reading, and its format's highest compression in pixels per byte.
_reading: ContextVar[tuple[OpenFile, float | None]] = ContextVar("reading")


class _ImageModuleProxy:
    """Behaves like the module `PIL.Image`, except for the pixel limit."""

    MAX_IMAGE_PIXELS = None

    def __getattr__(self, name: str) -> Any:
        return getattr(Image, name)

    def _decompression_bomb_check(self, size: tuple[int, int], **_: Any) -> None:
        # A plugin calls this just before it allocates, for example when a GIF's frame enlarges the canvas.
        source, pixels_per_byte = _reading.get()
        source.check_size(max(size[1], 1), max(size[0], 1), pixels_per_byte=pixels_per_byte)


def _crop(self: Image.Image, core: Any, box: tuple[int, int, int, int]) -> Any:
    """Replaces `Image._crop`, which checks Pillow's limit too and runs for each frame of an animation."""
    _ImageModuleProxy()._decompression_bomb_check((box[2] - box[0], box[3] - box[1]))
    return core.crop(box)


@cache
def _with_own_limit(plugin: type) -> type:
    """A subclass of the plugin's image class, whose methods check gpuseg's limit instead of Pillow's."""
    methods: dict[str, Any] = {"_crop": _crop}
    for name, method in vars(plugin).items():
        if isinstance(method, FunctionType) and _LIMIT_NAMES.intersection(method.__code__.co_names):
            names = method.__globals__ | {"Image": _ImageModuleProxy()}
            methods[name] = FunctionType(
                method.__code__, names, name, method.__defaults__, method.__closure__
            )
            methods[name].__kwdefaults__ = method.__kwdefaults__
    return type(plugin.__name__, (plugin,), methods)


@contextmanager
def open_with_own_limit(
    plugin: type, source: OpenFile, pixels_per_byte: float | None = None
) -> Iterator[Any]:
    """Yield the opened image, after checking its size. `pixels_per_byte` is as for `check_size`."""
    token = _reading.set((source, pixels_per_byte))
    try:
        image = _with_own_limit(plugin)(io.BytesIO(source.data()))
        source.check_size(image.height, image.width, pixels_per_byte=pixels_per_byte)
        yield image
    finally:
        _reading.reset(token)
