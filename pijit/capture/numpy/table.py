"""The models of NumPy's functions (`np.sum`) and methods (`.sum`), by name."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import TypeVar

from ..symbols import Symbol
from .library import MODULES

Model = Callable[..., Symbol]
_M = TypeVar("_M", bound=Model)


class _Models(dict[str, Model]):
    def __missing__(self, name: str) -> Model:
        importlib.import_module(f".{MODULES[name]}", __package__)
        assert name in self, name
        return self[name]


MODELS = _Models()


def models(*names: str) -> Callable[[_M], _M]:
    def register(model: _M) -> _M:
        assert MODELS.keys().isdisjoint(names), names
        MODELS.update(dict.fromkeys(names, model))
        return model

    return register


def model_of(name: str) -> Model | None:
    return MODELS[name] if name in MODELS or name in MODULES else None
