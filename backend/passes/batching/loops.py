"""Replaces a loop by its batched form, where that pays, in chunks that bound memory and time.

The loops inside it are batched first, each as a whole, or written out. Nothing is written until a
chunk can no longer fail, so a failure leaves by the checkpoint before the chunk. It also refutes a
speculation, and the graph is compiled again with its loops as they were.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping, Sequence

from ...analysis.dependence import disjointness
from ...analysis.domain import iterated_shape
from ...exits import Cause, Settings
from ...ir.aliases import Aliases, base_of, reads
from ...ir.builder import AlwaysFails, Builder
from ...ir.graph import ONE, TRUE, ZERO, Constant, Graph, Node, Region, Value, make, new_size
from ...ir.sizes import forget_forms
from ...ir.types import INDEX
from ...ops import Kind
from ..dead_code import remove_dead_code
from .iteration import Iteration, independent_iteration
from .products import call_matrix_products
from .profit import is_innermost, pays
from .rules import RULES, Batch, Unbatchable, clone, require
from .totals import write_total

_FEWEST_ITERATIONS, _ALWAYS_UNROLLED, _MOST_UNROLLED, _MOST_NODES = 16, 4, 8, 200
# Elements of the largest array operation: for the whole loop, for a chunk, and for an iteration.
_WHOLE, _CHUNK, _LARGEST_ITERATION = 2**20, 2**18, 2**16
_PRODUCTS_PER_ELEMENT = 512  # a product of matrices stores none of them
_WITHOUT_WORK = ("checkpoint", "poll", "item")
_SPECULATION = Cause.BATCHED.name

Footprint = list[tuple[list[Value], int]]  # the sizes of each operation, and what to divide by


def batch_loops(graph: Graph, settings: Settings) -> None:
    if settings.refuted & {Cause.FINITE, Cause.BATCHED}:
        return
    forget_forms(graph)
    batcher = _Batcher(Aliases(graph), settings.exact)
    batcher.visit(graph, graph.body)
    if batcher.has_changed:
        forget_forms(graph)
        remove_dead_code(graph)


class _Batcher:
    def __init__(self, aliases: Aliases, is_exact: bool) -> None:
        self.aliases, self.is_exact, self.has_changed = aliases, is_exact, False
        self.has_unrolled = False  # a loop inside the one at hand

    def visit(self, graph: Graph, region: Region) -> None:
        """The outermost loop that can be batched takes the others with it."""
        for node in region.nodes[:]:
            if node.name == "for" and self.is_candidate(node):
                with contextlib.suppress(Unbatchable, AlwaysFails):
                    builder, place = Builder(), region.nodes.index(node)
                    results = self.replace(builder, node)
                    region.nodes[place : place + 1] = builder.region.nodes
                    graph.substitute(dict(zip(node.results, results, strict=True)))
                    self.has_changed = True
                    continue
            if node.body:
                self.visit(graph, node.body)

    def is_candidate(self, loop: Node) -> bool:
        """A single loop of scalars is left to `vectorize`."""
        assert loop.body
        nodes = list(loop.body.walk())
        return (
            loop.args[0].high >= _FEWEST_ITERATIONS
            and any(node.name == "for" or node.is_array_operation for node in nodes)
            and all(map(self.has_batched_form, nodes))
        )

    def has_batched_form(self, node: Node) -> bool:
        if node.op.kind is Kind.ELEMENTWISE and node.result.is_scalar:
            # For an array, NumPy would compute these in another way, or a kernel no faster.
            is_complex = any(value.dtype.kind == "c" for value in node.args) and node.name != "item"
            is_call = node.name.startswith("math.") or (self.is_exact and node.op.c_name)
            return not (is_complex or is_call)
        return node.name in (*RULES, *_WITHOUT_WORK, "for", "jump") or node.op.kind in RULES

    # Straight-line code

    def iteration(self, loop: Node, outer: Mapping[Value, Value]) -> Iteration:
        """`outer` has the clones of the values of enclosing iterations."""
        assert loop.body
        require(not any(map(Value.bound_sizes, loop.results)), "it carries a size")
        params, builder = [Value(param.type) for param in loop.body.params], Builder()
        for new, old in zip(params, loop.body.params, strict=True):
            new.low, new.high = old.low, old.high
        builder.effect("jump", self.straighten(builder, loop.body, params, outer))
        straight = make("for", [outer.get(loop.args[0], loop.args[0])])
        straight.body = Region(params, builder.region.nodes)
        return independent_iteration(straight, self.aliases)

    def straighten(
        self, builder: Builder, body: Region, params: Sequence[Value], outer: Mapping[Value, Value]
    ) -> list[Value]:
        """Append one iteration, with no loop in it. Gives what it passes on."""
        clones = {**outer, **dict(zip(body.params, params, strict=True))}
        *nodes, jump = body.nodes
        require(jump.target is body, "it is left early")
        for node in nodes:
            if node.name == "for":
                clones.update(
                    zip(node.results, self.inner_loop(builder, node, clones), strict=True)
                )
            elif node.name not in _WITHOUT_WORK:
                clones.update(zip(node.results, clone(builder, node, clones), strict=True))
        require(len(builder.region.nodes) <= _MOST_NODES, "it is too long")
        return [clones.get(arg, arg) for arg in jump.args]

    def inner_loop(self, builder: Builder, loop: Node, outer: Mapping[Value, Value]) -> list[Value]:
        assert loop.body
        count, *carried = (outer.get(arg, arg) for arg in loop.args)
        mark = builder.mark()
        if count.known is None or count.known > _ALWAYS_UNROLLED:
            try:
                builder.check(builder.test("greater", count, 0), speculation=_SPECULATION)
                iteration = self.iteration(loop, outer)
                return _write_batch(builder, iteration, ZERO, count, carried, is_inner=True)
            except Unbatchable:
                if count.known is None or count.known > _MOST_UNROLLED:
                    raise
        builder.rewind(mark)
        self.has_unrolled = True
        for index in range(count.known):
            carried = self.straighten(builder, loop.body, [Constant(index), *carried], outer)
        return carried

    # The outermost loop

    def replace(self, builder: Builder, loop: Node) -> list[Value]:
        """Append what takes a loop's place. Gives its results."""
        self.has_unrolled = False
        (count, *initial), iteration = loop.args, self.iteration(loop, {})
        size, trial = new_size(least=1), Builder()
        size.high = min(count.high, size.high)
        _write_chunk(trial, iteration, _any_index(count), size, initial)
        require(
            pays(iteration, trial.region.nodes, size, self.has_unrolled), "it would gain nothing"
        )
        footprint = _footprint(trial.region, size)
        elements = _elements(builder, footprint)
        builder.check(
            builder.test("less_equal", elements, _LARGEST_ITERATION), speculation=_SPECULATION
        )
        # In a region of its own, no check that fusion adds can come between two writes.
        is_small = (count.known or math.inf) * (elements.known or math.inf) <= _WHOLE
        if is_small and len(iteration.writes) + len(iteration.accumulators) <= 1:
            return _write_chunk(builder, iteration, ZERO, count, initial)
        rows = builder.scalar(
            "maximum", builder.scalar("floor_divide", _CHUNK, elements), _FEWEST_ITERATIONS
        )
        return _write_chunks(builder, loop, iteration, count if is_small else rows)


