"""What a cluster asks of a decorated function: to travel, compile once, and share a machine."""

import os
import pickle
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest
from dask.tokenize import tokenize

from pijit import pijit, reset, stats
from pijit.hook import sessions
from tests.compare import differences
from tests.processes import run_python

X = np.linspace(0, 1, 1000)

SCRIPT = """
import collections, dataclasses, functools
import numpy as np
from pijit import disable, graph_break, pijit

K, TABLE = 2.0, np.arange(1000.0)
Pair = collections.namedtuple("Pair", "low high")

@dataclasses.dataclass
class Model:
    gain: float
    offset = 3

    @property
    def twice(self):
        return 2 * self.gain

    def __call__(self, x):
        return x * self.twice + self.offset

    @pijit
    def method(self, x):
        return self(x) - self.gain

def helper(x):
    return x * K + TABLE

def broken(x):
    graph_break()
    return x + 1

@pijit
def with_globals(x):
    return helper(x) + 1

@pijit
def recursive(x, n=3):
    return x if n == 0 else recursive(x * K, n - 1)

def walk(x, n):
    return x if n == 0 else walk(x + 1, n - 1)

def closure(inner, k):
    return pijit(lambda x: inner(x) * k)

MODEL, PAIR = Model(1.5), Pair(0.25, 0.75)
TRAVELLERS = {
    "globals": with_globals,
    "recursion": recursive,
    "callee that is not inlined": pijit(lambda x: walk(x, 30)),
    "break in a callee": pijit(lambda x: broken(x * 2) * 3),
    "closure": closure(helper, 3.0),
    "partial": functools.partial(recursive, n=2),
    "instances": pijit(lambda x: np.clip(MODEL(x), *PAIR) + Model(PAIR.high)(x)),
    "object": pijit(MODEL),
    "method": MODEL.method,
}
"""


def script():
    """Like `__main__`, it cannot be imported, so all that it defines is pickled by value."""
    names = {"__name__": "__main__"}
    exec(compile(SCRIPT, "script.py", "exec", dont_inherit=True), names)
    return names


@pytest.fixture(autouse=True)
def nothing_received():
    reset()


@pytest.mark.parametrize("name", script()["TRAVELLERS"])
def test_copies_compile_no_more_than_the_original(name):
    original = script()["TRAVELLERS"][name]
    saved = cloudpickle.dumps(original)
    start, expected, middle = stats(), [original(X) for _ in range(12)], stats()
    assert np.array_equal([pickle.loads(saved)(X) for _ in range(12)], expected)
    end = stats()
    assert end.captures - middle.captures == middle.captures - start.captures
    assert end.native_calls - middle.native_calls >= 12


def test_threads_that_unpickle_at_once_compile_once():
    names = script()
    saved, barrier, before = cloudpickle.dumps(names["with_globals"]), threading.Barrier(8), stats()

    def task(_):
        barrier.wait()
        return pickle.loads(saved)(X)

    with ThreadPoolExecutor(8) as threads:
        assert all(np.array_equal(y, names["helper"](X) + 1) for y in threads.map(task, range(32)))
    after = stats()
    assert (after.captures - before.captures, after.native_calls - before.native_calls) == (1, 32)


def test_copies_that_are_decoded_at_once_compile_once(monkeypatch):
    saved, barrier = cloudpickle.dumps(script()["with_globals"]), threading.Barrier(2)
    flow, before = sessions.Flow, stats().captures
    monkeypatch.setattr(sessions, "Flow", lambda code: (barrier.wait(60), flow(code))[1])
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda _: pickle.loads(saved)(X), range(2)))
    assert stats().captures == before + 1


def test_each_copy_has_the_globals_and_classes_that_it_was_sent_with():
    names = script()
    changes = [
        "K = 5.0",
        "def helper(x): return x - K",
        "Model.offset = 4",
        "Model.twice = 7.0",
        "Model.__call__ = lambda self, x: -x",
        "recursive.__defaults__ = (1,)",
        "Pair.high = Pair.low",
    ]
    for change in ["", *changes]:
        exec(change, names)
        for name in ("globals", "recursion", "instances"):
            original = names["TRAVELLERS"][name]
            copy = pickle.loads(cloudpickle.dumps(original))
            assert np.array_equal(copy(X), original.__wrapped__(X)), (change, name)


