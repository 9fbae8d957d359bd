"""Gives each kernel its schedule. `nest/legality.py` says what is allowed; this says what pays."""

from __future__ import annotations

import math
from collections.abc import Collection

from ... import cost, machine
from ...analysis import sum_order
from ...analysis.fp_errors import notes_errors
from ...exits import Cause, Settings
from ...ir.graph import Graph, Node, Region
from ...ir.types import real_dtype
from ...nest import legality
from ...nest.fission import SHORTEST_ROW, fission_of
from ...nest.ir import Counter, Nest, Phase, Term
from ...nest.lower import lower
from ...nest.schedule import (
    TASK_ALIGNMENT,
    Across,
    Blocking,
    Collapse,
    Jam,
    Registers,
    Run,
    Schedule,
    Tail,
    Vector,
)
from ...nest.transforms import jammed, privatized
from ...records import replace
from .prefetch import prefetches_for

_ENOUGH_TO_SHARE = 16  # iterations of a loop
_JAMMED_ROWS, _STRIPE = 4, 128 * TASK_ALIGNMENT
_MANY_LINES = 256  # of the cache; fewer are still there for the next row
_TILE_REGISTERS, _TILE_HEIGHTS = 12, (4, 5, 6, 3)  # the best height first
_SHORTEST_STREAM = 1024  # elements; the ends of a row go through the cache
_BLOCK, _FEW_BUFFERS = 512, 6  # elements between calls, and how many buffers may have so many
HISTOGRAM_WIDTH = 8


def schedule_kernels(graph: Graph, settings: Settings) -> None:
    """A kernel that has a schedule keeps it."""

    def visit(region: Region, is_repeated: bool) -> None:
        for node in region.nodes:
            if node.name == "kernel" and "schedule" not in node.attrs:
                node.attrs["schedule"] = str(choose(node, lower(node), settings, is_repeated))
            elif node.body and node.name != "kernel":
                visit(node.body, is_repeated or node.op.is_loop)

    visit(graph.body, is_repeated=False)


def choose(
    kernel: Node, nest: Nest, settings: Settings, is_repeated: bool, is_queued: bool = False
) -> Schedule:
    planner, schedule = _Planner(kernel, settings), _placement(nest, is_queued)
    nest = privatized(nest) if schedule.private else nest
    blocking = planner.blocking(nest, is_repeated)
    schedule = replace(schedule, blocking=blocking, prefetches=prefetches_for(nest, blocking))
    if isinstance(blocking, Collapse):
        return schedule
    if isinstance(blocking, Jam):
        tall = jammed(nest, blocking.loop, blocking.rows)
        schedule = replace(schedule, jammed=planner.vectors(tall, schedule, is_blocked=True))
    streamed = () if blocking or is_queued else _streamed(nest)
    return replace(schedule, vectors=planner.vectors(nest, schedule), streamed=streamed)


def _placement(nest: Nest, is_queued: bool) -> Schedule:
    if is_queued:
        return Schedule(Run.QUEUE, parallel=parallel_loop(nest))
    if nest.most_elements <= cost.TINY:
        return Schedule(Run.INLINE)
    if nest.most_elements >= cost.LARGE and legality.is_histogram(nest):
        return Schedule(Run.LAUNCH, private=True)
    if nest.most_elements * nest.weight >> cost.WEIGHT_BITS < cost.WORTH_SHARING:
        return Schedule(Run.CALL)
    loop = parallel_loop(nest)
    lacks_rows = loop in (None, len(nest.loops) - 1) and nest.most(0) >= 2 * cost.BAND_ROWS
    return Schedule(Run.LAUNCH, parallel=loop, private=lacks_rows and legality.has_bands(nest))


def parallel_loop(nest: Nest) -> int | None:
    """The outermost loop that is long enough and whose iterations are independent."""
    loops = [loop for loop in range(len(nest.loops)) if legality.can_parallelize(nest, loop)]
    if loops[1:] and nest.most(-1) < 16 * _ENOUGH_TO_SHARE:
        loops = [loop for loop in loops if loop != len(nest.loops) - 1]
    return max(loops, key=lambda loop: min(nest.most(loop), _ENOUGH_TO_SHARE), default=None)


def _streamed(nest: Nest) -> tuple[int, ...]:
    """The outputs of which little would be left in a cache for their next reader."""
    counts = [math.prod(size.low for size in sizes) for sizes in nest.loops]
    return tuple(
        number
        for number, store in enumerate(nest.stores if counts[-1] >= _SHORTEST_STREAM else ())
        if math.prod(counts) * store.term.dtype.itemsize >= 2 * machine.L3_CACHE
        if legality.can_stream(nest, store.access)
    )


