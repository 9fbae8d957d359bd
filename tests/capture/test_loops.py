"""Loops and branches stay loops and branches in compiled code."""

import gc
import sys
import tracemalloc

import numpy as np
import pytest

from pijit import explain, graph_break, pijit, stats
from pijit.capture.loops import LoopTracer
from tests.support import BACKENDS, check, check_calls, check_compiled, report_of

VECTOR = np.array([3.0, -1.0, 4.0, 1.5, -5.0, 9.0, 2.0, 6.0])
LOOPS = []
ITERABLES = [
    "range(len(a))",
    "range(len(a) - 1, 0, -3)",
    "range(1, 500, len(a))",
    "reversed(range(2, len(a), 2))",
    "a",
    "a[::-2]",
    "reversed(a)",
    "a.reshape(-1, 2)",
    "enumerate(a)",
    "enumerate(reversed(a), start=len(a))",
    "zip(a, range(70))",
    "zip(a, a[::-1], strict=True)",
    "enumerate(zip(a[1:], reversed(a), range(5, 900, 3)))",
]


def loop(function):
    LOOPS.append(function)
    return function


@loop
def while_with_break_and_continue(a):
    i, total = 0, 0.0
    while True:
        i += 1
        if i >= len(a):
            break
        if a[i] < 0:
            continue
        total += a[i]
    return i, total


@loop
def else_clauses(a):
    for i in range(len(a)):
        if a[i] > 8:
            break
    else:
        i = -1
    while i > 0:
        i -= 2
        if a[i] < -4:
            break
    else:
        a[0] = 0
    return i


@loop
def early_return_from_a_nest(a):
    for i in range(len(a)):
        for j in range(i):
            if a[i] + a[j] == 11:
                return i, j
    return None


@loop
def conditions(a):
    count = 0
    for x in a:
        count += 2 if (x > 0 and x != 4) or not x > -3 else -1
        count += 1 < x <= 4
    return count


def position_of(a, wanted):
    for i, x in enumerate(a):
        if x == wanted:
            return i
    return -1


@loop
def loop_in_an_inlined_call(a):
    total = 0
    for wanted in range(7):
        total += position_of(a, wanted)
    return total


@loop
def insertion_sort(a):
    for i in range(1, len(a)):
        j = i
        while j > 0 and a[j - 1] > a[j]:
            a[j - 1], a[j] = a[j], a[j - 1]
            j -= 1


@loop
def swapped_buffers(a):
    b = a.copy()
    for _ in range(101):
        b[1:-1] = 0.5 * (a[2:] + a[:-2])
        a, b = b, a
    return a, b


@loop
def overlapping_slices(a):
    for i in range(1, len(a)):
        a[i:] += a[:-i] * 0.5


@loop
def products_of_growing_slices(a):
    out = np.zeros(len(a))
    for i in range(len(a)):
        out[i] = np.dot(a[:i], a[len(a) - i :]) + a[:i] @ a[:i] + a[i:].max()
    return out


@loop
def tiny_arrays(a):
    state = a[:3]
    for _ in range(100):
        x, y, z = state
        state = state + 0.001 * np.array([y - x, x * (2 - z), x * y - z])
    return state


@loop
def neighbours_from_tuples(a):
    total, offsets = 0.0, (-1, 0, 1)
    for i in range(1, len(a) - 1):
        for offset, weight in ((-1, 0.25), (1, 0.75)):
            total += weight * a[i + offset]
        total += a[i + offsets[i % 3]]
    return total


@loop
def closure_updated_in_a_loop(a):
    total = 0.0

    def add(x):
        nonlocal total
        total += x

    for x in a:
        add(x)
    return total


@loop
def temporary_list_and_tuple(a):
    best = (0, a[0])
    for i in range(len(a) - 1):
        pair = [a[i], a[i + 1]]
        if max(pair) > best[1]:
            best = (i, max(pair))
    return best


@loop
def comprehension_in_a_loop(a):
    total = 0.0
    for i in range(len(a) - 2):
        low, middle, high = [a[i + k] * 2 for k in range(3)]
        total += low - middle * high
    return total


@loop
def scalar_that_becomes_an_array(a):
    total = 0
    for i in range(len(a)):
        total = total + a * i
    return total


