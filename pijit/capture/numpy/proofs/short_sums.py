"""Finds the very steps by which NumPy, or its BLAS, adds up a few products.

If one term is huge, another is its opposite and the rest are ones, the result counts the ones that
were added after those two had met. That gives the tree of additions. Two products that cancel, but
for their rounding errors, then show which are fused with their addition.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from ....backend.ir.types import DType
from . import Numbers, are_same, proof, samples, scrambled

_HUGE = 2.0**60
_CHECKED = 96  # results, for numbers that look random
_T = TypeVar("_T")


class Stand(NamedTuple):
    """How an operand lies in memory."""

    labels: tuple[Hashable, ...]
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements


class Product(NamedTuple):
    function: Callable[..., Numbers]
    leading: tuple[str, ...]  # its arguments before the operands
    dtype: DType
    operands: tuple[Stand, ...]
    output: tuple[Hashable, ...]
    summed: tuple[Hashable, ...]  # the terms are numbered through these, in C order


class Add(NamedTuple):
    left: Steps
    right: Steps
    is_fused: bool = False  # the right is a term, whose last product is not rounded


Steps = Add | int | None  # an integer is a term's number, and None is zero


class _Irregular(Exception):
    """The results are not all made by the same steps."""


def follow(
    steps: Steps, term: Callable[[int], _T], add: Callable[[_T, _T], _T],
    fuse: Callable[[int, _T], _T], zero: _T,
) -> _T:  # fmt: skip
    """Take the steps with any kind of number."""
    if not isinstance(steps, Add):
        return zero if steps is None else term(steps)
    left = follow(steps.left, term, add, fuse, zero)
    if steps.is_fused and isinstance(steps.right, int):
        return fuse(steps.right, left)
    return add(left, follow(steps.right, term, add, fuse, zero))


class _Bench:
    """Stand-ins for the operands. `spread` has a view of each, with an axis for every label."""

    def __init__(self, product: Product) -> None:
        self.product, labels = product, [*product.output, *product.summed]
        self.arrays, self.spread = [], []
        for own, shape, strides in product.operands:
            span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
            memory, size = np.zeros(span, product.dtype), product.dtype.itemsize
            self.arrays.append(
                np.ndarray(shape, memory.dtype, memory, 0, [n * size for n in strides])
            )
            array = self.arrays[-1].transpose([own.index(x) for x in labels if x in own])
            self.spread.append(array[tuple(slice(None) if x in own else None for x in labels)])
        whole = np.broadcast_shapes(*(view.shape for view in self.spread))
        self.results, self.terms = whole[: len(product.output)], whole[len(product.output) :]
        self.count = math.prod(self.terms)

    def run(self) -> Numbers:
        return np.asarray(self.product.function(*self.product.leading, *self.arrays))

    def ask(self, usual: float, special: dict[int, float], other: float = 1) -> float:
        """The result, if one operand has these numbers for the terms and the rest have `other`."""
        numbers = np.full(self.count, usual, self.product.dtype)
        numbers[list(special)] = list(special.values())
        carriers = [x for x in self.spread if x.shape[len(self.results) :] == self.terms]
        if not carriers:
            raise _Irregular
        for view in self.spread:
            view[...] = numbers.reshape(self.terms) if view is carriers[0] else other
        results = self.run().ravel()
        if results.tobytes() != results[:1].tobytes() * len(results):
            raise _Irregular
        return float(results[0])

    def tree(self, terms: Sequence[int]) -> Steps:
        first, *others = terms
        later = {term: self.ask(1, {first: _HUGE, term: -_HUGE}) for term in others}
        steps: Steps = first
        for _, group in itertools.groupby(sorted(others, key=lambda x: -later[x]), later.get):
            siblings = list(group)
            steps = self.joined(steps, self.tree(siblings), first, siblings[0])
        return steps

    def joined(self, left: Steps, right: Steps, in_left: int, in_right: int) -> Add:
        """The square of this number has a rounding error, which a fused step keeps."""
        number = 1 + 2.0 ** (2 - np.finfo(self.product.dtype).nmant)
        is_possible = len(self.arrays) == 2 and (left == in_left or right == in_right)
        error = self.ask(0, {in_left: -number, in_right: number}, number) if is_possible else 0
        if error < 0 and left == in_left:
            return Add(right, left, is_fused=True)
        return Add(left, right, is_fused=error > 0 and right == in_right)

    def with_zero(self, steps: Steps) -> Steps:
        """Where a zero comes in shows if every term is -0.0, or a product underflows to it."""
        tiny = float(np.finfo(self.product.dtype).tiny)
        cases = [None, *range(self.count)] if len(self.arrays) == 2 else [None]
        specials = ({} if case is None else {case: -tiny} for case in cases)
        found = [math.copysign(1, self.ask(-0.0, special, tiny)) < 0 for special in specials]
        started = _from_zero(steps)
        for choice in (steps, Add(steps, None), started):
            if found == [_is_negative_zero(choice, case) for case in cases]:
                return choice
        raise _Irregular

    def confirms(self, steps: Steps, seed: int) -> bool:
        """With integers, which hold each sum and product before it is rounded."""
        dtype = self.product.dtype
        bits = min(np.finfo(dtype).nmant + 9, 57) // len(self.spread)
        for number, view in enumerate(self.spread):
            view[...] = scrambled(view.size, 8 * seed + number).reshape(view.shape) >> 63 - bits
        factors = np.broadcast_arrays(*(view.astype(np.int64) for view in self.spread))

        def rounded(numbers: Numbers) -> Numbers:
            return numbers.astype(dtype).astype(np.int64)

        exact = functools.reduce(lambda x, y: rounded(x) * y, factors).reshape(-1, self.count).T
        total = follow(
            steps,
            lambda term: rounded(exact[term]),
            lambda left, right: rounded(left + right),
            lambda term, rest: rounded(exact[term] + rest),
            np.zeros(1, np.int64),
        )
        return bool((self.run().ravel() == total).all())


def _from_zero(steps: Steps) -> Steps:
    """Each chain of fused steps starts with one that adds to zero."""
    if not isinstance(steps, Add):
        return steps
    if steps.is_fused and isinstance(steps.left, int):
        return steps._replace(left=Add(None, steps.left, is_fused=True))
    return Add(_from_zero(steps.left), _from_zero(steps.right), steps.is_fused)


def _is_negative_zero(steps: Steps, underflowing: int | None) -> bool:
    def fuse(term: int, rest: bool) -> bool:
        return term == underflowing or rest

    return follow(steps, lambda term: True, bool.__and__, fuse, False)


@proof
def steps_of(product: Product) -> Steps:
    """None if the results are not all made alike, by steps in their own precision."""
    bench = _Bench(product)
    try:
        steps = bench.with_zero(bench.tree(range(bench.count)))
        has_nan = math.isnan(bench.ask(0, {}, math.inf)) or len(bench.arrays) == 1
    except _Irregular:
        return None
    trials = range(min(-(-_CHECKED // math.prod(bench.results)), 12))
    return steps if has_nan and all(bench.confirms(steps, seed) for seed in trials) else None


@proof
def adds_in_turn(product: Product) -> bool:
    """Whether each product is rounded, and added to a total that starts from zero."""
    bench = _Bench(product)
    for seed, view in enumerate(bench.spread):
        view[...] = samples(view.shape, product.dtype, seed)
    terms = functools.reduce(np.multiply, bench.spread)
    is_in_turn = are_same(bench.run(), np.add.accumulate(terms, axis=-1)[..., -1])
    try:
        return is_in_turn and math.copysign(1, bench.ask(-0.0, {})) > 0
    except _Irregular:
        return False