def jammed_loop(nest: Nest) -> int | None:
    """Accumulators in memory are then loaded and stored less often, as is a vector that every row
    is multiplied by, and a transposed array gives more from each line of the cache."""
    outer = range(len(nest.loops) - 1)
    if nest.cost > cost.MEMORY_BOUND:
        return None
    if nest.reduced[-1]:
        loops = list(outer[-1:]) if outer and _shares_a_vector(nest) else []
    else:
        loops = [loop for loop in outer if nest.reduced[loop]]
        loops = loops or [loop for loop in outer if _is_transposed(nest, loop)]
    pays = loops and nest.most(loops[-1]) >= _JAMMED_ROWS
    return loops[-1] if pays and legality.can_jam(nest, loops[-1]) else None


def _shares_a_vector(nest: Nest) -> bool:
    """Whether each row is reduced to a few numbers with the help of one and the same vector."""
    is_shared = any(a.axes[-2] is None and a.axes[-1] is not None for a in nest.loads)
    is_product = any(term.is_in_any_order for term in nest.terms)
    return is_shared and (is_product or not any(phase.stores for phase in nest.phases))


def _is_transposed(nest: Nest, loop: int) -> bool:
    """Whether long rows cut across an array whose neighbours lie along this loop."""
    return nest.most(-1) >= _MANY_LINES and any(
        access.axes[-1] is not None and access.array.array.layout.order[-1:] == (access.axes[loop],)
        for access in nest.accesses
    )


