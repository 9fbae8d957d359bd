"""What the opcode handlers and the models of Python and NumPy work on."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from types import CodeType
from typing import Any

from ..backend.exits import Cause
from ..backend.ir.builder import Builder
from ..guards import checks
from ..guards.float_policy import FloatPolicy, current_policy
from ..guards.sources import Argument
from .breaks import Reason, Unsupported
from .flow import Flow
from .inputs import Inputs
from .snapshots import Snapshot, SnapshotWriter
from .state import Frame, State
from .symbols import List, Object, Scalar, Symbol, Tuple, boolean

FUNCTION = Argument(0, "the function")


class Context:
    def __init__(
        self, state: State, inputs: Inputs, exact: bool, refuted: frozenset[Cause]
    ) -> None:
        self.state, self.inputs, self.exact, self.refuted = state, inputs, exact, refuted
        self.builder = Builder()
        self.before = state  # at the start of the current instruction
        self.consumed: list[Symbol] = []  # from the stack, by the current instruction
        self.had_effect = False  # in the current instruction
        self.snapshots: list[Snapshot] = []
        self.checkpoint_count = 0
        self.loop_depth = 0
        self.flows: dict[int, Flow] = {}  # by the address of the code, which each keeps alive
        self.iterators_are_shared: Symbol = boolean(True)
        self.policy: FloatPolicy | None = None  # once the graph depends on it
        self._is_decomposing = False

    def flow_of(self, code: CodeType) -> Flow:
        return self.flows.get(id(code)) or self.flows.setdefault(id(code), Flow(code))

    @property
    def frame(self) -> Frame:
        return self.state.frame

    def push(self, symbol: Symbol) -> None:
        self.frame.stack.append(symbol)

    def pop(self) -> Symbol:
        self.consumed.append(self.inputs.resolve(self.frame.stack.pop()))
        return self.consumed[-1]

    def pop_many(self, count: int) -> list[Symbol]:
        return [self.pop() for _ in range(count)][::-1]

    def checkpoint(self, state: State) -> None:
        writer = SnapshotWriter(self.builder, state)
        self.snapshots.append(writer.of_state(keeps_dead_arrays=False))
        optional = {"optional": writer.optional_count} if writer.optional_count else {}
        self.builder.effect(
            "checkpoint", writer.operands, number=len(self.snapshots) - 1, **optional
        )
        self.checkpoint_count += 1

    # Floating-point errors

    def float_policy(self) -> FloatPolicy:
        if self.policy is None:
            self.policy = current_policy()
            self.inputs.guard(checks.runs_under(FUNCTION, self.policy))
        if self.policy is FloatPolicy.UNDERFLOW:
            raise Unsupported(Reason.UNDERFLOW)
        return self.policy

    def errors(self) -> dict[str, str]:
        """The attributes of a NumPy operation that may have a floating-point error."""
        if self.float_policy() is FloatPolicy.IGNORE:
            return {}
        return {"errors": "check" if self._is_decomposing else "warn"}

    @contextlib.contextmanager
    def decomposing(self, name: str) -> Iterator[None]:
        """Build a function from simpler operations, whose warnings would have the wrong names.
        So an error fails, and where errors are common the function is left to NumPy."""
        if self.exact or (Cause.FINITE in self.refuted and self.errors()):
            raise Unsupported(Reason.ARGUMENTS, name)
        outer, self._is_decomposing = self._is_decomposing, True
        try:
            yield
        finally:
            self._is_decomposing = outer

    # Looking into symbols

    def items(self, symbol: Symbol) -> list[Symbol] | None:
        """The items of a tuple or a list, or None for anything else."""
        if isinstance(symbol, List):
            symbol = self.state.heap[symbol]
        if isinstance(symbol, Tuple):
            return [self.inputs.resolve(part) for part in symbol.parts]
        if isinstance(symbol, Object) and self.inputs.is_short_list(symbol):
            return [self.inputs.resolve(item) for item in self.inputs.items(symbol)]
        return None

    def owns_iterators(self) -> bool:
        """Whether nothing else refers to the iterators that were on the stack at the entry."""
        return not self.known(self.inputs.resolve(self.iterators_are_shared), "an iterator", "b")

    def new_list(self, items: list[Symbol]) -> List:
        self.state.hold(made := List(), Tuple.of(*items))
        return made

    def known(self, symbol: Symbol, what: str, kinds: str = "iu") -> Any:
        """The value of a number that shapes the graph, such as an axis."""
        if not isinstance(symbol, Scalar) or symbol.dtype.kind not in kinds:
            raise Unsupported(Reason.OPERANDS, what, symbol.describe())
        return self.inputs.constant(symbol, what)


def refuse(operation: str, *operands: Symbol) -> Unsupported:
    return Unsupported(Reason.OPERANDS, operation, " and ".join(x.describe() for x in operands))
