"""Work that the compiler leaves out, or does only once."""

import numpy as np
import pytest

from pijit import pijit
from pijit.backend.targets.llvm import effort, module
from pijit.backend.targets.llvm.emit import fp_checks
from pijit.backend.targets.llvm.functions import Effort
from pijit.capture import context, loops
from tests.support import check_calls, check_compiled, report_of

LARGE = np.linspace(0, 1, 200_000)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PIJIT_CACHE_DIR", str(tmp_path))


def spy(monkeypatch, module, name):
    """Gains the result of each call."""
    results, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *a: results.append(function(*a)) or results[-1])
    return results


def large_steps(x):
    for _ in range(9):
        x = np.sqrt(x) + 1
    return x


def small_steps(x):
    return large_steps(x[:40])


def few_scalars_between_large_steps(x):
    for _ in range(9):
        for k in range(8):
            x[k + 1] += x[k]
        x = np.sqrt(x) + 1
    return x


def many_scalars_between_large_steps(x):
    for _ in range(9):
        for k in range(50_000):
            x[k + 1] += x[k]
        x = np.sqrt(x) + 1
    return x


def scalars_until_a_limit(x):
    x, total = np.sqrt(x) + 1, 0.0
    while total < 1000:
        total += x[3]
    return x, total


def rare_large_steps(x):
    for k in range(1000):
        if x[k] != 0:
            continue
        x += np.sqrt(x)
    return x


EFFORTS = {
    large_steps: Effort.NONE,
    few_scalars_between_large_steps: Effort.NONE,
    small_steps: Effort.VECTORS,
    rare_large_steps: Effort.VECTORS,
    many_scalars_between_large_steps: Effort.LOOPS,
    scalars_until_a_limit: Effort.LOOPS,
}


@pytest.mark.parametrize("function", EFFORTS)
def test_an_entry_is_optimised_only_if_its_own_instructions_would_be_felt(function, monkeypatch):
    assert module.effort_for_entry is effort.effort_for_entry
    chosen = spy(monkeypatch, module, "effort_for_entry")
    check_compiled(function, LARGE)
    assert set(chosen) == {EFFORTS[function]}


def test_alike_operations_share_the_function_that_tells_their_errors_apart(monkeypatch):
    def errors(x):
        return (x * 1e308 * 10 - x * np.inf) / (x - x) + x / (x - 0.5)

    x = np.tile([0.0, 0.5, np.nan, np.inf, 1.0, -2.0, 3.0, 1e-320], 512)
    finders = spy(monkeypatch, fp_checks, "_symptom_finder")
    check_compiled(errors, x)
    signatures = [(id(f.module), *((x.dtype, x.width) for x in f.parameters)) for f in finders]
    assert signatures and len(signatures) == len(set(signatures))


def test_an_inlined_function_is_decoded_once_for_all_versions(monkeypatch):
    decoded, compiled = spy(monkeypatch, context, "Flow"), pijit(small_steps)
    for x in (LARGE, LARGE.astype(np.float32)):
        assert np.array_equal(compiled(x), small_steps(x))
    assert [flow.code for flow in decoded] == [large_steps.__code__]


def time_steps(x):
    for _ in range(9):
        x[1:] += x[:-1] * 0.5
    return x


def nest(x):
    for i in range(9):
        for j in range(10):
            for k in range(11):
                term = x[i + j + k]
                x[k] = term * 0.5
    return x


def nest_whose_types_settle_late(x):
    first = second = third = 0
    for i in range(9):
        for j in range(10):
            third, second, first = second, first, x[i + j] * 0.5
            if j > i:
                break
        x[i] = third
    return x, first, second, third, j


@pytest.mark.parametrize(("function", "depth", "count"), [(time_steps, 1, 1), (nest, 3, 2)])
def test_the_innermost_body_is_traced_at_most_twice(function, depth, count, monkeypatch):
    traces = spy(monkeypatch, loops.LoopTracer, "body")
    pijit(function)(LARGE.copy())
    assert len(traces) == depth * count
    check_compiled(function, LARGE)


def test_a_survey_that_leaves_an_inner_loop_unsettled_is_not_kept():
    def inner(x, total):
        for j in range(10):
            total = total + x[j]
        return total

    def only_the_inner_one_widens(x):
        for i in range(9):
            x[i] = inner(x, 0)
        return x

    check_compiled(only_the_inner_one_widens, LARGE[:50])
    check_compiled(nest_whose_types_settle_late, LARGE[:50])


def test_forms_that_take_the_same_branch_are_traced_on_as_one():
    class Level:
        def __init__(self, height):
            self.height = height

    levels = [Level(height) for height in (0.0, 1.0, 2.0, 3.0)]

    def descend(x, depth):
        floor = None
        for level in levels:
            if level.height < x.min():
                floor = level
        if floor is None:
            return x
        return descend(x - floor.height / 2, depth - 1) if depth else x * floor.height

    def nodes(depth):
        return sum(1 for graph in report_of(descend, x, depth).graphs for _ in graph.walk())

    x = np.linspace(2.5, 9, 50)
    check_calls(descend, [(x + shift, 3) for shift in (0, 9, -1, -9)])
    assert nodes(3) < 3 * nodes(1)
