"""Loop vectorisation with if-conversion: a loop of scalars takes an iteration in each lane."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

from ... import cost, machine
from ...analysis.dependence import Dependences, Meeting
from ...exits import Settings
from ...ir.aliases import Aliases, flows
from ...ir.graph import Graph, Node, Region, Value
from ...ir.sizes import Affine, linear_form
from ...ir.types import INT64, DType, real_dtype
from ...ops import Kind
from ...records import field, frozen, record
from . import is_candidate

_MOST_NODES, _SHORT_BODY = 120, 12
_TOTALS: dict[str, Callable[[DType], bool]] = {
    "checked_add": lambda dtype: dtype == INT64,
    "minimum": lambda dtype: dtype.kind in "iu",
    "maximum": lambda dtype: dtype.kind in "iu",
}


@frozen
class Element:
    """An array, and its indices in terms of the loop's."""

    array: Value
    indices: tuple[Affine, ...]


@record
class Recurrence:
    """All that a carried value becomes on its way through an iteration. Nothing else depends on
    that, so each lane can carry its own."""

    values: set[Value]
    total: str | None  # the op that accumulates into it; without one, iterations only replace it


@record
class VectorPlan:
    """A loop body that reads no value from an earlier iteration, but for totals of integers. It may
    branch, and have inner loops that store nothing, but it does not leave.

    It stores only along an array's fastest axis, one element on or back in each iteration. `apart`
    lists the accesses that may still meet, which iterations that run side by side must not let them
    do.
    """

    nodes: list[Node]  # at any depth
    recurrences: list[Recurrence] = field(default_factory=list)  # of each carried value
    elements: dict[Node, Element] = field(default_factory=dict)
    moving: dict[Element, int] = field(default_factory=dict)  # and their steps; the others stay
    apart: list[tuple[Element, Element]] = field(default_factory=list)


def vectorize_loops(graph: Graph, settings: Settings) -> None:
    aliases = functools.cache(lambda: Aliases(graph))
    for loop in filter(is_candidate, graph.walk()):
        assert loop.body
        nodes = list(itertools.islice(loop.body.walk(), _MOST_NODES + 1))
        # Costlier operations are library calls, which take one element at a time.
        is_light = len(nodes) <= _MOST_NODES and all(node.op.cost < cost.HEAVY for node in nodes)
        if is_light and (plan := vector_plan(loop, aliases())):
            widest = max(real_dtype(each.array.dtype).itemsize for each in plan.elements.values())
            lanes = (2 if len(plan.nodes) < _SHORT_BODY else 1) * machine.vector_bytes() // widest
            loop.attrs["vectorize"] = min(lanes, max(32 // widest, 8))


def vector_plan(loop: Node, aliases: Aliases) -> VectorPlan | None:
    assert loop.body
    (index, *carried), dependences = loop.body.params, Dependences(loop, aliases)
    nodes, varying = dependences.nodes, dependences.varying - {index}
    found = VectorPlan([node for node in nodes if not node.op.is_bookkeeping])
    regions, targets = set(loop.body.regions()), {node.target for node in nodes}
    for node in found.nodes:
        if node.name in ("load", "store"):
            needs_mask = len(regions) > 1 and node.name == "store"
            is_unmaskable = needs_mask and node.args[0].dtype.kind == "c"
            fits = not is_unmaskable and _locate(node, index, varying, found)
        elif node.name == "jump":
            fits = node.target in regions and all(arg.is_scalar for arg in node.args)
        elif node.name == "block":
            fits = node.body in targets
        elif node.body and node.op.is_loop:
            stores = any(inner.name == "store" for inner in node.body.walk())
            fits = node.body in targets and not stores and all(x.is_scalar for x in node.args)
        else:
            fits = node.name in ("check", "if") or _is_simple(node)
        if not fits or any(arg in varying and arg.made_by("item") for arg in node.args):
            return None
    for value in carried:
        recurrence = value.is_scalar and _recurrence(value, loop, found.nodes)
        if not recurrence or any(recurrence.values & other.values for other in found.recurrences):
            return None
        found.recurrences.append(recurrence)
    stored = dict.fromkeys(found.elements[node] for node in found.nodes if node.name == "store")
    footprints = {e: dependences.footprint(e.array, _indices(n)) for n, e in found.elements.items()}
    for one, other in itertools.product(stored, footprints):
        dependence = dependences.between(footprints[one], footprints[other])
        if one == other or dependence.meeting is Meeting.NEVER:
            continue
        if dependence.is_certain:
            # A chunk makes all its loads first, so it may read what a later iteration replaces.
            if other in stored or (dependence.distance or 0) >= 0:
                return None
        elif (other, one) not in found.apart:
            found.apart.append((one, other))
    has_effect = stored or any(recurrence.total for recurrence in found.recurrences)
    return found if found.moving and has_effect and stored.keys() <= found.moving.keys() else None


def _recurrence(carried: Value, loop: Node, nodes: Sequence[Node]) -> Recurrence | None:
    """None if anything else is computed from the value, or a total is replaced."""
    assert loop.body
    params = loop.body.params
    passed = list(flows(Graph(Region(nodes=[loop]))))[2 * len(loop.results) :]  # inside it
    passed += [
        (arm, node.result) for node in nodes if node.name == "where" for arm in node.args[1:]
    ]
    additions = [n for n in nodes if n.name in _TOTALS and _TOTALS[n.name](carried.dtype)]
    edges = passed + [(arg, node.result) for node in additions for arg in node.args]
    values = {carried}
    while more := {receiver for value, receiver in edges if value in values} - values:
        values |= more
    repeated = {inner for n in nodes if n.body and n.op.is_loop for inner in n.body.walk()}
    steps = set()
    for node in nodes:
        is_decided = node.name in ("where", "for")  # by its first operand
        used = node.args[:1] if is_decided else () if node.name in ("jump", "while") else node.args
        if own := [arg for arg in used if arg in values]:
            if own[1:] or node not in additions or node in repeated:
                return None
            steps.add(node.name)
    is_replaced = any(value not in values and receiver in values for value, receiver in passed)
    if len(values.intersection(params)) > 1 or len(steps) + is_replaced > 1:
        return None
    return Recurrence(values, next(iter(steps), None))


def _is_simple(node: Node) -> bool:
    return node.op.kind is Kind.ELEMENTWISE and not node.result.is_array


def _indices(access: Node) -> list[Value]:
    return access.args[1 + (access.name == "store") :]


def _locate(node: Node, index: Value, varying: set[Value], found: VectorPlan) -> bool:
    array, layout = node.args[0], node.args[0].array.layout
    forms = tuple(map(linear_form, _indices(node)))
    if array in varying or any(v in varying for form in forms for v, _ in form.terms):
        return False
    steps = {axis: step for axis, form in enumerate(forms) if (step := dict(form.terms).get(index))}
    element = found.elements[node] = Element(array, forms)
    if not steps:
        return True
    step = found.moving[element] = next(iter(steps.values()))
    is_unit = step == 1 or (step == -1 and array.dtype.kind != "c")
    return is_unit and layout.unit and tuple(steps) == layout.order[-1:]