def _any_index(count: Value) -> Value:
    index = Value(INDEX)
    index.low, index.high = 0, max(count.high - 1, 0)
    return index


def _footprint(region: Region, size: Value) -> Footprint:
    found: Footprint = []
    for node in region.nodes:
        if node.name == "host":
            found += [([*node.args[0].shape, node.result.shape[1]], _PRODUCTS_PER_ELEMENT)]
        elif node.is_array_operation or node.name == "empty":
            found += [([*(node.result.shape if node.name == "empty" else iterated_shape(node))], 1)]
    found = [
        ([n for n in sizes if n is not size], share) for sizes, share in found if size in sizes
    ]
    own = {value for node in region.nodes for value in node.results}
    require(all(own.isdisjoint(sizes) for sizes, _ in found), "a size is not known beforehand")
    return found


def _elements(builder: Builder, footprint: Footprint) -> Value:
    """Those of the largest operation of one iteration, and at least one."""
    most: Value = ONE
    for sizes, share in footprint:
        most = builder.scalar(
            "maximum", most, builder.scalar("floor_divide", builder.product(sizes), share)
        )
    return most


def _write_chunks(builder: Builder, loop: Node, iteration: Iteration, rows: Value) -> list[Value]:
    """A loop over chunks, which has the checkpoint and the poll of the first iteration of each."""
    assert loop.body
    count, *initial = loop.args
    chunks = builder.add(builder.scalar("floor_divide", builder.subtract(count, 1), rows), 1)
    outer = make("for", [chunks, *initial])
    body = outer.body = Region([_any_index(chunks), *(Value(value.type) for value in loop.results)])
    with builder.inside(body):
        start = builder.multiply(body.params[0], rows)
        if start.node:
            start.low, start.high = 0, min(start.high, count.high - 1)
        clones = dict(zip(loop.body.params, [start, *body.params[1:]], strict=True))
        for node in loop.body.nodes:
            if node.name not in _WITHOUT_WORK:
                break
            clones.update(zip(node.results, clone(builder, node, clones), strict=True))
        size = _chunk_size(builder, count, start, rows)
        passed = _write_chunk(builder, iteration, start, size, body.params[1:])
        builder.append(make("jump", passed)).target = body
    outer.results, outer.origins = loop.results, loop.origins
    for result in outer.results:
        result.node = outer
    return builder.append(outer).results


