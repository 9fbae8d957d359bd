"""Writes a graph as one function: its scalars, control flow, host calls and exits.

The function is called as the `llvm` target's is, by the same runtime.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from ...analysis.fp_errors import PendingFpChecks
from ...exits import ARRAY_WORK, CAUSES, Cause, Settings
from ...ir.graph import ABSENT, Graph, Node, Region, Value
from ...ir.types import INT64
from ...ops import Kind
from ...ops.vec import Vec
from ...passes.memory import most_bytes
from ..native import POINTER, abi, draws, hosts, inner_loops
from ..native import emitter as native
from ..native.arrays import Descriptor
from ..native.emitter import Writer, Writers, handed_back, words_of
from ..native.fuel import Fuel
from .code import Function, Module, element, tupled
from .control import Control
from .fp_checks import NOTE_SIZE, FpChecker
from .kernels import Caller, write_kernel
from .source import Variable

writes = Writers(native.writes | hosts.WRITERS)
_HOST_WRITERS: dict[str | None, Writer] = {
    None: hosts.write_python_call,
    "direct": hosts.write_direct_call,
    "loop": inner_loops.write_call,
    "draw": draws.write_draw,
    "twister": draws.write_twister,
}
_LEAVES_ERRORS_PENDING = ("view", "reshape", "restride", "part", "load", "check", "disjoint")
_STACK = "STACK"  # a constant of the module: where small arrays start, after the words


class _Calls(abi.Calls):
    code: Function

    def write(self, vecs: Sequence[Vec], skipping: Sequence[bool] = ()) -> None:
        """In one statement."""
        self.make_room(vecs)
        self.code.store_words(self.words, vecs)

    def make_room(self, vecs: Sequence[Vec]) -> None:
        self.word_count = max(self.word_count, abi.word_total(vecs))


class FunctionEmitter(Caller):
    calls: _Calls

    def __init__(self, graph: Graph, settings: Settings) -> None:
        super().__init__(graph, settings)
        self.module = Module()
        parameters = dict.fromkeys(("run", "words", "slots", "objects"), POINTER)
        function = self.function = Function(self.module, settings.exact, **parameters)
        self.run, words, self.slot_memory, objects = function.parameters
        self.calls = _Calls(function, words, objects, graph.inputs)
        self.control = Control(function, graph)
        left, given = (Variable(function, INT64, stem) for stem in ("fuel", "given"))
        self.fuel, self.spent = Fuel(function, left, given), f"{given.name} - {left.name}"
        self.values: dict[Value, Vec | Descriptor] = {ABSENT: function.constant(None, POINTER)}
        self.names: dict[Value, str] = {}  # of the arrays
        self.slots: dict[Value, int] = {}
        self.carried: dict[Region, _Carried] = {}
        self.pending, self.has_notes = PendingFpChecks(), False
        self.checkpoint = 0, "()"  # its first outcome, and what it hands back
        self.stack_bytes = 0

    def write(self) -> str:
        for value in self.graph.inputs:
            self.receive(value)
        self.region(self.graph.body)
        self.module.define(self.function, "entry")
        if self.replay.error_sites:
            self.module.constants[NOTE_SIZE] = self.replay.note_size
        if self.stack_bytes:
            self.module.constants[_STACK] = 8 * self.calls.word_count
            self.calls.word_count += self.stack_bytes // 8
        return self.module.text()

    def region(self, region: Region) -> None:
        outer = self.checkpoint, self.has_notes, self.fuel.owed
        with contextlib.ExitStack() as branches:
            for node in region.nodes:
                if node.op.kind is Kind.ELEMENTWISE:
                    self.compute(node)
                else:
                    if node.name not in _LEAVES_ERRORS_PENDING:
                        self.test_for_errors()
                    writes[node.name](self, node)
                if node.name == "if" and node.body and self.control.needs_else(node.body):
                    branches.enter_context(self.function.under("else"))
                self.fuel.count(node)
        self.checkpoint, self.has_notes, self.fuel.owed = outer

    def test_for_errors(self) -> None:
        pending, self.pending = self.pending, PendingFpChecks()
        if pending:
            FpChecker(self, self.replay, self.nonfinite_expected, fails=True).test(pending)

    # Values

    def element(self, array: Value, indices: Sequence[Vec]) -> str:
        return element(self.names[array], indices)

    def bind(self, array: Value, descriptor: Descriptor) -> None:
        super().bind(array, descriptor)
        self.names[array] = self.function.array(array, descriptor.data, descriptor.strides)

    def reserve(self, array: Value, zeroed: bool) -> Vec:
        """It follows the words, which are still there when an exit's are boxed."""
        function, size = self.function, most_bytes(array)
        place = f"{self.calls.words.text} + {_STACK} + {self.stack_bytes}"
        data = function.emit(POINTER, place, "data")
        self.stack_bytes += size + 8 & -8
        if zeroed:
            function.call("memset", data, function.constant(0), function.constant(size))
        return data

    def compute(self, node: Node) -> None:
        operands = [self.scalar(arg) for arg in node.args]
        result = self.function.apply(node, operands, lambda: self.failure(Cause.FAILED))
        self.values[node.result] = result
        self.pending.record(node, operands, result)

    # Leaving

    def failure(self, cause: Cause) -> str:
        outcome, values = self.checkpoint
        return f"return leave({outcome + cause}, {self.calls.words.text}, {self.spent}, {values})"

    def abandon(self, outcome: int) -> str:
        return f"return {outcome}"

    def prepare_exit(self, node: Node) -> None:
        args = handed_back(node)
        number, words = node.attrs["number"], self.words(args)
        self.calls.exits[number] = abi.formats(args)
        self.calls.make_room([self.run, *words])
        values = self.function.define(tupled([word.text for word in words]), "checkpoint")
        self.checkpoint = number * CAUSES, values


