"""The attributes of NumPy's objects, and the subscripts of `np.r_` and its like."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from ...backend.ir.graph import ONE
from ...guards import checks
from ..breaks import Reason, Unsupported
from ..context import Context
from ..libraries import on_trial
from ..symbols import (
    Array,
    Compound,
    Constant,
    Method,
    Object,
    Symbol,
    Tuple,
    boolean,
    integer,
    literal,
)
from . import host, inspection, numerics, shapes
from .operands import attempt
from .scipy_names import routine_of
from .strides import is_contiguous, stride_of
from .table import model_of


def _strides(context: Context, array: Array) -> Symbol:
    if not array.value.array.layout.dense or any(size.low < 2 for size in array.shape):
        return host.run(context, "{}.strides", array)
    strides = (stride_of(context, array.value, axis) or ONE for axis in range(len(array.shape)))
    return Tuple.of(*(integer(context.builder.multiply(s, array.dtype.itemsize)) for s in strides))


class _Flags(Compound):
    """Its parts are an array and "flags". NumPy's is a copy, so it must be asked at once."""


def _flags(context: Context, array: Array) -> Symbol:
    first, second = (*context.frame.flow.instructions[context.frame.index + 1 :], None)[:2]
    is_subscript = (
        first and first.starts_with("LOAD_CONST") and second and second.starts_with("GET_ITEM")
    )
    if not (is_subscript or (first and first.starts_with("LOAD_ATTR"))):
        raise Unsupported(Reason.ATTRIBUTE, f"flags of {array.describe()}")
    return _Flags(getattr, (array, Constant("flags")))


_ORDERS = {"c_contiguous": "C", "contiguous": "C", "f_contiguous": "F", "fortran": "F"}


def _flag(context: Context, flags: _Flags, name: str) -> Symbol:
    array = flags.parts[0]
    assert isinstance(array, Array)
    if name in _ORDERS and not context.inputs.on_device:
        return boolean(is_contiguous(context, array, _ORDERS[name]))
    if (
        context.inputs.assume_alignment()
        if name == "aligned"
        else name == "writeable" and array.writeable
    ):
        return boolean(True)
    raise Unsupported(Reason.ATTRIBUTE, f"flags of {array.describe()}")


_OF_ARRAYS: dict[str, Callable[[Context, Array], Symbol]] = {
    "shape": inspection.shape,
    "ndim": inspection.ndim,
    "size": inspection.size,
    "dtype": lambda context, array: Constant(array.dtype),
    "itemsize": lambda context, array: integer(array.dtype.itemsize),
    "nbytes": lambda context, array: integer(
        context.builder.multiply(context.builder.product(array.shape), array.dtype.itemsize)
    ),
    "strides": _strides,
    "flags": _flags,
    "T": shapes.transpose,
    "mT": shapes.matrix_transpose,
    "real": functools.partial(numerics.component, "real"),
    "imag": lambda context, array: (
        numerics.component("imag", context, array)
        if array.dtype.kind == "c"
        else host.run(context, "{}.imag", array)
    ),
}
_OF_LIMITS = ("bits", "dtype", "eps", "epsneg", "max", "min", "precision", "resolution", "tiny")
_OF_DTYPES = ("char", "isnative", "itemsize", "kind", "name", "type")
_SUBSCRIPTED = ("c_", "mgrid", "ogrid", "r_", "s_")


def attribute(context: Context, owner: Symbol, name: str) -> Symbol | None:
    """An attribute that is data, of an array, a dtype, or what `finfo` or `iinfo` gave."""
    if isinstance(owner, Array) and name in _OF_ARRAYS:
        return _OF_ARRAYS[name](context, owner)
    if isinstance(owner, _Flags):
        return _flag(context, owner, name)
    value = owner.value if isinstance(owner, Constant) else None
    if name == "newbyteorder" and isinstance(value, np.dtype):
        return Method(getattr, (owner, Constant(name)))
    if name == "byteorder" and isinstance(value, np.dtype) and on_trial(context.state.frames):
        return Constant(value.byteorder)  # an array's may spell the native order in another way
    known: tuple[str, ...] = _OF_LIMITS if type(value) in (np.finfo, np.iinfo) else ()
    known += ("dtype",) if routine_of(value) else ()
    if name in (_OF_DTYPES if isinstance(value, np.dtype) else known) and hasattr(value, name):
        return literal(getattr(value, name))
    return None


def subscript(context: Context, container: Symbol, key: Symbol) -> Symbol | None:
    """`container[key]`, if the container is one of NumPy's index expressions, or flags."""
    if isinstance(container, _Flags):
        name = key.value if isinstance(key, Constant) and type(key.value) is str else ""
        return _flag(context, container, name.lower() if name.isupper() else "")
    if not (isinstance(container, Object) and container.source):
        return None
    name = next((name for name in _SUBSCRIPTED if container.example is vars(np)[name]), "")
    if not name:
        return None
    context.inputs.guard(checks.is_same(container.source, container.example, f"np.{name}"))
    if name == "s_":
        return key
    model = model_of(f"np.{name}[]")
    native = model and attempt(context, lambda: model(context, key))
    return native or host.run(context, f"np.{name}[{{}}]", key)
