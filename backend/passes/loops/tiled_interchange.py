"""Tiled interchange, for a loop that sweeps over columns, as in `x[:, j] += x[:, j - 1]`.

If no row needs another, a tile of rows can go through many iterations before the next tile starts.
It is packed first, so that its columns are contiguous.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Hashable

from ... import cost, machine
from ...analysis.dependence import ArrayRef, Dependences, Meeting, has_distinct_elements
from ...exits import Settings
from ...ir.aliases import Aliases, reads
from ...ir.graph import Graph, Node, Value
from ...ir.sizes import Affine, linear_form
from ...nest.ir import Access, Nest, Term
from ...nest.lower import lower
from ...records import field, record
from . import is_candidate, polls_first
from .interchange import only_kernel

TILE_ROWS, ROWS_AT_ONCE = 32, 16  # as in `runtime/sweeps.c`
_COLLIDING = 8 * machine.LINE  # multiples of this stride use an eighth of the cache's sets
_WIDEST = 8  # columns of one array in an iteration


@record
class Strip:
    """The accesses to the same rows of an array. Each touches in iteration p the column p + offset,
    counted in the direction of the sweep, unless the strip stands still."""

    base: Value
    axis: int  # of the base, along which it moves
    step: int  # 1, -1, or 0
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
        """Whether an iteration leaves a column alone between two that it writes."""
        written = set(self.written.values())
        return len(written) <= max(written) - min(written)


@record
class TiledPlan:
    kernel: Node
    nest: Nest
    scalars: list[Node]  # the rest of an iteration, views included
    inputs: list[Term]  # the scalars that differ from one iteration to the next
    strips: list[Strip]
    apart: list[tuple[Value, Value]]  # arrays that must not overlap


def tile_sweeps(graph: Graph, settings: Settings) -> None:
    aliases = functools.cache(lambda: Aliases(graph))
    for loop in filter(is_candidate, graph.walk()):
        assert loop.body
        has_columns = any(
            n.name == "view" and not n.result.array.layout.unit for n in loop.body.nodes
        )
        if has_columns and polls_first(loop) and (plan := tiled_plan(loop, aliases())):
            nest = plan.nest
            if (
                nest.most(-1) >= TILE_ROWS
                and loop.args[0].high * nest.most_elements >= cost.WORTH_A_FAST_PATH
                and _repays_packing(plan)
            ):
                lanes = 2 * machine.vector_bytes() // max(t.dtype.itemsize for t in nest.terms)
                loop.attrs["tiled_interchange"] = min(lanes, ROWS_AT_ONCE)


def _repays_packing(plan: TiledPlan) -> bool:
    """Light work on one array is as fast where it lies, unless its rows collide in the cache."""
    strides = [s.last.strides[-1] for s in plan.strips if s.step and not s.last.is_contiguous]
    is_costly = len(strides) > 1 or any(term.cost >= cost.DIVISION for term in plan.nest.terms)
    return any(is_costly or stride is None or not stride % _COLLIDING for stride in strides)


def tiled_plan(loop: Node, aliases: Aliases) -> TiledPlan | None:
    if not (loop.body and (parts := only_kernel(loop, loop.body.nodes, beside="view"))):
        return None
    (kernel, scalars), dependences = parts, Dependences(loop, aliases)
    nest, varying = lower(kernel), dependences.varying
    if (
        len(nest.loops) > 2
        or loop.attrs.get("tiled_interchange", 0) > ROWS_AT_ONCE
        or not all(value.is_scalar for value in loop.body.params)
        or any(store.mask for store in nest.stores)  # whole columns are copied back
        or not varying.isdisjoint(nest.sizes)
        or not (strips := _strips(nest, dependences))
    ):
        return None
    written, apart = [strip for strip in strips if strip.written], []
    if any(
        strip.skips_columns or not has_distinct_elements(strip.base) for strip in written
    ) or any(aliases.may_alias(a, s.base) for n in scalars for a in reads(n) for s in written):
        return None
    for one, other in itertools.product(written, strips):
        meetings = {
            dependences.between(
                dependences.footprint(a.array), dependences.footprint(b.array)
            ).meeting
            for a, b in itertools.product(one.offsets, other.offsets if other is not one else ())
        }
        if meetings == {Meeting.IF_ALIASED}:
            apart.append((one.base, other.base))
        elif meetings - {Meeting.NEVER}:
            return None
    inputs = [term for term in nest.terms if term.source in varying]
    return TiledPlan(kernel, nest, scalars, inputs, strips, apart)


def _strips(nest: Nest, dependences: Dependences) -> list[Strip] | None:
    strips: dict[Hashable, Strip] = {}
    uses = [(access, False) for access in nest.loads] + [(s.access, True) for s in nest.stores]
    for access, is_written in uses:
        ref = ArrayRef.of(access.array)
        forms = list(map(linear_form, ref.starts))
        moves = [
            (axis, term, step)
            for axis, form in enumerate(forms)
            for term, step in form.terms
            if term in dependences.varying
        ]
        if ref.base in dependences.varying or moves[1:]:
            return None
        axis = step = offset = 0
        for axis, term, step in moves:
            is_walked = (along := ref.axes[axis][0]) is not None and along in access.axes
            if term is not dependences.index or abs(step) != 1 or is_walked:
                return None
            offset, forms[axis] = forms[axis].offset * step, Affine(forms[axis].terms, 0)
        key = ref.base, ref.axes, tuple(forms), access.axes
        strip = strips.setdefault(key, Strip(ref.base, axis, step))
        (strip.written if is_written else strip.read)[access] = offset
    return list(strips.values()) if all(s.width <= _WIDEST for s in strips.values()) else None
