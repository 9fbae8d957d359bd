"""Looking at the program's objects without running their code.

A class is looked into as CPython does for its instances, which is without its metaclass.
"""

from __future__ import annotations

import ctypes
from typing import Any

ABSENT = object()
_TP_GETATTR, _TP_GETATTRO, _TP_SETATTR = 57, 58, 68
_slot_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)(
    ("PyType_GetSlot", ctypes.pythonapi)
)


def find(cls: type, name: str, start: int = 0) -> Any:
    """The entry of a class or of its nearest base, or ABSENT."""
    for entries in map(vars, cls.__mro__[start:]):
        if name in entries:
            return entries[name]
    return ABSENT


def defines(cls: type, name: str) -> bool:
    return find(cls, name) is not ABSENT


def hides_attributes(cls: type) -> bool:
    """Old extension types, such as f2py's, find attributes in C code that no entry shows."""
    return any(_slot_of(ctypes.py_object(cls), slot) for slot in (_TP_GETATTR, _TP_SETATTR))


def reads_as_object_does(cls: type) -> bool:
    """An extension type may name the ordinary lookup as a `__getattribute__` of its own."""
    ours, ordinary = (_slot_of(ctypes.py_object(each), _TP_GETATTRO) for each in (cls, object))
    return bool(ours == ordinary)
