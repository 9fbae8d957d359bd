"""Loop interchange, where a loop's only array work is one kernel whose elements are independent.

A few elements then go through many iterations in registers, and stop once an iteration has left
them as they were. The loop may also end early, as by `if not mask.any(): break`, provided that
nothing changes outside that mask.
"""

from __future__ import annotations

import functools
import itertools

from ... import cost, machine
from ...analysis.domain import Domain, loop_order
from ...exits import Cause, Settings
from ...ir.aliases import Aliases, reads, writes
from ...ir.graph import Graph, Node, Region, kernel_of, make
from ...ir.layouts import dense_type
from ...ir.types import real_dtype
from ...nest.ir import Access, Nest, Term
from ...nest.legality import WIDEST
from ...nest.lower import lower
from ...ops import Kind
from ...records import record, replace
from . import is_candidate, polls_first

_SHORTEST_ROW = 64
_SHORT_BODY = 16  # its steps wait for each other, unless it has more lanes
_AND, _NOT = ("logical_and", "bitwise_and"), ("logical_not", "invert")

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
    goes_on: Condition | None = None  # the loop ends in an iteration in which it holds nowhere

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
        decisive += [term for term in self.nest.terms if term.is_checked]
        decisive += self.goes_on[:1] if self.goes_on else ()
        if not conditions or not varying.isdisjoint(decisive):
            return None
        return list(dict.fromkeys(conditions)), compared


def is_guard(term: Term) -> bool:
    return bool(term.node and "guards" in term.node.attrs)


def _conditions_for_change(load: Term, term: Term) -> list[Condition] | None:
    """A term equals what was loaded wherever none of these holds."""
    name, operands = term.name, term.operands
    ways: list[tuple[Term, list[Condition]]] = []
    if term is load:
        return []
    if name == "copy":
        ways = [(operands[0], [])]
    elif name == "where":
        ways = [(operands[2], [(operands[0], True)]), (operands[1], [(operands[0], False)])]
    elif name in _AND and term.dtype.kind == "b":
        ways = [(operand, [(operand, True)]) for operand in operands]
    elif name == "add" and term.dtype.kind in "iu":
        step = operands[1]
        if step.name == "cast" and step.operands[0].dtype.kind == "b":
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


def only_kernel(loop: Node, nodes: list[Node], beside: str) -> tuple[Node, list[Node]] | None:
    """If a loop's nodes are one pointwise kernel, and otherwise just scalars and one more
    operation: the kernel and those others."""
    *body, jump = (node for node in nodes if not node.op.is_bookkeeping)
    kernels = [node for node in body if node.name == "kernel"]
    others = [node for node in body if node.name != "kernel"]
    if jump.target is not loop.body or len(kernels) != 1 or not _is_pointwise(kernels[0]):
        return None
    return (kernels[0], others) if all(_is_scalar(n) or n.name == beside for n in others) else None


def interchange_plan(loop: Node, aliases: Aliases) -> InterchangePlan | None:
    assert loop.body
    nodes, test = _without_early_exit(loop.body.nodes, aliases)
    if not (parts := only_kernel(loop, nodes, beside="empty")):
        return None
    kernel, scalars = parts[0], [node for node in parts[1] if node.name != "empty"]
    carried = zip(loop.body.params[1:], nodes[-1].args, strict=True)
    renewed = [(old, new) for old, new in carried if not old.is_scalar]
    replaced = {new: old for old, new in renewed if old.type == new.type}
    made = {node.result for node in nodes if node.name == "empty"}
    if len(replaced) != len(renewed) or not (
        replaced.keys() <= made if test else replaced.keys() == made
    ):
        return None
    nest = lower(kernel)
    kept = [s for s in nest.stores if s.access.array in replaced or s.access.array not in made]
    stores = {
        replace(s.access, array=replaced.get(s.access.array, s.access.array)): s.term for s in kept
    }
    varying = {*loop.body.params, *(value for node in loop.body.nodes for value in node.results)}
    written = [*(access.array for access in stores), *made]
    if (
        len(stores) != len(kept)
        or not varying.isdisjoint(nest.sizes)
        or any(access.array in made for access in nest.loads)
        or any(aliases.may_alias(a, b) for node in scalars for a in reads(node) for b in written)
    ):
        return None
    successors = {t: stores[t.source] for t in nest.terms if t.source in stores}
    inputs = [term for term in nest.terms if term.source in varying]
    masks = {store.access: store.mask for store in nest.stores if store.mask}
    plan = InterchangePlan(
        kernel, nest, scalars, stores, masks, successors, inputs, int(bool(replaced))
    )
    return _with_early_exit(plan, *test) if test else plan


