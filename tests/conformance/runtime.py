"""Object lifetime, threads, signals, pickling and introspection."""

import contextlib
import copy
import gc
import pickle
import sys
import threading
import traceback
import types
import weakref

import numpy as np

from tests.conformance.helpers import N, attempt, grid, interpreted, native


@contextlib.contextmanager
def no_collector():
    """Switch the cycle collector off, so that only reference counts free objects."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def rescale(x, k=2.0):
    return x * k + 1


@native
def case_arguments_and_results_die(jit):
    """Nothing keeps an argument or a result alive, not even the call that compiled."""

    @jit
    def run(x):
        return np.sqrt(x * 2 + 1)

    seen = []
    with no_collector():
        for seed in range(3):
            x = grid(seed=seed)
            y = run(x)
            refs = weakref.ref(x), weakref.ref(y)
            del x, y
            seen.append([ref() is None for ref in refs])
    return seen


@native
def case_no_leak_when_raising(jit):
    """A call that raises releases its arguments and its temporaries."""

    @jit
    def run(x, limit):
        y = x * 2 + 1
        for i in range(2000):
            if y[i] > limit:
                raise OverflowError("too large")
            x[i] = y[i]

    seen = []
    for limit in (99.0, 4.9, 4.9):
        x = grid()
        ref = weakref.ref(x)
        with no_collector():
            with contextlib.suppress(OverflowError):
                run(x, limit)
            del x
            seen.append(ref() is None)
    return seen


@native
def case_view_keeps_its_base_alive(jit):
    """A returned view of a temporary stays valid while later calls allocate and free."""

    @jit
    def tail(x, k):
        y = x * k + 1
        return y[-1000::3]

    x, views = grid(), []
    for k in range(8):
        views.append(tail(x, float(k)))
        np.full(N, -1.0)
    return views, [getattr(v.base, "shape", None) for v in views]


@native
def case_reference_counts_are_stable(jit):
    """Hundreds of calls leave the reference counts of their arguments unchanged."""

    @jit
    def run(x, k, tag):
        x[:8] = x[8:16] * k + 1
        return x, tag

    x, k, tag = grid(), float("0.75"), ("tag", len(sys.argv))
    for _ in range(5):
        run(x, k, tag)
    with no_collector():
        before = [sys.getrefcount(v) for v in (x, k, tag)]
        for _ in range(500):
            run(x, k, tag)
        after = [sys.getrefcount(v) for v in (x, k, tag)]
    return [b - a for a, b in zip(before, after, strict=True)], x


@native
def case_spinning_loop_lets_threads_run(jit):
    """A loop that polls an array ends once another thread has written to it."""

    @jit
    def spin(flag, limit):
        n = 0
        while flag[0] == 0 and n < limit:
            n += 1
        return n < limit

    flag = np.zeros(1, np.int64)
    seen = [spin(flag, 3000), spin(flag, 3000)]
    timer = threading.Timer(0.02, flag.fill, (1,))
    timer.start()
    seen.append(spin(flag, 2**62))
    timer.join()
    return seen


@native
def case_pickle_and_copy(jit):
    """A module-level compiled function pickles by name, and its results pickle by value."""
    global rescale
    original, x = rescale, grid()
    rescale = jit(original)
    try:
        y = rescale(x)
        loaded = pickle.loads(pickle.dumps(rescale))
        return (
            loaded is rescale,
            loaded(x, 3.0),
            copy.deepcopy(rescale)(x),
            pickle.loads(pickle.dumps(y)),
        )
    finally:
        rescale = original


@native
def case_traceback_lines(jit):
    """A traceback names the failing line in the function and in the callee it called."""

    def callee(x, i):
        doubled = x[i] * 2
        return doubled + 1

    @jit
    def run(x, y, n):
        z = x * 2
        z = z + y
        for i in range(n):
            z[0] += callee(x, i)
        return z

    x, seen = grid(3000), []
    for y, n in ((x, 3000), (x, 3000), (x[1:], 5), (x, 3001)):
        outcome = attempt(run, x, y, n)
        frames = traceback.extract_tb(getattr(outcome, "__traceback__", None))
        seen.append((outcome, [(f.name, f.lineno) for f in frames if f.name in ("run", "callee")]))
    return seen


@native
def case_locals_and_frames(jit):
    """locals(), eval and a callee looking at its caller's frame see current values."""

    def peek():
        frame = sys._getframe(1)
        return frame.f_code.co_name, frame.f_locals.get("total"), frame.f_locals.get("y")

    @jit
    def run(x):
        y = x * 2 + 1
        total = 0
        for i in range(2000):
            total += i
        return sorted(locals()), eval("y[:3] + total"), peek()

    return run(grid()), run(grid(seed=1))


@interpreted("coroutines are not captured")
def case_coroutines_interleave(jit):
    """Coroutines suspended in mid-function keep their own locals and see shared stores."""

    @types.coroutine
    def pause():
        yield

    @jit
    async def task(shared, k):
        mine = shared * k + 1
        for _ in range(3):
            shared += k
            await pause()
            mine = mine + shared
        return mine

    shared = grid()
    running, results = [task(shared, 1.0), task(shared, 4.0)], []
    while running:
        current = running.pop(0)
        try:
            current.send(None)
            running.append(current)
        except StopIteration as done:
            results.append(done.value)
    return results, shared
