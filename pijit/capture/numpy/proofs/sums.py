"""In which order NumPy adds and multiplies the elements of an array."""

from __future__ import annotations

import functools

import numpy as np

from ....backend.analysis.sum_order import TREES, Tree
from ....backend.ir.types import DType
from ....guards.float_policy import USUAL_BUFFER
from . import Numbers, are_same, proof, samples

_ROWS = 24  # each may come out the same in a wrong order, but not all of them


def _in_turn(terms: Numbers, ufunc: np.ufunc = np.add) -> Numbers:
    """Combined along the second axis, one after another."""
    result: Numbers = ufunc.accumulate(terms, axis=1)[:, -1]
    return result


def _leaf(rows: Numbers, lanes: int) -> Numbers:
    if whole := rows.shape[1] & -lanes:
        sums = _in_turn(rows[:, :whole].reshape(len(rows), -1, lanes))
        while sums.shape[1] > 1:
            sums = sums[:, ::2] + sums[:, 1::2]
        rows = np.concatenate([sums, rows[:, whole:]], axis=1)
    return _in_turn(rows)


def _by_tree(rows: Numbers, tree: Tree, proven: int = 0) -> Numbers:
    """The sums of rows. NumPy may add up as many as `proven` elements."""
    count = rows.shape[1]
    if count <= proven:
        return np.add.reduce(rows, axis=1)  # type: ignore[no-any-return]
    if count <= tree.leaf:
        return _leaf(rows, tree.lanes)
    cuts = range(tree.piece, count, tree.piece) if 0 < tree.piece < count else None
    parts = np.split(rows, list(cuts or [count >> 1 & -tree.lanes]), axis=1)
    return functools.reduce(np.add, (_by_tree(part, tree, proven) for part in parts))


@proof
def adds_rows(order: str, dtype: DType) -> bool:
    """Whether NumPy adds along its innermost loop by this tree, with any step, and over axes that
    continue each other. For "buffered" it has to convert the elements."""
    tree = TREES[order]
    stored = dtype.newbyteorder() if order == "buffered" else dtype
    short = 3 * tree.leaf + 14

    def agrees(rows: Numbers, proven: int = 0) -> bool:
        wanted, given = _by_tree(rows, tree, proven), rows.astype(stored)
        ways = (
            np.add.reduce(given, 1, dtype),
            np.add.reduce(given.reshape(len(rows), 2, -1), (1, 2), dtype),
            np.add.reduce(given[:, ::-1].copy()[:, ::-1], 1, dtype),
            np.array([np.add.reduce(row, 0, dtype) for row in given[:6]] + [*wanted[6:]]),
        )
        return all(are_same(found, wanted) for found in ways)

    lengths = tree.lanes - 2, tree.lanes, tree.leaf, tree.leaf + 2, short
    is_from_zero = not np.signbit(np.add.reduce(-np.zeros(9, stored), 0, dtype).real)
    return (
        is_from_zero
        and all(agrees(samples((_ROWS, length), dtype)) for length in lengths)
        and agrees(samples((6, USUAL_BUFFER + short), dtype), proven=short)
    )


@proof
def gathers_rows(dtype: DType) -> bool:
    """Whether axes that do not continue each other are added as one row, if it fits the buffer."""

    def agrees(*shape: int) -> bool:
        rows = samples(shape, dtype)[:, :, :-1]
        dense = rows.copy()
        return are_same(rows.sum((1, 2)), dense.sum((1, 2))) and all(
            are_same(row.sum(), twin.sum()) for row, twin in zip(rows, dense, strict=True)
        )

    return agrees(_ROWS, 2, 6) and agrees(_ROWS, 30, 20) and agrees(4, 2, USUAL_BUFFER // 2 + 1)


@proof
def adds_columns(dtype: DType) -> bool:
    """Whether it adds along the outer loops one element, or one row's sum, after another."""
    block = samples((_ROWS, 20, 3, 9), dtype)
    columns = np.ascontiguousarray(block[..., :2, 0])
    return (
        are_same(columns.sum(1), _in_turn(columns))
        and are_same(block.sum((1, 2)), _in_turn(block.reshape(_ROWS, -1, 9)))
        and are_same(block.sum((1, 3)), _in_turn(block.sum(3)))
    )


@proof
def multiplies_in_turn(dtype: DType) -> bool:
    rows = 1 + samples((_ROWS, 150), dtype) / 4
    wanted = _in_turn(rows, np.multiply)
    return are_same(rows.prod(1), wanted) and are_same(rows.T.copy().prod(0), wanted)
