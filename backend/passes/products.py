"""Lets products with vectors share their traversal of a matrix.

`A @ x` and `y @ A` share one, even where `y` is computed from `A @ x` element by element: the row
is then still in the cache. A product also shares the traversal that has just written its matrix.
The later product is moved up to the earlier traversal and given its axes, and fusion does the rest.
"""

from __future__ import annotations

from .. import cost
from ..analysis.domain import loop_order
from ..exits import Cause, Settings
from ..ir.aliases import Aliases, reads, writes
from ..ir.builder import Builder
from ..ir.graph import ONE, ZERO, Constant, Graph, Node, Region, Value, make
from ..ir.layouts import dense_type, moving_axes
from ..ir.sizes import most_elements
from ..ir.slabs import slab
from ..ops import OPS, Kind
from ..records import frozen
from .dead_code import remove_dead_code
from .simplify import without_whole_view

_WORTH_ONE_TRAVERSAL = cost.BEYOND_L2 // 4
_SHORTEST_ROW = 8
_FARTHEST = 64  # nodes
_MOVABLE = Kind.ELEMENTWISE, Kind.VIEW


@frozen
class _Product:
    total: Node
    terms: Node
    matrix: Value
    vector: Value  # it may have a second axis, of one element

    @property
    def is_along_rows(self) -> bool:
        return bool(self.total.attrs["axes"] == loop_order(self.matrix)[-1:])


def fuse_matvecs(graph: Graph, settings: Settings) -> None:
    """What is moved up fails where it would have warned, so errors must be rare."""
    if Cause.FINITE in settings.refuted or not any(map(_as_product, graph.walk())):
        return
    aliases, users = Aliases(graph), graph.users()
    for region in list(graph.body.regions()):
        products = [p for p in map(_as_product, region.nodes) if p]
        products = [p for p in products if users[p.terms.result] == [p.total]]
        single: dict[Node, _Product] = {}
        for product in products:
            if not _join_earlier_traversal(region, product, single, aliases):
                single[product.total] = product
    remove_dead_code(graph)


def _as_product(node: Node) -> _Product | None:
    terms = "any_order" in node.attrs and node.args[0].made_by("multiply")
    if not (terms and len(terms.result.shape) == 2 and len(node.result.shape) == 1):
        return None
    shape, order = terms.result.shape, loop_order(terms.result)
    for matrix, vector in (terms.args, terms.args[::-1]):
        if (
            len(matrix.shape) == len(order) == 2
            and matrix.array.layout.order == order
            and [a + 2 - len(vector.shape) for a in moving_axes(vector.shape)]
            == list(node.attrs["axes"])
            and most_elements(shape) >= _WORTH_ONE_TRAVERSAL
            and shape[order[-1]].high >= _SHORTEST_ROW
        ):
            return _Product(node, terms, matrix, vector)
    return None


def _with_rows_last(builder: Builder, matrix: Value) -> Value:
    """The view in which a vector with a number for each row broadcasts as it is."""
    inner, outer = matrix.array.layout.order[::-1]
    axes = ((int(outer == 0), 1), (int(outer == 1), 1))
    return builder.view(matrix, [ZERO, ZERO], axes, [matrix.shape[inner], matrix.shape[outer]])


def _is_same_matrix(one: Value, other: Value) -> bool:
    builder = Builder()  # which gives equal views as one
    is_matrix = len(one.shape) == len(one.array.layout.order) == 2
    return is_matrix and _with_rows_last(builder, one) is _with_rows_last(builder, other)


