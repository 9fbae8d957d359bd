"""How many captures a site needs when its inputs, or the code that it calls, keep changing."""

import enum
import itertools
import math
import random
from types import SimpleNamespace

import numpy as np
import pytest

from pijit import graph_break, pijit, stats
from tests.support import BACKENDS, check, check_calls, report_of

X = np.arange(1000.0)
DEFINITIONS = {
    "function": "def helper(x): return x * {}",
    "class": "class Scale:\n  def __call__(self, x): return x * {}\nhelper = Scale()",
}


def compiled_after_edits(definition, count):
    cell = {}
    exec("def caller(x): return helper(x) + 1", cell)
    caller = pijit(cell["caller"])
    for factor in range(2, 2 + count):
        exec(definition.format(factor), cell)
        before = stats().native_calls
        assert np.array_equal(caller(X), X * factor + 1)
        yield stats().native_calls > before


@pytest.mark.parametrize("kind", DEFINITIONS)
def test_an_edited_helper_leaves_its_caller_compiled(kind):
    assert all(compiled_after_edits(DEFINITIONS[kind], 12))


def test_code_that_is_generated_for_each_call_is_given_up(monkeypatch):
    monkeypatch.setattr("pijit.hook.sites._CLEARINGS", 1)
    monkeypatch.setattr("pijit.hook.sites._EDITING_PACE", float("inf"))
    assert list(compiled_after_edits(DEFINITIONS["function"], 18)) == [True] * 16 + [False] * 2


def captures_for(function, calls, **options):
    before = stats().captures
    check_calls(function, calls, exact=True, **options)
    return stats().captures - before


NUMBERS = [0, 0.5, 3, np.float64(2.5), np.int64(4), -0.0, 2**53 + 1, 1e300]


@pytest.mark.parametrize("backend", BACKENDS)
def test_parameters_that_start_at_zero_need_one_more_capture(backend):
    def model(x, closure, rate):
        return (1 - closure) * x + rate * x * x, closure * 2, rate

    calls = [(X, a, b) for a in (0, 0.5, 1) for b in (0, 0.002, 3)]
    assert captures_for(model, calls, backend=backend) == 2


@pytest.mark.parametrize(
    "line",
    [
        "x * k, k + 1, k / 2, k * 0.5, 2.5 - k, -k",
        "x[k < x[:1000] + 2.0**53], k == 2.0**53, k > 1.5",
        "x / 3, type(k), isinstance(k, float), [k, k], k if k else None",
        "x.astype(np.float32) * k, np.full(3, k)",
        "x.astype(int) + k, np.array([k, 1])",
        "x + 1, max(k, 1), abs(k), k // 2, k % 2",
    ],
)
def test_a_number_of_any_class_gives_what_it_gives_plainly(line):
    function = eval(f"lambda x, k: ({line})", {"np": np})
    assert captures_for(function, [(X, k) for k in NUMBERS]) <= 6


def test_an_int_past_64_bits_is_left_to_python():
    check_calls(lambda x, k: (x * 2, k + 1), [(X, 1), (X, 1.5), (X, 2**70)], native=False)


def test_array_operations_are_not_compiled_for_each_form():
    def bounded(x, k):
        return np.maximum(x * 2, k) + 1

    jitted = check_calls(bounded, [(X, 1), (X, 1.5)])
    before = stats().kernels_compiled + stats().cache_hits
    check_calls(bounded, [(X, 1), (X, 1.5)])
    assert stats().kernels_compiled + stats().cache_hits - before == 2
    assert np.array_equal(jitted(X, 7), bounded(X, 7))


def test_an_int_that_has_to_be_known_still_is():
    def folded(x, axis, scale):
        return (x.reshape(10, 100) * scale).sum(axis)

    assert captures_for(folded, [(X, 0, 0), (X, 0, 0.5), (X, 0, 2)]) == 2


def test_a_change_in_one_item_is_expected_of_the_others():
    def total(x, parts):
        return x * sum(part.area * part.count for part in parts)

    parts = [SimpleNamespace(area=1.0, count=1) for _ in range(5)]
    jitted, before = pijit(total), stats().captures
    for part in [SimpleNamespace(), *parts]:
        part.area, part.count = np.float64(2.0), 2
        assert np.array_equal(jitted(X, parts), total(X, parts))
    assert stats().captures - before == 2


def test_integers_that_change_in_turn_need_no_version_each():
    calls = [(X, *([2] * k), *([1] * (5 - k))) for k in range(6)]
    assert captures_for(lambda x, a, b, c, d, e: x * (a + b + c + d + e), calls) == 3


def test_a_key_that_keeps_changing_needs_no_version_each():
    def record(results, key, x):
        results[key] = x * key

    jitted, results, before = pijit(record), {"none": X}, stats().captures
    for key in range(10):
        jitted(results, key, X)
    assert stats().captures - before <= 3
    assert all(np.array_equal(results[key], X * key) for key in range(10))


