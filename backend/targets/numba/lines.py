"""The lines of a Python function, written one operation at a time and then made fit to read."""

from __future__ import annotations

import ast
import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

_NAME = re.compile(r"\b[a-z]+_\d+\b")  # of a generated value, until the text is finished
MOST_LOOPS, MOST_DEPTH = 20, 96
_WIDTH = 84  # a longer statement keeps its temporaries


class _Line(NamedTuple):
    depth: int
    code: str
    defines: str = ""  # if set, `code` is an expression without effects, and this is its name


class Suite(NamedTuple):
    depth: int
    lines: list[_Line]


class Lines:
    """A definition that nothing uses is dropped. One that is used once is written in its place,
    unless an effect or a branch comes between the two."""

    def __init__(self) -> None:
        self._suites = [Suite(0, []), Suite(0, [])]
        self._suite = self._suites[-1]
        self._count = 0

    def name(self, stem: str = "v") -> str:
        self._count += 1
        return f"{stem}_{self._count}"

    def define(self, expression: str, stem: str = "v") -> str:
        """Name an expression, which may read memory and variables but has no effect."""
        self._suite.lines.append(_Line(self._suite.depth, expression, name := self.name(stem)))
        return name

    def do(self, statement: str) -> None:
        self._suite.lines.append(_Line(self._suite.depth, statement))

    @contextlib.contextmanager
    def under(self, header: str) -> Iterator[None]:
        """Write the suite of a compound statement, such as `if v1`."""
        self.do(f"{header}:")
        self._suite = self._suite._replace(depth=self._suite.depth + 1)
        yield
        self._suite = self._suite._replace(depth=self._suite.depth - 1)

    def mark(self) -> Suite:
        """This place, for writing at later."""
        here, self._suite = (Suite(self._suite.depth, []) for _ in range(2))
        self._suites += [here, self._suite]
        return here

    @contextlib.contextmanager
    def at(self, mark: Suite) -> Iterator[None]:
        suite, self._suite = self._suite, mark
        yield
        self._suite = suite

    def at_entry(self) -> contextlib.AbstractContextManager[None]:
        return self.at(self._suites[0])

    def text(self, header: str) -> str:
        """The whole function, under its decorators and its `def`."""
        lines, uses = _without_unused([line for suite in self._suites for line in suite.lines])
        lines, printed = _nested(lines, uses), [header]
        for line, following in zip(lines, [*lines[1:], _Line(0, "")], strict=True):
            indent = "    " * (line.depth + 1)
            if not line.code.endswith(":") or following.depth > line.depth:
                printed.append(indent + _normalised(line))
            elif line.code != "else:":
                printed += [indent + _normalised(line), f"{indent}    pass"]
        return _renumbered("\n".join(printed)) + "\n"

    def can_be_compiled(self) -> bool:
        """Python limits the depth of loops, and of indentation."""
        loops: list[int] = []  # the depth of each open one
        for line in (line for suite in self._suites for line in suite.lines):
            loops = [depth for depth in loops if depth < line.depth]
            loops += [line.depth] * line.code.startswith(("for ", "while "))
            if len(loops) > MOST_LOOPS or line.depth > MOST_DEPTH:
                return False
        return True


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
                code = re.sub(rf"\b{name}\b", f"({kept[name].code})", code, count=1)
                uses[name] -= 1
        kept[line.defines or number] = line._replace(code=code)
        if not line.defines:
            movable.clear()
        elif uses[line.defines] == 1 or code.isidentifier():
            movable.add(line.defines)
    return [line for line in kept.values() if not line.defines or uses[line.defines]]


def _renumbered(text: str) -> str:
    """Each stem's names are numbered in the order in which they appear."""
    numbers: dict[str, dict[str, int]] = {}

    def rename(match: re.Match[str]) -> str:
        stem = match[0].rpartition("_")[0]
        known = numbers.setdefault(stem, {})
        return f"{stem}{known.setdefault(match[0], len(known))}"

    return _NAME.sub(rename, text)


def _normalised(line: _Line) -> str:
    """With only the parentheses that it needs."""
    code = f"{line.defines} = {line.code}" if line.defines else line.code
    if "(" not in code:
        return code
    return ast.unparse(ast.parse(code + " pass" * code.endswith(":"))).partition("\n")[0]
