"""Arrays and numbers of `float16`, as the `uint16` of their bits.

NumPy computes each operation in `float32` and rounds the result, and so does compiled code. A
result that is not finite fails a check, so every warning is NumPy's own.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...backend.ir.graph import Value
from ...backend.ir.types import BOOL, FLOAT64, DType
from ...backend.ops import UFUNCS
from ...backend.runtime._runtime import halves_of_bits
from ...guards import checks, images
from ...guards.sources import Attribute, Image
from .. import calls
from ..context import Context, refuse
from ..inlining import Result
from ..iterators import Iterator
from ..models import method_name
from ..numpy import indexing, members
from ..numpy.arguments import require
from ..numpy.names import numpy_name
from ..numpy.operands import Operand, as_operand, cast, like, promotion_kinds, wrap
from ..numpy.ufuncs import compute
from ..symbols import (
    NONE,
    Array,
    Compound,
    Constant,
    Method,
    Object,
    Scalar,
    Symbol,
    Variant,
    integer,
)
from . import attributes, covers, operators, scalars, subscripts

_HALF, _SINGLE, _BITS = (np.dtype(cls) for cls in (np.float16, np.float32, np.uint16))
_ROUNDED_ONCE = "absolute add divide multiply negative positive sqrt square subtract"
_TESTS = "equal greater greater_equal isfinite isinf isnan less less_equal not_equal"
_KEEPS_FIRST = {"maximum": "greater_equal", "minimum": "less_equal"}
_MOVING = ("copy", "flatten", "ravel", "reshape", "transpose")  # methods that do no arithmetic
_BLANKS = ("np.empty", "np.empty_like", "np.zeros", "np.zeros_like")


class Half(Compound):
    """Its part is an array or a number, of the bits."""

    @classmethod
    def of(cls, bits: Symbol) -> Half:
        return cls(halves_of_bits, (bits,))

    def describe(self) -> str:
        return "float16"


def is_half(context: Context, symbol: Symbol) -> bool:
    example = getattr(symbol, "example", None)
    if type(example) in (np.ndarray, np.float16) and symbol.source:
        return bool(example.dtype == _HALF and not context.inputs.on_device)  # type: ignore[union-attr]
    return isinstance(symbol, Half)


def _bits(context: Context, half: Symbol) -> Operand:
    half, inputs = context.inputs.resolve(half), context.inputs
    if isinstance(half, Object) and half.source:
        inputs.guard(checks.equals(Attribute(half.source, "dtype"), _HALF))
        source = Image(half.source, images.bits_of_halves)
        bits = inputs.read(source, images.bits_of_halves(half.example))
    else:
        assert isinstance(half, Half)
        bits = half.parts[0]
    if isinstance(bits, Scalar):
        return Scalar(cast(context, bits.value, _BITS), numpy=True)
    if not isinstance(bits, Array):
        raise refuse("float16", bits)
    return bits


def _array(context: Context, half: Symbol) -> Array:
    if not isinstance(bits := _bits(context, half), Array):
        raise refuse("an array's operation", half)
    return bits


def _converted(context: Context, name: str, value: Value, dtype: DType) -> Value:
    return context.builder.emit(name, [value], like(value, dtype))


def _widened(context: Context, symbol: Symbol) -> Symbol:
    """Any but a half is left as it is."""
    if not is_half(context, symbol):
        return symbol
    bits = as_operand(context, _bits(context, symbol), "float16")
    return wrap(_converted(context, "from_half", bits.value, _SINGLE))


def _rounded(context: Context, symbol: Symbol) -> Operand:
    """The bits of the nearest half. Integers that a double would round are too large anyway."""
    if is_half(context, symbol):
        return _bits(context, symbol)
    value = as_operand(context, symbol, "float16").value
    require(value.dtype.kind != "c" and not context.inputs.on_device, "float16")
    context.float_policy()  # which refuses if underflow is reported
    real = value if value.dtype.kind == "f" else cast(context, value, FLOAT64)
    return wrap(_converted(context, "to_half", real, _BITS))


# Arithmetic


def _loop_dtype(context: Context, function: np.ufunc, operands: Sequence[Symbol]) -> DType:
    """Whether NumPy reuses a temporary would show, unless all operands are in C order."""
    kinds: list[Any] = []
    for operand in operands:
        if isinstance(operand, Variant):
            raise context.undecided(operand)
        is_plain = isinstance(operand, Array | Scalar)
        require(is_plain or is_half(context, operand), function.__name__)
        held = operand if is_plain else _bits(context, operand)
        require(not isinstance(held, Array) or held.value.array.layout.is_c_ordered, "float16")
        kinds += promotion_kinds(operand) if isinstance(operand, Array | Scalar) else [_HALF]
    require(len(kinds) == function.nin and function in UFUNCS, function.__name__)
    with contextlib.suppress(TypeError):
        dtype: DType = function.resolve_dtypes((*kinds, None))[0]
        return dtype
    raise refuse(function.__name__, *operands)


def _applied(context: Context, function: np.ufunc, operands: Sequence[Symbol]) -> Symbol:
    dtype, name = _loop_dtype(context, function, operands), function.__name__
    if dtype != _HALF:  # with the other operand, float32 promotes just as float16 does
        require(dtype.kind == "f", name)
        return _in_numpy(context, function, [_widened(context, x) for x in operands])
    singles = (_widened(context, Half.of(_rounded(context, x))) for x in operands)
    values = [as_operand(context, single, name).value for single in singles]
    if name in _TESTS.split():
        return wrap(compute(context, name, values, BOOL))
    if name in _KEEPS_FIRST:
        tests = (
            compute(context, _KEEPS_FIRST[name], values, BOOL),
            compute(context, "isnan", values[:1], BOOL),
        )
        name, values = "where", [compute(context, "logical_or", tests, BOOL), *values]
    else:
        is_approximate = UFUNCS[function].c_name and function.nin == 1 and not context.exact
        require(is_approximate or name in _ROUNDED_ONCE.split(), name)
    return Half.of(_rounded(context, wrap(compute(context, name, values, _SINGLE))))


def _in_numpy(context: Context, function: np.ufunc, operands: Sequence[Symbol]) -> Symbol:
    """A scalar's operator would give its warning another name."""
    require(any(isinstance(x, Array) for x in operands), function.__name__)
    result = calls.call(context, Constant(function), operands, {})
    assert isinstance(result, Symbol)
    return result


