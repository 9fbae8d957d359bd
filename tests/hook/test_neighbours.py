"""pijit beside greenlets, small stacks and other compilers."""

import importlib.util
import textwrap

import pytest

from tests.processes import run_python

RECURSIONS = """
import sys, threading, numpy as np, pijit

@pijit
def descend(x, depth, bottom):
    return descend(x + 1.0, depth - 1, bottom) if depth else bottom(x)

def callee(x, depth, bottom):
    return callee(x + 1.0, depth - 1, bottom=bottom) if depth else bottom(x)

through_the_hook = pijit(lambda x, depth, bottom: callee(x, depth, bottom))

def in_thread(size, function):
    threading.stack_size(size)
    thread = threading.Thread(target=function)
    thread.start(), thread.join()
"""
SMALLEST_STACK = "(1 << 15 if sys.version_info < (3, 14) else 1 << 16)"


def output_of(*sources, **variables):
    done = run_python("-c", "".join(map(textwrap.dedent, sources)), PIJIT_STRICT="1", **variables)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_small_stacks_compile_and_recurse(tmp_path):
    program = f"""
        def work():
            pijit.reset()
            before, a = pijit.stats().native_calls, np.ones((70, 70))
            total = pijit(lambda a: (np.sin(a @ a) * 0 + a).sum())(a)
            end = descend(np.zeros(9), 900, abs)
            print(total, end[0], pijit.stats().native_calls - before > 1)

        for size in ({SMALLEST_STACK}, 1 << 18):
            in_thread(size, work)
    """
    found = output_of(RECURSIONS, program, PIJIT_CACHE_DIR=str(tmp_path))
    assert found == ["4900.0", "900.0", "True"] * 2


def test_greenlets_switch_at_the_bottom_of_a_deep_recursion():
    program = """
        import greenlet
        sys.setrecursionlimit(40_000)
        for function in (descend, through_the_hook):
            for depth in (200, 30_000):
                pijit.reset()
                before = pijit.stats().native_calls
                tasks = [greenlet.greenlet(function) for _ in range(2)]
                back = greenlet.getcurrent().switch
                halfway = [task.switch(np.zeros(9), depth, back) for task in tasks]
                ends = [task.switch(x * 2) for task, x in zip(tasks, halfway)]
                print(*(end[0] / depth for end in ends), pijit.stats().native_calls > before)
    """
    assert output_of(RECURSIONS, program) == ["2.0", "2.0", "True"] * 4


def test_greenlets_in_a_thread_with_a_small_stack():
    program = """
        import greenlet
        sys.setrecursionlimit(40_000)

        def unused():
            print(descend(np.zeros(9), 5000, abs)[0])

        def used():
            task, back = greenlet.greenlet(descend), greenlet.getcurrent().switch
            print(task.switch(task.switch(np.zeros(9), 50, back))[0])
            try:
                greenlet.greenlet(descend).switch(np.zeros(9), 30_000, back)
            except RecursionError:
                print("refused")

        in_thread(1 << 18, unused), in_thread(1 << 18, used)
    """
    assert output_of(RECURSIONS, program) == ["5000.0", "50.0", "refused"]


def test_another_greenlets_calls_are_not_taken_for_callees():
    program = """
        import greenlet, numpy as np, pijit

        @pijit
        def waiting(x, back):
            y = x * 2 + 1
            back()
            return y * y

        def bystander(x):
            return (x * x + 1).sum()

        x, task = np.ones(3000), greenlet.greenlet(waiting)
        task.switch(x, greenlet.getcurrent().switch)
        before = pijit.stats()
        print(bystander(x), pijit.stats() == before)
        print(task.switch()[0], pijit.stats().native_calls)
    """
    assert output_of(program) == ["6000.0", "True", "9.0", "2"]


@pytest.mark.parametrize("mode", ["", "1"])
def test_gevent_with_its_patches(mode):
    program = """
        from gevent import monkey
        monkey.patch_all()
        import gevent, time, numpy as np, pijit

        def relax(x):
            for i in range(1, len(x)):
                x[i] = (x[i] + x[i - 1]) // 2
            time.sleep(0)
            return x[-1]

        def task(levels):
            if levels:
                return sum(map(task, [levels - 1]))
            ends = {step(np.arange(2000))}
            while pijit.stats().native_calls < 50:
                ends.add(step(np.arange(2000)))
            return sum(ends)

        import os
        step = relax if os.environ["PIJIT"] else pijit(relax)
        tasks = gevent.joinall([gevent.spawn(task, n) for n in (0, 150, 70)], raise_error=True)
        print(*(each.value for each in tasks))
    """
    start = "import pijit.autojit; pijit.autojit.start()\n" if mode else ""
    assert output_of(start, program, PIJIT=mode) == ["1998"] * 3


