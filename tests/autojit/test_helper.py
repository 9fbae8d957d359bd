"""The helper compiles for the program, which sees nothing of it."""

import os
import signal
import sys
import textwrap
import threading
import time

import numpy as np
import pytest

from pijit import stats
from pijit.autojit import polishing
from pijit.autojit.helper import Helper, Move
from pijit.backend.cores import core_count
from pijit.backend.targets.llvm.loading import codegen
from pijit.hook import compiling
from pijit.hook.account import Account
from pijit.options import Environment
from tests.hot import regions_of, trapping
from tests.processes import run_python

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or core_count() == 1, reason="a helper needs Linux and a second core"
)

PRELUDE = """
import os, signal, sys, time
from pijit.autojit.helper import Helper
from pijit.hook.account import Account
from pijit.options import Environment

helper = Helper(Account(9.0, 0.0, float), Environment.read())

def news_of(job):
    while not job.news:
        time.sleep(0.002)
        helper.look()
    return job.news.pop(0)

def sleeping():
    job = helper.start(lambda send: (send(("draft", os.getpid())), time.sleep(99)))
    return job, news_of(job)[1]
"""


def output_of(program, **variables):
    done = run_python("-W", "error", "-c", PRELUDE + textwrap.dedent(program), **variables)
    assert not done.stderr
    return done.stdout.split()


def relax(x):
    for i in range(200):
        x = x * 0.5 + i
    return x


def test_the_program_has_no_child_and_runs_no_handler():
    program = """
        import gc
        def touch(*_): print("handler", flush=True)
        os.register_at_fork(before=touch, after_in_parent=touch, after_in_child=touch)
        signal.signal(signal.SIGCHLD, touch)
        print("buffered")
        job, _ = sleeping()
        try: os.waitpid(-1, os.WNOHANG)
        except ChildProcessError: print("none")
        helper.end(job)
        print(*news_of(helper.start(lambda send: send(("done", gc.isenabled())))))
    """
    assert output_of(program) == ["buffered", "none", "done", "False"]


def test_it_keeps_no_file_open():
    program = """
        reading, writing = os.pipe()
        sleeping()
        os.close(writing)
        print(os.read(reading, 1))
    """
    assert output_of(program) == ["b''"]


@pytest.mark.parametrize("ending", ["", "os._exit(0)", "os.kill(os.getpid(), signal.SIGKILL)"])
@pytest.mark.parametrize("way", ["run", "start"])
def test_it_does_not_outlive_the_program(way, ending):
    """Whether the main thread has made it, or another."""
    thread = "threading.Thread(target=lambda: print(sleeping()[1], flush=True))"
    waiting = "while threading.active_count() > 1: time.sleep(0.002)"
    (pid,) = output_of(f"import threading\n{thread}.{way}()\n{waiting}\n{ending}")

    def is_alive():
        try:
            with open(f"/proc/{pid}/stat") as file:
                return file.read().rpartition(") ")[2][0] not in "ZX"
        except OSError:
            return False

    assert not all(time.sleep(0.01) or is_alive() for _ in range(3000))


def test_a_fork_of_the_program_does_not_take_it_over():
    program = """
        job, pid = sleeping()
        if not os.fork():
            print(*news_of(job), flush=True)
            sys.exit()
        os.wait()
        helper.look()
        print(job.news, os.kill(pid, 0))
    """
    assert output_of(program) == ["died", "[]", "None"]


def test_it_starts_while_other_threads_wait_for_the_gil():
    program = """
        import threading
        sys.setswitchinterval(1e-5)
        def spin():
            while spinning: pass
        spinning = True
        for _ in range(3): threading.Thread(target=spin).start()
        print(*{news_of(helper.start(lambda send: send(("done",))))[0] for _ in range(10)})
        spinning = False
    """
    assert output_of(program) == ["done"]


def test_the_program_itself_traces_nothing(monkeypatch):
    capture, program = compiling.capture, os.getpid()
    monkeypatch.setattr(compiling, "capture", lambda *a: os.getpid() != program and capture(*a))
    before = stats()
    with trapping([regions_of(relax.__code__)[1]], in_helper=True):
        got = relax(np.ones(9))
    assert np.array_equal(got, relax(np.ones(9)))
    assert stats().native_calls > before.native_calls and stats().captures == before.captures + 1


