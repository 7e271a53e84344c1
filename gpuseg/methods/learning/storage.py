"""Check the content of a learned model's file. `model.LearnedModel.to_dict` writes it."""

from typing import Annotated, Any

import msgspec
import numpy as np

from ...kernels.learning.network import HIDDEN
from ..image_kind import ImageKind, PixelType
from ..model import CLASSIFIER
from ..targets.options import FindOptions
from . import prediction
from .classifier import Classifier
from .doubt import UsualMasks
from .examples import MAX_CLASSES, Classes
from .features import count_features
from .network import Network
from .projection import MAX_PLANES, Projection


def model_fields(values: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `LearnedModel`. Any fault is a ValueError."""
    try:
        stored = msgspec.convert(values, _StoredModel)
    except msgspec.ValidationError as error:
        raise ValueError(error) from None
    if stored.choice not in stored.scores:
        raise ValueError(f"scores must hold the choice {stored.choice!r}")
    k, channels = len(stored.classes), len(stored.class_means[0])
    foreground = Classes.named(stored.classes).foreground(stored.foreground)
    predictor: prediction.ByClassifier | prediction.ByTarget
    if stored.choice == CLASSIFIER and stored.classifier:
        predictor = stored.classifier.predictor(k, foreground)
    elif stored.choice != CLASSIFIER and stored.target_label in (0, 1) and k == 2:
        label = stored.target_label
        predictor = prediction.ByTarget(FindOptions(find=stored.choice), label, label in foreground)
    else:
        raise ValueError(f"it lacks what its choice {stored.choice!r} needs")
    return dict(
        choice=stored.choice,
        scores=stored.scores,
        classes=tuple(stored.classes),
        foreground=tuple(stored.classes[number] for number in foreground),
        from_scribbles=stored.from_scribbles,
        n_images=stored.n_images,
        class_means=_matrix("class_means", stored.class_means, k, channels),
        predictor=predictor,
    )


_Positive = Annotated[float, msgspec.Meta(gt=0)]
_Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
_Matrix = Annotated[list[list[float]], msgspec.Meta(min_length=1)]


class _StoredClassifier(msgspec.Struct):
    pixel_type: PixelType
    channels: Annotated[int, msgspec.Meta(ge=1)]
    peak: float | None
    black: float
    span: _Positive
    numerators: _Matrix
    denominators: _Matrix
    usual_median: float
    usual_range: _Positive
    per_image: bool
    first_layer: _Matrix
    second_layer: _Matrix
    usual_masks: UsualMasks

    def predictor(self, k: int, foreground: tuple[int, ...]) -> prediction.ByClassifier:
        """The kernels trust these shapes, so each is checked."""
        n_planes = min(self.channels, MAX_PLANES)
        _matrix("its numbers", [[self.black, self.span, self.usual_median, self.usual_range]], 1, 4)
        usual = self.usual_masks
        if not (0 <= usual.shares[0] <= usual.shares[1] <= 1 and np.isfinite(usual.intensities).all()):
            raise ValueError(f"usual_masks must hold shares from 0 to 1 and finite intensities, got {usual}")
        projection = Projection(
            black=self.black,
            span=self.span,
            numerators=_matrix("numerators", self.numerators, n_planes, self.channels + 1),
            denominators=_matrix("denominators", self.denominators, n_planes, self.channels + 1),
            usual_median=self.usual_median,
            usual_range=self.usual_range,
            per_image=self.per_image,
        )
        network = Network(
            _matrix("first_layer", self.first_layer, HIDDEN, count_features(n_planes) + 1).astype(np.float32),
            _matrix("second_layer", self.second_layer, k - 1, HIDDEN + 1).astype(np.float32),
        )
        kind = ImageKind(self.pixel_type, self.channels, self.peak)
        return prediction.ByClassifier(Classifier(projection, network, foreground, usual), kind)


class _StoredModel(msgspec.Struct):
    choice: str
    scores: dict[str, _Share]
    classes: Annotated[list[int | float], msgspec.Meta(min_length=2, max_length=MAX_CLASSES)]
    foreground: list[int | float]
    from_scribbles: bool
    n_images: int
    class_means: _Matrix
    target_label: int | None = None
    classifier: _StoredClassifier | None = None


def _matrix(name: str, rows: list[list[float]], height: int, width: int) -> np.ndarray:
    if len(rows) != height or any(len(row) != width for row in rows) or not np.isfinite(rows).all():
        raise ValueError(f"{name} must be {height} x {width} finite numbers")
    return np.array(rows)
