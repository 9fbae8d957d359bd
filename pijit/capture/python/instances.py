"""Reading the attributes of instances and modules, by CPython's rules for descriptors."""

from __future__ import annotations

import collections
import enum
import functools
import math
import threading
import types
from typing import Any

import numpy as np

from ...backend.ir import graph
from ...backend.ir.types import FLOAT64
from ...guards import checks, images, sources
from .. import heap
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..inlining import Inlined, Result, finished, inline
from ..kinds import attribute_key
from ..lookup import ABSENT, defines, find, hides_attributes, reads_as_object_does
from ..symbols import (
    MISSING,
    Constant,
    Holder,
    Instance,
    Method,
    Object,
    Pinned,
    Symbol,
    Tuple,
    Unread,
    literal,
)
from . import classes, fetches, live, polyfills
from .classes import class_of, entry
from .refetches import remembered

ORDINARY = (
    object,
    tuple,
    int,
    str,
    types.ModuleType,
    types.SimpleNamespace,
    types.FunctionType,
    functools.partial,
)
_PLAIN_READS: list[object] = [cls.__getattribute__ for cls in ORDINARY]
_TUPLE_FIELD = type(collections.namedtuple("Pair", "first").first)  # type: ignore[attr-defined]


def namespace_of(context: Context, owner: Symbol) -> Holder | None:
    """Where an object keeps the attributes that are not slots."""
    if not class_of(context, owner).value.__dictoffset__:
        return None
    _rely_on(context, owner)
    if isinstance(owner, Instance):
        return owner
    assert isinstance(owner, Object) and owner.source
    names = checks.namespace_of(owner.example)
    if type(names) is not dict:
        raise refuse("an attribute", owner)
    return context.outside.storage(sources.Namespace(owner.source), names)


def _rely_on(context: Context, owner: Symbol) -> None:
    """From here on the heap may hold an instance of its class."""
    if is_live(context, owner, cls := class_of(context, owner)):
        raise Unsupported(Reason.ESCAPED, "an attribute")
    if isinstance(owner, Object):
        context.outside.known_classes.add(id(cls.value))


def slots_of(context: Context, owner: Symbol, member: Any, name: str) -> Holder:
    _rely_on(context, owner)
    is_container = issubclass(class_of(context, owner).value, dict | list | set | frozenset)
    if is_container or member.__name__ != name or not isinstance(owner, Instance | Object):
        raise Unsupported(Reason.ATTRIBUTE, f"{name} of {owner.describe()}")
    if isinstance(owner, Instance):
        return owner
    assert owner.source
    return context.outside.storage(owner.source, owner.example)


def is_data_descriptor(value: Any) -> bool:
    return defines(type(value), "__set__") or defines(type(value), "__delete__")


def load(context: Context, owner: Symbol, name: str, is_optional: bool = False) -> Result | None:
    """None if it has no such attribute. `is_optional`: an AttributeError would be swallowed, which
    cannot be done for one that an inlined call raises."""
    cls = class_of(context, owner)
    if cls.value is threading.local and isinstance(owner, Object) and not defines(cls.value, name):
        return _of_thread(context, owner, name)
    is_plain = find(cls.value, "__getattribute__") in _PLAIN_READS or reads_as_object_does(
        cls.value
    )
    if not is_plain or hides_attributes(cls.value):
        raise Unsupported(Reason.ATTRIBUTE, f"{name} of {owner.describe()}")
    is_module = issubclass(cls.value, types.ModuleType)
    if (
        isinstance(owner, Object)
        and owner.example is np
        and name in vars(np)["__numpy_submodules__"]
    ):
        getattr(np, name)  # NumPy imports these when they are first asked for
    has_fallback = defines(cls.value, "__getattr__")
    found = _generic(context, owner, cls, name, must_exist=not (is_optional or has_fallback))
    if found is None and has_fallback and not is_optional:
        return inline(context, entry(context, cls, "__getattr__"), [owner, Constant(name)])
    if found is None and is_module and not has_fallback:
        has_fallback = _generic(context, owner, cls, "__getattr__", must_exist=False) is not None
    is_doubtful = (
        has_fallback
        if found is None
        else isinstance(found, Inlined) and (is_optional or has_fallback)
    )
    if is_doubtful:
        raise Unsupported(Reason.ATTRIBUTE, f"{name} of {owner.describe()}")
    is_number = isinstance(found, Unread) and type(found.example) is float
    if is_number and isinstance(owner, Object) and (owner.example is np or owner.example is math):
        assert isinstance(found, Unread) and found.source
        context.inputs.guard(checks.equals(found.source, found.example))
        if math.isnan(found.example):
            return Pinned(graph.Constant(found.example, FLOAT64), source=found.source)
        return literal(found.example)
    return found


