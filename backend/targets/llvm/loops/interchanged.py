"""Takes each vector of elements through many iterations of a loop, as its fast path.

The scalars of a chunk of iterations are computed first, into a table, and one that fails ends the
chunk there. The kernel cannot fail. If it meets infinity or NaN it notes the elements as they were
before the chunk, and NumPy takes those through the same iterations to give their warnings.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Iterable, Iterator, Sequence

from .... import cost
from ....analysis.fp_errors import PendingFpChecks, any_of
from ....ir.graph import Value
from ....ir.types import BOOL, FLOAT64, INT64
from ....nest.ir import Access, Term
from ....nest.replay import FpErrorSite
from ....ops import OPS
from ....ops.vec import Vec
from ....passes.loops.interchange import InterchangePlan, interchange_plan, is_guard
from ..emit.accesses import store_masked
from ..emit.context import OutlinedContext
from ..emit.fp_checks import reserve_note, write_note
from ..instructions.code import Variable, typed
from .chunks import ENTRY_BYTES, clamped, entry, tabulating
from .counted import CountedLoop

_MOST_ITERATIONS = 256  # in a chunk
_CHUNK_NANOSECONDS = 2**28  # if no element stopped early
_TASKS = 64  # elements that stop early may all lie together
_SELDOM_ERR = ("add", "subtract", "multiply", "square")


def write_chunk(loop: CountedLoop) -> None:
    emitter, function, first = loop.emitter, loop.function, loop.counter.get()
    plan = interchange_plan(loop.loop, emitter.aliases)
    assert plan
    elements = emitter.product(plan.nest.sizes)
    time = cost.time_of(elements, plan.nest.weight) + 1
    most = clamped(time.like(_CHUNK_NANOSECONDS) / time, cost.FEWEST_ITERATIONS, _MOST_ITERATIONS)
    table = function.reserve_bytes(_MOST_ITERATIONS * ENTRY_BYTES * len(plan.inputs) + 8)
    with function.when(first >= plan.first_iteration):
        emitter.wait()
        left = clamped(loop.count - first, 0, most)
        carried = [variables[0] for variables in loop.carried.variables] if plan.goes_on else []
        before = [variable.get() for variable in carried]
        with tabulating(loop, plan.scalars, plan.inputs, table, left):
            pass
        count = loop.counter.get() - first
        with function.when(count > 0):
            count = _launch(loop, plan, table, count, time * count)
            if plan.goes_on:  # the scalars may have run past the iteration that ends the loop
                for variable, vec in zip([loop.counter, *carried], [first, *before], strict=True):
                    variable.set(vec)
                with tabulating(loop, plan.scalars, plan.inputs, table, count):
                    pass
            emitter.fuel.count_kernel(plan.kernel, elements * count)
            emitter.settle()
            with function.when(count > 0) if plan.goes_on else contextlib.nullcontext():
                loop.start_again()


def _launch(loop: CountedLoop, plan: InterchangePlan, table: Vec, count: Vec, time: Vec) -> Vec:
    """Gives the number of iterations before the loop ends, which is at most `count`."""
    emitter, function = loop.emitter, loop.emitter.function
    answers = function.reserve_bytes(16)  # whether anything was noted, and that number
    function.store(answers, function.constant(0, INT64, 2))
    context = OutlinedContext(emitter, plan.kernel)
    shared = map(context.take, (table, count, answers))
    writer = _Writer(plan, context, loop.loop.attrs["interchange"], *shared)
    writer.write()
    tasks = (time >= cost.WORTH_SHARING).select(time.like(_TASKS), 1)
    context.outlined.launch(context.outlined.define(), tasks, time)
    if plan.goes_on:
        count = function.load(function.offset(answers, 8), INT64)
    if writer.watched:
        emitter.has_notes = True
        with (
            function.when(function.load(answers, INT64).ne(0), rarely=True),
            function.loop(function.constant(0), count) as number,
        ):
            entries = [entry(function, plan.inputs, table, number, term) for term in plan.inputs]
            vecs = [function.load(e, t.dtype) for e, t in zip(entries, plan.inputs, strict=True)]
            site, note = FpErrorSite(plan.inputs, [], 1), reserve_note(function)
            function.store(note, function.constant(len(emitter.replay.error_sites)))
            write_note(function, emitter.run, note, site, vecs)
            emitter.replay.error_sites.append(site)
    return count


class _Writer:
    """Writes the kernel. Its tasks share out the vectors of all rows."""

    def __init__(
        self,
        plan: InterchangePlan,
        context: OutlinedContext,
        width: int,
        table: Vec,
        count: Vec,
        answers: Vec,
    ) -> None:
        self.plan, self.context, self.function = plan, context, context.function
        self.table, self.count, self.answers = table, count, answers
        self.width, self.watched = width, [term for term in plan.nest.terms if term.is_checked]
        # The most iterations for which a vector of this task has kept the loop going.
        self.needed = self.function.variable(count.like(0)) if plan.goes_on else None

    def write(self) -> None:
        function, plan, width = self.function, self.plan, self.width
        _, task, tasks = function.parameters
        *outer, length = map(self.context.product, plan.nest.loops)
        counts = [*outer, (length + (width - 1)) / width]
        vectors = functools.reduce(operator.mul, counts)
        with function.loop(vectors * task / tasks, vectors * (task + 1) / tasks) as rest:
            indices: list[Vec] = []
            for count in reversed(counts[1:]):
                indices, rest = [rest % count, *indices], rest / count
            *indices, vector = rest, *indices
            indices.append(vector * width)
            present = clamped(length - indices[-1], 1, width)
            given = {
                term: self.read(term, indices, present)
                for term in plan.nest.terms
                if not term.node and term not in plan.inputs
            }
            masks = {a: function.variable(function.constant(0, BOOL, width)) for a in plan.masks}
            for access, vec in self.write_iterations(given, masks).items():
                if access in masks:
                    self.store_where(access, indices, present, masks[access].get(), vec)
                else:
                    self.store(access, indices, present, vec)
        if self.needed:
            operands = f"{typed(function.offset(self.answers, 8))}, {typed(self.needed.get())}"
            function.emit(INT64, 1, f"atomicrmw max {operands} monotonic")

    def write_iterations(
        self, given: dict[Term, Vec], masks: dict[Access, Variable]
    ) -> dict[Access, Vec]:
        """Gives what to store. Each of the masks gathers where any iteration has written."""
        function, plan, width = self.function, self.plan, self.width
        changing = {*plan.successors, *plan.inputs}
        for term in plan.nest.terms:
            changing.update([] if changing.isdisjoint(term.operands) else [term])
        vecs, done = dict(given), function.label()
        sinks = function.variable(function.constant(0, FLOAT64, width))
        self.compute([t for t in plan.nest.terms if t.node and t not in changing], vecs, sinks)
        state = {load: function.variable(given[load]) for load in plan.successors}
        results = {
            a: function.variable(function.constant(0, t.dtype, width))
            for a, t in plan.stores.items()
        }
        needed = function.variable(self.count) if plan.goes_on else None
        with function.loop(function.constant(0), self.count) as number:
            vecs.update((load, variable.get()) for load, variable in state.items())
            for term in plan.inputs:
                place = entry(function, plan.inputs, self.table, number, term)
                vecs[term] = function.splat(function.load(place, term.dtype), width)
            self.compute([t for t in plan.nest.terms if t.node and t in changing], vecs, sinks)
            for load, successor in plan.successors.items():
                state[load].set(vecs[successor])
            for access, term in plan.stores.items():
                results[access].set(vecs[term])
            for access, mask in masks.items():
                mask.set(mask.get() | vecs[plan.masks[access]])
            if rule := plan.stopping_rule():
                changes = [vecs[mask] if holds else ~vecs[mask] for mask, holds in rule[0]]
                changes += [_differs(vecs[x], vecs[plan.successors[x]]) for x in rule[1]]
                with function.when(~function.any(any_of(changes))):
                    if needed and plan.goes_on:
                        test, holds = plan.goes_on
                        goes_on = function.any(vecs[test] if holds else ~vecs[test])
                        needed.set(goes_on.select(self.count, number))
                    function.jump(done)
                    function.start(function.label())
        function.go_on_at(done)
        if needed and self.needed:
            self.needed.set(OPS["maximum"].formula(self.needed.get(), needed.get()))
        if self.watched:
            with function.when(function.any(~sinks.get().is_finite()), rarely=True):
                self.note(given)
        return {access: variable.get() for access, variable in results.items()}

    def compute(self, terms: Iterable[Term], vecs: dict[Term, Vec], sinks: Variable) -> None:
        """Arithmetic needs no harmless operands outside its mask, since a false alarm only costs
        time, and it seldom raises one."""
        pending = PendingFpChecks()
        for term in terms:
            assert term.node
            operands = [
                vecs[x.operands[1] if is_guard(x) and term.node.name in _SELDOM_ERR else x]
                for x in term.operands
            ]
            vecs[term] = self.function.apply(term.node, operands, lambda: "")
            pending.record(term.node, operands, vecs[term])
        for total in pending.totals():
            sinks.set(sinks.get() + total.astype(FLOAT64))

    def note(self, given: dict[Term, Vec]) -> None:
        function, leaves = self.function, list(filter(_is_variable, given))
        site = FpErrorSite(leaves, self.watched, self.width, list(self.plan.successors.items()))
        self.context.checker.write(site, [given[leaf] for leaf in leaves])
        function.store(self.answers, function.constant(1))

    # A vector that is not whole, or not contiguous, goes by way of a buffer.

    def read(self, term: Term, indices: Sequence[Vec], present: Vec) -> Vec:
        function, width, source = self.function, self.width, term.source
        if isinstance(source, Value):
            return function.splat(self.context.scalar(source), width)
        assert isinstance(source, Access)
        first, stride, buffer, is_buffered = self.locate(source, indices, present)
        if source.axes[-1] is None:
            return function.splat(function.load(first, term.dtype), width)
        with self.each_lane(is_buffered, function.constant(width)) as lane:
            element = function.offset(first, clamped(lane, 0, present - 1) * stride)
            function.store(
                function.offset(buffer, lane, term.dtype.itemsize),
                function.load(element, term.dtype),
            )
        return function.load(is_buffered.select(buffer, first), term.dtype, width)

    def store(self, access: Access, indices: Sequence[Vec], present: Vec, values: Vec) -> None:
        function, dtype = self.function, values.dtype
        first, stride, buffer, is_buffered = self.locate(access, indices, present)
        function.store(is_buffered.select(buffer, first), values)
        with self.each_lane(is_buffered, present) as lane:
            element = function.load(function.offset(buffer, lane, dtype.itemsize), dtype)
            function.store(function.offset(first, lane * stride), element)

    def store_where(
        self, access: Access, indices: Sequence[Vec], present: Vec, mask: Vec, values: Vec
    ) -> None:
        function, dtype, bits = self.function, values.dtype, self.function.bits(mask)
        first, stride, buffer, _ = self.locate(access, indices, present)
        function.store(buffer, values)
        with self.each_lane(bits.ne(0), present) as lane:
            element = function.load(function.offset(buffer, lane, dtype.itemsize), dtype)
            is_written = (bits >> lane & 1).ne(0)
            store_masked(function, [function.offset(first, lane * stride)], is_written, element)

    def locate(
        self, access: Access, indices: Sequence[Vec], present: Vec
    ) -> tuple[Vec, Vec, Vec, Vec]:
        """The first element's address, the stride, a buffer, and whether to use that."""
        function, array = self.function, access.array
        first, stride = self.context.data(array), function.constant(0)
        for index, axis in zip(indices, access.axes, strict=True):
            stride = function.constant(0) if axis is None else self.context.stride(array, axis)
            first = function.offset(first, index * stride)
        buffer = function.reserve_bytes(self.width * array.dtype.itemsize)
        always = function.constant(True, BOOL)
        return first, stride, buffer, present < self.width if access.is_contiguous else always

    @contextlib.contextmanager
    def each_lane(self, is_buffered: Vec, count: Vec) -> Iterator[Vec]:
        function = self.function
        with function.when(is_buffered), function.loop(function.constant(0), count) as lane:
            yield lane


def _is_variable(term: Term) -> bool:
    return not isinstance(term.source, Value) or term.source.known is None


def _differs(old: Vec, new: Vec) -> Vec:
    if old.kind not in "fc":
        return old.ne(new)
    bits = f"i{old.real.dtype.itemsize}"
    return any_of(
        [a.view(bits).ne(b.view(bits)) for a, b in zip(old.parts, new.parts, strict=True)]
    )
