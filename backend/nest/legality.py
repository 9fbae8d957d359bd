"""Which schedules a nest allows.

A legal schedule computes every element from the same operands, adds every ordered sum in its own
order, and takes no element twice if it is updated in place. The scheduling pass asks the questions
here before it asks what pays, and the verifier asks them again of its answer.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator, Sequence

from .. import cost, machine
from ..analysis import sum_order
from .fission import fission_of
from .ir import Access, Counter, Nest, Phase, Scatter, Term, needed_by
from .schedule import (
    TASK_ALIGNMENT,
    Across,
    Collapse,
    Jam,
    Registers,
    Run,
    Schedule,
    Tail,
    Vector,
)
from .transforms import jammed, privatized

WIDEST = 32  # lanes
LONGEST_UNROLLED, LONGEST_ACROSS, MOST_COLLAPSED = 4, 15, 16  # elements
_LONGEST_STRETCH = 32  # elements of an operand, from which a collapsed loop's are shuffled


# Threads


def can_parallelize(nest: Nest, loop: int) -> bool:
    """A reduction of everything is cut along its own tree, so tasks never change its order."""
    if nest.serial_stores or nest.in_place or (nest.reduced[-1] and nest.totals):
        return False
    if nest.reduced == [True]:
        return not any(term.is_scan for term in nest.terms)
    return not nest.reduced[loop]


def is_histogram(nest: Nest) -> bool:
    """Whether its only stores in order are additions to dense bins, whose order is free."""

    def is_free(store: Scatter) -> bool:
        node, array = store.operands[0].node, store.array
        adds = bool(store.rereads and node and node.name == "add" and array.array.layout.dense)
        return adds and (array.dtype.kind in "iu" or bool(node and "any_order" in node.attrs))

    stores = nest.serial_stores
    return bool(stores) and all(isinstance(store, Scatter) and is_free(store) for store in stores)


def has_bands(nest: Nest) -> bool:
    """Whether the outermost loop carries nothing but accumulators whose order is free."""
    totals = nest.totals
    return (
        bool(totals)
        and all((s in totals) == (s.access.axes[0] is None) for s in nest.stores)
        and all(_has_no_order(store.term) for store in totals)
    )


def _has_no_order(total: Term) -> bool:
    return total.is_in_any_order or total.dtype.kind == "b" or total.is_associative


def can_stream(nest: Nest, access: Access) -> bool:
    is_plain = access.is_contiguous and access.array.dtype.kind in "iuf"
    is_output = not (any(nest.reduced) or nest.in_place or access in nest.loads)
    return is_plain and is_output and machine.has_streaming_stores()


# Outer loops


def can_jam(nest: Nest, loop: int) -> bool:
    """A reduced loop may not pass another, which would change the order of their elements."""
    if nest.serial_stores or loop not in range(len(nest.loops) - 1):
        return False
    if not nest.reduced[-1]:
        return not (nest.reduced[loop] and any(nest.reduced[loop + 1 :]))
    return (
        loop == len(nest.loops) - 2
        and not any(term.is_scan or term.table for term in nest.terms)
        and not any(phase.saves or phase.mask for phase in nest.phases)
    )


def can_take_rows_again(nest: Nest) -> bool:
    return not nest.phases[-1].stores


def longest_across(nest: Nest) -> int:
    """The longest rows that lanes can take side by side. Zero if they cannot."""
    if (
        len(nest.loops) < 2
        or nest.reduced[-2]
        or nest.serial_stores
        or (nest.totals and nest.reduced[-1])
        or any(term.table for term in nest.terms)
    ):
        return 0
    return min(LONGEST_ACROSS, *(2 * phase.tree.lanes - 1 for phase in nest.phases))


def can_use_registers(nest: Nest) -> bool:
    is_by_columns = any(nest.reduced) and not nest.reduced[-1]
    has_only_totals = bool(nest.stores) and nest.totals == nest.stores
    return is_by_columns and has_only_totals and nest.trip_count(-1) is not None


def collapsed_offsets(nest: Nest, first: int) -> dict[Access, list[int]] | None:
    """For each access, where each element of the loops from `first` on lies, in elements. None if
    they cannot be collapsed: loads must go forward and lie near, and stores must be dense."""
    counts = [nest.trip_count(loop) or 0 for loop in range(first, len(nest.loops))]
    if (
        not 0 < math.prod(counts) <= MOST_COLLAPSED
        or any(nest.reduced)
        or nest.serial_stores
        or any(t.dtype.kind == "c" or t.table or isinstance(t.source, Counter) for t in nest.terms)
    ):
        return None
    elements, offsets = list(itertools.product(*map(range, counts))), {}
    for access in nest.accesses:
        size, strides = access.array.dtype.itemsize, access.strides[first:]
        steps = [s // size for s in strides if s is not None and s >= 0 and not s % size]
        if len(steps) < len(strides):
            return None
        offsets[access] = [sum(map(operator.mul, steps, element)) for element in elements]
    is_near = all(found[-1] < _LONGEST_STRETCH for found in offsets.values())
    is_dense = all(offsets[store.access] == list(range(len(elements))) for store in nest.stores)
    return offsets if is_near and is_dense else None


# Inner loops


def row_cut(nest: Nest, schedule: Schedule, is_blocked: bool) -> int:
    """A row is cut only at multiples of this. Zero if it is always taken whole."""
    inner, blocking, cuts = len(nest.loops) - 1, schedule.blocking, []
    if schedule.parallel == inner and schedule.run is Run.QUEUE:
        cuts.append(1)
    elif schedule.parallel == inner and nest.reduced[-1]:
        cuts.append(nest.phases[0].tree.lanes)
    elif schedule.parallel == inner or (schedule.private and inner == 0):
        cuts.append(TASK_ALIGNMENT)
    if isinstance(blocking, Jam) and blocking.stripe:
        cuts.append(TASK_ALIGNMENT)
    if isinstance(blocking, Registers) and not is_blocked:
        cuts.append(TASK_ALIGNMENT if blocking.width == nest.trip_count(-1) else blocking.width)
    return math.gcd(*cuts)


def tail_length(nest: Nest, width: int, cut: int) -> int | None:
    """How many elements of a row's last part fill no vector, if that is known, and no other part
    has any."""
    length = nest.trip_count(-1)
    return 0 if width == 1 else None if length is None or cut % width else length % width


def required_width(phase: Phase) -> int | None:
    if phase.has_ordered_sums:
        return phase.tree.lanes
    return 1 if phase.rereads else None


def can_unroll(nest: Nest, phase: Phase, cut: int) -> bool:
    """NumPy adds a row that is shorter than its lanes one element after another."""
    length, longest = nest.trip_count(-1), min(LONGEST_UNROLLED, phase.tree.lanes - 1)
    return length is not None and length <= longest and not (cut or nest.in_place == "down")


def can_overlap(nest: Nest, width: int) -> bool:
    """Whether an element may be taken twice."""
    length, stored = nest.trip_count(-1), (store.access.array for store in nest.stores)
    return (
        not (any(nest.reduced) or nest.serial_stores or nest.in_place)
        and (length is None or length >= width)
        and {access.array for access in nest.loads}.isdisjoint(stored)
    )


def can_mask(phase: Phase) -> bool:
    """Whether each element is computed by itself, from consecutive numbers."""
    return (
        not (phase.reductions or phase.serial_stores or phase.saves or phase.restores)
        and all(a.is_contiguous and a.array.dtype.kind in "iuf" for a in phase.accesses)
        and not any(term.is_scan or isinstance(term.source, Counter) for term in phase.terms)
    )


def can_pad(phase: Phase) -> bool:
    """Whether zeros beyond the end of a row would add nothing and do nothing."""

    def is_consecutive(term: Term) -> bool:
        return isinstance(term.source, Access) and term.source.is_contiguous and not term.per_row

    def is_loaded(term: Term) -> bool:
        if term.name in ("cast", "copy", "multiply"):
            return all(map(is_loaded, term.operands))
        if term.name == "gather":
            return term.dtype.kind == "f" and all(map(is_index, term.operands))
        return is_consecutive(term) and term.dtype.kind == "f"

    def is_index(term: Term) -> bool:
        """Zero is in range wherever any index is."""
        if term.name in ("cast", "copy", "provided"):
            return is_index(term.operands[-1])
        return is_consecutive(term) and term.dtype.kind in "iu"

    has_effects = phase.stores or phase.serial_stores or phase.saves or phase.restores
    if has_effects or not phase.reductions or not all(t.is_in_any_order for t in phase.reductions):
        return False
    summands = [term.operands[0] for term in phase.reductions]
    indexing = set(needed_by(x for t in phase.terms if t.name == "gather" for x in t.operands))
    others = [term for term in phase.terms if term not in indexing]
    return all(
        is_consecutive(term) for term in indexing if not (term.node or term.per_row)
    ) and all(is_loaded(term) and not term.per_row for term in others + summands)


def can_split(nest: Nest, phase: Phase) -> bool:
    """Whether loop fission may compute a block's operands before any of its results is stored."""
    is_wide = phase.tree is sum_order.WIDE
    return not (phase.rereads or is_wide or nest.in_place == "down")