def test_copies_share_no_state():
    total = np.zeros(1000)

    @pijit
    def accumulate(x):
        total[:] += x
        return total

    accumulate.label = "kept"
    one, other = (pickle.loads(cloudpickle.dumps(accumulate)) for _ in range(2))
    assert np.array_equal(one(X), X) and np.array_equal(other(X), X) and not total.any()
    assert one.label == "kept"


def test_closures_over_other_functions_do_not_use_up_each_others_versions():
    closure, before = script()["closure"], stats().native_calls
    inners = (
        np.abs,
        np.square,
        np.negative,
        np.positive,
        np.sqrt,
        np.floor,
        np.ceil,
        np.rint,
        np.sign,
    )
    for inner in inners:
        assert np.array_equal(pickle.loads(cloudpickle.dumps(closure(inner, 2.0)))(X), inner(X) * 2)
    assert stats().native_calls == before + len(inners)


def test_tokens_depend_on_the_function_and_its_options_alone():
    names = script()
    closure, helper = names["closure"], names["helper"]
    functions = [names["with_globals"], closure(helper, 1.0), closure(helper, 2.0)]
    functions.append(pijit(functions[0], exact=True))
    tokens = [tokenize(function, ensure_deterministic=True) for function in functions]
    assert len(set(tokens)) == len(tokens)
    functions[0](X)
    assert tokenize(functions[0]) == tokens[0] and tokenize(closure(helper, 1.0)) == tokens[1]


def unaligned(array):
    """As Dask's blocks are when they have come through a socket."""
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def total(x):
    result = 0.0
    for i in range(len(x)):
        result += x[i]
    return result


READERS = {
    "fused": lambda x: np.sqrt(x[1:] * x[:-1]) + x.max(),
    "transcendental": lambda x: np.exp(x),
    "gather": lambda x: x[(x * 999).astype(int)],
    "loop": total,
    "view": lambda x: (x[::2], x + 1),
    "host": lambda x: np.sort(x) * 2,
}


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("name", READERS)
def test_one_version_reads_blocks_at_any_address(name, exact):
    compiled, before = pijit(READERS[name], exact=exact), stats()
    assert not differences(compiled(X), compiled(unaligned(X)), True)
    after = stats()
    assert (after.captures - before.captures, after.native_calls - before.native_calls) == (1, 2)


def scale_in_place(x):
    x *= 2
    return x + 1


@pytest.mark.parametrize("function", [scale_in_place, lambda x: np.cbrt(x) + np.spacing(x)])
@pytest.mark.parametrize("odd", [unaligned, lambda x: x.astype(">f8"), lambda x: x.astype("f2")])
def test_an_array_that_is_left_to_numpy_does_not_take_others_with_it(function, odd):
    compiled = pijit(function)
    compiled(X.copy())
    assert not differences(function(odd(X)), compiled(odd(X)), False)
    for_odd, for_others = compiled._lookup.entry_of(function).versions
    assert for_odd.guards.failure((function, X)) and for_others.guards.failure((function, odd(X)))


