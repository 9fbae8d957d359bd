"""Constant folding, and algebraic rewrites that change no bit and no warning."""

from __future__ import annotations

from collections.abc import Callable

from ..ir.aliases import reads
from ..ir.folding import fold
from ..ir.graph import ONE, TRUE, ZERO, Graph, Node, Region, Value
from ..ir.layouts import dense_type
from ..ops import OPS, Kind

Users = dict[Value, list[Node]]
Rewrite = Callable[[Node, Users], Value | None]
_REWRITES: dict[str, list[Rewrite]] = {}


def fold_constants(graph: Graph) -> None:
    mapping: dict[Value, Value] = {}

    def visit(region: Region) -> None:
        kept = []
        for node in region.nodes:
            node.substitute(mapping)
            is_scalar = node.op.kind is Kind.ELEMENTWISE and not node.result.is_array
            if is_scalar and (value := fold(node)) is not None:
                mapping[node.result] = value
            elif node.name != "check" or node.args[0] != TRUE:
                kept.append(node)
            if node.body:
                visit(node.body)
        region.nodes = kept

    visit(graph.body)


def rewrite_algebra(graph: Graph) -> None:
    """A rewrite gives a value with the same elements. An array becomes a copy of it, which is
    free once fused, so no two arrays are ever merged."""
    for node in graph.walk():
        if node.is_array_operation:
            node.args = [without_whole_view(arg) for arg in node.args]
    users = graph.users()
    for node in graph.walk():
        for rewrite in _REWRITES.get(node.name, ()):
            if (value := rewrite(node, users)) is not None:
                node.op, node.args, node.attrs = OPS["copy"], [value], {}
                break


def without_whole_view(array: Value) -> Value:
    """x[:] has the elements of x, so `x[:] = 2 * x` can be seen to work in place."""
    if view := array.made_by("view"):
        base, *starts = view.args
        whole = tuple((axis, 1) for axis in range(len(starts)))
        if (view.attrs["axes"], array.shape) == (whole, base.shape) and set(starts) <= {ZERO}:
            return base
    return array


def rewrites(*names: str) -> Callable[[Rewrite], Rewrite]:
    def register(rewrite: Rewrite) -> Rewrite:
        for name in names:
            _REWRITES.setdefault(name, []).append(rewrite)
        return rewrite

    return register


def is_only_read(value: Value, users: Users) -> bool:
    """Whether nothing can write it, or tell it from a copy."""
    return all(
        (user.is_array_operation and value in reads(user) and user.args[0] is not value)
        or user.op.computes
        or value not in user.required_args()
        for user in users.get(value, ())
    )


def _is_unchanging(value: Value, users: Users) -> bool:
    made_here = value.node and value.node.op.computes
    return not value.is_array or bool(made_here and is_only_read(value, users))


@rewrites("multiply", "divide")
def by_one(node: Node, users: Users) -> Value | None:
    """x * 1, 1 * x and x / 1 are x, for every real x."""
    left, right = node.args
    if node.result.dtype.kind == "c":
        return None
    if right.known == 1:
        return left
    return right if left.known == 1 and node.name == "multiply" else None


@rewrites("add", "subtract")
def integer_zero(node: Node, users: Users) -> Value | None:
    """x + 0 is x for integers. For floats it is not: -0.0 + 0.0 is 0.0."""
    return node.args[0] if node.result.dtype.kind in "iu" and node.args[1].known == 0 else None


@rewrites("negative", "invert")
def involution(node: Node, users: Users) -> Value | None:
    """-(-x) and ~(~x) are x, even for signed zero and the most negative integer."""
    inner = node.args[0].made_by(node.name)
    if inner and _is_unchanging(inner.result, users) and _is_unchanging(inner.args[0], users):
        return inner.args[0]
    return None


@rewrites("view")
def restored_axes(node: Node, users: Users) -> Value | None:
    """f(x.sum(axis=1))[:, None] is f(x.sum(axis=1, keepdims=True)), which fuses with its
    readers."""
    base, *starts = node.args
    sources = _computed_from_reductions(base, node, users)
    if not sources or set(starts) - {ZERO} or not is_only_read(node.result, users):
        return None
    results = (result for user in users.get(node.result, ()) for result in user.results)
    if any("any_order" in user.attrs for result in results for user in users.get(result, ())):
        return None  # the terms of a product must stay with their own sum
    for source in sources:
        if source.result.shape != base.shape:
            return None
        if source.op.kind is Kind.REDUCTION:
            reduced, whole = source.attrs["axes"], source.args[0].shape
            shape = tuple(ONE if axis in reduced else size for axis, size in enumerate(whole))
            axes = tuple((axis, 1) for axis in range(len(whole)) if axis not in reduced)
            if (node.result.shape, node.attrs["axes"]) != (shape, axes):
                return None
    shape, order = node.result.shape, node.result.array.layout.order
    for value in [node.result, *(source.result for source in sources)]:
        value.type = dense_type(value.dtype, shape, order)
    return base


def _computed_from_reductions(array: Value, user: Node, users: Users) -> list[Node] | None:
    """The reductions and elementwise nodes that make an array, if that is all it is made of and
    each has one user."""
    found, pending = [], [(array, user)]
    while pending:
        array, user = pending.pop()
        node = array.node
        if not (node and node.is_array_operation) or set(users[array]) != {user}:
            return None
        if node.table or node.name == "iota" or node.op.kind in (Kind.SCAN, Kind.FILTER):
            return None
        found.append(node)
        if node.op.kind is Kind.ELEMENTWISE:
            pending += [(arg, node) for arg in dict.fromkeys(node.args) if arg.is_array]
    return found if any(node.op.kind is Kind.REDUCTION for node in found) else None


@rewrites("bitwise_and", "remainder")
def modular_arithmetic(node: Node, users: Users) -> None:
    """The low bits of a sum or product of Python ints do not depend on the high ones, so under a
    mask or a power-of-two modulus they may wrap instead of outgrowing 64 bits."""
    value, operand = node.args
    if node.result.is_array or operand.known is None or node.result.dtype.kind != "i":
        return
    if operand.known < 0 or (node.name == "remainder" and operand.known.bit_count() != 1):
        return
    pending = [value]
    while pending:
        source = pending.pop().made_by("checked_add", "checked_subtract", "checked_multiply")
        if source and source.attrs.get("unbounded") and len(users[source.result]) == 1:
            source.op, source.attrs = OPS[source.name.removeprefix("checked_")], {}
            source.result.low, source.result.high, source.result.form = -(2**63), 2**63 - 1, None
            pending += source.args
