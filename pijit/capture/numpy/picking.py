"""Subscripts with index arrays and masks, once the integers and slices have made a view."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...backend.ir.graph import ONE, ZERO, Value
from ...backend.ir.layouts import layout_of, miniature, moving_axes
from ...backend.ir.sizes import most_elements
from ...backend.records import record
from ..breaks import Reason, Unsupported
from ..context import Context
from . import positions
from .operands import broadcast, require_equal, require_fit

_MOST_PER_FLAG = 16  # elements that are visited for a false element of a mask, by a selection


@record
class Picking:
    """The result's axes are the view's other axes, with the index arrays' own put in at `place`."""

    context: Context
    view: Value
    arrays: dict[int, Value]  # by the first axis of the view that each applies to
    place: int

    def __post_init__(self) -> None:
        picked: list[int] = []
        for first, array in self.arrays.items():
            is_mask = array.dtype.kind == "b"
            picked += range(first, first + len(array.shape)) if is_mask else [first]
            for size, wanted in zip(array.shape * is_mask, self.view.shape[first:], strict=False):
                require_equal(self.context, size, wanted)
        self.others = [axis for axis in range(len(self.view.shape)) if axis not in picked]

    @property
    def only_mask(self) -> Value | None:
        first, *rest = self.arrays.values()
        return first if first.dtype.kind == "b" and not rest else None

    @property
    def rank(self) -> int:
        """Of the result."""
        ranks = (1 if x.dtype.kind == "b" else len(x.shape) for x in self.arrays.values())
        return len(self.others) + max(ranks)

    def read(self, in_c_order: bool = False) -> Value:
        context = self.context
        if (mask := self.only_mask) and not self.others:
            count = positions.count_selected(context, mask)
            return positions.compress(context, self.view, mask, count)
        indices = self.indices()
        shape, order = self.shape(indices), () if in_c_order else self.result_order(indices)
        return positions.gather(context, self.view, self.aligned(indices, order), shape, order)

    def selection(self, value: Value) -> tuple[Value, Value] | None:
        """For a write of one value to all that a mask picks, that value and the mask as they
        broadcast to the view, if it is better to go through all of the view."""
        context, view, mask = self.context, self.view, self.only_mask
        other_sizes = [view.shape[axis] for axis in self.others]
        if not mask or most_elements(other_sizes) > _MOST_PER_FLAG:
            return None
        (first,), rank = self.arrays, len(view.shape)
        sources: list[int | None] = list(self.others)
        sources.insert(self.place, None)
        if len(value.shape) > len(sources):
            return None
        if value.is_array:
            targets = sources[len(sources) - len(value.shape) :]
            if any(a is None and size != ONE for a, size in zip(targets, value.shape, strict=True)):
                return None
            value = _placed(context, value, targets, rank)
            require_fit(context, value, view.shape)
        return value, _placed(context, mask, range(first, first + len(mask.shape)), rank)

    def scatter(self, value: Value, **attributes: Any) -> None:
        indices = self.indices(writes=True)
        shape = self.shape(indices)
        require_fit(self.context, value, shape)
        if not (self.only_mask or _is_visited_in_c_order(list(self.arrays.values()), value)):
            raise Unsupported(Reason.ARGUMENTS, "an index")
        values = positions.spread_over(self.context, value, shape)
        operands = [self.view, values, *self.aligned(indices, ())]
        self.context.builder.effect("scatter", operands, **attributes)

    def indices(self, writes: bool = False) -> dict[int, Value]:
        """For each picked axis, int64 indices that are in range."""
        context = self.context
        found: dict[int, Value] = {}
        for first, array in self.arrays.items():
            if array.dtype.kind == "b":
                shape = self.view.shape[first : first + len(array.shape)]
                found.update(enumerate(positions.selected_positions(context, array, shape), first))
            else:
                size = self.view.shape[first]
                found[first] = positions.checked_indices(context, array, size, writes)
        return found

    def shape(self, indices: dict[int, Value]) -> list[Value]:
        sizes = [self.view.shape[axis] for axis in self.others]
        sizes[self.place : self.place] = broadcast(self.context, list(indices.values()))
        return sizes

    def aligned(self, indices: dict[int, Value], order: Sequence[int]) -> list[Value]:
        """An index for each axis of the view, which broadcasts to the result."""
        context, shape = self.context, self.shape(indices)
        end = len(shape) - len(self.others) + self.place
        aligned = {
            axis: _placed(context, index, range(end - len(index.shape), end), len(shape))
            for axis, index in indices.items()
        }
        kept = [*range(self.place), *range(end, len(shape))]
        for axis, result_axis in zip(self.others, kept, strict=True):
            aligned[axis] = positions.iota(context, shape, result_axis, order)
        return [aligned[axis] for axis in sorted(aligned)]

    def result_order(self, indices: dict[int, Value]) -> tuple[int, ...]:
        def outline(array: Value) -> _Outline:
            return len(array.shape), moving_axes(array.shape), array.array.layout.order

        given = indices | {axis: x for axis, x in self.arrays.items() if x.dtype.kind != "b"}
        outlines = tuple((axis, outline(index)) for axis, index in given.items())
        return _picked_order(outline(self.view), outlines, self.place)


_Outline = tuple[int, tuple[int, ...], tuple[int, ...]]  # the rank, the moving axes, their order


@functools.cache
def _picked_order(
    view: _Outline, indices: tuple[tuple[int, _Outline], ...], place: int
) -> tuple[int, ...]:
    """Ask NumPy how it lays out the result."""

    def example(rank: int, moving: tuple[int, ...], order: tuple[int, ...]) -> Any:
        return miniature([1 + (axis in moving) for axis in range(rank)], order, np.intp)

    key: list[Any] = [slice(None)] * view[0]
    for axis, outline in indices:
        key[axis] = example(*outline)
    result, rank = example(*view)[tuple(key)], max(outline[0] for _, outline in indices)
    axes = [axis for axis, _ in indices]
    if axes[-1] - axes[0] < len(axes):  # adjacent here, though they may not have been in the key
        result = np.moveaxis(result, range(axes[0], axes[0] + rank), range(place, place + rank))
    return layout_of(result).order


def _placed(context: Context, array: Value, targets: Sequence[int | None], rank: int) -> Value:
    """A view that broadcasts with its axes at these places among `rank`. None drops an axis."""
    if list(targets) == list(range(rank - len(targets), rank)):
        return array
    shape = [array.shape[targets.index(a)] if a in targets else ONE for a in range(rank)]
    axes = tuple((target, 1) for target in targets)
    return context.builder.view(array, [ZERO] * len(axes), axes, shape)


def _is_visited_in_c_order(indices: Sequence[Value], value: Value) -> bool:
    """Which duplicate stays depends on NumPy's order. For a single vector of indices that is
    fixed, and otherwise it follows the strides."""
    if len(indices) == len(indices[0].shape) == 1:
        return True
    arrays = [array for array in [*indices, value] if array.is_array]
    return all(a.array.layout.is_c_ordered for a in arrays) and all(map(_runs_forward, indices))


def _runs_forward(array: Value) -> bool:
    """Whether no stride is negative."""
    view = array.made_by("view")
    if view and all(step > 0 for _, step in view.attrs["axes"]):
        return _runs_forward(view.args[0])
    return array.array.layout.dense
