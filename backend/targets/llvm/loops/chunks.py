"""The scalars of a chunk of a loop's iterations, computed before any of its array work."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from ....ir.graph import Node, Value
from ....nest.ir import Term
from ....ops.vec import Vec
from ..instructions.code import Code
from .counted import CountedLoop

ENTRY_BYTES = 16


def clamped(number: Vec, least: int, most: Vec | int) -> Vec:
    return (number < least).select(least, (number > most).select(number.like(most), number))


def entry(code: Code, inputs: Sequence[Term], table: Vec, number: Vec, term: Term) -> Vec:
    """The address of a kernel's input for one iteration of the chunk."""
    return code.offset(table, number * len(inputs) + inputs.index(term), ENTRY_BYTES)


@contextlib.contextmanager
def tabulating(
    loop: CountedLoop, scalars: Sequence[Node], inputs: Sequence[Term], table: Vec, most: Vec
) -> Iterator[Vec]:
    """Run the scalars of at most so many iterations, and stop before one that fails. What is
    written inside follows each iteration, whose number in the chunk it is given."""
    emitter, function = loop.emitter, loop.emitter.function
    with emitter.attempt(), function.loop(function.constant(0), most) as number:
        loop.take(loop.counter.get())
        emitter.write_nodes(scalars)
        emitter.test_for_errors()
        for term in inputs:
            assert isinstance(term.source, Value)
            function.store(
                entry(function, inputs, table, number, term), emitter.scalar(term.source)
            )
        yield number
        for variables, value in zip(loop.carried.variables, loop.passed_on, strict=True):
            if value.is_scalar:
                variables[0].set(emitter.scalar(value))
        loop.counter.set(loop.counter.get() + 1)