# Whole schedules


def violations(nest: Nest, schedule: Schedule) -> Iterator[str]:
    """The rules that a schedule breaks. Only the first is sure to make sense."""
    run, parallel, inner = schedule.run, schedule.parallel, len(nest.loops) - 1
    if run is Run.INLINE and nest.most_elements > cost.TINY:
        yield f"an inline kernel has at most {cost.TINY} elements"
    if (parallel is not None or schedule.private) and run in (Run.INLINE, Run.CALL):
        yield "only what is launched or queued has tasks"
    if parallel is not None and not (0 <= parallel <= inner and can_parallelize(nest, parallel)):
        yield "the iterations of its parallel loop depend on each other"
    if schedule.private:
        is_free = is_histogram(nest) or (has_bands(nest) and parallel in (None, inner))
        if not is_free or run is not Run.LAUNCH:
            yield "private accumulators would change the order of a reduction"
        nest = privatized(nest)
    stores = dict(enumerate(nest.stores))
    if not all(n in stores and can_stream(nest, stores[n].access) for n in schedule.streamed):
        yield "only a contiguous output can be streamed"
    for prefetch in schedule.prefetches:
        exists = set(prefetch.accesses) <= set(range(len(nest.accesses)))
        if not (exists and prefetch.phase in range(len(nest.phases)) and inner >= prefetch.by_rows):
            yield "a prefetch names what the nest lacks"
    if not _is_legal_blocking(nest, schedule):
        yield f"{type(schedule.blocking).__name__.lower()} does not suit this nest"
    if isinstance(jam := schedule.blocking, Jam):
        tall = jammed(nest, jam.loop, jam.rows)
        yield from _of_vectors(tall, schedule.jammed, row_cut(nest, schedule, is_blocked=True))
    elif schedule.jammed:
        yield "only a jam has vectors of its own"
    if not isinstance(schedule.blocking, Collapse):
        yield from _of_vectors(nest, schedule.vectors, row_cut(nest, schedule, is_blocked=False))


