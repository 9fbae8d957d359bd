"""Lowers a kernel's nodes to a nest."""

from __future__ import annotations

from ..ir.graph import ZERO, Node, Value
from ..ops import Kind
from .domain import Domain, iterated_shape
from .nest import Access, Counter, Nest, Store, Term
from .schedule import schedule


def lower(kernel: Node) -> Nest:
    assert kernel.body
    domain = Domain.of(kernel.body.nodes)
    assert domain, "fusion made a kernel whose members share no domain"
    nest = _Lowering(domain).nest()
    schedule(nest)
    return nest


class _Lowering:
    def __init__(self, domain: Domain) -> None:
        self.domain, self.runs = domain, domain.runs()
        self.terms: list[Term] = []
        # What a value or a place holds now: a store is forwarded to the loads that follow it.
        self.current: dict[Value | Access | Counter, Term] = {}
        self.stores: dict[Access, Term] = {}

    def nest(self) -> Nest:
        domain = self.domain
        for node in domain.nodes:
            if node.name == "assign":
                self.assign(node)
            elif node.name == "iota":
                self.current[node.result] = self.counter(node)
            elif not domain.accumulates(node.result):
                self.current[node.result] = self.apply(node, self.operands(node))
            else:
                self.current[node.result] = self.read(node, node.args[0])
        return Nest(
            [tuple(domain.shape[axis] for axis in run) for run in self.runs],
            [any(axis in domain.reduced for axis in run) for run in self.runs],
            self.terms,
            [Store(access, term) for access, term in self.stores.items()],
        )

    def operands(self, node: Node) -> tuple[Term, ...]:
        return tuple(self.read(node, arg) for arg in node.aligned_args)

    def counter(self, iota: Node) -> Term:
        if [iota.attrs["axis"]] not in self.runs:  # the axis has one element
            return self.read(iota, ZERO)
        counter = Counter(self.runs.index([iota.attrs["axis"]]))
        if counter not in self.current:
            per_row = counter.loop < len(self.runs) - 1
            self.current[counter] = self.add(Term(iota.result.dtype, counter, per_row=per_row))
        return self.current[counter]

    def add(self, term: Term) -> Term:
        self.terms.append(term)
        return term

    def apply(self, node: Node, operands: tuple[Term, ...]) -> Term:
        ends_row = node.op.kind is Kind.REDUCTION and self.domain.by_rows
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
        destination, source = node.args
        term = self.read(node, source)
        if source in self.domain.axes and self.domain.accumulates(source):
            assert source.node
            total = self.add(Term(source.dtype, self.access(node, destination)))
            term = self.apply(source.node, (total, term))
        if destination in self.domain.axes:
            self.current[destination] = term
        else:
            access = self.access(node, destination)
            self.current[access] = self.stores[access] = term
