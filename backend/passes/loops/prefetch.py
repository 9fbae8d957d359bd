"""Chooses what a nest asks the memory for before it needs it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from ... import cost, machine
from ...ir.aliases import base_of
from ...ir.sizes import linear_form, most_elements
from ...nest.ir import Access, Nest
from ...nest.schedule import Blocking, Collapse, Prefetch

_ACROSS = 2 * machine.LINE


def prefetches_for(nest: Nest, blocking: Blocking | None) -> tuple[Prefetch, ...]:
    found = _for_collapsed(nest, blocking) if isinstance(blocking, Collapse) else _for_rows(nest)
    return tuple(prefetch for prefetch in found if prefetch.accesses)


def _numbers(nest: Nest, accesses: Sequence[Access]) -> tuple[int, ...]:
    return tuple(map(nest.accesses.index, accesses))


def _for_collapsed(nest: Nest, collapse: Collapse) -> Iterator[Prefetch]:
    """The processor's own prefetcher does not follow masked loads."""
    walked = {base_of(a.array): a for a in nest.accesses if set(a.axes[: collapse.loop]) - {None}}
    sizes = {a: base.dtype.itemsize * most_elements(base.shape) for base, a in walked.items()}
    yield Prefetch(_numbers(nest, [a for a in sizes if sizes[a] >= machine.L2_CACHE]), machine.PAGE)


def _for_rows(nest: Nest) -> Iterator[Prefetch]:
    if any(nest.reduced) and nest.loops[1:]:
        yield from _for_next_rows(nest)
    elif nest.most_elements * _blocks(nest) >= cost.BEYOND_L2:
        walked = [a for a in nest.accesses if a.is_contiguous and None not in a.axes]
        yield Prefetch(_numbers(nest, _leading(walked)), machine.PAGE)
    if not any(nest.reduced):
        ways = {base_of(a.array): (a, way) for a in nest.accesses if (way := _way_along_rows(a))}
        for wanted in (1, -1):
            accesses = [access for access, way in ways.values() if way == wanted]
            yield Prefetch(_numbers(nest, accesses), wanted * _ACROSS)


def _blocks(nest: Nest) -> int:
    """A nest that takes one block of rows goes on through memory in its next run."""
    sources = (size.node for loop in nest.loops for size in loop if size.node)
    return max((node.attrs.get("blocks", 1) for node in sources), default=1)


def _for_next_rows(nest: Nest) -> Iterator[Prefetch]:
    """Later phases work in cache, and leave memory idle unless they fetch the next row. A single
    phase gains a little too, once its arrays are far larger than the cache, and so does one that
    pauses after each row to finish a reduction."""
    least, last = math.prod(size.low for loop in nest.loops for size in loop), len(nest.phases) - 1
    pauses = nest.reduced[-1] and nest.most_elements * _blocks(nest) >= cost.BEYOND_L2
    if last or pauses or least * _blocks(nest) >= cost.BEYOND_L3:
        for phase, accesses in (min(1, last), nest.loads), (last, [s.access for s in nest.stores]):
            by_rows = [a for a in accesses if a.is_contiguous and a.axes[-2] is not None]
            yield Prefetch(_numbers(nest, _leading(by_rows)), machine.PAGE, phase, by_rows=True)


def _leading(accesses: list[Access]) -> list[Access]:
    """For each array, the access that gets to an element first."""

    def start(access: Access) -> list[int]:
        view = access.array.made_by("view")
        return [index.low for index in view.args[1:]] if view else []

    return list({base_of(a.array): a for a in sorted(accesses, key=start)}.values())


def _way_along_rows(access: Access) -> int:
    """Of an access that cuts across the rows of a large array: 1 or -1 if it will come back for
    the next or the last element of each, as in a transposition or a sweep. Otherwise 0."""
    array, view = access.array, access.array.made_by("view")
    base = view.args[0] if view else array
    layout = base.array.layout
    if access.is_contiguous or access.axes[-1] is None or not (layout.unit and layout.order):
        return 0
    if (elements := math.prod(size.high for size in base.shape)) < cost.BEYOND_L2:
        return 0
    own = array.array.layout
    if own.unit and own.order and own.order[-1] in access.axes:
        return 1
    if not view or view.attrs["axes"][layout.order[-1]][0] is not None:
        return 0
    if elements < cost.BEYOND_L3:
        return 0  # the next columns would be taken from the caches of the threads that update them
    terms = linear_form(view.args[1 + layout.order[-1]]).terms
    steps = [step for term, step in terms if not term.node and not term.binder]
    return steps[0] if steps in ([1], [-1]) else 0
