"""The orders in which a row's elements are added. NumPy's gives contiguous sums its very bits.

A sum that must have NumPy's bits has the attribute `order`, which no pass may change. It names the
tree for a sum along the innermost axes, and is "sequential" for one along others.
"""

from __future__ import annotations

import numpy as np

from ..ir.graph import Node
from ..ops.vec import Vec
from ..records import frozen


@frozen
class Tree:
    """An order of addition."""

    lanes: int  # a leaf is added up in this many interleaved sums
    leaf: int  # the most elements in a leaf
    piece: int = 0  # if not zero, each so many elements have a tree, and are then added in turn

    def left_half(self, count: Vec) -> Vec:
        return count >> 1 & -self.lanes

    def has_pieces(self, count: Vec) -> bool:
        return bool(self.piece) and (count.known is None or count.known > self.piece)

    def piece_count(self, count: Vec) -> Vec:
        return (count + (self.piece - 1)) / self.piece

    def piece_range(self, count: Vec, number: Vec) -> tuple[Vec, Vec]:
        """Its start and its length."""
        rest = count - number * self.piece
        return number * self.piece, (rest < self.piece).select(rest, self.piece)


# Before 2.3 NumPy adds up one buffer's worth at a time.
NUMPYS = Tree(8, 128, piece=8192 if np.lib.NumpyVersion(np.__version__) < "2.3.0" else 0)
WIDE = Tree(16, 4096)  # for what BLAS would add, in an order of its own
ANY = Tree(8, 128)  # by which threads share other reductions

SEQUENTIAL = "sequential"
TREES = {
    "pairwise": NUMPYS,
    "complex": Tree(4, 64, NUMPYS.piece),  # for either part, since the lanes hold both
    "buffered": Tree(8, 128, piece=8192),  # of elements that NumPy has to convert
}


def tree_for(total: Node) -> Tree:
    """That of a sum of floats along a row."""
    return TREES.get(total.attrs.get("order", ""), NUMPYS)
