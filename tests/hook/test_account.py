"""What a decorated function spends on compiling is bounded, and a slow version is dropped."""

import types

import numpy as np
import pytest

from pijit import explain, pijit, stats
from pijit.hook import account, sessions, trials


@pytest.fixture
def clock(monkeypatch):
    """The account's, which stands still."""
    clock = types.SimpleNamespace(now=0.0, thread_time=float)
    clock.monotonic = lambda: clock.now
    monkeypatch.setattr(account, "clock", clock)
    monkeypatch.setattr(sessions, "_GRANT", 0.001)
    return clock


def is_native(function, *arguments):
    before = stats().native_calls
    assert np.array_equal(function(*arguments), function.__wrapped__(*arguments))
    return stats().native_calls > before


def test_a_version_waits_until_the_time_run_pays_for_it(clock):
    compiled, singles = pijit(lambda x: x * 2 + 1), np.ones(300, "f4")
    assert is_native(compiled, np.ones(300))
    assert not any(is_native(compiled, singles) for _ in range(5))
    assert is_native(compiled, np.ones(300))
    assert "more than the run so far pays for" in explain(compiled, singles).breaks[0].reason
    clock.now += 1.0
    assert any(is_native(compiled, singles) for _ in range(20))


def test_discarded_tracing_is_charged(clock):
    def settling(x, start):
        for _ in range(9):
            start = start + x[0]
        return start

    spent = []
    for start in (np.float64(0), 0):  # an int has the loop traced once more
        (compiled := pijit(settling))(np.ones(9), start)
        spent.append(compiled._lookup.session.account.spent)
    assert spent[1] > spent[0]


@pytest.mark.parametrize("is_slower", [False, True])
def test_a_version_that_is_slower_than_plain_code_is_dropped(is_slower, monkeypatch):
    """Each call is a whole stretch of the trial, and its time is made up."""
    for name in ("_LEAST_RUN", "_REST", "_RUNS_PER_REST"):
        monkeypatch.setattr(trials, name, 1)

    def tally(x, seen):
        for i in range(len(x)):
            seen.append(x[i] * 2)
        return x + 1

    compiled, x = pijit(tally), np.ones(300)
    site = compiled._lookup.session.entry_of(tally)
    for _ in range(12):
        site.call_time += 10**12 * (3 if site.is_resting != is_slower else 1)
        compiled(x, [1.0] * 99)
    assert site.trial.is_over and is_native(compiled, x, [1.0] * 99) != is_slower
    assert any("times as long as plain" in limit.reason for limit in site.limits) == is_slower
