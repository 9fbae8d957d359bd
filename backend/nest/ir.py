"""The loop IR.

A nest is outer loops over rows. For each row it runs its phases, each an inner loop, and then
stores what it found for the row. Every load sees memory as it was before the nest: all stores are
in the last phase, after that iteration's loads.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..analysis import sum_order
from ..cost import weight
from ..ir.graph import Node, Value
from ..ir.layouts import known_strides
from ..ir.sizes import most_elements
from ..ir.types import BOOL, FLOAT64, INT64, DType
from ..ops import Kind
from ..records import field, frozen, record


@frozen
class Access:
    array: Value
    axes: tuple[int | None, ...]  # for each loop, the array's axis whose stride it follows
    ahead: tuple[int, int] = (0, 0)  # an outer loop, and how many iterations further on this is

    @property
    def is_contiguous(self) -> bool:
        layout = self.array.array.layout
        return layout.unit and layout.order[-1:] == self.axes[-1:]

    @property
    def strides(self) -> list[int | None]:
        """For each loop, in bytes, where they are known."""
        strides = known_strides(self.array)
        return [0 if axis is None else strides[axis] for axis in self.axes]

    @functools.cached_property
    def short_step(self) -> int | None:
        """How far apart its elements are, if so near that they are best shuffled out of vectors,
        as one colour of an image is."""
        if self.is_contiguous or not (stride := self.strides[-1]) or stride > 8:
            return None
        dtype = self.array.dtype
        steps = {step * dtype.itemsize: step for step in (-1, 2, 3, 4)}
        return steps.get(stride) if dtype.kind in "iuf" else None


@frozen
class Counter:
    """The index of a loop."""

    loop: int
    ahead: int = 0  # iterations


@record
class Term:
    """An expression: a load, an index, a scalar from outside, or a node applied to terms."""

    dtype: DType
    source: Access | Counter | Value | Node
    operands: tuple[Term, ...] = ()
    per_row: bool = False  # it does not change along the inner loop
    phase: int = 0  # the first that can use it

    @property
    def node(self) -> Node | None:
        return self.source if isinstance(self.source, Node) else None

    @property
    def name(self) -> str:
        return self.source.name if isinstance(self.source, Node) else ""

    @property
    def cost(self) -> int:
        return self.source.op.cost if isinstance(self.source, Node) else 0

    @property
    def table(self) -> Value | None:
        return self.source.table if isinstance(self.source, Node) else None

    @property
    def is_reduction(self) -> bool:
        return self.per_row and self.node is not None and self.node.op.kind is Kind.REDUCTION

    @property
    def is_checked(self) -> bool:
        return self.node is not None and "errors" in self.node.attrs

    @property
    def is_in_any_order(self) -> bool:
        """Whether it is a sum of floats that need not be added up as NumPy's `sum` would."""
        return self.node is not None and "any_order" in self.node.attrs and self.dtype.kind == "f"

    @property
    def is_float_sum(self) -> bool:
        return self.name == "sum" and self.dtype.kind == "f"

    @property
    def is_ordered_sum(self) -> bool:
        return self.is_float_sum and not self.is_in_any_order

    @property
    def is_scan(self) -> bool:
        """Whether it combines its one operand with what it was for the element before."""
        combines = self.node is not None and self.node.op.combine is not None
        return combines and not self.per_row and len(self.operands) == 1

    @property
    def is_associative(self) -> bool:
        """Whether its combination gives the same however the elements are grouped."""
        assert self.node
        return self.dtype.kind in "iu" or (self.dtype.kind == "f" and not self.node.op.warns)


@frozen
class Store:
    access: Access
    term: Term
    mask: Term | None = None  # where it is false, the term is what is there, and is not stored

    @property
    def operands(self) -> tuple[Term, ...]:
        return (self.term, self.mask) if self.mask else (self.term,)

    def copied(self, access: Access, copies: Mapping[Term, Term]) -> Store:
        return Store(access, *(copies[term] for term in self.operands))


@frozen
class Scatter:
    """A store at computed indices."""

    array: Value
    operands: tuple[Term, ...]  # the value, then the indices
    rereads: bool  # the value comes from what an earlier element may have stored


@frozen
class Append:
    """A store at the next free place of a vector."""

    array: Value
    operands: tuple[Term, ...]  # the value, and whether to store it


