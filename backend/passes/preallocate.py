"""Writes the items of a list straight to the array that the list is converted to.

In `np.array([f(row) for row in a])` the list gets one item in each iteration of a counted loop,
and nothing else looks at it. So the array is allocated before the loop, which assigns to its rows.
No checkpoint can then hold the list. Those between its creation and its conversion are dropped,
which needs that nothing visible happens there, and a failure goes back to before the list.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from ..exits import Cause, Settings
from ..ir.aliases import base_of, is_fresh, reads, writes
from ..ir.builder import Builder
from ..ir.graph import MAX_SIZE, ONE, ZERO, Graph, Node, Region, Value
from ..ir.layouts import dense_type, is_broadcast, moving_axes
from ..ir.sizes import forget_forms, most_elements
from ..ir.slabs import fill_at
from ..ir.types import OBJECT, ScalarType
from ..records import frozen
from .dead_code import failures, remove_dead_code
from .licm import may_leave
from .simplify import Users, fold_constants

_NEW_LIST, _APPEND = "runtime.list_of()", "list.append(_0, _1)"
_BOXING = "runtime.choose(_0, _1)"  # makes the object of a view
_JOINED = -1

# Given the call and the rank of an item: the result's axis that numbers the items, _JOINED if they
# follow each other along their own first axis, or None for anything else.
Placement = Callable[[Node, int], int | None]


def _given_axis(call: Node, rank: int) -> int | None:
    axis = call.args[1].known
    return None if axis is None else int(axis) % (rank + 1)


_CONVERSIONS: dict[str, Placement] = {
    "runtime.as_array(_0, _1, _2, _3)": lambda call, rank: 0,
    "np.array(_0)": lambda call, rank: 0,
    "np.array(_0, dtype=float)": lambda call, rank: 0,
    "np.asarray(_0)": lambda call, rank: 0,
    "np.stack(_0)": lambda call, rank: 0,
    "np.stack(_0, _1)": _given_axis,
    "np.stack(_0, axis=_1)": _given_axis,
    "np.vstack(_0)": lambda call, rank: {0: None, 1: 0}.get(rank, _JOINED),
    "np.hstack(_0)": lambda call, rank: {0: 0, 1: _JOINED}.get(rank),
    "np.column_stack(_0)": lambda call, rank: 1 if rank == 1 else None,
    "np.concatenate(_0)": lambda call, rank: _JOINED if rank else None,
}


@frozen
class _Filling:
    """A loop that appends to a new list in each iteration."""

    creation: Node
    loop: Node
    append: Node


@frozen
class _Collection:
    conversion: Node
    fillings: list[_Filling]  # for a list of lists, the outermost first
    item: Value
    axis: int

    @property
    def shape(self) -> list[Value]:
        """With the axis that numbers the items first."""
        return [*(filling.loop.args[0] for filling in self.fillings), *self.item.shape]


def preallocate_lists(graph: Graph, settings: Settings) -> None:
    """What would warn fails instead, so errors must be rare. So must polls that leave."""
    if settings.refuted & {Cause.FINITE, Cause.BATCHED}:
        return
    changed = False
    for region in reversed(list(graph.body.regions())):
        for group in list(_overlapping(region, graph.users())):
            if span := _repeatable_span(graph, group):
                _rewrite(graph, region, group, span)
                changed = True
    if changed:
        forget_forms(graph)
        fold_constants(graph)
        remove_dead_code(graph)


def _call(node: Node | None) -> str:
    return str(node.attrs.get("call", "")) if node else ""


def _readers(value: Value, users: Users) -> list[Node]:
    return [user for user in users[value] if user.name != "checkpoint"]


def _filling(region: Region, items: Value, consumer: Node, users: Users) -> _Filling | None:
    others = [user for user in _readers(items, users) if user is not consumer]
    if _call(items.node) != _NEW_LIST or items.node not in region.nodes or len(others) != 1:
        return None
    (append,), between = others, region.nodes[: region.nodes.index(consumer)]
    loop = next((n for n in between if n.name == "for" and n.body and append in n.body.nodes), None)
    if not (loop and loop.body and _call(append) == _APPEND and append.args[0] is items):
        return None
    continues = [node for node in loop.body.walk() if node.target is loop.body]
    if may_leave(loop.body) or continues != loop.body.nodes[-1:]:
        return None
    assert items.node
    return _Filling(items.node, loop, append)


def _collection(region: Region, conversion: Node, users: Users) -> _Collection | None:
    fillings: list[_Filling] = []
    item, consumer = conversion.args[0], conversion
    while item.type == OBJECT:
        if not (filling := _filling(region, item, consumer, users)):
            return None
        assert filling.loop.body
        fillings.append(filling)
        region, consumer, item = filling.loop.body, filling.append, filling.append.args[1]
        if item.node and _call(item.node) == _BOXING and _readers(item, users) == [consumer]:
            item = item.node.args[1]
            break
    if item.type == OBJECT or not fillings:
        return None
    if not conversion.result.is_array or item.dtype != conversion.result.dtype:
        return None
    axis = _CONVERSIONS[_call(conversion)](conversion, len(fillings) - 1 + len(item.shape))
    if axis is None or (item.is_array and not _is_in_c_order(item)):
        return None  # the order of the items may decide that of the result
    found = _Collection(conversion, fillings, item, axis)
    return found if _has_its_type(found) else None


def _is_in_c_order(array: Value) -> bool:
    return array.array.layout.is_c_ordered and not is_broadcast(array)


def _placed(axis: int, shape: Sequence[Value]) -> list[Value]:
    return [*shape[1 : axis + 1], shape[0], *shape[axis + 1 :]]


def _has_its_type(found: _Collection) -> bool:
    """Whether the sizes are known before the loop, and give the conversion's result."""
    body, result, shape = found.fillings[0].loop.body, found.conversion.result, found.shape
    assert body
    inside = {value for node in body.walk() for value in node.results}
    inside.update(value for region in body.regions() for value in region.params)
    if any((size.binder or size) in inside or size == ZERO for size in shape):
        return False
    shape = [shape[0], *shape[2:]] if found.axis == _JOINED else _placed(found.axis, shape)
    return (
        len(shape) == len(result.shape)
        and moving_axes(shape) == moving_axes(result.shape)
        and result.type == dense_type(result.dtype, result.shape)
        and all(
            size.binder is result or size == n for size, n in zip(result.shape, shape, strict=True)
        )
    )


