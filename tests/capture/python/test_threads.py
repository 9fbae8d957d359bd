"""Other threads and signal handlers lose no write to compiled code, and it loses none to them."""

import contextlib
import signal
import sys
import threading
import types
import warnings

import numpy as np
import pytest

from pijit import explain, pijit, stats
from tests.capture.python.harness import check_whole, snippets


@pytest.fixture(autouse=True)
def compiled():
    before = stats().native_calls
    yield
    assert stats().native_calls > before


@pytest.fixture
def eager_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


@contextlib.contextmanager
def thread_running(function):
    """The function is called with an event that is set when the block ends."""
    thread = threading.Thread(target=function, args=(ended := threading.Event(),))
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def together(function, count=4):
    threads = [threading.Thread(target=function, args=(k,)) for k in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


class Slotted:
    __slots__ = ("calls",)


def after_a_kernel(tally, x):
    y = np.sqrt(x * x + 1.0)
    tally.calls += 1
    return y


def before_a_kernel(tally, x):
    tally.calls += 1
    return np.sqrt(x * x + 1.0)


def read_earlier_too(tally, x):
    y = np.sqrt(x * x + tally.calls).max()
    tally.calls += 1
    return y


def after_a_host_operation(tally, x):
    y = np.sort(x * 2)
    tally.calls += 1
    return y


def in_a_loop_after_a_kernel(tally, x):
    y = np.sqrt(x * x + 1.0)
    for i in range(len(x) // 4):
        if x[i] < 0 or i == 3:
            tally.calls += 1
    return y


@pytest.mark.parametrize(
    "function",
    [
        after_a_kernel,
        before_a_kernel,
        read_earlier_too,
        after_a_host_operation,
        in_a_loop_after_a_kernel,
    ],
)
@pytest.mark.parametrize(("size", "calls"), [(16, 3000), (200_000, 30)])
@pytest.mark.parametrize("cls", [types.SimpleNamespace, Slotted])
def test_a_shared_count_loses_nothing(function, size, calls, cls, eager_switches):
    tally, x, step = cls(), np.ones(size), pijit(function)
    tally.calls = 0
    step(tally, x)
    together(lambda k: [step(tally, x) is None for _ in range(calls)])
    assert tally.calls == 1 + 4 * calls


def test_a_count_in_a_long_scalar_loop_loses_nothing():
    tally = types.SimpleNamespace(calls=0)

    @pijit
    def count(x):
        for i in range(20_000_000):
            x[0] += i
            tally.calls += 1

    together(lambda k: count(np.zeros(1)))
    assert tally.calls == 80_000_000


@pytest.mark.parametrize("make", [lambda: [0.0] * 4, lambda: dict.fromkeys(range(4), 0.0)])
@pytest.mark.parametrize(("size", "calls"), [(16, 3000), (200_000, 30)])
def test_threads_add_to_their_own_items(make, size, calls, eager_switches):
    @pijit
    def step(totals, k, x):
        totals[k] += float(np.sqrt(x * x).max())

    totals, x = make(), np.ones(size)
    together(lambda k: [step(totals, k, x) for _ in range(calls)])
    assert [totals[k] for k in range(4)] == [calls] * 4


def test_threads_keep_each_others_entries():
    @pijit
    def work(groups, name, x):
        groups.setdefault("all", []).append(name)
        return np.sqrt(x * x + 1).sum()

    x = np.ones(2_000_000)
    for _ in range(5):
        groups = {}
        together(lambda k, groups=groups: work(groups, float(k), x))
        assert sorted(groups["all"]) == [0, 1, 2, 3]


def test_a_write_is_seen_during_the_work_after_it_and_the_answer_is_read():
    @pijit
    def run(job, x):
        job.state = "running"
        y = np.sort(x * 2)
        job.state = "done"
        return y[0], job.is_cancelled

    def cancel(ended):
        while not ended.is_set():
            job.is_cancelled |= job.state == "running"

    x = np.random.default_rng(0).random(4_000_000)
    job = types.SimpleNamespace(state="idle", is_cancelled=False)
    with thread_running(cancel):
        answers = [run(job, x)[1] for _ in range(3)]
    assert answers == [True] * 3


@pytest.mark.parametrize("size", [8, 20_000])
@pytest.mark.parametrize("work", [lambda x: x * 0.5 + 1, np.sort])
def test_a_handler_that_clears_a_count_sees_each_step_once(size, work):
    @pijit
    def run(progress, x, steps):
        for _ in range(steps):
            x[:] = work(x)
            progress.done += 1

    def report(number, frame):
        reported.append(progress.done)
        progress.done = 0

    progress, reported, x, total = types.SimpleNamespace(done=0), [], np.ones(size), 0
    earlier = signal.signal(signal.SIGALRM, report)
    signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
    try:
        while sum(map(bool, reported)) < 20:
            run(progress, x, steps := 4_000_000 // (size + 30))
            total += steps
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
    assert sum(reported) + progress.done == total


@pytest.mark.parametrize("size", [4, 100, 20_000])
def test_a_function_that_shows_warnings_sees_the_writes_before_them(size):
    def run(job, x):
        for step in range(3):
            job.step = step
            x = np.log(x - step) * 0 + 1
        return x

    def steps_seen(function):
        job, seen = types.SimpleNamespace(step=-1), []
        with warnings.catch_warnings(action="always"):
            warnings.showwarning = lambda *_, **__: seen.append(job.step)
            function(job, np.ones(size))
        return seen

    with warnings.catch_warnings(action="ignore"):
        (compiled := pijit(run))(types.SimpleNamespace(step=-1), np.ones(size))
    assert steps_seen(compiled) == steps_seen(run)


def test_a_scalar_loop_publishes_nothing_until_it_ends():
    tally = types.SimpleNamespace(calls=0)
    with thread_running(threading.Event.wait):
        (graph,) = explain(in_a_loop_after_a_kernel, tally, np.ones(20_000)).graphs
    (loop,) = (node for node in graph.walk() if node.name == "for")
    assert "runtime.put" in str(graph)
    assert not any(node.name == "host" for node in loop.body.walk())
    assert tally.calls == 1


PUBLISHED = """
m.total = 0
for i in range(n): m.total += x[i % 4]
y = np.sort(x); m.total *= 2
return m.total, y

for i in range(n):
    m.sorted = np.sort(x * i)
    for j in range(i):
        m.count = j if j % 3 else j / 2
        if j > 30: m.late = j; break
return m.count

m.spare = 1.0; y = np.sort(x); del m.spare
return hasattr(m, "spare"), y

before = m.vec; m.vec = Vec(1.0, 2.0); y = np.sort(x)
for i in range(n):
    if i == 2: m.vec = before
    if y[0] < 0 or i == 7: return m.vec.x
"""


@pytest.mark.parametrize("body", **snippets(PUBLISHED))
def test_published_writes_leave_the_same_state(body):
    with thread_running(threading.Event.wait):
        check_whole(body)
