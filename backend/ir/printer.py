"""The text form of a graph. `parser` reads it back."""

from __future__ import annotations

import enum
import linecache
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ..records import replace
from .graph import ABSENT, MAX_SIZE, Graph, Node, Region, Value, integer_range
from .layouts import moving_axes
from .origin import Origin
from .types import DTYPE_NAMES, INDEX, ArrayType, Layout, ScalarType

Stack = tuple[tuple[str, int, str], ...]  # each frame's file, line and function, outermost first
Clusters = Callable[[Node], str | None]  # names the cluster that a node belongs to


class Detail(enum.Enum):
    OPERATIONS = "operations"  # too little to be read back
    TYPES = "types"  # with dtypes, shapes, kernels and clusters
    SOURCES = "sources"  # with origins and the intervals of integers: all that passes look at


def stack_of(origin: Origin) -> Stack:
    return (*origin.callers, (origin.filename, origin.line, origin.function))


def printable(text: str) -> str:
    """Users' names and lines stay on one line of the text."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def describe(stack: Stack) -> str:
    """The calls that lead to a line, and the line itself."""
    calls = " > ".join(f"{name} ({os.path.basename(file)}:{line})" for file, line, name in stack)
    source = linecache.getline(*stack[-1][:2]).strip()
    return printable(f"{calls}: {source}" if source else calls)


class Printer:
    """Numbers values, labels and origins in the order that they appear."""

    def __init__(self, detail: Detail = Detail.TYPES) -> None:
        self.detail = detail
        self.origins: dict[Origin, str] = {}  # without their sequence numbers
        self._names: dict[Value, str] = {}
        self._labels: dict[Region, str] = {}
        self._described: Stack = ()

    def value(self, value: Value) -> str:
        if value is ABSENT:
            return "absent"
        if value.known is None:
            return self._names.setdefault(value, f"%{len(self._names)}")
        number = repr(value.known).strip("()")
        is_bare = value.type == INDEX or self.detail is Detail.OPERATIONS
        return number if is_bare else f"{number}:{self.type(value)}"

    def interval(self, value: Value, widest: tuple[int, int]) -> str:
        if self.detail is not Detail.SOURCES or (value.low, value.high) == widest:
            return ""
        ends = zip((value.low, value.high), widest, strict=True)
        return " in " + "..".join("" if end == limit else str(end) for end, limit in ends)

    def size(self, size: Value, array: Value) -> str:
        is_new = size.binder is array and size not in self._names
        return self.value(size) + (self.interval(size, (0, MAX_SIZE)) if is_new else "")

    def type(self, value: Value) -> str:
        type = value.type
        if isinstance(type, ScalarType):
            return "py." * type.python + DTYPE_NAMES[type.dtype]
        if not isinstance(type, ArrayType):
            return "object"
        text = f"{DTYPE_NAMES[type.dtype]}[{', '.join(self.size(s, value) for s in type.shape)}]"
        layout = type.layout
        if layout == Layout(moving_axes(type.shape)):
            return text
        spacing = "dense" if layout.dense else "unit" if layout.unit else "strided"
        return f"{text}<{' '.join([*map(str, layout.order), spacing])}>"

    def definition(self, value: Value) -> str:
        name, type = self.value(value), self.type(value)  # sizes are numbered alike at every level
        if isinstance(value.type, ScalarType):
            type += self.interval(value, integer_range(value.dtype))
        return name if self.detail is Detail.OPERATIONS else f"{name}: {type}"

    def definitions(self, values: list[Value]) -> str:
        return ", ".join(map(self.definition, values))

    def origin(self, origin: Origin) -> str:
        name = self.origins.setdefault(replace(origin, sequence=0), f"!{len(self.origins)}")
        return f"{name}+{origin.sequence}"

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
        if node.origins and self.detail is Detail.SOURCES:
            words.append(f"at {', '.join(map(self.origin, node.origins))}")
        if node.body and node.body.params:
            words.append(f"({self.definitions(node.body.params)})")
        return " ".join(filter(None, words)) + ":" * bool(node.body)

    def lines(self, region: Region, depth: int, clusters: Clusters | None) -> Iterator[str]:
        for node in region.nodes:
            if node.body and node.name == "kernel" and self.detail is Detail.OPERATIONS:
                yield from self.lines(node.body, depth, None)
                continue
            if node.origins and self.detail is Detail.SOURCES:
                if (stack := stack_of(node.origins[0])) != self._described:
                    yield f"{'  ' * depth}# {describe(stack)}"
                self._described = stack
            cluster = clusters and self.detail is not Detail.OPERATIONS and clusters(node)
            yield "  " * depth + self.node(node) + (f"  # {cluster}" if cluster else "")
            if node.body:
                yield from self.lines(node.body, depth + 1, None if cluster else clusters)


def _attributes(attrs: Mapping[str, Any]) -> str:
    return "{" + ", ".join(f"{k}={v!r}" for k, v in attrs.items()) + "}" if attrs else ""


def _origin(origin: Origin) -> str:
    errstate = f" {_attributes(dict(origin.errstate))}" if origin.errstate else ""
    return f"{list(stack_of(origin))!r}{errstate}"


def print_graph(
    graph: Graph, detail: Detail = Detail.TYPES, clusters: Clusters | None = None
) -> str:
    printer = Printer(detail)
    shared = f" {_attributes({'shared': graph.shared})}" if graph.shared else ""
    header = f"graph{shared} ({printer.definitions(graph.inputs)}):"
    body = list(printer.lines(graph.body, 1, clusters))
    origins = [f"{name} = {_origin(origin)}" for origin, name in printer.origins.items()]
    return "\n".join([*origins, header, *body]) + "\n"
