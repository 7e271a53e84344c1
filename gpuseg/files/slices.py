"""Read the single-plane files that make one volume as one picture, in memory or on demand."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..backends import threads
from ..picture import Picture
from . import demand
from .errors import ReadError, TooLarge
from .open_file import MAX_PIXELS, Lazy, OpenFile
from .pixels import name_channels, to_picture
from .reading import read
from .zarr_folders import change_stamp


class Slices(NamedTuple):
    """The files of one volume, or of one for each time point."""

    paths: tuple[str, ...]  # by time, then by depth, then by channel
    label: str  # tells it from other volumes in its folder, and can be a file's name
    depth: int = 0  # the planes of each time point
    channels: int = 1  # the files of each plane
    plane_spacing: float | None = None
    dtype: str = ""  # the type that holds the values of all the files, if they rescale theirs differently
    error: str = ""  # why they make no volume; `paths` then has no order
    channel_names: tuple[str, ...] = ()  # if the names of the files give them
    series: str = ""  # of DICOM files: the same for all parts of one series


def read_slices(slices: Slices, *, max_pixels: int = MAX_PIXELS, lazy: Lazy = False) -> Picture:
    """As `read`. A `ReadError` names the file that is at fault."""
    if slices.error:
        raise ReadError(slices.error)
    reader = _SliceReader(slices, max_pixels)
    frames, height, width, channels = reader.shape
    # The first file stands for them all, in the checks of size.
    source = OpenFile(slices.paths[0], None, max_pixels, False, lazy)
    if not demand.is_wanted(source, *reader.shape) or frames == 1:
        source.check_size(height, width, frames, channels)
        return replace(reader.read(slice(0, frames)), **reader.metadata)
    source.check_size(height, width, frames, channels, limit=demand.pixel_limit(source))
    # A block has a slice for each thread to decode. Any slice may turn out to have invalid pixels.
    chunk = min(threads.count(), max(1, demand.LONG_STACK // (height * width))), height, width
    stored = demand.StoredImage("slice", reader.shape, chunk, reader.read, has_invalid=True)
    return replace(demand.BlockReader(stored).picture(), **reader.metadata)


def read_file_or_slices(
    path: str | os.PathLike[str], slices: Slices | None, *, max_pixels: int, lazy: Lazy = False
) -> Picture:
    """The `slices` if there are any, and otherwise the file at `path`."""
    if slices:
        return read_slices(slices, max_pixels=max_pixels, lazy=lazy)
    return read(path, max_pixels=max_pixels, lazy=lazy)


class _SliceReader:
    """Decodes slices on several threads, and checks that each is like the *model*, which is one of them."""

    def __init__(self, slices: Slices, max_pixels: int) -> None:
        self._slices, self._max_pixels = slices, max_pixels
        self._stamps = [change_stamp(path) for path in slices.paths]
        self._model_index, self._model = self._find_model()
        model = self._model
        self._file_channels = 1 if model.channel_axis is None else model.pixels.shape[-1]
        if slices.channels > 1 and self._file_channels > 1:
            raise ReadError(
                f"the name of {self._name(self._model_index)} gives a channel, but the file has "
                f"{self._file_channels} of its own: save the slices as grey, or give those of one channel"
            )
        self.shape = (
            len(slices.paths) // slices.channels,
            model.shape[0],
            model.shape[1],
            slices.channels * self._file_channels,
        )
        self.metadata: dict[str, Any] = {
            "peak": None if slices.dtype else model.peak,
            "pixel_size": model.pixel_size,
            "dpi": model.dpi,
            "saved_as_rgb": model.saved_as_rgb and slices.channels == 1,
            "orientation": model.orientation,
            "channel_names": self._channel_names(),
            "depth": slices.depth,
            "plane_spacing": (slices.plane_spacing or model.plane_spacing) if slices.depth > 1 else None,
        }

    def _name(self, index: int) -> str:
        return os.path.basename(self._slices.paths[index])

    def _channel_names(self) -> tuple[str, ...] | None:
        if (count := self._slices.channels) == 1:
            return self._model.channel_names
        if self._slices.channel_names:
            return name_channels(count, self._slices.channel_names)
        return name_channels(count, [(self._decode(i).channel_names or ("",))[0] for i in range(count)])

    def _decode(self, index: int) -> Picture:
        path, name = self._slices.paths[index], self._name(index)
        try:
            picture = read(path, max_pixels=self._max_pixels)
        except TooLarge as error:
            raise TooLarge(f"the slice {name} is {error}") from error
        except (ReadError, OSError) as error:
            cause = getattr(error, "strerror", None) or error
            raise ReadError(f"cannot read the slice {name}: {cause}") from error
        if change_stamp(path) != self._stamps[index]:
            raise ReadError(f"the slice {name} changed while the volume was being read")
        if picture.is_stack:
            raise ReadError(f"the slice {name} holds {picture.shape[0]} planes")
        return picture

    def _decode_each(self, indices: range, use: Callable[[int, Picture], None]) -> None:
        threads.for_each(lambda index: use(index, self._decode(index)), indices)

    def _find_model(self) -> tuple[int, Picture]:
        """The first slice that is not grey saved as RGB, as the blank slices of a colour volume are."""
        first, count = self._decode(0), len(self._slices.paths)
        found: dict[int, Picture] = {} if first.saved_as_rgb else {0: first}

        def note(index: int, picture: Picture) -> None:
            if not picture.saved_as_rgb:
                found[index] = picture

        for start in range(1, count, step := 4 * threads.count()):
            if not found:
                self._decode_each(range(start, min(start + step, count)), note)
        index = min(found, default=0)
        return index, found.get(index, first)

    def _check(self, index: int, picture: Picture) -> None:
        model = self._model
        is_blank_colour = picture.saved_as_rgb and self._file_channels == 3
        same_shape = picture.pixels.shape == (model.shape if is_blank_colour else model.pixels.shape)
        same_type = self._slices.dtype or picture.pixels.dtype == model.pixels.dtype
        sizes = picture.pixel_size, model.pixel_size
        if not (same_shape and same_type):
            own, usual = _describe(picture), _describe(model)
        elif sizes[0] and sizes[1] and not np.allclose(sizes[0], sizes[1], rtol=1e-3, atol=0):
            own, usual = (f"in pixels of {width:g} x {height:g} mm" for height, width in filter(None, sizes))
        else:
            return
        raise ReadError(
            f"slices differ: {self._name(index)} is {own}, but {self._name(self._model_index)} is {usual}"
        )

    def read(self, frames: slice, *window: slice) -> Picture:
        """These planes. A slice is decoded whole, so a block's `window` is always all of it."""
        files_per_plane, shape = self._slices.channels, (frames.stop - frames.start, *self.shape[1:])
        samples = np.empty(shape, self._slices.dtype or self._model.pixels.dtype)
        masks: dict[str, dict[int, np.ndarray]] = {"valid": {}, "solid": {}}

        def store(index: int, picture: Picture) -> None:
            self._check(index, picture)
            plane, channel = divmod(index - frames.start * files_per_plane, files_per_plane)
            values = picture.pixels.reshape(*shape[1:3], -1)
            samples[plane, ..., channel : channel + self._file_channels] = values
            for field, by_file in masks.items():
                if (mask := getattr(picture, field)) is not None:
                    by_file[plane * files_per_plane + channel] = mask

        def joined(by_file: dict[int, np.ndarray]) -> np.ndarray | None:
            if not by_file:
                return None
            whole = np.ones(shape[:-1], bool)
            for index, mask in by_file.items():
                whole[index // files_per_plane] &= mask
            return whole[0] if len(whole) == 1 else whole

        self._decode_each(range(frames.start * files_per_plane, frames.stop * files_per_plane), store)
        picture = to_picture(samples, rgb=False)
        return replace(picture, valid=joined(masks["valid"]), solid=joined(masks["solid"]))


def _describe(picture: Picture) -> str:
    kind = "grey" if picture.channel_axis is None else f"{picture.pixels.shape[-1]}-channel"
    return f"{picture.shape[1]} x {picture.shape[0]} {kind} {picture.pixels.dtype}"
