"""Compiled loops hand over to CPython at any point, and take over again."""

import contextlib
import gc
import itertools
import signal
import sys
import threading
import traceback
import types
import warnings

import numpy as np
import pytest

from pijit import disable, explain, graph_break, pijit, stats
from pijit.hook import compiling
from pijit.hook.exits import Exits
from tests.compare import differences
from tests.support import BACKENDS, check, check_calls, check_compiled, report_of

FOR_EVER = 10**11  # passes; a test that is not let in takes minutes, and then fails
PATIENCE = 500  # short waits for compiled code to start

each_backend = pytest.mark.parametrize("backend", BACKENDS)


def add_row(grid, row, weight):
    total = 0.0
    for column in range(grid.shape[1]):
        total += grid[row, column]
        grid[row, column] = total * weight
    return total


def sweep(grid, rows, log):
    for repeat in range(2):
        for step, row in enumerate(rows):
            log[step] = repeat + 1
            weight = 1 / (step + 1)
            log[step] += add_row(grid, row, weight)


def frames_of_failure(function, *arguments):
    with pytest.raises(IndexError) as caught:
        function(*arguments)
    stack = list(traceback.walk_tb(caught.tb))[1:]
    frames = [(f.f_code.co_name, line, dict(sorted(f.f_locals.items()))) for f, line in stack]
    return caught.value, frames, traceback.format_tb(caught.tb)[1:], arguments


@each_backend
def test_an_index_error_in_pass_700_leaves_the_state_and_traceback_of_cpython(backend):
    def failure(function):
        rows = np.arange(1000) % 5
        rows[700] = 5
        return frames_of_failure(function, np.ones((5, 70)), rows, np.zeros(1000))

    assert not report_of(sweep, np.ones((5, 70)), np.arange(5), np.zeros(5)).breaks
    want, got = failure(sweep), failure(pijit(sweep, backend=backend))
    assert not differences(want, got, exact=True)


@each_backend
def test_a_handler_in_an_outer_frame_catches_and_the_loop_goes_on(backend):
    def guarded(grid, rows):
        failures = 0
        for row in rows:
            try:
                add_row(grid, row, 0.125)
            except IndexError:
                failures += 1
        return failures

    check_compiled(guarded, np.ones((5, 3)), np.arange(400) % 90 // 17, backend=backend)


@each_backend
def test_a_raise_statement_is_no_break(backend):
    def validated(values):
        for i in range(len(values)):
            if values[i] < 0:
                raise ValueError(f"item {i} is {values[i]}")
            values[i] **= 2

    check_compiled(validated, np.arange(9.0), backend=backend)
    check(validated, 5 - np.arange(9.0), backend=backend)


def report(step, u):
    if step % 100 == 0:
        print(f"step {step}: {u[1]:.6f}", u[2])


def diffuse(u, steps):
    for step in range(steps):
        u[1:-1] += 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2])
        if step % 100 == 0:
            print(step, u[1])


def diffuse_with_inlined_report(u, steps):
    for step in range(steps):
        u[1:-1] += 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2])
        report(step, u)


def diffuse_with_writes(u, steps):
    for step in range(steps):
        u[1:-1] += 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2])
        if step % 100 == 0:
            sys.stdout.write(f"{u[1]}\n")


@pytest.mark.parametrize(
    ("function", "entries"),
    [(diffuse, 1), (diffuse_with_inlined_report, 1), (diffuse_with_writes, 300)],
)
def test_output_every_100_steps_leaves_the_rest_native(function, entries, capsys):
    function(want := np.arange(50.0) ** 2, 30_000)
    printed, jitted, before = capsys.readouterr().out, pijit(function), stats()
    jitted(got := np.arange(50.0) ** 2, 30_000)
    assert capsys.readouterr().out == printed
    assert not differences(want, got, exact=True)
    assert entries <= stats().native_calls - before.native_calls <= 3 * entries
    assert stats().captures - before.captures <= 8


@each_backend
def test_a_host_operation_in_every_pass_keeps_the_loop_native(backend):
    def shuffle(a):
        for _ in range(500):
            a = np.sort(a * 1.5 % 7) + np.random.random()
        return a

    check_compiled(shuffle, np.arange(40.0), host_ops=None, backend=backend)


