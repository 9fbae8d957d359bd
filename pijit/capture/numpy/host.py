"""Host operations: calls that stay in the graph and run in NumPy.

The types of the results are found by making the call on small stand-ins, and every run checks them.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from types import CodeType, SimpleNamespace
from typing import Any

import numpy as np

from ...backend.exits import Cause
from ...backend.ir import graph
from ...backend.ir.graph import Node, Value, new_array, new_size
from ...backend.ir.layouts import allocation_order, dense_type, is_writeable, layout_of
from ...backend.ir.types import OBJECT, ArrayType, Layout, ScalarType, is_native
from ...backend.ops import OPS
from ...backend.records import field, record
from ...guards.float_policy import FloatPolicy
from ...interruptions import interruption_behind
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..filters import with_warnings
from ..snapshots import boxable
from ..symbols import (
    NONE,
    PYTHON_DTYPES,
    Array,
    Constant,
    Object,
    Opaque,
    Scalar,
    Slice,
    Symbol,
    Tuple,
    is_none,
    literal,
)
from .catalogue import WARNING_WITHIN, WITHOUT_ARITHMETIC
from .names import is_generator, numpy_name
from .scipy_names import routine_of

_LARGE = 4096  # elements; a stand-in for more is cut down
_CUT = 6  # the size of an axis that is cut down, or unknown
_LONGER = 12  # likewise, for a second opinion


@record
class _Call:
    """Source text for a call, and the graph values that it refers to."""

    context: Context
    operands: list[Value] = field(default_factory=list)
    symbols: list[Symbol] = field(default_factory=list)
    lists_none: bool = False  # so that NumPy makes an array of objects, whose items have any type
    has_warned: bool = False  # for stand-ins

    def operand(self, symbol: Symbol, value: Value) -> str:
        self.operands.append(value)
        self.symbols.append(symbol)
        return f"_{len(self.operands) - 1}"

    def text(self, symbol: Symbol) -> str:
        context = self.context
        symbol = context.operand(symbol)
        if isinstance(symbol, Array):
            return self.operand(symbol, symbol.value)
        if isinstance(symbol, Scalar) and isinstance(symbol.numpy, bool):
            return self.operand(symbol, boxable(context.builder, symbol))
        if isinstance(symbol, Slice):
            return f"slice({', '.join(map(self.text, symbol.parts))})"
        if (items := context.items(symbol)) is not None:
            self.lists_none |= any(map(is_none, items))
            inside = "".join(f"{self.text(item)}, " for item in items)
            return f"({inside})" if isinstance(symbol, Tuple) else f"[{inside}]"
        if isinstance(symbol, Constant) and (spelling := _spelling(symbol.value)):
            return spelling
        is_function = isinstance(symbol, Constant) and _is_pure_function(symbol.value)
        is_drawn_from = isinstance(symbol, Object) and is_generator(symbol.example)
        if isinstance(symbol, Opaque) or (symbol.source and (is_function or is_drawn_from)):
            return self.operand(symbol, as_object(context, symbol))
        raise refuse("a NumPy call", symbol)

    @property
    def reads_containers(self) -> bool:
        return any(isinstance(x, Opaque) and not is_generator(x.example) for x in self.symbols)


def as_object(context: Context, symbol: Symbol) -> Value:
    return symbol.value if isinstance(symbol, Opaque) else context.inputs.as_object(symbol)


def is_pure_builtin(value: Any) -> bool:
    """Whether it is one of Python's own that has no effects on numbers and arrays."""
    is_listed = any(value is function for function in (sum, min, max, any, all, round, pow))
    return is_listed or getattr(value, "__self__", None) is math


def _is_pure_function(value: Any) -> bool:
    if type(value) is np.ufunc:
        return not all("O" in signature for signature in value.types)  # not `frompyfunc`'s
    return is_pure_builtin(value) or bool(routine_of(value))


def _spelling(value: Any) -> str | None:
    if value is None or type(value) is str:
        return repr(value)
    if value is ...:
        return "..."
    if type(value) is type and value in PYTHON_DTYPES:
        return value.__name__
    if isinstance(value, np.dtype) or (type(value) is type and value in np.sctypeDict.values()):
        return f"np.dtype({np.dtype(value).name!r})" if is_native(np.dtype(value)) else None
    return numpy_name(value) if type(value) is np.ufunc else None


