"""The values that jumps pass to a loop's next pass, or out of a block."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...ir.graph import ABSENT, Value
from ...ir.types import INT64, ScalarType
from .arrays import Descriptor, implied_strides
from .code import POINTER, Variable

if TYPE_CHECKING:
    from .driver import Driver


class Carried:
    """A variable for each word of each value. Each array also has a slot that keeps it alive."""

    def __init__(self, driver: Driver, receivers: Sequence[Value]) -> None:
        self.driver, self.function = driver, driver.function
        self.variables = [self._variables(receiver) for receiver in receivers]
        self.is_array = [receiver.is_array for receiver in receivers]
        self.first_slot = driver.calls.new_slots(sum(self.is_array))

    def _variables(self, value: Value) -> list[Variable]:
        if value.is_array:
            dtypes = [POINTER, INT64, POINTER, *[INT64] * (2 * len(value.shape))]
        else:
            dtypes = [value.dtype if isinstance(value.type, ScalarType) else POINTER]
        return [Variable(self.function, dtype) for dtype in dtypes]

    def give(self, values: Sequence[Value]) -> None:
        driver, function, owners = self.driver, self.function, []
        for value, variables, is_array in zip(values, self.variables, self.is_array, strict=True):
            if value is ABSENT:
                words = [function.constant(0, variable.dtype) for variable in variables]
            else:
                words = driver.words([value])
            for variable, word in zip(variables, words, strict=True):
                variable.set(word)
            owners += words[:is_array]
        if owners:
            driver.calls.write(owners)
            numbers = map(function.constant, (self.first_slot, len(owners)))
            function.call("pijit_keep", driver.run, *numbers, driver.calls.words)

    def take(self, receivers: Sequence[Value]) -> None:
        driver, slot = self.driver, self.first_slot
        for value, variables in zip(receivers, self.variables, strict=True):
            words = [variable.get() for variable in variables]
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
            driver.slots[value], slot = slot, slot + 1
