"""Random draws, from a generator or from `np.random`'s own.

Those with scalar parameters are made by compiled code. The rest are left to NumPy.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...backend.distributions import DISTRIBUTIONS, routine_of
from ...backend.ir import graph
from ...backend.ir.builder import AlwaysFails
from ...backend.ir.graph import ZERO, Value, integer_range
from ...backend.ir.layouts import dense_type
from ...backend.ir.types import FLOAT64, INT64, DType, ScalarType
from ...backend.runtime import generators
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..models import apply_model
from ..symbols import NONE, Array, Constant, Object, Scalar, Symbol, Tuple, is_none
from . import host
from .creation import sizes_of
from .operands import as_dtype, cast
from .table import MODELS

# RandomState's other spellings. Those that end in a star take each size as an argument.
_ALIASES = {"random_sample": "random", "rand": "random*", "randn": "standard_normal*"}


def draw(
    context: Context,
    generator: Object | None,
    name: str,
    positional: list[Symbol],
    keywords: dict[str, Symbol],
) -> Symbol:
    mark = context.builder.mark()
    with contextlib.suppress(Unsupported, AlwaysFails):
        return _Stream(context, generator, name).draw(positional, keywords)
    context.builder.rewind(mark)
    effect = _effect(name, positional)
    if generator:
        return host.call(context, generator, positional, keywords, method=name, effect=effect)
    return host.call(context, f"np.random.{name}", positional, keywords, effect=effect)


def _effect(name: str, positional: list[Symbol]) -> str:
    if not name.endswith("shuffle"):
        return "random"
    if not (positional and isinstance(positional[0], Array)):
        raise Unsupported(Reason.ARGUMENTS, "shuffle")  # the host is given a copy of a list
    return "write"


@dataclass
class _Stream:
    """One call on a generator. Nothing may refuse or fail once its draw has been emitted."""

    context: Context
    generator: Object | None
    method: str

    @property
    def is_legacy(self) -> bool:
        return not self.generator or type(self.generator.example) is np.random.RandomState

    def draw(self, positional: list[Symbol], keywords: dict[str, Symbol]) -> Symbol:
        if not hasattr(self.generator.example if self.generator else np.random, self.method):
            raise self.refusal()
        name = _ALIASES.get(self.method, self.method)
        if name.endswith("*") and not keywords:
            name, positional = name[:-1], [Tuple.of(*positional)] if positional else []
        if name in DISTRIBUTIONS:
            return self.from_table(name, positional, keywords)
        if name not in _MODELS:
            raise self.refusal()
        return apply_model(_MODELS[name], self, name, positional, keywords)  # type: ignore[arg-type]

    def refusal(self) -> Unsupported:
        return Unsupported(Reason.ARGUMENTS, self.method)

    def from_table(
        self, name: str, positional: list[Symbol], keywords: dict[str, Symbol]
    ) -> Symbol:
        entry = DISTRIBUTIONS[name]
        defaults = dict(entry.parameters)
        names = [*defaults, "size", *["dtype"] * (entry.has_float32 and not self.is_legacy)]
        given = dict(zip(names, positional, strict=False)) | keywords
        if len(given) < len(positional) + len(keywords) or not given.keys() <= set(names):
            raise self.refusal()
        parameters = [self.real(given.get(key), default) for key, default in defaults.items()]
        size = given.get("size", NONE)
        dtype = as_dtype(given["dtype"]) if "dtype" in given else entry.dtype
        if dtype != entry.dtype and (dtype != np.float32 or is_none(size)):
            raise self.refusal()
        options = f", dtype=np.{dtype.name}" * (dtype != entry.dtype)
        return self.symbol(self.emit(name, parameters, size, dtype, options))

    def integers(
        self,
        low: Symbol,
        high: Symbol = NONE,
        size: Symbol = NONE,
        dtype: Symbol | None = None,
        endpoint: Symbol | None = None,
    ) -> Symbol:
        builder = self.context.builder
        start, stop = (ZERO, self.whole(low)) if is_none(high) else map(self.whole, (low, high))
        if endpoint and self.context.known(endpoint, "endpoint", "b"):
            stop = builder.scalar("checked_add", stop, 1)
        wanted = as_dtype(dtype) if dtype else INT64
        if wanted.kind not in "iu":
            raise self.refusal()
        is_python = isinstance(dtype, Constant) and dtype.value is int if dtype else self.is_legacy
        options = ", dtype=int" if is_python else f", dtype=np.{wanted.name}"
        drawn = self.emit("integers", [start, stop], size, wanted, options, is_python)
        least, most = integer_range(wanted)
        return self.symbol(drawn, max(start.low, least), min(stop.high - 1, most))

    def randint(
        self, low: Symbol, high: Symbol = NONE, size: Symbol = NONE, dtype: Symbol | None = None
    ) -> Symbol:
        return self.integers(low, high, size, dtype)

    def binomial(self, n: Symbol, p: Symbol, size: Symbol = NONE) -> Symbol:
        return self.symbol(self.emit("binomial", [self.whole(n), self.real(p)], size, INT64))

    def choice(self, a: Symbol, *, p: Symbol = NONE) -> Symbol:
        """One number below `a`, or one of its elements."""
        population = None if isinstance(a, Scalar) else self.vector(a)
        count = self.whole(a) if population is None else population.shape[0]
        if is_none(p):
            self.context.builder.check(self.context.builder.test("greater", count, 0))
            drawn = self.emit("integers", [ZERO, count], NONE, INT64, ", dtype=int")
        elif (weights := self.vector(p)).dtype == FLOAT64:
            drawn = self.emit("choice", [count, weights], NONE, INT64)
        else:
            raise self.refusal()
        index = self.symbol(drawn, 0, count.high - 1)
        if population is None:
            return index
        type = ScalarType(population.dtype)
        return Scalar(self.context.builder.emit("load", [population, index.value], type), True)

    # Parameters

    def real(self, symbol: Symbol | None, default: float | None = None) -> Value:
        if symbol is None and default is not None:
            return graph.Constant(default, FLOAT64)
        if not isinstance(symbol, Scalar) or symbol.dtype.kind == "c":
            raise self.refusal()
        return cast(self.context, symbol.value, FLOAT64)

    def whole(self, symbol: Symbol) -> Value:
        if not isinstance(symbol, Scalar) or symbol.dtype.kind not in "iu":
            raise self.refusal()
        if symbol.dtype == np.uint64:
            raise self.refusal()
        return cast(self.context, symbol.value, INT64)

    def vector(self, symbol: Symbol) -> Value:
        array = MODELS["np.asarray"](self.context, symbol)
        if not isinstance(array, Array) or len(array.shape) != 1:
            raise refuse(self.method, symbol)
        return array.value

    # The draw

    def emit(
        self,
        name: str,
        parameters: Sequence[Value],
        size: Symbol,
        dtype: DType,
        options: str = "",
        is_python: bool = True,
    ) -> Value:
        context, is_legacy = self.context, self.is_legacy
        routine = routine_of(name, is_legacy, dtype)
        shape = [] if is_none(size) else sizes_of(context, size)
        is_found = routine and generators.routine_address(routine)
        if not (is_found and generators.state_offset(is_legacy) and (shape or is_none(size))):
            raise self.refusal()
        leading = [context.inputs.as_object(self.generator)] if self.generator else []
        generator = "_0" if self.generator else f"np.random.{self.method}.__self__"
        operands = [*leading, *parameters, *shape]
        holes = [f"_{index}" for index in range(len(leading), len(operands))]
        arguments = holes[: len(parameters)]
        if name == "choice":
            arguments[-1] = f"p={arguments[-1]}"
        if shape:
            arguments.append(f"size=({', '.join(holes[len(parameters) :])},)")
        method = "randint" if is_legacy and name == "integers" else name
        result = Value(dense_type(dtype, shape) if shape else ScalarType(dtype, is_python))
        host.emit(
            context,
            f"{generator}.{method}({', '.join(arguments)}{options})",
            operands,
            [result],
            effect="random",
            native="draw",
            generator=generator,
            legacy=is_legacy,
            distribution=name,
        )
        return result

    def symbol(self, drawn: Value, *bounds: int) -> Array | Scalar:
        if drawn.is_array:
            return Array(drawn)
        scalar = host.as_scalar(self.context, drawn)
        if bounds and bounds[0] <= bounds[1]:
            scalar.value.low, scalar.value.high = bounds
        return scalar


_MODELS: dict[str, Callable[..., Symbol]] = {
    model.__name__: model
    for model in (_Stream.integers, _Stream.randint, _Stream.binomial, _Stream.choice)
}
