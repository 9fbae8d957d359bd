"""The commonest direct calls on live objects, which machine code makes with no boxing."""

from __future__ import annotations

import enum
from typing import NamedTuple

from .ir.graph import Node
from .ir.types import FLOAT64, INT64, OBJECT, ScalarType, Type


class Manner(enum.Enum):
    """What a routine of `objects.c` or `lists.c` does. Those files say how each is called."""

    LOCATES = enum.auto()
    ANSWERS = enum.auto()
    STORES = enum.auto()
    MAKES = enum.auto()


class Access(NamedTuple):
    manner: Manner
    routine: str  # empty if it is written out in machine code
    keys: tuple[Type, ...]  # the types that its second operand may have, if that is a key
    nanoseconds: int
    is_brief: bool = True  # however large its container is


_INDEX, _NAME = (ScalarType(INT64, python=True),), (OBJECT,)
_KEY = (*_INDEX, ScalarType(INT64), ScalarType(FLOAT64, python=True), OBJECT)
_ACCESSES = {
    "list.__getitem__": Access(Manner.LOCATES, "", _INDEX, 2),
    "tuple.__getitem__": Access(Manner.LOCATES, "", _INDEX, 1),
    "operator.getitem": Access(Manner.LOCATES, "pijit_item", _INDEX, 10),
    "dict.get": Access(Manner.LOCATES, "pijit_entry", _KEY, 14),
    "object.__getattribute__": Access(Manner.LOCATES, "pijit_attribute", _NAME, 4),
    "runtime.expect": Access(Manner.LOCATES, "pijit_expected", _NAME, 1),
    "runtime.split_number": Access(Manner.LOCATES, "", (), 3),
    "list.__len__": Access(Manner.ANSWERS, "", (), 0),
    "tuple.__len__": Access(Manner.ANSWERS, "", (), 0),
    "operator.is_": Access(Manner.ANSWERS, "", _NAME, 0),
    "len": Access(Manner.ANSWERS, "pijit_length", (), 3),
    "operator.contains": Access(Manner.ANSWERS, "pijit_contains", _KEY, 14, is_brief=False),
    "operator.eq": Access(Manner.ANSWERS, "pijit_is_equal", _NAME, 4),
    "runtime.has_own": Access(Manner.ANSWERS, "pijit_has_own", _NAME, 4),
    "list.__setitem__": Access(Manner.STORES, "pijit_set_item", _INDEX, 4),
    "list.append": Access(Manner.STORES, "pijit_append", (), 4),
    "list.__delitem__": Access(Manner.STORES, "pijit_delete_item", _INDEX, 5, is_brief=False),
    "operator.setitem": Access(Manner.STORES, "pijit_set_index", _INDEX, 20),
    "dict.__setitem__": Access(Manner.STORES, "pijit_set_entry", _KEY, 22),
    "object.__setattr__": Access(Manner.STORES, "pijit_set_attribute", _NAME, 6),
    "set.add": Access(Manner.STORES, "pijit_add", _KEY, 18),
    "runtime.list_of": Access(Manner.MAKES, "pijit_new_list", (), 25),
    "runtime.pack": Access(Manner.MAKES, "pijit_new_tuple", (), 25),
}
_BOXED_CALL, _NUMPY_OPERAND, _SEARCH = 50, 20, 500


def callee_of(call: Node) -> str:
    return str(call.attrs.get("call", "").partition("(")[0])


def access_of(node: Node) -> Access | None:
    access = _ACCESSES.get(callee_of(node)) if node.attrs.get("native") == "direct" else None
    if not access or access.manner is Manner.MAKES:
        return access
    has_right_key = not access.keys or node.args[1].type in access.keys
    return access if node.args[0].type == OBJECT and has_right_key else None


def is_brief(node: Node) -> bool:
    """Whether it is an access that takes no longer than the interpreter's arithmetic."""
    return bool((access := access_of(node)) and access.is_brief)


def nanoseconds(call: Node) -> int:
    """What any direct call costs compiled code."""
    if "searches" in call.attrs:  # through all that an object refers to
        return _SEARCH
    access = access_of(call)
    if access and access.manner is not Manner.MAKES:
        return access.nanoseconds
    numbers = [arg.type for arg in call.args if isinstance(arg.type, ScalarType)]
    boxing = _NUMPY_OPERAND * sum(not number.python for number in numbers)
    return (access.nanoseconds if access else _BOXED_CALL) + boxing
