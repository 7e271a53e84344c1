"""Tell type checkers that a list of images gives a list of results, and that anything else gives one."""

from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

P = ParamSpec("P")
R = TypeVar("R")


class ImageFunction(Protocol[P, R]):
    @overload  # one image, written as rows of numbers
    def __call__(self, images: Sequence[Sequence[float]], *args: P.args, **kwargs: P.kwargs) -> R: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, images: list[Any] | tuple[Any, ...], *args: P.args, **kwargs: P.kwargs) -> list[R]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, images: object, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload  # the metrics call their first parameter otherwise
    def __call__(self, *, masks: object, **keywords: Any) -> Any: ...
    @overload
    def __call__(self, *, originals: object, **keywords: Any) -> Any: ...


def one_result_per_input(function: Callable[Concatenate[Any, P], R | list[R]]) -> ImageFunction[P, R]:
    """Stands for three overloads, each of which would repeat every keyword. It does nothing at run time."""
    return cast(ImageFunction[P, R], function)
