"""Has threads take the passes of a loop that `passes/blocks.py` made."""

from __future__ import annotations

from ....analysis.domain import iterated_shape
from ....exits import Cause
from ....ir.graph import Node
from ....ir.sizes import most_elements
from ....ir.types import INT64
from ....runtime import thread_count
from ...native import inner_loops
from ..driver import Driver
from ..functions import Effort
from ..instructions.code import POINTER
from .worker import Worker

_TASKS_PER_THREAD = 8
_NANOSECONDS_PER_BLOCK = 10_000  # at the least


def write_blocks(driver: Driver, loop: Node) -> None:
    assert loop.body
    function, count, error_sites = (
        driver.function,
        loop.args[0].known,
        len(driver.replay.error_sites),
    )
    worker = _BlockWorker(driver, task=INT64, tasks=INT64)
    name = function.lane(POINTER, 1, f"@{worker.write_task(loop)}")
    driver.wait()
    driver.calls.write(worker.arguments)
    numbers = min(count, _TASKS_PER_THREAD * thread_count()), count * _NANOSECONDS_PER_BLOCK
    operands = name, driver.calls.words, *map(function.constant, numbers)
    status = function.call("pijit_launch", *operands, result=INT64)
    for outcome in worker.outcomes:
        target = driver.lack_of_memory(loop) if outcome < 0 else driver.failure(Cause(outcome))
        function.jump_if(status.eq(outcome), target, rarely=True)
    for kernel in loop.body.nodes:
        if kernel.body:
            elements = count * most_elements(iterated_shape(kernel.body.nodes[0]))
            driver.fuel.count_kernel(kernel, function.constant(elements))
    driver.has_notes |= len(driver.replay.error_sites) > error_sites


class _BlockWorker(Worker):
    def write_task(self, loop: Node) -> str:
        assert loop.body
        (_, task, tasks), count = self.function.parameters, self.scalar(loop.args[0])
        with self.function.loop(count * task / tasks, count * (task + 1) / tasks) as index:
            self.values[loop.body.params[0]] = index
            for node in loop.body.nodes[:-1]:
                if node.name == "host":
                    inner_loops.write_product_alone(self, node)
                else:
                    self.write_nodes([node])
        return self.define(Effort.NONE)

    def failure(self, cause: Cause) -> str:
        return self.abandon(cause)
