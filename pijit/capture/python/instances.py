"""The attributes of instances and modules, by CPython's rules for descriptors."""

from __future__ import annotations

import collections
import copyreg
import dataclasses
import enum
import functools
import math
import sys
import types
from typing import Any

import numpy as np

from ...guards import checks, sources
from .. import heap
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..inlining import Inlined, Result, finished, inline, polyfill
from ..kinds import attribute_key
from ..lookup import ABSENT, defines, find
from ..models import methods, models
from ..symbols import (
    MISSING,
    NONE,
    Constant,
    Dict,
    Holder,
    Instance,
    Method,
    Object,
    Symbol,
    Tuple,
    Unread,
    literal,
)
from . import classes, fetches, live, polyfills
from .classes import class_of, entry, is_function

_ORDINARY = (
    object,
    tuple,
    int,
    str,
    types.ModuleType,
    types.SimpleNamespace,
    types.FunctionType,
    functools.partial,
)
_PLAIN_READS: list[object] = [cls.__getattribute__ for cls in _ORDINARY]
_PLAIN_WRITES: list[object] = [
    getattr(cls, name) for cls in _ORDINARY for name in ("__setattr__", "__delattr__")
]
_COPY_HOOKS = """__copy__ __del__ __getattr__ __getnewargs__ __getnewargs_ex__ __getstate__ __new__
__reduce__ __reduce_ex__ __setstate__ __slots__""".split()  # noqa: SIM905
_TUPLE_FIELD = type(collections.namedtuple("Pair", "first").first)  # type: ignore[attr-defined]


def _namespace(context: Context, owner: Symbol) -> Holder | None:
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
    if _is_live(context, owner, cls := class_of(context, owner)):
        raise Unsupported(Reason.ESCAPED, "an attribute")
    if isinstance(owner, Object):
        context.outside.known_classes.add(id(cls.value))


def _slots(context: Context, owner: Symbol, member: Any, name: str) -> Holder:
    _rely_on(context, owner)
    is_container = issubclass(class_of(context, owner).value, dict | list | set | frozenset)
    if is_container or member.__name__ != name or not isinstance(owner, Instance | Object):
        raise Unsupported(Reason.ATTRIBUTE, f"{name} of {owner.describe()}")
    if isinstance(owner, Instance):
        return owner
    assert owner.source
    return context.outside.storage(owner.source, owner.example)


def _is_data_descriptor(value: Any) -> bool:
    return defines(type(value), "__set__") or defines(type(value), "__delete__")


def load(context: Context, owner: Symbol, name: str, is_optional: bool = False) -> Result | None:
    """None if it has no such attribute. `is_optional`: an AttributeError would be swallowed, which
    cannot be done for one that an inlined call raises."""
    cls = class_of(context, owner)
    if find(cls.value, "__getattribute__") not in _PLAIN_READS:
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
    is_doubtful = (
        has_fallback or is_module
        if found is None
        else isinstance(found, Inlined) and (is_optional or has_fallback)
    )
    if is_doubtful:
        raise Unsupported(Reason.ATTRIBUTE, f"{name} of {owner.describe()}")
    is_number = isinstance(found, Unread) and type(found.example) is float
    if is_number and isinstance(owner, Object) and (owner.example is np or owner.example is math):
        assert isinstance(found, Unread) and found.source
        context.inputs.guard(checks.equals(found.source, found.example))
        return literal(found.example)
    return found


def _generic(
    context: Context, owner: Symbol, cls: Constant, name: str, must_exist: bool
) -> Result | None:
    value, read = find(cls.value, name), heap.require if must_exist else heap.read
    if _is_live(context, owner, cls) and (found := _fetched(context, owner, cls, name, must_exist)):
        return found
    if type(value) is types.MemberDescriptorType and name != "__dict__":
        found = read(context, _slots(context, owner, value, name), name)
        return None if found is MISSING else found
    if _is_data_descriptor(value) and defines(type(value), "__get__"):
        return _special(context, owner, cls, name, value) or classes.described(
            context, entry(context, cls, name), value, owner, cls
        )
    if namespace := None if _is_live(context, owner, cls) else _namespace(context, owner):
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


def _is_live(context: Context, owner: Symbol, cls: Constant) -> bool:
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
    if _is_data_descriptor(value) and defines(type(value), "__get__") and not is_slot:
        return None
    if isinstance(owner, Object):
        kinds.note_values(None, [owner.example])
    if is_slot or value is ABSENT or kinds.get(attribute_key(cls.value, name)):
        if value is not ABSENT and not defines(type(value), "__get__"):
            kinds.note_values(attribute_key(cls.value, name), [value])
        if is_slot or not defines(type(value), "__get__"):
            return fetches.attribute(context, owner, cls.value, name)
    if cls.value.__dictoffset__:
        fetches.check_inherits(context, owner, name)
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
    if _is_live(context, member, cls := class_of(context, member)):
        context.inputs.history.kinds.note_values(None, list(cls.value))
        return fetches.attribute(context, member, cls.value, f"_{part}_")
    namespace = _namespace(context, member)
    assert namespace
    return context.inputs.resolve(heap.require(context, namespace, f"_{part}_"))


