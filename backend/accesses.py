"""The commonest direct calls, on lists and attributes. The runtime makes them with no boxing."""

from __future__ import annotations

from .ir.graph import Node
from .ir.types import INT64, OBJECT, ScalarType, Type

_INTEGER = ScalarType(INT64, python=True)
# By the callee and the type of the key, in the order of `objects.c`: the nanoseconds that it takes.
# The last three store.
_ACCESSES: dict[tuple[str, Type | None], int] = {
    ("len", None): 12,
    ("operator.getitem", _INTEGER): 12,
    ("object.__getattribute__", OBJECT): 25,
    ("runtime.expect", OBJECT): 12,
    ("operator.setitem", _INTEGER): 12,
    ("object.__setattr__", OBJECT): 35,
    ("list.append", None): 12,
}
_BOXED_CALL = 50


def _callee(call: Node) -> str:
    return str(call.attrs["call"].partition("(")[0])


def is_identity_test(call: Node) -> bool:
    """Whether it only compares two addresses."""
    return _callee(call) == "operator.is_" and all(arg.type == OBJECT for arg in call.args)


def has_key(call: Node) -> bool:
    return _callee(call) not in ("len", "list.append") and len(call.args) > 1


def _access(call: Node) -> tuple[str, Type | None] | None:
    access = _callee(call), call.args[1].type if has_key(call) else None
    return access if access in _ACCESSES and call.args[0].type == OBJECT else None


def access_number(call: Node) -> int | None:
    """By which the runtime knows it, if it does."""
    return list(_ACCESSES).index(access) if (access := _access(call)) else None


def nanoseconds(call: Node) -> int:
    """What any direct call costs compiled code."""
    if is_identity_test(call):
        return 0
    return _ACCESSES[access] if (access := _access(call)) else _BOXED_CALL
