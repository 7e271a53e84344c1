"""The options of `threshold`, `kmeans` and `fcm`. Those functions say what each one means."""

import math
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from ...core import validation
from ...core.batch import Batch
from ...core.caching import cached_property
from ...core.options import OMIT_DEFAULT, Conflict, Options, Setting
from ...kernels.fuzzy.spatial import MAX_RADIUS
from . import auto_k

MAX_ITERATIONS = 2**31 - 1  # kernels count them in 32 bits
FEW_CLUSTERS = 8  # with more, the usual initial centres miss small classes, so fits search harder for them


@dataclass(frozen=True, kw_only=True)
class ClusteringOptions(Options):
    """What the three methods share. Its properties give a value also to options that a method lacks."""

    foreground: str = "bright"
    init: Any = None
    max_iter: int | None = None
    tol: float | None = None
    volume: bool = field(default=False, metadata=OMIT_DEFAULT)

    color_space = "gray"

    def __post_init__(self) -> None:
        self.initial_centres  # noqa: B018 (computing it checks `init`)
        if self.max_iter is not None:
            self._store("max_iter", validation.integer("max_iter", self.max_iter, 1))
        if self.tol is not None:
            self._store("tol", validation.number("tol", self.tol, 0))
        validation.foreground_choice(self.foreground)
        self._store("volume", validation.boolean("volume", self.volume))

    @property
    def auto_k(self) -> bool:
        """Whether each image gets the number of clusters that suits it, up to `max_clusters`."""
        return False

    @property
    def fuzziness(self) -> float | None:
        """The exponent m of fuzzy c-means; None for hard clusters."""
        return None

    @property
    def fixed_threshold(self) -> float | None:
        """If there is one, nothing is fitted."""
        return None

    @property
    def spatial_radius(self) -> int:
        return 0

    @property
    def optimal(self) -> bool:
        return isinstance(self.init, str) and self.init == "optimal"

    @property
    def foreground_choice(self) -> str | validation.Colour:
        """`foreground`, with a colour's name turned into its RGB."""
        return validation.foreground_choice(self.foreground)

    def iteration_limit(self, default: int) -> int:
        return min(self.max_iter or default, MAX_ITERATIONS)

    @cached_property
    def initial_centres(self) -> np.ndarray | None:
        """The centres that `init` gives, for all images or for each."""
        if self.init is None or self.optimal:
            return None
        return self._checked_init()

    def _checked_init(self) -> np.ndarray:
        k = self.max_clusters
        centres = validation.finite_array("init", self.init, f"'optimal' or k = {k} finite centres")
        if k not in centres.shape[-2:]:
            raise ValueError(f"init must hold k = {k} centres, got shape {centres.shape}")
        return centres

    def initial_centres_for(self, batch: Batch, channels: tuple[int, ...]) -> np.ndarray | None:
        """`initial_centres` as (images of the batch, k, *channels)."""
        centres = self.initial_centres
        if centres is None:
            return None
        one = (self.max_clusters, *channels)
        leading = (batch.list_length,) if batch.list_indices else batch.leading_shape
        if centres.shape not in (one, leading + one):
            raise ValueError(self._wrong_shape(centres.shape, leading, one))
        if self.fuzziness is not None:  # equal fuzzy centres would stay equal
            for each in centres.reshape(-1, *one):
                if len(np.unique(each, axis=0)) < self.max_clusters:
                    raise ValueError(
                        f"init must hold {self.max_clusters} different centres, got {each.tolist()}"
                    )
        flat = np.broadcast_to(centres, leading + one).reshape(-1, *one)
        if not batch.list_indices:
            return flat
        return flat[list(batch.list_indices)].repeat(batch.count // len(batch.list_indices), 0)

    def _wrong_shape(self, shape: tuple[int, ...], leading: tuple[int, ...], one: tuple[int, ...]) -> str:
        shapes = " or ".join(map(str, dict.fromkeys([one, leading + one])))
        return f"init must have shape {shapes} for these images, got shape {shape}"


@dataclass(frozen=True, kw_only=True)
class ThresholdOptions(ClusteringOptions):
    name = "threshold"

    at: float | None = field(default=None, metadata=OMIT_DEFAULT)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.at is None:
            return
        at = validation.number("at", self.at, -math.inf)
        # A 64-bit whole number may have more digits than a float.
        self._store("at", int(self.at) if isinstance(self.at, Integral) and at != int(self.at) else at)
        for name in ("init", "max_iter", "tol"):
            if getattr(self, name) is not None:
                raise Conflict(Setting("at"), Setting(name), "a fixed threshold is not fitted")
        if self.foreground not in ("bright", "dark"):
            reason = "the foreground of a fixed threshold is bright or dark"
            raise Conflict(Setting("at"), Setting("foreground", self.foreground), reason)

    @property
    def fixed_threshold(self) -> float | None:
        return self.at

    def _checked_init(self) -> np.ndarray:
        """Two centres at the threshold split the pixels there."""
        first = validation.finite_array(
            "init", self.init, "'optimal', a finite number, or one for each image"
        )
        return first[..., None].repeat(2, -1)

    def _wrong_shape(self, shape: tuple[int, ...], leading: tuple[int, ...], one: tuple[int, ...]) -> str:
        return f"init must be a number or have shape {leading}, got shape {shape[:-1]}"


@dataclass(frozen=True, kw_only=True)
class KMeansOptions(ClusteringOptions):
    name = "kmeans"

    k: int | str = 2
    color_space: str = "lab"

    def __post_init__(self) -> None:
        if not self.auto_k:
            self._store("k", validation.integer("k", self.k, 2, validation.MAX_CLUSTERS, "'auto' or "))
        elif self.init is not None and not self.optimal:
            raise Conflict(Setting("k", "auto"), Setting("init"), "the number of given centres is k")
        validation.one_of("color_space", self.color_space, validation.COLOUR_SPACES)
        super().__post_init__()

    @property
    def auto_k(self) -> bool:
        return isinstance(self.k, str) and self.k == "auto"

    @property
    def max_clusters(self) -> int:
        return auto_k.MAX_K if isinstance(self.k, str) else self.k


@dataclass(frozen=True, kw_only=True)
class FcmOptions(KMeansOptions):
    name = "fcm"

    m: float = 2.0
    spatial: int | None = field(default=None, metadata=OMIT_DEFAULT)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store("m", validation.number("m", self.m, 1, inclusive=False))
        if self.spatial is not None:
            self._store("spatial", validation.integer("spatial", self.spatial, 0, MAX_RADIUS) or None)
        if self.volume and self.spatial:
            raise Conflict(Setting("volume"), Setting("spatial"), "neighbours are taken within one plane")

    @property
    def fuzziness(self) -> float:
        return self.m

    @property
    def spatial_radius(self) -> int:
        return self.spatial or 0

    @property
    def has_memberships(self) -> bool:
        return True

    @property
    def needs_whole_image(self) -> Setting | None:
        return Setting("spatial") if self.spatial else None


BY_NAME = {options.name: options for options in (ThresholdOptions, KMeansOptions, FcmOptions)}


def options_of(method: str, **keywords: Any) -> ClusteringOptions:
    """The options of the method of this name. `k`, `m` and `color_space` may be given to any of them."""
    options = BY_NAME[validation.one_of("method", method, BY_NAME)]
    if options is ThresholdOptions:
        validation.integer("k of a threshold", keywords.get("k", 2), 2, 2)
    unused = {"k", "m", "color_space"}.difference(options.names())
    if unknown := keywords.keys() - unused - set(options.names()):
        raise TypeError(f"{method} has no option {min(unknown)!r}; it has {', '.join(options.names())}")
    return options(**{name: value for name, value in keywords.items() if name not in unused})