def _registers(nest: Nest) -> Registers | None:
    reduced = [loop for loop, is_reduced in enumerate(nest.reduced) if is_reduced]
    is_long = math.prod(map(nest.most, reduced)) >= _JAMMED_ROWS and nest.most_elements >= 128
    if not (is_long and nest.cost <= cost.LIGHT and legality.can_use_registers(nest)):
        return None
    lanes = machine.vector_bytes() // max(store.term.dtype.itemsize for store in nest.stores)
    inner, room = nest.most(-1), _TILE_REGISTERS // len(nest.stores)
    vectors, free = -(-inner // lanes), [n for n in range(len(nest.loops) - 1) if n not in reduced]
    if not free or any(None not in access.axes for access in nest.loads):
        # Nothing is read twice, so memory must be walked in its own order.
        fits = vectors <= room * (machine.vector_registers() // 16)
        return Registers(inner) if fits and free == list(range(len(free))) else None
    width, vectors = (inner, vectors) if vectors <= 3 else (2 * lanes, 2)
    loop, tallest = free[-1], min(room // vectors, max(_TILE_HEIGHTS))
    count = nest.most(loop)
    if loop > reduced[0] and (count > tallest or free[1:] or width < inner):
        return None  # each tile would make its own way through the operands
    heights = sorted((h for h in _TILE_HEIGHTS if h <= tallest), key=lambda h: count % h > 0)
    if count <= tallest:
        heights = [count] * (nest.trip_count(loop) is not None)
    return Registers(width, loop, heights[0]) if heights and heights[0] else None


def _collapse(nest: Nest, is_repeated: bool) -> Collapse | None:
    """A tiny nest must run often enough to repay the longer code."""
    counts = [nest.trip_count(loop) or math.inf for loop in range(len(nest.loops))]
    firsts = (n for n in range(len(counts) - 1) if math.prod(counts[n:]) <= legality.MOST_COLLAPSED)
    first, is_tiny = next(firsts, None), nest.most_elements <= cost.TINY
    if first is None or not (is_repeated if is_tiny else parallel_loop(nest) in range(first)):
        return None
    if legality.collapsed_offsets(nest, first) is None:
        return None
    width = min(
        machine.vector_bytes() // max(t.dtype.itemsize for t in nest.terms), legality.WIDEST
    )
    if is_tiny:  # a row at a time, as the kernels before have stored them
        width = min(width, nest.most(-1) & -nest.most(-1))
    return Collapse(first, width)


def _across(nest: Nest) -> Across | None:
    """A sum, like elementwise work, does well along any row that fills a vector."""
    if not (longest := legality.longest_across(nest)) or nest.most(-2) < _ENOUGH_TO_SHARE:
        return None
    is_costly = any(term.cost >= cost.DIVISION for term in nest.phases[0].terms)
    if not (nest.reduced[-1] or is_costly) or nest.loops[-1] == nest.loops[-2]:
        return None
    reductions, length = [t for phase in nest.phases for t in phase.reductions], nest.trip_count(-1)
    longest = min(longest, 7) if all(term.is_float_sum for term in reductions) else longest
    if length is None:
        pays = not any(term.is_in_any_order for term in reductions)
    else:
        pays = length <= longest and (nest.reduced[-1] or length.bit_count() > 1)
    return Across(min(_lanes(nest.terms), 8), longest) if pays else None


def _lanes(terms: Collection[Term]) -> int:
    """How many of the widest of them, or of its parts, fill a register."""
    itemsize = max((real_dtype(term.dtype).itemsize for term in terms), default=1)
    return machine.vector_bytes() // itemsize


class _Planner:
    """The choices that depend on the settings."""

    def __init__(self, kernel: Node, settings: Settings) -> None:
        self.nonfinite_expected = Cause.FINITE in settings.refuted
        self.notes_errors = notes_errors(kernel, self.nonfinite_expected)
        self.approximates = machine.fuses_multiply_add() and not settings.exact

    def blocking(self, nest: Nest, is_repeated: bool) -> Blocking | None:
        may_err = any(term.is_checked for term in nest.terms)
        are_errors_rare = not (may_err and self.nonfinite_expected)
        if tile := (are_errors_rare and _registers(nest)) or _collapse(nest, is_repeated):
            return tile
        optimistic = may_err and are_errors_rare and self.notes_errors
        optimistic = optimistic and legality.can_take_rows_again(nest)
        loop, is_large = jammed_loop(nest), nest.most_elements >= cost.WORTH_A_SECOND_BODY
        if is_large and (loop is None or nest.reduced[-1]) and (across := _across(nest)):
            return replace(across, optimistic=optimistic)
        if loop is None or nest.most_elements <= cost.TINY:
            return None
        if not is_large and (nest.trip_count(loop) or 1) % _JAMMED_ROWS:
            return None
        stripe = _STRIPE if nest.reduced[loop] and nest.most(-1) > 2 * _STRIPE else 0
        return Jam(loop, _JAMMED_ROWS, stripe, optimistic)

    def vectors(
        self, nest: Nest, schedule: Schedule, is_blocked: bool = False
    ) -> tuple[Vector, ...]:
        cut = legality.row_cut(nest, schedule, is_blocked)
        least = HISTOGRAM_WIDTH if schedule.private and nest.serial_stores else 1
        return tuple(self.vector(nest, phase, cut, least) for phase in nest.phases)

    def vector(self, nest: Nest, phase: Phase, cut: int, least: int) -> Vector:
        if nest.in_place == "down":
            return Vector(self.width(nest, phase), Tail.SCALAR, down=True)
        if not self.splits(nest, phase):
            return self.loop(nest, phase, cut, max(self.width(nest, phase), least))
        calls = tuple(map(phase.terms.index, self.calls(phase)))
        fission, done, stages = fission_of(nest, phase, calls), list[Term](), []
        for stage in fission.stages:
            stages.append(max(self.width(nest, stage.phase, done), least))
            done += stage.calls
        width = max(self.width(nest, fission.rest, done), least)
        block = _BLOCK >> (len(fission.operands) + len(calls) > _FEW_BUFFERS)
        vector = self.loop(nest, fission.rest, cut, width, done)
        return replace(vector, calls=calls, block=block, stages=tuple(stages))

    def calls(self, phase: Phase, done: Collection[Term] = ()) -> list[Term]:
        """The terms that one of NumPy's inner loops has yet to compute."""
        calls = (term for term in phase.terms if term.node and term.node.op.c_name)
        return [term for term in calls if term not in done and not self.is_approximated(term)]

    def is_approximated(self, term: Term) -> bool:
        return self.approximates and bool(term.node and term.node.op.approximation)

    def splits(self, nest: Nest, phase: Phase) -> bool:
        """Not where a mask lets calls be skipped, unless a sum takes too few elements at a time
        for skipping to pay."""
        if not (calls := self.calls(phase)) or not legality.can_split(nest, phase):
            return False
        is_ordered = phase.has_ordered_sums
        is_long = nest.most(-1) >= SHORTEST_ROW and nest.most_elements > cost.TINY
        return is_long and (is_ordered or set(calls).isdisjoint(phase.masked))

    def width(self, nest: Nest, phase: Phase, done: Collection[Term] = ()) -> int:
        if required := legality.required_width(phase):
            return required
        if phase.tree is sum_order.WIDE:
            return _product_width(nest, phase)
        work = sum(t.cost if t.node and t not in done else cost.ACCESS for t in phase.terms)
        accesses = phase.accesses
        is_strided = accesses and not any(a.is_contiguous or a.short_step for a in accesses)
        is_serial = any(term.is_scan and not term.is_associative for term in phase.terms)
        if work <= cost.LIGHT and (is_strided or is_serial):
            return 1
        terms = phase.terms + phase.restores + phase.reductions + [s.term for s in phase.stores]
        terms += [term for store in phase.serial_stores for term in store.operands]
        registers = 4 if phase.reductions and work < 8 else 2 if work <= cost.LIGHT else 1
        if machine.vector_registers() == 32 and any(map(self.is_approximated, phase.terms)):
            registers = 2  # two long chains of steps overlap
        if self.nonfinite_expected and any(term.is_checked for term in phase.terms):
            registers = 1  # its masks are slow to combine across registers
        if any(term.is_scan or term.dtype.kind == "c" for term in terms):
            registers = 1  # lanes move slowly between registers, and each part needs its own
        if self.calls(phase, done) or any(t.table and t.cost > cost.LIGHT for t in phase.terms):
            registers = 4  # a call is spread, and each step of a search waits for the one before
        counts = [term for term in phase.reductions if phase.counted_by(term)]
        unheld = {*counts, *(term.operands[0] for term in counts)}
        # As an index into a table a position takes no register, and any other use makes a term.
        unheld |= {
            t for t in phase.terms if isinstance(t.source, Counter) or t.name == "wrap_index"
        }
        width = min(registers * _lanes([t for t in terms if t not in unheld]), legality.WIDEST)
        if phase.reductions and (length := nest.trip_count(-1)):
            # What fills no vector is reduced one element at a time.
            while width > length or (width > 4 and length % width > length // 12):
                width //= 2
        return width

    def loop(
        self, nest: Nest, phase: Phase, cut: int, width: int, done: Collection[Term] = ()
    ) -> Vector:
        costs = [term.cost for term in phase.terms if term not in done]
        # Then even a few elements are worth a vector.
        is_heavy = max(costs, default=0) >= cost.HEAVY or any(term.table for term in phase.terms)
        is_heavy, is_tiny = is_heavy and not phase.rereads, nest.most_elements <= cost.TINY
        if legality.can_unroll(nest, phase, cut):
            # Inline, scalars let LLVM keep the arrays in registers. Three fill no register.
            is_scalar = (is_tiny or nest.most(-1) == 3 or width == 1) and not is_heavy
            if not self.overlaps(nest, width, done):
                return Vector(1 if is_scalar else max(nest.most(-1), 1), unrolled=True)
        length, overlap = legality.tail_length(nest, width, cut), self.overlaps(nest, width, done)
        if length == 0 or (overlap and length and not cut):
            tail = Tail.NONE
        elif legality.can_pad(phase):
            tail = Tail.PADDED
        elif length and (is_heavy or not nest.reduced[-1]):
            tail = Tail.EXACT
        elif machine.has_masks() and not (is_tiny or done) and legality.can_mask(phase):
            tail = Tail.MASKED
        else:
            tail = Tail.NARROW if is_heavy and nest.loops[1:] and width > 4 else Tail.SCALAR
        # Costly terms fill the registers, even if their sum must be added up in fewer lanes.
        wide, is_ordered = _lanes(phase.terms), phase.has_ordered_sums
        pays = (
            sum(costs) >= cost.HEAVY and not self.nonfinite_expected and nest.most(-1) >= 4 * wide
        )
        return Vector(
            width, tail, overlap, wide=wide if is_ordered and pays and wide > width else 0
        )

    def overlaps(self, nest: Nest, width: int, done: Collection[Term]) -> bool:
        length = nest.trip_count(-1)
        leaves_tail = width > 1 and (length is None or length % width > 0)
        is_plain = nest.most_elements > cost.TINY and not done
        return leaves_tail and is_plain and legality.can_overlap(nest, width)


def _product_width(nest: Nest, phase: Phase) -> int:
    """For sums in any order. Eight registers of them hide the time that an addition takes."""
    if not all(access.is_contiguous or access.short_step for access in phase.loads):
        return 4  # collecting so many elements takes as long as adding them does
    lanes = machine.vector_bytes() // max(term.dtype.itemsize for term in phase.reductions)
    registers = 1 << (max(8 // len(phase.reductions), 1).bit_length() - 1)
    return min(
        lanes * registers, sum_order.WIDE.lanes, 1 << max(nest.most(-1), lanes).bit_length() - 1
    )
