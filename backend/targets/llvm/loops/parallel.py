"""Has threads run some iterations of a loop, as a fast path past its body. See `parallel_for.c`
too.

The loop is written a second time, as a function of a range of iterations. That has no checkpoints:
whatever goes wrong in it, the runtime undoes the range and the ordinary loop does it again.
"""

from __future__ import annotations

import numpy as np

from ....ir.graph import ABSENT, MAX_SIZE, Node, Value
from ....ir.types import BOOL, INT64
from ....ops.vec import Vec
from ....passes.loops.parallelize import ParallelPlan, Slab, parallel_plan
from ....runtime import thread_count
from ...native.emitter import Writers
from ..emitter import FunctionEmitter
from ..functions import Effort
from ..instructions.code import POINTER, Code
from .counted import CountedLoop
from .worker import Worker

_PACE_WORDS = 4
_LARGEST_TEMPORARY = 2**18  # bytes; each thread has its own, so larger ones would raise the peak


def write_chunk(loop: CountedLoop) -> None:
    emitter, function, first = loop.emitter, loop.function, loop.counter.get()
    plan = parallel_plan(loop.loop, emitter.aliases, emitter.graph)
    assert plan
    worker = _LoopWorker(emitter, plan)
    name = worker.write_loop(loop.loop)
    pace = function.reserve_bytes(8 * _PACE_WORDS)
    with function.at_entry():
        function.store(pace, function.constant(0, INT64, _PACE_WORDS))
        rest = function.variable(function.constant(0))
    rest.set(rest.get() - 1)
    with function.when(rest.get() < 0, rarely=True):
        emitter.wait()
        is_safe = function.constant(True, BOOL)
        for pair in plan.apart:
            is_safe &= emitter.are_disjoint(*pair)
        slabs = [_describe(emitter, slab) for slab in plan.slabs]
        for _, is_within in slabs:
            is_safe &= is_within
        carried = [variable for (variable,) in loop.carried.variables]
        record = function.reserve_bytes(8 + 24 * len(carried))
        emitter.calls.write(
            [word for words, _ in slabs for word in words] + worker.outlined.arguments
        )
        left = is_safe.select(loop.count - first, 0)
        numbers = map(function.constant, (thread_count(), len(slabs), len(carried)))
        operands = emitter.run, pace, name, first, left, *numbers, record
        function.store(pace, function.constant(0))
        done = function.call("pijit_parallel_for", *operands, result=INT64)
        rest.set(function.load(pace, INT64))
        with function.when(done > 0):
            emitter.fuel.spend(function.load(record, INT64))
            for number, variable in enumerate(carried):
                is_set, value = _entry(function, record, number)
                latest = function.load(value, variable.dtype)
                variable.set(function.load(is_set, INT64).ne(0).select(latest, variable.get()))
            loop.counter.set(first + done)
            loop.start_again()


def _entry(code: Code, record: Vec, number: int) -> tuple[Vec, Vec]:
    """The addresses of whether a carried value has been set, and of the value."""
    return code.offset(record, 1 + 3 * number, 8), code.offset(record, 2 + 3 * number, 8)


def _describe(emitter: FunctionEmitter, slab: Slab) -> tuple[list[Vec], Vec]:
    """The runtime's words for a slab, and whether it may trust them."""
    function, array, start = (
        emitter.function,
        emitter.array(slab.array),
        emitter.evaluate(slab.start),
    )
    data, runs, gap = array.data, function.constant(1), function.constant(0)
    is_within = (start + MAX_SIZE).astype(np.uint64) < 2 * MAX_SIZE
    for axis, form in slab.fixed.items():
        index = emitter.evaluate(form)
        is_within &= index.astype(np.uint64) < array.shape[axis].astype(np.uint64)
        data = function.offset(data, index * array.strides[axis])
    for axis in slab.spanned:
        runs, gap = runs * array.shape[axis], array.strides[axis]
    along = array.shape[slab.axis], array.strides[slab.axis]
    owner = array.owner if slab.may_be_shared else function.constant(None, POINTER)
    return [data, start, function.constant(slab.step), *along, runs, gap, owner], is_within


class _LoopWorker(Worker):
    def __init__(self, caller: FunctionEmitter, plan: ParallelPlan) -> None:
        writers = Writers(caller.writers, poll=_LoopWorker.poll)
        super().__init__(caller, writers, first=INT64, stop=INT64, record=POINTER, deadline=INT64)
        self.marks.unread, self.way_out = plan.unread, self.abandon(0)

    def write_loop(self, loop: Node) -> Vec:
        function, (_, first, stop, record, _) = self.function, self.function.parameters
        function.is_hot = True
        CountedLoop(self, loop).write(first, stop, [ABSENT] * len(loop.results))
        function.store(record, self.fuel.used())
        for number, result in enumerate(loop.results):
            is_set, value = _entry(function, record, number)
            function.store(is_set, self.marks.is_set(function, result).astype(INT64))
            function.store(value, self.scalar(result))
        assert loop.body
        has_scalar_loops = any(n.op.is_loop for n in loop.body.walk())
        effort = Effort.LOOPS if has_scalar_loops else Effort.VECTORS
        return self.define(effort)

    def compute(self, node: Node) -> None:
        super().compute(node)
        if node.name == "where" and node.result in self.marks.unread:
            condition, *arms = node.args
            marks = (self.marks.is_set(self.function, arm) for arm in arms)
            self.marks[node.result] = self.scalar(condition).select(*marks)

    def size_of(self, array: Value) -> Vec:
        size = self.function.constant(array.dtype.itemsize)
        for length in self.shape(array):
            size *= length
            is_too_large = (length > _LARGEST_TEMPORARY) | (size > _LARGEST_TEMPORARY)
            self.function.jump_if(is_too_large, self.abandon(0), rarely=True)
        return size

    def abandon(self, outcome: int) -> str:
        return super().abandon(1)

    def poll(self, node: Node) -> None:
        function = self.function
        with self.fuel.when_empty():
            is_late = function.call("pijit_is_late", function.parameters[-1], result=INT64)
            function.jump_if(is_late.ne(0), self.abandon(0))

    def leave(self, node: Node, cause: Vec) -> None:
        self.function.jump(self.abandon(0))
