"""Python's operators, truth, identity and subscripts, on each kind of symbol."""

from __future__ import annotations

import types
from collections.abc import Sequence

import numpy as np

from ..backend.ir import graph
from ..backend.ir.graph import FALSE, TRUE, ZERO, Value
from ..backend.ir.types import BOOL, COMPLEX128, FLOAT64, INT64
from ..guards.sources import Item
from . import scalars
from .breaks import MAX_UNROLLED, Reason, Unsupported
from .context import Context, refuse
from .iteration import range_length
from .numpy import indexing, products, ufuncs
from .symbols import (
    Array,
    Constant,
    List,
    Mutable,
    Object,
    Range,
    Scalar,
    Slice,
    Symbol,
    Tuple,
    Variant,
    boolean,
    is_integer,
    is_none,
    literal,
)

_PLAIN_CONSTANTS = (str, type(None), type, np.dtype)  # they compare without running any code


def binary(context: Context, symbol: str, left: Symbol, right: Symbol) -> Symbol:
    is_in_place = symbol.endswith("=") and symbol not in scalars.COMPARISONS
    symbol = symbol[:-1] if is_in_place else symbol
    if symbol == "@" and not is_in_place and isinstance(left, Array) and isinstance(right, Array):
        return products.matmul(context, left, right)
    if symbol == "@":
        raise refuse(symbol, left, right)
    if isinstance(left, Scalar) and isinstance(right, Scalar):
        if left.dtype == COMPLEX128 and left.numpy is not True and right.dtype == FLOAT64:
            # Python's complex takes a float64 for a float, before NumPy is asked.
            if left.numpy is not False:
                raise refuse(symbol, left, right)
            right = Scalar(right.value)
        if left.numpy is not True and right.numpy is not True:
            return scalars.binary(context, symbol, left, right)
        return ufuncs.scalar_operator(context, symbol, left, right)
    if isinstance(left, Array) or isinstance(right, Array):
        out = left if is_in_place and isinstance(left, Array) else None
        return ufuncs.array_operator(context, symbol, left, right, out)
    if symbol in ("==", "!="):
        same = _equal(context, left, right)
        return boolean(same if symbol == "==" else context.builder.test("logical_not", same))
    if isinstance(left, Tuple | List):
        return _concatenate(context, symbol, left, right, is_in_place)
    raise refuse(symbol, left, right)


def _concatenate(
    context: Context, symbol: str, left: Tuple | List, right: Symbol, is_in_place: bool
) -> Symbol:
    first, second = context.items(left), context.items(right) if type(right) is type(left) else None
    if symbol == "+" and first is not None and second is not None:
        items = first + second
    elif symbol == "*" and first is not None and isinstance(right, Scalar) and right.numpy is False:
        items = first * min(context.known(right, "a repetition"), MAX_UNROLLED + 1)
    else:
        raise refuse(symbol, left, right)
    if len(items) > MAX_UNROLLED:
        raise refuse(symbol, left, right)
    if isinstance(left, Tuple):
        return Tuple.of(*items)
    if not is_in_place:
        return context.new_list(items)
    context.state.hold(left, Tuple.of(*items))
    return left


def _equal(context: Context, left: Symbol, right: Symbol) -> Value:
    if isinstance(left, Scalar) and isinstance(right, Scalar):
        return truth(context, binary(context, "==", left, right))
    if isinstance(left, Tuple) and isinstance(right, Tuple):
        lefts, rights = context.items(left) or [], context.items(right) or []
        # A NaN equals itself in a tuple if it is the same object, so floats are left alone.
        if not any(isinstance(x, Scalar) and x.dtype.kind in "fc" for x in lefts):
            pairs = zip(lefts, rights, strict=False)
            return context.builder.all(
                boolean(len(lefts) == len(rights)).value, *(_equal(context, *p) for p in pairs)
            )
    left, right = context.inputs.fixed(left), context.inputs.fixed(right)
    constants = [x.value for x in (left, right) if isinstance(x, Constant)]
    if all(type(value) in _PLAIN_CONSTANTS or isinstance(value, np.dtype) for value in constants):
        if len(constants) == 2:
            return boolean(bool(constants[0] == constants[1])).value
        if any(isinstance(x, Scalar) and x.numpy is False for x in (left, right)) and constants:
            return FALSE
    raise refuse("==", left, right)


