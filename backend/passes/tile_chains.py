"""Runs a chain of kernels and matrix products on one block of rows after another.

Where each step works on every index of the first axis by itself, what passes between the steps
need only be a block long, and stays in the cache. The chain becomes a `for` with the attribute
`in_blocks`. It writes only to new arrays, so threads may take its iterations in any order, and a
failure has nothing to undo. The blocks never depend on the number of threads.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from .. import cost, machine
from ..analysis.domain import Domain, iterated_shape, loop_order
from ..exits import Cause, Settings
from ..ir.aliases import base_of, writes
from ..ir.builder import Builder
from ..ir.graph import ABSENT, ONE, ZERO, Constant, Graph, Node, Region, Value, kernel_of, make
from ..ir.sizes import most_elements
from ..ir.slabs import Span, slab
from ..ir.types import INDEX
from ..ops import Kind
from ..records import field, record, replace
from ..runtime import _runtime
from .memory import most_bytes
from .simplify import Users

_BLOCK_BYTES, _MOST_BLOCK_BYTES = 2**16, 3 * 2**19
_FEWEST_BLOCKS = 8
# Each block copies the right factor of a product anew.
_FEWEST_PRODUCT_ROWS, _LARGEST_SHARED_FACTOR = 192, 2**19
_NARROWEST_PRODUCT = 16  # columns


def tile_chains(graph: Graph, settings: Settings) -> None:
    takes_products = not (settings.exact or Cause.FINITE in settings.refuted)
    takes_products = takes_products and _runtime.multiplies_matrices()
    for region in [] if settings.on_difference else list(graph.body.regions()):
        if sum(map(_is_large_step, region.nodes)) > 1:
            _block_region(graph, region, takes_products)


def _is_product(node: Node) -> bool:
    """Whether it multiplies real matrices, or stacks of them."""
    is_real = node.attrs.get("ufunc") == "np.matmul" and node.result.dtype.kind == "f"
    return is_real and all(len(factor.shape) > 1 for factor in node.args)


def _members(step: Node) -> list[Node]:
    return step.body.nodes if step.body else [step]


def _shape(step: Node) -> tuple[Value, ...]:
    return iterated_shape(step.body.nodes[0]) if step.body else step.result.shape


def _is_large_step(node: Node) -> bool:
    shape = _shape(node) if node.name == "kernel" or _is_product(node) else ()
    return all(size.known for size in shape) and most_elements(shape) >= cost.LARGE


@record
class _Chain:
    length: Value  # of the first axis
    steps: list[Node] = field(default_factory=list)  # kernels, products, and views of their results
    values: set[Value] = field(default_factory=set)

    def spans(self, array: Value) -> bool:
        """Whether the first axis is the chain's, and the slowest in memory."""
        is_known = all(size.known for size in array.shape)
        return is_known and array.shape[:1] == (self.length,) and loop_order(array)[:1] == (0,)

    def cut_operands(self, node: Node) -> list[bool]:
        """For each operand, whether a block needs only its own part."""
        rank = len(iterated_shape(node) if node.op.computes else node.result.shape)
        is_cut = [len(x.shape) == rank and x.shape[0] != ONE for x in node.args]
        if node.table:
            is_cut[0] = False
        if node.name == "host" and rank == 2:
            is_cut[1] = False
        return is_cut

    def can_cut(self, node: Node) -> bool:
        if not (node.results and self.spans(node.result)) or node.op.kind is Kind.FILTER:
            return False
        if node.name == "view":
            return node.args[1] == ZERO and node.attrs["axes"][0] == (0, 1)
        if 0 in node.attrs.get("axes", ()) or (node.name == "iota" and node.attrs["axis"] == 0):
            return False
        if node.name == "host" and not _suits_blocks(node):
            return False
        return all(
            self.spans(operand) if is_cut else operand not in self.values
            for operand, is_cut in zip(node.args, self.cut_operands(node), strict=True)
        )

    def admit(self, step: Node) -> bool:
        longer = replace(self, values=self.values | {v for n in _members(step) for v in n.results})
        if admitted := all(map(longer.can_cut, _members(step))):
            self.steps.append(step)
            self.values = longer.values
        return admitted

    def feeds(self, node: Node) -> bool:
        return any(not self.values.isdisjoint(member.args) for member in _members(node))


def _suits_blocks(product: Node) -> bool:
    (left, right), shape = product.args, product.result.shape
    return (
        all(size.known for size in left.shape)
        and shape[-1].known >= _NARROWEST_PRODUCT
        and shape[-2].known > 1
        and len(left.shape) == len(shape)
        and (len(right.shape) > 2 or most_bytes(right) <= _LARGEST_SHARED_FACTOR)
    )


def _chains(nodes: Sequence[Node], takes_products: bool) -> Iterator[_Chain]:
    """What lies between a chain's steps does not depend on them, and may go first."""
    chain: _Chain | None = None
    for node in nodes:
        is_step = _is_large_step(node) and (node.name == "kernel" or takes_products)
        if chain and chain.feeds(node):
            if (is_step or node.name == "view") and chain.admit(node):
                continue
        elif chain and _may_go_first(node):
            continue
        if chain:
            yield chain
        chain = _Chain(_shape(node)[0]) if is_step else None
        if chain and not chain.admit(node):
            chain = None


