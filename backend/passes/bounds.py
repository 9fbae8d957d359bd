"""Drops the tests of arithmetic on arrays of floats whose range is known, as an image's is.

Rounding is monotonic, so the ends of a result's range come from those of its operands'.
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from ..ir.graph import Graph, Node, Value
from ..ops import OPS
from .simplify import is_only_read

_MONOTONIC = ("add", "subtract", "multiply", "divide", "minimum", "maximum", "clip", "cast", "copy")

Ends = tuple[Any, Any]  # finite, and of the value's dtype


def drop_needless_tests(graph: Graph) -> None:
    if not any(map(_converts_integers, graph.walk())):
        return
    users, found = graph.users(), dict[Value, Ends]()
    for node in graph.walk():
        if node.name == "truncate" and node.args[0] in found:
            if _fit(found[node.args[0]], np.iinfo(node.result.dtype)):
                node.op = OPS["cast"]
        elif node.is_array_operation and (ends := _ends_of(node, found)):
            node.attrs.pop("errors", None)
            if is_only_read(node.result, users):
                found[node.result] = ends


def _converts_integers(node: Node) -> bool:
    is_cast = node.name == "cast" and node.result.is_array
    return is_cast and node.result.dtype.kind == "f" and node.args[0].dtype.kind in "iu"


def _fit(ends: Ends, integers: np.iinfo[Any]) -> bool:
    return integers.min <= float(ends[0]) and float(ends[1]) <= integers.max


def _ends_of(node: Node, found: dict[Value, Ends]) -> Ends | None:
    if node.name not in _MONOTONIC or (dtype := node.result.dtype).kind != "f":
        return None
    if _converts_integers(node):
        integers = np.iinfo(node.args[0].dtype)
        return dtype.type(integers.min), dtype.type(integers.max)
    if not all(arg in found or arg.known is not None for arg in node.args):
        return None
    operands = [found.get(arg) or (arg.dtype.type(arg.known),) * 2 for arg in node.args]
    if node.name == "divide" and operands[1][0] <= 0 <= operands[1][1]:
        return None
    with np.errstate(all="ignore"):
        corners = np.array([node.op.compute(each, dtype) for each in itertools.product(*operands)])
    return (corners.min(), corners.max()) if np.isfinite(corners).all() else None
