"""Moves invariant work, bounds checks and polls out of counted loops."""

from __future__ import annotations

import contextlib

import numpy as np

from .. import cost
from ..exits import Cause, Settings
from ..ir.aliases import Aliases, base_of, reads, writes
from ..ir.builder import AlwaysFails, Builder, is_shareable
from ..ir.graph import MAX_SIZE, ZERO, Graph, Node, Region, Value
from ..ir.sizes import forget_forms, linear_form
from ..ir.types import INT64
from ..ops import Kind
from .partition import static_size
from .simplify import Users, is_only_read

_ORDERINGS = ("less", "less_equal", "greater", "greater_equal")
_SMALL_ARRAY = 2**16  # elements
_UNPOLLED_NODES = 2**22  # a few milliseconds


def hoist(graph: Graph, settings: Settings) -> None:
    forget_forms(graph)
    aliases, users = Aliases(graph), graph.users()
    for region in reversed(list(graph.body.regions())):
        if any(node.name == "for" for node in region.nodes):
            nodes, region.nodes = region.nodes, []
            for node in nodes:
                if node.name == "for":
                    _Hoister(node, Builder(region), settings).run(aliases, users)
                region.nodes.append(node)


class _Hoister:
    def __init__(self, loop: Node, before: Builder, settings: Settings) -> None:
        assert loop.body
        self.body, self.count, self.before, self.settings = (
            loop.body,
            loop.args[0],
            before,
            settings,
        )
        self.index, self.moved_checks = self.body.params[0], False
        self.varying = {v for n in self.body.nodes for v in n.results} | set(self.body.params)
        self.varying |= {size for value in self.varying for size in value.bound_sizes()}

    def run(self, aliases: Aliases, users: Users) -> None:
        speculating = Cause.HOISTED not in self.settings.refuted
        kept = []
        for node in self.body.nodes:
            if (
                is_shareable(node)
                and not node.can_fail
                and "errors" not in node.attrs
                and self.is_invariant(node)
                and _cannot_trap(node)
            ):
                self.move(node)
            elif not (speculating and node.name == "check" and self.hoist_check(node)):
                kept.append(node)
            # Past a way out of the iteration, a check may guard what is never reached.
            speculating = speculating and not (node.body and may_leave(node.body))
        self.body.nodes = kept
        # A hoisted check passes when the loop is empty, and then vouches for no shape or index.
        is_sound = self.count.low > 0 or not self.moved_checks
        if is_sound and not any(node.body and may_leave(node.body) for node in kept):
            self.hoist_arrays(aliases, users)

    def is_invariant(self, node: Node) -> bool:
        return self.varying.isdisjoint(node.args + node.sizes())

    def move(self, node: Node) -> None:
        self.before.region.nodes.append(node)
        self.varying.difference_update(node.results)

    def hoist_check(self, check: Node) -> bool:
        """An ordering of affine forms holds in every iteration if it does in the first and the
        last. So does an unsigned one against a size, which says that the index is in range."""
        (condition,) = check.args
        before, ordering = self.before, condition.made_by(*_ORDERINGS)
        if condition not in self.varying:
            holds = condition
        elif ordering and all(self.is_linear(_signed(arg)) for arg in ordering.args):
            dtype = ordering.args[0].dtype
            if dtype != self.index.dtype and (
                ordering.name != "less" or not self.is_size(ordering.args[1])
            ):
                return False
            tests = []
            for end in (ZERO, before.subtract(self.count, 1)):
                sides = (
                    before.scalar("cast", self.at(_signed(a), end), dtype=dtype)
                    for a in ordering.args
                )
                tests.append(before.test(ordering.name, *sides))
            holds = before.all(*tests)
        else:
            return False
        with contextlib.suppress(AlwaysFails):
            is_empty = before.test("equal", self.count, 0)
            before.check(before.any(is_empty, holds), speculation=Cause.HOISTED.name)
            self.moved_checks = True
            return True
        return False

    def is_size(self, value: Value) -> bool:
        return value not in self.varying and value.high <= MAX_SIZE

    def is_linear(self, value: Value) -> bool:
        if value not in self.varying:
            return value.dtype.kind in "iu"
        terms = linear_form(value).terms
        return value.dtype == self.index.dtype and all(
            # Only unit steps: a longer one might wrap all the way round between the two ends.
            abs(factor) == 1 if term is self.index else term not in self.varying
            for term, factor in terms
        )

    def at(self, value: Value, index: Value) -> Value:
        """A linear value in the iteration with this index."""
        if value not in self.varying:
            return value
        form = linear_form(value)
        total = self.before.add(form.offset, 0)
        for term, factor in sorted(form.terms, key=lambda item: item[0].serial):
            product = self.before.multiply(index if term is self.index else term, factor)
            total = self.before.add(total, product)
        return total

    def hoist_arrays(self, aliases: Aliases, users: Users) -> None:
        """Costly array work moves, with what it is computed from. It may not warn once for all
        iterations, so it is checked instead."""
        written = {base_of(array) for node in self.body.walk() for array in writes(node)}
        candidates: dict[Value, Node] = {}
        for node in self.body.nodes:
            if node.name == "check":
                break  # it may be what makes later shapes agree
            if not (node.is_array_operation and node.results) or node.rejects_operands:
                continue
            operands = [arg for arg in node.args + node.sizes() if arg not in candidates]
            if (
                self.varying.isdisjoint(operands)
                and not any(aliases.may_alias(a, b) for a in reads(node) for b in written)
                and (not node.result.is_array or is_only_read(node.result, users))
                and ("errors" not in node.attrs or Cause.FINITE not in self.settings.refuted)
            ):
                candidates[node.result] = node
        chosen: set[Value] = set()
        for value, node in reversed(candidates.items()):
            if value in chosen or node.op.kind is Kind.REDUCTION or node.op.cost >= cost.RELOAD:
                chosen.update([value, *(arg for arg in node.args if arg in candidates)])
        if self.count.low <= 0 and any(_outgrows_operands(candidates[v]) for v in chosen):
            # An empty loop must not ask for memory that plain execution never needs.
            if Cause.HOISTED in self.settings.refuted or self.count.high <= 0:
                return
            has_passes = self.before.test("greater", self.count, 0)
            self.before.check(has_passes, speculation=Cause.HOISTED.name)
        self.body.nodes = [node for node in self.body.nodes if chosen.isdisjoint(node.results)]
        for value, node in candidates.items():
            if value in chosen:
                node.fail_on_errors()
                self.move(node)