MIXED = [
    0,
    3,
    -2.5,
    0.0,
    -0.0,
    2**31,
    2**53 + 1,
    2.0**53,
    2**62,
    1e308,
    np.int64(7),
    np.float64(1.5),
]


@pytest.mark.parametrize(
    "line",
    [
        "a + b",
        "a - b",
        "a * b",
        "a / b",
        "a < b",
        "a == b",
        "a**2 + 1",
        "math.hypot(a, b)",
        "2 - a",
    ],
)
def test_arithmetic_on_ints_or_floats(line):
    function = eval(f"lambda x, a, b: (x + 1, {line})", {"math": math})
    calls = [(X, a, b) for a in MIXED for b in MIXED]
    jitted = check_calls(function, calls, exact=True, native=False)
    before = stats()
    jitted(X, 3, 0.5), jitted(X, 0.5, 3), jitted(X, 2, 2)
    assert (stats().captures, stats().native_calls) == (before.captures, before.native_calls + 3)


def test_an_int_that_has_become_a_float_does_not_overflow():
    def grow(x, k):
        for _ in range(200):
            k = (k + 1) * 3
        return x * k

    jitted, before = check_calls(grow, [(X, -1.0), (X, np.float64(1)), (X, 0)]), stats()
    assert np.array_equal(jitted(X, 0.5), grow(X, 0.5))
    assert stats().native_calls == before.native_calls + 1


def test_a_maximum_of_zero_needs_no_second_capture_with_numpys_bits():
    assert captures_for(lambda x: (x * 2).max(), [(X,), (X * 0,), (X * 0,)]) == 1


@pytest.mark.parametrize(
    "statement",
    [
        "u[1:-1] = 0.5 * (u[:-2] + u[2:])",
        "u[1:-1, 1:-1] = 0.5 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, 2:])",
        "for n in range(len(u)): u[n, 2:-2] = 0.5 * (u[n, :-4] + u[n, 4:])",
        "row = u[int(u[0, 1])]; row[1:-1] = 0.5 * (row[:-2] + row[2:])",
    ],
)
def test_a_stencil_in_place_is_not_taken_to_be_disjoint(statement):
    names = {}
    exec(f"def smooth(u):\n    u *= u\n    {statement}", names)
    calls = [(np.arange(n * n, dtype=float).reshape(n, n),) for n in (40, 30, 5, 4)]
    assert captures_for(names["smooth"], calls, dynamic=True) == 1


def test_switches_that_toggle_need_no_version_each():
    def heat(relay, x):
        return x * ((2.0 if relay.on else 0.0) - relay.fan) + (relay.fault is True), relay.fan

    states = itertools.product([False, True], [np.False_, np.True_], [False, True])
    calls = [(SimpleNamespace(on=a, fan=b, fault=c), X) for a, b, c in states]
    assert captures_for(heat, calls + calls) <= 5
    assert captures_for(heat, [calls[0], calls[-1], *calls]) == 3


def test_a_loop_is_entered_with_any_truth_that_it_assigns():
    def flicker(x):
        is_on = False
        for i in range(6):
            x = x + is_on
            is_on = i % 2 == 0
            graph_break()
        return x

    entered = [guard for guard in report_of(flicker, X).guards if guard.startswith("is_on is")]
    assert "is_on is of type bool" in entered and "is_on is True" not in entered
    check(flicker, X)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_float_that_comes_and_goes(backend):
    def trade(book, x):
        held = book.entry
        book.entry = x[3] if held is None else None
        return x * (1.0 if held is None else held + 1), held

    entries = [1.5, None, np.float64(2.5), None, -0.0, 3.5]
    calls = [(SimpleNamespace(entry=entry), X) for entry in entries]
    assert captures_for(trade, calls, backend=backend) == 3  # the last for the float64
    check_calls(lambda book, x: x * (book.entry + 1), calls, native=False)


def test_pythons_gauss_needs_one_version():
    def step(source, x):
        return x + source.gauss(0.0, 1.0)

    jitted, ours, theirs, before = pijit(step), random.Random(1), random.Random(1), stats().captures
    assert all(np.array_equal(jitted(ours, X), step(theirs, X)) for _ in range(5))
    assert stats().captures == before + 1 and ours.getstate() == theirs.getstate()


def test_the_states_of_a_machine_need_no_version_each():
    Mode = enum.Enum("Mode", "IDLE HEAT COOL FAULT")

    def drive(machine, x):
        return x * (2 if machine.mode is Mode.HEAT else 3 if machine.mode == Mode.IDLE else 4)

    calls = [(SimpleNamespace(mode=mode), X) for mode in [*Mode, *Mode]]
    assert captures_for(drive, calls) == 2
