"""Finds the user's own loops whose passes can run side by side, one in each SIMD lane."""

from __future__ import annotations

import itertools

from ..ir.aliases import Aliases
from ..ir.graph import Node, Value
from ..ir.sizes import Form, linear_form
from ..ir.types import INT64
from ..ops import Kind
from ..records import field, record

_WITHOUT_WORK = ("checkpoint", "item", "poll")
_MOST_COST = 20  # costlier operations are library calls, which take one element at a time
_MOST_NODES = 120
_FEWEST_PASSES = 8

Place = tuple[Value, tuple[Form, ...]]  # an array, and its indices in terms of the pass


@record
class IndependentPasses:
    """A straight-line loop body that reads no value from an earlier pass, but for integer sums.

    It stores only along an array's fastest axis, one element further in each pass. Two accesses
    then meet in different passes only if their ranges of addresses overlap, which `apart` lists.
    """

    nodes: list[Node]
    places: dict[Node, Place] = field(default_factory=dict)
    moving: set[Place] = field(default_factory=set)  # the others are the same in every pass
    sums: set[Node] = field(default_factory=set)  # each adds to a carried integer
    apart: list[tuple[Place, Place]] = field(default_factory=list)


def independent_passes(loop: Node, aliases: Aliases) -> IndependentPasses | None:
    assert loop.body
    *body, jump = loop.body.nodes
    index, *carried = loop.body.params
    found = IndependentPasses([node for node in body if node.name not in _WITHOUT_WORK])
    varying = {value for node in body for value in node.results}
    if loop.args[0].high < _FEWEST_PASSES or not all(value.is_scalar for value in carried):
        return None
    if jump.target is not loop.body or len(body) > _MOST_NODES:
        return None
    uses = [arg for node in [*found.nodes, jump] for arg in node.args]
    for value, following in zip(carried, jump.args, strict=True):
        add = following.made_by("checked_add")
        is_sum = add and add.args[0] is value and uses.count(value) == uses.count(following) == 1
        if add and is_sum and value.dtype == INT64:
            found.sums.add(add)
        elif value in uses:
            return None
    for node in found.nodes:
        if node.name in ("load", "store"):
            if not _locate(node, index, varying, found):
                return None
        elif node.name != "check" and not _is_simple(node):
            return None
    stored = dict.fromkeys(found.places[node] for node in found.nodes if node.name == "store")
    for one, other in itertools.product(stored, dict.fromkeys(found.places.values())):
        if one != other and aliases.may_alias(one[0], other[0]):
            offsets = _offsets(one, other, index)
            if offsets.get(True) and not offsets.get(False) and _are_comparable(one, other):
                return None  # a recurrence: the ranges always overlap
            if not offsets.get(False) and (other, one) not in found.apart:
                found.apart.append((one, other))
    return (
        found
        if found.moving and (stored or found.sums) and found.moving.issuperset(stored)
        else None
    )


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
    found.moving.update([(array, forms)] if steps else [])
    return not steps or (layout.unit and steps == dict.fromkeys(layout.order[-1:], 1))


def _are_comparable(one: Place, other: Place) -> bool:
    """Whether they are in one array, and their indices differ only by constants."""
    return one[0] is other[0] and all(
        a.terms == b.terms for a, b in zip(one[1], other[1], strict=True)
    )


def _offsets(one: Place, other: Place, index: Value) -> dict[bool, bool]:
    """Which kinds of axis, moving (True) or not, have indices a non-zero constant apart."""
    pairs = zip(one[1], other[1], strict=True) if one[0] is other[0] else ()
    return {index in dict(a.terms): True for a, b in pairs if a.terms == b.terms and a != b}
