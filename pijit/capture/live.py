"""Live objects: containers whose items only the running program knows, and what is put in them.

Compiled code calls CPython's own functions on them, at once and in order. Only numbers are read
back, because nothing would tell the compiler what else a stored array or object is.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..backend.ir import graph
from ..backend.ir.graph import Value
from ..backend.ir.types import OBJECT, ScalarType
from ..guards.sources import Literal
from . import heap
from .breaks import MAX_UNROLLED, Reason, Retrace, Unroll, Unsupported
from .context import Context, refuse
from .iterators import Iterator
from .numpy import host
from .samples import sample_of_symbol
from .snapshots import boxable
from .state import Contents
from .symbols import (
    Array,
    Compound,
    Constant,
    Dict,
    Holder,
    Instance,
    Key,
    List,
    Mutable,
    Opaque,
    Outside,
    Scalar,
    Set,
    Symbol,
    Tuple,
    Unread,
    Variant,
    literal,
)

Function = str | Callable[..., Any]  # a name is one that host operations know
_SHORT_LOOP, _SMALL_GRAPH = 16, 600  # passes and nodes that are unrolled to keep a container known


def _call(
    context: Context, function: Function, operands: list[Value], results: list[Value], effect: str
) -> None:
    if not isinstance(function, str):
        operands = [boxed(context, Constant(function)), *operands]
    names = [f"_{index}" for index in range(len(operands))]
    head = function if isinstance(function, str) else names.pop(0)
    host.emit(context, f"{head}({', '.join(names)})", operands, results, effect, native="direct")


def perform(context: Context, function: Function, *symbols: Symbol) -> None:
    """Make a call that has effects. It must be the last thing that an instruction does."""
    _call(context, function, [boxed(context, symbol) for symbol in symbols], [], "append")


def made_by(context: Context, function: Function, *symbols: Symbol) -> Value:
    """The object that a call without effects gives."""
    _call(context, function, [boxed(context, s) for s in symbols], [made := Value(OBJECT)], "read")
    return made


def number(context: Context, function: Function, *symbols: Symbol, like: Any) -> Scalar:
    """The result of a call without effects, which fails unless it is of this number's class."""
    model = literal(like)
    if not isinstance(model, Scalar):
        raise Unsupported(
            Reason.OPERANDS, "reading an item", "a container of any length, unless it is a number"
        )
    found = Value(ScalarType(model.dtype, python=not isinstance(like, np.generic)))
    _call(context, function, [boxed(context, s) for s in symbols], [found], "read")
    if not model.numpy:
        found = context.builder.append(graph.make("copy", [found], ScalarType(model.dtype))).result
    return Scalar(found, model.numpy)


def length(context: Context, container: Symbol) -> Value:
    size = number(context, "len", container, like=0).value
    size.low, size.high = 0, graph.MAX_SIZE
    return size


def item(
    context: Context, container: Symbol, key: Symbol, function: Function = "operator.getitem"
) -> Symbol:
    holder = context.holder(container)
    assert holder
    sample = context.sample(holder)
    if type(sample) is not tuple:
        return number(context, function, container, key, like=sample)
    row = Opaque(
        made_by(
            context, _row, Opaque(made_by(context, function, container, key)), literal(len(sample))
        )
    )
    return Tuple.of(
        *(
            number(context, "operator.getitem", row, literal(i), like=x)
            for i, x in enumerate(sample)
        )
    )


def _row(found: Any, width: int) -> Any:
    if type(found) is not tuple or len(found) != width:
        raise TypeError
    return found


def change(context: Context, function: Function, container: Symbol, *symbols: Symbol) -> None:
    """Call a function that changes a container."""
    holder = context.holder(container)
    assert holder
    perform(context, function, container, *symbols)
    if isinstance(holder, Outside):
        holder.written.add(Key.WHOLE)


def note_item(context: Context, holder: Holder, symbol: Symbol) -> None:
    """Learn what a container's items are like."""
    samples = context.inputs.history.samples
    if (sample := sample_of_symbol(symbol)) is not None:
        was_wanted = samples.get(holder.site, sample) is None
        samples[holder.site] = sample
        if was_wanted:
            raise Retrace


def become(context: Context, holder: Holder) -> None:
    """Make a container live. If the graph has relied on its items, it is traced again."""
    if context.is_live(holder):
        return
    if isinstance(holder, Outside) and not holder.initial and not holder.written:
        holder.is_live = True
    elif isinstance(holder, Mutable) and not context.loops_since(holder):
        boxed(context, holder)
    else:
        raise context.outside.make_live(holder)