def call(
    context: Context,
    callee: Symbol | str,
    positional: Sequence[Symbol],
    keywords: dict[str, Symbol],
    *,
    method: str = "",
    effect: str = "",
) -> Symbol:
    """Call a function, given as a symbol or by its name, or else a method of the callee."""
    if not all(name.isidentifier() and name != "out" for name in keywords):
        raise Unsupported(Reason.ARGUMENTS, method or str(callee))
    head, receiver = (callee, []) if isinstance(callee, str) else ("{}", [callee])
    template = template_of(f"{head}.{method}" if method else head, len(positional), keywords)
    # A ufunc warns from its caller's frame, which is muted as it is.
    is_ufunc = isinstance(callee, Constant) and type(callee.value) is np.ufunc
    is_quiet = is_ufunc and not context.errstate and context.outer_policy() is FloatPolicy.WARN
    operands = *receiver, *positional, *keywords.values()
    return run(context, template, *operands, effect=effect, is_quiet=is_quiet)


def template_of(callee: str, positional_count: int, keywords: Iterable[str]) -> str:
    holes = ["{}"] * positional_count + [f"{name}={{}}" for name in keywords]
    return f"{callee}({', '.join(holes)})"


def is_frowned_on(context: Context, template: str, *symbols: Symbol) -> bool:
    """Whether the running NumPy warns of a call whatever the values are, as of a deprecated one."""
    site, mark = _Call(context), context.builder.mark()
    try:
        text, maker = template.format(*map(site.text, symbols)), _StandIns(_CUT, 2, writes=True)
    except Unsupported:
        return False
    finally:
        context.builder.rewind(mark)
    try:
        _evaluate(text, [maker.make(symbol) for symbol in site.symbols], np, "error")
    except Exception as error:
        if interruption_behind(error) is error:
            raise
        return isinstance(error, Warning) and not isinstance(error, RuntimeWarning)
    return False


def run(
    context: Context,
    template: str,
    *symbols: Symbol,
    effect: str = "",
    by_data: bool = False,
    is_quiet: bool = False,
) -> Symbol:
    """Evaluate an expression that has a `{}` for each symbol. `is_quiet`: no Python code of
    NumPy's reports a floating-point error of it."""
    site = _Call(context)
    text = template.format(*map(site.text, symbols))
    example, stand_ins, maker = _rehearse(site, text, effect)
    is_tuple = isinstance(example, tuple)
    examples = list(example) if is_tuple else [] if example is None and effect else [example]
    arrays = [x for x in examples if type(x) is np.ndarray]
    aliases = any(x.base is not None or any(x is given for given in stand_ins) for x in arrays)
    views = [
        x
        for x, symbol in zip(stand_ins, site.symbols, strict=True)
        if isinstance(symbol, Array) and symbol.is_virtual
    ]
    if any(x is view for x in arrays for view in views):  # it would be given an equal one
        raise Unsupported(Reason.ARGUMENTS, text.partition("(")[0])
    sized = maker.is_full_size and not by_data
    ones_vary = by_data or maker.guessed_one
    if not (ones_vary or sized or effect) and any(1 in array.shape for array in arrays):
        ones_vary = _are_ones_from_cuts(site, text, maker, arrays)
    results = [_result(x, sized, ones_vary, text) for x in examples]
    if is_tuple and len(results) < 2:
        text += "[0]"
    # A call with an effect is not replayed, so the types of its results must be certain.
    if effect and results and (site.reads_containers or site.lists_none):
        raise Unsupported(Reason.OPERANDS, text.partition("(")[0], "a list of any objects")
    effect = effect or "read" * site.reads_containers
    head = text.partition("(")[0]
    traits = {
        "raises": site.has_warned or head in WARNING_WITHIN,
        "quiet": is_quiet or head in WITHOUT_ARITHMETIC,
    }
    emit(context, text, site.operands, results, effect, aliases=aliases, **traits)
    made = [_symbol(context, value, x) for value, x in zip(results, examples, strict=True)]
    if not is_tuple:
        return made[0] if made else NONE
    return Tuple.of(*made) if type(example) is tuple else Tuple(type(example), tuple(made))


def run_typed(
    context: Context, template: str, symbols: Sequence[Symbol], results: list[Value]
) -> list[Symbol]:
    """As `run`, of a quiet call that gives new arrays and numbers of known types."""
    site = _Call(context)
    emit(context, template.format(*map(site.text, symbols)), site.operands, results, quiet=True)
    return [Array(result) if result.is_array else as_scalar(context, result) for result in results]


