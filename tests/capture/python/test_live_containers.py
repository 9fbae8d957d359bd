"""Dicts, heaps, counters, typed arrays, strings and instances that only the run knows."""

import array
import bisect
import collections
import heapq
import itertools
import math
import random

import numpy as np
import pytest

from pijit import pijit, stats
from tests.support import BACKENDS, check, check_calls, check_compiled

X = np.linspace(-1, 2, 90)
RNG = np.random.default_rng(0)
WORDS = [f"w{i}" for i in RNG.integers(0, 30, 200)]
TEXT = "".join(RNG.choice(list("ACGTé€"), 200))
FUNCTIONS = [math.sin, abs, lambda value: value * value]
SPANS = slice(0, 3), slice(2, None), slice(None, None, 2)


def tally(keys, counts):
    for key in keys:
        counts[key] = counts.get(key, 250) + 4
    return counts


@pytest.mark.parametrize(
    "keys",
    [
        RNG.integers(-(2**63), 2**63, 40_000),
        np.array([-1, -2, 0, 2**61 - 1, 2**61, 1 - 2**61, -(2**61), 2**62, -(2**63)] * 9),
        np.nan_to_num(RNG.integers(-(2**63), 2**63, 3000).view(float)),
        np.array([0.0, -0.0, -1.0, -2.0, 5e-324, 2.0**61, 2.0**-61, 1.0, np.inf, -np.inf] * 9),
    ],
)
def test_a_number_is_found_in_a_dict_as_cpython_finds_it(keys):
    others = {-2.0: 1, True: 1, 2**122: 1, "a": 1, (1, 2): 1, np.float32(0): 1}
    for given in keys, keys.tolist():
        holed = dict.fromkeys(given, 3)
        for key in list(holed)[::3]:
            del holed[key]
        for start in {}, others, holed:
            jitted, before = pijit(tally), stats().native_calls
            assert repr(jitted(given, start.copy())) == repr(tally(given, start.copy()))
            assert stats().native_calls > before


def events(x):
    heap, past = [], []
    for i, value in enumerate((x * 40 % 3).round(1)):
        heapq.heappush(heap, (value, i % 3, "ab"[i % 2]))
        if i % 4 == 3:
            past.append(heapq.heappop(heap))
            past.append(heapq.heappushpop(heap, (value / 2, 0, "c"))[0])
            past.append(heapq.heapreplace(heap, (-value, 1, "d")))
    return heap[:], [heapq.heappop(heap) for _ in range(len(heap))], past


def largest(x):
    heap = [float(value) for value in x[70:0:-1]]
    heapq.heapify(heap)
    return [heapq.heappushpop(heap, value) for value in x * 9 % 2], heap


def searched(x):
    totals = list(itertools.accumulate(abs(x)))
    return [
        (
            bisect.bisect(totals, value),
            bisect.bisect_left(x, value, 3, 70),
            bisect.bisect([1, 5], i),
        )
        for i, value in enumerate(x * 9)
    ]


def votes(x):
    winners, every = [], collections.Counter()
    for i in range(80):
        labels = collections.Counter((x[i : i + 9] * 7).astype(int) % 3)
        winners.append(labels.most_common(1)[0][0])
        every.update(winners[-2:])
        every[i % 7] += every[99] + labels.total()
    return winners, every, every.most_common(), 99 in every, dict(every)


def queue(x):
    items, total = collections.deque([value * 2 for value in x], 100), 0.0
    for i, value in enumerate(x):
        items.appendleft(value)
        items.rotate(i % 5)
        items.extend([value, value / 2])
        total += items.pop() * np.sqrt(x + 1)[i]
    return list(items), total


def picked(x):
    total = 0.0
    for i in range(len(x)):
        total += FUNCTIONS[i % 3](x[i]) + x[SPANS[-1 - i % 3]][0]
    return total


def spelt(x):
    counts, total = {}, 0.0
    for i, letter in enumerate(TEXT):
        pair = TEXT[i : i + 2].lower()
        counts[pair] = counts.get(pair, 0) + ord(letter)
        total += x[i % 90] * (letter in "AT") + (letter == TEXT[-i]) + np.sqrt(x + 1)[0]
    return counts, total


def visited(x):
    state, seen = [0] * 70, set()
    for i in range(len(x)):
        state[i * i % 3] ^= 1
        seen.add(tuple(state))
        x = x + math.dist(state, state[::-1])
    return sorted(seen), x


def drawn(x, seed):
    generator = random.Random(seed)
    return pijit(_drawn, fullgraph=True)(x, generator), _drawn(x, random.Random(seed))


def _drawn(x, generator):
    rows = [[value] * 70 for value in x]
    return [
        (generator.choice(rows)[0], generator.choices(["a", "b", "c"], [1, 2, 1 + value])[0])
        for value in x
    ]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "function", [events, largest, searched, votes, queue, picked, spelt, visited]
)
def test_it_is_compiled_whole_and_gives_the_same(function, backend):
    check_compiled(function, X, backend=backend, host_ops=None)
    assert repr(pijit(function, backend=backend)(X)) == repr(function(X))


def test_choices_among_objects_follow_the_stream():
    compiled, plain = drawn(X, 3)
    assert compiled == plain


