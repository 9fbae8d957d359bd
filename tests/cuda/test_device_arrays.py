"""An array with `__cuda_array_interface__` is used where it is."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pijit import graph_break, pijit, stats
from pijit.backend.targets.cuda import devices
from pijit.backend.targets.cuda.views import INTERFACE
from tests.cuda.support import after_each_launch, grid, on_device


class Foreign:
    """Of some other library. It has the interface and nothing else."""

    def __init__(self, owner, offset=0, **changes):
        interface = owner.__cuda_array_interface__
        self.owner, data = owner, (interface["data"][0] + offset, changes.pop("read_only", False))
        self.__cuda_array_interface__ = interface | {"data": data} | changes


def on_gpu(function, **options):
    return pijit(function, device="cuda", **options)


def test_nothing_moves(traffic):
    @on_gpu
    def work(a, b):
        for _ in range(3):
            a[1:] += b[:-1] / 2
        return a @ b.T + 1

    a, b = grid(20, 20), grid(20, 20, seed=1)
    given = on_device(a), on_device(b)
    traffic.clear()
    got = work(*map(Foreign, given))
    assert traffic == {"kernels": 4, "products": 1}
    np.testing.assert_array_equal(got.get(), work.__wrapped__(a, b))
    np.testing.assert_array_equal(given[0].get(), a)


def test_results_feed_the_next_call_without_a_new_capture(traffic):
    step, x = on_gpu(lambda x: x * 2), on_device(grid(40))
    traffic.clear()
    before = stats().captures
    for _ in range(3):
        x = step(x)
    assert traffic == {"kernels": 3} and stats().captures == before + 1
    np.testing.assert_array_equal(x.get(), grid(40) * 8)


def test_guards_tell_apart_kinds_of_array_dtypes_and_sizes():
    double = on_gpu(lambda x: x + x)
    for x in (grid(40), grid(40, dtype="f4"), grid(5, 9), grid(50), grid(3), grid(0)):
        np.testing.assert_array_equal(double(on_device(x)).get(), x + x, strict=True)
    assert type(double(grid(40))) is np.ndarray


def test_an_argument_that_is_returned_is_the_same_object():
    def work(x):
        x += 1
        y = x * 2
        return x, x[5:], y, y

    x = on_device(grid(40))
    same, view, one, other = on_gpu(work)(x)
    assert same is x and one is other
    assert view.__cuda_array_interface__["data"][0] == x.__cuda_array_interface__["data"][0] + 40


def test_views_with_strides_that_overlap():
    def work(a, b):
        a += b

    x = grid(80)
    memory = on_device(x)
    even = Foreign(memory, shape=(40,), strides=(16,))
    on_gpu(work)(even, Foreign(memory, 8 * 39, shape=(40,), strides=(-8,)))
    work(x[::2], x[39::-1])
    np.testing.assert_array_equal(memory.get(), x)


def test_numpy_arrays_stay_numpys_beside_them():
    def work(there, here):
        here += there
        return here, there * here, np.zeros_like(there), np.ones(40), there.sum()

    here = grid(40)
    same, product, zeros, ones, total = on_gpu(work)(on_device(grid(40)), here)
    assert same is here and (here == 2 * grid(40)).all()
    assert (product.get() == 2 * grid(40) ** 2).all() and not zeros.get().any()
    assert type(ones) is np.ndarray and total == grid(40).sum()


def test_what_stays_on_the_cpu_works_on_copies():
    def work(x):
        for i in range(1, len(x)):
            x[i] += x[i - 1]
        return np.sort(-x)

    x = on_device(want := grid(40))
    np.testing.assert_array_equal(on_gpu(work)(x).get(), work(want))
    np.testing.assert_array_equal(x.get(), want)


def test_python_sees_device_arrays_at_a_break_and_in_objects():
    class Model:
        def step(self, log):
            self.state = self.state + 1
            log.append(self.state * 2)
            graph_break()
            return hasattr(self.state, "__cuda_array_interface__")

    model, log = Model(), [None] * 100
    model.state = on_device(grid(40))
    assert on_gpu(Model.step)(model, log)
    assert (model.state.get() == grid(40) + 1).all() and (log[-1].get() == 2 * grid(40) + 2).all()


def test_it_is_not_taken_for_a_numpy_array():
    assert not on_gpu(lambda x: isinstance(x * 2, np.ndarray))(on_device(grid(40)))


@pytest.mark.parametrize("changes", [{"read_only": True}, {"mask": 1}, {"typestr": ">f8"}], ids=str)
def test_what_cannot_be_compiled_is_left_to_the_object(changes):
    def work(x):
        x[:] = 0

    memory = on_device(grid(40))
    with pytest.raises(TypeError, match="does not support item assignment"):
        on_gpu(work)(Foreign(memory, **changes))
    np.testing.assert_array_equal(memory.get(), grid(40))


def test_without_the_option_it_is_an_ordinary_object():
    with pytest.raises(TypeError, match="unsupported operand"):
        pijit(lambda x: x + 1)(Foreign(on_device(grid(40))))


@pytest.mark.parametrize(("stream", "waits"), [(1, []), (None, [0]), (2, [2, 0])])
def test_a_call_waits_only_for_another_streams_array(monkeypatch, stream, waits):
    seen, x = [], on_device(grid(40))
    monkeypatch.setattr(devices.current(), "wait", seen.append)
    on_gpu(lambda a, b: a + b)(Foreign(x, stream=1), Foreign(x, stream=stream))
    assert seen == waits


def test_what_a_loop_hands_to_python_is_never_overwritten():
    def work(x, steps, log):
        for _ in range(steps):
            x += 1
            log.append(x * 2)

    log = []
    on_gpu(work, dynamic=True)(on_device(np.zeros(40)), 4, log)
    assert [entry.get()[0] for entry in log] == [2, 4, 6, 8]


@pytest.mark.parametrize("where", [on_device, np.copy], ids=["alone", "with a run"])
def test_a_loop_stays_compiled_through_its_polls(monkeypatch, where):
    def work(x, y, steps):
        for _ in range(steps):
            x += y

    monkeypatch.setattr(devices.current(), "launch", lambda *_: launches.append(time.sleep(1e-4)))
    launches, x = [], on_device(grid(40))
    on_gpu(work, dynamic=True)(Foreign(x), where(grid(40)), 300)
    assert len(launches) == 300


@pytest.mark.parametrize("where", [on_device, np.copy], ids=["resident", "mirrored"])
def test_a_thread_that_runs_during_a_launch_loses_no_write(monkeypatch, where):
    class Model:
        def advance(self, steps):
            for _ in range(steps):
                self.state = self.state + 1
                self.count += 1

    def count():
        model.count += 100

    model = Model()
    model.state, model.count = where(grid(40)), 0
    with ThreadPoolExecutor(1) as other:
        other.submit(count).result()
        after_each_launch(monkeypatch, lambda: other.submit(count).result())
        on_gpu(Model.advance, dynamic=True)(model, 5)
    state = model.state.get() if where is on_device else model.state
    assert model.count == 605 and (state == grid(40) + 5).all()


@pytest.mark.skipif(os.environ["TEST_GPU"] == "real", reason="a GPU has memory of its own")
def test_without_a_gpu_any_memory_will_do():
    x = grid(40)
    on_gpu(lambda x: np.add(x, 1, out=x))(Foreign(type("", (), {INTERFACE: x.__array_interface__})))
    np.testing.assert_array_equal(x, grid(40) + 1)