class _Carried:
    """The variables by which jumps pass values on. An array or an object also has a slot."""

    def __init__(self, emitter: FunctionEmitter, receivers: Sequence[Value]) -> None:
        self.emitter, self.receivers, function = emitter, receivers, emitter.function
        self.words = [
            [function.vec(dtype, 1, function.name(stem)) for dtype, stem in words_of(receiver)]
            for receiver in receivers
        ]
        self.first_slot = emitter.calls.new_slots(sum(map(abi.is_reference, receivers)))

    def give(self, values: Sequence[Value]) -> None:
        emitter, function = self.emitter, self.emitter.function
        given = [
            [function.constant(0, word.dtype) for word in words]
            if value is ABSENT
            else emitter.words([value])
            for value, words in zip(values, self.words, strict=True)
        ]
        kept = [i for i, receiver in enumerate(self.receivers) if abi.is_reference(receiver)]
        if any(values[i] is not self.receivers[i] for i in kept):
            emitter.calls.write([given[i][0] for i in kept])
            numbers = map(function.constant, (self.first_slot, len(kept)))
            function.call("pijit_keep", emitter.run, *numbers, emitter.calls.words)
        function.assign([w for ws in self.words for w in ws], [w for ws in given for w in ws])

    def take(self, receivers: Sequence[Value]) -> None:
        owning = filter(abi.is_reference, receivers)
        self.emitter.slots.update((value, self.first_slot + i) for i, value in enumerate(owning))
        for value, words in zip(receivers, self.words, strict=True):
            self.emitter.adopt(value, words)


@writes("load")
def _load(emitter: FunctionEmitter, node: Node) -> None:
    array, *indices = node.args
    place = emitter.element(array, [emitter.scalar(index) for index in indices])
    emitter.values[node.result] = emitter.function.emit(array.dtype, place)


@writes("store")
def _store(emitter: FunctionEmitter, node: Node) -> None:
    array, value, *indices = node.args
    place = emitter.element(array, [emitter.scalar(index) for index in indices])
    emitter.function.do(f"{place} = {emitter.scalar(value).text}")


@writes("kernel")
def _kernel(emitter: FunctionEmitter, node: Node) -> None:
    with emitter.noting():
        emitter.fuel.count_kernel(node, write_kernel(emitter, node))


@writes("host")
def _host(emitter: FunctionEmitter, node: Node) -> None:
    if not node.is_replayable:
        emitter.warn()
    native = node.attrs.get("native")
    with emitter.function.wrapping(native == "draw"):  # it computes with the user's integers
        _HOST_WRITERS[native](emitter, node)


@writes("checkpoint")
def _checkpoint(emitter: FunctionEmitter, node: Node) -> None:
    emitter.warn()
    emitter.fuel.pay(at_least=ARRAY_WORK)
    emitter.prepare_exit(node)


@writes("exit")
def _exit(emitter: FunctionEmitter, node: Node) -> None:
    emitter.settle()
    emitter.prepare_exit(node)
    emitter.function.do(emitter.failure(Cause.REACHED))


@writes("jump")
def _jump(emitter: FunctionEmitter, node: Node) -> None:
    assert node.target
    if node.target in emitter.control.blocks:
        emitter.fuel.bring_to(node.target)
    else:
        emitter.settle()
    emitter.carried[node.target].give(node.args)
    emitter.control.jump(node.target, ends_iteration=node is node.target.nodes[-1])


@writes("if")
def _if(emitter: FunctionEmitter, node: Node) -> None:
    assert node.body
    with emitter.function.when(emitter.scalar(node.args[0])):
        emitter.region(node.body)


@writes("block")
def _block(emitter: FunctionEmitter, node: Node) -> None:
    assert node.body
    results = emitter.carried[node.body] = _Carried(emitter, node.results)
    with emitter.noting(), emitter.control.block(node.body):
        emitter.region(node.body)
    emitter.fuel.join(node.body)
    results.take(node.results)


@writes("for", "while")
def _loop(emitter: FunctionEmitter, node: Node) -> None:
    assert node.body
    function, params, initial, header = emitter.function, node.body.params, node.args, "while True"
    if node.name == "for":
        (index, *params), (count, *initial) = params, initial
        emitter.values[index] = function.vec(INT64, 1, function.name("j"))
        header = f"for {emitter.scalar(index).text} in range({emitter.scalar(count).text})"
    carried = emitter.carried[node.body] = _Carried(emitter, params)
    with emitter.running(node):
        carried.give(initial)
        with emitter.control.loop(node.body, header):
            carried.take(params)
            emitter.region(node.body)
    if node.name == "for":
        carried.take(node.results)
