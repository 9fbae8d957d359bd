"""The lines of a Python function, written one operation at a time and then made fit to read."""

from __future__ import annotations

import ast
import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

_NAME = re.compile(r"(?<![\w.])[a-z_]+\d+\b")  # of a generated value
_WIDTH = 84  # a longer statement keeps its temporaries


class _Line(NamedTuple):
    depth: int
    code: str
    defines: str = ""  # if set, `code` is an expression without effects, and this is its name


class Lines:
    """A definition that nothing uses is dropped. One that is used once is written in its place,
    unless an effect or a branch comes between the two."""

    def __init__(self) -> None:
        self._head: list[_Line] = []
        self._body: list[_Line] = []
        self._lines, self._depth, self._count = self._body, 0, 0

    def name(self, stem: str = "v") -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def define(self, expression: str, stem: str = "v") -> str:
        """Name an expression, which may read memory and variables but has no effect."""
        self._lines.append(_Line(self._depth, expression, name := self.name(stem)))
        return name

    def do(self, statement: str) -> None:
        self._lines.append(_Line(self._depth, statement))

    @contextlib.contextmanager
    def under(self, header: str) -> Iterator[None]:
        """Write the suite of a compound statement, such as `if v1`."""
        self.do(f"{header}:")
        self._depth += 1
        yield
        self._depth -= 1

    @contextlib.contextmanager
    def at_entry(self) -> Iterator[None]:
        place, self._lines, self._depth = (self._lines, self._depth), self._head, 0
        yield
        self._lines, self._depth = place

    def text(self, header: str) -> str:
        """The whole function, under its decorators and its `def`."""
        lines, uses = _without_unused([*self._head, *self._body])
        lines, printed = _nested(lines, uses), [header]
        for line, following in zip(lines, [*lines[1:], _Line(0, "")], strict=True):
            indent = "    " * (line.depth + 1)
            printed.append(indent + _normalised(line))
            if line.code.endswith(":") and following.depth <= line.depth:
                printed.append(f"{indent}    pass")
        return "\n".join(printed) + "\n"


def _without_unused(lines: list[_Line]) -> tuple[list[_Line], Counter[str]]:
    kept, uses = [], Counter[str]()
    for line in reversed(lines):
        if not line.defines or uses[line.defines]:
            kept.append(line)
            uses.update(_NAME.findall(line.code))
    return kept[::-1], uses


def _nested(lines: list[_Line], uses: Counter[str]) -> list[_Line]:
    kept: dict[int | str, _Line] = {}
    movable: set[str] = set()
    for number, line in enumerate(lines):
        code = line.code
        for name in _NAME.findall(code):
            if name in movable and len(code) + len(kept[name].code) <= _WIDTH:
                code = re.sub(rf"\b{name}\b", f"({kept.pop(name).code})", code)
        kept[line.defines or number] = line._replace(code=code)
        if not line.defines:
            movable.clear()
        elif uses[line.defines] == 1:
            movable.add(line.defines)
    return list(kept.values())


def _normalised(line: _Line) -> str:
    """With only the parentheses that it needs."""
    code = f"{line.defines} = {line.code}" if line.defines else line.code
    if "(" not in code:
        return code
    return ast.unparse(ast.parse(code + " pass" * code.endswith(":"))).partition("\n")[0]
