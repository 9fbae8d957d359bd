"""Random draws, from a generator or from `np.random`'s own.

Compiled code makes the common ones itself, and the rest are host operations.
"""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Sequence

import numpy as np

from ...backend.distributions import DISTRIBUTIONS, routine_of
from ...backend.ir.builder import AlwaysFails
from ...backend.ir.graph import ZERO, Value, integer_range
from ...backend.ir.layouts import dense_type
from ...backend.ir.types import FLOAT64, INT64, DType, ScalarType
from ...backend.records import record
from ...backend.runtime import generators
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..symbols import (
    NONE,
    Array,
    Constant,
    List,
    Object,
    Opaque,
    Scalar,
    Symbol,
    Tuple,
    is_integer,
    is_none,
    literal,
)
from . import host
from .creation import sizes_of, to_array
from .names import MAKE_GENERATORS, is_generator
from .operands import as_array, as_dtype, as_operand, broadcast, cast, require_fit, wrap

# RandomState's other spellings. Two of them take each size as an argument of its own.
_ALIASES = {"random_sample": "random", "rand": "random", "randn": "standard_normal"}
_TAKE_SIZES = ("rand", "randn")
# Each is a method of `_Stream`.
_SPECIAL = ("integers", "randint", "binomial", "choice", "shuffle", "permutation")


def draw(
    context: Context,
    generator: Object | Opaque | None,
    name: str,
    positional: list[Symbol],
    keywords: dict[str, Symbol],
) -> Symbol:
    if name in MAKE_GENERATORS:
        return _make_generator(context, name, positional, keywords)
    mark = context.builder.mark()
    with contextlib.suppress(Unsupported, AlwaysFails):
        return _Stream(context, generator, name).draw(positional, keywords)
    context.builder.rewind(mark)
    effect = _effect(name, positional)
    if _may_take_sizes_from_arrays(context, name, positional, keywords):
        raise Unsupported(Reason.ARGUMENTS, name)  # a draw is not replayed if its shape is another
    if generator:
        return host.call(context, generator, positional, keywords, method=name, effect=effect)
    return host.call(context, f"np.random.{name}", positional, keywords, effect=effect)


def _may_take_sizes_from_arrays(
    context: Context, name: str, positional: list[Symbol], keywords: dict[str, Symbol]
) -> bool:
    """The first argument of some functions is their population, unless it is a lone number."""
    has_population = name in ("choice", "permutation", "permuted", "shuffle", "seed")
    sizes = [*positional[has_population:], keywords.get("size"), keywords.get("axis")]
    parts = [
        part
        for size in sizes
        if isinstance(size, Tuple | List)
        for part in context.items(size) or ()
    ]
    sizes += map(context.inputs.resolve, parts)
    lone = [x for x in [*positional, *keywords.values()] if isinstance(x, Array) and not x.shape]
    return any(
        isinstance(x, Array) and x.dtype.kind in "iu" and len(x.shape) < 2 for x in sizes + lone
    )


def _make_generator(
    context: Context, name: str, positional: list[Symbol], keywords: dict[str, Symbol]
) -> Symbol:
    for seed in (*positional, *keywords.values()):
        if isinstance(seed, Object | Opaque) and is_generator(seed.example):
            raise refuse(name, seed)  # the result would be that generator, or share its bits
    return host.call(context, f"np.random.{name}", positional, keywords, effect="read")


def _effect(name: str, positional: list[Symbol]) -> str:
    if not name.endswith("shuffle"):
        return "random"
    if not (positional and isinstance(positional[0], Array)):
        raise Unsupported(Reason.ARGUMENTS, "shuffle")  # the host is given a copy of a list
    return "write"


