"""The arguments and the methods of ufuncs."""

from __future__ import annotations

import numpy as np

from ...backend.ops import UFUNCS
from ..breaks import Reason, Unsupported
from ..context import Context
from ..symbols import Array, Constant, Symbol, Tuple, is_none
from . import host, ufuncs


def call(
    context: Context, callee: Constant, positional: list[Symbol], keywords: dict[str, Symbol]
) -> Symbol:
    function: np.ufunc = callee.value
    inputs, outs = positional[: function.nin], positional[function.nin :]
    if "out" in keywords:
        out = keywords["out"]
        named = (context.items(out) or []) if isinstance(out, Tuple) else [out]
        if outs or len(named) != function.nout:
            raise Unsupported(Reason.ARGUMENTS, function.__name__)
        outs = named
    if len(outs) > function.nout:
        raise Unsupported(Reason.ARGUMENTS, function.__name__)
    outs = [out for out in outs if not is_none(out)]
    options = {name: symbol for name, symbol in keywords.items() if name != "out"}
    is_plain = function in UFUNCS and not options and len(inputs) == function.nin
    if not outs:
        return (
            ufuncs.call(context, function, inputs)
            if is_plain
            else host.call(context, callee, inputs, options)
        )
    if is_plain and len(outs) == 1 and isinstance(outs[0], Array):
        return ufuncs.call(context, function, inputs, outs[0])
    raise Unsupported(Reason.ARGUMENTS, function.__name__)


def call_method(
    context: Context,
    ufunc: Constant,
    method: str,
    positional: list[Symbol],
    keywords: dict[str, Symbol],
) -> Symbol:
    effect = "write" * (method == "at")
    return host.call(context, ufunc, positional, keywords, method=method, effect=effect)