def _outgrows_operands(node: Node) -> bool:
    if node.op.kind is Kind.REDUCTION or (static_size(node) or MAX_SIZE) <= _SMALL_ARRAY:
        return False
    return all(arg.shape != node.result.shape for arg in node.args)


def _signed(value: Value) -> Value:
    """The int64 that a uint64 was cast from, or else the value itself."""
    cast = value.made_by("cast")
    is_recast = cast and (cast.args[0].dtype, value.dtype) == (INT64, np.dtype(np.uint64))
    return cast.args[0] if cast and is_recast else value


def _cannot_trap(node: Node) -> bool:
    """A divisor's interval may hold only inside the loop."""
    return not node.op.fails or node.args[-1].known is not None


def may_leave(region: Region) -> bool:
    inner = set(region.regions())
    return any(n.name == "exit" or (n.target and n.target not in inner) for n in region.walk())


def remove_needless_polls(graph: Graph) -> None:
    """A loop that is known to be short leaves polling to the loops around it."""

    def cost(node: Node) -> float:
        if node.body:
            inner = sum(map(cost, node.body.nodes))
            total = inner * (node.args[0].high if node.name == "for" else 1)
            if node.name == "for" and total <= _UNPOLLED_NODES:
                node.body.nodes = [member for member in node.body.nodes if member.name != "poll"]
            return 2 * _UNPOLLED_NODES if node.name == "while" else total
        if node.is_array_operation:
            return node.op.cost * (static_size(node) or _UNPOLLED_NODES) + 1
        is_unbounded = node.name == "host" and node.attrs.get("native") != "direct"
        return _UNPOLLED_NODES if is_unbounded else node.op.cost

    for node in graph.body.nodes:
        cost(node)
