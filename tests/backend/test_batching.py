"""Loops that become array operations with one more axis, and lists that become arrays."""

import signal

import numpy as np
import pytest

from pijit import pijit, stats
from pijit.backend.exits import Cause, Settings
from pijit.backend.passes.batching import loops
from tests.backend.test_ir import check as check_text
from tests.generator import row_loops
from tests.support import check, check_calls, report_of

NUMBERS = np.arange(2500.0).reshape(50, 50) % 11
TALL = np.tile(NUMBERS, (6, 1))  # too long for capture to unroll a loop over it


ROW_SUMS = """
        graph (%a: f64[20, 3], %q: f64[3]):
          checkpoint {number=0}
          %out: f64[20] = empty
          for @0 20 (%i: i64):
            checkpoint %out, %i {number=1}
            %row: f64[3] = view %a, %i, 0 {axes=((None, 1), (0, 1))}
            %d: f64[3] = subtract %row, %q {errors='warn'}
            %s: f64 = sum %d {axes=(0,), errors='warn'}
            store %out, %s, %i
            jump @0
          exit %out {number=2}
        """


def test_a_loop_over_rows_gains_an_axis():
    check_text(
        "batch",
        ROW_SUMS,
        """
        graph (%0: f64[20, 3], %1: f64[3]):
          checkpoint {number=0}
          %2: f64[20] = empty
          %3: f64[3, 20]<1 0 dense> = view %0, 0, 0 {axes=((1, 1), (0, 1))}
          %4: f64[3, 1] = view %1, 0 {axes=((0, 1),)}
          %5: f64[3, 20]<1 0 dense> = subtract %3, %4 {errors='check'}
          %6: f64[20] = sum %5 {axes=(0,), errors='check'}
          %7: f64[20] = view %2, 0 {axes=((0, 1),)}
          assign %7, %6
          exit %2 {number=2}
        """,
        on=[[NUMBERS[:20, :3].copy(), np.ones(3)]],
    )


def test_a_loop_of_unknown_length_becomes_chunks_with_its_checkpoint_and_poll():
    check_text(
        "batch",
        """
        graph (%act: object, %a: i64[%n, 4], %out: i64[%n]):
          checkpoint {number=0}
          for @0 %n (%i: i64):
            checkpoint %i {number=1}
            poll %act
            %row: i64[4] = view %a, %i, 0 {axes=((None, 1), (0, 1))}
            %s: i64 = max %row {axes=(0,)}
            store %out, %s, %i
            jump @0
          exit {number=2}
        """,
        """
        graph (%0: object, %1: i64[%2, 4], %3: i64[%2]):
          checkpoint {number=0}
          %4: i64 = subtract %2, 1
          %5: i64 = floor_divide %4, 65536
          %6: i64 = add %5, 1
          for @0 %6 (%7: i64):
            %8: i64 = multiply %7, 65536
            checkpoint %8 {number=1}
            poll %0
            %9: i64 = subtract %2, %8
            %10: i64 = minimum 65536, %9
            %11: i64[4, %10]<1 0 dense> = view %1, %8, 0 {axes=((1, 1), (0, 1))}
            %12: i64[%10] = max %11 {axes=(0,)}
            %13: i64[%10] = view %3, %8 {axes=((0, 1),)}
            assign %13, %12
            jump @0
          exit {number=2}
        """,
        on=[[None, np.arange(4 * n).reshape(n, 4) % 7, np.zeros(n, int)] for n in (0, 1, 70_000)],
    )