@operators.binary.extend
def _binary(context: Context, symbol: str, left: Symbol, right: Symbol) -> Result | None:
    if not (is_half(context, left) or is_half(context, right)):
        return None
    plain, is_in_place = scalars.split_in_place(symbol)
    if not all(
        is_half(context, x) or isinstance(x, Array | Scalar | Variant) for x in (left, right)
    ):
        return None
    is_square = plain == "**" and isinstance(right, Scalar) and right.classes == [int]
    if is_square and isinstance(right, Scalar) and right.value.known == 2:
        function, operands = np.square, [left]
    else:
        require(plain in scalars.OPERATORS and plain != "**", symbol)
        function, operands = getattr(np, scalars.OPERATORS[plain][0]), [left, right]
    is_number = not isinstance(_bits(context, left) if is_half(context, left) else left, Array)
    if _loop_dtype(context, function, operands) != _HALF and (is_number or isinstance(left, Array)):
        return operators.binary(context, symbol, _widened(context, left), _widened(context, right))
    if is_number or not is_in_place:
        return _applied(context, function, operands)
    require(is_half(context, left), symbol)
    result = _rounded(context, _applied(context, function, operands))
    require(len(result.value.shape) <= len(_array(context, left).shape), symbol)
    indexing.set_item(context, _array(context, left), Constant(...), result)
    return left


@operators.unary.extend
def _unary(context: Context, symbol: str, operand: Symbol) -> Result | None:
    if not is_half(context, operand):
        return None
    return _applied(context, getattr(np, scalars.UNARY[symbol][0]), [operand])


# Subscripts, attributes and loops


@subscripts.get_item.extend
def _get_item(context: Context, half: Symbol, key: Symbol) -> Result | None:
    if not is_half(context, half):
        return None
    return Half.of(indexing.get_item(context, _array(context, half), key))


@subscripts.set_item.extend
def _set_item(context: Context, container: Symbol, key: Symbol, value: Symbol) -> Result | None:
    if is_half(context, container):
        indexing.set_item(context, _array(context, container), key, _rounded(context, value))
    elif isinstance(container, Array) and is_half(context, value):
        require(container.dtype.kind == "f", "a store")
        indexing.set_item(context, container, key, _widened(context, value))
    else:
        return None
    return NONE


