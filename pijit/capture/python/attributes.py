"""Reading attributes, and the built-in functions that read and write them by name."""

from __future__ import annotations

import numpy as np

from ...backend.ir.types import ScalarType, real_dtype
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..extensions import Extensible
from ..flow import Flow
from ..inlining import Inlined, Result, finished, polyfill, polyfill_symbol
from ..lookup import defines
from ..models import METHODS, models
from ..numpy import members
from ..numpy.names import is_generator
from ..symbols import (
    MISSING,
    NONE,
    Array,
    Constant,
    Cursor,
    Generator,
    Instance,
    Method,
    Object,
    Opaque,
    Range,
    Scalar,
    Slice,
    Super,
    Symbol,
    Tuple,
    boolean,
    literal,
    type_of,
)
from . import assignments, classes, constants, instances, polyfills

# Their instances have just the attributes that the class has.
_WITHOUT_OWN = (dict, list, np.ndarray, range, set, slice, str, tuple, type(None))


def load(context: Context, owner: Symbol, name: str) -> Result:
    if not (found := find(context, owner, name, is_optional=False)):
        raise Unsupported(Reason.RAISES, f"{owner.describe()} has no attribute {name}")
    is_wrapped = context.frame.function is polyfill_symbol(polyfills.attribute)
    if isinstance(found, Inlined) and not is_wrapped and _may_raise(found.frame.flow):
        return polyfill(context, polyfills.attribute, owner, Constant(name))
    return found


def _may_raise(getter: Flow) -> bool:
    """By a statement, its own or a callee's."""
    steps = (name for instruction in getter.instructions for name, _ in instruction.steps)
    return any(name.startswith(("CALL", "RAISE")) for name in steps)


@Extensible
def find(context: Context, owner: Symbol, name: str, is_optional: bool) -> Result | None:
    """None if it has no such attribute."""
    if found := members.attribute(context, owner, name):
        return found
    match owner:
        case Array() if callable(getattr(np.ndarray, name, None)):
            return _method(owner, name)
        case Scalar() if name in ("real", "imag") and owner.dtype.kind != "b":
            return _part(context, owner, name)
        case Scalar() if all(callable(getattr(cls, name, None)) for cls in owner.classes):
            return _method(owner, name)
        case Scalar() if owner.numpy is True and name in ("dtype", "shape", "ndim", "size"):
            return literal(getattr(owner.dtype.type(0), name))
        case Slice() | Range() if name in ("start", "stop", "step"):
            return owner.parts[("start", "stop", "step").index(name)]
        case Tuple(cls=None) if name in getattr(owner.build, "_fields", ()):
            return owner.parts[owner.build._fields.index(name)]  # type: ignore[attr-defined]
        case _ if (type_of(owner), name) in METHODS:
            return _method(owner, name)
        case Constant(value=np.ufunc()) if name in (
            "reduce",
            "accumulate",
            "outer",
            "at",
            "reduceat",
        ):
            return _method(owner, name)
        case Constant() if isinstance(owner.value, type):
            return classes.attribute(context, owner, name)
        case Super():
            return classes.inherited(context, owner, name)
        case Object() | Opaque() if is_generator(owner.example) and callable(
            getattr(type(owner.example), name, None)
        ):
            return _method(owner, name)
        case Instance() | Tuple(cls=Symbol()) | Object() if not context.holder(owner):
            return instances.load(context, owner, name, is_optional)
    if (cls := type_of(owner)) in _WITHOUT_OWN and not defines(cls, name):
        return None
    raise Unsupported(Reason.ATTRIBUTE, f"{name} of {owner.describe()}")


def _method(receiver: Symbol, name: str) -> Method:
    return Method(getattr, (receiver, Constant(name)))


def _part(context: Context, number: Scalar, name: str) -> Scalar:
    if number.dtype.kind == "c":
        part = context.builder.emit(name, [number.value], ScalarType(real_dtype(number.dtype)))
        return Scalar(part, number.numpy)
    zero = literal(number.dtype.type(0))
    assert isinstance(zero, Scalar)
    return number if name == "real" else Scalar(zero.value, number.numpy)


@models(getattr)
def _getattr(
    context: Context, owner: Symbol, name: Symbol, default: Symbol | None = None, /
) -> Result:
    key = constants.name_of(context, name)
    return (
        find(context, owner, key, is_optional=True) or default
        if default
        else load(context, owner, key)
    )


@models(hasattr)
def _hasattr(context: Context, owner: Symbol, name: Symbol, /) -> Symbol:
    classes.require_known_class(context, owner)
    key, cls = constants.name_of(context, name), type_of(owner)
    if key == "__next__" and isinstance(owner, Generator | Cursor):
        return boolean(True)
    is_simple = cls in (np.ndarray, list, tuple, dict, str) or isinstance(owner, Scalar)
    if is_simple and cls and not (cls is np.ndarray and key == "mT"):  # which a vector lacks
        return boolean(defines(cls, key))
    if not isinstance(found := find(context, owner, key, is_optional=True), Symbol | None):
        raise refuse("hasattr", owner)
    return boolean(found is not None)


def _stored(context: Context, owner: Symbol, name: Symbol, value: Symbol) -> Result:
    result = assignments.store(context, owner, constants.name_of(context, name), value)
    return (
        NONE if isinstance(result, Symbol) else finished(context, result, polyfills.instead, NONE)
    )


models(setattr)(lambda context, owner, name, value, /: _stored(context, owner, name, value))
models(delattr)(lambda context, owner, name, /: _stored(context, owner, name, MISSING))
models(vars)(lambda context, owner, /: load(context, owner, "__dict__"))


@models(callable)
def _callable(context: Context, symbol: Symbol, /) -> Symbol:
    if not (cls := type_of(symbol)) and not isinstance(symbol, Method):
        raise refuse("callable", symbol)
    return boolean(not cls or defines(cls, "__call__"))