def test_products_with_each_row_become_one_of_matrices():
    check_text(
        "batch",
        """
        graph (%a: f64[20, 40], %b: f64[40, 50], %out: f64[20, 50]):
          checkpoint {number=0}
          for @0 20 (%i: i64):
            checkpoint %i {number=1}
            %row: f64[40, 1] = view %a, %i, 0 {axes=((None, 1), (0, 1))}
            %terms: f64[40, 50] = multiply %row, %b {errors='check'}
            %s: f64[50] = sum %terms {axes=(0,), errors='check', any_order=True}
            %to: f64[50] = view %out, %i, 0 {axes=((None, 1), (0, 1))}
            assign %to, %s
            jump @0
          exit {number=2}
        """,
        """
        graph (%0: f64[20, 40], %1: f64[40, 50], %2: f64[20, 50]):
          checkpoint {number=0}
          %3: f64[20, 40] = view %0, 0, 0 {axes=((0, 1), (1, 1))}
          %4: f64[40, 50] = view %1, 0, 0 {axes=((0, 1), (1, 1))}
          %5: f64[20, 50] = host %3, %4 {call='np.matmul(_0, _1)', native='loop', ufunc='np.matmul', loop=13, core=((0, 1), (1, 2), (0, 2)), quiet=True, speculation='SILENT'}
          %6: f64[50, 20]<1 0 dense> = view %5, 0, 0 {axes=((1, 1), (0, 1))}
          %7: f64[50, 20]<1 0 dense> = add %6, 0.0:f64 {errors='check'}
          %8: f64[50, 20]<1 0 dense> = view %2, 0, 0 {axes=((1, 1), (0, 1))}
          %9: f64[50, 20]<1 0 dense> = copy %7
          assign %8, %9
          exit {number=2}
        """,  # noqa: E501
        on=[[NUMBERS[:20, :40].copy(), NUMBERS[:40].copy(), np.zeros((20, 50))]],
    )


def test_an_inner_total_becomes_a_sum_in_sequence_across_the_outer_loop():
    check_text(
        "batch",
        """
        graph (%a: f64[30, 20], %out: f64[20]):
          checkpoint {number=0}
          for @0 20 (%j: i64):
            checkpoint %j {number=1}
            %total: f64 = for @1 30, 0.0:f64 (%i: i64, %s: f64):
              %x: f64 = load %a, %i, %j
              %t: f64 = add %s, %x {errors='warn'}
              jump @1 %t
            store %out, %total, %j
            jump @0
          exit {number=2}
        """,
        """
        graph (%0: f64[30, 20], %1: f64[20]):
          checkpoint {number=0}
          %2: f64[30, 20] = view %0, 0, 0 {axes=((0, 1), (1, 1))}
          %3: f64[20] = sum %2 {axes=(0,), order='sequential', errors='check'}
          %4: f64[20] = view %1, 0 {axes=((0, 1),)}
          assign %4, %3
          exit {number=2}
        """,
        on=[[NUMBERS[:30, :20] / 7, np.zeros(20)]],
    )


def test_a_list_that_is_only_stacked_is_never_made():
    check_text(
        "preallocate",
        """
        graph (%a: f64[20, 3]):
          checkpoint {number=0}
          %rows: object = host {call='runtime.list_of()', effect='read', native='direct'}
          for @0 20 (%i: i64):
            checkpoint %rows, %i {number=1}
            %row: f64[3] = view %a, %i, 0 {axes=((None, 1), (0, 1))}
            %r: f64[3] = sqrt %row {errors='warn'}
            host %rows, %r {call='list.append(_0, _1)', effect='append', native='direct'}
            jump @0
          checkpoint %rows {number=2}
          %out: f64[%n, %m] = host %rows {call='np.stack(_0)', effect='read', speculation='SILENT'}
          exit %out {number=3}
        """,
        """
        graph (%0: f64[20, 3]):
          checkpoint {number=0}
          %1: f64[20, 3] = empty
          for @0 20 (%2: i64):
            %3: f64[3] = view %0, %2, 0 {axes=((None, 1), (0, 1))}
            %4: f64[3] = sqrt %3 {errors='check'}
            %5: f64[3] = view %1, %2, 0 {axes=((None, 1), (0, 1))}
            assign %5, %4
            jump @0
          exit %1 {number=3}
        """,
    )


@pytest.mark.parametrize("cause", [Cause.FINITE, Cause.BATCHED])
def test_a_refuted_speculation_leaves_the_loop(cause):
    check_text("batch", ROW_SUMS, settings=Settings(verify=True, refuted=frozenset({cause})))


