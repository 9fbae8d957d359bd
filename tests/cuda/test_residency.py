"""Data moves only for exits, host operations and results, and each side sees the other's writes."""

import signal
import weakref

import numpy as np
import pytest

from pijit import graph_break, pijit
from pijit.backend.targets.cuda import devices
from pijit.backend.targets.cuda.views import Spans
from tests.cuda.support import after_each_launch, check_on_gpu, each, grid


def traffic_of(traffic, function, *arguments):
    traffic.clear()
    check_on_gpu(traffic, function, *arguments, dynamic=True)
    return dict(traffic)


def in_place(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4
    return u


def rebound(u, steps):
    for _ in range(steps):
        u = u + (np.roll(u, 1, 0) - u) / 4
    return u


def swapped(u, steps):
    v = np.zeros_like(u)
    for _ in range(steps):
        v[1:-1] = (u[2:] + u[:-2]) / 2
        v[0] = v[-1] = 1
        u, v = v, u
    return u


def with_products(u, steps):
    for _ in range(steps):
        u = np.floor((u @ u) % 5)
    return u


@each(in_place, rebound, swapped, with_products)
def test_a_time_loop_moves_its_data_once(traffic, function):
    size = 20 if function is with_products else 9
    with np.errstate(all="ignore"):
        short, long = (traffic_of(traffic, function, grid(size, size), steps) for steps in (2, 6))
    assert long["kernels"] >= short["kernels"] + 4
    for name in ("uploads", "downloads", "bytes up", "bytes down"):
        assert long[name] == short[name], name
    assert long["bytes up"] <= grid(size, size).nbytes


def test_watching_for_errors_takes_one_transfer_for_a_whole_loop(traffic):
    counts = traffic_of(traffic, in_place, grid(9, 9), 6)
    assert (counts["uploads"], counts["downloads"]) == (1, 2)


def test_a_test_of_convergence_brings_back_one_number(traffic):
    def relax(u, tolerance):
        change = np.inf
        while change > tolerance:
            new = u / 2
            change, u = abs(new - u).max(), new
        return u

    with np.errstate(all="ignore"):
        short, long = (traffic_of(traffic, relax, grid(50), limit) for limit in (0.5, 0.5 / 8))
    assert long["uploads"] == 1 and long["bytes down"] - short["bytes down"] == 3 * 8


def test_temporaries_and_unchanged_inputs_do_not_come_back(traffic):
    def work(x):
        y = x * x
        return (y[1:] * y[:-1]).sum(), y.max()

    with np.errstate(all="ignore"):
        assert traffic_of(traffic, work, grid(50))["bytes down"] == 2 * 8


def test_only_the_part_of_a_base_that_is_given_moves(traffic):
    pijit(lambda x: x + 1, device="cuda")(x := np.zeros(10_000, int)[500:550])
    assert traffic["bytes up"] == traffic["bytes down"] == x.nbytes


def host_operation_between(x):
    y = np.sort(x * 2 + 1)
    return y * x + 1


def host_operation_in_place(x):
    x *= -1
    x.sort()
    x += 1


def single_elements(x):
    for step in range(3):
        x[1:] = x[:-1] + x[7]
        x[step] = x[-1] * 2
    return x[1]


def scalar_loop_between(x):
    y = x + 1
    for i in range(1, len(y)):
        y[i] += y[i - 1]
    return y * 2


def strided_writes(x):
    x[::2] += 1
    x[1] = x[2] + x[3]
    x[1::2] *= 2
    return np.sort(x[:9])


def draws(x):
    for _ in range(2):
        x = x * 2 + np.random.normal(size=len(x))
    return x


def at_a_break(x):
    y = x * 2
    x += 1
    graph_break()
    return x + y


def at_an_exception(x):
    x += 1
    x[len(x)] = 0


def kept_in_a_list(x):
    history = []
    for _ in range(int(x[0]) + 1):
        x = x + 1
        history.append(x)
    return np.array(history), history


def views_of_results(x):
    y = x * 2
    return y[::-1], y[3:], y, x[2:]


def zeros_filled_in_part(x):
    y = np.zeros(2 * len(x))
    y[3 : len(x) + 3] = x * 2
    y[0] = y[-1] + y[5]
    return y


def scattered(x):
    y = x * 2
    np.add.at(y, (x * 8).astype(int), x)
    return y + 1


@each(
    host_operation_between,
    host_operation_in_place,
    single_elements,
    scalar_loop_between,
    strided_writes,
    draws,
    at_a_break,
    at_an_exception,
    kept_in_a_list,
    views_of_results,
    zeros_filled_in_part,
    scattered,
)
def test_host_and_device_see_each_others_writes(traffic, function):
    check_on_gpu(traffic, function, grid(70))


def test_arguments_that_overlap(traffic):
    def work(a, b):
        a += 1
        b *= a
        return a.sum()

    x = grid(60)
    check_on_gpu(traffic, work, x[:40], x[20:])
    check_on_gpu(traffic, work, x, x)


def test_the_gaps_of_a_view_are_left_alone(monkeypatch):
    """Another thread may be writing there."""
    x = np.zeros(80)
    after_each_launch(monkeypatch, lambda: x[1::2].fill(7))
    pijit(lambda even: np.add(even, 1, out=even), device="cuda")(x[::2])
    assert x.tolist() == [1, 7] * 40


def test_arrays_make_room_when_the_device_is_full(traffic, monkeypatch):
    def work(x):
        y = x + 1
        z = y[::-1] * y.max()
        return y, z[::-1] - z.min()

    def allocate(size):
        sizes.append(size)
        if len(sizes) == 5:
            raise MemoryError
        return original(size)

    sizes, original = [], devices.current().allocate
    monkeypatch.setattr(devices.current(), "allocate", allocate)
    with np.errstate(all="ignore"):
        check_on_gpu(traffic, work, grid(40))
    assert len(sizes) > 5


def test_large_temporaries_can_make_room_too(traffic, monkeypatch):
    def work(x):
        y, z = x + 1, np.zeros(len(x) + 5)
        z[5:] += y[::-1] * y.max()
        w = z[::-1] - z.min()
        return y[1:], w[::-1] * w.sum()

    def allocate(size):
        """There is room for three of its arrays."""
        if size < 320:
            return original(size)
        if len(held) == 3:
            refused.append(size)
            raise MemoryError
        held.add(token := Token(original(size)))
        return token

    class Token:
        def __init__(self, pointer):
            self.pointer, self.ptr = pointer, pointer.ptr

    held, refused, original = weakref.WeakSet(), [], devices.current().allocate
    monkeypatch.setattr(devices.current(), "allocate", allocate)
    monkeypatch.setattr(devices.current(), "memory", 64 * 100)
    with np.errstate(all="ignore"):
        check_on_gpu(traffic, work, grid(40))
    assert refused


def test_an_error_of_the_device_reaches_the_caller(monkeypatch):
    def allocate(size):
        raise MemoryError("the device is full")

    monkeypatch.setattr(devices.current(), "allocate", allocate)
    with pytest.raises(MemoryError, match="the device is full"):
        pijit(lambda x: x + 1, device="cuda")(grid(40))


def test_ctrl_c_stops_a_time_loop_between_passes(traffic, monkeypatch):
    def count(x):
        steps = 0
        try:
            while True:
                x += 1
                steps += 1
        except KeyboardInterrupt:
            return steps

    def interrupt():
        if traffic["kernels"] == 3:
            signal.raise_signal(signal.SIGINT)

    x = np.zeros(40)
    after_each_launch(monkeypatch, interrupt)
    steps = pijit(count, device="cuda")(x)
    assert steps >= 3 and (x == steps).all()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_spans_are_a_set_of_addresses():
    spans, model = Spans(), set()
    for choice, low, high in np.random.default_rng(0).integers(12, size=(2000, 3)).tolist():
        if choice % 2:
            spans.add((low, high))
            model.update(range(low, high))
        else:
            taken = [address for span in spans.take((low, high)) for address in range(*span)]
            assert taken == sorted(model.intersection(range(low, high)))
            model.difference_update(taken)
        assert bool(spans) == bool(model)


@pytest.mark.parametrize("size", [40, 300])
def test_memory_that_is_used_again_starts_afresh(traffic, size):
    def work(x, steps):
        for step in range(steps):
            y = np.zeros(len(x))
            y[1:] += x[:-1]
            x[:] = y + 1
            y[step] = 5
            x += y[step]
        return x

    check_on_gpu(traffic, work, grid(size), 4, dynamic=True)
    check_on_gpu(traffic, work, grid(size), 4)
