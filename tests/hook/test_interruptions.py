"""Ctrl-C, and whatever else a signal handler raises, reaches the program whenever it comes."""

import gc
import inspect
import itertools
import signal
import sys
import warnings
import weakref

import numpy as np
import pytest

from pijit import graph_break, pijit, stats
from pijit.hook import compiling, sessions
from tests.processes import run_python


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
    assert compiled(a, 999) == compiled(a, 1000) == "finished"  # now it is compiled for any count
    assert compiled._lookup.session.work()
    for _ in range(5):
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        assert compiled(a, 10**12) == "caught"
    assert a[0] == a[1] > 1000


def interrupted_at(call_number, function, *arguments):
    """Ctrl-C at the start of the given call of a Python function."""
    calls = itertools.count()

    def count(frame, event, argument):
        # Python handles no signal in a generator that it is closing, and would drop the exception.
        is_function = not frame.f_code.co_flags & inspect.CO_GENERATOR
        if event == "call" and is_function and next(calls) == call_number:
            signal.raise_signal(signal.SIGINT)

    sys.setprofile(count)
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return next(calls)


def test_at_any_point_of_a_compilation(monkeypatch):
    def work(x):
        for _ in range(3):
            x = np.sort(x * 2 + 1)
        print(end="")
        return x + 1

    monkeypatch.delenv("PIJIT_STRICT")
    x, before, thresholds = np.arange(3000.0), stats().internal_errors, gc.get_threshold()
    filters = list(warnings.filters)
    _, calls = (interrupted_at(-1, pijit(work), x) for _ in range(2))
    for call_number in range(1, calls - calls // 20, calls // 40):
        gc.collect()  # or a finaliser from before may run, and drop the exception
        with pytest.raises(KeyboardInterrupt):
            interrupted_at(call_number, compiled := pijit(work), x)
        native_calls = stats().native_calls
        assert np.array_equal(compiled(x), work(x)) and stats().native_calls > native_calls
    gc.collect()
    assert (stats().internal_errors, gc.get_threshold()) == (before, thresholds)
    assert warnings.filters == filters


class Raiser:
    def __init__(self, number):
        self.number = number

    def __set_name__(self, *arguments):
        signal.raise_signal(self.number)


def in_a_callback(number):
    weakref.finalize(Raiser(number), signal.raise_signal, number)


def in_a_class_statement(number):
    type("Owner", (), {"attribute": Raiser(number)})


def in_a_failing_import(number):
    try:
        signal.raise_signal(number)
    except BaseException as error:
        raise ImportError from error


@pytest.mark.parametrize("place", [in_a_callback, in_a_class_statement, in_a_failing_import])
@pytest.mark.parametrize(
    ("number", "error"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGALRM, Alarm)]
)
def test_where_python_would_drop_or_wrap_it(place, number, error, alarm, monkeypatch):
    capture, before = compiling.capture, stats().internal_errors
    monkeypatch.setattr(compiling, "capture", lambda *given: place(number) or capture(*given))
    with pytest.raises(error):
        pijit(lambda x: x + 1)(np.ones(3))
    assert stats().internal_errors == before


def test_a_bug_met_while_ctrl_c_is_handled_is_still_a_bug(monkeypatch):
    monkeypatch.setattr(compiling, "capture", lambda *_: 1 / 0)
    try:
        raise KeyboardInterrupt
    except KeyboardInterrupt:
        with pytest.raises(ZeroDivisionError):
            pijit(lambda x: x + 1)(np.ones(3))


# The last function to run at exit stands for the background thread.
ENDING = "import atexit\natexit.register(eval, '0', {})\n"


@pytest.mark.parametrize(
    ("program", "status"),
    [
        ("raise KeyboardInterrupt", -signal.SIGINT),
        ("import sys; sys.excepthook = lambda *_: sys.exit(3); raise KeyboardInterrupt", 3),
        ("import code; code.InteractiveInterpreter().runsource('raise KeyboardInterrupt')", 0),
    ],
)
@pytest.mark.parametrize("launcher", [(), ("-m", "pijit", "run")])
def test_the_exit_status_outlasts_a_compilation(program, status, launcher, tmp_path):
    (script := tmp_path / "script.py").write_text(f"{ENDING}import pijit\n{program}")
    assert run_python(*launcher, script).returncode == status


def test_between_two_stretches_on_the_reference_target(alarm, monkeypatch):
    def interrupted(a, count, delay):
        try:
            signal.setitimer(signal.ITIMER_REAL, delay)
            for _ in range(count):
                a += 1
                graph_break()
        except Alarm:
            return "caught"
        return "finished"

    monkeypatch.setattr(sessions, "_EXIT_COST", 0)
    compiled, a = pijit(interrupted, backend="numpy", dynamic=True), np.zeros(3)
    assert compiled(a, 10, 0.0) == "finished" and compiled._lookup.session.work()
    assert {compiled(a, 10**12, 2e-4 + k * 1e-6) for k in range(500)} == {"caught"}
    assert not compiled._lookup.session.limits()
