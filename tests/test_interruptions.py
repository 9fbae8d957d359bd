"""Ctrl-C, and whatever else a signal handler raises, reaches the program whenever it comes."""

import signal

import numpy as np
import pytest

from pijit import pijit


class Alarm(Exception):
    pass


@pytest.fixture
def alarm():
    def handler(number, frame):
        raise Alarm

    previous = signal.signal(signal.SIGALRM, handler)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)


def test_on_the_reference_target_it_passes_no_except_clause(alarm):
    def counting(a, count):
        try:
            for _ in range(count):
                a[0] += 1
                a[1] += 1
        except Alarm:
            return "caught"
        return "finished"

    compiled, a = pijit(counting, backend="numpy", dynamic=True), np.zeros(2)
    assert compiled(a, 1000) == "finished" and compiled._lookup.session.work()
    for _ in range(5):
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        assert compiled(a, 10**12) == "caught"
    assert a[0] == a[1] > 1000
