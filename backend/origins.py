"""Functions that run as if at a line of the user's, so that NumPy's warnings point there."""

from __future__ import annotations

import _random
import builtins
import functools
import importlib
import operator
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from .ir.origin import Origin
from .records import frozen
from .runtime import _runtime

if TYPE_CHECKING:
    from .ir.graph import Node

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


_ERRSTATE = importlib.import_module("numpy._core.umath")._extobj_contextvar
_HAS_WARNED = "'__warningregistry__' in globals()"


def _muted(source: str, **names: Any) -> FunctionType:
    """Python drops a warning from a module whose name is None, but leaves a registry there. That
    needs no filter, and so changes nothing for other threads."""
    return FunctionType(
        _function_code(source), names | {"__name__": None, "__builtins__": builtins}
    )


def muted_caller() -> FunctionType:
    """It calls its argument, and gives whether that has ever tried to warn."""
    return _muted(f"lambda function: function() or {_HAS_WARNED}")


@functools.lru_cache(maxsize=64)
def _raising(current: object, overrides: tuple[tuple[str, str], ...]) -> object:
    """The state of `errstate` that raises for whatever the current one, overridden, reports."""
    reported = {
        error for error, action in (np.geterr() | dict(overrides)).items() if action != "ignore"
    }
    with np.errstate(all="ignore", **dict.fromkeys(reported, "raise")):  # type: ignore[arg-type]
        return _ERRSTATE.get()


def _muted_function(
    origin: Origin, parameters: str, expression: str, is_quiet: bool
) -> FunctionType:
    """One that raises FloatingPointError where it would have warned. `errstate` sees to that in
    NumPy's own frames, unless they are known to be quiet."""
    computing = f"""token = state.set(raising(state.get(), overrides))
        try: result = {expression}
        finally: state.reset(token)"""
    source = f"""def _({parameters}):
        {f"result = {expression}" if is_quiet else computing}
        if {_HAS_WARNED}: raise FloatingPointError
        return result"""
    return _muted(source, state=_ERRSTATE, raising=_raising, overrides=origin.errstate)


def _implementation(name: str) -> Callable[..., Any] | None:
    """What one of NumPy's functions calls once it has found that no operand overrides it."""
    is_numpys = name.startswith("np.") and all(map(str.isidentifier, name.split(".")))
    return getattr(named_object(name), "_implementation", None) if is_numpys else None


@frozen
class HostCall:
    """A host operation's call, apart from its graph."""

    text: str
    operand_count: int
    origin: Origin | None
    is_muted: bool  # it fails where it would warn
    is_quiet: bool  # it has no floating-point error to report
    raises: bool  # it may have warned, so an exception does not have it run again

    @classmethod
    def of(cls, node: Node) -> HostCall:
        traits = (name in node.attrs for name in ("speculation", "quiet", "raises"))
        return cls(node.attrs["call"], len(node.args), next(iter(node.origins), None), *traits)

    def resolve(self) -> Callable[..., Any]:
        """A function of the operands that makes it."""
        names = {name: value for name, value in _NAMES.items() if name in self.text}
        text, (head, _, rest) = self.text, self.text.partition("(")
        if implementation := _implementation(head):
            text, names = f"implementation({rest}", names | {"implementation": implementation}
        parameters = ", ".join([*(f"_{index}" for index in range(self.operand_count)), *names])
        origin = self.origin or _NOWHERE
        if self.is_muted:
            function = _muted_function(origin, parameters, text, self.is_quiet)
        else:
            function = function_at(origin, f"lambda {parameters}: {text}")
        function.__defaults__ = tuple(names.values())
        return function


@frozen
class Named:
    """An object, by the text that names it."""

    text: str

    @classmethod
    def callee_of(cls, node: Node) -> Named:
        """For a call that needs no frame: it never warns, and passes its operands on in order."""
        head = node.attrs["call"].partition("(")[0]
        return cls("operator.call" if head == "_0" else head)

    def resolve(self) -> Any:
        return named_object(self.text)


def named_object(text: str) -> Any:
    """What a part of a host operation's text that has no operands stands for."""
    return eval(text, _NAMES | {"muted_caller": muted_caller})


def host_function(node: Node) -> Callable[..., Any]:
    return HostCall.of(node).resolve()
