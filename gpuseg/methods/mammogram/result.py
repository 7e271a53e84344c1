"""What `mammogram` returns."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from ...core.result import scalar


@dataclass(frozen=True, eq=False, repr=False)
class Mammogram:
    """What was found on a batch of films. `...` below stands for the batch's shape.

    Arrays are on the input's device: they are annotated as NumPy's, and are CuPy's for an input on a GPU.
    `result[i]` is the result of `images[i]`.

    Attributes
    ----------
    mask : bool (..., H, W), the brightest cluster of the enhanced and smoothed film.
    breast : bool (..., H, W), with the muscle and without the labels on the film;
        empty if the film shows no breast.
    pectoral : bool (..., H, W), the part of `breast` that is muscle; empty if none was found.
    calcifications, masses : (..., 10, 3), the x, y and score of the marks, best first; NaN where there are
        fewer. x and y are in pixels, from the centre of the top left one.
    breast_area, pectoral_area : (...), in square millimetres.
    dense_share : (...), the share of the breast, less the muscle, that is dense.
    wall_right : bool (...), whether the chest wall is at the right of the picture.
    blank : bool (...), whether the film has one value throughout.
    pixel_size : the height and width of a pixel in millimetres.
    """

    mask: NDArray[np.bool_]
    breast: NDArray[np.bool_]
    pectoral: NDArray[np.bool_]
    calcifications: NDArray[np.float64]
    masses: NDArray[np.float64]
    breast_area: NDArray[np.float64]
    pectoral_area: NDArray[np.float64]
    dense_share: NDArray[np.float64]
    wall_right: NDArray[np.bool_]
    blank: NDArray[np.bool_]
    pixel_size: tuple[float, float]

    def __len__(self) -> int:
        if self.mask.ndim == 2:
            raise TypeError("the result of a single film has no length")
        return len(self.mask)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, i: int) -> "Mammogram":
        i = range(len(self))[operator.index(i)]
        names = [field.name for field in fields(self) if field.name != "pixel_size"]
        return replace(self, **{name: scalar(getattr(self, name)[i]) for name in names})

    def __iter__(self) -> Iterator["Mammogram"]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return f"<Mammogram of {' x '.join(map(str, self.mask.shape))}>"
