"""Loop interchange, where a loop's only array work is one kernel whose elements are independent.

A few elements then go through many iterations in registers, and stop once an iteration has left
them as they were.
"""

from __future__ import annotations

import functools

from ... import cost, machine
from ...exits import Cause, Settings
from ...ir.aliases import Aliases, reads
from ...ir.graph import Graph, Node
from ...ir.types import real_dtype
from ...nest.ir import Access, Nest, Term
from ...nest.legality import WIDEST
from ...nest.lower import lower
from ...ops import Kind
from ...records import record, replace
from . import is_candidate, polls_first

_SHORTEST_ROW = 64
_SHORT_BODY = 16  # its steps wait for each other, unless it has more lanes

Condition = tuple[Term, bool]  # a mask, and the value of it that is meant


@record
class InterchangePlan:
    kernel: Node
    nest: Nest
    scalars: list[Node]  # the rest of an iteration
    stores: dict[Access, Term]  # a new array for the next iteration takes the place of the last
    masks: dict[Access, Term]  # of the stores that have one
    successors: dict[Term, Term]  # of each load from those places: what the next iteration finds
    inputs: list[Term]  # the scalars that differ from one iteration to the next
    first_iteration: int  # from here on, nothing else refers to an array that the loop carries

    def stopping_rule(self) -> tuple[list[Condition], list[Term]] | None:
        """If no condition holds in an iteration and these loads keep their bits, every later
        iteration does the same as that one. None if no mask makes that likely."""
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
        decisive += [term for term in self.nest.terms if term.is_watched]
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


def interchange_loops(graph: Graph, settings: Settings) -> None:
    aliases = functools.cache(lambda: Aliases(graph))
    for loop in () if Cause.FINITE in settings.refuted else filter(is_candidate, graph.walk()):
        if polls_first(loop) and (plan := interchange_plan(loop, aliases())):
            nest = plan.nest
            work = loop.args[0].high * nest.most_elements
            if work >= 2 * cost.WORTH_A_FAST_PATH and nest.most(-1) >= _SHORTEST_ROW:
                itemsize = max(real_dtype(term.dtype).itemsize for term in nest.terms)
                registers = 4 if sum(term.cost for term in nest.terms) < _SHORT_BODY else 2
                loop.attrs["interchange"] = min(
                    registers * machine.vector_bytes() // itemsize, WIDEST
                )


def only_kernel(loop: Node, beside: str) -> tuple[Node, list[Node]] | None:
    """Of a loop that has no branch, one pointwise kernel, and otherwise just scalars and one more
    operation: the kernel and those others."""
    assert loop.body
    *body, jump = (node for node in loop.body.nodes if not node.op.is_bookkeeping)
    kernels = [node for node in body if node.name == "kernel"]
    others = [node for node in body if node.name != "kernel"]
    if jump.target is not loop.body or len(kernels) != 1 or not _is_pointwise(kernels[0]):
        return None
    return (kernels[0], others) if all(_is_scalar(n) or n.name == beside for n in others) else None


def interchange_plan(loop: Node, aliases: Aliases) -> InterchangePlan | None:
    if not (loop.body and (parts := only_kernel(loop, beside="empty"))):
        return None
    (*body, jump), kernel = loop.body.nodes, parts[0]
    scalars = [node for node in parts[1] if node.name != "empty"]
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
    written = [access.array for access in stores]
    if (
        len(stores) != len(nest.stores)
        or not varying.isdisjoint(nest.sizes)
        or any(
            aliases.may_alias(a, b) for n in scalars for a in reads(n) for b in [*written, *made]
        )
    ):
        return None
    successors = {t: stores[t.source] for t in nest.terms if t.source in stores}
    inputs = [term for term in nest.terms if term.source in varying]
    masks = {store.access: store.mask for store in nest.stores if store.mask}
    return InterchangePlan(
        kernel, nest, scalars, stores, masks, successors, inputs, int(bool(made))
    )


def _is_scalar(node: Node) -> bool:
    return node.op.kind is Kind.ELEMENTWISE or node.name in ("load", "check", "disjoint")


def _is_pointwise(kernel: Node) -> bool:
    """Whether no element needs another, or its own position, and none can fail."""
    assert kernel.body
    return not (kernel.can_fail or "in_place" in kernel.attrs) and all(
        (node.op.kind is Kind.ELEMENTWISE and not node.table and node.name != "iota")
        or node.name == "assign"
        for node in kernel.body.nodes
    )
