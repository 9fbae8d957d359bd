"""Reads the text form of a graph. A size that first appears in a type is bound by that array.

Indentation gives the nesting, and `#` starts a comment.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from ..ops import OPS, Kind
from ..records import replace
from .graph import ABSENT, Constant, Graph, Node, Region, Value, new_array, new_size
from .layouts import dense_type
from .origin import Origin
from .types import DTYPES, INDEX, OBJECT, ArrayType, Layout, ScalarType

T = TypeVar("T")
_NAME = r"%\w+"
_NUMBER = r"True|False|[-+]?(?:\d|inf|nan)[\w.+-]*"
_STRING = r"'(?:[^'\\]|\\.)*'" + r'|"(?:[^"\\]|\\.)*"'
_CODE = re.compile(rf"(?:{_STRING}|[^#])*")  # a line without its comment
_CONVERTERS: dict[str, Callable[[str], Any]] = {"b": "True".__eq__, "f": float, "c": complex}


class ParseError(ValueError):
    """Text that is not a graph. The message gives the line and column."""


class _SpecialFloats(ast.NodeTransformer):
    """`repr` writes them as names, which are no literals."""

    def visit_Name(self, name: ast.Name) -> ast.expr:
        if name.id not in ("inf", "nan", "infj", "nanj"):
            return name
        return ast.Constant(complex(name.id) if name.id.endswith("j") else float(name.id))


class Parser:
    def __init__(self, text: str) -> None:
        lines = enumerate((_CODE.findall(line)[0] for line in text.split("\n")), 1)
        self.remaining = [(number, line.rstrip()) for number, line in lines if line.strip()][::-1]
        self.places: dict[Node, str] = {}  # where each node's operation is written
        self.origins: dict[str, Origin] = {}
        self.values: dict[str, Value] = {}
        self.labels: dict[str, Region] = {}
        self.number, self.line, self.column = 1, "", 0

    def place(self, column: int) -> str:
        return f"line {self.number}, column {column + 1}"

    def fail(self, problem: str, at: int | None = None) -> NoReturn:
        raise ParseError(f"{self.place(self.next_token() if at is None else at)}: {problem}")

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
            value = self.array(scalar) if self.accept(r"\[") else self.bounded(Value(scalar))
        self.values[name] = value
        return value

    def bounded(self, value: Value) -> Value:
        if self.accept(r"in\b"):
            start = self.next_token()
            low, high = self.expect(r"(?:-?\d+)?\.\.(?:-?\d+)?", "an interval").split("..")
            value.low, value.high = int(low or value.low), int(high or value.high)
            if value.dtype.kind not in "biu":
                self.fail("only integers have intervals", start)
        return value

    def array(self, element: ScalarType) -> Value:
        bound: list[Value] = []

        def size() -> Value:
            name = self.accept(_NAME)
            if name and name not in self.values:
                self.values[name] = self.bounded(new_size())
                bound.append(self.values[name])
            return self.values[name] if name else self.operand()

        type = dense_type(element.dtype, self.several(r"[%\d]", size))
        self.expect(r"\]", "a closing bracket")
        start = self.next_token()
        if layout := self.accept(r"<(?:\d+ +)*(?:dense|unit|strided)>"):
            *order, spacing = layout[1:-1].split()
            if len(set(map(int, order)) & set(range(len(type.shape)))) < len(order):
                self.fail("the layout names an axis twice, or one that the array lacks", start)
            shaped = Layout(tuple(map(int, order)), spacing == "dense", spacing != "strided")
            type = ArrayType(type.dtype, type.shape, shaped)
        return new_array(type, bound)

    def attributes(self) -> dict[str, Any]:
        """They reach to the line's last closing brace, as nothing after them has one."""
        start, text = self.next_token(), self.accept(r"\{.*\}")
        try:
            call = _SpecialFloats().visit(ast.parse(f"f({text[1:-1]})", mode="eval").body)
            if not isinstance(call, ast.Call) or call.args:
                raise ValueError
            return {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
        except (SyntaxError, TypeError, ValueError):
            self.fail("attributes must be name=literal", start)

    def origin_definition(self) -> Origin:
        start, text = self.next_token(), self.accept(r"\[.*\]")
        try:
            stack = tuple((file, line, function) for file, line, function in ast.literal_eval(text))
            if {tuple(map(type, frame)) for frame in stack} != {(str, int, str)}:
                raise ValueError
        except (SyntaxError, TypeError, ValueError):
            self.fail("expected a list of (file, line, function)", start)
        return Origin(*stack[-1], {}, 0, stack[:-1], tuple(self.attributes().items()))

    def origin(self) -> Origin:
        start, text = self.next_token(), self.expect(r"!\w+(?:\+\d+)?", "an origin's name")
        name, _, sequence = text.partition("+")
        origin = self.origins.get(name) or self.fail(f"{name} is not defined", start)
        return replace(origin, sequence=int(sequence or 0))

    def region(self, region: Region) -> Region:
        """Read the parameters at the end of this line, then the lines indented under it."""
        if self.accept(r"\("):
            region.params = self.several(_NAME, self.definition)
            self.expect(r"\)", "a closing parenthesis")
        self.expect(":", "a colon")
        depth = self.indentation()
        self.next_line()
        inner = self.indentation()
        while self.line and self.indentation() > depth:
            if self.indentation() != inner:
                self.fail("the indentation matches no open region")
            region.nodes.append(self.node())
        return region

    def indentation(self) -> int:
        line = self.line.expandtabs()
        return len(line) - len(line.lstrip())

    def node(self) -> Node:
        results = self.several(_NAME, self.definition)
        if results:
            self.expect("=", "an equals sign")
        start, name = self.next_token(), self.expect(r"[\w.]+", "an operation")
        op = OPS.get(name) or self.fail(f"there is no operation {name!r}", start)
        if (op.computes or op.kind is Kind.VIEW) and len(results) != 1:
            self.fail(f"{name} has one result", start)
        place, start, label = self.place(start), self.next_token(), self.accept(r"@\w+")
        args = self.several(f"{_NAME}|{_NUMBER}|absent", self.operand)
        node = Node(op, args, results, self.attributes())
        self.places[node] = place
        if self.accept(r"at\b"):
            node.origins = tuple(self.several("", self.origin))
        if op.kind is Kind.REGION:
            node.body = self.labels[label] = Region()
            self.region(node.body)
            return node
        if name == "jump":
            node.target = self.labels.get(label) or self.fail(f"there is no label {label!r}", start)
        self.next_line()
        return node

    def graph(self) -> Graph:
        self.next_line()
        while name := self.accept(r"!\w+"):
            self.expect("=", "an equals sign")
            self.origins[name] = self.origin_definition()
            self.next_line()
        self.expect("graph", "the word graph")
        shared = self.attributes().get("shared", ())
        graph = Graph(self.region(Region()), shared)
        if self.line:
            self.fail("expected the end of the text")
        return graph


def parse_graph(text: str) -> Graph:
    return Parser(text).graph()
