"""Writes that compiled code still owes, as other threads and signal handlers see them."""

import signal
import threading
import types

import numpy as np
import pytest

from pijit import pijit, stats

GIVE_UP = 10**10  # passes


def run(job, x):
    while not job.stop and job.passes < GIVE_UP:
        job.passes += 1
        x[0] = job.passes
        if x[1] < 0:
            job.stop = True


@pytest.fixture
def job():
    before = stats().native_calls
    yield types.SimpleNamespace(stop=False, passes=0)
    assert stats().native_calls > before


def test_a_thread_sees_progress_and_its_own_write_is_not_undone(job):
    worker = threading.Thread(target=pijit(run), args=(job, x := np.zeros(2)))
    worker.start()
    while job.passes < 1000:
        worker.join(0.001)
    job.stop = True
    worker.join()
    assert job.stop
    assert x[0] == job.passes < GIVE_UP


def test_a_signal_handler_sees_progress_and_stops_the_loop(job):
    def handler(number, frame):
        job.stop = job.passes >= 1000

    earlier = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    try:
        pijit(run)(job, x := np.zeros(2))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
    assert x[0] == job.passes < GIVE_UP