@each_backend
def test_a_host_operation_that_raises_is_not_run_twice(backend):
    def draw(scales, out):
        try:
            for i, scale in enumerate(scales):
                out[i] = np.random.normal(0.0, scale)
        finally:
            out[-1] = np.random.random()

    check(draw, np.array([1.0, 2.0, -1.0, 3.0]), np.zeros(5), backend=backend)


@disable
def opaque(value):
    return value


def test_a_storm_of_breaks_backs_off_to_plain_code():
    def stormy(a):
        total = 0.0
        for i in range(20_000):
            total += opaque(a[i % 4]) * 2
        for i in range(100):
            total -= a[i % 4]
        return total

    before = stats().native_calls
    jitted = check(stormy, np.arange(4.0))
    assert stats().native_calls - before < 1000
    assert any("too often" in item.reason for item in explain(jitted, np.arange(4.0)).breaks)


def test_a_repeated_break_seldom_runs_the_python_that_plans_it(monkeypatch):
    def scaled(a, factor):
        def inner(b):
            return opaque(b * factor) + 1

        for _ in range(20):
            a = a * 0.5 + 1
        return inner(a)

    planned, leave = [], Exits.leave
    monkeypatch.setattr(Exits, "leave", lambda *given: planned.append(1) or leave(*given))
    jitted, a = pijit(scaled), np.ones(8)
    assert all((jitted(a, k / 2) == scaled(a, k / 2)).all() for k in range(500))
    assert 0 < len(planned) < 50


def test_a_storm_of_failures_backs_off_to_plain_code():
    def stormy(a):
        failures = 0
        for i in range(20_000):
            try:
                a[i] += 1
            except IndexError:
                failures += 1
        return failures

    before = stats().native_calls
    check(stormy, np.arange(4.0), native=False)
    assert 0 < stats().native_calls - before < 1000


def test_a_storm_in_an_outer_loop_spares_an_inner_loop_that_pays():
    def nested(a):
        total = 0.0
        for step in range(600):
            total += opaque(step)
            for i in range(len(a)):
                total += a[i]
        return total

    jitted, before = pijit(nested), stats().native_calls
    assert jitted(np.ones(500)) == nested(np.ones(500))
    assert stats().native_calls - before >= 600


@each_backend
def test_cells_and_views_keep_their_identity_across_exits(backend):
    def counted(a):
        count = 0

        def bump():
            nonlocal count
            count += 1

        head = same = a[:4]
        for i in range(50):
            head += 1
            bump()
            if i % 20 == 0:
                opaque(bump)()
        return count, head is same, head.base is a

    check(counted, np.zeros(9), backend=backend)


@pytest.mark.parametrize("size", [3, 37, 120])
def test_a_small_temporary_survives_a_failed_check(size):
    def scaled(a, out, count):
        kept = a * 2 + 1
        out[0] += 1
        out[1] += count * 2**40 * 2**40 > 0
        out += kept

    check_calls(scaled, [(np.arange(float(size)), np.zeros(size), k) for k in (0, 3, 4, 5)])


def test_a_callee_sees_the_frames_of_inlined_calls():
    @disable
    def peek():
        frames = sys._getframe(1), sys._getframe(2)
        return [(f.f_code.co_name, f.f_lineno, f.f_locals["i"]) for f in frames]

    def inner(a, i):
        a[i] += 1
        return peek() if i == 5 else None

    def outer(a):
        for i in range(len(a)):
            if seen := inner(a, i):
                return seen
        return None

    check(outer, np.zeros(9))


def test_exits_do_not_grow_the_stack():
    @disable
    def depth():
        return len(traceback.extract_stack())

    def depths(a):
        for i in range(len(a)):
            a[i] = depth()
        return a - a[0]

    assert not pijit(depths)(np.zeros(50)).any()


@each_backend
def test_a_warning_in_one_pass_names_its_line(backend):
    def reciprocals(a):
        for i in range(len(a)):
            a[i] = 1 / a[i]

    for action in ("always", "error"):
        check(reciprocals, np.arange(-50.0, 50), action=action, backend=backend)


# Signals and threads

running = True
control = types.SimpleNamespace(running=True)


def until_global(a):
    passes = 0
    while running and passes < FOR_EVER:
        passes += 1
        a[0] += 1
    return passes


def until_attribute(a):
    for passes in range(FOR_EVER):
        if not control.running:
            return passes
        a[0] += 1
    return FOR_EVER


def until_element(a):
    passes = 0
    while a[1] == 0 and passes < FOR_EVER:
        passes += 1
    a[0] = passes
    return passes