def _overlapping(region: Region, users: Users) -> Iterator[list[_Collection]]:
    """The collections of a region, in groups whose lists exist at the same time."""
    conversions = [node for node in region.nodes if _call(node) in _CONVERSIONS]
    found = filter(None, (_collection(region, node, users) for node in conversions))
    group: list[_Collection] = []
    place = region.nodes.index
    for each in sorted(found, key=lambda each: place(each.fillings[0].creation)):
        if group and place(each.fillings[0].creation) > max(place(x.conversion) for x in group):
            yield group
            group = []
        group.append(each)
    if group:
        yield group


def _own_calls(group: list[_Collection]) -> set[Node]:
    fillings = [filling for each in group for filling in each.fillings]
    items = (filling.append.args[1].node for filling in fillings)
    calls = {node for node in items if node and _call(node) == _BOXING}
    calls.update(node for filling in fillings for node in (filling.creation, filling.append))
    return calls | {each.conversion for each in group}


def _repeatable_span(graph: Graph, group: list[_Collection]) -> list[Node] | None:
    """The nodes from the last checkpoint before the lists to their last conversion, if they may
    all run again, and no later checkpoint holds a list."""
    nodes, own = list(graph.walk()), _own_calls(group)
    checkpoint = dict(failures(graph.body))[group[0].fillings[0].creation]
    end = max(nodes.index(each.conversion) for each in group) + 1
    span = nodes[nodes.index(checkpoint) + 1 : end]
    lists = {node.result for node in own if _call(node) == _NEW_LIST}
    if any(not lists.isdisjoint(node.args) for node in nodes[end:]):
        return None
    if not all(node in own or _is_repeatable(node) for node in span):
        return None
    made: set[Value] = set()  # since the last append, so that no list has it
    for node in span:
        if _call(node) == _APPEND or (node.name == "for" and not own.isdisjoint(_inside(node))):
            made.clear()
        made.update(filter(is_fresh, node.results))
        if not made.issuperset(map(base_of, writes(node))):
            return None
    return span


