"""A graph as a Graphviz picture: kernels are filled boxes, and control flow dashed ones."""

from __future__ import annotations

from collections.abc import Iterator

from .graph import Graph, Node, Region, Value
from .printer import Clusters, Printer, describe, printable, stack_of

_KERNEL_STYLE = 'style="filled,rounded"; fillcolor=lightblue'
_REGION_STYLE = "style=dashed"
_COLOURS = {"host": "orange", "checkpoint": "gray90", "exit": "palegreen"}


def _quoted(text: str) -> str:
    escaped = printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return f'"{escaped}"'


class _Picture:
    def __init__(self, clusters: Clusters) -> None:
        self.printer, self.clusters = Printer(), clusters
        self.makers: dict[Value, str] = {}
        self.edges: list[str] = []
        self.count = 0

    def box(self, label: str, defined: list[Value], colour: str, tip: str = "") -> tuple[str, str]:
        """Its name, and its statement."""
        self.count += 1
        name = f"n{self.count}"
        for value in defined:
            self.makers.update(dict.fromkeys([value, *value.bound_sizes()], name))
        looks = f"label={_quoted(label)}, tooltip={_quoted(tip or label)}, fillcolor={colour}"
        return name, f"{name} [{looks}];"

    def node(self, node: Node) -> str:
        defined = node.results + node.body.params if node.body else node.results
        tip = describe(stack_of(node.origins[0])) if node.origins else ""
        colour = _COLOURS.get(node.name, "white")
        name, statement = self.box(self.printer.node(node), defined, colour, tip)
        style = " [style=dotted]" if node.name == "checkpoint" else ""
        makers = dict.fromkeys(self.makers[arg] for arg in node.args if arg in self.makers)
        self.edges += [f"{maker} -> {name}{style};" for maker in makers]
        return statement

    def statements(self, region: Region, indent: str) -> Iterator[str]:
        for node in region.nodes:
            if not node.body:
                yield indent + self.node(node)
                continue
            is_kernel = node.name == "kernel"
            self.count += 1
            yield f"{indent}subgraph cluster_{self.count} {{"
            label = f"{self.clusters(node)} kernel" if is_kernel else node.name
            yield f'{indent}  label="{label}"; {_KERNEL_STYLE if is_kernel else _REGION_STYLE};'
            if not is_kernel:
                yield f"{indent}  {self.node(node)}"
            yield from self.statements(node.body, indent + "  ")
            yield indent + "}"


def draw_graph(graph: Graph, clusters: Clusters) -> str:
    picture = _Picture(clusters)
    inputs = [picture.box(picture.printer.definition(v), [v], "khaki")[1] for v in graph.inputs]
    body = list(picture.statements(graph.body, ""))
    lines = ["node [shape=box, style=filled, fontname=monospace];", *inputs, *body, *picture.edges]
    return "digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"
