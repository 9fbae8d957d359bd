"""Generators that traced code makes. Asking for an item inlines the frame up to its next yield."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from .breaks import Reason, Unsupported
from .flow import Point
from .forks import alternatives
from .iterators import Iterator, storable
from .regions import Activation, Label
from .snapshots import is_builtin
from .state import Frame, State
from .symbols import MISSING, NONE, UNWRITTEN, Generator, Key, Suspended, Symbol, Variant

if TYPE_CHECKING:
    from .tracer import Tracer


def resume(
    tracer: Tracer, point: Point, state: State, generator: Generator
) -> tuple[Point, State] | None:
    """FOR_ITER. Traces on from an item, and gives what follows if there is none."""
    held, target = state.held(generator, Key.WHOLE), state.frame.instruction.target
    assert target is not None
    if held is UNWRITTEN:
        raise Unsupported(Reason.RAISES, "a generator is running already")

    def ask(ended: Label, yielded: Label) -> None:
        run = functools.partial(_run, tracer, state, generator, yielded, ended)
        if isinstance(held, Variant):
            tracer.choose(alternatives(tracer.builder, held), run)
        else:
            run(held)

    def go_on(ended: Label) -> None:
        if with_item := tracer.block(functools.partial(ask, ended)):
            if ended.arrivals:
                tracer.loops.uncounted.add(generator)
            tracer.go(point, point.at + 1, with_item)

    exhausted = tracer.block(go_on)
    return (tracer.activation.structure.step(point, target), exhausted) if exhausted else None


def _run(
    tracer: Tracer,
    consumer: State,
    generator: Generator,
    yielded: Label,
    ended: Label,
    held: Symbol,
) -> None:
    if not isinstance(held, Suspended):
        return tracer.jump(ended, consumer.copy().without_item())
    flow = generator.flow
    count, index = (
        len(flow.local_names) + len(flow.code.co_freevars),
        0 if held.index is None else held.index + 1,
    )
    stack = [*held.parts[count:], *[NONE] * (held.index is not None)]  # what `next` sends
    frame = Frame(flow, generator.function, list(held.parts[:count]), stack, index, None, generator)
    state = State(consumer.frames, frame, consumer.heap)
    state.fill(generator, {})
    return tracer.enter(Activation(flow.structure(index), ended, yielded), state)


def suspend(tracer: Tracer) -> None:
    """YIELD."""
    frame, label = tracer.frame, tracer.activation.yields
    assert frame.generator and label
    is_static = any(isinstance(s, Iterator) and s.is_static(tracer) for s in frame.stack)
    if is_static and tracer.loops_since(frame.generator):
        raise Unsupported(Reason.NOT_CONSTANT, "a generator's place in a list")
    item = storable(tracer, frame.stack.pop())
    slots = [
        s if frame.flow.is_live(i, frame.index) else frame.forget(i)
        for i, s in enumerate(frame.slots)
    ]
    consumer = tracer.state.returned()
    consumer.hold(frame.generator, Key.WHOLE, Suspended(tuple, (*slots, *frame.stack), frame.index))
    tracer.jump(label, consumer.with_item(item))


def finish(tracer: Tracer, state: State, generator: Generator) -> None:
    """Its frame has returned. A `zip` or a `map` does not stay at its end, but asks again."""
    assert tracer.activation.returns
    held: Symbol = NONE
    if is_builtin(generator):
        slots, count = state.frame.slots, generator.flow.code.co_argcount
        held = Suspended(tuple, (*slots[:count], *[MISSING] * len(slots[count:])))
    consumer = state.returned()
    consumer.hold(generator, Key.WHOLE, held)
    tracer.jump(tracer.activation.returns, consumer.without_item())
