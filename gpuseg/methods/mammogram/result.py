"""What `mammogram` returns."""

import operator
from dataclasses import dataclass, fields, replace

from ...core.result import scalar
from ...kernels.language import Array


@dataclass(frozen=True, eq=False, repr=False)
class Mammogram:
    """What was found on a batch of films. Arrays are on the input's device; `...` is its batch shape.

    `result[i]` is the result of `images[i]`.

    Attributes
    ----------
    mask : bool (..., H, W), the brightest cluster of the enhanced and smoothed film.
    breast : bool (..., H, W), with the muscle and without labels; empty if the film shows no breast.
    pectoral : bool (..., H, W), the part of `breast` that is muscle; empty if none was found.
    calcifications, masses : (..., 10, 3), the x, y and score of the marks, best first; NaN where there are
        fewer. x and y are in pixels, from the centre of the top left one.
    breast_area, pectoral_area : (...), in square millimetres.
    dense_share : (...), the share of the breast, less the muscle, that is dense.
    wall_right : bool (...), whether the chest wall is at the right of the picture.
    blank : bool (...), whether the film has one value throughout.
    pixel_size : the height and width of a pixel in millimetres.
    """

    mask: Array
    breast: Array
    pectoral: Array
    calcifications: Array
    masses: Array
    breast_area: Array
    pectoral_area: Array
    dense_share: Array
    wall_right: Array
    blank: Array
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

    def __repr__(self) -> str:
        return f"<Mammogram of {' x '.join(map(str, self.mask.shape))}>"
