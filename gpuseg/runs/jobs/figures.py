"""The numbers of a `Segmentation` that go into its row of results.csv."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...backends import backend_of
from ...core.result import Segmentation, with_mask
from ..outputs.journal import Row

_HOST_TYPES = (np.ndarray, np.generic, str)


def to_host(value: Any) -> Any:
    """Copy a GPU array to the host. A result's other values are returned as they are."""
    if value is None or isinstance(value, _HOST_TYPES):
        return value
    return backend_of(value).get(value)[()] if hasattr(value, "ndim") else np.array(value)[()]


def with_host_mask(result: Segmentation, mask: np.ndarray) -> Segmentation:
    """The result with another mask, which is copied to its device."""
    backend = backend_of(result.mask)
    with backend.current():
        return with_mask(result, backend.put(mask))


class Figures(NamedTuple):
    """The attributes of these names, on the host. For a stack, each has a first axis for the planes."""

    k: np.ndarray
    centers: np.ndarray | None
    threshold: np.ndarray | None
    n_iter: np.ndarray
    converged: np.ndarray
    # These are None unless the method assesses its own masks.
    found: np.ndarray | str | None = None
    doubt: np.ndarray | None = None
    rival: np.ndarray | str | None = None
    scene_pixels: np.ndarray | None = None

    @classmethod
    def of(cls, result: Segmentation) -> "Figures":
        values: list[Any] = [result.k, result.centers, result.threshold, result.n_iter, result.converged]
        if result.found is not None:
            values += [result.found, result.doubt, result.rival, result.scene_pixels]
        return cls(*map(to_host, values))

    @classmethod
    def concatenate(cls, parts: Sequence["Figures"]) -> "Figures":
        """The figures of a stack, from those of its parts, which are shorter stacks or single planes."""
        fields: list[Any] = []
        for name, values in zip(cls._fields, zip(*parts, strict=True), strict=True):
            if values[0] is None:
                fields.append(None)
                continue
            stacks = [
                value if np.ndim(part.k) else [value] for part, value in zip(parts, values, strict=True)
            ]
            if name == "centers":  # with k="auto" a part may have fewer, and then its last one is repeated
                max_k = max(len(stack[0]) for stack in stacks)
                stacks = [np.take(stack, range(max_k), 1, mode="clip") for stack in stacks]
            fields.append(np.concatenate(stacks))
        return cls(*fields)

    def without_assessment(self) -> "Figures":
        return self._replace(found=None, doubt=None, rival=None, scene_pixels=None)

    @property
    def total_scene_pixels(self) -> int | None:
        return None if self.scene_pixels is None else int(np.sum(self.scene_pixels))

    def to_row(self) -> Row:
        return self._fit_columns() | self._assessment_columns()

    def _fit_columns(self) -> Row:
        """A stack gets the mean of its planes' centres and thresholds, and the worst of the other figures."""
        k, centers, threshold = self.k, self.centers, self.threshold
        n_iter, converged = self.n_iter, self.converged
        if np.ndim(k):
            complete = k == k.max()  # a blank plane has fewer clusters, and says nothing about the others
            centers = None if centers is None else centers[complete].mean(axis=0)
            if threshold is not None:  # the mean of equal thresholds could differ from them in its last digit
                threshold = threshold[complete].mean() if np.ptp(threshold) else threshold[0]
            k, n_iter, converged = k.max(), n_iter.max(), np.asarray(converged.all())
        return {
            "threshold": None if threshold is None else float(threshold),
            "k": int(k),
            "centers": None if centers is None else json.dumps(centers[: int(k)].tolist()),
            "n_iter": int(n_iter),
            "converged": bool(converged),
        }

    def _assessment_columns(self) -> Row:
        """A stack gets its most common target and its greatest doubt.

        "worst" is not a column. It gives the report the most doubtful plane, the target that was found
        there, and the best other target. Nor is "found_in_parts", which gives annotations the target of each
        plane or volume if those differ.
        """
        if self.found is None or self.doubt is None or self.rival is None:
            return {"found": None, "doubt": None}
        found, doubt, rival = (np.ravel(each).tolist() for each in (self.found, self.doubt, self.rival))
        [(most_common, _)], plane = Counter(found).most_common(1), doubt.index(max(doubt))
        other = rival[plane] if found[plane] == most_common else most_common
        row = {"found": most_common, "doubt": doubt[plane], "worst": [plane, found[plane], other]}
        return row | ({"found_in_parts": found} if len(set(found)) > 1 else {})