def _of_thread(context: Context, local: Object, name: str) -> Symbol | None:
    assert local.source
    source = sources.Image(local.source, images.threads_attributes)
    storage = context.outside.storage(source, images.threads_attributes(local.example))
    return None if (found := heap.read(context, storage, name)) is MISSING else found


def _generic(
    context: Context, owner: Symbol, cls: Constant, name: str, must_exist: bool
) -> Result | None:
    value, read = find(cls.value, name), heap.require if must_exist else heap.read
    if is_live(context, owner, cls) and (found := _fetched(context, owner, cls, name, must_exist)):
        return found
    if type(value) is types.MemberDescriptorType and name != "__dict__":
        found = read(context, slots_of(context, owner, value, name), name)
        return None if found is MISSING else found
    if is_data_descriptor(value) and defines(type(value), "__get__"):
        return _special(context, owner, cls, name, value) or classes.described(
            context, entry(context, cls, name), value, owner, cls
        )
    if namespace := None if is_live(context, owner, cls) else namespace_of(context, owner):
        found = (read if value is ABSENT else heap.read)(context, namespace, name)
        if found is not MISSING:
            return found
    if type(value) is functools.cached_property and namespace and value.attrname == name:
        function = load(context, entry(context, cls, name), "func")
        assert isinstance(function, Symbol)
        return finished(
            context, inline(context, function, [owner]), polyfills.cached, owner, Constant(name)
        )
    if (isinstance(owner, Tuple) and getattr(value, "__module__", "") == "collections") or (
        name in ("index", "count") and value is find(tuple, name)
    ):
        return Method(getattr, (owner, Constant(name)))
    return (
        None
        if value is ABSENT
        else classes.described(context, entry(context, cls, name), value, owner, cls)
    )


def is_live(context: Context, owner: Symbol, cls: Constant) -> bool:
    if isinstance(owner, Instance):
        return context.is_live(owner)
    return isinstance(owner, Object) and context.inputs.history.grows(id(cls.value))


def _fetched(
    context: Context, owner: Symbol, cls: Constant, name: str, must_exist: bool
) -> Symbol | None:
    """A live instance's attribute. None if that comes from a descriptor of its class."""
    value, kinds = find(cls.value, name), context.inputs.history.kinds
    is_slot = type(value) is types.MemberDescriptorType
    if name == "__dict__" or (not must_exist and (is_slot or value is ABSENT)):
        raise Unsupported(Reason.ESCAPED, name)
    if is_data_descriptor(value) and defines(type(value), "__get__") and not is_slot:
        return None
    if isinstance(owner, Object):
        kinds.note_values(None, [owner.example])
    if is_slot or value is ABSENT or kinds.get(attribute_key(cls.value, name)):
        if value is not ABSENT and not defines(type(value), "__get__"):
            kinds.note_values(attribute_key(cls.value, name), [value])
        if is_slot or not defines(type(value), "__get__"):
            fetch = functools.partial(fetches.attribute, context, owner, cls.value, name)
            return remembered(context, (live.boxed(context, owner), cls.value, name), name, fetch)
    if cls.value.__dictoffset__:
        check = functools.partial(fetches.check_inherits, context, owner, name)
        remembered(context, (live.boxed(context, owner), name), name, check)
    return None


def _special(
    context: Context, owner: Symbol, cls: Constant, name: str, value: Any
) -> Symbol | None:
    """The data descriptors of Python's own that are understood."""
    if value is find(object, "__class__"):
        return cls
    if type(value) is _TUPLE_FIELD and isinstance(owner, Tuple):
        return owner.parts[int(value.__reduce__()[1][0])]
    if name in ("name", "value") and value is find(enum.Enum, name):
        return value_of_member(context, owner, name)
    if type(value) is types.GetSetDescriptorType and isinstance(owner, Object):
        if name == "__dict__" and owner.source:
            _rely_on(context, owner)
            return context.inputs.read(
                sources.Namespace(owner.source), checks.namespace_of(owner.example)
            )
        if name in ("__name__", "__qualname__") and cls.value is types.FunctionType:
            return context.inputs.attribute(owner, name)
    return None


def value_of_member(context: Context, member: Symbol, part: str = "value") -> Symbol:
    if is_live(context, member, cls := class_of(context, member)):
        context.inputs.history.kinds.note_values(None, list(cls.value))
        return fetches.attribute(context, member, cls.value, f"_{part}_")
    namespace = namespace_of(context, member)
    assert namespace
    return context.inputs.resolve(heap.require(context, namespace, f"_{part}_"))
