"""The commonest direct calls on live objects, which machine code makes with no boxing."""

from __future__ import annotations

import enum
from typing import NamedTuple

from .ir.graph import Node
from .ir.types import FLOAT64, INT64, OBJECT, ScalarType, Type


class Manner(enum.Enum):
    """What a routine of the runtime does. `objects.c` says how each is called."""

    LOCATES = enum.auto()
    ANSWERS = enum.auto()
    STORES = enum.auto()
    MAKES = enum.auto()


class Access(NamedTuple):
    manner: Manner
    routine: str  # empty if it is written out in machine code
    keys: tuple[
        Type, ...
    ]  # the types that its key may have, or else all its operands, if they matter
    nanoseconds: int
    is_brief: bool = True  # however large its container is


_INDEX, _NAME = (ScalarType(INT64, python=True),), (OBJECT,)
_BOUND = (*_INDEX, ScalarType(INT64), OBJECT)
_KEY = (*_BOUND, ScalarType(FLOAT64, python=True), ScalarType(FLOAT64))
_ACCESSES = {
    "list.__getitem__": Access(Manner.LOCATES, "", _INDEX, 2),
    "tuple.__getitem__": Access(Manner.LOCATES, "", _INDEX, 1),
    "operator.getitem": Access(Manner.LOCATES, "pijit_item", _INDEX, 10),
    "dict.get": Access(Manner.LOCATES, "pijit_entry", _KEY, 14),
    "object.__getattribute__": Access(Manner.LOCATES, "pijit_attribute", _NAME, 3),
    "runtime.expect": Access(Manner.LOCATES, "pijit_expected", _NAME, 1),
    "type": Access(Manner.LOCATES, "", (), 1),
    "runtime.split_number": Access(Manner.LOCATES, "", (), 3),
    "runtime.is_exported": Access(Manner.ANSWERS, "", (), 0),
    "list.__len__": Access(Manner.ANSWERS, "", (), 0),
    "tuple.__len__": Access(Manner.ANSWERS, "", (), 0),
    "operator.is_": Access(Manner.ANSWERS, "", _NAME, 0),
    "len": Access(Manner.ANSWERS, "pijit_length", (), 3),
    "operator.contains": Access(Manner.ANSWERS, "pijit_contains", _KEY, 14, is_brief=False),
    "operator.eq": Access(Manner.ANSWERS, "pijit_is_equal", _NAME, 4),
    "runtime.has_own": Access(Manner.ANSWERS, "pijit_has_own", _NAME, 4),
    "runtime.drops_quietly": Access(Manner.ANSWERS, "pijit_drops_quietly", _KEY, 4),
    "runtime.evicts_quietly": Access(Manner.ANSWERS, "pijit_evicts_quietly", _INDEX, 2),
    "runtime.push_position": Access(Manner.ANSWERS, "pijit_push_position", _KEY, 15),
    "runtime.pop_position": Access(Manner.ANSWERS, "pijit_pop_position", (), 15),
    "runtime.push_at": Access(Manner.STORES, "pijit_push_at", _INDEX, 15),
    "runtime.pop_at": Access(Manner.STORES, "pijit_pop_at", _INDEX, 15),
    "list.__setitem__": Access(Manner.STORES, "pijit_set_item", _INDEX, 4),
    "list.append": Access(Manner.STORES, "pijit_append", (), 4),
    "list.__delitem__": Access(Manner.STORES, "pijit_delete_item", _INDEX, 5, is_brief=False),
    "operator.setitem": Access(Manner.STORES, "pijit_set_index", _INDEX, 20),
    "dict.__setitem__": Access(Manner.STORES, "pijit_set_entry", _KEY, 22),
    "object.__setattr__": Access(Manner.STORES, "pijit_set_attribute", _NAME, 6),
    "set.add": Access(Manner.STORES, "pijit_add", _KEY, 18),
    "runtime.list_of": Access(Manner.MAKES, "pijit_new_list", (), 25),
    "runtime.sliced": Access(Manner.MAKES, "pijit_slice", _BOUND, 15, is_brief=False),
    "runtime.choose": Access(Manner.MAKES, "pijit_choose", _KEY, 0),
    "runtime.pack": Access(Manner.MAKES, "pijit_new_tuple", (), 25),
}
_SELECTION = Access(Manner.LOCATES, "", (), 1)  # `choose`, among objects that exist
_BY_NUMBER = 8  # in a dict or an `array.array`
_BOXED_CALL, _NUMPY_OPERAND, _SEARCH = 40, 20, 500
# These do the work of a slower function, and so save more than it takes to call them.
_SAVINGS = {
    "runtime.deep_copy": 5000,
    "runtime.push_position": 20,
    "runtime.pop_position": 160,
    "runtime.replace_position": 160,
}


def callee_of(call: Node) -> str:
    return str(call.attrs.get("call", "").partition("(")[0])


def access_of(node: Node) -> Access | None:
    access = _ACCESSES.get(callee_of(node)) if node.attrs.get("native") == "direct" else None
    if not access:
        return None
    if callee_of(node) == "runtime.choose" and all(arg.type == OBJECT for arg in node.args[1:]):
        return _SELECTION
    if access.manner is Manner.MAKES:
        return access if not access.keys or all(a.type in access.keys for a in node.args) else None
    has_right_key = not access.keys or node.args[1].type in access.keys
    return access if node.args[0].type == OBJECT and has_right_key else None


def is_brief(node: Node) -> bool:
    """Whether it is an access that takes no longer than the interpreter's arithmetic."""
    return bool((access := access_of(node)) and access.is_brief)


def nanoseconds(call: Node) -> int:
    """What any direct call costs compiled code."""
    if "searches" in call.attrs:  # through all that an object refers to
        return _SEARCH
    if "among" in call.attrs:  # it looks at what the store that follows looks at too
        return 0
    if callee_of(call) in _SAVINGS:
        return -_SAVINGS[callee_of(call)]
    access = access_of(call)
    if "element" in call.attrs or (
        access and access.keys is _KEY and call.args[0].type == OBJECT and call.args[1].is_scalar
    ):
        return _BY_NUMBER
    if access and access.manner is not Manner.MAKES:
        return access.nanoseconds
    numbers = [arg.type for arg in call.args if isinstance(arg.type, ScalarType)]
    boxing = _NUMPY_OPERAND * sum(not number.python for number in numbers)
    return (access.nanoseconds if access else _BOXED_CALL) + boxing
