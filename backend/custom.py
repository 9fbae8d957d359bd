"""Custom backends: any callable that takes a `Graph` and returns a function.

The function takes the graph's inputs, and returns the number of an `exit` or a `checkpoint`
followed by that node's operands. It is the user's code, so all that it gives is checked.
"""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import clock
from .errors import BackendError, Declined
from .exits import CAUSES, Cause, Program
from .ir.graph import ABSENT, Constant, Graph, Node, Value
from .ir.types import OBJECT, ScalarType
from .ir.verifier import verify
from .records import record
from .targets import TARGETS

__all__ = ["BackendError", "Graph", "Values", "built_in"]

Function = Callable[..., Sequence[Any]]
Backend = Callable[[Graph], Function]


class Values(dict[Value, Any]):
    """What each value of a graph is in one run. It knows constants, and sizes from their arrays."""

    def __missing__(self, value: Value) -> Any:
        if isinstance(value, Constant):
            return value.boxed()
        if array := value.binder:
            return np.int64(np.shape(self[array])[array.shape.index(value)])
        if value is ABSENT:
            return None
        raise KeyError(f"nothing has been stored for this {_describe(value)}")


@record
class _Compilation:
    graph: Graph | None  # None once a target has transformed it
    build: Callable[[str], Program]  # with the target of this name


class _Left(BaseException):
    """Carries a target's failure, which has a cause, past any of the user's functions around it."""


_UNDER_WAY: contextvars.ContextVar[_Compilation] = contextvars.ContextVar("compilation")


def built_in(graph: Graph, target: str = "llvm") -> Function:
    """Have one of pijit's own targets make the function. That transforms the graph in place."""
    compilation = _UNDER_WAY.get(None)
    if not compilation or compilation.graph is not graph:
        raise ValueError("built_in takes the graph that a backend is being called with, once")
    if target not in TARGETS:
        raise ValueError(f"{target!r} is not a target: they are {', '.join(map(repr, TARGETS))}")
    verify(graph)  # machine code trusts it, and the backend may have changed it
    compilation.graph = None
    program = compilation.build(target)

    def run(*inputs: Any) -> tuple[Any, ...]:
        outcome = program(*inputs)
        number, cause = divmod(outcome[0], CAUSES)
        if cause != Cause.REACHED:
            raise _Left(*outcome)
        return number, *outcome[2:]

    return run


def compile_with(backend: Backend, graph: Graph, build: Callable[[str], Program]) -> Program:
    name = f"the backend {getattr(backend, '__qualname__', type(backend).__qualname__)}"
    token = _UNDER_WAY.set(_Compilation(graph, build))
    try:
        function = backend(graph)
    except NotImplementedError as refusal:
        raise Declined(f"{name} declined it: {str(refusal) or 'it is not implemented'}") from None
    except Exception as error:
        raise BackendError(f"{name} raised {error!r}") from error
    finally:
        _UNDER_WAY.reset(token)
    if not callable(function):
        raise BackendError(f"{name} must return a function, not {type(function).__name__}")
    return _CheckedProgram(f"the function from {name}", function, graph)


class _CheckedProgram:
    def __init__(self, name: str, function: Function, graph: Graph) -> None:
        self.name, self.function = name, function
        nodes = list(graph.walk())
        self.ways_out = {n.attrs["number"]: n for n in nodes if n.name in ("checkpoint", "exit")}
        # The function does not say which check failed, so any speculation is taken to have.
        speculations = (Cause[n.attrs["speculation"]] for n in nodes if "speculation" in n.attrs)
        self.failure = next(speculations, Cause.FAILED)

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        start = clock.monotonic_ns()
        try:
            answer = self.function(*inputs)
        except _Left as left:
            return left.args
        work = clock.monotonic_ns() - start  # the interpreter is taken to be no faster
        node = self._way_out(answer)
        values = [self._checked(node, index, given) for index, given in enumerate(answer[1:])]
        cause = Cause.REACHED if node.name == "exit" else self.failure
        return node.attrs["number"] * CAUSES + cause, work, *values

    def _way_out(self, answer: Any) -> Node:
        number = answer[0] if isinstance(answer, tuple | list) and answer else None
        if type(number) is not int or number not in self.ways_out:
            raise BackendError(
                f"{self.name} must return (number, *operands) for an exit or a checkpoint, whose "
                f"numbers are {sorted(self.ways_out)}, but returned {answer!r:.80}"
            )
        node = self.ways_out[number]
        if len(answer) - 1 != len(node.args):
            raise BackendError(
                f"{self.name} gave {len(answer) - 1} operands for {node.name} {number}, "
                f"which has {len(node.args)}"
            )
        return node

    def _checked(self, node: Node, index: int, given: Any) -> Any:
        """An operand as the front end expects it: a NumPy array, or a number of the right class."""
        value = node.args[index]
        may_be_absent = not (value.known is not None or (value.node and value.node.op.computes))
        if value.type == OBJECT or (given is None and may_be_absent):
            return given
        array = np.asarray(given)
        if array.dtype != value.dtype or not _has_shape(array.shape, value.shape):
            raise BackendError(
                f"{self.name} gave {array.dtype}{list(array.shape)} for operand {index} of "
                f"{node.name} {node.attrs['number']}, which is {_describe(value)}"
            )
        if isinstance(value.type, ScalarType):
            return array.item() if value.type.python else array[()]
        return array


def _has_shape(shape: Sequence[int], sizes: Sequence[Value]) -> bool:
    return len(shape) == len(sizes) and all(
        size.known in (None, length) for length, size in zip(shape, sizes, strict=True)
    )


def _describe(value: Value) -> str:
    if value.type == OBJECT:
        return "object"
    sizes = ", ".join("n" if size.known is None else str(size.known) for size in value.shape)
    return f"{value.dtype}[{sizes}]"
