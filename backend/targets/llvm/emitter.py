"""Writes the nodes of a graph into one function: its scalars, control flow and exits."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...analysis.fp_errors import PendingFpChecks
from ...exits import ARRAY_WORK, CAUSES, Cause, Settings
from ...ir.aliases import is_on_stack
from ...ir.graph import ABSENT, Graph, Node, Region, Value
from ...ir.sizes import Affine
from ...ir.types import BOOL, FLOAT64, INT64
from ...nest.schedule import Run
from ...ops import Kind
from ...ops.vec import Vec
from ...passes.memory import most_bytes
from ..native import emitter as native
from ..native.abi import Calls, formats
from ..native.arrays import Descriptor
from ..native.emitter import Writers, handed_back
from ..native.fuel import Fuel
from .carried import Carried, Marks
from .emit.fp_checks import fail_on_error
from .instructions.code import POINTER, Variable
from .instructions.function import Function
from .objects import Objects
from .saved import Saved

_BYTE, _UNSIGNED = np.dtype(np.uint8), np.dtype(np.uint64)
writes = Writers(native.writes)
# Errors in scalars are tested for together, before whatever could reveal or hide one. A release
# is such a thing: it may free an array that the checkpoint of a pending error still needs.
_LEAVES_ERRORS_PENDING = (
    "view",
    "reshape",
    "restride",
    "part",
    "load",
    "check",
    "disjoint",
    "empty",
    "observe",
    "wait",
    "if",
    "block",
)


def _is_tight(loop: Node) -> bool:
    """Whether an iteration may take only nanoseconds: nothing in it allocates."""
    assert loop.body
    return not any(node.name == "empty" and "stack" not in node.attrs for node in loop.body.walk())


class FunctionEmitter(native.FunctionEmitter):
    function: Function

    def __init__(
        self,
        graph: Graph,
        settings: Settings,
        function: Function,
        writers: Writers,
        run: Vec,
        words: Vec,
        slots: Vec,
        objects: Vec,
        caller: FunctionEmitter | None = None,
    ) -> None:
        super().__init__(graph, settings, caller)
        self.function, self.module, self.writers = function, function.module, writers
        self.run, self.slot_memory, self.objects = run, slots, Objects(graph)
        self.blocks = {node.body for node in graph.walk() if node.name == "block"}
        self.queues = any(n.attrs.get("schedule", "").startswith(Run.QUEUE) for n in graph.walk())
        self.calls = Calls(function, words, objects, graph.inputs)
        self.fuel = Fuel(function, Variable(function, INT64), Variable(function, INT64, cold=True))
        self.saved = Saved(function, self.calls)
        self.values: dict[Value, Vec | Descriptor] = {ABSENT: self.function.constant(None, POINTER)}
        self.slots: dict[Value, int] = {}
        self.targets: dict[Region, tuple[str, Carried]] = {}
        self.pending, self.has_notes = PendingFpChecks(), False
        self.deferred_sinks: Variable | None = None  # their sum over the iterations of this loop
        self.accumulators: dict[Value, Value] = {}  # of that loop, and the result that each gives
        self.checkpoint: Node | None = None
        self.way_out: str | None = None  # if set, failures go there and not to the checkpoint
        self.marks = Marks()
        self.is_spare = False  # this is the body of a parallel loop, for what threads leave of it
        self.failures: dict[Node, dict[Cause, str]] = {}
        self.abandonments: dict[int, str] = {}

    def region(self, region: Region) -> None:
        with self.scope():
            self.write_nodes(region.nodes)

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        outer = self.checkpoint, self.has_notes, self.fuel.owed
        pending, self.pending = self.pending, self.pending.copy()
        yield
        self.checkpoint, self.has_notes, self.fuel.owed = outer
        self.pending = pending

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """Write nodes one more time. A failure in them only skips the rest."""
        values, self.way_out = self.values, self.function.label()
        self.values = dict(values)
        with self.scope():
            yield
        self.function.go_on_at(self.way_out)
        self.values, self.way_out = values, None

    def write_nodes(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if node.op.kind is Kind.ELEMENTWISE:
                self.compute(node)
            else:
                if node.name not in _LEAVES_ERRORS_PENDING:
                    self.test_for_errors()
                was_hot = self.function.is_hot
                if node.op.is_loop:
                    self.function.is_hot = _is_tight(node)
                self.writers[node.name](self, node)
                self.function.is_hot = was_hot
            self.fuel.count(node)

    def test_for_errors(self) -> None:
        pending, self.pending = self.pending, PendingFpChecks()
        if not self.deferred_sinks:
            fail_on_error(self.function, pending, self.nonfinite_expected, self.failure)
            return
        for value in self.accumulators:
            if value in self.values:
                pending.exclude(self.scalar(value))
        for total in pending.totals():
            self.deferred_sinks.set(self.deferred_sinks.get() + total.astype(FLOAT64))

    # Values

    def carried(self, receivers: Sequence[Value]) -> Carried:
        return Carried(self, self.function, self.marks, receivers)

    def evaluate(self, form: Affine, given: Mapping[Value, Vec] | None = None) -> Vec:
        total = self.function.constant(form.offset)
        for value, factor in sorted(form.terms, key=lambda term: term[0].serial):
            total += (given[value] if given and value in given else self.scalar(value)) * factor
        return total

    def reserve(self, array: Value, zeroed: bool) -> Vec:
        size = most_bytes(array)
        data = self.function.reserve_bytes(size or 1)
        if zeroed:
            self.clear(data, self.function.constant(size))
        return data

    def clear(self, data: Vec, size: Vec) -> None:
        byte, is_volatile = self.function.constant(0, _BYTE), self.function.constant(0, BOOL)
        self.function.call("llvm.memset.p0.i64", data, byte, size, is_volatile)

    def compute(self, node: Node) -> None:
        operands = [self.scalar(arg) for arg in node.args]
        is_division = node.name in ("floor_divide", "remainder") and node.result.dtype == INT64
        if is_division and all(arg.low >= 0 for arg in node.args):  # no rounding to correct
            operands = [self.function.vec(_UNSIGNED, 1, x.text, x.known) for x in operands]
        result = self.function.apply(node, operands, lambda: self.failure(Cause.FAILED))
        self.values[node.result] = result
        self.pending.record(node, operands, result)

    # Leaving

    def failure(self, cause: Cause) -> str:
        if self.way_out:
            return self.way_out
        assert self.checkpoint
        labels = self.failures.setdefault(self.checkpoint, {})
        return labels.get(cause) or labels.setdefault(cause, self.function.label())

    def abandon(self, outcome: int) -> str:
        return self.abandonments.setdefault(outcome, f"abandon{-outcome}")

    def leave(self, node: Node, cause: Vec) -> None:
        number, args = node.attrs["number"], handed_back(node)
        self.calls.exits[number] = formats(args)
        words = [self.fuel.used(), *self.words(args)]
        # The runtime boxes arrays after this function has returned, when its stack is gone.
        stacked = {self.array(arg).data.text: arg for arg in args if is_on_stack(arg)}
        self.calls.skip(words)
        moved = {
            name: self.calls.append(self.array(array).data, most_bytes(array))
            for name, array in stacked.items()
        }
        self.saved.write([moved.get(word.text, word) for word in words])
        self.function.do(f"ret i64 {(cause + number * CAUSES).text}")

    def wait(self) -> None:
        """Run the kernels that are queued."""
        if self.queues and self.may_launch:
            self.function.call("pijit_wait", self.run)


@writes("load")
def _load(emitter: FunctionEmitter, node: Node) -> None:
    array, *indices = node.args
    address = emitter.array(array).address(emitter.function, [emitter.scalar(i) for i in indices])
    with emitter.function.accessing(emitter.aliases.storage(array)):
        emitter.values[node.result] = emitter.function.load(address, array.dtype)


@writes("store")
def _store(emitter: FunctionEmitter, node: Node) -> None:
    array, value, *indices = node.args
    address = emitter.array(array).address(emitter.function, [emitter.scalar(i) for i in indices])
    with emitter.function.accessing(emitter.aliases.storage(array)):
        emitter.function.store(address, emitter.scalar(value))


@writes("wait")
def _wait(emitter: FunctionEmitter, node: Node) -> None:
    emitter.wait()


@writes("checkpoint")
def _checkpoint(emitter: FunctionEmitter, node: Node) -> None:
    emitter.warn()
    emitter.fuel.pay(at_least=ARRAY_WORK)
    emitter.checkpoint = node


@writes("exit")
def _exit(emitter: FunctionEmitter, node: Node) -> None:
    emitter.settle()
    emitter.leave(node, emitter.function.constant(int(Cause.REACHED)))


@writes("jump")
def _jump(emitter: FunctionEmitter, node: Node) -> None:
    assert node.target
    label, carried = emitter.targets[node.target]
    if node.target in emitter.blocks:
        emitter.fuel.bring_to(node.target)
    else:
        emitter.settle()
    carried.give(node.args)
    emitter.function.jump(label)


@writes("if")
def _if(emitter: FunctionEmitter, node: Node) -> None:
    assert node.body
    after = emitter.function.label()
    leaves_loop = node.body.nodes[-1].name == "exit" and bool(emitter.targets)
    then = emitter.function.label()
    emitter.function.jump_if(emitter.scalar(node.args[0]), then, rarely=leaves_loop)
    emitter.function.jump(after)
    emitter.function.start(then)
    emitter.region(node.body)
    emitter.function.start(after)


@writes("block")
def _block(emitter: FunctionEmitter, node: Node) -> None:
    assert node.body
    after, results = emitter.targets[node.body] = (
        emitter.function.label(),
        emitter.carried(node.results),
    )
    with emitter.noting():
        emitter.region(node.body)
    del emitter.targets[node.body]
    emitter.function.start(after)
    emitter.pending = PendingFpChecks()  # every way here has tested for the pending errors
    emitter.fuel.join(node.body)
    results.take(node.results)


@writes("while")
def _while(emitter: FunctionEmitter, node: Node) -> None:
    assert node.body
    header, carried = emitter.targets[node.body] = (
        emitter.function.label(),
        emitter.carried(node.body.params),
    )
    emitter.settle()
    carried.give(node.args)
    emitter.function.go_on_at(header)
    carried.take(node.body.params)
    emitter.region(node.body)
    del emitter.targets[node.body]
