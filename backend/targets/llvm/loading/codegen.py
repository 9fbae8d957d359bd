"""Cuts a module's text into units, which LLVM compiles side by side. `codegen.c` runs it."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

import llvmlite
from llvmlite.utils import get_library_name

from ....runtime import thread_count
from ..functions import ENTRY, Effort
from . import _codegen

# Optimising takes more than linear time. A function with more lines than this is left as it is
# written, which costs it a few times in speed.
_MOST_LINES = {Effort.NONE: 0, Effort.VECTORS: 20_000, Effort.LOOPS: 40_000}
_LEAST_LINES = 150  # of a unit, which has a price of its own
_SECONDS = {Effort.NONE: 20e-6, Effort.VECTORS: 70e-6, Effort.LOOPS: 120e-6}  # for a line
_WORTH_SAVING = 0.03  # seconds
_DEFINITION = re.compile(r'define (i64 @(\w+)\(.*?\)) .*?"effort"="(\w+)".*')
_TABLE = re.compile(r"@table\d+")


class _Function(NamedTuple):
    name: str
    signature: str
    text: str
    effort: Effort
    lines: int

    @property
    def seconds(self) -> float:
        return self.lines * _SECONDS[self.effort]


def start_loading() -> None:
    """Have another thread load LLVM, which is about to be needed."""
    folder = os.path.dirname(llvmlite.__file__)
    _codegen.start_loading(os.fsencode(os.path.join(folder, "binding", get_library_name())))


def processor() -> tuple[str, str]:
    """Its name and its features."""
    start_loading()
    return _codegen.processor()


def object_files(text: str) -> list[bytes]:
    return _translate(text, as_object=True)


def roughened(text: str) -> str | None:
    """The text with its entry left unoptimised, if that would save much time."""
    for function in _parts(text)[0]:
        saved = function.seconds - function.lines * _SECONDS[Effort.NONE]
        if function.name == ENTRY and saved > _WORTH_SAVING:
            header = function.text.partition("\n")[0]
            return text.replace(header, re.sub(r'"effort"="\w+"', '"effort"="none"', header), 1)
    return None


def assembly(text: str) -> str:
    return b"".join(_translate(text, as_object=False)).decode()


def _translate(text: str, as_object: bool) -> list[bytes]:
    functions, rest = _parts(text)
    units = tuple((_unit(group, functions, rest), group[0].effort) for group in _groups(functions))
    start_loading()
    return _codegen.translate(units, thread_count(), as_object)


def _parts(text: str) -> tuple[list[_Function], list[str]]:
    """The functions, and the lines that follow them."""
    *definitions, rest = text.split("\n}\n")
    functions = []
    for definition in definitions:
        header, lines = _DEFINITION.match(definition), definition.count("\n")
        assert header
        signature, name, effort = header[1], header[2], Effort[header[3].upper()]
        if lines > _MOST_LINES[effort]:
            effort = Effort.NONE
        functions.append(_Function(name, signature, definition + "\n}", effort, lines))
    return functions, rest.splitlines()


def _groups(functions: list[_Function]) -> list[list[_Function]]:
    """Functions of one effort in each, so that threads which take them in order end together."""

    def seconds(group: list[_Function]) -> float:
        return sum(function.seconds for function in group)

    groups: list[list[_Function]] = []
    for effort in Effort:
        alike = [function for function in functions if function.effort is effort]
        worthwhile = max(sum(function.lines for function in alike) // _LEAST_LINES, 1)
        shares: list[list[_Function]] = [[] for _ in range(min(worthwhile, 2 * thread_count()))]
        for function in sorted(alike, key=lambda function: -function.lines):
            min(shares, key=seconds).append(function)
        groups += filter(None, shares)
    return sorted(groups, key=seconds, reverse=True)


def _unit(group: list[_Function], functions: list[_Function], rest: list[str]) -> str:
    text, own = "\n".join(function.text for function in group), {each.name for each in group}
    others = (f"declare {each.signature} nounwind" for each in functions if each.name not in own)
    tables = set(_TABLE.findall(text))
    shared = (line for line in rest if not (table := _TABLE.match(line)) or table[0] in tables)
    return "\n".join([text, *others, *shared])
