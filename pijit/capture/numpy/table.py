"""The models of NumPy's functions (`np.sum`) and methods (`.sum`), by name."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from ..symbols import Symbol

Model = Callable[..., Symbol]
MODELS: dict[str, Model] = {}
_M = TypeVar("_M", bound=Model)


def models(*names: str) -> Callable[[_M], _M]:
    def register(model: _M) -> _M:
        assert MODELS.keys().isdisjoint(names), names
        MODELS.update(dict.fromkeys(names, model))
        return model

    return register


def model_of(name: str) -> Model | None:
    if name not in MODELS:
        from . import library  # noqa: F401
    return MODELS.get(name)
