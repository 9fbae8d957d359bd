"""A function that the entry calls or launches. It gives zero, or an outcome that says why not."""

from __future__ import annotations

from collections.abc import Callable

from ...ir.types import INT64, DType
from ...ops.vec import Vec
from ..native.closure import Closure
from .emitter import FunctionEmitter
from .functions import Effort
from .instructions.code import POINTER
from .instructions.function import Function


class Outlined(Closure):
    def __init__(self, caller: FunctionEmitter, **parameters: DType) -> None:
        """By default it takes the number of a task, and the number of tasks."""
        parameters = parameters or {"task": INT64, "tasks": INT64}
        self.caller = caller
        self.function = Function(
            caller.module, caller.settings.exact, arguments=POINTER, **parameters
        )
        self.outcomes: dict[int, str] = {}  # each with its label
        super().__init__(self.function)

    def leave_with(self, outcome: int) -> str:
        return self.outcomes.setdefault(int(outcome), f"outcome{len(self.outcomes)}")

    def define(
        self, effort: Effort = Effort.VECTORS, cleanup: Callable[[], None] | None = None
    ) -> Vec:
        """End the function, and give its address."""
        for outcome, label in [(0, ""), *self.outcomes.items()]:
            if label:
                self.function.start(label)
            if cleanup:
                cleanup()
            self.function.do(f"ret i64 {outcome}")
        name = self.caller.module.define(self.function, effort=effort)
        return self.caller.function.vec(POINTER, 1, f"@{name}")

    def call(self, address: Vec, *operands: Vec) -> Vec:
        caller = self.caller
        caller.calls.write(self.arguments)
        return caller.function.call_own(address.text[1:], caller.calls.words, *operands)

    def launch(self, address: Vec, tasks: Vec, time: Vec) -> Vec:
        """A caller that lacks the GIL gives no time, so that the runtime does not release it."""
        caller = self.caller
        caller.calls.write(self.arguments)
        operands = address, caller.calls.words, tasks, time if caller.may_launch else time.like(0)
        return caller.function.call("pijit_launch", *operands, result=INT64)
