"""Batching rules: how each kind of operation is done for many iterations at once.

The batch axis is the *last* axis of a batched value, whatever its place in memory. Batched values
of different ranks then broadcast against each other as they are. Only the unbatched operands need
a view, so no view comes between two computed values to keep them from fusing.

Nothing here knows of loops. A `Batch` is given straight-line nodes, and which values vary.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from ...analysis.domain import loop_order
from ...exits import Cause
from ...ir.aliases import base_of
from ...ir.builder import Builder
from ...ir.graph import ONE, ZERO, Constant, Node, Value
from ...ir.layouts import dense_type, moving_axes, unit_axes
from ...ir.sizes import linear_form, node_form
from ...ir.types import BOOL, INT64, ArrayType, DType, Layout, ScalarType
from ...ops import Kind
from ...records import replace


class Unbatchable(Exception):
    """The loop must stay as it is. The text says why."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Unbatchable(reason)


def speculative(node: Node) -> dict[str, Any]:
    """A node's attributes, for use where it stands for many iterations. It cannot say which of
    them warned or failed, so either must refute a speculation, and bring the loop back."""
    attrs = node.attrs | ({"errors": "check"} if "errors" in node.attrs else {})
    can_fail = node.name == "check" or node.rejects_operands
    return {"speculation": Cause.BATCHED.name} | attrs if can_fail else attrs


def clone(builder: Builder, node: Node, mapping: Mapping[Value, Value]) -> list[Value]:
    """Append a node with other operands and sizes. Gives its results."""
    args, attrs = [mapping.get(arg, arg) for arg in node.args], speculative(node)
    builder.origin = next(iter(node.origins), None)
    if node.name == "check":
        builder.check(args[0], **attrs)
    elif not node.results:
        builder.effect(node.name, args, **attrs)
    if not node.results:
        return []
    old = node.result
    shape = tuple(mapping.get(size, size) for size in old.shape)
    require(moving_axes(shape) == moving_axes(old.shape), "a size has become one")
    if node.name == "view":
        return [builder.view(args[0], args[1:], attrs["axes"], shape)]
    count = builder.node_count
    new = builder.emit(
        node.name, args, replace(old.array, shape=shape) if shape else old.type, **attrs
    )
    if builder.node_count > count and new.is_scalar:
        new.low, new.high = max(new.low, old.low), min(new.high, old.high)
    return [new]


