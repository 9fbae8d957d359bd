"""Direct calls on live objects. The commonest go to the runtime, with no boxing."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...accesses import access_number, has_key, is_identity_test
from ...exits import Cause
from ...ir.graph import Node, Value
from ...ir.types import INT64, OBJECT
from ...ops.lanes import Lane
from ..native import hosts
from ..native.abi import formats, is_reference

if TYPE_CHECKING:
    from .driver import Driver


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
        status = code.call(
            "pijit_fetch", *head, _format(driver, node.result), code.constant(slot), result=INT64
        )
        code.jump_if(status.ne(0), mistyped := driver.failure(Cause.FAILED), rarely=True)
        driver.calls.rewind()
        hosts.receive(driver, node, mistyped)
    else:
        driver.calls.write(driver.words(node.args[-1:]))
        status = code.call("pijit_put", *head, _format(driver, node.args[-1]), result=INT64)
        code.jump_if(status.ne(0), driver.failure(Cause.RAISED), rarely=True)


def _format(driver: Driver, value: Value) -> Lane:
    return driver.function.constant(int.from_bytes(formats([value]), "little"))