@pytest.fixture
def batched(monkeypatch):
    """The loops that the pass has replaced, whether or not that pays."""
    replaced, replace = [], loops._Batcher.replace

    def recording(self, builder, loop):
        results = replace(self, builder, loop)
        replaced.append(loop)
        return results

    monkeypatch.setattr(loops._Batcher, "replace", recording)
    monkeypatch.setattr(loops, "pays", lambda *loop: True)
    return replaced


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(loops, "_WHOLE", 64)
    monkeypatch.setattr(loops, "_CHUNK", 64)


def check_random_loop(seed, loop, is_exact, spoiled=None):
    function = row_loops.function(row_loops.source(seed, loop, is_exact))
    calls = [row_loops.arguments(seed, 40, is_exact, x) for x in (None, spoiled, spoiled)]
    check_calls(function, calls, exact=is_exact)


@pytest.mark.parametrize("is_exact", [False, True])
@pytest.mark.parametrize("number", range(len(row_loops.LOOPS)))
def test_random_loops_have_numpys_bits(number, is_exact, batched, request):
    """The seeds go on until one gives a loop that can be batched."""
    if (number + is_exact) % 2:
        request.getfixturevalue("small_chunks")
    for seed in range(10 * number, 10 * number + 10):
        check_random_loop(seed, row_loops.LOOPS[number], is_exact)
        if batched:
            break
    assert batched


@pytest.mark.parametrize("loop", row_loops.DEPENDENT, ids=lambda loop: loop[1])
def test_iterations_that_depend_on_each_other_stay_a_loop(loop, batched):
    check_random_loop(0, loop, is_exact=False)
    assert not batched


def normalize(a, k, out):
    for i in range(len(k)):
        out[i] += a[k[i]] / np.sqrt(a[i].sum())
    return i


def collect(a, k, out):
    scale = 1 / a[:, 0]
    return np.array([a[k[i]] / np.sqrt(a[i].sum()) for i in range(len(k))]), scale


@pytest.mark.parametrize("action", ["always", "error"])
@pytest.mark.parametrize("fault", ["zero", "negative", "index"])
@pytest.mark.parametrize("function", [normalize, collect])
def test_a_late_iteration_warns_or_raises_in_its_turn(
    function, fault, action, batched, small_chunks
):
    a, k = NUMBERS[:, :3] + 1, np.arange(50)[::-1].copy()
    if fault == "index":
        k[40] = 50
    else:
        a[[40, 45]] = 0 if fault == "zero" else -1
    check_calls(function, [(a, k, np.ones((50, 3)))] * 2, action=action)
    assert len(batched) in (1, 2)  # an index first refutes the speculation that it needs no wrap


def distances(p, q):
    return np.array([np.sqrt(((point - q) ** 2).sum(axis=1)) for point in p])


def test_a_long_loop_is_taken_in_chunks():
    rng = np.random.default_rng(0)
    report = report_of(distances, rng.random((5000, 3)), rng.random((400, 3)))
    graph = str(report.graphs[0])
    assert not report.host_ops
    assert "for @0 23 " in graph and "poll" in graph


def test_sizes_may_vary_and_be_zero(batched):
    rng = np.random.default_rng(0)
    sizes = [(30, 40), (50, 20), (1, 20), (0, 20), (3, 0), (2, 70_000), (40, 40)]
    calls = [(rng.random((m, 3)), rng.random((n, 3))) for m, n in sizes]
    check_calls(distances, calls, native=False)
    assert len(batched) > 1


def test_a_comprehension_goes_on_compiled_after_a_failure():
    before = stats().native_calls
    check_calls(lambda a: np.array([np.sqrt(row - 1) for row in a]), [[TALL]])
    assert stats().native_calls > before + 1


