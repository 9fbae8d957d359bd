"""The hook under strain: lifetimes, threads, forks, deep recursion, debuggers, other Pythons."""

import gc
import io
import os
import pdb
import sys
import textwrap
import threading
import time
import weakref

import numpy as np
import pytest

from pijit import graph_break, pijit, stats
from pijit.hook import compiling
from tests.processes import run_python

X = np.linspace(0, 1, 100)
SCALE = int(os.environ.get("SOAK", "1"))  # 20 gives a million calls and 2,000 functions


def run_source(source, **variables):
    return run_python("-c", textwrap.dedent(source), PIJIT_STRICT="1", **variables)


class Box:
    def __init__(self, x):
        self.x = x

    def scaled(self, k):
        return self.x * k


def test_guards_keep_nothing_alive():
    @pijit
    def work(box, boxes, table, function, cls):
        y = box.scaled(2.0) + boxes[0].x + function(table["x"]) + cls.k
        graph_break()
        return y + box.x

    def call():
        held = X.copy()
        cls = type("Made", (Box,), {"k": 1.0})
        arguments = cls(X.copy()), [Box(X.copy())], {"x": X.copy()}, lambda x: x + held, cls
        before = stats().native_calls
        result = work(*arguments)
        assert stats().native_calls == before + 2
        box, boxes, table, function, _ = arguments
        objects = box, box.x, boxes[0], table["x"], function, held, result
        return [weakref.ref(each) for each in objects], weakref.ref(cls)

    gc.disable()
    try:
        references, cls = call()
        assert [reference() for reference in references] == [None] * 7
    finally:
        gc.enable()
    gc.collect()
    assert cls() is None


def test_a_dead_function_frees_its_code_and_globals():
    names = {"np": np, "box": Box(X)}
    exec("def work(x):\n y = np.sort(x * box.x)\n id(y)\n return y + 1", names)
    compiled = pijit(names["work"])
    before = stats().native_calls
    compiled(X)
    assert stats().native_calls > before
    session = compiled._lookup.session
    references = [weakref.ref(each) for each in (compiled.__code__, names["box"], session)]
    del names, compiled, session
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_and_reference_counts_are_flat():
    done = run_source(f"""
        import gc, sys, numpy as np, pijit
        x, tag = np.ones(40), object()

        def growth(action, count):
            figures = []
            for repeats in (count // 4, count):
                for i in range(repeats):
                    action(i)
                gc.collect()
                pages = int(open("/proc/self/statm").read().split()[1])
                figures.append([pages * 4, sys.getrefcount(x), sys.getrefcount(tag)])
            return [after - before for before, after in zip(*figures)]

        @pijit
        def work(x, i, tag=None):
            y = x * 2 + i
            if i % 1000 == 999:
                id(tag)
            return y[i % 41], tag

        def call(i):
            try:
                work(x, i % 40 + 960, tag=tag) if i % 2 else work(x, i % 40, tag)
            except IndexError:
                pass

        def make(i):
            names = {{}}
            exec(f"def made(x, tag):\\n return x * {{i % 8}}.5 + 1, tag", names)
            pijit(names["made"])(x, tag)

        print(*growth(call, {50_000 * SCALE}), *growth(make, {100 * SCALE}))
        print(pijit.stats().native_calls)
    """)
    assert not done.stderr
    call_kb, *call_counts, make_kb, x_count, tag_count, native_calls = map(int, done.stdout.split())
    assert native_calls > 50_000 * SCALE
    assert [*call_counts, x_count, tag_count] == [0] * 4
    assert call_kb < 512 and make_kb < 1024


def test_eight_threads_call_one_cold_function():
    done = run_source("""
        import threading, numpy as np, pijit
        @pijit
        def work(x, k):
            total = 0.0
            for i in range(len(x)):
                total += x[i] * k
            return total
        barrier, results = threading.Barrier(8), []
        def run(k):
            barrier.wait()
            results.append({float(work(np.ones(999), k=k)) / k for _ in range(200)})
        threads = [threading.Thread(target=run, args=(k + 1.0,)) for k in range(8)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        print(results == [{999.0}] * 8, pijit.stats().captures, pijit.stats().native_calls)
    """)
    assert (done.stdout, done.stderr) == ("True 1 1600\n", "")


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_fork_during_another_threads_compilation(monkeypatch):
    started, build = threading.Event(), compiling.build

    def slowly(*arguments):
        started.set()
        time.sleep(0.05)
        return build(*arguments)

    monkeypatch.setattr(compiling, "build", slowly)
    first, second = pijit(lambda x: x * 5 + 2), pijit(lambda x: x * 7 - 2)
    thread = threading.Thread(target=first, args=(X,))
    thread.start()
    started.wait()
    if (child := os.fork()) == 0:
        status = 1
        try:
            before = stats().native_calls
            is_right = np.array_equal(first(X) + second(X), X * 5 + 2 + (X * 7 - 2))
            status = int(not is_right or stats().native_calls != before + 2)
        finally:
            os._exit(status)
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


