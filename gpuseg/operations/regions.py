"""`regions`: a table of the objects in masks."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..backends import backend_named, backend_of, threads
from ..core.batch import Batch
from ..core.channel_axes import declared_axis
from ..core.inputs import as_array, as_batch, is_list
from ..core.result import Segmentation, batch_of
from .cleaning import as_mask

Table = dict[str, np.ndarray]
COLOURS = ("mean_red", "mean_green", "mean_blue")
_CHUNK = 1 << 19
_FAR_OUTSIDE = -(1 << 31)  # the end of a row that an object skips, which its hull then passes over

# What a border pixel adds to a perimeter, by its border neighbours at [sides, corners]; as in scikit-image.
_LENGTHS = np.zeros((5, 5))
_LENGTHS[2:4, :3], _LENGTHS[0, 2], _LENGTHS[1, 3], _LENGTHS[1, 1:3] = 1, 2**0.5, 2**0.5, (1 + 2**0.5) / 2


def regions(masks: Any, images: Any = None) -> Table:
    """Measure each object of each mask, as scikit-image's `regionprops` does. Corners join pixels.

    Parameters
    ----------
    masks : array (..., H, W), `Segmentation`, or list of them.
        An array with several whole values besides 0 is a label image: each value in a plane is one object,
        whether or not its pixels touch each other or those of another.
    images : for the means: arrays or `Picture`s of the masks' shape, perhaps with channels last.
        By default those of a `Segmentation`.

    Returns
    -------
    A dict of NumPy arrays with an entry for each object, as `pandas.DataFrame` takes it:
    image : counts the planes of all the masks, from 0.
    label : from 1 in each image, in reading order. A label image keeps its own values.
    area, centroid_x, centroid_y, box_x, box_y, box_width, box_height : in pixels from the top left.
    eccentricity, solidity, perimeter, circularity : the last is 4 pi area / perimeter^2; NaN for a dot.
    mean_intensity : of all channels. RGB adds mean_red, mean_green and mean_blue; others mean_0, mean_1, ...

    Examples
    --------
    >>> regions([[1, 1, 0, 1]], [[10, 20, 0, 7]])["mean_intensity"].tolist()
    [15.0, 7.0]
    >>> regions([[4, 4, 9, 0]])["label"].tolist()
    [4, 9]
    """
    items = masks if is_list(masks) else [masks]
    if images is None:
        images = [None] * len(items)
    elif not is_list(masks):
        images = [images]
    elif len(images) != len(items):
        raise ValueError(f"images must be {len(items)} like the masks, got {len(images)}")
    cpu, before, work = backend_named("cpu"), 0, []
    for item, image in zip(items, images, strict=True):
        mask = as_mask(item)
        batch = _batch_of(item, image, mask.shape)
        planes = _labels_or_mask(item, backend_of(mask).get(mask))
        planes = planes.reshape(math.prod(mask.shape[:-2]), *mask.shape[-2:])
        pixels = None
        if batch is not None and planes.size:
            pixels = batch.load(cpu, slice(0, batch.count)).pixels.reshape(*planes.shape, -1)
            pixels = pixels[..., : batch.channels]
        step = max(1, _CHUNK // max(1, math.prod(planes.shape[1:])))
        for i in range(0, len(planes), step):
            work.append((planes[i : i + step], None if pixels is None else pixels[i : i + step], before + i))
        before += len(planes)
    work = work or [(np.zeros((1, 1, 1), bool), None, 0)]
    parts: list[Table] = [{} for _ in work]
    threads.for_each(lambda i: parts[i].update(_measure(*work[i])), range(len(work)))
    return {
        name: np.concatenate([p[name] if name in p else np.full(len(p["area"]), np.nan) for p in parts])
        for name in dict.fromkeys(name for part in parts for name in part)
    }


def _labels_or_mask(item: Any, mask: np.ndarray) -> np.ndarray:
    """The item's values if it is a label image, and otherwise its mask."""
    if isinstance(item, Segmentation) or not mask.any():
        return mask
    array = as_array(item, "masks")
    if array.dtype == bool:
        return mask
    values = backend_of(array).get(array)[mask]
    if (values == values[0]).all():
        return mask
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int64) if values.dtype.kind == "f" else values
    if (whole != values).any():  # such as probabilities
        return mask
    labels = np.zeros(mask.shape, whole.dtype.newbyteorder("="))
    labels[mask] = whole
    return labels


def _batch_of(item: Any, image: Any, shape: tuple[int, ...]) -> Batch | None:
    if image is None:
        return batch_of(item) if isinstance(item, Segmentation) else None
    image = image if hasattr(image, "shape") else as_array(image, "images")
    channel_axis = None
    if len(image.shape) > len(shape):
        declared = None if tuple(image.shape[:-1]) == shape else declared_axis(image, tuple(image.shape))
        channel_axis = -1 if declared is None else declared
    batch = as_batch(image, channel_axis, None)
    if batch.shape != shape:
        raise ValueError(f"images must have the masks' shape {shape}, got shape {tuple(image.shape)}")
    return batch


