"""Running loops are taken from their frames and handed back, with nothing else changed."""

import contextlib
import sys
import textwrap
import traceback
import types
import weakref

import numpy as np
import pytest

from pijit import pijit, stats
from pijit.autojit import hot_sites
from pijit.hook import _hook, trials
from tests.hot import regions_of, trapping
from tests.support import mismatches, outcome

X = np.linspace(0, 1, 50)


@contextlib.contextmanager
def hot(code, loop, in_helper=False):
    """One of the code's loops, or for None its entry, is trapped, and has to run natively."""
    region, before = regions_of(code)[0 if loop is None else 1 + loop], stats().native_calls
    with trapping([region], in_helper=in_helper):
        yield region.site
    assert stats().native_calls > before


def check_borrowed(function, *arguments, loop=0, in_helper=False):
    want = outcome(function, arguments)
    with hot(function.__code__, loop, in_helper):
        got = outcome(function, arguments)
    assert not mismatches(want, got)
    return want.result, got.result


def counted(x):
    total = 0
    for i in range(len(x)):
        total += x[i] * i
    return total, i


def until(x):
    n = 0
    while x[0] < 100:
        x = x * 1.1 + 0.1
        n += 1
    return x, n


def forever(x):
    while True:
        x += 1
        if x[0] > 20:
            return x


def with_break_and_else(x):
    found = []
    for limit in np.linspace(0.1, 1.5, 9):
        for i, value in enumerate(x):  # noqa: B007
            if value > limit:
                break
        else:
            i = -1
        found.append(i)
    return found


def with_cells(x):
    total = 0.0
    for value in x:
        total += value
    return (lambda: total + x[1])()


def in_blocks(x):
    log = []
    for name in "ab":
        with contextlib.suppress(IndexError):
            try:
                for i in range(99):
                    x[i] += i
            finally:
                log.append((name, i))
    return log


def with_breaks(x):
    log = []
    for i in range(30):
        x = x * 1.01 + i
        if i % 7 == 0:
            log.append(repr(x[3]))
    return log, x


def always_breaking(x):
    for value in x:
        sys.stdout.flush()
        x[0] += value


def recovering(x):
    total = 0
    for i in range(-20, 20):
        try:
            total += 100 // i
        except ZeroDivisionError:
            continue
    return total


def returning_from_a_handler(x):
    try:
        for i in range(99):
            x[i] *= 2
    except IndexError as error:
        return str(error), i


def on_one_line(x):
    total = 0.0
    for i in range(50): total += x[i]  # noqa: E701  # fmt: skip
    return total


def looking_around(x):
    for i in range(20):
        x = x * 2
        if i == 15:
            names = sorted(locals()), [sys._getframe(k).f_code.co_name for k in (0, 1)]
    return names


CASES = [(counted, 0), (until, 0), (forever, 0), (with_break_and_else, 0), (with_break_and_else, 1)]
CASES += [(with_cells, 0), (in_blocks, 1), (with_breaks, 0), (recovering, 0)]
CASES += [(returning_from_a_handler, 0), (on_one_line, 0), (looking_around, 0)]


@pytest.mark.parametrize("in_helper", [False, True])
@pytest.mark.parametrize(("function", "loop"), CASES)
def test_a_borrowed_loop_gives_the_same_answers(function, loop, in_helper):
    check_borrowed(function, X, loop=loop, in_helper=in_helper)


def test_an_exception_leaves_with_its_own_traceback():
    def read(x, i):
        return x[i]

    def work(x, log):
        try:
            for i in range(99):
                x[0] += read(x, i)
        finally:
            log.append(i)

    want, got = check_borrowed(work, X, [])
    assert traceback.format_exception(got) == traceback.format_exception(want)


def test_the_real_frame_goes_on_after_the_loop_and_keeps_nothing_longer():
    def work(x):
        frame, x = sys._getframe(), x + 1
        first = weakref.ref(x)
        for _ in range(20):
            x = x * 2
        return first() is None, frame is sys._getframe(), frame.f_code is work.__code__

    assert check_borrowed(work, X)[1] == (True, True, True)


def test_a_loop_far_into_a_long_function():
    names = {}
    lines = "".join(f"  y = x[{k % 50}] + {k}.5\n" for k in range(40))
    exec(f"def work(x):\n for i in range(9):\n{lines}  x[i] = y\n return x", names)
    check_borrowed(names["work"], X)


def test_a_loop_at_module_level():
    source = """
        import numpy as np
        x, total = np.ones(50), 0
        for step in range(40):
            y = x * 1.5 + step
            x = y - 1
            total += step
        after = sorted(globals())
    """
    code, want, got = compile(textwrap.dedent(source), "script", "exec"), {}, {}
    exec(code, want)
    with hot(code, 0):
        exec(code, got)
    assert all(np.array_equal(got[name], want[name]) for name in ("x", "y", "total", "after"))


def test_a_loop_with_its_own_namespace_is_left_alone():
    code = compile("for i in range(40):\n x[i] += k", "script", "exec")
    x = np.zeros(40)
    with hot(code, 0):
        exec(code, {"x": x, "k": 1.0})
        exec(code, {"x": x, "k": 1.0}, {"k": 5.0})
    assert set(x) == {6.0}


def test_a_trapped_function_is_compiled_whoever_calls_it():
    def rate(t, y):
        return -y * t + 1

    want = [rate(t, X) for t in range(5)]
    with hot(rate.__code__, None) as site:
        got = list(map(rate, range(5), [X] * 5))
    assert len(site.versions) == 1  # the draft that took `t` for a constant was not compiled
    assert np.array_equal(want, got)