def store(context: Context, owner: Symbol, name: str, value: Symbol) -> Result:
    """MISSING deletes the attribute."""
    method, operands = ("__delattr__", []) if value is MISSING else ("__setattr__", [value])
    if not isinstance(owner, Instance | Object):
        raise Unsupported(Reason.STORE, f"{name} of {owner.describe()}")
    cls = class_of(context, owner)
    if find(cls.value, method) in _PLAIN_WRITES:
        return _store_plainly(context, owner, name, value)
    return inline(context, entry(context, cls, method), [owner, Constant(name), *operands])


def _is_library_module(value: Any) -> bool:
    package = value.__name__.partition(".")[0] if type(value) is types.ModuleType else ""
    return package == "numpy" or package in sys.stdlib_module_names


def _store_plainly(context: Context, owner: Symbol, name: str, value: Symbol) -> Result:
    cls, deletes = class_of(context, owner), value is MISSING
    if issubclass(cls.value, enum.Enum):
        raise Unsupported(Reason.STORE, f"{name} of a member of an enum")
    if isinstance(owner, Object) and _is_library_module(owner.example):
        raise Unsupported(Reason.STORE, f"{name} of a library")  # whose own code would not see it
    found, operands = find(cls.value, name), [owner] if deletes else [owner, value]
    if type(found) is property:
        function = context.inputs.attribute(
            entry(context, cls, name), "fdel" if deletes else "fset"
        )
        return inline(context, function, operands)
    if is_function(find(type(found), method := "__delete__" if deletes else "__set__")):
        descriptor = entry(context, cls, name)
        return inline(
            context, entry(context, class_of(context, descriptor), method), [descriptor, *operands]
        )
    is_slot = type(found) is types.MemberDescriptorType and "__slots__" in vars(found.__objclass__)
    if (
        _is_live(context, owner, cls)
        and not deletes
        and (is_slot or not _is_data_descriptor(found))
    ):
        context.inputs.history.kinds.note_symbol(attribute_key(cls.value, name), value)
        live.perform(context, "object.__setattr__", owner, Constant(name), value)
        return NONE
    if is_slot:
        holder: Holder | None = _slots(context, owner, found, name)
    else:
        holder = None if _is_data_descriptor(found) else _namespace(context, owner)
    if not holder:
        raise Unsupported(Reason.STORE, f"{name} of {owner.describe()}")
    if deletes:
        heap.delete(context, holder, name)
    else:
        heap.write(context, holder, name, value)
    return NONE


@models(object.__setattr__)
def _set_plainly(context: Context, owner: Symbol, name: Symbol, value: Symbol, /) -> Result:
    key = context.inputs.fixed(name)
    has_plain_base = isinstance(owner, Instance | Object) and all(
        checks.can_change(base) or base in _ORDINARY
        for base in class_of(context, owner).value.__mro__
    )
    if not (has_plain_base and isinstance(key, Constant) and type(key.value) is str):
        raise refuse("object.__setattr__", owner, name)
    result = _store_plainly(context, owner, key.value, value)
    return (
        result if isinstance(result, Symbol) else finished(context, result, polyfills.instead, NONE)
    )


@models(dataclasses.replace)
def _replace(context: Context, instance: Symbol, /, **changes: Symbol) -> Result:
    cls = class_of(context, instance).value
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    if (
        not fields
        or len(fields) != len(cls.__dataclass_fields__)
        or not all(f.init for f in fields)
    ):
        raise refuse("replace", instance)
    names = literal(tuple(field.name for field in fields))
    return polyfill(
        context, polyfills.replaced, instance, names, context.make(Dict(), dict(changes.items()))
    )


def replace_fields(context: Context, row: Tuple, /, **changes: Symbol) -> Symbol:
    names = getattr(row.build, "_fields", ())
    if not changes.keys() <= set(names):
        raise Unsupported(Reason.RAISES, "there is no such field")
    return row.with_parts(tuple(changes.get(n, p) for n, p in zip(names, row.parts, strict=True)))


def fields_as_dict(context: Context, row: Tuple, /) -> Symbol:
    return context.make(
        Dict(), dict(zip(getattr(row.build, "_fields", ()), row.parts, strict=True))
    )


methods("_replace", tuple)(replace_fields)
methods("_asdict", tuple)(fields_as_dict)


def copy(context: Context, original: Symbol) -> Symbol:
    """As `copy.copy` makes it, of an instance whose class has no say in that."""
    cls = class_of(context, original)
    has_say = any(find(cls.value, name) is not find(object, name) for name in _COPY_HOOKS)
    namespace = (
        None
        if has_say or not isinstance(original, Instance | Object)
        else _namespace(context, original)
    )
    if not namespace or cls.value in copyreg.dispatch_table:
        raise refuse("copy", original)
    keys = heap.keys(context, namespace)
    if any(_is_data_descriptor(find(cls.value, key)) for key in keys):
        raise refuse("copy", original)
    return context.make(Instance(cls), {key: heap.read(context, namespace, key) for key in keys})