@loop
def array_whose_dtype_changes(a):
    factor = 0.1
    for x in a:
        if x > 8:
            factor = x / 7
        scaled = a.astype(np.float32) * factor
        a[0] += scaled[1]
    return factor, scaled


@loop
def list_of_fixed_length(a):
    counts = [0, 0]
    for x in a:
        if x > 0:
            counts[0] += 1
        else:
            counts[1] += 1
    return counts


@loop
def list_indexed_by_data(a):
    counts = [0] * 3
    for x in a:
        counts[int(x) % 3] += 1
    return counts


@loop
def many_branches_in_a_row(a):
    flags, sign = 0, "none"
    for x in a:
        if x > 1:
            flags ^= 1
        if x > 2:
            flags ^= 2
        elif x < -2:
            sign = "negative"
        if sign == "negative":
            flags += 4
    return flags, sign


@loop
def body_in_a_try_block(a):
    total = 0.0
    for i in range(len(a) + 1):
        try:
            total += a[i]
        except IndexError:
            total = -total
        finally:
            total += 1
    return total


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("function", LOOPS)
def test_loop_compiles_whole(function, backend):
    check_compiled(function, VECTOR, backend=backend)
    calls = [(VECTOR,), (np.tile(VECTOR, 9)[::-1],), (np.arange(5.0),)]
    check_calls(function, calls, backend=backend)


def looping_over(iterable, interruption):
    is_compound = any(word in iterable for word in ("zip", "enumerate", "reshape"))
    source = f"""def f(a):
        count, seen, item = 0, np.zeros(200), None
        for item in {iterable}:
            count += 1
            if count % 7 == 3:
                {interruption}
            seen[count] = item{"[0]" * is_compound}
        return count, item, seen"""
    exec(source, names := {"np": np, "graph_break": graph_break})
    return names["f"]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("iterable", ITERABLES)
def test_iterable(iterable, backend):
    function = looping_over(iterable, "pass")
    check_compiled(function, np.arange(80.0), backend=backend)
    check_calls(
        function, [(np.arange(float(n)),) for n in (0, 2, 8)], native=False, backend=backend
    )


@pytest.mark.parametrize("iterable", ITERABLES)
def test_iterable_is_entered_again_after_a_break(iterable):
    function, values = looping_over(iterable, "graph_break()"), np.arange(80.0)
    report = report_of(function, values)
    assert {item.reason for item in report.breaks} == {"graph_break asks for Python"}
    assert len(report.graphs) <= 4
    jitted = check_calls(function, [(values,), (values[:30].copy(),), (values[:6].copy(),)])
    before = stats().native_calls
    count, *_ = jitted(values)
    assert stats().native_calls - before >= count // 7


@pytest.mark.parametrize(
    "iterable",
    [
        "[a[0], a[1], a[2], a[3]]",
        "reversed([a[0], 1.0, 2, a[3]])",
        "enumerate([a[0], a[1], a[2], a[3]])",
        "zip((a[0], a[1], a[2], a[3]), a)",
    ],
)
def test_an_unrolled_loop_goes_on_from_its_place_after_a_break(iterable):
    check(looping_over(iterable, "a += 1; graph_break()"), VECTOR)


@pytest.mark.parametrize("backend", BACKENDS)
def test_builtins_over_a_long_array_do_not_break_the_loop(backend):
    def settle(a):
        while max(abs(a)) > 1 and any(a > 0):
            a = a / 2 - sum(a) / 1000
        return a

    check_compiled(settle, np.arange(100.0), host_ops=None, backend=backend)


def test_a_strict_zip_of_unequal_lengths_raises_at_its_end():
    def add(a, b):
        for i, x in zip(range(len(a)), b, strict=True):
            a[i] += x

    check_calls(add, [(VECTOR, VECTOR + 1), (VECTOR, VECTOR[:5] + 1)])


def test_an_iterator_that_others_can_see_is_advanced_for_real():
    def skip(a):
        items, total = iter(range(20)), 0.0
        for i, x in zip(items, a, strict=False):
            total += i * x
        return total, next(items)

    check(skip, VECTOR, native=False)


def test_a_variable_is_unbound_after_a_loop_with_no_passes():
    def last(a, n):
        for i in range(n):
            x = a[i]
        return x

    check_calls(last, [(VECTOR, 3), (VECTOR, 4), (VECTOR, 0)])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("use", ["b[1:].sum()", "b[1]", "np.exp(b).max()", "b[k][()]", "m[k][0]"])