def test_deep_recursion_uses_no_more_than_the_limit():
    done = run_source("""
        import sys, threading, numpy as np, pijit

        def depth_reached(function):
            reached = [0]
            try:
                function(np.zeros(3000), -1, reached)
            except RecursionError:
                return reached[0]

        def plain(x, n, reached):
            reached[0] += 1
            return x if n == 0 else plain(x[:9] + 1, n - 1, reached)

        @pijit
        def positional(x, n, reached):
            reached[0] += 1
            return x if n == 0 else positional(x[:9] + 1, n - 1, reached)

        def callee(x, n):
            return x if n == 0 else callee(x + 1, n=n - 1)

        @pijit
        def through_the_hook(x, n):
            return callee(x, n)

        def descend():
            before = pijit.stats().native_calls
            ends = positional(np.zeros(9), 20_000, [0]), through_the_hook(np.zeros(9), 20_000)
            print(ends[0][0], ends[1][0], pijit.stats().native_calls > before)
            pijit.reset()

        print(depth_reached(positional) - depth_reached(plain))
        sys.setrecursionlimit(20_100)
        pijit.reset()
        descend()
        threading.stack_size(1 << 20)
        thread = threading.Thread(target=descend)
        thread.start(), thread.join()
        print(depth_reached(positional) - depth_reached(plain))
    """)
    assert (done.stdout, done.stderr) == ("0\n" + "20000.0 20000.0 True\n" * 2 + "0\n", "")


def test_a_function_is_compiled_however_deep_its_first_call():
    compiled = pijit(lambda x: x * 2 + 1)

    def descend(frames):
        try:
            left = descend(frames + 1)
        except RecursionError:
            return 0
        if left == 70:
            compiled(X)
        return left + 1

    before = stats().native_calls
    descend(0)
    assert stats().native_calls == before + 1


def helper(x):
    return x + 1


def looping(x):
    total = 0.0
    for i in range(3):
        total += helper(x)[i]
    return total


def lines_by_settrace(function):
    seen, earlier = [], sys.gettrace()

    def trace(frame, event, argument):
        seen.append((frame.f_code, event, frame.f_lineno))
        return trace

    sys.settrace(trace)
    try:
        function(X)
    finally:
        sys.settrace(earlier)
    return seen


def lines_by_monitoring(function):
    monitoring, seen, tool = sys.monitoring, [], 4
    monitoring.use_tool_id(tool, "test")
    monitoring.register_callback(tool, monitoring.events.LINE, lambda *event: seen.append(event))
    codes = looping.__code__, helper.__code__
    try:
        for code in codes:
            monitoring.set_local_events(tool, code, monitoring.events.LINE)
        function(X)
    finally:
        for code in codes:
            monitoring.set_local_events(tool, code, 0)
        monitoring.free_tool_id(tool)
    return seen


@pytest.mark.parametrize(
    "lines", [lines_by_settrace, *[lines_by_monitoring] * hasattr(sys, "monitoring")]
)
def test_debuggers_and_coverage_see_plain_execution(lines):
    compiled, expected = pijit(looping), lines(looping)
    assert len(expected) >= 12
    assert lines(compiled) == expected  # before it is compiled
    before = stats().native_calls
    compiled(X)
    assert lines(compiled) == expected
    compiled(X)
    assert stats().native_calls == before + 2


def test_a_debugger_steps_on_from_a_breakpoint():
    def work(x, debugger):
        y = x * 2
        debugger.set_trace()
        for i in range(2):
            y = y + i
        return y

    def transcript(function):
        commands, output = io.StringIO("next\np y[-1]\n" * 5 + "continue\n"), io.StringIO()
        earlier = sys.gettrace()
        try:
            function(X, pdb.Pdb(stdin=commands, stdout=output, nosigint=True, readrc=False))
        finally:
            sys.settrace(earlier)
        return output.getvalue()

    before = stats().native_calls
    assert transcript(pijit(work)) == transcript(work)
    assert stats().native_calls == before + 1


def test_without_its_core_pijit_warns_once_and_runs_plainly():
    done = run_source("""
        import sys
        sys.modules["pijit.hook._hook"] = None
        from pijit import *
        first, second = pijit(lambda x: x + 1), pijit(exact=True)(disable(lambda x: x * 3))
        graph_break(), reset()
        print(first(1), second(2), explain(first, 1).graphs, stats().captures)
    """)
    assert done.stdout == "2 6 () 0\n"
    assert done.stderr.count("RuntimeWarning: pijit has no compiled core") == 1
    assert done.stderr.startswith("<string>:5:") and "pip install -e ." in done.stderr
