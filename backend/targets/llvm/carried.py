"""The values that jumps pass to a loop's next pass, or out of a block."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...ir.graph import ABSENT, Value
from ...ir.types import BOOL, INT64, ScalarType
from ..native.abi import is_reference
from ..native.arrays import Descriptor, implied_strides
from .instructions.code import POINTER, Variable

if TYPE_CHECKING:
    from .driver import Driver


class Carried:
    """A variable for each word of each value. An array or an object also has a slot."""

    def __init__(self, driver: Driver, receivers: Sequence[Value]) -> None:
        self.driver, self.function = driver, driver.function
        self.variables = [self._variables(receiver) for receiver in receivers]
        self.receivers = receivers
        self.marks = {
            position: Variable(self.function, BOOL)
            for position, receiver in enumerate(receivers)
            if receiver in driver.unread
        }
        self.first_slot = driver.calls.new_slots(sum(map(is_reference, receivers)))

    def _variables(self, value: Value) -> list[Variable]:
        if value.is_array:
            dtypes = [POINTER, INT64, POINTER, *[INT64] * (2 * len(value.shape))]
        else:
            dtypes = [value.dtype if isinstance(value.type, ScalarType) else POINTER]
        return [Variable(self.function, dtype) for dtype in dtypes]

    def give(self, values: Sequence[Value]) -> None:
        driver, function, owners = self.driver, self.function, []
        changes_owners = False
        for value, variables, receiver in zip(values, self.variables, self.receivers, strict=True):
            if value is ABSENT:
                words = [function.constant(0, variable.dtype) for variable in variables]
            else:
                words = driver.words([value])
            for variable, word in zip(variables, words, strict=True):
                variable.set(word)
            if is_reference(receiver):
                owners.append(words[0])
                changes_owners |= value is not receiver
        for position, mark in self.marks.items():
            mark.set(driver.is_set(values[position]))
        if changes_owners:
            driver.calls.write(owners)
            numbers = map(function.constant, (self.first_slot, len(owners)))
            function.call("pijit_keep", driver.run, *numbers, driver.calls.words)

    def take(self, receivers: Sequence[Value]) -> None:
        driver, slot = self.driver, self.first_slot
        driver.marks.update((receivers[at], mark.get()) for at, mark in self.marks.items())
        for value, variables in zip(receivers, self.variables, strict=True):
            words = [variable.get() for variable in variables]
            if is_reference(value):
                driver.slots[value], slot = slot, slot + 1
            if not value.is_array:
                driver.values[value] = words[0]
                continue
            owner, whole, data, *layout = words
            sizes = zip(value.shape, layout, strict=False)
            driver.values.update((size, word) for size, word in sizes if size.binder is value)
            shape = driver.shape(value)
            implied = implied_strides(self.function, value.array, shape)
            strides = [implied.get(axis, word) for axis, word in enumerate(layout[len(shape) :])]
            driver.values[value] = Descriptor(owner, whole, data, shape, strides)
