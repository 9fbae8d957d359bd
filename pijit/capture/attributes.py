"""Reading attributes, wherever that runs none of the user's code."""

from __future__ import annotations

import collections
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from ..backend.ir.types import ScalarType, real_dtype
from ..guards import checks
from ..guards.sources import Attribute, Item
from ..hook import _hook
from .breaks import Reason, Unsupported
from .context import Context
from .numpy import host, shapes
from .numpy.names import is_generator
from .symbols import (
    Array,
    BoundMethod,
    Constant,
    List,
    Method,
    Object,
    Range,
    Scalar,
    Slice,
    Symbol,
    Tuple,
    integer,
    literal,
)

_ABSENT = object()
_PLAIN_LOOKUPS: list[object] = [
    cls.__getattribute__ for cls in (object, tuple, types.ModuleType, types.SimpleNamespace)
]
_PLAIN_DESCRIPTORS = (
    types.FunctionType,
    types.MemberDescriptorType,
    staticmethod,
    _hook.Dispatcher,
    type(collections.namedtuple("Pair", "first").first),  # type: ignore[attr-defined]
)
_ARRAY_ATTRIBUTES: dict[str, Callable[[Context, Array], Symbol]] = {
    "shape": lambda context, array: Tuple.of(*map(integer, array.shape)),
    "ndim": lambda context, array: integer(len(array.shape)),
    "size": lambda context, array: integer(context.builder.product(array.shape)),
    "dtype": lambda context, array: Constant(array.dtype),
    "itemsize": lambda context, array: integer(array.dtype.itemsize),
    "T": shapes.transpose,
    "real": lambda context, array: (
        host.run(context, "{}.real", array) if array.dtype.kind == "c" else array
    ),
    "imag": lambda context, array: host.run(context, "{}.imag", array),
}


def load(context: Context, owner: Symbol, name: str) -> Symbol:
    match owner:
        case Array() if name in _ARRAY_ATTRIBUTES:
            return _ARRAY_ATTRIBUTES[name](context, owner)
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
        case Tuple() if name in getattr(owner.build, "_fields", ()):
            return owner.parts[owner.build._fields.index(name)]  # type: ignore[attr-defined]
        case List() if name in ("append", "extend"):
            return _method(owner, name)
        case Object() if type(owner.example) is list and name == "append":
            return _method(owner, name)
        case Constant(value=np.ufunc()) if name in ("reduce", "accumulate", "outer", "at"):
            return _method(owner, name)
        case Constant(value=np.dtype()) if name in ("type", "kind", "itemsize"):
            return literal(getattr(owner.value, name))
        case Constant() if owner.source and (found := _class_attribute(context, owner, name)):
            return found
        case Object() if is_generator(owner.example) and callable(
            getattr(type(owner.example), name, None)
        ):
            return _method(owner, name)
        case Object() if (
            owner.source and (value := _plain_attribute(owner.example, name)) is not _ABSENT
        ):
            return context.inputs.read(Attribute(owner.source, name), value)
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


def _class_attribute(context: Context, owner: Constant, name: str) -> Symbol | None:
    """The guard on the class's version fixes which of its bases has the attribute."""
    cls = owner.value
    if type(cls) is not type or hasattr(type, name) or not owner.source:
        return None
    depth = next((depth for depth, base in enumerate(cls.__mro__) if name in vars(base)), None)
    if depth is None or not checks.can_change(cls.__mro__[depth]):
        return None
    value = vars(cls.__mro__[depth])[name]
    if not _is_plain(value):
        return None
    # The guard table's lookup gives the entry of the base's own dict, unbound.
    source = Attribute(Item(Attribute(owner.source, "__mro__"), depth), name)
    entry = context.inputs.read(source, value)
    if type(value) not in (staticmethod, classmethod):
        return entry
    function = context.inputs.attribute(entry, "__func__")
    is_static = type(value) is staticmethod
    return function if is_static else BoundMethod(types.MethodType, (function, owner))


def _is_plain(entry: Any) -> bool:
    """Whether reading this entry of a class runs none of the user's code."""
    if type(entry) is classmethod:
        return type(entry.__func__) is types.FunctionType
    return type(entry) in _PLAIN_DESCRIPTORS or not hasattr(type(entry), "__get__")


def _plain_attribute(owner: Any, name: str) -> Any:
    """The attribute, if the guard table's lookup finds it just as CPython's would."""
    cls = type(owner)
    if cls.__getattribute__ not in _PLAIN_LOOKUPS or not checks.has_version(cls):
        return _ABSENT
    inherited = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
    if not _is_plain(inherited):
        return _ABSENT
    if owner is np and name in ("fft", "random"):
        getattr(np, name)  # NumPy imports these when they are first asked for
    try:
        return object.__getattribute__(owner, name)
    except AttributeError:
        return _ABSENT
