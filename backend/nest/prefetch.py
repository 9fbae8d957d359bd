"""Chooses what a nest asks the memory for before it needs it."""

from __future__ import annotations

import math

from ..ir.aliases import base_of
from ..ir.sizes import linear_form
from .ir import Access, Nest, Prefetch

LINE = 64  # bytes of the cache
_BEYOND_NEAR_CACHE, _BEYOND_CACHE = 2**17, 2**21  # elements
_ALONG = 4096  # bytes; the processor's own prefetcher stops at the end of each page
_ACROSS = 2 * LINE


def plan_prefetches(nest: Nest) -> None:
    first, is_long = nest.phases[0], nest.most_elements * _blocks(nest) >= _BEYOND_NEAR_CACHE
    if any(nest.reduced) and nest.loops[1:]:
        _plan_next_rows(nest)
    elif is_long:
        walked = [a for a in nest.accesses if a.is_contiguous and None not in a.axes]
        first.prefetches += [Prefetch(access, _ALONG) for access in _leading(walked)]
    if not any(nest.reduced):
        ways = {base_of(a.array): (a, way) for a in nest.accesses if (way := _way_along_rows(a))}
        first.prefetches += [Prefetch(access, way * _ACROSS) for access, way in ways.values()]


def _blocks(nest: Nest) -> int:
    """A nest that takes one block of rows goes on through memory in its next run."""
    sources = (size.node for loop in nest.loops for size in loop if size.node)
    return max((node.attrs.get("blocks", 1) for node in sources), default=1)


def _plan_next_rows(nest: Nest) -> None:
    """Later phases work in cache, and leave memory idle unless they fetch the next row. A single
    phase gains a little too, once its arrays are far larger than the cache, and so does one that
    pauses after each row to finish a reduction."""

    def next_rows(accesses: list[Access]) -> list[Prefetch]:
        by_rows = [a for a in accesses if a.is_contiguous and a.axes[-2] is not None]
        return [Prefetch(access, _ALONG, by_rows=True) for access in _leading(by_rows)]

    least = math.prod(size.low for loop in nest.loops for size in loop)
    is_large = least * _blocks(nest) >= _BEYOND_CACHE
    pauses = nest.reduced[-1] and nest.most_elements * _blocks(nest) >= _BEYOND_NEAR_CACHE
    if is_large or pauses or len(nest.phases) > 1:
        nest.phases[min(1, len(nest.phases) - 1)].prefetches += next_rows(nest.loads)
        nest.phases[-1].prefetches += next_rows([store.access for store in nest.stores])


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
    if (elements := math.prod(size.high for size in base.shape)) < _BEYOND_NEAR_CACHE:
        return 0
    own = array.array.layout
    if own.unit and own.order and own.order[-1] in access.axes:
        return 1
    if not view or view.attrs["axes"][layout.order[-1]][0] is not None:
        return 0
    if elements < _BEYOND_CACHE:
        return 0  # the next columns would be taken from the caches of the threads that update them
    terms = linear_form(view.args[1 + layout.order[-1]]).terms
    steps = [step for term, step in terms if not term.node and not term.binder]
    return steps[0] if steps in ([1], [-1]) else 0
