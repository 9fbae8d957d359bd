"""The attributes of NumPy's objects, and the subscripts of `np.r_` and its like."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from ...backend.ir.graph import ONE
from ...guards import checks
from ..breaks import Reason, Unsupported
from ..context import Context
from ..symbols import Array, Compound, Constant, Object, Symbol, Tuple, boolean, integer, literal
from . import host, inspection, numerics, shapes
from .operands import attempt
from .strides import stride_of
from .table import model_of


def _strides(context: Context, array: Array) -> Symbol:
    if not array.value.array.layout.dense or any(size.low < 2 for size in array.shape):
        return host.run(context, "{}.strides", array)
    strides = (stride_of(context, array.value, axis) or ONE for axis in range(len(array.shape)))
    return Tuple.of(*(integer(context.builder.multiply(s, array.dtype.itemsize)) for s in strides))


class _Flags(Compound):
    """Those of an array that is known to be writeable, which is all that is asked of them."""


def _flags(context: Context, array: Array) -> Symbol:
    following = context.frame.flow.instructions[context.frame.index + 1]
    if not (array.writeable and following.steps == (("LOAD_ATTR", "writeable"),)):
        raise Unsupported(Reason.ATTRIBUTE, f"flags of {array.describe()}")
    return _Flags(getattr, (array, Constant("flags")))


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
_OF_DTYPES = ("char", "itemsize", "kind", "name", "type")
_SUBSCRIPTED = ("c_", "mgrid", "ogrid", "r_", "s_")


def attribute(context: Context, owner: Symbol, name: str) -> Symbol | None:
    """An attribute that is data, of an array, a dtype, or what `finfo` or `iinfo` gave."""
    if isinstance(owner, Array) and name in _OF_ARRAYS:
        return _OF_ARRAYS[name](context, owner)
    if isinstance(owner, _Flags) and name == "writeable":
        return boolean(True)
    value = owner.value if isinstance(owner, Constant) else None
    known = _OF_LIMITS if type(value) in (np.finfo, np.iinfo) else ()
    if name in (_OF_DTYPES if isinstance(value, np.dtype) else known) and hasattr(value, name):
        return literal(getattr(value, name))
    return None


def subscript(context: Context, container: Symbol, key: Symbol) -> Symbol | None:
    """`container[key]`, if the container is one of NumPy's index expressions."""
    if not (isinstance(container, Object) and container.source):
        return None
    name = next((name for name in _SUBSCRIPTED if container.example is vars(np)[name]), None)
    if name is None:
        return None
    context.inputs.guard(checks.is_same(container.source, container.example, f"np.{name}"))
    if name == "s_":
        return key
    model = model_of(f"np.{name}[]")
    native = model and attempt(context, lambda: model(context, key))
    return native or host.run(context, f"np.{name}[{{}}]", key)
