"""Functions that run as if at a line of the user's, so that NumPy's warnings point there."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from .ir.graph import Node, Origin

_NOWHERE = Origin("<graph>", 1, "<graph>", {})


@functools.lru_cache(maxsize=1024)
def _lambda_code(source: str) -> CodeType:
    module = compile(source, "<graph>", "eval")
    return next(constant for constant in module.co_consts if isinstance(constant, CodeType))


def function_at(origin: Origin, source: str) -> FunctionType:
    """The function of a one-line lambda, with the origin's file, line, name and globals."""
    code = _lambda_code(source).replace(
        co_filename=origin.filename, co_firstlineno=origin.line, co_name=origin.function
    )
    return FunctionType(code, origin.globals)


def host_function(node: Node) -> Callable[..., Any]:
    """A function of a host operation's operands that makes its call."""
    operands = "".join(f"_{index}, " for index in range(len(node.args)))
    origin = node.origins[0] if node.origins else _NOWHERE
    function = function_at(origin, f"lambda {operands}np, slice: {node.attrs['call']}")
    function.__defaults__ = (np, slice)  # the user's globals may bind these names otherwise
    return function