def before_growing(context: Context, holder: Holder, items: Sequence[Symbol]) -> None:
    """A container may grow and stay known only outside native loops. Short ones are unrolled."""
    if context.is_live(holder):
        return
    loops = context.loops_since(holder)
    if isinstance(holder, Mutable) and loops:
        passes = math.prod(loop.count for loop in loops)
        nodes = passes * (context.builder.node_count - loops[0].first_node)
        is_data = all(sample_of_symbol(item) is not None for item in items)
        if (passes <= _SHORT_LOOP and nodes <= _SMALL_GRAPH) if is_data else passes <= MAX_UNROLLED:
            raise Unroll(MAX_UNROLLED)
    if loops or isinstance(holder, Outside):
        become(context, holder)


def before_unknown_key(context: Context, holder: Holder) -> None:
    """It may be a short loop's index, which unrolling makes known."""
    if (
        not context.is_live(holder)
        and context.open_loops
        and context.open_loops[-1].count <= _SHORT_LOOP
    ):
        raise Unroll(_SHORT_LOOP)
    become(context, holder)


def boxed(context: Context, symbol: Symbol, around: tuple[Symbol, ...] = ()) -> Value:
    """A symbol's object as a graph value. What traced code has made is live from here on."""
    if isinstance(symbol, Array | Opaque):
        return symbol.value
    if isinstance(symbol, Unread) and type(symbol.example) is np.ndarray:
        return boxed(context, context.inputs.resolve(symbol))
    if isinstance(symbol, Scalar) and isinstance(symbol.numpy, bool):
        return boxable(context.builder, symbol)
    if symbol.source:
        return context.inputs.as_object(symbol)
    if isinstance(symbol, Constant):
        return context.inputs.as_object(Symbol(source=Literal(symbol.value)))
    if isinstance(symbol, Scalar | Variant):
        raise context.undecided(symbol)
    if isinstance(symbol, Mutable) and context.is_live(symbol):
        return context.real(symbol)
    if symbol in around:
        raise refuse("storing", symbol)
    function, parts = _recipe(context, symbol)
    operands = [Opaque(boxed(context, part, (*around, symbol))) for part in parts]
    made = made_by(context, function, *operands)
    if isinstance(symbol, Mutable):
        last: Contents = {Key.LAST: parts[-1]} if isinstance(symbol, List) and parts else {}
        for part in parts if isinstance(symbol, List) else parts[2:]:
            note_item(context, symbol, part)
        context.state.fill(symbol, {Key.OBJECT: Opaque(made), **last})
    return made


def _recipe(context: Context, symbol: Symbol) -> tuple[Function, Sequence[Symbol]]:
    match symbol:
        case Tuple(cls=Symbol() as cls):
            return tuple.__new__, [cls, Tuple.of(*symbol.parts)]
        case Compound() if not isinstance(symbol, Iterator):
            return symbol.build, symbol.parts
        case List():
            items = context.parts(symbol) or []
            return _list_of if items else "list", items
        case Set():
            return "operator.call", [context.whole(symbol)]
        case Dict() | Instance():
            keys = heap.keys(context, symbol)
            values = [heap.read(context, symbol, key) for key in keys]
            if isinstance(symbol, Dict):
                return _dict_of, [symbol.factory or literal(None), Constant(tuple(keys)), *values]
            return _instance_of, [symbol.cls, Constant(tuple(keys)), *values]
    raise refuse("storing", symbol)


def _list_of(*items: Any) -> list[Any]:
    return list(items)


def _dict_of(factory: Any, keys: tuple[Any, ...], *values: Any) -> dict[Any, Any]:
    pairs = zip(keys, values, strict=True)
    return dict(pairs) if factory is None else collections.defaultdict(factory, pairs)


def _instance_of(cls: Any, names: tuple[str, ...], *values: Any) -> Any:
    instance = cls.__new__(cls)
    for name, value in zip(names, values, strict=True):
        object.__setattr__(instance, name, value)
    return instance


def new_list(context: Context, function: Function, *symbols: Symbol, like: Any) -> List:
    """A live list that a call makes. `like` is a sample of its items, or None."""
    made = context.make(List(), {Key.OBJECT: Opaque(made_by(context, function, *symbols))})
    if like is not None:
        context.inputs.history.samples.setdefault(made.site, like)
    return made
