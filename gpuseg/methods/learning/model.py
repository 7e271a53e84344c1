"""`LearnedModel`: fit one to labelled examples, store it as JSON, and apply it."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from ...core.options import Setting
from ...core.result import Segmentation
from ...kernels.learning.network import HIDDEN
from ..image_kind import ImageKind, PixelType
from ..model import CLASSIFIER, EXAMPLES, FORMAT, LEARNED_VERSION, Model
from ..targets.options import FindOptions
from . import prediction, selection, training_set
from .classifier import Classifier
from .doubt import UsualMasks
from .examples import MAX_CLASSES, Classes, Example, IgnoredValue
from .features import count_features
from .network import Network
from .projection import MAX_PLANES, Projection


@dataclass(frozen=True, eq=False)
class LearnedModel(Model):
    """What `gpuseg.fit` returns when it is given `truth` or `scribbles`.

    Attributes
    ----------
    choice : "classifier", or the built-in target that did better on the examples.
    scores : the mean Dice of each candidate on the examples; the classifier's by cross-validation.
    classes : the value that each label, from 0, has in the examples.
    foreground : the values of the classes that make the mask.
    from_scribbles : if so, the scores are of the scribbled pixels alone, and whole masks will score less.
    """

    choice: str
    scores: dict[str, float]
    classes: tuple[float, ...]
    foreground: tuple[float, ...]
    from_scribbles: bool
    n_images: int
    class_means: np.ndarray  # (classes, channels)
    predictor: prediction.ByClassifier | prediction.ByTarget

    method = EXAMPLES

    @property
    def expected_dice(self) -> float:
        """The mean Dice to expect on images like the examples."""
        return self.scores[self.choice]

    @property
    def k(self) -> int:
        return len(self.classes)

    @property
    def centers(self) -> np.ndarray:
        return self.class_means[:, 0] if self.class_means.shape[1] == 1 else self.class_means

    @property
    def has_memberships(self) -> bool:
        return True

    @property
    def needs_whole_image(self) -> Setting | None:
        return (
            self.predictor.options.needs_whole_image
            if isinstance(self.predictor, prediction.ByTarget)
            else None
        )

    def __repr__(self) -> str:
        return f"<Model of {self.k} classes by {self.choice}, expected Dice {self.expected_dice:.2f}>"

    def _predict(
        self, images: Any, *, roi: Any, channel_axis: Any, device: str
    ) -> Segmentation | list[Segmentation]:
        return prediction.predict(
            self.predictor,
            self.class_means,
            self.expected_dice,
            images,
            roi=roi,
            channel_axis=channel_axis,
            device=device,
        )

    def with_foreground(self, foreground: str) -> "LearnedModel":
        return self.parse(self.to_dict() | {"foreground": parse_classes(foreground)})

    def to_dict(self) -> dict[str, Any]:
        values = {
            "format": FORMAT,
            "format_version": LEARNED_VERSION,
            "method": self.method,
            "choice": self.choice,
            "scores": self.scores,
            "classes": list(self.classes),
            "foreground": list(self.foreground),
            "from_scribbles": self.from_scribbles,
            "n_images": self.n_images,
            "class_means": self.class_means.tolist(),
        }
        if isinstance(self.predictor, prediction.ByTarget):
            return values | {"target_label": self.predictor.label}
        classifier = self.predictor.classifier
        parts = asdict(classifier.projection) | asdict(classifier.network)
        stored = {name: np.asarray(value).tolist() for name, value in parts.items()}
        stored |= self.predictor.kind._asdict() | {
            "usual_masks": msgspec.json.decode(msgspec.json.encode(classifier.usual))
        }
        return values | {"classifier": stored}

    @classmethod
    def parse(cls, values: dict[str, Any]) -> "LearnedModel":
        """From the content of a file, which is checked."""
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
        return cls(
            choice=stored.choice,
            scores=stored.scores,
            classes=tuple(stored.classes),
            foreground=tuple(stored.classes[number] for number in foreground),
            from_scribbles=stored.from_scribbles,
            n_images=stored.n_images,
            class_means=_matrix("class_means", stored.class_means, k, channels),
            predictor=predictor,
        )


def fit_examples(
    examples: Sequence[Example],
    *,
    scribbles: bool = False,
    ignore: IgnoredValue = "auto",
    foreground: float | Iterable[float] | None = None,
    device: str = "auto",
) -> LearnedModel:
    """Each example is taken from the sequence twice, so that may read them as they are asked for."""
    # The matrices are small and the folds run on threads of their own, so BLAS's threads would only contend.
    with threadpool_limits(1, "blas"):
        data = training_set.gather(examples, scribbles=scribbles, ignore=ignore, device=device)
        numbers = data.classes.foreground(foreground)
        chosen = selection.select(data, numbers)
    predictor: prediction.ByClassifier | prediction.ByTarget
    if chosen.choice == CLASSIFIER:
        classifier = Classifier(chosen.projection, chosen.network, numbers, chosen.usual)
        predictor = prediction.ByClassifier(classifier, data.kind)
    else:
        label = chosen.target_label
        predictor = prediction.ByTarget(FindOptions(find=chosen.choice), label, label in numbers)
    values = tuple(int(value) if float(value).is_integer() else value for value in data.classes.values)
    return LearnedModel(
        choice=chosen.choice,
        scores={name: round(score, 4) for name, score in chosen.scores.items()},
        classes=values,
        foreground=tuple(values[number] for number in numbers),
        from_scribbles=scribbles,
        n_images=int(data.pixels.frames.max()) + 1,
        class_means=data.class_means,
        predictor=predictor,
    )


def parse_classes(text: str) -> list[float]:
    """The values of `--foreground` for a learned model."""
    try:
        return [float(value) for value in text.split(",")]
    except ValueError:
        raise ValueError(
            f"the foreground of examples is a class, or several such as 2,3; got {text!r}"
        ) from None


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
