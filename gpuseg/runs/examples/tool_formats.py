"""Read the label files of annotation tools that are not images: Labkit's `.labeling` and ilastik's HDF5."""

import json
import os
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from ... import files
from ...files.arrays import to_nhwc
from ...files.errors import as_read_error
from ...files.open_file import OpenFile
from ..inputs.pairing import HDF5_SUFFIXES, LABKIT_SUFFIX

_ILASTIK_DATASET = "exported_data"


class ToolLabels(NamedTuple):
    values: np.ndarray  # ([N,] H, W)
    names: tuple[str, ...] = ()  # of the values from 1, if the file names its classes


class _Interval(msgspec.Struct):
    min: list[int]
    max: Annotated[list[int], msgspec.Meta(min_length=2)]


class _Labeling(msgspec.Struct):
    interval: _Interval
    labels: dict[str, list[list[int]]]  # the (x, y, ...) of each label's pixels


class _LabelSets(msgspec.Struct, rename="camel"):
    label_sets: list[list[str]]  # the labels that each value of the TIFF stands for


def read_tool_labels(path: str, max_pixels: int) -> ToolLabels | None:
    """None if the file is an ordinary image."""
    if path.lower().endswith(HDF5_SUFFIXES):
        return ToolLabels(_read_hdf5(path, max_pixels))
    if path.lower().endswith(LABKIT_SUFFIX):
        with as_read_error("Labkit"):
            return _read_labeling(path, max_pixels)
    if os.path.isfile(sidecar := f"{path}.labels"):
        indices = files.read_indices(path, max_pixels=max_pixels)
        with as_read_error("Labkit .labels"):
            return _with_label_sets(indices, sidecar)
    return None


def _read_labeling(path: str, max_pixels: int) -> ToolLabels:
    """A pixel with several labels counts as unlabelled."""
    labeling = msgspec.json.decode(Path(path).read_bytes(), type=_Labeling)
    origin = np.array(labeling.interval.min)
    size = (labeling.interval.max - origin + 1).tolist()
    _check_size(path, size[::-1], max_pixels)
    values, n_labels = np.zeros((2, *size[::-1]), np.uint16)
    for number, points in enumerate(labeling.labels.values(), 1):
        where = np.array(points, np.int64).reshape(-1, len(size)) - origin
        where = where[((where >= 0) & (where < size)).all(1)]
        values[*where.T[::-1]] = number
        n_labels[*where.T[::-1]] += 1
    values[n_labels > 1] = 0
    return ToolLabels(_as_planes(values), tuple(labeling.labels))


def _with_label_sets(indices: np.ndarray, sidecar: str) -> ToolLabels:
    """Labkit numbers a saved TIFF in the order of painting, so only its sidecar says what a value is."""
    sets = msgspec.json.decode(Path(sidecar).read_bytes(), type=_LabelSets).label_sets
    names = sorted({name for each in sets for name in each}, key=lambda name: (len(name), name))
    numbers = np.array([names.index(each[0]) + 1 if len(each) == 1 else 0 for each in sets], np.uint16)
    return ToolLabels(numbers[indices.astype(np.int64)], tuple(names))


def _read_hdf5(path: str, max_pixels: int) -> np.ndarray:
    try:
        import h5py
    except ImportError:
        raise files.ReadError(
            "reading HDF5 needs h5py, which the extra hdf5 installs: pip install h5py; "
            "or export the labels as TIFF or PNG"
        ) from None
    with as_read_error("HDF5"), h5py.File(path, "r") as file:
        names: list[str] = []
        file.visititems(lambda name, item: names.append(name) if isinstance(item, h5py.Dataset) else None)
        if len(names) != 1 and _ILASTIK_DATASET not in names:
            raise files.ReadError(f"it holds {len(names)} datasets, and none is named {_ILASTIK_DATASET}")
        dataset = file[_ILASTIK_DATASET if _ILASTIK_DATASET in names else names[0]]
        if dataset.dtype.kind not in "buif" or dataset.ndim < 2:
            raise files.ReadError(f"it holds no labels, but {dataset.dtype} of shape {dataset.shape}")
        _check_size(path, dataset.shape, max_pixels)
        if "axistags" not in dataset.attrs:
            return _as_planes(np.atleast_2d(dataset[()].squeeze()))
        axes = "".join(axis["key"].upper() for axis in json.loads(dataset.attrs["axistags"])["axes"])
        samples = to_nhwc(dataset[()], axes)
    if samples.shape[-1] > 1:
        raise files.ReadError(f"it has {samples.shape[-1]} channels; in ilastik, export the source Labels")
    return _as_planes(samples[..., 0])


def _check_size(path: str, shape: list[int], max_pixels: int) -> None:
    with open(path, "rb", buffering=0) as file:
        frames = int(np.prod(shape[:-2], dtype=object))
        OpenFile(path, file, max_pixels, indices=True).check_size(shape[-2], shape[-1], frames)


def _as_planes(values: np.ndarray) -> np.ndarray:
    planes = values.reshape(-1, *values.shape[-2:])
    return planes[0] if len(planes) == 1 else planes
