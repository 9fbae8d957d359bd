"""Legality: one iteration of a loop, in a form in which no iteration can tell when the others run.

What it computes is free of effects. Its writes to the arrays from before the loop are taken out, to
be made when nothing can fail any more, and what it would read back from them is forwarded.
"""

from __future__ import annotations

import itertools
from collections import Counter

from ...analysis.dependence import ArrayRef, Dependences, Footprint, Meeting
from ...ir.aliases import Aliases, base_of, reads, writes
from ...ir.builder import Builder
from ...ir.graph import Graph, Node, Value, make
from ...ir.layouts import dense_type, result_order
from ...ir.sizes import forget_forms
from ...ir.types import OBJECT, ScalarType
from ...ops import Kind
from ...records import field, frozen, record
from .rules import require


@frozen
class Place:
    """What an access touches. Two that are equal touch the same elements, in the same shape."""

    footprint: Footprint
    array: Value
    is_element: bool


Places = dict[tuple[Node, Value], Place]


@record
class Accumulator:
    """A float, or an array of them, to which each iteration adds a term."""

    term: Value
    step: Node  # the addition or the subtraction
    write: Node | None  # if it lives in memory, and is not carried


@record
class Iteration:
    dependences: Dependences
    nodes: list[Node]  # they write only to arrays that they make
    carried: list[tuple[Value, Value]]  # each parameter, and what is passed on for it
    writes: dict[Place, Node] = field(default_factory=dict)  # no two of which overlap
    accumulators: dict[Value, Accumulator] = field(default_factory=dict)
    late: list[Node] = field(default_factory=list)  # only what is passed on needs these
    written: set[Value] = field(default_factory=set)  # all the bases, its own too


def independent_iteration(loop: Node, aliases: Aliases) -> Iteration:
    """Of a loop of straight-line nodes, which it takes over. Raises `Unbatchable` if one iteration
    may depend on another."""
    assert loop.body
    (*nodes, jump), params = loop.body.nodes, loop.body.params[1:]
    require(all(param.type != OBJECT for param in params), "it carries an object")
    dependences = Dependences(loop, aliases)
    iteration = Iteration(dependences, nodes, list(zip(params, jump.args, strict=True)))
    iteration.written = {base_of(array) for node in nodes for array in writes(node)}
    outer = iteration.written - dependences.varying
    places = {
        (node, array): _place(dependences, node, array)
        for node in nodes
        for array in reads(node) + writes(node)
        if any(aliases.may_alias(array, other) for other in outer)
    }
    totals = _test_dependences(dependences, places)
    _find_accumulators(iteration, _defer_writes(iteration, places, totals))
    _defer_last_values(iteration)
    return iteration


def _place(dependences: Dependences, node: Node, array: Value) -> Place:
    is_element = node.name in ("load", "store")
    indices = node.args[len(node.args) - len(array.shape) :] if is_element else None
    return Place(dependences.footprint(array, indices), array, is_element)


def _test_dependences(dependences: Dependences, places: Places) -> set[Place]:
    """Gives the written places that are the same in every iteration, and so must be totals."""

    def is_fixed(place: Place) -> bool:
        forms = itertools.chain(*place.footprint.extents)
        return dependences.varying.isdisjoint(value for form in forms for value, _ in form.terms)

    written = {place for (node, array), place in places.items() if array in writes(node)}
    for place in written:
        is_plain = place.array.shape and place.footprint.base.array.layout.dense
        require(is_plain, "the elements that it writes may overlap")
        require(ArrayRef.of(place.array).base not in dependences.varying, "it writes to windows")
    totals = set(filter(is_fixed, written))
    for one, other in itertools.product(written, set(places.values())):
        found = dependences.between(one.footprint, other.footprint)
        is_apart = found.meeting is Meeting.NEVER or found.distance == 0
        require(is_apart or (one == other and one in totals), "iterations may meet")
    return totals


