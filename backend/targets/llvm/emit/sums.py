"""Writes pairwise sums, in the order of a tree from `analysis/sum_order.py`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ....analysis.sum_order import Tree
from ....ir.types import INT64
from ....nest.ir import Phase, Term
from ....ops.vec import Vec
from ..instructions.code import Code, Variable

_DEPTH = 48

Combine = Callable[[Sequence[Vec], Sequence[Vec]], list[Vec]]


def identity(code: Code, reduction: Term, width: int = 1) -> Vec:
    assert reduction.node
    return code.constant(reduction.node.op.identity(reduction.dtype), reduction.dtype, width)


def combiner(reduction: Term) -> Callable[[Vec, Vec], Vec]:
    assert reduction.node and reduction.node.op.combine
    if reduction.node.is_in_order:  # its operand is a scan
        return lambda earlier, later: later
    return reduction.node.op.combine.formula


def multiply_add(total: Term, summand: Term, vecs: Mapping[Term, Vec], so_far: Vec) -> Vec | None:
    """The next total, if the summand is a product that need not be rounded first."""
    while summand in vecs and summand.node and summand.node.name == "copy":
        summand = summand.operands[0]
    if not (total.is_in_any_order and summand.node and summand.node.name == "multiply"):
        return None
    factors = [vecs[x] for x in summand.operands if x in vecs and vecs[x].width == so_far.width]
    return so_far.machine.exact("fmuladd", *factors, so_far) if factors[1:] else None


def pairwise(
    code: Code,
    tree: Tree,
    start: Vec,
    count: Vec,
    leaf: Callable[[Vec, Vec], list[Vec]],
    combine: Combine,
) -> list[Vec]:
    """Reduce a range by halves, without recursion. Each level of the stack holds the length of a
    right half still to do, or zero and the totals of the finished left half."""
    position, length, depth = map(code.variable, (start, count, code.constant(0)))
    lengths = code.reserve_bytes(8 * _DEPTH)
    descend, at_leaf, ascend, turn, done = (code.label() for _ in range(5))

    code.go_on_at(descend)
    whole, level = length.get(), depth.get()
    code.jump_if(whole <= tree.leaf, at_leaf)
    length.set(half := tree.left_half(whole))
    code.store(code.offset(lengths, level, 8), whole - half)
    depth.set(level + 1)
    code.jump(descend)

    code.start(at_leaf)
    totals = [code.variable(total) for total in leaf(position.get(), length.get())]
    lefts = [code.reserve_bytes(total.dtype.itemsize * _DEPTH) for total in totals]
    position.set(position.get() + length.get())

    code.go_on_at(ascend)
    level = depth.get() - 1
    code.jump_if(level < 0, done)
    pending = code.offset(lengths, level, 8)
    saved = [
        code.offset(left, level, t.dtype.itemsize) for left, t in zip(lefts, totals, strict=True)
    ]
    right = code.load(pending, INT64)
    code.jump_if(right.ne(0), turn)
    earlier = [code.load(place, total.dtype) for place, total in zip(saved, totals, strict=True)]
    _set_all(totals, combine(earlier, [total.get() for total in totals]))
    depth.set(level)
    code.jump(ascend)

    code.start(turn)
    for place, total in zip(saved, totals, strict=True):
        code.store(place, total.get())
    code.store(pending, code.constant(0))
    length.set(right)
    code.jump(descend)

    code.start(done)
    return [total.get() for total in totals]


def in_pieces(
    code: Code,
    phase: Phase,
    tree: Tree,
    count: Vec,
    piece: Callable[[Vec, Vec], list[Vec]],
    combine: Combine,
) -> list[Vec]:
    """Reduce each piece, given its start and its length, and combine them in turn."""
    pieces = tree.piece_count(count)
    return join_pieces(
        code, phase.reductions, pieces, lambda n: piece(*tree.piece_range(count, n)), combine
    )


def join_pieces(
    code: Code,
    reductions: Sequence[Term],
    pieces: Vec,
    totals_of: Callable[[Vec], list[Vec]],
    combine: Combine,
) -> list[Vec]:
    totals = [code.variable(identity(code, term)) for term in reductions]
    with code.loop(code.constant(0), pieces) as number:
        _set_all(totals, combine([total.get() for total in totals], totals_of(number)))
    return [total.get() for total in totals]


def _set_all(variables: Sequence[Variable], vecs: Sequence[Vec]) -> None:
    for variable, vec in zip(variables, vecs, strict=True):
        variable.set(vec)


def subtree(code: Code, tree: Tree, count: Vec, task: Vec, tasks: Vec) -> tuple[Vec, Vec]:
    """The start and length of one task's part of the tree. The task count is a power of two."""
    start, length, bit = map(code.variable, (code.constant(0), count, tasks >> 1))
    again, done = code.label(), code.label()
    code.go_on_at(again)
    code.jump_if(bit.get().eq(0), done)
    half, goes_right = tree.left_half(length.get()), (task & bit.get()).ne(0)
    start.set(start.get() + goes_right.select(half, 0))
    length.set(goes_right.select(length.get() - half, half))
    bit.set(bit.get() >> 1)
    code.jump(again)
    code.start(done)
    return start.get(), length.get()


def join_subtrees(
    code: Code,
    tasks: Vec,
    read: Callable[[Vec], list[Vec]],
    write: Callable[[Vec, Sequence[Vec]], None],
    combine: Combine,
) -> list[Vec]:
    """Combine the tasks' totals up the same tree, in place."""
    remaining = code.variable(tasks >> 1)
    again, done = code.label(), code.label()
    code.go_on_at(again)
    code.jump_if(remaining.get().eq(0), done)
    with code.loop(code.constant(0), remaining.get()) as pair:
        write(pair, combine(read(pair * 2), read(pair * 2 + 1)))
    remaining.set(remaining.get() >> 1)
    code.jump(again)
    code.start(done)
    return read(code.constant(0))


def across_lanes(code: Code, vector: Vec, combine: Callable[[Vec, Vec], Vec], ordered: bool) -> Vec:
    """Reduce a vector. `ordered` pairs neighbours, as NumPy does; halves are faster."""
    while (width := vector.width) > 1:
        halves = (
            (range(0, width, 2), range(1, width, 2))
            if ordered
            else (range(width // 2), range(width // 2, width))
        )
        vector = combine(*(code.shuffle(vector, vector, half) for half in halves))
    return vector
