"""Functions that run as if at a line of the user's, so that NumPy's warnings point there."""

from __future__ import annotations

import _random
import functools
import operator
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from .ir.graph import Node, Origin
from .runtime import _runtime

_NOWHERE = Origin("<graph>", 1, "<graph>", {})
# What a host operation's text may name. The user's globals may bind these names otherwise.
_NAMES: dict[str, Any] = {
    "np": np,
    "operator": operator,
    "runtime": _runtime,
    "Twister": _random.Random,
} | {
    builtin.__name__: builtin
    for builtin in (slice, len, bool, int, float, complex, list, dict, set, tuple, object)
}


@functools.lru_cache(maxsize=1024)
def _function_code(source: str) -> CodeType:
    module = compile(source, "<graph>", "exec")
    return next(constant for constant in module.co_consts if isinstance(constant, CodeType))


def function_at(origin: Origin, source: str) -> FunctionType:
    """The function of a one-line lambda, with the origin's file, line, name, globals and
    `errstate`."""
    if origin.errstate:
        parameters, _, expression = source.removeprefix("lambda").partition(":")
        names = ", ".join(filter(str.strip, [parameters, "*, errstate"]))
        source = f"def _({names}):\n with errstate(): return {expression}"
    code = _function_code(source).replace(
        co_filename=origin.filename,
        co_firstlineno=origin.line - source.count("\n"),
        co_name=origin.function,
    )
    function = FunctionType(code, origin.globals)
    if origin.errstate:
        function.__kwdefaults__ = {
            "errstate": lambda: np.errstate(**dict[str, Any](origin.errstate))
        }
    return function


def host_function(node: Node) -> Callable[..., Any]:
    """A function of a host operation's operands that makes its call."""
    call = node.attrs["call"]
    names = {name: value for name, value in _NAMES.items() if name in call}
    parameters = ", ".join([*(f"_{index}" for index in range(len(node.args))), *names])
    origin = node.origins[0] if node.origins else _NOWHERE
    function = function_at(origin, f"lambda {parameters}: {call}")
    function.__defaults__ = tuple(names.values())
    return function


def named_object(text: str) -> Any:
    """What a part of a host operation's text that has no operands stands for."""
    return eval(text, dict(_NAMES))


def direct_function(node: Node) -> Callable[..., Any]:
    """The same with no frame, for a call that never warns and passes its operands on in order."""
    head = node.attrs["call"].partition("(")[0]
    function: Callable[..., Any] = operator.call if head == "_0" else named_object(head)
    return function
