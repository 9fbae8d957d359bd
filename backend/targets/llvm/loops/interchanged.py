"""Takes each vector of elements through many passes of a loop, as a short cut past the loop's body.

The scalars of a round of passes are computed first, into a table, and one that fails ends the
round there. The kernel cannot fail. If it meets infinity or NaN it notes the elements as they were
before the round, and NumPy takes those through the same passes to give their warnings.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from ....analysis.fp_errors import PendingFpChecks, any_of
from ....cost import WORTH_SHARING, weight_of
from ....ir.graph import Value
from ....ir.types import BOOL, FLOAT64, INT64, real_dtype
from ....nest.ir import Access, Term
from ....nest.replay import FpErrorSite
from ....ops.lanes import Lane
from ....passes.loops.interchange import Repetition, is_guard
from ..emit import masked
from ..emit.fp_checks import reserve_note, write_note
from ..emit.kernels import Outlined
from ..instructions.code import POINTER, Variable
from ..loading import engine
from .chunks import ENTRY_BYTES, clamped, entry, tabulating

if TYPE_CHECKING:
    from .counted import Passes

_FEWEST_PASSES, _MOST_PASSES = 8, 256  # in a round
_ROUND_NANOSECONDS = 2**28  # if no element stopped early
_TASKS = 64  # elements that stop early may all lie together
_LIGHT_COST = 16  # the steps of so short a pass wait for each other, unless it has more lanes
_SELDOM_ERR = ("add", "subtract", "multiply", "square")


def write_round(passes: Passes, found: Repetition) -> None:
    driver, function, first = passes.driver, passes.driver.function, passes.counter.get()
    sizes = [driver.scalar(size) for sizes in found.nest.loops for size in sizes]
    elements = functools.reduce(operator.mul, sizes)
    time = (elements * weight_of(found.nest) >> 8) + 1
    most = clamped(time.like(_ROUND_NANOSECONDS) / time, _FEWEST_PASSES, _MOST_PASSES)
    table = function.reserve_bytes(_MOST_PASSES * ENTRY_BYTES * len(found.inputs) + 8)
    with function.when(first >= found.first_pass):
        driver.wait()
        left = clamped(passes.count - first, 0, most)
        with tabulating(passes, found.scalars, found.inputs, table, left):
            pass
        count = passes.counter.get() - first
        with function.when(count > 0):
            _launch(passes, found, table, count, time * count)
            driver.fuel.count_kernel(found.kernel, elements * count)
            driver.settle()
            passes.start_again()


def _launch(passes: Passes, found: Repetition, table: Lane, count: Lane, time: Lane) -> None:
    driver, function = passes.driver, passes.driver.function
    has_noted = function.reserve_bytes(8)
    function.store(has_noted, function.constant(0))
    outlined = Outlined(driver, found.kernel)
    writer = _Writer(found, outlined, *map(outlined.take, (table, count, has_noted)))
    writer.write()
    outlined.finish()
    name = function.lane(POINTER, 1, f"@{driver.module.define(outlined.function)}")
    driver.calls.write(outlined.arguments)
    tasks = (time >= WORTH_SHARING).select(time.like(_TASKS), 1)
    function.call("pijit_launch", name, driver.calls.words, tasks, time, result=INT64)
    if writer.watched:
        driver.has_notes = True
        with (
            function.when(function.load(has_noted, INT64).ne(0), rarely=True),
            function.loop(function.constant(0), count) as number,
        ):
            entries = [entry(function, found.inputs, table, number, term) for term in found.inputs]
            lanes = [function.load(e, t.dtype) for e, t in zip(entries, found.inputs, strict=True)]
            site, note = FpErrorSite(found.inputs, [], 1), reserve_note(function)
            function.store(note, function.constant(len(driver.replay.error_sites)))
            write_note(function, driver.run, note, site, lanes)
            driver.replay.error_sites.append(site)


class _Writer:
    """Writes the kernel. Its tasks share out the vectors of all rows."""

    def __init__(
        self, found: Repetition, around: Outlined, table: Lane, count: Lane, has_noted: Lane
    ) -> None:
        self.found, self.around, self.function = found, around, around.function
        self.table, self.count, self.has_noted = table, count, has_noted
        terms = found.nest.terms
        self.watched = [term for term in terms if term.node and "errors" in term.node.attrs]
        itemsize = max(real_dtype(term.dtype).itemsize for term in terms)
        registers = 4 if sum(t.node.op.cost for t in terms if t.node) < _LIGHT_COST else 2
        self.width = min(registers * engine.vector_bytes() // itemsize, 32)

    def write(self) -> None:
        function, found, width = self.function, self.found, self.width
        _, task, tasks = function.parameters
        *outer, length = (
            functools.reduce(operator.mul, map(self.around.scalar, sizes))
            for sizes in found.nest.loops
        )
        counts = [*outer, (length + (width - 1)) / width]
        vectors = functools.reduce(operator.mul, counts)
        with function.loop(vectors * task / tasks, vectors * (task + 1) / tasks) as rest:
            indices: list[Lane] = []
            for count in reversed(counts[1:]):
                indices, rest = [rest % count, *indices], rest / count
            *indices, vector = rest, *indices
            indices.append(vector * width)
            present = clamped(length - indices[-1], 1, width)
            given = {
                term: self.read(term, indices, present)
                for term in found.nest.terms
                if not term.node and term not in found.inputs
            }
            masks = {a: function.variable(function.constant(0, BOOL, width)) for a in found.masks}
            for access, lane in self.write_passes(given, masks).items():
                if access in masks:
                    self.store_where(access, indices, present, masks[access].get(), lane)
                else:
                    self.store(access, indices, present, lane)

    def write_passes(
        self, given: dict[Term, Lane], masks: dict[Access, Variable]
    ) -> dict[Access, Lane]:
        """Gives what to store. Each of the masks gathers where any pass has written."""
        function, found, width = self.function, self.found, self.width
        changing = {*found.successors, *found.inputs}
        for term in found.nest.terms:
            changing.update([] if changing.isdisjoint(term.operands) else [term])
        lanes, done = dict(given), function.label()
        sinks = function.variable(function.constant(0, FLOAT64, width))
        self.compute([t for t in found.nest.terms if t.node and t not in changing], lanes, sinks)
        state = {load: function.variable(given[load]) for load in found.successors}
        results = {
            a: function.variable(function.constant(0, t.dtype, width))
            for a, t in found.stores.items()
        }
        with function.loop(function.constant(0), self.count) as number:
            lanes.update((load, variable.get()) for load, variable in state.items())
            for term in found.inputs:
                place = entry(function, found.inputs, self.table, number, term)
                lanes[term] = function.splat(function.load(place, term.dtype), width)
            self.compute([t for t in found.nest.terms if t.node and t in changing], lanes, sinks)
            for load, successor in found.successors.items():
                state[load].set(lanes[successor])
            for access, term in found.stores.items():
                results[access].set(lanes[term])
            for access, mask in masks.items():
                mask.set(mask.get() | lanes[found.masks[access]])
            if rule := found.stopping_rule():
                changes = [lanes[mask] if holds else ~lanes[mask] for mask, holds in rule[0]]
                changes += [_differs(lanes[x], lanes[found.successors[x]]) for x in rule[1]]
                function.jump_unless(function.any(any_of(changes)), done)
        function.go_on_at(done)
        if self.watched:
            with function.when(function.any(~sinks.get().is_finite()), rarely=True):
                self.note(given)
        return {access: variable.get() for access, variable in results.items()}

    def compute(self, terms: Iterable[Term], lanes: dict[Term, Lane], sinks: Variable) -> None:
        """Arithmetic needs no harmless operands outside its mask, since a false alarm only costs
        time, and it seldom raises one."""
        pending = PendingFpChecks()
        for term in terms:
            assert term.node
            operands = [
                lanes[x.operands[1] if is_guard(x) and term.node.name in _SELDOM_ERR else x]
                for x in term.operands
            ]
            lanes[term] = self.function.apply(term.node, operands, lambda: "")
            pending.record(term.node, operands, lanes[term])
        for total in pending.totals():
            sinks.set(sinks.get() + total.astype(FLOAT64))

    def note(self, given: dict[Term, Lane]) -> None:
        function, leaves = self.function, list(filter(_is_variable, given))
        site = FpErrorSite(leaves, self.watched, self.width, list(self.found.successors.items()))
        self.around.checker.write(site, [given[leaf] for leaf in leaves])
        function.store(self.has_noted, function.constant(1))

    # A vector that is not whole, or not contiguous, goes by way of a buffer.

    def read(self, term: Term, indices: Sequence[Lane], present: Lane) -> Lane:
        function, width, source = self.function, self.width, term.source
        if isinstance(source, Value):
            return function.splat(self.around.scalar(source), width)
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

    def store(self, access: Access, indices: Sequence[Lane], present: Lane, values: Lane) -> None:
        function, dtype = self.function, values.dtype
        first, stride, buffer, is_buffered = self.locate(access, indices, present)
        function.store(is_buffered.select(buffer, first), values)
        with self.each_lane(is_buffered, present) as lane:
            element = function.load(function.offset(buffer, lane, dtype.itemsize), dtype)
            function.store(function.offset(first, lane * stride), element)

    def store_where(
        self, access: Access, indices: Sequence[Lane], present: Lane, mask: Lane, values: Lane
    ) -> None:
        function, dtype, bits = self.function, values.dtype, self.function.bits(mask)
        first, stride, buffer, _ = self.locate(access, indices, present)
        function.store(buffer, values)
        with self.each_lane(bits.ne(0), present) as lane:
            element = function.load(function.offset(buffer, lane, dtype.itemsize), dtype)
            is_written = (bits >> lane & 1).ne(0)
            masked.store(function, [function.offset(first, lane * stride)], is_written, element)

    def locate(
        self, access: Access, indices: Sequence[Lane], present: Lane
    ) -> tuple[Lane, Lane, Lane, Lane]:
        """The first element's address, the stride, a buffer, and whether to use that."""
        function, array = self.function, access.array
        first, stride = self.around.data(array), function.constant(0)
        for index, axis in zip(indices, access.axes, strict=True):
            stride = function.constant(0) if axis is None else self.around.stride(array, axis)
            first = function.offset(first, index * stride)
        buffer = function.reserve_bytes(self.width * array.dtype.itemsize)
        always = function.constant(True, BOOL)
        return first, stride, buffer, present < self.width if access.is_contiguous else always

    @contextlib.contextmanager
    def each_lane(self, is_buffered: Lane, count: Lane) -> Iterator[Lane]:
        function = self.function
        with function.when(is_buffered), function.loop(function.constant(0), count) as lane:
            yield lane


def _is_variable(term: Term) -> bool:
    return not isinstance(term.source, Value) or term.source.known is None


def _differs(old: Lane, new: Lane) -> Lane:
    if old.kind not in "fc":
        return old.ne(new)
    bits = f"i{old.real.dtype.itemsize}"
    return any_of(
        [a.view(bits).ne(b.view(bits)) for a, b in zip(old.parts, new.parts, strict=True)]
    )
