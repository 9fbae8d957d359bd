"""Writing and deleting the attributes of instances and modules."""

from __future__ import annotations

import enum
import sys
import types
from typing import Any

from ...guards import checks
from .. import heap
from ..breaks import Reason, Unsupported
from ..context import Context, refuse
from ..extensions import Extensible
from ..inlining import Result, finished, inline
from ..kinds import attribute_key
from ..lookup import find, hides_attributes
from ..models import models
from ..symbols import (
    MISSING,
    NONE,
    Constant,
    Holder,
    Instance,
    Object,
    Symbol,
)
from . import live, polyfills
from .classes import class_of, entry, is_function
from .instances import ORDINARY, is_data_descriptor, is_live, namespace_of, slots_of

_PLAIN_WRITES: list[object] = [
    getattr(cls, name) for cls in ORDINARY for name in ("__setattr__", "__delattr__")
]


@Extensible
def store(context: Context, owner: Symbol, name: str, value: Symbol) -> Result:
    """MISSING deletes the attribute."""
    method, operands = ("__delattr__", []) if value is MISSING else ("__setattr__", [value])
    if not isinstance(owner, Instance | Object) or hides_attributes(
        (cls := class_of(context, owner)).value
    ):
        raise Unsupported(Reason.STORE, f"{name} of {owner.describe()}")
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
    if is_live(context, owner, cls) and not deletes and (is_slot or not is_data_descriptor(found)):
        context.inputs.history.kinds.note_symbol(key := attribute_key(cls.value, name), value)
        if isinstance(owner, Object):
            context.inputs.history.kinds.note_values(None, [owner.example])
        context.outside.assigned_names.add(name)
        live.before_dropping(context, key, owner, Constant(name))
        live.perform(context, "object.__setattr__", owner, Constant(name), value)
        return NONE
    if is_slot:
        holder: Holder | None = slots_of(context, owner, found, name)
    else:
        holder = None if is_data_descriptor(found) else namespace_of(context, owner)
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
        checks.can_change(base) or base in ORDINARY
        for base in class_of(context, owner).value.__mro__
    )
    if not (has_plain_base and isinstance(key, Constant) and type(key.value) is str):
        raise refuse("object.__setattr__", owner, name)
    result = _store_plainly(context, owner, key.value, value)
    return (
        result if isinstance(result, Symbol) else finished(context, result, polyfills.instead, NONE)
    )
