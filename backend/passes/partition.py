"""Partition: what runs inline, what becomes a kernel, and what is left to the host."""

from __future__ import annotations

import enum
import math

import numpy as np

from ..analysis.domain import is_along_rows, iterated_shape
from ..cost import LARGE, TINY
from ..exits import Cause, Settings
from ..ir.aliases import base_of, is_fresh
from ..ir.graph import Graph, Node, Value, make
from ..ir.layouts import result_order
from ..ir.sizes import most_elements
from ..ops import OPS, UFUNCS, Kind

_CHEAP = 2
_WORTH_STORING = 128  # elements


class Cluster(enum.StrEnum):
    """Fusion keeps each kernel within one, and lets pure work pass the host operations that it
    does not depend on. A size that comes from data ends the kernel that finds it."""

    KNOWN_SHAPE = "known-shape"
    UNKNOWN_SHAPE = "unknown-shape"
    HOST = "host"


def static_size(node: Node) -> int | None:
    """How many elements an array operation visits, if that is known."""
    sizes = [size.known for size in iterated_shape(node)]
    return None if None in sizes else math.prod(sizes)


def is_tiny(node: Node) -> bool:
    return most_elements(iterated_shape(node)) <= TINY


def partition(graph: Graph, settings: Settings) -> None:
    if Cause.SILENT not in settings.refuted:
        _return_to_host(graph)
        if settings.exact:
            _call_lone_loops(graph)
    if settings.exact:
        _ask_for_long_rows(graph)
    _choose_error_reports(graph, settings)


def cluster_of(node: Node) -> Cluster | None:
    """Where an array operation, a kernel or a host operation belongs. The rest is the entry
    function's."""
    if node.name == "host":
        return Cluster.HOST
    members = node.body.nodes if node.body and node.name == "kernel" else [node]
    if not members[0].is_array_operation:
        return None
    sizes = [size for member in members for v in member.args + member.results for size in v.shape]
    return Cluster.UNKNOWN_SHAPE if _depends_on_data(sizes) else Cluster.KNOWN_SHAPE


def _depends_on_data(sizes: list[Value]) -> bool:
    """Whether one is computed from an array's elements, or is known only to a host operation."""
    seen = set(sizes)
    while sizes:
        size = sizes.pop()
        if node := (size.binder or size).node:
            if node.name in ("host", "load") or node.op.kind is Kind.REDUCTION:
                return True
            sizes += [arg for arg in node.args if arg.is_scalar and arg not in seen]
            seen.update(node.args)
    return False


def _return_to_host(graph: Graph) -> None:
    """A lone cheap ufunc between host operations has nothing to fuse with. Unless it is inline,
    shared by threads or in a loop, its kernel would never repay the time taken to compile it."""
    if not any(node.name == "host" for node in graph.body.nodes):
        return
    users = graph.users()
    for node in graph.body.nodes:
        if node.is_array_operation and _is_lone_call(node, users):
            operands = ", ".join(f"_{number}" for number in range(len(node.args)))
            node.op, node.attrs = OPS["host"], {"call": f"np.{node.name}({operands})"}
            node.attrs["speculation"] = Cause.SILENT.name


def _is_lone_call(node: Node, users: dict[Value, list[Node]]) -> bool:
    is_cheap_ufunc = UFUNCS.get(node.op.reference) is node.op and node.op.cost <= _CHEAP
    if not is_cheap_ufunc or not TINY < (static_size(node) or 0) <= LARGE or node.origins[1:]:
        return False
    result, arrays = node.result, [arg for arg in node.args if arg.is_array]
    readers = [user for user in users.get(result, ()) if user.name != "checkpoint"]
    return (
        bool(readers)
        and all(map(_calls_python, [*readers, *(base_of(array).node for array in arrays)]))
        and any(array.shape == result.shape for array in arrays)
        and result.array.layout.order == result_order(result.shape, arrays)
    )


def _calls_python(node: Node | None) -> bool:
    return node is not None and node.name == "host" and "native" not in node.attrs


def _call_lone_loops(graph: Graph) -> None:
    """A kernel with nothing but a call of NumPy's inner loop would only add copies to it."""
    calls = [node for node in graph.walk() if node.op.c_name and node.is_array_operation]
    users = graph.users() if calls else {}
    for node in calls:
        (array, *others), result = node.args, node.result
        # The loop may need its operand aligned, as a new array is.
        is_stored = is_fresh(array) and array.node and not array.node.is_array_operation
        if (
            is_stored
            and not (others or node.origins[1:] or is_tiny(node))
            and array.type == result.type
            and node.attrs.get("errors") != "check"
            and not any(user.is_array_operation for user in users.get(result, ()))
        ):
            name, char = f"np.{node.name}", result.dtype.char
            attrs: dict[str, object] = {"call": f"{name}(_0)", "native": "loop", "ufunc": name}
            attrs |= {"loop": getattr(np, node.name).types.index(f"{char}->{char}")}
            attrs |= {} if "errors" in node.attrs else {"quiet": True}
            node.op, node.attrs = OPS["host"], attrs | {"speculation": Cause.SILENT.name}


def _ask_for_long_rows(graph: Graph) -> None:
    """A call of NumPy's inner loop for each short row costs more than storing its operands does.
    The copies give fusion a place to cut, and are free where it does not."""
    for region in graph.body.regions():
        nodes, region.nodes = region.nodes, []
        for node in nodes:
            if node.op.c_name and most_elements(node.result.shape) >= _WORTH_STORING:
                node.attrs["long_rows"] = True
                for number, operand in enumerate(node.args):
                    if operand.is_array and operand.type != node.result.type:
                        region.nodes.append(make("copy", [operand], node.result.type))
                        node.args[number] = region.nodes[-1].result
            region.nodes.append(node)


def check_sums(graph: Graph) -> None:
    """Which errors a sum of a row reports depends on where its infinities and NaNs lie, and no note
    holds a whole row. So it fails instead. A total down a column is noted at each step."""
    for node in graph.walk():
        if node.name == "sum" and "errors" in node.attrs and is_along_rows(node):
            node.attrs["errors"] = "check"


def _choose_error_reports(graph: Graph, settings: Settings) -> None:
    """Choose how each node reports floating-point errors.

    A kernel notes suspect operands for NumPy to warn about, and carries on. That takes memory and
    a call, so inline work fails instead. So does everything when an error may raise.
    """
    for node in graph.walk():
        if "errors" not in node.attrs or node.name == "scatter":  # it has written by then
            continue
        if settings.errors_raise or not node.is_array_operation or is_tiny(node):
            node.attrs["errors"] = "check"