def until_attribute_in_a_nest(a):
    for passes in range(FOR_EVER):
        for _ in range(10):
            a[:1] += 0.5
        a[0] -= 4
        if not control.running:
            return passes + 1
    return FOR_EVER


@pytest.fixture
def stop(monkeypatch):
    def stop(a):
        monkeypatch.setitem(globals(), "running", False)
        monkeypatch.setattr(control, "running", False)
        a[1] = 1

    return stop


@contextlib.contextmanager
def once_compiled(action):
    """Run the action in a signal handler, the first time that one interrupts compiled code."""
    before, ticks = stats().native_calls, itertools.count()

    def handler(number, frame):
        if stats().native_calls > before or next(ticks) > PATIENCE:
            signal.setitimer(signal.ITIMER_REAL, 0)
            action()

    previous = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert stats().native_calls > before


WAITERS = [until_global, until_attribute, until_element, until_attribute_in_a_nest]


@pytest.mark.parametrize("function", WAITERS)
def test_a_loop_sees_what_a_signal_handler_changes(function, stop):
    a = np.zeros(2)
    with once_compiled(lambda: stop(a)):
        passes = pijit(function)(a)
    assert 0 < passes == a[0] < FOR_EVER


@pytest.mark.parametrize("function", WAITERS)
def test_a_loop_sees_what_another_thread_changes(function, stop):
    a, before, is_over = np.zeros(2), stats().native_calls, threading.Event()

    def wait_and_stop():
        for _ in range(PATIENCE):
            if stats().native_calls > before or is_over.wait(0.02):
                break
        stop(a)

    (thread := threading.Thread(target=wait_and_stop)).start()
    try:
        passes = pijit(function)(a)
    finally:
        is_over.set()
        thread.join()
    assert stats().native_calls > before
    assert 0 < passes == a[0] < FOR_EVER


def test_ctrl_c_is_raised_in_the_frame_of_the_loop():
    def interrupted(a):
        try:
            return until_global(a)
        except KeyboardInterrupt as error:
            frame = error.__traceback__.tb_next.tb_frame
            return frame.f_code.co_name, frame.f_locals["passes"]

    a = np.zeros(2)
    with once_compiled(lambda: signal.raise_signal(signal.SIGINT)):
        name, passes = pijit(interrupted)(a)
    assert name == "until_global"
    assert 0 < passes == a[0]


class Alarm(Exception):
    pass


@pytest.mark.parametrize("error", [KeyboardInterrupt, Alarm])
@pytest.mark.parametrize("period", [1, 300])
def test_a_signal_between_two_compiled_stretches_reaches_the_users_handler(period, error):
    a = np.zeros(30_000 // period)  # enough work to pay for each exit

    def pause(i):
        if i % period == 0:
            graph_break()

    def interrupted(a, count, delay):
        try:
            signal.setitimer(signal.ITIMER_REAL, delay)
            for i in range(count):
                a += 1
                pause(i)
        except error:
            return "caught"
        return "finished"

    def handler(number, frame):
        raise error

    gc.collect()  # Python drops what is raised in a finaliser, such as one of an earlier test's
    jitted, previous = pijit(interrupted), signal.signal(signal.SIGALRM, handler)
    try:
        assert {jitted(a, count, 0.0) for count in (700, 701)} == {"finished"}
        outcomes = {jitted(a, FOR_EVER, 2e-4 + k * 3e-6) for k in range(300)}
    except error:
        outcomes = {"escaped"}
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert outcomes == {"caught"}


def test_a_signal_handlers_exception_during_capture_is_not_taken_for_a_bug(monkeypatch):
    def handler(number, frame):
        raise Alarm

    monkeypatch.delenv("PIJIT_STRICT")
    monkeypatch.setattr(compiling, "capture", lambda *_: signal.raise_signal(signal.SIGALRM))
    previous = signal.signal(signal.SIGALRM, handler)
    try:
        with pytest.raises(Alarm):
            pijit(add_row)(np.ones((2, 2)), 0, 1.0)
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_threads_share_one_function_through_its_exits():
    def work(a, n):
        for i in range(n):
            a += 1
            if i % 500 == 0:
                graph_break()

    jitted, arrays = pijit(work), [np.zeros(40) for _ in range(4)]
    threads = [threading.Thread(target=jitted, args=(a, 20_000)) for a in arrays]
    with warnings.catch_warnings(action="error"):
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert all((a == 20_000).all() for a in arrays)
