"""Random draws in compiled code: the same numbers, and the same state afterwards."""

import threading

import numpy as np
import pytest

from pijit import pijit, stats
from pijit.backend.distributions import DISTRIBUTIONS
from pijit.backend.runtime import generators
from tests.compare import differences
from tests.support import BACKENDS, check, check_calls, check_compiled, report_of

KINDS = [np.random.Generator, np.random.RandomState]
BITS = [np.random.PCG64, np.random.MT19937, np.random.Philox, np.random.SFC64]


def state_of(generator):
    if isinstance(generator, np.random.Generator):
        return repr(generator.bit_generator.state)
    return repr(generator.get_state(legacy=False))


def looping(*calls):
    """A function that makes these calls on `rng` in a loop, and gives the last results."""
    body = ", ".join(f"rng.{call}" for call in calls)
    source = f"def run(rng, x, n):\n for _ in range(7):\n  drawn = {body},\n return drawn"
    exec(source, names := {"np": np})
    return names["run"]


def check_stream(function, kind, *arguments, bits=np.random.PCG64, host_ops=0, **options):
    report = report_of(function, kind(bits(1)), *arguments, **options)
    assert not report.breaks and len(report.host_ops) == host_ops, report
    plain, drawn_from, compiled = kind(bits(1)), kind(bits(1)), pijit(function, **options)
    for _ in range(2):
        want, got = function(plain, *arguments), compiled(drawn_from, *arguments)
        assert not differences(want, got, exact=True)
        assert state_of(plain) == state_of(drawn_from)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_distribution_of_the_table_follows_the_stream(kind, backend):
    calls = []
    for name, entry in DISTRIBUTIONS.items():
        if entry.legacy_routine or kind is np.random.Generator:
            positional = "".join(["x, ", "2, "][: len(entry.parameters)])
            named = "".join(f"{key}=x, " for key, default in entry.parameters if default is None)
            calls += [f"{name}({positional})", f"{name}({positional}3)"]
            calls.append(f"{name}({named}size=(n, 2))")
    for first in range(0, len(calls), 12):
        check_stream(looping(*calls[first : first + 12]), kind, 0.625, 5, backend=backend)


@pytest.mark.parametrize("bits", [*BITS, np.random.PCG64DXSM])
@pytest.mark.parametrize("kind", KINDS)
def test_whole_arrays_are_filled_from_the_stream(kind, bits):
    method = "integers" if kind is np.random.Generator else "randint"
    calls = "standard_normal(n)", f"{method}(9)", "random(n)", "normal(-2, x, 9)"
    function = looping(*calls, "uniform(x, 3, (n, 2))", "normal(x, 0, n)", "normal(x, 3, n)")
    for count in (0, 1, 311, 20_000):
        check_stream(function, kind, 0.3, count, bits=bits, dynamic=True)


def test_the_fills_agree_with_this_numpy():
    assert generators.routine_address("pijit_fill_normal")
    assert generators._prepare_fills()


@pytest.mark.parametrize("bits", BITS)
@pytest.mark.parametrize("kind", KINDS)
def test_half_used_words_and_spare_normals_carry_over(kind, bits):
    method = "integers" if kind is np.random.Generator else "randint"
    calls = f"{method}(n)", "normal()", f"{method}(-n, 2**40)", "random()", "zipf(3)"
    check_stream(looping(*calls), kind, 0.5, 10, bits=bits, host_ops=1)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", KINDS)
def test_integers_of_every_width(kind, backend):
    method = "integers" if kind is np.random.Generator else "randint"
    arguments = [
        "n, n + 1",
        "-(2**63), 2**63 - 1",
        "2**32",
        "n, dtype=int",
        "-128, 128, 5, np.int8",
        "-n, n, dtype='int16'",
        "0, 65536, size=(3, 1), dtype=np.uint16",
        "np.int32(3), 2**31, 5, np.int32",
        "2**62, size=n, dtype=np.uint64",
        "n, size=0",
        "n, size=5000",
    ]
    calls = [f"{method}({text})" for text in arguments]
    check_stream(looping(*calls), kind, 0.5, 9, backend=backend)