ON_A_CLUSTER = """
    import os, signal, sys
    import dask.array as da, numpy as np
    from distributed import Client, LocalCluster
    from pijit import pijit, stats

    def centre(u):
        return u[1:-1, 1:-1]

    @pijit
    def blur(u):
        out = u.copy()
        out[1:-1, 1:-1] = centre(u) + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        return out

    def scaling(k):
        return pijit(lambda x: x * k + 1)

    def die_once(block, record):
        '''The first worker to get here with compiled blocks behind it is killed.'''
        if stats().native_calls >= 8:
            try:
                os.symlink(str(os.getpid()), record)
            except FileExistsError:
                return block
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    if __name__ == "__main__":
        u = np.random.default_rng(0).random((400, 400))
        blocks = da.from_array(u, chunks=50)
        scaled = blocks.map_blocks(scaling(3.0), meta=blocks)
        blurred = scaled.map_overlap(blur, depth=1, boundary="periodic", meta=blocks)
        with (
            LocalCluster(
                n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            ) as cluster,
            Client(cluster) as client,
        ):
            first = set(client.run(os.getpid).values())
            result = blurred.map_blocks(die_once, sys.argv[1], meta=blocks).compute()
            client.wait_for_workers(2)
            last, counts = set(client.run(os.getpid).values()), client.run(stats).values()
        assert first - last == {int(os.readlink(sys.argv[1]))}
        assert np.array_equal(result, centre(blur.__wrapped__(np.pad(u * 3 + 1, 1, "wrap"))))
        assert max(each.captures for each in counts) == 2, counts
        assert sum(each.native_calls for each in counts) > 32, counts
        print("right")
"""


def test_a_cluster_outlives_a_worker_and_each_worker_compiles_once(tmp_path):
    (path := tmp_path / "job.py").write_text(textwrap.dedent(ON_A_CLUSTER))
    done = run_python(path, tmp_path / "killed", PIJIT_STRICT="1", TMPDIR=str(tmp_path))
    assert done.stdout == "right\n", done.stderr


def lets_a_thread_run(function, *arguments):
    """With no forced switches, another thread runs only if the call lets go of the GIL."""
    go, ran, interval = threading.Lock(), [], sys.getswitchinterval()
    go.acquire()
    waiter = threading.Thread(target=lambda: ran.append(go.acquire()))
    sys.setswitchinterval(1000)
    try:
        waiter.start()
        go.release()
        return any(function(*arguments) is None or ran for _ in range(300))
    finally:
        sys.setswitchinterval(interval)
        waiter.join()


LARGE_KERNELS = {
    "elementwise": lambda x: x * 2 + 1,
    "sum": lambda x: (x * x).sum(),
    "column sums": lambda x: x.reshape(-1, 1000).sum(axis=0),
    "scan": lambda x: (x * 2).cumsum(),
    "selection": lambda x: x[x > 0.5],
    "product": lambda x: (x + 0.5).prod(),
}


@pytest.mark.parametrize("threads", ["1", "2"])
@pytest.mark.parametrize("name", LARGE_KERNELS)
def test_a_large_kernel_releases_the_gil(monkeypatch, name, threads):
    monkeypatch.setenv("PIJIT_NUM_THREADS", threads)
    compiled, x = pijit(LARGE_KERNELS[name]), np.full(1_000_000, 0.5)
    compiled(x)
    before = stats().native_calls
    assert lets_a_thread_run(compiled, x) and stats().native_calls > before


def test_a_small_kernel_keeps_the_gil():
    compiled = pijit(LARGE_KERNELS["elementwise"])
    compiled(X)
    assert not lets_a_thread_run(compiled, X)


COUNT_THREADS = """
    import os, sys, numpy as np, pijit
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
    before = len(os.listdir("/proc/self/task"))
    pijit(lambda x: x * 2 + 1)(np.ones(1_000_000))
    print(1 + len(os.listdir("/proc/self/task")) - before)
"""


@pytest.mark.skipif(sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="one core")
@pytest.mark.parametrize(
    ("cores", "variables", "threads"),
    [
        (2, {"OMP_NUM_THREADS": "8"}, 2),
        (1, {"OMP_NUM_THREADS": ""}, 1),
        (2, {"OMP_NUM_THREADS": "1,4"}, 1),
        (2, {"OMP_NUM_THREADS": "1", "PIJIT_NUM_THREADS": "3"}, 3),
    ],
)
def test_the_pool_keeps_to_the_affinity_and_to_openmps_limit(cores, variables, threads):
    done = run_python("-c", textwrap.dedent(COUNT_THREADS), cores, **variables)
    assert done.stdout == f"{threads}\n", done.stderr
