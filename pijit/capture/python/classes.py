"""Classes. A guard on a class's version fixes all of its entries and those of its bases."""

from __future__ import annotations

import abc
import enum
import inspect
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...guards import checks, sources
from ...hook import _hook
from ..breaks import MAX_UNROLLED, Reason, Unsupported
from ..context import Context, refuse
from ..inlining import Result, finished, inline
from ..kinds import is_named_tuple
from ..lookup import ABSENT, defines, find
from ..models import models
from ..symbols import (
    MISSING,
    Array,
    BoundMethod,
    Constant,
    Instance,
    Object,
    Super,
    Symbol,
    Tuple,
    Union,
    boolean,
    type_of,
)
from . import polyfills
from .variables import load_cell

_ORDINARY_METACLASSES = (type, abc.ABCMeta)
_EMPTY_MAKERS: list[object] = [object.__new__, types.SimpleNamespace.__new__]


def class_of(context: Context, symbol: Symbol) -> Constant:
    if isinstance(symbol, Instance | Tuple) and symbol.cls:
        return symbol.cls
    if not (cls := type_of(symbol)):
        raise refuse("the class", symbol)
    if not (symbol.source and checks.can_change(cls)):
        return Constant(cls)
    return Constant(cls, source=context.inputs.class_source(symbol.source, cls))


def entry(context: Context, cls: Constant, name: str, start: int = 0) -> Symbol:
    """An entry that `find` finds, unbound."""
    source = cls.source or sources.Literal(cls.value)
    if start:
        depth = next(d for d, b in enumerate(cls.value.__mro__) if d >= start and name in vars(b))
        source = sources.Item(sources.Attribute(source, "__mro__"), depth)
    return context.inputs.read(sources.Inherited(source, name), find(cls.value, name, start))


def is_function(value: Any) -> bool:
    return type(value) in (types.FunctionType, _hook.Dispatcher)


def bind(function: Symbol, receiver: Symbol) -> BoundMethod:
    return BoundMethod(types.MethodType, (function, receiver))


def described(
    context: Context, found: Symbol, value: Any, instance: Symbol | None, cls: Constant
) -> Result:
    """What an entry gives when it is read from an instance, or from the class if there is none."""
    kind = type(value)
    if is_function(value):
        return bind(found, instance) if instance else found
    if kind in (types.WrapperDescriptorType, types.MethodDescriptorType):
        if not instance:
            return found
        if value.__objclass__ in cls.value.__mro__:  # or else binding it raises
            return BoundMethod(_get, (found, instance))
    elif kind in (staticmethod, classmethod):
        function = context.inputs.attribute(found, "__func__")
        if kind is staticmethod or is_function(value.__func__):
            return function if kind is staticmethod else bind(function, cls)
    elif not defines(kind, "__get__") or (kind is property and not instance):
        return found
    elif kind is property and instance:
        return inline(context, context.inputs.attribute(found, "fget"), [instance])
    elif is_function(find(kind, "__get__")):
        getter = entry(context, class_of(context, found), "__get__")
        return inline(context, getter, [found, instance or Constant(None), cls])
    raise Unsupported(Reason.ATTRIBUTE, found.source)


def _get(descriptor: Any, instance: Any) -> Any:
    """Some descriptors of extension types crash unless they are given the class."""
    return descriptor.__get__(instance, type(instance))


def attribute(context: Context, owner: Constant, name: str) -> Result | None:
    """Of a class. None if it has none."""
    cls, meta = owner.value, type(owner.value)
    if name in ("__name__", "__qualname__") and meta in (*_ORDINARY_METACLASSES, enum.EnumType):
        source = owner.source and sources.Attribute(owner.source, name)
        return (
            context.inputs.read(source, getattr(cls, name))
            if source
            else Constant(getattr(cls, name))
        )
    if meta is enum.EnumType and name in cls._member_map_ and owner.source:
        members = entry(context, owner, "_member_map_").source
        assert members
        return context.inputs.read(sources.Item(members, name), cls._member_map_[name])
    is_ordinary = meta in (*_ORDINARY_METACLASSES, enum.EnumType) and not hasattr(
        type(find(meta, name)), "__set__"
    )
    if is_ordinary and (value := find(cls, name)) is not ABSENT:
        return described(context, entry(context, owner, name), value, None, owner)
    if meta in _ORDINARY_METACLASSES and find(meta, name) is ABSENT:
        return None
    raise Unsupported(Reason.ATTRIBUTE, f"{name} of {owner.describe()}")


# Instances


def instantiate(
    context: Context, cls: Constant, positional: Sequence[Symbol], keywords: dict[str, Symbol]
) -> Result:
    value = cls.value
    if (
        type(value) not in _ORDINARY_METACLASSES
        or inspect.isabstract(value)
        or defines(value, "__del__")
    ):
        raise Unsupported(Reason.CALL, cls.describe())
    initialiser = find(value, "__init__")
    if is_named_tuple(value) and initialiser is object.__init__:
        new = attribute(context, cls, "__new__")
        assert isinstance(new, Symbol)
        return inline(context, new, [cls, *positional], keywords)
    if value.__new__ not in _EMPTY_MAKERS:
        raise Unsupported(Reason.CALL, cls.describe())
    instance = context.make(Instance(cls), {})
    if initialiser is types.SimpleNamespace.__init__ and not positional:
        context.state.fill(instance, dict(keywords.items()))
    elif initialiser is not object.__init__ or positional or keywords:
        call = inline(context, entry(context, cls, "__init__"), [instance, *positional], keywords)
        return finished(context, call, polyfills.initialised, instance)
    return instance


