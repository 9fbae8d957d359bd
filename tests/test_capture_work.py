"""A capture traces little that it does not keep."""

import numpy as np
import pytest

from pijit import pijit
from pijit.capture.tracer import Tracer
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
