"""The peer of learning from examples: scikit-image's trainable segmentation, as its gallery sets it up."""

from collections.abc import Sequence

import numpy as np
from skimage import color, feature, future
from sklearn.ensemble import RandomForestClassifier

NAME = "scikit-image's features and a random forest"
PACKAGES = "scikit-image", "scikit-learn"
# The forest is fitted to so many labelled pixels at most, so that their features fit in memory.
MAX_PIXELS = 600_000


class Forest:
    """Fitted to images and their scribbles: classes from 1, and 0 elsewhere. Class 1 is the background."""

    def __init__(self, images: Sequence[np.ndarray], scribbles: Sequence[np.ndarray], threads: int) -> None:
        self.threads, self.in_colour = threads, any(image.ndim == 3 for image in images)
        random, features, classes = np.random.default_rng(0), [], []
        for image, labels in zip(images, scribbles, strict=True):
            chosen = random.permutation(np.flatnonzero(labels))[: MAX_PIXELS // len(images)]
            features.append(self.features(image)[np.unravel_index(chosen, labels.shape)])
            classes.append(labels.ravel()[chosen])
        self.forest = RandomForestClassifier(
            50, n_jobs=threads, max_depth=10, max_samples=0.05, random_state=0
        )
        self.forest.fit(np.concatenate(features), np.concatenate(classes))

    def features(self, image: np.ndarray) -> np.ndarray:
        if self.in_colour != (image.ndim == 3):  # Some sets have both grey and colour images.
            image = color.gray2rgb(image) if self.in_colour else color.rgb2gray(image)
        return feature.multiscale_basic_features(
            image,
            edges=False,
            sigma_min=1,
            sigma_max=16,
            channel_axis=-1 if self.in_colour else None,
            workers=self.threads,
        )

    def mask(self, image: np.ndarray) -> np.ndarray:
        return future.predict_segmenter(self.features(image), self.forest) > 1
