"""Reductions and scans. A node's attribute `axes` names what is reduced, which for a scan is one
axis. A reduction's rank says if they are kept."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..ir.types import DType
from . import arithmetic, logic  # noqa: F401
from .table import UFUNCS, Kind, Op, define

Identity = Callable[[DType], Any]
REDUCTIONS: dict[np.ufunc, Op] = {}
SCANS: dict[np.ufunc, Op] = {}


def _combining(ufunc: np.ufunc, identity: Identity, kinds: str) -> dict[str, Any]:
    combine = UFUNCS[ufunc]
    return {
        "combine": combine,
        "identity": identity,
        "kinds": kinds,
        "warns": combine.warns,
        "needs": "axes",
    }


def reduction(
    name: str, ufunc: np.ufunc, identity: Identity, kinds: str, in_order: str = ""
) -> None:
    facts = _combining(ufunc, identity, kinds)
    facts.update(cost=UFUNCS[ufunc].cost, in_order=in_order, needs_elements=ufunc.identity is None)
    facts.update(takes="order across_rows")  # see `analysis/sum_order.py` and `analysis/domain.py`
    REDUCTIONS[ufunc] = define(name, Kind.REDUCTION, 1, reference=ufunc.reduce, **facts)


def scan(name: str, ufunc: np.ufunc, identity: Identity, kinds: str) -> None:
    """Memory planning may add an operand, which holds the totals so far."""
    facts = _combining(ufunc, identity, kinds)
    facts.update(cost=16, in_order=kinds)
    SCANS[ufunc] = define(name, Kind.SCAN, reference=ufunc.accumulate, **facts)


def _negative_zero(dtype: DType) -> Any:
    """-0.0 + x is x, even where x is 0.0 or -0.0."""
    return -dtype.type(0) if dtype.kind in "fc" else 0


def _lowest(dtype: DType) -> Any:
    return np.iinfo(dtype).min if dtype.kind in "iu" else False if dtype.kind == "b" else -np.inf


def _highest(dtype: DType) -> Any:
    return np.iinfo(dtype).max if dtype.kind in "iu" else True if dtype.kind == "b" else np.inf


reduction("sum", np.add, lambda dtype: 0, "biuf")
reduction("prod", np.multiply, lambda dtype: 1, "biuf", in_order="f")
reduction("min", np.minimum, _highest, "biuf")
reduction("max", np.maximum, _lowest, "biuf")
reduction("nanmin", np.fmin, lambda dtype: np.nan, "f")
reduction("nanmax", np.fmax, lambda dtype: np.nan, "f")
reduction("any", np.logical_or, lambda dtype: False, "b")
reduction("all", np.logical_and, lambda dtype: True, "b")
reduction("bitwise_all", np.bitwise_and, lambda dtype: ~dtype.type(0), "biu")
reduction("bitwise_any", np.bitwise_or, lambda dtype: 0, "biu")
reduction("bitwise_parity", np.bitwise_xor, lambda dtype: 0, "biu")
scan("cumsum", np.add, _negative_zero, "biufc")
scan("cumprod", np.multiply, lambda dtype: 1, "biuf")
scan("cummin", np.minimum, _highest, "biuf")
scan("cummax", np.maximum, _lowest, "biuf")
