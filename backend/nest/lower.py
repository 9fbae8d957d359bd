"""Lowers a kernel's nodes to a nest."""

from __future__ import annotations

from ..analysis.domain import Domain, iterated_shape
from ..ir.graph import ZERO, Node, Value, make
from ..ir.layouts import dense_type
from ..ir.types import BOOL, INT64
from ..ops import Kind
from ..records import replace
from .ir import Access, Append, Counter, Nest, Scatter, Store, Term
from .phases import with_phases


def lower(kernel: Node) -> Nest:
    assert kernel.body
    domain = Domain.of(kernel.body.nodes)
    assert domain, "fusion made a kernel whose members share no domain"
    nest = _Lowering(domain).nest()
    nest.in_place = kernel.attrs.get("in_place", "")
    return with_phases(nest)


class _Lowering:
    def __init__(self, domain: Domain) -> None:
        self.domain, self.runs = domain, domain.runs()
        self.terms: list[Term] = []
        # What a value or a place holds now: a store is forwarded to the loads that follow it.
        self.current: dict[Value | Access | Counter, Term] = {}
        self.waiting: dict[Value, tuple[Term, ...]] = {}  # the operands of what needs its output
        self.stores: dict[Access, Store] = {}
        self.serial_stores: list[Scatter | Append] = []

    def nest(self) -> Nest:
        domain = self.domain
        for node in domain.nodes:
            if node.name == "assign":
                self.assign(node)
            elif node.name == "iota":
                self.current[node.result] = self.counter(node, node.attrs["axis"])
            elif node.name == "rolled":
                self.current[node.result] = self.rolled(node)
            elif node.name == "scatter":
                self.scatter(node)
            elif domain.accumulates(node.result) or node.op.kind is Kind.FILTER:
                self.waiting[node.result] = self.operands(node)
            elif node.is_in_order:
                self.current[node.result] = self.in_order(node)
            else:
                self.current[node.result] = self.apply(node, self.operands(node))
        return Nest(
            [tuple(domain.shape[axis] for axis in run) for run in self.runs],
            [any(axis in domain.reduced for axis in run) for run in self.runs],
            self.terms,
            list(self.stores.values()),
            self.serial_stores,
        )

    def operands(self, node: Node) -> tuple[Term, ...]:
        return tuple(self.read(node, arg) for arg in node.aligned_args)

    def counter(self, node: Node, axis: int) -> Term:
        if [axis] not in self.runs:  # the axis has one element
            return self.read(node, ZERO)
        counter = Counter(self.runs.index([axis]))
        if counter not in self.current:
            per_row = counter.loop < len(self.runs) - 1
            self.current[counter] = self.add(Term(INT64, counter, per_row=per_row))
        return self.current[counter]

    def rolled(self, node: Node) -> Term:
        """A gather, whose indices are no values of the graph's and so can never need memory."""
        table, *shifts = node.args
        type, indices = replace(node.result.array, dtype=INT64), []
        for axis, (shift, size) in enumerate(zip(shifts, table.shape, strict=True)):
            index = self.counter(node, axis)
            if shift != ZERO:
                turn = make("wrap_index", [Value(type), shift, size], type)
                index = self.apply(turn, (index, self.read(node, shift), self.read(node, size)))
            indices.append(index)
        gather = make("gather", [table, *(Value(type) for _ in indices)], node.result.type)
        return self.apply(gather, tuple(indices))

    def in_order(self, node: Node) -> Term:
        """Running totals. A reduction's result is the last of them."""
        term = self.read(node, node.args[0])
        if self.domain.scans_in_memory(node):
            return self.accumulate(node, self.access(node, node.args[1]), term)
        totals = self.add(Term(term.dtype, node, (term,), phase=term.phase))
        return totals if node.op.kind is Kind.SCAN else self.apply(node, (totals,))

    def accumulate(self, node: Node, access: Access, term: Term) -> Term:
        total = self.apply(node, (self.add(Term(term.dtype, access)), term))
        self.stores[access] = Store(access, total)
        return total

    def scatter(self, node: Node) -> None:
        (array, values, *_), (term, *indices) = node.args, self.operands(node)
        if name := node.attrs.get("combine"):
            old = make("gather", [array, *node.args[2:]], values.type)
            new = make(name, [old.result, values], values.type, **node.attrs)
            new.origins = node.origins
            term = self.apply(new, (self.apply(old, tuple(indices)), term))
        self.serial_stores.append(Scatter(array, (term, *indices), rereads=bool(name)))

    def add(self, term: Term) -> Term:
        self.terms.append(term)
        return term

    def apply(self, node: Node, operands: tuple[Term, ...]) -> Term:
        ends_row = node.op.kind is Kind.REDUCTION and not self.domain.accumulates(node.result)
        per_row = ends_row or iterated_shape(node) != self.domain.shape
        # An empty row must have no error, and read nothing.
        is_harmless = not ("errors" in node.attrs or node.can_fail or node.table)
        if is_harmless and node.op.kind is Kind.ELEMENTWISE:
            per_row = per_row or all(operand.per_row for operand in operands)
        phase = max(operand.phase for operand in operands) + ends_row
        return self.add(Term(node.result.dtype, node, operands, per_row, phase))

    def access(self, node: Node, array: Value) -> Access:
        axes = self.domain.array_axes(node, array)
        return Access(array, tuple(axes.get(run[-1]) if run else None for run in self.runs))

    def read(self, node: Node, value: Value) -> Term:
        is_loaded = value.is_array and value not in self.domain.axes
        place = self.access(node, value) if is_loaded else value
        if place not in self.current:
            per_row = not isinstance(place, Access) or place.axes[-1] is None
            self.current[place] = self.add(Term(value.dtype, place, per_row=per_row))
        return self.current[place]

    def assign(self, node: Node) -> None:
        destination, source, *_ = node.args
        if source in self.waiting and source.made_by("compress"):
            self.serial_stores.append(Append(destination, self.waiting[source]))
        elif source in self.waiting:
            assert source.node
            access, (term,) = self.access(node, destination), self.waiting[source]
            self.accumulate(source.node, access, term)
        elif destination in self.domain.axes:
            self.current[destination] = self.read(node, source)
        else:
            access = self.access(node, destination)
            self.stores[access] = Store(access, self.read(node, source), self.mask(node, access))
            self.current[access] = self.stores[access].term

    def mask(self, node: Node, access: Access) -> Term | None:
        """Where this assignment or an earlier one has written, if that is not everywhere."""
        earlier = self.stores.get(access)
        if not node.args[2:] or (earlier and not earlier.mask):
            return None
        self.read(node, node.args[0])  # what it holds is needed, so it is no room for scratch
        mask = self.read(node, node.args[2])
        if not (earlier and earlier.mask) or earlier.mask is mask:
            return mask
        type = dense_type(BOOL, self.domain.shape)
        either = make("logical_or", [Value(type), Value(type)], type)
        return self.apply(either, (earlier.mask, mask))
