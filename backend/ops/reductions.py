"""Reductions. A node's attribute `axes` names what is reduced; its rank says if they are kept."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..ir.types import DType
from . import arithmetic, logic  # noqa: F401
from .table import UFUNCS, Kind, define


def reduction(name: str, ufunc: np.ufunc, identity: Callable[[DType], Any], kinds: str) -> None:
    combine = UFUNCS[ufunc]
    define(
        name,
        Kind.REDUCTION,
        1,
        reference=ufunc.reduce,
        combine=combine,
        identity=identity,
        kinds=kinds,
        cost=combine.cost,
        warns=combine.warns,
    )


def _limits(dtype: DType) -> tuple[Any, Any]:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-np.inf, np.inf)


reduction("sum", np.add, lambda dtype: 0, "biuf")
reduction("min", np.minimum, lambda dtype: _limits(dtype)[1], "biuf")
reduction("max", np.maximum, lambda dtype: _limits(dtype)[0], "biuf")
reduction("any", np.logical_or, lambda dtype: False, "b")
reduction("all", np.logical_and, lambda dtype: True, "b")