class _Objects(NamedTuple):
    """Objects as runs of pixels along rows, in reading order."""

    framed: np.ndarray  # the planes, each in a frame of zeros
    starts: np.ndarray  # of each run, in `framed` laid flat
    lengths: np.ndarray
    owners: np.ndarray  # each run's object
    first_runs: np.ndarray  # of each object
    labels: np.ndarray  # of each object


def _connected_objects(masks: np.ndarray) -> _Objects:
    from ..backends.cpu.components import RunLengthMasks

    runs = RunLengthMasks(masks)
    roots, starts = runs.objects(), runs.edges[::2]
    is_first = roots == np.arange(len(roots))
    planes = starts[is_first] // runs.framed[0].size
    labels = np.arange(len(planes)) - planes.searchsorted(planes) + 1
    owners = (is_first.cumsum() - 1)[roots]
    return _Objects(runs.framed, starts, runs.edges[1::2] - starts, owners, np.flatnonzero(is_first), labels)


def _labelled_objects(planes: np.ndarray) -> _Objects:
    framed = np.pad(planes, ((0, 0), (1, 1), (1, 1)))
    flat = framed.reshape(-1)
    edges = np.flatnonzero(flat[1:] != flat[:-1]) + 1
    inside = np.flatnonzero(flat[edges])
    starts = edges[inside]
    values, ranks = np.unique(flat[starts], return_inverse=True)
    keys = starts // framed[0].size * len(values) + ranks
    _, first_runs, owners = np.unique(keys, return_index=True, return_inverse=True)
    labels = flat[starts[first_runs]].astype(np.int64)
    return _Objects(framed, starts, edges[inside + 1] - starts, owners, first_runs, labels)


def _measure(planes: np.ndarray, pixels: np.ndarray | None, before: int) -> Table:
    """Of masks or label images. Every figure is a sum, a least or a greatest over an object's runs."""
    from ..backends.cpu.convex_hull import hull_areas

    find_objects = _connected_objects if planes.dtype == bool else _labelled_objects
    framed, starts, lengths, owners, first_runs, labels = find_objects(planes)
    count = len(labels)

    def total(values: np.ndarray, owners: np.ndarray = owners) -> np.ndarray:
        return np.bincount(owners, values, count).astype(float, copy=False)

    def most(values: np.ndarray, places: np.ndarray = owners, size: int = count) -> np.ndarray:
        result = np.full(size, _FAR_OUTSIDE)
        np.maximum.at(result, places, values)
        return result

    image, y, x = np.unravel_index(starts, framed.shape)
    image, top, left = image[first_runs], y[first_runs], -most(-x)
    y, x = y - top[owners], x - left[owners]
    last, area, height = x + lengths - 1, total(lengths), most(y) + 1

    middle = (x + last) / 2
    cy, cx = total(lengths * y) / area, total(lengths * middle) / area
    dy, dx = y - cy[owners], middle - cx[owners]
    yy, xy, xx = (total(lengths * v) for v in (dy * dy, dx * dy, dx * dx + (lengths**2 - 1) / 12))
    gap = np.hypot(xx - yy, 2 * xy)  # between the two principal moments

    rows, tall = (height.cumsum() - height)[owners] + y, int(height.sum())
    hull = hull_areas(-most(-x, rows, tall), most(last, rows, tall), height)
    places, steps = _border(framed.reshape(-1), framed.shape[-1])
    perimeter = total(steps, owners[starts.searchsorted(places, "right") - 1])
    table = {
        "image": image + before,
        "label": labels,
        "area": area.astype(np.int64),
        "centroid_x": cx + left - 1,
        "centroid_y": cy + top - 1,
        "box_x": left - 1,
        "box_y": top - 1,
        "box_width": most(last) + 1,
        "box_height": height,
        "eccentricity": np.sqrt(2 * gap / np.where(area > 1, xx + yy + gap, 1)),
        "perimeter": perimeter,
        "circularity": 4 * np.pi * area / np.where(perimeter > 0, perimeter, np.nan) ** 2,
        "solidity": area / hull,
    }
    if pixels is not None:
        firsts, channels = lengths.cumsum() - lengths, range(pixels.shape[-1])
        masks = planes.astype(bool, copy=False)
        means = [total(np.add.reduceat(pixels[..., c][masks], firsts, dtype=float)) / area for c in channels]
        table["mean_intensity"] = np.mean(means, 0)
        if len(means) > 1:
            table |= zip(COLOURS if len(means) == 3 else [f"mean_{c}" for c in channels], means, strict=True)
    return table


def _border(flat: np.ndarray, row: int) -> tuple[np.ndarray, np.ndarray]:
    """The pixels that have something else at a side, and the length of outline that each stands for."""
    own = flat[row:-row]
    inner = (own == flat[: -2 * row]) & (own == flat[2 * row :])
    inner &= (own == flat[row - 1 : -row - 1]) & (own == flat[row + 1 : 1 - row])
    border = flat.copy()
    border[row:-row] *= ~inner
    places = np.flatnonzero(border)
    objects = border[places]
    sides, corners = (
        sum((border[places + step] == objects).view(np.uint8) for step in steps)
        for steps in ((1, -1, row, -row), (row - 1, row + 1, 1 - row, -1 - row))
    )
    return places, _LENGTHS[sides, corners]
