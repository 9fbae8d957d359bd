"""Lists that compiled code makes hold no object for a number until Python sees them."""

import copy
import gc
import sys
import tracemalloc

import numpy as np
import pytest

from pijit import disable, graph_break, pijit
from tests.support import BACKENDS, NATIVE, check, check_calls, check_compiled

X = np.linspace(-1, 2, 90)


def peak_of(function, *arguments):
    function(*arguments)
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(NATIVE != "llvm", reason="only that target packs lists")
def test_a_list_of_numbers_takes_a_word_and_a_byte_for_each():
    def run(n):
        table = [[0] * n for _ in range(20)]
        for i in range(1, 20):
            for j in range(n):
                table[i][j] = table[i - 1][j] + 0.5 * j
        return sum(table[-1][::2])

    assert peak_of(run, 5000) > 20 * 5000 * 30
    assert peak_of(pijit(run), 5000) < 20 * 5000 * 10


def every_class(x):
    items = [0]
    for i, value in enumerate(x):
        items.append(value)
        items += [i * 1000, float(value), i > 3, value > 0, np.int64(i), np.float32(value), -0.0]
        items.append(complex(i, 1) if i % 2 else None)
    return items, items[::-7], items[5:50] * 2, items[:3] + items[-3:]


def shared_rows(x):
    row = [0.0] * len(x)
    table = [row] * 70
    for i in range(len(x)):
        table[i % 70][i] += x[i]
        if i % 20 == 0:
            table[i % 70] = table[i % 70][:]
    copied = copy.deepcopy(table)
    copied[1][0] = 7.0
    return [
        [one is other for one in rows[:3] for other in rows] for rows in (table, copied)
    ], copied


def cube(x):
    cells = [[[0] * 20 for _ in range(20)] for _ in range(20)]
    for i in range(len(x)):
        cells[i % 20][i % 7][i % 11] += x[i]
    return np.array(cells), cells


def by_turns(x):
    old, new = [0.0] * len(x), list(x)
    for _ in range(70):
        for i in range(1, len(x)):
            old[i] = (new[i - 1] + new[i]) / 2
        old, new = new, old
    return old, new, old == new, old != old[:]


def short_lists_by_turns(x):
    state, past = [1.0, 0.0], []
    for value in x:
        slopes = [state[1], -state[0]]
        state = [a + value * b for a, b in zip(state, slopes, strict=False)]
        past.append(state)
    firsts, seconds = zip(*past)  # noqa: B905
    return firsts, seconds, past[-1] is state


def stack_and_queue(x):
    stack, taken = [], []
    for value in x * 40 % 3:
        while stack and stack[-1] < value:
            taken.append(stack.pop())
        stack.append(value)
        if len(taken) > 5:
            del taken[0]
    return stack, taken, min(taken), max(stack), taken[2] in taken


def reversed_parts(x):
    tour = list(range(len(x)))
    for i in range(80):
        tour[i : i + i % 9] = reversed(tour[i : i + i % 9])
        tour[i % 5 : i % 5 + 2] = tour[i], tour[-i]
        x = x + 1
    return tour, x


def columns(x):
    table = [[value * j for j in range(20)] for value in x]
    turned = list(zip(*table))  # noqa: B905
    return turned, [sum(column) for column in turned], tuple(table[3])[2:9]


def held_by_itself(x):
    table, chain = [[1.0] * 70 for _ in x], [0.5] * 70
    for i in range(len(x)):
        table[i].append(table)
        chain, x = [chain] * 70, x + 1
    return table[5][-1] is table, len(chain)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "function",
    [
        every_class,
        shared_rows,
        cube,
        by_turns,
        short_lists_by_turns,
        stack_and_queue,
        reversed_parts,
        columns,
    ],
)
def test_it_is_compiled_whole_and_gives_the_same(function, backend):
    check_compiled(function, X, backend=backend)
    assert repr(pijit(function, backend=backend)(X)) == repr(function(X))


def test_a_cycle_of_lists_is_collected():
    jitted = check(held_by_itself, X)
    gc.collect()
    before = sys.getallocatedblocks()
    for _ in range(20):
        jitted(X)
    gc.collect()
    assert sys.getallocatedblocks() - before < 200


def test_an_exception_leaves_real_lists_in_the_frame():
    def run(x, last):
        row = [0.0] * 80
        table = [row, row[:]] * 40
        for i in range(last):
            table[i % 2][i] = x[i]
        return table, row

    with pytest.raises(IndexError, match="list assignment index") as caught:
        check(run, X, 80)(X, 85)
    seen = caught.traceback[-1].frame.f_locals
    assert seen["table"][0] is seen["row"] and type(seen["row"]) is list
    assert seen["row"][::2] == list(X[:80:2]) and gc.is_tracked(seen["table"])


@pytest.mark.parametrize("count", [70, 3000])
def test_a_callee_sees_and_changes_the_very_list(count):
    kept = []

    @disable
    def meddle(items):
        kept.append(items)
        items[0] += 1

    def run(x, count):
        items = [0]
        for i in range(count):
            x = x * 0.5 + items[0]
            items.append(x[i % 90])
            if i % 3 == 0:
                meddle(items)
        return items

    jitted = check(run, X, count)
    assert jitted(X, count) is kept[-1]


def test_a_nan_is_one_object_in_every_copy():
    def run(x):
        items = [float(value) * 1e308 * 10 * 0 for value in x]
        others, repeated = items[:], items[:1] * 70
        graph_break()
        return items == others, repeated.count(items[0])

    assert check(run, X)(X) == (True, 70)


@pytest.mark.parametrize("bounds", [(5, -5, 1), (-999, 999, 7), (70, 3, -2), (9, 2, 1), (1, 5, 0)])
def test_slices_with_bounds_that_vary(bounds):
    def run(x, bounds):
        items, (a, b, c) = list(x), bounds
        return items[a:b:c], items[a::c], items[:b:c], items[a:b], items * b, tuple(items)[a:b:c]

    check_calls(run, [(X, (1, 2, 3)), (X, (2, 3, 4)), (X, bounds)])


def test_a_lack_of_memory_is_pythons_own_error():
    def run(x, n):
        return [value * 2 for value in x] * n

    check_calls(run, [(X, 2), (X, 3), (X, 2**50), (X, 2**62), (X, -1)])


def test_a_tuple_of_unknown_length_is_not_taken_for_an_empty_one():
    def run(x):
        sizes = tuple([2 for value in x if value > 1.95])
        return list(np.ndindex(sizes)), x + 1

    assert len(check(run, X)(X)[0]) == 4


def test_a_loop_over_columns_goes_on_after_an_exit():
    def run(x):
        table, totals = [[value] * 70 for value in x], []
        for column in zip(*table):  # noqa: B905
            totals.append(sum(column))
            table[3][-1] += 1
            if len(totals) % 30 == 0:
                graph_break()
        return totals

    check(run, X)


@pytest.mark.parametrize("make", [float, lambda i: (i, i / 2), lambda i: [i / 2, 1.0]])
def test_loops_over_some_dozens_of_items_are_not_unrolled(make):
    def run(items):
        total = 0.0
        for one in items:
            for other in items:
                total += np.array(one).sum() / (1 + np.array(other).sum())
        return total

    report = check_compiled(run, [make(i) for i in range(50)], host_ops=None, bits=False)
    assert len(list(report.graphs[0].walk())) < 300
