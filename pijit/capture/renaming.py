"""Names the objects that were made on the way to a join by where they are found.

Two paths that each leave a new vector in `position` then hold the same object, which differs only
in its contents. No two objects of one state get the same name, so aliasing is kept exactly.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from ..backend.ir.graph import next_serial
from ..backend.records import replace
from .breaks import MAX_OBJECT_DEPTH, Reason, Unsupported
from .state import Contents, State
from .symbols import (
    Compound,
    Dict,
    Errstate,
    Generator,
    Holder,
    Instance,
    Key,
    Mutable,
    Set,
    Symbol,
    Tuple,
    Variant,
    own_values,
    rewritten,
    within,
)

Path = tuple[Hashable, ...]


class Names:
    """The stand-ins of one join. Objects with a serial above `mark` get one."""

    def __init__(self, mark: int) -> None:
        self.mark = mark
        self.stand_ins: dict[Hashable, Mutable] = {}

    def is_new(self, symbol: object) -> bool:
        return isinstance(symbol, Mutable) and symbol.serial > self.mark

    def ambiguity(self, state: State) -> Variant | None:
        """A variant of several new objects. A loop that took it whole would keep adding names."""
        has_new = any(map(self.is_new, state.heap))
        for symbol in state.reachable(state.frame.live_symbols()) if has_new else ():
            if isinstance(symbol, Variant):
                forms = symbol.alternatives.values()
                if sum(any(map(self.is_new, within(form))) for form in forms) > 1:
                    return symbol
        return None

    def applied(self, state: State) -> State:
        """The state in these names. A new object that only dead locals reach is let go."""
        if not any(map(self.is_new, (state := state.collected()).heap)):
            return state
        renaming, frame = _Renaming(self, state), state.frame
        live = [slot for slot in range(len(frame.slots)) if frame.flow.is_live(slot, frame.index)]
        slots = {slot: renaming.symbol(frame.slots[slot], (slot,)) for slot in live}
        stack = [renaming.symbol(s, (-1 - depth,)) for depth, s in enumerate(frame.stack)]
        for holder, contents in state.heap.items():
            if not self.is_new(holder):
                renaming.heap[holder] = renaming.contents(contents, (holder,))
        renamed = [slots.get(i) or renaming.dead(i, s) for i, s in enumerate(frame.slots)]
        return State(state.callers, frame.with_symbols(renamed, stack), renaming.heap)


class _Renaming:
    def __init__(self, names: Names, state: State) -> None:
        self.names, self.state = names, state
        self.heap: dict[Holder, Contents] = {}
        self.done: dict[Symbol, Symbol] = {}

    def contents(self, contents: Contents, path: Path) -> Contents:
        return {key: self.symbol(symbol, (*path, key)) for key, symbol in contents.items()}

    def symbol(self, symbol: Symbol, path: Path) -> Symbol:
        if symbol in self.done:
            return self.done[symbol]
        if not any(map(self.names.is_new, within(symbol))):
            return symbol
        if len(path) > MAX_OBJECT_DEPTH:
            raise Unsupported(Reason.UNSTABLE)
        if isinstance(symbol, Mutable):
            return self.mutable(symbol, path)
        if isinstance(symbol, Compound):
            parts = (self.symbol(part, (*path, i)) for i, part in enumerate(symbol.parts))
            return self.done.setdefault(symbol, symbol.refined(tuple(parts)))
        assert isinstance(symbol, Variant)
        forms = {tag: self.symbol(form, path) for tag, form in symbol.alternatives.items()}
        return self.done.setdefault(symbol, Variant(symbol.tag, forms))

    def mutable(self, mutable: Mutable, path: Path) -> Mutable:
        for part in (part for symbol in mutable.references() for part in within(symbol)):
            if self.names.is_new(part) or any(v.serial > self.names.mark for v in own_values(part)):
                raise Unsupported(Reason.UNSTABLE)
        contents, stand_ins = self.state.heap[mutable], self.names.stand_ins
        name: Hashable = path, _kind(mutable, contents)
        while stand_ins.get(name) in self.heap:  # the alternatives of a variant share a path
            name = (name,)
        if name not in stand_ins:
            stand_ins[name] = replace(mutable, serial=next_serial())
        stand_in = self.done[mutable] = stand_ins[name]
        self.heap[stand_in] = {}
        self.heap[stand_in] = self.contents(contents, path)
        return stand_in

    def dead(self, slot: int, symbol: Symbol) -> Symbol:
        if any(self.names.is_new(part) and part not in self.done for part in within(symbol)):
            return self.state.frame.forget(slot)
        return rewritten(symbol, self.done.get)


def without_dead_objects(states: Sequence[State]) -> list[State]:
    """If some object differs in kind between these states, let go of those in dead locals. It may
    be one of them, and is then not worth making live."""
    kinds = {(h, _kind(h, c)) for s in states for h, c in s.heap.items() if isinstance(h, Mutable)}
    if len(kinds) == len({holder for holder, _ in kinds}):
        return list(states)
    pruned = [state.copy() for state in states]
    for frame in (state.frame for state in pruned):
        for slot, symbol in enumerate(frame.slots):
            is_object = any(isinstance(part, Mutable) for part in within(symbol))
            if is_object and not frame.flow.is_live(slot, frame.index):
                frame.slots[slot] = frame.forget(slot)
    return pruned


def _kind(mutable: Mutable, contents: Contents) -> Hashable:
    """Equal for objects that can share a name."""
    match mutable:
        case Instance():
            return id(mutable.cls.value), Key.OBJECT in contents
        case Generator():
            return mutable.function
        case Errstate():
            return mutable.settings
        case Dict():
            return mutable.variety, mutable.factory, *((type(key), key) for key in contents)
    whole = contents.get(Key.WHOLE)
    detail = (
        len(whole.parts)
        if isinstance(whole, Tuple)
        else whole
        if isinstance(mutable, Set)
        else None
    )
    return mutable.variety, Key.OBJECT in contents, detail
