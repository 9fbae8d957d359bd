"""Reads the text form of a graph. A size that first appears in a type is bound by that array."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from ..ops import OPS, Kind
from .graph import ABSENT, Constant, Graph, Node, Region, Value, new_array, new_size
from .layouts import dense_type
from .types import DTYPES, INDEX, OBJECT, ArrayType, Layout, ScalarType

T = TypeVar("T")
_NAME = r"%\w+"
_NUMBER = r"True|False|[-+]?(?:\d|inf|nan)[\w.+-]*"
_STRING = r"'(?:[^'\\]|\\.)*'" + r'|"(?:[^"\\]|\\.)*"'
_CONVERTERS: dict[str, Callable[[str], Any]] = {"b": "True".__eq__, "f": float, "c": complex}


class ParseError(ValueError):
    """Text that is not a graph. The message gives the line and column."""


class _Parser:
    def __init__(self, text: str) -> None:
        lines = enumerate(textwrap.dedent(text).splitlines(), 1)
        self.remaining = [(number, line) for number, line in lines if line.strip()][::-1]
        self.values: dict[str, Value] = {}
        self.labels: dict[str, Region] = {}
        self.number, self.line, self.column = 1, "", 0

    def fail(self, problem: str, at: int | None = None) -> NoReturn:
        column = self.next_token() if at is None else at
        raise ParseError(f"line {self.number}, column {column + 1}: {problem}")

    def next_token(self) -> int:
        """The column where it starts."""
        return len(self.line) - len(self.line[self.column :].lstrip())

    def next_line(self) -> None:
        if self.line[self.column :].strip():
            self.fail("expected the end of the line")
        self.number, self.line = self.remaining.pop() if self.remaining else (self.number, "")
        self.column = 0

    def accept(self, pattern: str) -> str:
        match = re.compile(rf"\s*({pattern})").match(self.line, self.column)
        if not match:
            return ""
        self.column = match.end()
        return match[1]

    def sees(self, pattern: str) -> bool:
        return bool(re.compile(rf"\s*(?:{pattern})").match(self.line, self.column))

    def expect(self, pattern: str, what: str) -> str:
        return self.accept(pattern) or self.fail(f"expected {what}")

    def several(self, start: str, read: Callable[[], T]) -> list[T]:
        items = [read()] if self.sees(start) else []
        while items and self.accept(","):
            items.append(read())
        return items

    def scalar_type(self) -> ScalarType:
        python = bool(self.accept(r"py\."))
        return ScalarType(DTYPES[self.expect(rf"(?:{'|'.join(DTYPES)})\b", "a type")], python)

    def operand(self) -> Value:
        start = self.next_token()
        if self.accept("absent"):
            return ABSENT
        if name := self.accept(_NAME):
            return self.values.get(name) or self.fail(f"{name} is not defined", start)
        text = self.expect(_NUMBER, "a value")
        type = self.scalar_type() if self.accept(r":(?=\w)") else INDEX
        try:
            number = type.dtype.type(_CONVERTERS.get(type.dtype.kind, int)(text))
        except (ValueError, OverflowError):
            self.fail(f"{text} is not a number of type {type.dtype}", start)
        return Constant(number, type.dtype, type.python)

    def definition(self) -> Value:
        start, name = self.next_token(), self.expect(_NAME, "a name")
        self.expect(":", "a colon and a type")
        if name in self.values:
            self.fail(f"{name} is defined twice", start)
        if self.accept("object"):
            value = Value(OBJECT)
        else:
            scalar = self.scalar_type()
            value = self.array(scalar) if self.accept(r"\[") else Value(scalar)
        self.values[name] = value
        return value

    def array(self, element: ScalarType) -> Value:
        bound: list[Value] = []

        def size() -> Value:
            name = self.accept(_NAME)
            if name and name not in self.values:
                self.values[name] = new_size()
                bound.append(self.values[name])
            return self.values[name] if name else self.operand()

        type = dense_type(element.dtype, self.several(r"[%\d]", size))
        self.expect(r"\]", "a closing bracket")
        if layout := self.accept(r"<[\d ]*(?:dense|unit|strided)>"):
            *order, spacing = layout[1:-1].split()
            shaped = Layout(tuple(map(int, order)), spacing == "dense", spacing != "strided")
            type = ArrayType(type.dtype, type.shape, shaped)
        return new_array(type, bound)

    def attributes(self) -> dict[str, Any]:
        start, text = self.next_token(), self.accept(rf"\{{(?:{_STRING}|[^}}'\"])*\}}")
        try:
            call = ast.parse(f"f({text[1:-1]})", mode="eval").body
            if not isinstance(call, ast.Call) or call.args:
                raise ValueError
            return {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
        except (SyntaxError, ValueError):
            self.fail("attributes must be name=literal", start)

    def region(self, region: Region) -> Region:
        """Read the parameters at the end of this line, then the lines indented under it."""
        if self.accept(r"\("):
            region.params = self.several(_NAME, self.definition)
            self.expect(r"\)", "a closing parenthesis")
        self.expect(":", "a colon")
        depth = self.indentation()
        self.next_line()
        while self.line and self.indentation() > depth:
            region.nodes.append(self.node())
        return region

    def indentation(self) -> int:
        return len(self.line) - len(self.line.lstrip())

    def node(self) -> Node:
        results = self.several(_NAME, self.definition)
        if results:
            self.expect("=", "an equals sign")
        start, name = self.next_token(), self.expect(r"[\w.]+", "an operation")
        op = OPS.get(name) or self.fail(f"there is no operation {name!r}", start)
        start, label = self.next_token(), self.accept(r"@\w+")
        args = self.several(f"{_NAME}|{_NUMBER}|absent", self.operand)
        node = Node(op, args, results, self.attributes())
        if op.kind is Kind.REGION:
            node.body = self.labels[label] = Region()
            self.region(node.body)
            return node
        if name == "jump":
            node.target = self.labels.get(label) or self.fail(f"there is no label {label!r}", start)
        self.next_line()
        return node


def parse_graph(text: str) -> Graph:
    parser = _Parser(text)
    parser.next_line()
    parser.expect("graph", "the word graph")
    shared = parser.attributes().get("shared", ())
    graph = Graph(parser.region(Region()), shared)
    if parser.line:
        parser.fail("expected the end of the text")
    return graph