def _without_early_exit(
    nodes: list[Node], aliases: Aliases
) -> tuple[list[Node], tuple[Node, bool] | None]:
    """A loop's nodes as they would be without `if not m.any(): break` or `if m.all(): break`, with
    the kernels on either side as one. That kernel copies `m` instead, which is given with the value
    of it that lets the loop go on."""
    branches, kernels = ([n for n in nodes if n.name == name] for name in ("if", "kernel"))
    if len(branches) != 1 or len(kernels) not in (1, 2):
        return nodes, None
    if any("in_place" in kernel.attrs for kernel in kernels):
        return nodes, None
    (branch,), bodies = branches, [kernel.body.nodes for kernel in kernels if kernel.body]
    negation = branch.args[0].made_by(*_NOT)
    load = (negation or branch).args[0].made_by("load")
    outputs = {n.args[0]: n for body in bodies for n in body if "output" in n.attrs}
    output = outputs.get(load.args[0]) if load else None
    test = output and output.args[1].made_by("any" if negation else "all")
    if not (load and output and test) or test.result.shape or _stays(branch, nodes[-1].target):
        return nodes, None
    dropped = [node for node in (branch, negation, load, load.args[0].node, output, test) if node]
    values = {value for node in dropped for value in node.results}
    (mask,) = test.args
    marker = make("copy", [mask], dense_type(mask.dtype, mask.shape, loop_order(mask)))
    members = [marker if node is test else node for body in bodies for node in body]
    members = [node for node in members if node not in dropped]
    rest = [kernel_of(members) if node is kernels[0] else node for node in nodes]
    rest = [node for node in rest if node not in dropped and node not in kernels]
    work = [node for node in rest + members if not node.op.is_bookkeeping]
    if (
        any(values.intersection(node.args) for node in work)
        or not Domain.of(members)
        or any(_conflict(a, b, aliases) for a, b in itertools.permutations(bodies, 2))
    ):
        return nodes, None
    return rest, (marker, test.name == "any")


def _stays(branch: Node, body: Region | None) -> bool:
    return bool(branch.body and any(node.target is body for node in branch.body.walk()))


def _conflict(writers: list[Node], others: list[Node], aliases: Aliases) -> bool:
    """Whether one kernel may write an element that another accesses in a different place."""
    written = [array for node in writers for array in writes(node)]
    accessed = [array for node in others for array in reads(node) + writes(node)]
    return any(a is not b and aliases.may_alias(a, b) for a in written for b in accessed)


def _with_early_exit(plan: InterchangePlan, copy: Node, holds: bool) -> InterchangePlan | None:
    """Where the loop would not go on, an iteration must change nothing. Then no vector is harmed
    by running on, and the loop ends where the last of them stops."""
    (mask,) = (term for term in plan.nest.terms if term.node is copy)
    plan.goes_on = mask, holds
    rule, loaded = plan.stopping_rule(), {load.source for load in plan.successors}
    is_idle = rule and not rule[1] and all(_implies(each, (mask, holds)) for each in rule[0])
    return plan if is_idle and loaded == plan.stores.keys() else None


def _implies(condition: Condition, other: Condition) -> bool:
    (term, holds), (other_term, other_holds) = condition, other
    if other_term.name in ("copy", *_NOT):
        return _implies(
            condition, (other_term.operands[0], other_holds == (other_term.name == "copy"))
        )
    if term.name in ("copy", *_NOT):
        return _implies((term.operands[0], holds == (term.name == "copy")), other)
    parts = term.operands if holds and term.name in _AND else ()
    return condition == other or any(_implies((part, True), other) for part in parts)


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