def test_below_another_frame_evaluator_functions_run_plainly():
    program = """
        import numpy as np, pijit
        from _testinternalcapi import set_eval_frame_default, set_eval_frame_record

        compiled, x, seen = pijit(lambda x: x * 2 + 1), np.ones(3000), []
        set_eval_frame_record(seen)
        y = compiled(x)
        set_eval_frame_default()
        print(y[0], *seen, compiled(x)[0], pijit.stats().native_calls)
    """
    pytest.importorskip("_testinternalcapi")
    assert output_of(program) == ["3.0", "<lambda>", "3.0", "1"]


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")
def test_torch_compile_above_and_below():
    program = """
        import numpy as np, pijit, torch

        weight = pijit(lambda x: (x * 3 + 1).sum())
        model = torch.compile(lambda t, x: t * 2 + float(weight(x)), backend="eager")

        @pijit
        def outer(x):
            y = x * 2 - 1
            return y * float(model(torch.ones(2), y)[0]) + 1

        x = np.ones(3000)
        print(float(model(torch.ones(2), x)[0]), pijit.stats().captures)
        print(outer(x)[0], pijit.stats().native_calls >= 2)
        print(torch._dynamo.utils.counters["frames"]["total"] < 10)
    """
    assert output_of(program) == ["12002.0", "0", "12003.0", "True", "True"]


def test_capture_leaves_the_programs_warnings_alone():
    program = """
        import threading, warnings, numpy as np, pijit

        def complain(text):
            warnings.warn(text)

        shown = []
        warnings.showwarning = lambda message, *_: shown.append(str(message))
        complain("once")
        pijit(lambda x: np.unique(x) * np.finfo(x.dtype).eps)(np.ones(3000))
        complain("once")

        def meanwhile():
            complain("own")
            (thread := threading.Thread(target=complain, args=["another's"])).start()
            thread.join()

        from pijit.capture.filters import with_warnings
        with_warnings("ignore", meanwhile)
        print(*shown, pijit.stats().native_calls)
    """
    assert output_of(program) == ["once", "another's", "1"]


def test_a_running_program_keeps_its_settings():
    program = """
        import gc, os, signal, sys, warnings, numpy as np

        def settings():
            handlers = tuple(map(signal.getsignal, signal.valid_signals()))
            blocked = frozenset(signal.pthread_sigmask(signal.SIG_BLOCK, ()))
            return handlers, blocked, tuple(warnings.filters), tuple(os.environ.items())

        def relax(x):
            for i in range(1, len(x)):
                x[i] = 0.5 * (x[i] + x[i - 1])

        def run():
            x = np.ones(600)
            while pijit.stats().native_calls < 3:
                relax(x)
                seen.add((gc.get_threshold(), gc.isenabled(), sys.getrecursionlimit()))

        seen, before = {(gc.get_threshold(), True, sys.getrecursionlimit())}, settings()
        import pijit.autojit
        pijit.autojit.start()
        run()
        print(len(seen), settings() == before)
    """
    assert output_of(program) == ["1", "True"]


GARBAGE = """
import gc, threading, time, numpy as np, pijit
threads, alive, most = set(), 0, 0

class Cycle:
    def __init__(self):
        global alive, most
        self.itself, self.notes, alive = self, [[] for _ in range(50)], alive + 1
        most = max(most, alive)

    def __del__(self):
        global alive
        alive -= 1
        threads.add(threading.get_ident())
"""


def test_compiling_sets_off_no_collections():
    program = """
        x, collections = np.ones(3000), []
        compiled = pijit(lambda x: x * 2 + 1)
        gc.collect()
        gc.callbacks.append(lambda phase, _: phase == "start" and collections.append(phase))
        compiled(x)
        print(len(collections) < 3, pijit.stats().native_calls)
        for _ in range(1000):
            Cycle()
        print(most < 100)
    """
    assert output_of(GARBAGE, program) == ["True", "1", "True"]


def test_the_sampler_leaves_the_programs_garbage_to_it():
    program = """
        from pijit.hook import _hook

        def tick():
            kept.append([[] for _ in range(5000)])
            return 0.001

        kept = []
        gc.set_threshold(500)
        _hook.start_sampler(tick)
        while len(kept) < 20 or not threads:
            Cycle()
        _hook.stop_sampler()
        print(threads == {threading.get_ident()}, gc.get_threshold()[0])
    """
    assert output_of(GARBAGE, program) == ["True", "500"]