def _join_earlier_traversal(
    region: Region, later: _Product, single: dict[Node, _Product], aliases: Aliases
) -> bool:
    nodes = region.nodes
    end = nodes.index(later.total)
    for start in reversed(range(max(end - _FARTHEST, 0), end)):
        anchor, between = nodes[start], [n for n in nodes[start + 1 : end] if n is not later.terms]
        earlier = single.get(anchor)
        is_opposite = earlier and earlier.is_along_rows != later.is_along_rows
        if earlier and is_opposite and _is_same_matrix(earlier.matrix, later.matrix):
            moved = _preparation(later, between, aliases)
            if moved is None or not _can_follow(earlier, later, moved):
                return False
            del single[anchor]
            before = [node for node in nodes[:start] if node is not earlier.terms]
            joined, last = _paired(earlier, later, moved), []
        elif anchor.name == "assign" and _is_same_matrix(anchor.args[0], later.matrix):
            if (moved := _preparation(later, [anchor, *between], aliases, anchor)) is None:
                return False
            before, joined, last = nodes[:start], _after_write(anchor, later, moved), [later.total]
        else:
            continue
        for node in moved:
            node.fail_on_errors()
        passed = [node for node in between if node not in moved]
        region.nodes = [*before, *joined, *passed, *last, *nodes[end + 1 :]]
        return True
    return False


def _preparation(
    product: _Product, nodes: list[Node], aliases: Aliases, writer: Node | None = None
) -> list[Node] | None:
    """Those of the nodes that a product needs, if it and they may go before the others. That
    takes in every check, since some say that sizes agree."""
    wanted, read, needed = {product.vector, *product.terms.sizes()}, [product.vector], []
    for node in reversed(nodes):
        if node.name == "check" or wanted.intersection(node.results):
            if node.op.kind not in _MOVABLE and node.name not in ("check", "load"):
                return None
            wanted.update(node.args, node.sizes())
            read += reads(node)
            needed.append(node)
            continue
        kept = read if node is writer else [*read, product.matrix]
        is_overwritten = any(aliases.may_alias(a, b) for a in writes(node) for b in kept)
        if is_overwritten or node.body or node.name in ("host", "poll"):
            return None
    return needed[::-1]


def _can_follow(earlier: _Product, later: _Product, moved: list[Node]) -> bool:
    """A column's total is not ready before the last row. What comes of a row's is scalar code."""
    found, cost = {earlier.total.result}, 0
    for node in moved:
        if found.intersection(node.args):
            found.update(node.results)
            cost += node.op.cost
    longest = earlier.matrix.shape[loop_order(earlier.matrix)[-1]].high
    return not cost or (earlier.is_along_rows and 2 * cost <= longest)


def _restated(builder: Builder, product: _Product, matrix: Value) -> Node:
    """The product's total, over another view of its matrix."""
    vector, order = product.vector, loop_order(matrix)
    axis = order[product.is_along_rows]
    single = {axis: 0 for axis, size in enumerate(vector.shape) if size == ONE}
    vector = without_whole_view(slab(builder, vector, single))
    if axis == 0:
        vector = builder.view(vector, [ZERO], ((0, 1),), [*vector.shape, ONE])
    terms = product.terms
    terms.args, terms.result.type = [matrix, vector], dense_type(matrix.dtype, matrix.shape, order)
    builder.append(terms)
    product.total.attrs["axes"] = (axis,)
    return builder.append(product.total)


def _paired(earlier: _Product, later: _Product, moved: list[Node]) -> list[Node]:
    builder = Builder()
    matrix = _with_rows_last(builder, earlier.matrix)
    first = _restated(builder, earlier, matrix)
    builder.region.nodes += moved
    second = _restated(builder, later, matrix)
    (second if first.attrs["axes"] == (0,) else first).attrs["across_rows"] = True
    return builder.region.nodes


def _after_write(assign: Node, product: _Product, moved: list[Node]) -> list[Node]:
    """Nothing may fail between a write and its checkpoint. So the product is not tested, and its
    node stays behind to test the result."""
    builder, old = Builder(Region(nodes=[*moved, assign])), product.total
    total = make("sum", old.args, old.result.type, axes=old.attrs["axes"], any_order=True)
    total.origins = old.origins
    product.terms.attrs.pop("errors", None)
    _restated(
        builder, _Product(total, product.terms, product.matrix, product.vector), assign.args[0]
    )
    old.op, old.args = OPS["add"], [total.result, Constant(0, total.result.dtype)]
    old.attrs = {"errors": "check"} if "errors" in old.attrs else {}
    return builder.region.nodes
