"""A capture traces little that it does not keep."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from pijit import pijit, stats
from pijit.capture.tracer import Tracer
from tests.hot import regions_of, trapping
from tests.support import check, check_compiled, report_of

X = np.linspace(0.0, 1.0, 200)


@pytest.fixture
def steps(monkeypatch):
    """How many instructions each attempt at a graph has traced."""
    counts, spend = {}, Tracer.spend

    def counting(tracer, instructions):
        counts[tracer.entry] = counts.get(tracer.entry, 0) + instructions
        spend(tracer, instructions)

    monkeypatch.setattr(Tracer, "spend", counting)
    return counts.values()


def test_backtracking_is_not_inlined_in_itself(steps):
    def place(columns, row):
        if row == len(columns):
            return 1
        count = 0
        for column in range(len(columns)):
            for earlier in range(row):
                if abs(columns[earlier] - column) in (0, row - earlier):
                    break
            else:
                columns[row] = column
                count += place(columns, row + 1)
        return count

    assert pijit(place)(np.zeros(5, int), 0) == 10
    assert max(steps) < 600


def test_recursion_that_counts_its_depth_is_inlined():
    def settle(x, depth):
        return x if depth == 0 or x.max() < 0.2 else settle(x * 0.5, depth - 1) + 1

    check_compiled(settle, X, 4)


def test_lists_that_grow_cost_no_new_attempt(steps):
    def split(x, cuts):
        total = 0.0
        for cut in cuts:
            low = [value for value in x if value < cut]
            high = [value for value in x if value >= cut]
            total += len(low) * len(high)
        return total

    assert not report_of(split, X, X).breaks and len(steps) == 1
    check(split, X, X)


def test_a_long_generator_is_not_unrolled(steps):
    def smoothed(samples):
        level = 0.0
        for sample in samples:
            level = 0.9 * level + sample
            yield level

    def peaks(samples):
        found = []
        for n, level in enumerate(smoothed(samples)):
            if level > 5:
                found.append(n)
        return found

    assert not report_of(peaks, X).breaks and sum(steps) < 600
    check(peaks, X)


def test_a_body_with_loops_is_not_repeated_for_each_item(steps):
    def clearance(xs):
        total = 0.0
        for left, right in walls:
            near = [x - left for x in xs]
            far = [right - x for x in xs]
            total += min([a * a + b * b for a, b in zip(near, far, strict=False)])
        return total

    walls = [(k, k + 2.5) for k in range(12)]
    assert not report_of(clearance, X).breaks and sum(steps) < 1200
    check(clearance, X)


def test_attributes_that_change_their_class_cost_no_new_attempt(steps):
    def move(bodies, x):
        for body in bodies:
            body.x, body.y = body.x + x[0], body.y + x[1]
            body.z += x[2]

    bodies = [SimpleNamespace(x=0.0, y=0.0, z=0) for _ in range(100)]
    check_compiled(move, bodies, X)
    assert len(steps) == 2  # one for the report, and one for the check


def test_a_borrowed_nest_that_makes_objects_is_traced_twice(steps):
    class Pair:
        def __init__(self, first, second):
            self.first, self.second = first, second

    def paint(image):
        for i in range(len(image)):
            for j in range(len(image)):
                pair = Pair(i * 0.5, j * 0.25)
                image[i, j] = pair.first - pair.second
        return pair.first

    expected, image, before = np.zeros((9, 9)), np.zeros((9, 9)), stats().native_calls
    paint(expected)
    with trapping(regions_of(paint.__code__)[1:2], period=math.inf):
        assert paint(image) == 4.0
    assert np.array_equal(image, expected) and stats().native_calls > before
    assert steps and max(steps) < 150
