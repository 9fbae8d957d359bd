"""Turns short branches into selections, which neither mispredict nor stop a loop vectorising."""

from __future__ import annotations

from functools import partial

from ..exits import Cause, Settings
from ..ir.aliases import flows, writes
from ..ir.builder import Builder
from ..ir.graph import ABSENT, Constant, Graph, Node, Region, Value
from ..ir.sizes import difference
from ..ops import OPS, Kind

_MOST_NODES = 8  # in one arm
_SELDOM_FAILS = (
    "add",
    "subtract",
    "multiply",
    "checked_add",
    "checked_subtract",
    "checked_multiply",
)


def convert_ifs(graph: Graph, settings: Settings) -> None:
    """Both arms then run. A failure in the one not taken costs an exit, and no wrong answer."""
    trusts_floats = Cause.FINITE not in settings.refuted
    results: dict[Value, Value] = {}
    pairs = list(flows(graph))
    absent, tags = _reached({ABSENT}, pairs), _tags(pairs)
    for region in reversed(list(graph.body.regions())):
        region.nodes = [member for node in region.nodes for member in _opened(node, results)]
        # Such an array exists only under a tag, and must not be read before that is tested.
        reads_absent = any(n.name == "load" and n.args[0] in absent for n in region.walk())
        while not reads_absent and _merge_last_branch(region, tags, trusts_floats):
            pass
    while any(value in results for value in results.values()):
        results = {old: results.get(new, new) for old, new in results.items()}
    graph.substitute(results)
    for region in graph.body.regions():
        for node in region.nodes:
            is_choice = node.name == "where" and node.result.is_scalar
            if is_choice and (extreme := _as_extreme(region, *node.args)):
                node.op, node.args = OPS[extreme], node.args[1:]


def _reached(values: set[Value], pairs: list[tuple[Value, Value]]) -> set[Value]:
    """These values, and all that they may be passed to."""
    receivers: dict[Value, list[Value]] = {}
    for value, receiver in pairs:
        receivers.setdefault(value, []).append(receiver)
    found, pending = set(values), list(values)
    while pending:
        more = set(receivers.get(pending.pop(), ())) - found
        found |= more
        pending += more
    return found


def _tags(pairs: list[tuple[Value, Value]]) -> set[Value]:
    """The carried values that only ever hold one of some constants."""
    choices = [(arm, v) for v, _ in pairs if (n := v.made_by("where")) for arm in n.args[1:]]
    carried = {receiver for _, receiver in pairs + choices}
    computed = {value for value, _ in pairs + choices if value.known is None} - carried - {ABSENT}
    return carried - _reached(computed, pairs + choices)


def _opened(node: Node, results: dict[Value, Value]) -> list[Node]:
    """A block that is left only at its end is just its nodes."""
    if node.name != "block" or not node.body or any(result.is_array for result in node.results):
        return [node]
    jumps = [member for member in node.body.walk() if member.target is node.body]
    if jumps != node.body.nodes[-1:]:
        return [node]
    results.update(zip(node.results, jumps[0].args, strict=True))
    return node.body.nodes[:-1]


def is_in_range(load: Node) -> bool:
    """Whether it needs no check."""
    array, *indices = load.args
    pairs = zip(array.shape, indices, strict=True)
    return all(index.low >= 0 and difference(size, index)[0] > 0 for size, index in pairs)


def _is_safe_load(load: Node, earlier: list[Node]) -> bool:
    return is_in_range(load) or any(n.name == "load" and n.args == load.args for n in earlier)


def _can_run_anyway(node: Node, earlier: list[Node], trusts_floats: bool) -> bool:
    if node.op.kind is not Kind.ELEMENTWISE:
        return node.name == "load" and _is_safe_load(node, earlier)
    if node.result.is_array or ("errors" in node.attrs and not trusts_floats):
        return False
    is_cheap = node.op.cost < 5 or (node.result.dtype.kind in "iu" and node.args[-1].known == 2)
    return is_cheap and (
        node.name in _SELDOM_FAILS or not (node.can_fail or "errors" in node.attrs)
    )


def _merge_last_branch(region: Region, tags: set[Value], trusts_floats: bool) -> bool:
    position = next((i for i in reversed(range(len(region.nodes))) if region.nodes[i].body), None)
    if position is None or (branch := region.nodes[position]).name != "if":
        return False
    assert branch.body
    (*taken, one), (*other, jump) = branch.body.nodes, region.nodes[position + 1 :]
    (condition,) = branch.args
    if not jump.target or one.target is not jump.target:
        return False
    if (test := condition.made_by("equal")) and test.args[0] in tags:
        return False  # it seldom changes after the first iteration, which LLVM peels off
    passed = one.args + jump.args
    if max(len(taken), len(other)) > _MOST_NODES or not all(arg.is_scalar for arg in passed):
        return False
    if not all(
        _can_run_anyway(node, region.nodes[:position], trusts_floats) for node in taken + other
    ):
        return False
    region.nodes[position:] = taken + other
    builder = Builder(region)
    jump.args = [
        _select(builder, condition, *pair) for pair in zip(one.args, jump.args, strict=True)
    ]
    region.nodes.append(jump)
    # An addition to a count has been made again, with its step selected.
    unused = set(passed) - {arg for node in region.nodes[position:] for arg in node.args}
    replaced = [n for n in taken + other if n.name == "checked_add" and n.result in unused]
    region.nodes = [node for node in region.nodes if node not in replaced]
    return True


def _select(builder: Builder, condition: Value, chosen: Value, other: Value) -> Value:
    """A conditional count adds its step or zero, so that it stays one running sum."""
    for counted, unchanged in ((chosen, other), (other, chosen)):
        add = counted.made_by("checked_add")
        if add and add.args[0] is unchanged and add in builder.region.nodes and add.args[1].known:
            steps = add.args[1], Constant(0, add.result.dtype)
            step = builder.scalar("where", condition, *steps[:: 1 if counted is chosen else -1])
            return builder.emit("checked_add", [unchanged, step], add.result.type, **add.attrs)
    return builder.scalar("where", condition, chosen, other)


def _as_extreme(region: Region, condition: Value, chosen: Value, other: Value) -> str | None:
    """The op that makes the same choice, if that is between two integers by their order."""
    if negation := condition.made_by("logical_not"):
        return _as_extreme(region, negation.args[0], other, chosen)
    test = condition.made_by("less", "less_equal", "greater", "greater_equal")
    if test and chosen.dtype.kind in "iu":
        for is_swapped, pair in enumerate([(chosen, other), (other, chosen)]):
            if all(map(partial(_are_equal, region), test.args, pair)):
                return "minimum" if test.name.startswith("less") != is_swapped else "maximum"
    return None


def _are_equal(region: Region, earlier: Value, later: Value) -> bool:
    first, second = earlier.made_by("load"), later.made_by("load")
    if not (first and second and first.args == second.args and first in region.nodes):
        return earlier is later
    rest = region.nodes[region.nodes.index(first) :]
    end = next(
        n for n in rest if n is second or n.body or n.name == "host" or n is rest[-1] or writes(n)
    )
    return end is second
