"""Finds the user's loops whose only array work is one kernel in which no element needs another.

The loop and the kernel can then change places: a few elements go through many passes in registers,
and stop once a pass has left them as they were.
"""

from __future__ import annotations

from ...analysis.domain import iterated_shape
from ...ir.aliases import Aliases, reads
from ...ir.graph import Node
from ...ir.sizes import most_elements
from ...nest.ir import Access, Nest, Term
from ...nest.lower import lower
from ...ops import Kind
from ...records import record, replace

_FEWEST_PASSES = 8
_SHORTEST_ROW = 64
_WORTH_COMPILING = 2**17  # elements, over all passes
_WITHOUT_WORK = ("checkpoint", "item", "poll", "release", "empty", "kernel")

Condition = tuple[Term, bool]  # a mask, and the value of it that is meant


@record
class Repetition:
    kernel: Node
    nest: Nest
    scalars: list[Node]  # the rest of a pass
    stores: dict[Access, Term]  # a new array for the next pass takes the place of the last
    masks: dict[Access, Term]  # of the stores that have one
    successors: dict[Term, Term]  # of each load from those places: what the next pass finds
    inputs: list[Term]  # the scalars that differ from pass to pass
    first_pass: int  # from here on, nothing else refers to an array that the loop carries

    def stopping_rule(self) -> tuple[list[Condition], list[Term]] | None:
        """If no condition holds in a pass and these loads keep their bits, every later pass does
        the same as that one. None if no mask makes that likely."""
        conditions: list[Condition] = []
        compared: list[Term] = []
        for load, successor in self.successors.items():
            found = _conditions_for_change(load, successor)
            conditions += found or []
            compared += [load] * (found is None)
        idle = {mask for mask, holds in conditions if holds}
        varying = set(self.inputs)
        for term in self.nest.terms:
            is_idle = is_guard(term) and term.operands[0] in idle
            if not (is_idle or varying.isdisjoint(term.operands)):
                varying.add(term)
        loaded = {load.source for load in self.successors}
        decisive = [mask for mask, _ in conditions] + [self.successors[x] for x in compared]
        decisive += [term for access, term in self.stores.items() if access not in loaded]
        decisive += [term for term in self.nest.terms if term.node and "errors" in term.node.attrs]
        if not conditions or not varying.isdisjoint(decisive):
            return None
        return list(dict.fromkeys(conditions)), compared


def is_guard(term: Term) -> bool:
    return bool(term.node and "guards" in term.node.attrs)


def _conditions_for_change(load: Term, term: Term) -> list[Condition] | None:
    """A term equals what was loaded wherever none of these holds."""
    name, operands = term.node and term.node.name, term.operands
    ways: list[tuple[Term, list[Condition]]] = []
    if term is load:
        return []
    if name == "copy":
        ways = [(operands[0], [])]
    elif name == "where":
        ways = [(operands[2], [(operands[0], True)]), (operands[1], [(operands[0], False)])]
    elif name == "add" and term.dtype.kind in "iu":
        step = operands[1]
        if step.node and step.node.name == "cast" and step.operands[0].dtype.kind == "b":
            ways = [(operands[0], [(step.operands[0], True)])]
    for operand, conditions in ways:
        if (earlier := _conditions_for_change(load, operand)) is not None:
            return earlier + conditions
    return None


def repetition(loop: Node, aliases: Aliases) -> Repetition | None:
    assert loop.body
    *body, jump = loop.body.nodes
    kernels = [node for node in body if node.name == "kernel"]
    scalars = [node for node in body if node.name not in _WITHOUT_WORK]
    if jump.target is not loop.body or len(kernels) != 1 or not all(map(is_scalar, scalars)):
        return None
    (kernel,), passes = kernels, loop.args[0].high
    assert kernel.body
    elements = most_elements(iterated_shape(kernel.body.nodes[0]))
    if passes < _FEWEST_PASSES or passes * elements < _WORTH_COMPILING:
        return None
    if kernel.can_fail or not all(map(is_pointwise, kernel.body.nodes)):
        return None
    carried = zip(loop.body.params[1:], jump.args, strict=True)
    renewed = [(old, new) for old, new in carried if not old.is_scalar]
    replaced = {new: old for old, new in renewed if old.type == new.type}
    made = {node.result for node in body if node.name == "empty"}
    if len(replaced) != len(renewed) or replaced.keys() != made:
        return None
    nest = lower(kernel)
    stores = {
        replace(
            store.access, array=replaced.get(store.access.array, store.access.array)
        ): store.term
        for store in nest.stores
    }
    varying = {*loop.body.params, *(value for node in body for value in node.results)}
    sizes = [size for sizes in nest.loops for size in sizes]
    written = [access.array for access in stores]
    if (
        len(stores) != len(nest.stores)
        or most_elements(nest.loops[-1]) < _SHORTEST_ROW
        or not varying.isdisjoint(sizes)
        or any(
            aliases.may_alias(a, b) for n in scalars for a in reads(n) for b in [*written, *made]
        )
    ):
        return None
    successors = {t: stores[t.source] for t in nest.terms if t.source in stores}
    inputs = [term for term in nest.terms if term.source in varying]
    masks = {store.access: store.mask for store in nest.stores if store.mask}
    return Repetition(kernel, nest, scalars, stores, masks, successors, inputs, int(bool(made)))


def is_scalar(node: Node) -> bool:
    return node.op.kind is Kind.ELEMENTWISE or node.name in ("load", "check", "disjoint")


def is_pointwise(member: Node) -> bool:
    is_plain = member.op.kind is Kind.ELEMENTWISE and not member.table and member.name != "iota"
    return is_plain or member.name == "assign"
