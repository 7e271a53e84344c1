"""Read one file of truth or scribbles. What its values mean is for `legend` to say, from the whole set."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ... import files
from ...files.writing import grey_ramp
from ...methods.learning.examples import MAX_CLASSES, UNSCORED
from ...picture import Picture
from ..inputs.truth import MaskReader, is_lossy, round_blurred_values
from .tool_formats import read_tool_labels

WHITE = 0xFFFFFF
BLACK_ON_TRANSPARENCY = 1 << 24  # in scribbles this is a class, unlike the transparency, whose colour is 0
MAX_VALUES = MAX_CLASSES + 1  # one more may mark pixels that are unlabelled, or not scored
_CHANNEL_WEIGHTS = np.array([1 << 16, 1 << 8, 1], np.int32)
_MIN_BLENDS = 3  # fewer colours that fill no region may be classes of thin things
# It names no value, so that the summary counts all the retouched masks in one line.
_GREYS_NOTE = "light greys and class numbers counted as object, and dark greys as background"
_MAX_HARD_LEVELS = 8  # a retouched mask with more grey levels than this was painted with a soft brush
_RAMP_TOLERANCE = 4  # an editor's colour management may shift a grey by so much


class LabelFile(NamedTuple):
    path: str
    run_folder: str = ""  # "masks" or "labels", if it is a retouched output of a run
    k: int = 2  # of that run's fit


@dataclass(frozen=True)
class Drawing:
    """The ways to read a file. Each array is ([N,] H, W), and negative where a pixel has no label."""

    values: np.ndarray  # as if the file stood alone
    colours: np.ndarray | None = None  # 0xRRGGBB; None unless it shows a few flat 8-bit colours or greys
    indices: np.ndarray | None = None  # if it has a palette
    names: tuple[str, ...] = ()  # of the values from 1, if it names its classes
    notes: tuple[str, ...] = ()
    is_rounded: bool = False  # whether `values` is a mask that was made from blurred values
    has_many_colours: bool = False  # whether `values` is a mask of more flat colours than classes can have
    unclear: str = ""  # why `values` must not be used, if the file makes sense only by its colours


def read_drawing(file: LabelFile, *, scribbles: bool, max_pixels: int) -> Drawing:
    if tool := read_tool_labels(file.path, max_pixels):
        return Drawing(tool.values, names=tool.names)
    shown = files.read(file.path, max_pixels=max_pixels)
    stored = files.read_indices(file.path, max_pixels=max_pixels)
    if shown.channel_axis is not None and shown.pixels.shape[-1] != 3:
        raise ValueError(f"it has {shown.pixels.shape[-1]} channels, but labels have one, or are RGB")
    if file.run_folder == "masks":
        return retouched_mask(shown)
    if file.run_folder == "labels":
        return _retouched_labels(shown, stored, file.k)
    if _is_photograph(shown):
        raise ValueError("it looks like a photograph; labels go on a layer of their own, saved without it")
    lossy = is_lossy(file.path)
    if scribbles and lossy:
        raise ValueError("it is a JPEG, which does not keep class numbers; export it as PNG or TIFF")
    has_palette = stored.shape == shown.shape and stored.dtype == shown.pixels.dtype == np.uint8
    has_palette = has_palette and not np.array_equal(stored, _opaque(shown, shown.pixels, shown.valid))
    colours = None if lossy else _flat_colours(shown, scribbles)
    indices = stored if has_palette else None
    if scribbles:
        if stored.shape == shown.shape:
            return Drawing(_opaque(shown, stored, shown.solid), colours, indices)
        unclear = f"it has over {MAX_CLASSES} colours, or they are not of 8 bits"
        return Drawing(stored.max(-1), colours, unclear=unclear)
    notes: list[str] = []
    try:
        values = MaskReader(max_pixels=max_pixels).read_values(file.path, notes)[0]
    except files.ReadError:
        raise
    except ValueError as error:
        return Drawing(np.zeros(shown.shape, np.uint8), colours, indices, unclear=str(error))
    is_rounded = any("rounded" in note for note in notes)
    if has_many_colours := colours is None and stored.shape != shown.shape and not is_rounded:
        notes.append("colours were not taken for classes, and all but black were foreground")
    values = _opaque(shown, values, shown.solid)
    return Drawing(values, colours, indices, (), tuple(notes), is_rounded, has_many_colours)


def _opaque(shown: Picture, values: np.ndarray, where: np.ndarray | None) -> np.ndarray:
    """The values, with or without channels, with 0 outside `where`."""
    if where is None:
        return values
    return values * (where if values.shape == shown.shape else where[..., None])


def _brightness(shown: Picture) -> np.ndarray:
    """The highest channel, and 0 where the picture is mostly transparent."""
    pixels = _opaque(shown, shown.pixels, shown.solid)
    return pixels if shown.channel_axis is None else pixels.max(-1)


def _is_photograph(shown: Picture) -> bool:
    """Whether it has many mid-tones that differ from their neighbours. Even a soft mask is mostly flat."""
    if shown.pixels.dtype != np.uint8:
        return False
    tones = _brightness(shown)
    busy = (tones[..., 1:] != tones[..., :-1]) & (tones[..., 1:] > 15) & (tones[..., 1:] < 240)
    return bool(np.count_nonzero(busy) > 0.3 * tones.size and len(np.unique(tones)) > 2 * MAX_VALUES)


def _flat_colours(shown: Picture, scribbles: bool) -> np.ndarray | None:
    """Each pixel's colour. Blends along smoothed edges have no label."""
    if shown.pixels.dtype != np.uint8:
        return None
    pixels = shown.pixels.astype(np.int32)
    colours = pixels * 0x010101 if shown.channel_axis is None else pixels @ _CHANNEL_WEIGHTS
    if shown.solid is not None:
        colours = np.where(scribbles & (colours == 0), BLACK_ON_TRANSPARENCY, colours) * shown.solid
    found, counts = count_values(colours)
    if scribbles and len(found) <= MAX_VALUES:
        return colours
    here = colours[..., :-1, :-1]
    inner, n_inner = count_values(here[(here == colours[..., 1:, :-1]) & (here == colours[..., :-1, 1:])])
    flat = inner[(n_inner > 8) & (4 * n_inner > counts[np.searchsorted(found, inner)])]
    if len(found) <= MAX_VALUES and (len(found) - len(flat) < _MIN_BLENDS or len(flat) < 2):
        return colours
    return np.where(np.isin(colours, flat), colours, UNSCORED) if len(flat) <= MAX_VALUES else None


