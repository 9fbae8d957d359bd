"""NumPy's own Python code, for the functions that are traced from it and have no model."""

from __future__ import annotations

from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from ..context import Context
from ..symbols import Array, Constant, Scalar, Symbol, type_of
from .catalogue import BREAKS, PURE, TRACED, WRITING
from .names import numpy_name
from .table import model_of

_DISPATCHER: Any = type(np.sum)
_NEVER_OVERRIDE = (FunctionType, MethodType, partial, range, slice)
_NOT_TRACED = PURE.union(WRITING, *BREAKS.values()) - TRACED


def original(
    context: Context, callee: Symbol, positional: list[Symbol], keywords: dict[str, Symbol]
) -> FunctionType | None:
    """The Python function that a call of one of NumPy's comes to, if it is to be traced."""
    if not (isinstance(callee, Constant) and (name := numpy_name(function := callee.value))):
        return None
    if model_of(name) or name in _NOT_TRACED or "like" in keywords:
        return None
    arguments = *positional, *keywords.values()
    if type(function) is _DISPATCHER and all(_cannot_override(context, x) for x in arguments):
        function = function._implementation
    return function if type(function) is FunctionType else None


def _cannot_override(context: Context, symbol: Symbol) -> bool:
    """Whether neither it nor anything in it can take a call over, by `__array_function__`."""
    if isinstance(symbol, Array):
        return not context.inputs.on_device
    if type_of(symbol) in (list, tuple):
        items = context.items(symbol)
        return items is not None and all(_cannot_override(context, item) for item in items)
    return isinstance(symbol, Scalar | Constant) or type_of(symbol) in _NEVER_OVERRIDE
