"""Lets a short inner loop without effects test for floating-point errors once, at its end."""

from __future__ import annotations

from ..exits import Cause, Settings
from ..ir.graph import Graph, Node
from ..ops import Kind


def defer_errors(graph: Graph, settings: Settings) -> None:
    """Such a loop needs no checkpoint of its own: a failure goes back to before it. That repeats
    work, so it is done only where every failure refutes a speculation, and so happens once."""
    for loop in graph.walk() if Cause.FINITE not in settings.refuted else ():
        if loop.name == "for" and loop.body:
            inner = set(loop.body.regions())
            header = [node for node in loop.body.nodes if node.name == "checkpoint"][:1]
            others = [node for node in loop.body.walk() if node not in header]
            if all(_is_repeatable(node) or node.target in inner for node in others):
                loop.body.nodes = [node for node in loop.body.nodes if node not in header]
                loop.attrs["defers_errors"] = True


def _is_repeatable(node: Node) -> bool:
    if node.op.kind is Kind.ELEMENTWISE:
        return not (node.result.is_array or node.rejects_operands)
    is_speculation = node.name == "check" and "speculation" in node.attrs
    return is_speculation or node.name in ("load", "view", "if", "block")