def count_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, without negative ones and NaN, and how many pixels have each."""
    flat = values.ravel()
    # Labels come in long runs, so keeping one value from each leaves little to sort.
    starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1])[: len(flat)])
    found, which = np.unique(flat[starts], return_inverse=True)
    counts = np.bincount(which, np.diff(starts, append=len(flat)), len(found))
    return found[found >= 0], counts[found >= 0]


def retouched_mask(shown: Picture) -> Drawing:
    """A mask that was black and white before an editor saved it. Mid-grey is kept, to be left unscored."""
    values = _brightness(shown)
    top = np.nanmax(values)
    if values.dtype != np.uint8:
        white = 65535 if top > 4095 else 1 if top <= 1 else 255
        values = np.rint(np.nan_to_num(values * (255 / white)).clip(0, 255)).astype(np.uint8)
    if shown.channel_axis is not None:  # Whoever paints in a colour means the object.
        vivid = np.ptp(shown.pixels, axis=-1) > top / 3
        values = np.where(_opaque(shown, vivid, shown.solid), np.uint8(255), values)
    levels = count_values(values)[0]
    if len(levels) > _MAX_HARD_LEVELS and levels.max() > 127:
        return Drawing(round_blurred_values(values), notes=(_GREYS_NOTE,))
    meanings = np.zeros(256, np.uint8)
    meanings[127:129], meanings[129:] = 128, 255
    # Annotation tools paint class numbers, and never save them as RGB.
    if not shown.saved_as_rgb and shown.channel_axis is None and 0 in levels:
        meanings[1 : MAX_CLASSES if levels.max() > 128 else 127] = 255
    has_greys = not {0, 127, 128, 255}.issuperset(levels.tolist())
    return Drawing(meanings[values], notes=(_GREYS_NOTE,) * has_greys)


def _retouched_labels(shown: Picture, stored: np.ndarray, k: int) -> Drawing:
    """Labels that had a palette of `k` greys. An editor may have kept the indices, or only the greys."""
    if shown.channel_axis is None and shown.pixels.dtype == np.uint8 and shown.pixels.max() >= MAX_CLASSES:
        distances = abs(np.arange(256)[:, None] - grey_ramp(k)[:k].astype(int))
        labels = np.where(distances.min(1) <= _RAMP_TOLERANCE, distances.argmin(1), UNSCORED)
        values = labels.astype(np.int16)[_brightness(shown)]
        note = f"greys other than those of its {k} labels were not scored"
        return Drawing(values, notes=(note,) * bool((values < 0).any()))
    if stored.shape != shown.shape:
        raise ValueError("it has colours; paint the labels with the greys that they had")
    return Drawing(stored)