def unary(context: Context, symbol: str, operand: Symbol) -> Symbol:
    if isinstance(operand, Scalar) and operand.numpy is not True:
        return scalars.unary(context, symbol, operand)
    if isinstance(operand, Scalar | Array):
        return ufuncs.unary_operator(context, scalars.UNARY[symbol][0], operand)
    raise refuse(symbol, operand)


def length(context: Context, symbol: Symbol) -> Value:
    if isinstance(symbol, Array) and symbol.shape:
        return symbol.shape[0]
    if isinstance(symbol, Range):
        return range_length(context, symbol)
    if isinstance(symbol, Constant) and type(symbol.value) is str:
        return graph.Constant(len(symbol.value))
    if (items := context.items(symbol)) is None:
        raise refuse("len", symbol)
    return graph.Constant(len(items))


def truth(context: Context, symbol: Symbol) -> Value:
    if isinstance(symbol, Scalar):
        return scalars.cast(context, symbol.value, BOOL)
    if isinstance(symbol, Array):
        context.builder.check(
            context.builder.test("equal", context.builder.product(symbol.shape), 1)
        )
        return truth(context, indexing.element(context, symbol, [ZERO] * len(symbol.shape)))
    if is_none(symbol):
        return FALSE
    if isinstance(symbol, Object) and type(symbol.example) is types.FunctionType:
        return TRUE
    return context.builder.test("not_equal", length(context, symbol), 0)


def identical(context: Context, left: Symbol, right: Symbol) -> Value:
    if isinstance(left, Variant) or isinstance(right, Variant):
        raise refuse("is", left, right)
    if is_none(left) or is_none(right):
        return boolean(is_none(left) and is_none(right)).value
    if isinstance(left, Scalar):
        if isinstance(right, Scalar) and right.classes == [bool]:
            if bool not in left.classes:
                return FALSE
            if left.classes == [bool]:
                return context.builder.test("equal", left.value, right.value)
    elif left is right:
        return TRUE
    elif isinstance(left, Constant) and isinstance(right, Constant):
        if isinstance(left.value, str | int | bytes | np.dtype):
            raise refuse("is", left, right)  # only its value is known
        return boolean(left.value is right.value).value
    if isinstance(left, Mutable) or isinstance(right, Mutable):
        return FALSE
    raise refuse("is", left, right)


def contains(context: Context, item: Symbol, container: Symbol) -> Value:
    builder, members = context.builder, context.items(container)
    if isinstance(container, Constant) and type(container.value) is frozenset:
        members = [literal(member) for member in container.value]
    if isinstance(container, Range) and isinstance(item, Scalar) and item.dtype == INT64:
        start, stop, step = container.parts
        if isinstance(step, Scalar) and step.value.known == 1:
            tests = binary(context, "<=", start, item), binary(context, "<", item, stop)
            return builder.all(*(truth(context, test) for test in tests))
    if members is None or isinstance(item, Array):
        raise refuse("in", item, container)
    if isinstance(item, Scalar) and item.dtype.kind in "fc":
        # A NaN is found if it is the same object, which only Python knows.
        builder.check(builder.test("equal", item.value, item.value))
    return builder.any(*(_equal(context, item, member) for member in members))


