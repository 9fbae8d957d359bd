"""Nothing that a program can ask shows that it is being sampled, and no trap makes it wait."""

import textwrap
import threading

import numpy as np
import pytest

from pijit import stats
from pijit.hook import locks
from tests.hot import regions_of, trapping
from tests.processes import run_python

PRELUDE = """
import os, sys, time
from unittest import mock
import numpy as np
from pijit.autojit import planner

planner._BUSY_TICK = planner._IDLE_TICK = 0.0005
planner._HOT = planner._WARM = float("inf")
ticks, sample = [], planner.Planner._sample
planner.Planner._sample = lambda self: ticks.append(None) or sample(self)

def sampled(count=30):
    import pijit.autojit
    pijit.autojit.start()
    del ticks[:]
    while len(ticks) < count:
        yield
    pijit.autojit.stop()
"""


def output_of(program):
    done = run_python("-W", "error", "-c", PRELUDE + textwrap.dedent(program), PIJIT_STRICT="1")
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_it_has_no_reference_to_the_programs_arrays():
    """With one, `resize` would fail."""
    program = """
        sys.setswitchinterval(1e-6)
        x, counts = np.ones(9), set()
        for _ in sampled(300):
            counts.add(sys.getrefcount(x))
        print(len(counts))
    """
    assert output_of(program) == ["1"]


def test_it_calls_no_mock():
    program = """
        waiting = sampled()
        next(waiting)
        with mock.patch("time.monotonic") as clock, mock.patch("os.environ") as variables:
            while len(ticks) < 20: pass
        print(clock.mock_calls, variables.mock_calls)
    """
    assert output_of(program) == ["[]", "[]"]


def test_a_profile_does_not_show_it():
    program = """
        import cProfile, pstats
        with cProfile.Profile() as profile:
            for _ in sampled(): pass
        print([name for _, _, name in pstats.Stats(profile).stats if name in ("_tick", "sampled")])
    """
    assert output_of(program) == ["['sampled']"]


def relax(x):
    for i in range(200):
        x = x * 0.5 + i
    return x


@pytest.mark.parametrize("region", [0, 1])
def test_a_trap_does_not_wait_for_a_thread_that_is_compiling(region):
    """That one may be in a signal handler, which joins the others."""
    results, is_trapped, before = [], threading.Event(), stats().native_calls
    worker = threading.Thread(
        target=lambda: is_trapped.wait() and results.append(relax(np.ones(9)))
    )
    worker.start()
    with trapping([regions_of(relax.__code__)[region]]) as planner:
        with locks.SITES:
            is_trapped.set()
            worker.join(20)
            assert not worker.is_alive() and stats().native_calls == before
        planner.set_traps()
        results += [relax(np.ones(9)) for _ in range(2)]
    assert np.array_equal(results[0], results[-1]) and stats().native_calls > before


def test_exits_may_be_counted_by_two_threads_at_once(monkeypatch):
    """The second comes by while the first is adding up the work."""
    with trapping([region := regions_of(relax.__code__)[1]]):
        record, others = region.site.record, [1]
    sites_in = record.sites_in

    def interrupted(header):
        if others:
            record.charge(header, others.pop())
        return sites_in(header)

    monkeypatch.setattr(record, "sites_in", interrupted)
    record.charge(None, 1000)
    assert record.exit_counts[None].exits == 1001
