"""Legality: one iteration of a loop, in a form in which no iteration can tell when the others run.

What it computes is free of effects. Its writes to the arrays from before the loop are taken out, to
be made when nothing can fail any more, and what it would read back from them is forwarded.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence

from ...ir.aliases import Aliases, base_of, reads, writes
from ...ir.builder import Builder
from ...ir.graph import Graph, Node, Value, make
from ...ir.layouts import dense_type, result_order
from ...ir.sizes import Affine, forget_forms, linear_form
from ...ir.types import OBJECT, ScalarType
from ...ops import Kind
from ...records import field, frozen, record
from .rules import require

Extent = tuple[Affine, Affine]  # the least and the greatest index on one axis


@frozen
class Place:
    """The elements that an access touches, and the shape that it sees them in."""

    base: Value
    extents: tuple[Extent, ...]
    axes: tuple[tuple[int | None, int], ...]
    shape: tuple[Value, ...]

    @classmethod
    def of(cls, node: Node, array: Value) -> Place:
        def number(offset: int) -> Affine:
            return Affine(frozenset(), offset)

        rank, view = len(array.shape), array.made_by("view")
        is_element = node.name in ("load", "store")
        if is_element:
            own = [(linear_form(index),) * 2 for index in node.args[len(node.args) - rank :]]
        else:
            own = [(number(0), linear_form(size).plus(number(-1))) for size in array.shape]
        starts = map(linear_form, view.args[1:]) if view else [number(0)] * rank
        axes = view.attrs["axes"] if view else tuple((axis, 1) for axis in range(rank))
        extents = []
        for start, (axis, step) in zip(starts, axes, strict=True):
            ends = (number(0),) * 2 if axis is None else own[axis]
            first, last = (start.plus(end.scaled(step)) for end in ends)
            extents.append((first, last) if step > 0 else (last, first))
        seen = ((), ()) if is_element else (axes, array.shape)
        return cls(view.args[0] if view else array, tuple(extents), *seen)

    def is_apart_from(self, other: Place) -> bool:
        """In one and the same iteration."""
        pairs = zip(self.extents, other.extents, strict=True)
        return any(min(_overlaps(*pair)) < 0 for pair in pairs)


def _overlaps(one: Extent, other: Extent) -> list[int]:
    """How far each extent may reach past the start of the other."""
    return [a[1].plus(b[0].scaled(-1)).interval()[1] for a, b in ((one, other), (other, one))]


@record
class Accumulator:
    """A float, or an array of them, to which each iteration adds a term."""

    term: Value
    step: Node  # the addition or the subtraction
    write: Node | None  # if it lives in memory, and is not carried


@record
class Iteration:
    index: Value
    nodes: list[Node]  # they write only to arrays that they make
    carried: list[tuple[Value, Value]]  # each parameter, and what is passed on for it
    writes: dict[Place, Node] = field(default_factory=dict)  # no two of which overlap
    accumulators: dict[Value, Accumulator] = field(default_factory=dict)
    late: list[Node] = field(default_factory=list)  # only what is passed on needs these
    written: set[Value] = field(default_factory=set)  # all the bases, its own too

    def step(self, form: Affine) -> int:
        return dict(form.terms).get(self.index, 0)


def independent_iteration(
    index: Value, nodes: list[Node], carried: list[tuple[Value, Value]], aliases: Aliases
) -> Iteration:
    """Of straight-line nodes. Raises `Unbatchable` if an iteration may depend on another."""
    require(all(old.type != OBJECT for old, _ in carried), "it carries an object")
    iteration = Iteration(index, nodes, carried)
    iteration.written = {base_of(array) for node in nodes for array in writes(node)}
    own = {value for node in nodes for value in node.results}
    places = _places(nodes, iteration.written - own, aliases)
    totals = _test_dependences(iteration, places, own | {old for old, _ in carried}, aliases)
    _find_accumulators(iteration, _defer_writes(iteration, places, totals))
    _defer_last_values(iteration)
    return iteration


Places = dict[tuple[Node, Value], Place]


def _places(nodes: Sequence[Node], written: set[Value], aliases: Aliases) -> Places:
    """Of every access that may touch one of these arrays."""
    return {
        (node, array): Place.of(node, array)
        for node in nodes
        for array in reads(node) + writes(node)
        if any(aliases.may_alias(array, other) for other in written)
    }


def _test_dependences(
    iteration: Iteration, places: Places, varying: set[Value], aliases: Aliases
) -> set[Place]:
    """Gives the written places that are the same in every iteration, and so must be totals."""

    def is_affine(*extents: Extent) -> bool:
        forms = [form for extent in extents for form in extent]
        is_known = all(value not in varying for form in forms for value, _ in form.terms)
        return is_known and len(set(map(iteration.step, forms))) == 1

    def never_meet(one: Extent, other: Extent) -> bool:
        step, overlaps = abs(iteration.step(one[0])), _overlaps(one, other)
        return is_affine(one, other) and (max(overlaps) < step if step else min(overlaps) < 0)

    written = {place for (node, array), place in places.items() if array in writes(node)}
    totals = {
        place
        for place in written
        if all(is_affine(extent) and not iteration.step(extent[0]) for extent in place.extents)
    }
    for place in written:
        is_plain = place.base not in varying and place.base.array.layout.dense
        require(is_plain and place.extents, "the elements that it writes may overlap")
    for one, other in itertools.product(written, set(places.values())):
        if one.base is not other.base:
            require(not aliases.may_alias(one.base, other.base), "two arrays may overlap")
        elif not (one == other and one in totals):
            require(any(map(never_meet, one.extents, other.extents)), "iterations may meet")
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
            type = dense_type(array.dtype, place.shape) if place.axes else ScalarType(array.dtype)
            contents[place] = Value(type)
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
                require(array.shape, "it writes to an array without axes")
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
    for other in iteration.writes if place else ():
        assert place
        is_apart = other.base is not place.base or place.is_apart_from(other)
        require(place == other or is_apart, "it accesses a part of what it has written")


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