@attributes.find.extend
def _attribute(context: Context, half: Symbol, name: str, is_optional: bool) -> Result | None:
    if not is_half(context, half):
        return None
    bits = _bits(context, half)
    if name in (*_MOVING, "astype"):
        return Method(getattr, (half, Constant(name)))
    if name == "dtype":
        return Constant(_HALF)
    if name not in ("T", "ndim", "shape", "size") or not (
        found := members.attribute(context, bits, name)
    ):
        raise refuse(f"the attribute {name}", half)
    return Half.of(found) if name == "T" else found


class _Items(covers.Items):
    def length(self, context: Context) -> Value:
        return _array(context, self.parts[0]).shape[0]

    def item(self, context: Context) -> Symbol:
        return Half.of(indexing.get_item(context, _array(context, self.parts[0]), self.parts[1]))


@covers.items_from.extend
def _items_from(context: Context, half: Symbol, start: Symbol) -> Iterator | None:
    if not is_half(context, half):
        return None
    require(_array(context, half).shape, "a loop")
    return _Items(covers.build_items, (context.inputs.resolve(half), start))


# Calls


def _is_half_dtype(context: Context, symbol: Symbol | None) -> bool:
    value = getattr(symbol and context.inputs.classified(symbol), "value", None)
    is_named = type(value) is str and value in ("float16", "f2", "half")
    return is_named or value is np.float16 or value is _HALF


@calls.call.extend
def _call(
    context: Context, callee: Symbol, positional: Sequence[Symbol], keywords: dict[str, Symbol]
) -> Result | None:
    callee = context.inputs.classified(callee)
    if isinstance(callee, Method):
        return _method(context, callee.parts[0], method_name(callee), positional, keywords)
    if not (isinstance(callee, Constant) and positional):
        return None
    function, first = callee.value, positional[0]
    if function is np.float16 and len(positional) == 1 and not keywords:
        require(isinstance(context.inputs.resolve(first), Scalar), "float16")
        return Half.of(_rounded(context, context.inputs.resolve(first)))
    if numpy_name(function) in _BLANKS:
        return _blank(context, callee, positional, keywords)
    if keywords or not any(is_half(context, operand) for operand in positional):
        return None
    if type(function) is np.ufunc:
        return _applied(context, function, [context.inputs.resolve(x) for x in positional])
    if function is len and len(positional) == 1 and _array(context, first).shape:
        return integer(_array(context, first).shape[0])
    if function in (float, int) or getattr(function, "__self__", None) is math:
        numbers = [_widened(context, context.inputs.resolve(x)) for x in positional]
        require(all(isinstance(x, Scalar) for x in numbers), callee.describe())
        return calls.call(context, callee, numbers, {})
    return None


def _blank(
    context: Context, callee: Constant, positional: Sequence[Symbol], keywords: dict[str, Symbol]
) -> Result | None:
    model, *rest = positional
    dtype, is_like_half = rest[0] if rest else keywords.get("dtype"), is_half(context, model)
    if not (_is_half_dtype(context, dtype) if dtype else is_like_half):
        return None
    require(not context.inputs.on_device and len(rest) + len(keywords) <= bool(dtype), "float16")
    require(not is_like_half or callee.describe().endswith("_like"), "float16")
    operands = _bits(context, model) if is_like_half else model, Constant(_BITS)
    bits = calls.call(context, callee, operands, {})
    assert isinstance(bits, Array)
    return Half.of(bits)


def _method(
    context: Context,
    receiver: Symbol,
    name: str,
    positional: Sequence[Symbol],
    keywords: dict[str, Symbol],
) -> Result | None:
    is_cast = name == "astype" and len(positional) == 1 and not keywords
    if is_cast and isinstance(receiver, Array) and _is_half_dtype(context, positional[0]):
        require(receiver.shape, name)
        return Half.of(_rounded(context, receiver))
    if not is_half(context, receiver):
        return None
    require(_array(context, receiver).shape and (is_cast or name in _MOVING), name)
    if is_cast:
        single = Method(getattr, (_widened(context, receiver), Constant(name)))
        return calls.call(context, single, positional, {})
    bits = calls.call(
        context, Method(getattr, (_array(context, receiver), Constant(name))), positional, keywords
    )
    assert isinstance(bits, Symbol)
    return Half.of(bits)
