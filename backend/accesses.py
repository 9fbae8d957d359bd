"""The commonest direct calls on live objects, which the runtime makes with no boxing."""

from __future__ import annotations

from .ir.graph import Node
from .ir.types import INT64, OBJECT, ScalarType, Type

_INTEGER, _NUMPY_INTEGER = ScalarType(INT64, python=True), ScalarType(INT64)
# By the callee and the type of the key, in the order of `objects.c`: the nanoseconds that it takes.
_ACCESSES: dict[tuple[str, Type | None], int] = {
    ("len", None): 4,
    ("operator.getitem", _INTEGER): 8,
    ("object.__getattribute__", OBJECT): 25,
    ("runtime.expect", OBJECT): 12,
    ("operator.setitem", _INTEGER): 12,
    ("object.__setattr__", OBJECT): 35,
    ("list.append", None): 12,
    ("operator.contains", _INTEGER): 20,
    ("dict.get", _INTEGER): 20,
    ("dict.__setitem__", _INTEGER): 25,
    ("set.add", _INTEGER): 20,
}
LENGTH, INDEX, _, EXPECT = range(4)
_NUMPY_KEY, _HASHING = 16, ("operator.contains", "dict.get", "dict.__setitem__", "set.add")
_BOXED_CALL, _NUMPY_OPERAND = 50, 20


def _callee(call: Node) -> str:
    return str(call.attrs["call"].partition("(")[0])


def is_identity_test(call: Node) -> bool:
    """Whether it only compares two addresses."""
    return _callee(call) == "operator.is_" and all(arg.type == OBJECT for arg in call.args)


def has_key(call: Node) -> bool:
    return _callee(call) not in ("len", "list.append") and len(call.args) > 1


def _has_numpy_key(call: Node) -> bool:
    return _callee(call) in _HASHING and call.args[1].type == _NUMPY_INTEGER


def _access(call: Node) -> tuple[str, Type | None] | None:
    key = _INTEGER if _has_numpy_key(call) else call.args[1].type if has_key(call) else None
    access = _callee(call), key
    return access if access in _ACCESSES and call.args[0].type == OBJECT else None


def access_number(call: Node) -> int | None:
    """By which the runtime knows it, if it does."""
    access = _access(call)
    return list(_ACCESSES).index(access) + _NUMPY_KEY * _has_numpy_key(call) if access else None


def nanoseconds(call: Node) -> int:
    """What any direct call costs compiled code."""
    if is_identity_test(call):
        return 0
    if access := _access(call):
        return _ACCESSES[access]
    numbers = [arg.type for arg in call.args if isinstance(arg.type, ScalarType)]
    return _BOXED_CALL + _NUMPY_OPERAND * sum(not number.python for number in numbers)
