"""The identity of virtual objects: the tuples, views and the like that traced code has made.

Compiled code holds only their parts, and a join passes on only those. So a symbol that a join gives
has an `identity`, which tells by a tag whether it is its OWN object or some other. Once a real
object has had to be built for one, the heap keeps it under OBJECTS, so that no second is built.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from ..backend.ir import graph
from ..backend.ir.builder import Builder
from ..backend.ir.graph import TRUE, Node, Value
from ..backend.ir.types import OBJECT
from ..backend.ops import OPS
from ..backend.records import record
from .state import Contents, State
from .symbols import (
    OBJECTS,
    UNWRITTEN,
    Compound,
    Mutable,
    Scalar,
    Symbol,
    Variant,
    Virtual,
    forms_of,
    identity_of,
    map_forms,
)


@record
class Unbuilt(Symbol):
    """The own object of a virtual symbol, which does not exist yet."""

    root: Virtual


def objects_of(symbol: Symbol, built: Contents) -> Symbol:
    """Which object a symbol is: a variant, at any depth, of real objects and unbuilt ones."""

    def own(root: Symbol) -> Symbol:
        if not (isinstance(root, Virtual) and root.is_virtual):
            return root
        return map_forms(
            built.get(root, UNWRITTEN), lambda x: Unbuilt(root) if x is UNWRITTEN else x
        )

    return map_forms(identity_of(symbol), own)


def built_in(state: State) -> Contents:
    return state.heap.get(OBJECTS, {})


def conditional(builder: Builder, symbol: Symbol) -> list[tuple[Value, Symbol]]:
    """Each form of a variant, at any depth, after the condition for it."""
    if not isinstance(symbol, Variant):
        return [(TRUE, symbol)]
    return [
        (builder.all(builder.test("equal", symbol.tag, tag), condition), leaf)
        for tag, form in symbol.alternatives.items()
        for condition, leaf in conditional(builder, form)
    ]


def position_of(builder: Builder, choices: Sequence[tuple[Value, int]]) -> Value:
    """The number beside the one condition that holds."""
    position: Value = graph.Constant(choices[-1][1])
    for condition, number in choices[:-1]:
        if number != choices[-1][1]:
            position = builder.scalar("where", condition, number, position)
    return position


def chosen(builder: Builder, choices: Sequence[tuple[Value, Value]]) -> Value:
    """The object beside the one condition that holds."""
    if len(choices) == 1:
        return choices[0][1]
    position = position_of(builder, [(test, number) for number, (test, _) in enumerate(choices)])
    return as_object(builder, [value for _, value in choices], position)


def as_object(builder: Builder, values: Sequence[Value], position: Value = graph.ZERO) -> Value:
    """One of these values, boxed."""
    names = ", ".join(f"_{index}" for index in range(1 + len(values)))
    traits = {"call": f"runtime.choose({names})", "effect": "read", "native": "direct"}
    operands = [builder.item(position), *values]
    node = Node(OPS["host"], operands, [Value(OBJECT)], traits | {"relaxed": True})
    return builder.append(node).result


def references(state: State) -> Counter[Symbol]:
    """How many places that later code may read can refer to each virtual symbol's own object."""
    counts: Counter[Symbol] = Counter()
    pending = [s for frame in state.frames for s in frame.live_symbols()]
    pending += [s for h, c in state.heap.items() if not isinstance(h, Mutable) for s in c.values()]
    seen: set[Symbol] = set()
    while pending:
        symbol = pending.pop()
        if symbol.source or isinstance(symbol, Scalar):
            continue
        if isinstance(symbol, Virtual) and symbol.is_virtual:
            counts.update(set(forms_of(identity_of(symbol))))
        if symbol not in seen:
            seen.add(symbol)
            pending += _referents(state, symbol)
    return counts


def _referents(state: State, symbol: Symbol) -> Iterator[Symbol]:
    if isinstance(symbol, Compound):
        yield from symbol.parts
    elif isinstance(symbol, Variant):
        yield from symbol.alternatives.values()
    elif isinstance(symbol, Mutable):
        yield from (*state.heap.get(symbol, {}).values(), *symbol.references())


def shared_since(state: State, mark: int) -> list[Virtual]:
    """Those made since the mark that must be built before a join, which would make two of each."""
    built = built_in(state)
    return [
        root
        for root, count in references(state).items()
        if count > 1 and isinstance(root, Virtual) and root.is_virtual and root.serial > mark
        if UNWRITTEN in forms_of(built.get(root, UNWRITTEN))
    ]
