"""Reads an attribute among an instance's values, as `runtime/attributes.c` would."""

from __future__ import annotations

import sys

import numpy as np

from ...ir.types import BOOL, INT64, DType
from ...ops.vec import Vec
from ...runtime._runtime import OFFSETS
from ..native import POINTER
from .instructions.code import Code, Variable

_VERSION: DType = np.dtype(np.uint32)


def own_attribute(code: Code, instance: Vec, name: Vec, otherwise: str) -> Vec:
    """Borrowed. Where it lies is kept for as long as the class and its version stay the same."""
    version, offset = Variable(code, _VERSION, cold=True), Variable(code, INT64, cold=True)
    with code.at_entry():
        version.set(code.constant(0, _VERSION))
        offset.set(code.constant(-1))
    cls = _at(code, instance, object.__basicsize__ - 8)
    with code.when(_at(code, cls, OFFSETS["class version"], _VERSION).ne(version.get()), True):
        offset.set(code.call("pijit_attribute_offset", instance, name, result=INT64))
        version.set(_at(code, cls, OFFSETS["class version"], _VERSION))
    code.jump_unless((distance := offset.get()) >= 0, otherwise)
    found = code.load(code.offset(_start(code, instance, cls, otherwise), distance), POINTER)
    code.jump_unless(found.ne(None), otherwise, rarely=True)
    return found


def _at(code: Code, pointer: Vec, offset: int, dtype: DType = POINTER) -> Vec:
    return code.load(code.offset(pointer, offset), dtype)


def _start(code: Code, instance: Vec, cls: Vec, otherwise: str) -> Vec:
    """From 3.13 the values are in the instance. Before, it points to them or to a dict of them."""
    if sys.version_info >= (3, 13):
        code.jump_unless(_at(code, instance, object.__basicsize__ + 3, BOOL), otherwise)
        return instance
    if sys.version_info >= (3, 12):
        values = code.variable(code.offset(_at(code, instance, -24), 1))
        has_dict = (_at(code, instance, -24, INT64) & 1).eq(0)
    else:
        values = code.variable(_at(code, instance, -32))
        has_dict = values.get().eq(None)
    with code.when(has_dict):
        code.jump_unless((names := _at(code, instance, -24)).ne(None), otherwise)
        keys = _at(code, names, OFFSETS["dict keys"])
        code.jump_unless(keys.eq(_at(code, cls, OFFSETS["class keys"])), otherwise)
        values.set(_at(code, names, OFFSETS["dict values"]))
    return values.get()
