"""The models of NumPy's functions (`np.sum`) and methods (`.sum`), by name."""

from __future__ import annotations

from collections.abc import Callable

from ..symbols import Symbol

Model = Callable[..., Symbol]
MODELS: dict[str, Model] = {}


def models(*names: str) -> Callable[[Model], Model]:
    def register(model: Model) -> Model:
        assert MODELS.keys().isdisjoint(names), names
        MODELS.update(dict.fromkeys(names, model))
        return model

    return register