def _defer_writes(iteration: Iteration, places: Places, totals: set[Place]) -> dict[Value, Place]:
    """Gives the value that stands for each total at the start of an iteration."""
    nodes, builder = iteration.nodes, Builder()
    contents: dict[Place, Value] = {}
    initial: dict[Value, Place] = {}
    loaded: dict[Value, Value] = {}

    def content(node: Node, array: Value) -> Value:
        place = places.get((node, array))
        _require_whole(iteration, place)
        if place in totals and place not in contents:
            element = ScalarType(array.dtype)
            contents[place] = Value(
                element if place.is_element else dense_type(array.dtype, array.shape)
            )
            initial[contents[place]] = place
        return contents.get(place, array) if place else array

    for node in nodes:
        first, read = int(bool(writes(node))), reads(node)
        place = places.get((node, node.args[0])) if first else None
        operands = (content(node, x) if x in read else loaded.get(x, x) for x in node.args[first:])
        old, node.args = node.args, [*node.args[:first], *operands]
        require(not loaded.keys() & node.sizes(), "a size is read from what it writes")
        if node.name == "load" and node.args[0] is not old[0]:
            loaded[node.result] = node.args[0]
        elif place:
            _require_whole(iteration, place)
            if node.name == "assign":
                array, earlier = node.args[0], iteration.writes.get(place)
                if earlier and node.args[2:]:  # outside the mask, the source is what was written
                    require(not earlier.args[2:], "it writes under two masks")
                    del node.args[2:]
                type = dense_type(array.dtype, array.shape, result_order(array.shape, [array]))
                node.args[1] = builder.append(make("copy", node.args[1:2], type)).result
            contents[place], iteration.writes[place] = node.args[1], node
        else:
            builder.append(node)
    iteration.nodes = builder.region.nodes
    forget_forms(Graph(builder.region))
    iteration.carried = [(old, loaded.get(new, new)) for old, new in iteration.carried]
    require(len(initial) == len(totals), "every iteration writes to one place")
    return initial


def _require_whole(iteration: Iteration, place: Place | None) -> None:
    """Only all of a pending write can be forwarded or replaced."""
    for other in iteration.writes:
        if place and place != other:
            meeting = iteration.dependences.between(place.footprint, other.footprint).meeting
            require(meeting is Meeting.NEVER, "it accesses a part of what it has written")


def _find_accumulators(iteration: Iteration, in_memory: dict[Value, Place]) -> None:
    """A carried value that nothing reads only holds the last that was passed on for it."""
    passed = [new for old, new in iteration.carried if new is not old]
    nodes = [*iteration.nodes, *iteration.writes.values()]
    uses = Counter([*passed, *(value for node in nodes for value in node.args + node.sizes())])
    totals = [(old, new, None) for old, new in iteration.carried if uses[old]]
    written = ((old, iteration.writes.pop(place)) for old, place in in_memory.items())
    for old, new, write in [*totals, *((old, w.args[1], w) for old, w in written)]:
        chain = []
        if write and write.name == "assign":
            require(not write.args[2:], "a masked total")
            assert new.node
            chain, new = [new.node], new.node.args[0]
        step = new.made_by("add", "subtract")
        require(step and step in iteration.nodes and new.dtype.kind == "f", "a recurrence")
        assert step
        left, right = step.args[::-1] if step.name == "add" and step.args[1] is old else step.args
        chain.append(step)
        is_total = left is old and uses[old] == 1 and all(uses[n.result] == 1 for n in chain)
        require(is_total and new.shape == old.shape and (write or old.is_scalar), "a recurrence")
        iteration.nodes = [node for node in iteration.nodes if node not in chain]
        iteration.accumulators[old] = Accumulator(right, step, write)


def _defer_last_values(iteration: Iteration) -> None:
    """A look into a computed array would end its kernel, so what can wait comes after the writes.
    Usually nothing needs it in the end."""
    totals = iteration.accumulators.values()
    effects = [*iteration.writes.values(), *(total.write for total in totals if total.write)]
    needed = {total.term for total in totals}.union(*(node.args for node in effects))
    wanted, early = {new for _, new in iteration.carried}, []
    for node in reversed(iteration.nodes):
        looks = node.op.kind is Kind.VIEW or node.name == "load"
        if not looks or node.result in needed or base_of(node.args[0]) in iteration.written:
            early.append(node)
            needed.update(node.args)
        elif node.result in wanted:
            iteration.late.insert(0, node)
            wanted.update(node.args)
    iteration.nodes = early[::-1]
