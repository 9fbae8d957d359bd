"""Has threads take the iterations of a loop that `passes/tile_chains.py` made."""

from __future__ import annotations

from ....analysis.domain import iterated_shape
from ....exits import Cause
from ....ir.graph import Node
from ....ir.sizes import most_elements
from ....runtime import thread_count
from ...native import inner_loops
from ...native.emitter import Writers
from ..emitter import FunctionEmitter
from ..functions import Effort
from .worker import Worker

_TASKS_PER_THREAD = 8
_NANOSECONDS_PER_BLOCK = 10_000  # at the least


def write_chain(emitter: FunctionEmitter, loop: Node) -> None:
    assert loop.body
    function, count = emitter.function, loop.args[0].known
    worker = _ChainWorker(emitter, Writers(emitter.writers, host=inner_loops.write_product_alone))
    with emitter.noting():
        (_, task, tasks), blocks = worker.function.parameters, worker.scalar(loop.args[0])
        with worker.function.loop(blocks * task / tasks, blocks * (task + 1) / tasks) as index:
            worker.values[loop.body.params[0]] = index
            worker.write_nodes(loop.body.nodes[:-1])
    numbers = min(count, _TASKS_PER_THREAD * thread_count()), count * _NANOSECONDS_PER_BLOCK
    status = worker.outlined.launch(worker.define(Effort.NONE), *map(function.constant, numbers))
    for outcome in worker.outlined.outcomes:
        target = emitter.lack_of_memory(loop) if outcome < 0 else emitter.failure(Cause(outcome))
        function.jump_if(status.eq(outcome), target, rarely=True)
    for kernel in loop.body.nodes:
        if kernel.body:
            elements = count * most_elements(iterated_shape(kernel.body.nodes[0]))
            emitter.fuel.count_kernel(kernel, function.constant(elements))


class _ChainWorker(Worker):
    def failure(self, cause: Cause) -> str:
        return self.abandon(cause)
