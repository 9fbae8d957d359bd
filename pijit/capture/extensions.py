"""Operations that other modules may extend to more kinds of operand, such as memory maps."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")
E = TypeVar("E", bound=Callable[..., Any])


class Extensible(Generic[P, R]):
    """Decorates the general case. It runs if every extension gives None, as each does for operands
    that are not its own."""

    def __init__(self, general: Callable[P, R]) -> None:
        functools.update_wrapper(self, general)
        self._general = general
        self._extensions: list[Callable[P, R | None]] = []

    def extend(self, extension: E) -> E:
        self._extensions.append(extension)
        return extension

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> R:
        for extension in self._extensions:
            if (result := extension(*arguments, **keywords)) is not None:
                return result
        return self._general(*arguments, **keywords)