def is_width(width: int) -> bool:
    return 0 < width <= WIDEST and width.bit_count() == 1


def _is_legal_blocking(nest: Nest, schedule: Schedule) -> bool:
    length, outer = nest.trip_count(-1), range(len(nest.loops) - 1)
    match schedule.blocking:
        case Jam(optimistic=True) | Across(optimistic=True) if not can_take_rows_again(nest):
            return False
        case Jam(loop, rows, stripe):
            cuts_well = not stripe or (
                stripe > 0 and not (stripe % TASK_ALIGNMENT or nest.reduced[-1])
            )
            return can_jam(nest, loop) and is_width(rows) and cuts_well
        case Across(rows, longest):
            fits = 0 < longest <= longest_across(nest) and (length or 0) <= longest
            return fits and is_width(rows) and rows > 1
        case Registers(width, loop, rows):
            is_tall = rows == 1 if loop is None else loop in outer and not nest.reduced[loop]
            is_wide = is_width(width) or width == length
            return can_use_registers(nest) and is_tall and is_wide and min(width, rows) > 0
        case Collapse(loop, width):
            is_whole = schedule.parallel is None or schedule.parallel < loop
            fits = loop in outer and collapsed_offsets(nest, loop) is not None
            return is_whole and fits and is_width(width)
    return True