def test_a_heap_leaves_a_tie_between_objects_to_python():
    class Job:
        def __lt__(self, other):
            log.append(len(heap))
            return False

    def run(heap, x, job):
        for value in x:
            heapq.heappush(heap, (value, job if value else Job()))
            x = x * 1.0
        return [heapq.heappop(heap)[0] for _ in x]

    values, seen = np.array([*range(1, 80), 0, 0, 0.0]), []
    for function in run, pijit(run):
        log, heap, before = [], [], stats().native_calls
        seen.append((function(heap, values, Job()), log))
    assert seen[0] == seen[1] and log and stats().native_calls > before


def test_strings_that_keep_varying_share_a_version():
    prices = {word: float(len(word) + i) for i, word in enumerate(WORDS)}

    def cost(word, x):
        return x * prices[word] + (word == "w3")

    before = stats().captures
    check_calls(cost, [(word, X) for word in WORDS[:40]])
    assert stats().captures - before <= 5


def running(typed, x):
    for i in range(1, len(typed)):
        typed[i] = typed[i - 1] // 2 + int(x[i] * 60)
        typed.append(i)
    return list(typed), sum(typed), typed[-1]


@pytest.mark.parametrize("code", "bBhHiIlLqQfd")
def test_a_typed_array_holds_and_refuses_what_cpython_does(code):
    calls = [(array.array(code, range(80)), x) for x in (abs(X) / 2, X, X * 2**26)]
    check_calls(running, calls, native=code not in "LQ")


def test_a_typed_array_that_the_function_makes():
    def run(x):
        typed = array.array("f", [0.0]) * len(x)
        for i in range(1, len(x)):
            typed[i] = typed[i - 1] / 3 + x[i]
        return [value * 2 for value in typed]

    check_compiled(run, X)


def test_a_typed_array_and_a_view_of_it_agree():
    def run(typed, view):
        total = 0.0
        for i in range(len(typed)):
            typed[i] = total
            total += np.sqrt(view + 1).sum()
        return total

    totals = []
    for function in run, pijit(run):
        typed = array.array("d", range(80))
        totals.append(function(typed, np.frombuffer(typed)))
    assert totals[0] == totals[1]


def drift(bodies):
    for body in bodies:
        body.x = body.x + body.speed()
        body.count += 300


def crowd(slots):
    class Body:
        if slots:
            __slots__ = ("count", "x")

        def __init__(self, x):
            self.x, self.count = x, 0

        def speed(self):
            return self.x / 8

    return [Body(float(i)) for i in range(80)]


def _shadow(bodies):
    bodies[50].speed = lambda: 1.0


def _hide(bodies):
    type(bodies[0]).x = property(lambda self: 4.0, lambda self, value: None)


def _share(bodies):
    bodies[9].x = bodies[8].x = bodies[7].x
    bodies[9].count = bodies[7].count


CHANGES = {
    "a number is shared": _share,
    "a dict is made": lambda bodies: vars(bodies[40]).update(x=2.5),
    "a dict is replaced": lambda bodies: setattr(bodies[40], "__dict__", {"count": 1, "x": 0.5}),
    "keys overflow": lambda bodies: vars(bodies[4]).update((f"a{i}", i) for i in range(40)),
    "an attribute is deleted": lambda bodies: delattr(bodies[40], "x"),
    "a method is shadowed": _shadow,
    "a property comes": _hide,
}


@pytest.mark.parametrize("slots", [False, True])
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_attributes_are_found_after_a_change(change, slots):
    seen = []
    for function in drift, pijit(drift):
        bodies, before, errors = crowd(slots), stats().native_calls, []
        for step in function, function, change, function, function:
            try:
                step(bodies)
            except (AttributeError, TypeError) as error:
                errors.append(str(error))
        seen.append((errors, [(getattr(body, "x", None), body.count) for body in bodies]))
    assert seen[0] == seen[1] and stats().native_calls > before


def test_records_in_dicts_change_in_place_only_what_is_their_own():
    def run(records, x):
        for record, value in zip(records, x, strict=False):
            record["x"] += float(value) * math.exp(value) ** 2
        return records

    shared = float(len(WORDS))
    check(run, [{"x": shared if i % 2 else i / 2, "name": "a"} for i in range(90)], X)
    assert shared == 200


def test_named_tuples_are_fetched_by_their_fields():
    Point = collections.namedtuple("Point", "x y")

    def run(points, x):
        moved = [Point(point.y, point.x + value) for point, value in zip(points, x, strict=False)]
        return moved, min(moved, key=lambda point: abs(point.y)), points[len(moved) - 1]

    points = [Point(i / 2, i) for i in range(90)]
    check_compiled(run, points, X)
    assert pijit(run)(points, X)[2] is points[-1]
    check_calls(
        run,
        [(points, X), ([*points[:9], (1.0, 2), *points], X), ([Point(1, "a")] * 70, X)],
        native=False,
    )


def test_a_fetched_number_stays_the_very_object():
    def run(table, keys, x):
        copied = {}
        for key in keys:
            copied[key] = table[key]
            x = x + table[key]
        return copied, table[keys[-1]], x

    table = {i: [i + 0.5, np.float64(i), 1000 + i][i % 3] for i in range(99)}
    for given in table, {i: i / 2 for i in table}:
        copied, last, _ = check(run, given, list(given), X)(given, list(given), X)
        assert all(copied[key] is given[key] for key in given) and last is given[98]


def test_a_counter_from_outside_is_counted_in():
    def run(counts, x):
        for value in x:
            counts[int(value * 3)] += 1
        return counts.most_common(2), counts[99], len(counts)

    check_compiled(run, collections.Counter({0: 2, 7: 1}), X)
