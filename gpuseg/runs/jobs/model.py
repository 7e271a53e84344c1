"""The job of `gpuseg segment --model`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ...core.options import Options
from ...methods.clustering.model import Model
from ...picture import Picture
from ..errors import RunError, cause_of
from ..methods import flag
from .segment import SegmentJob


@dataclass(frozen=True, kw_only=True)
class ModelJob(SegmentJob):
    """Its settings hold the model itself: a changed file is another run, and no worker needs the file."""

    @cached_property
    def model(self) -> Model:
        return Model.from_dict(self.settings["model"])

    @cached_property
    def options(self) -> Options:
        return self.model.options

    def segment(self, pictures: list[Picture]) -> Sequence[Any]:
        return self.model.predict(pictures, device=self.device)


def resolve_model(path: Path, options: dict[str, Any], extras: list[str]) -> tuple[str, dict[str, Any]]:
    """Check a call, and return the model's method and the settings. None stands for "not given"."""
    for name, value in options.items():
        if value is not None and name != "foreground":
            raise RunError(f"{flag(name)} does not go with --model, which is applied as it was fitted")
    try:
        model = Model.load(path)
        if options["foreground"] is not None:
            model = Model.from_dict(model.to_dict() | {"foreground": options["foreground"]})
    except OSError as error:
        raise RunError(f"cannot read the model {path}: {cause_of(error)}") from error
    except ValueError as error:
        raise RunError(cause_of(error)) from error
    if "memberships" in extras and not model.options.has_memberships:
        raise RunError(f"--save memberships does not go with {path}, which is a {model.method} model")
    return model.method, {"k": model.k, "model": model.to_dict()}