def _chunk_size(builder: Builder, count: Value, start: Value, rows: Value) -> Value:
    if count.known and rows.known and count.known % rows.known == 0:
        return rows
    size = builder.append(make("minimum", [rows, builder.subtract(count, start)], INDEX)).result
    size.low, size.high = 1, min(rows.high, count.high)
    return size


def _write_chunk(
    builder: Builder, iteration: Iteration, start: Value, size: Value, initial: Sequence[Value]
) -> list[Value]:
    own = Builder()
    results = _write_batch(own, iteration, start, size, initial, False)
    call_matrix_products(own.region)
    if len(iteration.writes) + len(iteration.accumulators) > 1:
        _require_plain_writes(own.region.nodes, iteration.written)
    builder.region.nodes += own.region.nodes
    return results


def _require_plain_writes(nodes: Sequence[Node], written: set[Value]) -> None:
    """Fusion must see that the accesses are apart. It cannot check that after a write."""
    targets = [n.args[0] for n in nodes if n.name == "assign" and base_of(n.args[0]) in written]
    for target in targets:
        for other in {*targets, *(array for node in nodes for array in reads(node))} - {target}:
            is_apart = base_of(other) is not base_of(target)
            require(
                is_apart or disjointness(Builder(), target, other) == TRUE, "writes may overlap"
            )


def _write_batch(
    builder: Builder,
    iteration: Iteration,
    start: Value,
    size: Value,
    initial: Sequence[Value],
    is_inner: bool,
) -> list[Value]:
    """Append some iterations, at least one. Gives the carried values after them."""
    batch = Batch(
        builder,
        iteration.dependences.index,
        start,
        size,
        iteration.written,
        is_innermost(iteration),
    )
    for node in iteration.nodes:
        batch.apply(node)
    before = {old: value for (old, _), value in zip(iteration.carried, initial, strict=True)}
    totals = {
        old: write_total(batch, accumulator, before.get(old), is_inner)
        for old, accumulator in iteration.accumulators.items()
    }
    for write in iteration.writes.values():
        batch.apply(write)
    for old, accumulator in iteration.accumulators.items():
        if store := accumulator.write:
            clone(builder, store, batch.first | {store.args[1]: totals[old]})
    for node in iteration.late:
        batch.apply(node)
    return [
        totals.get(old) or (before[old] if new is old else batch.final(new))
        for old, new in iteration.carried
    ]
