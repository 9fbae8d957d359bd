"""The commonest direct calls, on lists and attributes, with no boxing of their indices."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...exits import Cause
from ...ir.graph import Node, Value
from ...ir.types import INT64, OBJECT, ScalarType, Type
from ...ops.lanes import Lane
from . import hosts
from .abi import formats, is_reference

if TYPE_CHECKING:
    from .driver import Driver

_INTEGER = ScalarType(INT64, python=True)
# By the callee and the type of the key, in the order of `objects.c`. The last three store.
_ACCESSES: list[tuple[str, Type | None]] = [
    ("len", None),
    ("operator.getitem", _INTEGER),
    ("object.__getattribute__", OBJECT),
    ("runtime.expect", OBJECT),
    ("operator.setitem", _INTEGER),
    ("object.__setattr__", OBJECT),
    ("list.append", None),
]


def write_direct_call(driver: Driver, node: Node) -> None:
    callee, code = node.attrs["call"].partition("(")[0], driver.function
    on_objects = [arg.type == OBJECT for arg in node.args]
    if callee == "operator.is_" and all(on_objects):
        driver.values[node.result] = driver.scalar(node.args[0]).eq(driver.scalar(node.args[1]))
        return
    has_key = callee not in ("len", "list.append") and len(node.args) > 1
    access = callee, node.args[1].type if has_key else None
    if access not in _ACCESSES or not on_objects[0]:
        hosts.write_direct_call(driver, node)
        return
    key = driver.scalar(node.args[1]) if has_key else code.constant(0)
    if has_key and on_objects[1]:
        key = code.emit(INT64, 1, f"ptrtoint ptr {key.text} to i64")
    head = driver.run, code.constant(_ACCESSES.index(access)), driver.scalar(node.args[0]), key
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
