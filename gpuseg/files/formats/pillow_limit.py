"""Open a file with one of Pillow's plugins, under the caller's pixel limit rather than Pillow's.

Pillow's limit belongs to the whole process, so it is not ours to change, even for a moment. Its plugins apply
it themselves, and offer no way out. A subclass therefore gets copies of the methods that do so, in which the
name `Image` leads to our own check. Nothing of Pillow's is altered.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from types import FunctionType
from typing import Any

from PIL import Image

from ..source import Source

_LIMIT_NAMES = {"_decompression_bomb_check", "MAX_IMAGE_PIXELS"}
_reading: ContextVar[tuple[Source, float | None]] = ContextVar("reading")


class _OwnLimit:
    """Stands for the module `PIL.Image`."""

    MAX_IMAGE_PIXELS = None

    def __getattr__(self, name: str) -> Any:
        return getattr(Image, name)

    def _decompression_bomb_check(self, size: tuple[int, int], **_: Any) -> None:
        # A plugin asks just before it allocates, as when a GIF's frame enlarges the canvas.
        source, per_byte = _reading.get()
        source.admit(max(size[1], 1), max(size[0], 1), per_byte=per_byte)


def _crop(self: Image.Image, core: Any, box: tuple[int, int, int, int]) -> Any:
    """Animations crop each frame, and `Image` applies the limit to that too."""
    _OwnLimit()._decompression_bomb_check((box[2] - box[0], box[3] - box[1]))
    return core.crop(box)


@cache
def _with_own_limit(plugin: type) -> type:
    methods: dict[str, Any] = {"_crop": _crop}
    for name, method in vars(plugin).items():
        if isinstance(method, FunctionType) and _LIMIT_NAMES.intersection(method.__code__.co_names):
            names = method.__globals__ | {"Image": _OwnLimit()}
            methods[name] = FunctionType(
                method.__code__, names, name, method.__defaults__, method.__closure__
            )
            methods[name].__kwdefaults__ = method.__kwdefaults__
    return type(plugin.__name__, (plugin,), methods)


@contextmanager
def opened(plugin: type, source: Source, per_byte: float | None = None) -> Iterator[Any]:
    """The image, whose size has been admitted. `per_byte` is as for `Source.admit`."""
    token = _reading.set((source, per_byte))
    try:
        image = _with_own_limit(plugin)(io.BytesIO(source.data()))
        source.admit(image.height, image.width, per_byte=per_byte)
        yield image
    finally:
        _reading.reset(token)