def _may_go_first(node: Node) -> bool:
    if node.name == "kernel":
        return not _is_large_step(node) and not any(map(writes, _members(node)))
    return node.op.kind in (Kind.VIEW, Kind.ELEMENTWISE) or node.name in ("check", "load")


def _block_region(graph: Graph, region: Region, takes_products: bool) -> None:
    for chain in list(_chains(region.nodes, takes_products)):
        users = graph.users()
        inside = {member for step in chain.steps for member in _members(step)}
        kept = _needed_after(chain, inside, users)
        if count := _block_count(chain, users, {base_of(value) for value in kept}):
            _replace(graph, region, chain, kept, count)


def _needed_after(chain: _Chain, inside: set[Node], users: Users) -> set[Value]:
    """Of its values. A view needs its base."""
    kept: set[Value] = set()
    for node in reversed([member for step in chain.steps for member in _members(step)]):
        value = node.result
        if any(u not in inside and value in u.required_args() for u in users.get(value, ())):
            kept.add(value)
        if node.name == "view" and value in kept:
            kept.add(node.args[0])
    return kept


def _block_count(chain: _Chain, users: Users, kept: set[Value]) -> int:
    """Zero if blocks would not pay."""
    passed = [
        member.result
        for step in chain.steps
        for member in _members(step) * (step.name != "view")
        if any(user not in _members(step) for user in users.get(member.result, ()))
    ]
    saved = sum(most_bytes(value) for value in passed if value not in kept)
    total, length = sum(map(most_bytes, passed)), chain.length.known
    products = [step.result for step in chain.steps if step.name == "host"]
    most_rows = (length * most_elements(x.shape[1:-1]) // _FEWEST_PRODUCT_ROWS for x in products)
    count: int = min(length, total // _BLOCK_BYTES, *most_rows)
    fits = count >= _FEWEST_BLOCKS and total <= count * _MOST_BLOCK_BYTES
    return count - count % _FEWEST_BLOCKS if fits and saved >= machine.L2_CACHE else 0


def _replace(graph: Graph, region: Region, chain: _Chain, kept: set[Value], count: int) -> None:
    nodes, end = region.nodes, region.nodes.index(chain.steps[-1]) + 1
    region.nodes = [node for node in nodes[:end] if node not in chain.steps]
    can_fail = chain.steps[0].can_fail or "allocates" in chain.steps[0].attrs
    attrs: dict[str, Any] = {"allocates": True} if can_fail else {}
    builder, loop = Builder(region), make("for", [Constant(count)], in_blocks=True, **attrs)
    views = [step for step in chain.steps if step.name == "view" and step.result in kept]
    stored = sorted({base_of(value) for value in kept}, key=lambda value: value.serial)
    outputs = {
        value: builder.append(make("empty", type=value.type, **attrs)).result for value in stored
    }
    loop.body = Region([index := Value(INDEX)])
    index.low, index.high = 0, count - 1
    with builder.inside(loop.body):
        block = _Block(builder, chain, _rows(builder, chain.length.known, index, count), outputs)
        for step in chain.steps:
            block.write(step)
        builder.append(make("jump")).target = loop.body
    region.nodes += [loop, *views, *nodes[end:]]
    graph.substitute(dict.fromkeys(chain.values - kept, ABSENT) | outputs)


def _rows(builder: Builder, length: int, index: Value, count: int) -> Span:
    """The size is never a constant, since an axis of one element would change the loops."""
    start, stop = (
        builder.scalar("floor_divide", builder.multiply(number, length), count)
        for number in (index, builder.add(index, 1))
    )
    size = builder.append(make("subtract", [stop, start], INDEX, blocks=count)).result
    size.low, size.high = length // count, length // count + 1
    return Span(start, size)


class _Block:
    """Writes the steps of a chain for some of its rows."""

    def __init__(
        self, builder: Builder, chain: _Chain, rows: Span, outputs: dict[Value, Value]
    ) -> None:
        self.builder, self.chain, self.rows, self.outputs = builder, chain, rows, outputs
        self.parts: dict[Value, Value] = {}

    def part(self, array: Value) -> Value:
        if array not in self.parts:
            self.parts[array] = slab(self.builder, array, {0: self.rows})
        return self.parts[array]

    def clone(self, node: Node) -> Node:
        pairs = zip(node.args, self.chain.cut_operands(node), strict=True)
        args, whole = [self.part(x) if is_cut else x for x, is_cut in pairs], node.result
        assert isinstance(self.rows.size, Value)
        type = replace(whole.array, shape=(self.rows.size, *whole.shape[1:]))
        clone = node.clone(args, type)
        self.parts[whole] = clone.result
        return clone

    def write(self, step: Node) -> None:
        if step.name == "view":
            base, *starts = step.args
            shape = self.parts[base].shape[:1] + step.result.shape[1:]
            view = self.builder.view(self.parts[base], starts, step.attrs["axes"], shape)
            self.parts[step.result] = view
            return
        clones = [self.clone(member) for member in _members(step)]
        domain, copies = Domain.of(clones) if step.body else None, []
        for value in (member.result for member in _members(step) if member.result in self.outputs):
            store = make("assign", [self.part(self.outputs[value]), self.parts[value]])
            if domain and not domain.accumulates(self.parts[value]):
                store.attrs["output"] = True
                clones.append(store)
            else:
                copies.append(kernel_of([store]))
        self.builder.region.nodes += [kernel_of(clones) if step.body else clones[0], *copies]
