"""The values that jumps iteration to a loop's next iteration, or out of a block."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ...ir.graph import ABSENT, Value
from ...ir.types import BOOL
from ...ops.vec import Vec
from ..native.abi import is_reference
from ..native.arrays import Descriptor, implied_strides
from ..native.emitter import FunctionEmitter, words_of
from .instructions.code import Code, Variable


class Marks(dict[Value, Vec]):
    """In a task of a parallel loop, some values may be what an unknown earlier iteration has left.
    Each of those has a mark, which is true if it is not."""

    unread: Collection[Value] = ()

    def is_set(self, code: Code, value: Value) -> Vec:
        return self[value] if value in self.unread else code.constant(value is not ABSENT, BOOL)


class Carried:
    """A variable for each word of each value. An array or an object also has a slot."""

    def __init__(
        self, emitter: FunctionEmitter, code: Code, marks: Marks, receivers: Sequence[Value]
    ) -> None:
        self.emitter, self.function, self.all_marks = emitter, code, marks
        self.variables = [[Variable(code, dtype) for dtype, _ in words_of(x)] for x in receivers]
        self.receivers = receivers
        self.marks = {
            position: Variable(self.function, BOOL)
            for position, receiver in enumerate(receivers)
            if receiver in marks.unread
        }
        self.first_slot = emitter.calls.new_slots(sum(map(is_reference, receivers)))

    def give(self, values: Sequence[Value]) -> None:
        emitter, function, owners = self.emitter, self.function, []
        changes_owners = False
        for value, variables, receiver in zip(values, self.variables, self.receivers, strict=True):
            if value is ABSENT:
                words = [function.constant(0, variable.dtype) for variable in variables]
            else:
                words = emitter.words([value])
            for variable, word in zip(variables, words, strict=True):
                variable.set(word)
            if is_reference(receiver):
                owners.append(words[0])
                changes_owners |= value is not receiver
        for position, mark in self.marks.items():
            mark.set(self.all_marks.is_set(function, values[position]))
        if changes_owners:
            emitter.calls.write(owners)
            numbers = map(function.constant, (self.first_slot, len(owners)))
            function.call("pijit_keep", emitter.run, *numbers, emitter.calls.words)

    def take(self, receivers: Sequence[Value]) -> None:
        emitter, slot = self.emitter, self.first_slot
        self.all_marks.update((receivers[at], mark.get()) for at, mark in self.marks.items())
        for value, variables in zip(receivers, self.variables, strict=True):
            words = [variable.get() for variable in variables]
            if is_reference(value):
                emitter.slots[value], slot = slot, slot + 1
            if not value.is_array:
                emitter.values[value] = words[0]
                continue
            owner, whole, data, *layout = words
            sizes = zip(value.shape, layout, strict=False)
            emitter.values.update((size, word) for size, word in sizes if size.binder is value)
            shape = emitter.shape(value)
            implied = implied_strides(self.function, value.array, shape)
            strides = [implied.get(axis, word) for axis, word in enumerate(layout[len(shape) :])]
            emitter.values[value] = Descriptor(owner, whole, data, shape, strides)
