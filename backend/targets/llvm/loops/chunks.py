"""The scalars of a round of a loop's passes, computed before any of its array work."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ....ir.graph import Node, Value
from ....nest.ir import Term
from ....ops.lanes import Lane
from ..instructions.code import Code

if TYPE_CHECKING:
    from .counted import Passes

ENTRY_BYTES = 16


def clamped(number: Lane, least: int, most: Lane | int) -> Lane:
    return (number < least).select(least, (number > most).select(number.like(most), number))


def entry(code: Code, inputs: Sequence[Term], table: Lane, number: Lane, term: Term) -> Lane:
    """The address of a kernel's input for one pass of the round."""
    return code.offset(table, number * len(inputs) + inputs.index(term), ENTRY_BYTES)


@contextlib.contextmanager
def tabulating(
    passes: Passes, scalars: Sequence[Node], inputs: Sequence[Term], table: Lane, most: Lane
) -> Iterator[Lane]:
    """Run the scalars of at most so many passes, and stop before one that fails. What is written
    inside follows each pass, whose number in the round it is given."""
    driver, function = passes.driver, passes.driver.function
    with driver.attempt(), function.loop(function.constant(0), most) as number:
        passes.take(passes.counter.get())
        driver.write_nodes(scalars)
        driver.test_for_errors()
        for term in inputs:
            assert isinstance(term.source, Value)
            function.store(entry(function, inputs, table, number, term), driver.scalar(term.source))
        yield number
        for variables, value in zip(passes.carried.variables, passes.passed_on, strict=True):
            if value.is_scalar:
                variables[0].set(driver.scalar(value))
        passes.counter.set(passes.counter.get() + 1)
