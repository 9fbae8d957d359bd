"""Writes a graph as one function: its scalars, control flow, host calls and exits."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...analysis.fp_errors import PendingFpChecks
from ...exits import ARRAY_WORK, CAUSES, Cause, Settings
from ...ir.graph import ABSENT, Graph, Node, Region, Value
from ...ir.sizes import Affine, forget_forms, most_elements
from ...ir.types import BOOL, FLOAT64, INT64
from ...ops import Kind
from ...ops.lanes import Lane
from ...passes.loops.in_place import shifts
from ...passes.memory import most_bytes
from ..native import draws, hosts, inner_loops
from ..native import driver as native
from ..native.abi import Calls, formats
from ..native.arrays import Descriptor
from ..native.driver import Writer, Writers, handed_back, is_on_stack
from ..native.fuel import Fuel
from . import accesses
from .carried import Carried
from .effort import effort_for_entry
from .emit.batches import Batches
from .emit.fp_checks import NOTE_SIZE, fail_on_error
from .emit.kernels import write_kernel
from .functions import ENTRY
from .instructions.code import POINTER, Module, Variable
from .instructions.function import Function
from .loops.counted import Passes
from .saved import SAVED_COUNT, Saved

_BYTE, _UNSIGNED = np.dtype(np.uint8), np.dtype(np.uint64)
_WORTH_TALLYING = 2**14  # elements
writes = Writers(native.writes)
_HOST_WRITERS: dict[str | None, Writer] = {
    None: hosts.write_python_call,
    "direct": accesses.write_direct_call,
    "device": hosts.write_device_call,
    "loop": inner_loops.write_call,
    "draw": draws.write_draw,
    "twister": draws.write_twister,
}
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
    "if",
    "block",
)


def _is_tight(loop: Node) -> bool:
    """Whether a pass may take only nanoseconds: nothing in it allocates."""
    assert loop.body
    return not any(node.name == "empty" and "stack" not in node.attrs for node in loop.body.walk())


class Driver(native.Driver):
    function: Function

    def __init__(self, graph: Graph, settings: Settings) -> None:
        forget_forms(graph)
        super().__init__(graph, settings)
        self.batches = Batches(graph, self.aliases)
        self.shifts = {k: s for s in shifts(graph, self.aliases) for k in (s.first, s.second)}
        self.module, self.objects = Module(), accesses.Objects(graph)
        parameters = dict.fromkeys(("run", "words", "slots", "objects"), POINTER)
        function = Function(self.module, settings.exact, **parameters)
        self.run, words, self.slot_memory, objects = function.parameters
        self.blocks = {node.body for node in graph.walk() if node.name == "block"}
        self.could_share = True  # threads share no loop around this place
        self.begin(function, words, objects)

    def begin(self, function: Function, words: Lane, objects: Lane) -> None:
        """Set up what belongs to one function."""
        self.function, self.calls = function, Calls(function, words, objects, self.graph.inputs)
        self.fuel = Fuel(function, Variable(function, INT64), Variable(function, INT64, cold=True))
        self.saved = Saved(function, self.calls)
        self.values: dict[Value, Lane | Descriptor] = {
            ABSENT: self.function.constant(None, POINTER)
        }
        self.slots: dict[Value, int] = {}
        self.targets: dict[Region, tuple[str, Carried]] = {}
        self.pending, self.has_notes = PendingFpChecks(), False
        self.deferred_sinks: Variable | None = None  # their sum over the passes of this loop
        self.accumulators: dict[Value, Value] = {}  # of that loop, and the result that each gives
        self.checkpoint: Node | None = None
        self.way_out: str | None = None  # if set, failures go there and not to the checkpoint
        self.unread: set[Value] = set()  # these may be what an unknown earlier pass has left
        self.marks: dict[Value, Lane] = {}  # and each has one, which is true if it is not
        self._failures: dict[Node, dict[Cause, str]] = {}
        self._abandonments: dict[int, str] = {}

    def write(self) -> str:
        function = self.function
        self.calls.rewind()
        for value in self.graph.inputs:
            self.receive(value)
        self.region(self.graph.body)
        function.is_hot = True  # nothing that an exit computes is worth a copy
        for checkpoint, labels in self._failures.items():
            shared, cause = function.label(), Variable(function, INT64)
            for which, label in labels.items():
                function.start(label)
                cause.set(function.constant(int(which)))
                function.jump(shared)
            function.start(shared)
            self.leave(checkpoint, cause.get())
        for outcome, label in self._abandonments.items():
            function.start(label)
            function.do(f"ret i64 {outcome}")
        self.module.define(function, ENTRY, effort_for_entry(self.graph))
        text = self.module.text().replace(NOTE_SIZE, str(self.replay.note_size))
        return text.replace(SAVED_COUNT, str(self.saved.count))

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
                if node in self.batches.waits:
                    self.wait()
                was_hot = self.function.is_hot
                if node.name in ("for", "while"):
                    self.function.is_hot = _is_tight(node)
                writes[node.name](self, node)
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

    def is_set(self, value: Value) -> Lane:
        if value in self.unread:
            return self.marks[value]
        return self.function.constant(value is not ABSENT, BOOL)

    def evaluate(self, form: Affine, given: Mapping[Value, Lane] | None = None) -> Lane:
        total = self.function.constant(form.offset)
        for value, factor in sorted(form.terms, key=lambda term: term[0].serial):
            total += (given[value] if given and value in given else self.scalar(value)) * factor
        return total

    def reserve(self, array: Value, zeroed: bool) -> Lane:
        size = most_bytes(array)
        data = self.function.reserve_bytes(size or 1)
        if zeroed:
            self.clear(data, self.function.constant(size))
        return data

    def clear(self, data: Lane, size: Lane) -> None:
        byte, is_volatile = self.function.constant(0, _BYTE), self.function.constant(0, BOOL)
        self.function.call("llvm.memset.p0.i64", data, byte, size, is_volatile)

    def compute(self, node: Node) -> None:
        operands = [self.scalar(arg) for arg in node.args]
        is_division = node.name in ("floor_divide", "remainder") and node.result.dtype == INT64
        if is_division and all(arg.low >= 0 for arg in node.args):  # no rounding to correct
            operands = [self.function.lane(_UNSIGNED, 1, x.text, x.known) for x in operands]
        result = self.function.apply(node, operands, lambda: self.failure(Cause.FAILED))
        self.values[node.result] = result
        self.pending.record(node, operands, result)

    # Leaving

    def failure(self, cause: Cause) -> str:
        if self.way_out:
            return self.way_out
        assert self.checkpoint
        labels = self._failures.setdefault(self.checkpoint, {})
        return labels.get(cause) or labels.setdefault(cause, self.function.label())

    def abandon(self, outcome: int) -> str:
        return self._abandonments.setdefault(outcome, f"abandon{-outcome}")

    def leave(self, node: Node, cause: Lane) -> None:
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
        if self.batches.queued and self.may_launch:
            self.function.call("pijit_wait", self.run)


@writes("load")
def _load(driver: Driver, node: Node) -> None:
    array, *indices = node.args
    address = driver.array(array).address(driver.function, [driver.scalar(i) for i in indices])
    with driver.function.accessing(driver.aliases.storage(array)):
        driver.values[node.result] = driver.function.load(address, array.dtype)


@writes("store")
def _store(driver: Driver, node: Node) -> None:
    array, value, *indices = node.args
    address = driver.array(array).address(driver.function, [driver.scalar(i) for i in indices])
    with driver.function.accessing(driver.aliases.storage(array)):
        driver.function.store(address, driver.scalar(value))


def _is_tally(kernel: Node) -> bool:
    """Whether it has many elements, and needs their order only to add them to dense bins."""
    assert kernel.body
    serial = [n for n in kernel.body.nodes if n.name == "scatter" or n.op.kind is Kind.FILTER]
    return bool(serial) and all(
        node.attrs.get("combine") == "add"
        and (node.args[0].dtype.kind in "iu" or "any_order" in node.attrs)
        and node.args[0].array.layout.dense
        and most_elements(node.args[1].shape) >= _WORTH_TALLYING
        for node in serial
    )


@writes("kernel")
def _kernel(driver: Driver, node: Node) -> None:
    error_sites = len(driver.replay.error_sites)
    if node in driver.shifts:
        from .emit.shifts import write_shift

        elements = write_shift(driver, driver.shifts[node], node)
    elif _is_tally(node):
        from .emit.tallies import write_tallies

        elements = write_tallies(driver, node)
    else:
        elements = write_kernel(driver, node)
    driver.fuel.count_kernel(node, elements)
    driver.has_notes |= len(driver.replay.error_sites) > error_sites


@writes("host")
def _host(driver: Driver, node: Node) -> None:
    if not node.is_replayable:
        driver.warn()
    _HOST_WRITERS[node.attrs.get("native")](driver, node)


@writes("checkpoint")
def _checkpoint(driver: Driver, node: Node) -> None:
    driver.warn()
    driver.fuel.pay(at_least=ARRAY_WORK)
    driver.checkpoint = node


@writes("exit")
def _exit(driver: Driver, node: Node) -> None:
    driver.settle()
    driver.leave(node, driver.function.constant(int(Cause.REACHED)))


@writes("jump")
def _jump(driver: Driver, node: Node) -> None:
    assert node.target
    label, carried = driver.targets[node.target]
    if node.target in driver.blocks:
        driver.fuel.bring_to(node.target)
    else:
        driver.settle()
    carried.give(node.args)
    driver.function.jump(label)


@writes("if")
def _if(driver: Driver, node: Node) -> None:
    assert node.body
    after = driver.function.label()
    leaves_loop = node.body.nodes[-1].name == "exit" and bool(driver.targets)
    then = driver.function.label()
    driver.function.jump_if(driver.scalar(node.args[0]), then, rarely=leaves_loop)
    driver.function.jump(after)
    driver.function.start(then)
    driver.region(node.body)
    driver.function.start(after)


@writes("block")
def _block(driver: Driver, node: Node) -> None:
    assert node.body
    error_sites = len(driver.replay.error_sites)
    after, results = driver.targets[node.body] = (
        driver.function.label(),
        Carried(driver, node.results),
    )
    driver.region(node.body)
    del driver.targets[node.body]
    driver.function.start(after)
    driver.pending = PendingFpChecks()  # every way here has tested for the pending errors
    driver.has_notes |= len(driver.replay.error_sites) > error_sites
    driver.fuel.join(node.body)
    results.take(node.results)


@writes("for")
def _for(driver: Driver, node: Node) -> None:
    if "in_blocks" in node.attrs and driver.may_launch:
        from .loops.chains import write_blocks

        write_blocks(driver, node)
        return
    count, *initial = node.args
    with driver.running(node):
        Passes(driver, node).write(driver.function.constant(0), driver.scalar(count), initial)


@writes("while")
def _while(driver: Driver, node: Node) -> None:
    assert node.body
    header, carried = driver.targets[node.body] = (
        driver.function.label(),
        Carried(driver, node.body.params),
    )
    driver.settle()
    carried.give(node.args)
    driver.function.go_on_at(header)
    carried.take(node.body.params)
    driver.region(node.body)
    del driver.targets[node.body]