@models(tuple.__new__)
def _named_tuple(context: Context, cls: Symbol, items: Symbol, /) -> Symbol:
    parts = context.parts(items)
    if (
        not (isinstance(cls, Constant) and is_named_tuple(cls.value))
        or parts is None
        or len(parts) > MAX_UNROLLED
    ):
        raise refuse("tuple.__new__", cls, items)
    return Tuple(cls.value, tuple(parts), cls)


@models(object.__init__)
def _initialise_nothing(context: Context, instance: Symbol, /) -> Symbol:
    return Constant(None)


@models(super)
def make_super(
    context: Context, cls: Symbol | None = None, receiver: Symbol | None = None, /
) -> Symbol:
    if not cls:
        cls, receiver = _implicit_arguments(context)
    if not (
        isinstance(cls, Constant)
        and receiver
        and cls.value in receivers_class(context, receiver).value.__mro__
    ):
        raise refuse("super", cls)
    return Super(super, (cls, receiver))


def _implicit_arguments(context: Context) -> tuple[Symbol, Symbol]:
    flow, slots = context.frame.flow, context.frame.slots
    if "__class__" not in flow.code.co_freevars or not flow.code.co_argcount or slots[0] is MISSING:
        raise Unsupported(Reason.RAISES, "super() is outside a method")
    cls = load_cell(
        context, slots[len(flow.local_names) + flow.code.co_freevars.index("__class__")]
    )
    receiver = load_cell(context, slots[0]) if 0 in flow.initial_cells else slots[0]
    return context.inputs.resolve(cls), context.inputs.resolve(receiver)


def receivers_class(context: Context, receiver: Symbol) -> Constant:
    is_class = isinstance(receiver, Constant) and isinstance(receiver.value, type)
    return receiver if is_class and isinstance(receiver, Constant) else class_of(context, receiver)


def inherited(context: Context, proxy: Super, name: str) -> Result:
    after, receiver = proxy.parts
    cls = receivers_class(context, receiver)
    assert isinstance(after, Constant)
    start = cls.value.__mro__.index(after.value) + 1
    if name == "__class__" or (value := find(cls.value, name, start)) is ABSENT:
        raise Unsupported(Reason.ATTRIBUTE, f"{name} of super()")
    return described(
        context, entry(context, cls, name, start), value, None if cls is receiver else receiver, cls
    )


# Tests of classes


@models(type)
def _type(context: Context, symbol: Symbol, /) -> Symbol:
    require_known_class(context, symbol)
    return class_of(context, symbol)


def require_known_class(context: Context, symbol: Symbol) -> None:
    """In a graph that takes a device's array, any array may be of that library's class."""
    if isinstance(symbol, Array) and context.inputs.on_device and context.inputs.on_device.inputs:
        raise refuse("the class", symbol)


def _classes(context: Context, symbol: Symbol) -> list[type]:
    if isinstance(symbol, Tuple | Union):
        parts = map(context.inputs.resolve, symbol.parts)
        return [cls for part in parts for cls in _classes(context, part)]
    if isinstance(symbol, Object) and type(symbol.example) is types.UnionType:
        return _classes(context, context.inputs.attribute(symbol, "__args__"))
    if not (isinstance(symbol, Constant) and isinstance(symbol.value, type)):
        raise refuse("a test of classes", symbol)
    return [symbol.value]


def is_subclass(context: Context, cls: type, wanted: type) -> bool:
    meta = type(wanted)
    if wanted is np.dtype or (
        meta.__subclasscheck__ is type.__subclasscheck__
        and meta.__instancecheck__ is type.__instancecheck__
    ):
        return wanted in cls.__mro__
    hooks = [
        getattr(find(c, "__subclasshook__"), "__module__", "")
        for c in (wanted, *wanted.__subclasses__())
    ]
    if meta is not abc.ABCMeta or any(
        module not in ("", "builtins", "collections.abc", None) for module in hooks
    ):
        raise Unsupported(Reason.OPERANDS, "a test of classes", wanted.__name__)
    registrations = sources.Result(sources.Literal(abc), "get_cache_token")
    context.inputs.guard(checks.equals(registrations, abc.get_cache_token()))
    return bool(context.inputs.history.ask(issubclass, cls, wanted))


def is_instance(context: Context, symbol: Symbol, classes: Symbol) -> bool:
    require_known_class(context, symbol)
    possible = getattr(symbol, "classes", None) or [type_of(symbol)]
    answers = set()
    for cls in possible:
        if (
            not cls
            or find(cls, "__class__") is not find(object, "__class__")
            or is_function(find(cls, "__getattribute__"))
        ):
            raise refuse("isinstance", symbol)
        answers.add(any(is_subclass(context, cls, wanted) for wanted in _classes(context, classes)))
    if len(answers) > 1:
        raise refuse("isinstance", symbol)
    return answers.pop()


@models(isinstance)
def _isinstance(context: Context, symbol: Symbol, classes: Symbol, /) -> Symbol:
    return boolean(is_instance(context, symbol, classes))


@models(issubclass)
def _issubclass(context: Context, cls: Symbol, classes: Symbol, /) -> Symbol:
    if not isinstance(cls, Constant):
        raise refuse("issubclass", cls)
    (own,) = _classes(context, cls)
    return boolean(any(is_subclass(context, own, wanted) for wanted in _classes(context, classes)))