def get_item(context: Context, container: Symbol, key: Symbol) -> Symbol:
    if isinstance(container, Array):
        return indexing.get_item(context, container, key)
    if isinstance(container, Object) and type(container.example) is dict and container.source:
        key = context.inputs.fixed(key)
        name = key.value if isinstance(key, Constant) else context.known(key, "a dict's key")
        if type(name) in (str, int) and name in container.example:
            return context.inputs.read(Item(container.source, name), container.example[name])
    if isinstance(container, Tuple):
        items: list[Symbol] | None = list(container.parts)
    else:
        items = context.items(container)
    if items is None:
        raise refuse("a subscript", container, key)
    if isinstance(key, Slice):
        bounds = [context.inputs.resolve(part) for part in key.parts]
        span = slice(
            *(
                None if is_none(x) else context.known(x, "a slice of a tuple or list")
                for x in bounds
            )
        )
        if span.step == 0:
            raise Unsupported(Reason.RAISES, "a slice's step is zero")
        return (
            Tuple.of(*items[span])
            if isinstance(container, Tuple)
            else context.new_list(items[span])
        )
    if _is_unknown_index(key) and _are_alike(context, items):
        found, *others = items
        for item, is_chosen in zip(others, _choices(context, key, len(items))[1:], strict=True):
            found = _select(context, is_chosen, item, found)
        return found
    return items[_position(context, key, len(items))]


def _is_unknown_index(key: Symbol) -> bool:
    return isinstance(key, Scalar) and is_integer(key) and key.value.known is None


def _are_alike(context: Context, symbols: Sequence[Symbol]) -> bool:
    """Whether they are numbers of one dtype, or tuples whose columns are alike."""
    symbols = [context.inputs.resolve(symbol) for symbol in symbols]
    rows = [x.parts for x in symbols if isinstance(x, Tuple) and x.is_plain]
    if len(rows) == len(symbols) and len(set(map(len, rows))) == 1:
        return all(_are_alike(context, column) for column in zip(*rows, strict=True))
    dtypes = [x.dtype for x in symbols if isinstance(x, Scalar)]
    return len(dtypes) == len(symbols) and len(set(dtypes)) == 1


def _select(context: Context, condition: Value, chosen: Symbol, other: Symbol) -> Symbol:
    """One of two symbols that are alike."""
    chosen, other = context.inputs.resolve(chosen), context.inputs.resolve(other)
    if isinstance(chosen, Scalar) and isinstance(other, Scalar):
        return scalars.select(context, condition, chosen, other)
    assert isinstance(chosen, Tuple) and isinstance(other, Tuple)
    pairs = zip(chosen.parts, other.parts, strict=True)
    return Tuple.of(*(_select(context, condition, *pair) for pair in pairs))


def _choices(context: Context, key: Symbol, count: int) -> list[Value]:
    """For each position in a sequence, whether an index names it."""
    assert isinstance(key, Scalar)
    builder, index = context.builder, scalars.as_python(context, key).value
    builder.check_within(index, -count, count - 1)
    index = builder.scalar(
        "where", builder.test("less", index, 0), builder.add(index, count), index
    )
    return [builder.test("equal", index, position) for position in range(count)]


def _position(context: Context, key: Symbol, count: int) -> int:
    index: int = context.known(key, "an index into a tuple or list")
    if not -count <= index < count:
        raise Unsupported(Reason.RAISES, "an index is out of range")
    return index


def set_item(context: Context, container: Symbol, key: Symbol, value: Symbol) -> None:
    if isinstance(container, Array):
        return indexing.set_item(context, container, key, value)
    if not isinstance(container, List):
        raise Unsupported(Reason.STORE, f"an item of {container.describe()}")
    if (items := context.items(container)) is None:
        raise Unsupported(Reason.UNSTABLE)
    if _is_unknown_index(key) and _are_alike(context, [*items, value]):
        pairs = zip(_choices(context, key, len(items)), items, strict=True)
        items = [_select(context, is_chosen, value, old) for is_chosen, old in pairs]
    else:
        items[_position(context, key, len(items))] = value
    return context.state.hold(container, Tuple.of(*items))


def extend(context: Context, container: Symbol, more: list[Symbol]) -> None:
    if not isinstance(container, List):
        raise Unsupported(Reason.STORE, f"the end of {container.describe()}")
    held = context.state.heap[container]
    if not isinstance(held, Tuple):
        raise Unsupported(Reason.UNSTABLE)
    if len(held.parts) + len(more) > MAX_UNROLLED:
        raise Unsupported(Reason.STORE, "the end of a long list")
    context.state.hold(container, Tuple.of(*held.parts, *more))
