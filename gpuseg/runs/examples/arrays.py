"""Pair arrays with their truth or scribbles."""

from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

import numpy as np

from ...core.inputs import as_batch, is_list
from ...methods.learning.examples import Example

_MISSING = object()


def array_examples(images: Any, labels: Any, keyword: str, roi: Any, channel_axis: Any) -> list[Example]:
    """`labels` came as `keyword`. Where it is a list that holds None, that image is no example."""
    is_single = hasattr(images, "shape") or not isinstance(images, Iterable)
    is_single = is_single or (isinstance(images, list | tuple) and not is_list(images))
    if is_single:
        if is_list(labels):
            labels = _stacked(images, labels, keyword, channel_axis)
        return [Example(images, labels, "the image", channel_axis, roi)]
    if not is_list(labels):
        if len(getattr(labels, "shape", ())) < 3:
            raise ValueError(f"the images are a list, so {keyword} must be one too, with None for no example")
        labels = [labels[i] for i in range(labels.shape[0])]
    rois = roi if is_list(roi) else [roi] * len(labels)
    if len(rois) != len(labels):
        raise ValueError(f"roi must be one mask or a list of {len(labels)}, got a list of {len(rois)}")
    examples = []
    for i, (image, its_labels) in enumerate(zip_longest(images, labels, fillvalue=_MISSING)):
        if image is _MISSING or its_labels is _MISSING:
            count = i if image is _MISSING else "more"
            raise ValueError(
                f"{keyword} has {len(labels)} items, but there are {count} images; give None for no example"
            )
        if its_labels is not None:
            examples.append(Example(image, its_labels, f"image {i}", channel_axis, rois[i]))
    return examples


def _stacked(images: Any, labels: list[Any], keyword: str, channel_axis: Any) -> np.ndarray:
    """The labels of a stack from a list of each image's. What is not labelled is -1."""
    shape = as_batch(images, channel_axis, None).shape
    if len(shape) < 3 or len(labels) != shape[0]:
        count = shape[0] if len(shape) > 2 else 1
        raise ValueError(
            f"{keyword} is a list of {len(labels)}, but the images are one array that holds {count}; "
            "give both as lists of the same length, or both as arrays"
        )
    stack = np.full(shape, -1, np.float32)
    blank = np.broadcast_to(np.uint8(0), shape[1:])
    for i, each in enumerate(labels):
        if each is not None:
            example = Example(blank, each, f"image {i}", channel_axis=None)
            values, given = example.label_values(example.batch())
            stack[i] = np.where(given, values.astype(np.float32), -1).reshape(shape[1:])
    return stack