def test_one_that_dies_costs_only_speed(monkeypatch):
    build, program = compiling.build, os.getpid()

    def dying(*arguments):
        return build(*arguments) if os.getpid() == program else os.kill(os.getpid(), signal.SIGKILL)

    monkeypatch.setattr(compiling, "build", dying)
    before = stats().native_calls
    with trapping([regions_of(relax.__code__)[1]], in_helper=True) as planner:
        got = relax(np.ones(9))
    assert np.array_equal(got, relax(np.ones(9)))
    assert not planner.helper.is_usable and stats().native_calls > before


def test_what_it_cannot_hand_over_is_compiled_by_the_program():
    names = {"np": np}
    exec("def step(x): return np.sort(x) * 0.5 + 1", names)  # with globals that are no module's

    def run(x, step=names["step"]):
        for _ in range(50):
            x = step(x)
        return x

    before = stats().native_calls
    with trapping([regions_of(run.__code__)[1]], in_helper=True):
        got = run(np.arange(9.0))
    assert np.array_equal(got, run(np.arange(9.0))) and stats().native_calls > before


def test_rough_code_is_polished_once_it_has_run(monkeypatch):
    monkeypatch.setattr(codegen, "_WORTH_SAVING", 0.0)
    monkeypatch.setattr(polishing, "_LEAST_RUN", 1)

    def run(x):
        for i in range(1, len(x)):
            x[i] = 0.25 * x[i - 1] + 0.375 * x[i]
        return x

    want, region = run(np.ones(99)), regions_of(run.__code__)[1]
    with trapping([region], in_helper=True) as planner:
        rough = run(np.ones(99))
        program = region.site.versions[0].program
        address, was_rough = program.address, bool(program.code.unpolished)
        planner._session.polisher.advance(), planner._session.polisher.advance()
        polished = run(np.ones(99))
    assert was_rough and not program.code.unpolished and program.address != address
    assert np.array_equal(rough, want) and np.array_equal(polished, want)


def test_with_no_idle_core_the_program_compiles_only_what_its_time_pays_for():
    account = Account(0.0, 0.001, float)
    helper = Helper(account, Environment.read())
    job = helper.start(lambda send: time.sleep(99))
    while not job.is_stuck:
        time.sleep(0.02), helper.look()
    assert helper.move(job) is Move.WAIT
    account.foresee(1000.0)
    assert helper.move(job) is Move.COMPILE
    helper.stop()


def test_a_loop_is_taken_over_in_any_thread():
    is_trapped, results = threading.Event(), []
    thread = threading.Thread(
        target=lambda: is_trapped.wait() and results.append(relax(np.ones(9)))
    )
    thread.start()
    before = stats().native_calls
    with trapping([regions_of(relax.__code__)[1]]):
        is_trapped.set()
        thread.join()
    assert np.array_equal(results[0], relax(np.ones(9))) and stats().native_calls > before


def test_it_outlives_the_thread_that_started_it():
    program = """
        import threading
        jobs, slow = [], lambda send: (send(("draft",)), time.sleep(0.2), send(("done",)))
        def start(): jobs.append(helper.start(slow)), news_of(jobs[0])
        thread = threading.Thread(target=start)
        thread.start(), thread.join()
        print(*news_of(jobs[0]))
    """
    assert output_of(program) == ["done"]


def test_one_that_stands_still_is_ended():
    program = """
        sys.modules[Helper.__module__]._LONGEST_STANDSTILL = 0.05
        job = helper.start(lambda send: os.kill(os.getpid(), signal.SIGSTOP))
        print(*news_of(job), helper.is_free)
    """
    assert output_of(program) == ["died", "True"]


def test_the_programs_recursion_limit_is_not_for_it():
    program = """
        sys.setrecursionlimit(50)
        descend = lambda n: n and descend(n - 1)
        print(*news_of(helper.start(lambda send: send(("done", descend(200))))))
    """
    assert output_of(program) == ["done", "0"]


def test_a_capture_that_was_too_dear_waits_for_the_funds_to_compile_it():
    def noisy(x):
        for _ in range(9):
            x = np.sort(x * 2 + 1)
        print(end="")
        return x + 1

    def captures_with(balance):
        if not region.site:
            planner._choose(region, needs_no_trial=False), planner.adopt(region)
        planner.account._grant, before = balance + planner.account.spent, stats().captures
        planner.set_traps()
        for _ in range(40):
            noisy(np.ones(900))
        return stats().captures - before

    with trapping([region := regions_of(noisy.__code__)[0]]) as planner:
        native_calls = stats().native_calls
        assert [captures_with(0.28), captures_with(0.28)] == [1, 0]
        assert captures_with(0.4) and stats().native_calls > native_calls
