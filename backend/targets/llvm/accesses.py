"""Direct calls on live objects. The commonest go to the runtime, with no boxing."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ...accesses import EXPECT, INDEX, LENGTH, access_number, has_key, is_identity_test
from ...exits import Cause
from ...ir.graph import Node, Value
from ...ir.types import FLOAT64, INT64, OBJECT, DType, ScalarType, Type
from ...ops.lanes import Lane
from ...origins import Named
from ..native import POINTER, hosts
from ..native.abi import formats, is_reference

if TYPE_CHECKING:
    from .driver import Driver

_HEADER = object.__basicsize__  # its last word is the class; a list's length and items follow it
_UNSIGNED: DType = np.dtype(np.uint64)
_CLASSES: dict[Type, str] = {  # of the numbers that are one word after the header
    ScalarType(FLOAT64, python=True): "float",
    ScalarType(FLOAT64): "np.float64",
    ScalarType(INT64): "np.int64",
}
_SHORT_CUTS = {(OBJECT, EXPECT), *((type, INDEX) for type in (OBJECT, *_CLASSES))}


def write_direct_call(driver: Driver, node: Node) -> None:
    code = driver.function
    if is_identity_test(node):
        driver.values[node.result] = driver.scalar(node.args[0]).eq(driver.scalar(node.args[1]))
        return
    if (access := access_number(node)) is None:
        hosts.write_direct_call(driver, node)
        return
    key = driver.scalar(node.args[1]) if has_key(node) else code.constant(0)
    if has_key(node) and node.args[1].type == OBJECT:
        key = code.emit(INT64, 1, f"ptrtoint ptr {key.text} to i64")
    head = driver.run, code.constant(access), driver.scalar(node.args[0]), key
    if node.results:
        slot = driver.calls.new_slots(is_reference(node.result))
        driver.slots[node.result] = slot
        fetched = code.label()
        if access == LENGTH or (node.result.type, access) in _SHORT_CUTS:
            otherwise = code.label()
            driver.calls.write([_short_cut(driver, node, access, otherwise)])
            code.jump(fetched)
            code.start(otherwise)
        status = code.call(
            "pijit_fetch", *head, _format(driver, node.result), code.constant(slot), result=INT64
        )
        code.jump_if(status.ne(0), mistyped := driver.failure(Cause.FAILED), rarely=True)
        code.go_on_at(fetched)
        driver.calls.rewind()
        hosts.receive(driver, node, mistyped)
    else:
        driver.calls.write(driver.words(node.args[-1:]))
        status = code.call("pijit_put", *head, _format(driver, node.args[-1]), result=INT64)
        code.jump_if(status.ne(0), driver.failure(Cause.RAISED), rarely=True)


def _short_cut(driver: Driver, node: Node, access: int, otherwise: str) -> Lane:
    """The result's word, if that takes no change to a count of references."""
    code, found = driver.function, driver.scalar(node.args[0])

    def field(pointer: Lane, position: int, dtype: DType) -> Lane:
        return code.load(code.offset(pointer, _HEADER + 8 * position), dtype)

    def require_class(pointer: Lane, cls: Lane) -> None:
        code.jump_unless(field(pointer, -1, POINTER).eq(cls), otherwise, rarely=True)

    named = driver.calls.refer_to
    require_class(found, driver.scalar(node.args[1]) if access == EXPECT else named(Named("list")))
    if access == LENGTH:
        return field(found, 0, INT64)
    if access == INDEX:
        index, size = driver.scalar(node.args[1]), field(found, 0, INT64)
        index = (index < 0).select(index + size, index)
        code.jump_unless(index.astype(_UNSIGNED) < size.astype(_UNSIGNED), otherwise, rarely=True)
        found = code.load(code.offset(field(found, 1, POINTER), index, 8), POINTER)
    if node.result.type != OBJECT:
        require_class(found, named(Named(_CLASSES[node.result.type])))
        return field(found, 0, node.result.dtype)
    held = code.load(code.offset(driver.slot_memory, driver.slots[node.result], 8), POINTER)
    code.jump_unless(held.eq(found), otherwise)
    return found


def _format(driver: Driver, value: Value) -> Lane:
    return driver.function.constant(int.from_bytes(formats([value]), "little"))
