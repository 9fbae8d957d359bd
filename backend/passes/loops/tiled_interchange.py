"""Finds the user's loops that sweep over the columns of arrays, as in `x[:, j] += x[:, j - 1]`.

If no row needs another, a few rows can go through many passes before the next rows start.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable

from ...ir.aliases import Aliases, has_distinct_elements, reads
from ...ir.graph import Node, Value
from ...ir.sizes import Affine, linear_form, most_elements
from ...nest.ir import Access, Nest, Term
from ...nest.lower import lower
from ...records import field, record
from .interchange import is_pointwise, is_scalar
from .queue import viewed

_FEWEST_PASSES = 8
_FEWEST_ROWS = 32
_WORTH_COMPILING = 2**16  # elements, over all passes
_WIDEST = 8  # columns of one array in a pass
_WITHOUT_WORK = ("checkpoint", "item", "poll", "release", "kernel")


@record
class Strip:
    """The accesses to the same rows of an array. Each touches in pass p the column p + offset,
    counted in the direction of the sweep, unless the strip stands still."""

    base: Value
    axis: int  # of the base, along which it moves
    step: int  # 1, -1, or 0
    starts: list[Affine]  # on each axis of the base, but for that movement
    read: dict[Access, int] = field(default_factory=dict)
    written: dict[Access, int] = field(default_factory=dict)

    @property
    def offsets(self) -> dict[Access, int]:
        return self.read | self.written

    @property
    def last(self) -> Access:
        """The access that is furthest behind."""
        return min(self.offsets, key=self.offsets.__getitem__)

    @property
    def width(self) -> int:
        return max(self.offsets.values()) - min(self.offsets.values()) + 1

    @property
    def skips_columns(self) -> bool:
        """Whether a pass leaves a column alone between two that it writes."""
        written = set(self.written.values())
        return len(written) <= max(written) - min(written)


@record
class Sweep:
    kernel: Node
    nest: Nest
    scalars: list[Node]  # the rest of a pass, views included
    inputs: list[Term]  # the scalars that differ from pass to pass
    strips: list[Strip]
    apart: list[tuple[Value, Value]]  # arrays that must not overlap


def sweep(loop: Node, aliases: Aliases) -> Sweep | None:
    assert loop.body
    *body, jump = loop.body.nodes
    kernels = [node for node in body if node.name == "kernel"]
    scalars = [node for node in body if node.name not in _WITHOUT_WORK]
    if (
        len(kernels) != 1
        or jump.target is not loop.body
        or not all(value.is_scalar for value in loop.body.params)
        or not all(is_scalar(node) or node.name == "view" for node in scalars)
        or not any(node.name == "view" and _is_column(node) for node in scalars)
    ):
        return None
    (kernel,), passes = kernels, loop.args[0].high
    assert kernel.body
    if passes < _FEWEST_PASSES or kernel.can_fail or not all(map(is_pointwise, kernel.body.nodes)):
        return None
    nest = lower(kernel)
    varying = {*loop.body.params, *(value for node in body for value in node.results)}
    if (
        len(nest.loops) > 2
        or any(store.mask for store in nest.stores)  # whole columns are copied back
        or most_elements(nest.loops[-1]) < _FEWEST_ROWS
        or passes * nest.most_elements < _WORTH_COMPILING
        or not varying.isdisjoint(itertools.chain(*nest.loops))
        or not (strips := _strips(nest, loop.body.params[0], varying))
        or all(strip.last.is_contiguous or not strip.step for strip in strips)
    ):
        return None
    written = [strip for strip in strips if strip.written]
    pairs = [(a, b) for a in written for b in strips if a is not b and not _are_apart(a, b)]
    if (
        any(a.base is b.base for a, b in pairs)
        or any(strip.skips_columns for strip in written)
        or not all(has_distinct_elements(strip.base) for strip in written)
        or any(aliases.may_alias(a, s.base) for n in scalars for a in reads(n) for s in written)
    ):
        return None
    apart = [(a.base, b.base) for a, b in pairs if aliases.may_alias(a.base, b.base)]
    inputs = [term for term in nest.terms if term.source in varying]
    return Sweep(kernel, nest, scalars, inputs, strips, apart)


def _is_column(view: Node) -> bool:
    return not view.result.array.layout.unit


def _strips(nest: Nest, index: Value, varying: set[Value]) -> list[Strip] | None:
    strips: dict[Hashable, Strip] = {}
    uses = [(access, False) for access in nest.loads] + [(s.access, True) for s in nest.stores]
    for access, is_written in uses:
        base, starts = viewed(access.array)
        view, forms = access.array.made_by("view"), list(map(linear_form, starts))
        moves = [
            (axis, term, step)
            for axis, form in enumerate(forms)
            for term, step in form.terms
            if term in varying
        ]
        if base in varying or moves[1:]:
            return None
        axis = step = offset = 0
        if view and moves:
            ((axis, term, step),), along = moves, view.attrs["axes"][moves[0][0]][0]
            if term is not index or abs(step) != 1 or (along is not None and along in access.axes):
                return None
            offset, forms[axis] = forms[axis].offset * step, Affine(forms[axis].terms, 0)
        key = base, axis, step, tuple(forms), access.axes, view and view.attrs["axes"]
        strip = strips.setdefault(key, Strip(base, axis, step, forms))
        (strip.written if is_written else strip.read)[access] = offset
    return list(strips.values()) if all(s.width <= _WIDEST for s in strips.values()) else None


def _are_apart(one: Strip, other: Strip) -> bool:
    """Whether they are different components of one array, as `q[0, :, j]` and `q[1, :, j]` are."""

    def index(strip: Strip, axis: int) -> int | None:
        view, start = strip.last.array.made_by("view"), strip.starts[axis]
        return (
            start.offset
            if view and view.attrs["axes"][axis][0] is None and not start.terms
            else None
        )

    indices = ((index(one, axis), index(other, axis)) for axis in range(len(one.starts)))
    return one.base is other.base and any(a != b and None not in (a, b) for a, b in indices)