def _of_vectors(nest: Nest, vectors: Sequence[Vector], cut: int) -> Iterator[str]:
    if len(vectors) != len(nest.phases):
        yield f"it needs a vector for each of {len(nest.phases)} phases"
    for phase, vector in zip(nest.phases, vectors, strict=False):
        width = vector.width
        if vector.down != (nest.in_place == "down") and (nest.in_place or any(nest.reduced)):
            yield "its elements are taken in the wrong direction"
        if vector.down and (nest.serial_stores or vector != Vector(width, Tail.SCALAR, down=True)):
            yield "a descending loop is elementwise, and has a scalar tail"
        if vector.unrolled:
            widths = (1,) if phase.rereads else (1, nest.trip_count(-1) or 1)
            if not can_unroll(nest, phase, cut) or vector not in (
                Vector(w, unrolled=True) for w in widths
            ):
                yield "only a whole row of a few elements is unrolled"
            continue
        tree = phase.tree
        if not is_width(width) or required_width(phase) not in (None, width):
            yield f"a width of {width} would change the order of its elements, or is no vector's"
        elif tree is sum_order.WIDE and width > tree.lanes:
            yield f"a sum in any order has at most {tree.lanes} lanes"
        is_ordered = phase.has_ordered_sums
        if vector.wide and not (is_ordered and is_width(vector.wide) and vector.wide > width):
            yield "only an ordered sum is computed in wider vectors than it is added in"
        if vector.overlap and (vector.calls or not can_overlap(nest, width)):
            yield "overlapping vectors would take an element twice"
        if not _is_legal_tail(nest, phase, vector, cut):
            yield f"the tail cannot be {vector.tail}"
        if (vector.calls or vector.block or vector.stages) and not _is_legal_fission(
            nest, phase, vector
        ):
            yield "its loop cannot be split around these calls"


def _is_legal_tail(nest: Nest, phase: Phase, vector: Vector, cut: int) -> bool:
    length = tail_length(nest, vector.width, cut)
    match vector.tail:
        case Tail.NONE:
            return length == 0 or (vector.overlap and length is not None and not cut)
        case Tail.NARROW:
            return vector.width > LONGEST_UNROLLED
        case Tail.EXACT:
            return bool(length)
        case Tail.MASKED:
            return vector.width > 1 and can_mask(phase) and not vector.calls
        case Tail.PADDED:
            return vector.width > 1 and can_pad(phase)
    return True


def _is_legal_fission(nest: Nest, phase: Phase, vector: Vector) -> bool:
    """A block is no shorter than a leaf of a sum's tree."""
    numbers = [n for n, term in enumerate(phase.terms) if term.node and term.node.op.c_name]
    return (
        can_split(nest, phase)
        and bool(vector.calls)
        and list(vector.calls) == [n for n in numbers if n in vector.calls]
        and vector.block in (128, 256, 512)
        and len(vector.stages) == len(fission_of(nest, phase, vector.calls).stages)
        and all(map(is_width, vector.stages))
    )