class Batch:
    """Appends nodes for `size` iterations, whose `index` counts from `start`.

    `written` has the arrays that the iterations write to. The batch axis is the slowest in memory,
    so that each iteration's elements are combined in their old order, unless it `is_innermost`.
    """

    def __init__(
        self,
        builder: Builder,
        index: Value,
        start: Value,
        size: Value,
        written: Collection[Value] = (),
        is_innermost: bool = False,
    ) -> None:
        self.builder, self.index, self.size = builder, index, size
        self.written, self.is_innermost = written, is_innermost
        self.arrays: dict[Value, Value] = {}  # the batched form of each value that varies
        self.steps = {index: 1}  # of the integers that are affine in the index
        # What an invariant or affine value is in the first iteration, and in the last.
        self.first = {index: start}
        self.last = {index: builder.add(start, builder.subtract(size, 1))}

    def varies(self, value: Value) -> bool:
        return value in self.arrays or value in self.steps

    def apply(self, node: Node) -> None:
        require(not any(map(self.varies, node.sizes())), "a size varies")
        self.builder.origin = next(iter(node.origins), None)
        is_own = node.name == "iota" or any(result in self.written for result in node.results)
        if not (is_own or any(map(self.varies, node.args))):
            results = dict(zip(node.results, clone(self.builder, node, self.first), strict=True))
            self.first |= results
            self.last |= results
        elif self._is_affine(node):
            self.steps[node.result] = sum(
                factor * self.steps.get(term, 0) for term, factor in linear_form(node.result).terms
            )
            for end in (self.first, self.last):  # if both fit in 64 bits, so do all between
                (end[node.result],) = clone(self.builder, node, end)
        else:
            rule = RULES.get(node.name) or RULES.get(node.op.kind)
            require(rule, f"{node.name} has no batching rule")
            assert rule
            if (batched := rule(self, node)) is not None:
                self.arrays[node.result] = batched

    def _is_affine(self, node: Node) -> bool:
        return bool(node.results and node_form(node)) and all(map(self.is_linear, node.args))

    def is_linear(self, value: Value) -> bool:
        """Whether it is invariant, or affine in the index."""
        return value in self.steps or value not in self.arrays

    # Values

    def shape(self, value: Value) -> list[Value]:
        return [*(self.first.get(size, size) for size in value.shape), self.size]

    def type(self, value: Value, dtype: DType | None = None) -> ArrayType:
        """That of a new array for all of a value's instances."""
        order, axis = loop_order(value) if value.is_array else (), len(value.shape)
        order = (*order, axis) if self.is_innermost else (axis, *order)
        return dense_type(dtype or value.dtype, self.shape(value), order)

    def operand(self, value: Value) -> Value:
        """A value in a form that broadcasts against batched ones."""
        if value in self.steps and value not in self.arrays:
            type, step = self.type(value), self.steps[value]
            self.arrays[value] = self.positions(type, 0, self.first[value], step)
        if value in self.arrays:
            return self.arrays[value]
        value = self.first.get(value, value)
        if not value.shape:
            return value
        axes = tuple((axis, 1) for axis in range(len(value.shape)))
        return self.builder.view(value, [ZERO] * len(axes), axes, [*value.shape, ONE])

    def whole(self, value: Value, like: Value | None = None) -> Value:
        """A value with the batch axis, and with the shape and the order of loops of its `type`."""
        operand, type = self.operand(value), self.type(like or value)
        if operand.shape == type.shape and operand.array.layout.order == type.layout.order:
            return operand
        return self.builder.emit("copy", [operand], type)

    def final(self, value: Value) -> Value:
        """What a value is in the last iteration."""
        if value in self.last or not self.varies(value):
            return self.last.get(value, value)
        if value.is_array:
            view = value.made_by("view")
            require(view and not self.varies(view.args[0]), "an iteration's array outlives it")
            assert view
            return clone(self.builder, view, self.first | {x: self.final(x) for x in view.args})[0]
        last = self.builder.subtract(self.size, 1)
        return self.builder.emit("load", [self.arrays[value], last], value.type)

    def positions(self, type: ArrayType, axis: int, start: Value, step: int) -> Value:
        """`start`, and `step` more for each place along an axis."""
        result = self.builder.emit("iota", [], type, axis=axis)
        if step != 1:
            result = self.builder.emit("multiply", [result, Constant(step)], type)
        return result if start == ZERO else self.builder.emit("add", [result, start], type)


Rule = Callable[[Batch, Node], Value | None]  # gives the batched result
RULES: dict[str | Kind, Rule] = {}  # by an operation's name, or else by its kind


def batches(*keys: str | Kind) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(keys, rule))
        return rule

    return register


# Computation


@batches(Kind.ELEMENTWISE, "empty")
def _elementwise(batch: Batch, node: Node) -> Value:
    type, table = batch.type(node.result), node.table
    args = [_packed(batch, node, arg, type) for arg in node.aligned_args]
    if table and batch.varies(table):
        require(node.name == "gather", f"the table of {node.name} varies")
        own = batch.positions(replace(type, dtype=INT64), len(type.shape) - 1, ZERO, 1)
        args = [batch.operand(table), *args, own]
    elif table:
        require(node.name != "rolled", "a roll varies")
        args.insert(0, batch.first.get(table, table))
    return batch.builder.emit(node.name, args, type, **speculative(node))


def _packed(batch: Batch, node: Node, value: Value, type: ArrayType) -> Value:
    """An unbatched operand is read once in each iteration. If the innermost loop would stride
    through it, a copy in the loops' order soon pays."""
    operand, skipped = batch.operand(value), len(type.shape) - len(value.shape) - 1
    order = [axis - skipped for axis in type.layout.order]
    if batch.varies(value) or not value.shape or order[-1] not in operand.array.layout.order:
        return operand
    if order[-1] in unit_axes(operand):
        return operand
    return batch.builder.emit("copy", [operand], dense_type(value.dtype, operand.shape, order))


