"""Side effects, their order around exceptions, and random streams."""

import random

import numpy as np

from tests.conformance.helpers import attempt, grid, native


@native
def case_state_after_index_error(jit):
    """When iteration 700 fails, the first 700 are stored, and half of the failing one."""

    @jit
    def copy_two(first, second, src):
        for i in range(len(first)):
            first[i] = i + 1.0
            second[i] = src[i] * 2

    seen = []
    for size in (3000, 3000, 700):
        first, second = np.zeros(3000), np.zeros(3000)
        seen.append((attempt(copy_two, first, second, grid(size)), first, second))
    return seen


@native
def case_print_order_and_format(jit):
    """Printing happens on every call, in order, with current values in NumPy's format."""

    @jit
    def run(x):
        print("begin", x[:3])
        for i in range(3000):
            x[i] += 0.1
            if i % 1000 == 0:
                print(i, x[i], x[i] > 1)
        print("end", (x * 2)[:3], x.max())

    x = grid(dtype=np.float32)
    run(x)
    run(x)
    return x


@native
def case_generator_stream(jit):
    """Generator draws keep their order, and unused or repeated draws still advance it."""

    @jit
    def sample(rng, x):
        rng.random(17)
        y = x + rng.random(len(x)) - rng.random(len(x))
        for i in range(2000):
            y[i] += rng.normal() * rng.integers(1, 4)
        return y

    rng, x = np.random.default_rng(3), grid()
    return (
        sample(rng, x),
        sample(rng, x),
        sample(np.random.default_rng(3), x),
        rng.bit_generator.state,
    )


@native
def case_stdlib_random(jit):
    """Seeding, shuffling and drawing with the random module act anew on every call."""

    @jit
    def run(x, own, reseed):
        if reseed:
            random.seed(11)
        order = [0, 1, 2, 3, 4, 5]
        random.shuffle(order)
        return x * random.random() + own.randint(1, 1000), order

    x, own = grid(), random.Random(4)
    return [run(x, own, r) for r in (True, False, False, True)], random.random(), own.random()


@native
def case_containers_are_mutated_in_place(jit):
    """The caller's lists, dicts and sets are updated, also when two names are one list."""

    @jit
    def record(x, first, second, counts, kinds):
        for i in range(2000):
            key = int(x[i] * 4)
            counts[key] = counts.get(key, 0) + 1
            kinds.add(key)
            if i % 500 == 0:
                first.append(i)
                second.append(len(first))

    a, b, both, counts, kinds = [], [], [], {}, set()
    record(grid(), a, b, counts, kinds)
    record(grid(seed=1), both, both, counts, kinds)
    return a, b, both, counts, sorted(kinds)


@native
def case_evaluation_order(jit):
    """Operands, subscripts and targets are evaluated in Python's order, each once."""
    log = []

    def note(tag, value):
        log.append(tag)
        return value

    def spoil(x):
        x += 1
        return x

    @jit
    def run(x):
        y = x * 2 + spoil(x) + x
        note("target", y)[note("index", 3)] = note("value", 5.0)
        note("target", y)[note("index", 4)] += note("value", 6.0)
        return y, note("low", 1) < note("middle", 0) < note("high", 2)

    x = grid()
    return run(x), run(x), log


@native
def case_callback_sees_current_state(jit):
    """A callback in mid-loop sees all earlier stores, and the loop sees the callback's."""
    snapshots = []

    def look(x):
        snapshots.append(x.tobytes()[:8].hex())
        x[0] = -x[0]

    @jit
    def run(x, callback):
        for i in range(1, len(x)):
            x[0] += x[i]
            if i % 700 == 0:
                callback(x)

    x = grid(4000)
    run(x, look)
    run(x, look)
    return x, snapshots


@native
def case_zero_trip_loop_does_nothing(jit):
    """A failing loop-invariant expression is not evaluated if the loop never reaches it."""

    @jit
    def run(out, table, k, d, n):
        for i in range(n):
            out[i] += 1
            if i >= 2500:
                out[i] += table[k] + 10 // d

    out, table = np.zeros(4000), grid(4)
    calls = ((1, 2, 4000), (9, 0, 0), (9, 0, 2500), (9, 1, 4000), (1, 0, 4000))
    return [(attempt(run, out, table, *args), out.copy()) for args in calls]


@native
def case_list_changes_while_iterated(jit):
    """A list may grow under its own loop, while a dict that does so raises."""

    @jit
    def flood(queue, depth):
        for node in queue:
            for child in (2 * node + 1, 2 * node + 2):
                if child < len(depth):
                    depth[child] = depth[node] + 1
                    queue.append(child)
        return depth, len(queue)

    @jit
    def spread(table, x):
        for key in table:
            table[key + 1] = x * 2 + key

    table = {0: None}
    return [flood([0], np.zeros(n)) for n in (3000, 2000)], attempt(spread, table, grid()), table