def test_a_loop_that_cannot_pay_is_given_up_before_it_is_compiled():
    region, before = regions_of(always_breaking.__code__)[1], stats()
    with trapping([region], period=1e-6):
        always_breaking(X)
    assert region.is_spent and "too brief" in region.site.limits[-1].reason
    assert stats().captures == before.captures + 1 and stats().native_calls == before.native_calls


def test_the_trap_is_invisible_and_yields_to_a_debugger():
    seen, earlier = [], sys.gettrace()
    with hot(counted.__code__, 0):
        counted(X)
        assert sys.gettrace() is earlier
        before = stats().native_calls
        sys.settrace(lambda *event: seen.append(event))
        counted(X)
        sys.settrace(earlier)
        assert seen and stats().native_calls == before


@pytest.mark.parametrize(
    ("costs", "slowdown"), [([3, 3, 3], 3), ([3, 3, 1], None), ([0.5], None), ([1], None)]
)
def test_a_function_is_condemned_by_three_bad_results_in_a_row(costs, slowdown):
    site, plain_call = _hook.Site(), 10_000_000
    trial = trials.CallTrial(site, 0)
    trial.advance()
    for cost in costs:
        assert not trial.is_over
        site.calls += 20
        site.call_time += int(20 * cost * plain_call)
        trial.advance()
        assert site.is_resting
        site.calls, site.call_time = site.calls + 1, site.call_time + plain_call
        trial.advance()
    assert (trial.is_over, site.is_resting, trial.slowdown) == (True, False, slowdown)


def test_calls_that_wait_for_their_version_do_not_condemn_another(monkeypatch):
    monkeypatch.setattr(trials, "_TOLERANCE", 0)
    monkeypatch.setattr(trials, "_CLEAR_GAIN", 10**9)
    monkeypatch.setattr(trials, "_REST", 1)
    with hot(counted.__code__, None) as site:
        counted(X), counted(X)
        site.is_urgent, site.helper.move = True, lambda *_: hot_sites.Move.WAIT
        for _ in range(200):
            _hook.catch_calls(((counted.__code__, site),))
            counted(X[:9])
    assert site.calls > 100 and not site.limits


def test_a_loop_that_turns_out_slower_goes_back_to_plain_code(monkeypatch):
    """No ratio is tolerated, and each look at the trial's clock ends a run or a rest."""
    hours = iter(range(0, 10**18, 3600 * 10**9))
    monkeypatch.setattr(trials, "clock", types.SimpleNamespace(monotonic_ns=hours.__next__))
    monkeypatch.setattr(trials, "_TOLERANCE", 0)

    def work(x):
        for i in range(1000):
            for _ in range(100):
                x = np.sqrt(x * x + i)
        return x

    x = np.ones(400)
    with hot(work.__code__, 0) as site:
        assert np.array_equal(work(x), pijit(work)(x))
    assert site.is_spent and "times as long as plain" in site.limits[0].reason


@pytest.mark.parametrize(
    ("costs", "slowdown"), [([3, 3, 3], 3), ([3, 3, 1, 3], None), ([0.1], None), ([1], None)]
)
def test_a_loop_is_timed_by_its_iterator(costs, slowdown, monkeypatch):
    clock = types.SimpleNamespace(now=0, monotonic_ns=lambda: clock.now)
    monkeypatch.setattr(trials, "clock", clock)
    trial, left = trials.LoopTrial(0.001), 10**9
    assert trial.admits(left)
    for cost in costs:
        while not trial.is_due():
            left, clock.now = left - 10, clock.now + int(cost * 10**7)
        assert trial.admits(left) == (cost < 0.5)
        while trial.is_resting:
            left, clock.now = left - 1, clock.now + 10**6
        assert trial.admits(left) != bool(trial.slowdown)
    assert trial.slowdown == slowdown


def test_a_loop_that_is_too_short_to_pay_for_its_loans_is_given_up():
    def brief(x):
        for i in range(2):
            x[i] += 1

    x = np.zeros(2)
    with hot(brief.__code__, 0) as site:
        for _ in range(600):
            brief(x)
    assert site.is_spent and "too often" in site.limits[0].reason and list(x) == [600, 600]


def scaled(x, items):
    return [x * item for item in items]


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="a comprehension has no frame")
def test_a_comprehension_is_borrowed_with_its_iterator():
    (code,) = (each for each in scaled.__code__.co_consts if isinstance(each, types.CodeType))
    items = [0.5 * i for i in range(99)]
    with hot(code, 0) as site:
        got = scaled(X, items)
    assert np.array_equal(got, scaled(X, items))
    assert [version.program is not None for version in site.versions] == [True]
    assert not any(site.record[i].plain_runs > 2 for i in site.record)

    running = iter(items)
    with trapping([regions_of(code)[1]]):
        assert np.array_equal(scaled(X, running), got) and not list(running)


def test_a_large_loop_is_put_off_until_its_time_pays_for_compiling_it(monkeypatch):
    monkeypatch.setattr(hot_sites, "_ALLOWANCE", 0)
    names = {}
    body = "        a = a * 0.5 + 1\n" * 700
    exec(f"def run(a):\n    for _ in range(6):\n{body}    return a", names)
    loop, before = regions_of(names["run"].__code__)[1], stats().native_calls
    with trapping([loop]):
        site = loop.site
        assert (names["run"](0.0), stats().native_calls) == (2, before)
    assert loop.is_spent and "too large" in loop.refusal and not site.versions
    loop.seconds = loop.refused_until
    assert not loop.is_spent
    with trapping([loop], seconds=loop.seconds):
        assert names["run"](0.0) == 2 and stats().native_calls > before