def _inside(node: Node) -> Iterator[Node]:
    return node.body.walk() if node.body else iter(())


def _is_repeatable(node: Node) -> bool:
    """A loop that steps arrays on is better off noting its errors than failing."""
    if node.name == "host":
        return node.is_replayable and node.attrs.get("speculation") == Cause.SILENT.name
    carried = {value for value in node.body.params if value.is_array} if node.body else set()
    is_stateful = any(base_of(a) in carried for member in _inside(node) for a in reads(member))
    return not is_stateful and node.name not in ("exit", "observe", "scatter")


def _rewrite(graph: Graph, region: Region, group: list[_Collection], span: list[Node]) -> None:
    dropped = {node for node in span if node.name == "checkpoint"} | _own_calls(group)
    for node in span:
        node.attrs |= {"errors": "check"} if "errors" in node.attrs else {}
        node.attrs |= {"speculation": Cause.BATCHED.name} if node.name == "poll" else {}
    replaced: dict[Value, Value] = {}
    for each in group:
        result, nodes = each.conversion.result, region.nodes
        builder, place = Builder(), nodes.index(each.fillings[0].loop)
        array, storage = _allocate(builder, each)
        nodes[place:place] = builder.region.nodes
        _assign_items(each, storage)
        replaced |= {result: array} | dict(zip(result.shape, array.shape, strict=True))
    for each_region in graph.body.regions():
        each_region.nodes = [node for node in each_region.nodes if node not in dropped]
    graph.substitute({old: new for old, new in replaced.items() if old.known is None})


def _allocate(builder: Builder, found: _Collection) -> tuple[Value, Value]:
    """The result, and a view of it whose first axis numbers the items. Without any elements, a
    conversion raises or gives another type."""
    shape, dtype = [], found.item.dtype
    for size in found.shape:
        builder.check_within(size, 1, MAX_SIZE)
        shape.append(size if size.high <= MAX_SIZE else builder.scalar("minimum", size, MAX_SIZE))
    if most_elements(shape) > MAX_SIZE:
        room: Value = ONE
        for size in shape:
            builder.check(
                builder.test("less_equal", size, builder.scalar("floor_divide", MAX_SIZE, room))
            )
            room = builder.multiply(room, size)
    if found.axis == _JOINED:
        array = builder.emit(
            "empty", [], dense_type(dtype, [builder.product(shape[:2]), *shape[2:]])
        )
        return array, builder.emit("reshape", [array], dense_type(dtype, shape))
    array = builder.emit("empty", [], dense_type(dtype, _placed(found.axis, shape)))
    if not found.axis:
        return array, array
    order = [*range(1, found.axis + 1), 0, *range(found.axis + 1, len(shape))]
    return array, builder.view(array, [ZERO] * len(shape), tuple((a, 1) for a in order), shape)


def _assign_items(found: _Collection, storage: Value) -> None:
    bodies = [filling.loop.body for filling in found.fillings if filling.loop.body]
    builder, item = Builder(), found.item
    if isinstance(item.type, ScalarType) and item.type.python:
        boxing = item.made_by("item")
        item = boxing.args[0] if boxing else builder.emit("copy", [item], ScalarType(item.dtype))
    fill_at(builder, storage, {axis: body.params[0] for axis, body in enumerate(bodies)}, item)
    place = bodies[-1].nodes.index(found.fillings[-1].append)
    bodies[-1].nodes[place:place] = builder.region.nodes
