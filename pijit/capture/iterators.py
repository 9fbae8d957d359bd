"""What all iterators over known kinds of container have in common."""

from __future__ import annotations

from ..backend.ir.builder import Operand, as_value
from ..backend.ir.graph import Value
from ..backend.records import record
from .context import Context
from .symbols import Compound, Cursor, Key, Symbol


@record
class Iterator(Compound):
    """It knows how many items remain, and can step ahead by any number of them.

    It never changes: a step gives a new symbol. That is sound while it is on the stack, where
    nothing else can refer to it. Anywhere else it is kept in a cursor.
    """

    has_item: bool = False  # it is at the index of a counted loop
    is_virtual = False  # nothing else refers to it
    counts = False  # its items are Python's integers

    @property
    def inner(self) -> list[Iterator]:
        return [part for part in self.parts if isinstance(part, Iterator)]

    @property
    def fixed(self) -> Symbol | None:
        """The container that must not change its size while this iterator is in use."""
        return None

    def is_static(self, context: Context) -> bool:
        """Whether its items can be had only at known positions."""
        return any(iterator.is_static(context) for iterator in self.inner)

    def is_counted(self, context: Context) -> bool:
        """Whether what remains goes down by one with each item."""
        return all(iterator.is_counted(context) for iterator in self.inner)

    def remaining(self, context: Context) -> Value:
        raise NotImplementedError

    def item(self, context: Context) -> Symbol:
        raise NotImplementedError

    def stepped(self, context: Context, count: Value, has_item: bool) -> tuple[Symbol, ...]:
        raise NotImplementedError

    def advanced(self, context: Context, count: Operand, has_item: bool = False) -> Iterator:
        return type(self)(self.build, self.stepped(context, as_value(count), has_item), has_item)


def storable(context: Context, symbol: Symbol) -> Symbol:
    """A symbol that several things may refer to."""
    return context.make(Cursor(), {Key.WHOLE: symbol}) if isinstance(symbol, Iterator) else symbol
