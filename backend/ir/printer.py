"""The text form of a graph. `parser` reads it back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from .graph import ABSENT, Graph, Node, Region, Value
from .layouts import moving_axes
from .types import DTYPE_NAMES, INDEX, ArrayType, Layout, ScalarType, Type


class Printer:
    """Numbers values and labels in the order that they appear."""

    def __init__(self) -> None:
        self._names: dict[Value, str] = {}
        self._labels: dict[Region, str] = {}

    def value(self, value: Value) -> str:
        if value is ABSENT:
            return "absent"
        if value.known is None:
            return self._names.setdefault(value, f"%{len(self._names)}")
        number = repr(value.known).strip("()")
        return number if value.type == INDEX else f"{number}:{self.type(value.type)}"

    def type(self, type: Type) -> str:
        if isinstance(type, ScalarType):
            return "py." * type.python + DTYPE_NAMES[type.dtype]
        if not isinstance(type, ArrayType):
            return "object"
        text = f"{DTYPE_NAMES[type.dtype]}[{', '.join(map(self.value, type.shape))}]"
        layout = type.layout
        if layout == Layout(moving_axes(type.shape)):
            return text
        spacing = "dense" if layout.dense else "unit" if layout.unit else "strided"
        return f"{text}<{' '.join([*map(str, layout.order), spacing])}>"

    def definitions(self, values: list[Value]) -> str:
        return ", ".join(f"{self.value(value)}: {self.type(value.type)}" for value in values)

    def label(self, region: Region) -> str:
        return self._labels.setdefault(region, f"@{len(self._labels)}")

    def node(self, node: Node) -> str:
        words = [f"{self.definitions(node.results)} ="] if node.results else []
        words.append(node.name)
        if node.target:
            words.append(self.label(node.target))
        elif node.body and node.name in ("block", "for", "while"):
            words.append(self.label(node.body))
        words += [", ".join(map(self.value, node.args)), _attributes(node.attrs)]
        if node.body and node.body.params:
            words.append(f"({self.definitions(node.body.params)})")
        return " ".join(filter(None, words)) + ":" * bool(node.body)

    def lines(self, region: Region, depth: int) -> Iterator[str]:
        for node in region.nodes:
            yield "  " * depth + self.node(node)
            if node.body:
                yield from self.lines(node.body, depth + 1)


def _attributes(attrs: Mapping[str, Any]) -> str:
    return "{" + ", ".join(f"{k}={v!r}" for k, v in attrs.items()) + "}" if attrs else ""


def print_graph(graph: Graph) -> str:
    printer = Printer()
    shared = f" {_attributes({'shared': graph.shared})}" if graph.shared else ""
    header = f"graph{shared} ({printer.definitions(graph.inputs)}):"
    return "\n".join([header, *printer.lines(graph.body, 1)]) + "\n"
