"""What a sample of a container does not show, and what only looks into one from the side."""

import math
import traceback
import types
from collections import deque

import numpy as np
import pytest

from pijit import pijit, stats
from tests.support import BACKENDS, check, check_calls, check_compiled, outcome

clock, deaths = 0, []


class Mortal:
    def __del__(self):
        deaths.append(clock)


def floats(odd_one):
    return [odd_one if i == 501 else i * 0.5 for i in range(1000)]


def overwrites(items):
    global clock
    for i in range(len(items)):
        clock = i
        items[i] = items[0]
    clock = -1


def overwrites_a_copy(items):
    global clock
    copy = items[:]
    items.clear()
    for i in range(len(copy)):
        clock = i
        copy[i] = i * 2.0
    clock = -1


def pops(items):
    global clock
    for i in range(len(items)):
        clock = i + len(items.pop()) * 2
    clock = -1


def appends(queue):
    global clock
    for i in range(1000):
        clock = i
        queue.append(i * 2.0 + i * i)
    clock = -1


def assigns(points):
    global clock
    for i, point in enumerate(points):
        clock = i
        point.x = i * 2.0 + i * i
    clock = -1


def rows(odd_one):
    return [[0.0] * 50 + [x] for x in floats(odd_one)]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("function", "make"),
    [
        (overwrites, floats),
        (overwrites, rows),
        (overwrites, lambda x: dict(enumerate(floats(x)))),
        (overwrites_a_copy, floats),
        (pops, rows),
        (appends, lambda x: deque(floats(x), 1000)),
        (assigns, lambda x: [types.SimpleNamespace(x=x) for x in floats(x)]),
    ],
)
def test_an_unsampled_object_dies_at_its_own_line(function, make, backend):
    deaths.clear()
    before = stats().native_calls
    for runner in function, pijit(function, backend=backend):
        runner(make(Mortal()))
    assert len(deaths) == 2 and deaths[0] == deaths[1]
    assert backend == "numpy" or stats().native_calls > before


def test_appending_to_a_list_that_is_being_sorted():
    @pijit
    def key(number):
        for i in range(100):
            items.append(i * 0.5)
        return number

    items, before = [3.0, 1.0, 2.0], stats().native_calls
    with pytest.raises(ValueError, match="modified during sort"):
        items.sort(key=key)
    assert items == [1.0, 2.0, 3.0] and stats().native_calls > before


def sorts_by_count(n):
    items = [i % 7 * i % 5 for i in range(n)]
    items.sort(key=lambda item: -items.count(item))
    return items


def sorts_and_appends(items):
    total = sum(item * item for item in items)
    items.sort(key=lambda item: items.append(total) or -item)


def sorts_after_a_sum(items):
    total = 0.0
    for i in range(100):
        total += items[i] * i
    items.sort()


def test_a_list_is_empty_while_it_is_sorted():
    check(sorts_by_count, 100)
    check(sorts_and_appends, floats(1.0))
    check(sorts_after_a_sum, [-x for x in floats(1.0)[:501]] + floats("text"))


def zips_nothing(n):
    rows = [[i, i * i] for i in range(n)]
    return np.ones(5) * n + 1, list(zip(*rows, strict=False))


def test_a_zip_of_nothing():
    check(zips_nothing, 0)


def finds_its_own(x):
    kept, found = [], 0
    for i in range(len(x)):
        number = float(x[i]) * 2
        kept.append(number)
        kept.append(number)
    for i in range(0, len(kept), 2):
        found += kept[i : i + 1] == kept[i + 1 : i + 2]
    return found


def test_a_computed_nan_is_one_object():
    check(finds_its_own, np.array([1.0, np.nan] * 50))


def ratios(log):
    for i in range(100):
        log.append(i)
        yield 1 / (50 - i)


def zips(log):
    return sum(a * b for a, b in zip(ratios(log), range(100), strict=False))


def maps(log):
    return sum(map(abs, ratios(log)))


@pytest.mark.parametrize("function", [zips, maps])
def test_a_traceback_has_only_the_users_frames(function):
    errors = [outcome(f, [[]]).result for f in (function, check(function, []))]
    want, got = ([f.name for f in traceback.extract_tb(e.__traceback__)] for e in errors)
    assert got == want and want[-1] == "ratios"


def ramp(v):
    return v * 2.0 + 1.0 if v < 0 else v * v * 3 + v / 2 - 4


def steps(v):
    total = 0.0
    for i in range(20):
        total += v if v < i else 1.0
    return total


@pytest.mark.parametrize("function", [ramp, steps])
def test_vectorize_warns_that_a_callback_has_compared_nan(function):
    x, before = np.append(np.linspace(-1, 1, 1500), np.nan), stats().native_calls
    want, got = (
        outcome(lambda f=f: np.vectorize(f)(x), []).warnings for f in (function, pijit(function))
    )
    assert got == want and stats().native_calls > before


