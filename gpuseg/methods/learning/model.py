"""`LearnedModel`: fit one to labelled examples, store it as JSON, and apply it."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ...channels import Chosen
from ...core.label_values import IgnoredValue
from ...core.options import Setting
from ...core.result import Segmentation
from ..model import CLASSIFIER, EXAMPLES, FORMAT, LEARNED_VERSION, Model, parse_channels, stored_channels
from ..targets.options import FindOptions
from . import prediction, selection, training_set
from .classifier import Classifier
from .examples import Example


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
    chosen: Chosen | None = None

    method = EXAMPLES

    @property
    def n_channels(self) -> int:
        return int(self.class_means.shape[1])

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
        } | (stored_channels(self.chosen) if self.chosen else {})
        if isinstance(self.predictor, prediction.ByTarget):
            return values | {"target_label": self.predictor.label}
        classifier = self.predictor.classifier
        parts = asdict(classifier.projection) | asdict(classifier.network)
        stored = {name: np.asarray(value).tolist() for name, value in parts.items()}
        usual = {name: np.asarray(value).tolist() for name, value in asdict(classifier.usual).items()}
        stored |= self.predictor.kind._asdict() | {"usual_masks": usual}
        return values | {"classifier": stored}

    @classmethod
    def parse(cls, values: dict[str, Any]) -> "LearnedModel":
        """From the content of a file, which is checked."""
        from .storage import model_fields  # fitting and applying need no msgspec

        return cls(**model_fields(values), chosen=parse_channels(values))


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
        chosen=data.chosen,
    )


def parse_classes(text: str) -> list[float]:
    """The values of `--foreground` for a learned model."""
    try:
        return [float(value) for value in text.split(",")]
    except ValueError:
        raise ValueError(
            f"the foreground of examples is a class, or several such as 2,3; got {text!r}"
        ) from None