@pytest.mark.parametrize("test", ["", "if b is None: break", "if b is None: continue"])
def test_an_array_that_may_be_missing_is_not_read_early(test, use, backend):
    source = f"""def f(a, n, k):
        total, b, m = 0.0, None, a.reshape(2, 4)
        if a[0] > 0:
            b = np.floor(a * 0)
        for i in range(n):
            {test}
            total += {use}
        return total"""
    exec(source, names := {"np": np})
    calls = [(VECTOR, 2, 0), (VECTOR, 3, 1), (-VECTOR, 0, 99), (-VECTOR, 3, 99), (VECTOR, 0, 99)]
    check_calls(names["f"], calls, backend=backend)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("use", ["b[1:].sum()", "b[1]", "np.exp(b).max()"])
def test_an_array_that_may_be_unbound_is_not_read_early(use, backend):
    source = f"""def f(a, n):
        total = 0.0
        if a[0] > 0:
            b = np.floor(a * 0)
        for i in range(n):
            total += {use}
        return total"""
    exec(source, names := {"np": np})
    calls = [(VECTOR, 2), (VECTOR, 3), (-VECTOR, 0), (-VECTOR, 3)]
    check_calls(names["f"], calls, backend=backend)


def test_a_list_may_change_while_a_loop_runs_over_it():
    def changing(a):
        grown, emptied = [1, 2], [1, 2, 3]
        for x in grown:
            a += x
            if len(grown) < 5:
                grown.append(x)
        for x in reversed(emptied):
            a += x
            emptied *= 0
        return grown, emptied

    check_compiled(changing, VECTOR)


def relax(a, steps):
    for _ in range(steps):
        for i in range(1, len(a)):
            a[i] = 0.5 * (a[i] + a[i - 1])


def test_capture_does_not_depend_on_the_trip_count():
    reports = [explain(relax, np.ones(n), n) for n in (3000, 6000)]
    assert len({len(list(graph.walk())) for report in reports for graph in report.graphs}) == 1
    jitted, before = pijit(relax), stats()
    for steps in range(3, 30):
        jitted(np.ones(50), steps)
    assert stats().captures - before.captures == 2
    assert stats().native_calls - before.native_calls == 27


def test_capture_grows_gently_with_the_depth_of_a_nest(monkeypatch):
    depth, traces, trace_body = 8, [], LoopTracer.body
    monkeypatch.setattr(LoopTracer, "body", lambda *a: traces.append(1) or trace_body(*a))
    headers = "".join(f"{' ' * k} for i{k} in range(len(a)):\n" for k in range(depth))
    body = f"{' ' * depth} x = a[i0 - i7] * 2; total += x\n"
    exec(f"def f(a):\n total = 0\n{headers}{body} return total", names := {})
    assert not report_of(names["f"], VECTOR[:2], backend="numpy").breaks
    assert len(traces) <= depth**2


def churn(a, steps):
    for step in range(steps):
        a = np.sort(a) * 0.5 if step % 1000 == 0 else a[::-1] * 0.5 + a.max() / 2
    return a


def test_memory_is_flat_over_many_passes():
    jitted, values, peaks = pijit(churn), np.ones(100), []
    jitted(values, 2), jitted(values, 3)
    for steps in (2000, 200_000):
        tracemalloc.start()
        jitted(values, steps)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 20_000


def leaves_in_every_way(a, marker, index):
    for i in range(300):
        view = a[i % 4 :]
        view += 0.5
        if i % 100 == 0:
            graph_break()
    return view, marker, a[index]


@pytest.mark.parametrize("backend", BACKENDS)
def test_reference_counts_are_flat(backend):
    jitted, values, marker = pijit(leaves_in_every_way, backend=backend), np.ones(8), object()

    def counts(calls):
        for _ in range(calls):
            jitted(values, marker, 1)
            with pytest.raises(IndexError):
                jitted(values, marker, 50)
        gc.collect()
        # The type cache keeps up to 4,096 attribute names, which NumPy makes anew.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        return [
            sys.getrefcount(x) for x in (values, marker, values.dtype)
        ], sys.getallocatedblocks()

    (before, blocks_before), (after, blocks_after) = counts(25), counts(20)
    assert before == after
    assert blocks_after - blocks_before < 40