def test_a_poll_may_leave_from_among_the_items_of_a_list():
    def counted(state, p, q):
        state["calls"] += 1
        return np.array([np.exp(-((x - q) ** 2).sum(axis=1)).sum() for x in p])

    p, q = np.random.default_rng(0).random((2, 4000, 3))
    state, jitted = {"calls": 0}, pijit(counted)
    previous = signal.signal(signal.SIGUSR1, lambda *frame: None)  # so a loop with writes leaves
    try:
        results = [jitted(state, p, q) for _ in range(2)]
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert state == {"calls": 2}
    assert np.allclose(results[0], results[1])
    assert np.allclose(results[1][-50:], counted(state, p[-50:], q))


def products(a, b):
    return np.stack([row @ b for row in a])


@pytest.mark.parametrize("is_exact", [False, True])
def test_exact_mode_keeps_a_product_for_each_row(is_exact):
    a = np.random.default_rng(0).random((50, 50)) if is_exact else NUMBERS
    check(products, a, a.T.copy(), exact=is_exact)
    graph = str(report_of(products, a, a.T.copy(), exact=is_exact).graphs[0])
    assert ("for @" in graph) == is_exact
    assert "append" not in graph


@pytest.mark.parametrize(
    ("body", "is_batched"),
    [
        ("out[i] = a[i, :3].sum()", True),
        ("out[i] = a[:, i].max()", True),
        ("out[i] = a[i].sum()", False),
        ("for k in range(3): a[i, k] += 1", False),
    ],
)
def test_only_loops_that_leave_vectors_unfilled_are_batched(body, is_batched):
    function = row_loops.function(f"def f(a, out):\n for i in range(50):\n  {body}")
    graph = report_of(function, NUMBERS, np.zeros(50)).graphs[0]
    assert ("for @" not in str(graph)) == is_batched


def test_overlapping_arguments_stay_in_order(batched):
    a = NUMBERS[:, :3] + 1
    check(normalize, a[:-1], np.arange(49), a[1:])
    assert not batched


def test_a_total_that_does_not_start_from_zero_falls_back(batched):
    def row_totals(a):
        out = np.zeros(50)
        out[7] = 0.1
        for i in range(50):
            for j in range(50):
                out[i] += a[i, j]
        return out

    check(row_totals, NUMBERS / 7)
    assert batched


def kept(a):
    rows = [row * 2 for row in a]
    return np.array(rows), rows


def filtered(a):
    return np.array([row * 2 for row in a if row[0] > 3])


def changed_later(a):
    rows = []
    for row in a:
        rows.append(twice := row * 2)
        twice += 1
    return np.array(rows)


def with_an_effect(a):
    rows = []
    for row in a:
        row[0] = 1
        rows.append(row / row[1])
    return np.array(rows)


def in_another_order(a):
    return np.stack([(a[:4, :3] * row[0]).T for row in a])


@pytest.mark.parametrize(
    "function", [kept, filtered, changed_later, with_an_effect, in_another_order]
)
def test_a_list_that_could_be_told_from_an_array_stays(function):
    check(function, TALL)
    assert "append" in str(report_of(function, TALL + 1).graphs[0])


@pytest.mark.parametrize(
    "call",
    [
        "np.asarray([r.sum() for r in a])",
        "np.array([len(a) - i for i in range(len(a))])",
        "np.stack([np.outer(r[:3], r) for r in a], -1)",
        "np.vstack([r * 2 for r in a])",
        "np.vstack([np.outer(r[:3], r) for r in a])",
        "np.hstack([r[1:] for r in a])",
        "np.hstack([r.max() for r in a])",
        "np.column_stack([r > 3 for r in a])",
        "np.array([[r[0] * x for x in a[0]] for r in a], dtype=float)",
        "np.mean([r.sum() for r in a])",
    ],
)
def test_each_conversion_gives_numpys_array(call):
    function = eval(f"lambda a: {call}", {"np": np})
    check_calls(function, [[TALL[:n] + 1] for n in (300, 200, 1, 0)], native=False)
    report = report_of(function, TALL + 1)
    assert not (report.breaks or report.host_ops or "append" in str(report.graphs[0]))
