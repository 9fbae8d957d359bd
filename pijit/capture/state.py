"""The symbolic state of the interpreter: the inlined frames, and the objects that they made."""

from __future__ import annotations

from dataclasses import dataclass

from .decode import Instruction
from .flow import Flow
from .symbols import Mutable, Symbol


@dataclass(slots=True)
class Frame:
    flow: Flow
    function: Symbol
    slots: list[Symbol]
    stack: list[Symbol]
    index: int  # of the instruction about to run; in a caller, of its call

    @property
    def instruction(self) -> Instruction:
        return self.flow.instructions[self.index]

    def copy(self) -> Frame:
        return Frame(self.flow, self.function, self.slots[:], self.stack[:], self.index)


@dataclass(slots=True)
class State:
    """Only the innermost frame changes in place. The heap and the callers are replaced."""

    callers: tuple[Frame, ...]
    frame: Frame
    heap: dict[Mutable, Symbol]

    @property
    def frames(self) -> tuple[Frame, ...]:
        return (*self.callers, self.frame)

    def copy(self) -> State:
        return State(self.callers, self.frame.copy(), self.heap)

    def at(self, index: int) -> State:
        self.frame.index = index
        return self

    def hold(self, mutable: Mutable, contents: Symbol) -> None:
        self.heap = self.heap | {mutable: contents}
