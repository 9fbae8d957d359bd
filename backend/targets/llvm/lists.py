"""Appends to Python's lists, and takes their length, without a Python call."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...exits import Cause
from ...ir.graph import Node
from ...ir.types import INT64
from .abi import formats

if TYPE_CHECKING:
    from .driver import Driver


def append(driver: Driver, node: Node) -> None:
    code, (container, item) = driver.function, node.args
    driver.calls.write(driver.words([item]))
    operands = driver.run, driver.scalar(container), *map(code.constant, formats([item]))
    appended = code.call("pijit_append", *operands, result=INT64)
    code.jump_if(appended.eq(0), driver.failure(Cause.FAILED), rarely=True)


def length(driver: Driver, node: Node) -> None:
    found = driver.function.call("pijit_length", driver.scalar(node.args[0]), result=INT64)
    driver.function.jump_if(found < 0, driver.failure(Cause.FAILED), rarely=True)
    driver.values[node.result] = found