@batches(Kind.REDUCTION, Kind.SCAN)
def _along_axes(batch: Batch, node: Node) -> Value:
    operand, type = batch.whole(node.args[0]), batch.type(node.result)
    if node.attrs["axes"][1:] and type.dtype.kind == "f" and node.op.warns:
        was_one_run = node.args[0].array.layout.dense
        require(operand.array.layout.dense or not was_one_run, "its terms would be regrouped")
    return batch.builder.emit(node.name, [operand], type, **speculative(node))


@batches("check")
def _check(batch: Batch, node: Node) -> None:
    """That a float is not zero keeps nothing from trapping, so its kernel may go on meanwhile."""
    builder, holds, attrs = batch.builder, batch.operand(node.args[0]), speculative(node)
    test = node.args[0].made_by("not_equal")
    if test and test.args[0].dtype.kind == "f":
        builder.emit("provided", [holds, holds], batch.type(node.args[0]), **attrs)
    else:
        builder.check(builder.emit("all", [holds], ScalarType(BOOL), axes=(0,)), **attrs)


# Views and memory

Axes = Sequence[tuple[int | None, int]]  # as for `view`


@batches("view")
def _view(batch: Batch, node: Node) -> Value:
    base, *starts = node.args
    part = _sliced(batch, base, starts, node.attrs["axes"], node.result)
    require(base_of(base) not in batch.written or not part.made_by("gather"), "an index varies")
    return part


@batches("load")
def _load(batch: Batch, node: Node) -> Value:
    array, *indices = node.args
    elements = _sliced(batch, array, indices, [(None, 1)] * len(indices), node.result)
    if base_of(array) in batch.written:
        return batch.builder.emit("copy", [elements], batch.type(node.result))
    return elements


def _destination(batch: Batch, write: Node) -> Value:
    """The elements that a `store` or an `assign` writes to in all the iterations."""
    if write.name == "assign":
        return batch.operand(write.args[0])
    array, value, *indices = write.args
    elements = _sliced(batch, array, indices, [(None, 1)] * len(indices), value)
    require(not elements.made_by("gather"), "an index varies")
    return elements


@batches("store", "assign")
def _write(batch: Batch, node: Node) -> None:
    sources = node.args[1:] if node.name == "assign" else node.args[1:2]
    operands = [_destination(batch, node), *map(batch.operand, sources)]
    batch.builder.effect("assign", operands, **node.attrs)


def _sliced(batch: Batch, base: Value, starts: Sequence[Value], axes: Axes, like: Value) -> Value:
    """A view if the starts are affine in the index, and otherwise a gather."""
    builder, shape = batch.builder, batch.shape(like)
    own, first = len(like.shape), [batch.first.get(start, start) for start in starts]
    steps = {axis: batch.steps[x] for axis, x in enumerate(starts) if batch.steps.get(x)}
    if not all(map(batch.is_linear, starts)):
        return _gathered(batch, base, starts, axes, like)
    if batch.varies(base):
        if steps:
            return _gathered(batch, base, starts, axes, like)
        return builder.view(batch.operand(base), [*first, ZERO], (*axes, (own, 1)), shape)
    array = batch.first.get(base, base)
    if len(steps) == 1 and all(axes[axis][0] is None for axis in steps):
        moved = tuple((own, steps[a]) if a in steps else pair for a, pair in enumerate(axes))
        return builder.view(array, first, moved, shape)
    if len(set(steps.values())) > 1 or min([*steps.values(), *(s for _, s in axes)]) < 0:
        return _gathered(batch, base, starts, axes, like)
    return _windows(batch, array, first, axes, shape, steps)


