"""Views that move, add, drop or reverse axes, or that take a part of one."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

from ...backend.ir import graph
from ...backend.ir.graph import ONE, ZERO, Value
from ...backend.ir.slabs import Span, slab
from ..breaks import MAX_UNROLLED
from ..context import Context
from ..symbols import NONE, Array, List, Scalar, Slice, Symbol, Tuple, integer, is_none
from . import indexing
from .arguments import INT_0, INT_1, axes_of, axes_or_all, axis_of, require, sequence
from .creation import to_array
from .operands import as_array, require_equal, require_strict_order
from .table import models

Sources = Sequence[int | None]  # for each axis of a view, the array's axis; None adds an axis


def rearranged(context: Context, array: Array, sources: Sources) -> Array:
    """The view with these axes of the array. One that is left out has size 1."""
    axes = tuple((sources.index(a) if a in sources else None, 1) for a in range(len(array.shape)))
    shape = [ONE if axis is None else array.shape[axis] for axis in sources]
    return Array(
        context.builder.view(array.value, [ZERO] * len(axes), axes, shape), array.writeable
    )


def aligned(context: Context, array: Array, sources: Sources) -> Array:
    """An operand that broadcasts as `rearranged` would. Where the array itself does, it is kept,
    so that it can fuse with what made it."""
    trailing = list(itertools.dropwhile(lambda axis: axis is None, sources))
    is_as_given = trailing == list(range(len(array.shape)))
    return array if is_as_given else rearranged(context, array, sources)


def sliced(
    context: Context, array: Array, axis: int, start: Value | int, size: Value | int
) -> Array:
    """A slice along one axis, which is known to be in range."""
    return Array(slab(context.builder, array.value, {axis: Span(start, size)}), array.writeable)


def _permuted(context: Context, array: Array, order: Sequence[int]) -> Array:
    require_strict_order(context, array.value)
    return rearranged(context, array, order)


def _transposed(context: Context, array: Array, axes: Symbol) -> Array:
    rank = len(array.shape)
    order = range(rank)[::-1] if is_none(axes) else axes_of(context, axes, rank)
    require(len(order) == rank, "transpose")
    return _permuted(context, array, order)


@models("np.transpose")
def transpose(context: Context, a: Symbol, axes: Symbol = NONE) -> Array:
    return _transposed(context, to_array(context, a), axes)


@models(".transpose")
def _transpose_method(context: Context, a: Symbol, axes: Symbol = NONE, /, *more: Symbol) -> Symbol:
    return _transposed(context, as_array(a, "transpose"), Tuple.of(axes, *more) if more else axes)


def _swapped(context: Context, array: Array, first: int, second: int) -> Array:
    order = list(range(len(array.shape)))
    order[first], order[second] = order[second], order[first]
    return _permuted(context, array, order)


@models("np.swapaxes", ".swapaxes")
def _swapaxes(context: Context, a: Symbol, axis1: Symbol, axis2: Symbol, /) -> Symbol:
    array = as_array(a, "swapaxes")
    return _swapped(
        context, array, *(axis_of(context, x, len(array.shape)) for x in (axis1, axis2))
    )


@models("np.matrix_transpose", "np.linalg.matrix_transpose")
def matrix_transpose(context: Context, x: Symbol, /) -> Symbol:
    return _swapaxes(context, x, integer(-2), integer(-1))


@models("np.moveaxis")
def moveaxis(context: Context, a: Symbol, source: Symbol, destination: Symbol) -> Array:
    array = as_array(a, "moveaxis")
    rank = len(array.shape)
    moved, places = axes_of(context, source, rank), axes_of(context, destination, rank)
    require(len(moved) == len(places), "moveaxis")
    staying = (axis for axis in range(rank) if axis not in moved)
    order = [moved[places.index(a)] if a in places else next(staying) for a in range(rank)]
    return _permuted(context, array, order)


@models("np.expand_dims")
def _expand_dims(context: Context, a: Symbol, axis: Symbol) -> Symbol:
    array, items = to_array(context, a), context.items(axis)
    rank = len(array.shape) + (1 if items is None else len(items))
    added, old = axes_of(context, axis, rank), itertools.count()
    return rearranged(context, array, [None if a in added else next(old) for a in range(rank)])


@models("np.squeeze", ".squeeze")
def _squeeze(context: Context, a: Symbol, /, axis: Symbol = NONE) -> Symbol:
    array, builder = as_array(a, "squeeze"), context.builder
    if is_none(axis):
        dropped = [a for a, size in enumerate(array.shape) if size == ONE]
        for size in array.shape:
            if size != ONE:
                builder.check(builder.test("not_equal", size, 1))
    else:
        require(isinstance(axis, Scalar | Tuple), "squeeze")
        dropped = axes_of(context, axis, len(array.shape))
        for position in dropped:
            require_equal(context, array.shape[position], ONE)
    kept = [a for a in range(len(array.shape)) if a not in dropped]
    return rearranged(context, array, kept) if dropped else array


def widening(least: int, rank: int) -> Sources:
    """Where `atleast_1d`, `atleast_2d` and `atleast_3d` add axes."""
    if rank >= least:
        return range(rank)
    if least == 3 and rank:
        return (None, 0, None) if rank == 1 else (0, 1, None)
    return (*[None] * (least - rank), *range(rank))


def _at_least(least: int, context: Context, a: Symbol, /, *more: Symbol) -> Symbol:
    def widened(symbol: Symbol) -> Array:
        array = to_array(context, symbol)
        rank = len(array.shape)
        return array if rank >= least else rearranged(context, array, widening(least, rank))

    return Tuple.of(*map(widened, (a, *more))) if more else widened(a)


for _rank in (1, 2, 3):
    models(f"np.atleast_{_rank}d")(functools.partial(_at_least, _rank))


# Reversal


def _flipped(context: Context, array: Array, axes: Sequence[int]) -> Array:
    builder, shape = context.builder, array.shape
    spans = {axis: Span(builder.subtract(shape[axis], 1), shape[axis], -1) for axis in axes}
    return Array(slab(builder, array.value, spans), array.writeable)


@models("np.flip")
def _flip(context: Context, m: Symbol, axis: Symbol = NONE) -> Symbol:
    array = to_array(context, m)
    require(array.shape, "flip")
    return _flipped(context, array, axes_or_all(context, axis, len(array.shape)))


models("np.flipud")(lambda context, m: _flip(context, m, INT_0))
models("np.fliplr")(lambda context, m: _flip(context, m, INT_1))


@models("np.rot90")
def _rot90(context: Context, m: Symbol, k: Symbol = INT_1, axes: Symbol | None = None) -> Symbol:
    array, turns = to_array(context, m), context.known(k, "a number of turns") % 4
    plane = axes_of(context, axes or Tuple.of(INT_0, INT_1), len(array.shape))
    require(len(plane) == 2, "rot90")
    mirrored = _flipped(context, array, ([], plane[1:], plane, plane[:1])[turns])
    return _swapped(context, mirrored, *plane) if turns % 2 else mirrored


# Splitting


def _split(
    is_even: bool, context: Context, ary: Symbol, indices_or_sections: Symbol, axis: Symbol = INT_0
) -> List:
    array, builder = as_array(ary, "split"), context.builder
    along = axis_of(context, axis, len(array.shape))
    if not isinstance(indices_or_sections, Scalar):
        cuts = [NONE, *sequence(context, indices_or_sections), NONE]
        before = [Slice(slice, (NONE, NONE, NONE))] * along
        keys = (Tuple.of(*before, Slice(slice, (*ends, NONE))) for ends in itertools.pairwise(cuts))
        return context.new_list([indexing.get_item(context, array, key) for key in keys])
    count = context.known(indices_or_sections, "a number of sections")
    require(0 < count <= MAX_UNROLLED, "split")
    each = builder.scalar("floor_divide", array.shape[along], count)
    extra = builder.scalar("remainder", array.shape[along], count)
    if is_even:
        extra = require_equal(context, extra, ZERO)
    start: Value = ZERO
    sections: list[Symbol] = []
    for number in range(count):
        is_longer = builder.test("less", graph.Constant(number), extra)
        size = builder.add(each, builder.scalar("where", is_longer, 1, 0))
        sections.append(sliced(context, array, along, start, size))
        start = builder.add(start, size)
    return context.new_list(sections)


def _split_along(
    axis: int, least: int, context: Context, ary: Symbol, indices_or_sections: Symbol
) -> Symbol:
    rank = len(as_array(ary, "split").shape)
    require(rank >= least, "split")
    return _split(True, context, ary, indices_or_sections, integer(min(axis, rank - 1)))


models("np.split")(functools.partial(_split, True))
models("np.array_split")(functools.partial(_split, False))
models("np.vsplit")(functools.partial(_split_along, 0, 2))
models("np.hsplit")(functools.partial(_split_along, 1, 1))
models("np.dsplit")(functools.partial(_split_along, 2, 3))


@models("np.unstack")
def _unstack(context: Context, x: Symbol, /, *, axis: Symbol = INT_0) -> Symbol:
    return Tuple.of(*sequence(context, moveaxis(context, x, axis, INT_0)))