@pytest.mark.parametrize("backend", BACKENDS)
def test_what_only_a_generator_has(backend):
    calls = (
        "integers(1, 6, endpoint=True)",
        "random(n, np.float32)",
        "standard_normal((n, n), dtype='float32')",
        "standard_exponential(5000, dtype=np.float32)",
        "binomial(n, x)",
        "binomial(500, 1 - x, size=4)",
        "poisson(200, 4)",
    )
    check_stream(looping(*calls), np.random.Generator, 0.3, 5, backend=backend)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", KINDS)
def test_choices(kind, backend):
    calls = "choice(n)", "choice([-1, 1])", "choice(x)", "choice(n, p=x)", "choice(x, p=x[::-1])"
    weights = np.array([0, 0.1, 0.2, 0, 0.3, 0.4])
    calls += "choice(2, p=[0.25, 0.75])", "choice(n, 3)", "choice(x[::2], size=(n, 50))"
    check_stream(looping(*calls), kind, weights, 6, backend=backend)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", KINDS)
def test_vectors_are_shuffled(kind, backend):
    def run(rng, x, n):
        y = x * 1j
        for _ in range(40):
            before = y * 2
            rng.shuffle(y[::-2])
            y += before * rng.permutation(n)[0] / 64
        return y, rng.permutation(x > 3), rng.permutation([4, n]), rng.permutation(5000)

    for size in (1, 9):
        check_stream(run, kind, np.arange(float(size)), size, backend=backend)


@pytest.mark.parametrize("kind", KINDS)
def test_other_draws_are_left_to_numpy_in_their_turn(kind):
    calls = "normal([1, 2])", "normal()", "vonmises(0, x)", "random(())", "choice(x, 2, False)"
    check_stream(looping(*calls), kind, np.array([1.0, 2.0]), 0, host_ops=4)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", KINDS)
def test_parameters_may_be_arrays_that_broadcast(kind, backend):
    calls = [
        "normal(x, 2)",
        "normal(x.T, x[:, 0])",
        "uniform(-x[:, :1], x[0], (2, 3, 4))",
        "poisson(x * 9)",
        "exponential(x[0, 0, ...])",
        "exponential(x > 0.5)",
        *["binomial((x * 99).astype(int), x[::-1])"] * (kind is np.random.Generator),
    ]
    check_stream(looping(*calls), kind, np.linspace(0, 1, 12).reshape(3, 4), 0, backend=backend)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("call", "good", "bad"),
    [
        ("normal(0, x)", 1.0, [-1.0, -0.0, np.nan]),
        ("uniform(1, x)", 2.0, [0.0, np.inf, np.nan]),
        ("poisson(x)", 2.0, [-1.0, 1e19, np.nan]),
        ("normal(0, x)", np.ones(2), [np.array([1.0, -1.0]), np.ones(0), np.ones(3)]),
        ("normal(0, x, (2, 2))", np.ones(2), [np.ones(3), np.ones((2, 2, 2))]),
        ("normal(0, x, (0, 2))", np.ones(2), [-np.ones(2)]),
        ("random(x)", 2, [3, -1, 2**62]),
        ("INTEGERS(1, x)", 2, [3, 1, -5]),
        ("INTEGERS(x, 5, 0)", 2, [3, 9]),
        ("INTEGERS(x, dtype=np.uint8)", 2, [3, 256, 257]),
        ("choice(x)", 2, [3, 0, -1]),
        ("choice(2, p=x)", np.ones(2) / 2, np.array([[0.5, 0.6], [2, -1], [np.nan, 1], [1, 1e-8]])),
        ("choice(x, p=[0.5, 0.5])", 2, [3, 1]),
    ],
)
def test_bad_parameters_raise_from_the_same_point_of_the_stream(kind, call, good, bad):
    method = "integers" if kind is np.random.Generator else "randint"
    run = looping("random()", call.replace("INTEGERS", method))
    compiled = pijit(run)

    def attempt(function, x):
        rng = kind(np.random.PCG64(0))
        try:
            return repr(function(rng, x, 0)), state_of(rng)
        except (ValueError, OverflowError) as error:
            return str(error), state_of(rng)

    assert not report_of(run, kind(np.random.PCG64(0)), good, 0).host_ops
    for x in [good, *bad]:
        assert attempt(compiled, x) == attempt(run, x)