def perform(context: Context, template: str, *symbols: Symbol) -> None:
    """A call that writes. It has no result to type, and raises its own errors, so it needs no
    stand-ins."""
    site = _Call(context)
    emit(context, template.format(*map(site.text, symbols)), site.operands, [], effect="write")


def set_item(context: Context, array: Array, key: Symbol, value: Symbol) -> None:
    perform(context, "{}.__setitem__({}, {})", array, key, value)


def emit(
    context: Context,
    text: str,
    operands: list[Value],
    results: list[Value],
    effect: str = "",
    **traits: Any,
) -> None:
    """The traits are those of the `host` operation. One that is false is left out."""
    attributes = {k: v for k, v in {"call": text, "effect": effect, **traits}.items() if v}
    is_replayable, may_warn = effect in ("", "read"), traits.get("native", "loop") == "loop"
    if may_warn:
        context.outer_policy()
    can_be_muted = "raises" not in attributes and Cause.SILENT not in context.refuted
    if is_replayable and may_warn and can_be_muted:
        attributes["speculation"] = Cause.SILENT.name
    elif may_warn or not is_replayable:
        # No later failure repeats it, and what it raises is raised from this very instruction.
        attributes |= {"raises": True} if is_replayable and "native" not in attributes else {}
        context.checkpoint(context.before)
        context.had_effect = True
    context.builder.append(Node(OPS["host"], operands, results, attributes))


def _result(example: Any, sized: bool, ones_vary: bool, text: str) -> Value:
    """Unless the example is `sized` as the result will be, only its sizes of one are kept."""
    if is_generator(example):
        return Value(OBJECT)
    if type(example) in PYTHON_DTYPES:
        return Value(ScalarType(PYTHON_DTYPES[type(example)], python=True))
    if isinstance(example, np.generic) and isinstance(literal(example), Scalar):
        return Value(ScalarType(example.dtype))
    if type(example) is not np.ndarray or not is_native(example.dtype):
        raise Unsupported(
            Reason.OPERANDS, text.partition("(")[0], f"a result of type {type(example).__name__}"
        )
    shape = tuple(
        graph.Constant(n) if sized or (n == 1 and not ones_vary) else new_size()
        for n in example.shape
    )
    layout = layout_of(example)
    if example.flags.c_contiguous:
        layout = dense_type(example.dtype, shape).layout
    elif not layout.dense or ones_vary:
        order = [a for a, size in enumerate(shape) if size.known is None and example.shape[a] == 1]
        layout = Layout((*order, *layout.order), dense=False, unit=False)
    return new_array(ArrayType(example.dtype, shape, layout), [s for s in shape if s.known is None])


def _symbol(context: Context, result: Value, example: Any) -> Symbol:
    if result.is_array:
        return Array(result, is_writeable(example))
    return as_scalar(context, result) if result.is_scalar else Opaque(result, example)


def as_scalar(context: Context, result: Value) -> Scalar:
    """The symbol for a host operation's number. Python's own are taken out of their boxes."""
    plain = ScalarType(result.dtype)
    if result.type == plain:
        return Scalar(result, numpy=True)
    return Scalar(context.builder.append(graph.make("copy", [result], plain)).result)


def _rehearse(site: _Call, text: str, effect: str) -> tuple[Any, list[Any], _StandIns]:
    """Gives the result for stand-ins, those stand-ins, and their maker."""
    problem = ""
    module: Any = np
    if "np.random." in text and effect != "read":  # the global stream must not move
        module = SimpleNamespace(**vars(np) | {"random": np.random.RandomState(0)})
    for most, number in ((_LARGE, 2), (_LARGE, 1), (_LARGE, 1000), (math.inf, 0)):
        maker = _StandIns(most, number, writes=effect == "write")
        stand_ins = [maker.make(symbol) for symbol in site.symbols]
        try:
            with contextlib.suppress(Warning):
                return _evaluate(text, stand_ins, module, "error"), stand_ins, maker
            site.has_warned = True
            return _evaluate(text, stand_ins, module, "ignore"), stand_ins, maker
        except Exception as error:
            if interruption_behind(error) is error:
                raise
            problem = f"{type(error).__name__}: {error}"[:120]
    raise Unsupported(Reason.RAISES, problem)


