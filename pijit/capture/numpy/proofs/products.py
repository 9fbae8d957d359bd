"""Which calls of BLAS NumPy's products make."""

from __future__ import annotations

import numpy as np

from ....backend.ir.types import DType
from . import are_same, proof, samples


@proof
def dot_is_matmul(dtype: DType) -> bool:
    """Whether the two agree for contiguous vectors and matrices, in either order."""
    a, b = samples([2, 19, 19], dtype)
    sides = [[m, m.T, m[0], m[1]] for m in (a, b)]
    pairs = [(x, y) for x in sides[0] for y in sides[1]]
    pairs += [(a, a.T), (a.T, a), (a[:1], b), (a, b[0, :, None]), *zip(a, b, strict=True)]
    return all(are_same(np.dot(x, y), np.matmul(x, y)) for x, y in pairs)


@proof
def dot_copies_matrices(dtype: DType) -> bool:
    """Whether it takes a matrix with gaps between its rows as it does a copy."""
    a, b = samples([2, 19, 22], dtype)[..., :19]
    pairs = [(a, b), (a, b[0]), (a[0], b), (a[:, :3], b[0, :3]), (a[0], b[:, :3])]
    return all(are_same(np.dot(x, y), np.matmul(x.copy(), y.copy())) for x, y in pairs)


@proof
def dot_takes_steps(dtype: DType) -> bool:
    """Whether it gives BLAS a vector with gaps as it is, which `matmul` does."""
    a, b = samples([2, 37, 37], dtype)
    pairs = [(a, b[:, 0]), (a[:, 0], b), *zip(a[:16], b.T, strict=False)]
    return all(are_same(np.dot(x, y), np.matmul(x, y)) for x, y in pairs)
