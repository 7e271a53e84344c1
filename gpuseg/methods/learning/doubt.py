"""How likely a learned model's mask is to be wrong, from 0 to 1. The symptoms are gpuseg's own.

A classifier is often sure of itself on an image unlike its examples, so its memberships alone would not do.
Most weights are those of a logistic regression, rounded. The baseline leans towards doubt, since a wrong mask
that passes costs more than a right one that is looked at.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ...core.solution import Assessment
from ...kernels.learning.features import GRADIENT, MEDIAN, RAW
from ...kernels.learning.network import ERROR_SCALE, ERRORS, FOREGROUND, UNFAMILIAR, VALID
from .examples import UNSCORED
from .network import Network
from .projection import Projection

if TYPE_CHECKING:
    from .training_set import TrainingSet

BASELINE = -0.2
# The weight of "unfamiliar" was not fitted: it is set so that this symptom alone makes a mask doubtful.
WEIGHTS = {"uncertainty": 1.0, "share": 3.0, "median": 2.0, "unfamiliar": 5.0}
INTENSITY_MARGIN = 0.3  # of the range of the examples' foreground, on either side


@dataclass(frozen=True)
class UsualMasks:
    """What the masks of the examples were like."""

    shares: tuple[float, float]  # the least and the most that one covered of its image
    intensities: tuple[float, float]  # the limits of the normalised intensity within them
    has_flat_areas: bool  # whether they held areas of exactly one value, as a frame or a banner is
    # Whether the examples had no frame, fill or scale bar, nor anything flat that could be taken for one.
    # The classifier has then not learned those, so they are left out as a target leaves them out.
    are_all_scene: bool = False

    @classmethod
    def of(
        cls, data: "TrainingSet", features: np.ndarray, network: Network, foreground: tuple[int, ...]
    ) -> "UsualMasks":
        pixels = data.pixels
        even = pixels.labels == UNSCORED
        in_mask = np.isin(network.logits(features[even]).argmax(1), foreground)
        shares = np.bincount(pixels.frames[even], in_mask) / np.bincount(pixels.frames[even])
        spread = 1.5 if len(shares) == 1 else 1  # one example shows nothing of how the cover varies
        objects = np.r_[
            features[even][in_mask], features[np.isin(pixels.labels, foreground) & ~pixels.altered]
        ]
        low, high = np.quantile(objects[:, RAW], (0.002, 0.998)).tolist()
        margin = INTENSITY_MARGIN * max(high - low, 0.5)
        has_flat_areas, is_flat_anywhere = (
            bool((each[:, GRADIENT] == 0).mean() > 0.01) for each in (objects, features[even])
        )
        return cls(
            shares=(float(shares.min() / spread), float(min(shares.max() * spread, 1))),
            intensities=(low - margin, high + margin),
            has_flat_areas=has_flat_areas,
            are_all_scene=data.are_all_scene and not (has_flat_areas or is_flat_anywhere),
        )


def symptoms(
    counts: np.ndarray, statistics: np.ndarray, projection: Projection, usual: UsualMasks
) -> dict[str, np.ndarray]:
    """From each image's `counts` of `kernels.learning.network`, and its `Projection.statistics`."""
    valid = np.maximum(counts[:, VALID], 1)
    share, errors = counts[:, FOREGROUND] / valid, counts[:, ERRORS] / ERROR_SCALE / valid
    floor = 0.05 * usual.shares[1] + 1e-4  # so that an empty mask has a logarithm
    return {
        # The pixels that the memberships expect to be wrong, beside the size of the mask.
        "uncertainty": np.log(errors / (share + floor) + 0.01),
        # How far the mask's size, and the image's brightness, lie from those of the examples.
        "share": abs(np.log((share + floor) / (share.clip(*usual.shares) + floor))),
        "median": np.log1p(abs(statistics[:, MEDIAN] - projection.usual_median) / projection.usual_range),
        # From 0 to 1: much of the mask is unlike anything in the examples' masks, as a banner would be.
        "unfamiliar": np.interp(counts[:, UNFAMILIAR] / valid / (share + floor), (0.08, 0.25), (0, 1)),
    }


def of_classifier(
    counts: np.ndarray, statistics: np.ndarray, projection: Projection, usual: UsualMasks
) -> np.ndarray:
    found = symptoms(counts, statistics, projection, usual)
    return 1 / (1 + np.exp(-BASELINE - sum(WEIGHTS[name] * found[name] for name in WEIGHTS)))


def bounded(assessment: Assessment, expected_dice: float) -> Assessment:
    """A model that failed on its own examples is doubted everywhere: by at least 0.5 at a Dice of 0.5."""
    least = np.interp(expected_dice, (0.35, 0.65), (1, 0))
    return assessment._replace(doubt=np.asarray(np.maximum(assessment.doubt, least)))