@record
class _Stream:
    """One call on a generator. Nothing may refuse or fail once its draw has been emitted."""

    context: Context
    generator: Object | Opaque | None
    method: str

    @property
    def is_legacy(self) -> bool:
        return not self.generator or type(self.generator.example) is np.random.RandomState

    def require(self, holds: object) -> None:
        if not holds:
            raise Unsupported(Reason.ARGUMENTS, self.method)

    def draw(self, positional: list[Symbol], keywords: dict[str, Symbol]) -> Symbol:
        self.require(hasattr(self.generator.example if self.generator else np.random, self.method))
        if self.method in _TAKE_SIZES and positional:
            positional = [Tuple.of(*positional)]
        self.require(not (self.method in _TAKE_SIZES and keywords))
        name = _ALIASES.get(self.method, self.method)
        if name in DISTRIBUTIONS:
            return self.from_table(name, positional, keywords)
        self.require(name in _SPECIAL)
        model: Callable[..., Symbol] = getattr(self, name)
        try:
            inspect.signature(model).bind(*positional, **keywords)
        except TypeError:
            raise Unsupported(Reason.ARGUMENTS, name) from None
        return model(*positional, **keywords)

    def from_table(
        self, name: str, positional: list[Symbol], keywords: dict[str, Symbol]
    ) -> Symbol:
        entry = DISTRIBUTIONS[name]
        defaults = dict(entry.parameters)
        names = [*defaults, "size", *["dtype"] * (entry.has_float32 and not self.is_legacy)]
        given = dict(zip(names, positional, strict=False)) | keywords
        self.require(len(given) == len(positional) + len(keywords) and given.keys() <= set(names))
        self.require(all(key in given for key, default in defaults.items() if default is None))
        symbols = [given.get(key) or literal(default) for key, default in defaults.items()]
        parameters = [self.parameter(symbol, FLOAT64) for symbol in symbols]
        parameters, shape = self.spread(parameters, given.get("size", NONE))
        dtype = as_dtype(given["dtype"]) if "dtype" in given else entry.dtype
        self.require(dtype == entry.dtype or (dtype == np.float32 and shape))
        options = f", dtype=np.{dtype.name}" * (dtype != entry.dtype)
        return self.symbol(self.emit(name, parameters, shape, dtype, options))

    def integers(
        self,
        low: Symbol,
        high: Symbol = NONE,
        size: Symbol = NONE,
        dtype: Symbol | None = None,
        endpoint: Symbol | None = None,
    ) -> Symbol:
        start, stop = (ZERO, self.bound(low)) if is_none(high) else map(self.bound, (low, high))
        if endpoint and self.context.known(endpoint, "endpoint", "b"):
            stop = self.context.builder.scalar("checked_add", stop, 1)
        wanted = as_dtype(dtype) if dtype else INT64
        self.require(wanted.kind in "iu")
        is_python = isinstance(dtype, Constant) and dtype.value is int if dtype else self.is_legacy
        options = ", dtype=int" if is_python else f", dtype=np.{wanted.name}"
        drawn = self.emit("integers", [start, stop], self.shape(size), wanted, options, is_python)
        least, most = integer_range(wanted)
        return self.symbol(drawn, max(start.low, least), min(stop.high - 1, most))

    def randint(
        self, low: Symbol, high: Symbol = NONE, size: Symbol = NONE, dtype: Symbol | None = None
    ) -> Symbol:
        return self.integers(low, high, size, dtype)

    def binomial(self, n: Symbol, p: Symbol, size: Symbol = NONE) -> Symbol:
        parameters = [self.parameter(n, INT64), self.parameter(p, FLOAT64)]
        return self.symbol(self.emit("binomial", *self.spread(parameters, size), INT64))

    def choice(self, a: Symbol, size: Symbol = NONE, *, p: Symbol = NONE) -> Symbol:
        """Numbers below `a`, or elements of it, with replacement."""
        builder, shape = self.context.builder, self.shape(size)
        population = None if isinstance(a, Scalar) else self.vector(a)
        count = self.bound(a) if population is None else population.shape[0]
        if is_none(p):
            builder.check(builder.test("greater", count, 0))
            drawn = self.emit("integers", [ZERO, count], shape, INT64, ", dtype=int")
        else:
            weights = self.vector(p)
            self.require(weights.dtype == FLOAT64 and not shape)
            drawn = self.emit("choice", [count, weights], shape, INT64)
        index = self.symbol(drawn, 0, count.high - 1)
        if population is None:
            return index
        type = dense_type(population.dtype, shape) if shape else ScalarType(population.dtype)
        return wrap(builder.emit("gather" if shape else "load", [population, index.value], type))

    def shuffle(self, x: Symbol) -> Symbol:
        vector = as_array(x, self.method)
        self.require(len(vector.shape) == 1 and vector.writeable)
        self.call("shuffle", "{}", [vector.value], [], vector.dtype)
        return NONE

    def permutation(self, x: Symbol) -> Symbol:
        builder = self.context.builder
        if isinstance(x, Scalar):
            self.require(x.dtype == INT64)
            vector = builder.emit("iota", [], dense_type(INT64, self.shape(x)), axis=0)
        else:
            given = self.vector(x)
            builder.check(builder.test("greater", given.shape[0], 0))  # or else it is not copied
            vector = builder.emit("copy", [given], dense_type(given.dtype, given.shape))
        self.shuffle(result := Array(vector))
        return result

    # Parameters

    def parameter(self, symbol: Symbol, dtype: DType) -> Value:
        operand = as_operand(self.context, symbol, self.method)
        self.require(np.can_cast(operand.dtype, dtype))
        return cast(self.context, operand.value, dtype)

    def bound(self, symbol: Symbol) -> Value:
        self.require(is_integer(symbol))
        return self.parameter(symbol, INT64)

    def vector(self, symbol: Symbol) -> Value:
        array = to_array(self.context, symbol)
        self.require(len(array.shape) == 1)
        return array.value

    def shape(self, size: Symbol) -> Sequence[Value]:
        """Empty for one number. NumPy makes an array with no axes for `size=()`."""
        shape = [] if is_none(size) else sizes_of(self.context, size)
        self.require(shape or is_none(size))
        return shape

    def spread(self, values: list[Value], size: Symbol) -> tuple[list[Value], Sequence[Value]]:
        """The parameters, with each array laid out as the result will be, and its shape."""
        context = self.context
        shape = broadcast(context, values) if values and is_none(size) else self.shape(size)

        def laid_out(array: Value) -> Value:
            require_fit(context, array, shape)
            type = dense_type(array.dtype, shape)
            return array if array.type == type else context.builder.emit("copy", [array], type)

        return [laid_out(value) if value.is_array else value for value in values], shape

    # The draw

    def emit(
        self,
        name: str,
        parameters: Sequence[Value],
        shape: Sequence[Value],
        dtype: DType,
        options: str = "",
        is_python: bool = True,
    ) -> Value:
        holes = ["{}", "p={}"] if name == "choice" else ["{}"] * len(parameters)
        holes += [f"size=({'{}, ' * len(shape)})"] * bool(shape)
        result = Value(dense_type(dtype, shape) if shape else ScalarType(dtype, is_python))
        self.call(name, ", ".join(holes) + options, [*parameters, *shape], [result], dtype)
        return result

    def call(
        self, name: str, arguments: str, operands: list[Value], results: list[Value], dtype: DType
    ) -> None:
        """The text of the arguments has a `{}` for each operand."""
        routine = routine_of(name, self.is_legacy, dtype)
        self.require(routine and generators.routine_address(routine))
        self.require(generators.state_offset(self.is_legacy))
        leading = [host.as_object(self.context, self.generator)] if self.generator else []
        generator = "_0" if leading else f"np.random.{self.method}.__self__"
        method = "randint" if self.is_legacy and name == "integers" else name
        names = (f"_{index}" for index, _ in enumerate(operands, len(leading)))
        host.emit(
            self.context,
            f"{generator}.{method}({arguments.format(*names)})",
            leading + operands,
            results,
            effect="random" if results else "write",
            native="draw",
            generator=generator,
            legacy=self.is_legacy,
            distribution=name,
        )

    def symbol(self, drawn: Value, *bounds: int) -> Array | Scalar:
        if drawn.is_array:
            return Array(drawn)
        scalar = host.as_scalar(self.context, drawn)
        if bounds and bounds[0] <= bounds[1]:
            scalar.value.low, scalar.value.high = bounds
        return scalar