def rounds(x):
    out = np.empty((len(x), 5))
    for i, v in enumerate(x):
        f = float(v)
        out[i, 0], out[i, 1], out[i, 2] = round(f, 0), round(f, 2), round(f, 3)
        out[i, 3], out[i, 4] = round(f, 11), round(v, 2)
    return out


def test_round_to_places_is_pythons_near_a_tie():
    check_compiled(rounds, np.append(np.arange(-3000, 3000) / 2000, [-0.0, 5e-324]), kernels=None)
    check(rounds, np.array([1.0, 1e300, np.inf, np.nan]))


def divisors(a, b):
    return [math.gcd(a * i, b) for i in range(100)]


def residues(a, exponent, modulus):
    return [pow(a + i, exponent, modulus) for i in range(100)]


def test_gcd_and_modular_powers():
    calls = [(-7, 10**9 + 5, 10**9 + 7), (2**62, 77, 3_037_000_499), (5, 0, 1)]
    check_calls(residues, calls)
    others = [(5, 3, -7), (1, -1, 101), (5, 3, 0), (5, 99, 2**61 - 1)]
    check_calls(residues, calls + others, native=False)
    check_calls(divisors, [(12, 18), (-4, 6), (4, -6), (0, 0), (1, -(2**63)), (True, np.int8(6))])


def tallies(counts, keys):
    other = {}
    for i, key in enumerate(keys):
        counts[key] = counts.get(key, 0) + i * i % 1000
        other[key] = other.get(key, 0.5) * 1.5 + i * i % 7
        if i % 11 == 0:
            del counts[key]
            other[key] += key in counts
    return other


@pytest.mark.parametrize("form", [lambda i: f"é{i}" * (i % 3), int, lambda i: i / 2, np.int64])
def test_one_key_in_several_dicts(form):
    keys = [form(i * i % 37 - 9) for i in range(500)]
    check(lambda *given: (np.ones(10**5) * 2 + 1, tallies(*given)), {}, keys)


def catches(log):
    total = 0.0
    try:
        for ratio in ratios(log):
            total += ratio
    except ZeroDivisionError:
        log.append("caught")
    return total


def test_a_handler_catches_what_a_resumed_generator_raises():
    check_calls(catches, [([],)] * 4)


def fails_in_c(words):
    total = 0.0
    for i, word in enumerate(words):
        for k in range(50):
            total += k * i
        total += float.fromhex(word)
    return total


def test_a_builtin_that_is_called_out_to_leaves_one_frame():
    given = [["0x1p0"] * 500 + ["text"]]
    errors = [outcome(f, given).result for f in (fails_in_c, check(fails_in_c, *given))]
    want, got = ([f.name for f in traceback.extract_tb(e.__traceback__)] for e in errors)
    assert got == want


def skips_failures(numbers, log):
    def inverse(number):
        log.append(number)
        return 1 / (number - 50)

    pairs, kept = zip(filter(None, map(inverse, numbers)), map(max, numbers, numbers)), []  # noqa: B905
    while True:
        try:
            for a, b in pairs:
                kept.append(a * b + a * a)
            return kept, type(pairs).__name__
        except ZeroDivisionError:
            kept.append(-1.0)


def sums_in_parts(numbers):
    def square(number):
        if number == 50:
            raise StopIteration
        return number * number

    squares = map(square, numbers)
    return sum(squares), sum(squares), type(squares).__name__


def test_a_map_outlives_an_exception_and_its_end():
    check(skips_failures, list(range(100)), [])
    check(sums_in_parts, list(range(100)))


def passes_on(number):
    kept = number
    for i in range(100):
        kept = kept if i >= 0 else 0
    return kept is number


def test_a_large_integer_keeps_its_identity():
    check_calls(passes_on, [(1000,), (1.5,), (2000,)])


def distances(points):
    out = np.zeros((len(points), len(points)))
    for i, one in enumerate(points):
        for j, other in enumerate(points):
            out[i, j] = math.dist(one, other)
    return out


@pytest.mark.parametrize(
    "odd_one", [[1, 2**53 + 1], [1e308, -1e308], [np.nan, np.inf], [1.0], ["a", 1]]
)
def test_distances_in_the_plane(odd_one):
    points = np.random.default_rng(0).random((70, 2)).tolist()
    check_calls(distances, [(points,), ([*points[:31], odd_one, *points[31:]],)])


def moving_sums(numbers, width):
    window, sums = deque(maxlen=width), []
    for number in numbers:
        if number % 7:
            window.append(number)
        else:
            window.appendleft(number)
        total = 0.0
        for item in window:
            total = total * 0.5 + item
        sums.append(total)
    return sums


def test_a_deque_is_read_across_its_blocks():
    check_calls(moving_sums, [(floats(1.0), width) for width in (150, 64, 1, 0)])
