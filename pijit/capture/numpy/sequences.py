"""Lists, tuples and ranges where NumPy takes an array, and arrays as lists."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Hashable

import numpy as np

from ...backend.ir import graph
from ...backend.ir.graph import Value, new_array, new_size
from ...backend.ir.layouts import dense_type
from ...backend.ir.types import BOOL, FLOAT64, INT64, OBJECT, DType
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..kinds import Kind, Numbers, Objects, Rows, merged
from ..python import fetches, live
from ..python.iteration import number_in, range_length
from ..symbols import Array, Constant, Key, List, Opaque, Range, Symbol, boolean, type_of
from . import host
from .arguments import bounded
from .operands import MOST_ELEMENTS
from .positions import combined

_OF_ONE = """all amax amin any argmax argmin clip count_nonzero cumprod cumsum linalg.det linalg.inv
    max mean min nanargmax nanargmin nancumprod nancumsum nanmax nanmean nanmin nanprod nanstd
    nansum nanvar prod std sum var"""
# Functions that make arrays of this many leading arguments, and do nothing else with a list there.
ARRAY_LIKES = {f"np.{name}": 1 for name in _OF_ONE.split()} | {"np.where": 3, "np.linalg.solve": 2}
_MOST_AXES = 4
_WIDENING = (BOOL, INT64, FLOAT64)  # `as_array` converts each of these to the later ones


def is_sequence(symbol: Symbol) -> bool:
    """A subclass may have methods that NumPy would call."""
    return type_of(symbol) in (list, tuple, deque, range)


def range_array(context: Context, span: Range, dtype: DType | None) -> Array:
    """NumPy makes floats of an empty one, so that fails."""
    if dtype is not None and dtype != INT64:
        raise refuse("array", span)
    builder, count = context.builder, range_length(context, span)
    length = bounded(context, count, 1, MOST_ELEMENTS)
    start, _, step = map(number_in, span.parts)
    values = builder.emit("iota", [], dense_type(INT64, [length]), axis=0)
    return Array(combined(context, "add", combined(context, "multiply", values, step), start))


def live_array(context: Context, sequence: Symbol, dtype: DType | None) -> Array:
    """A live sequence of numbers, or of rows of them, as a new array. The run fails unless NumPy
    would give just this rank and dtype."""
    holder = context.holder(sequence) if is_sequence(sequence) else None
    if not holder:
        raise refuse("array", sequence)
    classes, sizes, numbers = _nesting(context, holder.site, context.kind_in(holder))
    dtypes = {np.dtype(cls) for cls in numbers.classes}
    natural = np.result_type(*dtypes)
    wanted = natural if dtype is None else dtype
    widens = {*dtypes, wanted} <= set(_WIDENING) and np.can_cast(natural, wanted)
    if dtypes != {wanted} and not widens:
        raise refuse("array", sequence)
    if list in classes:
        fetches.make_all_live(context, list)
    if (outer := type_of(sequence)) is deque:
        sequence, outer = Opaque(live.made_by(context, "list", sequence)), list
    shape = [new_size(), *sizes]
    array = new_array(dense_type(wanted, shape), [size for size in shape if size.known is None])
    operands = sequence, Constant((outer, *classes)), Constant(wanted), boolean(dtype is not None)
    values = [live.boxed(context, operand) for operand in operands]
    live.call(context, "runtime.as_array", values, [array], "read")
    return Array(array)


def live_list(context: Context, array: Array) -> Symbol:
    """What `tolist` gives."""
    host.emit(context, "_0.tolist()", [array.value], [real := Value(OBJECT)], "read")
    made = context.make(List(), {Key.OBJECT: Opaque(real)})
    kinds, site = context.inputs.history.kinds, made.site
    for _ in array.shape[1:]:
        kinds.note(site, Objects.of(list))
        site = (site,)
    kinds.note(site, Numbers(frozenset({type(array.dtype.type(0).item())})))
    return made


def _nesting(
    context: Context, site: Hashable, kind: Kind | None
) -> tuple[list[type], list[Value], Numbers]:
    """The class and the length of the rows at each depth, and the numbers inside them."""
    classes: list[type] = []
    sizes: list[Value] = []
    while len(classes) < _MOST_AXES:
        if isinstance(kind, Numbers):
            return classes, sizes, kind
        if isinstance(kind, Rows) and kind.parts:
            classes.append(tuple)
            sizes.append(graph.Constant(len(kind.parts)))
            kind = functools.reduce(merged, kind.parts)
        elif kind == Objects.of(list):
            classes.append(list)
            sizes.append(new_size())
            kind = context.inputs.history.kinds.get(site := (site,))
        else:
            break
    raise Unsupported(Reason.MIXED)