def _windows(
    batch: Batch,
    array: Value,
    starts: Sequence[Value],
    axes: Axes,
    shape: Sequence[Value],
    steps: Mapping[int, int],
) -> Value:
    """For slices that slide, or indices that move along a diagonal."""
    builder, rank = batch.builder, len(shape)
    kept = [a for a, (own, _) in enumerate(axes) if own is not None or a in steps]
    along: list[tuple[int, ...]] = [()] * rank
    strides, extents = [1] * rank, []
    for place, axis in enumerate(kept):
        own, step = axes[axis]
        reach: Value = ONE
        for moving, distance in ((own, step), (rank - 1, steps.get(axis))):
            if moving is not None and distance and shape[moving] != ONE:
                along[moving], strides[moving] = (*along[moving], place), distance
                reach = builder.add(
                    reach, builder.multiply(builder.subtract(shape[moving], 1), distance)
                )
        extents.append(reach)
    covered = tuple((kept.index(a) if a in kept else None, 1) for a in range(len(axes)))
    return _restrided(batch, builder.view(array, starts, covered, extents), strides, along, shape)


def _restrided(
    batch: Batch,
    base: Value,
    steps: Sequence[int],
    along: Sequence[tuple[int, ...]],
    shape: Sequence[Value],
) -> Value:
    source, last = base.array.layout, len(shape) - 1
    ranks = {
        axis: (min(places), -steps[axis], (axis == last) == batch.is_innermost)
        for axis in moving_axes(shape)
        if (places := [source.order.index(a) for a in along[axis] if a in source.order])
    }
    order = tuple(sorted(ranks, key=ranks.__getitem__))
    is_unit = not order or (steps[order[-1]], *along[order[-1]]) == (1, *unit_axes(base)[-1:])
    type = ArrayType(base.dtype, tuple(shape), Layout(order, False, is_unit))
    return batch.builder.emit("restride", [base, *map(Constant, steps)], type, axes=tuple(along))


def _gathered(batch: Batch, base: Value, starts: Sequence[Value], axes: Axes, like: Value) -> Value:
    builder, type = batch.builder, batch.type(like, INT64)
    indices = []
    for start, (axis, step) in zip(starts, axes, strict=True):
        index = batch.operand(start)
        if axis is not None and like.shape[axis] != ONE:
            index = builder.emit("add", [batch.positions(type, axis, ZERO, step), index], type)
        indices.append(index)
    if batch.varies(base):
        indices.append(batch.positions(type, len(like.shape), ZERO, 1))
    table = batch.arrays.get(base) or batch.first.get(base, base)
    return builder.emit("gather", [table, *indices], batch.type(like))


@batches("restride")
def _restride(batch: Batch, node: Node) -> Value:
    base, *steps = node.args
    require(all(step.known is not None and step.known >= 0 for step in steps), "a stride varies")
    along = [*node.attrs["axes"], (len(base.shape),)]
    strides = [*(step.known for step in steps), 1]
    return _restrided(batch, batch.operand(base), strides, along, batch.shape(node.result))


@batches("part")
def _part(batch: Batch, node: Node) -> Value:
    base = batch.operand(node.args[0])
    type = ArrayType(node.result.dtype, base.shape, Layout(base.array.layout.order, False, False))
    return batch.builder.emit("part", [base], type, **node.attrs)


@batches("reshape")
def _reshape(batch: Batch, node: Node) -> Value:
    """Of a copy, in which the batch axis comes first."""
    builder, (base,) = batch.builder, node.args
    require(base_of(base) not in batch.written, "a reshaped array is written")
    rank, (*shape, size) = len(base.shape), batch.shape(node.result)
    type = dense_type(base.dtype, batch.shape(base), (rank, *range(rank)))
    rows = _rotated(builder, builder.emit("copy", [batch.operand(base)], type), 1)
    return _rotated(
        builder, builder.emit("reshape", [rows], dense_type(base.dtype, [size, *shape])), -1
    )


def _rotated(builder: Builder, array: Value, places: int) -> Value:
    rank = len(array.shape)
    shape = [array.shape[(axis - places) % rank] for axis in range(rank)]
    axes = tuple(((axis + places) % rank, 1) for axis in range(rank))
    return builder.view(array, [ZERO] * rank, axes, shape)