def test_a_draw_whose_type_may_change_is_left_to_python():
    def run(x):
        return [np.random.choice([1, None, 2.5]) for _ in range(20)], x * 2

    check(run, np.ones(3), native=False)


def walk(steps):
    position = np.zeros(2)
    for _ in range(steps):
        position[np.random.randint(2)] += np.random.randn() * np.random.rand()
    return position, np.random.rand(2, 3), np.random.randn(3), np.random.random_sample()


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_global_stream(backend):
    check_compiled(walk, 101, backend=backend)


def test_the_global_generator_may_be_reseeded_restored_or_replaced():
    compiled, original = pijit(walk), np.random.get_bit_generator()
    np.random.randn()
    saved = np.random.get_state()
    try:
        for prepare in (
            lambda: np.random.seed(5),
            lambda: np.random.set_state(saved),
            lambda: np.random.set_bit_generator(np.random.PCG64(3)),
        ):
            results = []
            for function in (walk, compiled):
                prepare()
                results.append((function(50), np.random.randn()))
            assert not differences(*results, exact=True)
    finally:
        np.random.set_bit_generator(original)


@pytest.mark.parametrize("backend", BACKENDS)
def test_generators_are_made_and_seeded_inside_the_graph(backend):
    def run(seed):
        rng, total = np.random.default_rng(seed), 0.0
        for k in range(40):
            legacy = np.random.RandomState([seed, k])
            total += rng.normal() + legacy.randn() + rng.zipf(5) + np.random.randn()
            np.random.seed(k)
        return total, rng, legacy

    assert not report_of(run, 3, backend=backend).breaks
    compiled = pijit(run, backend=backend)
    for seed in (3, 4, 2**32 - 1):
        results = []
        for function in (run, compiled):
            np.random.seed(0)
            total, *generators = function(seed)
            results.append((total, *map(state_of, generators), np.random.randn()))
        assert results[0] == results[1]
    check(lambda seed, x: x * np.random.default_rng(seed).random(), -1, np.ones(3), native=False)


def test_a_failure_after_a_draw_does_not_repeat_it():
    def pick(x, k):
        total = 0.0
        for _ in range(50):
            try:
                total += x[np.random.randint(k)] * np.random.rand()
            except IndexError:
                total += 1
        return total, np.random.rand()

    check_calls(pick, [(np.ones(4), 4), (np.ones(4), 5), (np.ones(4), 6)])


def test_two_generators_may_share_their_bits():
    def run(pair):
        total = 0.0
        for _ in range(20):
            total = total * 0.5 + pair[0].normal() + pair[1].normal()
        return total

    bits = np.random.PCG64(0)
    check(run, (np.random.Generator(bits), np.random.RandomState(bits)))


def total_of(rng, count):
    total = 0
    for _ in range(count):
        total += rng.integers(1000)
    return total


def test_a_draw_waits_for_the_lock_and_gives_it_back():
    rng, compiled, results = np.random.default_rng(0), pijit(total_of), []
    compiled(np.random.default_rng(0), 10)
    thread = threading.Thread(target=lambda: results.append(compiled(rng, 10)))
    with rng.bit_generator.lock:
        thread.start()
        thread.join(0.05)
        assert thread.is_alive() and state_of(rng) == state_of(np.random.default_rng(0))
    thread.join()
    assert results == [total_of(np.random.default_rng(0), 10)]
    assert rng.bit_generator.lock.acquire(blocking=False)


def test_threads_that_share_a_generator_use_each_number_once():
    rng, compiled, totals = np.random.default_rng(0), pijit(total_of), []
    before = stats().native_calls
    jobs = [lambda: compiled(rng, 10**6), lambda: rng.integers(1000, size=10**6).sum()] * 2
    threads = [threading.Thread(target=lambda job=job: totals.append(job())) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sum(totals) == np.random.default_rng(0).integers(1000, size=4 * 10**6).sum()
    assert stats().native_calls > before
