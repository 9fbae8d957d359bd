"""Snapshots: how to turn the values at an exit back into the interpreter's objects.

A snapshot is a small Python function, as source, from what the guards loaded (`s0`, `s1`, ...)
and what the exit gave (`v0`, `v1`, ...). It holds none of the objects that were traced.
"""

from __future__ import annotations

import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..backend.ir.builder import Builder
from ..backend.ir.graph import Value
from ..backend.ir.types import ScalarType
from ..guards.sources import Source
from ..hook import _hook
from .breaks import Break
from .flow import Flow
from .state import State
from .symbols import (
    MISSING,
    Array,
    Compound,
    Constant,
    List,
    Mutable,
    Scalar,
    Symbol,
    Tuple,
    Variant,
)


@dataclass
class Snapshot:
    """With no frames, it gives the function's result. Otherwise it gives, for each frame from the
    outermost, its function and then its locals and stack."""

    frames: list[tuple[Flow, int]] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    sources: dict[Source, str] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    operand_count: int = 0
    stops: tuple[int, ...] = ()  # where to enter compiled code again, besides loop headers
    watches_callees: bool = False
    reported: Break | None = None

    @property
    def is_direct_return(self) -> bool:
        """Whether the result is the exit's one value, or None if it has none."""
        return not self.frames and self.lines in (["return v0"], ["return None"])

    def compile(self, loaded: Sequence[Source]) -> Callable[..., Any]:
        """The function `(loaded, outcome)`, for a program's result."""
        lines = [
            f"{name} = loaded[{loaded.index(source)}]" for source, name in self.sources.items()
        ]
        lines += [f"v{index} = outcome[{2 + index}]" for index in range(self.operand_count)]
        text = "\n    ".join(["def rebuild(loaded, outcome):", *lines, *self.lines])
        names = dict(self.constants)
        names.update(MISSING=_hook.MISSING, Cell=types.CellType, fill=_fill)
        exec(compile(text, "<pijit>", "exec"), names)
        rebuild: Callable[..., Any] = names.pop("rebuild")
        return rebuild


def _fill(cell: types.CellType, contents: object) -> None:
    if contents is not _hook.MISSING:
        cell.cell_contents = contents


class SnapshotWriter:
    def __init__(self, builder: Builder, state: State) -> None:
        self.builder, self.state, self.snapshot = builder, state, Snapshot()
        self.operands: list[Value] = []
        self.optional_count = 0
        self._names: dict[Symbol, str] = {}
        self._unfilled: list[Mutable] = []

    def of_result(self, result: Symbol) -> Snapshot:
        text = self._text(result)
        self._fill_mutables()
        return self._finish(text)

    def of_state(self, keeps_dead_arrays: bool) -> Snapshot:
        """An array that no later code reads may have been fused away. Unless it is to be kept, it
        is handed back only if it exists, and its local is otherwise left unbound."""
        rows, dead = [], []
        for frame in self.state.frames:
            self.snapshot.frames.append((frame.flow, frame.index))
            local_count = len(frame.flow.local_names)
            row = [self._text(frame.function)]
            for slot, symbol in enumerate(frame.slots[:local_count] + frame.stack):
                is_dead = slot < local_count and not keeps_dead_arrays and _is_made_array(symbol)
                if is_dead and not frame.flow.is_live(slot, frame.index):
                    if isinstance(symbol, Variant):
                        self._operand(symbol.tag)
                    dead.append((row, len(row), symbol))
                    row.append("")
                else:
                    row.append(self._text(symbol))
            rows.append(row)
        self._fill_mutables()
        required = len(self.operands)
        for row, position, symbol in dead:
            row[position] = f"(MISSING if (dead := {self._text(symbol)}) is None else dead)"
        self.optional_count = len(self.operands) - required
        return self._finish("".join(f"({row[0]}, [{', '.join(row[1:])}]), " for row in rows))

    def _finish(self, result: str) -> Snapshot:
        self.snapshot.lines.append(f"return {result}")
        self.snapshot.operand_count = len(self.operands)
        return self.snapshot

    def _operand(self, value: Value) -> str:
        if value not in self.operands:
            self.operands.append(value)
        return f"v{self.operands.index(value)}"

    def _constant(self, value: Any) -> str:
        name = f"c{len(self.snapshot.constants)}"
        self.snapshot.constants[name] = value
        return name

    def _text(self, symbol: Symbol, conditional: bool = False) -> str:
        """An expression for a symbol. An object with an identity is made once, by a statement,
        unless it exists only under a tag."""
        if symbol.source:
            return self.snapshot.sources.setdefault(symbol.source, f"s{len(self.snapshot.sources)}")
        if symbol in self._names:
            return self._names[symbol]
        match symbol:
            case Constant():
                return "None" if symbol.value is None else self._constant(symbol.value)
            case Scalar():
                return self._number(symbol)
            case Array():
                # Equal views are one value in the graph, but each is an object of its own.
                self.operands.append(symbol.value)
                return self._names.setdefault(symbol, f"v{len(self.operands) - 1}")
            case Variant():
                tag = self._operand(symbol.tag)
                *others, (_, last) = [
                    (t, self._text(a, True)) for t, a in symbol.alternatives.items()
                ]
                return f"({''.join(f'{text} if {tag} == {t} else ' for t, text in others)}{last})"
            case Compound():
                parts = ", ".join(self._text(part, conditional) for part in symbol.parts)
                if not isinstance(symbol, Tuple) and any(isinstance(p, List) for p in symbol.parts):
                    self._fill_mutables()  # an iterator cannot be set past its list's end
                call = f"{self._constant(symbol.build)}({parts})"
                return call if conditional else self._define(symbol, call)
            case Mutable():
                self._unfilled.append(symbol)
                return self._define(symbol, "[]" if isinstance(symbol, List) else "Cell()")
        assert symbol is MISSING
        return "MISSING"

    def _define(self, symbol: Symbol, text: str) -> str:
        name = self._names[symbol] = f"t{len(self._names)}"
        self.snapshot.lines.append(f"{name} = {text}")
        return name

    def _number(self, scalar: Scalar) -> str:
        if isinstance(scalar.numpy, Value):
            number, flag = self._operand(scalar.value), self._operand(scalar.numpy)
            return f"({number} if {flag} else {number}.item())"
        if (known := scalar.value.known) is not None:
            return self._constant(scalar.dtype.type(known) if scalar.numpy else known)
        return self._operand(boxable(self.builder, scalar))

    def _fill_mutables(self) -> None:
        while self._unfilled:
            mutable = self._unfilled.pop()
            name, contents = self._names[mutable], self._text(self.state.heap[mutable], True)
            is_list = isinstance(mutable, List)
            self.snapshot.lines.append(
                f"{name}.extend({contents})" if is_list else f"fill({name}, {contents})"
            )


def boxable(builder: Builder, scalar: Scalar) -> Value:
    """A number whose class is known, as a value that is boxed as that class."""
    if scalar.numpy:
        return scalar.value
    return builder.emit("item", [scalar.value], ScalarType(scalar.dtype, python=True))


def _is_made_array(symbol: Symbol) -> bool:
    if isinstance(symbol, Variant):
        others = [a for a in symbol.alternatives.values() if not isinstance(a, Array)]
        return all(other is MISSING or other.source for other in others)
    return isinstance(symbol, Array) and not symbol.source
