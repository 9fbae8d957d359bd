"""Writes the snapshot of a symbolic state."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

from ..backend.ir.builder import Builder
from ..backend.ir.graph import Value
from ..guards.sources import Item, Source
from ..hook.resume import Restarter
from ..hook.snapshots import Position, Recipe, Snapshot, Write
from .identity import Unbuilt, built_in, objects_of
from .python import polyfills
from .state import Contents, Frame, State
from .symbols import (
    MISSING,
    THREAD,
    UNWRITTEN,
    Array,
    Cell,
    Compound,
    Constant,
    Cursor,
    Dict,
    Errstate,
    Generator,
    Instance,
    Key,
    List,
    Mutable,
    Opaque,
    Outside,
    Polyfill,
    Scalar,
    Set,
    Suspended,
    Symbol,
    Tuple,
    Unknown,
    Variant,
    Virtual,
    map_forms,
)

Entry = tuple[Outside, Hashable]


class SnapshotWriter:
    """An object that traced code made is rebuilt by a local function, the first time that it is
    asked for. One that exists only under some tag is then never built from absent parts."""

    def __init__(self, builder: Builder, state: State, owed: Collection[Entry] | None) -> None:
        """`owed`: the entries of objects from outside that are yet to be written, if not all."""
        self.builder, self.state, self.owed, self.snapshot = builder, state, owed, Snapshot()
        self.operands: list[Value] = []
        self.optional_count = 0
        self._keeps_boxes = False  # of fetched numbers. At every checkpoint that would slow a loop.
        self._names: dict[Symbol, str] = {}
        self._positions: dict[Value | Array, int] = {}

    def of_result(self, result: Symbol) -> Snapshot:
        self._keeps_boxes = True
        self._write_back()
        self._enter_errstates()
        if not self.snapshot.lines and self._is_ready(result):
            self.snapshot.result = self._recipe(result)
        elif not self.snapshot.lines and (row := self._new_numbers(result)):
            recipes = list(map(self._recipe, row))
            self.snapshot.items = recipes if isinstance(result, List) else tuple(recipes)
        return self._finish(self._text(result))

    def _new_numbers(self, symbol: Symbol) -> tuple[Symbol, ...]:
        """The items of a tuple or a list that is yet to be built, if they are all numbers."""
        if type(symbol) is List:
            symbol = self.state.held(symbol, Key.WHOLE)
        elif not isinstance(objects_of(symbol, built_in(self.state)), Unbuilt):
            return ()
        parts = symbol.parts if isinstance(symbol, Tuple) and symbol.is_plain else ()
        return parts if all(isinstance(part, Scalar) or part.source for part in parts) else ()

    def of_state(self, keeps_dead_arrays: bool) -> Snapshot:
        """An array that no later code reads may have been fused away. Unless it is to be kept, it
        is handed back only if it exists, and its local is otherwise left unbound."""
        rows, dead, self._keeps_boxes = [], [], keeps_dead_arrays
        heads = [self._head(frame) for frame in self.state.frames]
        stacks = self._stacks()
        self._write_back()
        for head, frame, stack in zip(heads, self.state.frames, stacks, strict=True):
            self.snapshot.frames.append(Position(frame.flow.code, frame.index, frame.rest))
            local_count, row = len(frame.flow.local_names), [head]
            for slot, symbol in enumerate(frame.slots[:local_count] + stack):
                is_dead = slot < local_count and not frame.flow.is_live(slot, frame.index)
                is_dead &= not keeps_dead_arrays
                is_optional = is_dead and _is_made_array(symbol)
                if is_dead:
                    symbol = map_forms(symbol, _without_identity)
                if is_optional:
                    if isinstance(symbol, Variant):
                        self._operand(symbol.tag)
                    dead.append((row, len(row), symbol))
                    row.append("")
                else:
                    row.append(self._text(symbol))
            rows.append(row)
        self._enter_errstates()
        required = len(self.operands)
        for row, position, symbol in dead:
            row[position] = f"(MISSING if (dead := {self._text(symbol)}) is None else dead)"
        self.optional_count = len(self.operands) - required
        return self._finish("".join(f"({row[0]}, [{', '.join(row[1:])}]), " for row in rows))

    def _head(self, frame: Frame) -> str:
        if not frame.generator:
            return self._text(frame.function)
        inbox, is_calling = f"b{frame.generator.serial}", frame is not self.state.frame
        is_calling = is_calling and not frame.instruction.asks_for_item
        restarter = Restarter(frame.flow, frame.index, len(frame.stack), frame.rest, is_calling)
        self.snapshot.lines.append(f"{inbox} = []")
        start = f"{self._constant(restarter)}.waiting({self._text(frame.function)}, {inbox})"
        self._lazily(frame.generator, lambda name: [f"{name} = {start}"])
        return inbox

    def _stacks(self) -> list[list[Symbol]]:
        """A `map` or its like that is in the middle of an item goes on as a generator, but only for
        the loop that has asked. All else gets the real thing, which outlives an exception."""
        frames = self.state.frames
        stacks = [frame.stack[:] for frame in frames]
        for stack, frame in reversed(list(zip(stacks, frames[1:], strict=False))):
            generator = frame.generator
            if generator and stack[-1:] == [generator] and _is_stateless(generator):
                stack[-1] = Symbol()
                self._names[stack[-1]] = self._names.pop(generator)
                self._lazily(generator, functools.partial(self._in_place_of, frame))
        return stacks

    def _in_place_of(self, frame: Frame, name: str) -> list[str]:
        return [f"{name} = {self._real_iterator(frame.function, frame.slots)}"]

    def _real_iterator(self, function: Symbol, slots: Sequence[Symbol]) -> str:
        assert isinstance(function, Polyfill)
        arguments = map(self._text, slots[: function.value.__code__.co_argcount])
        return f"{self._constant(polyfills.REAL_ITERATORS[function.value])}({', '.join(arguments)})"

    def _write_back(self) -> None:
        """New keys keep their order, so one waits if an earlier one has to."""
        for storage, contents in self.state.heap.items():
            if not isinstance(storage, Outside) or storage.is_live:
                continue
            is_item, has_waited = storage.is_dict or Key.WHOLE in contents, False
            for key, symbol, old in self._changes(storage, contents):
                target = self._source(storage.source)
                if self._is_ready(symbol) and (old or not has_waited):
                    write = Write(storage.source, key, is_item, self._recipe(symbol))
                    self.snapshot.writes.append(write)
                    continue
                (line,), has_waited = self._entries(target, {key: symbol}, is_item), True
                if old:  # by now another thread may have written there
                    line = f"if {self._text(symbol)} is not {self._source(old)}: {line}"
                self.snapshot.lines.append(line)

    def _changes(
        self, storage: Outside, contents: Contents
    ) -> list[tuple[Hashable, Symbol, Source | None]]:
        """Each key, its value, and the source of its old value if that is known to be there."""
        changes: list[tuple[Hashable, Symbol, Source | None]]
        if isinstance(items := contents.get(Key.WHOLE), Tuple):
            changes = [(i, item, Item(storage.source, i)) for i, item in enumerate(items.parts)]
        elif self.owed is None:
            changes = [(k, x, storage.initial.get(k, MISSING).source) for k, x in contents.items()]
        else:
            changes = [(k, x, None) for k, x in contents.items() if (storage, k) in self.owed]
        return [
            (key, new, old)
            for key, new, old in changes
            if new is not UNWRITTEN and not (old and new.source == old)
        ]

    def _is_ready(self, symbol: Symbol) -> bool:
        """Whether its object exists when the program ends."""
        if isinstance(symbol, Virtual) and symbol.is_virtual:
            return self._is_ready(objects_of(symbol, built_in(self.state)))
        if isinstance(symbol, Unbuilt):
            return isinstance(symbol.root, Array)
        if isinstance(symbol, Variant):
            forms = symbol.alternatives.values()
            return all(form is UNWRITTEN or self._is_ready(form) for form in forms)
        if isinstance(symbol, Mutable):
            return isinstance(self.state.held(symbol, Key.OBJECT), Opaque)
        return bool(symbol.source) or isinstance(
            symbol, Constant | Scalar | Array | Opaque | Unknown
        )

    def _recipe(self, symbol: Symbol) -> Recipe:
        if symbol.source:
            self._source(symbol.source)
            return symbol.source
        match symbol:
            case Constant():
                return (symbol.value,)
            case Scalar(box=Value() as box) if self._keeps_boxes:
                return self._position(box)
            case Scalar(numpy=Value() as flag):
                forms = {numpy: Scalar(symbol.value, numpy) for numpy in (False, True)}
                return self._position(flag), {tag: self._recipe(f) for tag, f in forms.items()}
            case Scalar() if (known := symbol.value.known) is not None:
                return (symbol.dtype.type(known) if symbol.numpy else known,)
            case Scalar():
                return self._position(boxable(self.builder, symbol))
            case Virtual() if symbol.is_virtual:
                return self._recipe(objects_of(symbol, built_in(self.state)))
            case Unbuilt(root=Array() as array) | (Array() as array):
                return self._position(array)
            case Variant():
                written = {t: f for t, f in symbol.alternatives.items() if f is not UNWRITTEN}
                return self._position(symbol.tag), {t: self._recipe(f) for t, f in written.items()}
            case Mutable():
                return self._recipe(self.state.held(symbol, Key.OBJECT))
        assert isinstance(symbol, Opaque | Unknown)
        return self._position(symbol.value)

    def _entries(self, target: str, contents: Contents, is_dict: bool) -> list[str]:
        lines = []
        for key, symbol in contents.items():
            value = self._text(symbol)
            if key is Key.WHOLE:
                lines.append(f"{target}[:] = {value}")
            elif is_dict and not (isinstance(symbol, Variant) or symbol in (MISSING, UNWRITTEN)):
                lines.append(f"{target}[{self._constant(key)}] = {value}")
            else:
                put = "put_item" if is_dict else "put_attribute"
                lines.append(f"{put}({target}, {self._constant(key)}, {value})")
        return lines

    def _enter_errstates(self) -> None:
        if (entered := self.state.held(THREAD, Key.WHOLE)) is not UNWRITTEN:
            blocks = self._text(entered)
            self.snapshot.lines.append(f"for block in {blocks}: block.__enter__()")

    def _finish(self, result: str) -> Snapshot:
        self.snapshot.lines.append(f"return {result}")
        self.snapshot.operand_count = len(self.operands)
        return self.snapshot

    def _operand(self, value: Value | Array) -> str:
        return f"v{self._position(value)}"

    def _position(self, value: Value | Array) -> int:
        """Equal views are one value in the graph, but each is an object of its own."""
        if value not in self._positions:
            self._positions[value] = len(self.operands)
            self.operands.append(value.value if isinstance(value, Array) else value)
        return self._positions[value]

    def _constant(self, value: Any) -> str:
        name = f"c{len(self.snapshot.constants)}"
        self.snapshot.constants[name] = value
        return name

    def _source(self, source: Source) -> str:
        return self.snapshot.sources.setdefault(source, f"s{len(self.snapshot.sources)}")

    def _text(self, symbol: Symbol) -> str:
        """An expression for a symbol."""
        if symbol.source:
            return self._source(symbol.source)
        if isinstance(symbol, Virtual) and symbol.is_virtual:
            return self._text(objects_of(symbol, built_in(self.state)))
        symbol = symbol.root if isinstance(symbol, Unbuilt) else symbol
        if symbol in self._names:
            return self._names[symbol]
        match symbol:
            case Constant():
                return "None" if symbol.value is None else self._constant(symbol.value)
            case Scalar():
                return self._number(symbol)
            case Array():
                return self._operand(symbol)
            case Opaque() | Unknown():
                return self._operand(symbol.value)
            case Variant():
                return self._by_tag(symbol, self._text)
            case Tuple() if symbol.is_plain and all(
                isinstance(p, Scalar | Array) for p in symbol.parts
            ):
                return self._at_once(
                    symbol, f"({''.join(f'{self._text(p)}, ' for p in symbol.parts)})"
                )
            case Compound():
                return self._lazily(symbol, lambda name: self._compound(name, symbol))
            case Mutable() if isinstance(real := self.state.held(symbol, Key.OBJECT), Opaque):
                return self._operand(real.value)
            case Mutable():
                return self._lazily(symbol, lambda name: self._mutable(name, symbol))
        return "MISSING" if symbol is MISSING else "SAME"

    def _by_tag(self, symbol: Symbol, text_of: Callable[[Symbol], str]) -> str:
        if not isinstance(symbol, Variant):
            return text_of(symbol)
        tag = self._operand(symbol.tag)
        text = test = ""
        for number, form in symbol.alternatives.items():
            text += test + text_of(form)
            test = f" if {tag} == {number} else "
        return f"({text})"

    def _at_once(self, symbol: Symbol, text: str) -> str:
        """The quicker way, for what cannot fail to be built."""
        name = self._names[symbol] = f"t{len(self._names)}"
        self.snapshot.lines.insert(0, f"{name} = {text}")
        return name

    def _lazily(self, symbol: Symbol, statements: Callable[[str], list[str]]) -> str:
        name = f"t{len(self._names)}"
        self._names[symbol] = f"make_{name}()"
        body = [f"    if {name} is None:", *(f"        {line}" for line in statements(name))]
        head = [f"{name} = None", f"def make_{name}():", f"    nonlocal {name}"]
        self.snapshot.lines[:0] = [*head, *body, f"    return {name}"]
        return self._names[symbol]

    def _compound(self, name: str, compound: Compound) -> list[str]:
        """Its parts may lead back to it, and so have made it already."""
        if isinstance(compound, Tuple) and (compound.cls or compound.is_plain):
            made = f"tuple.__new__({self._text(compound.cls)}, parts)" if compound.cls else "parts"
        else:
            made = f"{self._constant(compound.build)}(*parts)"
        parts = "".join(f"{self._text(part)}, " for part in compound.parts)
        return [f"parts = ({parts})", f"if {name} is None: {name} = {made}"]

    def _mutable(self, name: str, mutable: Mutable) -> list[str]:
        contents, whole = self.state.heap[mutable], self.state.held(mutable, Key.WHOLE)
        match mutable:
            case Set():
                return [f"{name} = {self._text(whole)}()"]
            case Cursor():
                return [f"{name} = {self._text(whole)}"]
            case Errstate():
                return [f"{name} = errstate(**dict({self._constant(mutable.settings)}))"]
            case Generator():
                return [f"{name} = {self._by_tag(whole, lambda s: self._generator(mutable, s))}"]
            case Instance():
                empty = "{0}.__new__({0})".format(self._text(mutable.cls))
            case Dict(factory=Symbol() as factory):
                empty = f"defaultdict({self._text(factory)})"
            case _:
                empty = {List: "[]", Dict: "{}", Cell: "Cell()"}[type(mutable)]
        return [f"{name} = {empty}", *self._entries(name, contents, isinstance(mutable, Dict))]

    def _generator(self, generator: Generator, frame: Symbol) -> str:
        flow, function = generator.flow, self._text(generator.function)
        if not isinstance(frame, Suspended):
            return f"{self._constant(Restarter(flow, 0, 0))}.finished({function})"
        if is_builtin(generator):
            return self._real_iterator(generator.function, frame.parts)
        locals_end = len(flow.local_names)
        stack = frame.parts[locals_end + len(flow.code.co_freevars) :]
        state = "".join(f"{self._text(part)}, " for part in frame.parts[:locals_end] + stack)
        if frame.index is None:
            return f"{self._constant(Restarter(flow, 0, 0))}.fresh({function}, [{state}])"
        restarter = self._constant(Restarter(flow, frame.index, len(stack) + 1))
        return f"{restarter}.suspended({function}, [{state}None])"

    def _number(self, scalar: Scalar) -> str:
        if scalar.box and self._keeps_boxes:
            return self._operand(scalar.box)
        if isinstance(scalar.numpy, Value):
            number, flag = self._operand(scalar.value), self._operand(scalar.numpy)
            return f"({number} if {flag} else {number}.item())"
        if (known := scalar.value.known) is not None:
            return self._constant(scalar.dtype.type(known) if scalar.numpy else known)
        return self._operand(boxable(self.builder, scalar))


def boxable(builder: Builder, scalar: Scalar) -> Value:
    """A number whose class is known, as a value that is boxed as that class."""
    return scalar.value if scalar.numpy else builder.item(scalar.value)


def _without_identity(symbol: Symbol) -> Symbol:
    return Unbuilt(symbol) if isinstance(symbol, Virtual) and symbol.is_virtual else symbol


def _is_made_array(symbol: Symbol) -> bool:
    if isinstance(symbol, Variant):
        others = [a for a in symbol.alternatives.values() if not isinstance(a, Array)]
        return all(other is MISSING or other.source for other in others)
    return isinstance(symbol, Array) and not symbol.source


def is_builtin(generator: Generator) -> bool:
    """Whether it stands for one of CPython's iterators, which can be made from its arguments."""
    function = generator.function
    return isinstance(function, Polyfill) and function.value in polyfills.REAL_ITERATORS


def _is_stateless(generator: Generator) -> bool:
    """An `enumerate` has a count, which two objects could not share."""
    return is_builtin(generator) and generator.flow.code is not polyfills.enumerated.__code__
