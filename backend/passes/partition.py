"""Partition: what runs inline, what becomes a kernel, and what is left to the host."""

from __future__ import annotations

import math

from ..exits import Settings
from ..ir.graph import Graph, Node
from ..ir.sizes import most_elements
from ..loops.domain import iterated_shape

TINY = 32  # elements; such work is compiled into its caller, where it can stay in registers


def static_size(node: Node) -> int | None:
    """How many elements an array operation visits, if that is known."""
    sizes = [size.known for size in iterated_shape(node)]
    return None if None in sizes else math.prod(sizes)


def is_tiny(node: Node) -> bool:
    return most_elements(iterated_shape(node)) <= TINY


def partition(graph: Graph, settings: Settings) -> None:
    """Choose how each node reports floating-point errors.

    A kernel notes suspect operands for NumPy to warn about, and carries on. That takes memory and
    a call, so inline work fails instead. So does everything when an error may raise.
    """
    for node in graph.walk():
        if "errors" not in node.attrs or node.name == "scatter":  # it has written by then
            continue
        if settings.errors_raise or not node.is_array_operation or is_tiny(node):
            node.attrs["errors"] = "check"


def pays_to_compile(graph: Graph) -> bool:
    """Scalars, views and host operations alone run no faster than the interpreter runs them."""
    return any(node.is_array_operation or node.name in ("for", "while") for node in graph.walk())