def _are_ones_from_cuts(site: _Call, text: str, first: _StandIns, arrays: list[Any]) -> bool:
    """Whether a result's size of one is gone for stand-ins that are longer, and whose sizes differ
    where the operands' do. Six bits are packed into one byte, for example."""
    shapes = [symbol.shape for symbol in site.symbols if isinstance(symbol, Array)]
    if any(len(shape) > 3 for shape in shapes):
        return False
    known = sorted({size.known for shape in shapes for size in shape if size.known is not None})
    maker = _StandIns(first.most, first.first, writes=False)
    maker.cuts = {None: _LONGER} | {n: min(n, _LONGER + i) for i, n in enumerate(known)}
    try:
        again = _evaluate(text, [maker.make(symbol) for symbol in site.symbols], np, "ignore")
    except Exception as error:
        if interruption_behind(error) is error:
            raise
        return False
    others = [x for x in (again if isinstance(again, tuple) else [again]) if type(x) is np.ndarray]
    return [x.shape.count(1) for x in arrays] != [x.shape.count(1) for x in others]


def _evaluate(text: str, operands: list[Any], module: Any, warning_action: str) -> Any:
    names = {f"_{index}": value for index, value in enumerate(operands)} | {"np": module}
    with np.errstate(all="ignore"):
        return with_warnings(warning_action, eval, _compiled(text), names)


@functools.lru_cache(maxsize=1024)
def _compiled(text: str) -> CodeType:
    return compile(text, "<pijit>", "eval")


class _StandIns:
    """Makes values of the operands' types. Unknown integers count up from `number`. Larger integers
    than `most`, and arrays of more elements, are cut down."""

    def __init__(self, most: float, number: int, writes: bool) -> None:
        self.most, self.writes, self.first = most, writes, number
        self.numbers = itertools.count(number)
        self.is_full_size = True
        self.cuts: dict[int | None, int] = {}  # for sizes that are not to be cut to the usual one
        self.guessed_one = False  # for an unknown size, or an integer that may be one

    def make(self, symbol: Symbol) -> Any:
        if isinstance(symbol, Opaque):
            if not is_generator(symbol.example):
                self.is_full_size, self.guessed_one = False, True
            return symbol.stand_in()
        match symbol:
            case Array():
                return self.array(symbol)
            case Scalar():
                number = self.number(symbol)
                return symbol.dtype.type(number) if symbol.numpy else number
            case Object():
                is_legacy = type(symbol.example) is np.random.RandomState
                return np.random.RandomState(0) if is_legacy else np.random.default_rng(0)
        assert isinstance(symbol, Constant)
        return symbol.value

    def number(self, scalar: Scalar) -> Any:
        known, kind = scalar.value.known, scalar.dtype.kind
        if known is not None and not (kind in "iu" and known > self.most):
            return known
        self.is_full_size = False
        if kind in "iu":
            if known or scalar.value.binder:  # it may be the size of a stand-in array
                return _CUT
            guess = min(max(next(self.numbers), scalar.value.low), scalar.value.high)
            self.guessed_one |= guess == 1
            return guess
        return {"b": True, "c": 1j}.get(kind) or 1 - 1 / (2 + next(self.numbers))

    def array(self, array: Array) -> Any:
        shape = [size.known for size in array.shape]
        if None in shape or math.prod(shape) > self.most:
            longest = _CUT if self.most < math.inf else self.most
            shape = [self.cuts.get(n, _CUT) if n is None or n > longest else n for n in shape]
            self.is_full_size = False
        count, layout = math.prod(shape), array.value.array.layout
        values = np.arange(count).reshape(shape)
        if array.dtype.kind in "fc":
            values = (values + 1) / (count + 1)
            if len(shape) > 1 and shape[-1] == shape[-2]:  # symmetric and positive definite
                values = values + values.swapaxes(-1, -2) + 2 * shape[-1] * np.eye(shape[-1])
        else:
            values = values % 2 if self.first == 2 else values * 0 + (array.dtype.kind == "b")
        order = [a for a in range(len(shape)) if a not in layout.order] + list(layout.order)
        if layout.dense:
            order = allocation_order(array.value.array)
        gap = 1 if layout.dense else 2
        memory = np.empty([*(shape[axis] for axis in order), gap], array.dtype)
        stand_in = memory[..., 0].transpose(np.argsort(order).tolist())
        stand_in[...] = values
        stand_in.flags.writeable = self.writes and array.writeable
        if any(size > 1 and axis not in layout.order for axis, size in enumerate(shape)):
            moving = (slice(None if axis in layout.order else 1) for axis in range(len(shape)))
            return np.broadcast_to(stand_in[tuple(moving)], shape)
        return stand_in
