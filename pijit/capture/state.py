"""The symbolic state of the interpreter: the inlined frames, and what objects hold."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence

from ..backend.records import record
from .decode import Instruction, Step
from .flow import Flow
from .symbols import (
    MISSING,
    OBJECTS,
    THREAD,
    UNWRITTEN,
    Compound,
    Generator,
    Holder,
    Mutable,
    Outside,
    Polyfill,
    Symbol,
    Variant,
    Virtual,
)

Contents = Mapping[Hashable, Symbol]
Heap = Mapping[Holder, Contents]
Location = tuple[str, int, str]  # a file, a line and a function


@record
class Frame:
    flow: Flow
    function: Symbol
    slots: list[Symbol]
    stack: list[Symbol]
    index: int  # of the instruction about to run, or under way
    rest: tuple[Step, ...] | None = None  # of an instruction that has made a call
    generator: Generator | None = None  # whose frame it is

    @property
    def instruction(self) -> Instruction:
        return self.flow.instructions[self.index]

    @property
    def is_users(self) -> bool:
        return not isinstance(self.function, Polyfill)

    @property
    def location(self) -> Location:
        return self.flow.code.co_filename, self.instruction.line, self.flow.code.co_name

    @property
    def iterator_position(self) -> int:
        """On the stack. In a `yield from`, the None that is sent to it lies above."""
        return -2 if self.instruction.starts_with("SEND") else -1

    def live_symbols(self) -> list[Symbol]:
        """Those that later code may read."""
        is_live, index = self.flow.is_live, self.index
        return [s for slot, s in enumerate(self.slots) if is_live(slot, index)] + self.stack

    def forget(self, slot: int) -> Symbol:
        """What a dead local holds once it is let go. An exit may yet ask for it to be kept."""
        self.flow.forgotten.add(slot)
        return MISSING

    def with_symbols(self, slots: list[Symbol], stack: list[Symbol]) -> Frame:
        return Frame(self.flow, self.function, slots, stack, self.index, self.rest, self.generator)

    def copy(self) -> Frame:
        slots, stack = self.slots[:], self.stack[:]
        return Frame(self.flow, self.function, slots, stack, self.index, self.rest, self.generator)


def site_of(frames: Sequence[Frame]) -> Hashable:
    """An instruction, with the calls that lead to it."""
    return tuple((id(frame.flow.code), frame.index) for frame in frames)


@record
class State:
    """Only the innermost frame changes in place. The heap and the callers are replaced."""

    callers: tuple[Frame, ...]
    frame: Frame
    heap: Heap

    @property
    def frames(self) -> tuple[Frame, ...]:
        return (*self.callers, self.frame)

    @property
    def users_frame(self) -> Frame:
        return next(frame for frame in reversed(self.frames) if frame.is_users)

    def copy(self) -> State:
        return State(self.callers, self.frame.copy(), self.heap)

    def at(self, index: int) -> State:
        self.frame.index, self.frame.rest = index, None
        return self

    def with_item(self, item: Symbol) -> State:
        """Move past an instruction that has asked an iterator for this item."""
        stack = self.frame.stack
        stack[len(stack) + 1 + self.frame.iterator_position :] = [item]
        return self.at(self.frame.index + 1)

    def without_item(self) -> State:
        """Move past one whose iterator is at its end."""
        instruction = self.frame.instruction
        assert instruction.target is not None
        if instruction.steps[0] != ("SEND", True):
            del self.frame.stack[self.frame.iterator_position]
        return self.at(instruction.target)

    def returned(self) -> State:
        """The state in the caller, without the innermost frame."""
        return State(self.callers[:-1], self.callers[-1].copy(), self.heap)

    def held(self, holder: Holder, key: Hashable) -> Symbol:
        return self.heap.get(holder, {}).get(key, UNWRITTEN)

    def hold(self, holder: Holder, key: Hashable, symbol: Symbol) -> None:
        self.fill(holder, {**self.heap.get(holder, {}), key: symbol})

    def fill(self, holder: Holder, contents: Contents) -> None:
        self.heap = {**self.heap, holder: contents}

    def collected(self) -> State:
        """The state without the objects that nothing can reach any more."""
        if all(isinstance(holder, Outside) for holder in self.heap):
            return self
        alive = set(self.reachable(self.frame.slots + self.frame.stack))
        heap = {h: c for h, c in self.heap.items() if isinstance(h, Outside) or h in alive}
        return State(self.callers, self.frame, heap)

    def reachable(self, roots: Sequence[Symbol]) -> Iterator[Symbol]:
        """Every symbol that these, the callers or the objects from outside can reach."""
        pending = [THREAD, OBJECTS, *roots, *(frame.function for frame in self.frames)]
        pending += [symbol for frame in self.callers for symbol in (*frame.slots, *frame.stack)]
        pending += [s for h, c in self.heap.items() if isinstance(h, Outside) for s in c.values()]
        seen: set[Symbol] = set()
        while pending:
            if (symbol := pending.pop()) in seen:
                continue
            seen.add(symbol)
            if isinstance(symbol, Mutable):
                pending += [*self.heap.get(symbol, {}).values(), *symbol.references()]
            elif isinstance(symbol, Variant):
                pending += symbol.alternatives.values()
            elif isinstance(symbol, Virtual):
                pending += symbol.parts if isinstance(symbol, Compound) else ()
                pending += [symbol.identity] if symbol.identity else ()
            yield symbol
