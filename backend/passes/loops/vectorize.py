"""Finds the user's own loops whose passes can run side by side, one in each SIMD lane."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from ...ir.aliases import Aliases
from ...ir.graph import Node, Region, Value
from ...ir.sizes import Affine, linear_form
from ...ir.types import INT64, DType
from ...ops import Kind
from ...records import field, record

WITHOUT_WORK = ("checkpoint", "item", "poll")
_MOST_COST = 20  # costlier operations are library calls, which take one element at a time
_MOST_NODES = 120
_FEWEST_PASSES = 8
_TOTALS: dict[str, Callable[[DType], bool]] = {
    "checked_add": lambda dtype: dtype == INT64,
    "minimum": lambda dtype: dtype.kind in "iu",
    "maximum": lambda dtype: dtype.kind in "iu",
}

Place = tuple[Value, tuple[Affine, ...]]  # an array, and its indices in terms of the pass


@record
class Strand:
    """All that a carried value becomes on its way through a pass. Nothing else depends on that, so
    each lane can carry its own."""

    values: set[Value]
    total: str | None  # the op that accumulates into it; without one, passes only replace it


@record
class IndependentPasses:
    """A loop body that reads no value from an earlier pass, but for totals of integers. It may
    branch, but it neither loops nor leaves.

    It stores only along an array's fastest axis, one element on or back in each pass. `apart` lists
    the accesses that may still meet, which passes that run side by side must not let them do.
    """

    nodes: list[Node]  # at any depth
    strands: list[Strand] = field(default_factory=list)  # of each carried value
    places: dict[Node, Place] = field(default_factory=dict)
    moving: dict[Place, int] = field(default_factory=dict)  # and their steps; the others stay
    apart: list[tuple[Place, Place]] = field(default_factory=list)


def independent_passes(loop: Node, aliases: Aliases) -> IndependentPasses | None:
    assert loop.body
    index, *carried = loop.body.params
    nodes = list(itertools.islice(loop.body.walk(), _MOST_NODES + 1))
    if loop.args[0].high < _FEWEST_PASSES or len(nodes) > _MOST_NODES:
        return None
    found = IndependentPasses([node for node in nodes if node.name not in WITHOUT_WORK])
    varying = {*carried, *(value for node in nodes for value in node.results)}
    regions, targets = set(loop.body.regions()), {node.target for node in nodes}
    for node in found.nodes:
        if node.name in ("load", "store"):
            is_unmaskable = len(regions) > 1 and node.args[0].dtype.kind == "c"
            fits = not is_unmaskable and _locate(node, index, varying, found)
        elif node.name == "jump":
            fits = node.target in regions and all(arg.is_scalar for arg in node.args)
        elif node.name == "block":
            fits = node.body in targets
        else:
            fits = node.name in ("check", "if") or _is_simple(node)
        if not fits or any(arg in varying and arg.made_by("item") for arg in node.args):
            return None
    for value in carried:
        strand = value.is_scalar and _strand(value, loop.body, found.nodes)
        if not strand or any(strand.values & other.values for other in found.strands):
            return None
        found.strands.append(strand)
    stored = dict.fromkeys(found.places[node] for node in found.nodes if node.name == "store")
    for one, other in itertools.product(stored, dict.fromkeys(found.places.values())):
        if one != other and aliases.may_alias(one[0], other[0]):
            offsets = _offsets(one, other, index)
            if offsets.get(True) and not offsets.get(False) and _are_comparable(one, other):
                lead = sum(b.offset - a.offset for a, b in zip(one[1], other[1], strict=True))
                if other in stored or lead * found.moving[one] < 0:
                    return None  # a recurrence, and not a read of what a later pass replaces
            elif not offsets.get(False) and (other, one) not in found.apart:
                found.apart.append((one, other))
    has_effect = stored or any(strand.total for strand in found.strands)
    return found if found.moving and has_effect and stored.keys() <= found.moving.keys() else None


def _strand(carried: Value, body: Region, nodes: Sequence[Node]) -> Strand | None:
    """None if anything else is computed from the value, or a total is replaced."""
    receivers = {node.body: node.results for node in nodes if node.body} | {body: body.params[1:]}
    values, steps = {carried}, set()
    flows: list[tuple[Value, Value]] = []  # without arithmetic
    for node in nodes:
        own = [arg for arg in node.args if arg in values]
        if node.target:
            flows += zip(node.args, receivers[node.target], strict=True)
        elif node.name == "where" and node.args[0] not in values:
            flows += [(arm, node.result) for arm in node.args[1:]]
        elif len(own) == 1 and node.name in _TOTALS and _TOTALS[node.name](carried.dtype):
            values.add(node.result)
            steps.add(node.name)
        elif own:
            return None
        values.update([receiver for value, receiver in flows if value in values])
    is_replaced = any(value not in values and receiver in values for value, receiver in flows)
    if len(values.intersection(body.params)) > 1 or len(steps) + is_replaced > 1:
        return None
    return Strand(values, next(iter(steps), None))


def _is_simple(node: Node) -> bool:
    is_scalar = node.op.kind is Kind.ELEMENTWISE and not node.result.is_array
    return is_scalar and node.op.cost < _MOST_COST


def _locate(node: Node, index: Value, varying: set[Value], found: IndependentPasses) -> bool:
    array, layout = node.args[0], node.args[0].array.layout
    forms = tuple(map(linear_form, node.args[1 + (node.name == "store") :]))
    if array in varying or any(v in varying for form in forms for v, _ in form.terms):
        return False
    steps = {axis: step for axis, form in enumerate(forms) if (step := dict(form.terms).get(index))}
    found.places[node] = array, forms
    if not steps:
        return True
    step = found.moving[array, forms] = next(iter(steps.values()))
    is_unit = step == 1 or (step == -1 and array.dtype.kind != "c")
    return is_unit and layout.unit and tuple(steps) == layout.order[-1:]


def _are_comparable(one: Place, other: Place) -> bool:
    """Whether they are in one array, and their indices differ only by constants."""
    return one[0] is other[0] and all(
        a.terms == b.terms for a, b in zip(one[1], other[1], strict=True)
    )


def _offsets(one: Place, other: Place, index: Value) -> dict[bool, bool]:
    """Which kinds of axis, moving (True) or not, have indices a non-zero constant apart."""
    pairs = zip(one[1], other[1], strict=True) if one[0] is other[0] else ()
    return {index in dict(a.terms): True for a, b in pairs if a.terms == b.terms and a != b}