@record
class Phase:
    terms: list[Term] = field(default_factory=list)  # for each element, operands first
    mask: Term | None = None  # where it is false, the masked terms and what follows have no effect
    masked: list[Term] = field(default_factory=list)  # the last of the terms
    reductions: list[Term] = field(default_factory=list)
    saves: list[Term] = field(default_factory=list)  # kept in a row buffer for a later phase
    restores: list[Term] = field(default_factory=list)  # read from those buffers
    stores: list[Store] = field(default_factory=list)
    serial_stores: list[Scatter | Append] = field(default_factory=list)

    @property
    def loads(self) -> list[Access]:
        return [term.source for term in self.terms if isinstance(term.source, Access)]

    @property
    def accesses(self) -> list[Access]:
        return self.loads + [store.access for store in self.stores]

    @property
    def rereads(self) -> bool:
        """Whether an element may need what the one before it has stored."""
        return any(isinstance(store, Scatter) and store.rereads for store in self.serial_stores)

    @property
    def has_float_sums(self) -> bool:
        return any(term.is_float_sum for term in self.reductions)

    @property
    def has_ordered_sums(self) -> bool:
        return any(term.is_ordered_sum for term in self.reductions)

    @property
    def tree(self) -> sum_order.Tree:
        """The order in which its reductions are combined."""
        ordered = [term.node for term in self.reductions if term.node and term.is_ordered_sum]
        unordered = sum_order.WIDE if self.has_float_sums else sum_order.ANY
        return sum_order.tree_for(ordered[0]) if ordered else unordered

    def counted_by(self, reduction: Term) -> Term | None:
        """The mask whose true elements a reduction counts. Its total is then kept in a scalar."""
        ones = reduction.operands[0]
        if reduction.name == "sum" and reduction.dtype == INT64 and ones in self.terms:
            is_mask = ones.name == "cast" and ones.operands[0].dtype == BOOL
            is_wide = any(t.dtype == FLOAT64 for t in self.terms)  # its lanes are words already
            return ones.operands[0] if is_mask and not is_wide else None
        return None


@record
class Nest:
    loops: list[tuple[Value, ...]]  # each runs to the product of these sizes; the last is inner
    reduced: list[bool]  # for each loop: its iterations combine into one result
    terms: list[Term]  # operands first
    stores: list[Store]
    serial_stores: list[Scatter | Append]
    # If its stores overlap its loads: "up" or "down", the direction in which it reads first.
    in_place: str = ""
    phases: list[Phase] = field(default_factory=list)
    cost: int = 0  # of one element, in additions

    def trip_count(self, loop: int) -> int | None:
        sizes = [size.known for size in self.loops[loop]]
        return None if None in sizes else math.prod(sizes)

    def most(self, loop: int) -> int:
        """The most iterations that a loop can have."""
        return most_elements(self.loops[loop])

    def is_row_store(self, store: Store) -> bool:
        return self.reduced[-1] and store.access.axes[-1] is None

    def row_buffers(self) -> dict[Term, Access]:
        """For saved terms: the row of an output that nothing reads, where there is one."""
        loaded, buffers = set(self.loads), {}
        free = [s.access for s in self.phases[-1].stores if s.access.is_contiguous]
        free = [access for access in free if access not in loaded]
        for term in (term for phase in self.phases for term in phase.saves):
            if output := next(
                (access for access in free if access.array.dtype == term.dtype), None
            ):
                buffers[term] = output
                free.remove(output)
        return buffers

    @property
    def sizes(self) -> list[Value]:
        return [size for loop in self.loops for size in loop]

    @functools.cached_property
    def weight(self) -> int:
        strided = sum(not a.is_contiguous and a.axes[-1] is not None for a in self.accesses)
        return weight(self.cost, max(term.dtype.itemsize for term in self.terms), strided)

    @functools.cached_property
    def accesses(self) -> list[Access]:
        return list(dict.fromkeys(self.loads + [store.access for store in self.stores]))

    @functools.cached_property
    def most_elements(self) -> int:
        return most_elements(self.sizes)

    @property
    def loads(self) -> list[Access]:
        return [term.source for term in self.terms if isinstance(term.source, Access)]

    @property
    def totals(self) -> list[Store]:
        """The stores of the reductions that accumulate in memory."""
        return [
            store
            for store in self.stores
            if (node := store.term.node) and node.op.kind is Kind.REDUCTION
            if not store.term.per_row
        ]


def needed_by(
    roots: Iterable[Term], stop: Iterable[Term] = (), rows_too: bool = False
) -> Iterator[Term]:
    """The terms that the roots are computed from, operands first. It does not look inside
    `stop`, nor by default inside what is computed once a row."""
    seen, leaves = set(), set(stop)

    def visit(term: Term) -> Iterator[Term]:
        if term not in seen:
            seen.add(term)
            for operand in (
                () if (term.per_row and not rows_too) or term in leaves else term.operands
            ):
                yield from visit(operand)
            yield term

    for root in roots:
        yield from visit(root)


def noted_for(watched: Sequence[Term], given: Iterable[Term]) -> list[Term]:
    """What must be kept of one element for these terms to be computed again from that alone."""
    stops = set(given)
    stops |= {term for term in needed_by(watched, stops, rows_too=True) if term.is_scan}
    return [
        term
        for term in needed_by(watched, stops, rows_too=True)
        if (term in stops or not term.node or term.node.table)
        and not (isinstance(term.source, Value) and term.source.known is not None)
    ]
